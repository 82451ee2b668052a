"""The commands explain, review, decide and release."""

from pathlib import Path
from typing import Annotated

import typer

from outlier_checks.cli.app import FolderArgument, app
from outlier_checks.cli.terminal import echo
from outlier_checks.common.errors import ConfigError
from outlier_checks.review import open_run

RowOption = Annotated[
    list[int] | None,
    typer.Option("--row", metavar="N", help="A position from 0, as in the _row column. May be repeated."),
]
KeyOption = Annotated[
    list[str] | None,
    typer.Option("--key", metavar="VALUE", help="A key; for several columns, 'A, B'. May be repeated."),
]
LedgerOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="In place of the ledger that the run's rules name.")
]


def _check_choice(row: list[int] | None, key: list[str] | None) -> None:
    if bool(row) == bool(key):
        raise ConfigError("Say which rows: give either --row N or --key VALUE.")


@app.command()
def explain(
    folder: FolderArgument, row: RowOption = None, key: KeyOption = None, ledger: LedgerOption = None
) -> None:
    """Tell a row's story: why each rule flagged it or did not, and what was decided."""
    _check_choice(row, key)
    echo(open_run(folder, ledger).explain(row or None, key=key or None))


@app.command()
def review(
    folder: FolderArgument,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="By default any free port.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
    ledger: LedgerOption = None,
) -> None:
    """Approve, reject or correct flagged rows on a local web page."""
    from outlier_checks.review.web.server import PageServer

    server = PageServer(open_run(folder, ledger), port)
    echo(f"Review {folder} at {server.url}")
    echo(f"Decisions go to {server.ledger}. Stop with Ctrl-C.")
    server.run(browser)


@app.command()
def decide(
    folder: FolderArgument,
    row: RowOption = None,
    key: KeyOption = None,
    approve: Annotated[bool, typer.Option("--approve", help="A real event: it passes as it came.")] = False,
    reject: Annotated[bool, typer.Option("--reject", help="An error: it is dropped.")] = False,
    edits: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="COLUMN=VALUE", help="It passes with this value. May be repeated."),
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Make it undecided again.")] = False,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="By default your login name.")] = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="Why.")] = None,
    ledger: LedgerOption = None,
) -> None:
    """Record a decision on flagged rows, for this run's release and for later runs."""
    _check_choice(row, key)
    if approve + reject + undo + bool(edits) != 1:
        raise ConfigError("Give one of --approve, --reject, --set COLUMN=VALUE and --undo.")
    run = open_run(folder, ledger)
    if undo:
        done = run.undo(row or None, key=key or None, by=by, note=note)
    else:
        values = dict(_split(edit, run.folder.sample.columns) for edit in edits or [])
        if len(values) < len(edits or []):
            raise ConfigError("--set names a column twice. Give each column one value.")
        decision = "approve" if approve else "reject" if reject else "correct"
        done = run.decide(decision, row or None, key=key or None, values=values, by=by, note=note)  # type: ignore[arg-type]
    echo(f"{done}\nRecorded in {run.ledger}")


def _split(edit: str, columns: list[str]) -> tuple[str, str]:
    """Both a column's name and a value may hold an equals sign."""
    if "=" not in edit:
        raise ConfigError(f"--set takes COLUMN=VALUE, not {edit!r:.80}. For a blank, write COLUMN=.")
    name = max(
        (name for name in columns if edit.startswith(f"{name}=")), key=len, default=edit.partition("=")[0]
    )
    return name, edit[len(name) + 1 :]


@app.command()
def release(folder: FolderArgument, ledger: LedgerOption = None) -> None:
    """Write the approved and corrected rows to released.EXT in the run folder."""
    echo(str(open_run(folder, ledger).release()))
