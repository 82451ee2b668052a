"""Puts columns on one scale, so that no unit of measure decides a distance or a shape."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from outlier_checks.common.arrays import Floats, Mask
from outlier_checks.methods.base import Model, State
from outlier_checks.methods.models.cutoffs import least_distance, varying_columns

SAMPLE_ROWS = 10_000  # enough to measure a column's spread

_FARTHEST = 1e30  # in scaled units; fits a 32-bit float, and its square a 64-bit one
_LARGEST = 1e300
_ROUNDING = 1e-12  # in a constant column, any larger change is far
_CAP_QUANTILE, _CAP_FACTOR = 0.85, 4.0
_NEARLY_CONSTANT = 0.25  # the share of values off the median
_RARITY_POWER = 0.2
_EXCEPTION_SHARE, _LONE_EXCEPTION = 0.003, 0.02
_LEAST_CORE = 0.25  # of the whole sample's spread

_MAX_SPREADS = 1e6  # a row further out is moved in to here, so that squares and angles keep their digits
_TIED_SHARE = 0.25
_RARE_SHARE = 0.02
_LEAST_WIDTH = 1e-6  # of a spread: above the rounding of single precision, below any real difference
_CONSTANT_SPREAD = 1e-3


class ColumnScale(NamedTuple):
    """The scale that a model stores: each column's centre, and its spread as `robust_scale` measures it."""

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
        # By its own deviation, a rare flag would outweigh every other column. Only lone exceptions should.
        step = cap * np.sqrt(np.mean(np.square(np.minimum(offsets, cap) / cap)))
        regularity = np.clip((len(offsets) - 1) / (_EXCEPTION_SHARE * len(values)), _LONE_EXCEPTION, 1)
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

    def with_cutoff(self, state: State, sample: Floats, choose: Callable[..., float]) -> State:
        """The state, with the default cut-off that a function of `cutoffs` chooses for the sample."""
        scores, scaled = self.score(state, sample), ColumnScale.of(state).apply(sample)
        least = least_distance(scores, scaled, self.unit(sample))
        return state | {"cutoff": choose(scores, varying_columns(scaled), least=least)}

    def default_cutoff(self, state: State) -> float:
        return state["cutoff"]


def is_rare(count: Floats | int, rows: int) -> Mask:
    """Whether so few rows depart from a value that all the others share that they count as outliers."""
    return np.asarray(count) <= max(2, _RARE_SHARE * rows)


def _median_above_zero(distances: Floats) -> Floats:
    middle = len(distances) - 1 - np.count_nonzero(distances, axis=0) // 2
    return np.sort(distances, axis=0)[middle, np.arange(distances.shape[1])]


class MedianScale(NamedTuple):
    """The scale on which `bagplot` and `mahalanobis` fit their shapes, with one entry for each column.

    Its spread withstands half of the rows being outliers, as those methods do.
    """

    centre: Floats  # the median
    spread: Floats  # the median distance from it, among the values that differ from it; never 0
    is_constant: Mask  # holds one value, rare exceptions aside
    is_tied: Mask  # over a quarter of it is one value, but the others are too many to be outliers

    @classmethod
    def of(cls, points: Floats) -> "MedianScale":
        count = len(points)
        ordered, run = np.sort(points, axis=0), max(2, int(_TIED_SHARE * count))
        centre = ordered[(count - 1) // 2]
        with np.errstate(over="ignore"):
            distances = np.abs(ordered - centre).clip(max=1e300)
        is_constant = is_rare(np.count_nonzero(distances, axis=0), count)
        repeats = ordered[run:] == ordered[:-run]
        is_tied, spread = ~is_constant & repeats.any(axis=0), _median_above_zero(distances)
        if is_tied.any():
            # A common value just beside the median would make the spread the gap between the two.
            is_common = ordered == np.take_along_axis(ordered, repeats.argmax(axis=0)[None], axis=0)
            spread = np.maximum(spread, _median_above_zero(np.where(is_common | ~is_tied, 0, distances)))
        nominal = _CONSTANT_SPREAD * np.where(centre == 0, 1, np.abs(centre).clip(1e-280, 1))
        return cls(centre, np.where(is_constant, nominal, spread), is_constant, is_tied)

    @property
    def least_width(self) -> Floats:
        """The least width of a shape, in spreads: a flat one would put rounding errors infinitely far out."""
        return np.maximum(_LEAST_WIDTH, 4 * np.spacing(np.abs(self.centre)) / self.spread)

    def apply(self, points: Floats) -> Floats:
        with np.errstate(over="ignore"):
            standard = ((points - self.centre) / self.spread).clip(-1e300, 1e300)
        return standard / np.maximum(np.abs(standard).max(axis=1, keepdims=True) / _MAX_SPREADS, 1)
