"""Saved schemas and suites where our checks are not registered, and saved rules that are wrong."""

import json
import subprocess
import sys

import great_expectations as gx
import pandera.pandas as pa
import pytest

import outlier_checks as oc
from outlier_checks.gx import WriteRunFolder
from outlier_checks.pandera import outliers
from tests.integrations.helpers import (
    exception_of,
    frame_definition,
    in_new_process,
    new_context,
    orders,
    validate,
)

GROUPED = oc.load({"rules": {"amount": {"method": "iqr", "by": "shop"}}})
PLAIN = oc.load({"rules": {"weight": {"method": "iqr", "side": "upper"}}})

WITHOUT_PLUGIN = """
import json, sys
sys.modules["__main__"].__file__ = "program.py"  # or PySpark may end the process when GX is imported
import great_expectations as gx, pandas as pd, pandera.pandas as pa, pandera.polars as pap, sqlalchemy as sa

def error_of(work):
    try:
        work()
    except Exception as error:
        return str(error)

data, found = pd.read_parquet("orders.parquet"), {}
for name, library in (("frame", pa), ("column", pa), ("polars", pap)):
    found[name] = error_of(lambda: library.DataFrameSchema.from_yaml(name + ".yaml"))
try:
    pa.DataFrameSchema.from_yaml("plain.yaml").validate(data, lazy=True)
except pa.errors.SchemaErrors as errors:
    found["stock check"] = errors.failure_cases["index"].to_list()

context = gx.get_context(mode="file", project_root_dir=".")
for name in ("grouped", "plain"):
    [result] = context.checkpoints.get(name).run({"dataframe": data}).run_results.values()
    found[name] = result.to_json_dict()
found["action"] = error_of(lambda: context.checkpoints.get("writing"))
context.suites.get("grouped").save()

data.to_sql("orders", sa.create_engine("sqlite:///orders.db"))
table = context.data_sources.add_sqlite("db", connection_string="sqlite:///orders.db").add_table_asset("orders")
batch = table.add_batch_definition_whole_table("all").get_batch()
found["sql"] = batch.validate(context.suites.get("plain")).results[0].result["unexpected_count"]
found["registered"] = any(name.startswith("outlier_checks") for name in sys.modules)
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("saved")


@pytest.fixture(scope="module")
def without_plugin(folder):
    data = orders()
    baseline = PLAIN.fit(data)
    data.loc[[10, 11, 12], "weight"] = [float("nan"), -float("inf"), -5]
    data.to_parquet(folder / "orders.parquet")
    GROUPED.to_pandera().to_yaml(folder / "frame.yaml")
    GROUPED.to_pandera(backend="polars").to_yaml(folder / "polars.yaml")
    pa.DataFrameSchema({"weight": pa.Column(float, outliers("iqr"))}).to_yaml(folder / "column.yaml")
    PLAIN.to_pandera(baseline, stock=True).to_yaml(folder / "plain.yaml")
    context = new_context(folder)
    for name, checks, actions in (
        ("grouped", GROUPED, []),
        ("plain", PLAIN, []),
        ("writing", PLAIN, [WriteRunFolder(folder="run")]),
    ):
        suite = context.suites.add(checks.to_gx(baseline if checks is PLAIN else None, name=name, stock=True))
        definition = gx.ValidationDefinition(name=name, data=frame_definition(context), suite=suite)
        definitions = [context.validation_definitions.add(definition)]
        context.checkpoints.add(gx.Checkpoint(name=name, validation_definitions=definitions, actions=actions))
    found = in_new_process(WITHOUT_PLUGIN, folder)
    assert not found["registered"]
    return found


@pytest.mark.parametrize("name", ["frame", "column", "polars"])
def test_a_schema_does_not_load_and_names_the_import(without_plugin, name):
    assert "import outlier_checks.pandera" in without_plugin[name]


def test_a_suite_fails_and_names_the_import(without_plugin):
    assert not without_plugin["grouped"]["success"]
    assert "import outlier_checks.gx" in json.dumps(without_plugin["grouped"]["results"][0]["result"])
    assert "outlier_checks.gx" in without_plugin["action"]


def test_plain_frozen_fences_need_no_plugin(without_plugin):
    assert without_plugin["stock check"] == [7, 11]
    [result] = without_plugin["plain"]["results"]
    assert result["result"]["partial_unexpected_index_list"] == [7, 11]
    assert without_plugin["sql"] == 2


def test_a_suite_that_gx_emptied_keeps_failing(without_plugin, folder):
    result = validate(new_context(folder).suites.get("grouped"), orders().iloc[8:])
    assert not result.success
    assert "has lost the outlier rules 'amount', 'batch checks'" in exception_of(result.results[0])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('{"format_version": 2', '{"format_version": 3', "Upgrade outlier-checks"),
        ('"settings"', '"x"', "damaged"),
    ],
)
def test_a_newer_or_damaged_rule_is_refused(old, new, message):
    schema = json.loads(GROUPED.to_pandera().to_json())
    schema["checks"][0]["rules"][0] = schema["checks"][0]["rules"][0].replace(old, new)
    with pytest.raises(oc.ConfigError, match=message):
        pa.DataFrameSchema.from_json(json.dumps(schema))
    suite = GROUPED.to_gx()
    suite.expectations[0].rule = suite.expectations[0].rule.replace(old, new)
    result = validate(suite, orders().iloc[8:])
    assert not result.success
    assert message in exception_of(result.results[0])


def test_importing_the_package_changes_nothing_else():
    program = (
        "import sys; finders, main = list(sys.meta_path), dict(vars()); import outlier_checks; "
        "assert sys.meta_path == finders and '__file__' not in vars(); "
        "assert not {'pandera', 'great_expectations', 'polars'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("library", "removal"),
    [
        ("pandera", "import pandera.api.checks as m; del m.Check.registry_name"),
        ("gx", "import great_expectations.expectations.expectation as m; del m._format_map_output"),
    ],
)
def test_a_library_that_lacks_a_private_name_is_refused(library, removal, tmp_path):
    code = f"""{removal}
import json
try:
    import outlier_checks.{library}
except ImportError as error:
    print(json.dumps(str(error)))
"""
    assert "pip install --upgrade outlier-checks" in in_new_process(code, tmp_path)
