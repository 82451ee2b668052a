"""pandas frames. Rows go by position: the index comes along but is never looked up."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from outlier_checks.common.arrays import Ints, Mask, parallel_map, shares
from outlier_checks.common.errors import DataError
from outlier_checks.io.arrow_columns import take_cells, to_polars, without_views
from outlier_checks.io.cell_types import text_of
from outlier_checks.io.frames.base import Frame

_TEXT = (
    pd.StringDtype("pyarrow_numpy")
    if pd.__version__.startswith("2.2.")
    else pd.StringDtype("pyarrow", na_value=np.nan)
)
# Threads, one column each, beat `take` on tall frames. On wide ones pandas would warn of fragmentation.
_MANY_ROWS, _FEW_COLUMNS = 100_000, 90
_MOSTLY_KEPT = 0.9  # above this share of kept rows, filtering is quicker than taking


def _to_arrow(column: Any, whole: Any = None) -> Any:
    """Mixed types, periods and intervals become text. `whole` is the column before rows were removed."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    held = column.dtype.categories.dtype if isinstance(column.dtype, pd.CategoricalDtype) else column.dtype
    if isinstance(held, pd.PeriodDtype | pd.IntervalDtype):
        codes, distinct = column.factorize()
        return pa.array(list(map(str, distinct)), pa.large_string()).take(pa.array(codes, mask=codes < 0))
    if _needs_json(column if whole is None else whole):
        return _as_text(column, _json)
    with suppress(pa.ArrowException, OverflowError, TypeError):
        return pa.array(column, from_pandas=True)
    return _as_text(column, str)


def _as_text(column: Any, text: Callable[[Any], str]) -> Any:
    cells = zip(column.astype(object), column.isna(), strict=True)
    return pa.array([None if is_missing else text(cell) for cell, is_missing in cells], pa.large_string())


def _needs_json(column: Any) -> bool:
    """Whether a column has dicts or lists that Arrow would refuse or change, as by adding keys."""
    if column.dtype != object or not any(
        issubclass(kind, dict | list) for kind in set(map(type, column.to_numpy()))
    ):
        return False
    cells = column.dropna().tolist()
    with suppress(pa.ArrowException, OverflowError, TypeError):
        array = pa.array(cells)
        return "struct<>" in str(array.type) or _json(array.to_pylist()) != _json(cells)  # Parquet has no {}
    return True


def _json(cell: Any) -> str:
    def plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else text_of(value)

    try:
        return json.dumps(cell, ensure_ascii=False, default=plain)
    except TypeError:  # a key that JSON cannot have, such as a tuple
        return str(cell)


def _to_polars(name: str, column: Any) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub" and column.dtype.isnative:
        return pl.Series(name, column.to_numpy())
    return to_polars(_to_arrow(column)).alias(name)


def _to_pandas(column: pl.Series) -> Any:
    if column.dtype != pl.String:
        return column.to_numpy(writable=True)
    if column.null_count() == len(column):
        return pd.array(pa.nulls(len(column), pa.large_string()), dtype=_TEXT)
    # Arrow's allocator asks for huge pages, so it copies text in half the time that Polars takes.
    views = column.to_arrow(compat_level=pl.CompatLevel.newest())
    parts = parallel_map(lambda share: views[share].cast(pa.large_string()), shares(len(views)), len(views))
    return pd.array(pa.chunked_array(parts), dtype=_TEXT)


def _as_pandas(ours: pl.DataFrame) -> Any:
    arrays = parallel_map(_to_pandas, ours.get_columns(), len(ours))
    return pd.DataFrame(dict(zip(ours.columns, arrays, strict=True)), copy=False)


@lru_cache(maxsize=16)
def _with_no_rows(schema: tuple[tuple[str, pl.DataType], ...]) -> Any:
    """Cached, since building it takes a quarter of the time of a small batch with no findings."""
    return _as_pandas(pl.DataFrame(schema=list(schema)))


def _holds_views(values: Any) -> bool:
    dtype = values.dtype
    return isinstance(dtype, pd.ArrowDtype) and without_views(dtype.pyarrow_dtype) != dtype.pyarrow_dtype


def _taken(values: Any, rows: Ints) -> Any:
    if _holds_views(values):
        return pd.arrays.ArrowExtensionArray(take_cells(values.__arrow_array__(), rows))
    return values.take(rows)


def _filtered(values: Any, keep: Mask, bits: Any) -> Any:
    """`values[keep]` by Arrow, whose filter beats `take` if most rows stay. `bits` is `keep`, packed."""
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "fiubmM" or values.itemsize > 8:
        return _taken(values, np.flatnonzero(keep)) if _holds_views(values) else values[keep]
    kept = pa.array(values.view(f"u{values.itemsize}")).filter(bits)
    return np.frombuffer(kept.buffers()[1], values.dtype, len(kept))  # unlike to_numpy, it stays writable


def isolated(frame: Any) -> Any:
    """A copy that the caller's later edits cannot reach. With copy-on-write, as in pandas 3, it is free."""
    return frame.copy(deep=pd.__version__.startswith("2.") and pd.options.mode.copy_on_write is not True)


class PandasFrame(Frame):
    """Index levels can be read like columns, since a time index is the usual order of a window."""

    def _index_levels(self) -> dict[str, int]:
        """An unnamed level of integers holds only row positions, and is left out."""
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
        if labels.is_unique and labels.nlevels == 1:
            return self.native[labels[position]]
        return self.native.iloc[:, position]

    def _converted(self, names: Sequence[str], positions: Sequence[int]) -> pl.DataFrame:
        columns = [(name, self._column(position)) for name, position in zip(names, positions, strict=True)]
        return pl.DataFrame(parallel_map(lambda each: _to_polars(*each), columns, len(self)))

    def filter(self, keep: Mask) -> Self:
        kept = int(np.count_nonzero(keep))
        if kept == len(keep):
            return type(self)(self.native.copy(deep=False))
        if not self._is_worth_threads(kept) or kept < _MOSTLY_KEPT * len(keep):
            return self.take(np.flatnonzero(keep))
        bits = pa.Array.from_buffers(
            pa.bool_(), len(keep), [None, pa.py_buffer(np.packbits(keep, bitorder="little"))]
        )
        return self._by_column(lambda: np.flatnonzero(keep), lambda values: _filtered(values, keep, bits))

    def take(self, rows: Ints) -> Self:
        if not self._is_worth_threads(len(rows)):
            # pandas cannot take rows of Arrow's views or of big-endian numbers.
            with suppress(pa.ArrowNotImplementedError, ValueError):
                return type(self)(self.native.take(rows))
        return self._by_column(lambda: rows, lambda values: _taken(values, rows))

    def _is_worth_threads(self, rows: int) -> bool:
        return (
            rows >= _MANY_ROWS and self.native.shape[1] <= _FEW_COLUMNS and type(self.native) is pd.DataFrame
        )

    def _by_column(self, rows: Callable[[], Ints], chosen: Callable[[Any], Any]) -> Self:
        frame = self.native

        def part(column: Any) -> Any:
            if isinstance(column, pd.RangeIndex) and (column.start, column.step) == (0, 1):
                return pd.Index(rows(), name=column.name, copy=False)
            if isinstance(column, pd.Index):
                return column.take(rows())
            return chosen(column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array)

        index, *arrays = parallel_map(
            part, [frame.index, *map(self._column, range(frame.shape[1]))], len(frame)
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
        column = _widened_for(original, values).copy()
        if values.has_nulls():
            column.iloc[rows[values.is_null().to_numpy()]] = None
        if len(present := values.drop_nulls()):
            is_object = column.dtype == object
            new = present.to_list() if is_object else present.to_pandas().astype(column.dtype).array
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
        frame = _as_pandas(ours) if len(ours) else isolated(_with_no_rows(tuple(ours.schema.items())))
        if aligned:
            frame.index = self.native.index
        return frame

    def to_arrow(self, whole: Frame | None = None) -> Any:
        wholes = whole._columns() if isinstance(whole, PandasFrame) else {}
        return pa.table(
            {name: _to_arrow(column, wholes.get(name)) for name, column in self._columns().items()}
        )

    def _columns(self) -> dict[str, Any]:
        return {name: self._column(at) for at, name in enumerate(self.distinct_names())}


def _widened_for(column: Any, values: pl.Series) -> Any:
    """The column in a type that can hold `values`: NumPy integers have no null, categories are fixed."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.CategoricalDtype):
        labels = pd.Index(values.drop_nulls().unique(maintain_order=True).to_list())
        return column.cat.add_categories(labels.difference(column.cat.categories))
    if values.has_nulls() and isinstance(column.dtype, np.dtype) and column.dtype.kind in "iub":
        return column.convert_dtypes()
    return column
