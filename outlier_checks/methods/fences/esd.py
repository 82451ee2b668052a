"""Rosner's (1983) generalised extreme Studentised deviate test, as a pair of bounds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints
from outlier_checks.common.value_types import Alpha, Count, Percent
from outlier_checks.methods.base import Basis, Bounds, Fence, Formatter
from outlier_checks.methods.statistics.basic import Statistic
from outlier_checks.methods.statistics.samples import Samples

_FARTHEST = 1e145  # sums of squares stay finite


class Steps(NamedTuple):
    """Entry i describes what is left once the i most extreme values are set aside, one at a time."""

    first: Ints  # where it starts in the sorted values
    sizes: Ints
    means: Floats
    deviations: Floats
    statistics: Floats  # Rosner's R: how many deviations its most extreme value is from its mean


def remove_extremes(ordered: Floats, steps: int) -> Steps:
    """Set aside fewer than half of the sorted values."""
    count, middle = len(ordered), len(ordered) // 2
    offsets = (ordered / 2 - ordered[middle] / 2).clip(-_FARTHEST, _FARTHEST) * 2
    # Sums run from the middle outwards: taking a huge value back out of a sum would leave only its rounding.
    lows, highs = offsets[: middle + 1], offsets[middle:][::-1]
    low_sums, high_sums, low_squares, high_squares = (
        terms[::-1].cumsum()[::-1][: steps + 1] for terms in (lows, highs, lows * lows, highs * highs)
    )
    first = _low_counts(count, *(each[:steps].tolist() for each in (lows, highs, low_sums, high_sums)))
    taken = np.arange(steps + 1)
    last, sizes = taken - first, count - taken
    means = (low_sums[first] + high_sums[last]) / sizes
    squares = low_squares[first] + high_squares[last] - sizes * means * means
    deviations = np.sqrt(np.maximum(squares, 0) / np.maximum(sizes - 1, 1))
    extremes = np.maximum(means - lows[first], highs[last] - means)
    return Steps(first, sizes, ordered[middle] + means, deviations, extremes / np.maximum(deviations, 1e-160))


def _low_counts(
    count: int, lows: list[float], highs: list[float], low_sums: list[float], high_sums: list[float]
) -> Ints:
    """How many values have left the low end after each step. Each choice moves the mean for the next."""
    low, high, counts = 0, 0, [0]
    for size in range(count, count - len(lows), -1):
        if (lows[low] + highs[high]) * size < 2 * (low_sums[low] + high_sums[high]):
            low += 1
        else:
            high += 1
        counts.append(low)
    return np.array(counts)


def _student(sizes: Ints, alpha: float) -> Floats:
    from scipy.special import stdtrit

    return np.minimum(np.abs(stdtrit(sizes - 2, alpha / (2 * sizes))), 1e100)


def critical_values(sizes: Ints, alpha: float) -> Floats:
    """Rosner's λ for the most extreme of so many values."""
    student = _student(sizes, alpha)
    return (sizes - 1) * student / np.sqrt((sizes - 2 + student**2) * sizes)


class EsdResult(NamedTuple):
    mean: float  # of the values that are not outliers
    deviation: float
    lower: float
    upper: float


def _run_test(ordered: Floats, alpha: float, max_outliers: int | None) -> EsdResult:
    """Bounds at which one more value would be an outlier, moved where they must be to agree with the test."""
    count = len(ordered)
    most = min(max_outliers or max(count // 10, min(3, count // 5), 1), (count - 1) // 2)
    steps = remove_extremes(ordered, most)
    outliers = 0
    if most:
        # Critical values fall with the size and are slow to compute, so the last one screens the steps.
        likely = np.flatnonzero(steps.statistics[:most] > critical_values(steps.sizes[most - 1], alpha))
        if len(likely):
            found = likely[steps.statistics[likely] > critical_values(steps.sizes[likely], alpha)]
            outliers = found.max(initial=-1) + 1
    first, size, mean, deviation, _ = (each[outliers] for each in steps)
    reach = _student(size + 1, alpha) * deviation * np.sqrt(1 + 1 / size) if size > 1 else 0
    lower = -_separating(-ordered[::-1], count - first, reach - mean)
    return EsdResult(mean, deviation, lower, _separating(ordered, first + size, mean + reach))


def _separating(ordered: Floats, end: int, bound: float) -> float:
    """An upper bound that flags the values from `end` on, and their equals, and no others."""
    if end == len(ordered):
        return max(bound, ordered[-1])
    outlier = ordered[end]
    passing = ordered[max(ordered.searchsorted(outlier) - 1, 0)]
    if bound >= outlier:
        bound = min(passing / 2 + outlier / 2, np.nextafter(outlier, -np.inf))
    return max(bound, passing)


@dataclass(frozen=True)
class _EsdResults(Statistic):
    """All fields of `EsdResult`, one in each row, for `EsdStatistic` to share."""

    alpha: float
    max_outliers: int | None

    def compute(self, samples: Samples) -> Floats:
        return np.array([_run_test(each, self.alpha, self.max_outliers) for each in samples.each_sorted()]).T


@dataclass(frozen=True)
class EsdStatistic(Statistic):
    name: str
    alpha: float
    max_outliers: int | None

    def compute(self, samples: Samples) -> Floats:
        return _EsdResults(self.alpha, self.max_outliers).of(samples)[EsdResult._fields.index(self.name)]


class Esd(Fence):
    """For roughly normal values. `alpha` is the chance that a clean sample has any value flagged."""

    method: Literal["esd"] = "esd"
    alpha: Alpha = Percent(0.05)
    max_outliers: Count | None = None

    refused_settings: ClassVar[tuple[str, ...]] = ("window",)

    def statistics(self) -> Mapping[str, Statistic]:
        return {name: EsdStatistic(name, float(self.alpha), self.max_outliers) for name in EsdResult._fields}

    def bounds(self, mean: pl.Expr, deviation: pl.Expr, lower: pl.Expr, upper: pl.Expr) -> Bounds:
        return Bounds(lower, upper, mean.clip(lower, upper))

    def basis(
        self, fmt: Formatter, mean: pl.Expr, deviation: pl.Expr, lower: pl.Expr, upper: pl.Expr
    ) -> Basis:
        def reaching(sign: str, reach: pl.Expr) -> pl.Expr:
            multiple = pl.when(deviation > 0).then(fmt.plain(reach / deviation) + " × ").otherwise(pl.lit(""))
            spread = multiple + "SD " + fmt.span(deviation)
            return "mean " + fmt.level(mean) + sign + spread + f", by the ESD test at {self.alpha}"

        return Basis(reaching(" - ", mean - lower), reaching(" + ", upper - mean))
