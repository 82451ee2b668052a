"""Finds errors that are too common to be outliers: placeholders, and values in the wrong unit.

Each sample is represented by at most `_GRID_POINTS` of its values, evenly spaced in rank. Many samples
are examined at once, as the rows of one matrix.
"""

from functools import cached_property

import numpy as np

from outlier_checks.common.arrays import Floats, Ints, Mask
from outlier_checks.methods.statistics.samples import OneSample, Samples

_GRID_POINTS = 200
_FEWEST_ERRORS = 3  # grid points; rarer errors are ordinary outliers
_FEWEST_DISTINCT = 5  # values that show a spread; fewer are a set of codes or prices

_MOST_PLACEHOLDERS = 3  # on one side
_FAR = 8  # a placeholder's distance from the other values, in spreads of those
_FAR_TOWARD_ZERO = 25  # zeros and minimum charges are usually real
_FAR_FROM_CODES = 30  # in magnitudes of the other values, where those show no spread
_FAR_ACROSS_ZERO = 4  # in steps between the other values; from -99 down no distance is needed

_WIDEST_COPY = 0.4  # the interquartile range of the logarithms, over the distance to the copy
_MOST_IN_VALLEY = 0.4  # values around the cut, over those of the copy
_FEWEST_FOR_A_COPY = 15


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


def may_hold_errors(probes: Floats) -> Mask:
    """A quick test that spares most samples the search. `probes` are a few order statistics, rising.

    A placeholder shows as a tie at one end, and a wrong unit as a jump in magnitude.
    """
    ends = np.array([probes[:4], probes[:-5:-1]])
    has_tie = (ends[:, 1:] == ends[:, :-1]).any(axis=(0, 1))
    sizes = np.abs(probes[2:-2])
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
        above, below = _high_placeholders(grid, 1), -_high_placeholders(_Grid(-grid.values), -1)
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


def _high_placeholders(grid: _Grid, sign: int) -> Floats:
    """A limit just below the placeholders at the top of each sample. `sign` is -1 for a mirrored grid."""
    limit, stop = np.full(len(grid.counts), np.inf), grid.counts - grid.counts // 100
    for _ in range(_MOST_PLACEHOLDERS):
        value = grid.at(stop - 1)
        rest = grid.count_below(value)
        errors = grid.counts - rest
        low, edge = grid.quantile(0.04, 0, rest), grid.quantile(0.96, 0, rest)
        gap, size = value - edge, np.maximum(np.abs(low), np.abs(edge))
        is_minority, is_varied = errors < rest, grid.distinct(0, rest) >= _FEWEST_DISTINCT

        # Placeholders at the other end may stretch the spread, so the nearer half of the values limits it.
        half = edge - grid.quantile(0.5, 0, rest)
        spread = np.where(half > 0, np.minimum(edge - low, 3 * half), edge - low)
        is_far = np.where(
            value > 0,
            (gap > _FAR * spread) & (gap > np.abs(edge)),
            (gap > _FAR_TOWARD_ZERO * (edge - low)) & (gap > -value) & is_minority,
        )
        # A negative value among others that are not, unless they run on to it as 2, 1, 0, -1 do.
        nearest, quartile = grid.at(rest - 1), 3 * rest // 4
        is_across_zero = (
            (sign < 0) & (value > 2 * np.maximum(nearest, 0)) & (grid.quantile(0.985, 0, rest) <= 0)
        )
        step = (nearest - grid.at(quartile)) / (grid.distinct(quartile, rest) - 1)
        is_far |= is_across_zero & ((value - nearest > _FAR_ACROSS_ZERO * step) | (value >= 99))
        is_far_from_codes = (gap > _FAR_FROM_CODES * size) & (size > 0) & is_minority
        is_far_from_codes |= is_across_zero & (value >= 999)

        is_repeated = (errors >= _FEWEST_ERRORS) & (grid.at(rest + 1) == value) & (rest >= _FEWEST_DISTINCT)
        is_found = is_repeated & np.where(is_varied, is_far, is_far_from_codes)
        limit = np.where(is_found, value - (value - nearest) / 100, limit)
        stop = np.where(grid.at(rest - 1) == grid.at(rest - 2), rest, 0)
        if not stop.any():
            break
    return limit


def _wrong_unit_limits(grid: _Grid, rows_per_point: Floats) -> tuple[Floats, Floats]:
    """Limits that leave out a minority whose magnitudes are those of the rest, times a power of ten."""
    logs = _Grid(np.log10(np.abs(np.where(grid.values == 0, np.nan, grid.values))))
    middle = logs.quantile(0.5, 0, logs.counts)
    largest, smallest = np.full(len(middle), np.inf), np.zeros(len(middle))
    for decades in (1.5, 1, 0.5):
        for cut, limit in ((middle + decades, largest), (middle - decades, smallest)):
            np.copyto(limit, 10**cut, where=_splits_copies(logs, cut, rows_per_point))
    # Values that are too small lie at an end only in a column that keeps to one side of zero.
    is_positive = (grid.quantile(0.01, 0, grid.counts) > 0) & (smallest > 0)
    is_negative = (grid.quantile(0.99, 0, grid.counts) < 0) & (smallest > 0)
    return np.where(is_positive, smallest, -largest), np.where(is_negative, -smallest, largest)


def _splits_copies(logs: _Grid, cut: Floats, rows_per_point: Floats) -> Mask:
    """Whether the logarithms on both sides of `cut` have the same quartiles, but for a whole number."""
    split = logs.count_below(cut)
    fewer = np.minimum(split, logs.counts - split)
    if not (is_possible := (fewer >= _FEWEST_ERRORS) & (logs.counts >= _FEWEST_FOR_A_COPY)).any():
        return is_possible
    small, large = (
        np.array([logs.quantile(share, start, stop) for share in (0.25, 0.5, 0.75)])
        for start, stop in ((0, split), (split, logs.counts))
    )
    power = np.rint(large[1] - small[1])
    is_enlarged = 2 * split > logs.counts
    spread = np.where(is_enlarged, small[2] - small[0], large[2] - large[0])
    noise = spread * (0.15 + 1.5 / fewer + 2 / np.sqrt(fewer * rows_per_point)) + 1e-9
    is_alike = np.abs(large - small - power).mean(axis=0) <= np.minimum(noise, power / 8)
    # Pack sizes such as 1 and 10 are no error.
    is_varied = (logs.distinct(0, logs.counts) >= 2 * _FEWEST_DISTINCT) | (power > 1)
    # A long tail is densest at the cut, where a copy leaves a valley.
    reach = np.maximum(spread / 2, power / 8)
    has_valley = logs.count_below(cut + reach) - logs.count_below(cut - reach) <= fewer * _MOST_IN_VALLEY
    # Real columns often trail off toward zero, so a smaller copy must stand further apart.
    is_apart = (power > 0) & (spread <= power * np.where(is_enlarged, _WIDEST_COPY, _WIDEST_COPY / 2))
    return is_possible & is_alike & is_varied & has_valley & is_apart
