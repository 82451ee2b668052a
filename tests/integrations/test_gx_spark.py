import sys

import great_expectations as gx
import pandas as pd
import pytest

import outlier_checks as oc
from outlier_checks.gx import WriteRunFolder
from tests.integrations.helpers import exception_of, gx_findings, new_context, orders, run_findings
from tests.support import require_spark

SETTINGS = {
    "spark.master": "local[2]",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": "2",
}


@pytest.fixture
def spark(monkeypatch, tmp_path):
    require_spark()
    from pyspark.sql import SparkSession

    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    session = SparkSession.builder.config(map=SETTINGS).getOrCreate()
    yield session
    session.stop()


def test_rules_and_batch_checks_run_on_spark_and_a_window_is_refused_by_name(spark, tmp_path):
    history = orders().rename(columns={"weight": "net.weight"})
    data = history.copy()
    data.loc[[20, 21], "shop"], data.loc[[20, 21], "amount"] = ["new", None], 9000
    data.loc[30, "net.weight"] = float("nan")
    rules = {
        "amount": {"method": "iqr", "by": "shop"},
        "net.weight": "iqr",
        "size": {"method": "knn", "columns": ["amount", "net.weight"]},
    }
    checks = oc.load({"key": "id", "rules": rules})
    baseline = checks.fit(history)
    rows = [(i, None if pd.isna(s) else s, a, w) for i, s, a, w in data.itertuples(index=False)]
    frame = spark.createDataFrame(rows, "id long, shop string, amount double, `net.weight` double")
    context = new_context()
    asset = context.data_sources.add_spark("spark").add_dataframe_asset("orders")
    whole, suite = (
        asset.add_batch_definition_whole_dataframe("all"),
        context.suites.add(checks.to_gx(baseline)),
    )
    definition = context.validation_definitions.add(
        gx.ValidationDefinition(name="all", data=whole, suite=suite)
    )
    action = WriteRunFolder(folder=tmp_path / "run", report=False)
    nightly = gx.Checkpoint(
        name="nightly", validation_definitions=[definition], actions=[action], result_format="COMPLETE"
    )

    [result] = context.checkpoints.add(nightly).run({"dataframe": frame}).run_results.values()
    quarantined = pd.read_parquet(tmp_path / "run/quarantine.parquet")["id"]
    assert sorted(quarantined) == checks.run(data, baseline).quarantined["id"].to_list()
    assert gx_findings(result, lambda each: each["key"]["id"] - 1000) == run_findings(checks, data, baseline)
    assert result.results[1].result["missing_count"] == 1

    twice = whole.get_batch({"dataframe": frame.union(frame)}).validate(checks.to_gx(baseline, gate=True))
    assert not twice.success
    assert [each["check"] for each in twice.results[0].result["details"]["incidents"]] == ["duplicates"]

    window = oc.load({"rules": {"amount": {"method": "mad", "window": {"order": "id", "size": 5}}}})
    refused = whole.get_batch({"dataframe": frame}).validate(window.to_gx())
    assert not refused.success
    assert "Rule 'amount' cannot run." in exception_of(refused.results[0])
