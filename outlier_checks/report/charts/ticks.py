"""Round places on an axis, and short labels for them."""

from datetime import UTC, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from outlier_checks.common.arrays import Floats
from outlier_checks.engine.prepare.units import Unit

_DURATIONS = [(86_400, "d"), (3_600, "h"), (60, "min"), (1, "s"), (0.001, "ms")]
_MAGNITUDES = [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")]
_CALENDAR = (-5e10, 2e11)  # seconds; beyond, a round year may not be a date
_MOST_DIGITS = 6


class Ticks(NamedTuple):
    places: Floats
    labels: list[str]
    remark: str = ""  # what the labels leave out, for the name of the axis


def ticks(low: float, high: float, unit: Unit, logarithmic: bool, most: int, whole: bool = False) -> Ticks:
    if unit.kind == "timestamp":
        return _times(low, high, unit, most)
    size, suffix = 1.0, ""
    if unit.kind == "duration":
        size, suffix = next((each for each in _DURATIONS if high - low >= 3 * each[0]), _DURATIONS[-1])
    if logarithmic and high / low > 8:
        places = _powers(low / size, high / size, most)
        labels, remark = [_labels(np.array([place]))[0] for place in places], ""
    else:
        places = _round_places(low / size, high / size, most, whole and not suffix)
        is_fine = len(places) > 1 and np.abs(places).max() > 10**_MOST_DIGITS * (places[1] - places[0])
        step = float(f"{places[1] - places[0]:.1g}") if is_fine else 0.0
        labels = _labels(np.arange(len(places), dtype=float) * step if is_fine else places)
        remark = f"above {places[0]:,.15g}" if is_fine else ""
    remark = ", ".join(filter(None, [remark, "log scale" * logarithmic]))
    return Ticks(places * size, [f"{label} {suffix}".strip() for label in labels], remark)


def _round_places(low: float, high: float, most: int, whole: bool = False) -> Floats:
    least = (high - low) / most
    steps = 10 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10, 20])
    step = max(steps[steps >= 0.9 * least][0], whole)
    return np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0


def _powers(low: float, high: float, most: int) -> Floats:
    powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)))
    for factors in ([1, 2, 5], [1, 3], [1]):
        places = np.outer(powers, factors).ravel().astype(float)
        places = places[(places >= low) & (places <= high)]
        if len(places) <= most + 1:
            return places
    return places[:: -(-len(places) // most)]


def _labels(places: Floats) -> list[str]:
    largest = np.abs(places).max(initial=0)
    if largest >= 1e15 or 0 < largest < 1e-4:
        return [f"{place:.6g}" for place in places]
    size, suffix = next((each for each in _MAGNITUDES if largest >= max(each[0], 1e5)), (1, ""))
    exact = (float(f"{place / size:.{_MOST_DIGITS + 1}g}") for place in places)
    return [f"{place:,.10f}".rstrip("0").rstrip(".") + suffix * bool(place) for place in exact]


def _times(low: float, high: float, unit: Unit, most: int) -> Ticks:
    if low < _CALENDAR[0] or high > _CALENDAR[1] or high - low < 5:
        places = _round_places(low, high, 2)
        return Ticks(places, [text[11:23] if high - low < 5 else text[:10] for text in unit.text(places)])
    from matplotlib import dates

    zone = ZoneInfo(unit.zone) if unit.zone else UTC
    ends = [datetime.fromtimestamp(0, UTC) + np.timedelta64(int(end), "s").item() for end in (low, high)]
    locator = dates.AutoDateLocator(zone, minticks=3, maxticks=max(most + 2, 7))
    days = np.asarray(locator.tick_values(*(end.astimezone(zone) for end in ends)))
    places = np.array([moment.timestamp() for moment in dates.num2date(days)])
    inside = np.flatnonzero((places >= low) & (places <= high))
    inside = inside[:: max(-(-len(inside) // (most + 2)), 1)]
    if not len(inside):
        return Ticks(places[:0], [])
    formatter = dates.ConciseDateFormatter(locator, zone, usetex=False)
    labels = formatter.format_ticks(days[inside])
    return Ticks(places[inside], labels, ", ".join(filter(None, [formatter.get_offset(), unit.zone])))
