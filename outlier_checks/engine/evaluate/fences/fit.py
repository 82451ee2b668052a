"""Computes a fence's statistics for each group of a column, and for the wider groups to fall back to."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Mask, kept
from outlier_checks.config.rule import Rule
from outlier_checks.engine.evaluate.evaluator import on_rule_scale
from outlier_checks.engine.prepare.batch import NumericColumn, count
from outlier_checks.engine.prepare.groups import ALL_ROWS, Level
from outlier_checks.methods import Fence
from outlier_checks.methods.statistics.basic import compute_all
from outlier_checks.methods.statistics.samples import GroupSamples, OneSample, Samples

_ALL_ROWS = pl.Series([ALL_ROWS])


class _Sampled(NamedTuple):
    samples: Samples | None  # of the groups with enough rows
    labels: pl.Series
    is_complete: bool  # every group has enough


SharedSamples = dict[tuple[object, ...], _Sampled]
"""The samples of one column, kept so that its rules share statistics."""


def statistics_of(fence: Fence, samples: Samples) -> dict[str, Floats]:
    wanted = fence.statistics()
    with np.errstate(over="ignore", invalid="ignore"):
        return dict(zip(wanted, np.nan_to_num(compute_all(wanted.values(), samples)), strict=True))


def statistics_table(groups: pl.Series, rows: np.ndarray, statistics: Mapping[str, Floats]) -> pl.DataFrame:
    figures = {"rows": rows.astype(np.int64), **statistics}
    return pl.DataFrame([groups.alias("group"), *map(pl.Series, figures, figures.values())])


def no_statistics(fence: Fence) -> pl.DataFrame:
    return statistics_table(
        pl.Series(dtype=pl.String), np.empty(0), dict.fromkeys(fence.statistics(), np.empty(0))
    )


def fit_groups(
    rule: Rule,
    measure: NumericColumn,
    usable: Mask | None,
    levels: Sequence[Level],
    every_level: bool,
    shared: SharedSamples,
) -> pl.DataFrame:
    """Widest group first. Without `every_level`, wider groups are fitted only if this batch needs them."""
    if not count(usable, len(measure.values)):
        return no_statistics(rule.fence)
    tables = []
    for depth in range(len(levels), -1, -1):
        key = (rule.where, rule.transform, rule.by[:depth], depth and rule.min_rows)
        if key not in shared:
            shared[key] = _sampled(rule, measure, usable, levels[depth - 1] if depth else None)
        samples, labels, is_complete = shared[key]
        if samples is not None:
            tables.append(statistics_table(labels, samples.counts, statistics_of(rule.fence, samples)))
        if is_complete and not every_level:
            break
    tables = [table.sort("group") if every_level else table for table in reversed(tables)]
    return pl.concat(tables, rechunk=True) if len(tables) > 1 else tables[0]


def _sampled(rule: Rule, measure: NumericColumn, usable: Mask | None, level: Level | None) -> _Sampled:
    if level is None:
        return _Sampled(OneSample(on_rule_scale(rule, kept(measure.values, usable))), _ALL_ROWS, True)
    is_large, rows, grouping = level.large_groups(usable, rule.min_rows)
    if not is_large.any():
        return _Sampled(None, level.labels, False)
    samples = GroupSamples(on_rule_scale(rule, kept(measure.values, rows)), grouping)
    return _Sampled(samples, level.labels.filter(is_large), bool(is_large.all()))
