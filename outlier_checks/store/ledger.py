"""The ledger: an append-only database of decisions, in a SQLite file or in PostgreSQL.

Both run the same SQL, through their DB-API drivers. The tables are:

entries      one line for each decision, undo, note or release of a row; see `decisions.entries`
watched      an index of the entries' values, by the names in `watch_lists`
records      acceptances, allowances and releases, as JSON
files        the bytes of each released file, so that a retry can write it again
"""

import base64
import json
import os
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from outlier_checks.common.errors import ConfigError, DataError
from outlier_checks.common.locations import Location, location, without_credentials
from outlier_checks.decisions.entries import IDENTITY, SCHEMA, values_to_watch
from outlier_checks.io.cell_types import as_json
from outlier_checks.io.remote import StoreError, import_extra

FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"OCdl")
_WAIT_SECONDS = 60
_PARAMETERS_AT_ONCE = 10_000
_ENTRIES_AT_ONCE = 20_000
_COLUMNS_OF_FORMAT_1 = 15
_LISTS = [name for name, dtype in SCHEMA.items() if dtype.is_nested()]
_TABLE = re.compile(r"\{(\w+)\}")  # statements put braces around the names of tables and indexes


def ledger_location(place: str | os.PathLike[str]) -> Location:
    """An absolute path, or a PostgreSQL URL."""
    if file := re.fullmatch(r"sqlite(?:\+\w+)?:///(.+)", str(place)):
        place = file[1]
    if isinstance(found := location(place), Path):
        return found.absolute()
    if not (server := re.fullmatch(r"postgres(?:ql)?(?:\+\w+)?://(.*)", found)):
        raise ConfigError(
            f"The ledger {without_credentials(found)} is neither a local file nor a postgresql:// URL. "
            "To share decisions between machines, use PostgreSQL."
        )
    return f"postgresql://{server[1]}"


class _Connection(ABC):
    """One transaction. The subclasses hold all that differs between the two databases."""

    placeholder: str
    prefix: str  # of our tables' names
    key_index: str  # how to index the key column
    json_array: str  # the aggregate function
    driver: Any  # the DB-API connection

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        statement = _TABLE.sub(rf"{self.prefix}\1", statement).replace("?", self.placeholder)
        with closing(self.driver.cursor()) as cursor:
            cursor.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else []

    def insert(self, table: str, names: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        """Many rows in each statement, since a server takes a round trip for each."""
        start, marks = f"INSERT INTO {{{table}}} ({_quoted(names)}) VALUES ", f"({_placeholders(names)})"
        for page in _pages(rows, _PARAMETERS_AT_ONCE // len(names)):
            self.execute(start + ", ".join([marks] * len(page)), [cell for row in page for cell in row])

    @abstractmethod
    def begin(self, to_write: bool) -> None:
        """A reader sees one state of the ledger. Writers take turns, so ids rise in the order of commits."""

    @abstractmethod
    def stored_format(self) -> int | None:
        """0 where the tables are not made yet; None for another program's database."""

    @abstractmethod
    def finish_schema(self) -> None:
        """Record the format, and protect the entries against changes."""


class _Sqlite(_Connection):
    placeholder, prefix, key_index, json_array = "?", "", "", "json_group_array"

    def __init__(self, driver: Any) -> None:
        self.driver = driver

    def begin(self, to_write: bool) -> None:
        self.execute("BEGIN IMMEDIATE" if to_write else "BEGIN")

    def stored_format(self) -> int | None:
        [(owner,)], [(version,)] = self.execute("PRAGMA application_id"), self.execute("PRAGMA user_version")
        if owner == _APPLICATION_ID:
            return version
        return None if owner or self.execute("SELECT 1 FROM sqlite_master LIMIT 1") else 0

    def finish_schema(self) -> None:
        for verb in ("update", "delete"):
            self.execute(
                f"CREATE TRIGGER IF NOT EXISTS no_{verb} BEFORE {verb} ON entries "
                "BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END"
            )
        self.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        self.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


class _Postgres(_Connection):
    placeholder, prefix, json_array = "%s", "outlier_checks_", "json_agg"
    key_index = "USING hash"  # a B-tree refuses long keys

    def __init__(self, driver: Any) -> None:
        self.driver, driver.autocommit = driver, True

    def begin(self, to_write: bool) -> None:
        self.execute(f"BEGIN ISOLATION LEVEL {'READ COMMITTED' if to_write else 'REPEATABLE READ'}")
        if to_write:
            self.execute(f"SET LOCAL lock_timeout = '{_WAIT_SECONDS}s'")
            self.execute("SELECT pg_advisory_xact_lock(?)", [_APPLICATION_ID])

    def stored_format(self) -> int | None:
        if not self.execute("SELECT 1 FROM pg_class WHERE relname = '{format}' AND pg_table_is_visible(oid)"):
            return 0
        return self.execute("SELECT max(version) FROM {format}")[0][0]

    def finish_schema(self) -> None:
        self.execute("CREATE TABLE {format} (version INTEGER)")
        self.execute("INSERT INTO {format} VALUES (?)", [FORMAT_VERSION])
        self.execute(
            "CREATE OR REPLACE FUNCTION {refuse}() RETURNS trigger LANGUAGE plpgsql "
            "AS 'BEGIN RAISE EXCEPTION ''the ledger is append-only''; END'"
        )
        self.execute(
            "CREATE TRIGGER no_change BEFORE UPDATE OR DELETE ON {entries} EXECUTE FUNCTION {refuse}()"
        )


class Ledger:
    """Threads may share one. It connects for each call, and the first write creates the database."""

    def __init__(self, place: str | os.PathLike[str]) -> None:
        self.location = ledger_location(place)
        self._thread = threading.local()

    def __str__(self) -> str:
        return without_credentials(self.location)

    def may_exist(self) -> bool:
        """False for a file that is not made yet. A folder that is absent is an error, not an empty ledger."""
        if isinstance(self.location, str) or os.path.exists(self.location):  # noqa: PTH110 - never raises
            return True
        folder = Path(os.path.realpath(self.location)).parent
        if not (os.path.isdir(folder) and os.access(folder, os.X_OK)):  # noqa: PTH112
            raise ConfigError(
                f"The folder of the ledger {self} does not exist or cannot be entered, so its decisions "
                "would be ignored. If it was moved, say where the ledger is now ('ledger:' in the rules, or "
                "--ledger). If it is not mounted, mount it. For a new ledger, create the folder."
            )
        return False

    @contextmanager
    def reading(self) -> Iterator[None]:
        """All reads inside see the same state, through one connection."""
        with self._transaction(to_write=False):
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Other writers wait, so what is read inside stays the latest. All writes land, or none."""
        with self._transaction(to_write=True):
            yield

    def version(self) -> int:
        """The id of the last entry."""
        return self._last_id("entries")

    def last_record(self) -> int:
        return self._last_id("records")

    def read(self, after: int = 0, columns: Sequence[str] = tuple(SCHEMA)) -> pl.DataFrame:
        """The entries after this id, oldest first."""
        with self.reading():
            starts = range(after, self.version(), _ENTRIES_AT_ONCE)
            return self._entries(
                columns, [("id > ? AND id <= ?", [at, at + _ENTRIES_AT_ONCE]) for at in starts]
            )

    def entries_with(self, wanted: Mapping[str, Iterable[Any]]) -> pl.DataFrame:
        """The entries that have one of the values in one of these indexed columns, and their undos."""

        def having(column: str, values: Iterable[Any]) -> set[int]:
            query = f'SELECT id FROM {{entries}} WHERE "{column}"'
            return {id for (id,) in self._query_in(query, [], list(values))}

        with self.reading():
            ids = set[int]().union(*(having(column, values) for column, values in wanted.items()))
            undos = having("undoes", ids)
            pages = _pages(list(ids | undos | having("undoes", undos)), _PARAMETERS_AT_ONCE)
            return self._entries(SCHEMA.names(), [(f"id IN ({_placeholders(page)})", page) for page in pages])

    def entries_about(self, rows: pl.DataFrame) -> pl.DataFrame:
        with self.reading():
            if self.version() <= len(rows):
                return self.read()
            return self.entries_with({name: _storable(rows[name]).drop_nulls().unique() for name in IDENTITY})

    def watch_lists(self) -> set[str]:
        return {name for (name,) in self._query("SELECT name FROM {watch_lists}")}

    def watched(self, name: str, values: pl.Series) -> pl.Series:
        """See `EntryLookup`, which this and the two methods above implement."""
        column = "word" if values.dtype == pl.String else "number"
        query = f"SELECT {column} FROM {{watched}} WHERE list = ? AND {column}"
        if len(values) <= _PARAMETERS_AT_ONCE:
            found = self._query_in(query, [name], values.drop_nulls().unique().to_list())
        elif column == "number":  # decided values are outliers, so few lie within a clean batch's range
            found = self._query(f"{query} BETWEEN ? AND ?", [name, values.min(), values.max()])
        else:
            found = self._query(f"{query} IS NOT NULL", [name])
        return pl.Series([value for (value,) in found], dtype=values.dtype)

    def append(self, entries: pl.DataFrame) -> int:
        """Columns that `entries` lacks are null. Returns the last id."""
        with self._transaction(to_write=True) as connection:
            assert connection
            last = self.version()
            entries = pl.concat([SCHEMA.to_frame(), entries], how="diagonal_relaxed").select(SCHEMA.names())
            entries = entries.with_columns(id=pl.int_range(pl.len()) + last + 1)
            stored = entries.with_columns(as_json(pl.col(name)).alias(name) for name in _LISTS)
            connection.insert("entries", SCHEMA.names(), pl.DataFrame(map(_storable, stored)).rows())
            self._watch(connection, entries)
            return last + len(entries)

    def records(self, *kinds: str) -> list[dict[str, Any]]:
        """The records of these kinds, oldest first, each with its `id` and `kind`."""
        rows = self._query_in("SELECT id, kind, body FROM {records} WHERE kind", [], kinds)
        try:
            return [json.loads(body) | {"id": id, "kind": kind} for id, kind, body in sorted(rows)]
        except (ValueError, TypeError) as error:
            raise self._damaged(error) from error

    def add_record(self, kind: str, body: Mapping[str, Any], files: Mapping[str, bytes] | None = None) -> int:
        """Returns its id."""
        with self._transaction(to_write=True) as connection:
            assert connection
            id = self.last_record() + 1
            connection.insert("records", ["id", "kind", "body"], [(id, kind, json.dumps(body))])
            encoded = [(id, name, base64.b64encode(data).decode()) for name, data in (files or {}).items()]
            connection.insert("files", ["record", "name", "content"], encoded)
            return id

    def files(self, record: int) -> dict[str, bytes]:
        rows = self._query("SELECT name, content FROM {files} WHERE record = ?", [record])
        return {name: base64.b64decode(content) for name, content in rows}

    def _last_id(self, table: str) -> int:
        return next((id or 0 for (id,) in self._query(f"SELECT max(id) FROM {{{table}}}")), 0)

    def _query(self, query: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        with self._transaction(to_write=False) as connection:
            return connection.execute(query, parameters) if connection else []

    def _query_in(
        self, start: str, parameters: Sequence[Any], values: Sequence[Any]
    ) -> list[tuple[Any, ...]]:
        """The rows of the query `start IN (values)`."""
        with self.reading():
            pages = _pages(values, _PARAMETERS_AT_ONCE)
            return [
                row
                for page in pages
                for row in self._query(f"{start} IN ({_placeholders(page)})", [*parameters, *page])
            ]

    def _entries(
        self, columns: Sequence[str], conditions: Sequence[tuple[str, Sequence[Any]]]
    ) -> pl.DataFrame:
        """The entries that meet any condition. Each column is fetched as one JSON array, for speed."""
        types = {name: pl.String if name in _LISTS else SCHEMA[name] for name in columns}
        with self._transaction(to_write=False) as connection:
            if not connection or not conditions:
                return pl.DataFrame(schema={name: SCHEMA[name] for name in columns})
            arrays = ", ".join(f'CAST({connection.json_array}("{name}") AS TEXT)' for name in columns)
            rows = [
                connection.execute(f"SELECT {arrays} FROM {{entries}} WHERE {test}", values)[0]
                for test, values in conditions
            ]
        try:
            stored = pl.DataFrame(rows, dict.fromkeys(columns, pl.String), orient="row")
            stored = stored.select(
                pl.col(name).str.json_decode(pl.List(dtype)).explode() for name, dtype in types.items()
            )
            lists = (pl.col(name).str.json_decode(SCHEMA[name]) for name in _LISTS if name in types)
            return stored.drop_nulls("id").with_columns(lists).sort("id")
        except (pl.exceptions.PolarsError, TypeError) as error:
            raise self._damaged(error) from error

    def _watch(self, connection: _Connection, entries: pl.DataFrame) -> None:
        lists = values_to_watch(entries)
        connection.insert("watch_lists", ["name"], [(name,) for name in lists.keys() - self.watch_lists()])
        for name, values in lists.items():
            column = "word" if values.dtype == pl.String else "number"
            connection.insert("watched", ["list", column], [(name, value) for value in values.sort()])

    @contextmanager
    def _transaction(self, to_write: bool) -> Iterator[_Connection | None]:
        """Joins this thread's open transaction, if it has one. A reader gets None if there is no ledger."""
        state = vars(self._thread)
        if state:
            assert state["to_write"] or not to_write
            yield state["connection"]
            return
        try:
            state.update(connection=None, to_write=to_write)
            if not self.may_exist() and not to_write:
                yield None
                return
            place = self.location
            with self._sqlite(place, to_write) if isinstance(place, Path) else self._postgres() as connection:
                connection.begin(to_write)
                if (stored := self._checked_format(connection)) == 1 and not to_write:
                    connection.execute("ROLLBACK")
                    to_write = True  # format 1 is migrated first
                    connection.begin(to_write)
                    stored = self._checked_format(connection)
                if stored or to_write:
                    state["connection"] = connection
                if to_write and stored < FORMAT_VERSION:
                    self._create_tables(connection)
                yield state["connection"]
                connection.execute("COMMIT")
        finally:
            state.clear()

    @contextmanager
    def _sqlite(self, path: Path, to_write: bool) -> Iterator[_Connection]:
        import sqlite3

        try:
            with closing(sqlite3.connect(path, _WAIT_SECONDS, isolation_level=None)) as driver:
                is_read_only = not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK))
                if is_read_only and not to_write and _Sqlite(driver).stored_format() == 1:
                    with closing(sqlite3.connect(":memory:", isolation_level=None)) as copy:
                        driver.backup(copy)  # the file cannot be migrated, so a copy is
                        yield _Sqlite(copy)
                else:
                    yield _Sqlite(driver)
        except sqlite3.Error as error:
            name = getattr(error, "sqlite_errorname", "")
            if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
                raise self._damaged(error) from error
            raise StoreError(
                f"Cannot use the ledger {self}: {error}. Check that you may write to it and to its folder, "
                "and that no other program holds it."
            ) from error

    @contextmanager
    def _postgres(self) -> Iterator[_Connection]:
        psycopg2 = import_extra("psycopg2", "postgresql", f"The ledger {self}")
        url, options = str(self.location), {"client_encoding": "utf8"}
        # Passed apart, since the driver's errors quote a URL that it cannot parse.
        if parts := re.fullmatch(r"(postgresql://[^:/@]*):(.*)(@.*)", url):
            url, options["password"] = parts[1] + parts[3], unquote(parts[2])
        if "connect_timeout" not in url and "PGCONNECT_TIMEOUT" not in os.environ:
            options["connect_timeout"] = str(_WAIT_SECONDS)
        try:
            with closing(psycopg2.connect(url, **options)) as driver:
                yield _Postgres(driver)
        except psycopg2.Error as error:
            cause = without_credentials(str(error).strip().partition("\n")[0], str(self.location))
            raise StoreError(
                f"Cannot use the ledger {self}: {cause.rstrip('.')}. Check the URL, that the server can be "
                "reached, and the password (in the URL, PGPASSWORD or ~/.pgpass)."
            ) from None

    def _checked_format(self, connection: _Connection) -> int:
        if (stored := connection.stored_format()) is None:
            raise DataError(f"{self} is a database, but not a ledger. Name another file as the ledger.")
        if stored > FORMAT_VERSION:
            raise DataError(
                f"The ledger {self} was written by a newer outlier-checks (format {stored}; this one reads "
                f"{FORMAT_VERSION}). Upgrade outlier-checks."
            )
        return stored

    def _create_tables(self, connection: _Connection) -> None:
        """Create the tables, or migrate those of format 1."""
        columns = [f'"{name}" {"BIGINT" if dtype == pl.Int64 else "TEXT"}' for name, dtype in SCHEMA.items()]
        first = ", ".join(columns[1:_COLUMNS_OF_FORMAT_1])
        for statement in [
            f"CREATE TABLE IF NOT EXISTS {{entries}} (id INTEGER PRIMARY KEY, {first})",
            *(f"ALTER TABLE {{entries}} ADD COLUMN {column}" for column in columns[_COLUMNS_OF_FORMAT_1:]),
            f'CREATE INDEX {{by_key}} ON {{entries}} {connection.key_index} ("key") WHERE "key" IS NOT NULL',
            *(
                f'CREATE INDEX {{by_{name}}} ON {{entries}} ("{name}") WHERE "{name}" IS NOT NULL'
                for name in ("content", "literal", "undoes", "about", "release")
            ),
            "CREATE TABLE {watch_lists} (name TEXT PRIMARY KEY)",
            "CREATE TABLE {watched} (list TEXT, number DOUBLE PRECISION, word TEXT)",
            "CREATE INDEX {by_number} ON {watched} (list, number) WHERE number IS NOT NULL",
            "CREATE INDEX {by_word} ON {watched} (list, word) WHERE word IS NOT NULL",
            "CREATE TABLE {records} (id INTEGER PRIMARY KEY, kind TEXT, body TEXT)",
            "CREATE INDEX {by_kind} ON {records} (kind)",
            "CREATE TABLE {files} (record INTEGER, name TEXT, content TEXT, PRIMARY KEY (record, name))",
        ]:
            connection.execute(statement)
        self._watch(connection, self.read(columns=["id", "decision", "key", "findings", "seen"]))
        connection.finish_schema()

    def _damaged(self, error: Exception) -> DataError:
        return DataError(
            f"{self} is damaged or is not a ledger ({str(error).splitlines()[0][:200]}). Restore it "
            "from a copy, or move it away to start with no decisions."
        )


def required(ledger: Ledger | None) -> Ledger:
    if ledger is None:
        raise ConfigError(
            "These rules came from a mapping with no ledger. Give them one as 'ledger'. For a run that is "
            "already written, name the same one with --ledger FILE, or ledger= in Python."
        )
    return ledger


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _placeholders(values: Sequence[Any]) -> str:
    return ", ".join("?" * len(values))


def _pages(items: Sequence[Any], size: int) -> Iterator[Sequence[Any]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def _storable(column: pl.Series) -> pl.Series:
    """PostgreSQL's text cannot hold the NUL character."""
    return column.str.replace_all("\0", "\ufffd", literal=True) if column.dtype == pl.String else column
