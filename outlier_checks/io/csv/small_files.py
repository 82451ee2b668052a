"""Reads consecutive small files that have the same header as one text, since each file has a fixed cost."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from outlier_checks.common.read_options import ReadOptions
from outlier_checks.io.csv.layout import named_width
from outlier_checks.io.csv.reader import CsvChunk, CsvFile, with_partitions
from outlier_checks.io.file_chunk import printable
from outlier_checks.io.header import unite
from outlier_checks.io.paths import InputPath
from outlier_checks.io.text_files import TextFile

_SMALL_BYTES = 1 << 18
_KEPT_BYTES = 32 << 20  # of text that opening has read anyway


class SmallCsvFiles(CsvFile):
    """A first file, and the files after it that `add` accepted."""

    def __init__(
        self,
        found: InputPath,
        wanted: Sequence[str],
        options: ReadOptions,
        notes: list[str],
        block_bytes: int,
    ) -> None:
        super().__init__(found, wanted, options, notes, block_bytes)
        self._wanted, self._options, self._notes, self._block_bytes = wanted, options, notes, block_bytes
        self._files, self._partitions = [found], [self.partition]
        self._bodies: dict[int, bytes] = {}
        self._folder_keys = list(found.partition(wanted))
        layout = self.layout
        is_regular = layout.header_line and not layout.is_ours and named_width(layout.header) == layout.width
        text = self._small_text(found) if is_regular else None
        self._header = text and text[: layout.data_start]

    def add(self, found: InputPath, keep: bool) -> int | None:
        """Take in the next file if it is like the first, and return its size. `keep` holds its text."""
        partition = found.partition(self._wanted)
        if not self._header or list(partition) != self._folder_keys:
            return None
        text = self._small_text(found)
        if not text or not text.startswith(self._header):
            return None
        if keep:
            self._bodies[len(self._files)] = text[len(self._header) :]
        self._files.append(found)
        self._partitions.append({key: partition[key] for key in self.partition})
        return len(text)

    def _small_text(self, found: InputPath) -> bytes | None:
        file = TextFile(found.path, self._options, min(_SMALL_BYTES, self._block_bytes))
        file.style = file.style._replace(line_end=self.layout.line_end)
        block = next(file.blocks())
        return block.data if block.last and file.style.codec == self.text.style.codec else None

    def read(self, only_wanted: bool) -> Iterator[tuple[CsvChunk, float]]:
        if len(self._files) == 1:
            yield from super().read(only_wanted)
            return
        first, size, bodies = 0, 0, []
        for index, found in enumerate(self._files):
            bodies.append(
                self._bodies.get(index) or (self._small_text(found) or b"")[len(self._header or b"") :]
            )
            size += len(bodies[-1])
            if size >= self._block_bytes or index == len(self._files) - 1:
                for chunk, done in self._read_together(first, bodies):
                    yield chunk, done / len(self._files)
                first, size, bodies = index + 1, 0, []

    def _read_together(self, first: int, bodies: list[bytes]) -> Iterator[tuple[CsvChunk, float]]:
        """A file that is malformed, or may have a row of units or totals, is read alone."""
        if (joined := self.read_joined(bodies)) is None:
            for index in range(first, first + len(bodies)):
                yield from self._read_alone(index)
            return
        chunk, ends = joined
        span, counts = slice(first, first + len(bodies)), np.diff(ends, prepend=0)
        paths = pl.Series([printable(found.path) for found in self._files[span]])
        chunk = with_partitions(chunk, self._partitions[span], counts)
        chunk = replace(chunk, files=paths.gather(np.repeat(np.arange(len(bodies)), counts)))
        alone = np.flatnonzero(self.totals.may_trim(chunk, ends)).tolist()
        offsets = np.append(0, ends)
        for before, after in pairwise([-1, *alone, len(bodies)]):
            if after > before + 1:
                rows = np.arange(offsets[before + 1], offsets[after])
                yield chunk.take(rows) if alone else chunk, first + after
            if after < len(bodies):
                yield from self._read_alone(first + after)

    def _read_alone(self, index: int) -> Iterator[tuple[CsvChunk, float]]:
        layout = {"separator": self.layout.syntax.separator, "header_line": self.layout.header_line}
        options = self._options.model_copy(update=layout)
        file = CsvFile(self._files[index], self._wanted, options, self._notes, self._block_bytes)
        _, file.columns = unite([self.columns, file.columns])
        for chunk, share in file.read(only_wanted=False):
            yield chunk, index + share


def open_csv_files(
    found: Sequence[InputPath],
    wanted: Sequence[str],
    options: ReadOptions,
    notes: list[str],
    block_bytes: int,
) -> list[CsvFile]:
    if len(found) == 1:
        return [CsvFile(found[0], wanted, options, notes, block_bytes)]
    groups: list[SmallCsvFiles] = []
    kept = 0
    for file in found:
        size = groups[-1].add(file, keep=kept < _KEPT_BYTES) if groups else None
        if size is None:
            groups.append(SmallCsvFiles(file, wanted, options, notes, block_bytes))
        kept += size or 0
    return list(groups)
