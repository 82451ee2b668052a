"""Exact statistics of samples that are too large for one executor. Their values stay where they are."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from outlier_checks.common.arrays import Floats, Ints
from outlier_checks.methods.statistics.samples import Samples
from outlier_checks.spark.fit_values import by_number, packed, unpacked
from outlier_checks.spark.jobs import PAYLOAD_COLUMNS, as_payload, collected, payloads_in

Transform = Callable[[int, Floats], Floats]
"""Takes the number of a sample, and some of its values."""


def draw_pilots(blocks: DataFrame, rates: Mapping[int, float]) -> dict[int, Floats]:
    """A pilot sample of each large sample: a shuffled random share of its values, used to choose bins."""

    def of_partition(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            drawn = {}
            for number, own in by_number(batch):
                values = unpacked(own)
                random = np.random.default_rng(int(values.view(np.uint64).sum()))
                drawn[number] = random.choice(values, random.binomial(len(values), rates[number]), False)
            yield from as_payload(drawn).to_batches()

    parts = payloads_in(blocks.mapInArrow(of_partition, PAYLOAD_COLUMNS))
    pooled = {number: np.concatenate([part.get(number, []) for part in parts]) for number in rates}
    return {number: np.random.default_rng(0).permutation(np.sort(each)) for number, each in pooled.items()}


@dataclass(frozen=True)
class _Bins:
    """Ranges of values, numbered through all samples. Each value of a pilot has its own, to hold ties."""

    edges: list[Floats]
    firsts: Ints

    @classmethod
    def of(cls, pilots: list[Floats]) -> "_Bins":
        edges = [np.unique([[-np.inf, *each], [-np.inf, *np.nextafter(each, np.inf)]]) for each in pilots]
        return cls(edges, np.cumsum([0, *map(len, edges)]))

    def sizes(self, number: int, ordered: Floats) -> Ints:
        return np.diff(np.searchsorted(ordered, self.edges[number]), append=len(ordered))


@dataclass(frozen=True)
class _Values:
    """Blocks with the `number` of their sample, from 0, and what to do to their values."""

    blocks: DataFrame
    change: Transform

    def mapped(self, work: Callable[[int, Floats], pa.Table], columns: str) -> DataFrame:
        change = self.change

        def of_partition(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                for number, own in by_number(batch):
                    with np.errstate(over="ignore", invalid="ignore"):
                        table = work(number, change(number, unpacked(own)))
                    yield from table.to_batches()

        return self.blocks.mapInArrow(of_partition, columns)

    def summed(self, work: Callable[[int, Floats], tuple[Ints, Floats]], size: int) -> Floats:
        """`work` gives amounts to add at positions."""

        def amounts(number: int, values: Floats) -> pa.Table:
            return pa.table(work(number, values), names=["at", "amount"])

        sums = collected(self.mapped(amounts, "at long, amount double").groupBy("at").sum("amount"))
        return np.bincount(sums["at"].to_numpy(), sums.to_series(1).to_numpy(), size).astype(float)


class DistributedSamples(Samples):
    """Computes a statistic for all its samples with one or two Spark jobs."""

    def __init__(self, blocks: DataFrame, counts: Ints, pilots: list[Floats], change: Transform) -> None:
        super().__init__(np.empty(0), counts)
        self._values, self._unchanged_pilots = _Values(blocks, change), pilots
        self._pilots = [change(number, pilot.copy()) for number, pilot in enumerate(pilots)]

    def ordered(self, ranks: Ints) -> Floats:
        """Count the values in each bin, then sort only the bins that hold a rank."""
        bins = _Bins.of(self._pilots)

        def count(number: int, values: Floats) -> tuple[Ints, Floats]:
            sizes = bins.sizes(number, np.sort(values))
            return bins.firsts[number] + np.flatnonzero(sizes), sizes[sizes > 0].astype(float)

        sizes = self._values.summed(count, bins.firsts[-1]).astype(np.intp)
        positions, ends = ranks + (np.cumsum(self.counts) - self.counts), np.cumsum(sizes)
        holders = np.searchsorted(ends, positions, side="right")
        edges = np.concatenate([*bins.edges, [-np.inf]])
        found = edges[holders]
        if (is_wide := edges[holders + 1] != np.nextafter(found, np.inf)).any():
            within = positions - (ends - sizes)[holders]
            found[is_wide] = self._select(bins, holders[is_wide], within[is_wide])
        return found

    def _select(self, bins: _Bins, holders: Ints, ranks: Ints) -> Floats:
        def keep(number: int, values: Floats) -> pa.Table:
            values = np.sort(values)
            sizes = bins.sizes(number, values)
            is_wanted = np.isin(bins.firsts[number] + np.arange(len(sizes)), holders)
            owners, _, blocks = packed(values[np.repeat(is_wanted, sizes)], sizes * is_wanted)
            return pa.table({"holder": bins.firsts[number] + owners, "values": blocks})

        def select(blocks: pa.Table) -> pa.Table:
            at = np.flatnonzero(holders == blocks["holder"][0].as_py())
            return pa.table({"at": at, "value": np.sort(unpacked(blocks))[ranks[at]]})

        kept = self._values.mapped(keep, "holder long, values binary").groupBy("holder")
        return collected(kept.applyInArrow(select, "at long, value double")).sort("at")["value"].to_numpy()

    def total(self) -> Floats:
        return self._values.summed(
            lambda number, values: (np.array([number]), values.sum(keepdims=True)), len(self.counts)
        )

    def any_value(self) -> Floats:
        return np.array([pilot[0] for pilot in self._pilots])

    def relative_to(self, centres: Floats, change: Callable[[Floats], Floats]) -> Samples:
        before = self._values.change

        def moved(number: int, values: Floats) -> Floats:
            return change(before(number, values) - centres[number])

        return DistributedSamples(self._values.blocks, self.counts, self._unchanged_pilots, moved)

    def each_sorted(self) -> Iterator[Floats]:
        raise NotImplementedError("A distributed sample is never whole in one place.")
