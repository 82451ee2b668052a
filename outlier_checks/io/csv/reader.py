"""Reading separated text in chunks. Every record is accounted for or refused with its line."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints
from outlier_checks.common.errors import DataError
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.io.csv.chunk import CsvChunk
from outlier_checks.io.csv.layout import find_layout, named_width
from outlier_checks.io.csv.syntax import by_line, by_quotes, count_in_each, lengths_of, unquote
from outlier_checks.io.header import Columns, above_header_note
from outlier_checks.io.text_files import MAX_RECORD_BYTES, TextFile
from outlier_checks.io.totals_rows import TotalsRows

_WIDEST_PATTERN = 100  # beyond it, a pattern that also counts the cells is slower than counting them


class CsvFile:
    def __init__(
        self, path: Path, wanted: Sequence[str], options: ReadOptions, notes: list[str], block_bytes: int
    ) -> None:
        self.path = path
        self.text = TextFile(path, options, block_bytes)
        self.layout = layout = find_layout(self.text, wanted, options)
        self._syntax = layout.syntax
        self._is_sound = False  # once a whole pass has found no ragged row
        self._has_blanks = False
        self._is_plain = True  # so far, every line has been a standard record
        self.decimal_hint: Literal[".", ","] | None = "." if layout.syntax.separator == "," else None
        self._margins = TotalsRows(options, self.decimal_hint, notes)
        header = layout.header[: layout.width]
        self.columns = Columns.of(path, header, options)
        self.columns.require(wanted)
        self.columns = self.columns.without(self._unused(self.columns.names[named_width(header) :]))
        if layout.titled:
            notes.append(above_header_note(path, layout.header_line))

    def _unused(self, unnamed: list[str]) -> list[str]:
        """Of the last columns, which have no header, those that are only trailing separators."""
        used = 0
        for chunk, _ in self._chunks() if unnamed else []:
            filled = [column.str.strip_chars().ne("").any() for column in chunk.own_cells(unnamed)]
            used = max([used, *(position + 1 for position, any_ in enumerate(filled) if any_)])
        return unnamed[used:]

    def read(self, only_wanted: bool) -> Iterator[tuple[CsvChunk, float]]:
        return self._chunks() if self.layout.is_ours else self._margins.trim(self._chunks)

    def _chunks(self) -> Iterator[tuple[CsvChunk, float]]:
        line, skip, unfinished = self.layout.data_line, self.layout.data_start, b""
        for block in self.text.blocks():
            data = unfinished + block.data[skip:]
            skip = max(0, skip - len(block.data))
            is_plain = b'"' not in data or (self._is_sound and self._is_plain)
            records, spans, standard, unfinished = (
                by_line(data) if is_plain else by_quotes(data, self._syntax)
            )
            lines = line + np.cumsum(spans) - spans
            line += int(spans.sum())
            self._is_plain &= standard and not unfinished and spans.max(initial=1) == 1
            yield self._rows(data, records, lines, standard), block.share
            if unfinished and (block.last or not self._may_close(unfinished)):
                raise DataError(
                    f"{self.path}, line {line}: a quote is not closed, so the rows after it cannot be told "
                    f'apart. Close it, and double any quote inside a quoted cell (""). {_shown(unfinished)}'
                )
        self._is_sound = True

    def _may_close(self, unfinished: bytes) -> bool:
        is_open = pl.Series([unfinished]).cast(pl.String).str.contains(self._syntax.open_record).item()
        return is_open and len(unfinished) <= MAX_RECORD_BYTES

    def _rows(self, data: bytes, records: pl.Series, lines: Ints, standard: bool) -> CsvChunk:
        layout = self.layout
        if self._has_blanks or not self._is_sound:
            blank = records.str.contains(self._syntax.blank_record(layout.width))
            if not self._is_sound:
                self._check_widths(records, lines, (self._suspect(data, records) & ~blank).arg_true())
            if blank.any():
                records, lines = records.filter(~blank), lines[~blank.to_numpy()]
                self._has_blanks = True
        is_whole = records.str.len_bytes().sum() == len(data)
        if (named := len(layout.raw_header)) < layout.width:
            self._check_spare_cells(records, lines, named)
        return CsvChunk(
            path=self.path,
            columns=self.columns,
            lines=lines,
            records=records,
            layout=layout,
            standard=standard,
            text=data if is_whole else None,
        )

    def _check_widths(self, records: pl.Series, lines: Ints, suspects: pl.Series) -> None:
        widths = self._syntax.widths(records.gather(suspects)).to_numpy() if len(suspects) else np.empty(0)
        for wrong in np.flatnonzero(widths != self.layout.width)[:1].tolist():
            row = suspects[wrong]
            raise self._ragged(lines[row], widths[wrong], records[row])

    def _suspect(self, data: bytes, records: pl.Series) -> pl.Series:
        """Records that a quick test cannot show to have the right number of cells."""
        width, lengths = self.layout.width, lengths_of(records)
        suspect = count_in_each(data, lengths, self._syntax.separator) != width - 1
        if b'"' in data:
            quoted, pattern = count_in_each(data, lengths, '"') > 0, self._syntax.standard_record(width)
            suspect[quoted] = (
                width > _WIDEST_PATTERN or ~records.filter(quoted).str.contains(pattern).to_numpy()
            )
        return pl.Series(suspect)

    def _check_spare_cells(self, records: pl.Series, lines: Ints, named: int) -> None:
        cells = self._syntax.raw_cells(records)
        for position in range(named, self.layout.width):
            for row in unquote(cells.list.get(position)).str.strip_chars().ne("").arg_true().head(1):
                raise self._ragged(lines[row], position + 1, records[row], expected=named)

    def _ragged(self, line: int, found: int, record: str, expected: int | None = None) -> DataError:
        expected = expected or self.layout.width
        others = "the header has" if expected == len(self.layout.raw_header) else "other rows have"
        fix = "Add the missing cells, or remove the line if it is not data"
        if found > expected:
            fix = (
                f"Put quotes around any cell that holds {self._syntax.separator!r}, or remove the extra cells"
            )
        return DataError(
            f"{self.path}, line {line}: the row has {found} cell(s), but {others} {expected}. {fix}. If the "
            f"header is not line {self.layout.header_line} split at {self._syntax.separator!r}, set "
            f"`read.header_line` or `read.separator`. {_shown(record.encode())}"
        )


def _shown(record: bytes) -> str:
    return f"The line starts: {record[:80].decode(errors='ignore').splitlines()[0]!r}"
