"""Computes a fence's statistics in a window centred on each row, within its group."""

from datetime import timedelta

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints, Mask, blocks, kept, parallel_map
from outlier_checks.common.errors import DataError
from outlier_checks.config.rule import MAX_IN_WINDOW, MIN_IN_WINDOW, Rule
from outlier_checks.engine.evaluate.evaluator import fit_rows, on_rule_scale
from outlier_checks.engine.evaluate.fences.comparison import Comparison
from outlier_checks.engine.evaluate.fences.fit import (
    no_statistics,
    statistics_of,
    statistics_table,
)
from outlier_checks.engine.evaluate.fences.limits import Limits
from outlier_checks.engine.prepare.batch import Batch, NumericColumn, both
from outlier_checks.engine.prepare.groups import ALL_ROWS, NO_SLOT
from outlier_checks.methods.series import sensor_steps
from outlier_checks.methods.statistics.samples import WindowSamples

_CELLS_AT_ONCE = 1 << 18
_STEPS_ALLOWED = 2  # the least distance of a bound from the centre, in steps of the sensor


def in_sequence(rule: Rule, batch: Batch, keep: Mask | None) -> tuple[Ints, Ints, Floats]:
    """The kept rows sorted by group and then by the order column, with their groups and order values."""
    assert rule.order_column
    rows = batch.sequence(rule.by, rule.order_column)
    rows = rows if keep is None else kept(rows, keep[rows])
    groups = batch.levels(rule.by)[-1].codes.take(rows) if rule.by else np.zeros(len(rows), np.intp)
    return rows, groups, batch.measure(rule.order_column).values.take(rows)


def compare_in_windows(rule: Rule, batch: Batch, name: str) -> Comparison:
    assert rule.window
    measure, scope = batch.measure(name, 0 if rule.transform else None), batch.scope(rule.where)
    if isinstance(rule.window.size, timedelta) and batch.measure(rule.window.order).unit.kind == "number":
        batch.measure_as(
            rule.window.order, "timestamp", None, f"the window of rule {rule.name!r} is a duration and needs"
        )
    rows, groups, places = in_sequence(rule, batch, both(measure.finite, scope))
    # Every row gets a window, but only usable values fill it.
    usable = fit_rows(rule, measure, scope)
    fills = np.ones(len(rows), bool) if usable is None else usable[rows]
    filled = np.concatenate([[0], np.cumsum(fills)])
    starts, ends = (filled[edge] for edge in _edges(rule.window.size, groups, places))
    enough = ends - starts >= MIN_IN_WINDOW
    labels = batch.levels(rule.by)[-1].labels if rule.by else pl.Series([ALL_ROWS])
    table = _statistics(
        rule, measure, rows[fills], starts[enough], (ends - starts)[enough], labels.gather(groups[enough])
    )
    codes = np.full(batch.rows, len(table))
    codes[rows[enough]] = np.arange(len(table))
    slots = np.append(np.arange(len(table)), NO_SLOT)
    limits = Limits(rule, table, measure.unit, f"rows around it by {rule.window.order}")
    steps = sensor_steps(measure.values.take(rows), groups, len(labels))
    limits.widen(_STEPS_ALLOWED * steps[groups[enough]])
    return Comparison(measure, limits, scope, codes, slots, np.zeros(len(slots), bool))


def _edges(size: int | timedelta, groups: Ints, places: Floats) -> tuple[Ints, Ints]:
    if isinstance(size, int):
        counts = np.bincount(groups)
        group_ends, positions = np.cumsum(counts), np.arange(len(groups))
        starts = np.maximum(positions - size // 2, (group_ends - counts)[groups])
        return starts, np.minimum(positions + (size + 1) // 2, group_ends[groups])
    # Ranks in place of times, so that group and time fit one exact integer.
    ranks = pl.Series(places).rank("dense").to_numpy() - 1
    moments = np.empty(int(ranks.max(initial=0)) + 1)
    moments[ranks] = places
    half, base = size.total_seconds() / 2 + 5e-7, groups * (len(moments) + 1)
    own, first, end = (
        base + np.searchsorted(moments, moments + shift).take(ranks) for shift in (0, -half, half)
    )
    return np.searchsorted(own, first), np.searchsorted(own, end)


def _statistics(
    rule: Rule, measure: NumericColumn, rows: Ints, starts: Ints, counts: Ints, groups: pl.Series
) -> pl.DataFrame:
    fence = rule.fence
    if not len(counts):
        return no_statistics(fence)
    if (widest := int(counts.max())) > MAX_IN_WINDOW:
        raise DataError(
            f"Rule {rule.name!r}: a window holds {widest:,} rows, above the limit of {MAX_IN_WINDOW:,}. "
            "Shorten the window, or split the rows with by."
        )
    values = np.concatenate([on_rule_scale(rule, measure.values.take(rows)), np.full(widest, np.nan)])

    def of_block(block: slice) -> dict[str, Floats]:
        width = int(counts[block].max())
        matrix = np.lib.stride_tricks.sliding_window_view(values, width)[starts[block]]
        matrix[np.arange(width) >= counts[block, None]] = np.nan
        return statistics_of(fence, WindowSamples(matrix, counts[block]))

    parts = parallel_map(
        of_block, list(blocks(len(counts), max(1, _CELLS_AT_ONCE // widest))), len(counts) * widest
    )
    return statistics_table(
        groups, counts, {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    )
