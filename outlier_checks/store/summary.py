"""summary.json: the verdict, the counts and where they came from."""

import json
import platform
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common.locations import without_credentials
from outlier_checks.common.version import __version__
from outlier_checks.engine.gate import Verdict
from outlier_checks.store.run_folder import RUN_FORMAT, RUN_FORMAT_VERSION, SUMMARY


def summarise(verdict: Verdict, origin: Mapping[str, Any], digest: str | None) -> dict[str, Any]:
    stats, baseline = verdict.stats, verdict.baseline
    return {
        "format": RUN_FORMAT,
        "format_version": RUN_FORMAT_VERSION,
        "passed": verdict.passed,
        "failures": verdict.failures,
        "rows": stats.rows,
        "repaired": stats.repaired,
        "findings": stats.findings,
        "decisions": dict(stats.decisions),
        "notes": verdict.notes,
        "coverage": stats.coverage_records(),
        **verdict.batch_summary(),
        "rules": verdict.config.as_mapping(),
        "input": {"files": [], **origin, "sha256": digest},
        "baseline": baseline
        and {"file": baseline.path and without_credentials(baseline.path), "sha256": baseline.digest},
        "run_id": uuid.uuid4().hex,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {
            "outlier_checks": __version__,
            "python": platform.python_version(),
            "polars": pl.__version__,
            "numpy": np.__version__,
        },
    }


def write_summary(folder: Path, summary: dict[str, Any]) -> None:
    """Written last, with the names of the files beside it: a rerun replaces only those."""
    summary["files"] = sorted([*(path.name for path in folder.iterdir()), SUMMARY])
    (folder / SUMMARY).write_bytes(
        json.dumps(summary, indent=2, ensure_ascii=False).encode(errors="replace") + b"\n"
    )
