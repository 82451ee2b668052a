"""The ledger: an append-only SQLite file with one entry for each decision on a row, and for each undo."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import polars as pl

from outlier_checks.common.errors import DataError

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"OCdl")
_WAIT_SECONDS = 60

_FINDING = pl.Struct({"rule": pl.String, "inputs": pl.String, "column": pl.String, "value": pl.Float64})
_SEEN = pl.Struct({"column": pl.String, "value": pl.String})
_CHANGE = pl.Struct({"column": pl.String, "kind": pl.String, "value": pl.String})
SCHEMA = pl.Schema(
    {  # type: ignore[arg-type]
        "id": pl.Int64,
        "time": pl.String,
        "name": pl.String,
        "note": pl.String,
        "decision": pl.String,  # approved, rejected, corrected or undone
        "undoes": pl.Int64,
        "run_id": pl.String,
        "row": pl.Int64,  # in that run; for people, never for matching
        "key": pl.String,  # null unless it named that one row
        "content": pl.String,
        "literal": pl.String,
        "copy": pl.Int64,
        "findings": pl.List(_FINDING),
        "seen": pl.List(_SEEN),  # the judged and the corrected cells, as they came
        "changes": pl.List(_CHANGE),
    }
)
_LISTS = [name for name, dtype in SCHEMA.items() if dtype.is_nested()]
_STORED = {name: pl.String if name in _LISTS else dtype for name, dtype in SCHEMA.items()}
_COLUMNS = ", ".join(f'"{name}"' for name in SCHEMA)
_LAYOUT = [
    "CREATE TABLE entries (id INTEGER PRIMARY KEY, {})".format(
        ", ".join(f'"{name}" {"INTEGER" if SCHEMA[name] == pl.Int64 else "TEXT"}' for name in [*SCHEMA][1:])
    ),
    *(
        f"CREATE TRIGGER no_{verb} BEFORE {verb} ON entries "
        "BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END"
        for verb in ("update", "delete")
    ),
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
]


def in_force(entries: pl.DataFrame) -> pl.DataFrame:
    """The decisions that have not been undone."""
    return entries.filter(pl.col("undoes").is_null(), ~pl.col("id").is_in(pl.col("undoes").implode()))


def not_overruled(entries: pl.DataFrame) -> pl.DataFrame:
    """Of those in force. An overruled decision stays so when the later one lapses. Approvals add up."""
    entry, is_approval = pl.col("id"), pl.col("decision") == "approved"

    def stands(*same_row: str) -> pl.Expr:
        last_error = pl.when(is_approval).then(0).otherwise(entry).max().over(same_row)
        return (entry == entry.max().over(same_row)) | (is_approval & (entry > last_error))

    return in_force(entries).filter(
        stands("content", "copy"), pl.col("key").is_null() | stands("key", "findings")
    )


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._writing: sqlite3.Connection | None = None

    def read(self, after: int = 0) -> pl.DataFrame:
        """The entries after this id, oldest first."""
        if self._writing:
            return self._entries(self._writing, after)
        if not self.path.exists():
            return SCHEMA.to_frame()
        with self._transaction("DEFERRED") as connection:
            return self._entries(connection, after) if self._is_laid_out(connection) else SCHEMA.to_frame()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Other writers wait, so what is read inside stays the latest. All appends land, or none."""
        with self._transaction("IMMEDIATE") as connection:
            if not self._is_laid_out(connection):
                for statement in _LAYOUT:
                    connection.execute(statement)
            self._writing = connection
            try:
                yield
            finally:
                self._writing = None

    def append(self, entries: pl.DataFrame) -> int:
        """Inside `writing`. Columns that `entries` lacks are null. Returns the last id."""
        assert self._writing
        entries = pl.concat([SCHEMA.to_frame(), entries], how="diagonal_relaxed").with_columns(
            pl.struct(v=name).struct.json_encode().str.slice(len('{"v":')).str.head(-1).alias(name)
            for name in _LISTS
        )
        marks = ", ".join("?" * len(SCHEMA))
        self._writing.executemany(f"INSERT INTO entries ({_COLUMNS}) VALUES ({marks})", entries.iter_rows())
        return self._writing.execute("SELECT coalesce(max(id), 0) FROM entries").fetchone()[0]

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, _WAIT_SECONDS, isolation_level=None)) as connection:
                connection.execute(f"BEGIN {kind}")
                yield connection
                connection.execute("COMMIT")
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorname", "").startswith(
                ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")
            ):
                raise self._damaged(error) from error
            raise DataError(
                f"Cannot use the ledger {self.path}: {error}. Check that you may write to it and to its "
                "folder, and that no other program holds it."
            ) from error

    def _is_laid_out(self, connection: sqlite3.Connection) -> bool:
        """False for an empty file. Refuses one that we cannot read."""
        [owner], [version], [tables] = (
            connection.execute(query).fetchone()
            for query in (
                "PRAGMA application_id",
                "PRAGMA user_version",
                "SELECT count(*) FROM sqlite_master",
            )
        )
        if not owner and not tables:
            return False
        if owner != _APPLICATION_ID:
            raise DataError(f"{self.path} is a database, but not a ledger. Name another file as the ledger.")
        if version > FORMAT_VERSION:
            raise DataError(
                f"The ledger {self.path} was written by a newer outlier-checks (format {version}; this one "
                f"reads {FORMAT_VERSION}). Upgrade outlier-checks."
            )
        return True

    def _entries(self, connection: sqlite3.Connection, after: int) -> pl.DataFrame:
        query = f"SELECT {_COLUMNS} FROM entries WHERE id > ? ORDER BY id"
        try:
            stored = pl.DataFrame(connection.execute(query, [after]).fetchall(), _STORED, orient="row")
            return stored.with_columns(pl.col(name).str.json_decode(SCHEMA[name]) for name in _LISTS)
        except (pl.exceptions.PolarsError, TypeError) as error:
            raise self._damaged(error) from error

    def _damaged(self, error: Exception) -> DataError:
        return DataError(
            f"{self.path} is damaged or is not a ledger ({str(error).splitlines()[0][:200]}). Restore it "
            "from a copy, or move it away to start with no decisions."
        )
