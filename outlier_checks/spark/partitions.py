"""Reads a Spark DataFrame as numbered chunks of rows, with text parsed the same way on every executor."""

import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from inspect import signature
from itertools import accumulate, chain
from typing import Any

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame, functions
from pyspark.sql.pandas.types import to_arrow_schema, to_arrow_type
from pyspark.sql.types import StringType, StructField, StructType, TimestampType

from outlier_checks.common.errors import ConfigError, DataError
from outlier_checks.common.table_protocol import Table
from outlier_checks.common.value_types import Kind
from outlier_checks.config.config import Config
from outlier_checks.config.rule import Rule
from outlier_checks.engine.baseline.fits import RuleFit
from outlier_checks.engine.baseline.state import BaselineState
from outlier_checks.engine.engine import Engine
from outlier_checks.engine.prepare.batch import Batch
from outlier_checks.expressions.parse import parse_expression
from outlier_checks.io.frames.arrow_frame import ArrowFrame
from outlier_checks.parsing.cells import MISSING, Parsed
from outlier_checks.parsing.parser import TextParser
from outlier_checks.spark.jobs import collected

_CHUNK_ROWS, _CHUNK_BYTES = 250_000, 32 << 20
_OFFSET_BITS = 33  # of monotonically_increasing_id, below the number of the partition
_SAMPLED_CELLS = 2_000
# Newer versions of PySpark must be told the zone of Arrow timestamps. Older ones always take UTC.
_IN_UTC: dict[str, Any] = {"timezone": "UTC"} if "timezone" in signature(to_arrow_type).parameters else {}
_DISAGREEMENTS = {
    "number": 'a point and a comma as the decimal mark. Add `read: {decimal: "."}` or `read: {decimal: ","}`',
    "timestamp": "dates with the day first and the month first. Add `read: {date_order: day_first}` or "
    "`read: {date_order: month_first}`",
}

TextFormats = set[tuple[str, Kind, str]]
"""A column, what it holds, and the decimal mark or date order that some partition read it with."""


def numbered(count: int) -> list[str]:
    """Column names to use inside Spark, which takes a dot for a nested field and ignores letter case."""
    return [f"c{position}" for position in range(count)]


def _positions(data: DataFrame, names: Sequence[str]) -> list[int]:
    return ArrowFrame(pa.table([pa.nulls(0)] * len(data.columns), names=data.columns)).positions(names)


def select(data: DataFrame, names: Sequence[str]) -> DataFrame:
    """These columns, under numbered names."""
    every = numbered(len(data.columns))
    return data.toDF(*every).select([every[at] for at in _positions(data, names)]).toDF(*every[: len(names)])


def with_no_rows(data: DataFrame, names: Sequence[str]) -> ArrowFrame:
    """An empty table with the types of the frame's columns, under these names."""
    types = StructType([StructField(each.name, each.dataType) for each in data.schema])
    return ArrowFrame(to_arrow_schema(types, **_IN_UTC).empty_table().rename_columns(names))


def _has_arrow_type(column: StructField) -> bool:
    try:
        return to_arrow_type(column.dataType, **_IN_UTC) is not None
    except TypeError:
        return False


def readable_columns(data: DataFrame) -> list[str]:
    """The columns that Spark can hand to Python, and whose name no other column has."""
    copies = Counter(data.columns)
    return [each.name for each in data.schema if copies[each.name] == 1 and _has_arrow_type(each)]


def refuse_unreadable(data: DataFrame, names: Sequence[str], all_columns: bool = False) -> None:
    """`names` are the columns that the rules read. With `all_columns`, the others pass through Python too."""
    if data.isStreaming:
        raise DataError("Cannot check a streaming DataFrame. Check each of its batches in foreachBatch.")
    read = [data.schema[at] for at in _positions(data, names)]
    for column in data.schema if all_columns else read:
        if not _has_arrow_type(column):
            raise DataError(
                f"Column {column.name!r} holds {column.dataType.simpleString()}, which Spark cannot hand "
                "to Python. Cast it or drop it."
            )
    if any(isinstance(column.dataType, TimestampType) for column in read):
        zone = data.sparkSession.conf.get("spark.sql.session.timeZone")
        try:
            pl.Series(pa.array([], pa.timestamp("us", zone)))
        except pl.exceptions.PolarsError:
            raise ConfigError(
                f"Spark's time zone {zone!r} is known only to Java. Set spark.sql.session.timeZone to a "
                "name such as UTC or Asia/Shanghai."
            ) from None


def refuse_ordered(rules: Iterable[Rule]) -> None:
    """Refuses the rules that compare a row with its neighbours."""

    def cause(rule: Rule) -> str:
        if rule.method.needs_order:
            return f"method {rule.method.method}"
        return "a window" if rule.window else "action interpolate"

    if problems := [f"Rule {rule.name!r} has {cause(rule)}." for rule in rules if rule.needs_neighbours]:
        raise ConfigError(
            f"{' '.join(problems)} That needs rows in sequence, and Spark checks each partition alone. "
            "Change the rule, or check this data without Spark."
        )


def with_row_ids(data: DataFrame) -> DataFrame:
    """The columns under numbered names, and then the `id` that `Partition` reads."""
    return data.toDF(*numbered(len(data.columns))).select(
        "*", functions.monotonically_increasing_id().alias("id")
    )


def partition_sizes(rows: DataFrame) -> Counter[int]:
    """The rows in each partition of a frame from `with_row_ids`."""
    return Counter(
        dict(collected(rows.groupBy(functions.shiftright("id", _OFFSET_BITS)).count()).iter_rows())
    )


def first_rows(sizes: Mapping[int, int]) -> dict[int, int]:
    """The number of the first row of each partition."""
    numbers = sorted(sizes)
    return dict(zip(numbers, accumulate((sizes[each] for each in numbers), initial=0), strict=False))


def chunks_of(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Joins Spark's batches, which are too small to pay for a call of the engine."""
    waiting: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        waiting.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
        if rows >= _CHUNK_ROWS or size >= _CHUNK_BYTES:
            yield pa.Table.from_batches(waiting).combine_chunks()
            waiting, rows, size = [], 0, 0
    if rows:
        yield pa.Table.from_batches(waiting).combine_chunks()


class Partition:
    """One partition of a frame `with_row_ids`, on its executor. `number` is None if it has no rows."""

    def __init__(self, batches: Iterable[pa.RecordBatch], names: Sequence[str]) -> None:
        chunks = chunks_of(batches)
        first = next(chunks, None)
        self.number: int | None = None if first is None else first["id"][0].as_py() >> _OFFSET_BITS
        self.tables: Iterator[Table] = (
            ArrowFrame(chunk.drop_columns("id").rename_columns(names))
            for chunk in (() if first is None else chain([first], chunks))
        )


class PartitionParser(TextParser):
    """Learns a column's format from a sample of the whole column before it parses a partition's cells."""

    def __init__(self, config: Config, samples: Mapping[str, pl.Series]) -> None:
        super().__init__(config.read, decimal_hint=".")
        self._unread = dict(samples)

    def parse(self, cells: pl.Series, expect: Kind | None = None) -> Parsed:
        if (sample := self._unread.pop(cells.name, None)) is not None:
            super().parse(sample.alias(cells.name), expect)
        return super().parse(cells, expect)

    def parse_checked(
        self, cells: pl.Series, expect: Kind | None, missing: Sequence[str] = (), is_part: bool = False
    ) -> tuple[pl.Series, pl.Series | None]:
        """Even the first partition is only a part of the batch."""
        return super().parse_checked(cells, expect, missing, True)


def check_agreement(formats: TextFormats) -> None:
    """Where the sample did not settle a format, each partition settled it alone, and they must agree."""
    choices: dict[tuple[str, Kind], str] = {}
    for name, kind, choice in sorted(formats):
        if choices.setdefault((name, kind), choice) != choice:
            raise DataError(f"The partitions of column {name!r} mix {_DISAGREEMENTS[kind]} to the rules.")


@dataclass(frozen=True)
class Plan:
    """What an executor needs to build the engine and the parser for its rows."""

    config: Config
    baseline: BaselineState | None
    text_samples: dict[str, pl.Series]
    batch_fits: dict[str, RuleFit] = field(default_factory=dict)  # of a batch that has no baseline
    # Spark would answer an equal plan from its cache, although the files under it may have changed.
    nonce: uuid.UUID = field(default_factory=uuid.uuid4)

    @classmethod
    def of(cls, engine: Engine, data: DataFrame) -> "Plan":
        names = _parsed_inputs(engine.config)
        types = [column.dataType for column in select(data, names).schema]
        text = [name for name, dtype in zip(names, types, strict=True) if isinstance(dtype, StringType)]
        return cls(engine.config, engine.baseline, _sample_text(select(data, text), text) if text else {})

    def engine(self) -> Engine:
        return Engine(self.config, self.baseline, self.batch_fits)

    def parser(self) -> PartitionParser:
        return PartitionParser(self.config, self.text_samples)

    def sample_batch(self, data: DataFrame) -> Batch:
        """A batch with the columns' types and the samples of their text. Bad input fails here, early."""
        names, samples = self.config.rule_inputs, self.text_samples
        rows = max(map(len, samples.values()), default=0)
        empty = with_no_rows(select(data, names), names).select(names)
        columns = [samples.get(each.name, each).alias(each.name) for each in empty]
        frame = pl.DataFrame([pl.concat([each, each.clear(rows - len(each))]) for each in columns])
        return self.engine().prepare(frame)


def _parsed_inputs(config: Config) -> list[str]:
    """The input columns that may be parsed if they hold text: all but those that are only read as words."""
    names = [config.batches.time] if config.batches.time else []
    for rule in config.rules.values():
        columns = () if rule.method.judges_words else rule.columns
        names += rule.model_copy(update={"by": (), "columns": columns}).reads()
    names += [name for text in config.conditions for name in parse_expression(text).columns()]
    names += [name for name in config.named_columns if name in config.derive]
    return config.inputs_of(names)


def _sample_text(frame: DataFrame, names: list[str]) -> dict[str, pl.Series]:
    """Cells of each column of `frame`, whose names are `names`. Drawn by hash, so any partitioning agrees."""
    cells = frame.select(functions.posexplode(functions.array(*frame.columns)).alias("at", "cell"))
    cells = cells.where(~functions.lower(functions.trim("cell")).isin(*MISSING))
    counts = cells.groupBy("at", "cell").count()
    totals = functions.broadcast(cells.groupBy("at").agg(functions.count("cell").alias("total")))
    chance = "pmod(xxhash64(cell), 1048576) / 1048576"
    copies = f"floor(count * least(1D, {_SAMPLED_CELLS}D / total) + {chance}) as copies"
    drawn = counts.join(totals, "at").selectExpr("at", "left(cell, 200) as cell", copies).where("copies > 0")
    found = collected(drawn).sort("cell").select("at", pl.col("cell").repeat_by("copies")).explode("cell")
    return {name: found.filter(at=at)["cell"].shuffle(seed=0) for at, name in enumerate(names)}
