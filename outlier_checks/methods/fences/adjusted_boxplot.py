"""The adjusted boxplot of Hubert and Vandervieren (2008): Tukey's fences, leaning with the skew."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats
from outlier_checks.common.value_types import Positive
from outlier_checks.methods.base import Basis, Bounds, Fence, Formatter
from outlier_checks.methods.fences.medcouple import medcouple
from outlier_checks.methods.statistics.basic import Quantile, Statistic
from outlier_checks.methods.statistics.samples import Samples


@dataclass(frozen=True)
class Medcouple(Statistic):
    def compute(self, samples: Samples) -> Floats:
        return np.array([medcouple(values) for values in samples.each_sorted()])


class AdjustedBoxplot(Fence):
    """A multiple of the interquartile range beyond each quartile, longer on the side of the long tail."""

    method: Literal["adjusted_boxplot"] = "adjusted_boxplot"
    threshold: Positive = 1.5

    refused_settings: ClassVar[tuple[str, ...]] = ("window",)

    def statistics(self) -> Mapping[str, Statistic]:
        return {"q1": Quantile(0.25), "q3": Quantile(0.75), "medcouple": Medcouple()}

    def _multiples(self, medcouple: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
        """Of the interquartile range, below and above."""
        below, above = (
            self.threshold * (pl.when(skew >= 0).then(3 * skew).otherwise(4 * skew)).exp()
            for skew in (-medcouple, medcouple)
        )
        return below, above

    def bounds(self, q1: pl.Expr, q3: pl.Expr, medcouple: pl.Expr) -> Bounds:
        below, above = self._multiples(medcouple)
        return Bounds(q1 - below * (q3 - q1), q3 + above * (q3 - q1), q1 + (q3 - q1) / 2)

    def basis(self, fmt: Formatter, q1: pl.Expr, q3: pl.Expr, medcouple: pl.Expr) -> Basis:
        below, above = self._multiples(medcouple)
        rest = " × IQR " + fmt.span(q3 - q1) + ", for medcouple " + fmt.plain(medcouple)
        return Basis(
            "Q1 " + fmt.level(q1) + " - " + fmt.plain(below) + rest,
            "Q3 " + fmt.level(q3) + " + " + fmt.plain(above) + rest,
        )
