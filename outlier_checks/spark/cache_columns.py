"""The columns that a judged partition is cached with."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import ArrayType, ByteType, DoubleType, LongType, StringType, StructField

from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.explain.findings import SCHEMA
from outlier_checks.spark.reading import numbered
from outlier_checks.store.manifest import located_findings

CLEAN, QUARANTINED, DROPPED = range(3)


def _arrow(frame: pl.DataFrame) -> pa.Table:
    return frame.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())


def _rows(chunk: ChunkResult) -> np.ndarray:
    return np.arange(len(chunk.table)) + chunk.first_row


def _numbered_fields(columns: Iterable[StructField]) -> list[StructField]:
    """Nullable, since a repair may blank a cell."""
    columns = list(columns)
    return [
        StructField(name, column.dataType, True, column.metadata)
        for name, column in zip(numbered(len(columns)), columns, strict=True)
    ]


def verdict_fields(columns: Iterable[StructField]) -> list[StructField]:
    finding = from_arrow_schema(_arrow(SCHEMA.to_frame()).schema).add("key", StringType())
    ours = {"fate": ByteType(), "row": LongType(), "rules": StringType(), "reason": StringType()}
    return [
        *_numbered_fields(columns),
        *(StructField(name, dtype) for name, dtype in ours.items()),
        StructField("findings", ArrayType(finding)),
    ]


def verdict_columns(key: tuple[str, ...], chunk: ChunkResult) -> pa.Table:
    """Every row: repaired if it is clean, and as it came if not."""
    outcomes, held = chunk.outcomes, chunk.outcomes.quarantined_rows
    fates = np.full(outcomes.rows, CLEAN, np.int8)
    fates[held], fates[outcomes.dropped_rows] = QUARANTINED, DROPPED
    among_held = pa.array(np.cumsum(fates == QUARANTINED) - 1, mask=fates != QUARANTINED)
    reasons = _arrow(outcomes.reasons_by_row(held).drop("row")).take(among_held)
    starts = np.searchsorted(outcomes.findings["row"].to_numpy(), np.arange(outcomes.rows + 1)).astype(
        np.int32
    )
    found = _arrow(located_findings(chunk, key).select(*SCHEMA, "key")).to_struct_array().combine_chunks()
    findings = pa.ListArray.from_arrays(starts, found, mask=pa.array(np.diff(starts) == 0))
    cells = outcomes.repaired(chunk.table).native.columns  # type: ignore[attr-defined]
    return pa.table(
        [*cells, fates, _rows(chunk), *reasons.columns, findings],
        names=[*numbered(len(cells)), "fate", "row", "rules", "reason", "findings"],
    )


def score_fields(keys: Sequence[StructField], rules: Iterable[str]) -> list[StructField]:
    scores = [StructField(name, DoubleType()) for name in rules]
    return _numbered_fields([*keys, StructField("row", LongType()), *scores])


def score_columns(key: tuple[str, ...], chunk: ChunkResult) -> pa.Table:
    keys = [chunk.table.native.column(name) for name in key]  # type: ignore[attr-defined]
    scores = [pa.array(rule_result.scores(), from_pandas=True) for rule_result in chunk.rule_results.values()]
    columns = [*keys, _rows(chunk), *scores]
    return pa.table(columns, names=numbered(len(columns)))
