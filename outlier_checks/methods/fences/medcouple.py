"""The medcouple of Brys, Hubert and Struyf (2004), a robust skewness between -1 and 1, in O(n log n).

It is the median of (a - b) / (a + b) over all distances a above the median and b below it.
"""

import numpy as np

from outlier_checks.common.arrays import Floats, Ints

MOST_DISTINCT = 200_000

_PAIRS_WORTH_LISTING = 3_000
_HALVINGS = 52  # as many as a float has digits


def medcouple(ordered: Floats) -> float:
    """Of sorted values. Too many distinct ones are thinned to evenly spaced ranks."""
    if len(ordered) > MOST_DISTINCT and np.count_nonzero(ordered[1:] != ordered[:-1]) >= MOST_DISTINCT:
        ordered = ordered[(2 * np.arange(MOST_DISTINCT) + 1) * len(ordered) // (2 * MOST_DISTINCT)]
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
