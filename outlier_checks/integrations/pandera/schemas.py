"""Builds schemas and checks from rules."""

import copy
from typing import Any, TypeVar

import pandera.pandas
import pandera.polars
from pandera.api.checks import Check

from outlier_checks.checks import BaselineLike
from outlier_checks.common.errors import ConfigError
from outlier_checks.engine.engine import Engine
from outlier_checks.integrations.pandera.builtin import stock_check
from outlier_checks.integrations.pandera.check import OWN_COLUMN, SAVED_NAME, RuleCheck
from outlier_checks.integrations.serialization import RulesLike, engine_for, pack, pack_inline

_Schema = TypeVar("_Schema")

_LIBRARIES: dict[str, Any] = {"pandas": pandera.pandas, "polars": pandera.polars}
_CHECK_OPTIONS = ("raise_warning", "n_failure_cases", "ignore_na", "title", "description", "error")


def to_schema(
    engine: Engine,
    backend: str = "pandas",
    *,
    name: str | None = None,
    drop: bool = False,
    stock: bool = True,
) -> Any:
    """With `drop`, validating returns the clean rows. Without `stock`, plain fences are our checks too."""
    if backend not in _LIBRARIES:
        raise ConfigError(f"The backend is 'pandas' or 'polars', not {backend!r}.")
    library = _LIBRARIES[backend]
    on_columns: dict[str, list[Check]] = {}
    on_frame = []
    for packed in pack(engine):
        if stock and backend == "pandas" and not drop and (found := stock_check(packed)):
            on_columns.setdefault(found[0], []).append(found[1])
        else:
            on_frame.append(RuleCheck([packed], drop))
    columns = {column: library.Column(checks=checks, nullable=True) for column, checks in on_columns.items()}
    return library.DataFrameSchema(columns, checks=on_frame, name=name)


def outlier_rules(rules: RulesLike, baseline: BaselineLike = None, drop: bool = False) -> Check:
    """One check with every rule of a file, a mapping or `oc.load(...)`, for a schema's `checks`."""
    return RuleCheck(pack(engine_for(rules, baseline)), drop)


def outliers(method: str = "auto", *, name: str | None = None, drop: bool = False, **settings: Any) -> Check:
    """One rule, with the settings of a rules file as keywords. On a Column it judges that column."""
    options = {key: settings.pop(key) for key in _CHECK_OPTIONS if key in settings}
    if not options.get("raise_warning"):
        options.pop("raise_warning", None)  # Field passes its default, which must not undo action="warn"
    columns = settings.get("column", settings.get("columns"))
    if columns is None:
        return RuleCheck([pack_inline(OWN_COLUMN, method, settings)], drop, name, **options)
    name = name or (", ".join(map(str, columns)) if isinstance(columns, list | tuple) else str(columns))
    return RuleCheck([pack_inline(name, method, settings)], drop, **options)


def add_rules(
    schema: _Schema, rules: RulesLike, baseline: BaselineLike = None, drop: bool = False
) -> _Schema:
    """A copy of a DataFrameSchema, or a subclass of a DataFrameModel, that also has these rules."""
    target: Any = schema
    check = outlier_rules(rules, baseline, drop)
    if isinstance(target, type):

        def build_schema_(cls: Any, **options: Any) -> Any:
            return _with_check(super(model, cls).build_schema_(**options), check)

        members = {"build_schema_": classmethod(build_schema_), "__doc__": target.__doc__}
        model: Any = type(target.__name__, (target,), {**members, "__module__": target.__module__})
        return model
    return _with_check(target, check)


def _with_check(schema: Any, check: Check) -> Any:
    schema = copy.deepcopy(schema)
    schema.checks = [*schema.checks, check]
    return schema


def register_checks() -> None:
    """As `Check.outliers` and `Check.outlier_rules`, which `Field` and a model's `Config` look up by name."""
    Check.REGISTERED_CUSTOM_CHECKS.update(
        {SAVED_NAME: RuleCheck, "outliers": outliers, "outlier_rules": outlier_rules}
    )
