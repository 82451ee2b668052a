"""The main pass of a fit, which caches the usable values of every rule and group on the executors.

Values travel in blocks, which are short runs of bytes, so that Spark never handles them one by one.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark.sql import Column, DataFrame, functions

from outlier_checks.common.arrays import Floats, Ints, kept, order_of
from outlier_checks.config.config import Config
from outlier_checks.config.rule import Rule
from outlier_checks.engine.batch_checks.feed import HistoryStats, periods_of
from outlier_checks.engine.batch_checks.samples import HashSample
from outlier_checks.engine.evaluate.evaluator import fit_rows
from outlier_checks.engine.prepare.batch import Batch, both
from outlier_checks.engine.prepare.groups import ALL_ROWS, Level
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.spark.fit_input import FitChunk, FitInput
from outlier_checks.spark.jobs import (
    PAYLOAD_COLUMNS,
    as_payload,
    collected,
    payloads_in,
    sum_of_payloads,
    to_arrow,
)
from outlier_checks.spark.partitions import TextFormats, check_agreement

_Output = TypeVar("_Output")

_BLOCK_CELLS = 512  # Spark caches 10,000 rows at a time, however long they are
_MIN_BUCKETS = 16
_COLUMNS = f"target long, depth long, group string, rows long, values binary, {PAYLOAD_COLUMNS}"
_SCHEMA = pa.schema(
    {
        **dict.fromkeys(["target", "depth"], pa.int64()),
        "group": pa.string(),
        "rows": pa.int64(),
        "values": pa.binary(),
        "partition": pa.int32(),
        "payload": pa.binary(),
    }
)


class GroupLimits(NamedTuple):
    """How much of one group an executor is asked to hold."""

    gathered: int = 4_000_000  # values; a larger group stays distributed, or is sampled
    sorted: int = 50_000_000  # values, for a fence that needs them all in one place


class FitTarget(NamedTuple):
    """What is fitted as one: all the columns of a model, or one column of any other rule."""

    rule: Rule
    columns: tuple[str, ...]

    def unit(self, name: str, units: Mapping[str, Unit]) -> Unit:
        return Unit(units[name].kind, 0 if self.rule.transform else units[name].origin)


FitTargets = Mapping[int, FitTarget]
"""By their position in `targets_of`, which is the `target` of blocks and groups."""


def targets_of(config: Config) -> list[FitTarget]:
    return [
        FitTarget(rule, columns)
        for rule in config.rules.values()
        if rule.is_fitted
        for columns in ([rule.columns] if rule.method.evaluator == "model" else zip(rule.columns))
    ]


def packed(points: Floats, counts: Ints) -> tuple[Ints, Ints, pa.Array]:
    """Cuts `points`, with `counts` rows of each group, into blocks. Returns their group, rows and bytes."""
    ends, width = np.cumsum(counts), points.size // max(len(points), 1)
    edges = np.union1d(np.arange(0, len(points), max(_BLOCK_CELLS // max(width, 1), 1)), np.append(ends, 0))
    buffers = [None, pa.py_buffer(edges.astype(np.int32) * (width * 8)), pa.py_buffer(points.tobytes())]
    blocks = pa.Array.from_buffers(pa.binary(), len(edges) - 1, buffers)
    return np.searchsorted(ends, edges[:-1], side="right"), np.diff(edges), blocks


def unpacked(blocks: pa.Table | pa.RecordBatch) -> Floats:
    return np.frombuffer(bytearray().join(blocks["values"].to_pylist()))


def by_number(blocks: pa.Table | pa.RecordBatch, column: str = "number") -> Iterator[tuple[int, pa.Table]]:
    """The blocks of each value of an integer column."""
    blocks = blocks.sort_by(column)
    numbers, starts, sizes = np.unique(blocks[column].to_numpy(), return_index=True, return_counts=True)
    return (
        (int(each), blocks.slice(at, size)) for each, at, size in zip(numbers, starts, sizes, strict=True)
    )


@dataclass
class PassSummary:
    """What the pass learns besides the values."""

    formats: TextFormats = field(default_factory=set)
    zones: dict[str, str] = field(default_factory=dict)
    origins: Counter[tuple[str, int]] = field(default_factory=Counter)  # values, by column and chunk's origin
    history: HistoryStats = field(default_factory=HistoryStats)

    def __add__(self, other: "PassSummary") -> "PassSummary":
        return PassSummary(
            self.formats | other.formats,
            self.zones | other.zones,
            self.origins + other.origins,
            self.history + other.history,
        )

    def origin(self, name: str) -> int:
        """The median of the chunks' origins."""
        votes = sorted((origin, rows) for (column, origin), rows in self.origins.items() if column == name)
        passed = np.cumsum([rows for _, rows in votes])
        return votes[np.searchsorted(passed, passed[-1] / 2)][0] if votes else 0


@dataclass(frozen=True)
class FitValues:
    """The input of every method's fit."""

    history: FitInput
    rows: DataFrame  # of the history
    sample: Batch  # with the columns' types
    blocks: DataFrame  # `target`, `depth` in `by`, `group`, `rows` and `values`; for words, one word each
    units: dict[str, Unit]
    summary: PassSummary
    limits: GroupLimits

    def groups(self, targets: FitTargets, fewest_rows: Callable[[FitTarget], int]) -> pl.DataFrame:
        """Groups with enough rows, widest first: `number`, `target`, `depth`, `group`, `rows`, `cells`."""

        def of_target(figure: Callable[[FitTarget], int]) -> Column:
            figures = [figure(targets[at]) if at in targets else 0 for at in range(max(targets) + 1)]
            return functions.get(functions.lit(figures), functions.col("target").cast("int"))

        rows = functions.col("rows")
        groups = (
            self.blocks.where(functions.col("target").isin(*targets))
            .groupBy("target", "depth", "group")
            .agg(functions.sum(rows).alias("rows"))
            .where(rows >= of_target(fewest_rows))
            .where((functions.col("depth") == 0) | (rows >= of_target(lambda each: each.rule.min_rows)))
            .withColumn("cells", rows * of_target(lambda each: len(each.columns)))
        )
        return collected(groups).sort("target", "depth", "group").with_columns(number=pl.int_range(pl.len()))

    def blocks_of(self, groups: pl.DataFrame) -> DataFrame:
        """The blocks of these groups, with the groups' other columns."""
        listed = self.blocks.sparkSession.createDataFrame(to_arrow(groups.drop("depth", "rows", "cells")))
        return self.blocks.join(functions.broadcast(listed), ["target", "group"]).drop("depth", "group")

    def in_buckets(self, groups: pl.DataFrame) -> pl.DataFrame:
        """Adds `bucket`. Small groups share one, and are fitted together."""
        size = min(int(groups["cells"].sum()) // _MIN_BUCKETS + 1, self.limits.gathered)
        return groups.with_columns(bucket=(pl.col("cells").cum_sum() - 1) // size)


def for_each_bucket(blocks: DataFrame, work: Callable[[int, pa.Table], _Output]) -> list[_Output]:
    """Runs `work` on the executors, on a target's blocks in one bucket."""

    def of_bucket(bucket: pa.Table) -> pa.Table:
        return as_payload([work(target, own) for target, own in by_number(bucket, "target")])

    buckets = payloads_in(blocks.groupBy("bucket").applyInArrow(of_bucket, PAYLOAD_COLUMNS))
    return [output for outputs in buckets for output in outputs]


@contextmanager
def cached_values(
    history: FitInput, rows: DataFrame, sample: Batch, hashed: Sequence[str] | None, limits: GroupLimits
) -> Iterator[FitValues]:
    """Given the `hashed` columns, the summary also has the history's statistics."""
    targets = [each for each in targets_of(history.plan.config) if not each.rule.method.judges_words]
    units = {name: Unit(sample.measure(name).unit.kind) for each in targets for name in each.columns}
    # Integers too large for a float show only in a first pass. A second counts them all from one origin.
    for is_last in (False, True):
        cache = history.map(rows, partial(_read_partition, history, units, hashed), _COLUMNS).persist()
        try:
            summary = sum_of_payloads(cache, len(history.sizes)) or PassSummary()
            check_agreement(summary.formats)
            exact = {name: Unit(unit.kind, summary.origin(name)) for name, unit in units.items()}
            if exact == units or is_last:
                blocks = cache.where("target is not null").drop("partition", "payload")
                yield FitValues(history, rows, sample, blocks, units, summary, limits)
                return
        finally:
            cache.unpersist()
        units = exact


def _read_partition(
    history: FitInput, units: dict[str, Unit], hashed: Sequence[str] | None, chunks: Iterator[FitChunk]
) -> Iterator[pa.RecordBatch]:
    config, summary, earlier = history.plan.config, PassSummary(), None
    for partition, first_row, table, batch in chunks:
        summary.zones |= batch.zones
        summary.formats = batch.parser.readings()
        for name in units:
            if present := batch.values[name].count():
                summary.origins[name, Unit.of(batch.values[name]).origin] += present
        for index, target in enumerate(targets_of(config)):
            is_words = target.rule.method.judges_words
            blocks = _word_blocks(target, batch) if is_words else _value_blocks(target, batch, units)
            for depth, each in enumerate(blocks):
                size = len(each["rows"])
                place = {"target": np.full(size, index), "depth": np.full(size, depth)}
                yield from _in_schema(pa.table(place | each))
        if hashed is not None:
            earlier = history.rows_before(partition) if earlier is None else earlier
            hashes = HashSample.draw(table.select(hashed), 0)
            total = max(history.total_rows, first_row + batch.rows)
            summary.history += HistoryStats.of(config, batch, hashes, first_row, total, earlier)
            if config.batches.time:
                names, codes = periods_of(config, batch)
                earlier.update(dict(zip(["", *names], np.bincount(codes + 1).tolist(), strict=False)))
    yield from _in_schema(as_payload(summary))


def _in_schema(table: pa.Table) -> list[pa.RecordBatch]:
    joined = pa.concat_tables([_SCHEMA.empty_table(), table], promote_options="permissive")
    return joined.cast(_SCHEMA).to_batches()


def all_levels(rule: Rule, batch: Batch) -> list[Level]:
    """The rule's groups at each depth, beginning with the one group of all rows."""
    codes, counts = np.zeros(batch.rows, np.intp), np.array([batch.rows])
    return [Level(codes, counts, pl.Series([ALL_ROWS]), codes[:1]), *batch.levels(rule.by)]


def _value_blocks(target: FitTarget, batch: Batch, units: dict[str, Unit]) -> Iterator[dict]:
    """For each depth of `by`, the blocks of each group's values."""
    rule, measures = target.rule, []
    for name in target.columns:
        unit = target.unit(name, units)
        measures.append(batch.measure_as(name, unit.kind, unit.origin, "other partitions hold"))
    usable = reduce(both, (fit_rows(rule, measure, batch.scope(rule.where)) for measure in measures))
    points = np.column_stack([kept(measure.values, usable) for measure in measures])
    for level in all_levels(rule, batch) if len(points) else ():
        codes = kept(level.codes, usable)
        grouped = points.take(order_of(codes), axis=0) if len(level.labels) > 1 else points
        owners, sizes, values = packed(grouped, np.bincount(codes))
        yield {"group": to_arrow(level.labels.gather(owners).to_frame())[0], "rows": sizes, "values": values}


def _word_blocks(target: FitTarget, batch: Batch) -> Iterator[dict]:
    """For each depth, the count of each word in each group."""
    words = batch.words_of(target.columns[0])
    usable = both(words.present, batch.scope(target.rule.where))
    for level in all_levels(target.rule, batch):
        pairs, counts = np.unique(
            kept(level.codes * len(words.text) + words.codes, usable), return_counts=True
        )
        groups, codes = np.divmod(pairs, len(words.text))
        found = {
            "group": level.labels.gather(groups),
            "rows": counts,
            "values": words.text.gather(codes).cast(pl.Binary),
        }
        yield dict(zip(found, to_arrow(pl.DataFrame(found)).columns, strict=True))
