"""Arrow columns of every type, including those that pyarrow cannot gather or Polars cannot hold."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from outlier_checks.common.arrays import Ints
from outlier_checks.common.errors import DataError
from outlier_checks.io.cell_types import text_of

_ODD_OFFSET = re.compile(r"[+-]\d\d:?(?!00)\d\d")


def tables_of(stream: Any) -> Iterator[pa.Table]:
    """The batches of anything with `__arrow_c_stream__`, after an empty table that gives their schema."""
    reader = pa.RecordBatchReader.from_stream(stream)
    yield pa.Table.from_batches([], reader.schema)
    yield from (pa.Table.from_batches([batch]) for batch in reader)


def to_polars(column: pa.ChunkedArray | pa.Array, field: pa.Field | None = None) -> pl.Series:
    kind = column.type
    if pa.types.is_decimal256(kind) or isinstance(kind, pa.UuidType):
        return pl.Series([text_of(value) for value in column.to_pylist()], dtype=pl.String)
    if isinstance(kind, pa.BaseExtensionType):
        column = column.cast(kind.storage_type)
    elif pa.types.is_timestamp(kind) and _ODD_OFFSET.fullmatch(kind.tz or ""):
        column = column.cast(pa.timestamp(kind.unit, "UTC"))  # Polars knows only whole-hour offsets
    if field is None:
        return pl.Series(column)
    # With its field, whose metadata tells an Enum from a Categorical.
    return pl.DataFrame(pa.table([column], schema=pa.schema([field.with_type(column.type)]))).to_series()


def take_rows(table: pa.Table, rows: Ints) -> pa.Table:
    return pa.Table.from_arrays([take_cells(column, rows) for column in table.columns], schema=table.schema)


def with_cells(field: pa.Field, column: pa.ChunkedArray, rows: Ints, values: pl.Series) -> pa.ChunkedArray:
    try:
        new = values.rechunk().to_arrow()
        if pa.types.is_dictionary(field.type):
            new = new.cast(field.type.value_type).dictionary_encode()
        order = np.arange(len(column))
        order[rows] = len(column) + np.arange(len(rows))
        return take_cells(pa.chunked_array([*column.chunks, new.cast(field.type)]), order)
    except pa.ArrowException as error:
        raise DataError(
            f"A new value does not fit column {field.name!r}, of type {field.type}: {error}."
        ) from error


def take_cells(column: pa.ChunkedArray, rows: Ints) -> pa.ChunkedArray:
    # Through Polars, since handing pyarrow a NumPy array makes it import pandas.
    return column.cast(without_views(column.type)).take(pl.Series(rows).to_arrow()).cast(column.type)


def without_views(kind: pa.DataType) -> pa.DataType:
    """The same type in a layout that pyarrow can take rows of."""

    def inner(index: int) -> pa.Field:
        return kind.field(index).with_type(without_views(kind.field(index).type))

    if "_view" not in str(kind):
        return kind
    if pa.types.is_struct(kind):
        return pa.struct(map(inner, range(kind.num_fields)))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.large_list(inner(0))
    if pa.types.is_map(kind):
        return pa.map_(*inner(0).type)
    return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(kind, kind)
