from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import outlier_checks as oc
from outlier_checks.methods import METHODS, Fence
from tests.spark.comparing import assert_same_findings, assert_same_statistics, to_spark

FENCES = [name for name, method in METHODS.items() if issubclass(method, Fence) and name != "range"]
MODELS = [name for name, method in METHODS.items() if not issubclass(method, Fence)]


def table(rows):
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "shop": random.choice(["a", "b", "c"], rows, p=[0.8, 0.199, 0.001]),
            "smooth": random.lognormal(3, 1, rows),
            "tied": random.poisson(1, rows),
            "constant": np.full(rows, 0.1),
        }
    )


def test_every_fence_is_exact_when_groups_are_too_large_for_one_executor(spark, monkeypatch):
    monkeypatch.setattr("outlier_checks.spark.groups.MOST_GATHERED", 10_000)
    rules = {
        name: {"method": name, "columns": ["smooth", "tied", "constant"], "by": "shop"} for name in FENCES
    }
    checks, frame = (
        oc.load({"rules": rules | {"smooth": {"method": "iqr", "transform": "log"}}}),
        table(20_000),
    )
    baseline = checks.fit(to_spark(spark, frame, 2))
    assert_same_statistics(baseline, checks.fit(frame))
    assert baseline.fits["iqr"].columns["smooth"].groups["q3"][0] == np.quantile(frame["smooth"], 0.75)
    assert baseline.fits["zscore"].columns["constant"].groups.row(0)[2:] == (0.1, 0)


def test_every_model_flags_what_the_local_fit_flags(spark):
    rules = {name: {"method": name, "columns": ["smooth", "other"], "action": "warn"} for name in MODELS}
    rules["mahalanobis"] |= {"by": "shop", "transform": "log"}
    checks = oc.load({"key": "id", "rules": rules})
    frame = table(400).with_columns(other=pl.col("smooth").reverse())
    baseline = checks.fit(to_spark(spark, frame))
    assert_same_findings(
        checks.run(to_spark(spark, frame, 1), baseline), checks.run(frame, checks.fit(frame)), frame
    )


def test_the_sample_of_a_large_group_does_not_depend_on_the_partitioning(spark, monkeypatch):
    monkeypatch.setattr("outlier_checks.spark.groups.MOST_GATHERED", 2_000)
    checks = oc.load({"rules": {"size": {"method": "knn", "columns": ["smooth", "tied"]}}})
    one, other = (checks.fit(to_spark(spark, table(5_000), partitions)) for partitions in (1, 3))
    assert one == other
    assert one.fits["size"].models["all rows"].rows == 5_000
    assert np.median(one.fits["size"].columns["smooth"].profile["quantiles"]) == pytest.approx(
        np.exp(3), rel=0.2
    )


def test_baselines_of_awkward_types_move_between_spark_and_local_runs(spark):
    steps = [*range(199), 5_000]
    frame = pl.DataFrame(
        {
            "id": range(200),
            "huge": [2**62 + step for step in steps],
            "single": pl.Series([step / 10 for step in steps], dtype=pl.Float32),
            "money": pl.Series([Decimal(step) / 100 for step in steps], dtype=pl.Decimal(10, 2)),
            "at": [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=step) for step in steps],
            "took": [timedelta(seconds=step) for step in steps],
        }
    ).with_columns(pl.col("at").dt.convert_time_zone("Asia/Seoul"))
    rules = {name: {"method": "iqr", "action": "clip"} for name in frame.columns[1:]}
    rules["at"]["action"] = "warn"
    rules["by_night"] = {"method": "mad", "column": "money", "by": "night"}
    checks = oc.load({"key": "id", "derive": {"night": "extract(hour from at) < 8"}, "rules": rules})
    local_baseline, data = checks.fit(frame), to_spark(spark, frame)
    local = checks.run(frame, local_baseline)
    assert len(local.findings) == 6
    assert_same_findings(checks.run(data, local_baseline), local, frame)
    spark.conf.set("spark.sql.session.timeZone", "Asia/Seoul")
    try:
        baseline = oc.Baseline.from_json(checks.fit(data).to_json())
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")
    assert checks.run(frame, baseline).findings["reason"].equals(local.findings["reason"])


def test_a_fence_that_needs_the_whole_sample_is_refused_past_its_limit(spark, monkeypatch):
    monkeypatch.setattr("outlier_checks.spark.fences.MOST_SORTED", 99)
    with pytest.raises(oc.DataError, match="Rule 'id': esd needs all its values on one executor"):
        oc.load({"rules": {"id": "esd"}}).fit(spark.range(100))
