"""Outlier rules in YAML for batch ETL: frozen baselines, a reason for every row, review and release."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from outlier_checks.common.errors import ChecksFailed, ConfigError, DataError
from outlier_checks.common.version import __version__ as __version__

if TYPE_CHECKING:
    from outlier_checks.checks import Checks, diff, load
    from outlier_checks.config.schema import json_schema
    from outlier_checks.io.query import Query
    from outlier_checks.pipeline.result import Result
    from outlier_checks.review import open_run, open_runs
    from outlier_checks.review.run_history import history
    from outlier_checks.store.baseline_file import Baseline
    from outlier_checks.tuning.suggest import suggest_rules

__all__ = [
    "Baseline",
    "Checks",
    "ChecksFailed",
    "ConfigError",
    "DataError",
    "Query",
    "Result",
    "diff",
    "history",
    "json_schema",
    "load",
    "open_run",
    "open_runs",
    "suggest_rules",
]

# Imported on first use, so that `outlier-checks --help` loads no data library.
_MODULES = {
    "Baseline": "store.baseline_file",
    "Checks": "checks",
    "Query": "io.query",
    "Result": "pipeline.result",
    "diff": "checks",
    "history": "review.run_history",
    "json_schema": "config.schema",
    "load": "checks",
    "open_run": "review",
    "open_runs": "review",
    "suggest_rules": "tuning.suggest",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
