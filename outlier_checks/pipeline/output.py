"""Writes a run into its folder, holding one chunk at a time."""

import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from outlier_checks.common.locations import Location, without_credentials
from outlier_checks.config.config import Config
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.gate import Verdict
from outlier_checks.engine.outcomes import our_column_names
from outlier_checks.io import Source, open_writer, output_extension
from outlier_checks.pipeline.decisions import refuse_after_release
from outlier_checks.report import ReportData, build_report
from outlier_checks.store.history import refuse_other_period
from outlier_checks.store.manifest import (
    BASELINE,
    CHARTS,
    FINDINGS,
    KEPT_ROWS,
    REPORT,
    Manifest,
    check_outside,
    located_findings,
)
from outlier_checks.store.run_writer import replacing_folder
from outlier_checks.store.summary import summarise, write_summary


class WrittenRun(NamedTuple):
    """What is known once the tables of a run are in its folder."""

    verdict: Verdict
    report_data: ReportData | None
    origin: dict[str, Any]  # what the input was
    digest: str | None  # of the input
    summary: dict[str, Any]  # entries that describe the tables


def write_run(
    config: Config,
    path: Location,
    inputs: Sequence[str | Path],
    write_tables: Callable[[Path], WrittenRun],
    staging: AbstractContextManager[Path] | None = None,
) -> Verdict:
    """Replace the run folder `path`. `write_tables` puts the rows and findings into the new, empty folder.

    `staging` yields that folder and then publishes it, for a caller that uploads tables itself.
    """
    if isinstance(config.ledger, Path) and isinstance(path, Path):
        check_outside(config.ledger, path)
    with staging or replacing_folder(path, inputs) as folder:
        verdict, report_data, origin, digest, entries = write_tables(folder)
        refuse_other_period(config, path, verdict.period)
        summary = summarise(verdict, origin, digest) | entries
        if verdict.baseline:  # a copy, since the declared file may be refitted before a row is explained
            (folder / BASELINE).write_bytes(verdict.baseline.to_json().encode())
        if report_data:
            page = build_report(report_data, summary, without_credentials(path))
            (folder / REPORT).write_bytes(page.html.encode(errors="replace"))
            (folder / CHARTS).write_text(json.dumps(page.charts))
        write_summary(folder, summary)
        refuse_after_release(verdict, digest, path)
    return verdict


def write_chunks(
    config: Config,
    source: Source,
    execute: Callable[[Callable[[Iterator[ChunkResult]], Any]], tuple[Verdict, Any]],
    path: Location,
    format: str | None = None,
    report: bool = True,
) -> Verdict:
    """Write the run that `execute` makes, as `Run.execute` does."""
    extension = output_extension(source, format)

    def write_tables(folder: Path) -> WrittenRun:
        with ThreadPoolExecutor(1) as background:
            digest = cache(partial(background.submit, source.digest))

            def consume(chunks: Iterator[ChunkResult]) -> _TableWriter:
                with _TableWriter(
                    config, source, folder, extension, Manifest(config, source), report
                ) as writer:
                    for chunk in chunks:
                        digest()  # started only now, so that input which is refused at once is not hashed
                        writer.add(chunk)
                return writer

            verdict, writer = execute(consume)
        if not verdict.passed:
            (folder / f"clean.{extension}").unlink()
        if not verdict.baseline:
            writer.manifest.write_fits(folder)
        entries = {
            "extension": extension,
            "our_columns": our_column_names(source.names()),
            "review": writer.manifest.as_mapping(folder, extension),
        }
        return WrittenRun(verdict, writer.report_data, source.origin, digest().result(), entries)

    return write_run(
        config, path, [*source.origin["files"], *filter(None, [source.origin.get("table")])], write_tables
    )


class _TableWriter(ExitStack):
    """Splits chunks into the tables of a run folder, and gathers the report's data on the way."""

    def __init__(
        self, config: Config, source: Source, folder: Path, extension: str, manifest: Manifest, report: bool
    ) -> None:
        super().__init__()
        for earlier in folder.iterdir():  # of a first pass
            earlier.unlink()
        self.manifest, self.report_data = manifest, ReportData(config) if report else None
        self._key = config.key
        self._writer = cache(
            lambda name: self.enter_context(open_writer(source, folder / f"{name}.{extension}", extension))
        )
        self._findings, self._kept_rows = _Parts(folder / FINDINGS), _Parts(folder / KEPT_ROWS)
        self._background = ThreadPoolExecutor(1)
        self._writing = self._background.submit(lambda: None)

    def add(self, chunk: ChunkResult) -> None:
        outcomes, table = chunk.outcomes, chunk.table
        clean = outcomes.clean(table)
        self._writing.result()  # only now, so that a chunk is evaluated while the one before is written
        self._writing = self._background.submit(self._writer("clean").write, clean)
        self._writer("quarantine").write(outcomes.quarantined(table, chunk.first_row))
        if len(outcomes.dropped_rows):
            self._writer("dropped").write(outcomes.dropped(table))
        self._findings.add(located_findings(chunk, self._key))
        self._kept_rows.add(self.manifest.rows_of(chunk))
        if self.report_data:
            self.report_data.add(chunk)

    def __exit__(self, *failure: Any) -> Any:
        if failure[0] is None:
            self.callback(self._writing.result)
            self.callback(self._findings.merge)
            self.callback(self._kept_rows.merge)
        self.callback(self._background.shutdown)  # callbacks run last to first, and before the files close
        return super().__exit__(*failure)


class _Parts:
    """A Parquet file that comes chunk by chunk. Chunks wait as Arrow files, so that each is encoded once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._parts: list[Path] = []
        self._latest: pl.DataFrame | None = None

    def add(self, frame: pl.DataFrame) -> None:
        if self._latest is not None:
            if frame.is_empty():
                return
            self._parts.append(self._path.with_name(f"{self._path.name}.{len(self._parts)}"))
            with self._parts[-1].open("wb") as file:
                self._latest.write_ipc(file)
        self._latest = frame

    def merge(self) -> None:
        assert self._latest is not None
        earlier = [pl.scan_ipc(self._parts, glob=False, hive_partitioning=False)] if self._parts else []
        with self._path.open("wb") as file:
            pl.concat([*earlier, self._latest.lazy()]).sink_parquet(file, compression="lz4")
        for part in self._parts:
            part.unlink()
