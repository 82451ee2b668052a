"""A GX batch on each of GX's execution engines, and how to run rules on it."""

from collections.abc import Mapping
from typing import Any, Protocol, cast

import polars as pl
from great_expectations.execution_engine import (
    PandasExecutionEngine,
    SparkDFExecutionEngine,
    SqlAlchemyExecutionEngine,
)

from outlier_checks.common.errors import ConfigError, DataError, missing_columns
from outlier_checks.engine.engine import Engine
from outlier_checks.integrations.gx.internals import loaded_batch
from outlier_checks.integrations.gx.sql import SqlBatch, own_name
from outlier_checks.integrations.gx.unexpected_rows import BatchRun, UnexpectedRows, list_flagged
from outlier_checks.io.open_data import open_data
from outlier_checks.pipeline.result import LocalResult, Result
from outlier_checks.pipeline.run import Run

MAX_ROWS_LISTED_ON_SPARK = 10_000


class GxBatch(Protocol):
    def default_key(self, key: list[str]) -> list[str]:
        """The columns that identify a row if the result format names none. `key` is that of the rules."""

    def check(self, engine: Engine, wanted: Mapping[str, UnexpectedRows]) -> BatchRun:
        """The verdict, and the flagged rows of the `wanted` rules."""

    def data(self, engine: Engine) -> Any:
        """Every row and column, as a pandas or Spark DataFrame."""


def open_batch(execution_engine: Any, batch_id: str | None) -> GxBatch:
    batch_data = loaded_batch(execution_engine, batch_id)
    if isinstance(execution_engine, PandasExecutionEngine):
        return PandasBatch(batch_data.dataframe)
    if isinstance(execution_engine, SqlAlchemyExecutionEngine):
        return SqlBatch(execution_engine, batch_id)
    if isinstance(execution_engine, SparkDFExecutionEngine):
        return SparkBatch(batch_data.dataframe)
    raise ConfigError(f"Outlier rules cannot run on GX's {type(execution_engine).__name__}.")


def full_result(engine: Engine, batch: GxBatch) -> Result:
    """What `Checks.run` gives for the batch."""
    data = batch.data(engine)
    if isinstance(batch, SparkBatch):
        from outlier_checks import spark

        return spark.run(engine, data)
    source = open_data(data, engine.config.run_inputs, engine.config)
    return LocalResult(source, *Run(engine, source).execute(list))


class PandasBatch:
    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def default_key(self, key: list[str]) -> list[str]:
        return []  # the index identifies a row

    def check(self, engine: Engine, wanted: Mapping[str, UnexpectedRows]) -> BatchRun:
        source = open_data(self._frame, engine.config.run_inputs, engine.config)
        verdict, flagged = Run(engine, source).execute(lambda chunks: list_flagged(chunks, wanted))
        return BatchRun(verdict, flagged, self._frame.index)

    def data(self, engine: Engine) -> Any:
        return self._frame


class SparkBatch:
    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def default_key(self, key: list[str]) -> list[str]:
        return [name for name in key if own_name(name, self._frame.columns)]

    def check(self, engine: Engine, wanted: Mapping[str, UnexpectedRows]) -> BatchRun:
        from outlier_checks import spark

        # Copies of the cells to show, since the run repairs the originals.
        shown = dict.fromkeys(name for each in wanted.values() for name in each.columns)
        copies = {name: f"_outlier_checks_cell_{number}" for number, name in enumerate(shown)}
        data = self.data(engine).withColumns({copy: self._column(name) for name, copy in copies.items()})
        try:
            result = spark.run(engine.for_columns(self.data(engine).columns), data)  # no copy is an input
        except ConfigError as error:  # such as a window, which need not stop the other rules
            raise DataError(str(error)) from None
        try:
            flagged = {rule: _list_on_spark(result, rule, each, copies) for rule, each in wanted.items()}
        finally:
            result.unpersist()
        return BatchRun(result.verdict, flagged)

    def data(self, engine: Engine) -> Any:
        names = self._frame.columns
        renamed = {own_name(name, names): name for name in engine.config.run_inputs}
        return self._frame.toDF(*(renamed.get(name, name) for name in names))

    def _column(self, name: str) -> Any:
        from pyspark.sql import functions

        if not own_name(name, self._frame.columns):
            raise missing_columns([name], self._frame.columns)
        return functions.col("`" + name.replace("`", "``") + "`")


def _list_on_spark(
    result: Any, rule: str, wanted: UnexpectedRows, copies: Mapping[str, str]
) -> UnexpectedRows:
    most = MAX_ROWS_LISTED_ON_SPARK
    most = most if wanted.most_listed is None else min(most, wanted.most_listed)
    flagged = UnexpectedRows(wanted.key, wanted.judged, most)
    if not result.verdict.stats.findings:
        return flagged
    findings = result.findings_with(*(copies[name] for name in flagged.columns))
    findings = findings.where(findings["rule"] == rule).where("decision IS NULL OR action != 'warn'")
    flagged.count = findings.select("row").distinct().count()
    per_row = len(result.verdict.config.rules[rule].columns)
    first = cast(pl.DataFrame, pl.from_arrow(findings.orderBy("row").limit(most * per_row).toArrow()))
    rows = first.unique("row", keep="first", maintain_order=True).head(most)
    if len(rows):
        cells = rows["cells"].struct.rename_fields(flagged.columns).struct.unnest()
        flagged.keep(first.filter(pl.col("row") <= rows["row"][-1]), rows["row"].to_list(), cells)
    return flagged
