"""Outlier rules as Great Expectations expectations. Importing this package registers them."""

from outlier_checks.integrations.gx.action import WriteRunFolder
from outlier_checks.integrations.gx.suites import add_rules, to_suite

__all__ = ["WriteRunFolder", "add_rules", "to_suite"]
