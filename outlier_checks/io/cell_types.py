"""Cells of any type as text, and columns from formats in which each cell has a type of its own."""

import base64
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any, Self

import polars as pl

from outlier_checks.engine.prepare.units import require_finite_dates
from outlier_checks.io.header import normalize_name

EXACT_IN_FLOAT = 2**53
# A line that starts with a number whose comma cannot be a thousands separator.
_DECIMAL_COMMA = re.compile(
    r"(?m)^[^\w\n]{0,4}(\d+,(\d{1,2}|\d{4,})(?![\d.,])|\d{1,3}([. \xa0\u202f']\d{3})+,\d)"
)


def as_text(column: pl.Series) -> pl.Series:
    """A column as lossless text: ISO dates and durations, base64 for bytes, JSON for nested values."""
    dtype = column.dtype
    require_finite_dates(column)
    if dtype.is_nested() or dtype == pl.Object:
        return pl.Series(column.name, [text_of(value) for value in column.to_list()], pl.String)
    if dtype == pl.Binary:
        return column.bin.encode("base64")
    if isinstance(dtype, pl.Datetime):
        return column.dt.to_string("%Y-%m-%d %H:%M:%S%.f" + ("%:z" if dtype.time_zone else ""))
    if dtype in (pl.Duration, pl.Time):
        return column.dt.to_string("iso")
    return column.cast(pl.String)


def as_json(values: pl.Expr) -> pl.Expr:
    """Each value as JSON text. Polars encodes only structs, so this wraps each in one and cuts that off."""
    return pl.struct(v=values).struct.json_encode().str.slice(len('{"v":')).str.strip_suffix("}")


def text_of(value: Any, decimal: str = ".") -> str | None:
    match value:
        case None | str():
            return value
        case bool() | list() | dict():
            return json.dumps(value, ensure_ascii=False, default=text_of)
        case float():
            return repr(value).replace(".", decimal)
        case datetime():
            return value.isoformat(" ")
        case timedelta():
            return as_text(pl.Series([value])).item()
        case bytes():
            return base64.b64encode(value).decode()
    return str(value)


@dataclass(frozen=True)
class CellTypes:
    """What the cells of a column are, which decides the one type that all its chunks get."""

    types: frozenset[type] = frozenset()
    largest_whole: int = 0
    has_clock: bool = False
    has_decimal_commas: bool = False

    @classmethod
    def of(cls, values: Sequence[Any]) -> Self:
        types = frozenset(map(type, values)) - {type(None)}

        def only(kind: type) -> list[Any]:
            return [value for value in values if type(value) is kind] if kind in types else []

        texts = "\n".join([text for text in only(str) if "," in text])
        return cls(
            types,
            largest_whole=max(map(abs, only(int)), default=0),
            has_clock=any(stamp.time() != time() for stamp in only(datetime)),
            has_decimal_commas=bool(_DECIMAL_COMMA.search(texts[:100_000])),
        )

    def __or__(self, other: Self) -> "CellTypes":
        return CellTypes(
            self.types | other.types,
            max(self.largest_whole, other.largest_whole),
            self.has_clock or other.has_clock,
            self.has_decimal_commas or other.has_decimal_commas,
        )

    @property
    def dtype(self) -> pl.DataType:
        types = self.types
        if types == {int} and self.largest_whole < 2**63:
            return pl.Int64()
        if float in types and types <= {int, float} and self.largest_whole <= EXACT_IN_FLOAT:
            return pl.Float64()
        if types and types <= {date, datetime}:
            return pl.Datetime("us") if self.has_clock else pl.Date()
        single = {bool: pl.Boolean(), time: pl.Time(), timedelta: pl.Duration("us")}
        return single.get(next(iter(types)), pl.String()) if len(types) == 1 else pl.String()

    @property
    def is_mixed(self) -> bool:
        """Whether some cells have to be turned into text."""
        return self.dtype == pl.String and not self.types <= {str}

    def series(self, values: Sequence[Any], decimal: str | None) -> pl.Series:
        """The values as one column. Among text, numbers get its decimal mark, so that all parse alike."""
        if self.is_mixed:
            mark = decimal or ("," if self.has_decimal_commas else ".")
            values = [text_of(value, mark) for value in values]
        elif self.dtype in (pl.Date, pl.Datetime):
            stamps = [datetime.combine(value, time()) if type(value) is date else value for value in values]
            return pl.Series(stamps, dtype=pl.Datetime("us")).cast(self.dtype)
        try:
            return pl.Series(values, dtype=self.dtype)
        except UnicodeError:  # half of an emoji, which a JSON escape can express
            return pl.Series([text and text.encode(errors="replace").decode() for text in values])


class ColumnTypes:
    """The cell types of every column of a batch, over all its files."""

    def __init__(self, decimal: str | None) -> None:
        self._decimal = decimal
        self._known: dict[str, CellTypes] = {}

    def __getitem__(self, name: str) -> CellTypes:
        return self._known.get(normalize_name(name), CellTypes())

    def learn(self, name: str, values: Sequence[Any]) -> CellTypes:
        """Add some of a column's cells. Returns the types of just these."""
        types = CellTypes.of(values)
        self._known[normalize_name(name)] = self[name] | types
        return types

    def series(self, name: str, values: Sequence[Any]) -> pl.Series:
        own, types = CellTypes.of(values), self[name]  # a repair may have brought a new type
        return (types | own).series(values, self._decimal)
