"""Batch checks and refits give on Spark what they give locally."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import outlier_checks as oc
from tests.spark.comparing import assert_same_findings, assert_same_statistics, in_order, to_polars


def sales(first_day, days, rows=600):
    random = np.random.default_rng(first_day)
    numbers = np.arange(days * rows)
    start = datetime(2024, 1, 1) + timedelta(days=first_day)
    return pl.DataFrame(
        {
            "id": numbers + first_day * rows,
            "at": [start + timedelta(days=number / rows) for number in numbers],
            "shop": random.integers(0, 5, len(numbers)),
            "amount": random.normal(50, 5, len(numbers)).round(2),
        }
    )


def scaled(frame, shop):
    return frame.with_columns(pl.col("amount") * pl.when(pl.col("shop") == shop).then(100).otherwise(1))


@pytest.fixture
def checks(tmp_path):
    batches = {"time": "at", "history": str(tmp_path / "runs"), "checks": {"segment": "quarantine"}}
    return oc.load({"key": "id", "batches": batches, "rules": {"amount": {"by": "shop"}}})


def test_a_history_with_no_time_gives_the_local_description_of_batches(spark):
    checks, history = oc.load({"rules": {"amount": {"by": "shop"}}}), sales(0, 12)
    assert checks.fit(in_order(spark, history)).batches == checks.fit(history).batches


def test_a_held_segment_and_a_wrong_date_give_the_local_verdict(spark, checks):
    baseline, batch = checks.fit(sales(0, 20)), scaled(sales(20, 1), shop=3)
    result, local = checks.run(in_order(spark, batch), baseline), checks.run(batch, baseline)
    assert result.passed
    assert result.rows["quarantined"] == len(batch.filter(shop=3))
    assert_same_findings(result, local, batch)
    assert result.verdict.batch_summary() == local.verdict.batch_summary()

    late = checks.run(in_order(spark, sales(20, 1)), baseline, as_of="2024-01-25")
    assert to_polars(late.incidents)["check"].to_list() == ["stale"]
    assert late.failures == checks.run(sales(20, 1), baseline, as_of="2024-01-25").failures


def test_a_refit_leaves_out_the_batches_that_a_local_one_leaves_out(spark, checks, tmp_path):
    baseline = checks.fit(early := sales(0, 20))
    nights = [sales(20, 1).with_columns(amount=0.0), scaled(sales(21, 1), shop=3), sales(22, 1)]
    for number, night in enumerate(nights):
        checks.run(night, baseline).write(tmp_path / f"runs/{number}", report=False)
    history = pl.concat([early, *nights])
    refitted, local = checks.fit(in_order(spark, history), last="10d"), checks.fit(history, last="10d")
    assert refitted.period == ("2024-01-14", "2024-01-23")
    assert refitted.batches["rows"] == 9 * 600 - len(nights[1].filter(shop=3))
    assert refitted.batches == local.batches
    assert_same_statistics(refitted, local)


def test_only_the_matching_groups_are_refitted(spark, checks):
    baseline, later = checks.fit(sales(0, 20)), scaled(sales(20, 5), shop=3)
    arguments = {"since": "2024-01-22", "only": "shop = 3", "baseline": baseline}
    refitted, local = checks.fit(in_order(spark, later), **arguments), checks.fit(later, **arguments)
    assert (refitted.fits["amount"].columns["amount"].groups["median"] > 1000).sum() == 1
    assert refitted.batches == local.batches
    assert_same_statistics(refitted, local)
