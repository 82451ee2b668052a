"""The default fence: each tail is extended by its own length."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from outlier_checks.arrays import Floats, Ints
from outlier_checks.methods.base import Basis, Bounds, Fence, Say
from outlier_checks.methods.statistics import MEDIAN, OrderStatistic, Statistic
from outlier_checks.settings import Positive


@dataclass(frozen=True)
class Edge(OrderStatistic):
    upper: bool

    def rank(self, counts: Ints) -> Floats:
        depth = np.minimum(np.ceil(0.01 * counts), (counts - 1) // 2)
        return counts - 1 - depth if self.upper else depth


class Auto(Fence):
    """Extends each tail by a multiple of its own length."""

    method: Literal["auto"] = "auto"
    threshold: Positive = 1.0

    def statistics(self) -> Mapping[str, Statistic]:
        return {"low": Edge(upper=False), "median": MEDIAN, "high": Edge(upper=True)}

    def bounds(self, low: pl.Expr, median: pl.Expr, high: pl.Expr) -> Bounds:
        reach = 3 * self.threshold
        lower = low - reach * (median - low)
        lower = (
            pl.when(low > 0).then(pl.max_horizontal(lower, low * (low / median) ** reach)).otherwise(lower)
        )
        return Bounds(lower, high + reach * (high - median), median)

    def basis(self, say: Say, low: pl.Expr, median: pl.Expr, high: pl.Expr) -> Basis:
        usual = "usual range " + say.level(low) + " to " + say.level(high)
        return Basis(usual, usual)
