"""What one batch is compared with: its period, the batches before it, and the baseline."""

import math
from collections.abc import Callable
from datetime import datetime
from functools import cached_property

import numpy as np

from outlier_checks.common.arrays import Floats
from outlier_checks.common.number_format import number_text
from outlier_checks.config.config import Config
from outlier_checks.engine.baseline.fits import has_decimals, usual_decimals
from outlier_checks.engine.batch_checks.batch_stats import BatchStats, Metrics, median
from outlier_checks.engine.batch_checks.feed import HIGH_QUANTILE, Feed, feed_settings
from outlier_checks.engine.batch_checks.forecast import MAX_BATCHES, Band, Tolerance, forecast, gross_band
from outlier_checks.engine.batch_checks.incidents import Past, Summary
from outlier_checks.engine.batch_checks.periods import period_of, period_starts, period_text, seconds_of
from outlier_checks.engine.prepare.units import Unit

_MIN_ROWS = 20  # of a history to compare with
_SURE = 3.3  # standard errors: once in 2,000
_NEAR_POWER, _NEAR_POWER_WITH_ZEROS = 0.15, 0.2  # in powers of ten


class Expectations:
    def __init__(
        self, config: Config, stats: BatchStats, feed: Feed | None, past: Past, as_of: datetime | None
    ) -> None:
        self.config, self.stats, self.past = config, stats, past
        self.feed = feed if feed and feed["rows"] >= _MIN_ROWS else {}
        self.has_history = bool(self.feed or past.runs)
        self.as_of = period_of(as_of, config.batches.every) if as_of else None

    @cached_property
    def row_periods(self) -> list[str]:
        """Those of the rows at 5%, 50% and 95% of the batch in order of time; none if no row has a time."""
        times = self.stats.times
        if not len(times):
            return []
        return period_text(period_starts(np.quantile(times, [0.05, 0.5, 0.95]), self.config.batches.every))

    @cached_property
    def period(self) -> str | None:
        """None if the rows are not one batch: they span three periods, and none has most of them."""
        periods = self.row_periods
        if self.as_of or not periods:
            return self.as_of
        return periods[1] if len(set(periods)) < 3 or self.share_in(periods[1]) > 0.5 else None

    def share_in(self, period: str) -> float:
        """Of the rows that have a time."""
        starts = period_starts(self.stats.times, self.config.batches.every)
        return float((starts == datetime.fromisoformat(period)).to_numpy().mean())

    @cached_property
    def fitted(self) -> list[Metrics]:
        """The baseline's last batches, unless it cut its history in another way than the rules now do."""
        return self.feed["recent"] if self.feed.get("settings") == feed_settings(self.config) else []

    @cached_property
    def earlier_runs(self) -> list[Summary]:
        return [run for run in self.past.runs if self.period and run["batch"]["period"] < self.period]

    @cached_property
    def earlier(self) -> list[Metrics]:
        """The last batches before this one at the same time of day. A run replaces the baseline's batch."""
        if not self.period:
            return []
        by_period = {each["period"]: each for each in [*self.fitted, *map(_to_learn_from, self.earlier_runs)]}
        periods = [each for each in by_period if each < self.period and each[10:] == self.period[10:]]
        since = self.feed.get("since", {})
        return [_without_old_levels(by_period[each], since) for each in sorted(periods)[-MAX_BATCHES:]]

    @cached_property
    def earlier_times(self) -> Floats:
        return seconds_of([each["period"] for each in self.earlier])

    def band(
        self, metric: Callable[[Metrics], float | None], tolerance: Tolerance, as_ratios: bool = True
    ) -> Band | None:
        """The forecast of a metric for this batch."""
        if not self.earlier:
            return None
        values = np.array([metric(each) for each in self.earlier], float)
        known = ~np.isnan(values)
        return forecast(
            self.earlier_times[known], values[known], seconds_of([str(self.period)])[0], tolerance, as_ratios
        )

    def level_band(
        self, metric: Callable[[Metrics], float | None], tolerance: Tolerance, history: list[float] | None
    ) -> Band | None:
        """For a median: its forecast, or failing that the gross band of the `history`'s quantiles."""
        if not history:
            return self.band(metric, tolerance)
        _, low, usual, high, _ = history
        is_away_from_zero = low > usual / 8 > 0
        if not (band := self.band(metric, tolerance, as_ratios=is_away_from_zero)):
            return gross_band(history)
        if is_away_from_zero:
            return band
        # Around zero a ratio says nothing, so the median may go as far as single values commonly do.
        return band._replace(
            lower=min(band.lower, band.usual - (usual - low)),
            upper=max(band.upper, band.usual + (high - usual)),
        )

    def usual_top(self, check: str, column: str) -> float | None:
        """How high a share goes in all but the rarest batches. None if nothing is known."""
        fitted = self.feed.get(check, {}).get(column)
        recent = [each[check].get(column, 0.0) for each in self.earlier if each.get("from_run")]
        if fitted is None and len(recent) < 10:
            return None
        # One accepted batch must not raise the top, so the highest is left out.
        lower = sorted(recent)[:-1]
        return max(fitted or 0.0, lower[int(HIGH_QUANTILE * (len(lower) - 1))] if lower else 0.0)

    def factor(self, column: str, ordered: Floats, usual: float) -> float | None:
        """The ratio of their median to the usual one: to two digits, or the power of ten that it is near."""
        if (value := median(ordered)) * usual <= 0:
            return None
        power, tolerance = round(np.log10(ratio := value / usual)), _NEAR_POWER
        known = np.array(
            [each for part in ("quantiles", "common") for each in self.feed.get(part, {}).get(column, ())]
        )
        if power > 0 and len(known) and (decimals := usual_decimals(known)) is not None:
            # Values times 100 end in two more zeros. Minutes that are sent as seconds do not.
            has_zeros = has_decimals(ordered / 10.0**power, decimals).mean() > 0.9
            tolerance = _NEAR_POWER_WITH_ZEROS if has_zeros else 0
        return 10.0**power if power and abs(np.log10(ratio) - power) < tolerance else float(f"{ratio:.2g}")

    def show(self, column: str, value: float, exactly: bool = False) -> str:
        return Unit(self.stats.kinds[column]).show(np.array([value if exactly else float(f"{value:.4g}")]))[0]


def _to_learn_from(run: Summary) -> Metrics:
    """A run's metrics, without the levels of segments that it held back."""
    held = {each["segment"] for each in run["incidents"] if each["action"] == "quarantine"}
    metrics = run["batch"]["metrics"]
    levels = {label: each for label, each in metrics["segment_level"].items() if label not in held}
    return {**metrics, "period": run["batch"]["period"], "segment_level": levels, "from_run": True}


def _without_old_levels(metrics: Metrics, since: dict[str, str]) -> Metrics:
    """Leaves out the levels of the columns and segments that were refitted on later batches."""
    old = {name for name, period in since.items() if metrics["period"] < period}
    return metrics | {
        part: {name: level for name, level in metrics[part].items() if name not in old}
        for part in (("level", "segment_level") if old else ())
    }


def share_limit(usual: float, rows: int, floor: float) -> float:
    """A share counts when it is both beyond chance, and `floor` of the way from the usual one to all rows."""
    chance = _SURE * math.sqrt((usual * (1 - usual) + 1 / rows) / rows)
    return min(1.0, usual + max(floor * (1 - usual), chance))


def is_outside(ordered: Floats, band: Band, share: float = 0.5, errors: float = 1) -> bool:
    """Whether the quantile at `share` is outside the band by so many standard `errors`, and by a margin.

    The margin is for counts, whose median jumps from 1 to 2 when the share of ones goes from 51% to 49%.
    """
    size, spread = len(ordered), np.sqrt(share * (1 - share))
    margin = spread * max(errors / np.sqrt(size), 0.15)
    below, within = np.searchsorted(ordered, band.lower), np.searchsorted(ordered, band.upper, "right")
    return bool(below / size > share + margin or within / size < share - margin)


def times_text(factor: float) -> str:
    return f"about {number_text(np.array([factor]))[0]} times"
