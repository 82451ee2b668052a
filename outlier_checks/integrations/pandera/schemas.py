"""Compiles rules to pandera schemas and checks."""

import copy
import copyreg
import math
from typing import Any, TypeVar

import pandera.pandas
import pandera.polars
from pandera.api.checks import Check

from outlier_checks.common.errors import ConfigError
from outlier_checks.config.rule import REPAIRS
from outlier_checks.engine.engine import Engine
from outlier_checks.integrations.bounds import plain_range
from outlier_checks.integrations.pandera.check import OWN_COLUMN, RuleCheck
from outlier_checks.integrations.pandera.internals import extend_model_schema
from outlier_checks.integrations.rule_sets import replaced_by, rule_of
from outlier_checks.integrations.serialization import (
    RulesLike,
    engine_for,
    has_batch_settings,
    serialize,
    serialize_inline,
)
from outlier_checks.pipeline.run import BaselineLike

_Schema = TypeVar("_Schema")

_LIBRARIES: dict[str, Any] = {"pandas": pandera.pandas, "polars": pandera.polars}
_CHECK_OPTIONS = ("raise_warning", "n_failure_cases", "ignore_na", "title", "description", "error")


def to_schema(
    engine: Engine,
    backend: str = "pandas",
    *,
    name: str | None = None,
    drop: bool = False,
    stock: bool = False,
) -> Any:
    """With `drop`, validating returns the clean rows. With `stock`, plain fences become `Check.in_range`."""
    if backend not in _LIBRARIES:
        raise ConfigError(f"The backend is 'pandas' or 'polars', not {backend!r}.")
    library = _LIBRARIES[backend]
    rules, batch_checks = serialize(engine)
    # On Polars, in_range fails NaN and skips a LazyFrame.
    can_use_builtin = stock and backend == "pandas" and not drop
    builtin = {text: found for text in rules if can_use_builtin and (found := _builtin_check(text))}
    on_columns: dict[str, list[Check]] = {}
    for column, check in builtin.values():
        on_columns.setdefault(column, []).append(check)
    on_frame = [RuleCheck([text], drop) for text in rules if text not in builtin]
    if batch_checks and (on_frame or has_batch_settings(engine.config)):
        on_frame.append(RuleCheck([batch_checks], drop, builtin_rules=list(builtin)))
    columns = {column: library.Column(checks=checks, nullable=True) for column, checks in on_columns.items()}
    return library.DataFrameSchema(columns, checks=on_frame, name=name)


def outlier_rules(rules: RulesLike, baseline: BaselineLike = None, drop: bool = False) -> Check:
    """One check with the rules and batch checks of a file, a mapping or `oc.load(...)`."""
    texts, batch_checks = serialize(engine_for(rules, baseline))
    return RuleCheck([*texts, batch_checks] if batch_checks else texts, drop)


def outliers(method: str = "auto", *, name: str | None = None, drop: bool = False, **settings: Any) -> Check:
    """One rule, with the settings of a rules file as keywords. On a Column it judges that column."""
    options = {key: settings.pop(key) for key in _CHECK_OPTIONS if key in settings}
    if not options.get("raise_warning"):
        options.pop("raise_warning", None)  # Field passes its default, which must not undo action="warn"
    columns = settings.get("column", settings.get("columns"))
    if columns is None:
        return RuleCheck([serialize_inline(OWN_COLUMN, method, settings)], drop, name, **options)
    name = name or (", ".join(map(str, columns)) if isinstance(columns, list | tuple) else str(columns))
    return RuleCheck([serialize_inline(name, method, settings)], drop, **options)


def add_rules(
    schema: _Schema, rules: RulesLike, baseline: BaselineLike = None, drop: bool = False
) -> _Schema:
    """A copy of a DataFrameSchema, or a subclass of a DataFrameModel, that also has these rules.

    They replace any rules of the same names that were compiled into it before.
    """
    check = outlier_rules(rules, baseline, drop)
    return _model_with(schema, check) if isinstance(schema, type) else _schema_with(schema, check)


def _builtin_check(text: str) -> tuple[str, Check] | None:
    """The column and its `in_range` check, if that says all that the rule does."""
    rule = rule_of(text)
    if rule.action in REPAIRS or not (plain := plain_range(text)):
        return None
    column, lower, upper = plain
    return column, Check.in_range(
        lower,
        upper,
        include_min=math.isfinite(lower),  # infinity is flagged on an open side too
        include_max=math.isfinite(upper),
        raise_warning=rule.action == "warn",
        error=rule.name,
    )


def _schema_with(schema: Any, new: Any) -> Any:
    schema = copy.deepcopy(schema)
    ours = [check for check in schema.checks if isinstance(check, RuleCheck)]
    replaced = replaced_by([text for each in ours for text in each.rules + each.builtin_rules], new.rules)
    for check in ours:
        check.rules[:] = [text for text in check.rules if text not in replaced]
    schema.checks = [*(each for each in schema.checks if not isinstance(each, RuleCheck) or each.rules), new]
    return schema


class _ModelWithRules(type(pandera.pandas.DataFrameModel)):  # type: ignore[misc]
    """The metaclass of the models from `add_rules`, which pickle could not find by their name."""


def _model_with(base: Any, check: Check) -> Any:
    members = {
        "__doc__": base.__doc__,
        "__module__": base.__module__,
        "_added_check": check,
        "Config": type("Config", (base.Config,), {"name": base.Config.name}),
        **extend_model_schema(lambda schema: _schema_with(schema, check), lambda: model),
    }
    model: type = _ModelWithRules(base.__name__, (base,), members)
    return model


def _pickled_model(model: Any) -> Any:
    """A user's subclass of such a model has no check of its own, and goes by name like any class."""
    check = vars(model).get("_added_check")
    return (_model_with, (model.__base__, check)) if check else model.__qualname__


copyreg.pickle(_ModelWithRules, _pickled_model)
