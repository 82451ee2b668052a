"""Writes the pieces of a run into its folder, holding one at a time."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

import polars as pl

from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.outcomes import our_column_names
from outlier_checks.io import output_extension
from outlier_checks.io.atomic import sync
from outlier_checks.pipeline.run import Run
from outlier_checks.report import ReportData, render_report
from outlier_checks.report.charts.spec import Painter
from outlier_checks.store.manifest import BASELINE, FINDINGS, KEPT_ROWS, Manifest, shown_keys
from outlier_checks.store.run_folder import replacing_folder
from outlier_checks.store.summary import summarise, write_summary

REPORT = "report.html"


def write_run(
    run: Run,
    pieces: Iterable[ChunkResult],
    path: Path,
    format: str | None = None,
    report: bool = True,
    painter: Painter | None = None,
) -> dict[str, Any]:
    """Returns the summary."""
    source, extension = run.source, output_extension(run.source, format)
    evidence = ReportData(run.config) if report else None
    record = Manifest(run.config, source, path)
    with replacing_folder(path, source.paths) as folder, ThreadPoolExecutor(2) as background:
        digest = cache(partial(background.submit, source.digest))

        def while_digesting() -> Iterator[ChunkResult]:
            for piece in pieces:
                digest()  # no sooner, so that input which is refused at once has no digest to wait for
                yield piece

        tables = _write_rows(run, while_digesting(), folder, extension, evidence, record)
        if not run.stats.passed:
            (folder / f"clean.{extension}").unlink()
        # The report keeps Python busy on one core, so what needs no Python runs beside it.
        chores = [background.submit(sync, file) for file in folder.glob(f"*.{extension}")]
        chores += [background.submit(table.merge) for table in tables]
        summary = summarise(run.stats, [str(each) for each in source.paths], digest().result())
        summary |= {"extension": extension, "our_columns": our_column_names(source.names())}
        summary["review"] = record.as_mapping(folder, extension)
        if baseline := run.engine.baseline:  # the declared file may be refitted before anyone asks why
            (folder / BASELINE).write_bytes(baseline.to_json().encode())
        if evidence:
            (folder / REPORT).write_bytes(render_report(evidence, summary, painter).encode(errors="replace"))
        for chore in chores:
            chore.result()
        write_summary(folder, summary)
    return summary


def _write_rows(
    run: Run,
    pieces: Iterable[ChunkResult],
    folder: Path,
    extension: str,
    evidence: ReportData | None,
    record: Manifest,
) -> list["_Parts"]:
    """Returns the tables that are still in parts."""
    findings, kept_rows, dropped = _Parts(folder / FINDINGS), _Parts(folder / KEPT_ROWS), None
    with ExitStack() as files:

        def writer(name: str) -> Any:
            return files.enter_context(run.source.writer(folder / f"{name}.{extension}", extension))

        clean, quarantine = writer("clean"), writer("quarantine")
        background = files.enter_context(ThreadPoolExecutor(1))
        writing = background.submit(lambda: None)
        for piece in pieces:
            outcomes, table = piece.outcomes, piece.table
            passed = outcomes.clean(table)
            writing.result()  # only now, so that a piece is judged while the one before is written
            writing = background.submit(clean.write, passed)
            quarantine.write(outcomes.quarantined(table, piece.first_row))
            if len(outcomes.dropped_rows):
                dropped = dropped or writer("dropped")
                dropped.write(outcomes.dropped(table))
            findings.add(located_findings(piece, run.config.key))
            kept_rows.add(record.rows_of(piece))
            if evidence:
                evidence.add(piece)
        writing.result()
    return [findings, kept_rows]


def located_findings(piece: ChunkResult, key: tuple[str, ...]) -> pl.DataFrame:
    """The findings, each with its row's `key`, `file` and `line`."""
    rows = piece.outcomes.findings["row"].to_numpy()
    keys = shown_keys(piece.table.select(key)[rows]) if key else pl.lit(None, pl.String)
    return piece.findings().with_columns(key=keys).hstack(piece.table.locate(rows))


class _Parts:
    """A Parquet file that comes piece by piece. Pieces wait as Arrow files, so that each is encoded once."""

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
