"""The statistics of a run. Those of its chunks or partitions add up to those of the whole."""

from collections import Counter
from dataclasses import dataclass, field, fields
from typing import Any

from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.evaluate.coverage import Coverage


@dataclass(frozen=True)
class RunStats:
    input: int = 0
    quarantined: int = 0
    dropped: int = 0
    repaired: int = 0
    findings: int = 0
    failing: Counter[str] = field(default_factory=Counter)  # rows, by `fail` rule
    decisions: Counter[str] = field(default_factory=Counter)  # rows, by a reviewer's decision
    coverage: dict[str, Coverage] = field(default_factory=dict)  # by rule

    @classmethod
    def of(cls, chunk: ChunkResult) -> "RunStats":
        outcomes, decisions = chunk.outcomes, Counter[str]()
        if outcomes.findings["decision"].count():
            decided = outcomes.findings.select("row", "decision").drop_nulls().unique()
            decisions.update(dict(decided["decision"].value_counts().iter_rows()))
        results = chunk.rule_results if chunk.starts_batch else {}  # chunks that share them count them once
        return cls(
            input=outcomes.rows,
            quarantined=len(outcomes.quarantined_rows),
            dropped=len(outcomes.dropped_rows),
            repaired=len(outcomes.repaired_rows),
            findings=len(outcomes.findings),
            failing=Counter(outcomes.failures),
            decisions=decisions,
            coverage={name: result.coverage for name, result in results.items()},
        )

    def __add__(self, other: "RunStats") -> "RunStats":
        names = [each.name for each in fields(self) if each.name != "coverage"]
        coverage = self.coverage | other.coverage
        coverage |= {
            name: each + other.coverage[name]
            for name, each in self.coverage.items()
            if name in other.coverage
        }
        return RunStats(
            **{name: getattr(self, name) + getattr(other, name) for name in names}, coverage=coverage
        )

    @property
    def removed(self) -> int:
        return self.quarantined + self.dropped

    @property
    def rows(self) -> dict[str, int]:
        clean = self.input - self.removed
        return {"input": self.input, "clean": clean, "quarantined": self.quarantined, "dropped": self.dropped}

    def coverage_records(self) -> list[dict[str, Any]]:
        return [coverage.as_record(name) for name, coverage in self.coverage.items()]
