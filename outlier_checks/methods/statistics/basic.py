"""The statistics that fences ask for, each computed for many groups or windows at once."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from outlier_checks.common.arrays import Floats, Ints
from outlier_checks.methods.statistics.samples import Samples

_HUGE = 2.0**540  # in this unit no square overflows, not even that of the placeholder 1.7e308


class Statistic(ABC):
    """Subclasses are frozen dataclasses: equal statistics are computed once for all rules."""

    @abstractmethod
    def compute(self, samples: Samples) -> Floats:
        """One finite number for each sample."""

    def of(self, samples: Samples) -> Floats:
        if self not in samples.known:
            samples.known[self] = self.compute(samples)
        return samples.known[self]


class OrderStatistic(Statistic):
    """The value at a rank, interpolated linearly. Those asked for together are selected in one pass."""

    @abstractmethod
    def rank(self, counts: Ints) -> Floats:
        """A position from 0 to count - 1 in each sorted sample."""

    def compute(self, samples: Samples) -> Floats:
        return _at_ranks([self], samples)[0]


def _at_ranks(statistics: list[OrderStatistic], samples: Samples) -> Floats:
    ranks = np.array([statistic.rank(samples.counts) for statistic in statistics])
    whole = np.floor(ranks)
    below, above = np.split(samples.ordered(np.concatenate([whole, np.ceil(ranks)]).astype(np.intp)), 2)
    return (below + (above - below) * (ranks - whole)).astype(np.float64, copy=False)


def compute_all(statistics: Iterable[Statistic], samples: Samples) -> list[Floats]:
    statistics = list(statistics)
    by_rank = [each for each in statistics if isinstance(each, OrderStatistic) and each not in samples.known]
    if by_rank:
        samples.known.update(zip(by_rank, _at_ranks(by_rank, samples), strict=True))
    return [statistic.of(samples) for statistic in statistics]


@dataclass(frozen=True)
class Quantile(OrderStatistic):
    share: float

    def rank(self, counts: Ints) -> Floats:
        return np.multiply(counts - 1, float(self.share), dtype=np.float64)


MEDIAN = Quantile(0.5)


@dataclass(frozen=True)
class Mean(Statistic):
    def compute(self, samples: Samples) -> Floats:
        # Summing distances from one of the values keeps the mean of a constant exact.
        anchors = samples.any_value()
        distances = samples.relative_to(anchors, lambda distances: distances).total()
        return np.add(anchors, distances / samples.counts, dtype=np.float64)


@dataclass(frozen=True)
class StandardDeviation(Statistic):
    """The sample standard deviation; 0 for a single value."""

    def compute(self, samples: Samples) -> Floats:
        deviation = self._in_units_of(1.0, samples)
        if np.isfinite(deviation).all():
            return deviation
        return np.where(np.isfinite(deviation), deviation, self._in_units_of(_HUGE, samples))

    @staticmethod
    def _in_units_of(unit: float, samples: Samples) -> Floats:
        def squared(distances: Floats) -> Floats:
            return np.square(distances if unit == 1 else distances / unit, out=distances)

        squares = samples.relative_to(Mean().of(samples), squared).total()
        return np.sqrt(squares / np.maximum(samples.counts - 1, 1)) * unit


@dataclass(frozen=True)
class MedianAbsoluteDeviation(Statistic):
    def compute(self, samples: Samples) -> Floats:
        return MEDIAN.of(samples.relative_to(MEDIAN.of(samples), np.abs))
