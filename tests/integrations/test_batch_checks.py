"""Batch checks give the verdict of `run` through pandera and GX, also after a save and reload."""

import functools
import json
import warnings

import great_expectations as gx
import numpy as np
import pandas as pd
import pandera.pandas as pa
import pytest
from pandera.errors import SchemaErrors, SchemaWarning

import outlier_checks as oc
from outlier_checks.pandera import outliers
from tests.integrations.helpers import both_backends, exception_of, validate, validate_on_sqlite


def sales(day, rows=300):
    random = np.random.default_rng(day)
    return pd.DataFrame(
        {
            "id": day * 1000 + np.arange(rows),
            "at": pd.Timestamp("2026-01-01") + pd.Timedelta(days=day),
            "shop": np.resize(list("abcdef"), rows),
            "amount": random.uniform(40, 60, rows).round(2),
        }
    )


@functools.cache
def fitted(action="warn", **checks):
    batches = {"time": "at", "segments": "shop", "checks": checks}
    rules = oc.load(
        {"key": "id", "batches": batches, "rules": {"amount": {"method": "iqr", "action": action}}}
    )
    return rules, rules.fit(pd.concat(map(sales, range(40))))


TODAY = sales(40)
ONE_SHOP_IN_CENTS = TODAY.assign(amount=TODAY["amount"] * np.where(TODAY["shop"] == "a", 100, 1))
BATCHES = {
    None: TODAY,
    "rows": TODAY.head(0),
    "duplicates": pd.concat([TODAY.head(150)] * 2, ignore_index=True),
    "missing": TODAY.assign(amount=TODAY["amount"].where(TODAY["id"] % 5 == 0)),
    "constant": TODAY.assign(amount=50.0),
    "level": TODAY.assign(amount=TODAY["amount"] * 100),
    "silent": TODAY.replace({"a": "b"}),
    "segment": ONE_SHOP_IN_CENTS,
}


def pandera_failures(schema, data):
    try:
        with warnings.catch_warnings(action="ignore"):
            type(schema).from_yaml(schema.to_yaml()).validate(data, lazy=True)
    except SchemaErrors as errors:
        return sorted(errors.failure_cases["failure_case"].to_list())
    return []


def on_whole_batch(validation):
    assert not any(map(exception_of, validation.results))
    return next(each for each in validation.results if "incidents" in each.result.get("details", {}))


@pytest.mark.parametrize("check", BATCHES)
def test_every_tool_fails_for_the_incidents_of_run(check, tmp_path):
    (checks, baseline), data = fitted(), BATCHES[check]
    incidents = checks.run(data, baseline).incidents
    assert check in incidents["check"].to_list() if check else incidents.empty
    reasons = sorted(incidents["reason"])
    for backend, frame in both_backends(data).items():
        assert pandera_failures(checks.to_pandera(baseline, backend), frame) == reasons
    assert pandera_failures(checks.to_pandera(baseline, stock=True), data) == reasons
    for gate in (False, True):
        saved = json.dumps(checks.to_gx(baseline, gate=gate).to_json_dict())
        suite = gx.ExpectationSuite(**json.loads(saved))
        for validation in (validate(suite, data), validate_on_sqlite(suite, data, tmp_path)):
            result = on_whole_batch(validation)
            assert result.success == (check is None)
            assert sorted(each["reason"] for each in result.result["details"]["incidents"]) == reasons


def test_an_incident_that_only_warns(caplog):
    (checks, baseline), data = fitted(duplicates="warn"), BATCHES["duplicates"]
    with pytest.warns(SchemaWarning, match="Batch check 'duplicates'"):
        checks.to_pandera(baseline).validate(data)
    assert validate(checks.to_gx(baseline), data).success
    assert "Batch check 'duplicates'" in caplog.text


@pytest.mark.filterwarnings("ignore::pandera.errors.SchemaWarning")
def test_a_quarantined_segment_is_treated_like_quarantined_rows():
    (checks, baseline), data = fitted(segment="quarantine"), ONE_SHOP_IN_CENTS
    clean = checks.to_pandera(baseline, drop=True).validate(data)
    assert clean.equals(data[data["shop"] != "a"])
    assert len(pandera_failures(checks.to_pandera(baseline), data)) == 50
    assert validate(checks.to_gx(baseline, gate=True), data).success
    assert not on_whole_batch(validate(checks.to_gx(baseline), data)).success


def test_a_saved_schema_follows_the_history_of_runs(tmp_path, monkeypatch):
    """The feed doubles in 20 days, which only the recent runs show."""
    monkeypatch.chdir(tmp_path)
    checks = oc.load({"batches": {"time": "at", "history": "runs"}, "rules": {"amount": "iqr"}})
    baseline = checks.fit(pd.concat(map(sales, range(20))))
    schema, grown = checks.to_pandera(baseline), sales(40, 600)
    assert pandera_failures(schema, grown)
    for day in range(20, 40):
        checks.run(sales(day, round(300 * 2 ** ((day - 20) / 20))), baseline).write(
            f"runs/{day}", report=False
        )
    assert checks.run(grown, baseline).passed
    monkeypatch.chdir("runs")
    assert not pandera_failures(schema, grown)


def test_an_empty_batch_fails_with_no_settings_but_passes_an_inline_rule():
    checks, empty = oc.load({"rules": {"amount": "iqr"}}), TODAY.head(0)
    assert pandera_failures(checks.to_pandera(), empty)
    assert not validate(checks.to_gx(), empty).success
    assert not pandera_failures(pa.DataFrameSchema(checks=outliers("iqr", column="amount")), empty)


def test_a_missing_time_column_stops_the_batch_checks_only():
    (checks, baseline), data = fitted(), TODAY.drop(columns="at")
    [failure] = pandera_failures(checks.to_pandera(baseline), data)
    assert failure.startswith("The batch checks cannot run. The data has no column 'at'")
    rule, batch, _ = validate(checks.to_gx(baseline), data).results
    assert (rule.success, exception_of(batch)) == (True, failure)
