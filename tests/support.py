"""Helpers that tests of several areas share."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"


def require(present, reason):
    """Skip where something outside the repository is absent. CI provides it all, so there it is a failure."""
    if not present:
        (pytest.fail if os.environ.get("OUTLIER_CHECKS_NO_SKIPS") else pytest.skip)(reason)


def shared_path(name):
    path = SHARED / "data" / name
    require(path.exists(), f"needs the public tables in ../shared/data ({name})")
    return path
