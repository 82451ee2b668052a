"""Writes the pieces of a run into its folder, holding one at a time."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl

from outlier_checks.engine.keys import key_text
from outlier_checks.engine.verdict import our_column_names
from outlier_checks.files import output_extension
from outlier_checks.files.run_folder import replacing_folder
from outlier_checks.report import Evidence, render_report
from outlier_checks.run.piece import Piece
from outlier_checks.run.runner import Run
from outlier_checks.run.summary import summarise, write_summary

FINDINGS = "findings.parquet"
REPORT = "report.html"


def write_run(
    run: Run, pieces: Iterable[Piece], path: Path, format: str | None = None, report: bool = True
) -> dict[str, Any]:
    """Returns the summary."""
    source, extension = run.source, output_extension(run.source, format)
    evidence = Evidence(run.config) if report else None
    with replacing_folder(path, source.paths) as folder, ThreadPoolExecutor(1) as background:
        digest = background.submit(source.digest)
        _write_rows(run, pieces, folder, extension, evidence)
        summary = summarise(run.tally, [str(each) for each in source.paths], digest.result())
        summary |= {"extension": extension, "our_columns": our_column_names(source.names())}
        if not run.tally.passed:
            (folder / f"clean.{extension}").unlink()
        if evidence:
            (folder / REPORT).write_bytes(render_report(evidence, summary).encode(errors="replace"))
        write_summary(folder, summary)
    return summary


def _write_rows(
    run: Run, pieces: Iterable[Piece], folder: Path, extension: str, evidence: Evidence | None
) -> None:
    parts, dropped = [], None
    with ExitStack() as files:

        def writer(name: str) -> Any:
            return files.enter_context(run.source.writer(folder / f"{name}.{extension}", extension))

        clean, quarantine = writer("clean"), writer("quarantine")
        for piece in pieces:
            verdict, table = piece.verdict, piece.table
            clean.write(verdict.clean(table))
            quarantine.write(verdict.quarantined(table, piece.first_row))
            if len(verdict.dropped_rows):
                dropped = dropped or writer("dropped")
                dropped.write(verdict.dropped(table))
            parts.append(folder / f"{FINDINGS}.{len(parts)}")
            with parts[-1].open("wb") as file:
                located_findings(piece, run.config.key).write_parquet(file, compression="lz4")
            if evidence:
                evidence.add(piece)
    _merge(parts, folder / FINDINGS)


def located_findings(piece: Piece, key: tuple[str, ...]) -> pl.DataFrame:
    """The findings, each with its row's `key`, `file` and `line`."""
    rows = piece.verdict.findings["row"].to_numpy()
    keys = pl.lit(None, pl.String)
    if key:
        keys = pl.concat_str(
            [pl.lit(key_text(column).fill_null("")) for column in piece.table.select(key)[rows]],
            separator=", ",
        )
    return piece.findings().with_columns(key=keys).hstack(piece.table.locate(rows))


def _merge(parts: list[Path], path: Path) -> None:
    if len(parts) == 1:
        parts[0].rename(path)
        return
    with path.open("wb") as file:
        pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(file, compression="lz4")
    for part in parts:
        part.unlink()
