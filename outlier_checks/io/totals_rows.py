"""Leaves out the rows of a table that are not data: units under the header, and totals at the end."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Literal, TypeVar

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints, Mask
from outlier_checks.common.errors import DataError
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.io.cell_types import as_text
from outlier_checks.io.file_chunk import FileChunk
from outlier_checks.parsing.cells import nulls
from outlier_checks.parsing.parser import MISSING, TextParser

_Rows = TypeVar("_Rows", bound=FileChunk)
_Reader = Callable[[], Iterator[tuple[_Rows, float]]]

_SAMPLE_ROWS = 30
_MIN_DISTINCT = 5  # values in a column, above which a last row with no label may be their sum
_ANY_NUMBER = r"^\W{0,3}\d[\d., ]*\W{0,3}$"
_TOTALS_WITHIN = 4  # last rows: an average or a footnote may follow the totals
_SEARCHED_FOR_SUBTOTALS = 100_000
_TOTAL = (
    r"(?:grand|sub)?[ -]?total(?:s|e|es|t)?|sum(?:me|a|ma)?|gesamt(?:summe|ergebnis)?|insgesamt|totaal|somme"
    r"|total g[eé]n[eé]ral|razem|celkem|toplam|итого|всего"
    r"|합계|총계|총합계|소계|合計|総計|小計|合计|总计|總計"
)
_LABEL = rf"(?i)^\W*(?:{_TOTAL}|average|mean)\W*$"
_LABEL_WITH_MORE = rf"(?i)^\W*(?:{_TOTAL})\b"  # `Total sales`, but also the firm `Total Wine`
_UNIT = (
    r"[kcmµμndh]?(?:m|g|l|s|Pa|Hz|W|Wh|V|J|mol|bar)[23²³]?|[MG](?:W|Wh|Pa|Hz|B)|kB|t|h|d|K|N|°\s?[CF]?|℃|%|‰"
    r"|(?i:kg|km|ml|kwh|min|sec|hrs?|(?:second|minute|hour|day|year|unit|piece|item)s?|pcs?|ea|count|lbs?|oz"
    r"|ft|in|mi|volts?|deg(?:ree)?s?|met(?:er|re)s?|percent"
    r"|mph|rpm|ppm|ppb|psi|db|deg ?[cf]?|usd|eur|gbp|jpy|krw|cny|chf)|[$€£¥₩]|원|개|円|元"
)
_UNITS = rf"(?:{_UNIT})(?:\^?-?[123])?(?:\s?[/·* ]\s?(?:{_UNIT})(?:\^?-?[123])?)*"
_AGGREGATION = r"TS|RN|Avg|Smp|Max|Min|Tot|Std|WVc|TMx|TMn"  # as data loggers label their columns
_UNIT_CELL = re.compile(rf"{_UNITS}|[(\[]\s?{_UNITS}\s?[)\]]|{_AGGREGATION}")
_UNIT_ROWS = 3
# A sum proves little by itself: a column of flags adds up to 1 or 2 by chance.
_ADDENDS_FOR_DOUBT, _ADDENDS_FOR_PROOF = 2, 5


class TotalsRows:
    """Drops a totals row only if its sums add up. A doubtful one is an error until `read.totals` is set."""

    def __init__(
        self, options: ReadOptions, hint: Literal[".", ","] | None, notes: list[str], width: float = math.inf
    ) -> None:
        """Columns past `width` come from the names of folders, so say nothing about a row."""
        self._options, self._hint, self._notes, self._width = options, hint, notes, width

    def trim(self, read: _Reader[_Rows]) -> Iterator[tuple[_Rows, float]]:
        """The chunks of one file without those rows. It reads one chunk ahead, to know which is the last."""
        chunks = read()
        held, held_share = next(chunks)
        held, alone = self._without_units(held), True
        for chunk, share in chunks:
            if len(chunk):
                yield held, held_share
                held, held_share, alone = chunk, share, False
        if self._options.totals != "data" and len(held):
            held = self._without_totals(held, (lambda: iter([(held, 1.0)])) if alone else read)
            if alone and len(held) <= _SEARCHED_FOR_SUBTOTALS:
                self._note_subtotals(held)
        yield held, 1.0

    def may_trim(self, chunk: FileChunk, ends: Ints) -> Mask:
        """Of the small files whose rows end at `ends` in `chunk`, those that `trim` has to look at.

        It tests all files at once, which is far quicker than trimming each.
        """
        cells, starts = self._stored_cells(chunk), np.append(0, ends[:-1])
        suspect, filled = np.zeros(len(ends), bool), ends > starts
        starts, lasts = starts[filled], ends[filled] - 1
        text = [pl.nth(position).str.strip_chars() for position in range(cells.width)]
        has_unit = pl.any_horizontal(cell.str.contains(f"^(?:-|{_UNIT_CELL.pattern})$") for cell in text)
        has_value = pl.any_horizontal(cell.str.contains(r"^-?\d").fill_null(False) for cell in text)
        suspect[filled] = cells[starts].select((has_unit & ~has_value).fill_null(False)).to_series()
        if self._options.totals != "data" and filled.any():
            label = pl.coalesce(cell.replace("", None) for cell in text)
            labelled = cells.select(label.str.contains(f"(?:{_LABEL})|(?:{_LABEL_WITH_MORE})")).to_series()
            suspect[np.searchsorted(ends, labelled.arg_true(), "right")] = True
            suspect[filled] |= self._may_be_sums(cells, starts, lasts)
        return suspect

    def _may_be_sums(self, cells: pl.DataFrame, starts: Ints, lasts: Ints) -> Mask:
        """For each file, whether every number in its last row may be the sum of those above it."""
        possible, has_number = lasts - starts >= _MIN_DISTINCT, np.zeros(len(lasts), bool)
        for column in cells:
            last = column.alias("").gather(lasts).fill_null("")
            has_digit = last.str.contains(r"\d").to_numpy()
            if (possible & has_digit).any():
                numbers = self._numbers(column).to_numpy()
                above = np.add.reduceat(np.nan_to_num(numbers), starts) - numbers[lasts]
                in_another_format = last.str.contains(_ANY_NUMBER).to_numpy() & np.isnan(numbers[lasts])
                possible &= ~has_digit | in_another_format | (np.abs(above - numbers[lasts]) <= 0.5)
            has_number |= has_digit
        return possible & has_number

    def _stored_cells(self, chunk: FileChunk) -> pl.DataFrame:
        return chunk.own_cells([name for name, at in chunk.columns.positions.items() if at < self._width])

    def _without_units(self, chunk: _Rows) -> _Rows:
        count = 0
        if len(chunk) > 1:
            sample = self._stored_cells(chunk.take(np.arange(min(len(chunk), _SAMPLE_ROWS))))
            while count < min(_UNIT_ROWS, len(chunk) - 1) and _holds_units(sample, count):
                self._note(chunk, count, "holds units, not data. It is not in the outputs.")
                count += 1
        return chunk.take(np.arange(count, len(chunk))) if count else chunk

    def _without_totals(self, chunk: _Rows, read: _Reader[_Rows]) -> _Rows:
        start = max(0, len(chunk) - _SAMPLE_ROWS)
        tail = chunk.take(np.arange(start, len(chunk)))
        sample, keep, proven = self._stored_cells(tail), np.ones(len(chunk), bool), False
        for row in range(max(0, len(tail) - _TOTALS_WITHIN), len(tail)):
            if not (cells := _filled(sample, row)):
                continue
            name, label = next(iter(cells.items()))
            labelled = bool(re.match(_LABEL, label))
            if labelled and as_text(sample[name]).str.strip_chars().eq(label).sum() > 1:
                continue  # a category
            if labelled or re.match(_LABEL_WITH_MORE, label):
                addends = [self._addends(read, tail, row, other) for other in cells if other != name]
                # Each of these is a sign of totals; `Total Wine` with one matching sum is not enough.
                signs = labelled + all(addends) + (max(addends, default=0) >= _ADDENDS_FOR_PROOF)
                adds_up = max(addends, default=0) >= _ADDENDS_FOR_DOUBT
                proven = (adds_up and signs >= 2) or (proven and labelled)
                suspect = labelled or adds_up
            else:
                proven, suspect = False, row == len(tail) - 1 and self._is_bare_totals(read, tail, sample)
            if suspect and not proven and self._options.totals != "skip":
                raise DataError(
                    f"{_place(tail, row)} looks like totals, not data ({', '.join(cells.values())[:80]}). "
                    "Set `read: {totals: skip}` to leave it out, or `read: {totals: data}` to check it."
                )
            if suspect:
                keep[start + row] = False
                self._note(tail, row, "holds totals, not data. It is not in the outputs.")
        return chunk.filter(keep)

    def _is_bare_totals(self, read: _Reader[_Rows], tail: _Rows, sample: pl.DataFrame) -> bool:
        """Whether a last row with no label that we know holds the sum of each of its number columns."""
        cells = _filled(sample, -1)
        names = [name for name, cell in cells.items() if re.search(r"\d", cell)]
        if len(names) < (2 if sample.columns[0] in cells else 1):
            return False
        for name in names:  # a quick look first, since adding up reads the file again
            numbers = self._numbers(sample[name]).abs()
            if numbers.n_unique() <= _MIN_DISTINCT:
                return False
            if not numbers.tail(1).gt(2 * numbers.head(-1).median()).any():  # type: ignore[operator]
                return False
        return all(self._addends(read, tail, len(tail) - 1, name) > 1 for name in names)

    def _addends(self, read: _Reader[_Rows], tail: _Rows, row: int, name: str) -> int:
        """If a cell is the rounded sum of the cells above it, how many of those are not zero; else 0."""
        if not re.search(r"\d", as_text(tail.own_cells([name])[name])[row] or ""):
            return 0
        assert tail.lines is not None
        line, total, count, stated = tail.lines[row], 0.0, 0, None
        for chunk, _ in read():
            assert chunk.lines is not None
            numbers = self._numbers(chunk.own_cells([name])[name])
            above = numbers.filter(chunk.lines < line)
            total, count = total + float(above.sum()), count + int(above.ne(0).sum())
            stated = next(iter(numbers.filter(chunk.lines == line)), stated)
        return count if stated and abs(total - stated) <= min(0.5, abs(stated) * 1e-4) else 0

    def _numbers(self, cells: pl.Series) -> pl.Series:
        values = cells
        if cells.dtype == pl.String:
            with suppress(DataError):  # an ambiguous column is reported only if a rule reads it
                values = TextParser(self._options, decimal_hint=self._hint).parse(cells, "number").values
        if not values.dtype.is_numeric():
            return nulls(cells, pl.Float64)
        return values.cast(pl.Float64).fill_nan(None)

    def _note_subtotals(self, chunk: FileChunk) -> None:
        labels = as_text(chunk.own_cells(chunk.columns.names[:1]).to_series())
        for row in labels.str.contains(rf"(?i)^\s*(?:{_TOTAL})[\s:]*$").arg_true().head(1):
            self._note(chunk, row, f"is labelled {labels[row]!r} but stands among the data, and is checked.")

    def _note(self, chunk: FileChunk, row: int, remark: str) -> None:
        if (note := f"{_place(chunk, row)} {remark}") not in self._notes:
            self._notes.append(note)


def _holds_units(sample: pl.DataFrame, row: int) -> bool:
    """Whether a row has no values, mostly units that we know, and only columns of values below them."""
    filled = _filled(sample, row)
    cells = {name: cell for name, cell in filled.items() if cell != "-"}
    if filled and not cells:  # a dash stands for "no unit", but a full row of them for missing values
        return len(filled) < sample.width and _have_values_below(sample, row, filled)
    known = [name for name, cell in cells.items() if _UNIT_CELL.fullmatch(cell)]
    if not known or any(re.match(r"-?\d", cell) or cell.lower() in MISSING for cell in cells.values()):
        return False
    unknown = [cell for name, cell in cells.items() if name not in known and not cell.startswith(("(", "["))]
    if unknown and len(known) < max(2, len(unknown)):
        return False
    return _have_values_below(sample, row, cells)


def _have_values_below(sample: pl.DataFrame, row: int, cells: dict[str, str]) -> bool:
    """`m` or `in` may well be a value in a column of words."""
    below = (as_text(sample[name]).slice(row + 1) for name, cell in cells.items() if cell != "Smp")
    return all(column.str.contains(r"^\W{0,3}\d|^(?i:nan)$").any() for column in below)


def _filled(sample: pl.DataFrame, row: int) -> dict[str, str]:
    cells = {
        name: str(cell).strip() for name, cell in sample.row(row, named=True).items() if cell is not None
    }
    return {name: cell for name, cell in cells.items() if cell}


def _place(chunk: FileChunk, row: int) -> str:
    return f"{chunk.path}, line {chunk.locate(np.array([row]))['line'].item()}"
