"""The run folder of a Spark run. Each table is a folder of Parquet files that the executors wrote."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import TaskContext
from pyspark.sql import DataFrame

from outlier_checks.common.errors import DataError
from outlier_checks.common.locations import Location, child, without_credentials
from outlier_checks.engine.baseline.fits import RuleFit
from outlier_checks.engine.baseline.state import BaselineState
from outlier_checks.engine.gate import Verdict
from outlier_checks.engine.outcomes import our_column_names
from outlier_checks.io.parquet.reader import SPARK_SCHEMA
from outlier_checks.io.remote import Remote
from outlier_checks.pipeline.output import WrittenRun, write_run
from outlier_checks.report import ReportData
from outlier_checks.spark.jobs import PAYLOAD_COLUMNS, as_payload, our_errors, payloads_in
from outlier_checks.spark.partitions import chunks_of, numbered, with_no_rows
from outlier_checks.store.manifest import FITS
from outlier_checks.store.run_writer import RemoteRunUpload

_FILES = "HadoopFsRelation"


def write_folder(
    place: Location,
    data: DataFrame,
    tables: Mapping[str, tuple[DataFrame, int]],
    verdict: Verdict,
    report_data: ReportData | None,
    batch_fits: dict[str, RuleFit],
) -> None:
    """`tables` has each one's name, rows and number of rows."""
    folded = [name.casefold() for name in data.columns]
    if twice := [name for name in data.columns if folded.count(name.casefold()) > 1]:
        raise DataError(f"Spark cannot write more than one column named {twice[0]!r}. Rename or drop one.")
    inputs = _inputs(data)
    upload = None if isinstance(place, Path) else RemoteRunUpload(place, inputs)

    def write(folder: Path) -> WrittenRun:
        for name, (table, rows) in tables.items():
            target = folder / f"{name}.parquet"
            written = _upload(table, target, upload.url) if upload else _write(table, target)
            # An executor that does not share the place writes to its own, and Spark reports success.
            if written != rows:
                raise DataError(
                    f"Cannot write the run to {without_credentials(place)}: {written:,} of the {rows:,} rows "
                    f"of {target.name} arrived. Give a path or a URL that the driver and all executors share."
                )
        if batch_fits:  # for `explain`
            with suppress(ValueError):  # JSON has no infinity
                state = BaselineState({name: {} for name in batch_fits}, batch_fits, {}, {})
                (folder / FITS).write_bytes(state.to_json().encode(errors="replace"))
        entries = {"extension": "parquet", "our_columns": our_column_names(data.columns), "engine": "spark"}
        return WrittenRun(verdict, report_data, {}, None, entries)

    write_run(verdict.config, place, inputs, write, _publishing(upload) if upload else None)


@contextmanager
def _publishing(upload: RemoteRunUpload) -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        yield Path(folder)
        upload.publish(Path(folder))


def _inputs(data: DataFrame) -> list[Location]:
    """The files and folders that the frame reads."""
    urls = data.inputFiles()
    if hasattr(data, "_jdf"):  # inputFiles does not look behind a cache
        leaves = data._jdf.queryExecution().analyzed().collectLeaves()
        for leaf in map(leaves.apply, range(leaves.size())):
            if leaf.nodeName() == "LogicalRelation" and leaf.relation().getClass().getSimpleName() == _FILES:
                roots = leaf.relation().location().rootPaths()
                urls += [roots.apply(at).toUri().toString() for at in range(roots.size())]
    places: list[Location] = []
    for url in map(urlsplit, urls):
        # Hadoop calls S3 s3a, and fsspec takes both names.
        schemes = ["s3", "s3a"] if url.scheme in ("s3", "s3a") else [url.scheme]
        path = unquote(url.path)
        places += (
            [Path(path)] if url.scheme == "file" else [f"{each}://{url.netloc}{path}/" for each in schemes]
        )
    return places


def _write(table: DataFrame, target: Path) -> int:
    """Returns the number of rows that the driver finds there."""
    with our_errors():
        table.write.parquet(f"file:{target.as_posix()}")
    return sum(pq.read_metadata(part).num_rows for part in target.glob("*.parquet"))


def _upload(table: DataFrame, local: Path, upload_url: str) -> int:
    """Each executor uploads a file through fsspec. Returns the rows of those that the driver finds there.

    The folder `local` lists the table in the run's summary, and holds the one file of an empty table.
    """
    url, names, footer = (
        str(child(upload_url, local.name)),
        table.columns,
        {SPARK_SCHEMA: table.schema.json()},
    )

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
