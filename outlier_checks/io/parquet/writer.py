"""Writes Parquet, with the input's own schema and compression where it has them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from outlier_checks.common.errors import DataError
from outlier_checks.io.file_chunk import FileChunk, InputFile
from outlier_checks.io.frames import Frame
from outlier_checks.io.parquet.reader import SPARK_SCHEMA, ParquetChunk, ParquetFile
from outlier_checks.io.source import Writer

_ROW_GROUP_BYTES = 8 << 20  # smaller chunks are joined until they reach this
_SPARK_TYPES = {pa.int64(): "long", pa.string(): "string", pa.large_string(): "string"}  # of added columns
_COMPRESSIONS = {"UNCOMPRESSED": "NONE", "GZIP": "GZIP", "BROTLI": "BROTLI", "ZSTD": "ZSTD", "LZ4": "LZ4"}


@contextmanager
def parquet_writer(path: Path, parts: Sequence[InputFile], whole: Frame | None = None) -> Iterator[Writer]:
    """For rows of the files `parts`, or of the frame `whole`."""
    writer = _ParquetWriter(path, parts[0] if parts and isinstance(parts[0], ParquetFile) else None, whole)
    try:
        yield writer
        writer.flush()
    finally:
        writer.close()


class _ParquetWriter:
    def __init__(self, path: Path, template: ParquetFile | None, whole: Frame | None) -> None:
        self._path, self._template, self._whole = path, template, whole
        self._file: Any = None
        self._stream: Any = None
        self._waiting: list[pa.Table] = []
        self._waiting_bytes = 0

    def write(self, chunk: Any) -> None:
        table = chunk.to_arrow(self._whole) if isinstance(chunk, Frame) else _table(chunk)
        if self._file is None:
            self._open(_with_spark_schema(table.schema))
        self._allow_blanks(table)
        self._waiting.append(table)
        self._waiting_bytes += table.get_total_buffer_size()
        if self._waiting_bytes >= _ROW_GROUP_BYTES:
            self.flush()

    def flush(self) -> None:
        tables = [self._conformed(table) for table in self._waiting if table.num_rows]
        self._waiting, self._waiting_bytes = [], 0
        if tables:
            self._file.write_table(pa.concat_tables(tables))

    def close(self) -> None:
        if self._stream is not None:
            with self._stream:
                if self._file is not None:
                    self._file.close()

    def _open(self, schema: pa.Schema) -> None:
        template = self._template
        # Measurements seldom repeat, and trying a dictionary on them takes most of the time.
        repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
        self._stream = self._path.open("wb")
        try:
            self._file = pq.ParquetWriter(
                self._stream,
                schema,
                compression=_COMPRESSIONS.get(template.compression, "SNAPPY") if template else "SNAPPY",
                use_dictionary=repeating,
                use_deprecated_int96_timestamps=bool(template and template.has_int96),
            )
        except pa.ArrowNotImplementedError as error:
            raise DataError(f"Parquet cannot store a column's type. Cast it to text. {error}") from None

    def _conformed(self, table: pa.Table) -> pa.Table:
        return pa.Table.from_arrays(table.columns, schema=self._file.schema)

    def _allow_blanks(self, table: pa.Table) -> None:
        """A repair may blank a required column. It then becomes optional, in the rows written so far too."""
        schema = self._file.schema
        fields = [
            field.with_nullable(field.nullable or column.null_count > 0)
            for field, column in zip(schema, table.columns, strict=True)
        ]
        if fields == list(schema):
            return
        self.close()
        earlier = self._path.rename(self._path.with_name(self._path.name + ".required"))
        try:
            self._open(pa.schema(fields, schema.metadata))
            with earlier.open("rb") as stream:
                unit = "ns" if "timestamp[ns" in str(schema.types) else "us"
                file = pq.ParquetFile(stream, coerce_int96_timestamp_unit=unit)
                for group in range(file.num_row_groups):
                    self._file.write_table(self._conformed(file.read_row_group(group)))
        finally:
            earlier.unlink()


def _with_spark_schema(schema: pa.Schema) -> pa.Schema:
    """Spark sees only the columns that its footer entry lists, so update the entry, or else remove it."""
    metadata = dict(schema.metadata or {})
    if (entry := metadata.pop(SPARK_SCHEMA, None)) is None:
        return schema
    with suppress(ValueError, LookupError, TypeError):
        known = {field["name"]: field for field in json.loads(entry)["fields"]}
        fields = [
            known.get(field.name)
            or {"name": field.name, "type": _SPARK_TYPES[field.type], "nullable": True, "metadata": {}}
            for field in schema
        ]
        metadata[SPARK_SCHEMA] = json.dumps({"type": "struct", "fields": fields})
    return schema.with_metadata(metadata)


def _table(chunk: FileChunk) -> pa.Table:
    if not isinstance(chunk, ParquetChunk):
        for name in (name for name in chunk.names() if "\0" in name):
            raise DataError(f"The column name {name!r} holds a NUL, which Parquet output cannot. Rename it.")
        return chunk.cells().to_arrow()
    table = chunk.table.select([chunk.columns.positions[name] for name in chunk.columns.names])
    for column in chunk.ours:
        table = table.append_column(column.name, column.to_frame().to_arrow().column(0))
    return table
