"""The checks of single segments: sources, such as stores, that can break or fall silent alone."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from outlier_checks.common.rounding import counted
from outlier_checks.engine.batch_checks.batch_stats import SegmentStats, median
from outlier_checks.engine.batch_checks.expectations import Expectations, is_outside, times_text
from outlier_checks.engine.batch_checks.forecast import MIN_BATCHES, Band, Tolerance, gross_band, weekdays
from outlier_checks.engine.batch_checks.incidents import Reading
from outlier_checks.engine.batch_checks.periods import seconds_of
from outlier_checks.engine.batch_checks.whole_batch import Checked
from outlier_checks.engine.prepare.groups import comparable

# Wider than for the whole batch, since each of many segments is one more chance of a false alarm.
SEGMENT_LEVEL = Tolerance(below=8, above=6, factor=1.8)
_MIN_REMOVED = 10
_MIN_TO_MISS = 8  # a segment that usually has fewer rows may have none by chance
_MIN_EMPTY, _RARE_GAPS = 20, 0.01  # rows of a segment, and a share of a batch
_MAX_HOLIDAYS = 1
_RECENT = 28  # batches in which a segment must have delivered


def silent(expected: Expectations) -> Iterator[Checked]:
    stats, earlier = expected.stats, expected.earlier[-_RECENT:]
    if len(earlier) < MIN_BATCHES or not stats.rows:
        return
    days = weekdays(expected.earlier_times[-_RECENT:])
    is_today = days == weekdays(seconds_of([str(expected.period)]))[0]
    followed = tuple(f"{name}=" for name, each in stats.segments.items() if not each.too_many)
    delivered = {label for each in earlier for label in each["segment_rows"] if label.startswith(followed)}
    for label in sorted(delivered - set(_as_known(expected, delivered).values())):
        counts = np.array([each["segment_rows"].get(label, 0) for each in earlier])
        # A store that is closed on Sundays still always delivers on the other days.
        is_open = np.isin(days, days[counts > 0]) | is_today
        usual = float(np.median(counts[is_today if is_today.any() else is_open]))
        is_regular = counts[is_open].min() == counts.max()  # such as one reading a day
        is_large = usual >= _MIN_TO_MISS and np.count_nonzero(counts[is_open] == 0) <= _MAX_HOLIDAYS
        if is_large or (is_regular and len(earlier) == _RECENT):
            reason = f"{label} has no rows, where it usually has about {round(usual):,}"
            yield Checked(Reading("silent", None, label, 0, 1), reason)


def segment(expected: Expectations) -> Iterator[Checked]:
    """Only where at least half of the segments look normal: otherwise the whole batch has changed."""
    recent = expected.earlier[-1]["segment_level"] if expected.earlier else {}
    known = _as_known(expected, {*expected.feed.get("segments", {}), *recent})
    for segments in expected.stats.segments.values():
        found = {
            label: list(_of_segment(expected, segments, label, known[label]))
            for label in sorted(segments.rows)
        }
        odd = [label for label, checked in found.items() if checked]
        normal = len(found) - len(odd)
        if len(odd) <= normal:
            others = (
                f"the other {normal:,} segments look normal"
                if normal > 1
                else "the other segment looks normal"
            )
            yield from (
                each._replace(reason=f"{each.reason}; {others}") for label in odd for each in found[label]
            )


def _of_segment(expected: Expectations, segments: SegmentStats, label: str, known: str) -> Iterator[Checked]:
    rows, removed = segments.rows[label], segments.removed[label]
    is_mostly_removed = removed >= _MIN_REMOVED and 2 * removed > rows
    has_moved = False
    for name, values in (
        expected.stats.segment_values[label] if expected.has_history or is_mostly_removed else {}
    ).items():
        band = _level_band(expected, known, name, median(values))
        if not band and is_mostly_removed:
            band = _band_of_others(expected, segments, label, name)
        if band and is_outside(values, band, errors=min(3, np.sqrt(len(values)) - 0.5)):
            has_moved, factor = True, expected.factor(name, values, band.usual)
            if _others_moved_too(expected, segments, name, median(values), band.usual):
                continue
            change = f"{times_text(factor)} its usual level" if factor else "far from its usual level"
            reason = (
                f"{label}: {name} is {change} in its {counted(rows, 'row')} "
                f"(median {expected.show(name, median(values))}, usually {expected.show(name, band.usual)})"
            )
            yield Checked(
                Reading("segment", name, label, median(values), band.lower, band.upper), reason, factor
            )
    for name in sorted(_emptied_columns(expected, label, known)) if rows >= _MIN_EMPTY else ():
        reason = f"{label}: {name} is missing in nearly all of its {counted(rows, 'row')}"
        yield Checked(Reading("segment", name, label, 0, 1), reason)
    if is_mostly_removed and not has_moved:
        reason = f"{label}: {removed:,} of its {counted(rows, 'row')} are flagged"
        yield Checked(Reading("segment", None, label, removed / rows, None, 0.5), reason)


def _emptied_columns(expected: Expectations, label: str, known: str) -> Iterator[str]:
    """Those in which the segment has next to no values, although it had, and gaps are rare in the feed."""
    for name in (
        expected.feed.get("segments", {}).get(known, {}).keys() - expected.stats.segment_values[label]
    ):
        is_always_judged = None in expected.config.judged_columns.get(name, ())
        if is_always_judged and (expected.usual_top("missing", name) or 0) < _RARE_GAPS:
            yield name


def _others_moved_too(
    expected: Expectations, segments: SegmentStats, column: str, now: float, usual: float
) -> bool:
    """Whether the typical segment has moved much the same way, as when the whole feed changes unit."""
    last = expected.earlier[-1]["segment_level"] if expected.earlier else {}
    shares = []
    for label in segments.rows if now != usual and len(segments.rows) > 2 else ():
        values, fitted = (
            expected.stats.segment_values[label].get(column),
            expected.feed.get("segments", {}).get(label, {}),
        )
        before = last.get(label, {}).get(column, fitted[column][2] if column in fitted else None)
        if values is not None and before is not None:
            if (level := median(values)) == now:  # such as zero in every segment
                shares.append(float(level != before))
            elif min(now, usual, before, level) > 0:
                shares.append(np.log(level / before) / np.log(now / usual))
            else:
                shares.append((level - before) / (now - usual))
    return bool(shares and np.median(shares) > 0.4)


def _level_band(expected: Expectations, label: str, column: str, now: float) -> Band | None:
    quantiles = expected.feed.get("segments", {}).get(label, {}).get(column)
    last = expected.earlier[-1]["segment_level"].get(label, {}).get(column) if expected.earlier else None
    if last and 0.8 < now / last < 1.25 and (not quantiles or gross_band(quantiles).holds(now)):
        return None  # plainly normal, which spares a forecast for most segments
    return expected.level_band(
        lambda each: each["segment_level"].get(label, {}).get(column), SEGMENT_LEVEL, quantiles
    )


def _band_of_others(expected: Expectations, segments: SegmentStats, label: str, column: str) -> Band | None:
    """For a segment with no history, the levels of the other segments stand in."""
    columns = (expected.stats.segment_values[other] for other in segments.rows if other != label)
    if not (levels := [median(each[column]) for each in columns if column in each]):
        return None
    return gross_band(np.quantile(levels, [0, 0.1, 0.5, 0.9, 1]).tolist())


def _as_known(expected: Expectations, known: set[str]) -> dict[str, str]:
    """Each segment of this batch, with its label as the history spells it."""
    labels = [label for each in expected.stats.segments.values() for label in each.rows]
    spelling = {label: label for label in labels}
    if (new := [label for label in labels if label not in known]) and known:
        by_form = dict(zip(comparable(pl.Series(sorted(known))), sorted(known), strict=True))
        spelling |= {
            label: by_form.get(form, label)
            for label, form in zip(new, comparable(pl.Series(new)), strict=True)
        }
    return spelling
