"""Notes that a baseline is growing old, given before a run fails for it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from outlier_checks.common.number_format import percent_text
from outlier_checks.engine.baseline.fits import at_share
from outlier_checks.engine.baseline.state import BaselineState
from outlier_checks.engine.batch_checks.batch_stats import MAX_SEGMENTS, median
from outlier_checks.engine.batch_checks.expectations import Expectations, times_text
from outlier_checks.engine.batch_checks.incidents import Incident
from outlier_checks.engine.evaluate.coverage import Coverage

_REFIT = "If that is real, refit with: outlier-checks fit RULES HISTORY"
_RECENT = 7  # runs, this one included
_MIN_FLAGGED = 10


def notes(
    expected: Expectations,
    baseline: BaselineState | None,
    coverage: Mapping[str, Coverage],
    incidents: Sequence[Incident],
) -> Iterator[str]:
    config, periods = expected.config, expected.row_periods
    if baseline and baseline.batches is None:
        yield "The baseline is from before batch checks, so most of them cannot run. Fit it again."
    if periods and not expected.period and expected.has_history:
        yield (
            f"The rows run from {periods[0]} to {periods[-1]}, more than one batch of "
            f"{config.batches.every}, so their number and level were not compared with single batches."
        )
    for name in config.batches.segments or ():
        if name in expected.stats.segments and expected.stats.segments[name].too_many:
            yield f"{name!r} has over {MAX_SEGMENTS:,} segments, too many to check one by one."
    if baseline:
        reported = {each.column for each in incidents if each.check == "level"}
        yield from (text for name, text in _moved_columns(expected, baseline).items() if name not in reported)
        yield from _climbing_rules(expected, baseline, coverage)


def _moved_columns(expected: Expectations, baseline: BaselineState) -> dict[str, str]:
    """Those whose median has left nearly all values of the history."""
    moved = {}
    for rule, fit in baseline.fits.items():
        for name, then in fit.columns.items():
            values = expected.stats.values.get(name)
            if rule not in expected.config.rules or values is None or not then.profile or then.origin:
                continue
            low, usual, high = (at_share(then.profile["quantiles"], share) for share in (0.02, 0.5, 0.98))
            if len(expected.config.judged_columns.get(name, ())) == 1 and not low <= median(values) <= high:
                now, before = expected.show(name, median(values)), expected.show(name, usual)
                factor = expected.factor(name, values, usual)
                change = times_text(factor) if factor and not 0.5 < factor < 2 else "far from"
                moved[name] = (
                    f"Column {name!r} has moved: its median is {now}, {change} the baseline's {before}. "
                    f"{_REFIT}"
                )
    return moved


def _climbing_rules(
    expected: Expectations, baseline: BaselineState, coverage: Mapping[str, Coverage]
) -> Iterator[str]:
    """Rules that flag more in most of the last runs than they did in the first runs under this baseline."""
    runs = [run for run in expected.earlier_runs if (run["baseline"] or {}).get("sha256") == baseline.digest]
    if len(runs) < 2 * _RECENT - 1:
        return
    records = [{each["rule"]: (each["flagged"], each["checked"]) for each in run["coverage"]} for run in runs]
    for name, now in coverage.items():
        counts = np.array([*(each.get(name, (0, 0)) for each in records), (now.flagged, now.checked)])
        first, recent = counts[: len(counts) // 2], counts[-_RECENT:]
        before, lately = (
            flagged / max(checked, 1) for flagged, checked in (first.sum(axis=0), recent.sum(axis=0))
        )
        flagged, usual = recent[:, 0].sum(), before * recent[:, 1].sum()
        is_steady = np.count_nonzero(recent[:, 0] > 1.5 * before * recent[:, 1]) > _RECENT * 2 / 3
        if is_steady and flagged >= max(_MIN_FLAGGED, 2 * usual, usual + 5 * np.sqrt(usual)):
            yield (
                f"The data is drifting from the baseline: rule {name!r} flagged "
                f"{percent_text(lately, 2)} of the rows in the last {_RECENT} runs, "
                f"up from {percent_text(before, 2)}. {_REFIT} --last 90d"
            )
