"""Outlier rules in YAML for batch ETL: frozen baselines, a reason for every row, review and release."""

from outlier_checks.errors import ChecksFailed, ConfigError, DataError

__version__ = "0.1.0"

__all__ = ["ChecksFailed", "ConfigError", "DataError"]
