"""Cells of any type as text, and columns from formats in which each cell has a type of its own."""

import base64
import json
import re
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

import polars as pl

_EXACT_IN_FLOAT = 2**53
_DECIMAL_COMMA = re.compile(r"\d,(\d{1,2}|\d{4,})(?![\d.,])|\d[. \xa0\u202f']\d{3},\d")


def as_text(column: pl.Series) -> pl.Series:
    """With nothing rounded away: ISO dates and durations, base64 for bytes, JSON for nested values."""
    dtype = column.dtype
    if dtype.is_nested() or dtype == pl.Object:
        return pl.Series(column.name, [text_of(value) for value in column.to_list()], pl.String)
    if dtype == pl.Binary:
        return column.bin.encode("base64")
    if isinstance(dtype, pl.Datetime):
        return column.dt.to_string("%Y-%m-%d %H:%M:%S%.f" + ("%:z" if dtype.time_zone else ""))
    if dtype in (pl.Duration, pl.Time):
        return column.dt.to_string("iso")
    return column.cast(pl.String)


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


class CellTypes:
    """Learns one type for a column from all its cells, so that every chunk of it gets the same."""

    def __init__(self) -> None:
        self._types: set[type] = set()
        self._largest_whole = 0
        self._has_clock = self._has_decimal_commas = False

    def learn(self, values: Sequence[Any]) -> None:
        types = set(map(type, values)) - {type(None)}
        self._types |= types
        if int in types:
            whole = [value for value in values if type(value) is int]
            self._largest_whole = max(self._largest_whole, max(whole), -min(whole))
        if datetime in types and not self._has_clock:
            self._has_clock = any(type(value) is datetime and value.time() != time() for value in values)
        if str in types and not self._has_decimal_commas:
            texts = "\n".join([value for value in values[:5000] if type(value) is str])
            self._has_decimal_commas = "," in texts and bool(_DECIMAL_COMMA.search(texts))

    @property
    def dtype(self) -> pl.DataType:
        types = self._types
        if types == {int} and self._largest_whole < 2**63:
            return pl.Int64()
        if float in types and types <= {int, float} and self._largest_whole <= _EXACT_IN_FLOAT:
            return pl.Float64()
        if types and types <= {date, datetime}:
            return pl.Datetime("us") if self._has_clock else pl.Date()
        single = {bool: pl.Boolean(), time: pl.Time(), timedelta: pl.Duration("us")}
        return single.get(next(iter(types)), pl.String()) if len(types) == 1 else pl.String()

    def series(self, values: Sequence[Any], decimal: str | None) -> pl.Series:
        """Among text, numbers take the decimal mark of that text: a column is parsed in one notation."""
        dtype = self.dtype
        if dtype == pl.String and not self._types <= {str}:
            mark = decimal or ("," if self._has_decimal_commas else ".")
            values = [text_of(value, mark) for value in values]
        elif dtype in (pl.Date, pl.Datetime):
            stamps = [datetime.combine(value, time()) if type(value) is date else value for value in values]
            return pl.Series(stamps, dtype=pl.Datetime("us")).cast(dtype)
        try:
            return pl.Series(values, dtype=dtype)
        except (UnicodeError, TypeError):  # half of an emoji, as a cut `\ud83d` escape in JSON leaves
            return pl.Series(
                [value and value.encode(errors="replace").decode() for value in values], dtype=dtype
            )
