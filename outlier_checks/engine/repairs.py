"""New values for clipped, interpolated and blanked cells, in the type or format of their column."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from outlier_checks.common import rounding
from outlier_checks.common.arrays import Floats, Ints, Mask
from outlier_checks.common.errors import DataError
from outlier_checks.config.rule import REPAIRS, Rule
from outlier_checks.engine.evaluate.fences.windows import in_sequence
from outlier_checks.engine.explain.flags import Flags
from outlier_checks.engine.prepare.batch import Batch
from outlier_checks.engine.prepare.columns import is_text
from outlier_checks.engine.prepare.units import standard
from outlier_checks.methods.series import usual_intervals

_DAY = 86_400.0
_DEFAULT_GAP_ROWS = 3
_DEFAULT_GAP_STEPS = 10  # an outage may leave no rows at all, so its length in time is limited too


class Repair(NamedTuple):
    rule: str | None  # None for a reviewer's correction
    column: str
    rows: Ints  # rising
    values: pl.Series  # in the column's own type

    def filter(self, keep: Mask) -> "Repair":
        return self._replace(rows=self.rows[keep], values=self.values.filter(keep))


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
    lowest, highest = _inside(lower, 1, flags, batch), _inside(upper, -1, flags, batch)
    clipped = np.select([values > upper, values < lower], [highest, lowest], np.nan)
    return np.where(lowest > highest, np.nan, clipped)


def _inside(bounds: Floats, inward: int, flags: Flags, batch: Batch) -> Floats:
    """The nearest values that the column can hold at or above (1), or at or below (-1), the bounds."""
    values = _rounded_for_column(bounds, rounding.up if inward > 0 else rounding.down, flags, batch)
    dtype = batch.dtypes[flags.measure.name]
    if not dtype.is_float() or dtype == pl.Float64:
        return values
    # A narrow float is judged by its shortest decimal form. A large one must also be inside as it is stored.
    stored = pl.Series(values).cast(dtype).to_numpy()
    is_outside = (standard(pl.Series(stored)).to_numpy() - bounds) * inward < 0
    is_outside |= (stored % 1 == 0) & ((stored - bounds) * inward < 0)
    return np.where(is_outside, np.nextafter(stored, stored.dtype.type(inward * np.inf)), values)


def _interpolated(flags: Flags, same_column: Sequence[Flags], batch: Batch) -> Floats:
    """Values on the line between the nearest good rows of the group. NaN at an end or in a long gap."""
    measure, rule = flags.measure, flags.rule
    is_good = np.isfinite(measure.values)
    for other in same_column:
        if other.rule.action != "warn":
            is_good[other.rows] = False
    is_flagged = np.zeros(batch.rows, bool)
    is_flagged[flags.rows] = True
    rows, groups, places = in_sequence(rule, batch, batch.scope(rule.where))
    places = _as_times(rule, batch, places)
    good, gaps = np.flatnonzero(is_good[rows]), np.flatnonzero(is_flagged[rows])
    following = np.searchsorted(good, gaps)
    between = (following > 0) & (following < len(good))
    gaps, before, after = gaps[between], good[following[between] - 1], good[following[between]]
    span = places[after] - places[before]
    share = np.divide(places[gaps] - places[before], span, out=np.full(len(gaps), 0.5), where=span > 0)
    first, last = measure.values[rows[before]], measure.values[rows[after]]
    is_bridged = (groups[before] == groups[after]) & _is_short(rule.max_gap, groups, places, before, after)
    values = np.full(len(flags.rows), np.nan)
    values[np.searchsorted(flags.rows, rows[gaps])] = np.where(
        is_bridged, first + (last - first) * share, np.nan
    )
    return _rounded_for_column(values, np.rint, flags, batch)


def _as_times(rule: Rule, batch: Batch, places: Floats) -> Floats:
    """Numbers that are all dates, such as 20240131 or 202401311530, as seconds. Others are unchanged."""
    assert rule.order_column
    unit = batch.measure(rule.order_column).unit
    if unit.kind != "number" or not len(places):
        return places
    digits = len(str(int(places[0])))
    if unit.is_plain and digits in (6, 8, 10, 12, 14) and not (places % 1).any():
        text = pl.Series(places).cast(pl.Int64, strict=False).cast(pl.String) + "01000000"[digits - 6 :]
        times = text.str.to_datetime("%Y%m%d%H%M%S", strict=False)
        if not times.has_nulls() and times.dt.year().is_between(1700, 2200).all():
            return times.dt.epoch("s").to_numpy().astype(float)
    if isinstance(rule.max_gap, timedelta):
        raise DataError(
            f"Rule {rule.name!r}: max_gap is a duration, but {rule.order_column!r} holds numbers. "
            "Give max_gap as a number of rows."
        )
    return places


def _is_short(
    max_gap: int | timedelta | None, groups: Ints, places: Floats, before: Ints, after: Ints
) -> Mask:
    """Whether the gap between each pair of good rows may be bridged."""
    span, rows = places[after] - places[before], after - before - 1
    if isinstance(max_gap, timedelta):
        return span <= max_gap.total_seconds()
    if max_gap:
        return rows <= max_gap
    usual_step = usual_intervals(places, groups, groups.max(initial=0) + 1)
    return (rows <= _DEFAULT_GAP_ROWS) & (span <= _DEFAULT_GAP_STEPS * usual_step[groups[before]])


def _rounded_for_column(values: Floats, direction: rounding.Rounding, flags: Flags, batch: Batch) -> Floats:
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
    elif dtype.is_integer() or dtype == pl.Boolean or unit.holds_huge_integers:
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
