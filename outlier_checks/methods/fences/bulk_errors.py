"""Finds errors that are too common to be outliers: placeholders, and values in the wrong unit.

Each sample is represented by at most `_GRID_POINTS` of its values, evenly spaced in rank. Many samples
are examined at once, as the rows of one matrix.
"""

from functools import cached_property

import numpy as np

from outlier_checks.common.arrays import Floats, Ints, Mask
from outlier_checks.methods.statistics.samples import OneSample, Samples

_GRID_POINTS = 200
_MIN_ERRORS = 3  # grid points; rarer errors are ordinary outliers
_MIN_DISTINCT = 5  # values that show a spread; fewer are a set of codes or prices

_MAX_PLACEHOLDERS = 3  # on one side
_FAR = 8  # a placeholder's distance from the other values, in spreads of those
_FAR_TOWARD_ZERO = 25  # zeros and minimum charges are usually real
_FAR_FROM_CODES = 30  # in magnitudes of the other values, where those show no spread
_FAR_ACROSS_ZERO = 4  # in steps between the other values; from -99 down no distance is needed

_WIDEST_COPY = 0.4  # the interquartile range of the logarithms, over the distance to the copy
_MAX_IN_VALLEY = 0.4  # values around the cut, over those of the copy
_MIN_FOR_A_COPY = 30
_MIN_FOR_A_CLOSE_ERROR = 60  # for a placeholder such as -1, or a factor of only ten


class _Grid:
    """A sorted sample in each row of a matrix, padded on the right with NaN."""

    def __init__(self, values: Floats) -> None:
        self.values = np.sort(values, axis=1)
        self.counts = np.count_nonzero(~np.isnan(values), axis=1)

    def at(self, positions: Ints) -> Floats:
        return self.values[np.arange(len(self.values)), positions.clip(0, self.values.shape[1] - 1)]

    def quantile(self, share: float, start: Ints | int, stop: Ints) -> Floats:
        """Of the points from `start` up to `stop`. Always one of the values."""
        return self.at(start + (share * (stop - start)).astype(np.intp))

    @cached_property
    def _changes(self) -> Ints:
        return np.cumsum(np.diff(self.values, axis=1, prepend=self.values[:, :1]) > 0, axis=1)

    def distinct(self, start: Ints | int, stop: Ints) -> Ints:
        rows, last = np.arange(len(self.values)), self.values.shape[1] - 1
        return self._changes[rows, (stop - 1).clip(0)] - self._changes[rows, np.minimum(start, last)] + 1

    def count_below(self, limits: Floats) -> Ints:
        return np.count_nonzero(self.values < limits[:, None], axis=1)

    def within(self, lower: Floats, upper: Floats) -> "_Grid":
        is_kept = (self.values >= lower[:, None]) & (self.values < upper[:, None])
        return _Grid(np.where(is_kept, self.values, np.nan))


def _grid_of(samples: Samples) -> _Grid:
    points = np.minimum(samples.counts, _GRID_POINTS)
    steps = np.arange(points.max())[:, None]
    ranks = np.minimum((2 * steps + 1) * samples.counts // (2 * points), samples.counts - 1)
    return _Grid(np.where(steps < points, samples.ordered(ranks), np.nan).T)


def may_hold_errors(probes: Floats, ranks: Ints) -> Mask:
    """A quick test that spares most samples the search.

    `probes` are the values at nine `ranks`: about 0.2%, 1%, 2.5% and 10% from each end, and the median.
    A placeholder shows as a tie that is negative or beside a long step, a wrong unit as a jump in magnitude.
    """
    steps = np.diff(probes, axis=0)
    has_tie = ((steps == 0) & (np.diff(ranks, axis=0) > 0)).any(axis=0)
    has_tie &= (probes[2] < 0) | (3 * steps.max(axis=0) > probes[-1] - probes[0])
    sizes = np.abs(probes[2:-2])
    sizes[2] = np.maximum(sizes[2], np.minimum(-probes[3], probes[5]) / 2)  # a median near 0 is no jump
    sizes = np.where(sizes == 0, sizes[2], sizes)  # nor are a few zeros
    return has_tie | (np.maximum(sizes[1:], sizes[:-1]) > 4 * np.minimum(sizes[1:], sizes[:-1])).any(axis=0)


@np.errstate(all="ignore")
def error_limits(samples: Samples) -> tuple[Floats, Floats]:
    """For each sample, the range that leaves out its common errors. Infinite where there are none."""
    grid = _grid_of(samples)
    lower, upper = _placeholder_limits(grid)
    scaled_below, scaled_above = _wrong_unit_limits(grid.within(lower, upper), samples.counts / grid.counts)
    return np.maximum(lower, scaled_below), np.minimum(upper, scaled_above)


@np.errstate(all="ignore")
def placeholders(values: Floats) -> list[float]:
    """The repeated values, far from all others, that seem to stand for "no value"."""
    values = values[np.isfinite(values)]
    if not len(values):
        return []
    lower, upper = _placeholder_limits(_grid_of(OneSample(values)))
    distinct, counts = np.unique(values[(values < lower) | (values >= upper)], return_counts=True)
    return distinct[counts >= max(2, len(values) / _GRID_POINTS)].tolist()


def _placeholder_limits(grid: _Grid) -> tuple[Floats, Floats]:
    """Placeholders at one end stretch the spread by which the other end is judged, so look twice."""
    lower, upper = np.full(len(grid.counts), -np.inf), np.full(len(grid.counts), np.inf)
    for _ in range(2):
        above, below = _high_placeholders(grid, False), -_high_placeholders(_Grid(-grid.values), True)
        # Of two groups of values that are far apart, only one can be the placeholders.
        is_possible = below < above
        lower, upper = (
            np.where(is_possible, np.maximum(lower, below), lower),
            np.where(is_possible, np.minimum(upper, above), upper),
        )
        if np.isinf(above).all() and np.isinf(below).all():
            break
        grid = grid.within(lower, upper)
    return lower, upper


def _high_placeholders(grid: _Grid, is_mirrored: bool) -> Floats:
    """A limit just below the placeholders at the top of each sample. Tries its highest repeated values."""
    limit, stop = np.full(len(grid.counts), np.inf), grid.counts - grid.counts // 100
    for _ in range(_MAX_PLACEHOLDERS):
        value = grid.at(stop - 1)
        rest = grid.count_below(value)
        is_repeated = (grid.counts - rest >= _MIN_ERRORS) & (grid.at(rest + 1) == value)
        is_found = is_repeated & (rest >= _MIN_DISTINCT) & _is_far(grid, value, rest, is_mirrored)
        nearest = grid.at(rest - 1)
        limit = np.where(is_found, value - (value - nearest) / 100, limit)
        stop = np.where(nearest == grid.at(rest - 2), rest, 0)
        if not stop.any():
            break
    return limit


def _is_far(grid: _Grid, value: Floats, rest: Ints, is_mirrored: bool) -> Mask:
    """Whether a value is too far above the `rest` points below it to be one of their kind."""
    low, middle, high = (grid.quantile(share, 0, rest) for share in (0.04, 0.5, 0.96))
    gap, is_minority = value - high, 2 * rest > grid.counts

    # Placeholders at the other end may stretch the spread, so the upper half of the rest limits it.
    spread = np.where(high > middle, np.minimum(high - low, 3 * (high - middle)), high - low)
    is_far = np.where(
        value > 0,
        gap > np.maximum(_FAR * spread, np.abs(high)),
        (gap > np.maximum(_FAR_TOWARD_ZERO * (high - low), -value)) & is_minority,
    )

    # A negative whole number among others that are not, unless they run on to it as 2, 1, 0, -1 do.
    nearest, quartile = grid.at(rest - 1), 3 * rest // 4
    is_negative = is_mirrored & (value > 2 * np.maximum(nearest, 0)) & (grid.quantile(0.985, 0, rest) <= 0)
    step = (nearest - grid.at(quartile)) / (grid.distinct(quartile, rest) - 1)
    stands_apart = (value - nearest > _FAR_ACROSS_ZERO * step) & (grid.counts >= _MIN_FOR_A_CLOSE_ERROR)
    is_far |= is_negative & ((stands_apart & (value == np.rint(value))) | (value >= 99))

    size = np.maximum(np.abs(low), np.abs(high))
    is_far_from_codes = (gap > _FAR_FROM_CODES * size) & (size > 0) & is_minority
    is_far_from_codes |= is_negative & (value >= 999)
    return np.where(grid.distinct(0, rest) >= _MIN_DISTINCT, is_far, is_far_from_codes)


def _wrong_unit_limits(grid: _Grid, rows_per_point: Floats) -> tuple[Floats, Floats]:
    """Limits that leave out a minority whose magnitudes are those of the rest, times a power of ten."""
    logs = _Grid(np.log10(np.abs(np.where(grid.values == 0, np.nan, grid.values))))
    middle = logs.quantile(0.5, 0, logs.counts)
    largest, smallest = np.full(len(middle), np.inf), np.zeros(len(middle))
    for decades in (1.5, 1, 0.5):
        for cut, limit in ((middle + decades, largest), (middle - decades, smallest)):
            np.copyto(
                limit,
                10**cut,
                where=_splits_copies(logs, cut, rows_per_point) & _has_same_signs(grid, 10**cut, logs.counts),
            )
    # Values that are too small lie at an end only in a column that keeps to one side of zero.
    is_positive = (grid.quantile(0.01, 0, grid.counts) > 0) & (smallest > 0)
    is_negative = (grid.quantile(0.99, 0, grid.counts) < 0) & (smallest > 0)
    return np.where(is_positive, smallest, -largest), np.where(is_negative, -smallest, largest)


def _has_same_signs(grid: _Grid, cut: Floats, not_zero: Ints) -> Mask:
    """Whether the values larger in magnitude than `cut` are about as often negative as the smaller ones."""
    negative, large_negative = grid.count_below(np.zeros(len(cut))), grid.count_below(-cut)
    large = large_negative + grid.counts - grid.count_below(cut)
    difference = large_negative / large - (negative - large_negative) / (not_zero - large)
    return np.abs(difference) <= 0.1 + 0.8 / np.sqrt(np.minimum(large, not_zero - large))


def _splits_copies(logs: _Grid, cut: Floats, rows_per_point: Floats) -> Mask:
    """Whether the logarithms on both sides of `cut` have the same quantiles, but for a whole number."""
    split = logs.count_below(cut)
    fewer = np.minimum(split, logs.counts - split)
    if not (is_possible := (fewer >= _MIN_ERRORS) & (logs.counts >= _MIN_FOR_A_COPY)).any():
        return is_possible
    small, large = (
        np.array([logs.quantile(share, start, stop) for share in (0.1, 0.25, 0.5, 0.75, 0.9)])
        for start, stop in ((0, split), (split, logs.counts))
    )
    power = np.rint(large[2] - small[2])
    is_enlarged = 2 * split > logs.counts
    spread = np.where(is_enlarged, small[3] - small[1], large[3] - large[1])
    noise = spread * (0.06 + 1.5 / fewer + 2 / np.sqrt(fewer * rows_per_point)) + 1e-9
    is_alike = np.abs(large - small - power).mean(axis=0) <= np.minimum(noise, power / 8)
    # A long tail is densest at the cut, where a copy leaves a valley.
    reach = np.maximum(spread / 2, power / 8)
    in_valley = (logs.count_below(cut + reach) - logs.count_below(cut - reach)) / fewer
    # Real columns often trail off toward zero, so a smaller copy must stand further apart.
    is_apart = spread <= power * np.where(is_enlarged & (power > 1), _WIDEST_COPY, _WIDEST_COPY / 2)
    # Real values are often ten times each other, as pack sizes are, so that factor needs an empty valley.
    is_tenfold = (power == 1) & (in_valley <= _MAX_IN_VALLEY / 10) & (logs.counts >= _MIN_FOR_A_CLOSE_ERROR)
    is_tenfold &= logs.distinct(0, logs.counts) >= 2 * _MIN_DISTINCT
    return is_possible & is_alike & is_apart & (is_tenfold | ((power > 1) & (in_valley <= _MAX_IN_VALLEY)))
