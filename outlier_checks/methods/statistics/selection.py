"""Exact order statistics of one long sample, without a full sort."""

from functools import reduce
from operator import or_

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints, blocks

_WORTH_BRACKETING, _MOST_BRACKETS = 1_000_000, 6
_GAP_WORTH_A_BRACKET = 0.03  # of the values
_PILOT_ROWS = 60_000
_PILOT_ERRORS = 3.5  # a bracket this many standard errors wide misses about once in 2,000 times
_BITMAP_ROWS = 1 << 19  # Polars compares into bits, and filters by them far faster than NumPy


def _among(values: Floats, ranks: Ints) -> Floats:
    """Aiming half a rank high keeps clear of rounding."""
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
