"""Polars frames."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints, Mask
from outlier_checks.io.cell_types import as_text
from outlier_checks.io.frames.base import Frame


def _scattered(column: pl.Series, rows: Ints, values: pl.Series) -> pl.Series:
    """A copy with these cells set. `Series.scatter` is quicker, but does not take every type."""
    if column.dtype in (pl.Float64, pl.Float32, pl.Int64, pl.Int32):
        return column.clone().scatter(rows, values.cast(column.dtype))
    sources = np.arange(len(column))
    sources[rows] = len(column) + np.arange(len(rows))
    return pl.concat([column, values.cast(column.dtype)]).gather(sources)


class PolarsFrame(Frame):
    native: pl.DataFrame

    def names(self) -> list[str]:
        return self.native.columns

    def _converted(self, names: Sequence[str], positions: Sequence[int]) -> pl.DataFrame:
        columns = map(self.native.to_series, positions)
        return pl.DataFrame([as_text(each) if each.dtype == pl.Object else each for each in columns])

    def filter(self, keep: Mask) -> Self:
        return type(self)(self.native.filter(pl.Series(keep)))

    def take(self, rows: Ints) -> Self:
        return type(self)(self.native[pl.Series(rows)])

    def replace(self, name: str, rows: Ints, values: pl.Series) -> Self:
        column, values = self.native.get_column(name).alias(""), values.alias("")
        if isinstance(column.dtype, pl.Enum):
            labels = pl.concat([column.dtype.categories, values.cast(pl.String).drop_nulls()])
            column = column.cast(pl.Enum(labels.unique(maintain_order=True)))
        return type(self)(self.native.with_columns(_scattered(column, rows, values).alias(name)))

    def append(self, ours: pl.DataFrame) -> Self:
        return type(self)(self.native.hstack(ours))

    def convert(self, ours: pl.DataFrame, aligned: bool = False) -> pl.DataFrame:
        return ours

    def to_arrow(self) -> Any:
        return self.cells().to_arrow()
