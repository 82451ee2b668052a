from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import outlier_checks as oc
from tests.support import command, shared_path

RULES = {
    "max_removed": "5%",
    "rules": {
        "x": "iqr",
        "loose": {"column": "x", "method": "range", "min": 0, "action": "fail"},
        "spike": {"column": "x", "method": "mad", "window": {"order": "t", "size": 9}},
    },
}


@pytest.fixture(scope="module")
def history():
    hours = np.random.default_rng(10).permutation(24 * 60)
    values = np.random.default_rng(11).normal(50, 3, len(hours)) + 30 * (hours // 24 == 45)
    return pl.DataFrame(
        {"t": [datetime(2024, 1, 1) + timedelta(hours=int(hour)) for hour in hours], "x": values}
    )


def test_equals_fitting_once_and_running_every_night(history):
    checks, split = oc.load(RULES), datetime(2024, 1, 31)
    baseline = checks.fit(history.filter(pl.col("t") < split))
    later = history.filter(pl.col("t") >= split).sort("t").with_columns(day=pl.col("t").dt.date())
    nights = [checks.run(night, baseline) for night in later.partition_by("day")]

    backtest = checks.backtest(history, time="t")
    assert backtest.batches.select("removed", "passed").rows() == [
        (night.rows["quarantined"], night.passed) for night in nights
    ]
    assert backtest.rules["flagged"].to_list() == sum(night.coverage["flagged"] for night in nights).to_list()
    assert "24 of 24 rows (100%) were removed" in repr(backtest)


def test_planted_errors_show_what_a_rule_would_miss(history):
    rules = oc.load(RULES).backtest(history.to_pandas(), time="t").rules.set_index("rule")
    assert rules.loc["x", "caught"] == rules.loc["x", "planted"] > 0
    assert rules.loc["loose", ["caught x10", "caught sign", "failed_batches"]].tolist() == [0, 1, 0]


def test_the_command_reads_text_times(history, tmp_path):
    history.write_csv(tmp_path / "history.csv")
    (tmp_path / "rules.yaml").write_text("rules: {x: auto}")
    done = command("backtest", "rules.yaml", "history.csv", "--time", "t", "--every", "1mo", cwd=tmp_path)
    assert "before 2024-02-01; replayed 1 batch" in done.stdout


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"time": "x"}, "holds numbers"),
        ({"time": "tt"}, "Did you mean 't'"),
        ({"time": "t", "every": "often"}, "not a length of time"),
        ({"time": "t", "train": "2030-01-01"}, "leaves none to replay"),
        ({"time": "t", "train": "half"}, "Give a share"),
    ],
)
def test_bad_requests_name_the_fix(history, options, words):
    with pytest.raises((oc.ConfigError, oc.DataError), match=words):
        oc.load(RULES).backtest(history, **options)


def test_textbook_rules_fail_every_night_on_flights_and_auto_does_not():
    def failed(method):
        rules = dict.fromkeys(["dep_delay", "arr_delay", "air_time", "distance"], method)
        checks = oc.load({"max_removed": "2%", "timezone": "America/New_York", "rules": rules})
        batches = checks.backtest(
            shared_path("tables/flights.parquet"), time="time_hour", train="2013-07-01"
        ).batches
        return len(batches), (~batches["passed"]).sum()

    assert failed("iqr") == (184, 184)
    assert failed("auto")[1] <= 5
