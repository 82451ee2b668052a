"""Adds outlier rules to pandera schemas and models. Importing this module registers our checks."""

from outlier_checks.integrations.pandera import add_rules, outlier_rules, outliers

__all__ = ["add_rules", "outlier_rules", "outliers"]
