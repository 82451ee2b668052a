"""Exact order statistics: of one long sample without a full sort, and of many groups at once."""

from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from outlier_checks.common.arrays import Floats, Ints, blocks, order_of

_SORTED_WHOLE = 2_000  # fewer values are sorted sooner than they are partitioned
_WORTH_BRACKETING, _MAX_BRACKETS = 1_000_000, 6
_GAP_WORTH_A_BRACKET = 0.03  # of the values
_PILOT_ROWS = 60_000  # a pilot is a small sample that shows roughly where the ranks lie
_PILOT_ERRORS = 3.5  # a bracket this many standard errors wide misses about once in 2,000 times
_BITMAP_ROWS = 1 << 19  # Polars compares into bits, and filters by them far faster than NumPy

_PLACED_AT_ONCE = 1 << 15


def _among(values: Floats, ranks: Ints) -> Floats:
    copy = values.copy()
    _partition(copy, sorted(set(ranks.tolist())))
    return copy[ranks]


def _partition(values: Floats, ranks: list[int]) -> None:
    """`values.partition(ranks)`, one rank at a time: only so does NumPy use vector instructions."""
    if ranks == [0]:
        lowest = values.argmin()
        values[0], values[lowest] = values[lowest], values[0]
    elif ranks and len(values) < _SORTED_WHOLE * len(ranks):
        values.sort()
    elif ranks:
        # The first of two adjacent ranks is the better cut, since the second is then a minimum.
        at = len(ranks) // 2
        at -= at > 0 and ranks[at - 1] == ranks[at] - 1
        values.partition(cut := ranks[at])
        _partition(values[:cut], ranks[:at])
        _partition(values[cut + 1 :], [rank - cut - 1 for rank in ranks[at + 1 :]])


def _brackets(values: Floats, ranks: Ints) -> list[tuple[float, float]]:
    """Disjoint ranges of values that, going by a pilot sample, hold the ranks."""
    pilot = values[:: len(values) // _PILOT_ROWS]
    spans: list[list[float]] = []  # as shares of the values
    for share in np.sort(ranks) / len(values):
        slack = _PILOT_ERRORS * np.sqrt(share * (1 - share) / len(pilot)) + 3 / len(pilot)
        if not spans or share - slack > spans[-1][1] + _GAP_WORTH_A_BRACKET:
            spans.append([share - slack, 0])
        spans[-1][1] = share + slack
    shares = np.ravel(spans)
    edges = _among(pilot, (shares * len(pilot)).astype(np.intp).clip(0, len(pilot) - 1))
    edges[shares <= 0], edges[shares >= 1] = -np.inf, np.inf
    merged: list[tuple[float, float]] = []
    for low, high in edges.reshape(-1, 2).tolist():
        if merged and low <= merged[-1][1]:
            low = merged.pop()[0]
        merged.append((low, high))
    return merged


def select(values: Floats, ranks: Ints) -> Floats:
    """`np.sort(values)[ranks]`. The ranks of a long column are sought only inside their brackets."""
    if len(values) < _WORTH_BRACKETING or len(brackets := _brackets(values, ranks)) > _MAX_BRACKETS:
        return _among(values, ranks)
    below, sizes = np.zeros((2, len(brackets)), np.intp)
    candidates = []
    for block in blocks(len(values), _BITMAP_ROWS):
        part, inside = pl.Series(values[block]), []
        for index, (low, high) in enumerate(brackets):
            under = part < low
            inside.append(under ^ (part <= high))
            below[index] += under.sum()
            sizes[index] += inside[-1].sum()
        candidates.append(part.filter(reduce(or_, inside)).to_numpy())
    holder = np.searchsorted(below, ranks, side="right") - 1
    if holder.min() < 0 or (ranks >= (below + sizes)[holder]).any():
        return _among(values, ranks)  # bad luck, or data that repeats in step with the pilot's stride
    return _among(np.concatenate(candidates), ranks - (below + sizes - np.cumsum(sizes))[holder])


def _cells(codes: Ints, starts: Ints) -> Ints:
    """For each value: its group's start, plus the number of earlier values of that group."""
    places, free = np.empty(len(codes), np.intp), starts.copy()
    for block in blocks(len(codes), max(_PLACED_AT_ONCE, 2 * len(free))):
        sizes = np.bincount(codes[block], minlength=len(free))
        free += sizes
        in_order = np.repeat(free - np.cumsum(sizes), sizes)
        in_order += np.arange(len(in_order))
        places[block][order_of(codes[block])] = in_order
    return places


class Layout(NamedTuple):
    """Groups as the rows of a few matrices in one array, so that a few calls sort any number of groups."""

    cells: Ints  # for each value, its position in the array
    starts: Ints  # for each group, the position of its row
    shapes: list[tuple[int, int]]  # of the matrices

    @classmethod
    def of(cls, codes: Ints, counts: Ints) -> "Layout":
        # Sizes are rounded up to four significant bits, which leaves few widths and little padding.
        steps = 1 << (np.frexp(counts)[1] - 4).clip(0).astype(np.intp)
        widths = -(-counts // steps) * steps
        order, starts = np.argsort(widths), np.empty(len(counts), np.intp)
        starts[order] = np.cumsum(widths[order]) - widths[order]
        distinct, heights = np.unique(widths, return_counts=True)
        return cls(_cells(codes, starts), starts, list(zip(heights, distinct, strict=True)))

    def sorted(self, values: Floats) -> Floats:
        """The array. Each group's values rise from its start, and infinity pads its row."""
        array, start = np.full(sum(height * width for height, width in self.shapes), np.inf), 0
        array[self.cells] = values
        for height, width in self.shapes:
            array[start : start + height * width].reshape(height, width).sort(axis=1)
            start += height * width
        return array


def sort_by_group(values: Floats, codes: NDArray[np.integer]) -> Floats:
    return pl.DataFrame({"code": codes, "value": values}).sort("code", "value")["value"].to_numpy()
