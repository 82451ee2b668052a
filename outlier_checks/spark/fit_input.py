"""The one pass of a fit over the data: the usable values of every rule and group, cached on the executors."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame

from outlier_checks.common.arrays import order_of
from outlier_checks.config.config import Config
from outlier_checks.config.rule import Rule
from outlier_checks.engine.evaluate.evaluator import fit_rows
from outlier_checks.engine.prepare.batch import Batch, both
from outlier_checks.engine.prepare.groups import ALL_ROWS
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.io.frames.arrow_frame import ArrowFrame
from outlier_checks.methods import Model
from outlier_checks.spark.blocks import packed
from outlier_checks.spark.jobs import NOTE_COLUMNS, as_note, merged_notes
from outlier_checks.spark.reading import Plan, Reader, only, pieces
from outlier_checks.spark.text import Readings, check_agreement

_COLUMNS = f"subject long, depth long, group string, rows long, values binary, {NOTE_COLUMNS}"
_SCHEMA = pa.schema(
    {
        **dict.fromkeys(["subject", "depth"], pa.int64()),
        "group": pa.large_string(),
        "rows": pa.int64(),
        "values": pa.large_binary(),
        "part": pa.int32(),
        "note": pa.binary(),
    }
)


class Subject(NamedTuple):
    """What is fitted as one: a column of a fence, or all the columns of a model."""

    rule: Rule
    columns: tuple[str, ...]

    def unit(self, name: str, units: Mapping[str, Unit]) -> Unit:
        return Unit(units[name].kind, 0 if self.rule.transform else units[name].origin)


def subjects_of(config: Config) -> list[Subject]:
    return [
        Subject(rule, columns)
        for rule in config.rules.values()
        if rule.is_fitted
        for columns in ([rule.columns] if isinstance(rule.method, Model) else zip(rule.columns))
    ]


class Narrowed(NamedTuple):
    blocks: DataFrame  # `subject`, `depth` in `by`, `group`, `rows` and `values`
    units: dict[str, Unit]
    zones: dict[str, str]


@dataclass
class _Seen:
    readings: Readings = field(default_factory=set)
    zones: dict[str, str] = field(default_factory=dict)
    origins: Counter[tuple[str, int]] = field(default_factory=Counter)  # values, by their piece's origin

    def merge(self, other: "_Seen") -> "_Seen":
        return _Seen(self.readings | other.readings, self.zones | other.zones, self.origins + other.origins)

    def origin(self, name: str) -> int:
        """The median of the pieces' own."""
        votes = sorted((origin, rows) for (column, origin), rows in self.origins.items() if column == name)
        passed = np.cumsum([rows for _, rows in votes])
        return votes[np.searchsorted(passed, passed[-1] / 2)][0] if votes else 0


@contextmanager
def narrowed(plan: Plan, data: DataFrame) -> Iterator[Narrowed]:
    probe = plan.probe(data)
    names = dict.fromkeys(name for subject in subjects_of(plan.config) for name in subject.columns)
    units = {name: Unit(probe.measure(name).unit.kind) for name in names}
    with _cached(plan, data, units) as (blocks, seen):
        exact = {name: Unit(unit.kind, seen.origin(name)) for name, unit in units.items()}
        if exact == units:
            yield Narrowed(blocks, units, seen.zones)
            return
    # Integers too large for a float showed only in that pass, and must count from one origin everywhere.
    with _cached(plan, data, exact) as (blocks, seen):
        yield Narrowed(blocks, exact, seen.zones)


@contextmanager
def _cached(plan: Plan, data: DataFrame, units: dict[str, Unit]) -> Iterator[tuple[DataFrame, _Seen]]:
    cache = only(data, plan.config.rule_inputs).mapInArrow(partial(_narrow, plan, units), _COLUMNS).persist()
    try:
        seen = merged_notes(cache, _Seen.merge) or _Seen()
        check_agreement(seen.readings)
        yield cache.where("subject is not null").drop("part", "note"), seen
    finally:
        cache.unpersist()


def _narrow(
    plan: Plan, units: dict[str, Unit], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    reader, seen = Reader(plan), _Seen()
    for table in pieces(batches):
        batch = reader.prepare(ArrowFrame(table.rename_columns(plan.config.rule_inputs)))
        seen.zones |= batch.zones
        for name in units:
            if present := batch.values[name].count():
                seen.origins[name, Unit.of(batch.values[name]).origin] += present
        for index, subject in enumerate(subjects_of(plan.config)):
            for blocks in _blocks(index, subject, batch, units):
                yield from _in_schema(blocks)
    seen.readings = reader.parser.readings()
    yield from _in_schema(as_note(seen))


def _in_schema(table: pa.Table) -> list[pa.RecordBatch]:
    return pa.concat_tables([_SCHEMA.empty_table(), table], promote_options="permissive").to_batches()


def _blocks(index: int, subject: Subject, batch: Batch, units: dict[str, Unit]) -> Iterator[pa.Table]:
    rule, measures = subject.rule, []
    for name in subject.columns:
        unit = subject.unit(name, units)
        measures.append(batch.measure_as(name, unit.kind, unit.origin, "other partitions hold"))
    usable = reduce(both, (fit_rows(rule, measure, batch.scope(rule.where)) for measure in measures))
    rows = slice(None) if usable is None else np.flatnonzero(usable)
    points = np.column_stack([measure.values[rows] for measure in measures])
    if not len(points):
        return

    def of_depth(depth: int, labels: pl.Series, grouped: np.ndarray, counts: np.ndarray) -> pa.Table:
        owners, sizes, values = packed(grouped, counts)
        groups = labels.gather(owners).to_arrow(compat_level=pl.CompatLevel.oldest())
        place = {"subject": np.full(len(owners), index), "depth": np.full(len(owners), depth)}
        return pa.table({**place, "group": groups, "rows": sizes, "values": values})

    yield of_depth(0, pl.Series([ALL_ROWS]), points, np.array([len(points)]))
    for depth, level in enumerate(batch.levels(rule.by), 1):
        codes = level.codes[rows]
        yield of_depth(depth, level.labels, points.take(order_of(codes), axis=0), np.bincount(codes))
