"""Puts columns on one scale, so that no unit of measure decides a distance."""

from typing import Literal, NamedTuple

import numpy as np

from outlier_checks.common.arrays import Floats
from outlier_checks.methods.base import Model, State
from outlier_checks.methods.models.cutoffs import distance_cutoff

SAMPLE_ROWS = 10_000  # enough to measure a column's spread

_FARTHEST = 1e30  # in scaled units; fits a 32-bit float, and its square a 64-bit one
_LARGEST = 1e300
_ROUNDING = 1e-12  # in a constant column, any larger change is far
_CAP_QUANTILE, _CAP_FACTOR = 0.85, 4.0
_NEARLY_CONSTANT = 0.25  # the share of values off the median
_RARITY_POWER = 0.2
_STRAY_SHARE, _LONE_STRAY = 0.003, 0.02
_LEAST_CORE = 0.25  # of the whole sample's spread


class ColumnScale(NamedTuple):
    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, state: State) -> "ColumnScale":
        if state["centre"].shape != state["spread"].shape or not (state["spread"] > 0).all():
            raise ValueError("each column needs a centre and a spread above 0")
        return cls(state["centre"], state["spread"])

    def apply(self, points: Floats) -> Floats:
        if points.shape[1:] != self.centre.shape:
            raise ValueError("its scales are not those of the rule's columns")
        with np.errstate(over="ignore"):
            scaled = np.subtract(points, self.centre, dtype=np.float64)
            scaled /= self.spread
        return np.clip(scaled, -_FARTHEST, _FARTHEST, out=scaled)


def robust_scale(sample: Floats, core: Floats | None = None) -> ColumnScale:
    """Each column's median, and a standard deviation that gross values cannot inflate.

    With `core`, the spread is that of those rows, and `sample` only keeps it from collapsing.
    """
    centre = np.quantile(sample, 0.5, axis=0, method="lower")
    core = sample if core is None else core
    spread = [_spread(*column) for column in zip(sample.T, core.T, centre, strict=True)]
    return ColumnScale(centre, np.array(spread))


def _spread(values: Floats, core: Floats, centre: float) -> float:
    with np.errstate(over="ignore"):
        offsets = np.minimum(np.abs(values - centre), _LARGEST)
        offsets = np.sort(offsets[offsets > 0])
        if not len(offsets):
            return _ROUNDING * max(abs(centre), 1.0)
        # No value counts for more than this. Dividing by it also keeps squares from overflowing.
        cap = min(_CAP_FACTOR * offsets[int(_CAP_QUANTILE * (len(offsets) - 1))], offsets[-2:][0])
        whole, inner = (cap * np.std(np.clip((rows - centre) / cap, -1, 1)) for rows in (values, core))
    deviation = max(inner, _LEAST_CORE * whole)
    share = len(offsets) / len(values)
    if share < _NEARLY_CONSTANT:
        # By its own deviation, a rare flag would outweigh every other column. Only strays are meant to.
        step = cap * np.sqrt(np.mean(np.square(np.minimum(offsets, cap) / cap)))
        regularity = np.clip((len(offsets) - 1) / (_STRAY_SHARE * len(values)), _LONE_STRAY, 1)
        deviation = step * share**_RARITY_POWER * regularity
    return float(max(deviation, 4 * np.spacing(abs(centre))))


class DistanceModel(Model):
    """A model that measures distances between rows."""

    scale: Literal["robust", "none"] = "robust"

    def column_scale(self, sample: Floats, core: Floats | None = None) -> ColumnScale:
        if self.scale == "robust":
            return robust_scale(sample, core)
        # Centring changes no distance, and keeps the digits of values with a huge offset.
        return ColumnScale(np.quantile(sample, 0.5, axis=0, method="lower"), np.ones(sample.shape[1]))

    def unit(self, sample: Floats) -> float:
        """The distance that one standard deviation makes."""
        return 1.0 if self.scale == "robust" else float(robust_scale(sample).spread.max())

    def with_cutoff(self, state: State, sample: Floats, reach: float) -> State:
        """The state, with a default cut-off drawn from the distances of the sample."""
        scores, scaled = self.score(state, sample), ColumnScale.of(state).apply(sample)
        return state | {"cutoff": distance_cutoff(scores, scaled, self.unit(sample), reach)}

    def default_cutoff(self, state: State) -> float:
        return state["cutoff"]
