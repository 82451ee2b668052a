"""Adds our rules to pandera schemas and models."""

from outlier_checks.integrations.pandera import add_rules, outlier_rules, outliers

__all__ = ["add_rules", "outlier_rules", "outliers"]
