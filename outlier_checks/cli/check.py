"""The commands of the nightly job: check and fit."""

from pathlib import Path
from typing import Annotated

import typer

from outlier_checks.cli.app import BaselineOption, DataArgument, RulesArgument, app
from outlier_checks.cli.terminal import echo, showing_progress
from outlier_checks.common.errors import ConfigError


@app.command()
def check(
    rules: RulesArgument,
    data: DataArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run folder. A rerun replaces it.")],
    baseline: BaselineOption = None,
    format: Annotated[
        str | None,
        typer.Option(metavar="EXT", help="csv, tsv, csv.gz, parquet, jsonl or xlsx. By default the input's."),
    ] = None,
    report: Annotated[bool, typer.Option(help="Write report.html.")] = True,
) -> None:
    """Split a batch into clean and quarantined rows, with reasons and a report."""
    from outlier_checks.checks import load
    from outlier_checks.io.open_data import source_of
    from outlier_checks.pipeline.describe import describe
    from outlier_checks.pipeline.output import write_chunks
    from outlier_checks.pipeline.run import Run
    from outlier_checks.store.manifest import REPORT

    engine = load(rules).engine(baseline)
    source = source_of(data, engine.config.run_inputs, engine.config)
    with showing_progress() as progress:
        verdict = write_chunks(
            engine.config, source, Run(engine, source, progress).execute, out, format, report
        )
    echo(describe(verdict))
    echo(f"Wrote {out}" + f"; the report is {out / REPORT}" * report)
    raise typer.Exit(0 if verdict.passed else 1)


@app.command()
def fit(
    rules: RulesArgument,
    data: DataArgument,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default the baseline that the rules declare.")
    ] = None,
) -> None:
    """Learn a baseline from history, to judge later batches by it."""
    from outlier_checks.config.load import load_config
    from outlier_checks.engine.engine import Engine
    from outlier_checks.io.open_data import source_of
    from outlier_checks.pipeline.run import read_batch
    from outlier_checks.store.baseline_file import Baseline

    config = load_config(rules)
    if not (path := out or config.baseline):
        raise ConfigError(
            f"Say where to save the baseline: give --out FILE, or add 'baseline: FILE' to {rules}."
        )
    engine, source = Engine(config), source_of(data, config.rule_inputs, config)
    with showing_progress() as progress:
        batch = read_batch(engine, source, progress)
        baseline = Baseline.of(engine.fit(batch))
    baseline.save(path)
    echo(f"Fitted {len(baseline.fits):,} of {len(config.rules):,} rules on {batch.rows:,} rows. Wrote {path}")
    if len(baseline.fits) < len(config.rules):
        echo("  Ranges and windows need no baseline.")
    for note in source.notes:
        echo(f"  Note: {note}")
    for name, cells in batch.unreadable.items():
        if len(cells := cells.drop_nulls()):
            echo(f"  Note: left out {len(cells):,} unreadable cell(s) of {name!r}, such as {cells[0]!r:.60}.")
