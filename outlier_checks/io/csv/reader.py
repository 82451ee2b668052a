"""Reads separated text in chunks of raw records. Every record is kept, or refused with its line."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import polars as pl

from outlier_checks.common.arrays import NO_ROWS, Ints
from outlier_checks.common.errors import DataError
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.io.csv.layout import CsvLayout, find_layout, named_width
from outlier_checks.io.csv.syntax import (
    Split,
    by_line,
    by_quotes,
    count_in_each,
    is_quoted,
    lengths_of,
    unquote,
)
from outlier_checks.io.file_chunk import CHUNK_ROWS, FileChunk, repeat_each
from outlier_checks.io.header import Columns, above_header_note, normalize_name
from outlier_checks.io.paths import InputPath
from outlier_checks.io.text_files import (
    BLOCK_BYTES,
    MAX_RECORD_BYTES,
    TextFile,
    joined,
    line_ends,
    without_line_ends,
)
from outlier_checks.io.totals_rows import TotalsRows

_MISREAD_STARTS = (b"x", "\ufeff".encode())  # Polars takes them for a zlib header and a byte-order mark
_WIDEST_PATTERN = 100  # beyond it, a pattern that also counts the cells is slower than counting them


@dataclass(frozen=True, eq=False, kw_only=True)
class CsvChunk(FileChunk):
    records: pl.Series  # each with its line end, and with exactly `layout.width` cells
    layout: CsvLayout
    standard: bool  # all quotes are as RFC 4180 has them, so Polars' reader can be trusted
    text: bytes | None = None  # the records end to end, where they are still as they were read
    parsed: dict[int, pl.Series] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.records)

    def ready_to_select(self, names: Sequence[str]) -> Self:
        own = map(self.columns.find, names)
        positions = sorted({self.columns.positions[name] for name in own if name in self.columns.positions})
        return replace(self, parsed=dict(zip(positions, self._read(positions), strict=True)))

    def _read(self, positions: list[int]) -> list[pl.Series]:
        new = [position for position in positions if position not in self.parsed]
        columns = self.parsed | dict(zip(new, self._parse(new) if new else [], strict=True))
        return [columns[position] for position in positions]

    def _parse(self, positions: list[int]) -> list[pl.Series]:
        separator = self.layout.syntax.separator
        records = self.records if self.standard else self.layout.syntax.standardised(self.records)
        text = self.text if self.standard else None
        if (not text or b"\r" in text) and records.str.ends_with("\r").any():
            data = bytes(joined(without_line_ends(records) + "\n"))
        else:
            data = text or bytes(joined(records))
        has_header = not data or data.startswith(_MISREAD_STARTS)
        if has_header:
            data = f"{separator.join(map(str, range(self.layout.width)))}\n".encode() + data
        return pl.read_csv(
            data,
            has_header=has_header,
            separator=separator,
            columns=positions,
            infer_schema=False,
            null_values=[""] if b'"' in data else None,
        ).get_columns()

    @property
    def separator(self) -> str:
        return self.layout.syntax.separator

    def room_for(self, other: Self) -> float:
        if self._dialect() != other._dialect():
            return math.inf
        return max(len(other) / CHUNK_ROWS, other.records.estimated_size() / BLOCK_BYTES)

    def _dialect(self) -> object:
        return self.layout.syntax, self.layout.width, self.layout.line_end, self.columns.positions

    def _extended(self, others: list[Self]) -> Self:
        chunks = [self, *others]
        return replace(
            self,
            records=pl.concat([chunk.records for chunk in chunks], rechunk=True),
            standard=all(chunk.standard for chunk in chunks),
            text=None,
            parsed={},
        )

    def _take(self, rows: Ints) -> Self:
        return replace(self, records=self.records.gather(rows), text=None, parsed={})

    def _replace(self, position: int, rows: Ints, values: pl.Series) -> Self:
        syntax, records = self.layout.syntax, self.records.gather(rows)
        cells, text = syntax.raw_cells(records), values.cast(pl.String)
        alone = self.layout.width == 1  # an empty cell would be a blank line
        quoted = is_quoted(cells.list.get(position)) | (text.fill_null("").str.strip_chars().eq("") & alone)
        parts = [cells.list.head(position), syntax.quote(text, quoted), cells.list.slice(position + 1)]
        edited = pl.select(pl.concat_list(parts).list.join(syntax.separator)).to_series() + line_ends(records)
        return replace(self, records=self.records.clone().scatter(rows, edited), text=None, parsed={})


class CsvFile:
    """An `InputFile`. The `key=value` folders that hold it become its last columns."""

    def __init__(
        self,
        found: InputPath,
        wanted: Sequence[str],
        options: ReadOptions,
        notes: list[str],
        block_bytes: int,
    ) -> None:
        self.path = path = found.path
        self.text = TextFile(path, options, block_bytes)
        self.layout = layout = find_layout(self.text, wanted, options)
        self._syntax, self._pads = layout.syntax, options.short_rows == "pad"
        self._multiline = True if layout.is_quarantine else options.multiline
        self._is_validated = False  # once a whole pass has found no ragged row
        self._has_blanks = False
        self._is_plain = True  # so far, every line has been a standard record
        self.decimal_hint: Literal[".", ","] | None = "." if layout.syntax.separator == "," else None
        self.totals = TotalsRows(options, self.decimal_hint, notes, layout.width)
        header = (layout.header + [""] * layout.width)[: layout.width]
        stored = set(map(normalize_name, header))
        self.partition = {
            key: at for key, at in found.partition(wanted).items() if normalize_name(key) not in stored
        }
        self.columns = Columns.of(path, [*header, *self.partition], options)
        self.columns.require(wanted)
        unnamed = self.columns.names[named_width(header) : layout.width]
        self.columns = self.columns.without(self._unused(unnamed))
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
        return self._chunks() if self.layout.is_quarantine else self.totals.trim(self._chunks)

    def _chunks(self) -> Iterator[tuple[CsvChunk, float]]:
        line, skip, unfinished = self.layout.data_line, self.layout.data_start, b""
        for block in self.text.blocks():
            data = unfinished + block.data[skip:]
            skip = max(0, skip - len(block.data))
            records, spans, standard, unfinished = self._split(data)
            lines = line + np.cumsum(spans) - spans
            line += int(spans.sum())
            self._is_plain &= standard and not unfinished and spans.max(initial=1) == 1
            self._check_no_stray_quotes(records, spans, lines)
            chunk, _ = self._rows(data, records, lines, standard)
            yield with_partitions(chunk, [self.partition], np.array([len(chunk)])), block.share
            if unfinished and (block.last or not self._may_close(unfinished)):
                raise DataError(
                    f"{self.path}, line {line}: a quote is not closed, so the rows after it cannot be told "
                    f'apart. Close it, and double any quote in a quoted cell (""). If no cell has a line '
                    f"break, `read: {{multiline: false}}` reads such a quote as text. {_shown(unfinished)}"
                )
        self._is_validated = True

    def read_joined(self, bodies: list[bytes]) -> tuple[CsvChunk, Ints] | None:
        """The rows of several files with this one's header as one chunk, and where each file's rows end.

        `bodies` are the files without their headers. None if any of them has to be read alone.
        """
        self._is_validated = False
        data, offsets = b"".join(bodies), np.cumsum([len(body) for body in bodies])
        if self._multiline is False and b'"' in data:
            return None
        records, spans, standard, unfinished = self._split(data)
        record_ends = np.append(0, lengths_of(records).cumsum())
        ends = np.searchsorted(record_ends, offsets)
        if unfinished or not np.array_equal(record_ends[ends], offsets):
            return None  # a quote is open at the end of a file
        lines_before = np.append(0, spans.cumsum())
        counts = np.diff(ends, prepend=0)
        lines = self.layout.data_line + lines_before[:-1] - np.repeat(lines_before[ends - counts], counts)
        try:
            self._check_no_stray_quotes(records, spans, lines)
            chunk, blank_rows = self._rows(data, records, lines, standard)
        except DataError:
            return None
        return chunk, ends - np.searchsorted(blank_rows, ends)

    def _split(self, data: bytes) -> Split:
        if b'"' not in data or (self._is_validated and self._is_plain):
            return by_line(data)
        if self._multiline is False:
            data = bytes(joined(self._syntax.with_open_quotes_as_text(by_line(data).records)))
            return by_line(data)._replace(standard=False)
        return by_quotes(data, self._syntax)

    def _check_no_stray_quotes(self, records: pl.Series, spans: Ints, lines: Ints) -> None:
        if self._multiline is not None or self._is_validated:
            return
        if (row := self._syntax.first_joined_by_stray_quotes(records, spans, self.layout.width)) is not None:
            raise DataError(
                f"{self.path}, line {lines[row]}: quotes join {spans[row]:,} lines into one row, but those "
                "lines look like rows of their own. Set `read: {multiline: false}` if they are, or "
                f"`read: {{multiline: true}}` if they are one cell. {_shown(records[row].encode())}"
            )

    def _may_close(self, unfinished: bytes) -> bool:
        is_open = pl.Series([unfinished]).cast(pl.String).str.contains(self._syntax.open_record).item()
        return is_open and len(unfinished) <= MAX_RECORD_BYTES

    def _rows(self, data: bytes, records: pl.Series, lines: Ints, standard: bool) -> tuple[CsvChunk, Ints]:
        """The records as a chunk, checked and padded; and the positions of the blank ones, which it lacks."""
        layout, blank_rows = self.layout, NO_ROWS
        if self._multiline is False and not standard:
            data = bytes(joined(records))  # stray quotes were rewritten
        if self._pads or self._has_blanks or not self._is_validated:
            blank = records.str.contains(self._syntax.blank_record(layout.width))
            if self._pads or not self._is_validated:
                records = self._with_full_width(
                    records, lines, (self._suspect(data, records) & ~blank).arg_true()
                )
            if blank.any():
                blank_rows, self._has_blanks = np.flatnonzero(blank.to_numpy()), True
                records, lines = records.filter(~blank), lines[~blank.to_numpy()]
        is_whole = not len(blank_rows) and records.str.len_bytes().sum() == len(data)
        if (named := len(layout.raw_header)) < layout.width:
            self._check_spare_cells(records, lines, named)
        chunk = CsvChunk(
            path=self.path,
            columns=self.columns,
            lines=lines,
            records=records,
            layout=layout,
            standard=standard,
            text=data if is_whole else None,
        )
        return chunk, blank_rows

    def _with_full_width(self, records: pl.Series, lines: Ints, suspects: pl.Series) -> pl.Series:
        """Refuses a ragged row, unless it is short and `read.short_rows` asks for padding."""
        if not len(suspects):
            return records
        odd = records.gather(suspects)
        lacking = self.layout.width - self._syntax.widths(odd).to_numpy().astype(np.intp)
        for wrong in np.flatnonzero(lacking < 0 if self._pads else lacking != 0)[:1].tolist():
            raise self._ragged(lines[suspects[wrong]], self.layout.width - lacking[wrong], odd[wrong])
        if not lacking.any():
            return records
        padding = pl.Series([self._syntax.separator * count for count in range(lacking.max() + 1)])
        return records.clone().scatter(
            suspects, without_line_ends(odd) + padding.gather(lacking) + line_ends(odd)
        )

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
        fix = "Set `read: {short_rows: pad}` if empty last cells are left off, or remove the line"
        if found > expected:
            fix = (
                f"Put quotes around any cell that holds {self._syntax.separator!r}, or remove the extra cells"
            )
        if not self.layout.header_line:
            others = "`read.columns` names"
        return DataError(
            f"{self.path}, line {line}: the row has {found} cell(s), but {others} {expected}. {fix}. If the "
            f"header is not line {self.layout.header_line or 1} split at {self._syntax.separator!r}, set "
            f"`read.header_line` or `read.separator`. {_shown(record.encode())}"
        )


def with_partitions(
    chunk: CsvChunk, partitions: Sequence[Mapping[str, str | None]], counts: Ints
) -> CsvChunk:
    """Appends the values of each file's `key=value` folders as columns. `counts` are each file's rows."""
    if not (keys := list(partitions[0])):
        return chunk
    syntax, records = chunk.layout.syntax, chunk.records
    values = [syntax.quote(pl.Series([each[key] for each in partitions], dtype=pl.String)) for key in keys]
    cells = pl.select(pl.concat_str(values, separator=syntax.separator)).to_series()
    added = repeat_each(cells, counts)
    records = without_line_ends(records) + syntax.separator + added + line_ends(records).cast(pl.String)
    layout = replace(chunk.layout, width=chunk.layout.width + len(keys))
    return replace(chunk, records=records, layout=layout, text=None)


def _shown(record: bytes) -> str:
    return f"The line starts: {record[:80].decode(errors='ignore').splitlines()[0]!r}"
