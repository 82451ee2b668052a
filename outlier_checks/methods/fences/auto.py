"""The default fence: find where each tail ends, and add a margin."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import polars as pl

from outlier_checks.common.value_types import Positive
from outlier_checks.methods.base import Basis, Bounds, Fence, Formatter
from outlier_checks.methods.fences.tails import (
    ENOUGH_TO_SHOW_A_SIGN,
    BeyondTailEnd,
    Middle,
    Side,
    Size,
    TailEnd,
    tail_length,
)
from outlier_checks.methods.statistics.basic import Statistic


class _Margin(NamedTuple):
    """Two ways past a tail's end: by a distance, or toward zero by a ratio. The nearer one holds."""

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
        return {
            "low": TailEnd(-1),
            "median": Middle(),
            "high": TailEnd(1),
            "below": BeyondTailEnd(-1),
            "above": BeyondTailEnd(1),
            "size": Size(),
        }

    def _margins(
        self, low: pl.Expr, median: pl.Expr, high: pl.Expr, below: pl.Expr, above: pl.Expr, size: pl.Expr
    ) -> tuple[_Margin, _Margin]:
        # The smallest of n values from a tail that runs down to zero is undercut by this ratio once in 1,500.
        ratio = 1 + self.threshold * (0.1 + 1500 / size)

        def margin(side: Side, end: pl.Expr, other_end: pl.Expr, beyond: pl.Expr) -> _Margin:
            # The more of the tail lies past its end, or is unseen in a small sample, the more room it needs.
            lengths = self.threshold * (0.12 + 40 * (beyond + 4) / size)
            distance = lengths * tail_length((end - median).abs(), (other_end - median).abs())
            keeps_sign = (side * end <= 0) & (size >= ENOUGH_TO_SHOW_A_SIGN)
            return _Margin(side, end, distance, ratio, keeps_sign)

        return margin(-1, low, high, below), margin(1, high, low, above)

    def bounds(self, **statistics: pl.Expr) -> Bounds:
        lower, upper = self._margins(**statistics)
        return Bounds(lower.bound, upper.bound, statistics["median"])

    def basis(self, fmt: Formatter, **statistics: pl.Expr) -> Basis:
        lower, upper = self._margins(**statistics)
        return Basis(lower.words(fmt), upper.words(fmt))
