"""Fits fences exactly. A group that one executor can hold is fitted there; a larger one stays spread out."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame

from outlier_checks.common.arrays import Floats, Ints
from outlier_checks.common.errors import DataError
from outlier_checks.config.rule import Rule
from outlier_checks.engine.baseline.fits import ColumnFit, Profile
from outlier_checks.engine.baseline.profile import column_profile
from outlier_checks.engine.evaluate.evaluator import on_rule_scale
from outlier_checks.engine.evaluate.fences.comparison import Comparison, fence_profile
from outlier_checks.engine.evaluate.fences.fit import no_statistics, statistics_of
from outlier_checks.engine.evaluate.fences.limits import Limits
from outlier_checks.engine.prepare.batch import NumericColumn
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.methods import Fence
from outlier_checks.methods.statistics.samples import Grouping, GroupSamples, OneSample
from outlier_checks.methods.statistics.selection import sort_by_group
from outlier_checks.spark import groups as catalogue
from outlier_checks.spark.blocks import unpacked
from outlier_checks.spark.distributed_stats import SpreadSamples, draw
from outlier_checks.spark.fit_input import Narrowed, Subject

MOST_SORTED = 50_000_000
"""The rows that a fence may have if it needs them all in one place."""

_EXCERPT_ROWS = 4_096
_FEWEST_PILOT_ROWS, _MOST_PILOT_ROWS_IN_ALL = 256, 1_000_000


class _Part(NamedTuple):
    """Of some groups of one subject. Both tables have each group's `number`."""

    subject: int
    statistics: pl.DataFrame
    excerpt: pl.DataFrame  # a few `value`s, for the profile


class _Watched(OneSample):
    was_sorted = False

    def each_sorted(self) -> Iterator[Floats]:
        self.was_sorted = True
        return super().each_sorted()


def _fence(rule: Rule) -> Fence:
    assert isinstance(rule.method, Fence)
    return rule.method


def _needs_whole_sample(rule: Rule) -> bool:
    statistics_of(_fence(rule), sample := _Watched(np.arange(10.0)))
    return sample.was_sorted


def fit_fences(data: Narrowed, subjects: Mapping[int, Subject], groups: pl.DataFrame) -> dict[int, ColumnFit]:
    level = ["subject", "depth"]
    groups = groups.with_columns(
        first=pl.col("rows").cum_sum().over(level) - pl.col("rows"), among=pl.col("rows").sum().over(level)
    )
    whole = [index for index, subject in subjects.items() if _needs_whole_sample(subject.rule)]
    for index, rows in groups.filter(pl.col("subject").is_in(whole), depth=0)["subject", "rows"].rows():
        if rows > MOST_SORTED:
            rule = subjects[index].rule
            raise DataError(
                f"Rule {rule.name!r}: {rule.method.method} needs all its values on one executor, and "
                f"{rows:,} are above the limit of {MOST_SORTED:,}. Fit on a sample, or use auto, iqr or mad."
            )
    is_small = (pl.col("rows") <= catalogue.MOST_GATHERED) | pl.col("subject").is_in(whole)
    parts: list[_Part] = []
    if len(small := groups.filter(is_small)):
        blocks = catalogue.blocks_of(data.blocks, catalogue.in_buckets(small))
        parts += catalogue.gathered(blocks, partial(_fit_gathered, subjects))
    if len(large := groups.filter(~is_small)):
        parts += _fit_spread(data.blocks, subjects, large)
    return {
        index: _column_fit(
            subject.rule,
            subject.unit(subject.columns[0], data.units),
            groups.filter(subject=index),
            [part for part in parts if part.subject == index],
        )
        for index, subject in subjects.items()
    }


def _fit_gathered(subjects: Mapping[int, Subject], subject: int, blocks: pa.Table) -> _Part:
    rule, sizes = subjects[subject].rule, blocks["rows"].to_numpy()
    numbers, at, owners = np.unique(blocks["number"].to_numpy(), return_index=True, return_inverse=True)
    counts = np.bincount(owners, sizes).astype(np.intp)
    # Sorted, so that sums do not depend on the partitioning.
    if len(numbers) == 1:
        values = np.sort(unpacked(blocks))
        statistics = statistics_of(_fence(rule), OneSample(on_rule_scale(rule, values)))
    else:
        values = sort_by_group(unpacked(blocks), np.repeat(owners, sizes))
        codes = np.repeat(np.arange(len(numbers)), counts)
        statistics = statistics_of(
            _fence(rule), GroupSamples(on_rule_scale(rule, values), Grouping(codes, counts))
        )
    shown, rows = _excerpt(counts, *(blocks[name].to_numpy()[at] for name in ("first", "among")))
    return _Part(
        subject,
        pl.DataFrame({"number": numbers, **statistics}),
        pl.DataFrame({"number": numbers[shown], "value": values[rows]}),
    )


def _excerpt(counts: Ints, firsts: Ints, among: Ints) -> tuple[Ints, Ints]:
    """Groups and positions of a seeded draw from each level, whose `among` values have these at `firsts`."""
    groups, positions, starts = [], [], np.cumsum(counts) - counts
    for total in np.unique(among):
        drawn = np.sort(np.random.default_rng(0).choice(total, min(total, _EXCERPT_ROWS), replace=False))
        own = np.flatnonzero(among == total)
        low, high = np.searchsorted(drawn, [firsts[own], firsts[own] + counts[own]])
        groups.append(group := np.repeat(own, high - low))
        picks = np.arange(len(group)) + np.repeat(high - np.cumsum(high - low), high - low)
        positions.append(drawn[picks] - firsts[group] + starts[group])
    return np.concatenate(groups), np.concatenate(positions)


def _fit_spread(blocks: DataFrame, subjects: Mapping[int, Subject], groups: pl.DataFrame) -> Iterator[_Part]:
    """Columns whose fences ask for the same statistics share their Spark jobs."""
    size = min(max(_MOST_PILOT_ROWS_IN_ALL // len(groups), _FEWEST_PILOT_ROWS), _EXCERPT_ROWS)
    rates = {number: min(size / rows, 1) for number, rows in groups["number", "rows"].rows()}
    pilots = draw(catalogue.blocks_of(blocks, groups), rates)
    alike: dict[object, list[int]] = {}
    for index in groups["subject"].unique(maintain_order=True):
        rule = subjects[index].rule
        alike.setdefault((rule.transform, *_fence(rule).statistics().items()), []).append(index)
    for indices in alike.values():
        rule, own = subjects[indices[0]].rule, groups.filter(pl.col("subject").is_in(indices))
        samples = SpreadSamples(
            catalogue.blocks_of(blocks, own.with_columns(number=pl.int_range(pl.len()))),
            own["rows"].to_numpy(),
            [pilots[number] for number in own["number"]],
            partial(_scaled, rule),
        )
        statistics = pl.DataFrame({"number": own["number"], **statistics_of(_fence(rule), samples)})
        for at, (index, number, rows, among) in enumerate(own["subject", "number", "rows", "among"].rows()):
            values = pilots[number][: -(-_EXCERPT_ROWS * rows // among)]
            yield _Part(
                index, statistics[at], pl.DataFrame({"number": [number] * len(values), "value": values})
            )


def _scaled(rule: Rule, number: int, values: Floats) -> Floats:
    return on_rule_scale(rule, values)


def _column_fit(rule: Rule, unit: Unit, groups: pl.DataFrame, parts: Sequence[_Part]) -> ColumnFit:
    if not parts:
        return ColumnFit(unit.kind, unit.origin, {}, no_statistics(_fence(rule)))
    statistics = pl.concat(part.statistics for part in parts).sort("number").drop("number")
    table = groups.select("group", "rows").hstack(statistics).rechunk()
    excerpt = pl.concat(part.excerpt for part in parts).sort("number", "value")
    slots = excerpt["number"].to_numpy() - groups["number"][0]
    limits = Limits(rule, table, unit, "rows")
    profile = _profile(limits, excerpt["value"].to_numpy(), slots, groups["depth"].to_numpy()[slots])
    return ColumnFit(unit.kind, unit.origin, profile, table)


def _profile(limits: Limits, values: Floats, slots: Ints, depths: Ints) -> Profile:
    """The column's shape comes from all rows, and the shape within a group from the narrowest groups."""
    profile = column_profile(NumericColumn("", limits.unit, values[depths == 0], None, None), None)
    if not limits.rule.by:
        return profile
    narrowest, every = depths == depths.max(), np.arange(len(limits.table))
    measure = NumericColumn("", limits.unit, values[narrowest], None, None)
    within = fence_profile(Comparison(measure, limits, None, slots[narrowest], every, every < 0))
    return profile | ({"relative": within["relative"]} if "relative" in within else {})
