"""Our expectations and our Checkpoint action for Great Expectations."""

from outlier_checks.integrations.gx import (
    ExpectRowsToPassOutlierRule,
    ExpectRunToPass,
    WriteRunFolder,
    add_rules,
)

__all__ = ["ExpectRowsToPassOutlierRule", "ExpectRunToPass", "WriteRunFolder", "add_rules"]
