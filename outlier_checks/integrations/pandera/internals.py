"""Everything that the adapter needs from pandera beyond its public API.

If a release drops one of these names, an override of ours would never be called and rules could pass without
running. So importing this module fails instead.
"""

from collections.abc import Callable, Mapping
from functools import cache, wraps
from typing import Any

import pandera.pandas
import pandera.polars

from outlier_checks.integrations.private_names import private_name

CHECK_OUTPUT_KEY = private_name("pandera.constants:CHECK_OUTPUT_KEY")
CheckResult = private_name("pandera.api.base.checks:CheckResult")
_REGISTERED_CHECKS = private_name("pandera.api.checks:Check.REGISTERED_CUSTOM_CHECKS")
_get_backend = private_name("pandera.api.base.schema:BaseSchema.get_backend.__func__")
_script_writer = private_name("pandera.io.common_io")
_to_script = private_name("pandera.io.common_io:to_script")
_flat_form = private_name("pandera.io._flat_checks")
_flatten = private_name("pandera.io._flat_checks:flatten_check_list_entry")

# Methods that the adapter overrides.
private_name("pandera.api.checks:Check.registry_name")
private_name("pandera.api.dataframe.model:DataFrameModel.build_schema_")
private_name("pandera.backends.base:BaseSchemaBackend.validate")
private_name("pandera.backends.base:BaseSchemaBackend.failure_cases_metadata")


def register_checks(checks: Mapping[str, Callable[..., Any]]) -> None:
    """As attributes of `Check`, which `Field`, a model's `Config` and `from_yaml` look up by name."""
    _REGISTERED_CHECKS.update(checks)


def save_in_list_form(check_name: str) -> None:
    """Keeps a column's check out of the flat YAML form, which pandera skips where it is not registered."""

    def flatten(entry: Any) -> tuple[str | None, Any]:
        name, value = _flatten(entry)
        return (None, None) if name == check_name else (name, value)

    _flat_form.flatten_check_list_entry = flatten


def extend_backends(mixin: type) -> None:
    """Puts `mixin` in front of whichever backend pandera picks for a pandas or Polars DataFrameSchema.

    This wraps the look-up, not the registry of backends, which `set_config` can empty.
    """

    @cache
    def extended(backend: type) -> type:
        return type(backend.__name__, (mixin, backend), {})

    def get_backend(cls: type, check_obj: Any = None, check_type: type | None = None) -> Any:
        backend: type = type(_get_backend(cls, check_obj, check_type))
        return extended(backend)()

    for schema in (pandera.pandas.DataFrameSchema, pandera.polars.DataFrameSchema):
        schema.get_backend = classmethod(get_backend)  # type: ignore[assignment]


def before_to_script(inspect: Callable[[Any], None]) -> None:
    """Calls `inspect` with each schema that is about to be written as a Python script."""

    @wraps(_to_script)
    def to_script(dataframe_schema: Any, *arguments: Any, **options: Any) -> Any:
        inspect(dataframe_schema)
        return _to_script(dataframe_schema, *arguments, **options)

    _script_writer.to_script = to_script


def extend_model_schema(change: Callable[[Any], Any], model: Callable[[], type]) -> dict[str, Any]:
    """The members that make the DataFrameModel `model()` pass its schema through `change`."""

    def build_schema_(cls: Any, **options: Any) -> Any:
        return change(super(model(), cls).build_schema_(**options))  # type: ignore[arg-type]

    return {"build_schema_": classmethod(build_schema_)}
