"""Two of GX's own expectations, which a saved suite keeps whether or not this package is imported.

Once it is, subclasses of the same names take their places in GX's registry. They differ only for an
expectation whose `meta` carries our mark.
"""

import sys
from typing import Any

from great_expectations import expectations as gxe
from great_expectations.expectations import registry
from great_expectations.expectations.expectation import Expectation

from outlier_checks.common.errors import ConfigError
from outlier_checks.integrations.bounds import plain_range
from outlier_checks.integrations.gx.expectations import RunsRule, ShowsErrorsAsText
from outlier_checks.integrations.gx.validation import validation_of
from outlier_checks.integrations.serialization import unpack

_RULE, _GUARDED = "outlier_checks_rule", "outlier_checks_guards"
_NEEDED_IMPORT = "import outlier_checks.gx before loading this suite"

for _stock in (gxe.ExpectColumnValuesToBeBetween, gxe.ExpectTableColumnsToMatchSet):
    # Otherwise GX logs a warning for the expectation and for each of its renderers.
    registry._registered_expectations.pop(_stock.expectation_type, None)
    registry._registered_renderers.pop(_stock.expectation_type, None)


def _range_settings(packed: str) -> dict[str, Any] | None:
    if not (plain := plain_range(packed)):
        return None
    # The largest float, not an open side: infinity is flagged there too.
    column, lower, upper = plain
    largest = sys.float_info.max
    return {"column": column, "min_value": max(lower, -largest), "max_value": min(upper, largest)}


def stock_expectation(packed: str, meta: dict[str, Any], **options: Any) -> Expectation | None:
    settings = _range_settings(packed)
    return settings and gxe.ExpectColumnValuesToBeBetween(**settings, meta={**meta, _RULE: packed}, **options)  # type: ignore[return-value]


def guard(names: list[str]) -> Expectation:
    """GX leaves unknown expectations out, and passes. No table has these columns, so this one fails."""
    return gxe.ExpectTableColumnsToMatchSet(
        column_set=[_NEEDED_IMPORT, *(f"for rule {name}" for name in names)],
        exact_match=False,
        description=f"The outlier rules of this suite must be loaded: {_NEEDED_IMPORT}.",
        meta={_GUARDED: names},
    )


def rule_in(expectation: Expectation) -> str | None:
    """The packed rule that an expectation stands for."""
    if isinstance(expectation, gxe.ExpectColumnValuesToBeBetween):
        return ExpectColumnValuesToBeBetween.packed_rule(expectation)  # type: ignore[arg-type]
    return expectation.packed_rule() if isinstance(expectation, RunsRule) else None


class ExpectColumnValuesToBeBetween(RunsRule, gxe.ExpectColumnValuesToBeBetween):  # type: ignore[misc]
    """GX's own gives no reasons, fails NaN in PostgreSQL and Spark, and raises on text among numbers."""

    def packed_rule(self) -> str | None:
        """None once someone has edited it: then it means what it says."""
        packed = (self.meta or {}).get(_RULE)
        if not packed or self.row_condition or self.strict_min or self.strict_max:
            return None
        stated = {"column": self.column, "min_value": self.min_value, "max_value": self.max_value}
        return packed if stated == _range_settings(packed) else None


class ExpectTableColumnsToMatchSet(ShowsErrorsAsText, gxe.ExpectTableColumnsToMatchSet):
    """As a guard, it holds when its rules take part in the validation."""

    def get_validation_dependencies(
        self, execution_engine: Any = None, runtime_configuration: Any = None
    ) -> Any:
        base: Any = Expectation if _GUARDED in (self.meta or {}) else gxe.ExpectTableColumnsToMatchSet
        return base.get_validation_dependencies(self, execution_engine, runtime_configuration)

    def _validate(self, metrics: Any, runtime_configuration: Any = None, execution_engine: Any = None) -> Any:
        if not self.meta or _GUARDED not in self.meta:
            return super()._validate(metrics, runtime_configuration, execution_engine)
        present = {unpack(each).name for each in validation_of(execution_engine, self.batch_id).announced}
        if lost := [name for name in self.meta[_GUARDED] if name not in present]:
            raise ConfigError(
                f"The suite has lost the outlier rules {', '.join(map(repr, lost))}. GX erases them when a "
                "suite is saved without `import outlier_checks.gx`. Compile the suite again."
            )
        return {"success": True, "result": {}}
