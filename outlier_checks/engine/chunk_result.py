"""Consecutive rows of a run, with everything that was found out about them."""

from dataclasses import dataclass

import polars as pl

from outlier_checks.common.arrays import Ints
from outlier_checks.common.table_protocol import Table
from outlier_checks.engine.evaluate.evaluator import RuleResult
from outlier_checks.engine.outcomes import RowOutcomes
from outlier_checks.engine.prepare.batch import Batch


@dataclass(frozen=True)
class ChunkResult:
    """Positions count from the chunk's first row, in the table and in the verdict alike."""

    first_row: int
    table: Table
    outcomes: RowOutcomes
    batch: Batch  # of this chunk, or of the whole run where rows cannot be judged alone
    rule_results: dict[str, RuleResult]  # of that batch
    offset: int = 0  # of this chunk in that batch
    starts_batch: bool = True

    def details(self, rule: str, column: str, rows: Ints) -> pl.DataFrame:
        """How any rows were judged: `value`, `lower`, `upper`, `score`, `cutoff`, `group`."""
        return self.rule_results[rule].details[column](rows + self.offset)

    def findings(self) -> pl.DataFrame:
        """With rows that count from the start of the run."""
        findings = self.outcomes.findings
        return findings.with_columns(pl.col("row") + self.first_row) if self.first_row else findings
