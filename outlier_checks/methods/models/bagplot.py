"""The bagplot of Rousseeuw, Ruts and Tukey (1999): a boxplot for two columns."""

from typing import ClassVar, Literal

import numpy as np

from outlier_checks.common.arrays import Floats, blocks
from outlier_checks.methods.base import Model, State
from outlier_checks.methods.models.depth import MOST_POINTS, Depths
from outlier_checks.methods.models.polygons import growth_to_reach, hull, is_flat
from outlier_checks.methods.models.standardize import Footing, is_rare
from outlier_checks.methods.statistics.sampling import seeded_sample

_FENCE = 3.0
_OUT_OF_REACH = 1e3
# Half of a normal sample lies within 1.177 deviations of its centre in a plane, but within 0.674 on a line.
_FLAT_STRETCH = 1.1774 / 0.6745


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
        sample = seeded_sample(points, MOST_POINTS)
        footing = Footing.of(sample)
        sample = _straightened(footing.standardise(sample), footing.thinnest)
        depths = Depths(sample)
        middle = depths.median()
        core = np.concatenate([np.diag(footing.thinnest), -np.diag(footing.thinnest)])
        bag = _bag(depths, middle, core, tied=len(np.unique(sample, axis=0)) < len(sample))
        if footing.crowded.any():
            bag = _widened(bag, sample - middle)
        median = footing.centre + middle * footing.spread
        return {"median": median, "bag": hull(median + bag * footing.spread)}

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


def _straightened(points: Floats, thinnest: Floats) -> Floats:
    """Where most points are in line but for rounding, put them on it: depth would rank them by the errors."""
    across, up = np.diff(points, axis=0).T
    apart = np.abs(across) > 0.5
    if not apart.any():
        return points
    slope = np.median(up[apart] / across[apart])
    line = slope * points[:, 0] + np.median(points[:, 1] - slope * points[:, 0])
    on_line = np.abs(points[:, 1] - line) <= thinnest @ [abs(slope), 1]
    if on_line.mean() <= 0.5:
        return points
    return np.column_stack([points[:, 0], np.where(on_line, line, points[:, 1])])


def _bag(depths: Depths, middle: Floats, core: Floats, tied: bool) -> Floats:
    """Corners about the depth median, between the regions that hold just over and at most half the points.

    Every shape takes in `core`, a speck around the median, and so has an area.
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
    """A column crowded on one value squeezes the bag. Take in half of the rows left out for that alone."""
    growth, near = growth_to_reach(bag, offsets), np.abs(offsets).max(axis=1) <= _FENCE
    beyond = offsets[growth > np.where(near, _FENCE, _OUT_OF_REACH)]
    if is_rare(len(beyond), len(offsets)):
        return bag
    distances = np.hypot(*beyond.T)
    nearer = beyond[distances <= np.median(distances)]
    return hull(np.concatenate([bag, nearer, -nearer]))
