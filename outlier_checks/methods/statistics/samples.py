"""Many samples of finite values, held so that a statistic is computed for all of them at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from outlier_checks.common.arrays import Floats, Ints, Mask, kept
from outlier_checks.methods.statistics.selection import Layout, select


class Samples(ABC):
    """The values of a column, its groups or its windows, each as one sample. No sample is empty."""

    def __init__(self, values: Floats, counts: Ints) -> None:
        self.values = values
        self.counts = counts
        self.known: dict[Hashable, Any] = {}  # results, so that rules share them

    def _sort(self) -> Floats:
        return np.sort(self.values)

    @property
    def _sorted(self) -> Floats:
        """Not a `cached_property`: before Python 3.12, its lock lets only one column sort at a time."""
        if "sorted" not in self.known:
            self.known["sorted"] = self._sort()
        return self.known["sorted"]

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
        yield self._sort()


class Grouping:
    """The group of each value. Columns that share it share the work of laying it out."""

    def __init__(self, codes: Ints, counts: Ints) -> None:
        self.codes, self.counts = codes, counts

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.codes, self.counts)


class PartOfGrouping(Grouping):
    """Some rows of some groups. They keep their cells, so columns with different gaps share a layout."""

    def __init__(self, whole: Grouping, rows: Mask, groups: Mask, counts: Ints) -> None:
        codes = kept(whole.codes, rows)
        super().__init__(codes if groups.all() else (np.cumsum(groups) - 1).take(codes), counts[groups])
        self._whole, self._rows, self._groups = whole, rows, groups

    @cached_property
    def layout(self) -> Layout:
        if 2 * len(self.codes) < len(self._rows):  # the array would be mostly padding
            return Layout.of(self.codes, self.counts)
        cells, starts, shapes = self._whole.layout
        return Layout(kept(cells, self._rows), starts[self._groups], shapes)


class GroupSamples(Samples):
    """Values in any order, each with the number of its sample."""

    def __init__(self, values: Floats, grouping: Grouping) -> None:
        super().__init__(values, grouping.counts)
        self.grouping, self.codes = grouping, grouping.codes

    def _sort(self) -> Floats:
        return self.grouping.layout.sorted(self.values)

    def ordered(self, ranks: Ints) -> Floats:
        return self._sorted.take(self.grouping.layout.starts + ranks)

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
        rows = zip(self.grouping.layout.starts.tolist(), self.counts.tolist(), strict=True)
        return (self._sorted[start : start + count] for start, count in rows)

    def narrowed_to(self, wanted: Mask) -> tuple[Samples, Ints]:
        counts = self.counts[wanted]
        shifts = np.repeat(self.grouping.layout.starts[wanted] - (np.cumsum(counts) - counts), counts)
        return SortedSamples(self._sorted.take(shifts + np.arange(len(shifts))), counts), np.flatnonzero(
            wanted
        )


class SortedSamples(GroupSamples):
    """Sorted samples, one after another."""

    def __init__(self, values: Floats, counts: Ints) -> None:
        super().__init__(values, Grouping(np.repeat(np.arange(len(counts)), counts), counts))

    def ordered(self, ranks: Ints) -> Floats:
        return self.values.take(ranks + (np.cumsum(self.counts) - self.counts))


class WindowSamples(Samples):
    """One sample in each row of a matrix, padded on the right with NaN."""

    def ordered(self, ranks: Ints) -> Floats:
        return np.take_along_axis(self._sorted, ranks.T, axis=1).T

    def _sort(self) -> Floats:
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
