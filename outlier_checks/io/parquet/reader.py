"""Reads Parquet as Arrow, so that the outputs can have exactly the input's schema."""

from base64 import b64decode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from outlier_checks.common.arrays import Ints
from outlier_checks.common.errors import DataError
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.io.arrow_columns import (
    UNNAMED_INDEX,
    RangeIndex,
    take_rows,
    to_polars,
    with_cells,
    without_views,
)
from outlier_checks.io.file_chunk import CHUNK_ROWS, FileChunk, align_columns, printable, repeat_each
from outlier_checks.io.formats import require_file_type
from outlier_checks.io.header import Columns, normalize_name
from outlier_checks.io.paths import WHOLE_NUMBER, InputPath

CHUNK_BYTES = 16 << 20
_SAMPLE_ROWS = 1024
_SMALL_BYTES = 1 << 16  # a file of up to this size and _SAMPLE_ROWS rows is joined with its neighbours
_COLUMN_OVERHEAD_BYTES = 1024  # of an Arrow column, beside its values
SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"  # the footer key that lists Spark's columns


@dataclass(frozen=True, eq=False, kw_only=True)
class ParquetChunk(FileChunk):
    table: pa.Table

    def __len__(self) -> int:
        return self.table.num_rows

    def _read(self, positions: list[int]) -> list[pl.Series]:
        return [to_polars(self.table.column(position), self.table.field(position)) for position in positions]

    def room_for(self, other: Self) -> float:
        return max(len(other) / CHUNK_ROWS, other.table.get_total_buffer_size() / CHUNK_BYTES)

    def _extended(self, others: list[Self]) -> Self:
        return replace(self, table=pa.concat_tables([chunk.table for chunk in [self, *others]]))

    def _take(self, rows: Ints) -> Self:
        return replace(self, table=take_rows(self.table, rows))

    def _replace(self, position: int, rows: Ints, values: pl.Series) -> Self:
        column = with_cells(self.table.field(position), self.table.column(position), rows, values)
        return replace(self, table=self.table.set_column(position, self.table.field(position), column))


class ParquetFile:
    """An `InputFile`. A small one also reads the files after it that `add` accepted."""

    decimal_hint: Literal[".", ","] | None = None

    def __init__(self, found: InputPath, wanted: Sequence[str]) -> None:
        self.path, self._wanted = found.path, wanted
        self._int96_unit = "us"  # as nanoseconds, the 9999-12-31 of a Spark table would wrap around to 1816
        with self._opened() as file:
            metadata = file.metadata
            self._arrow_schema = (metadata.metadata or {}).get(b"ARROW:schema")
            int96 = [column.path for column in file.schema if column.physical_type == "INT96"]
            self.stored: pa.Schema = file.schema_arrow
        if int96 and self._has_nanoseconds(int96):
            self._int96_unit = "ns"
            with self._opened() as file:
                self.stored = file.schema_arrow
        self.has_int96 = bool(int96)
        has_data = metadata.num_row_groups and metadata.num_columns
        self.compression = metadata.row_group(0).column(0).compression if has_data else "SNAPPY"
        # Some writers leave the footer's own count at 0.
        self._rows = sum(metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
        is_small = 0 < self._rows <= _SAMPLE_ROWS and not int96  # each file has its own unit for INT96
        self._physical_schema = metadata.schema if is_small else None
        self.range_index = RangeIndex.of(self.stored, self._rows)
        self._index_field: str | None = None
        stored = set(map(normalize_name, self.stored.names))
        folders = found.partition(wanted)
        # By folder key: its value for this file, and then for each added one.
        self.partition = {key: [at] for key, at in folders.items() if normalize_name(key) not in stored}
        self._folder_keys = list(folders)
        self._added: dict[Path, pa.Table] = {}
        self.columns: Columns
        self.schema: pa.Schema  # of the whole batch
        self.sources: list[int | None]  # for each of its fields, the position in this file

    @contextmanager
    def _opened(self, int96_unit: str | None = None) -> Iterator[pq.ParquetFile]:
        with self.path.open("rb") as stream:
            try:
                yield pq.ParquetFile(
                    stream,
                    pre_buffer=False,
                    buffer_size=1 << 18,
                    coerce_int96_timestamp_unit=int96_unit or self._int96_unit,
                )
            except (pa.ArrowException, OSError) as error:
                raise DataError(
                    f"{self.path} is damaged, cut short or not Parquet ({error}). Export or copy it again."
                ) from error

    def _has_nanoseconds(self, int96_columns: list[str]) -> bool:
        """INT96 holds nanoseconds of any year, which no Arrow type does, so the values decide the unit."""
        if SPARK_SCHEMA in (self.stored.metadata or {}):
            return False  # Spark keeps microseconds
        has_nanoseconds = has_far_years = False
        with self._opened("us") as coarse, self._opened("ns") as fine:
            batches = (file.iter_batches(columns=int96_columns) for file in (coarse, fine))
            for micro, nano in zip(*batches, strict=True):
                # An unchecked cast wraps around exactly as the reader does.
                has_nanoseconds |= not micro.cast(nano.schema, safe=False).equals(nano)
                try:
                    micro.cast(nano.schema)
                except pa.ArrowInvalid:
                    has_far_years = True
        if has_nanoseconds and has_far_years:
            raise DataError(
                f"{self.path} has INT96 timestamps with nanoseconds, and others outside the years 1678 to "
                "2261, and no type holds both. Export it with timestamps in microseconds."
            )
        declared = self._arrow_schema and pa.ipc.read_schema(pa.py_buffer(b64decode(self._arrow_schema)))
        return has_nanoseconds or (not has_far_years and "timestamp[ns" in str(declared and declared.types))

    def add(self, found: InputPath) -> int:
        """Read the next file now if it is small and like this one. Returns its size in memory, or else 0."""
        partition = found.partition(self._wanted)
        if self._physical_schema is None or list(partition) != self._folder_keys:
            return 0
        table = _small_table(found.path, self._physical_schema)
        if table is None or not self._is_like(table):
            return 0
        self._added[found.path] = table
        for key, values in self.partition.items():
            values.append(partition[key])
        return table.get_total_buffer_size() + _COLUMN_OVERHEAD_BYTES * table.num_columns

    def _is_like(self, table: pa.Table) -> bool:
        schema, index = table.schema, RangeIndex.of(table.schema, len(table))
        return (
            schema.remove_metadata().equals(self.stored.remove_metadata(), check_metadata=True)
            and _spark_schema(schema) == _spark_schema(self.stored)
            and (index is None) == (self.range_index is None)
            and all(each.is_default for each in (index, self.range_index) if each)
        )

    def add_index_column(self, index: RangeIndex) -> None:
        self.stored = index.added_to(self.stored)
        self._index_field = self.stored.names[-1]

    def read(self, only_wanted: bool) -> Iterator[tuple[ParquetChunk, float]]:
        if self._added:
            yield self._read_together(), 1.0
            return
        columns, names = self.columns, self.columns.names
        positions, stored_names, schema = list(range(len(names))), None, self.schema
        if only_wanted and len(set(self.stored.names)) == len(self.stored.names):
            positions = sorted({columns.positions[columns.find(name)] for name in self._wanted})
            columns = replace(columns, positions={names[at]: index for index, at in enumerate(positions)})
            schema = pa.schema([schema.field(at) for at in positions], schema.metadata)
            sources = [self.sources[at] for at in positions]
            stored_names = [
                self.stored.names[at] for at in sources if at is not None and at < len(self.stored)
            ]
        done = 0
        with self._opened() as file:
            in_file = stored_names and [name for name in stored_names if name != self._index_field]
            if self._rows <= _SAMPLE_ROWS:  # for a small file, threads cost more than they save
                batches = file.read(in_file, use_threads=False).to_batches()
            else:
                batches = file.iter_batches(_chunk_rows(file, self._rows, in_file), columns=in_file)
            for batch in batches:
                if self._index_field and (index := self.range_index):
                    batch = batch.append_column(self._index_field, index.array(done, done + batch.num_rows))
                done += batch.num_rows
                arrays = [self._array(batch, at, [len(batch)], stored_names is not None) for at in positions]
                table = pa.Table.from_arrays(arrays, schema=schema) if arrays else pa.table(batch)
                chunk = ParquetChunk(path=self.path, columns=columns, lines=None, table=table)
                yield chunk, done / self._rows
        if not done:
            yield ParquetChunk(path=self.path, columns=columns, lines=None, table=schema.empty_table()), 1.0

    def _read_together(self) -> ParquetChunk:
        with self._opened() as file:
            tables = [file.read(use_threads=False), *self._added.values()]
        table, counts = pa.concat_tables(tables), list(map(len, tables))
        if "dictionary" not in str(table.schema.types):  # joined dictionaries may outgrow their index type
            table = table.combine_chunks()
        if self._index_field:
            positions = pl.Series(np.concatenate([np.arange(count) for count in counts]))
            table = table.append_column(self._index_field, positions.to_arrow())
        arrays = [self._array(table, at, counts, by_name=False) for at in range(len(self.schema))]
        paths = pl.Series(map(printable, [self.path, *self._added]))
        return ParquetChunk(
            path=self.path,
            columns=self.columns,
            lines=None,
            files=repeat_each(paths, counts),
            table=pa.Table.from_arrays(arrays, schema=self.schema),
        )

    def _array(
        self, batch: pa.RecordBatch | pa.Table, position: int, counts: list[int], by_name: bool
    ) -> pa.Array:
        """A column of the whole batch's schema. `counts` are the rows from each file."""
        field, source = self.schema.field(position), self.sources[position]
        if source is None:
            return pa.nulls(batch.num_rows, field.type)
        if source < len(self.stored):
            array = batch.column(self.stored.names[source] if by_name else source)
        else:
            values = list(self.partition.values())[source - len(self.stored)]
            array = repeat_each(pl.Series(values, dtype=pl.String), counts).to_arrow()
        try:
            return array if array.type == field.type else array.cast(field.type)
        except pa.ArrowException as error:
            raise _type_conflict(
                f"{field.name!r} of {self.path} does not fit {field.type}: {error}"
            ) from error


def _small_table(path: Path, schema: pq.ParquetSchema) -> pa.Table | None:
    """A small file with these columns. A damaged one gets its error later, when it is opened alone."""
    with path.open("rb", buffering=0) as stream:
        data = stream.read(_SMALL_BYTES)
    with suppress(pa.ArrowException, OSError):
        if len(data) < _SMALL_BYTES:
            file = pq.ParquetFile(pa.BufferReader(data), pre_buffer=False)
            if 0 < file.metadata.num_rows <= _SAMPLE_ROWS and file.schema.equals(schema):
                return file.read(use_threads=False)
    return None


def _spark_schema(schema: pa.Schema) -> bytes | None:
    return (schema.metadata or {}).get(SPARK_SCHEMA)


def _chunk_rows(file: pq.ParquetFile, rows: int, names: list[str] | None) -> int:
    """How many rows make a chunk. A sample is read, since stored sizes understate encoded columns."""
    sample = next(file.iter_batches(_SAMPLE_ROWS, columns=names))
    groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
    stored = 0 if names is not None else sum(group.total_byte_size for group in groups) // rows
    row_bytes = max(sample.get_total_buffer_size() // sample.num_rows, stored, 1)
    return max(1, min(CHUNK_ROWS, CHUNK_BYTES // row_bytes))


def _has_meaningful_index(file: ParquetFile) -> bool:
    return not file.range_index.is_default if file.range_index else UNNAMED_INDEX in file.stored.names


def open_parquet(
    found: Sequence[InputPath], wanted: Sequence[str], options: ReadOptions, notes: list[str]
) -> list[ParquetFile]:
    files, room = [ParquetFile(found[0], wanted)], CHUNK_BYTES  # for the small files, which stay in memory
    for each in found[1:]:
        if room > 0 and (size := files[-1].add(each)):
            room -= size
        else:
            require_file_type(each.path, "parquet", found[0].path)
            files.append(ParquetFile(each, wanted))
    keeps_index = any(map(_has_meaningful_index, files))
    for file in files:
        if keeps_index and file.range_index:
            file.add_index_column(file.range_index)
        file.columns = Columns.of(file.path, [*file.stored.names, *file.partition], options)
    align_columns(files, wanted)
    fields = [_shared_field(files, name, notes) for name in files[0].columns.names]
    # pyarrow cannot write view types inside lists or structs.
    fields = [one.with_type(without_views(one.type)) if one.type.num_fields else one for one in fields]
    metadata = dict(files[0].stored.metadata or {})
    if len({_spark_schema(file.stored) for file in files}) > 1:
        metadata.pop(SPARK_SCHEMA, None)  # the first file's types may not be those of the batch
    schema = pa.schema(fields, metadata or None)
    for file in files:
        file.schema, file.sources = schema, [file.columns.positions.get(name) for name in file.columns.names]
        file.columns = replace(
            file.columns, positions={name: at for at, name in enumerate(file.columns.names)}
        )
    return files


def _shared_field(files: list[ParquetFile], name: str, notes: list[str]) -> pa.Field:
    written = files[0].columns.written[name]
    places = [(file, file.columns.positions[name]) for file in files if name in file.columns.positions]
    fields = [file.stored.field(at).with_name(written) for file, at in places if at < len(file.stored)]
    if len(places) < len(files):
        notes.append(f"Not every file has the column {name!r}. It is blank in the rows of the others.")
    if not fields:
        values = [
            value for file, at in places for value in list(file.partition.values())[at - len(file.stored)]
        ]
        whole = all(value is None or WHOLE_NUMBER.fullmatch(value) for value in values)
        return pa.field(written, pa.int64() if whole else pa.string())  # `007` stays text
    shared = fields[0]
    if any(not field.equals(shared) for field in fields):
        types = ", ".join(dict.fromkeys(str(field.type) for field in fields))
        if not all(pa.types.is_dictionary(field.type) for field in fields):
            fields = [
                field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
                for field in fields
            ]
        try:
            shared = pa.unify_schemas([pa.schema([one]) for one in fields], promote_options="permissive")[0]
        except pa.ArrowException:
            raise _type_conflict(f"{name!r} is stored as {types}") from None
        if types != str(shared.type):
            notes.append(f"The files store {name!r} as {types}. It is read and written as {shared.type}.")
    return shared if len(places) == len(files) else shared.with_nullable(True)


def _type_conflict(problem: str) -> DataError:
    return DataError(f"The files disagree: {problem}. Store it as one type, or check the files separately.")
