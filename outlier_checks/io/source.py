"""The contract between the run and the file formats."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol, Self

import polars as pl

from outlier_checks.common.arrays import Ints
from outlier_checks.common.table import Table
from outlier_checks.parsing.parser import TextParser


class Chunk(Table, Protocol):
    """Consecutive rows of a source, with every cell as the file has it."""

    def locate(self, rows: Ints) -> pl.DataFrame:
        """`file` (String) and `line` (Int64, from 1; null in Parquet) of rows of a chunk as it was read."""

    def drop(self, names: Sequence[str]) -> Self:
        """Without these columns; the others stay as the file has them."""


class Writer(Protocol):
    def write(self, chunk: Chunk) -> None:
        """Add rows. Called at least once, perhaps with none, and always with the same columns."""


class Source(Protocol):
    """One or more files that make one batch."""

    paths: list[Path]
    extension: str  # of outputs in the input's format, with no leading dot: csv, csv.gz, parquet, ...
    parser: TextParser  # parses this source's text columns
    notes: list[str]  # what the user should know about how it was read; complete once it has been read

    def names(self) -> list[str]:
        """The batch's column names, as the first file that has each one spells it."""

    def chunks(self, to_judge: bool = False) -> Iterator[Chunk]:
        """Every row once, in bounded memory; at least one chunk. May be called again.

        `to_judge` says that the wanted columns of each will be selected.
        """

    def columns(self) -> Iterator[pl.DataFrame]:
        """Only the wanted columns of the same rows, as `Chunk.select` gives them."""

    def progress(self) -> float:
        """How much of the input the current pass has read, from 0 to 1."""

    def digest(self) -> str:
        """SHA-256 of the input's bytes; for several files, of their digests."""

    def writer(self, path: Path, extension: str) -> AbstractContextManager[Writer]:
        """Write this source's chunks in its own dialect, or in the format of another extension."""
