"""`import outlier_checks.gx` registers our expectations and our action with Great Expectations."""

from outlier_checks.integrations.gx import (
    ExpectRowsToPassOutlierRule,
    ExpectRunToPass,
    WriteRunFolder,
    add_rules,
)

__all__ = ["ExpectRowsToPassOutlierRule", "ExpectRunToPass", "WriteRunFolder", "add_rules"]
