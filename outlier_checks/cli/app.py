"""The command line's root and shared arguments. Commands import data libraries only when they run."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from outlier_checks.cli.terminal import echo
from outlier_checks.common.version import __version__


class Command(TyperCommand):
    """Shows arguments by their metavars alone. Typer adds braces and Python types, such as <list[str]>."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(name for name, _ in self._help_of("argument", ctx))]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for kind, heading in {"argument": "Arguments", "option": "Options"}.items():
            with formatter.section(heading):
                formatter.write_dl(self._help_of(kind, ctx))

    def _help_of(self, kind: str, ctx: Any) -> list[tuple[str, str]]:
        params: list[Any] = [each for each in self.get_params(ctx) if each.param_type_name == kind]
        if kind == "option":
            return [each.get_help_record(ctx) for each in params]
        return [(each.metavar if each.required else f"[{each.metavar}]", each.help) for each in params]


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
command = app.command(cls=Command)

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
        echo(f"outlier-checks {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Check batches against outlier rules: clean rows onward, odd rows set aside, and a reason for each."""
