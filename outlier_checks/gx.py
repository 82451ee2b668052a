"""Our expectations and Checkpoint action for Great Expectations. Importing this module registers them."""

from outlier_checks.integrations.gx import WriteRunFolder, add_rules
from outlier_checks.integrations.gx.expectations import (
    ExpectBatchChecksToPass,
    ExpectRowsToPassOutlierRule,
    ExpectRunToPass,
)

__all__ = [
    "ExpectBatchChecksToPass",
    "ExpectRowsToPassOutlierRule",
    "ExpectRunToPass",
    "WriteRunFolder",
    "add_rules",
]
