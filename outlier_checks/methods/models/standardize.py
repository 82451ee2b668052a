"""Puts columns on one footing for the methods that draw a shape around the bulk of the rows."""

from typing import NamedTuple

import numpy as np

from outlier_checks.common.arrays import Floats, Mask

FARTHEST = (
    1e6  # in spreads; a row further out is drawn in to here, so that squares and angles keep their digits
)

_CROWDED_SHARE = 0.25
_RARE_SHARE = 0.02
_THINNEST = 1e-6  # of a spread: above the rounding of single precision, below any real difference
_CONSTANT_SPREAD = 1e-3


def is_rare(count: Floats | int, rows: int) -> Mask:
    """Whether so few rows depart from a value that all the others share that they count as outliers."""
    return np.asarray(count) <= max(2, _RARE_SHARE * rows)


def _median_above_zero(distances: Floats) -> Floats:
    middle = len(distances) - 1 - np.count_nonzero(distances, axis=0) // 2
    return np.sort(distances, axis=0)[middle, np.arange(distances.shape[1])]


class Footing(NamedTuple):
    """One entry for each column."""

    centre: Floats  # the median
    spread: Floats  # the median distance from it, among the values that differ from it; never 0
    steady: Mask  # holds one value, rare exceptions aside
    crowded: Mask  # over a quarter of it is one value, but the others are too many to be outliers

    @classmethod
    def of(cls, points: Floats) -> "Footing":
        count = len(points)
        ordered, run = np.sort(points, axis=0), max(2, int(_CROWDED_SHARE * count))
        centre = ordered[(count - 1) // 2]
        with np.errstate(over="ignore"):
            distances = np.abs(ordered - centre).clip(max=1e300)
        steady = is_rare(np.count_nonzero(distances, axis=0), count)
        repeats = ordered[run:] == ordered[:-run]
        crowded, spread = ~steady & repeats.any(axis=0), _median_above_zero(distances)
        if crowded.any():
            # A crowd just beside the median would make the spread the gap between the two.
            crowd = ordered == np.take_along_axis(ordered, repeats.argmax(axis=0)[None], axis=0)
            spread = np.maximum(spread, _median_above_zero(np.where(crowd | ~crowded, 0, distances)))
        nominal = _CONSTANT_SPREAD * np.where(centre == 0, 1, np.abs(centre).clip(1e-280, 1))
        return cls(centre, np.where(steady, nominal, spread), steady, crowded)

    @property
    def thinnest(self) -> Floats:
        """The least width of a shape, in spreads: a flat one would put rounding errors infinitely far out."""
        return np.maximum(_THINNEST, 4 * np.spacing(np.abs(self.centre)) / self.spread)

    def standardise(self, points: Floats) -> Floats:
        with np.errstate(over="ignore"):
            standard = ((points - self.centre) / self.spread).clip(-1e300, 1e300)
        return standard / np.maximum(np.abs(standard).max(axis=1, keepdims=True) / FARTHEST, 1)
