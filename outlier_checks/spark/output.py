"""The run folder of a Spark run. Each table is a folder of Parquet files that the executors wrote."""

import os
import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pyarrow.parquet as pq
from pyspark.sql import DataFrame

from outlier_checks.common.errors import ConfigError, DataError
from outlier_checks.engine.gate import Verdict
from outlier_checks.engine.outcomes import our_column_names
from outlier_checks.pipeline.output import WrittenRun, write_run
from outlier_checks.report import ReportData
from outlier_checks.spark.jobs import our_errors

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")  # one letter is a drive
_FILES = "HadoopFsRelation"
_ELSEWHERE = "or save result.clean and result.quarantined with Spark's own writer"


def write_tables(
    place: str | PathLike[str],
    format: str | None,
    data: DataFrame,
    tables: Mapping[str, tuple[DataFrame, int]],
    verdict: Verdict,
    evidence: ReportData | None,
) -> None:
    """`tables` has each one's name, rows and number of rows."""
    if _URL.match(os.fspath(place)):
        raise ConfigError(
            f"Cannot write the run to {place}: only a folder can be replaced whole, not a URL. "
            f"Give a path that the driver and the executors all have mounted, {_ELSEWHERE}."
        )
    if format not in (None, "parquet"):
        raise ConfigError(f"The run folder of a Spark run holds Parquet. Leave out format, {_ELSEWHERE}.")
    folded = [name.casefold() for name in data.columns]
    if twice := [name for name in data.columns if folded.count(name.casefold()) > 1]:
        raise DataError(f"Spark cannot write more than one column named {twice[0]!r}. Rename or drop one.")
    path = Path(place)

    def write(folder: Path) -> WrittenRun:
        for name, (table, rows) in tables.items():
            _write_table(table, rows, folder / f"{name}.parquet", path)
        entries = {"extension": "parquet", "our_columns": our_column_names(data.columns), "engine": "spark"}
        return WrittenRun(verdict, evidence, {}, None, entries)

    write_run(verdict.config, path, _local_inputs(data), write)


def _local_inputs(data: DataFrame) -> list[Path]:
    """One file of each folder that the frame reads."""
    urls = data.inputFiles()
    if hasattr(data, "_jdf"):  # inputFiles does not look behind a cache
        leaves = data._jdf.queryExecution().analyzed().collectLeaves()
        for leaf in map(leaves.apply, range(leaves.size())):
            if leaf.nodeName() == "LogicalRelation" and leaf.relation().getClass().getSimpleName() == _FILES:
                roots = leaf.relation().location().rootPaths()
                urls += [roots.apply(at).toUri().toString() for at in range(roots.size())]
    files = [Path(unquote(url.path)) for url in map(urlsplit, urls) if url.scheme == "file"]
    return list({file.parent if file.is_file() else file: file for file in files}.values())


def _write_table(table: DataFrame, rows: int, target: Path, shown: Path) -> None:
    with our_errors():
        table.write.parquet(f"file:{target.as_posix()}")
    # An executor that does not share the disk writes to its own, and Spark reports success.
    if (written := sum(pq.read_metadata(part).num_rows for part in target.glob("*.parquet"))) != rows:
        raise DataError(
            f"Cannot write the run to {shown}: {written:,} of the {rows:,} rows of {target.name} arrived. "
            f"Give a path that the driver and the executors all have mounted, {_ELSEWHERE}."
        )
