"""What the ledger says now about each flagged row of one run."""

import numpy as np
import polars as pl

from outlier_checks.decisions.entries import SCHEMA, shares_identity
from outlier_checks.decisions.identity import rule_dependencies, with_dependencies
from outlier_checks.decisions.matching import match
from outlier_checks.store.ledger import Ledger
from outlier_checks.store.run_reader import RunFolder

_MAX_READ_IN_FULL = 1000  # after more new entries than this, the index is quicker


class Status:
    """The decisions on one run's flagged rows. Call `refresh` first. `row` is a position in this run.

    latest    the decision that counts for each `row`; `open` if a finding that came later is undecided
    releases  the release entries in force
    pairs     each `row` with the `id` of every entry that fits it
    """

    def __init__(self, folder: RunFolder, ledger: Ledger | None) -> None:
        self._folder, self._ledger = folder, ledger
        self._dependencies = rule_dependencies(folder.config)
        findings = folder.findings.filter(np.isin(folder.findings["row"].to_numpy(), folder.flagged))
        self.findings = with_dependencies(findings, self._dependencies)
        self._forget()

    def _forget(self) -> None:
        self._entries = self._last = SCHEMA.to_frame()
        self.pairs = self._entries.select("row", "id")
        self.latest = self._entries.with_columns(open=False).clear()
        self.releases = self._entries.with_columns(is_identical=False).clear()

    @property
    def version(self) -> int:
        """The id of the ledger's last entry."""
        return self._last["id"][0] if len(self._last) else 0

    @property
    def settled(self) -> pl.DataFrame:
        return self.latest.filter(~pl.col("open"))

    def refresh(self) -> None:
        """Take in new entries, whoever wrote them. Only the rows that they concern are matched again."""
        if (ledger := self._ledger) is None:
            return
        with ledger.reading():
            version = ledger.version()
            is_near = self.version and 0 <= version - self.version <= _MAX_READ_IN_FULL
            new = ledger.read(after=self.version - 1) if is_near else SCHEMA.to_frame()
            if is_near and new.head(1).equals(self._last):
                self._last, new = new.tail(1), new.slice(1)
            else:  # the first time, after many entries, or another ledger has taken this one's place
                self._forget()
                if version:
                    new = ledger.entries_about(self._folder.identified.rows)
                    self._last = ledger.read(after=version - 1)
        if len(new):
            try:
                self._add(new)
            except BaseException:
                self._forget()
                raise

    def _add(self, new: pl.DataFrame) -> None:
        folder, entries = self._folder, pl.concat([self._entries, new])
        undone = entries.filter(pl.col("id").is_in(new["undoes"].implode()))
        restored = entries.filter(pl.col("id").is_in(undone["undoes"].implode()))
        rows = folder.identified.rows.filter(shares_identity(pl.concat([new, undone, restored])))
        self._entries = entries
        if rows.is_empty():
            return
        entries = entries.filter(shares_identity(rows) | pl.col("undoes").is_not_null())
        identified = folder.identified.only(rows["row"])
        matches = match(identified, entries, self._dependencies, self.findings, lambda: folder.repeated_keys)
        is_changed = pl.col("row").is_in(rows["row"].implode())
        warning = [name for name, rule in folder.config.rules.items() if rule.action == "warn"]
        undecided = self.findings.filter(
            is_changed, ~pl.col("rule").is_in(warning), pl.col("decision").ne_missing("allowed")
        ).join(matches.covered, on=["row", "rule", "inputs"], how="anti")
        is_open = pl.col("row").is_in(undecided["row"].implode()) & (pl.col("decision") != "rejected")

        def updated(old: pl.DataFrame, now: pl.DataFrame) -> pl.DataFrame:
            return pl.concat([old.filter(~is_changed), now.select(old.columns)]).sort("row", "id")

        self.latest = updated(self.latest, matches.latest.with_columns(open=is_open))
        self.releases = updated(self.releases, matches.releases)
        self.pairs = updated(self.pairs, matches.pairs)

    def history(self, rows: pl.Series | None = None) -> pl.DataFrame:
        """Every entry about these rows, or about any row, oldest first."""
        pairs = self.pairs if rows is None else self.pairs.filter(pl.col("row").is_in(rows.implode()))
        entries = self._entries.drop("row")
        undoing = entries.join(pairs, left_on="undoes", right_on="id")
        restoring = entries.join(undoing.select("row", undoes="id"), on="undoes")
        return pl.concat([entries.join(pairs, on="id"), undoing, restoring]).sort("id")
