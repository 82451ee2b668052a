"""Decisions and allowances hold on Spark, and its run folders can be reviewed, in a bucket too."""

import polars as pl
import pytest

import outlier_checks as oc
from tests.spark.comparing import assert_same_findings, assert_same_statistics, in_order, to_polars

FRAME = pl.DataFrame({"id": range(100), "shop": ["a", "b"] * 50, "x": [10.0 + row % 7 for row in range(100)]})
FRAME[[3, 40, 60, 97], "x"] = [500.0, 600.0, 700.0, 800.0]
FRAME[[10, 90], "x"] = [-1.0, -2.0]
RULES = {
    "x": {"method": "iqr", "side": "upper"},
    "positive": {"column": "x", "method": "range", "min": 0, "action": "drop"},
}


@pytest.fixture
def checks(tmp_path):
    return oc.load({"key": "id", "ledger": str(tmp_path / "ledger.db"), "rules": RULES})


def test_a_run_is_reviewed_and_its_rerun_and_refit_follow_the_decisions(spark, checks, tmp_path):
    data, baseline = in_order(spark, FRAME), checks.fit(FRAME)
    review = oc.open_run(checks.run(data, baseline).write(tmp_path / "run", report=False))
    assert "x 700 is above" in review.explain(key=60)
    assert "x -2 is below" in review.explain(key=90)
    review.decide("approve", key=3, by="ann")
    review.decide("reject", key=60, by="ann")
    review.decide("correct", key=97, values={"x": 8}, by="ann")
    checks.allow("x", "shop = 'a'", max=650, by="ann")

    result = checks.run(data, baseline)
    assert result.rows == {"input": 100, "clean": 97, "quarantined": 0, "dropped": 3}
    assert to_polars(result.clean).filter(id=97)["x"].item() == 8
    assert_same_findings(result, checks.run(FRAME, baseline), FRAME)
    refitted = checks.fit(data)
    assert refitted.batches["rows"] == 99
    assert_same_statistics(refitted, checks.fit(FRAME))

    review.release(by="ann")
    assert pl.read_parquet(tmp_path / "run/released.parquet")["x"].to_list() == [500, 8]
    result, local = checks.run(data, baseline), checks.run(FRAME, baseline)
    assert (result.rows, result.notes) == (local.rows, local.notes)


def test_a_decision_does_not_follow_a_key_that_another_partition_repeats(spark, checks, tmp_path):
    baseline = checks.fit(FRAME)
    oc.open_run(checks.run(FRAME, baseline).write(tmp_path / "run", report=False)).decide(
        "approve", key=3, by="ann"
    )
    rows = spark.range(100, numPartitions=2).selectExpr(
        "id % 50 as id", "'c' as shop", "if(id % 50 = 3, 500D, 12D) as x"
    )
    assert checks.run(rows, baseline).rows["quarantined"] == 2


def test_identical_rows_in_two_partitions_keep_their_own_decisions(spark, tmp_path):
    checks = oc.load({"ledger": str(tmp_path / "ledger.db"), "rules": {"x": {"method": "range", "max": 48}}})
    data = spark.range(100, numPartitions=2).selectExpr("id % 50 as x")
    review = oc.open_run(checks.run(to_polars(data)).write(tmp_path / "run", report=False))
    review.decide("reject", 49, by="ann")
    review.decide("approve", 99, by="ann")
    assert checks.run(data).rows == {"input": 100, "clean": 99, "quarantined": 0, "dropped": 1}


def test_a_run_in_a_bucket_is_replaced_whole_and_can_be_explained(
    spark, checks, s3_server, s3_url, monkeypatch, tmp_path
):
    import s3fs

    for name, value in s3_server.items():
        monkeypatch.setitem(spark.sparkContext.environment, name, value)  # of the executors' Python
    store = s3fs.S3FileSystem(use_listings_cache=False)
    checks.run(in_order(spark, FRAME), baseline := checks.fit(FRAME)).write(s3_url)
    assert "x 700 is above" in oc.open_run(s3_url).explain(key=60)
    assert len(store.glob(f"{s3_url}/clean.parquet/*")) == 2

    checks.run(in_order(spark, FRAME[11:40], 1), baseline).write(s3_url, report=False)
    [clean] = store.glob(f"{s3_url}/clean.parquet/*")
    store.get_file(clean, copy := tmp_path / "clean.parquet")
    assert to_polars(spark.read.parquet(f"file:{copy}")).equals(FRAME[11:40])
    assert not store.exists(f"{s3_url}/dropped.parquet")
    assert "x 14" in oc.open_run(s3_url).explain(key=11)
