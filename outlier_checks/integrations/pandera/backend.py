"""Wraps pandera's backends, so that rules work alike in any schema: compiled, hand-written or reloaded.

A lone Check cannot do that. pandera would skip it on a LazyFrame, drop rows by index label, and lose the
repairs in `to_yaml`. A schema with none of our checks passes straight through.
"""

from functools import cache
from typing import Any

import pandas as pd
import pandera.pandas
import pandera.polars
import polars as pl
from pandera.api.base.schema import BaseSchema
from pandera.config import ValidationDepth, config_context, get_config_context, get_config_global
from pandera.errors import SchemaErrors

from outlier_checks.integrations.pandera.check import RuleCheck
from outlier_checks.integrations.pandera.enforcement import Enforcement
from outlier_checks.integrations.pandera.failures import expanded
from outlier_checks.integrations.pandera.placement import holds_rules, placed_rules, without_rules
from outlier_checks.io.frames import as_frame


class WithRules:
    def validate(self, check_obj: Any, schema: Any, **options: Any) -> Any:
        stock: Any = super()
        if not holds_rules(schema):
            return stock.validate(check_obj, schema, **options)
        errors, lazy = [], options.get("lazy", False)
        rest = without_rules(schema)
        if isinstance(check_obj, pd.DataFrame) and not options.get("inplace") and rest.strict != "filter":
            # Copy-on-write protects the caller's frame as well as pandera's deep copy does.
            check_obj, options = check_obj.copy(deep=False), {**options, "inplace": True}
        try:
            data = stock.validate(check_obj, rest, **options)
        except SchemaErrors as failed:
            data, errors = failed.data, list(failed.schema_errors)
        if _checks_values(check_obj):
            with config_context(validation_depth=ValidationDepth.SCHEMA_AND_DATA):
                frame = as_frame(data)
                enforcement = Enforcement(schema, frame, placed_rules(schema, frame.native))
                errors += enforcement.errors()
                if not errors:
                    data, errors = enforcement.output()
                if errors:
                    _raise(schema, errors, data, lazy)
        if errors:
            _raise(schema, errors, data, lazy)
        if isinstance(data, pd.DataFrame):
            return data.pandera.add_schema(schema) if hasattr(data, "pandera") else data
        return data.lazy() if isinstance(check_obj, pl.LazyFrame) else data

    def failure_cases_metadata(self, schema_name: str, schema_errors: list[Any]) -> Any:
        """On Polars pandera allows a row one failure case and names no column, so we put in our own."""
        stock: Any = super()
        briefs, ours = list(schema_errors), {}
        for position, error in enumerate(schema_errors):
            if isinstance(error.check, RuleCheck) and "index" in getattr(error.failure_cases, "columns", ()):
                marker = f"outlier findings {position}"
                briefs[position], ours[marker] = _with_cases(error, marker), error.failure_cases
        metadata = stock.failure_cases_metadata(schema_name, briefs)
        return metadata._replace(failure_cases=expanded(metadata.failure_cases, ours)) if ours else metadata


def _with_cases(error: Any, cases: str) -> Any:
    brief = type(error)(error.schema, None, str(error))
    vars(brief).update(vars(error), failure_cases=cases)
    return brief


def _checks_values(data: Any) -> bool:
    """pandera turns value checks off for a LazyFrame by itself; only the user's own setting counts."""
    config = get_config_global() if isinstance(data, pl.LazyFrame) else get_config_context()
    return config.validation_depth != ValidationDepth.SCHEMA_ONLY


def _raise(schema: Any, errors: list[Any], data: Any, lazy: bool) -> None:
    raise SchemaErrors(schema, errors, data) if lazy else errors[0]


@cache
def _with_rules(stock: type) -> type:
    return type(stock.__name__, (WithRules, stock), {})


def wrap_backends() -> None:
    """At the look-up, not in the registry: `set_config` can empty that, and LazyFrames would pass again."""

    def get_backend(cls: type, check_obj: Any = None, check_type: type | None = None) -> Any:
        stock: type = type(look_up(cls, check_obj, check_type))
        return _with_rules(stock)()

    look_up = BaseSchema.get_backend.__func__  # type: ignore[attr-defined]
    for schema in (pandera.pandas.DataFrameSchema, pandera.polars.DataFrameSchema):
        schema.get_backend = classmethod(get_backend)  # type: ignore[assignment]
