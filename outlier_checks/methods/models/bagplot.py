"""The bagplot of Rousseeuw, Ruts and Tukey (1999): a boxplot for two columns.

It rests on exact halfspace (Tukey) depth, found by turning a line about each point in O(n² log n).
"""

from bisect import bisect_left
from functools import cache
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from outlier_checks.common.arrays import Floats, Ints, blocks, parallel_map
from outlier_checks.methods.base import Model, State
from outlier_checks.methods.models.polygons import (
    TOLERANCE,
    centroid,
    growth_to_reach,
    hull,
    intersect,
    is_flat,
)
from outlier_checks.methods.models.scaling import MedianScale, is_rare
from outlier_checks.methods.statistics.sampling import seeded_sample

_FENCE = 3.0
_OUT_OF_REACH = 1e3
# Half of a normal sample lies within 1.177 deviations of its centre in a plane, but within 0.674 on a line.
_FLAT_STRETCH = 1.1774 / 0.6745

MAX_POINTS = 5_000  # counts and positions are held in 16 bits, and the lines take 100 MB at this size

_PAIRS_AT_ONCE = 1 << 16
_ANGLE_STEPS = 2.0**45
_LABEL_BITS = 16
_SAME_ANGLE = int(1e-10 * _ANGLE_STEPS) << _LABEL_BITS  # decimals such as 0.1, 0.2, 0.3 are in line too


class Bagplot(Model):
    """The score is the factor by which the bag must grow about the depth median to reach a point.

    The state holds `median` and the corners of `bag`, anticlockwise, in the units of the data.
    """

    method: Literal["bagplot"] = "bagplot"

    fewest_columns: ClassVar[int] = 2
    most_columns: ClassVar[int | None] = 2
    score_name: ClassVar[str] = "factor"

    def fewest_rows(self, columns: int) -> int:
        return 10

    def fit(self, points: Floats) -> State:
        sample = seeded_sample(points, MAX_POINTS)
        scale = MedianScale.of(sample)
        sample = _straightened(scale.apply(sample), scale.least_width)
        depths = Depths(sample)
        middle = depths.median()
        core = np.concatenate([np.diag(scale.least_width), -np.diag(scale.least_width)])
        bag = _bag(depths, middle, core, tied=len(np.unique(sample, axis=0)) < len(sample))
        if scale.is_tied.any():
            bag = _widened(bag, sample - middle)
        median = scale.centre + middle * scale.spread
        return {"median": median, "bag": hull(median + bag * scale.spread)}

    def score(self, state: State, points: Floats) -> Floats:
        corners, scores = state["bag"] - state["median"], np.empty(len(points))
        for block in blocks(len(points)):
            with np.errstate(over="ignore"):
                scores[block] = growth_to_reach(corners, points[block] - state["median"])
        return scores.round(9)  # so that a point on the fence passes

    def default_cutoff(self, state: State) -> float:
        return _FENCE

    def fence(self, state: State) -> Floats:
        """The corners of the polygon outside which points are flagged."""
        return state["median"] + self.cutoff(state) * (state["bag"] - state["median"])

    def loop(self, state: State, points: Floats) -> Floats:
        """The corners, anticlockwise, of the hull of the bag and the points that are not flagged."""
        return hull(np.concatenate([state["bag"], points[self.score(state, points) <= self.cutoff(state)]]))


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
        depths = weights[block] + fewest.min(axis=1, where=last_in_line, initial=MAX_POINTS)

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


def _straightened(points: Floats, least_width: Floats) -> Floats:
    """Where most points are in line but for rounding, put them on it: depth would rank them by the errors."""
    across, up = np.diff(points, axis=0).T
    apart = np.abs(across) > 0.5
    if not apart.any():
        return points
    slope = np.median(up[apart] / across[apart])
    line = slope * points[:, 0] + np.median(points[:, 1] - slope * points[:, 0])
    on_line = np.abs(points[:, 1] - line) <= least_width @ [abs(slope), 1]
    if on_line.mean() <= 0.5:
        return points
    return np.column_stack([points[:, 0], np.where(on_line, line, points[:, 1])])


def _bag(depths: Depths, middle: Floats, core: Floats, tied: bool) -> Floats:
    """Corners about the depth median, between the regions that hold just over and at most half the points.

    Every shape includes `core`, a tiny polygon around the median, and so has an area.
    """
    half = len(depths.of_points) // 2
    level = int(np.sort(depths.of_points)[-half - 1])
    outer, inner = depths.region(level) - middle, depths.region(level + 1) - middle
    # Where repeated points shrink the inner region to nothing, a bag between the two would hold only those.
    if not len(inner) or (tied and is_flat(inner)):
        inner = outer
    within, around = (np.count_nonzero(depths.of_points >= depth) for depth in (level + 1, level))
    share = (half - within) / (around - within)
    shapes = [hull(np.concatenate([region, core])) for region in (inner, outer)]
    rays = np.concatenate(shapes)
    near, far = (1 / growth_to_reach(shape, rays) for shape in shapes)
    corners = rays * (near + share * (far - near))[:, None]
    return hull(corners * _FLAT_STRETCH if is_flat(outer) else corners)


def _widened(bag: Floats, offsets: Floats) -> Floats:
    """A column with many ties squeezes the bag. Widen it to hold half of the rows left out by that."""
    growth, near = growth_to_reach(bag, offsets), np.abs(offsets).max(axis=1) <= _FENCE
    beyond = offsets[growth > np.where(near, _FENCE, _OUT_OF_REACH)]
    if is_rare(len(beyond), len(offsets)):
        return bag
    distances = np.hypot(*beyond.T)
    nearer = beyond[distances <= np.median(distances)]
    return hull(np.concatenate([bag, nearer, -nearer]))
