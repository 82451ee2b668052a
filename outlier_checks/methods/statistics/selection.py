"""Exact order statistics without a full sort: of one long sample, and of many groups at once."""

from functools import reduce
from operator import or_

import numpy as np
import polars as pl
from numpy.typing import NDArray

from outlier_checks.common.arrays import Floats, Ints, blocks, counts_of, kept, rows_where

_WORTH_BRACKETING, _MOST_BRACKETS = 1_000_000, 6
_GAP_WORTH_A_BRACKET = 0.03  # of the values
_PILOT_ROWS = 60_000  # a pilot is a small sample that shows roughly where the ranks lie
_PILOT_ERRORS = 3.5  # a bracket this many standard errors wide misses about once in 2,000 times
_BITMAP_ROWS = 1 << 19  # Polars compares into bits, and filters by them far faster than NumPy

_WORTH_NARROWING = 50_000
_ROWS_PER_BIN = 8
_MOST_BINS, _MOST_ROUNDS = 256, 4
_WORTH_SORTING_APART = 100  # values in a group
_WIDEST_MATRIX = 256
_PILOT_ROWS_PER_GROUP = 16


def _among(values: Floats, ranks: Ints) -> Floats:
    """The values at the ranks. Each share is half a rank high, so that rounding cannot lower it."""
    shares = ((ranks + 0.5) / max(len(values) - 1, 1)).clip(0, 1)
    return np.array(pl.Series(values).quantile(shares.tolist(), "lower"))


def _brackets(values: Floats, ranks: Ints) -> list[tuple[float, float]]:
    """Disjoint ranges of values that, going by a pilot sample, hold the ranks."""
    pilot = values[:: len(values) // _PILOT_ROWS].copy()
    spans: list[list[float]] = []  # as shares of the values
    for share in np.sort(ranks) / len(values):
        slack = _PILOT_ERRORS * np.sqrt(share * (1 - share) / len(pilot)) + 3 / len(pilot)
        if not spans or share - slack > spans[-1][1] + _GAP_WORTH_A_BRACKET:
            spans.append([share - slack, 0])
        spans[-1][1] = share + slack
    shares = np.ravel(spans)
    edges = _among(pilot, (shares * len(pilot)).astype(np.intp))
    edges[shares <= 0], edges[shares >= 1] = -np.inf, np.inf
    merged: list[tuple[float, float]] = []
    for low, high in edges.reshape(-1, 2).tolist():
        if merged and low <= merged[-1][1]:
            low = merged.pop()[0]
        merged.append((low, high))
    return merged


def select(values: Floats, ranks: Ints) -> Floats:
    """`np.sort(values)[ranks]`. The ranks of a long column are sought only inside their brackets."""
    if len(values) < _WORTH_BRACKETING or len(brackets := _brackets(values, ranks)) > _MOST_BRACKETS:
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


def sort_by_group(values: Floats, codes: NDArray[np.integer]) -> Floats:
    pairs = pl.DataFrame({"code": codes, "value": values})
    if len(values) < _WORTH_SORTING_APART * (int(codes.max(initial=0)) + 1):
        return pairs.sort("code", "value")["value"].to_numpy()
    return pairs.group_by("code").agg(pl.col("value").sort()).sort("code")["value"].explode().to_numpy()


def _bin_numbers(values: Floats, codes: Ints, groups: int, bins: int) -> NDArray[np.integer]:
    """Give each group `bins` consecutive numbers that rise with the value. A pilot sets their range."""
    step = max(1, len(values) // (groups * _PILOT_ROWS_PER_GROUP))
    low, high = np.full(groups, np.inf), np.full(groups, -np.inf)
    rows = np.arange(0, len(values) - step + 1, step)
    rows += np.random.default_rng(0).integers(step, size=len(rows))  # a stride misses keys that take turns
    pilot = codes.take(rows), values.take(rows)
    np.minimum.at(low, *pilot)
    np.maximum.at(high, *pilot)
    with np.errstate(all="ignore"):
        scale = np.nan_to_num((bins - 2) / (high - low), posinf=1).clip(1e-300)
        low = np.nan_to_num(low - 1 / scale, posinf=0)
        numbers = np.empty(len(values), np.int32)  # there are fewer bins than values
        for block in blocks(len(values)):
            group, number = codes[block], numbers[block]
            position = low.take(group, mode="clip")
            np.subtract(values[block], position, out=position)
            position *= scale.take(group, mode="clip")
            number[:] = group
            number *= bins
            number += position.clip(0, bins - 1, out=position).astype(np.int32)
    return numbers


def is_worth_padding(counts: Ints) -> bool:
    """Whether the groups are small and even enough to be sorted as the rows of one matrix."""
    return counts.sum() >= _WORTH_NARROWING and counts.max() <= min(_WIDEST_MATRIX, 3 * counts.mean())


def select_in_matrix(values: Floats, cells: Ints, counts: Ints, ranks: Ints) -> Floats:
    matrix = np.full((len(counts), counts.max()), np.inf)
    matrix.ravel()[cells] = values
    matrix.sort(axis=1)
    return np.take_along_axis(matrix, ranks.T, axis=1).T


def select_by_group(values: Floats, codes: Ints, counts: Ints, ranks: Ints) -> Floats:
    """The value at `ranks[i, group]` of each group's sorted values."""
    return _narrowed(values, codes, len(counts), ranks + (np.cumsum(counts) - counts), _MOST_ROUNDS)


def _narrowed(values: Floats, codes: Ints, groups: int, positions: Ints, rounds: int) -> Floats:
    """`sort_by_group(values, codes)[positions]`. The bins that hold them are the next round's groups."""
    bins = min(_MOST_BINS, len(values) // (groups * _ROWS_PER_BIN))
    if len(values) < _WORTH_NARROWING or bins < 4 or not rounds:
        return sort_by_group(values, codes)[positions]
    numbers = _bin_numbers(values, codes, groups, bins)
    sizes = counts_of(numbers, groups * bins)
    ends = np.cumsum(sizes)
    holders = np.searchsorted(ends, positions, side="right")
    wanted, holding = np.unique(holders, return_inverse=True)
    is_wanted, new_codes = np.zeros(len(sizes), bool), np.empty(len(sizes), np.intp)
    is_wanted[wanted], new_codes[wanted] = True, np.arange(len(wanted))
    rows = rows_where(len(values), lambda block: is_wanted.take(numbers[block], mode="clip"))
    values, codes = values.take(rows), new_codes.take(numbers.take(rows))

    # No round could split equal values, which may fill a bin. So one value of each is counted and set aside.
    pivots = np.empty(len(wanted))
    pivots[codes] = values
    differs = values != pivots.take(codes)
    values, codes = kept(values, differs), kept(codes, differs)
    others, below = (counts_of(each, len(wanted)) for each in (codes, codes[values < pivots.take(codes)]))
    ranks, ties = positions - (ends - sizes)[holders], (sizes[wanted] - others)[holding]
    is_above, found = ranks >= below[holding] + ties, pivots[holding]
    if (is_open := is_above | (ranks < below[holding])).any():
        positions = (np.cumsum(others) - others)[holding] + ranks - ties * is_above
        found[is_open] = _narrowed(values, codes, len(wanted), positions[is_open], rounds - 1)
    return found
