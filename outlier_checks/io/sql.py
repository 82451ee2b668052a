"""The rows of a query on PostgreSQL, DuckDB or SQLite, as Arrow tables."""

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from outlier_checks.common.errors import ConfigError, DataError
from outlier_checks.common.locations import without_credentials
from outlier_checks.io.cell_types import text_of
from outlier_checks.io.remote import explaining_store_errors, import_extra

if TYPE_CHECKING:
    import pyarrow as pa

_DATABASE_URL = re.compile(r"(postgres(?:ql)?|duckdb|sqlite)(?:\+\w+)?://(.*)", re.DOTALL)
_BATCH_ROWS = 65_536
_POSTGRESQL_TYPE = b"ADBC:postgresql:typname"


@dataclass(frozen=True)
class Query:
    """The rows that `sql` selects in the database at `url`: postgresql://, duckdb:/// or sqlite:///."""

    url: str
    sql: str

    def __post_init__(self) -> None:
        if not is_database_url(self.url):
            raise ConfigError(
                f"A query needs the URL of a database, not {without_credentials(self.url)}. Give "
                "postgresql://user@host/name, duckdb:///file or sqlite:///file."
            )
        if not isinstance(self.sql, str) or not self.sql.strip():
            raise ConfigError("The query is empty. Give a statement such as SELECT * FROM orders.")

    def __repr__(self) -> str:
        return "Query({database!r}, {query!r})".format(**self.origin())

    def origin(self) -> dict[str, str]:
        """What a summary records."""
        return {"database": without_credentials(self.url), "query": without_credentials(self.sql)}


def is_database_url(place: object) -> bool:
    return isinstance(place, str) and _DATABASE_URL.match(place) is not None


def query_tables(query: Query) -> Iterator["pa.Table"]:
    """At least one table. The database is opened read-only."""
    [(scheme, rest)] = _DATABASE_URL.findall(query.url)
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


def _duckdb_tables(path: Path | None, sql: str) -> Iterator["pa.Table"]:
    import pyarrow as pa

    duckdb = import_extra("duckdb", "duckdb", "A duckdb:/// URL")
    with closing(duckdb.connect(path or ":memory:", read_only=path is not None)) as connection:
        reader = connection.execute(sql).to_arrow_reader(_BATCH_ROWS)
        yield pa.Table.from_batches([], reader.schema)
        yield from map(pa.table, reader)


def _sqlite_tables(path: Path | None, sql: str) -> Iterator["pa.Table"]:
    """Not through ADBC, which fixes each column's type by its first rows. In SQLite any cell may differ."""
    import sqlite3

    import pyarrow as pa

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


def _postgresql_tables(url: str, sql: str) -> Iterator["pa.Table"]:
    import pyarrow as pa

    adbc = import_extra("adbc_driver_postgresql.dbapi", "postgresql", "A postgresql:// URL")
    sql = sql.strip().rstrip("; \t\r\n") + "\n"  # a last line may be a comment
    with adbc.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION READ ONLY")
        schema = cursor.adbc_execute_schema(sql)
        if any(map(_needs_text, schema)):
            columns = [f"c{at}::text" if _needs_text(field) else f"c{at}" for at, field in enumerate(schema)]
            aliases = [f"c{at}" for at in range(len(schema))]
            sql = f"SELECT {', '.join(columns)} FROM ({sql}) AS query({', '.join(aliases)})"
        cursor.execute(sql)
        reader = cursor.fetch_record_batch()
        for table in chain([pa.Table.from_batches([], reader.schema)], map(pa.table, reader)):
            yield pa.table(list(map(_from_postgresql, table.columns, schema)), schema.names)


def _postgresql_type(field: "pa.Field") -> str:
    """The name of a type that the driver has no Arrow type for, or else an empty string."""
    return getattr(field.type, "type_name", "") or (field.metadata or {}).get(_POSTGRESQL_TYPE, b"").decode()


def _needs_text(field: "pa.Field") -> bool:
    """The driver gives types such as uuid, inet and ranges as raw bytes, so the server must spell them."""
    item = field.type.value_field if hasattr(field.type, "value_field") else field
    return _postgresql_type(item) not in ("", "numeric")


def _from_postgresql(column: "pa.ChunkedArray", field: "pa.Field") -> "pa.ChunkedArray":
    """The driver gives `numeric` as text, which stays text only for NaN or more than 38 digits."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if _postgresql_type(field) != "numeric":
        return column
    text = column.cast(pa.string())
    point = pc.find_substring(text, ".")
    after_point = pc.filter(pc.subtract(pc.binary_length(text), point), pc.greater_equal(point, 0))
    scale = (pc.max(after_point).as_py() or 1) - 1
    with suppress(pa.ArrowInvalid):
        if scale <= 38:
            return text.cast(pa.decimal128(38, scale))
    return text
