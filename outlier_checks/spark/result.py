"""What `Checks.run` returns for a Spark DataFrame."""

from functools import cached_property
from os import PathLike
from pathlib import Path

import polars as pl
from pyspark.sql import DataFrame, functions

from outlier_checks.engine.gate import Verdict
from outlier_checks.engine.outcomes import our_column_names
from outlier_checks.pipeline.result import Result
from outlier_checks.report import ReportData
from outlier_checks.spark.cache_columns import CLEAN, DROPPED, QUARANTINED
from outlier_checks.spark.output import write_tables
from outlier_checks.spark.reading import numbered


class SparkResult(Result):
    """Its tables are Spark DataFrames over one cache of the judged rows, which `unpersist` frees."""

    def __init__(self, data: DataFrame, cache: DataFrame, verdict: Verdict, evidence: ReportData) -> None:
        self._data, self._cache, self._evidence = data, cache, evidence
        super().__init__(verdict)

    @property
    def _report_data(self) -> ReportData:
        return self._evidence

    def _clean(self) -> DataFrame:
        return self._with_fate(CLEAN)

    @cached_property
    def quarantined(self) -> DataFrame:
        """The rows set aside, as they came, then `_row`, `_rules` and `_reason`."""
        return self._with_fate(QUARANTINED, "row", "rules", "reason")

    @cached_property
    def dropped(self) -> DataFrame:
        return self._with_fate(DROPPED)

    @cached_property
    def findings(self) -> DataFrame:
        """One row for each unusual value, with its bounds, its reason and its row's `key`."""
        return self._cache.select(functions.inline("findings"))

    def findings_with(self, *names: str) -> DataFrame:
        """The findings, each with a struct `cells` of these columns of its row, as c0, c1 and so on."""
        own = dict(zip(self._data.columns, numbered(len(self._data.columns)), strict=True))
        cells = functions.struct(*(functions.col(own[name]).alias(f"c{at}") for at, name in enumerate(names)))
        return self._cache.select(cells.alias("cells"), functions.inline("findings"))

    def write(self, folder: str | PathLike[str], *, format: str | None = None, report: bool = True) -> Path:
        """Write the run folder, with Parquet from the executors. It appears whole or not at all."""
        stats = self._verdict.stats
        tables = {"quarantine": (self.quarantined, stats.quarantined)}
        tables["findings"] = (self.findings, stats.findings)
        if self.passed:
            tables["clean"] = (self.clean, self.rows["clean"])
        if stats.dropped:
            tables["dropped"] = (self.dropped, stats.dropped)
        write_tables(folder, format, self._data, tables, self._verdict, self._evidence if report else None)
        return Path(folder)

    def unpersist(self) -> None:
        """Free the cache. A table that is used afterwards is read and judged again."""
        self._cache.unpersist()

    def _with_fate(self, fate: int, *ours: str) -> DataFrame:
        names = self._data.columns
        rows = self._cache.where(functions.col("fate") == fate).select(*numbered(len(names)), *ours)
        return rows.toDF(*names, *our_column_names(names)[: len(ours)])

    def _converted(self, ours: pl.DataFrame) -> DataFrame:
        return self._data.sparkSession.createDataFrame(ours.to_arrow(compat_level=pl.CompatLevel.oldest()))
