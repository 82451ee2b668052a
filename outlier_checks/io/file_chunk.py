"""The base classes of the file formats: a chunk of a file's rows, and an open file."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol, Self

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints, Mask
from outlier_checks.common.errors import DataError
from outlier_checks.io.header import Columns, union_columns

CHUNK_ROWS = 400_000


@dataclass(frozen=True, eq=False, kw_only=True)
class FileChunk(ABC):
    """Consecutive rows of a file, as a `Table`.

    The columns that a run adds, such as `_reason`, are kept apart in `ours`: writers copy the input's cells
    as they came, and must format only these.
    """

    path: Path
    columns: Columns
    lines: Ints | None
    files: pl.Series | None = None  # of each row, where they are not all from `path`
    ours: pl.DataFrame = field(default_factory=pl.DataFrame)

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _read(self, positions: list[int]) -> list[pl.Series]:
        """The file's columns at these distinct positions."""

    @abstractmethod
    def _take(self, rows: Ints) -> Self: ...

    @abstractmethod
    def _replace(self, position: int, rows: Ints, values: pl.Series) -> Self: ...

    @property
    def separator(self) -> str | None:
        """The CSV separator, if any. Files that differ in it probably differ in number format too."""
        return None

    def room_for(self, other: Any) -> float:
        """The share of a full chunk that rows of another file take up here; infinite if they cannot join."""
        return math.inf

    def _extended(self, others: list[Any]) -> Self:
        raise NotImplementedError

    def extended(self, others: list["FileChunk"]) -> Self:
        """This chunk with the rows of others appended. `room_for` must have allowed each."""
        if not others:
            return self
        chunks: list[FileChunk] = [self, *others]
        names = pl.Series([printable(chunk.path) for chunk in chunks])
        sizes = [len(chunk) for chunk in chunks]
        files = repeat_each(names, sizes)
        for chunk, end in zip(chunks, np.cumsum(sizes), strict=True):
            if chunk.files is not None:
                files.scatter(np.arange(end - len(chunk), end), chunk.files)
        lines = [chunk.lines for chunk in chunks if chunk.lines is not None]
        return replace(self._extended(others), files=files, lines=np.concatenate(lines) if lines else None)

    def names(self) -> list[str]:
        return self.columns.names + self.ours.columns

    def ready_to_select(self, names: Sequence[str]) -> Self:
        """Parses these columns in advance, so that the thread that reads ahead does that work."""
        return self

    def select(self, names: Sequence[str]) -> pl.DataFrame:
        return self._frame({name: name if name in self.ours else self.columns.find(name) for name in names})

    def cells(self) -> pl.DataFrame:
        return self._frame({name: name for name in self.names()})

    def own_cells(self, names: Sequence[str] | None = None) -> pl.DataFrame:
        """The user's columns, or some of them, by their exact names."""
        return self._frame({name: name for name in (self.columns.names if names is None else names)})

    def _frame(self, own_names: dict[str, str]) -> pl.DataFrame:
        at = self.columns.positions
        positions = sorted({at[own] for own in own_names.values() if own in at})
        read = dict(zip(positions, self._read(positions), strict=True)) if positions else {}

        def column(own: str) -> pl.Series:
            if own in at:
                return read[at[own]]
            return self.ours[own] if own in self.ours else self._absent(own)

        return pl.DataFrame({name: column(own) for name, own in own_names.items()} or None, height=len(self))

    def _absent(self, name: str) -> pl.Series:
        """A column that only other files of the batch have."""
        return pl.Series(name, dtype=pl.String).clear(len(self))

    def filter(self, keep: Mask) -> Self:
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def take(self, rows: Ints) -> Self:
        rows = np.asarray(rows, dtype=np.intp)
        lines = None if self.lines is None else self.lines[rows]
        files = None if self.files is None else self.files.gather(rows)
        ours = self.ours[rows] if self.ours.width else self.ours
        return replace(self._take(rows), lines=lines, files=files, ours=ours)

    def replace(self, name: str, rows: Ints, values: pl.Series) -> Self:
        position = self.columns.positions.get(self.columns.find(name))
        if position is None:
            raise DataError(f"{self.path} has no column {name!r} to write to. Add it to the file.")
        return self._replace(position, np.asarray(rows, dtype=np.intp), values) if len(rows) else self

    def append(self, ours: pl.DataFrame) -> Self:
        return replace(self, ours=self.ours.hstack(ours) if self.ours.width else ours)

    def drop(self, names: Sequence[str]) -> Self:
        own = [name for name in names if name not in self.ours]
        ours = pl.DataFrame([column for column in self.ours if column.name not in names])
        return replace(self, columns=self.columns.without(own), ours=ours)

    def locate(self, rows: Ints) -> pl.DataFrame:
        unknown = pl.Series(dtype=pl.Int64).clear(len(rows))
        lines = unknown if self.lines is None else pl.Series(self.lines[rows], dtype=pl.Int64)
        file = pl.repeat(printable(self.path), len(rows), dtype=pl.String, eager=True)
        return pl.DataFrame({"file": file if self.files is None else self.files.gather(rows), "line": lines})


def repeat_each(values: pl.Series, counts: Sequence[int] | Ints) -> pl.Series:
    """`np.repeat` for a Series: turns one value for each file or run into one for each of its rows."""
    return values.gather(np.repeat(np.arange(len(counts)), counts))


def printable(path: Path) -> str:
    """The path as valid Unicode, which a file name need not be."""
    return str(path).encode(errors="surrogateescape").decode(errors="replace")


class InputFile(Protocol):
    """One file of a batch."""

    path: Path
    columns: Columns  # the batch replaces them with those of all its files
    decimal_hint: Literal[".", ","] | None

    def read(self, only_wanted: bool) -> Iterator[tuple[FileChunk, float]]:
        """At least one chunk, each with the share of the file read so far."""


def align_columns(parts: Sequence[InputFile], wanted: Sequence[str]) -> None:
    """Check that each file has the wanted columns, then give each the columns of all."""
    for part in parts:
        part.columns.require(wanted)
    for part, columns in zip(parts, union_columns([part.columns for part in parts]), strict=True):
        part.columns = columns
