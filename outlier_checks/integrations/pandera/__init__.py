"""Outlier rules as pandera checks. Importing this registers them."""

from outlier_checks.integrations.pandera.backend import wrap_backends
from outlier_checks.integrations.pandera.schemas import (
    add_rules,
    outlier_rules,
    outliers,
    register_checks,
    to_schema,
)

__all__ = ["add_rules", "outlier_rules", "outliers", "to_schema"]

register_checks()
wrap_backends()
