"""The range of an axis. It follows the bulk of the values, so that no extreme one can squash a chart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from outlier_checks.common.arrays import Floats, Mask
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.report.text import show

_TAIL = 0.02
_REACH, _REACH_OF_BOUNDS, _PAST_BOUND = 2.0, 3.0, 0.5  # beyond the bulk, in widths of the bulk
_WIDEST = 5.0
_MARGIN = 0.05
_LARGEST = 1e300
_VERY_SKEWED = 15  # the top of the bulk over the median


@dataclass(frozen=True)
class Scale:
    """`low` and `high` are logarithms on a log scale. What lies beyond them is drawn in the margin."""

    name: str
    unit: Unit
    low: float
    high: float
    logarithmic: bool = False
    whole: bool = False  # whether a tick between whole numbers would be meaningless

    @classmethod
    def fit(
        cls,
        name: str,
        unit: Unit,
        values: Floats,
        flagged: Mask,
        bounds: Sequence[float] | Floats = (),
        logarithmic: bool | None = None,
    ) -> "Scale":
        """With `logarithmic` left open, a very skewed positive column gets a logarithmic scale."""
        usable = np.isfinite(values) & ((values > 0) if logarithmic else True)
        bulk = values[usable & ~flagged]
        if len(bulk) < max(3, 0.2 * usable.sum()):
            bulk = values[usable]
        bulk = np.sort(bulk.clip(-_LARGEST, _LARGEST))
        if logarithmic is None:
            is_positive = len(bulk) > 20 and bulk[0] > 0 and unit.kind != "timestamp"
            logarithmic = bool(is_positive and _at(bulk, 1 - _TAIL) > _VERY_SKEWED * _at(bulk, 0.5))
        blank = cls(name, unit, 0, 1, logarithmic)
        if not len(bulk):
            return blank
        shown, limits = (blank.forward(np.asarray(each, float)) for each in (values[usable], bounds))
        low, high = _extent(blank.forward(bulk), shown, limits[np.isfinite(limits)])
        if unit.kind == "timestamp" and high - low < 1e-2:
            low, high = low - 5, high + 5
        if logarithmic:
            low, high = max(min(low, 269), -270), min(max(high, -269), 270)
        return cls(name, unit, low, high, logarithmic, bool((bulk == np.rint(bulk)).all()))

    def forward(self, values: Floats) -> Floats:
        if not self.logarithmic:
            return values
        with np.errstate(divide="ignore"):
            return np.log10(np.maximum(values, 0))

    def back(self, values: Floats) -> Floats:
        return 10.0**values if self.logarithmic else values

    @property
    def limits(self) -> Floats:
        return self.between(np.array([-_MARGIN, 1 + _MARGIN]))

    def between(self, shares: Floats) -> Floats:
        """The values so far from `low` to `high`."""
        return self.back(self.low + shares * (self.high - self.low))

    def beyond(self, values: Floats) -> Floats:
        """-1 below the range, 1 above it, else 0."""
        values = self.forward(values)
        return (values > self.high) * 1.0 - (values < self.low)

    def place(self, values: Floats) -> Floats:
        side = self.beyond(values)
        low, high = self.between(np.array([-0.7 * _MARGIN, 1 + 0.7 * _MARGIN]))
        return np.where(side == 0, values, np.where(side > 0, high, low))

    def farthest(self, values: Floats) -> str:
        """Such as "down to -9,999 and up to 1,000,000"; empty where all are in range."""
        side = self.beyond(values)
        below, above = values[side < 0], values[side > 0]
        ends = [
            f"down to {show(below.min(), self.unit)}" if len(below) else "",
            f"up to {show(above.max(), self.unit)}" if len(above) else "",
        ]
        return " and ".join(filter(None, ends))


def _at(ordered: Floats, share: float) -> float:
    """A quantile, rounded toward the middle so that it is never the most extreme of a few."""
    place = share * (len(ordered) - 1)
    return float(ordered[int(np.ceil(place) if share < 0.5 else place)])


def _extent(bulk: Floats, values: Floats, bounds: Floats) -> tuple[float, float]:
    low, q1, middle, q3, high = (_at(bulk, share) for share in (_TAIL, 0.25, 0.5, 0.75, 1 - _TAIL))
    if q3 > q1:
        low, high = max(low, q1 - 8 * (q3 - q1)), min(high, q3 + 8 * (q3 - q1))
    low, high = min(low, middle), max(high, middle)
    values = values[np.abs(values) <= _LARGEST]
    if not (width := high - low):
        gaps = np.abs(np.concatenate([values, bounds.clip(-_LARGEST, _LARGEST)]) - middle)
        width = _at(np.sort(gaps[gaps > 0]), 0.5) if gaps.any() else 0.0
    near = bounds[(bounds >= low - _REACH_OF_BOUNDS * width) & (bounds <= high + _REACH_OF_BOUNDS * width)]
    least = min(low - _REACH * width, near.min(initial=np.inf) - _PAST_BOUND * width)
    most = max(high + _REACH * width, near.max(initial=-np.inf) + _PAST_BOUND * width)
    inside = np.concatenate([[low, high], near, values[(values >= least) & (values <= most)]])
    low, high = float(inside.min()), float(inside.max())
    if len(values):  # a little more room is better than arrowheads for values that nearly fit
        for share in (0, _TAIL):
            least, most = np.quantile(values, [share, 1 - share])
            low = min(low, least) if high - least <= _WIDEST * width else low
            high = max(high, most) if most - low <= _WIDEST * width else high
    if high - low <= max(1e-13 * abs(middle), 1e-280):
        room = max(1e-12 * abs(middle), 1.0)
        return low - room, high + room
    return low, high
