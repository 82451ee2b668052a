"""Picks the rows of a sample that can stand for normal data.

Outliers that stay among the reference rows vouch for each other, while an ordinary row that is
dropped by mistake leaves others like it behind. So four different doubts each drop a row.
"""

import numpy as np

from outlier_checks.common.arrays import Floats, Mask

_REMOTE_SHARE = 0.12
_RARE_SHARE, _RARE_FULL_WIDTH = 0.1, 32  # few columns say little about rarity, so fewer rows go
_BINS, _BIN_FLOOR = 10, 0.3
_ISLAND_SHARE, _ISLAND_DEVIATIONS = 0.1, 2.7  # in median absolute deviations
_ISLAND_SIZES = ((0.01, 0.04), (0.04, 0.12))  # shares of the sample between which an island's size lies
_FEWEST_ISLAND_ROWS = 6
_LONELY_SHARE = 0.15


def ordinary_rows(points: Floats) -> Mask:
    """Which scaled points to keep: about two thirds. Compares all pairs, so give it a sample."""
    rows, columns = points.shape
    lengths = np.square(points).sum(axis=1)
    squares = points @ (-2 * points.T)
    squares += lengths
    squares += lengths[:, None]
    np.maximum(squares, 0, out=squares)
    ranked = np.sort(squares, axis=1)

    keep = ~_highest(ranked[:, rows // 2], _REMOTE_SHARE)
    keep &= ~_highest(_rarity(points), _RARE_SHARE * min(columns / _RARE_FULL_WIDTH, 1))
    keep &= ~_on_islands(ranked)
    # What is left of a group that was mostly dropped now has no close neighbours.
    nearby = max(2, rows // 200)
    loneliness = np.partition(squares.compress(keep, axis=1), nearby, axis=1)[:, nearby]
    return keep & ~_highest(loneliness, _LONELY_SHARE)


def _highest(values: Floats, share: float) -> Mask:
    return values > np.quantile(values, 1 - share)


def _rarity(points: Floats) -> Floats:
    """How thinly filled a row's bins are in the histograms of the columns."""
    rows, columns = points.shape
    low, high = np.quantile(points, [0.002, 0.998], axis=0, method="nearest")
    places = (points - low) / np.where(high > low, high - low, 1)
    bins = np.clip(places * _BINS, 0, _BINS - 1).astype(np.intp) + np.arange(columns) * _BINS
    return -np.log(np.bincount(bins.ravel())[bins] / rows + _BIN_FLOOR).sum(axis=1)


def _on_islands(ranked_squares: Floats) -> Mask:
    """Rows of a small tight group: the distance to their neighbours jumps once the group runs out."""
    rows = len(ranked_squares)

    def radius(share: float) -> Floats:
        return np.sqrt(ranked_squares[:, int(share * rows)])

    slack = 0.2 * np.median(radius(0.1)) + 1e-9
    found = np.zeros(rows, dtype=bool)
    for inner, outer in _ISLAND_SIZES:
        if inner * rows >= _FEWEST_ISLAND_ROWS:
            jump = np.log((radius(outer) + slack) / (radius(inner) + slack))
            jump -= np.median(jump)
            found |= _highest(jump, _ISLAND_SHARE) & (jump > _ISLAND_DEVIATIONS * np.median(np.abs(jump)))
    return found
