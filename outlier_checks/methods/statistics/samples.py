"""Many samples of finite values, held so that a statistic is computed for all of them at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from outlier_checks.common.arrays import Floats, Ints, Mask, blocks, order_of
from outlier_checks.methods.statistics.selection import (
    is_worth_padding,
    select,
    select_by_group,
    select_in_matrix,
    sort_by_group,
)

_SORTED_AT_ONCE = 1 << 17


class Samples(ABC):
    """The values of a column, its groups or its windows, each as one sample. No sample is empty."""

    def __init__(self, values: Floats, counts: Ints) -> None:
        self.values = values
        self.counts = counts
        self.known: dict[Hashable, Any] = {}  # results, so that rules share them

    @abstractmethod
    def ordered(self, ranks: Ints) -> Floats:
        """The values at `ranks[i, sample]` of each sample, had it been sorted."""

    @abstractmethod
    def total(self) -> Floats: ...

    @abstractmethod
    def any_value(self) -> Floats:
        """One of the values of each sample."""

    @abstractmethod
    def relative_to(self, centres: Floats, change: Callable[[Floats], Floats]) -> "Samples":
        """The samples of `change(value - centre)`. `change` may work in place."""

    @abstractmethod
    def each_sorted(self) -> Iterator[Floats]:
        """For the few statistics that cannot be computed for all samples at once."""

    def count_below(self, limits: Floats) -> Ints:
        """How many values of each sample are less than its limit."""
        return self.relative_to(limits, _is_negative).total().astype(np.intp)

    def narrowed_to(self, wanted: Mask) -> tuple["Samples", Ints]:
        """Samples that include the wanted ones, and their numbers here. It only saves work."""
        return self, np.arange(len(self.counts))


def _is_negative(values: Floats) -> Floats:
    return np.less(values, 0, out=values)


class OneSample(Samples):
    def __init__(self, values: Floats) -> None:
        super().__init__(values, np.array([len(values)]))

    def ordered(self, ranks: Ints) -> Floats:
        return select(self.values, ranks[:, 0])[:, None]

    def total(self) -> Floats:
        return self.values.sum(keepdims=True)

    def any_value(self) -> Floats:
        return self.values[:1]

    def relative_to(self, centres: Floats, change: Callable[[Floats], Floats]) -> Samples:
        return OneSample(change(self.values - centres[0]))

    def each_sorted(self) -> Iterator[Floats]:
        yield np.sort(self.values)


class Grouping:
    """The group of each value. Columns that share it share the work of laying it out."""

    def __init__(self, codes: Ints, counts: Ints) -> None:
        self.codes, self.counts = codes, counts

    @cached_property
    def places(self) -> Ints:
        """Where a stable sort by group would put each value. In blocks, which stay in the cache."""
        places, free = np.empty(len(self.codes), np.intp), np.cumsum(self.counts) - self.counts
        for block in blocks(len(places), max(_SORTED_AT_ONCE, 2 * len(free))):
            codes = self.codes[block]
            sizes = np.bincount(codes, minlength=len(free))
            free += sizes
            places[block][order_of(codes)] = np.arange(len(codes)) + np.repeat(free - np.cumsum(sizes), sizes)
        return places

    @cached_property
    def cells(self) -> Ints:
        """Each value's place in a flat matrix that has one row for each group."""
        spare = self.counts.max() - self.counts
        return self.places + (np.cumsum(spare) - spare).take(self.codes)


class GroupSamples(Samples):
    """Values in any order, each with the number of its sample."""

    def __init__(self, values: Floats, grouping: Grouping) -> None:
        super().__init__(values, grouping.counts)
        self.grouping, self.codes = grouping, grouping.codes

    def ordered(self, ranks: Ints) -> Floats:
        if is_worth_padding(self.counts):
            return select_in_matrix(self.values, self.grouping.cells, self.counts, ranks)
        return select_by_group(self.values, self.codes, self.counts, ranks)

    def total(self) -> Floats:
        return np.bincount(self.codes, self.values, len(self.counts)).astype(np.float64, copy=False)

    def any_value(self) -> Floats:
        last = np.empty(len(self.counts))
        last[self.codes] = self.values
        return last

    def relative_to(self, centres: Floats, change: Callable[[Floats], Floats]) -> Samples:
        moved = centres.take(self.codes)
        np.subtract(self.values, moved, out=moved)
        return GroupSamples(change(moved), self.grouping)

    def each_sorted(self) -> Iterator[Floats]:
        return iter(np.split(sort_by_group(self.values, self.codes), np.cumsum(self.counts)[:-1]))

    def narrowed_to(self, wanted: Mask) -> tuple[Samples, Ints]:
        rows = np.flatnonzero(wanted.take(self.codes))
        codes = (np.cumsum(wanted) - 1).take(self.codes.take(rows))
        values = sort_by_group(self.values.take(rows), codes)
        return SortedSamples(values, self.counts[wanted]), np.flatnonzero(wanted)


class SortedSamples(GroupSamples):
    """Sorted samples, one after another, for a statistic that asks for many ranks."""

    def __init__(self, values: Floats, counts: Ints) -> None:
        super().__init__(values, Grouping(np.repeat(np.arange(len(counts)), counts), counts))

    def ordered(self, ranks: Ints) -> Floats:
        return self.values.take(ranks + (np.cumsum(self.counts) - self.counts))


class WindowSamples(Samples):
    """One sample in each row of a matrix, padded on the right with NaN."""

    def ordered(self, ranks: Ints) -> Floats:
        return np.take_along_axis(self._sorted, ranks.T, axis=1).T

    @cached_property
    def _sorted(self) -> Floats:
        return np.sort(self.values, axis=1)

    def total(self) -> Floats:
        return np.nansum(self.values, axis=1)

    def any_value(self) -> Floats:
        return self.values[:, 0]

    def relative_to(self, centres: Floats, change: Callable[[Floats], Floats]) -> Samples:
        return WindowSamples(change(self.values - centres[:, None]), self.counts)

    def each_sorted(self) -> Iterator[Floats]:
        return (row[:count] for row, count in zip(self._sorted, self.counts, strict=True))

    def narrowed_to(self, wanted: Mask) -> tuple[Samples, Ints]:
        return WindowSamples(self._sorted[wanted], self.counts[wanted]), np.flatnonzero(wanted)
