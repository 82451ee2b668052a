"""The `series` method: spikes, jumps and flat lines in a sensor's readings.

Every function takes readings sorted by group and then by time, with the group code of each.
"""

from typing import ClassVar, Literal, NamedTuple

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints, Mask, run_starts
from outlier_checks.common.value_types import Positive
from outlier_checks.methods.base import Method

MIN_READINGS = 10
_NEIGHBOURS = 9  # the changes around a reading give the typical change there
_LOWEST, _HIGHEST = 0.6, 100  # limits on that typical change, as multiples of the usual one
_LONGEST_SPIKE = 288  # readings: a day at five-minute intervals
_JUMP_FACTOR = 2  # a change that does not come back must be this much larger than a spike
_TIMES_USUAL_RUN, _SHORTEST_FLAT_LINE = 8, 10


class Series(Method):
    """Compares each reading with its neighbours in `order`. `threshold` is in typical changes."""

    method: Literal["series"] = "series"
    threshold: Positive = 6.0

    evaluator: ClassVar[str] = "series"
    needs_order: ClassVar[bool] = True
    summary: ClassVar[str] = (
        "Flags spikes, sudden jumps, flat lines and placeholders in a series of readings."
    )
    refused_settings: ClassVar[tuple[str, ...]] = ("side", "votes", "window", "transform", "min_rows")


def is_smooth_series(values: Floats) -> bool:
    """Whether values in time order look like a sensor's: they go up and down, and each is near the last."""
    values = values[np.isfinite(values)]
    changes = np.diff(values)
    changes = changes[changes != 0]
    if len(changes) < 5 * MIN_READINGS or not 0.1 < (changes > 0).mean() < 0.9:
        return False
    to_any_other = np.abs(values - np.random.default_rng(0).permutation(values))
    return bool(np.median(np.abs(changes)) < 0.25 * np.median(to_any_other))


def _per_group(values: Floats, groups: Ints, statistic: pl.Expr, size: int) -> Floats:
    """A statistic of the column `x` for each of `size` groups; 0 for a group with no value."""
    table = pl.DataFrame({"group": groups, "x": values}).group_by("group").agg(x=statistic)
    result = np.zeros(size)
    result[table["group"].to_numpy()] = table["x"].fill_null(0).to_numpy()
    return result


def _changes(values: Floats, groups: Ints) -> tuple[Floats, Ints]:
    """The sizes of the changes within groups, and the group of each."""
    within = groups[1:] == groups[:-1]
    return np.abs(np.diff(values))[within], groups[1:][within]


def usual_intervals(times: Floats, groups: Ints, size: int) -> Floats:
    """For each group, the usual time between readings. The lower median, in case there are only two."""
    x = pl.col("x")
    return _per_group(*_changes(times, groups), x.filter(x > 0).quantile(0.5, "lower"), size)


def sensor_steps(values: Floats, groups: Ints, size: int) -> Floats:
    """For each group, the smallest change that its sensor can show."""
    x = pl.col("x")
    spacings = x.unique().sort().diff().drop_nulls()
    spacing = spacings.quantile(0.5, "lower")
    is_regular = ((spacings / spacing - 1).abs() < 0.2).sum() >= (spacings.len() / 2).clip(2)
    is_flicker = (spacing <= 0.05 * x.median().abs()) & ((x.diff() != 0).sum() >= 6)
    steps = _per_group(values, groups, pl.when(is_regular | is_flicker).then(spacing), size)
    # Otherwise the distinct values may be a constant and its spikes, and only their decimals tell the step.
    sample = values[:: 1 + len(values) // 1000]
    decimals = next((n for n in range(7) if np.allclose(sample, sample.round(n), 1e-14, 0)), np.inf)
    return np.where(steps > 0, steps, 10.0**-decimals)


def run_lengths(values: Floats, groups: Ints) -> tuple[Ints, Ints]:
    """The length and the group of each run of equal readings."""
    starts = np.flatnonzero(run_starts(values) | run_starts(groups))
    return np.diff(starts, append=len(values)), groups[starts]


def usual_behaviour(values: Floats, groups: Ints, size: int) -> dict[str, Floats]:
    """For each group: its `rows`, a large but ordinary `change`, and a long but ordinary flat `run`."""
    x = pl.col("x")
    lengths, run_groups = run_lengths(values, groups)
    run = pl.when(x.len() >= MIN_READINGS).then(x.quantile(0.99, "lower")).otherwise(x.max())
    change = _per_group(*_changes(values, groups), x.quantile(0.9, "lower"), size)
    return {
        "rows": np.bincount(groups, minlength=size).astype(float),
        "change": np.maximum(change, sensor_steps(values, groups, size)),
        "run": _per_group(lengths.astype(float), run_groups, run, size),
    }


def flat_line_limit(usual_run: Floats) -> Floats:
    return np.maximum(_TIMES_USUAL_RUN * usual_run, _SHORTEST_FLAT_LINE)


class Expected(NamedTuple):
    """For each reading. One that is further than `reach` from `centre` is flagged."""

    centre: Floats
    reach: Floats
    in_spike: Mask


def expected_readings(
    values: Floats, times: Floats, groups: Ints, usual_change: Floats, threshold: float
) -> Expected:
    """Each reading is expected near the one before; in a spike, near the line between its two sides."""
    is_first = run_starts(groups)
    centre = np.where(is_first, values, np.roll(values, 1))
    changes = np.abs(values - centre)
    floor = _LOWEST * usual_change
    # Spikes close together would hide each other, so a change that is undone at once gets a wider window.
    is_undone = np.abs(np.roll(values, -1) - centre) < changes / 10
    narrow, wide = (
        pl.col("change").rolling_quantile(0.75, "lower", size, min_samples=1, center=True).over("group")
        for size in (_NEIGHBOURS, 3 * _NEIGHBOURS)
    )
    typical = pl.when(pl.Series(is_undone)).then(pl.min_horizontal(narrow, wide)).otherwise(narrow)
    typical_change = pl.DataFrame({"group": groups, "change": changes}).select(typical).to_series().to_numpy()
    limit = threshold * typical_change.clip(floor, _HIGHEST * usual_change)
    # After an outage the series may have moved on.
    interval = usual_intervals(times, groups, groups.max(initial=0) + 1)[groups]
    waited = np.divide(times - np.roll(times, 1), interval, out=np.ones(len(times)), where=interval > 0)
    limit = np.maximum(limit, threshold * floor * waited / 2)
    reach, in_spike = _JUMP_FACTOR * limit, np.zeros(len(values), bool)

    ends, resume = np.cumsum(np.bincount(groups))[groups], 0
    for start in np.flatnonzero(changes > limit).tolist():
        if start < resume:
            continue
        ahead = slice(start, min(start + _LONGEST_SPIKE + 1, ends[start]))
        is_back = np.abs(values[ahead] - values[start - 1]) < changes[start] / 2
        end = start + int(is_back.argmax())
        if end > start and changes[end] > limit[start]:
            sides, resume = [start - 1, end], end + 1
            centre[start:end] = np.interp(times[start:end], times[sides], values[sides])
            reach[start:end], in_spike[start:end], centre[end] = limit[start], True, values[end]
        elif is_first[start - 1]:  # the odd one is the group's first reading
            centre[start - 1], centre[start], reach[start - 1] = values[start], values[start], reach[start]
    return Expected(centre, reach, in_spike)
