"""New values for clipped, interpolated and blanked cells, in the type or format of their column."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from outlier_checks.common import rounding
from outlier_checks.common.arrays import Floats, Ints
from outlier_checks.config.rule import REPAIRS
from outlier_checks.engine.evaluate.fences.windows import in_sequence
from outlier_checks.engine.explain.flags import Flags
from outlier_checks.engine.prepare.batch import Batch, both
from outlier_checks.engine.prepare.columns import is_text

_DAY = 86_400.0


class Repair(NamedTuple):
    rule: str | None  # None for a reviewer's correction
    column: str
    rows: Ints  # rising
    values: pl.Series  # in the column's own type


def plan_repairs(found: Sequence[Flags], batch: Batch) -> list[Repair]:
    """Sets each flag's replacement. Where repairs meet on a cell the later wins: blank is the safest."""
    repairs = []
    for action in REPAIRS:
        for flags in (flags for flags in found if flags.rule.action == action):
            name = flags.measure.name
            same_column = [other for other in found if other.measure.name == name]
            if action == "blank":
                flags.replacement = pl.repeat(None, len(flags.rows), dtype=batch.dtypes[name], eager=True)
            else:
                compute = _clipped if action == "clip" else _interpolated
                flags.replacement = _in_column_type(compute(flags, same_column, batch), flags, batch)
            repairs.append(Repair(flags.rule.name, name, flags.rows, flags.replacement))
    return repairs


def _clipped(flags: Flags, same_column: Sequence[Flags], batch: Batch) -> Floats:
    """The nearest value that the column can hold within the bounds of every rule that clips the cell."""
    lower, upper, values = flags.lower.copy(), flags.upper.copy(), flags.values
    for other in same_column:
        if other is not flags and other.rule.action == "clip":
            _, here, there = np.intersect1d(flags.rows, other.rows, assume_unique=True, return_indices=True)
            shift = float(other.measure.unit.origin - flags.measure.unit.origin)
            lower[here] = np.fmax(lower[here], other.lower[there] + shift)
            upper[here] = np.fmin(upper[here], other.upper[there] + shift)
    lowest, highest = _on_grid(lower, rounding.up, flags, batch), _on_grid(upper, rounding.down, flags, batch)
    clipped = np.select([values > upper, values < lower], [highest, lowest], np.nan)
    return np.where(lowest > highest, np.nan, clipped)


def _interpolated(flags: Flags, same_column: Sequence[Flags], batch: Batch) -> Floats:
    """On the line between the nearest sound values of its group. With none on one side there is no line."""
    measure, rule = flags.measure, flags.rule
    sound = np.isfinite(measure.values)
    for other in same_column:
        if other.rule.action != "warn":
            sound[other.rows] = False
    keep = sound.copy()
    keep[flags.rows] = True
    rows, groups, places = in_sequence(rule, batch, both(keep, batch.scope(rule.where)))
    anchors, gaps = np.flatnonzero(sound[rows]), np.flatnonzero(~sound[rows])
    following = np.searchsorted(anchors, gaps)
    between = (following > 0) & (following < len(anchors))
    gaps, before, after = gaps[between], anchors[following[between] - 1], anchors[following[between]]
    span = places[after] - places[before]
    share = np.divide(places[gaps] - places[before], span, out=np.full(len(gaps), 0.5), where=span > 0)
    first, last = measure.values[rows[before]], measure.values[rows[after]]
    values = np.full(len(flags.rows), np.nan)
    values[np.searchsorted(flags.rows, rows[gaps])] = np.where(
        groups[before] == groups[after], first + (last - first) * share, np.nan
    )
    return _on_grid(values, np.rint, flags, batch)


def _on_grid(values: Floats, direction: rounding.Rounding, flags: Flags, batch: Batch) -> Floats:
    """Round to what the column can hold."""
    name, unit = flags.measure.name, flags.measure.unit
    dtype = batch.dtypes[name]
    step = None
    if is_text(dtype):
        step = batch.parser.resolution(name)
    elif dtype == pl.Date:
        step = _DAY
    elif dtype.is_temporal():
        step = 1.0 if np.all(np.nan_to_num(flags.measure.values[:1000]) % 1 == 0) else 1e-3
    elif dtype.is_integer() or dtype == pl.Boolean or unit.origin:
        step = 1.0
    elif isinstance(dtype, pl.Decimal):
        step = 10.0**-dtype.scale
    elif dtype != pl.Float64:
        return rounding.round_at(values, rounding.decimal_scale(values, 6, 0), direction)
    if step is None:
        return values
    return (
        direction(values / step) * step
        if step >= 1
        else rounding.round_at(values, float(round(1 / step)), direction)
    )


def _in_column_type(values: Floats, flags: Flags, batch: Batch) -> pl.Series:
    name, dtype = flags.measure.name, batch.dtypes[flags.measure.name]
    typed = flags.measure.unit.decode(np.where(np.isfinite(values), values, np.nan))
    if is_text(dtype):
        return batch.parser.format(typed.alias(name)).alias("")
    if dtype == pl.Time:
        return (typed.to_physical() * 1000).cast(pl.Time, strict=False)
    return (typed.cast(pl.String) if dtype == pl.Decimal else typed).cast(dtype, strict=False)
