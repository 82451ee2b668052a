"""The checks of a batch as a whole. Each yields its readings, with a reason where one is an incident."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import NamedTuple

import numpy as np

from outlier_checks.common.number_format import percent_text
from outlier_checks.common.rounding import counted
from outlier_checks.engine.batch_checks.batch_stats import LEVEL_SHARES, Metrics, most_common
from outlier_checks.engine.batch_checks.expectations import (
    Expectations,
    is_outside,
    share_limit,
    times_text,
)
from outlier_checks.engine.batch_checks.forecast import MIN_BATCHES, Tolerance
from outlier_checks.engine.batch_checks.incidents import Reading
from outlier_checks.engine.batch_checks.samples import repeated_share

# Chosen on the five feeds of the nightly replay that docs/reference/batch-checks.md describes.
ROWS = Tolerance(below=2.4, above=6.5, factor=1.7)
LEVEL = Tolerance(below=6, above=3.5, factor=1.5)  # on a log scale, a fall toward zero looks large
TAIL = Tolerance(below=4.5, above=3.5, factor=1.7)
TOWARD_ZERO = Tolerance(below=4, above=6, factor=3)
FLOORS = {"missing": 0.2, "constant": 0.7, "duplicates": 0.05, "new_groups": 0.2}
_NEW_VALUE_FLOOR, _CHANCE_REPEATS_FLOOR, _REPEATED_KEYS_FLOOR = 0.15, 0.6, 0.01
_MIN_OF_NEW_VALUE = 20  # rows
_FEW_ROWS = 5  # more or fewer than usual never count
_MIN_DISTINCT = 12  # rows, to call it no accident that each comes twice
_MIN_ALL_MISSING = 3  # with no baseline, a gap in one or two rows is not unusual
_FAR_YEARS = 10  # from the history: such a date is a default or a fault, as 1970 and 9999 are
_WEEKDAYS = ("Mondays", "Tuesdays", "Wednesdays", "Thursdays", "Fridays", "Saturdays", "Sundays")


class Checked(NamedTuple):
    reading: Reading
    reason: str | None = None
    factor: float | None = None


def rows(expected: Expectations) -> Iterator[Checked]:
    count, fixed = expected.stats.rows, expected.config.batches.checks.rows
    lower: float | None = None
    upper: float | None = None
    by_weekday = False
    if band := expected.band(lambda each: each["rows"] or None, ROWS):
        lower, upper = (
            max(1, int(min(band.lower, band.usual - _FEW_ROWS))),
            int(max(band.upper, band.usual + _FEW_ROWS)),
        )
        by_weekday = band.by_weekday
    elif len(expected.fitted) >= MIN_BATCHES:  # the rows' times give them no place among the batches
        lower = int(np.quantile([each["rows"] for each in expected.fitted], 0.1) / 4) or None
    lower, upper = (lower if fixed.min is None else fixed.min), (upper if fixed.max is None else fixed.max)
    reason, too_few, too_many = None, lower is not None and count < lower, upper is not None and count > upper
    if not count and fixed.min != 0:
        reason = "the batch is empty. If that is normal, set batches: {checks: {rows: {min: 0}}}"
    elif too_few and fixed.min is not None:
        reason = f"{counted(count, 'row')}, below the minimum of {fixed.min:,}"
    elif too_many and fixed.max is not None:
        reason = f"{counted(count, 'row')}, above the maximum of {fixed.max:,}"
    elif too_few or too_many:
        days = _WEEKDAYS[datetime.fromisoformat(str(expected.period)).weekday()] if by_weekday else "batches"
        reason = f"{counted(count, 'row')}, where {days} bring "
        reason += f"at least {lower:,}" if upper is None else f"{lower:,} to {upper:,}"
    yield Checked(Reading("rows", None, None, count, lower, upper), reason)


def missing(expected: Expectations) -> Iterator[Checked]:
    stats, is_fixed = expected.stats, expected.config.batches.checks.missing.max is not None
    for name, share in stats.missing.items():
        if name == expected.config.batches.time and share == 1:
            continue  # the stale check reports it
        if name not in expected.config.judged_columns and not expected.feed:
            continue  # with no baseline, a relation chooses among the inputs that have values
        count, usual = stats.in_scope[name], expected.usual_top("missing", name)
        upper = _upper(expected, "missing", usual, count)
        reason = None
        if share == 1 and not is_fixed:
            gaps = expected.feed.get("gaps", {}).get(name)
            is_normal = usual == 1 and (expected.period or (gaps or 0) >= 0.5)
            is_unusual = count >= _MIN_ALL_MISSING if gaps is None else gaps**count < 0.01
            if is_unusual and not is_normal:
                reason = f"{name} has no value in any of {counted(count, 'row')}"
        elif upper is not None and share > upper:
            reason = f"{name} is missing in {_share_of(share, count)}, {_against(usual, upper, is_fixed)}"
        yield Checked(Reading("missing", name, None, share, None, upper), reason)


def constant(expected: Expectations) -> Iterator[Checked]:
    stats, is_fixed = expected.stats, expected.config.batches.checks.constant.max is not None
    for name, values in stats.values_and_words.items() if expected.has_history or is_fixed else ():
        usual, share = expected.usual_top("constant", name), stats.constant[name]
        upper, reason = _upper(expected, "constant", usual, len(values)), None
        if upper is not None and usual is not None and not is_fixed:
            # Where values hardly repeat, a smaller share counts.
            upper = min(upper, share_limit(min(4 * usual, 1), len(values), 2 * _NEW_VALUE_FLOOR))
        if upper is not None and share > upper:
            value = most_common(values)[0]
            shown = "the same word" if name in stats.words else expected.show(name, value, exactly=True)
            against = f"{_share_of(share, stats.present[name])}, {_against(usual, upper, is_fixed)}"
            reason = f"{name} is {shown} in {against}"
        elif usual is not None and not is_fixed and name in expected.feed.get("common", {}):
            limit = share_limit(usual * (1 - usual), len(values), _NEW_VALUE_FLOOR)
            limit = max(limit, _MIN_OF_NEW_VALUE / len(values))
            if share > limit and len(new := values[~np.isin(values, expected.feed["common"][name])]):
                value, new_share = most_common(new)
                if (new_share := new_share * len(new) / len(values)) > limit:
                    share, upper = new_share, limit
                    reason = (
                        f"{name} is {expected.show(name, value, exactly=True)} in {percent_text(share)} of "
                        f"{counted(stats.present[name], 'row')}, a value that the history hardly ever has"
                    )
        yield Checked(Reading("constant", name, None, share, None, upper), reason)


def level(expected: Expectations) -> Iterator[Checked]:
    stats, fixed = expected.stats, expected.config.batches.checks.level
    is_fixed = fixed.min is not None or fixed.max is not None
    for name, values in stats.values.items() if expected.has_history or is_fixed else ():
        median, history = stats.level[name][1], expected.feed.get("quantiles", {}).get(name)
        band = expected.level_band(partial(_level_in, name, 1), LEVEL, history)
        lower, upper = fixed.min, fixed.max
        if band:
            band = band._replace(
                lower=band.lower if lower is None else lower, upper=band.upper if upper is None else upper
            )
            lower, upper = band.lower, band.upper
        reading = Reading("level", name, None, median, lower, upper)
        problem = factor = None
        if fixed.min is not None and median < fixed.min:
            problem = f"below the minimum of {fixed.min:,}"
        elif fixed.max is not None and median > fixed.max:
            problem = f"above the maximum of {fixed.max:,}"
        elif band and not band.holds(median) and is_outside(values, band):
            factor = expected.factor(name, values, band.usual)
            problem = (
                f"{times_text(factor) if factor else 'far from'} the usual {expected.show(name, band.usual)}"
            )
        if problem:
            yield Checked(
                reading, f"the median of {name} is {expected.show(name, median)}, {problem}", factor
            )
        else:
            yield Checked(reading, _moved_tail(expected, name) if expected.earlier and not is_fixed else None)


def _level_in(name: str, position: int, metrics: Metrics) -> float | None:
    return metrics["level"][name][position] if name in metrics["level"] else None


def _moved_tail(expected: Expectations, name: str) -> str | None:
    """A change of unit shows first far from zero, where values often vary less than at the median."""
    low, _, high = expected.stats.level[name]
    tails = [(0, -1, TAIL if low < 0 else TOWARD_ZERO)]
    if high > 0:
        tails.append((2, 1, TAIL))
    for position, direction, tolerance in tails:
        now = (low, high)[position > 0]
        band = expected.band(partial(_level_in, name, position), tolerance)
        if not band or direction * (now - band.usual) <= 0 or (now < 0) != (band.usual < 0):
            continue
        if is_outside(expected.stats.values[name], band, LEVEL_SHARES[position]):
            words = f"highest tenth of {name} is above" if position else f"lowest tenth of {name} is below"
            return f"the {words} {expected.show(name, now)}, not the usual {expected.show(name, band.usual)}"
    return None


def duplicates(expected: Expectations) -> Iterator[Checked]:
    sample, known = expected.stats.hashes, expected.feed.get("duplicates")
    if not known or not len(sample.hashes):
        return
    copies, usual, is_key = sample.copies(), known["share"], known["columns"] == list(expected.config.key)
    share, upper = repeated_share(copies), expected.config.batches.checks.duplicates.max
    is_fixed, what = upper is not None, f"keys ({', '.join(known['columns'])})" if is_key else "distinct rows"
    if upper is None and is_key:
        upper = share_limit(usual, len(copies), _REPEATED_KEYS_FLOOR)
    elif upper is None:  # whole rows also repeat by chance: in bursts, and more in a larger batch
        size = np.median([each["rows"] for each in expected.feed["recent"]] or [expected.feed["rows"]])
        by_chance = 1 - (1 - min(1, usual + 1 / expected.feed["rows"])) ** max(1, sample.rows / size)
        upper = share_limit(
            by_chance, len(copies), _CHANCE_REPEATS_FLOOR if usual > 0.002 else FLOORS["duplicates"]
        )
    reading, times = Reading("duplicates", None, None, share, None, upper), int(np.gcd.reduce(copies))
    if times > 1 and len(copies) >= _MIN_DISTINCT and usual < 1 and not is_fixed:
        how_often = "twice" if times == 2 else f"{times} times"
        yield Checked(reading, f"every {'key' if is_key else 'row'} of the {sample.rows:,} comes {how_often}")
    elif share > upper:
        yield Checked(
            reading, f"{percent_text(share)} of the {what} repeat, {_against(usual, upper, is_fixed)}"
        )
    else:
        yield Checked(reading)


def new_groups(expected: Expectations) -> Iterator[Checked]:
    stats, is_fixed = expected.stats, expected.config.batches.checks.new_groups.max is not None
    for by in expected.feed.get("new_groups", {}) if stats.rows else ():
        share, usual = stats.unseen[by] / stats.rows, expected.usual_top("new_groups", by)
        upper, reason = _upper(expected, "new_groups", usual, stats.rows), None
        if upper is not None and share > upper:
            reason = f"the history never had the {by} of {_share_of(share, stats.rows)}, " + _against(
                usual, upper, is_fixed
            )
        yield Checked(Reading("new_groups", by, None, share, None, upper), reason)


def stale(expected: Expectations) -> Iterator[Checked]:
    stats, options = expected.stats, expected.config.batches
    if not options.time or not stats.rows:
        return
    reading = Reading("stale", options.time, None, None)
    if not len(stats.times):
        yield Checked(reading, f"no row has a time in {options.time}")
    elif expected.as_of:
        if (share := expected.share_in(expected.as_of)) < 0.5:
            middle, wanted = expected.row_periods[1], expected.as_of
            reason = f"the batch is of {middle}, not of {wanted}"
            if middle == wanted:
                reason = f"only {percent_text(share)} of the rows are of {wanted}"
            yield Checked(reading._replace(value=share, lower=0.5), reason)
    elif expected.fitted:
        (first, last), middle = expected.feed["period"], expected.row_periods[1]
        if not int(first[:4]) - _FAR_YEARS <= int(middle[:4]) <= int(last[:4]) + _FAR_YEARS:
            yield Checked(reading, f"the rows are of {middle}, but the history runs from {first} to {last}")
    if expected.past.folders_by_input and (folders := expected.past.folders_by_input.get(stats.fingerprint)):
        yield Checked(reading, f"the run {folders[0]} has already delivered these same rows")


def _upper(expected: Expectations, check: str, usual: float | None, count: int) -> float | None:
    if (fixed := getattr(expected.config.batches.checks, check).max) is not None:
        return float(fixed)
    return None if usual is None else share_limit(usual, count, FLOORS[check])


def _against(usual: float | None, upper: float, is_fixed: bool) -> str:
    if is_fixed:
        return f"above the maximum of {percent_text(upper)}"
    return f"where {'up to ' * bool(usual)}{percent_text(usual or 0)} is usual"


def _share_of(share: float, count: int) -> str:
    return f"{percent_text(share)} of {counted(count, 'row')}"
