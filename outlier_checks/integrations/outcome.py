"""What rules found in a table that comes in parts, in bounded memory. Spark executors import this alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from outlier_checks.engine.engine import Engine
from outlier_checks.integrations.judging import Judged
from outlier_checks.io.frames import Frame
from outlier_checks.parsing.parser import TextParser

REPORTED = ["row", "column", "value", "lower", "upper", "score", "group", "reason"]


@dataclass
class Outcome:
    rows: int = 0
    missing: int = 0
    flagged: int = 0  # rows with a finding
    removed: int = 0  # rows that a run would quarantine or drop
    failing: set[str] = field(default_factory=set)  # `fail` rules that flagged a row
    note: str | None = None
    # The first flagged rows: their findings, and the cells that were asked for, in the same order.
    findings: list[pl.DataFrame] = field(default_factory=list)
    cells: list[pl.DataFrame] = field(default_factory=list)

    @property
    def kept(self) -> int:
        return sum(map(len, self.cells))

    def keep(
        self, findings: pl.DataFrame, frame: Frame, names: Sequence[str], most: int | None
    ) -> np.ndarray:
        """Counts the flagged rows, and returns the positions of those that it keeps."""
        rows = findings["row"].unique(maintain_order=True).to_numpy()
        self.flagged += len(rows)
        rows = rows if most is None else rows[: max(most - self.kept, 0)]
        if len(rows):
            self.findings.append(findings.select(REPORTED).filter(pl.col("row") <= rows[-1]))
            self.cells.append(frame.take(rows).select(names))
        return rows

    def add(self, other: "Outcome", most: int) -> None:
        if self.kept < most:
            self.findings += other.findings
            self.cells += other.cells
        self.rows += other.rows
        self.missing += other.missing
        self.flagged += other.flagged
        self.removed += other.removed
        self.failing |= other.failing


def judge_parts(engine: Engine, parts: Iterable[Frame], names: Sequence[str], most: int | None) -> Outcome:
    """Unless the engine judges rows alone, there must be one part."""
    outcome, parser = Outcome(), TextParser(engine.config.read, decimal_hint=".")
    for part in parts:
        judged = Judged(engine, part, parser, is_part=engine.can_stream)
        outcome.rows += len(part)
        outcome.missing += min(each.coverage.missing for each in judged.rule_results.values())
        outcome.removed += judged.stats.quarantined + judged.stats.dropped
        if not engine.can_stream:
            outcome.note = next(iter(judged.rule_results.values())).coverage.warning
        outcome.failing.update(judged.outcomes.failures)
        outcome.keep(judged.outcomes.findings, part, names, most)
    return outcome
