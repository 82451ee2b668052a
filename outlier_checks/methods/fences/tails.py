"""Where each tail of a sample ends: walk outward over a few ranks, and stop at the first gap.

Everything here follows from the sample's size and the order statistics in `LADDER`.
"""

from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints, Mask
from outlier_checks.methods.statistics.basic import MEDIAN, OrderStatistic, Statistic, compute_all
from outlier_checks.methods.statistics.samples import Samples

Side = Literal[-1, 1]
Figures = TypeVar("Figures", Floats, pl.Expr)

# For each rung, the share of the sample that lies beyond it, and how many values more.
_DEPTHS = ((0.1, 4), (0.025, 2), (0.01, 1), (0.0018, 1), (0.0003, 0))
_SHOULDER, _START, _LAST = 0, 1, len(_DEPTHS) - 1
# The longest step onto each rung that is no gap, in tail lengths. The last few values get little trust.
_TRUST = {2: 0.9, 3: 0.9, 4: 0.1}
_SMALL_SAMPLE_TRUST = 8  # divided by the sample size, since ranks of a small sample lie far apart
_MOST_SKEW = 30  # a tail so many times as long as the other may take steps so many times as long
_MOST_RATIO = 5  # of a step toward zero, in a tail that was level until then

ENOUGH_TO_SHOW_A_SIGN = 20
"""Fewer values may all have one sign by chance."""


def tail_length(own: Figures, other: Figures) -> Figures:
    """From each tail's distance to the median. A little of the other gives room to a tail of ties."""
    return own + other / 20


def _depth(rung: int, counts: Ints) -> Floats:
    share, more = _DEPTHS[rung]
    return np.minimum(np.floor(share * counts) + more, (counts - 1) // (2 if rung == _SHOULDER else 4))


@dataclass(frozen=True)
class Rung(OrderStatistic):
    """Always one of the values: a point between a good value and an error would be neither."""

    side: Side
    rung: int

    def rank(self, counts: Ints) -> Floats:
        depth = _depth(self.rung, counts)
        return depth if self.side < 0 else counts - 1 - depth


LADDER = (MEDIAN, *(Rung(side, rung) for side in (-1, 1) for rung in range(len(_DEPTHS))))


def _outward(samples: Samples, side: Side) -> tuple[Floats, list[Floats], list[Floats]]:
    """The median, this side's rungs and the other's, mirrored so that this side's tail points up."""
    median, *rungs = (side * each for each in compute_all(LADDER, samples))
    lower, upper = rungs[: len(_DEPTHS)], rungs[len(_DEPTHS) :]
    return (median, lower, upper) if side < 0 else (median, upper, lower)


def _joins(rung: int, counts: Ints, median: Floats, own: list[Floats], other: list[Floats]) -> Mask:
    """Whether the step onto a rung from the one before is no gap."""
    shoulder, here, there = own[_SHOULDER], own[rung - 1], own[rung]
    length, opposite = here - median, median - other[rung - 1]
    trust = _TRUST[rung] + _SMALL_SAMPLE_TRUST / counts
    skew = np.fmin(np.fmax(length / opposite, 1), _MOST_SKEW)
    stride, pace = trust * skew * tail_length(length, opposite), trust * (here - shoulder)

    # A tail that heads for zero may end on it, but crosses it only at its own pace, and not on the last
    # step. Short of zero a gap is also a ratio: 0.5 is far from 50, however wide the column.
    nears_zero = (here <= 0) & (counts >= ENOUGH_TO_SHOW_A_SIGN)
    in_reach = there - here <= pace + np.where(nears_zero, np.minimum(stride, -here), stride)
    plunges = (there < 0) & (there / here < (here / shoulder) ** 2 / _MOST_RATIO)
    strays_across = (there > 0) & (rung == _LAST)

    # A bulk of one value gives no scale to measure a gap by. Then only a lone value is no tail.
    no_scale = (own[rung - 2] == other[rung - 2]) & (_depth(rung, counts) > 0)
    return no_scale | (in_reach & ~(nears_zero & (plunges | strays_across)))


@dataclass(frozen=True)
class _LastRung(Statistic):
    """The number of the outermost rung that no gap parts from the bulk."""

    side: Side

    def compute(self, samples: Samples) -> Floats:
        ladder = _outward(samples, self.side)
        with np.errstate(all="ignore"):
            steps = [_joins(rung, samples.counts, *ladder) for rung in _TRUST]
        return _START + np.logical_and.accumulate(steps).sum(axis=0, dtype=np.float64)


@dataclass(frozen=True)
class TailEnd(Statistic):
    side: Side

    def compute(self, samples: Samples) -> Floats:
        reached = _LastRung(self.side).of(samples).astype(np.intp)
        return np.choose(reached, [Rung(self.side, rung).of(samples) for rung in range(len(_DEPTHS))])


@dataclass(frozen=True)
class BeyondTailEnd(Statistic):
    """How many values are ranked further out than the tail's end."""

    side: Side

    def compute(self, samples: Samples) -> Floats:
        reached = _LastRung(self.side).of(samples).astype(np.intp)
        return np.choose(reached, [_depth(rung, samples.counts) for rung in range(len(_DEPTHS))])


@dataclass(frozen=True)
class Middle(Statistic):
    """The median, selected in the same pass as the rungs."""

    def compute(self, samples: Samples) -> Floats:
        return compute_all(LADDER, samples)[0]


@dataclass(frozen=True)
class Size(Statistic):
    def compute(self, samples: Samples) -> Floats:
        return samples.counts.astype(np.float64)
