"""The commands that help to choose rules: init and backtest."""

import sys
from typing import Annotated

import typer

from outlier_checks.cli.app import DataArgument, RulesArgument, app
from outlier_checks.cli.terminal import echo


@app.command()
def init(
    data: DataArgument,
    read: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A read: setting, such as encoding=cp949.")
    ] = None,
) -> None:
    """Print suggested rules for a table."""
    from outlier_checks.tuning.suggest import suggest_rules

    settings = {key: value for key, _, value in (each.partition("=") for each in read or [])}
    # A rules file is UTF-8 whatever the terminal is, and this output is usually sent to one.
    sys.stdout.buffer.write(suggest_rules(data, settings).encode())


@app.command()
def backtest(
    rules: RulesArgument,
    data: DataArgument,
    time: Annotated[str, typer.Option(metavar="COLUMN", help="The column that dates each row.")],
    every: Annotated[str, typer.Option(metavar="PERIOD", help="One batch: 1h, 1d, 1w, 1mo.")] = "1d",
    train: Annotated[
        str,
        typer.Option(
            metavar="SHARE|DATE", help="The share of batches to fit on, or the first day to replay."
        ),
    ] = "50%",
) -> None:
    """Fit on the early part of a history, replay the rest, and show what each rule would cost."""
    from outlier_checks.checks import load

    echo(load(rules).backtest(data, time=time, every=every, train=train).text)
