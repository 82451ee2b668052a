import json

import great_expectations as gx
import great_expectations.expectations as gxe
import numpy as np
import pandas as pd
import pytest
from great_expectations.expectations.registry import get_expectation_impl

import outlier_checks as oc
from outlier_checks.gx import add_rules
from tests.integrations.helpers import (
    checkpoint,
    exception_of,
    frame_definition,
    gx_findings,
    new_context,
    orders,
    result_of,
    run_findings,
    validate,
)
from tests.support import shared_path


def rules(action="quarantine", **settings):
    weight = {"method": "iqr", "action": action}
    return oc.load({**settings, "rules": {"amount": {"method": "iqr", "by": "shop"}, "weight": weight}})


@pytest.mark.parametrize(
    ("table", "column"), [("diamonds", "price"), ("diamonds", "depth"), ("flights", "air_time")]
)
@pytest.mark.parametrize("threshold", [1.5, 3])
def test_iqr_agrees_with_the_outlier_expectation_of_gx(table, column, threshold):
    if not hasattr(gxe, "ExpectColumnValuesToNotBeOutliers"):
        pytest.skip("this version of GX has no outlier expectation")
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
    amount, weight, *_ = validate(rules().to_gx(), orders().drop(columns="shop")).results
    assert not amount.success
    assert "Rule 'amount' cannot run. The data has no column 'shop'" in exception_of(amount)
    assert weight.result["unexpected_index_list"] == [7]


def test_awkward_values_can_be_stored(tmp_path):
    times = pd.Series(pd.date_range("2026-01-01", periods=50, freq="h", tz="Asia/Seoul"))
    times[3] += pd.Timedelta(days=900)
    data = pd.DataFrame({"at": times, "took": times - times[0], "x": [np.inf] + [1.0] * 49})
    checks = oc.load({"rules": {"at": "iqr", "took": "iqr", "x": "iqr"}})
    nightly = checkpoint(new_context(tmp_path), [checks.to_gx()], [])
    [result] = nightly.run({"dataframe": data}).run_results.values()
    assert gx_findings(result) == run_findings(checks, data)


def test_only_the_guard_takes_the_place_of_a_built_in_expectation():
    assert get_expectation_impl("expect_column_values_to_be_between") is gxe.ExpectColumnValuesToBeBetween
    assert not validate(gxe.ExpectTableColumnsToMatchSet(column_set=["id"]), orders()).success
    assert validate(gxe.ExpectTableColumnsToMatchSet(column_set=list(orders())), orders()).success


@pytest.mark.parametrize(("stock", "length"), [(True, 1), (False, 3)])
def test_stock_gives_the_expectation_of_gx_and_nothing_else(stock, length):
    suite = oc.load({"rules": {"weight": {"method": "range", "max": 10}}}).to_gx(stock=stock)
    assert len(suite.expectations) == length
    assert (type(suite.expectations[0]) is gxe.ExpectColumnValuesToBeBetween) == stock
    result = validate(suite.expectations[0], orders()).result
    assert (result["unexpected_index_list"], "details" in result) == ([7], not stock)


def test_a_declared_missing_value_holds_for_a_rule_that_runs_alone():
    limits = {"method": "range", "column": "x", "min": 0}
    checks = oc.load({"rules": {"first": limits | {"missing": [-999]}, "second": limits}})
    second = checks.to_gx(stock=True).expectations[1]
    assert validate(second, pd.DataFrame({"x": [1, -999, -1]})).result["unexpected_index_list"] == [2]


def test_a_batch_that_is_validated_again_is_run_again():
    data, suite = orders(), rules().to_gx()
    batch = frame_definition(new_context()).get_batch({"dataframe": data})
    assert not batch.validate(suite).success
    data.loc[3, "amount"], data.loc[7, "weight"] = 100, 5
    assert batch.validate(suite).success


@pytest.mark.parametrize(("mostly", "passes"), [(0.5, True), (0.6, False)])
def test_mostly_is_a_share_of_the_judged_rows(mostly, passes):
    data = pd.DataFrame({"kind": ["a"] * 5 + ["b"] * 95, "x": [900, 900, 1, 1, None] + [1] * 95})
    checks = oc.load({"rules": {"x": {"method": "range", "max": 100, "where": "kind = 'a'"}}})
    expectation = checks.to_gx().expectations[0]
    expectation.mostly = mostly
    result = validate(expectation, data)
    counts = [result.result[name] for name in ("element_count", "missing_count", "unexpected_percent")]
    assert (result.success, counts) == (passes, [5, 1, 50])


def test_excluded_values_are_left_out_as_gx_leaves_them_out():
    form = {"result_format": "COMPLETE", "unexpected_index_column_names": ["id"]}
    form["exclude_unexpected_values"] = True
    own = validate(gxe.ExpectColumnValuesToBeBetween(column="weight", max_value=10), orders(), form).result
    ours = result_of(validate(rules().to_gx(), orders(), form), "weight").result
    assert ours["unexpected_index_list"] == own["unexpected_index_list"]
    assert "60" not in json.dumps(ours)


@pytest.mark.parametrize("options", [{}, {"gate": True}, {"stock": True}])
@pytest.mark.parametrize("saved", [False, True])
def test_add_rules_replaces_rules_of_the_same_name(options, saved):
    context, suite = new_context(), gx.ExpectationSuite("mine", [gxe.ExpectColumnToExist(column="id")])
    suite = context.suites.add(suite) if saved else suite
    old = orders().iloc[8:]
    new = old.assign(weight=old["weight"] + 1000)
    both, weight = rules(), oc.load({"rules": {"weight": "iqr"}})
    add_rules(suite, both, both.fit(old), **options)
    for _ in range(2):
        add_rules(suite, weight, weight.fit(new), **options)
    suite = context.suites.get("mine") if saved else suite
    assert sorted(filter(None, ((each.meta or {}).get("rule") for each in suite.expectations))) == [
        "amount",
        "weight",
    ]
    assert validate(suite, new).success
    assert not validate(suite, old).success
    moved = validate(suite, new.replace({"north": "south"}))
    assert result_of(moved, "amount").result["unexpected_count"] == 196
