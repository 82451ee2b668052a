"""What users stored with release 0.1.0 opens, and gives the verdicts that it gave then."""

import json
import shutil
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import outlier_checks as oc

STORED = Path(__file__).parent / "v1"
EXPECTED = json.loads((STORED / "expected.json").read_text())
FLAGGED = {row for rows in EXPECTED["flagged"].values() for row in rows}


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "v1"))


def test_a_baseline_keeps_its_verdicts_and_bounds_for_every_method():
    checks = oc.load("every_method.yaml")
    findings = checks.run("batch.csv", "baseline.json").findings
    assert {name: findings.filter(rule=name)["row"].to_list() for name in checks.rules} == EXPECTED["flagged"]
    for name, bounds in EXPECTED["bounds"].items():
        assert findings.filter(rule=name).select("lower", "upper").row(0) == pytest.approx(bounds, rel=1e-12)


def test_a_baseline_that_is_saved_again_keeps_its_verdicts():
    oc.Baseline.load("baseline.json").save("again.json")
    checks = oc.load("every_method.yaml")
    before, after = (checks.run("batch.csv", name).findings for name in ("baseline.json", "again.json"))
    assert after.equals(before)


@pytest.mark.parametrize("rules", ["orders", "keyless"])
def test_the_decisions_of_a_ledger_apply(rules):
    result, expected = oc.load(f"{rules}.yaml").run("batch.csv"), EXPECTED[rules]
    assert result.rows == expected["rows"]
    assert result.quarantined["_row"].to_list() == expected["quarantined"]
    assert result.dropped["id"].to_list() == expected["dropped ids"]
    assert result.clean["amount"][3] == expected["amount of row 3"]


def test_a_run_folder_is_explained_decided_and_released():
    run = oc.open_run("run", ledger="orders.decisions.db")
    assert dict(run.decisions.select("row", "decision").iter_rows()) == {
        3: "corrected",
        10: "rejected",
        17: "approved",
    }
    assert "5,125" in run.explain(key=1003)
    run.decide("approve", key=1025)
    released = pl.read_csv(run.release().path)
    assert released.select("id", "amount").rows() == [(1003, 51.25), (1017, 480.5), (1025, 333.0)]


def test_a_run_folder_has_its_line_in_the_history():
    table = oc.history("run", ledger="orders.decisions.db").table
    assert table.select("verdict", "rows", "flagged", "undecided").rows() == [("passed", 60, 5, 2)]
    assert oc.history("run").table["rows"].to_list() == [60]


def test_a_run_folder_is_replaced_by_a_rerun():
    oc.load("orders.yaml").run("batch.csv").write("run", report=False)
    assert json.loads(Path("run/summary.json").read_text())["rows"] == EXPECTED["orders"]["rows"]


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_a_pandera_schema_flags_the_same_rows(form):
    import pandera.pandas as pa

    import outlier_checks.pandera  # noqa: F401

    schema = getattr(pa.DataFrameSchema, f"from_{form}")(Path(f"schema.{form}"))
    with pytest.raises(pa.errors.SchemaErrors) as raised:
        schema.validate(pd.read_csv("batch.csv"), lazy=True)
    cases = raised.value.failure_cases
    assert set(cases["index"]) == FLAGGED
    assert len(cases) == sum(map(len, EXPECTED["flagged"].values()))


def test_a_gx_suite_flags_the_same_rows():
    import great_expectations as gx

    import outlier_checks.gx  # noqa: F401

    context = gx.get_context(mode="ephemeral")
    suite = gx.ExpectationSuite(**json.loads(Path("suite.json").read_text()))
    batch = context.data_sources.pandas_default.read_dataframe(pd.read_csv("batch.csv"))
    results = batch.validate(suite, result_format="COMPLETE").results
    flagged = [each.result["unexpected_index_list"] for each in results if "unexpected_count" in each.result]
    assert sorted(flagged) == sorted(EXPECTED["flagged"].values())
