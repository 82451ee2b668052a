import os
import runpy
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.fixture
def project(tmp_path):
    """A copy of the recipes, with the baseline and the three days that make_orders.py writes."""
    folder = shutil.copytree(ROOT / "examples" / "orchestrators", tmp_path / "project")
    runpy.run_path(str(folder / "make_orders.py"))
    return folder


@pytest.fixture
def tool():
    """Runs an orchestrator's own command, with none of the user's settings for it."""

    def call(name, *arguments, cwd, **settings):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("AIRFLOW", "DAGSTER", "DBT"))}
        return subprocess.run(
            [sys.executable, "-m", name, *arguments],
            cwd=cwd,
            env={**inherited, "DO_NOT_TRACK": "1", **{k: str(v) for k, v in settings.items()}},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=300,
        )

    return call
