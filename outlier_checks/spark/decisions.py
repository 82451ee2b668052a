"""The ledger on the executors, with what its decisions need to know of the other partitions."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame

from outlier_checks.config.config import Config
from outlier_checks.decisions.apply import BatchAccess
from outlier_checks.decisions.entries import KEYS, EntryLookup, is_watched
from outlier_checks.decisions.identity import RowIdentifier
from outlier_checks.io.frames.arrow_frame import ArrowFrame
from outlier_checks.parsing.parser import TextParser
from outlier_checks.pipeline.decisions import PortableDecisions, portable_decisions
from outlier_checks.spark.jobs import PAYLOAD_COLUMNS, as_payload, payloads_in
from outlier_checks.spark.partitions import chunks_of, select


@dataclass(frozen=True)
class SharedLedger:
    decisions: PortableDecisions
    repeated_keys: list[pl.DataFrame]  # the cells of decided keys that are on several rows
    # By partition: for each decided row, how many identical rows earlier partitions hold.
    earlier_copies: dict[int, Counter[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, config: Config, data: DataFrame) -> "SharedLedger | None":
        """None if nothing was decided or allowed."""
        if not (decisions := portable_decisions(config)):
            return None
        entries = decisions.entries
        has_keys = config.key and set(config.key) <= set(data.columns)
        if not (entries and has_keys and KEYS in entries.watch_lists()):
            return cls(decisions, [])
        return cls(decisions, _repeated_keys(config, data, entries))

    def access(self, partition: int, parser: TextParser, notes: list[str]) -> BatchAccess:
        # Each key is given twice, since the caller looks for keys that repeat.
        keys = (lambda: 2 * self.repeated_keys) if self.repeated_keys else None
        return BatchAccess(parser, notes, keys=keys, copies=Counter(self.earlier_copies.get(partition)))

    def after(self, copies: Mapping[int, Counter[str]]) -> "SharedLedger":
        """The ledger for the next pass. `copies` has each partition's `BatchAccess.copies` after this one."""
        seen, earlier = Counter[str](), {}
        for number in sorted(copies):
            own = copies[number] - self.earlier_copies.get(number, Counter())
            if shared := {row: seen[row] for row in own if row in seen}:
                earlier[number] = Counter(shared)
            seen.update(own)
        return replace(self, earlier_copies=earlier)


def _repeated_keys(config: Config, data: DataFrame, entries: EntryLookup) -> list[pl.DataFrame]:
    def among_decided(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        names = {name: name for name in config.run_inputs}
        for chunk in chunks_of(batches):
            cells = ArrowFrame(chunk.rename_columns(config.key)).select(config.key)
            keys = RowIdentifier(config, TextParser(config.read, decimal_hint="."), cells, names).keys(cells)
            if len(found := cells.filter(is_watched(entries, KEYS, keys))):
                yield from as_payload(found).to_batches()

    keys = select(data, config.key)
    repeated = keys.groupBy(keys.columns).count().where("count > 1").drop("count")
    return payloads_in(repeated.mapInArrow(among_decided, PAYLOAD_COLUMNS))
