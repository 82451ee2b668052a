"""The caller's own frames. Only the columns that rules name are converted; the frame is split by position."""

import sys
from typing import Any

import polars as pl

from outlier_checks.common.arrays import require_live_threads
from outlier_checks.common.errors import DataError
from outlier_checks.io.frames.base import Frame, PolarsFrame

__all__ = ["Frame", "PolarsFrame", "as_frame", "is_frame", "is_instance"]


def is_instance(data: Any, module: str, *classes: str) -> bool:
    """Spots a library's objects without importing it."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(data, tuple(getattr(loaded, name) for name in classes))


def is_frame(data: Any) -> bool:
    return (
        isinstance(data, pl.DataFrame | pl.LazyFrame)
        or is_instance(data, "pandas", "DataFrame")
        or is_instance(data, "pyarrow", "Table", "RecordBatch")
    )


def as_frame(data: Any) -> Frame:
    require_live_threads()
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return PolarsFrame(data.collect() if isinstance(data, pl.LazyFrame) else data.clone())
    if is_instance(data, "pandas", "DataFrame"):
        from outlier_checks.io.frames.pandas_frame import PandasFrame, isolated

        return PandasFrame(isolated(data))
    if is_instance(data, "pyarrow", "Table", "RecordBatch"):
        from outlier_checks.io.arrow_columns import with_index_column
        from outlier_checks.io.frames.arrow_frame import ArrowFrame

        return ArrowFrame(with_index_column(data))
    raise DataError(
        f"Cannot check a {type(data).__name__}. Give a pandas, Polars or Spark DataFrame, an Arrow table, "
        "an Arrow stream, an iterator of frames, a Query, a path, a URL or a list of them."
    )
