"""Where each flagged row of a run stands in the ledger, as of now."""

import polars as pl

from outlier_checks.decisions.identity import judged_inputs
from outlier_checks.decisions.matching import Matches, match
from outlier_checks.store.ledger import SCHEMA, Ledger, not_overruled
from outlier_checks.store.run_reader import RunFolder

_PAIRS = pl.Schema({"row": pl.Int64, "id": pl.Int64})


class Status:
    """`latest` has the entry that counts for each decided `row`, `open` if a new finding still asks."""

    def __init__(self, folder: RunFolder, ledger: Ledger | None) -> None:
        self._folder, self._ledger = folder, ledger
        self.subjects = judged_inputs(folder.config)
        self.findings = folder.findings.select("row", "rule", "column", "value").join(
            self.subjects, on=["rule", "column"], maintain_order="left"
        )
        self._forget()

    def _forget(self) -> None:
        self.entries = SCHEMA.to_frame()
        self.pairs = _PAIRS.to_frame()  # each row with every decision that was ever made on it
        self.latest = SCHEMA.to_frame().with_columns(open=False).clear()

    @property
    def version(self) -> int:
        """The id of the last entry."""
        return self.entries["id"][-1] if len(self.entries) else 0

    @property
    def settled(self) -> pl.DataFrame:
        return self.latest.filter(~pl.col("open"))

    def refresh(self) -> None:
        """Take in new entries, whoever wrote them. Only the rows that they touch are matched again."""
        if self._ledger is None:
            return
        new = self._ledger.read(after=self.version - 1)
        if new.head(1).equals(self.entries.tail(1)):
            new = new.slice(1)
        elif len(self.entries):  # another file has taken its place
            self._forget()
            new = self._ledger.read()
        if new.is_empty():
            return
        found = self._match(new.filter(pl.col("undoes").is_null())).pairs
        entries, pairs = pl.concat([self.entries, new]), pl.concat([self.pairs, found])
        touched = pl.concat([found["row"], pairs.filter(pl.col("id").is_in(new["undoes"].implode()))["row"]])
        is_touched = pl.col("row").is_in(touched.implode())
        matches = self._match(not_overruled(entries).join(pairs.filter(is_touched), on="id", how="semi"))
        warning = [name for name, rule in self._folder.config.rules.items() if rule.action == "warn"]
        asking = self.findings.filter(is_touched, ~pl.col("rule").is_in(warning)).join(
            matches.covered, on=["row", "rule", "inputs"], how="anti"
        )
        is_open = pl.col("row").is_in(asking["row"].implode()) & (pl.col("decision") != "rejected")
        latest = matches.latest.filter(is_touched).select(*SCHEMA, open=is_open)
        self.latest = pl.concat([self.latest.filter(~is_touched), latest]).sort("row")
        self.entries, self.pairs = entries, pairs

    def _match(self, decisions: pl.DataFrame) -> Matches:
        folder = self._folder
        return match(folder.identified, decisions, self.subjects, lambda: folder.repeated_keys)

    def history(self, rows: pl.Series) -> pl.DataFrame:
        """Every entry about these rows, oldest first, with `row` as this run counts."""
        pairs, entries = self.pairs.filter(pl.col("row").is_in(rows.implode())), self.entries.drop("row")
        undoing = entries.join(pairs, left_on="undoes", right_on="id")
        return pl.concat([entries.join(pairs, on="id"), undoing]).sort("id")
