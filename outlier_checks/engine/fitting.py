"""Computes a fence's statistics for each group of a column, and for the wider groups to fall back to."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from outlier_checks.arrays import Floats, Mask
from outlier_checks.config.rule import Rule
from outlier_checks.engine.batch import Measure, both
from outlier_checks.engine.groups import ALL_ROWS, Level
from outlier_checks.errors import DataError
from outlier_checks.methods import Fence
from outlier_checks.methods.samples import Grouping, GroupSamples, OneSample, Samples
from outlier_checks.methods.statistics import compute_all

SharedSamples = dict[tuple[object, ...], Samples]
"""The samples of one column, kept so that its rules share statistics."""


def fit_rows(rule: Rule, measure: Measure, scope: Mask | None) -> Mask | None:
    """The rows that a rule learns from."""
    usable = both(measure.finite, scope)
    if rule.transform is None:
        return usable
    if measure.unit.kind == "timestamp":
        raise DataError(f"Rule {rule.name!r}: {measure.name!r} holds timestamps, which have no logarithm.")
    return both(usable, measure.values > 0)


def on_rule_scale(rule: Rule, values: Floats) -> Floats:
    return np.log(values) if rule.transform else values


def statistics_of(fence: Fence, samples: Samples) -> dict[str, Floats]:
    wanted = fence.statistics()
    with np.errstate(over="ignore", invalid="ignore"):
        return {
            name: np.nan_to_num(each)
            for name, each in zip(wanted, compute_all(wanted.values(), samples), strict=True)
        }


def statistics_table(groups: pl.Series, rows: np.ndarray, statistics: Mapping[str, Floats]) -> pl.DataFrame:
    return pl.DataFrame({"group": groups, "rows": rows.astype(np.int64), **statistics})


def no_statistics(fence: Fence) -> pl.DataFrame:
    return statistics_table(
        pl.Series(dtype=pl.String), np.empty(0), dict.fromkeys(fence.statistics(), np.empty(0))
    )


def fit_groups(
    rule: Rule,
    measure: Measure,
    usable: Mask | None,
    levels: Sequence[Level],
    every_level: bool,
    shared: SharedSamples,
) -> pl.DataFrame:
    """Widest group first. Without `every_level`, wider groups are fitted only if this batch needs them."""
    assert isinstance(rule.method, Fence)
    values = on_rule_scale(rule, measure.values if usable is None else measure.values.compress(usable))
    if not len(values):
        return no_statistics(rule.method)
    tables = []
    for depth in range(len(levels), -1, -1):
        samples: Samples | None = OneSample(values)
        labels, is_complete = pl.Series([ALL_ROWS]), True
        if depth:
            samples, labels, is_complete = _large_groups(values, usable, levels[depth - 1], rule.min_rows)
        if samples is not None:
            key = (rule.where, rule.transform, rule.by[:depth], depth and rule.min_rows)
            samples = shared.setdefault(key, samples)
            tables.append(statistics_table(labels, samples.counts, statistics_of(rule.method, samples)))
        if is_complete and not every_level:
            break
    return pl.concat(
        [table.sort("group") if every_level else table for table in reversed(tables)], rechunk=True
    )


def _large_groups(
    values: Floats, usable: Mask | None, level: Level, min_rows: int
) -> tuple[Samples | None, pl.Series, bool]:
    """The groups with enough rows, and whether that is all of them."""
    codes, counts = level.codes, level.counts
    if usable is not None:
        codes = codes.compress(usable)
        counts = np.bincount(codes, minlength=len(counts))
    large = counts >= min_rows
    if large.all():
        return (
            GroupSamples(values, level.grouping if usable is None else Grouping(codes, counts)),
            level.labels,
            True,
        )
    if not large.any():
        return None, level.labels, False
    kept = large.take(codes)
    renumbered = (np.cumsum(large) - 1).take(codes.compress(kept))
    return (
        GroupSamples(values.compress(kept), Grouping(renumbered, counts[large])),
        level.labels.filter(large),
        False,
    )
