import json

import pytest
import yaml
from jsonschema import Draft202012Validator

import outlier_checks as oc
from tests.support import ROOT

CONFIGS = sorted((ROOT / "configs").glob("*.yaml"))


@pytest.fixture(scope="module")
def validator():
    Draft202012Validator.check_schema(schema := json.loads(json.dumps(oc.json_schema())))
    return Draft202012Validator(schema)


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.name)
def test_shipped_rules_are_valid_as_typed_and_as_written_back(validator, path):
    validator.validate(json.loads(json.dumps(yaml.safe_load(path.read_bytes()), default=str)))
    config = oc.load(path).config
    validator.validate(config.as_mapping())
    assert oc.load(config.as_mapping()).rules == config.rules


@pytest.mark.parametrize(
    "rule",
    [
        "irq",
        {"method": "iqr", "min": 0},
        {"method": "iqr", "threshold": -1},
        {"treshold": 2},
        {"action": "keep"},
        {"method": "knn", "votes": 2},
        {"window": {"size": 5}},
    ],
)
def test_editors_see_what_loading_would_refuse(validator, rule):
    assert not validator.is_valid({"rules": {"x": rule}})
    with pytest.raises(oc.ConfigError):
        oc.load({"rules": {"x": rule}})
