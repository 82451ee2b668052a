"""Exact order statistics of many groups at once, without a full sort."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from outlier_checks.common.arrays import Floats, Ints, blocks, counts_of, kept, rows_where

_WORTH_NARROWING = 50_000
_ROWS_PER_BIN = 8
_MOST_BINS, _MOST_ROUNDS = 256, 4
_WORTH_SORTING_APART = 100  # values in a group
_WIDEST_MATRIX = 256
_PILOT_ROWS_PER_GROUP = 16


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

    # No round could split equal values, which may crowd a bin. So one value of each is counted and set aside.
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
