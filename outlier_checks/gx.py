"""Our expectations and Checkpoint action for Great Expectations. Importing this module registers them."""

from outlier_checks.integrations.gx import (
    ExpectBatchChecksToPass,
    ExpectRowsToPassOutlierRule,
    ExpectRunToPass,
    WriteRunFolder,
    add_rules,
)

__all__ = [
    "ExpectBatchChecksToPass",
    "ExpectRowsToPassOutlierRule",
    "ExpectRunToPass",
    "WriteRunFolder",
    "add_rules",
]
