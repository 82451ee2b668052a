from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import outlier_checks as oc
from outlier_checks.methods import METHODS
from tests.spark.comparing import assert_same_findings, assert_same_statistics, in_order, to_spark

FENCES = [name for name, method in METHODS.items() if method.has_bounds and method.is_fitted]
MODELS = [name for name, method in METHODS.items() if method.evaluator == "model"]


def fit_with_limits(checks, data, **limits):
    from outlier_checks.spark import fit
    from outlier_checks.spark.fit_values import GroupLimits

    return fit(checks.config, data, limits=GroupLimits(**limits))


def table(rows):
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "shop": random.choice(["a", "b", "c"], rows, p=[0.8, 0.199, 0.001]),
            "smooth": random.lognormal(3, 1, rows),
            "tied": random.poisson(1, rows),
            "constant": np.full(rows, 0.1),
            "dirty": np.where(random.random(rows) < 0.1, -999, random.normal(50, 5, rows)),
            "cents": random.normal(50, 5, rows) * np.where(random.random(rows) < 0.1, 100, 1),
        }
    )


def test_every_fence_is_exact_when_groups_are_too_large_for_one_executor(spark):
    rules = {
        name: {"method": name, "columns": ["smooth", "tied", "constant"], "by": "shop"} for name in FENCES
    }
    rules["auto"]["columns"] += ["dirty", "cents"]
    checks, frame = (
        oc.load({"rules": rules | {"smooth": {"method": "iqr", "transform": "log"}}}),
        table(20_000),
    )
    baseline = fit_with_limits(checks, to_spark(spark, frame, 2), gathered=10_000)
    assert_same_statistics(baseline, checks.fit(frame))
    assert baseline.fits["iqr"].columns["smooth"].groups["q3"][0] == np.quantile(frame["smooth"], 0.75)
    assert baseline.fits["auto"].columns["dirty"].groups["low"][0] > 0
    assert baseline.fits["auto"].columns["cents"].groups["high"][0] < 100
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


def test_the_sample_of_a_large_group_does_not_depend_on_the_partitioning(spark):
    checks = oc.load({"rules": {"size": {"method": "knn", "columns": ["smooth", "tied"]}}})
    one, other = (
        fit_with_limits(checks, to_spark(spark, table(5_000), partitions), gathered=2_000)
        for partitions in (1, 3)
    )
    assert replace(one, batches=None) == replace(other, batches=None)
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


def test_a_fence_that_needs_the_whole_sample_is_refused_past_its_limit(spark):
    with pytest.raises(oc.DataError, match="Rule 'id': esd needs all its values on one executor"):
        fit_with_limits(oc.load({"rules": {"id": "esd"}}), spark.range(100), sorted=99)


def fares(rows, seed):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "cab": random.choice(["green", "yellow", "rare"], rows, p=[0.3, 0.699, 0.001]),
            "payment": random.choice(["cash", "credit card", None], rows).tolist(),
            "rider": [f"rider {number}" for number in range(rows)],
            "fare": random.gamma(4, 3, rows).round(2),
            "tip": random.gamma(1, 2, rows).round(2),
        }
    ).with_columns(total=(pl.col("fare") + pl.col("tip")).round(2))


def test_relations_and_categories_find_what_they_find_locally(spark):
    rules = {
        "total": {"method": "relation", "by": "cab"},
        "words": {"method": "category", "columns": ["payment", "rider"], "by": "cab"},
    }
    checks, history, batch = oc.load({"key": "id", "rules": rules}), fares(25_000, 0), fares(600, 1)
    batch[5, "total"], batch[7, "payment"] = 99.0, "credit crad"
    baseline, local = checks.fit(to_spark(spark, history, 2)), checks.fit(history)
    assert baseline.fits["words"] == local.fits["words"]
    assert baseline.fits["total"].state["inputs"] == ["fare", "tip"]
    assert baseline.fits["total"].group_labels().equals(local.fits["total"].group_labels())

    data, baseline = in_order(spark, batch), oc.Baseline.from_json(baseline.to_json())
    result = checks.run(data, baseline)
    assert [row["id"] for row in result.quarantined.collect()] == [5, 7]
    assert_same_findings(result, checks.run(batch, baseline), batch)
    assert_same_findings(checks.run(data), checks.run(batch), batch)
