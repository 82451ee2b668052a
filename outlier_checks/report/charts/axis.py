"""The range and ticks of an axis, and a column's values placed on one.

The range follows the bulk of the values, so that no extreme one can squash a chart.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from matplotlib import dates
from matplotlib.ticker import Locator, LogLocator, MaxNLocator

from outlier_checks.common.arrays import Floats, Mask
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.report.rule_view import RuleView
from outlier_checks.report.text import show, weighted_count

_TAIL = 0.02
_REACH, _REACH_OF_BOUNDS, _PAST_BOUND = 2.0, 3.0, 0.5  # beyond the bulk, in widths of the bulk
_WIDEST = 5.0
_MARGIN = 0.05
_LARGEST = 1e300
_VERY_SKEWED = 15  # the top of the bulk over the median
_DURATIONS = [(86_400, "d"), (3_600, "h"), (60, "min"), (1, "s"), (0.001, "ms")]
_MAGNITUDES = [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")]
_CALENDAR = (-5e10, 2e11)  # in seconds since 1970; matplotlib cannot place date ticks beyond
_MAX_DIGITS = 6


class Ticks(NamedTuple):
    places: Floats
    labels: list[str]
    remark: str = ""  # what the labels leave out, to show beside the name of the axis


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
        bulk: Floats | None = None,
    ) -> "Scale":
        """`bulk` is by default the values that passed. By default a very skewed one gets a log scale."""
        usable = np.isfinite(values) & ((values > 0) if logarithmic else True)
        if bulk is None:
            passed = usable & ~flagged
            bulk = values[passed if passed.sum() >= max(3, 0.2 * usable.sum()) else usable]
        bulk = bulk[np.isfinite(bulk) & ((bulk > 0) if logarithmic else True)]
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
        """The values at these shares of the way from `low` to `high`."""
        return self.back(self.low + shares * (self.high - self.low))

    def beyond(self, values: Floats) -> Floats:
        """-1 below the range, 1 above it, else 0."""
        values = self.forward(values)
        return (values > self.high) * 1.0 - (values < self.low)

    def place(self, values: Floats) -> Floats:
        """Where to draw values: those out of range go in the margin."""
        side = self.beyond(values)
        low, high = self.between(np.array([-0.7 * _MARGIN, 1 + 0.7 * _MARGIN]))
        return np.where(side == 0, values, np.where(side > 0, high, low))

    def ticks(self, most: int) -> Ticks:
        low, high = self.limits
        if self.unit.kind == "timestamp":
            return _time_ticks(self, most)
        size, suffix, remark = 1.0, "", ""
        if self.unit.kind == "duration":
            size, suffix = next((each for each in _DURATIONS if high - low >= 3 * each[0]), _DURATIONS[-1])
        if self.logarithmic and high / low > 8:
            factors = (1, 2, 5) if high / low < 10 ** (most / 3) else (1,)
            places = _places(LogLocator(subs=factors, numticks=most + 1), low / size, high / size)
            labels = [_labels(np.array([place]))[0] for place in places]
        else:
            places, labels, remark = round_ticks(low / size, high / size, most, self.whole and not suffix)
        remark = ", ".join(filter(None, [remark, "log scale" if self.logarithmic else ""]))
        return Ticks(places * size, [f"{label} {suffix}".strip() for label in labels], remark)


@dataclass(frozen=True)
class ChartColumn:
    """One value for each of a chart's rows, and the axis that they are drawn on."""

    values: Floats
    weights: Floats
    flagged: Mask
    bounds: tuple[float, float] | None  # None where they vary
    scale: Scale

    @classmethod
    def of(
        cls,
        view: RuleView,
        name: str,
        linear: bool = False,
        every_bound: bool = False,
        bulk: Floats | None = None,
    ) -> "ChartColumn":
        """`linear` allows a log scale only under `transform`. `every_bound` makes room for varying bounds."""
        values, flagged, bounds = view.part("value", name), view.hits(name), view.bounds(name)
        limits = np.array(bounds or ()) if bulk is None else bulk
        if every_bound and bounds is None:
            limits = np.concatenate([view.part(side, name) for side in ("lower", "upper")])
            limits = limits[np.isfinite(limits) & ((limits >= 0) | (values < 0).any())]
            limits = np.quantile(limits, [0.1, 0.9], method="nearest") if len(limits) else limits
        logarithmic = True if view.rule.transform else False if linear else None
        scale = Scale.fit(name, view.unit(name), values, flagged, limits, logarithmic, bulk)
        return cls(values, view.weights, flagged, bounds, scale)

    @property
    def in_range(self) -> Mask:
        return ~np.isnan(self.values) & (self.scale.beyond(self.values) == 0)

    def quantiles(self, shares: Floats) -> Floats:
        """Of the finite values; NaN where there are none."""
        usable = np.isfinite(self.values) & (self.weights > 0)
        if not usable.any():
            return np.full(len(shares), np.nan)
        order = np.argsort(self.values[usable])
        values, weights = self.values[usable][order].clip(-_LARGEST, _LARGEST), self.weights[usable][order]
        return np.interp(shares * (weights.sum() - weights[-1]), np.cumsum(weights) - weights, values)


def off_scale(*columns: ChartColumn, noun: str = "row") -> str:
    """Such as "Off the scale: 3 rows down to -9,999"; empty where every value is in range."""
    parts = []
    for column in columns:
        side = column.scale.beyond(column.values)
        name = f"with {column.scale.name} " if len(columns) > 1 else ""
        for rows, direction, farthest in ((side < 0, "down", np.min), (side > 0, "up", np.max)):
            if rows.any():
                value = show(float(farthest(column.values[rows])), column.scale.unit)
                parts.append(f"{weighted_count(column.weights[rows], noun)} {name}{direction} to {value}")
    return f"Off the scale: {'; '.join(parts)}" if parts else ""


def _at(ordered: Floats, share: float) -> float:
    """A quantile, rounded toward the middle so that it is never the most extreme of a few."""
    place = share * (len(ordered) - 1)
    return float(ordered[int(np.ceil(place) if share < 0.5 else place)])


def _extent(bulk: Floats, values: Floats, bounds: Floats) -> tuple[float, float]:
    """The range of the sorted bulk, widened to the values and bounds that lie near it."""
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


def _places(locator: Locator, low: float, high: float) -> Floats:
    places = np.asarray(locator.tick_values(low, high))
    return places[(places >= low) & (places <= high)] + 0.0  # no minus zero


def round_ticks(low: float, high: float, most: int, whole: bool = False) -> Ticks:
    """Where the labels would need too many digits, they count from the first tick."""
    locator = MaxNLocator(most + 1, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1)
    places = _places(locator, low, high)
    if len(places) > 1 and np.abs(places).max() > 10**_MAX_DIGITS * (step := places[1] - places[0]):
        offsets = np.arange(len(places), dtype=float) * float(f"{step:.1g}")
        return Ticks(places, _labels(offsets), f"above {places[0]:,.15g}")
    return Ticks(places, _labels(places))


def _labels(places: Floats) -> list[str]:
    largest = np.abs(places).max(initial=0)
    if largest >= 1e15 or 0 < largest < 1e-4:
        return [f"{place:.6g}" for place in places]
    size, suffix = next((each for each in _MAGNITUDES if largest >= max(each[0], 1e5)), (1, ""))
    exact = (float(f"{place / size:.{_MAX_DIGITS + 1}g}") for place in places)
    return [f"{place:,.10f}".rstrip("0").rstrip(".") + (suffix if place else "") for place in exact]


def _time_ticks(scale: Scale, most: int) -> Ticks:
    (low, high), unit = scale.limits, scale.unit
    if low < _CALENDAR[0] or high > _CALENDAR[1] or high - low < 5:
        places = round_ticks(low, high, 2).places
        return Ticks(places, [text[11:23] if high - low < 5 else text[:10] for text in unit.text(places)])
    zone = ZoneInfo(unit.zone) if unit.zone else UTC
    start, end, first, last = (
        (datetime.fromtimestamp(0, UTC) + timedelta(seconds=int(each))).astimezone(zone)
        for each in (low, high, scale.low, scale.high)
    )
    locator = dates.AutoDateLocator(zone, minticks=3, maxticks=max(most + 2, 7))
    days = np.asarray(locator.tick_values(start, end))
    places = np.array([moment.timestamp() for moment in dates.num2date(days)])
    inside = np.flatnonzero((places >= low) & (places <= high))
    inside = inside[:: max(-(-len(inside) // (most + 2)), 1)]
    formatter = dates.ConciseDateFormatter(locator, zone, show_offset=False, usetex=False)
    labels = formatter.format_ticks(days[inside]) if len(inside) else []
    return Ticks(places[inside], labels, ", ".join(filter(None, [_period(first, last), unit.zone])))


def _period(first: datetime, last: datetime) -> str:
    """The period of the data. matplotlib's own label names that of the last tick, which may lie past it."""
    if first.date() == last.date():
        return f"{first.day} {first:%b %Y}"
    months = f"{first:%b %Y}", f"{last:%b %Y}"
    return months[0] if months[0] == months[1] else " to ".join(months)
