"""Rows that arrive as a stream: an Arrow stream, an iterator of frames, a query or a table's snapshot.

A stream can be read only once, and a run may need several passes. So it is first spooled to a temporary
file, which also shows the one type of each column before any row is written.
"""

import hashlib
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from tempfile import SpooledTemporaryFile, gettempdir
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from outlier_checks.common.arrays import Ints
from outlier_checks.common.errors import DataError
from outlier_checks.common.locations import without_credentials
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.io.arrow_columns import tables_of, to_polars, without_views
from outlier_checks.io.atomic import explaining_write_errors
from outlier_checks.io.cell_types import as_text
from outlier_checks.io.file_chunk import CHUNK_ROWS
from outlier_checks.io.frames.base import no_locations
from outlier_checks.io.header import Columns
from outlier_checks.io.parquet.reader import CHUNK_BYTES, ParquetChunk
from outlier_checks.parsing.parser import TextParser

_INTERVAL = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])


def arrow_tables(stream: Any) -> Iterator[pa.Table]:
    """The tables of a caller's Arrow stream."""
    try:
        yield from tables_of(stream)
    except (pa.ArrowException, OSError) as error:
        raise DataError(
            f"Cannot read the rows of the {type(stream).__name__}: {without_credentials(error)}"
        ) from None


@dataclass(frozen=True, eq=False, kw_only=True)
class StreamChunk(ParquetChunk):
    def locate(self, rows: Ints) -> pl.DataFrame:
        return no_locations(len(rows))


class StreamSource:
    """A `Source` of Arrow tables that can be read only once. `name` stands for it in messages."""

    extension = "parquet"

    def __init__(
        self,
        tables: Iterable[pa.Table],
        wanted: Sequence[str],
        options: ReadOptions,
        name: str = "The data",
        origin: dict[str, Any] | None = None,
    ) -> None:
        self.paths: list[Path] = []
        self.origin: dict[str, Any] = {"files": [], **(origin or {})}
        self.notes: list[str] = []
        self.parser = TextParser(options, decimal_hint=".")
        self._wanted, self._spool, self._progress = wanted, _Spool(), 0.0

        first: pa.Schema | None = None
        seen: list[dict[pa.DataType, pa.Field]] = []  # for each column, the types in which it had values
        for table in map(_storable, tables):
            if first is None:
                first, seen = table.schema, [{} for _ in table.columns]
                Columns.of(name, first.names, options).require(wanted)  # before a long read
            table = _in_order(table, first.names)
            for fields, field, column in zip(seen, table.schema, table.columns, strict=True):
                if column.null_count < len(column):
                    fields.setdefault(field.type, field)
            self._spool.add(table)
        if first is None:
            self._schema = pa.schema(dict.fromkeys(wanted, pa.string()))
        else:
            found = ([*fields.values()] or [field] for fields, field in zip(seen, first, strict=True))
            self._schema = pa.schema(list(map(_common_field, found)))
        self._columns = Columns.of(name, self._schema.names, options)

    def names(self) -> list[str]:
        return self._columns.names

    def chunks(self, to_judge: bool = False) -> Iterator[StreamChunk]:
        waiting, rows, size, done = [pa.Table.from_batches([], self._schema)], 0, 0, 0
        for table in self._spool.tables():
            if rows and (rows + len(table) > CHUNK_ROWS or size + table.nbytes > CHUNK_BYTES):
                done += rows
                self._progress = done / self._spool.rows
                yield self._chunk(waiting)
                waiting, rows, size = [], 0, 0
            arrays = list(map(_converted, table.columns, self._schema))
            waiting.append(pa.Table.from_arrays(arrays, schema=self._schema))
            rows, size = rows + len(table), size + table.nbytes
        self._progress = 1.0
        yield self._chunk(waiting)

    def _chunk(self, tables: list[pa.Table]) -> StreamChunk:
        table = pa.concat_tables(tables).combine_chunks()
        return StreamChunk(path=Path(self._columns.origin), columns=self._columns, lines=None, table=table)

    def columns(self) -> Iterator[pl.DataFrame]:
        return (chunk.select(self._wanted) for chunk in self.chunks())

    def progress(self) -> float:
        return self._progress

    def digest(self) -> str:
        """SHA-256 of the rows as Arrow data."""
        digest = hashlib.sha256()
        for block in self._spool.blocks():
            digest.update(block)
        return digest.hexdigest()


class _Spool:
    """Tables of any schema in a temporary file. It has no name, so even a kill leaves nothing behind."""

    def __init__(self) -> None:
        self.rows = 0
        self._file = SpooledTemporaryFile(CHUNK_BYTES)  # noqa: SIM115 - lives as long as the source
        weakref.finalize(self, self._file.close)
        self._ends = [0]
        self._lock = threading.Lock()  # the digest reads on another thread

    def add(self, table: pa.Table) -> None:
        step = max(1, min(CHUNK_ROWS, CHUNK_BYTES * len(table) // max(table.nbytes, 1)))
        for start in range(0, len(table), step):
            with explaining_write_errors(Path(gettempdir())):
                with pa.ipc.new_stream(self._file, table.schema) as writer:
                    writer.write_table(table.slice(start, step).unify_dictionaries())
                self._file.flush()
            self._ends.append(self._file.tell())
        self.rows += len(table)

    def blocks(self) -> Iterator[bytes]:
        for start, end in pairwise(self._ends):
            with self._lock:
                self._file.seek(start)
                block = self._file.read(end - start)
            yield block

    def tables(self) -> Iterator[pa.Table]:
        return (pa.ipc.open_stream(block).read_all() for block in self.blocks())


def _in_order(table: pa.Table, names: list[str]) -> pa.Table:
    if table.column_names == names:
        return table
    if different := sorted(set(table.column_names) ^ set(names)):
        raise DataError(
            f"Only some of the frames have the column {different[0]!r}. Give all the same columns."
        )
    return table.select(names)


def _storable(table: pa.Table) -> pa.Table:
    """The table in types that Polars can hold and Parquet can store."""
    for at, field in enumerate(table.schema):
        if pa.types.is_interval(field.type):
            column = _from_intervals(table.column(at).combine_chunks())
        elif pa.types.is_time64(field.type) and _has_end_of_day(table.column(at)):
            column = _from_times(table.column(at))
        elif (plain := without_views(field.type)) != field.type:
            column = table.column(at).cast(plain)
        else:
            continue
        table = table.set_column(at, field.name, column)
    return table


def _has_end_of_day(times: pa.ChunkedArray) -> bool:
    """SQL has the time 24:00, which Polars turns into a null."""
    return to_polars(times).null_count() > times.null_count


def _from_times(times: pa.ChunkedArray) -> pa.Array:
    text = as_text(to_polars(times))
    return text.set(text.is_null() & pl.Series(times.is_valid()), "24:00:00").to_arrow()


def _from_intervals(intervals: pa.Array) -> pa.Array:
    """SQL intervals as durations. A month has no fixed length, so with months they become ISO 8601 text."""
    if not len(intervals):
        return pa.array([], pa.duration("us"))
    parts = np.frombuffer(intervals.buffers()[1], _INTERVAL, len(intervals), intervals.offset * 16)
    present = pl.Series(intervals.is_valid())
    months = pl.Series(parts["months"].copy()).set(~present, None)
    microseconds = parts["days"].astype(np.int64) * 86_400_000_000 + parts["nanoseconds"] // 1000
    if not months.ne(0).any():
        return pl.Series(microseconds).set(~present, None).cast(pl.Duration("us")).to_arrow()
    texts = [
        cell and f"P{cell.months}M{cell.days}DT{Decimal(cell.nanoseconds).scaleb(-9).normalize():f}S"
        for cell in intervals.to_pylist()
    ]
    return pa.array(texts, pa.large_string())


def _common_field(fields: list[pa.Field]) -> pa.Field:
    """The type that holds a column's values in every batch: text where no other does."""
    first = fields[0].with_nullable(True)
    if len(fields) == 1 and not pa.types.is_null(first.type):
        return first
    types = [field.type.value_type if pa.types.is_dictionary(field.type) else field.type for field in fields]
    if all(map(pa.types.is_decimal128, types)):
        return pa.field(first.name, pa.decimal128(38, max(kind.scale for kind in types)))
    # Structs are not merged, since each cell would gain the keys of the others. A float would round decimals.
    rounds = any(map(pa.types.is_decimal, types)) and any(map(pa.types.is_floating, types))
    if not rounds and not any(pa.types.is_nested(kind) or pa.types.is_null(kind) for kind in types):
        with suppress(pa.ArrowException):
            schemas = [pa.schema({first.name: kind}) for kind in types]
            return pa.unify_schemas(schemas, promote_options="permissive").field(0)
    return pa.field(first.name, pa.large_string())


def _converted(column: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray | pa.Array:
    if column.type == field.type:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), field.type)
    if field.type == pa.large_string():
        return as_text(to_polars(column)).to_arrow()
    try:
        return column.cast(field.type)
    except pa.ArrowException as error:
        raise DataError(
            f"Column {field.name!r} changes type between batches, and {field.type} cannot hold all its "
            f"values: {error}. Cast it to one type in the query or in the frames."
        ) from error
