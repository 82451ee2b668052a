"""The protocols through which a run reads and writes rows, whatever their format."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from outlier_checks.common.table_protocol import Table
from outlier_checks.parsing.parser import TextParser


class Writer(Protocol):
    def write(self, chunk: Table) -> None:
        """Add rows. Called at least once, perhaps with none, and always with the same columns."""


class Source(Protocol):
    """The rows of one batch: files, a frame or the result of a query."""

    paths: list[Path]
    origin: dict[str, Any]  # what summary.json records under `input`
    extension: str  # of outputs in the input's format, with no leading dot: csv, csv.gz, parquet, ...
    parser: TextParser  # parses this source's text columns
    notes: list[str]  # what the user should know about how it was read; complete once it has been read

    def names(self) -> list[str]:
        """The batch's column names, as the first file that has each one spells it."""

    def chunks(self, to_judge: bool = False) -> Iterator[Table]:
        """Every row once, in bounded memory; at least one chunk. May be called again.

        `to_judge` says that the wanted columns of each will be selected.
        """

    def columns(self) -> Iterator[pl.DataFrame]:
        """Only the wanted columns of the same rows, as `Table.select` gives them."""

    def progress(self) -> float:
        """How much of the input the current pass has read, from 0 to 1."""

    def digest(self) -> str:
        """SHA-256 of the input's bytes; for several files, of their digests."""
