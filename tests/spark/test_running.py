import json
import re

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import outlier_checks as oc
from tests.spark.comparing import assert_same_findings, to_polars, to_spark

FRAME = pl.DataFrame(
    {
        "id": range(100),
        "a.b": [500.0, float("inf"), None, float("nan"), *(10.0 + row % 7 for row in range(96))],
        "count": [*[5, 6] * 49, -1, 900],
        "note": ["1,5"] * 50 + ["oops"] + ["2,5"] * 49,
        "_row": [[row, None] for row in range(100)],
        "outcome": [{"x": row} for row in range(100)],
    }
)
RULES = {
    "a.b": "iqr",
    "count": {"method": "mad", "side": "upper", "action": "clip"},
    "positive": {"column": "count", "method": "range", "min": 0, "action": "drop"},
    "note": {"method": "range", "max": 9, "action": "blank"},
}
CHECKS = oc.load({"key": "id", "rules": RULES})


@pytest.fixture(scope="module")
def data(spark):
    frame = to_spark(spark, FRAME).selectExpr("*", "map('k', id) as tags").persist()
    frame.count()  # or two executors may each fill a partition at once, in different orders
    yield frame
    frame.unpersist()


@pytest.fixture(scope="module")
def result(data):
    return CHECKS.run(data)


def test_a_batch_that_judges_itself_is_split_and_repaired_as_it_is_locally(data, result):
    local = CHECKS.run(FRAME)
    assert_same_findings(result, local, FRAME)
    assert result.clean.dtypes == data.dtypes
    assert result.dropped.first()["tags"] == {"k": 98}
    for part in ("clean", "quarantined", "dropped"):
        found = to_polars(getattr(result, part).drop("tags", "__row")).sort("id")
        assert_frame_equal(found, getattr(local, part).drop("__row", strict=False))
    assert repr(result) == repr(local)


def test_rows_are_numbered_in_the_order_that_spark_collects_them(data, result):
    ids = [row["id"] for row in data.collect()]
    assert [ids[row["__row"]] for row in result.quarantined.collect()] == [each for each in ids if each < 2]
    assert all(str(ids[row["row"]]) == row["key"] for row in result.findings.collect())


def test_the_run_folder_has_the_rows_the_summary_and_the_report(spark, result, tmp_path):
    folder = tmp_path / "a run 100%"
    CHECKS.run(FRAME).write(folder)
    result.write(folder)
    summary = json.loads((folder / "summary.json").read_text())
    assert summary["rows"] == {"input": 100, "clean": 97, "quarantined": 2, "dropped": 1}
    ids = [
        pl.read_parquet(folder / f"{name}.parquet/*.parquet", columns=["id"])
        for name in ("clean", "quarantine", "dropped")
    ]
    assert sorted(pl.concat(ids)["id"]) == list(range(100))
    assert "a.b 500 is above" in re.sub("<[^>]*>", "", (folder / "report.html").read_text())

    again = oc.load({"rules": {"id": {"method": "range", "max": 5, "action": "fail"}}})
    failed = again.run(spark.read.parquet(f"file:{folder}/clean.parquet").cache())
    with pytest.raises(oc.ChecksFailed, match="action fail"):
        _ = failed.clean
    with pytest.raises(oc.DataError, match="holds the input"):
        failed.write(folder)
    assert not (failed.write(tmp_path / "failed", report=False) / "clean.parquet").exists()
    assert "a.b 500 is above" in oc.open_run(folder).explain(key=0)


def test_rows_are_numbered_where_counting_them_cuts_the_frame_otherwise(spark):
    # Spark merges shuffled partitions by their bytes, and a count reads none of the wide column.
    wide = spark.range(3_000, numPartitions=2).selectExpr("id", "repeat(sha2(string(id), 512), 4) as text")
    settings = {"spark.sql.adaptive.coalescePartitions.minPartitionSize": "100k"}
    settings["spark.sql.optimizer.canChangeCachedPlanOutputPartitioning"] = "true"
    for name, value in settings.items():
        spark.conf.set(name, value)
    try:
        result = oc.load({"rules": {"id": {"method": "range", "max": -1}}}).run(wide.repartition("id"))
        assert sorted(to_polars(result.quarantined.select("_row"))["_row"]) == list(range(3_000))
    finally:
        for name in settings:
            spark.conf.unset(name)


def test_the_counts_of_many_partitions_are_merged_in_two_steps(spark):
    checks = oc.load({"rules": {"id": {"method": "range", "max": 69}}})
    result = checks.run(spark.range(100, numPartitions=9))
    assert result.rows == {"input": 100, "clean": 70, "quarantined": 30, "dropped": 0}
    assert result._repr_html_().count("<svg") > 0


def test_scores_come_with_the_key(data):
    scores = CHECKS.score(data, baseline := CHECKS.fit(FRAME))
    assert scores.columns == ["id", "_row", *RULES]
    assert_frame_equal(to_polars(scores).sort("id").select(*RULES), CHECKS.score(FRAME, baseline))
    scores.unpersist()


@pytest.mark.parametrize("rows", [0, 8])
def test_rules_that_check_nothing_or_cannot_fire_say_so(spark, rows):
    checks = oc.load({"rules": {"id": "zscore", "pair": {"method": "lof", "columns": ["id", "blank"]}}})
    data = spark.range(rows, numPartitions=2).selectExpr("id", "cast(null as double) as blank")
    result = checks.run(data)
    local = checks.run(to_polars(data))
    assert len(result.notes) == 2
    assert (result.notes, result.failures, result.rows) == (local.notes, local.failures, local.rows)
