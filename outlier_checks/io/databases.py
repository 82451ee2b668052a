"""Reads the rows of a query on PostgreSQL, DuckDB or SQLite as Arrow tables."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from outlier_checks.common.errors import DataError
from outlier_checks.common.locations import without_credentials
from outlier_checks.io.arrow_columns import tables_of
from outlier_checks.io.cell_types import text_of
from outlier_checks.io.query import DATABASE_URL, Query
from outlier_checks.io.remote import explaining_store_errors, import_extra

_BATCH_ROWS = 65_536
_MAX_DIGITS = 38  # of the decimals that Polars and Spark hold
_EARLIEST_DAY = -2_440_588  # PostgreSQL's first date, in days since 1970
# The driver gives money as cents, an oid as a signed number and a uuid as bytes.
_POSTGRESQL_CASTS: dict[bytes | None, str] = {b"money": "numeric", b"oid": "bigint", b"uuid": "text"}
# DuckDB gives these to Arrow changed (with no offset, or wrapped around), as its own bytes, or not at all.
_DUCKDB_AS_TEXT = {"time with time zone", "uhugeint", "bit", "bignum", "union", "variant"}


def query_tables(query: Query) -> Iterator[pa.Table]:
    """At least one table. The database is opened read-only."""
    [(scheme, rest)] = DATABASE_URL.findall(query.url)
    advice = "Check the query, the URL and that the database can be reached."
    with explaining_store_errors("run the query on", query.url, advice):
        if scheme == "duckdb":
            yield from _duckdb_tables(_database_file(query, rest), query.sql)
        elif scheme == "sqlite":
            yield from _sqlite_tables(_database_file(query, rest), query.sql)
        else:
            yield from _postgresql_tables(f"postgresql://{rest}", query.sql)


def _database_file(query: Query, rest: str) -> Path | None:
    """As in SQLAlchemy, three slashes start a relative path and four an absolute one. None is in memory."""
    name = unquote(rest.removeprefix("/"))
    if name in ("", ":memory:"):
        return None
    if not (path := Path(name).expanduser().absolute()).is_file():
        raise DataError(
            f"The database {without_credentials(path)} does not exist. In {without_credentials(query.url)}, "
            "three slashes start a relative path, and four an absolute one."
        )
    return path


def _duckdb_tables(path: Path | None, sql: str) -> Iterator[pa.Table]:
    duckdb = import_extra("duckdb", "duckdb", "A duckdb:/// URL")
    with closing(duckdb.connect(path or ":memory:", read_only=path is not None)) as connection:
        if (relation := connection.sql(sql)) is None:
            raise DataError("The query returns no table. Give a statement such as SELECT * FROM orders.")
        names, as_text = relation.columns, list(map(_needs_text, relation.types))
        if any(as_text):
            casts = (f"#{at}::varchar" if cast else f"#{at}" for at, cast in enumerate(as_text, 1))
            relation = relation.project(", ".join(casts))
        yield from (table.rename_columns(names) for table in tables_of(relation.to_arrow_reader(_BATCH_ROWS)))


def _needs_text(kind: Any, is_nested: bool = False) -> bool:
    """Whether a DuckDB type is, or holds, one that would not reach a Parquet file unchanged."""
    if kind.id in ("list", "array", "struct", "map"):
        return any(_needs_text(child, True) for _, child in kind.children if not isinstance(child, int))
    return kind.id in _DUCKDB_AS_TEXT or (is_nested and kind.id == "interval")


def _sqlite_tables(path: Path | None, sql: str) -> Iterator[pa.Table]:
    """Not through ADBC, which fixes each column's type by its first rows. In SQLite any cell may differ."""

    def array(cells: tuple[Any, ...]) -> pa.Array:
        with suppress(pa.ArrowException):
            return pa.array(cells)
        return pa.array(map(text_of, cells), pa.large_string())

    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro" if path else ":memory:", uri=True)) as connection:
        cursor = connection.execute(sql)
        names = [name for name, *_ in cursor.description or ()]
        yield pa.table([pa.nulls(0)] * len(names), names)
        while rows := cursor.fetchmany(_BATCH_ROWS):
            yield pa.table([array(cells) for cells in zip(*rows, strict=True)], names)


def _postgresql_tables(url: str, sql: str) -> Iterator[pa.Table]:
    adbc = import_extra("adbc_driver_postgresql.dbapi", "postgresql", "A postgresql:// URL")
    sql = sql.strip().rstrip("; \t\r\n") + "\n"  # a last line may be a comment
    with adbc.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION READ ONLY")
        schema = cursor.adbc_execute_schema(sql)
        names = [f"c{at}" for at in range(len(schema))]
        arrays = {name: field for name, field in zip(names, schema, strict=True) if _is_plain_array(field)}
        columns = [*map(_selected, names, schema), *(f"array_ndims({name})" for name in arrays)]
        if columns != names:
            sql = f"SELECT {', '.join(columns)} FROM ({sql}) AS query({', '.join(names)})"
        cursor.execute(sql)
        for table in tables_of(cursor.fetch_record_batch()):
            for field, dimensions in zip(arrays.values(), table.columns[len(names) :], strict=True):
                if (pc.max(dimensions).as_py() or 1) > 1:  # the driver would flatten them
                    raise DataError(
                        f"Column {field.name!r} has arrays of several dimensions. Select it with to_json()."
                    )
            yield pa.table(
                list(map(_from_postgresql, table.columns, table.schema, schema.names)), schema.names
            )


def _is_plain_array(field: pa.Field) -> bool:
    if not pa.types.is_list(field.type):
        return False
    item = field.type.value_type
    return (
        not isinstance(item, pa.BaseExtensionType)
        and not pa.types.is_nested(item)
        and not pa.types.is_interval(item)
        and _postgresql_type(field.type.value_field) not in _POSTGRESQL_CASTS
    )


def _postgresql_type(field: pa.Field) -> bytes | None:
    return (field.metadata or {}).get(b"POSTGRESQL:type")


def _selected(name: str, field: pa.Field) -> str:
    """A column in a form that the driver reads well. It gives types such as inet as bytes."""
    if (kind := _postgresql_type(field)) in _POSTGRESQL_CASTS:
        return f"{name}::{_POSTGRESQL_CASTS[kind]}"
    if pa.types.is_nested(field.type) and not _is_plain_array(field):
        return f"to_json({name})"
    if isinstance(field.type, pa.OpaqueType) and kind != b"numeric":
        return f"{name}::text"
    return name


def _from_postgresql(column: pa.ChunkedArray, field: pa.Field, name: str) -> pa.ChunkedArray:
    if getattr(field.type, "type_name", None) == "numeric":
        return _decimals(column.cast(pa.string()), int(field.metadata.get(b"POSTGRESQL:typmod", -1)))
    if pa.types.is_date(field.type) or pa.types.is_timestamp(field.type):
        # The driver wraps both infinities around to a time before any that PostgreSQL has.
        earliest = _EARLIEST_DAY * (1 if pa.types.is_date(field.type) else 86_400_000_000)
        if (lowest := pc.min(column)).is_valid and lowest.value < earliest:
            raise DataError(
                f"Column {name!r} holds infinity, which Parquet and data frames have no time for. "
                "Select it as text, or with NULLIF(column, 'infinity')."
            )
    return column


def _decimals(text: pa.ChunkedArray, type_modifier: int) -> pa.ChunkedArray:
    """The driver gives `numeric` as text. It stays text only if it has NaN, infinity or too many digits."""
    precision, scale = divmod(type_modifier - 4, 1 << 16)  # how PostgreSQL packs numeric(precision, scale)
    if not 0 <= scale <= precision <= _MAX_DIGITS:
        point = pc.find_substring(text, ".")
        from_point = pc.filter(pc.subtract(pc.binary_length(text), point), pc.greater_equal(point, 0))
        precision, scale = _MAX_DIGITS, (pc.max(from_point).as_py() or 1) - 1
    with suppress(pa.ArrowInvalid):
        if scale <= precision:
            return text.cast(pa.decimal128(precision, scale))
    return text
