"""The default fence: find where each tail ends, and add a margin.

Common errors are left out first (see `bulk_errors`). Each tail is then probed at a few ranks, from the
inside out, and ends at the last probe before a gap.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints, Mask
from outlier_checks.common.value_types import Positive
from outlier_checks.methods.base import Basis, Bounds, Fence, Formatter
from outlier_checks.methods.fences.bulk_errors import error_limits, may_hold_errors
from outlier_checks.methods.statistics.basic import Statistic
from outlier_checks.methods.statistics.samples import Samples

Side = Literal[-1, 1]
Numbers = TypeVar("Numbers", Floats, pl.Expr)

# The probes of a tail, from the inside out: the share of the sample beyond each, and how many values more.
_PROBES = ((0.1, 4), (0.025, 2), (0.01, 1), (0.0018, 1), *((0.0003 / 6**step, 0) for step in range(8)))
_SHOULDER, _START, _OUTER = 0, 1, 3
# The longest step that is no gap, in tail lengths: up to the outer probe, and past it.
_INNER_STEP, _OUTER_STEP = 0.9, 0.1
_SMALL_SAMPLE_STEP = 8  # divided by the sample size, since ranks of a small sample lie far apart
_MAX_SKEW = 30  # a tail so many times as long as the other may take steps so many times as long
_MAX_RATIO = 5  # of a step toward zero, in a tail that was level until then
_MAX_GROWTH = 2.5  # of a step in a tail that runs on, over the two steps before it
_MIN_TO_RUN_ON = 16  # values beyond the outer probe
_MIN_IN_FLAT_TAIL = 4
_MIN_FOR_A_SPREAD, _TINY_SAMPLE_STEP = 5, 10  # among fewer values, a step is judged by the median's size

ENOUGH_TO_SHOW_A_SIGN = 20
"""Fewer values may all have one sign by chance."""


class _Margin(NamedTuple):
    """A bound is a distance past its tail's end or, toward zero, the end over a ratio if that is nearer."""

    side: Side
    end: pl.Expr
    distance: pl.Expr
    ratio: pl.Expr
    keeps_sign: pl.Expr

    @property
    def is_ratio(self) -> pl.Expr:
        return self.keeps_sign & (self.end.abs() * (1 - 1 / self.ratio) < self.distance)

    @property
    def bound(self) -> pl.Expr:
        by_distance = self.end + self.side * self.distance
        return pl.when(self.is_ratio).then(self.end / self.ratio).otherwise(by_distance)

    def words(self, fmt: Formatter) -> pl.Expr:
        end = ("low end " if self.side < 0 else "high end ") + fmt.level(self.end)
        by_distance = end + (" - margin " if self.side < 0 else " + margin ") + fmt.span(self.distance)
        return (
            pl.when(self.is_ratio & (self.end == 0))
            .then(pl.lit(f"usual values are never {'negative' if self.side < 0 else 'positive'}"))
            .when(self.is_ratio)
            .then(end + " ÷ " + fmt.plain(self.ratio.round(2)))
            .otherwise(by_distance)
        )


class Auto(Fence):
    """Follows each tail to its end or its first gap, and adds a margin. `threshold` scales the margin."""

    method: Literal["auto"] = "auto"
    threshold: Positive = 1.0

    def statistics(self) -> Mapping[str, Statistic]:
        return {field: TailStatistic(field) for field in Tails._fields}

    def _margin(self, side: Side, statistics: Mapping[str, pl.Expr]) -> _Margin:
        names = ("low", "high", "below", "low_run") if side < 0 else ("high", "low", "above", "high_run")
        end, other_end, beyond, run, median, size = (statistics[name] for name in (*names, "median", "size"))
        # The more of the tail lies past its end, or is unseen in a small sample, the more room it needs.
        lengths = 0.12 + 40 * (beyond + 4) / size
        distance = self.threshold * lengths * tail_length((end - median).abs(), (other_end - median).abs())
        # The smallest of n values from a tail that runs down to zero is undercut by this ratio once in 1,500.
        ratio = 1 + self.threshold * (
            0.1 + 1500 / size + pl.when(end != 0).then(run / end.abs()).otherwise(0)
        )
        keeps_sign = (side * end <= 0) & (size >= ENOUGH_TO_SHOW_A_SIGN)
        return _Margin(side, end, distance + self.threshold * run, ratio, keeps_sign)

    def bounds(self, **statistics: pl.Expr) -> Bounds:
        lower, upper = self._margin(-1, statistics), self._margin(1, statistics)
        return Bounds(lower.bound, upper.bound, statistics["median"])

    def usual_range(self, **statistics: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
        return statistics["low"], statistics["high"]

    def basis(self, fmt: Formatter, **statistics: pl.Expr) -> Basis:
        lower, upper = self._margin(-1, statistics), self._margin(1, statistics)
        return Basis(lower.words(fmt), upper.words(fmt))


class Tails(NamedTuple):
    """What `auto` learns from each sample, once its placeholders and values in a wrong unit are left out."""

    low: Floats  # the end of the lower tail
    median: Floats
    high: Floats
    below: Floats  # how many values lie past the low end
    above: Floats
    size: Floats
    low_run: Floats  # how far the lower tail runs on past its outer probe
    high_run: Floats


@dataclass(frozen=True)
class TailStatistic(Statistic):
    """One field of `Tails`. All are computed together."""

    field: str

    def compute(self, samples: Samples) -> Floats:
        if Tails not in samples.known:
            samples.known[Tails] = _tails_of(samples)
        return getattr(samples.known[Tails], self.field)


def tail_length(own: Numbers, other: Numbers) -> Numbers:
    """From each tail's distance to the median. A little of the other gives room to a tail of ties."""
    return own + other / 20


class _Probes(NamedTuple):
    """Order statistics, with one row for each probe and one column for each sample."""

    counts: Ints
    depths: Ints  # how many values lie beyond each probe
    median: Floats
    lower: Floats
    upper: Floats

    @property
    def are_large(self) -> Mask:
        """Whether a sample has enough values to show how fast its tail grows."""
        return self.depths[_OUTER] >= _MIN_TO_RUN_ON

    @classmethod
    def of(cls, samples: Samples, first: Ints | int, counts: Ints) -> "_Probes":
        """Of `counts` values from the rank `first` on. A probe is one of the values, never a blend."""
        needed = _OUTER + 2 + sum(share * counts.max() >= 1 for share, _ in _PROBES[_OUTER + 1 : -1])
        deepest = np.maximum((counts - 1) // 4, counts > 2)
        depths = np.array([(share * counts).astype(np.intp) + more for share, more in _PROBES[:needed]])
        depths[_SHOULDER] = np.minimum(depths[_SHOULDER], (counts - 1) // 2)
        depths[_START:] = np.minimum(depths[_START:], deepest)
        ranks = np.vstack([(counts - 1) // 2, counts // 2, depths, counts - 1 - depths])
        values = samples.ordered(first + ranks)
        return cls(counts, depths, values[0] + (values[1] - values[0]) / 2, *np.split(values[2:], 2))


@np.errstate(all="ignore")
def _tails_of(samples: Samples) -> Tails:
    probes = _Probes.of(samples, 0, samples.counts)
    tails = _follow_tails(probes)
    inner = np.vstack([probes.lower[_OUTER::-1], probes.median, probes.upper[: _OUTER + 1]])
    depths, last = probes.depths[: _OUTER + 1], samples.counts - 1
    ranks = np.vstack([depths[::-1], last // 2, last - depths])
    if not (is_suspect := may_hold_errors(inner, ranks)).any():
        return tails
    suspects, numbers = samples.narrowed_to(is_suspect)
    lower, upper = error_limits(suspects)
    if (has_errors := is_suspect[numbers] & (np.isfinite(lower) | np.isfinite(upper))).any():
        first = suspects.count_below(np.where(has_errors, lower, -np.inf))
        counts = suspects.count_below(np.where(has_errors, upper, np.inf)) - first
        for field, cleaned in zip(tails, _follow_tails(_Probes.of(suspects, first, counts)), strict=True):
            field[numbers] = cleaned
    return tails


def _follow_tails(probes: _Probes) -> Tails:
    mirrored = probes._replace(median=-probes.median, lower=-probes.upper, upper=-probes.lower)
    (low, below, low_run), (high, above, high_run) = _upper_tail(mirrored), _upper_tail(probes)
    return Tails(0 - low, probes.median, high, below, above, probes.counts.astype(float), low_run, high_run)


def _upper_tail(probes: _Probes) -> tuple[Floats, Floats, Floats]:
    """The outermost probe that no gap parts from the median, the values beyond it, and the tail's run."""
    steps = [_is_no_gap(probe, probes) for probe in range(_START + 1, len(probes.depths))]
    reached = _START + np.logical_and.accumulate(steps).sum(axis=0), np.arange(len(probes.counts))
    end = probes.upper[reached]
    run = np.where(probes.are_large, np.maximum(end - probes.upper[_OUTER], 0), 0)
    return end, probes.depths[reached].astype(float), run


def _is_no_gap(probe: int, probes: _Probes) -> Mask:
    """Whether the step onto a probe of the upper tail, from the one before, is short enough."""
    counts, depths, median, other, own = probes
    shoulder, here, there = own[_SHOULDER], own[probe - 1], own[probe]
    step, length, opposite = there - here, here - median, median - other[probe - 1]
    allowed = (_INNER_STEP if probe <= _OUTER else _OUTER_STEP) + _SMALL_SAMPLE_STEP / counts
    skew = np.fmin(np.fmax(length / opposite, 1), _MAX_SKEW)
    by_length, by_pace = allowed * skew * tail_length(length, opposite), allowed * (here - shoulder)

    # A tail that heads for zero may end on it, but crosses it only at its own pace, and not on an outer
    # step. Short of zero a gap is also a ratio: 0.5 is far from 50, however wide the column.
    nears_zero = (here <= 0) & (counts >= ENOUGH_TO_SHOW_A_SIGN)
    is_short = step <= by_pace + np.where(nears_zero, np.minimum(by_length, -here), by_length)
    plunges = (there < 0) & (there / here < (here / shoulder) ** 2 / _MAX_RATIO)
    is_short &= ~(nears_zero & (plunges | ((there > 0) & (probe > _OUTER))))

    if probe > _OUTER:
        runs_on = step <= _MAX_GROWTH * (here - own[probe - 3])
        is_short |= runs_on & probes.are_large & ~(nears_zero & plunges)
    is_short |= (counts < _MIN_FOR_A_SPREAD) & (step <= _TINY_SAMPLE_STEP * np.abs(median))

    # Where nearly all values are equal there is no length to judge by: several others make a tail.
    is_flat = own[probe - 2] == other[probe - 2]
    return is_short | (is_flat & (depths[probe] + 1 >= _MIN_IN_FLAT_TAIL))
