"""The Python API for reviewing one run. The command line and the review page use it too."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints
from outlier_checks.common.errors import ConfigError, DataError
from outlier_checks.common.rounding import counted
from outlier_checks.decisions.corrections import Change
from outlier_checks.decisions.entries import DECISIONS, SCHEMA, in_force
from outlier_checks.review import entries as build
from outlier_checks.review.explain import explain_rows
from outlier_checks.review.lookup import flagged_rows_with, listed, rows_with
from outlier_checks.review.release import Released, is_reversed, release_in_folder
from outlier_checks.review.status import Status
from outlier_checks.store.ledger import Ledger, required
from outlier_checks.store.manifest import check_outside
from outlier_checks.store.run_folder import StoredRun
from outlier_checks.store.run_reader import RunFolder, ledger_of

Rows = int | Iterable[int] | None
Decision = Literal["approve", "reject", "correct"]
PAST_TENSE = {"approve": "approved", "reject": "rejected", "correct": "corrected"}
MAX_EXPLAINED = 20


class DecisionConflict(DataError):
    """Someone else decided on some of the rows after the reviewer last saw them.

    `rows` has the last entry on each of them. To overrule those, decide again with `version` as `seen`.
    """

    def __init__(self, rows: list[dict[str, Any]], version: int) -> None:
        self.rows, self.version = rows, version
        first, others = rows[0], f" and on {counted(len(rows) - 1, 'other row')}" if len(rows) > 1 else ""
        name = f"row {first['row']}" if first["key"] is None else f"the row with key {first['key']}"
        super().__init__(
            f"{first['by']} has just decided on {name} ({first['decision']}){others}, so yours was not "
            "recorded. Decide again to overrule it."
        )


@dataclass(frozen=True)
class Decided:
    decision: str  # approved, rejected, corrected, undone or noted
    rows: list[int]
    notes: list[str]
    version: int  # of the ledger, with this decision in it
    changes: Sequence[Change] = ()  # as they were understood

    def __str__(self) -> str:
        verbs = {"undone": "Undid the decision on", "noted": "Added the note to"}
        rows = f"row {self.rows[0]}" if len(self.rows) == 1 else f"{len(self.rows):,} rows"
        changes = f": {', '.join(map(str, self.changes))}" if self.changes else ""
        return " ".join(
            [f"{verbs.get(self.decision, self.decision.capitalize())} {rows}{changes}.", *self.notes]
        )


@dataclass(frozen=True)
class Draft:
    """What a reviewer wants recorded about some rows of one run."""

    review: "Review"
    rows: Ints
    entries: Callable[[list[str]], pl.DataFrame]  # called once the ledger is locked; it may add notes
    changes: Sequence[Change] = ()


def record(
    drafts: Sequence[Draft], decision: str, by: str | None, note: str | None, seen: int | None
) -> Decided:
    """Write all the drafts, or none. `seen` is the version of the ledger that the reviewer was shown."""
    signature, notes = build.signature(by, note), list[str]()
    if not drafts:
        raise ConfigError("Say which rows, either by position (row) or by key.")
    [ledger] = {draft.review.prepared_ledger() for draft in drafts}
    with ledger.writing():
        conflicts = [each for draft in drafts for each in draft.review.conflicts(draft.rows, seen)]
        if conflicts:
            raise DecisionConflict(conflicts, ledger.version())
        entries = pl.concat(
            [SCHEMA.to_frame(), *(draft.entries(notes) for draft in drafts)], how="diagonal_relaxed"
        )
        once = pl.col("undoes").is_null() | pl.col("undoes").is_first_distinct()  # runs can share a row
        version = ledger.append(build.signed(entries.filter(once), decision, signature))
    rows = []
    for draft in drafts:
        changed = np.unique(entries.filter(run_id=draft.review.folder.run_id)["row"].to_numpy())
        rows += changed.tolist()
        notes += draft.review.consequences(changed) if decision != "noted" and len(changed) else []
    return Decided(decision, rows, list(dict.fromkeys(notes)), version, drafts[0].changes)


def is_too_many_removed(failure: str) -> bool:
    """Whether a failure in summary.json is about how many rows were removed, which can be accepted."""
    return "max_removed" in failure or "held segments" in failure


class Review:
    """One run's folder. `row` is one position or several; `key` is one key, or a list of keys."""

    def __init__(self, run: StoredRun, ledger: Ledger | None = None) -> None:
        """`ledger` replaces the one that the run used."""
        self.folder, self._given_ledger = RunFolder(run), ledger
        self.ledger = ledger or (Ledger(place) if (place := ledger_of(run.summary)) else None)
        if self.ledger and isinstance(self.ledger.location, Path) and isinstance(run.location, Path):
            check_outside(self.ledger.location, run.location)
        self.status = Status(self.folder, self.ledger)

    def explain(self, row: Rows = None, *, key: Any = None) -> str:
        """What every rule made of a row, flagged or not, and what reviewers decided."""
        rows = self._positions(row, key) if key is None or row is not None else rows_with(self.folder, key)
        remarks = []
        try:
            self.status.refresh()
        except ConfigError as error:  # the rules' part needs no ledger
            remarks.append(f"Decisions are not shown. {error}")
        texts = explain_rows(self.folder, self.status, rows if key is None else rows[:MAX_EXPLAINED])
        if len(texts) < len(rows):
            texts.append(f"And {len(rows) - len(texts):,} more rows with that key.")
        return "\n\n".join(texts + remarks)

    def decide(
        self,
        decision: Decision,
        row: Rows = None,
        *,
        key: Any = None,
        values: Mapping[str, Any] | None = None,
        row_values: Mapping[int, Mapping[str, Any]] | None = None,
        by: str | None = None,
        note: str | None = None,
        seen: int | None = None,
    ) -> Decided:
        """Record a decision on flagged rows. A correction takes `values` by column, or `row_values` by row.

        With `seen`, the `status.version` that the reviewer was shown, rows that have been decided since are
        refused, and the values are the whole correction rather than an addition to an earlier one.
        """
        draft = self.draft_decision(decision, self._flagged(row, key), values, row_values, seen is None)
        return record([draft], PAST_TENSE[decision], by, note, seen)

    def undo(
        self,
        row: Rows = None,
        *,
        key: Any = None,
        last: bool = False,
        by: str | None = None,
        note: str | None = None,
        seen: int | None = None,
    ) -> Decided:
        """Make rows undecided again. With `last`, only the last decision goes, and the one before holds."""
        return record([self.draft_undo(self._flagged(row, key), last)], "undone", by, note, seen)

    def add_note(self, row: Rows, note: str, *, by: str | None = None) -> Decided:
        """Add a note to flagged rows, decided or not."""
        return record([self.draft_note(row, note)], "noted", by, note, None)

    def accept(self, *, by: str | None = None, note: str | None = None) -> str:
        """Record that this batch's incidents are real, so that its rerun and the next batch like it pass."""
        summary, ledger = self.folder.summary, required(self.ledger)
        incidents = [each for each in summary.get("incidents", []) if each["action"] != "accepted"]
        removed = [text for text in summary["failures"] if is_too_many_removed(text)]
        if not summary["rows"]["input"]:
            raise DataError(
                "An empty batch cannot be accepted. If this feed can be empty, add "
                "'batches: {checks: {rows: {min: 0}}}' to the rules."
            )
        if not incidents and not removed:
            advice = "" if summary["passed"] else " It failed on its rows: decide on them, and check again."
            raise DataError(f"The run {self.folder.run} has no incident to accept.{advice}")
        if "batch" not in summary:
            raise DataError(
                f"An earlier version wrote {self.folder.run}. Run the check again, then accept it."
            )
        kept = {name: summary[name] for name in ("batch", "incidents", "rows", "baseline", "run_id")}
        signature = build.signature(by, note)
        with ledger.writing():
            self.folder.run.check_current()
            if earlier := self.acceptance:
                return f"This run was already accepted by {earlier['by']} on {earlier['time'][:10]}."
            ledger.add_record("acceptance", kept | signature)
        lines = ["Accepted as real:", *(f"  {each['check']}: {each['reason']}" for each in incidents)]
        lines += [f"  {text}" for text in removed]
        if self.folder.outcomes.failures:
            lines.append("Rows that a rule with action fail has flagged still need a decision.")
        if not summary["passed"] or any(each["action"] == "quarantine" for each in incidents):
            lines.append("Run the check again to get its rows.")
        return "\n".join(lines)

    @property
    def acceptance(self) -> dict[str, Any] | None:
        """The ledger's record, if this run was accepted."""
        records = self.ledger.records("acceptance") if self.ledger else []
        return next((each for each in records if each["run_id"] == self.folder.run_id), None)

    def release(self, *, by: str | None = None) -> Released:
        """Write the approved and corrected rows that this run set aside to released.EXT in its folder."""
        return release_in_folder(self.folder, self.status, self.ledger, by)

    @property
    def decisions(self) -> pl.DataFrame:
        """For each flagged row that is decided: `row`, `decision`, `by`, `note`, `time` and `changes`."""
        self.status.refresh()
        return self.status.settled.select(
            "row", "decision", pl.col("name").alias("by"), "note", "time", "changes"
        )

    def reopened(self) -> "Review":
        """The run that is in the folder now."""
        return Review(StoredRun.open(self.folder.run.location), self._given_ledger)

    def __repr__(self) -> str:
        return f"<Review of {self.folder.run}: {len(self.folder.flagged):,} flagged rows>"

    def draft_decision(
        self,
        decision: Decision,
        row: Rows,
        values: Mapping[str, Any] | None,
        row_values: Mapping[int, Mapping[str, Any]] | None,
        adds_to_earlier: bool,
    ) -> Draft:
        if decision not in PAST_TENSE:
            raise ConfigError(f"{decision!r:.40} is not a decision. Use approve, reject or correct.")
        folder, status, rows = self.folder, self.status, self._flagged(row, None)
        changes = build.read_changes(folder, rows, values or {}, row_values or {})
        if changes["row"].n_unique() != (len(rows) if decision == "correct" else 0):
            raise ConfigError("A correction needs new values, and the other decisions take none.")

        def entries(notes: list[str]) -> pl.DataFrame:
            if changes.is_empty():
                return build.row_entries(folder, status, rows)
            all_changes = build.with_earlier_changes(folder, status, changes) if adds_to_earlier else changes
            corrected = build.row_entries(folder, status, rows, all_changes)
            notes += build.still_flagged(folder, status, corrected.with_columns(decision=pl.lit("corrected")))
            return corrected

        shown = [] if row_values else changes.drop("row").unique(maintain_order=True).rows()
        return Draft(self, rows, entries, [Change(*each) for each in shown])

    def draft_undo(self, row: Rows, last: bool) -> Draft:
        rows = self._flagged(row, None)

        def entries(notes: list[str]) -> pl.DataFrame:
            decisions = in_force(self.status.history(pl.Series(rows)))
            if decisions.is_empty():
                raise DataError(f"There is no decision on {listed(rows)} to undo.")
            if last:
                decisions = decisions.unique("row", keep="last", maintain_order=True)
            return decisions.select("row", undoes="id", run_id=pl.lit(self.folder.run_id))

        self.prepared_ledger()
        entries([])  # fails before a mistake can create the ledger
        return Draft(self, rows, entries)

    def draft_note(self, row: Rows, note: str) -> Draft:
        if not note.strip():
            raise ConfigError("The note is empty. Write something first.")
        rows = self._flagged(row, None)
        return Draft(self, rows, lambda notes: build.row_entries(self.folder, self.status, rows))

    def prepared_ledger(self) -> Ledger:
        """The ledger, after the slow reads that a decision needs, so that they do not hold its lock."""
        ledger = required(self.ledger)
        _ = self.folder.identified, self.folder.repeated_keys
        self.status.refresh()
        return ledger

    def conflicts(self, rows: Ints, seen: int | None) -> list[dict[str, Any]]:
        """The last decision or undo on each of these rows, if it came after version `seen` of the ledger."""
        self.folder.run.check_current()
        self.status.refresh()
        if seen is None or seen >= self.status.version:
            return []
        later = self.status.history(pl.Series(rows)).filter(
            pl.col("id") > seen, pl.col("decision").is_in([*DECISIONS, "undone"])
        )
        keys = self.folder.findings.select("row", "key").unique("row")
        last = later.unique("row", keep="last").select(
            "row", "decision", "note", "time", by="name", run_id=pl.lit(self.folder.run_id)
        )
        return last.join(keys, on="row").sort("row").to_dicts()

    def consequences(self, rows: Ints) -> list[str]:
        """What the reviewer should know after deciding on these rows."""
        folder, notes = self.folder, []
        if len(releases := self.status.releases.filter(pl.col("row").is_in(pl.Series(rows).implode()))):
            self.status.refresh()
            now = self.status.latest.select("row", decision_now="decision", changes_now="changes")
            if len(releases := releases.join(now, on="row", how="left").filter(is_reversed()).sort("row")):
                notes.append(
                    f"Warning: this reverses the release of {listed(releases['row'].unique().to_numpy())} in "
                    f"{releases['note'][0]}. The next release --new lists it as a retraction."
                )
        released = f"released.{folder.summary['extension']}"
        if not folder.summary["passed"]:
            notes.append("The run failed, so this takes effect in its rerun.")
        elif passed := folder.outcome_names(rows).count("clean"):
            which = "It is" if len(rows) == 1 else f"{passed:,} of them are"
            notes.append(f"{which} in the clean file already, which changes with the next check.")
        elif folder.run.file(released).exists():
            notes.append(f"Release again to update {released}.")
        return notes

    def _positions(self, row: Rows, key: Any) -> Ints:
        if (row is None) == (key is None):
            raise ConfigError("Say which rows, either by position (row) or by key.")
        rows = list(row) if isinstance(row, Iterable) else [row]
        for kind in set(map(type, rows)):
            if kind is bool or not issubclass(kind, Integral):
                raise ConfigError(f"A row is a position from 0, not a {kind.__name__}. For a key, use key.")
        for extreme in (min(rows), max(rows)) if rows else ():  # type: ignore[type-var]
            if not 0 <= extreme < self.folder.size:  # type: ignore[operator]
                raise DataError(
                    f"There is no row {extreme}: the run has {self.folder.size:,} rows, counted from 0."
                )
        return np.unique(np.array(rows, np.intp))

    def _flagged(self, row: Rows, key: Any) -> Ints:
        by_key = row is None and key is not None
        rows = flagged_rows_with(self.folder, key) if by_key else self._positions(row, key)
        if len(others := np.setdiff1d(rows, self.folder.flagged)):
            if others[0] in self.folder.findings["row"]:
                raise DataError(
                    f"A Spark run keeps only the rows that it set aside, and not {listed(others)}."
                )
            raise DataError(
                f"No rule flagged {listed(others)}, so there is nothing to decide. Rows count from 0."
            )
        return rows
