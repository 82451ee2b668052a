"""What `Checks.run` returns for a Spark DataFrame, and the cache of checked rows behind it."""

from collections.abc import Iterable
from functools import cached_property
from os import PathLike
from typing import cast

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame, functions
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import ArrayType, ByteType, LongType, StringType, StructField

from outlier_checks.common.errors import ConfigError
from outlier_checks.common.locations import Location, location
from outlier_checks.engine.baseline.fits import RuleFit
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.explain.findings import SCHEMA
from outlier_checks.engine.gate import Verdict
from outlier_checks.engine.outcomes import our_column_names
from outlier_checks.io.frames.arrow_frame import ArrowFrame
from outlier_checks.pipeline.result import Result
from outlier_checks.report import ReportData
from outlier_checks.spark.jobs import to_arrow
from outlier_checks.spark.output import write_folder
from outlier_checks.spark.partitions import numbered
from outlier_checks.store.manifest import located_findings

_CLEAN, _QUARANTINED, _DROPPED = range(3)


def nullable_fields(columns: Iterable[StructField]) -> list[StructField]:
    """Under numbered names. They are nullable, since a repair may blank a cell."""
    columns = list(columns)
    return [
        StructField(name, column.dataType, True, column.metadata)
        for name, column in zip(numbered(len(columns)), columns, strict=True)
    ]


def cached_fields(columns: Iterable[StructField]) -> list[StructField]:
    """The types of `cached_columns`, for input with these columns."""
    finding = from_arrow_schema(to_arrow(SCHEMA.to_frame()).schema).add("key", StringType())
    ours = {"outcome": ByteType(), "row": LongType(), "rules": StringType(), "reason": StringType()}
    return [
        *nullable_fields(columns),
        *(StructField(name, dtype) for name, dtype in ours.items()),
        StructField("findings", ArrayType(finding)),
    ]


def cached_columns(key: tuple[str, ...], chunk: ChunkResult) -> pa.Table:
    """Every row with its outcome and findings: repaired if it is clean, and as it came if not."""
    outcomes, quarantined = chunk.outcomes, chunk.outcomes.quarantined_rows
    codes = np.full(outcomes.rows, _CLEAN, np.int8)
    codes[quarantined], codes[outcomes.dropped_rows] = _QUARANTINED, _DROPPED
    among_quarantined = pa.array(np.cumsum(codes == _QUARANTINED) - 1, mask=codes != _QUARANTINED)
    reasons = to_arrow(outcomes.reasons_by_row(quarantined).drop("row")).take(among_quarantined)
    starts = np.searchsorted(outcomes.findings["row"].to_numpy(), np.arange(outcomes.rows + 1))
    found = to_arrow(located_findings(chunk, key).select(*SCHEMA, "key")).to_struct_array().combine_chunks()
    findings = pa.ListArray.from_arrays(starts.astype(np.int32), found, mask=pa.array(np.diff(starts) == 0))
    cells = outcomes.repaired(cast(ArrowFrame, chunk.table)).native.columns
    return pa.table(
        [*cells, codes, np.arange(outcomes.rows) + chunk.first_row, *reasons.columns, findings],
        names=[*numbered(len(cells)), "outcome", "row", "rules", "reason", "findings"],
    )


class SparkResult(Result):
    """Its tables are Spark DataFrames over one cache of the checked rows, which `unpersist` frees."""

    def __init__(
        self,
        data: DataFrame,
        cache: DataFrame,
        verdict: Verdict,
        report_data: ReportData,
        batch_fits: dict[str, RuleFit],
    ) -> None:
        self._data, self._cache, self._gathered, self._batch_fits = data, cache, report_data, batch_fits
        super().__init__(verdict)

    @property
    def _report_data(self) -> ReportData:
        return self._gathered

    def _clean(self) -> DataFrame:
        return self._rows(_CLEAN)

    @cached_property
    def quarantined(self) -> DataFrame:
        """The rows set aside, as they came, then `_row`, `_rules` and `_reason`."""
        return self._rows(_QUARANTINED, "row", "rules", "reason")

    @cached_property
    def dropped(self) -> DataFrame:
        return self._rows(_DROPPED)

    @cached_property
    def findings(self) -> DataFrame:
        """One row for each unusual value, with its bounds, its reason and its row's `key`."""
        return self._cache.select(functions.inline("findings"))

    def findings_with(self, *names: str) -> DataFrame:
        """The findings, each with a struct `cells` of these columns of its row, as c0, c1 and so on."""
        own = dict(zip(self._data.columns, numbered(len(self._data.columns)), strict=True))
        cells = functions.struct(*(functions.col(own[name]).alias(f"c{at}") for at, name in enumerate(names)))
        return self._cache.select(cells.alias("cells"), functions.inline("findings"))

    def write(
        self, folder: str | PathLike[str], *, format: str | None = None, report: bool = True
    ) -> Location:
        """Write the run folder, with Parquet from the executors. It appears whole or not at all."""
        if format not in (None, "parquet"):
            raise ConfigError(
                "The run folder of a Spark run holds Parquet. Leave out format, or save result.clean and "
                "result.quarantined with Spark's own writer."
            )
        stats, place = self._verdict.stats, location(folder)
        tables = {
            "quarantine": (self.quarantined, stats.quarantined),
            "findings": (self.findings, stats.findings),
        }
        if self.passed:
            tables["clean"] = (self.clean, self.rows["clean"])
        if stats.dropped:
            tables["dropped"] = (self.dropped, stats.dropped)
        write_folder(
            place, self._data, tables, self._verdict, self._gathered if report else None, self._batch_fits
        )
        return place

    def unpersist(self) -> None:
        """Free the cache. A table that is used afterwards is read and checked again."""
        self._cache.unpersist()

    def _rows(self, outcome: int, *ours: str) -> DataFrame:
        names = self._data.columns
        rows = self._cache.where(functions.col("outcome") == outcome).select(*numbered(len(names)), *ours)
        return rows.toDF(*names, *our_column_names(names)[: len(ours)])

    def _converted(self, ours: pl.DataFrame) -> DataFrame:
        return self._data.sparkSession.createDataFrame(to_arrow(ours))
