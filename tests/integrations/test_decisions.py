"""pandera and GX apply the ledger as `run` does, also after a save and reload."""

import json
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import great_expectations as gx
import pandas as pd
import pytest
from pandera.errors import SchemaWarning

import outlier_checks as oc
from outlier_checks.gx import WriteRunFolder
from tests.integrations.helpers import (
    both_backends,
    checkpoint,
    exception_of,
    in_new_process,
    new_context,
    orders,
    pandera_findings,
    validate,
    validate_on_sqlite,
)
from tests.support import command

RULES = "rules: {weight: {method: range, max: 10}}\n"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rules").mkdir()


@pytest.fixture
def data():
    rows = orders(40)
    rows.loc[[7, 8, 9, 10], "weight"] = [60, 61, 62, 63]
    return rows


def load(text=RULES):
    Path("rules/orders.yaml").write_text(text)
    return oc.load("rules/orders.yaml")


def decide(checks, data):
    """Row 10 stays undecided."""
    run = oc.open_run(checks.run(data).write("run", report=False))
    run.decide("approve", row=7)
    run.decide("reject", row=8)
    run.decide("correct", row=9, values={"weight": 6.2})


def reloaded_suite(suite):
    return gx.ExpectationSuite(**json.loads(json.dumps(suite.to_json_dict())))


def unexpected(validation):
    assert not exception_of(validation.results[0])
    return validation.results[0].result["unexpected_list"]


@pytest.mark.parametrize("key", ["", "key: id\n"])
@pytest.mark.parametrize("backend", ["pandas", "polars"])
def test_a_saved_schema_follows_later_decisions(data, backend, key):
    checks, frame = load(key + RULES), both_backends(data)[backend]
    strict, dropping = (
        type(schema).from_yaml(schema.to_yaml())
        for schema in (checks.to_pandera(backend=backend, drop=drop) for drop in (False, True))
    )
    decide(checks, data)
    assert [row for row, _, _ in pandera_findings(strict, frame)] == [8, 10]
    clean = dropping.validate(frame)
    assert clean.equals(checks.run(frame).clean)
    assert clean["weight"].to_list()[7:9] == [60, 6.2]


@pytest.mark.parametrize("key", ["", "key: id\n"])
def test_a_saved_suite_follows_later_decisions_on_pandas_and_sql(data, key):
    checks = load(key + RULES)
    suite = reloaded_suite(checks.to_gx())
    decide(checks, data)
    assert unexpected(validate(suite, data)) == unexpected(validate_on_sqlite(suite, data, ".")) == [61, 63]


def test_an_allowance_may_read_a_column_that_no_rule_does(data):
    checks = load()
    schema, suite = checks.to_pandera(), checks.to_gx()
    assert (
        command("allow", "rules/orders.yaml", "--rule", "weight", "--where", "shop = 'north'").returncode == 0
    )
    assert [row for row, _, _ in pandera_findings(schema, data)] == [8, 10]
    assert unexpected(validate(suite, data)) == unexpected(validate_on_sqlite(suite, data, ".")) == [61, 63]


def test_an_accepted_incident_passes():
    checks, data = load(), orders(40).assign(weight=float("nan"))
    schema, suite = checks.to_pandera(), checks.to_gx()
    assert not validate(suite, data).success
    oc.open_run(checks.run(data).write("run", report=False)).accept()
    assert validate(suite, data).success
    with pytest.warns(SchemaWarning, match="checked nothing"):
        schema.validate(data)


def test_a_database_ledger_is_reached_without_its_saved_password(data, postgresql_url, tmp_path, monkeypatch):
    checks = load(f"key: id\nledger: {postgresql_url}\n{RULES}")
    schema = checks.to_pandera(drop=True)
    run = oc.open_run(checks.run(data).write("run", report=False), ledger=postgresql_url)
    run.decide("approve", row=7)
    assert len(schema.validate(data)) == 37
    schema.to_yaml("schema.yaml")
    data.to_parquet("orders.parquet")
    monkeypatch.setenv("PGPASSWORD", urlsplit(postgresql_url).password)
    code = """
import pandas, pandera.pandas, outlier_checks.pandera
schema = pandera.pandas.DataFrameSchema.from_yaml("schema.yaml")
print(len(schema.validate(pandas.read_parquet("orders.parquet"))))
"""
    assert in_new_process(code, tmp_path) == 37


def test_the_run_folder_of_a_checkpoint_is_reviewed_into_the_same_ledger():
    context, suite = new_context(), load("key: id\n" + RULES).to_gx()
    nightly = checkpoint(context, [suite], [WriteRunFolder(folder="run", report=False)])
    assert not nightly.run({"dataframe": orders()}).success
    oc.open_run("run").decide("approve", row=7)
    assert nightly.run({"dataframe": orders()}).success
    assert len(pd.read_parquet("run/clean.parquet")) == 400


def test_a_ledger_that_was_never_used_need_not_be_where_the_schema_runs(data):
    schema = load().to_pandera()
    shutil.rmtree("rules")
    assert len(pandera_findings(schema, data)) == 4


def test_a_ledger_with_decisions_that_is_out_of_reach_is_an_error(data):
    checks = load()
    decide(checks, data)
    schema, suite = checks.to_pandera(), checks.to_gx()
    Path("rules").rename("moved")
    with pytest.raises(oc.ConfigError, match="ledger"):
        schema.validate(data)
    assert "ledger" in exception_of(validate(suite, data).results[0])


@pytest.mark.parametrize(
    "url",
    ["postgresql://me:hunter2@127.0.0.1/db", "postgresql://me@127.0.0.1/db?password=hunter2&sslmode=prefer"],
)
def test_saved_files_hold_no_credentials(url):
    checks = oc.load({"ledger": url, "rules": {"weight": "iqr"}})
    suite, action = checks.to_gx(gate=True), WriteRunFolder(folder="run", ledger=url)
    for text in (checks.to_pandera().to_json(), json.dumps(suite.to_json_dict()), action.json()):
        assert "postgresql://me@127.0.0.1/db" in text
        assert "hunter2" not in text
        assert "***" not in text
