"""The command line's root and shared arguments. Commands import data libraries only when they run."""

from pathlib import Path
from typing import Annotated

import typer

from outlier_checks.common.version import __version__

app = typer.Typer(
    name="outlier-checks",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit codes: 0 passed, 1 the data failed, 2 bad rules, input or usage, 3 a fault of ours, "
    "4 passed with an incident under --strict.",
)

RulesArgument = Annotated[Path, typer.Argument(metavar="RULES", help="The YAML rules file.")]
DataArgument = Annotated[
    list[str], typer.Argument(metavar="DATA...", help="Files, folders, patterns or URLs that make one batch.")
]
QueryOption = Annotated[
    str | None, typer.Option(metavar="SQL", help="The rows to read, where DATA is a database URL.")
]
BaselineOption = Annotated[
    str | None, typer.Option(metavar="FILE", help="In place of the baseline that the rules declare.")
]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"outlier-checks {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Check batches against outlier rules: clean rows onward, odd rows set aside, and a reason for each."""
