"""Rows at the edges of a table that are not data: units under the header, totals at the end."""

import re
from collections.abc import Callable, Iterator
from typing import Literal, TypeVar

import numpy as np
import polars as pl

from outlier_checks.common.errors import DataError
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.io.cell_types import as_text
from outlier_checks.io.file_chunk import FileChunk
from outlier_checks.parsing.parser import TextParser

_Rows = TypeVar("_Rows", bound=FileChunk)
_Reader = Callable[[], Iterator[tuple[_Rows, float]]]

_SAMPLE_ROWS = 30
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
    r"|ft|in|mi|mph|rpm|ppm|ppb|psi|db|deg ?[cf]?|usd|eur|gbp|jpy|krw|cny|chf)|[$€£¥₩]|원|개|円|元"
)
_UNIT_CELL = re.compile(rf"[(\[][^\d()\[\]][^()\[\]]*[)\]]|(?:{_UNIT})(?:\s?[/·*]\s?(?:{_UNIT}))*")


class TotalsRows:
    def __init__(self, options: ReadOptions, hint: Literal[".", ","] | None, notes: list[str]) -> None:
        self._options, self._hint, self._notes = options, hint, notes

    def trim(self, read: _Reader[_Rows]) -> Iterator[tuple[_Rows, float]]:
        """The chunks of one file without its margins. Each waits for the next, to know which is the last."""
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

    def _without_units(self, chunk: _Rows) -> _Rows:
        """A first row of nothing but units, each of them above numbers."""
        if len(chunk) < 2:
            return chunk
        sample = chunk.take(np.arange(min(len(chunk), _SAMPLE_ROWS))).own_cells()
        first = _filled(sample, 0)
        if not all(_UNIT_CELL.fullmatch(cell) or cell == "-" for cell in first.values()):
            return chunk
        below = [as_text(sample[name]).slice(1) for name, cell in first.items() if cell != "-"]
        if not below or not all(cells.str.contains(r"\d").any() for cells in below):
            return chunk  # `m` or `in` may well be a value in a column of words
        self._note(chunk, 0, "holds units, not data. It is not in the outputs.")
        return chunk.take(np.arange(1, len(chunk)))

    def _without_totals(self, chunk: _Rows, read: _Reader[_Rows]) -> _Rows:
        start = max(0, len(chunk) - _SAMPLE_ROWS)
        tail = chunk.take(np.arange(start, len(chunk)))
        sample, keep, proven = tail.own_cells(), np.ones(len(chunk), bool), False
        for row in range(max(0, len(tail) - _TOTALS_WITHIN), len(tail)):
            if not (cells := _filled(sample, row)):
                continue
            name, label = next(iter(cells.items()))
            labelled = bool(re.match(_LABEL, label))
            if labelled and as_text(sample[name]).str.strip_chars().eq(label).sum() > 1:
                continue  # a category
            if labelled or re.match(_LABEL_WITH_MORE, label):
                sums = any(self._adds_up(read, tail, row, name) for name in cells)
                proven = sums or (proven and labelled)
                suspect = labelled or sums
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
            if numbers.n_unique() <= 5 or not numbers.tail(1).gt(2 * numbers.head(-1).median()).any():  # type: ignore[operator]
                return False
        return all(self._adds_up(read, tail, len(tail) - 1, name) for name in names)

    def _adds_up(self, read: _Reader[_Rows], tail: _Rows, row: int, name: str) -> bool:
        """Whether a cell is the sum of the cells above it, give or take its rounding."""
        if not re.search(r"\d", as_text(tail.own_cells([name])[name])[row] or ""):
            return False
        assert tail.lines is not None
        line, total, count, stated = tail.lines[row], 0.0, 0, None
        for chunk, _ in read():
            assert chunk.lines is not None
            numbers = self._numbers(chunk.own_cells([name])[name])
            above = numbers.filter(chunk.lines < line)
            total, count = total + float(above.sum()), count + above.count()
            stated = next(iter(numbers.filter(chunk.lines == line)), stated)
        return bool(stated) and count > 1 and abs(total - stated) <= min(0.5, abs(stated) * 1e-4)  # type: ignore[operator, arg-type]

    def _numbers(self, cells: pl.Series) -> pl.Series:
        try:
            values = cells
            if cells.dtype == pl.String:
                values = TextParser(self._options, decimal_hint=self._hint).parse(cells, "number").values
        except DataError:  # an ambiguous column is reported only if a rule reads it
            values = cells
        return values.cast(pl.Float64).fill_nan(None) if values.dtype.is_numeric() else _nulls(len(cells))

    def _note_subtotals(self, chunk: FileChunk) -> None:
        labels = as_text(chunk.own_cells(chunk.columns.names[:1]).to_series())
        for row in labels.str.contains(rf"(?i)^\s*(?:{_TOTAL})[\s:]*$").arg_true().head(1):
            self._note(chunk, row, f"is labelled {labels[row]!r} but stands among the data, and is checked.")

    def _note(self, chunk: FileChunk, row: int, remark: str) -> None:
        if (note := f"{_place(chunk, row)} {remark}") not in self._notes:
            self._notes.append(note)


def _nulls(length: int) -> pl.Series:
    return pl.Series(dtype=pl.Float64).clear(length)


def _filled(sample: pl.DataFrame, row: int) -> dict[str, str]:
    cells = {
        name: str(cell).strip() for name, cell in sample.row(row, named=True).items() if cell is not None
    }
    return {name: cell for name, cell in cells.items() if cell}


def _place(chunk: FileChunk, row: int) -> str:
    return f"{chunk.path}, line {chunk.locate(np.array([row]))['line'].item()}"
