"""The default fence: find where each tail ends, and add a margin."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import polars as pl

from outlier_checks.common.value_types import Positive
from outlier_checks.methods.base import Basis, Bounds, Fence, Formatter
from outlier_checks.methods.fences.tails import ENOUGH_TO_SHOW_A_SIGN, Side, Tails, TailStatistic, tail_length
from outlier_checks.methods.statistics.basic import Statistic


class _Margin(NamedTuple):
    """A bound is a distance past its tail's end or, toward zero, the end over a ratio if that is nearer."""

    side: Side
    end: pl.Expr
    distance: pl.Expr
    ratio: pl.Expr
    keeps_sign: pl.Expr

    @property
    def is_ratio(self) -> pl.Expr:
        return self.keeps_sign & (self.end.abs() * (1 - 1 / self.ratio) < self.distance)

    @property
    def bound(self) -> pl.Expr:
        by_distance = self.end + self.side * self.distance
        return pl.when(self.is_ratio).then(self.end / self.ratio).otherwise(by_distance)

    def words(self, fmt: Formatter) -> pl.Expr:
        end = ("low end " if self.side < 0 else "high end ") + fmt.level(self.end)
        by_distance = end + (" - margin " if self.side < 0 else " + margin ") + fmt.span(self.distance)
        return (
            pl.when(self.is_ratio & (self.end == 0))
            .then(pl.lit(f"usual values are never {'negative' if self.side < 0 else 'positive'}"))
            .when(self.is_ratio)
            .then(end + " ÷ " + fmt.plain(self.ratio.round(2)))
            .otherwise(by_distance)
        )


class Auto(Fence):
    """Follows each tail to its end or its first gap, and adds a margin. `threshold` scales the margin."""

    method: Literal["auto"] = "auto"
    threshold: Positive = 1.0

    def statistics(self) -> Mapping[str, Statistic]:
        return {field: TailStatistic(field) for field in Tails._fields}

    def _margin(self, side: Side, statistics: Mapping[str, pl.Expr]) -> _Margin:
        names = ("low", "high", "below", "low_run") if side < 0 else ("high", "low", "above", "high_run")
        end, other_end, beyond, run, median, size = (statistics[name] for name in (*names, "median", "size"))
        # The more of the tail lies past its end, or is unseen in a small sample, the more room it needs.
        lengths = 0.12 + 40 * (beyond + 4) / size
        distance = self.threshold * lengths * tail_length((end - median).abs(), (other_end - median).abs())
        # The smallest of n values from a tail that runs down to zero is undercut by this ratio once in 1,500.
        ratio = 1 + self.threshold * (
            0.1 + 1500 / size + pl.when(end != 0).then(run / end.abs()).otherwise(0)
        )
        keeps_sign = (side * end <= 0) & (size >= ENOUGH_TO_SHOW_A_SIGN)
        return _Margin(side, end, distance + self.threshold * run, ratio, keeps_sign)

    def bounds(self, **statistics: pl.Expr) -> Bounds:
        lower, upper = self._margin(-1, statistics), self._margin(1, statistics)
        return Bounds(lower.bound, upper.bound, statistics["median"])

    def usual_range(self, **statistics: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
        return statistics["low"], statistics["high"]

    def basis(self, fmt: Formatter, **statistics: pl.Expr) -> Basis:
        lower, upper = self._margin(-1, statistics), self._margin(1, statistics)
        return Basis(lower.words(fmt), upper.words(fmt))
