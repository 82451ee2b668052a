"""Moved to `selection`."""

from outlier_checks.methods.statistics.selection import select_by_group, select_in_matrix, sort_by_group

__all__ = ["select_by_group", "select_in_matrix", "sort_by_group"]
