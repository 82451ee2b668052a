"""Puts columns on one footing for the methods that draw a shape around the bulk of the rows."""

from typing import NamedTuple

import numpy as np

from outlier_checks.arrays import Floats, Mask

FARTHEST = (
    1e6  # in spreads; a row further out is drawn in to here, so that squares and angles keep their digits
)

_CROWDED_SHARE = 0.4
_RARE_SHARE = 0.02
_THINNEST = 1e-6  # of a spread: above the rounding of single precision, below any real difference
_CONSTANT_SPREAD = 1e-3


def is_rare(count: Floats | int, rows: int) -> Mask:
    """Whether so few rows depart from a value that all the others share that they count as outliers."""
    return np.asarray(count) <= max(2, _RARE_SHARE * rows)


class Footing(NamedTuple):
    """One entry for each column."""

    centre: Floats  # the median
    spread: Floats  # the median distance from it, among the values that differ from it; never 0
    steady: Mask  # holds one value, rare exceptions aside
    crowded: Mask  # mostly holds one value, but the others are too many to be outliers

    @classmethod
    def of(cls, points: Floats) -> "Footing":
        count, width = points.shape
        centre = np.quantile(points, 0.5, axis=0, method="lower")
        with np.errstate(over="ignore"):
            distances = np.sort(np.abs(points - centre), axis=0).clip(max=1e300)
        differing = np.count_nonzero(distances, axis=0)
        steady = is_rare(differing, count)
        spread = distances[count - 1 - differing // 2, np.arange(width)]
        crowded = ~steady & (differing <= (1 - _CROWDED_SHARE) * count)
        return cls(centre, np.where(steady, _CONSTANT_SPREAD, spread), steady, crowded)

    @property
    def thinnest(self) -> Floats:
        """The least width of a shape, in spreads: a flat one would put rounding errors infinitely far out."""
        return np.maximum(_THINNEST, 4 * np.spacing(np.abs(self.centre)) / self.spread)

    def standardise(self, points: Floats) -> Floats:
        with np.errstate(over="ignore"):
            standard = ((points - self.centre) / self.spread).clip(-1e300, 1e300)
        return standard / np.maximum(np.abs(standard).max(axis=1, keepdims=True) / FARTHEST, 1)
