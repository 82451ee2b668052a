"""The JSON Schema of a rules file, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from outlier_checks.common.value_types import as_written
from outlier_checks.config.config import FileSettings
from outlier_checks.config.rule import RuleSettings
from outlier_checks.methods import METHODS


class _AsWritten(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def encode_default(self, dft: Any) -> Any:
        return super().encode_default(as_written(dft))


def json_schema() -> dict[str, Any]:
    top, shared = (
        each.model_json_schema(schema_generator=_AsWritten) for each in (FileSettings, RuleSettings)
    )
    definitions = top.pop("$defs", {}) | shared.pop("$defs", {})
    column = {"type": ["string", "number"], "description": "The judged column. By default the rule's name."}
    common = {"column": column, **shared["properties"]}
    definitions |= {f"setting-{key}": schema for key, schema in common.items()}

    variants, every_key = [], dict.fromkeys(common, True)
    for name, method in METHODS.items():
        own = method.model_json_schema(schema_generator=_AsWritten)
        definitions |= own.pop("$defs", {})
        every_key |= dict.fromkeys(own["properties"], True)
        allowed = [key for key in common if key not in method.refused_settings]
        own["properties"] |= dict.fromkeys(allowed, True)
        variants.append(
            {"if": {"properties": {"method": {"const": name}}, "required": ["method"]}, "then": own}
        )

    method_name = {"enum": list(METHODS), "description": "How to judge the values. By default auto."}
    references = {key: {"$ref": f"#/$defs/setting-{key}"} for key in common}
    definitions["rule"] = {
        "type": "object",
        "properties": {**every_key, **references, "method": method_name},
        "additionalProperties": False,
        "allOf": variants,
    }
    rule = {"$ref": "#/$defs/rule"}
    top["properties"] |= {
        "defaults": {**rule, "description": "Settings for every rule that can take them."},
        "rules": {
            "description": "A method's name, or settings, for each rule.",
            "type": "object",
            "minProperties": 1,
            "additionalProperties": {"anyOf": [method_name, {"type": "null"}, rule]},
        },
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **top,
        "title": "outlier-checks rules",
        "description": "Outlier rules for one table.",
        "required": ["rules"],
        "$defs": definitions,
    }
