"""The textbook fences."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any, ClassVar, Literal, Self

import polars as pl
from pydantic import model_validator

from outlier_checks.common.value_types import Kind, Limit, Percent, Positive, Share, as_written
from outlier_checks.methods.base import Basis, Bounds, Fence, Formatter
from outlier_checks.methods.statistics.basic import (
    MEDIAN,
    Mean,
    MedianAbsoluteDeviation,
    Quantile,
    StandardDeviation,
    Statistic,
)

MAD_TO_DEVIATION = 1.4826  # makes the MAD of normal data estimate its standard deviation


def _either_way(below: pl.Expr, above: pl.Expr, reach: pl.Expr) -> Basis:
    return Basis(below + " - " + reach, above + " + " + reach)


class Iqr(Fence):
    """Tukey's fences: a multiple of the interquartile range beyond each quartile."""

    method: Literal["iqr"] = "iqr"
    threshold: Positive = 1.5

    def statistics(self) -> Mapping[str, Statistic]:
        return {"q1": Quantile(0.25), "q3": Quantile(0.75)}

    def bounds(self, q1: pl.Expr, q3: pl.Expr) -> Bounds:
        reach = self.threshold * (q3 - q1)
        return Bounds(q1 - reach, q3 + reach)

    def basis(self, fmt: Formatter, q1: pl.Expr, q3: pl.Expr) -> Basis:
        reach = f"{self.threshold:g} × IQR " + fmt.span(q3 - q1)
        return _either_way("Q1 " + fmt.level(q1), "Q3 " + fmt.level(q3), reach)


class ZScore(Fence):
    """A number of sample standard deviations around the mean."""

    method: Literal["zscore"] = "zscore"
    threshold: Positive = 3.0

    def statistics(self) -> Mapping[str, Statistic]:
        return {"mean": Mean(), "deviation": StandardDeviation()}

    def bounds(self, mean: pl.Expr, deviation: pl.Expr) -> Bounds:
        reach = self.threshold * deviation
        return Bounds(mean - reach, mean + reach)

    def basis(self, fmt: Formatter, mean: pl.Expr, deviation: pl.Expr) -> Basis:
        centre = "mean " + fmt.level(mean)
        return _either_way(centre, centre, f"{self.threshold:g} × SD " + fmt.span(deviation))


class Mad(Fence):
    """A number of scaled median absolute deviations around the median. In a window, the Hampel filter."""

    method: Literal["mad"] = "mad"
    threshold: Positive = 3.5

    def statistics(self) -> Mapping[str, Statistic]:
        return {"median": MEDIAN, "mad": MedianAbsoluteDeviation()}

    def bounds(self, median: pl.Expr, mad: pl.Expr) -> Bounds:
        reach = self.threshold * MAD_TO_DEVIATION * mad
        return Bounds(median - reach, median + reach)

    def basis(self, fmt: Formatter, median: pl.Expr, mad: pl.Expr) -> Basis:
        centre = "median " + fmt.level(median)
        return _either_way(centre, centre, f"{self.threshold:g} × {MAD_TO_DEVIATION} × MAD " + fmt.span(mad))


class Percentile(Fence):
    """Two quantiles. Without a baseline this flags a fixed share of any batch."""

    method: Literal["percentile"] = "percentile"
    lower: Share = Percent(0.005)
    upper: Share = Percent(0.995)

    refused_settings: ClassVar[tuple[str, ...]] = ("window",)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.lower >= self.upper:
            raise ValueError(f"lower ({self.lower}) must be below upper ({self.upper}).")
        return self

    def statistics(self) -> Mapping[str, Statistic]:
        return {"low": Quantile(self.lower), "median": MEDIAN, "high": Quantile(self.upper)}

    def bounds(self, low: pl.Expr, median: pl.Expr, high: pl.Expr) -> Bounds:
        return Bounds(low, high, median.clip(low, high))

    def basis(self, fmt: Formatter, **_: pl.Expr) -> Basis:
        return Basis(pl.lit(f"the {self.lower} quantile"), pl.lit(f"the {self.upper} quantile"))


class Range(Fence):
    """Fixed limits: numbers, timestamps or durations."""

    method: Literal["range"] = "range"
    min: Limit | None = None
    max: Limit | None = None

    is_fitted: ClassVar[bool] = False
    refused_settings: ClassVar[tuple[str, ...]] = ("window",)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("range needs min, max or both.")
        if self.min is None or self.max is None:
            return self
        try:
            backwards = self.min > self.max  # type: ignore[operator]
        except TypeError:
            raise ValueError("min and max must be of one kind: numbers, timestamps or durations.") from None
        if backwards:
            raise ValueError(
                f"min ({as_written(self.min)}) is above max ({as_written(self.max)}). Swap them."
            )
        return self

    @property
    def kind(self) -> Kind:
        limit = self.max if self.min is None else self.min
        if isinstance(limit, datetime):
            return "timestamp"
        return "duration" if isinstance(limit, timedelta) else "number"

    def conflicts(self, side: str) -> Iterator[tuple[str, str]]:
        if {"lower": self.min, "upper": self.max}.get(side, 0) is None:
            yield "side", f"the range has no {side} limit, so it would check nothing."

    def limits(self) -> dict[str, Any]:
        return {"low": self.min, "high": self.max}

    def statistics(self) -> Mapping[str, Statistic]:
        return {}

    def bounds(self, low: pl.Expr, high: pl.Expr) -> Bounds:
        return Bounds(low, high)

    def basis(self, fmt: Formatter, **_: pl.Expr) -> Basis:
        return Basis(pl.lit("fixed minimum"), pl.lit("fixed maximum"))
