"""Outlier rules as Great Expectations expectations. Importing this package registers them."""

from outlier_checks.integrations.gx.action import WriteRunFolder
from outlier_checks.integrations.gx.expectations import (
    ExpectBatchChecksToPass,
    ExpectRowsToPassOutlierRule,
    ExpectRunToPass,
)
from outlier_checks.integrations.gx.suites import add_rules, to_suite

__all__ = [
    "ExpectBatchChecksToPass",
    "ExpectRowsToPassOutlierRule",
    "ExpectRunToPass",
    "WriteRunFolder",
    "add_rules",
    "to_suite",
]
