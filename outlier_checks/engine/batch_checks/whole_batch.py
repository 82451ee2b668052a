"""The checks of a batch as a whole. Each yields its readings, with a reason where one is an incident."""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import numpy as np

from outlier_checks.common.number_format import percent_text
from outlier_checks.common.rounding import counted
from outlier_checks.engine.batch_checks.batch_stats import most_common
from outlier_checks.engine.batch_checks.expectations import (
    Expectations,
    factor_of,
    is_outside,
    share_limit,
    times_text,
)
from outlier_checks.engine.batch_checks.forecast import Band, Tolerance, gross_band
from outlier_checks.engine.batch_checks.incidents import Reading
from outlier_checks.engine.batch_checks.periods import period_starts

# Chosen on the five feeds of the nightly replay that docs/batch-checks.md describes.
ROWS = Tolerance(spreads=5, factor=1.5)
LEVEL = Tolerance(spreads=5, factor=1.4)
FLOORS = {"missing": 0.2, "constant": 0.3, "duplicates": 0.1, "new_groups": 0.2}
_FEWEST_ALL_MISSING = 3  # with no baseline, a gap in one or two rows is not unusual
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
        chance = 4 * math.sqrt(band.usual)  # counts vary by about their square root
        lower, upper = (
            max(1, int(min(band.lower, band.usual - chance))),
            int(max(band.upper, band.usual + chance)),
        )
        by_weekday = band.by_weekday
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
        reason = f"{counted(count, 'row')}, where {days} bring {lower:,} to {upper:,}"
    yield Checked(Reading("rows", None, None, count, lower, upper), reason)


def missing(expected: Expectations) -> Iterator[Checked]:
    stats, is_fixed = expected.stats, expected.config.batches.checks.missing.max is not None
    for name, share in stats.metrics["missing"].items():
        count, usual = stats.in_scope[name], expected.usual_top("missing", name)
        upper = _upper(expected, "missing", usual, count)
        reason = None
        if share == 1 and not is_fixed:
            gaps = expected.feed.get("gaps", {}).get(name)
            is_normal = usual == 1 and (expected.period or (gaps or 0) >= 0.5)
            is_unusual = count >= _FEWEST_ALL_MISSING if gaps is None else gaps**count < 0.01
            if is_unusual and not is_normal:
                reason = f"{name} has no value in any of {counted(count, 'row')}"
        elif upper is not None and share > upper:
            reason = f"{name} is missing in {_against(share, count, usual, upper, is_fixed)}"
        yield Checked(Reading("missing", name, None, share, None, upper), reason)


def constant(expected: Expectations) -> Iterator[Checked]:
    stats, is_fixed = expected.stats, expected.config.batches.checks.constant.max is not None
    for name, values in stats.values.items() if expected.has_history or is_fixed else ():
        usual, (value, share) = expected.usual_top("constant", name), most_common(values)
        upper, reason = _upper(expected, "constant", usual, len(values)), None
        if upper is not None and share > upper:
            against = _against(share, stats.present[name], usual, upper, is_fixed)
            reason = f"{name} is {expected.show(name, value, exactly=True)} in {against}"
        elif usual is not None and not is_fixed and name in expected.feed.get("common", {}):
            limit = share_limit(usual / 2, len(values), FLOORS["constant"] / 2)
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
        median, quantiles = stats.metrics["level"][name], expected.feed.get("quantiles", {}).get(name)
        band = expected.band(lambda each, name=name: each["level"].get(name), LEVEL)  # type: ignore[misc]
        band = with_column_spread(band, quantiles) if band else quantiles and gross_band(quantiles)
        lower = fixed.min if fixed.min is not None else band and band.lower
        upper = fixed.max if fixed.max is not None else band and band.upper
        reason = factor = None
        start = f"the median of {name} is {expected.show(name, median)}"
        if fixed.min is not None and median < fixed.min:
            reason = f"{start}, below the minimum of {fixed.min:,}"
        elif fixed.max is not None and median > fixed.max:
            reason = f"{start}, above the maximum of {fixed.max:,}"
        elif band and is_outside(values, band._replace(lower=lower, upper=upper)):
            factor = factor_of(median, band.usual)
            usual = expected.show(name, band.usual)
            reason = (
                f"{start}, {times_text(factor)} the usual {usual}"
                if factor
                else f"{start}, not the usual {usual}"
            )
        yield Checked(Reading("level", name, None, median, lower, upper), reason, factor)


def with_column_spread(band: Band, quantiles: list[float] | None) -> Band:
    """A median of counts or prices moves in steps, so it may go as far as the values commonly do."""
    if not quantiles:
        return band
    _, low, usual, high, highest = quantiles
    step = min((each for each in (usual - low, high - usual, highest - usual) if each > 0), default=0)
    return band._replace(lower=min(band.lower, band.usual - step), upper=max(band.upper, band.usual + step))


def duplicates(expected: Expectations) -> Iterator[Checked]:
    sample, known = expected.stats.hashes, expected.feed.get("duplicates")
    if not known or not len(sample.hashes) or not expected.has_history:
        return
    is_key, usual = known["columns"] == list(expected.config.key), known["share"]
    if not is_key:  # whole rows also repeat by chance, and more so in a larger batch
        size = np.median([each["rows"] for each in expected.feed["recent"]] or [expected.feed["rows"]])
        usual = 1 - (1 - min(1, usual + 1 / expected.feed["rows"])) ** max(1, sample.rows / size)
    share, is_fixed = sample.repeated_share(), expected.config.batches.checks.duplicates.max is not None
    upper, reason = _upper(expected, "duplicates", usual, len(sample.hashes) // 2 + 1), None
    if upper is not None and share > upper:
        what = f"the key ({', '.join(known['columns'])}) repeats" if is_key else "the whole row repeats"
        reason = f"{what} in {_against(share, sample.rows, known['share'], upper, is_fixed)}"
    yield Checked(Reading("duplicates", None, None, share, None, upper), reason)


def new_groups(expected: Expectations) -> Iterator[Checked]:
    stats, is_fixed = expected.stats, expected.config.batches.checks.new_groups.max is not None
    for by in expected.feed.get("new_groups", {}) if stats.rows else ():
        share, usual = stats.unseen[by] / stats.rows, expected.usual_top("new_groups", by)
        upper, reason = _upper(expected, "new_groups", usual, stats.rows), None
        if upper is not None and share > upper:
            reason = (
                f"the history never had the {by} of {_against(share, stats.rows, usual, upper, is_fixed)}"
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
        share = (period_starts(stats.times, options.every) == datetime.fromisoformat(expected.as_of)).mean()
        if share < 0.5:  # type: ignore[operator]
            reason = (
                f"{percent_text(share)} of the rows are of {expected.as_of}; "  # type: ignore[arg-type]
                f"the middle one is of {expected.row_periods[1]}"
            )
            yield Checked(reading._replace(value=share, lower=0.5), reason)  # type: ignore[arg-type]
    for folder in expected.past.folders_by_input.get(stats.fingerprint, [])[:1]:
        yield Checked(reading, f"the run {folder} has already delivered these same rows")


def _upper(expected: Expectations, check: str, usual: float | None, count: int) -> float | None:
    if (fixed := getattr(expected.config.batches.checks, check).max) is not None:
        return float(fixed)
    return None if usual is None else share_limit(usual, count, FLOORS[check])


def _against(share: float, count: int, usual: float | None, upper: float, is_fixed: bool) -> str:
    """Such as "60% of 3,100 rows, where up to 2% is usual"."""
    start = f"{percent_text(share)} of {counted(count, 'row')}"
    if is_fixed:
        return f"{start}, above the maximum of {percent_text(upper)}"
    return f"{start}, where {'up to ' * bool(usual)}{percent_text(usual or 0)} is usual"
