"""pandas frames. Rows go by position: the index comes along but is never looked up."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from outlier_checks.arrays import Ints, Mask, parallel_map
from outlier_checks.errors import DataError
from outlier_checks.files.arrow_columns import to_polars
from outlier_checks.frames.base import Frame

_TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
# Column by column beats `take` on tall frames, but leaves a block for each column, which pandas dislikes.
_TALL, _NARROW = 100_000, 90


def _to_arrow(column: Any) -> Any:
    """Mixed types, and pandas' own such as periods and intervals, come as text."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    held = column.dtype.categories.dtype if isinstance(column.dtype, pd.CategoricalDtype) else column.dtype
    if not isinstance(held, pd.PeriodDtype | pd.IntervalDtype):
        with suppress(pa.ArrowException, OverflowError, TypeError):
            return pa.array(column, from_pandas=True)
    return pa.array(
        column.astype(object).map(str).mask(column.isna().array), pa.large_string(), from_pandas=True
    )


def _to_polars(name: str, column: Any) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub" and column.dtype.isnative:
        return pl.Series(name, column.to_numpy())
    return to_polars(_to_arrow(column)).alias(name)


def _to_pandas(column: pl.Series) -> Any:
    if column.dtype != pl.String:
        return column.to_numpy(writable=True)
    if column.null_count() == len(column):
        return pd.array(pa.nulls(len(column), pa.large_string()), dtype=_TEXT)
    return pd.array(column.to_arrow(), dtype=_TEXT)


class PandasFrame(Frame):
    """Index levels can be read like columns, since a time index is the usual order of a window."""

    def _index_levels(self) -> dict[str, int]:
        """An unnamed level of integers is taken for mere positions."""
        index, levels = self.native.index, {}
        for level, name in enumerate(index.names):
            if name is None and (index.levels[level] if index.nlevels > 1 else index).dtype.kind not in "iu":
                name = "index" if index.nlevels == 1 else f"level_{level}"
            if name is not None and name not in self.native.columns:
                levels[str(name)] = level
        return levels

    def names(self) -> list[str]:
        return [*map(str, self.native.columns.tolist()), *self._index_levels()]

    def _column(self, position: int) -> Any:
        if position >= self.native.shape[1]:
            level = list(self._index_levels().values())[position - self.native.shape[1]]
            return self.native.index.get_level_values(level).to_series()
        labels = self.native.columns
        return (
            self.native[labels[position]]
            if labels.is_unique and labels.nlevels == 1
            else self.native.iloc[:, position]
        )

    def _converted(self, names: Sequence[str], positions: Sequence[int]) -> pl.DataFrame:
        columns = [(name, self._column(position)) for name, position in zip(names, positions, strict=True)]
        return pl.DataFrame(parallel_map(lambda each: _to_polars(*each), columns, len(self)))

    def filter(self, keep: Mask) -> Self:
        return type(self)(self.native.copy(deep=False)) if keep.all() else self.take(np.flatnonzero(keep))

    def take(self, rows: Ints) -> Self:
        frame = self.native
        if len(rows) < _TALL or frame.shape[1] > _NARROW or type(frame) is not pd.DataFrame:
            return type(self)(frame.take(rows))

        def taken(column: Any) -> Any:
            if isinstance(column, pd.RangeIndex) and (column.start, column.step) == (0, 1):
                return pd.Index(rows, name=column.name, copy=False)
            if isinstance(column, pd.Index):
                return column.take(rows)
            if isinstance(column.dtype, np.dtype):
                return column.to_numpy().take(rows, mode="clip")
            return column.array.take(rows)

        index, *arrays = parallel_map(
            taken, [frame.index, *map(self._column, range(frame.shape[1]))], len(rows)
        )
        columns = {at: pd.Series(array, dtype=array.dtype, copy=False) for at, array in enumerate(arrays)}
        result = pd.DataFrame(columns, copy=False)
        result.index, result.columns = index, frame.columns
        return type(self)(result.__finalize__(frame))

    def replace(self, name: str, rows: Ints, values: pl.Series) -> Self:
        [position] = self.positions([name])
        if position >= self.native.shape[1]:
            raise DataError(
                f"{name!r} is an index level, which cannot be repaired. Call reset_index() first."
            )
        original = self._column(position)
        column = _able_to_hold(original, values).copy()
        if values.has_nulls():
            column.iloc[rows[values.is_null().to_numpy()]] = None
        if len(present := values.drop_nulls()):
            new = (
                present.to_list()
                if column.dtype == object
                else present.to_pandas().astype(column.dtype).array
            )
            column.iloc[rows[values.is_not_null().to_numpy()]] = new
        if isinstance(original.dtype, pd.SparseDtype):
            column = column.astype(
                pd.SparseDtype(float if values.has_nulls() else column.dtype, original.dtype.fill_value)
            )
        frame = self.native.copy(deep=False)
        frame.isetitem(position, column)
        return type(self)(frame)

    def append(self, ours: pl.DataFrame) -> Self:
        frame, added = self.native, self.convert(ours, aligned=True)
        if frame.columns.nlevels > 1:
            added.columns = pd.MultiIndex.from_tuples(
                [(name, *[""] * (frame.columns.nlevels - 1)) for name in added]
            )
        added.columns.names = frame.columns.names
        return type(self)(pd.concat([frame, added], axis=1).__finalize__(frame))

    def convert(self, ours: pl.DataFrame, aligned: bool = False) -> Any:
        arrays = parallel_map(_to_pandas, ours.get_columns(), len(ours))
        return pd.DataFrame(
            dict(zip(ours.columns, arrays, strict=True)),
            index=self.native.index if aligned else None,
            copy=False,
        )

    def to_arrow(self) -> Any:
        return pa.table({name: _to_arrow(self._column(at)) for at, name in enumerate(self.distinct_names())})


def _able_to_hold(column: Any, values: pl.Series) -> Any:
    """NumPy's integers have no blank, and a categorical only its categories."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.CategoricalDtype):
        new = pd.Index(values.drop_nulls().unique(maintain_order=True).to_list()).difference(
            column.cat.categories
        )
        return column.cat.add_categories(new)
    if values.has_nulls() and isinstance(column.dtype, np.dtype) and column.dtype.kind in "iub":
        return column.convert_dtypes()
    return column
