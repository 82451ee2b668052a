"""Arrow columns of every type, including those that pyarrow cannot gather or Polars cannot hold."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
import pyarrow as pa

from outlier_checks.common.arrays import Ints
from outlier_checks.common.errors import DataError
from outlier_checks.io.cell_types import text_of

UNNAMED_INDEX = "__index_level_0__"  # how pandas names its column
_ODD_OFFSET = re.compile(r"[+-]\d\d:?(?!00)\d\d")


class RangeIndex(NamedTuple):
    """An index that pandas keeps only in metadata. Removing rows loses it, unless it becomes a column."""

    name: Any
    values: range

    @classmethod
    def of(cls, schema: pa.Schema, rows: int) -> Self | None:
        with suppress(ValueError, LookupError, TypeError):  # no such metadata, or a stored index
            [index] = schema.pandas_metadata["index_columns"]
            if len(values := range(index["start"], index["stop"], index["step"])) == rows:
                return cls(index["name"], values)
        return None

    @property
    def is_default(self) -> bool:
        """Whether it holds only the rows' positions."""
        return self.name is None and self.values == range(len(self.values))

    def added_to(self, schema: pa.Schema) -> pa.Schema:
        """The schema with a last column that pandas reads back as this index."""
        field = UNNAMED_INDEX if self.name in (None, *schema.names) else str(self.name)
        column = {"name": self.name, "field_name": field, "pandas_type": "int64", "numpy_type": "int64"}
        pandas = schema.pandas_metadata
        pandas |= {"index_columns": [field], "columns": [*pandas["columns"], column | {"metadata": None}]}
        return schema.append(pa.field(field, pa.int64())).with_metadata(
            {**schema.metadata, b"pandas": json.dumps(pandas)}
        )

    def array(self, start: int = 0, stop: int | None = None) -> pa.Array:
        part = self.values[start:stop]
        return pl.int_range(part.start, part.stop, part.step, eager=True).to_arrow()


def with_index_column(table: pa.Table) -> pa.Table:
    index = RangeIndex.of(table.schema, len(table))
    if index is None or index.is_default:
        return table
    return pa.Table.from_arrays([*table.columns, index.array()], schema=index.added_to(table.schema))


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
    elif "_view" in str(kind):
        column = column.cast(without_views(kind))  # views that pyarrow 24 has cast can crash Polars
    if field is None:
        return pl.Series(column)
    # With its field, whose metadata tells an Enum from a Categorical.
    return pl.DataFrame(pa.table([column], schema=pa.schema([field.with_type(column.type)]))).to_series()


def take_rows(table: pa.Table, rows: Ints) -> pa.Table:
    return pa.Table.from_arrays([take_cells(column, rows) for column in table.columns], schema=table.schema)


def with_cells(field: pa.Field, column: pa.ChunkedArray, rows: Ints, values: pl.Series) -> pa.ChunkedArray:
    """A copy of the column with `values` at `rows`."""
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
