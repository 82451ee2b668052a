"""The adjusted boxplot of Hubert and Vandervieren (2008): Tukey's fences, moved to suit a skewed column.

Skew is measured by the medcouple of Brys, Hubert and Struyf (2004), between -1 and 1: the median of
(a - b) / (a + b) over all distances a above the median and b below it. It takes O(n log n).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints
from outlier_checks.common.value_types import Positive
from outlier_checks.methods.base import Basis, Bounds, Fence, Formatter
from outlier_checks.methods.statistics.basic import Quantile, Statistic
from outlier_checks.methods.statistics.samples import Samples

_PAIRS_WORTH_LISTING = 3_000
_HALVINGS = 52  # as many as a float has digits


@dataclass(frozen=True)
class Medcouple(Statistic):
    def compute(self, samples: Samples) -> Floats:
        return np.array([medcouple(values) for values in samples.each_sorted()])


class AdjustedBoxplot(Fence):
    """A multiple of the interquartile range beyond each quartile, longer on the side of the long tail."""

    method: Literal["adjusted_boxplot"] = "adjusted_boxplot"
    threshold: Positive = 1.5

    refused_settings: ClassVar[tuple[str, ...]] = ("window",)

    def statistics(self) -> Mapping[str, Statistic]:
        return {"q1": Quantile(0.25), "q3": Quantile(0.75), "medcouple": Medcouple()}

    def _multiples(self, medcouple: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
        """Of the interquartile range, below and above."""
        below, above = (
            self.threshold * (pl.when(skew >= 0).then(3 * skew).otherwise(4 * skew)).exp()
            for skew in (-medcouple, medcouple)
        )
        return below, above

    def bounds(self, q1: pl.Expr, q3: pl.Expr, medcouple: pl.Expr) -> Bounds:
        below, above = self._multiples(medcouple)
        return Bounds(q1 - below * (q3 - q1), q3 + above * (q3 - q1), q1 + (q3 - q1) / 2)

    def basis(self, fmt: Formatter, q1: pl.Expr, q3: pl.Expr, medcouple: pl.Expr) -> Basis:
        below, above = self._multiples(medcouple)
        rest = " × IQR " + fmt.span(q3 - q1) + ", for medcouple " + fmt.plain(medcouple)
        return Basis(
            "Q1 " + fmt.level(q1) + " - " + fmt.plain(below) + rest,
            "Q3 " + fmt.level(q3) + " + " + fmt.plain(above) + rest,
        )


def medcouple(ordered: Floats, most_distinct: int = 200_000) -> float:
    """Of sorted values. Too many distinct ones are thinned to evenly spaced ranks."""
    if len(ordered) > most_distinct and np.count_nonzero(ordered[1:] != ordered[:-1]) >= most_distinct:
        ordered = ordered[(2 * np.arange(most_distinct) + 1) * len(ordered) // (2 * most_distinct)]
    quarters = ordered / 4  # no sum of two distances can overflow
    offsets = quarters - (quarters[(len(ordered) - 1) // 2] + quarters[len(ordered) // 2]) / 2
    above, below = offsets[offsets > 0], -offsets[offsets < 0][::-1]
    # A value on the median gives -1 with each value below and 1 with each above. Of the pairs of two such
    # values, one for each value gives 0, and the rest give -1 and 1 in equal numbers.
    tied = len(ordered) - len(above) - len(below)
    lowest = tied * len(below) + tied * (tied - 1) // 2
    pairs = (len(above) + tied) * (len(below) + tied)
    ranks = np.array([(pairs - 1) // 2, pairs // 2]) - lowest
    between = (ranks >= 0) & (ranks < len(above) * len(below) + tied)
    middle = np.where(ranks < 0, -1.0, 1.0)
    if between.any():
        middle[between] = _Pairs(above, below, tied).at(ranks[between]) if len(above) * len(below) else 0
    return float(middle.mean())


def _distinct(ordered: Floats) -> tuple[Floats, Ints]:
    """The distinct values, and how many values come before each and before the end."""
    before = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
    return ordered[before[:-1]], before


class _Pairs:
    """The table of (a - b) / (a + b), never built: each row, for one b, rises with a. Also some zeros."""

    def __init__(self, above: Floats, below: Floats, zeros: int) -> None:
        self.above, self.above_before = _distinct(above)
        self.below, below_before = _distinct(below)
        self.above_counts, self.below_counts = np.diff(self.above_before), np.diff(below_before)
        self.zeros = zeros

    def _count(self, ends: Ints, limit: float) -> int:
        """How many entries are at most `limit`, given where they end in each row."""
        return int(self.above_before[ends] @ self.below_counts) + self.zeros * (limit >= 0)

    def at(self, ranks: Ints) -> Floats:
        """The entries at one rank or two neighbouring ones. Halve their range until few are left to list."""
        low, high = -1.0, 1.0
        starts, ends = np.zeros(len(self.below), np.intp), np.full(len(self.below), len(self.above))
        for _ in range(_HALVINGS):
            if (ends - starts).sum() <= _PAIRS_WORTH_LISTING + len(self.below):
                return self._listed(
                    starts, ends, self.zeros * (low < 0 <= high), ranks - self._count(starts, low)
                )
            limit = (low + high) / 2
            with np.errstate(over="ignore"):
                cuts = self.above.searchsorted(self.below * ((1 + limit) / (1 - limit)), side="right")
            count = self._count(cuts, limit)
            if count <= ranks[0]:
                low, starts = limit, cuts
            elif count > ranks[-1]:
                high, ends = limit, cuts
            else:
                return np.concatenate([self.at(ranks[:1]), self.at(ranks[1:])])
        return np.full(len(ranks), high)

    def _listed(self, starts: Ints, ends: Ints, zeros: int, ranks: Ints) -> Floats:
        lengths = ends - starts
        rows = np.arange(len(lengths)).repeat(lengths)
        columns = np.arange(len(rows)) + (ends - lengths.cumsum())[rows]
        above, below = self.above[columns], self.below[rows]
        entries = np.append((above - below) / (above + below), 0)
        counts = np.append(self.above_counts[columns] * self.below_counts[rows], zeros)
        order = entries.argsort()
        return entries[order[counts[order].cumsum().searchsorted(ranks, side="right")]]
