"""Fits fences exactly. A group that one executor can hold is fitted there; a larger one stays distributed."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from outlier_checks.common.arrays import Floats, Ints
from outlier_checks.common.errors import DataError
from outlier_checks.config.rule import Rule
from outlier_checks.engine.baseline.fits import ColumnFit, Profile, RuleFit
from outlier_checks.engine.evaluate.evaluator import on_rule_scale
from outlier_checks.engine.evaluate.fences.comparison import Comparison, fence_profile
from outlier_checks.engine.evaluate.fences.fit import no_statistics, statistics_of
from outlier_checks.engine.evaluate.fences.limits import Limits
from outlier_checks.engine.prepare.batch import NumericColumn
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.methods.statistics.samples import Grouping, GroupSamples, OneSample
from outlier_checks.methods.statistics.selection import sort_by_group
from outlier_checks.spark.distributed_stats import DistributedSamples, draw_pilots
from outlier_checks.spark.fit_values import FitTargets, FitValues, for_each_bucket, unpacked

_PROFILED_ROWS = 4_096
_MIN_PILOT_ROWS, _MAX_PILOT_ROWS_IN_ALL = 256, 1_000_000


class _FittedGroups(NamedTuple):
    """Some groups of one target. Both tables have each group's `number`."""

    target: int
    statistics: pl.DataFrame
    sample: pl.DataFrame  # a few `value`s, for the profile


class _SortDetector(OneSample):
    """Records whether a statistic asks for the whole sorted sample."""

    was_sorted = False

    def each_sorted(self) -> Iterator[Floats]:
        self.was_sorted = True
        return super().each_sorted()


def _needs_whole_sample(rule: Rule) -> bool:
    statistics_of(rule.fence, sample := _SortDetector(np.arange(10.0)))
    return sample.was_sorted


def fit_fences(data: FitValues, targets: FitTargets) -> dict[str, RuleFit]:
    level = ["target", "depth"]
    groups = data.groups(targets, lambda _: 1).with_columns(
        first=pl.col("rows").cum_sum().over(level) - pl.col("rows"), among=pl.col("rows").sum().over(level)
    )
    whole = [index for index, target in targets.items() if _needs_whole_sample(target.rule)]
    for index, rows in groups.filter(pl.col("target").is_in(whole), depth=0)["target", "rows"].rows():
        if rows > data.limits.sorted:
            rule = targets[index].rule
            raise DataError(
                f"Rule {rule.name!r}: {rule.method.method} needs all its values on one executor, and "
                f"{rows:,} are above the limit of {data.limits.sorted:,}. "
                "Fit on a sample, or use auto, iqr or mad."
            )
    is_small = (pl.col("rows") <= data.limits.gathered) | pl.col("target").is_in(whole)
    parts: list[_FittedGroups] = []
    if len(small := groups.filter(is_small)):
        blocks = data.blocks_of(data.in_buckets(small))
        parts += for_each_bucket(blocks, partial(_fit_gathered, targets))
    if len(large := groups.filter(~is_small)):
        parts += _fit_distributed(data, targets, large)
    fits: dict[str, RuleFit] = {}
    for index, target in targets.items():
        rule, [name] = target
        own = [part for part in parts if part.target == index]
        fit = fits.setdefault(
            rule.name, RuleFit({}, state=rule.method.model_dump(mode="json", include={"threshold"}))
        )
        fit.columns[name] = _column_fit(rule, target.unit(name, data.units), groups.filter(target=index), own)
    return fits


def _fit_gathered(targets: FitTargets, target: int, blocks: pa.Table) -> _FittedGroups:
    rule, sizes = targets[target].rule, blocks["rows"].to_numpy()
    numbers, at, owners = np.unique(blocks["number"].to_numpy(), return_index=True, return_inverse=True)
    counts = np.bincount(owners, sizes).astype(np.intp)
    # Sorted, so that sums do not depend on the partitioning.
    if len(numbers) == 1:
        values = np.sort(unpacked(blocks))
        statistics = statistics_of(rule.fence, OneSample(on_rule_scale(rule, values)))
    else:
        values = sort_by_group(unpacked(blocks), np.repeat(owners, sizes))
        codes = np.repeat(np.arange(len(numbers)), counts)
        statistics = statistics_of(
            rule.fence, GroupSamples(on_rule_scale(rule, values), Grouping(codes, counts))
        )
    shown, rows = _profiled_rows(counts, *(blocks[name].to_numpy()[at] for name in ("first", "among")))
    return _FittedGroups(
        target,
        pl.DataFrame({"number": numbers, **statistics}),
        pl.DataFrame({"number": numbers[shown], "value": values[rows]}),
    )


def _profiled_rows(counts: Ints, firsts: Ints, among: Ints) -> tuple[Ints, Ints]:
    """The groups and positions of those values here that belong to a seeded sample of their depth.

    A depth has `among` values, group after group, and each group here starts at `firsts` among them.
    """
    groups, positions, starts = [], [], np.cumsum(counts) - counts
    for total in np.unique(among):
        drawn = np.sort(np.random.default_rng(0).choice(total, min(total, _PROFILED_ROWS), replace=False))
        own = np.flatnonzero(among == total)
        low, high = np.searchsorted(drawn, [firsts[own], firsts[own] + counts[own]])
        groups.append(group := np.repeat(own, high - low))
        picks = np.arange(len(group)) + np.repeat(high - np.cumsum(high - low), high - low)
        positions.append(drawn[picks] - firsts[group] + starts[group])
    return np.concatenate(groups), np.concatenate(positions)


def _fit_distributed(data: FitValues, targets: FitTargets, groups: pl.DataFrame) -> Iterator[_FittedGroups]:
    """Columns whose fences ask for the same statistics share their Spark jobs."""
    size = min(max(_MAX_PILOT_ROWS_IN_ALL // len(groups), _MIN_PILOT_ROWS), _PROFILED_ROWS)
    rates = {number: min(size / rows, 1) for number, rows in groups["number", "rows"].rows()}
    pilots = draw_pilots(data.blocks_of(groups), rates)
    alike: dict[object, list[int]] = {}
    for index in groups["target"].unique(maintain_order=True):
        rule = targets[index].rule
        alike.setdefault((rule.transform, *rule.fence.statistics().items()), []).append(index)
    for indices in alike.values():
        rule, own = targets[indices[0]].rule, groups.filter(pl.col("target").is_in(indices))
        samples = DistributedSamples(
            data.blocks_of(own.with_columns(number=pl.int_range(pl.len()))),
            own["rows"].to_numpy(),
            [pilots[number] for number in own["number"]],
            partial(_scaled, rule),
        )
        statistics = pl.DataFrame({"number": own["number"], **statistics_of(rule.fence, samples)})
        for at, (index, number, rows, among) in enumerate(own["target", "number", "rows", "among"].rows()):
            values = pilots[number][: -(-_PROFILED_ROWS * rows // among)]
            yield _FittedGroups(
                index, statistics[at], pl.DataFrame({"number": [number] * len(values), "value": values})
            )


def _scaled(rule: Rule, number: int, values: Floats) -> Floats:
    return on_rule_scale(rule, values)


def _column_fit(rule: Rule, unit: Unit, groups: pl.DataFrame, parts: Sequence[_FittedGroups]) -> ColumnFit:
    if not parts:
        return ColumnFit(unit.kind, unit.origin, {}, no_statistics(rule.fence))
    statistics = pl.concat(part.statistics for part in parts).sort("number").drop("number")
    table = groups.select("group", "rows").hstack(statistics).rechunk()
    sample = pl.concat(part.sample for part in parts).sort("number", "value")
    slots = sample["number"].to_numpy() - groups["number"][0]
    limits = Limits(rule, table, unit, "rows")
    profile = _profile(limits, sample["value"].to_numpy(), slots, groups["depth"].to_numpy()[slots])
    return ColumnFit(unit.kind, unit.origin, profile, table)


def _profile(limits: Limits, values: Floats, slots: Ints, depths: Ints) -> Profile:
    """The column's shape comes from all rows, and the shape within a group from the narrowest groups."""
    whole = NumericColumn("", limits.unit, values[depths == 0], None, None)
    profile = fence_profile(Comparison(whole, limits, None, None, np.zeros(1, np.intp), np.zeros(1, bool)))
    if not limits.rule.by:
        return profile
    narrowest, every = depths == depths.max(), np.arange(len(limits.table))
    measure = NumericColumn("", limits.unit, values[narrowest], None, None)
    within = fence_profile(Comparison(measure, limits, None, slots[narrowest], every, every < 0))
    return profile | ({"relative": within["relative"]} if "relative" in within else {})
