"""The command export."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from outlier_checks.cli.app import BaselineOption, command
from outlier_checks.cli.terminal import echo, write_output
from outlier_checks.common.errors import ConfigError


class Target(StrEnum):
    PANDERA = "pandera"
    GX = "gx"
    JSON_SCHEMA = "json-schema"


class Backend(StrEnum):
    PANDAS = "pandas"
    POLARS = "polars"


_APPLIES_TO = {
    "--baseline": (Target.PANDERA, Target.GX),
    "--name": (Target.PANDERA, Target.GX),
    "--backend": (Target.PANDERA,),
    "--drop": (Target.PANDERA,),
    "--gate": (Target.GX,),
    "--stock": (Target.PANDERA, Target.GX),
}


@command
def export(
    to: Annotated[Target, typer.Option(help="A pandera schema, a GX suite, or the schema of a rules file.")],
    rules: Annotated[
        Path | None, typer.Argument(metavar="RULES", help="The YAML rules file. json-schema needs none.")
    ] = None,
    baseline: BaselineOption = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="By default standard output.")] = None,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="Of the schema or suite. By default the rules file's."),
    ] = None,
    backend: Annotated[Backend | None, typer.Option(help="pandera: the frames. By default pandas.")] = None,
    drop: Annotated[bool, typer.Option("--drop", help="pandera: validating returns the clean rows.")] = False,
    gate: Annotated[bool, typer.Option("--gate", help="gx: the suite passes when a run would.")] = False,
    stock: Annotated[
        bool, typer.Option("--stock", help="Use the library's own checks where they can state a rule.")
    ] = False,
) -> None:
    """Compile the rules for pandera or Great Expectations, or print their JSON Schema."""
    given = {"--baseline": baseline, "--name": name, "--backend": backend, "--drop": drop, "--gate": gate}
    for option, value in (given | {"--stock": stock}).items():
        if value and to not in _APPLIES_TO[option]:
            raise ConfigError(f"{option} does not apply to --to {to}. Remove it.")
    from outlier_checks.checks import load
    from outlier_checks.config.schema import json_schema
    from outlier_checks.io.atomic import replacing_file

    checks = load(rules) if rules else None
    if to == Target.JSON_SCHEMA:
        text = _json(json_schema())
    elif checks is None or rules is None:
        raise ConfigError(f"Name the rules file: outlier-checks export RULES --to {to}")
    elif to == Target.GX:
        text = _json(checks.to_gx(baseline, name=name or rules.stem, gate=gate, stock=stock).to_json_dict())
    else:
        library: Any = (backend or Backend.PANDAS).value
        schema = checks.to_pandera(baseline, library, name=name or rules.stem, drop=drop, stock=stock)
        text = schema.to_json(indent=2) + "\n" if out and out.suffix.lower() == ".json" else schema.to_yaml()
    if out is None:
        write_output(text)
        return
    inputs = [rules, baseline, *([checks.config.baseline, checks.config.ledger] if checks else [])]
    with replacing_file(out, [Path(path) for path in inputs if path]) as temporary:
        temporary.write_bytes(text.encode())
    echo(f"Wrote {out}")


def _json(tree: Any) -> str:
    return json.dumps(tree, indent=2) + "\n"
