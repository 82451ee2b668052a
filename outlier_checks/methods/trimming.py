"""Picks the rows of a sample that can stand for normal data."""

import numpy as np

from outlier_checks.arrays import Floats, Mask

P = dict(
    trim=0.12, kt=0.5, th=0.1, bins=10, gaps=((0.01, 0.04), (0.04, 0.12)), gz=2.2, t2=0.1, eps=0.2, second=0.1
)


def ordinary_rows(points: Floats) -> Mask:
    rows = len(points)
    lengths = np.square(points).sum(axis=1)
    squares = np.maximum(points @ (-2 * points.T) + lengths + lengths[:, None], 0)
    ranked = np.sort(squares, axis=1)

    def radius(share: float) -> Floats:
        return np.sqrt(ranked[:, min(max(int(share * rows), 3), rows - 1)])

    keep = ~_highest(radius(P["kt"]), P["trim"]) & ~_highest(_rarity(points), P["th"])
    slack = P["eps"] * np.median(radius(0.1)) + 1e-9
    for inner, outer in P["gaps"]:
        gap = np.log((radius(outer) + slack) / (radius(inner) + slack))
        usual = np.median(gap)
        keep &= ~(_highest(gap, P["t2"]) & (gap > usual + P["gz"] * 1.48 * np.median(np.abs(gap - usual))))
    nearby = max(2, rows // 200)
    return keep & ~_highest(np.partition(squares[:, keep], nearby, axis=1)[:, nearby], P["second"])


def _highest(values: Floats, share: float) -> Mask:
    return values > np.quantile(values, 1 - share)


def _rarity(points: Floats) -> Floats:
    rows, columns = points.shape
    B = P["bins"]
    low, high = np.quantile(points, [0.002, 0.998], axis=0, method="nearest")
    bins = np.clip((points - low) / np.where(high > low, high - low, 1) * B, 0, B - 1).astype(int)
    bins += np.arange(columns) * B
    return -np.log(np.bincount(bins.ravel())[bins] / rows + 0.1).sum(axis=1)
