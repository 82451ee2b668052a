"""`Checks.run` and `score` for a Spark DataFrame: each partition is checked, and Spark caches the rows."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import DoubleType, LongType, StructField, StructType

from outlier_checks.common.errors import DataError
from outlier_checks.engine.batch_checks.periods import DateLike
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.engine import Engine
from outlier_checks.engine.outcomes import our_column_names
from outlier_checks.engine.run_stats import RunStats
from outlier_checks.io.frames.arrow_frame import ArrowFrame
from outlier_checks.pipeline.run import Adjustment, check_chunks, gated
from outlier_checks.report import ReportData
from outlier_checks.spark.decisions import SharedLedger
from outlier_checks.spark.fitting import fit_batch
from outlier_checks.spark.jobs import PAYLOAD_COLUMNS, as_payload, sum_of_payloads
from outlier_checks.spark.partitions import (
    Partition,
    Plan,
    TextFormats,
    check_agreement,
    first_rows,
    numbered,
    partition_sizes,
    readable_columns,
    refuse_ordered,
    refuse_unreadable,
    select,
    with_no_rows,
    with_row_ids,
)
from outlier_checks.spark.result import SparkResult, cached_columns, cached_fields, nullable_fields

_MAX_PASSES = 3


@dataclass
class _Summary:
    """What a pass found in one partition, or in several."""

    stats: RunStats
    report_data: ReportData | None
    notes: list[str] = field(default_factory=list)
    formats: TextFormats = field(default_factory=set)
    sizes: Counter[int] = field(default_factory=Counter)  # rows, by partition
    copies: dict[int, Counter[str]] = field(default_factory=dict)  # see `SharedLedger.after`

    def __add__(self, other: "_Summary") -> "_Summary":
        # Each partition gives its own example of a note.
        notes = {re.split(r"row \d", note)[0]: note for note in [*other.notes, *self.notes]}
        return _Summary(
            self.stats + other.stats,
            self.report_data.merge(other.report_data) if self.report_data and other.report_data else None,
            list(notes.values()),
            self.formats | other.formats,
            self.sizes + other.sizes,
            self.copies | other.copies,
        )


@dataclass(frozen=True)
class _Pass:
    """One pass over the rows, as it is sent to the executors."""

    plan: Plan
    names: list[str]
    columns_of: Callable[[ChunkResult], pa.Table]  # what to cache for each row
    sizes: Counter[int]  # of the partitions
    is_run: bool = False  # it gathers the run's statistics and the report's data
    ledger: SharedLedger | None = None
    adjustments: Sequence[Adjustment] = ()

    def check_partition(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """The rows to cache. The partition's summary is stored in its last row."""
        partition = Partition(batches, self.names)
        if (number := partition.number) is None:
            return
        engine, parser, adjustments = self.plan.engine(), self.plan.parser(), list(self.adjustments)
        summary = _Summary(RunStats(), ReportData(engine.config) if self.is_run else None)
        if self.ledger:
            access = self.ledger.access(number, parser, summary.notes)
            summary.copies[number] = access.copies
            adjustments.append(self.ledger.decisions.adjustment(access))
        first_row, waiting = first_rows(self.sizes).get(number, 0), pa.table({})
        for chunk in check_chunks(engine, partition.tables, parser, adjustments, first_row=first_row):
            yield from _with_payload(waiting, None)
            summary.sizes[number] += len(chunk.table)
            if summary.report_data:
                summary.stats += RunStats.of(chunk, engine)
                summary.report_data.add(chunk)
            waiting = self.columns_of(chunk)
        summary.formats = parser.readings()
        yield from _with_payload(waiting.slice(0, len(waiting) - 1), None)
        yield from _with_payload(waiting.slice(len(waiting) - 1), as_payload(summary, number))

    def execute(
        self, rows: DataFrame, fields: list[StructField]
    ) -> tuple["_Pass", DataFrame, _Summary | None]:
        """Returns the pass as it was finally made, the persisted rows, and their summary if there are any.

        It is repeated if the partitions were not as counted: counting reads no column, so Spark may cut
        the rows otherwise. It is also repeated if several partitions hold copies of one decided row.
        """
        schema, attempt = StructType([*fields, *cast(StructType, StructType.fromDDL(PAYLOAD_COLUMNS))]), self
        for _ in range(_MAX_PASSES):
            cache = rows.mapInArrow(attempt.check_partition, schema).persist()
            try:
                summary = sum_of_payloads(cache, len(attempt.sizes))
                check_agreement(summary.formats if summary else set())
            except BaseException:
                cache.unpersist()
                raise
            sizes, copies = (summary.sizes, summary.copies) if summary else (Counter(), {})
            ledger = attempt.ledger and attempt.ledger.after(copies)
            if sizes == attempt.sizes and _copies(ledger) == _copies(attempt.ledger):
                return attempt, cache, summary
            cache.unpersist()
            attempt = replace(attempt, sizes=sizes, ledger=ledger)
        raise DataError(
            "The Spark DataFrame gives other rows each time it is read. Call persist() on it first."
        )


def _copies(ledger: SharedLedger | None) -> dict[int, Counter[str]]:
    return ledger.earlier_copies if ledger else {}


def _with_payload(table: pa.Table, payload: pa.Table | None) -> list[pa.RecordBatch]:
    if not len(table):
        return []
    for column in as_payload(None).schema:
        table = table.append_column(
            column, payload[column.name] if payload else pa.nulls(len(table), column.type)
        )
    return table.to_batches()


def _plan(engine: Engine, data: DataFrame, all_columns: bool) -> Plan:
    """The plan for the executors, with the batch's own fits if there is no baseline."""
    refuse_ordered(engine.config.rules.values())
    if not any(rule.chosen_inputs for rule in engine.config.rules.values()):  # the caller may have chosen
        engine = engine.for_columns(readable_columns(data))
    refuse_unreadable(data, engine.config.run_inputs, all_columns)
    plan = Plan.of(engine, data)
    if engine.baseline is None:
        plan = replace(plan, batch_fits=fit_batch(plan, data))
        plan = replace(plan, config=plan.engine().config)  # with the inputs that relations chose
    plan.sample_batch(data)
    return plan


def run(engine: Engine, data: DataFrame, *, as_of: DateLike | None = None) -> SparkResult:
    plan, rows = _plan(engine, data, all_columns=True), with_row_ids(data)
    engine, ledger = plan.engine(), SharedLedger.of(plan.config, data)
    latest = _Pass(
        plan, data.columns, partial(cached_columns, plan.config.key), partition_sizes(rows), True, ledger
    )
    caches: list[DataFrame] = []
    notes: list[str] = []

    def one_pass(adjustments: Sequence[Adjustment]) -> tuple[RunStats, ReportData]:
        nonlocal latest
        for earlier in caches:
            earlier.unpersist()
        latest, cache, summary = replace(latest, adjustments=adjustments).execute(
            rows, cached_fields(data.schema)
        )
        caches[:] = [cache]
        if summary is None:
            [chunk] = check_chunks(engine, [with_no_rows(rows.drop("id"), data.columns)], plan.parser())
            return RunStats.of(chunk, engine), ReportData(engine.config)
        notes[:] = summary.notes
        return summary.stats, cast(ReportData, summary.report_data)

    verdict, report_data = gated(engine, one_pass, notes, as_of=as_of)
    return SparkResult(data, caches[0], verdict, report_data, plan.batch_fits)


def score(engine: Engine, data: DataFrame) -> DataFrame:
    """A persisted frame of the key, `_row` and each rule's score. Spark rows have no position to join on."""
    plan = _plan(engine, data, all_columns=False)
    config = plan.config
    rows = with_row_ids(select(data, config.run_inputs))
    ours = [StructField("row", LongType()), *(StructField(name, DoubleType()) for name in config.rules)]
    scoring = _Pass(plan, config.run_inputs, partial(_score_columns, config.key), partition_sizes(rows))
    _, cache, _ = scoring.execute(rows, nullable_fields([*select(data, config.key).schema, *ours]))
    names = [
        f"{name}_score" if name.casefold() in map(str.casefold, config.key) else name for name in config.rules
    ]
    row = our_column_names([*config.key, *names])[0]
    scores = cache.drop("partition", "payload").toDF(*config.key, row, *names).persist()
    scores.count()
    cache.unpersist()
    return scores


def _score_columns(key: tuple[str, ...], chunk: ChunkResult) -> pa.Table:
    keys = [cast(ArrowFrame, chunk.table).native.column(name) for name in key]
    scores = [pa.array(result.scores(), from_pandas=True) for result in chunk.rule_results.values()]
    columns = [*keys, np.arange(len(chunk.table)) + chunk.first_row, *scores]
    return pa.table(columns, names=numbered(len(columns)))
