"""The range that a metric of the next batch should lie in, from its values in earlier batches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from outlier_checks.common.arrays import Floats, Ints

MAX_BATCHES = 84  # twelve weeks of nights
MIN_BATCHES = 10
_RECENT = 7  # batches whose median is the current level
_FURTHEST = 1_000  # batches ahead
_DAY = 86_400
_WEEKDAY_GAIN = 0.8  # a weekday effect is used if it cuts the errors to this share


class Band(NamedTuple):
    lower: float
    usual: float
    upper: float
    by_weekday: bool = False

    def holds(self, value: float) -> bool:
        return self.lower <= value <= self.upper


class Tolerance(NamedTuple):
    """A change counts only if it is both unusual and large."""

    below: float  # in robust standard deviations of the forecast's past errors
    above: float
    factor: float  # the ratio to the usual value


def weekdays(seconds: Floats) -> Ints:
    """Monday is 0."""
    return ((seconds // _DAY + 3) % 7).astype(np.intp)


def forecast(times: Floats, values: Floats, at: float, tolerance: Tolerance, as_ratios: bool) -> Band | None:
    """The band at time `at`, from earlier values in order of time. None if too few, or too long ago.

    The usual value is the median of the last batches, plus the weekday's effect and the trend. The width
    comes from the errors that this forecast made in the past, when it looked as far ahead. With `as_ratios`,
    positive values are compared on a log scale.
    """
    times, values = times[-MAX_BATCHES:], values[-MAX_BATCHES:]
    if len(values) < MIN_BATCHES:
        return None
    is_log = as_ratios and bool(values.min() > 0)
    values = np.log(values) if is_log else values
    ahead = max(1, round((at - times[-1]) / np.median(np.diff(times))))
    if ahead > _FURTHEST:
        return None
    usual, spread = _level_and_spread(values, ahead)
    by_weekday = False
    if (effects := _weekday_effects(weekdays(times), values)) is not None:
        level, narrower = _level_and_spread(values - effects[weekdays(times)], ahead)
        if by_weekday := narrower < _WEEKDAY_GAIN * spread:
            usual, spread = level + effects[weekdays(np.array([at]))[0]], narrower
    floor = np.log(tolerance.factor) if is_log else abs(usual) * (tolerance.factor - 1)
    band = usual - max(tolerance.below * spread, floor), usual, usual + max(tolerance.above * spread, floor)
    lower, usual, upper = np.exp(band) if is_log else band
    return Band(float(lower), float(usual), float(upper), by_weekday)


def _level_and_spread(values: Floats, ahead: int) -> tuple[float, float]:
    window = min(_RECENT, len(values) // 3)
    levels = np.median(sliding_window_view(values, window), axis=1)
    tried = min(ahead, len(values) // 3)
    errors = values[window + tried - 1 :] - levels[:-tried]
    trend = np.median(errors)
    # The 90% quantile, not the median, since holidays and storms give errors a heavy tail.
    spread = np.quantile(np.abs(errors - trend), 0.9) / 1.645 * (1 + 4 / len(errors))
    further = (ahead + window / 2) / (tried + window / 2)
    return float(levels[-1] + trend), float(spread * np.sqrt(further) + abs(trend) * (further - 1) / 2)


def _weekday_effects(days: Ints, values: Floats) -> Floats | None:
    """For each weekday, how far it usually lies from the week around it. None with under two weeks."""
    if len(values) < 14 or np.count_nonzero(np.bincount(days)) < 2:
        return None
    weeks = np.median(sliding_window_view(values, 7), axis=1)
    offsets = values - np.concatenate([weeks[:1].repeat(3), weeks, weeks[-1:].repeat(3)])
    return np.array([np.median(own) if len(own := offsets[days == day]) > 1 else 0 for day in range(7)])


def gross_band(quantiles: Sequence[float]) -> Band:
    """Where a median may lie when nothing is known of earlier batches, from the history's quantiles at 1%,
    10%, 50%, 90% and 99%. It is wide enough for the seasons."""
    lowest, low, usual, high, highest = map(float, quantiles)
    lower = usual - max(4 * (usual - lowest), abs(usual) / 3)
    upper = usual + max(4 * (highest - usual), abs(usual) / 2)
    if low > 0:  # a slipped unit shows as a ratio long before it leaves a long tail
        lower, upper = max(lower, min(usual / 5, low / 2)), min(upper, max(usual * 5, high * 2))
    return Band(lower, usual, upper)


GROSS_SHARES = (0.01, 0.1, 0.5, 0.9, 0.99)
