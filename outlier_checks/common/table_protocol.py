"""What the run needs from rows of data, whether they are a caller's frame or a chunk of a file."""

from collections.abc import Sequence
from typing import Protocol, Self

import polars as pl

from outlier_checks.common.arrays import Ints, Mask


class Table(Protocol):
    """Immutable. Columns go by the names that rules use for them, and rows by position."""

    def __len__(self) -> int: ...

    def select(self, names: Sequence[str]) -> pl.DataFrame:
        """These columns for the engine. A column that mixes types comes as text."""

    def cells(self) -> pl.DataFrame:
        """Every column under its own name, to show rows or to tell them apart."""

    def filter(self, keep: Mask) -> Self: ...

    def take(self, rows: Ints) -> Self:
        """The rows at these rising positions."""

    def replace(self, name: str, rows: Ints, values: pl.Series) -> Self:
        """Set cells of one column. `values` has the type that `select` gives it; null blanks a cell."""

    def append(self, ours: pl.DataFrame) -> Self:
        """Add our own columns, such as `_reason`, on the right. The table has none of their names."""

    def names(self) -> list[str]:
        """The table's own column names."""

    def locate(self, rows: Ints) -> pl.DataFrame:
        """`file` (String) and `line` (Int64, from 1; null in Parquet) of rows of a chunk as it was read."""
