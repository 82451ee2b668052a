"""Helpers that tests of several areas share."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import polars as pl
import pytest

import outlier_checks as oc

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"

_BATCH_CHECKS = (
    "rows",
    "missing",
    "constant",
    "level",
    "duplicates",
    "new_groups",
    "stale",
    "silent",
    "segment",
)
OPEN_GATE = {"max_removed": "100%", "batches": {"checks": dict.fromkeys([*_BATCH_CHECKS, "relation"], "off")}}


def require(present, reason):
    """Skip where something outside the repository is absent. CI provides it all, so there it is a failure."""
    if not present:
        (pytest.fail if os.environ.get("OUTLIER_CHECKS_NO_SKIPS") else pytest.skip)(reason)


def require_spark():
    require(find_spec("pyspark") and shutil.which("java"), "needs pyspark and Java")


def shared_path(name):
    path = SHARED / "data" / name
    require(path.exists(), f"needs the public tables in ../shared/data ({name})")
    return path


def run(rules, data, history=None, **settings):
    """Check a dict of columns, or any other input, with the gate open."""
    checks = oc.load({"rules": rules, **OPEN_GATE, **settings})
    baseline = None if history is None else checks.fit(_framed(history))
    return checks.run(_framed(data), baseline)


def flagged(rules, data, history=None, **settings):
    return sorted(set(run(rules, data, history, **settings).findings["row"]))


def _framed(data):
    return pl.DataFrame(data, strict=False) if isinstance(data, dict) else data


def command(*arguments, **options):
    """Run the real command line in a new process."""
    arguments = [sys.executable, "-m", "outlier_checks", *map(str, arguments)]
    return subprocess.run(arguments, capture_output=True, encoding="utf-8", **options)
