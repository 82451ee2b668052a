"""The command history."""

from typing import Annotated

import typer

from outlier_checks.cli.app import app
from outlier_checks.cli.review import LedgerOption
from outlier_checks.cli.terminal import echo


@app.command()
def history(
    runs: Annotated[str, typer.Argument(metavar="RUNS", help="A folder of run folders.")],
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write a page of charts (.html) or a table (.csv).")
    ] = None,
    ledger: LedgerOption = None,
) -> None:
    """Show each batch's verdict, rows, flagged share, incidents and undecided rows."""
    from outlier_checks.common.locations import without_credentials
    from outlier_checks.review.history import history

    batches = history(runs, ledger)
    echo(repr(batches))
    if out:
        batches.write(out)
        echo(f"Wrote {without_credentials(out)}")
