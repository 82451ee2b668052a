"""The Python API of the review. The command line and the page go through it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints
from outlier_checks.common.errors import ConfigError, DataError
from outlier_checks.decisions.corrections import Change
from outlier_checks.review.entries import decision_entries, read_changes, signature
from outlier_checks.review.explain import tell
from outlier_checks.review.lookup import flagged_rows_with, listed, rows_with
from outlier_checks.review.recheck import still_flagged
from outlier_checks.review.release import Released, release
from outlier_checks.review.status import Status
from outlier_checks.store.ledger import Ledger, in_force
from outlier_checks.store.manifest import check_outside
from outlier_checks.store.run_reader import RunFolder

FileChunk = int | Iterable[int] | None
_PAST = {"approve": "approved", "reject": "rejected", "correct": "corrected"}
_MOST_TOLD = 20


class DecisionConflict(DataError):
    """Someone else decided on a row after the reviewer last saw it."""


@dataclass(frozen=True)
class Decided:
    decision: str  # approved, rejected, corrected or undone
    rows: list[int]
    notes: list[str]
    version: int  # of the ledger, with this decision in it
    changes: Sequence[Change] = ()  # as they were understood

    def __str__(self) -> str:
        done = "Undid the decision on" if self.decision == "undone" else self.decision.capitalize()
        rows = f"row {self.rows[0]}" if len(self.rows) == 1 else f"{len(self.rows):,} rows"
        changes = f": {', '.join(map(str, self.changes))}" if self.changes else ""
        return " ".join([f"{done} {rows}{changes}.", *self.notes])


class Review:
    """One run's folder. `row` is one position or several; `key` is one key, or a list of keys."""

    def __init__(self, folder: str | PathLike[str], ledger: str | PathLike[str] | None = None) -> None:
        self.folder = RunFolder(Path(folder).expanduser())
        self._given_ledger = ledger and Path(ledger).expanduser().absolute()
        named = ledger or self.folder.record["ledger"]
        self.ledger = Path(named).expanduser().absolute() if named else None
        if self.ledger:
            check_outside(self.ledger, self.folder.path)
        self._ledger = Ledger(self.ledger) if self.ledger else None
        self.standing = Status(self.folder, self._ledger)

    def explain(self, row: FileChunk = None, *, key: Any = None) -> str:
        """What every rule made of a row, flagged or not, and what reviewers decided."""
        rows = self._positions(row, key) if key is None or row is not None else rows_with(self.folder, key)
        self.standing.refresh()
        stories = tell(self.folder, self.standing, rows if key is None else rows[:_MOST_TOLD])
        if len(stories) < len(rows):
            stories.append(f"And {len(rows) - len(stories):,} more rows with that key.")
        return "\n\n".join(stories)

    def decide(
        self,
        decision: Literal["approve", "reject", "correct"],
        row: FileChunk = None,
        *,
        key: Any = None,
        values: Mapping[str, Any] | None = None,
        by: str | None = None,
        note: str | None = None,
        seen: int | None = None,
    ) -> Decided:
        """Record a decision on flagged rows. `values` has a correction's new value for each column.

        With `seen`, the `standing.version` that the reviewer was shown, a row that has been decided since
        is refused, and `values` are the whole correction rather than an addition to an earlier one.
        """
        if decision not in _PAST:
            raise ConfigError(f"{decision!r:.40} is not a decision. Use approve, reject or correct.")
        if bool(values) != (decision == "correct"):
            raise ConfigError("A correction needs new values, and the other decisions take none.")
        rows, signed = self._flagged(row, key), signature(self.folder, by, note)
        changes = read_changes(self.folder, rows, values or {})
        ledger = self.prepared_ledger()
        with ledger.writing():
            self._catch_up(rows, seen)
            entries = decision_entries(self.folder, self.standing, rows, changes, keep_earlier=seen is None)
            entries = entries.with_columns(decision=pl.lit(_PAST[decision]), **signed)
            notes = still_flagged(self.folder, self.standing, entries) if changes else []
            version = ledger.append(entries)
        notes += self._what_is_next(rows)
        return Decided(_PAST[decision], rows.tolist(), notes, version, changes)

    def undo(
        self,
        row: FileChunk = None,
        *,
        key: Any = None,
        by: str | None = None,
        note: str | None = None,
        seen: int | None = None,
    ) -> Decided:
        """Make rows undecided again. The ledger keeps both the decision and the undo."""
        rows, signed = self._flagged(row, key), signature(self.folder, by, note)
        ledger = self.prepared_ledger()
        self._undoable(rows)  # so that a mistake makes no ledger
        with ledger.writing():
            self._catch_up(rows, seen)
            undone = self._undoable(rows)
            version = ledger.append(undone.select("row", undoes="id", decision=pl.lit("undone"), **signed))
        rows = undone["row"].unique().sort().to_numpy()
        return Decided("undone", rows.tolist(), self._what_is_next(rows), version)

    def release(self) -> Released:
        """Write the approved and corrected rows that this run set aside to released.EXT in its folder."""
        self._check_ledger_place()
        self.standing.refresh()
        return release(self.folder, self.standing.settled)

    @property
    def decisions(self) -> pl.DataFrame:
        """For each flagged row that is decided: `row`, `decision`, `by`, `note`, `time` and `changes`."""
        self.standing.refresh()
        return self.standing.settled.select(
            "row", "decision", pl.col("name").alias("by"), "note", "time", "changes"
        )

    def reopened(self) -> "Review":
        """The run that is in the folder now."""
        return Review(self.folder.path, self._given_ledger)

    def __repr__(self) -> str:
        return f"<Review of {self.folder.path}: {len(self.folder.flagged):,} flagged rows>"

    def _positions(self, row: FileChunk, key: Any) -> Ints:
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

    def _flagged(self, row: FileChunk, key: Any) -> Ints:
        if row is None and key is not None:
            return flagged_rows_with(self.folder, key)
        rows = self._positions(row, key)
        if len(sound := np.setdiff1d(rows, self.folder.flagged)):
            raise DataError(
                f"No rule flagged {listed(sound)}, so there is nothing to decide. Rows count from 0."
            )
        return rows

    def prepared_ledger(self) -> Ledger:
        """With the slow reading done, so that other reviewers need not wait for it."""
        if self._ledger is None:
            raise ConfigError(
                "The rules of this run came from a mapping with no ledger. Name a file for the decisions "
                "(--ledger FILE, or ledger= in Python), and give later runs the same file as 'ledger'."
            )
        self._check_ledger_place()
        _ = self.folder.identified, self.folder.repeated_keys
        self.standing.refresh()
        return self._ledger

    def _check_ledger_place(self) -> None:
        """After a move, a new ledger at the old place would never be read."""
        has_moved = str(self.folder.path.resolve()) != self.folder.record["folder"]
        if has_moved and self.ledger and not self._given_ledger and not self.ledger.parent.is_dir():
            raise ConfigError(
                f"This run was moved, and the folder of its ledger {self.ledger} is gone. Say where the "
                "ledger is now (--ledger FILE, or ledger= in Python), or run the check again."
            )

    def _catch_up(self, rows: Ints, seen: int | None) -> None:
        self.folder.check_current()
        self.standing.refresh()
        if seen is None or seen >= self.standing.version:
            return
        for entry in self.standing.history(pl.Series(rows)).filter(pl.col("id") > seen).tail(1).to_dicts():
            raise DecisionConflict(
                f"{entry['name']} has just decided on row {entry['row']} ({entry['decision']}), so yours was "
                "not recorded. Decide again to overrule it."
            )

    def _undoable(self, rows: Ints) -> pl.DataFrame:
        standing = in_force(self.standing.history(pl.Series(rows)))
        if standing.is_empty():
            raise DataError(f"There is no decision on {listed(rows)} to undo.")
        return standing

    def _what_is_next(self, rows: Ints) -> list[str]:
        if not self.folder.summary["passed"]:
            return ["This run failed: check again to apply it."]
        if not (passed := self.folder.fates(rows).count("clean")):
            released = self.folder.path / f"released.{self.folder.summary['extension']}"
            return [f"Release again to update {released.name}."] if released.exists() else []
        which = "It is" if len(rows) == 1 else f"{passed:,} of them are"
        return [f"{which} in the clean file already, which changes with the next check."]
