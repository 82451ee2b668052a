"""Everything that the adapter needs from GX beyond its public API.

If a release drops one of these names, an override of ours would never be called and rules could pass without
running. So importing this module fails instead.
"""

from typing import TYPE_CHECKING, Any

from outlier_checks.integrations.private_names import private_name

_EXPECTATION = "great_expectations.expectations.expectation"
_REGISTRY = "great_expectations.expectations.registry"

if TYPE_CHECKING:
    from great_expectations.compatibility import pydantic as pydantic
else:
    pydantic = private_name("great_expectations.compatibility.pydantic")
sa = private_name("great_expectations.compatibility.sqlalchemy:sqlalchemy")
format_map_output = private_name(f"{_EXPECTATION}:_format_map_output")
_parse_result_format = private_name(
    "great_expectations.expectations.expectation_configuration:parse_result_format"
)
_get_result_format = private_name(f"{_EXPECTATION}:Expectation._get_result_format")
_REGISTRIES = [private_name(f"{_REGISTRY}:_registered_{kind}") for kind in ("expectations", "renderers")]
private_name("great_expectations.core.batch_manager:BatchManager.batch_data_cache")

# Methods that the adapter overrides.
for _method in (
    "_validate",
    "get_validation_dependencies",
    "_prescriptive_renderer",
    "_prescriptive_template",
    "_diagnostic_unexpected_statement_renderer",
    "_diagnostic_unexpected_table_renderer",
):
    private_name(f"{_EXPECTATION}:Expectation.{_method}")


def result_format(expectation: Any, runtime_configuration: Any) -> dict[str, Any]:
    """The result format in force, with every default filled in."""
    return _parse_result_format(_get_result_format(expectation, runtime_configuration))


def unregister(expectation: Any) -> None:
    """Makes room for a subclass of the same name. GX would log a warning for it and for each renderer."""
    for registry in _REGISTRIES:
        registry.pop(expectation.expectation_type, None)


def loaded_batch(execution_engine: Any, batch_id: str | None) -> Any:
    """The data of the batch that the engine loaded last under this id."""
    batches = execution_engine.batch_manager
    return batches.batch_data_cache[batch_id] if batch_id else batches.active_batch_data
