"""The statistics of a run. Those of its chunks or partitions add up to those of the whole."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from outlier_checks.common.errors import DataError
from outlier_checks.engine.batch_checks.batch_stats import BatchStats, add_by_key
from outlier_checks.engine.batch_checks.checksums import Checksums
from outlier_checks.engine.batch_checks.samples import HashSample
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.engine import Engine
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
    batch: BatchStats = field(default_factory=BatchStats)

    @classmethod
    def of(cls, chunk: ChunkResult, engine: Engine | None = None) -> "RunStats":
        outcomes = chunk.outcomes
        results = chunk.rule_results if chunk.starts_batch else {}  # chunks that share them count them once
        return cls(
            input=outcomes.rows,
            quarantined=len(outcomes.quarantined_rows),
            dropped=len(outcomes.dropped_rows),
            repaired=len(outcomes.repaired_rows),
            findings=outcomes.finding_count,
            failing=Counter(outcomes.failures),
            decisions=Counter(outcomes.decisions),
            coverage={name: result.coverage for name, result in results.items()},
            batch=_batch_stats(engine, chunk) if engine and engine.config.batches.is_on else BatchStats(),
        )

    def __add__(self, other: "RunStats") -> "RunStats":
        names = [each.name for each in fields(self) if each.name != "coverage"]
        counts = {name: getattr(self, name) + getattr(other, name) for name in names}
        return RunStats(**counts, coverage=add_by_key(self.coverage, other.coverage))

    @property
    def removed(self) -> int:
        return self.quarantined + self.dropped

    @property
    def rows(self) -> dict[str, int]:
        clean = self.input - self.removed
        return {"input": self.input, "clean": clean, "quarantined": self.quarantined, "dropped": self.dropped}

    def coverage_records(self) -> list[dict[str, Any]]:
        return [coverage.as_record(name) for name, coverage in self.coverage.items()]


def _batch_stats(engine: Engine, chunk: ChunkResult) -> BatchStats:
    batch, outcomes = chunk.batch, chunk.outcomes
    removed = np.append(outcomes.quarantined_rows, outcomes.dropped_rows) + chunk.offset
    stats = BatchStats.of_removed(engine.config, batch, removed)
    if chunk.starts_batch:
        own = BatchStats.of(engine.config, batch, chunk.first_row - chunk.offset)
        stats += replace(
            own.with_unseen(batch, engine.known_groups), checksums=Checksums.of(engine.config, batch)
        )
    if (names := engine.hashed_columns) and outcomes.rows:
        with suppress(DataError):  # a column of the history that this batch lacks
            stats = replace(stats, hashes=HashSample.draw(chunk.table.select(names), chunk.first_row))
    return stats
