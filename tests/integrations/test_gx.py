import json

import great_expectations as gx
import great_expectations.expectations as gxe
import numpy as np
import pandas as pd
import pytest

import outlier_checks as oc
from outlier_checks.engine.engine import Engine
from outlier_checks.gx import WriteRunFolder, add_rules
from tests.integrations.helpers import (
    exception_of,
    frame_definition,
    gx_findings,
    new_context,
    orders,
    run_findings,
    validate,
)
from tests.support import command, shared_path


def rules(action="quarantine", **settings):
    weight = {"method": "iqr", "action": action}
    return oc.load({**settings, "rules": {"amount": {"method": "iqr", "by": "shop"}, "weight": weight}})


def checkpoint(context, suites, actions):
    data = frame_definition(context)
    definitions = [
        context.validation_definitions.add(
            gx.ValidationDefinition(name=s.name, data=data, suite=context.suites.add(s))
        )
        for s in suites
    ]
    return context.checkpoints.add(
        gx.Checkpoint(name="nightly", validation_definitions=definitions, actions=actions)
    )


@pytest.mark.parametrize(
    ("table", "column"), [("diamonds", "price"), ("diamonds", "depth"), ("flights", "air_time")]
)
@pytest.mark.parametrize("threshold", [1.5, 3])
def test_iqr_agrees_with_the_outlier_expectation_of_gx(table, column, threshold):
    data = pd.read_parquet(shared_path(f"tables/{table}.parquet"), columns=[column])
    theirs = validate(gxe.ExpectColumnValuesToNotBeOutliers(column=column, multiplier=threshold), data).result
    suite = oc.load({"rules": {column: {"method": "iqr", "threshold": threshold}}}).to_gx()
    ours = validate(suite, data).results[0].result
    for name in ("unexpected_index_list", "unexpected_count", "missing_count", "unexpected_percent"):
        assert ours[name] == theirs[name]


def test_results_have_the_usual_shape_and_positions_on_a_repeated_index():
    data = orders().set_index(pd.Index(["a", "b"] * 200))
    result = validate(rules().to_gx(), data).results[1].result
    assert (result["unexpected_list"], result["unexpected_index_list"]) == ([60], ["b"])
    assert [finding["row"] for finding in result["details"]["findings"]] == [7]


def test_result_formats_are_honoured():
    suite, data = oc.load({"rules": {"weight": {"method": "range", "max": 5}}}).to_gx(), orders()
    assert validate(suite, data, "BOOLEAN_ONLY").results[0].result == {}
    summary = validate(suite, data, "SUMMARY").results[0].result
    assert (summary["unexpected_count"], len(summary["details"]["findings"])) == (
        (data["weight"] > 5).sum(),
        20,
    )
    named = validate(suite, data, {"result_format": "COMPLETE", "unexpected_index_column_names": ["id"]})
    assert named.results[0].result["unexpected_index_list"] == data.query("weight > 5")[
        ["id", "weight"]
    ].to_dict("records")
    private = validate(suite, data, {"result_format": "SUMMARY", "exclude_unexpected_values": True})
    assert "60" not in json.dumps(private.results[0].result["details"])


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    ("action", "severity"), [("warn", "warning"), ("quarantine", "critical"), ("clip", "critical")]
)
def test_actions_map_to_severity(action, severity, frozen):
    checks = oc.load({"rules": {"weight": {"method": "iqr", "action": action}}})
    result = validate(checks.to_gx(checks.fit(orders()) if frozen else None), orders())
    assert result.get_max_severity_failure() == severity


@pytest.mark.parametrize("action", ["quarantine", "drop", "warn", "clip", "fail"])
@pytest.mark.parametrize("max_removed", [0, 1, "0.5%"])
def test_with_the_gate_a_suite_passes_when_a_run_does(action, max_removed):
    checks = rules(action, max_removed=max_removed)
    result = validate(checks.to_gx(gate=True), orders())
    assert result.success == checks.run(orders()).passed
    assert gx_findings(result) == run_findings(checks, orders())


def test_a_rule_that_cannot_run_fails_by_name_and_the_others_run():
    amount, weight, _ = validate(rules().to_gx(), orders().drop(columns="shop")).results
    assert not amount.success
    assert "Rule 'amount' cannot run. The data has no column 'shop'" in exception_of(amount)
    assert weight.result["unexpected_index_list"] == [7]


@pytest.mark.parametrize("gate", [False, True])
def test_many_rules_prepare_the_frame_once(monkeypatch, gate):
    checks, calls, prepare = rules(), [], Engine.prepare
    suite = checks.to_gx(checks.fit(orders()), gate=gate)
    monkeypatch.setattr(Engine, "prepare", lambda *given: calls.append(1) or prepare(*given))
    assert len(gx_findings(validate(suite, orders()))) == 2
    assert len(calls) == 1


def test_the_stock_expectations_are_unchanged_for_everyone_else():
    own = [
        gxe.ExpectColumnValuesToBeBetween(column="weight", max_value=10),
        gxe.ExpectTableColumnsToMatchSet(column_set=["id"]),
    ]
    new_context()
    suite = add_rules(gx.ExpectationSuite("mine", own), rules())
    between, *others = validate(suite, orders()).results
    assert (between.result["unexpected_list"], "details" in between.result) == ([60], False)
    assert [each.expectation_config.description is not None for each in others if each.success] == [
        True
    ]  # the guard


def test_an_edited_stock_expectation_means_what_it_says():
    suite = oc.load({"rules": {"weight": {"method": "range", "max": 10}}}).to_gx()
    assert not validate(suite, orders()).success
    suite.expectations[0].max_value = 100
    assert validate(suite, orders()).success


def test_awkward_values_can_be_stored(tmp_path):
    times = pd.Series(pd.date_range("2026-01-01", periods=50, freq="h", tz="Asia/Seoul"))
    times[3] += pd.Timedelta(days=900)
    data = pd.DataFrame({"at": times, "took": times - times[0], "x": [np.inf] + [1.0] * 49})
    checks = oc.load({"rules": {"at": "iqr", "took": "iqr", "x": "iqr"}})
    nightly = checkpoint(new_context(tmp_path), [checks.to_gx()], [])
    [result] = nightly.run({"dataframe": data}).run_results.values()
    assert gx_findings(result) == run_findings(checks, data)


def test_the_action_writes_the_run_folder_for_each_batch(tmp_path):
    checks = rules("clip", key="id")
    baseline = checks.fit(orders())
    checkpoint(new_context(tmp_path), [checks.to_gx(baseline)], [WriteRunFolder(folder=tmp_path / "run")])
    nightly = new_context(tmp_path).checkpoints.get("nightly")
    for data in (orders(), orders(300, seed=1)):
        assert not nightly.run({"dataframe": data}).success
        expected = checks.run(data, baseline)
        assert pd.read_parquet(tmp_path / "run/clean.parquet").equals(expected.clean.reset_index(drop=True))
        assert pd.read_parquet(tmp_path / "run/quarantine.parquet")["id"].to_list() == [1003]
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert (summary["rows"], summary["baseline"]["sha256"]) == (expected.rows, baseline.digest)
    assert (tmp_path / "run/report.html").exists()


def test_the_action_asks_which_of_several_validations_to_write(tmp_path):
    def run(**choice):
        context = new_context()
        suites = [rules().to_gx(name="first"), rules("warn").to_gx(name="second")]
        action = WriteRunFolder(folder=tmp_path, report=False, **choice)
        checkpoint(context, suites, [action]).run({"dataframe": orders()})

    with pytest.raises(oc.ConfigError, match=r"first, second\. Name one with validation="):
        run()
    run(validation="second")
    assert json.loads((tmp_path / "summary.json").read_text())["rows"]["quarantined"] == 1


def test_the_action_applies_review_decisions_and_the_expectations_do_not(tmp_path):
    (tmp_path / "orders.yaml").write_text("key: id\nrules: {weight: iqr}")
    suite = oc.load(tmp_path / "orders.yaml").to_gx()
    nightly = checkpoint(new_context(), [suite], [WriteRunFolder(folder=tmp_path / "run", report=False)])
    nightly.run({"dataframe": orders()})
    assert command("decide", tmp_path / "run", "--row", 7, "--approve", "--by", "tester").returncode == 0
    assert not nightly.run({"dataframe": orders()}).success
    assert len(pd.read_parquet(tmp_path / "run/clean.parquet")) == 400


@pytest.mark.parametrize(
    ("stock", "types"),
    [
        (True, ["expect_column_values_to_be_between"]),
        (False, ["expect_rows_to_pass_outlier_rule", "expect_table_columns_to_match_set"]),
    ],
)
def test_a_plain_fence_is_stock_unless_asked_otherwise_and_runs_alone(stock, types):
    suite = oc.load({"rules": {"weight": {"method": "range", "max": 10}}}).to_gx(stock=stock)
    assert [each.expectation_type for each in suite.expectations] == types
    assert validate(suite.expectations[0], orders()).result["unexpected_index_list"] == [7]
