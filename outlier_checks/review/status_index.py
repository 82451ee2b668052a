"""The status of every flagged row in many runs, found with a few joins instead of by opening each run."""

from collections.abc import Callable, Mapping
from contextlib import suppress

import numpy as np
import polars as pl

from outlier_checks.common.errors import DataError
from outlier_checks.decisions.entries import DECISIONS, SCHEMA, in_force, is_watched, watch_list
from outlier_checks.engine.outcomes import HOLDING_ACTIONS
from outlier_checks.io.file_chunk import repeat_each
from outlier_checks.io.remote import concurrently
from outlier_checks.review.session import Review
from outlier_checks.store.ledger import Ledger
from outlier_checks.store.run_folder import StoredRun
from outlier_checks.store.run_reader import read_kept_rows

_ROW = ["run_id", "row"]
_ROWS_IN_A_RUN = 1 << 40
_SAME_CELLS = ["content", "copy"]
_IDENTITY = [*_ROW, *_SAME_CELLS, "key"]
_ENTRY_COLUMNS = ["id", "decision", "undoes", *_IDENTITY, "name", "note", "time"]


class StatusIndex:
    """Joins rows with the entries that have all their cells. A run's `Status` decides the other cases."""

    def __init__(self, ledger: Ledger | None, review: Callable[[str], Review]) -> None:
        self._ledger, self._review = ledger, review
        self._entries: pl.DataFrame | None = None
        self._identified = SCHEMA.to_frame().select(_IDENTITY)

    def set_runs(self, runs: Mapping[str, StoredRun], findings: pl.DataFrame) -> None:
        """The runs by `run_id`, and the findings of them all."""
        self._runs = runs
        self._findings = self._numbered(
            findings.select(*_ROW, "key", "column", "value", "action", "decision")
        )
        self._identified = self._identified.filter(pl.col("run_id").is_in(list(runs)))
        self._statuses: pl.DataFrame | None = None

    def _numbered(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Adds `at`, one number for `run_id` and `row` that is quicker to join on. Null for other runs."""
        run = pl.col("run_id").cast(pl.Enum(list(self._runs)), strict=False).to_physical().cast(pl.Int64)
        return rows.with_columns(at=run * _ROWS_IN_A_RUN + pl.col("row"))

    @property
    def entries(self) -> pl.DataFrame:
        """The whole ledger, without the columns that are slow to read. Ids count from 1, with no gaps."""
        if self._entries is None:
            self._entries = self._read(0)
        return self._entries

    def read_ledger(self) -> bool:
        """Take in new entries. Returns whether there were any."""
        if (before := self._entries) is None:
            return len(self.entries) > 0
        new = self._read(len(before) - 1)
        if new.equals(before.tail(1)):
            return False
        is_same_ledger = new.head(1).equals(before.tail(1))
        self._entries = pl.concat([before, new.slice(1)]) if is_same_ledger else None
        self._statuses = None
        return True

    def _read(self, after: int) -> pl.DataFrame:
        return self._ledger.read(after, _ENTRY_COLUMNS) if self._ledger else SCHEMA.to_frame()[_ENTRY_COLUMNS]

    @property
    def statuses(self) -> pl.DataFrame:
        if self._statuses is None:
            action, decision = pl.col("action"), pl.col("decision")
            rows = self._findings.group_by("at", maintain_order=True).agg(
                pl.col(_ROW).first(),
                is_held=action.is_in(HOLDING_ACTIONS).any(),
                is_dropped=(action == "drop").any(),
                is_open=(decision.is_null() & (action != "warn")).any(),
                is_allowed=(decision == "allowed").any(),
            )
            outcome = (
                pl.when("is_held").then(pl.lit("quarantined")).when("is_dropped").then(pl.lit("dropped"))
            )
            allowed = pl.when(pl.col("is_allowed") & ~pl.col("is_open")).then(pl.lit("allowed"))
            rows = rows.join(self._from_ledger(rows), on="at", how="left", maintain_order="left")
            rows = rows.with_columns(
                pl.coalesce(decision, allowed), outcome=outcome.otherwise(pl.lit("clean"))
            )
            self._statuses = rows.select(*_ROW, "outcome", "decision", "by", "note", "id")
        return self._statuses

    def _from_ledger(self, rows: pl.DataFrame) -> pl.DataFrame:
        entries = self._numbered(self.entries)
        decisions, identities = in_force(entries), self._identities(entries)
        about = identities.select("at", *_SAME_CELLS).join(entries.rename({"at": "made_at"}), on=_SAME_CELLS)
        about = about.select("at", "made_at", "id", "decision", "name", "note", "time")
        undos = about.select("at", undoes="id").join(entries.select("id", "undoes", "decision"), on="undoes")
        latest = _last_of_each_row(about.filter(pl.col("id").is_in(decisions["id"].implode())))
        # An earlier decision that the run did not apply to a row does not settle it now either.
        times = pl.Series([run.summary["time"] for run in self._runs.values()], dtype=pl.String)
        latest = latest.filter(
            pl.col("made_at").eq_missing(pl.col("at"))
            | (pl.col("decision") == "rejected")
            | ~pl.col("at").is_in(rows.filter("is_open")["at"].implode())
            | (pl.col("time") >= pl.lit(times).gather(pl.col("at") // _ROWS_IN_A_RUN))
        )
        found = _summarised(latest, pl.concat([about, undos], how="diagonal"))

        by_key = identities.select("run_id", "key", now="content").join(
            decisions.select("key", "content"), on="key"
        )
        for run_id in by_key.filter(pl.col("content") != pl.col("now"))["run_id"].unique():
            with suppress(DataError):  # a damaged run shows its error when it is opened
                (status := self._review(run_id).status).refresh()
                exact = (
                    self._numbered(each.with_columns(run_id=pl.lit(run_id)))
                    for each in (status.settled, status.history())
                )
                found = found.join(rows.filter(run_id=run_id), on="at", how="anti")
                found = pl.concat([found, _summarised(*exact)])
        return found

    def _identities(self, entries: pl.DataFrame) -> pl.DataFrame:
        """The identity of each flagged row that may have entries.

        A row that was decided in its own run has it in its entry. Other rows are identified only if they have
        a value, and perhaps a key, that was decided on.
        """
        entries = entries.drop_nulls("content")
        own = entries.drop_nulls("at").select(*_IDENTITY, "at")
        if self._ledger is None or entries.is_empty():
            return own
        known = pl.concat([own["at"], self._numbered(self._identified)["at"]])
        others, wanted = self._findings.filter(~pl.col("at").is_in(known.implode())), []
        with self._ledger.reading():
            candidates = others.filter(_may_have_key(others["key"], entries["key"]))
            for (column,), part in candidates.group_by("column"):
                is_decided = is_watched(self._ledger, watch_list("flagged", column), part["value"])
                wanted.append(part.filter(is_decided | ~part["value"].is_finite().fill_null(False)))
        if any(map(len, wanted)):
            # With the run's other rows of the same value, since identical rows are numbered together.
            same = ["run_id", "column", "value"]
            self._identify(self._findings.join(pl.concat(wanted), on=same, how="semi", nulls_equal=True))
        return pl.concat([own, self._numbered(self._identified)]).filter(pl.col("at").is_first_distinct())

    def _identify(self, wanted: pl.DataFrame) -> None:
        """Runs with the same columns and settings are identified together: each call has a fixed cost."""
        rows_of = dict(wanted.group_by("run_id").agg(pl.col("row").unique().sort()).iter_rows())
        run_ids = list(rows_of)

        def read(run_id: str) -> tuple[np.ndarray, pl.DataFrame] | None:
            with suppress(DataError):
                if "review" not in self._runs[run_id].summary:  # Spark wrote it
                    folder = self._review(run_id).folder
                    rows = np.intersect1d(rows_of[run_id], folder.flagged)
                    return rows, folder.cells(rows)
                (kept, cells), rows = read_kept_rows(self._runs[run_id]), np.array(rows_of[run_id])
                return rows, cells[np.searchsorted(kept, rows)]
            return None

        alike: dict[str, list[tuple[str, np.ndarray, pl.DataFrame]]] = {}
        for run_id, found in zip(run_ids, concurrently(read, run_ids), strict=True):
            if found:
                rules, manifest = (self._runs[run_id].summary.get(name, {}) for name in ("rules", "review"))
                settings = (
                    rules.get("key"),
                    rules.get("read"),
                    list(rules["rules"]),
                    manifest.get("decimal_hint"),
                )
                alike.setdefault(repr((found[1].schema, settings)), []).append((run_id, *found))
        for runs in alike.values():
            owners, rows, cells = zip(*runs, strict=True)
            with suppress(DataError):
                identifier = self._review(owners[0]).folder.identifier
                identified = identifier.identify(
                    pl.Series(np.concatenate(rows)), pl.concat(cells, rechunk=True)
                )
                owner = repeat_each(pl.Series(owners), [len(each) for each in rows])
                copies = pl.int_range(pl.len()).over("run_id", "exact")
                new = identified.rows.with_columns(run_id=owner).with_columns(copy=copies)
                self._identified = pl.concat([self._identified, new.select(_IDENTITY)])


def _may_have_key(shown: pl.Series, decided: pl.Series) -> pl.Series:
    """False for the keys, as findings show them, that cannot be among the keys of the entries.

    Only a part that is a plain code tells, since times and quotes are written differently in the two.
    """
    code = shown.str.extract(r"(?:^|, )(\d+|[[:alpha:]][[:alnum:]_-]*)(?:$|, )")
    if decided.has_nulls() or not code.count() or decided.str.contains(", ", literal=True).any():
        return pl.repeat(True, len(shown), eager=True)
    is_date = code.str.contains(r"^(19|20)\d\d[01]\d[0-3]\d")  # such as 20240131
    return (is_date | code.is_in(decided.str.split('"').explode().implode())).fill_null(True)


def _last_of_each_row(entries: pl.DataFrame) -> pl.DataFrame:
    return entries.filter(pl.col("id") == pl.col("id").max().over("at"))


def _summarised(latest: pl.DataFrame, history: pl.DataFrame) -> pl.DataFrame:
    """`decision`, `by`, `note` and `id` of each row, given the decisions that count and all its entries."""
    last = history.filter(pl.col("decision").is_in([*DECISIONS, "undone"])).group_by("at").agg(pl.max("id"))
    notes = _last_of_each_row(history.filter(decision="noted")).select("at", added="note", added_id="id")
    decided = latest.select("at", "decision", "note", by="name", decision_id="id")
    rows = last.join(notes, on="at", how="full", coalesce=True).join(decided, on="at", how="left")
    is_older = (pl.col("added_id") < pl.col("decision_id")) & pl.col("note").is_not_null()
    note = pl.when(is_older).then("note").otherwise(pl.coalesce("added", "note"))
    return rows.select("at", "decision", "by", "id", note=note)
