"""Puts columns on one scale, so that no unit of measure decides a distance."""

from typing import Literal, NamedTuple

import numpy as np

from outlier_checks.arrays import Floats
from outlier_checks.methods.base import Model, State

SAMPLE_ROWS = 10_000  # enough to measure a column's spread

_FARTHEST = 1e30  # in scaled units; fits a 32-bit float, and its square a 64-bit one
_LARGEST = 1e300
_CAP_QUANTILE, _CAP_FACTOR = 0.85, 6.0
_MOSTLY_TIED = 0.25
_RARITY_POWER = 0.2
_STRAY_SHARE = 0.003


class ColumnScale(NamedTuple):
    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, state: State) -> "ColumnScale":
        return cls(state["centre"], state["spread"])

    def apply(self, points: Floats) -> Floats:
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
            return 1e-12 * max(abs(centre), 1.0)  # any change but rounding is far
        cap = _CAP_FACTOR * offsets[int(_CAP_QUANTILE * (len(offsets) - 1))]
        deviation = cap * np.std(np.clip((core - centre) / cap, -1, 1))
    step = cap * np.sqrt(np.mean((np.minimum(offsets, cap) / cap) ** 2))
    share = len(offsets) / len(values)
    if share < _MOSTLY_TIED:
        # By its own deviation, a rare flag would outweigh every other column. Strays are meant to.
        usual = (
            np.clip((len(offsets) - 1) / (_STRAY_SHARE * len(values)), 0.02, 1) if len(offsets) > 1 else 0.02
        )
        deviation = step * share**_RARITY_POWER * usual
    return float(max(deviation, 0.05 * step * share, 4 * np.spacing(abs(centre))))


class DistanceModel(Model):
    """A model that measures distances between rows."""

    scale: Literal["robust", "none"] = "robust"

    def column_scale(self, sample: Floats, core: Floats | None = None) -> ColumnScale:
        if self.scale == "robust":
            return robust_scale(sample, core)
        # Centring changes no distance, and keeps the digits of values with a huge offset.
        return ColumnScale(np.quantile(sample, 0.5, axis=0, method="lower"), np.ones(sample.shape[1]))
