"""The `outlier-checks` command."""

import gc
import io
import os
import sys
import traceback
from importlib import import_module

from outlier_checks.cli.app import app
from outlier_checks.cli.terminal import echo
from outlier_checks.common.errors import ChecksFailed, OutlierChecksError

for _commands in ("check", "tuning", "review", "export"):  # in the order that --help lists them
    import_module(f"{__name__}.{_commands}")


def main() -> None:
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    os.environ.pop("MPLBACKEND", None)  # a notebook hands down its own, which may not be installed here
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="outlier-checks")
    except OutlierChecksError as error:
        echo(f"Error: {error}", sys.stderr)
        sys.exit(1 if isinstance(error, ChecksFailed) else 2)
    except (SystemExit, KeyboardInterrupt):
        raise
    except BaseException:  # a panic in Polars is no Exception, and exit code 1 would blame the data
        traceback.print_exc()
        echo(
            "This is a fault in outlier-checks, not in your data. Please report it with the lines above.",
            sys.stderr,
        )
        sys.exit(3)
    finally:
        gc.freeze()  # spares the exit a search of everything for garbage
