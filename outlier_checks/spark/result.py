"""What `Checks.run` returns for a Spark DataFrame: the cache of checked rows, and its run folder.

In that folder each table is a folder of Parquet files that the executors wrote.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast
from urllib.parse import unquote

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import TaskContext
from pyspark.sql import DataFrame, functions
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import ArrayType, ByteType, LongType, StringType, StructField

from outlier_checks.common.errors import ConfigError, DataError
from outlier_checks.common.locations import Location, child, location, without_credentials
from outlier_checks.engine.baseline.fits import RuleFit
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.explain.findings import SCHEMA
from outlier_checks.engine.gate import Verdict
from outlier_checks.engine.outcomes import our_column_names
from outlier_checks.io.frames.arrow_frame import ArrowFrame
from outlier_checks.io.parquet.reader import SPARK_SCHEMA
from outlier_checks.io.remote import Remote
from outlier_checks.pipeline.output import WrittenRun, write_run
from outlier_checks.pipeline.result import Result
from outlier_checks.report import ReportData
from outlier_checks.spark.jobs import PAYLOAD_COLUMNS, as_payload, our_errors, payloads_in, to_arrow
from outlier_checks.spark.partitions import chunks_of, numbered, with_no_rows
from outlier_checks.store.manifest import located_findings, write_fits
from outlier_checks.store.run_writer import RemoteRunUpload

_CLEAN, _QUARANTINED, _DROPPED = range(3)
_FILES = "HadoopFsRelation"


def nullable_fields(columns: Iterable[StructField]) -> list[StructField]:
    """The fields under numbered names. They are nullable, since a repair may blank a cell."""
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
        self._write_folder(place, tables, report)
        return place

    def _write_folder(
        self, place: Location, tables: Mapping[str, tuple[DataFrame, int]], report: bool
    ) -> None:
        """`tables` has each one's name, rows and number of rows."""
        names, verdict = self._data.columns, self._verdict
        folded = [name.casefold() for name in names]
        if twice := [name for name in names if folded.count(name.casefold()) > 1]:
            raise DataError(
                f"Spark cannot write more than one column named {twice[0]!r}. Rename or drop one."
            )
        inputs = _inputs(self._data)
        upload = None if isinstance(place, Path) else RemoteRunUpload(place, inputs)

        def write(folder: Path) -> WrittenRun:
            for name, (table, rows) in tables.items():
                target = folder / f"{name}.parquet"
                written = _upload(table, target, upload.url) if upload else _write(table, target)
                # An executor that does not share the place writes to its own, and Spark reports success.
                if written != rows:
                    raise DataError(
                        f"Cannot write the run to {without_credentials(place)}: {written:,} of the {rows:,} "
                        f"rows of {target.name} arrived. Give a path or a URL that the driver and all "
                        "executors share."
                    )
            write_fits(folder, self._batch_fits)
            entries = {"extension": "parquet", "our_columns": our_column_names(names), "engine": "spark"}
            return WrittenRun(verdict, self._gathered if report else None, {}, None, entries)

        write_run(verdict.config, place, inputs, write, upload.staging() if upload else None)

    def unpersist(self) -> None:
        """Free the cache. A table that is used afterwards is read and checked again."""
        self._cache.unpersist()

    def _rows(self, outcome: int, *ours: str) -> DataFrame:
        names = self._data.columns
        rows = self._cache.where(functions.col("outcome") == outcome).select(*numbered(len(names)), *ours)
        return rows.toDF(*names, *our_column_names(names)[: len(ours)])

    def _converted(self, ours: pl.DataFrame) -> DataFrame:
        return self._data.sparkSession.createDataFrame(to_arrow(ours))


def _inputs(data: DataFrame) -> list[Location]:
    """The files and folders that the frame reads."""
    urls = data.inputFiles()
    if hasattr(data, "_jdf"):  # inputFiles does not look behind a cache
        leaves = data._jdf.queryExecution().analyzed().collectLeaves()
        for leaf in map(leaves.apply, range(leaves.size())):
            if leaf.nodeName() == "LogicalRelation" and leaf.relation().getClass().getSimpleName() == _FILES:
                roots = leaf.relation().location().rootPaths()
                urls += [roots.apply(at).toUri().toString() for at in range(roots.size())]
    return [location(url) if url.startswith("file:") else unquote(url) for url in urls]


def _write(table: DataFrame, target: Path) -> int:
    """Returns the number of rows that the driver finds there."""
    with our_errors():
        table.write.parquet(f"file:{target.as_posix()}")
    return sum(pq.read_metadata(part).num_rows for part in target.glob("*.parquet"))


def _upload(table: DataFrame, local: Path, upload_url: str) -> int:
    """Each executor uploads a file through fsspec. Returns the rows of those that the driver finds there.

    The folder `local` lists the table in the run's summary, and holds the one file of an empty table.
    """
    url, names = str(child(upload_url, local.name)), table.columns
    footer = {SPARK_SCHEMA: table.schema.json()}

    def of_partition(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        chunks = (each.rename_columns(names).replace_schema_metadata(footer) for each in chunks_of(batches))
        if (first := next(chunks, None)) is None or not (task := TaskContext.get()):
            return
        with TemporaryDirectory() as folder:
            file = Path(folder, f"part-{task.partitionId():07}.parquet")  # a retried task replaces its file
            with pq.ParquetWriter(file, first.schema) as writer:
                for chunk in chain([first], chunks):
                    writer.write_table(chunk)
            Remote(url, "write the run to").upload(file, file.name)
            yield from as_payload((file.name, pq.read_metadata(file).num_rows)).to_batches()

    table = table.toDF(*numbered(len(names)))
    sent = dict(payloads_in(table.mapInArrow(of_partition, PAYLOAD_COLUMNS)))
    local.mkdir()
    if not sent:
        pq.write_table(
            with_no_rows(table, names).native.replace_schema_metadata(footer), local / "part-0000000.parquet"
        )
    return sum(sent.get(name, 0) for name in Remote(url, "write the run to").files())
