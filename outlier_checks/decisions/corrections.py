"""Corrected values: validated on entry, stored as plain text, and written in their column's format."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints
from outlier_checks.common.errors import DataError
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.common.table_protocol import Table
from outlier_checks.decisions.canonical import CellFormats
from outlier_checks.decisions.identity import RowIdentifier
from outlier_checks.engine.prepare.columns import is_text
from outlier_checks.engine.prepare.units import standard
from outlier_checks.engine.repairs import Repair
from outlier_checks.expressions.evaluate import kind_of
from outlier_checks.io.cell_types import EXACT_IN_FLOAT, text_of
from outlier_checks.io.text_files import unwritable
from outlier_checks.parsing.parser import TextParser

_EXAMPLES = {"number": "1234.5", "timestamp": "2024-01-31 18:30", "duration": "1:30:00"}
_BOOLEANS = {"true": True, "false": False}
_LONGEST = 32_767  # what a worksheet cell holds


class Change(NamedTuple):
    column: str
    kind: str  # number, timestamp, duration (in seconds) or text
    value: str | None  # None blanks the cell

    def __str__(self) -> str:
        unit = " seconds" if self.kind == "duration" else ""
        return f"{self.column} = {self.value + unit if self.value else '(blank)'}"


def read_change(cells: pl.Series, entered: Any, formats: CellFormats, zone: str | None) -> Change:
    """What `entered` means in the column of `cells`. `in_column` tells whether the column can hold it."""
    name, kind = cells.name, formats.kind(cells)
    if hasattr(entered, "item"):  # NumPy's scalars
        entered = entered.item()
    if entered is None or entered != entered or not str(entered).strip():
        return Change(name, kind or "text", None)
    if kind == "number" and type(entered) in (int, float) and abs(entered) < EXACT_IN_FLOAT:
        return Change(name, kind, str(entered).removesuffix(".0"))
    if len(text := text_of(entered) or "") > _LONGEST:
        raise DataError(f"The value for {name!r} is over {_LONGEST:,} characters long. Shorten it.")
    change = Change(name, "text", text.encode(errors="replace").decode())
    if kind:
        # Typed text is read as the column's own cells are, and failing that as plain.
        own = [formats.parser] if isinstance(entered, str) and is_text(cells.dtype) else []
        readings = (_read(parser, cells, text, formats) for parser in [*own, _plain()])
        values = next((each for each in readings if each is not None), None)
        if values is None:
            unit = formats.parser.unit(name)
            needed = f"{kind} in {unit}" if unit else kind
            raise DataError(
                f"{text!r:.80} is not a {needed}, as {name!r} needs. Write one such as {_EXAMPLES[kind]}."
            )
        change = Change(name, kind, _plain_text(_on_clock(values, cells, formats, zone)))
    return change


def in_column(change: Change, cells: pl.Series, formats: CellFormats) -> pl.Series:
    """The one new value, in the type or format of `cells`. Raises DataError where it would not be exact."""
    dtype = cells.dtype
    if change.value is None:
        return pl.Series([None], dtype=dtype)
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        raise DataError(
            f"Column {cells.name!r} holds {dtype}, which cannot be corrected here. Reject the row."
        )
    values = _typed(change)
    if is_text(dtype):
        text = values if change.kind == "text" else _written(change, values, cells, formats)
        if isinstance(dtype, pl.Enum) and text.item() not in dtype.categories:
            raise DataError(
                f"{change.value!r:.80} is not one of the categories of {cells.name!r}: "
                f"{', '.join(dtype.categories):.200}. Give one of those."
            )
        return text
    with suppress(pl.exceptions.PolarsError, KeyError):
        if (fitted := _fitted(change, values, dtype)) is not None:
            return fitted
    holds = "whole numbers" if dtype.is_integer() else "dates" if dtype == pl.Date else "values"
    raise DataError(
        f"{change.value!r:.80} does not fit column {cells.name!r}, which holds {holds} of type {dtype}. "
        "Give a value that it can hold."
    )


def correction_repairs(
    latest: pl.DataFrame,
    cells: pl.DataFrame,
    identifier: RowIdentifier,
    codec: str,
    table: Table | None = None,
) -> tuple[list[Repair], dict[int, str]]:
    """The corrections among the entries `latest`, as one repair for each column.

    Also returns, by row, why a correction cannot be applied. `cells` gives the types of the columns.
    """
    changes = (
        latest.filter(decision="corrected").select("row", "changes").explode("changes").unnest("changes")
    )
    repairs, refused = [], dict[int, str]()
    for (name,), edits in changes.group_by("column", maintain_order=True):
        rows = edits["row"].to_numpy()
        try:
            if (own := identifier.own_name(name)) is None:
                raise DataError(f"The data has no column {name!r} to correct.")
            each = [Change(*parts) for parts in edits.drop("row").iter_rows()]
            values = all_in_column(each, cells[own], identifier.formats, codec)
            refused |= {
                row: value for row, value in zip(rows.tolist(), values, strict=True) if isinstance(value, str)
            }
            fitting = [value for value in values if not isinstance(value, str)]
            if fitting:
                rows = rows[[not isinstance(value, str) for value in values]]
                frames = [value.to_frame("value") for value in fitting]
                new = pl.concat(frames, how="vertical_relaxed").to_series()
                order = np.argsort(rows)
                repair = Repair(None, own, rows[order], new.rechunk().gather(order))
                if table is not None:  # it may refuse too, as pandas does for an index level
                    table.take(repair.rows).replace(own, np.arange(len(rows)), repair.values)
                repairs.append(repair)
        except DataError as error:
            refused |= dict.fromkeys(rows.tolist(), str(error))
    return [without_rows(repair, list(refused)) for repair in repairs], refused


def without_rows(repair: Repair, rows: Ints | list[int]) -> Repair:
    return repair.filter(~np.isin(repair.rows, rows))


def all_in_column(
    changes: Sequence[Change], cells: pl.Series, formats: CellFormats, codec: str
) -> list[pl.Series | str]:
    """`in_column` for many changes of one column. Where a value does not fit, it gives the reason instead."""
    distinct = list(dict.fromkeys(changes))
    found: dict[Change, pl.Series | str] = {**_numbers_as_text(distinct, cells, formats)}
    for change in (change for change in distinct if change not in found):
        try:
            _check_writable(change, codec)
            found[change] = in_column(change, cells, formats)
        except DataError as error:
            found[change] = str(error)
    return [found[change] for change in changes]


def _numbers_as_text(
    changes: Sequence[Change], cells: pl.Series, formats: CellFormats
) -> dict[Change, pl.Series]:
    """The usual case of `in_column`, for many at once: numbers that the format of a text column can hold."""
    numbers = [
        each for each in changes if each.kind == "number" and abs(float(each.value or "inf")) < EXACT_IN_FLOAT
    ]
    if len(numbers) < 2 or cells.dtype != pl.String or formats.kind(cells) != "number":
        return {}
    values = pl.Series(cells.name, [float(each.value or 0) for each in numbers])
    texts = formats.parser.format(values).alias("")
    try:
        is_exact = deepcopy(formats.parser).parse(texts.alias(cells.name), "number").values.eq_missing(values)
    except DataError:
        return {}
    if formats.has_decimal_commas:
        is_exact &= ~texts.str.contains(r"^[^,]*\.[^,]*$")
    return {numbers[at]: texts.slice(at, 1) for at in is_exact.arg_true()}


def _check_writable(change: Change, codec: str) -> None:
    if change.kind != "text":
        return
    if signs := unwritable(pl.DataFrame({"": [change.value]}), codec):
        raise DataError(
            f"{''.join(signs)!r:.80} cannot be written in {codec}, the encoding of the data. "
            "Use other characters, or save the input as UTF-8."
        )


def _plain() -> TextParser:
    return TextParser(ReadOptions(decimal="."), decimal_hint=".")


def _read(parser: TextParser, cells: pl.Series, text: str, formats: CellFormats) -> pl.Series | None:
    """None unless the text is a finite value of the column's kind, in its unit or in none."""
    with suppress(DataError):
        parser = deepcopy(parser)  # since it learns from what it reads
        values = parser.parse(pl.Series(cells.name, [text]), kind := formats.kind(cells)).values.alias("")
        is_value = values.count() and kind_of(values.dtype) == kind
        has_unit = parser.unit(cells.name) in ("", formats.parser.unit(cells.name))
        if is_value and has_unit and (not values.dtype.is_float() or values.is_finite().all()):
            return values
    return None


def _on_clock(values: pl.Series, cells: pl.Series, formats: CellFormats, zone: str | None) -> pl.Series:
    """A time with no offset is on the column's clock, where that is known."""
    values = standard(values)
    needs_zone, has_zone = (
        bool(getattr(each, "time_zone", None)) for each in (formats.dtype(cells), values.dtype)
    )
    if needs_zone == has_zone:
        return values
    if has_zone:
        raise DataError(f"The times in {cells.name!r} have no zone. Give the new one without an offset too.")
    if zone := getattr(cells.dtype, "time_zone", zone):
        values = values.dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
    if not zone or values.has_nulls():
        raise DataError(
            f"That time could mean several moments in {cells.name!r}. Add its offset, such as +01:00."
        )
    return values


def _plain_text(values: pl.Series) -> str:
    value = values.item()
    return str(value.total_seconds() if isinstance(value, timedelta) else value).removesuffix(".0")


def _typed(change: Change) -> pl.Series:
    assert change.value is not None
    if change.kind == "timestamp":
        return pl.Series([datetime.fromisoformat(change.value)])
    if change.kind == "duration":
        return pl.Series([timedelta(seconds=float(change.value))])
    text = pl.Series([change.value])
    if change.kind == "text":
        return text
    return standard(text.cast(pl.Int128 if change.value.lstrip("-").isdecimal() else pl.Float64))


def _fitted(change: Change, values: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    assert change.value is not None
    if dtype == pl.Null:
        return None
    if dtype == pl.Boolean:
        return pl.Series([_BOOLEANS[change.value.strip().lower()]])
    if change.kind == "text":  # a code such as 007, where this batch has numbers
        return values.cast(dtype)
    if kind_of(dtype) != change.kind:
        return None
    if dtype.is_float():
        return fitted if (fitted := values.cast(dtype)).is_finite().all() else None
    if dtype.is_numeric():
        exact = Decimal(change.value)
        fitted = pl.Series([f"{exact:f}"]).cast(dtype)
        return fitted if fitted.item() == exact else None
    if dtype == pl.Time:
        return (values.to_physical() * 1000).cast(pl.Time)
    if getattr(dtype, "time_zone", None) and not getattr(values.dtype, "time_zone", None):
        values = values.dt.replace_time_zone(dtype.time_zone)  # type: ignore[attr-defined]
    fitted = values.cast(dtype)
    return fitted if fitted.cast(values.dtype).equals(values) else None


def _written(change: Change, values: pl.Series, cells: pl.Series, formats: CellFormats) -> pl.Series:
    """In the column's format, unless that would round what the reviewer gave."""
    parser, name = formats.parser, cells.name
    plain = text_of(values.item()) if change.kind == "duration" else change.value
    assert plain is not None
    if (kind := formats.kind(cells)) is None:
        return pl.Series([plain])
    ways = [parser.format(values.alias(name)).item(), plain, plain.replace(".", ",")]
    if kind == "number" and formats.has_decimal_commas:
        ways.sort(key=lambda text: "." in (text or "") and "," not in text)
    for text in ways:
        read = _read(parser, cells, text, formats) if text else None
        if read is not None and standard(read).to_physical().item() == values.to_physical().item():
            return pl.Series([text])
    raise DataError(
        f"{change.value!r:.80} cannot be written the way that column {name!r} writes its {kind}s. "
        "Give a value like the column's own."
    )
