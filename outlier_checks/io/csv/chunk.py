"""Rows of separated text, kept as the records that the file holds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import polars as pl

from outlier_checks.common.arrays import Ints
from outlier_checks.io.csv.layout import Layout
from outlier_checks.io.csv.syntax import is_quoted
from outlier_checks.io.file_chunk import CHUNK_ROWS, FileChunk
from outlier_checks.io.text_files import BLOCK_BYTES, joined, line_ends, without_line_ends

_TAKEN_FOR_A_MARK = (b"x", "\ufeff".encode())  # by Polars: of zlib, and of byte order


@dataclass(frozen=True, eq=False, kw_only=True)
class CsvChunk(FileChunk):
    records: pl.Series  # each with its line end, and with exactly `layout.width` cells
    layout: Layout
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
        has_header = not data or data.startswith(_TAKEN_FOR_A_MARK)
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

    def room_for(self, other: Self) -> float:
        if self._form() != other._form():
            return math.inf
        return max(len(other) / CHUNK_ROWS, other.records.estimated_size() / BLOCK_BYTES)

    def _form(self) -> object:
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
