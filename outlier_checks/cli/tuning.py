"""The commands that help to choose rules: init, backtest and diff."""

from typing import Annotated

import typer

from outlier_checks.cli.app import DataArgument, QueryOption, RulesArgument, command
from outlier_checks.cli.terminal import echo, write_output


@command
def init(
    data: DataArgument,
    read: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A read: setting, such as encoding=cp949.")
    ] = None,
    query: QueryOption = None,
) -> None:
    """Print suggested rules for a table."""
    from outlier_checks.io.open_data import data_from_arguments
    from outlier_checks.tuning.suggest import suggest_rules

    settings = {key: value for key, _, value in (each.partition("=") for each in read or [])}
    write_output(suggest_rules(data_from_arguments(data, query), settings))


@command
def backtest(
    rules: RulesArgument,
    data: DataArgument,
    time: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The column that dates each row. By default as in batches."),
    ] = None,
    every: Annotated[
        str | None,
        typer.Option(metavar="PERIOD", help="One batch: 1h, 1d, 1w, 1mo. By default as in batches."),
    ] = None,
    train: Annotated[
        str,
        typer.Option(
            metavar="SHARE|DATE", help="The share of batches to fit on, or the first day to replay."
        ),
    ] = "50%",
    query: QueryOption = None,
) -> None:
    """Fit on the early part of a history, replay the rest, and show what each rule would cost."""
    from outlier_checks.checks import load
    from outlier_checks.io.open_data import data_from_arguments

    echo(load(rules).backtest(data_from_arguments(data, query), time=time, every=every, train=train).text)


@command
def diff(
    old: Annotated[str, typer.Argument(metavar="OLD_BASELINE", help="The baseline file before a refit.")],
    new: Annotated[str, typer.Argument(metavar="NEW_BASELINE", help="The one after it.")],
) -> None:
    """Show which bounds moved most between two baselines, and which groups came and went."""
    from outlier_checks.checks import diff

    echo(diff(old, new).text)
