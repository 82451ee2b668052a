"""The commands of the nightly job: check and fit."""

from contextlib import suppress
from importlib import import_module
from threading import Thread
from typing import Annotated

import typer

from outlier_checks.cli.app import BaselineOption, DataArgument, QueryOption, RulesArgument, command
from outlier_checks.cli.terminal import echo, showing_progress
from outlier_checks.common.errors import ConfigError

_PASSED_WITH_INCIDENT = 4


@command
def check(
    rules: RulesArgument,
    data: DataArgument,
    out: Annotated[str, typer.Option(metavar="DIR", help="The run folder. A rerun replaces it.")],
    baseline: BaselineOption = None,
    query: QueryOption = None,
    as_of: Annotated[
        str | None, typer.Option(metavar="DATE", help="Fail unless the batch is of this date's period.")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with 4 if the run passed with an incident.")
    ] = False,
    format: Annotated[
        str | None,
        typer.Option(metavar="EXT", help="csv, tsv, csv.gz, parquet, jsonl or xlsx. By default the input's."),
    ] = None,
    report: Annotated[bool, typer.Option(help="Write report.html.")] = True,
) -> None:
    """Split a batch into clean and quarantined rows, with reasons and a report."""
    from outlier_checks.checks import load
    from outlier_checks.common.locations import child, location, without_credentials
    from outlier_checks.io.open_data import data_from_arguments, open_data
    from outlier_checks.pipeline.output import write_chunks
    from outlier_checks.pipeline.result import describe
    from outlier_checks.pipeline.run import Run, past_of
    from outlier_checks.store.manifest import REPORT

    engine, folder = load(rules).engine(baseline), location(out)
    if report:  # matplotlib takes a fifth of a second to load, which can pass while the data is read
        Thread(target=import_module, args=["outlier_checks.report.charts.canvas"]).start()
    source = open_data(data_from_arguments(data, query), engine.config.run_inputs, engine.config)
    with showing_progress() as progress:
        run = Run(engine, source, progress, as_of=as_of, past=past_of(engine.config, folder))
        verdict = write_chunks(run.engine.config, source, run.execute, folder, format, report)
    echo(describe(verdict))
    report_note = f"; the report is {child(folder, REPORT)}" if report else ""
    echo(without_credentials(f"Wrote {folder}{report_note}"))
    fired = {each.check for each in verdict.incidents if each.action == "fail"}
    # Accepting a stale batch would load its rows twice.
    if verdict.stats.input and (fired or verdict.too_many_removed) and "stale" not in fired:
        echo(without_credentials(f"If the batch is real, record that with: outlier-checks accept {folder}"))
    if not verdict.passed:
        raise typer.Exit(1)
    raise typer.Exit(_PASSED_WITH_INCIDENT if strict and verdict.has_open_incident else 0)


@command
def fit(
    rules: RulesArgument,
    data: DataArgument,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="By default the baseline that the rules declare.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Use the batches from this date on.")
    ] = None,
    last: Annotated[
        str | None, typer.Option(metavar="PERIOD", help="Use the newest batches, such as 180d.")
    ] = None,
    only: Annotated[
        str | None, typer.Option(metavar="SQL", help="Refit the groups that meet this, and keep the rest.")
    ] = None,
    query: QueryOption = None,
) -> None:
    """Learn a baseline from history, to judge later batches by it."""
    from outlier_checks.common.locations import without_credentials
    from outlier_checks.config.load import load_config
    from outlier_checks.io.open_data import data_from_arguments
    from outlier_checks.pipeline.fit import fit_baseline
    from outlier_checks.store.baseline_file import Baseline
    from outlier_checks.tuning.diff import diff

    config = load_config(rules)
    if not (place := out or config.baseline):
        raise ConfigError(
            f"Say where to save the baseline: give --out FILE, or add 'baseline: FILE' to {rules}."
        )
    previous = None
    for known in filter(None, [config.baseline if only else None, place]):
        with suppress(ConfigError):  # there may be none yet
            previous = Baseline.load(known)
    with showing_progress() as progress:
        baseline, rows, notes = fit_baseline(
            config,
            data_from_arguments(data, query),
            since=since,
            last=last,
            only=only,
            previous=previous,
            progress=progress,
        )
    baseline.save(place)
    period = " from {} to {}".format(*baseline.period) if baseline.period and not only else ""
    echo(
        f"Fitted {len(baseline.fits):,} of {len(config.rules):,} rules on {rows:,} rows{period}. "
        f"Wrote {without_credentials(place)}"
    )
    if len(baseline.fits) < len(config.rules):
        echo("  Ranges and windows learn no bounds.")
    for note in notes:
        echo(f"  Note: {note}")
    if previous:
        echo(diff(previous, baseline).text)
