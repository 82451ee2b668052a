"""The schema of the ledger's entries, and the watch lists that index them.

Identifying a row means hashing all its cells, which is slow. So the ledger also lists the keys and flagged
values of decided rows, and a run identifies only the rows that have a value in one of these watch lists.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

import polars as pl

DECISIONS = ("approved", "rejected", "corrected")
RELEASED = "released"  # by `release --new`
RELEASED_IN_FOLDER = "released in the run folder"  # to released.EXT, which a rerun removes
RELEASES = (RELEASED, RELEASED_IN_FOLDER)


def _records(*texts: str, **others: pl.DataType) -> pl.List:
    return pl.List(pl.Struct(dict.fromkeys(texts, pl.String) | others))


SCHEMA = pl.Schema(
    {  # type: ignore[arg-type]
        "id": pl.Int64,
        "time": pl.String,
        "name": pl.String,
        "note": pl.String,  # for a release, the file
        "decision": pl.String,  # one of DECISIONS or RELEASES; or noted, undone or retracted
        "undoes": pl.Int64,
        "run_id": pl.String,
        "row": pl.Int64,  # in that run
        "key": pl.String,  # null unless it named that one row; this and the next three as in IdentifiedRows
        "content": pl.String,
        "literal": pl.String,
        "copy": pl.Int64,
        "findings": _records("rule", "inputs", "context", "column", value=pl.Float64()),
        "seen": _records("column", "value"),  # the cells behind the findings, and the corrected ones
        "changes": _records("column", "kind", "value"),
        # Format 2 added these, and `context` above.
        "others": pl.List(pl.Int64),  # with a key: hashes of the cells that were neither judged nor corrected
        "notation": _records("column", "value"),
        "about": pl.Int64,  # for a release, its decision; for a later decision on that row, the release
        "release": pl.Int64,  # the record of the release that wrote this entry
        "place": pl.Int64,  # the row's position in the released file
        "input": pl.String,  # for a release, the digest of the run's input
    }
)
IDENTITY = ("content", "literal", "key")

KEYS, RELEASED_KEYS = "keys", "released keys"  # watch lists
_LONGEST_WATCHED = 200


def in_force(entries: pl.DataFrame, kinds: tuple[str, ...] = DECISIONS) -> pl.DataFrame:
    """The entries of these kinds that are not undone. An undo can itself be undone, once."""
    undos = entries.filter(pl.col("undoes").is_not_null())
    undone = undos.filter(~pl.col("id").is_in(undos["undoes"].implode()))["undoes"]
    return entries.filter(pl.col("decision").is_in(kinds), ~pl.col("id").is_in(undone.implode()))


def watch_list(among: str, column: str) -> str:
    """The name of a list of values to look for in a column, among `flagged` rows, `all` rows or `words`."""
    return f"{among}: {column}"


def _comparable(values: pl.Series) -> pl.Series:
    """Values as the watch lists hold them. The last digits of a float differ between file formats."""
    if values.dtype == pl.String:
        return values.str.head(_LONGEST_WATCHED).str.replace_all("\0", "", literal=True)
    return values.cast(pl.Float32)


def values_to_watch(entries: pl.DataFrame) -> dict[str, pl.Series]:
    """The values that mark a row as worth identifying, by watch list.

    An approval matters only while its row is flagged. A row that was rejected, corrected or released must
    also be found after a refit lets it pass.
    """
    entries = entries.filter(pl.col("decision").is_in([*DECISIONS, *RELEASES]))
    findings = entries.select("id", "decision", "findings").explode("findings").unnest("findings")
    errors = findings.filter(pl.col("decision") != "approved")
    seen = entries.select("id", "seen").explode("seen").unnest("seen")
    words = seen.join(errors.filter(pl.col("value").is_null()), on=["id", "column"], how="semi")
    lists = {KEYS: entries["key"], RELEASED_KEYS: entries.filter(pl.col("decision").is_in(RELEASES))["key"]}
    for among, values in {"flagged": findings, "all": errors, "words": words}.items():
        for (column,), part in values.select("column", "value").drop_nulls().group_by("column"):
            lists[watch_list(among, column)] = part["value"]
    return {name: _comparable(each).drop_nulls().unique() for name, each in lists.items() if each.count()}


class EntryLookup(Protocol):
    """What a run needs from a ledger."""

    def reading(self) -> AbstractContextManager[None]:
        """The look-ups inside may share a connection."""

    def watch_lists(self) -> set[str]:
        """The names of the lists that hold any value."""

    def watched(self, name: str, values: pl.Series) -> pl.Series:
        """The values of one watch list that are in `values`. It may return others of the list too."""

    def entries_about(self, rows: pl.DataFrame) -> pl.DataFrame:
        """At least the entries that share a part of IDENTITY with a row, and their undos."""


class EntriesInMemory:
    """An `EntryLookup` that can be pickled, for workers that cannot reach the ledger."""

    def __init__(self, entries: pl.DataFrame) -> None:
        self._entries, self._lists = entries, values_to_watch(entries)

    def reading(self) -> AbstractContextManager[None]:
        return nullcontext()

    def watch_lists(self) -> set[str]:
        return set(self._lists)

    def watched(self, name: str, values: pl.Series) -> pl.Series:
        return self._lists[name]

    def entries_about(self, rows: pl.DataFrame) -> pl.DataFrame:
        return self._entries.filter(shares_identity(rows) | pl.col("undoes").is_not_null())


def is_watched(lookup: EntryLookup, name: str, values: pl.Series) -> pl.Series:
    """Which of the values are in this watch list."""
    values = _comparable(values)
    return values.is_in(lookup.watched(name, values).implode()).fill_null(False)


def shares_identity(others: pl.DataFrame) -> pl.Expr:
    """Whether a row or an entry has the digest or the key of one of `others`."""
    tests = (pl.col(name).is_in(others[name].drop_nulls().implode()) for name in IDENTITY)
    return pl.any_horizontal(tests).fill_null(False)
