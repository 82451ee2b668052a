"""The rows that a fit learns from, as each executor reads them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from outlier_checks.common.table_protocol import Table
from outlier_checks.engine.batch_checks.periods import DateLike
from outlier_checks.engine.prepare.batch import Batch
from outlier_checks.pipeline.decisions import reviewed_tables
from outlier_checks.pipeline.fit import RowFilter
from outlier_checks.pipeline.run import past_of
from outlier_checks.spark.decisions import SharedLedger
from outlier_checks.spark.jobs import PAYLOAD_COLUMNS, as_payload, payloads_in
from outlier_checks.spark.partitions import Partition, Plan, partition_sizes


class FitChunk(NamedTuple):
    partition: int
    first_row: int  # among the rows that are kept
    table: Table
    batch: Batch


@dataclass(frozen=True)
class FitInput:
    """Tells the executors which rows to fit on, and how to read them.

    Its methods take `rows`: a frame of the columns `names`, from `with_row_ids`.
    """

    plan: Plan
    names: Sequence[str]
    ledger: SharedLedger | None = None  # given if it rejects or corrects rows
    filter: RowFilter | None = None
    sizes: dict[int, Counter[str]] = field(default_factory=dict)  # rows, by partition and then by period

    @property
    def total_rows(self) -> int:
        return sum(each.total() for each in self.sizes.values())

    def rows_before(self, partition: int) -> Counter[str]:
        """How many rows of each period the earlier partitions have."""
        earlier = Counter[str]()
        for each in (rows for number, rows in self.sizes.items() if number < partition):
            earlier.update(each)
        return earlier

    def counted(self, rows: DataFrame) -> "FitInput":
        """A copy with the sizes of the partitions."""
        if not self.ledger:
            sizes = partition_sizes(rows)
            return replace(self, sizes={number: Counter({"": size}) for number, size in sizes.items()})
        return replace(self, sizes=self._count(rows, lambda batch: Counter({"": batch.rows})))

    def within(self, rows: DataFrame, since: DateLike | None, last: str | None) -> "FitInput":
        """For a dated history: counted, and without the periods and segments that a fit leaves out."""
        row_filter = RowFilter.of(self.plan.config, past := past_of(self.plan.config))
        counts = self._count(rows, row_filter.count)
        chosen = row_filter.choose(sum(counts.values(), Counter()), past, since, last, [])
        sizes = {
            number: Counter(
                {name: each[name, False] for name, _ in each if not chosen or name in chosen.periods}
            )
            for number, each in counts.items()
        }
        return replace(self, filter=chosen, sizes=sizes)

    def _count(self, rows: DataFrame, count: Callable[[Batch], Counter]) -> dict[int, Counter]:
        def of_partition(chunks: Iterator[FitChunk]) -> Iterator[pa.RecordBatch]:
            for chunk in chunks:
                yield from as_payload((chunk.partition, count(chunk.batch))).to_batches()

        counts: dict[int, Counter] = {}
        for number, each in payloads_in(self.map(rows, of_partition, PAYLOAD_COLUMNS)):
            counts.setdefault(number, Counter()).update(each)
        return counts

    def map(
        self,
        rows: DataFrame,
        work: Callable[[Iterator[FitChunk]], Iterator[pa.RecordBatch]],
        schema: StructType | str,
    ) -> DataFrame:
        """Runs `work` on the chunks of each partition."""
        return rows.mapInArrow(lambda batches: work(self._chunks(batches)), schema)

    def _chunks(self, batches: Iterator[pa.RecordBatch]) -> Iterator[FitChunk]:
        partition = Partition(batches, self.names)
        if partition.number is None:
            return
        engine, parser, tables = self.plan.engine(), self.plan.parser(), partition.tables
        if self.ledger and self.ledger.decisions.entries:
            access = self.ledger.access(partition.number, parser, [])
            tables = reviewed_tables(engine, tables, self.names, access, self.ledger.decisions.entries)
        first_row = self.rows_before(partition.number).total()
        for table in tables:
            batch = engine.prepare(table.select(engine.config.rule_inputs), parser)
            if self.filter:
                keep = self.filter.keep(batch)
                table, batch = table.filter(keep), batch.filter(keep)
            if batch.rows:
                yield FitChunk(partition.number, first_row, table, batch)
            first_row += batch.rows
