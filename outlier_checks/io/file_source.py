"""Several files as one source of rows."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise, starmap
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl

from outlier_checks.common.errors import DataError
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.common.table_protocol import Table
from outlier_checks.io.csv.small_files import open_csv_files
from outlier_checks.io.file_chunk import FileChunk, InputFile, align_columns
from outlier_checks.io.formats import FileType, identify, require_file_type
from outlier_checks.io.mixed_formats import FormatUnifier
from outlier_checks.io.paths import InputPath, find_files
from outlier_checks.io.source import Source
from outlier_checks.io.text_files import BLOCK_BYTES
from outlier_checks.parsing.parser import TextParser

_Item = TypeVar("_Item")

# An input within both limits is kept after its first pass.
_KEPT_CHUNKS = 3
_KEPT_CELLS = 8_000_000
_DIGESTED_BYTES = 16 << 20


def open_files(
    paths: Sequence[str | Path], wanted: Sequence[str], options: ReadOptions, chunk_bytes: int = BLOCK_BYTES
) -> Source:
    """Open files, folders or patterns as one batch that has the `wanted` columns.

    Text is read `chunk_bytes` at a time, and an input of a few times that size is read only once.
    """
    with _reading():
        return FileSource(paths, list(dict.fromkeys(wanted)), options, chunk_bytes)


def concat(chunks: Iterable[Table]) -> pl.DataFrame:
    """The cells of one or more chunks of a source, as one frame."""
    return pl.concat([chunk.cells() for chunk in chunks], how="vertical_relaxed")


class FileSource:
    """A `Source` of one or more files in one format."""

    def __init__(
        self, paths: Sequence[str | Path], wanted: list[str], options: ReadOptions, chunk_bytes: int
    ) -> None:
        self.notes: list[str] = []
        self._wanted, self._options, self._chunk_bytes = wanted, options, chunk_bytes
        found = find_files(paths, self.notes)
        self.paths = [file.path for file in found]
        self.origin: dict[str, Any] = {"files": [str(path) for path in self.paths]}
        self._stamps = [_size_and_mtime(path) for path in self.paths]
        file_type, self.extension = identify(self.paths[0])
        self.files = self._open(file_type, found)
        hint = self.files[0].decimal_hint
        self.parser = TextParser(options, decimal_hint=hint, all_chunks=self._all_chunks)
        self._is_split = False  # into several chunks
        self._kept: list[tuple[FileChunk, float]] | None = None
        self._progress = 0.0

    def _open(self, file_type: FileType, found: list[InputPath]) -> Sequence[InputFile]:
        settings = self._wanted, self._options, self.notes
        parts: Sequence[InputFile]
        if file_type == "parquet":
            from outlier_checks.io.parquet.reader import open_parquet

            parts = open_parquet(found, *settings)
        elif file_type == "xlsx":
            from outlier_checks.io.excel.reader import open_workbooks

            for path in self.paths[1:]:
                require_file_type(path, file_type, self.paths[0])
            parts = open_workbooks(self.paths, *settings)
        elif file_type == "jsonl":
            from outlier_checks.io.jsonl.reader import open_json_lines

            parts = open_json_lines(found, self._wanted, self._options, self._chunk_bytes)
        else:
            parts = open_csv_files(found, *settings, self._chunk_bytes)
            align_columns(parts, self._wanted)
        if short := [part for part in parts if len(part.columns.positions) < len(part.columns.written)]:
            name = next(name for name in short[0].columns.names if name not in short[0].columns.positions)
            self.notes.append(f"Not every file has every column: {name!r} is blank for {short[0].path}.")
        return parts

    def names(self) -> list[str]:
        return self.files[0].columns.names

    def chunks(self, to_judge: bool = False) -> Iterator[Table]:
        return self._pass(only_wanted=False, to_judge=to_judge)

    def columns(self) -> Iterator[pl.DataFrame]:
        return (chunk.select(self._wanted) for chunk in self._pass(only_wanted=True, to_judge=True))

    def progress(self) -> float:
        return self._progress

    def _pass(self, only_wanted: bool, to_judge: bool) -> Iterator[FileChunk]:
        self._progress = 0.0
        small = sum(size for size, _ in self._stamps) <= _KEPT_CHUNKS * self._chunk_bytes
        chunks = self._kept or (
            self._read_and_keep() if small else _read_ahead(self._read(only_wanted, to_judge))
        )
        for chunk, progress in chunks:
            self._progress = progress
            self._is_split |= progress < 1
            yield chunk
        self._progress = 1.0

    def _all_chunks(self, name: str) -> Iterator[pl.Series]:
        """One column from its start, apart from the current pass. Nothing for a batch of one chunk."""
        if self._is_split and name in self._wanted:
            for chunk, _ in self._kept or self._read(only_wanted=True, to_judge=False):
                yield chunk.select([name]).to_series()

    def _read_and_keep(self) -> Iterator[tuple[FileChunk, float]]:
        kept, cells = [], 0
        for chunk, share in self._read(only_wanted=False, to_judge=True):
            cells += len(chunk) * len(chunk.columns.written)
            kept.append((chunk, share))
            if cells > _KEPT_CELLS:
                kept.clear()
            yield chunk, share
        self._kept = kept

    def _read(self, only_wanted: bool, to_judge: bool) -> Iterator[tuple[FileChunk, float]]:
        chunks = self._read_each(only_wanted)
        if len(self.paths) == 1:
            yield from ((chunk.ready_to_select(self._wanted if to_judge else []), at) for chunk, at in chunks)
            return
        formats = FormatUnifier(self._wanted, self._options, self.parser.decimal_hint, self.notes)
        for chunk, share in _joined(chunks):
            yield formats.unify(chunk.ready_to_select(self._wanted)), share

    def _read_each(self, only_wanted: bool) -> Iterator[tuple[FileChunk, float]]:
        """The chunks of each file in turn. One `InputFile` may also read the small files that follow it."""
        total, done = sum(size for size, _ in self._stamps), 0
        index = {str(path): at for at, path in enumerate(self.paths)}
        spans = starmap(slice, pairwise([*(index[str(file.path)] for file in self.files), None]))
        with _reading():
            for file, span in zip(self.files, spans, strict=True):
                size = sum(size for size, _ in self._stamps[span])
                for chunk, share in file.read(only_wanted):
                    yield chunk, (done + share * size) / total
                done += size
                for path, stamp in zip(self.paths[span], self._stamps[span], strict=True):
                    _check_unchanged(path, stamp)

    def digest(self) -> str:
        with _reading():
            digests = [file_digest(path) for path in self.paths]
            for path, stamp in zip(self.paths, self._stamps, strict=True):
                _check_unchanged(path, stamp)
        return digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()


def _size_and_mtime(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _check_unchanged(path: Path, stamp: tuple[int, int]) -> None:
    if _size_and_mtime(path) != stamp:
        raise DataError(f"{path} has changed since the run opened it. Run again once it is complete.")


def file_digest(path: Path) -> str:
    """The file's SHA-256. Blocks are large, since each read must wait for the GIL while a run is busy."""
    digest = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        block = np.empty(min(_DIGESTED_BYTES, os.fstat(file.fileno()).st_size + 1), np.uint8).data
        while size := file.readinto(block):
            digest.update(block[:size])
    return digest.hexdigest()


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"Cannot read {error.filename or 'the input'}: {error.strerror or error}.") from error


def _joined(chunks: Iterator[tuple[FileChunk, float]]) -> Iterator[tuple[FileChunk, float]]:
    """Joins the chunks of small files, since every chunk has a fixed cost in the run."""
    first, done = next(chunks)
    others: list[FileChunk] = []
    filled = first.room_for(first)
    for chunk, share in chunks:
        filled += first.room_for(chunk)
        if filled <= 1:
            others.append(chunk)
        else:
            yield first.extended(others), done
            first, others, filled = chunk, [], chunk.room_for(chunk)
        done = share
    yield first.extended(others), done


def _read_ahead(items: Iterator[_Item]) -> Iterator[_Item]:
    """Read the next item on another thread while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
