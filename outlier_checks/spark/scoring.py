"""The one pass of a run: our engine judges each partition, and Spark caches the rows with their fate."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, functions
from pyspark.sql.types import StructField, StructType

from outlier_checks.common.errors import DataError
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.outcomes import RowOutcomes
from outlier_checks.engine.run_stats import RunStats
from outlier_checks.io.frames.arrow_frame import ArrowFrame
from outlier_checks.report import ReportData
from outlier_checks.spark.jobs import NOTE_COLUMNS, as_note, collected, merged_notes
from outlier_checks.spark.reading import Plan, Reader, numbered, pieces
from outlier_checks.spark.text import Readings, check_agreement

_PLACE_BITS = 33  # of monotonically_increasing_id, below the number of the partition

Describe = Callable[[ChunkResult], pa.Table]
"""The columns to cache for each row of a piece."""


@dataclass
class Outcome:
    stats: RunStats
    evidence: ReportData | None
    readings: Readings = field(default_factory=set)
    sizes: Counter[int] = field(default_factory=Counter)  # rows, by partition

    @classmethod
    def empty(cls, plan: Plan, with_evidence: bool) -> "Outcome":
        return cls(RunStats(), ReportData(plan.config) if with_evidence else None)

    def merge(self, other: "Outcome") -> "Outcome":
        self.stats += other.stats
        if self.evidence and other.evidence:
            self.evidence.merge(other.evidence)
        self.readings |= other.readings
        self.sizes += other.sizes
        return self


def judged(
    plan: Plan, data: DataFrame, describe: Describe, columns: list[StructField], with_evidence: bool
) -> tuple[DataFrame, Outcome]:
    """A persisted frame of `columns`, `part` and `note`, and what all its partitions found."""
    place = functions.monotonically_increasing_id().alias("place")
    placed = data.toDF(*numbered(len(data.columns))).select("*", place)
    counts = placed.groupBy(functions.shiftright("place", _PLACE_BITS)).count()
    sizes = Counter(dict(collected(counts).iter_rows()))
    schema = StructType([*columns, *StructType.fromDDL(NOTE_COLUMNS)])  # type: ignore[misc]
    # Counting reads no column, so Spark may cut the rows otherwise. A second try knows the true sizes.
    for _ in range(2):
        parts = sorted(sizes)
        starts = dict(zip(parts, accumulate((sizes[part] for part in parts), initial=0), strict=False))
        work = partial(_judge_partition, plan, data.columns, starts, describe, with_evidence)
        cache = placed.mapInArrow(work, schema).persist()
        try:
            outcome = merged_notes(cache, Outcome.merge, len(sizes)) or Outcome.empty(plan, with_evidence)
            check_agreement(outcome.readings)
        except BaseException:
            cache.unpersist()
            raise
        if outcome.sizes == sizes:
            return cache, outcome
        cache.unpersist()
        sizes = outcome.sizes
    raise DataError("The Spark DataFrame gives other rows each time it is read. Call persist() on it first.")


def _judge_partition(
    plan: Plan,
    names: list[str],
    starts: dict[int, int],
    describe: Describe,
    with_evidence: bool,
    batches: Iterator[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    reader, outcome, held, part = Reader(plan), Outcome.empty(plan, with_evidence), None, 0
    for rows in pieces(batches):
        if held is not None:
            yield from _noted(held, None)
        part, offset = divmod(rows["place"][0].as_py(), 1 << _PLACE_BITS)
        table: Any = ArrowFrame(rows.drop_columns("place").rename_columns(names))
        batch = reader.prepare(table)
        rule_results = reader.engine.evaluate(batch)
        piece = ChunkResult(
            starts.get(part, 0) + offset, table, RowOutcomes.of(batch, rule_results), batch, rule_results, 0
        )
        outcome.stats += RunStats.of(piece, reader.engine)
        outcome.sizes[part] += len(table)
        if outcome.evidence:
            outcome.evidence.add(piece)
        held = describe(piece)
    if held is not None:
        outcome.readings = reader.parser.readings()
        yield from _noted(held.slice(0, len(held) - 1), None)
        yield from _noted(held.slice(len(held) - 1), as_note(outcome, part))


def _noted(table: pa.Table, note: pa.Table | None) -> list[pa.RecordBatch]:
    """A partition's note rides on its last row."""
    for column in as_note(None).schema:
        table = table.append_column(column, note[column.name] if note else pa.nulls(len(table), column.type))
    return table.to_batches() if len(table) else []
