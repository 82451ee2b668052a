"""Outlier rules as pandera checks. Importing this package registers them."""

from outlier_checks.integrations.pandera import internals
from outlier_checks.integrations.pandera.backend import BackendWithRules, refuse_script
from outlier_checks.integrations.pandera.check import SAVED_NAME, RuleCheck
from outlier_checks.integrations.pandera.schemas import add_rules, outlier_rules, outliers, to_schema

__all__ = ["add_rules", "outlier_rules", "outliers", "to_schema"]

internals.register_checks({SAVED_NAME: RuleCheck, "outliers": outliers, "outlier_rules": outlier_rules})
internals.save_in_list_form(SAVED_NAME)
internals.extend_backends(BackendWithRules)
internals.before_to_script(refuse_script)
