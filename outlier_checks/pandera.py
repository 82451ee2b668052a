"""`import outlier_checks.pandera` registers our checks with pandera."""

from outlier_checks.integrations.pandera import add_rules, outlier_rules, outliers

__all__ = ["add_rules", "outlier_rules", "outliers"]
