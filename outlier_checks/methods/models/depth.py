"""Exact halfspace (Tukey) depth in the plane, by turning a line about each point: O(n² log n)."""

from bisect import bisect_left
from functools import cache

import numpy as np
from numpy.typing import NDArray

from outlier_checks.common.arrays import Floats, Ints, blocks, parallel_map
from outlier_checks.methods.models.polygons import TOLERANCE, centroid, intersect

MOST_POINTS = 5_000  # counts and positions are held in 16 bits, and the lines take 100 MB at this size

_PAIRS_AT_ONCE = 1 << 16
_ANGLE_STEPS = 2.0**45
_LABEL_BITS = 16
_SAME_ANGLE = int(1e-10 * _ANGLE_STEPS) << _LABEL_BITS  # decimals such as 0.1, 0.2, 0.3 are in line too


class Depths:
    """The depths of points whose columns have a spread of about 1, and the regions of each depth.

    A point's depth is the fewest points, itself included, in a closed halfplane that holds it.
    """

    def __init__(self, points: Floats) -> None:
        self._points, self._sorted_columns = points, np.sort(points, axis=0)
        self._sites, site_of, weights = np.unique(points, axis=0, return_inverse=True, return_counts=True)
        self._weights = weights.astype(np.int16)
        count = len(self._sites)
        pivots = list(blocks(count, max(1, _PAIRS_AT_ONCE // count)))
        depths, self._lines = zip(*parallel_map(self._turn, pivots, count * count // 10), strict=True)
        self.of_points: Ints = np.concatenate(depths).astype(np.intp)[site_of]

    def _turn(self, block: slice) -> tuple[NDArray[np.int16], NDArray[np.int16]]:
        """The depths of some sites, and each line from one of them to a later site.

        A line is a column of: its two sites, and how many points lie strictly to its left and right.
        """
        pivots, weights = np.arange(block.start, block.stop), self._weights
        if len(weights) == 1:
            return weights, np.empty((4, 0), np.int16)
        others, below, last_in_line = self._by_angle(pivots)
        passed = weights.take(others)
        downs = np.cumsum(passed * below, axis=1, dtype=np.int16)
        ups = np.cumsum(passed, axis=1, dtype=np.int16) - downs
        all_ups, all_downs = ups[:, -1:], downs[:, -1:]
        left = all_ups - ups + downs  # once the line has turned just past each site
        fewest = np.minimum(left, all_ups + all_downs - left)
        depths = weights[block] + fewest.min(axis=1, where=last_in_line, initial=MOST_POINTS)

        def before_line(counts: NDArray[np.int16]) -> NDArray[np.int16]:
            earlier = np.zeros_like(counts)
            np.maximum.accumulate((counts * last_in_line)[:, :-1], axis=1, out=earlier[:, 1:])
            return earlier

        starts = np.broadcast_to(pivots.astype(np.int16)[:, None], others.shape)
        ends = np.where(below, ~others, others)
        parts = starts, ends, all_ups - ups + before_line(downs), all_downs - downs + before_line(ups)
        wanted = np.flatnonzero(last_in_line & (others > starts))
        return depths, np.array([part.ravel().take(wanted) for part in parts])

    def _by_angle(self, pivots: Ints) -> tuple[NDArray[np.int16], NDArray[np.bool_], NDArray[np.bool_]]:
        """The other sites, in the order that a line meets them as it makes half a turn about each pivot."""
        across, up = (column - column[pivots, None] for column in np.ascontiguousarray(self._sites.T))
        below = (up < 0) | ((up == 0) & (across < 0))
        length = np.abs(across) + np.abs(up)
        itself = np.arange(len(pivots)), pivots
        length[itself] = 1
        # Falls as the angle rises, like a cosine. Sorting it with its label is faster than an argsort.
        across /= length
        across *= (below * 2.0 - 1) * _ANGLE_STEPS
        keys = across.astype(np.int64) << _LABEL_BITS
        keys |= 2 * np.arange(len(self._sites)) + below
        keys[itself] = int(2 * _ANGLE_STEPS) << _LABEL_BITS
        keys.sort(axis=1)
        labels = keys[:, :-1].astype(np.int16)
        return labels >> 1, (labels & 1).astype(bool), np.diff(keys, axis=1) > _SAME_ANGLE

    def region(self, depth: int) -> Floats:
        """The corners of the part of the plane with at least this depth; none if it is empty."""
        count = len(self.of_points)
        if depth > count:
            return np.empty((0, 2))
        (west, south), (east, north) = self._sorted_columns[[depth - 1, count - depth]]
        corners = np.empty((0, 2))
        if west <= east + TOLERANCE and south <= north + TOLERANCE:
            box = np.array([[west, south], [east, south], [east, north], [west, north]])
            corners = intersect(box, *self._halfplanes(depth))
        # Rounding can shave a region with no area down to nothing, though it holds points.
        return corners if len(corners) else self._points[self.of_points >= depth]

    def _halfplanes(self, depth: int) -> tuple[Floats, Floats]:
        """Those that cut off fewer than `depth` points, and would not if they moved any further in."""
        normals, limits = [], []
        rest = len(self.of_points) - depth
        for cut, kept, sign in ((2, 3, 1), (3, 2, -1)):
            starts, ends = np.hstack(
                [each[:2, np.flatnonzero((each[cut] < depth) & (each[kept] <= rest))] for each in self._lines]
            )
            along = self._sites[np.where(ends < 0, ~ends, ends)] - self._sites[starts]
            along *= (np.where(ends < 0, -sign, sign) / np.hypot(*along.T))[:, None]
            normals.append(along[:, ::-1] * [-1, 1])
            limits.append((normals[-1] * self._sites[starts]).sum(axis=1))
        return np.concatenate(normals), np.concatenate(limits)

    def median(self) -> Floats:
        """The centre of gravity of the deepest region, which need not hold a point."""
        region = cache(self.region)
        reached, step = int(self.of_points.max()), 1
        while len(region(reached + step)):
            reached, step = reached + step, 2 * step
        reached += bisect_left(
            range(reached + 1, reached + step), True, key=lambda depth: not len(region(depth))
        )
        return centroid(region(reached))
