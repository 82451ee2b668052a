from dataclasses import replace

import polars as pl

import outlier_checks as oc
from tests.spark.comparing import assert_same_findings, assert_same_statistics, to_spark
from tests.support import shared_path

RULES = {
    "air_time": {"by": ["dest", "origin"]},
    "speed": {"method": "iqr", "threshold": 2, "by": "tailnum"},
    "dep_delay": {"method": "zscore", "side": "upper", "where": "carrier <> 'UA'", "action": "warn"},
}


def test_two_partitionings_flag_the_same_flights_as_the_local_engine(spark):
    columns = ["id", "month", "carrier", "tailnum", "origin", "dest", "air_time", "distance", "dep_delay"]
    flights = pl.read_parquet(shared_path("tables/flights.parquet"))
    flights = flights.with_columns(id=pl.int_range(pl.len())).select(columns)
    flights = flights.with_columns(dest=pl.when(pl.col("id") % 50 > 0).then("dest"))
    history, batch = (
        flights.filter(pl.col("month") <= 2, pl.col("dest").ne_missing("ORD")),
        flights.filter(month=7),
    )
    checks = oc.load({"key": "id", "derive": {"speed": "distance / air_time"}, "rules": RULES})
    local_baseline = checks.fit(history)
    local = checks.run(batch, local_baseline)
    fitted = local_baseline.fits["air_time"].columns["air_time"].groups["group"]
    assert "dest=(missing), origin=JFK" in fitted
    assert "dest=ORD" not in fitted
    assert local.coverage["fell_back"][0] >= batch.filter(dest="ORD")["air_time"].count() > 0

    baselines = []
    for cut in (lambda frame: frame, lambda frame: frame.repartition(5, "dest")):
        baseline = checks.fit(cut(to_spark(spark, history, 2)))
        assert_same_statistics(baseline, local_baseline)
        result = checks.run(cut(to_spark(spark, batch, 2)), oc.Baseline.from_json(baseline.to_json()))
        assert_same_findings(result, local, batch)
        result.unpersist()
        baselines.append(baseline)
    assert replace(baselines[0], batches=None) == replace(baselines[1], batches=None)
    assert checks.run(batch, baselines[0]).rows == local.rows
