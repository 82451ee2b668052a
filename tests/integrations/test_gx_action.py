"""The Checkpoint action WriteRunFolder."""

import json
from pathlib import Path
from typing import Literal

import great_expectations as gx
import great_expectations.expectations as gxe
import pandas as pd
import pytest

import outlier_checks as oc
from outlier_checks.gx import WriteRunFolder, add_rules
from tests.integrations.helpers import checkpoint, new_context, orders

RULES = {"key": "id", "rules": {"amount": {"method": "iqr", "by": "shop"}, "weight": "iqr"}}
ALERTS = []


class RecordAlert(gx.checkpoint.ValidationAction):
    type: Literal["record_alert"] = "record_alert"
    name: str = "alert"

    def run(self, checkpoint_result, action_context=None):
        ALERTS.append(checkpoint_result.success)
        return {}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ALERTS.clear()


def write(**fields):
    return WriteRunFolder(**{"folder": "run", "report": False} | fields)


def summary():
    return json.loads(Path("run/summary.json").read_text())


def ids(path):
    return pd.read_parquet(path)["id"].to_list()


@pytest.mark.parametrize("stock", [False, True])
def test_a_saved_checkpoint_writes_each_batch(tmp_path, stock):
    checks = oc.load(RULES)
    baseline = checks.fit(orders())
    suite = checks.to_gx(baseline, name="nightly", stock=stock)
    checkpoint(new_context(tmp_path), [suite], [write(report=True)])
    nightly = new_context(tmp_path).checkpoints.get("nightly")
    for data in (orders(), orders(300, seed=1)):
        assert not nightly.run({"dataframe": data}).success
        expected = checks.run(data, baseline)
        assert ids("run/clean.parquet") == expected.clean["id"].to_list()
        assert ids("run/quarantine.parquet") == [1003, 1007]
    assert (summary()["rows"], summary()["baseline"]["sha256"]) == (expected.rows, baseline.digest)
    assert Path("run/report.html").exists()


def test_each_file_of_one_asset_gets_its_own_rows():
    context, definitions = new_context(), []
    Path("in").mkdir()
    orders().to_csv("in/a.csv", index=False)
    orders().eval("id = id + 5000").to_csv("in/b.csv", index=False)
    asset = context.data_sources.add_pandas_filesystem("files", base_directory="in").add_csv_asset("csv")
    for name in "ab":
        data = asset.add_batch_definition_path(name, path=f"{name}.csv")
        suite = context.suites.add(oc.load(RULES).to_gx(name=name))
        definitions.append(
            context.validation_definitions.add(gx.ValidationDefinition(name=name, data=data, suite=suite))
        )
    actions = [write(name=name, folder=name, validation=name) for name in "ab"]
    context.checkpoints.add(
        gx.Checkpoint(name="c", validation_definitions=definitions, actions=actions)
    ).run()
    assert [ids(f"{name}/quarantine.parquet") for name in "ab"] == [[1003, 1007], [6003, 6007]]


@pytest.mark.parametrize("same_suite", [False, True])
@pytest.mark.parametrize(("severity", "passes"), [("critical", False), ("warning", True)])
def test_a_critical_failure_of_the_users_own_leaves_no_clean_file(same_suite, severity, passes):
    own = gxe.ExpectColumnValuesToBeInSet(column="shop", value_set=["north"], severity=severity)
    suites = [gx.ExpectationSuite("own", [own]), *([] if same_suite else [gx.ExpectationSuite("ours")])]
    context = new_context()
    add_rules(suites[-1], RULES, gate=True)
    checkpoint(context, suites, [write()]).run({"dataframe": orders()})
    assert Path("run/clean.parquet").exists() == summary()["passed"] == passes
    assert passes or summary()["failures"] == [
        "expect_column_values_to_be_in_set on shop failed in the suite 'own'"
    ]


def test_an_error_fails_the_checkpoint_and_later_alerts_are_sent(caplog):
    Path("run").mkdir()
    Path("run/notes.txt").write_text("not ours")
    nightly = checkpoint(new_context(), [oc.load(RULES).to_gx(gate=True)], [write(), RecordAlert()])
    assert not nightly.run({"dataframe": orders()}).success
    assert ALERTS == [False]
    assert "run was not written" in caplog.text


def test_it_asks_which_of_several_validations_to_write(caplog):
    def run(**choice):
        context = new_context()
        suites = [oc.load(RULES).to_gx(name="first", gate=True)]
        suites.append(oc.load({"rules": {"weight": "iqr"}}).to_gx(name="second", gate=True))
        return checkpoint(context, suites, [write(**choice)]).run({"dataframe": orders()}).success

    assert not run()
    assert "first, second. Name one with validation=" in caplog.text
    assert run(validation="second")
    assert summary()["rows"]["quarantined"] == 1


def test_rules_that_were_added_one_by_one_make_one_run():
    context, suite = new_context(), gx.ExpectationSuite("mine")
    for name, rule in RULES["rules"].items():
        add_rules(suite, {"rules": {name: rule}})
    checkpoint(context, [suite], [write()]).run({"dataframe": orders()})
    assert ids("run/quarantine.parquet") == [1003, 1007]
