"""A Spark DataFrame as pieces that our engine has prepared, the same way on every executor."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StringType, StructField, StructType

from outlier_checks.config.config import Config
from outlier_checks.engine.baseline.fits import RuleFit
from outlier_checks.engine.baseline.state import BaselineState
from outlier_checks.engine.engine import Engine
from outlier_checks.engine.prepare.batch import Batch
from outlier_checks.io.frames.arrow_frame import ArrowFrame
from outlier_checks.spark.text import SharedParser, parsed_inputs, sample_text

_PIECE_ROWS, _PIECE_BYTES = 250_000, 32 << 20


def numbered(count: int) -> list[str]:
    """The names that columns go by on the way. Spark takes a dot for a nested field, and ignores case."""
    return [f"c{position}" for position in range(count)]


def positions_in(data: DataFrame, names: Sequence[str]) -> list[int]:
    return ArrowFrame(pa.table([pa.nulls(0)] * len(data.columns), names=data.columns)).positions(names)


def only(data: DataFrame, names: Sequence[str]) -> DataFrame:
    """These columns, under numbered names."""
    every = numbered(len(data.columns))
    return (
        data.toDF(*every).select([every[at] for at in positions_in(data, names)]).toDF(*every[: len(names)])
    )


def pieces(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Spark's batches are too small to pay for a call of the engine."""
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        held.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
        if rows >= _PIECE_ROWS or size >= _PIECE_BYTES:
            yield pa.Table.from_batches(held).combine_chunks()
            held, rows, size = [], 0, 0
    if rows:
        yield pa.Table.from_batches(held).combine_chunks()


@dataclass(frozen=True)
class Plan:
    """What an executor needs to read and judge its rows."""

    config: Config
    baseline: BaselineState | None
    text: dict[str, pl.Series]
    own_fits: dict[str, RuleFit] = field(default_factory=dict)  # of a batch that judges itself
    # Spark would answer an equal plan from its cache, although the files under it may have changed.
    nonce: uuid.UUID = field(default_factory=uuid.uuid4)

    @classmethod
    def of(cls, engine: Engine, data: DataFrame) -> "Plan":
        names = parsed_inputs(engine.config)
        types = [column.dataType for column in only(data, names).schema]
        text = [name for name, dtype in zip(names, types, strict=True) if isinstance(dtype, StringType)]
        return cls(engine.config, engine.baseline, sample_text(only(data, text), text) if text else {})

    def probe(self, data: DataFrame) -> Batch:
        """A batch with the types of the columns and the sample of their text, to fail before any long job."""
        names = self.config.rule_inputs
        types = StructType([StructField(each.name, each.dataType) for each in only(data, names).schema])
        blank = ArrowFrame(to_arrow_schema(types, timezone="UTC").empty_table().rename_columns(names))
        rows = max(map(len, self.text.values()), default=0)
        columns = [self.text.get(each.name, each).alias(each.name) for each in blank.select(names)]
        reader = Reader(self)
        frame = pl.DataFrame([each.extend_constant(None, rows - len(each)) for each in columns])
        return reader.engine.prepare(frame, reader.parser)


class Reader:
    """For one partition."""

    def __init__(self, plan: Plan) -> None:
        self.engine = Engine(plan.config, plan.baseline, plan.own_fits)
        self.parser = SharedParser(plan.config, plan.text)

    def prepare(self, table: ArrowFrame) -> Batch:
        return self.engine.prepare(table.select(self.engine.config.rule_inputs), self.parser, True)
