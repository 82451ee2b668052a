"""Reads consecutive small files that have the same header as one text, since each file has a fixed cost."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from outlier_checks.common.read_options import ReadOptions
from outlier_checks.io.csv.layout import named_width
from outlier_checks.io.csv.reader import CsvChunk, CsvFile, with_partitions
from outlier_checks.io.formats import require_file_type
from outlier_checks.io.header import union_columns
from outlier_checks.io.paths import InputPath
from outlier_checks.io.text_files import SmallFiles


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
        self._wanted, self._options, self._notes = wanted, options, notes
        self._found: list[InputPath] = []
        self._partitions: list[dict[str, str | None]] = []
        self._files, self._folder_keys = SmallFiles(self.text), list(found.partition(wanted))
        layout = self.layout
        is_regular = (
            layout.header_line and not layout.is_quarantine and named_width(layout.header) == layout.width
        )
        text = self.text.sibling_text(found.path) if is_regular else None
        self._header = (text or b"")[: layout.data_start]
        self.add(found)

    def add(self, found: InputPath) -> bool:
        """Take in the next file if it is like the first."""
        partition = found.partition(self._wanted)
        if not self._header or list(partition) != self._folder_keys:
            return False
        text = self.text.sibling_text(found.path)
        if not text or not text.startswith(self._header):
            return False
        self._files.add(found.path, text)
        self._found.append(found)
        self._partitions.append({key: partition[key] for key in self.partition})
        return True

    def read(self, only_wanted: bool) -> Iterator[tuple[CsvChunk, float]]:
        if len(self._found) < 2:
            yield from super().read(only_wanted)
            return
        for first, texts in self._files.blocks():
            for chunk, done in self._read_together(first, [text[len(self._header) :] for text in texts]):
                yield chunk, done / len(self._found)

    def _read_together(self, first: int, bodies: list[bytes]) -> Iterator[tuple[CsvChunk, float]]:
        """A file that is malformed, or may have a row of units or totals, is read alone."""
        if (joined := self.read_joined(bodies)) is None:
            for index in range(first, first + len(bodies)):
                yield from self._read_alone(index)
            return
        chunk, ends = joined
        span, counts = slice(first, first + len(bodies)), np.diff(ends, prepend=0)
        chunk = with_partitions(chunk, self._partitions[span], counts)
        chunk = replace(chunk, files=self._files.names(first + np.repeat(np.arange(len(bodies)), counts)))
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
        file = CsvFile(self._found[index], self._wanted, options, self._notes, self.text.block_bytes)
        _, file.columns = union_columns([self.columns, file.columns])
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
    for file in found:
        if not groups or not groups[-1].add(file):
            require_file_type(file.path, "csv", found[0].path)
            groups.append(SmallCsvFiles(file, wanted, options, notes, block_bytes))
    return list(groups)
