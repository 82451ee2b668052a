"""Consecutive rows of a run, with everything that was found out about them."""

from dataclasses import dataclass

import polars as pl

from outlier_checks.common.arrays import Ints
from outlier_checks.engine.explain.flags import RuleResult
from outlier_checks.engine.outcomes import RowOutcomes
from outlier_checks.engine.prepare.batch import Batch
from outlier_checks.io.source import Chunk


@dataclass(frozen=True)
class ChunkResult:
    """Positions count from the piece's first row, in the table and in the verdict alike."""

    first_row: int
    table: Chunk
    outcomes: RowOutcomes
    batch: Batch  # of this piece, or of the whole run where rows cannot be judged alone
    rule_results: dict[str, RuleResult]  # of that batch
    offset: int  # of this piece in that batch

    def details(self, rule: str, column: str, rows: Ints) -> pl.DataFrame:
        """How any rows were judged: `value`, `lower`, `upper`, `score`, `cutoff`, `group`."""
        return self.rule_results[rule].details[column](rows + self.offset)

    def findings(self) -> pl.DataFrame:
        """With rows that count from the start of the run."""
        findings = self.outcomes.findings
        return findings.with_columns(pl.col("row") + self.first_row) if self.first_row else findings
