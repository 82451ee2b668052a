from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import outlier_checks as oc
from tests.support import flagged, run

TOTAL = {"total": {"method": "relation", "given": ["fare", "tip", "tolls"]}}


def trips(rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    miles, zone = rng.lognormal(1, 0.6, rows).round(2), rng.choice(["city", "airport"], rows)
    fare = ((3 + 2.5 * miles + 10 * (zone == "airport")) + rng.normal(0, 0.4, rows)).round(2)
    tip, tolls = rng.uniform(0, 6, rows).round(2), rng.choice([0, 5.75], rows, p=[0.8, 0.2])
    pickup = pl.Series(
        [datetime(2024, 1, 1) + timedelta(minutes=int(each)) for each in rng.integers(0, 90_000, rows)]
    )
    ride = pl.Series((rng.lognormal(6, 1, rows) * 1000).astype(int)).cast(pl.Duration("ms"))
    columns = {"miles": miles, "zone": zone, "fare": fare, "tip": tip, "tolls": tolls}
    return pl.DataFrame(
        columns | {"total": (fare + tip + tolls).round(2), "pickup": pickup, "dropoff": pickup + ride}
    )


def changed(frame, row, **values):
    is_row = pl.int_range(pl.len()) == row
    return frame.with_columns(
        pl.when(is_row).then(new).otherwise(name).alias(name) for name, new in values.items()
    )


def formula(rule, history, name="y"):
    return oc.load({"rules": {name: rule}}).fit(history).fits[name].state["groups"]["all rows"]["formula"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (lambda a, b, c: a + b + c, "y = a + b + c"),
        (lambda a, b, c: a - b, "y = a - b"),
        (lambda a, b, c: a * c, "y = a × c"),
        (lambda a, b, c: 60 * a / c, "y = 60 × a ÷ c"),
        (lambda a, b, c: 1.8 * c + 32, "y = 1.8 × c + 32"),
    ],
)
@pytest.mark.parametrize("errors", [0, 0.02])
def test_identities_are_found_among_all_columns_despite_errors(value, expected, errors):
    rng = np.random.default_rng(1)
    a, c = rng.uniform(20, 900, 1500).round(2), rng.integers(1, 90, 1500)
    b = (a - rng.uniform(1, 15, 1500)).round(2)  # nearly a copy of a, so that neither helps a - b alone
    y = value(a, b, c).round(2) * np.where(rng.random(1500) < errors, rng.uniform(2, 50, 1500), 1)
    history = pl.DataFrame(
        {"row": range(1500), "a": a, "b": b, "c": c, "noise": rng.normal(size=1500), "y": y.round(2)}
    )
    assert formula("relation", history) == expected


def test_a_wrong_total_is_explained_and_its_value_suggested():
    batch = changed(trips(200, 1), 3, fare=10.0, tip=4.3, tolls=0.0, total=24.3)
    [finding] = run(TOTAL, batch, trips()).findings.to_dicts()
    assert (
        finding["reason"]
        == "total 24.3 should be 14.3, since total = fare + tip + tolls in 100% of 2,000 baseline rows"
    )
    assert (finding["row"], finding["column"], finding["suggested"]) == (3, "total", 14.3)


def test_an_input_is_blamed_when_its_own_column_or_another_relation_says_so():
    sound = trips(200, 1)
    batch = changed(changed(sound, 3, tip=pl.col("tip") * 100), 9, fare=pl.col("fare") + 7)
    rules = TOTAL | {"fare": {"method": "relation", "given": ["miles", "zone"]}}
    worst = run(rules, batch, trips()).findings.sort("severity").unique("row", keep="last").sort("row")
    assert worst.select("row", "column", "suggested").rows() == [
        (3, "tip", sound["tip"][3]),
        (9, "fare", sound["fare"][9]),
    ]


def test_the_bounds_follow_the_prediction():
    rng = np.random.default_rng(2)
    size = rng.lognormal(0, 1, 6000)
    frame = pl.DataFrame({"size": size, "y": 40 * size**1.5 * rng.lognormal(0, 0.05, 6000)})
    batch = pl.DataFrame({"size": [0.1, 0.1, 10, 10], "y": [1.3, 2.6, 1300, 2600]})
    assert flagged({"y": "relation"}, batch, frame[:3000]) == [1, 3]
    assert len(flagged({"y": "relation"}, frame[3000:], frame[:3000])) <= 3


def test_an_ordering_of_times_is_kept():
    batch = changed(trips(200, 1), 5, dropoff=pl.col("pickup") - timedelta(seconds=30))
    found = run({"dropoff": {"method": "relation", "given": "pickup"}}, batch, trips()).findings.filter(row=5)
    assert "dropoff ≥ pickup" in found["reason"].item()


def test_each_group_has_its_own_formula():
    frame = trips().with_columns(
        tax=(pl.col("fare") * pl.when(zone="city").then(0.1).otherwise(0.2)).round(2)
    )
    rules = {"tax": {"method": "relation", "given": "fare", "by": "zone"}}
    found = run(rules, changed(frame[:100], 0, zone=pl.lit("city"), fare=20.0, tax=4.0), frame).findings
    assert found.select("row", "group", "suggested").rows() == [(0, "zone=city", 2.0)]


def test_a_time_of_day_may_pass_midnight():
    rng = np.random.default_rng(0)
    planned, delay = rng.integers(300, 1440, 3000), rng.exponential(20, 3000).astype(int)
    clock = {"planned": planned, "left": (planned + delay) % 1440}
    frame = pl.DataFrame(
        {name: each // 60 * 100 + each % 60 for name, each in clock.items()} | {"delay": delay}
    )
    assert (frame["left"] < frame["planned"]).sum() > 20
    batch = changed(frame, 5, planned=2200, delay=0, left=900)
    found = run({"left": {"method": "relation", "given": ["planned", "delay"]}}, batch, frame).findings
    assert found["row"].to_list() == [5] and found["suggested"][0] == pytest.approx(2200, abs=30)


def test_a_relation_that_stops_holding_is_one_incident():
    checks = oc.load({"rules": TOTAL})
    result = checks.run(trips(500, 1).with_columns(pl.col("total") + 0.5), checks.fit(trips()))
    assert (result.passed, result.incidents["check"].to_list(), len(result.findings)) == (
        False,
        ["relation"],
        0,
    )


@pytest.mark.parametrize("action", ["quarantine", "blank"])
def test_gross_errors_are_still_stopped_while_a_broken_relation_only_warns(action):
    rules = {"total": TOTAL["total"] | {"action": action}}
    checks = oc.load({"batches": {"checks": {"relation": "warn"}}, "rules": rules})
    batch = changed(trips(500, 1).with_columns(pl.col("total") + 0.5), 3, total=pl.col("total") * 100)
    result = checks.run(batch, checks.fit(trips()))
    assert result.passed and result.findings["row"].to_list() == [3]
    assert result.clean["total"].drop_nulls().equals(batch["total"].filter(np.arange(500) != 3))


@pytest.mark.parametrize(("rules", "name"), [(TOTAL, "tip"), ({"fare": "relation"}, "zone")])
def test_an_input_that_goes_missing_fails_the_run(rules, name):
    checks, history = oc.load({"rules": rules}), trips() if name == "tip" else trips().drop("total")
    batch = trips(500, 1).with_columns(pl.when(pl.int_range(500) % 10 == 0).then(name))
    incidents = checks.run(batch, checks.fit(history)).incidents
    assert ("missing", name) in incidents.select("check", "column").rows()


def test_an_empty_column_that_no_relation_chooses_is_no_incident():
    frame = trips().with_columns(remark=pl.lit(None, pl.Float64), tags=[1])
    assert oc.load({"rules": {"fare": "relation"}}).run(frame).incidents.is_empty()


def test_chosen_inputs_are_stored_and_read_from_any_format(tmp_path):
    checks, batch = (
        oc.load({"rules": {"fare": "relation"}}),
        changed(trips(200, 1), 3, fare=pl.col("fare") + 7),
    )
    trips().drop("total").write_csv(tmp_path / "history.csv")
    checks.fit(tmp_path / "history.csv").save(tmp_path / "b.json")
    batch.select("fare", "miles", "zone").write_csv(tmp_path / "batch.csv")
    for data in (batch, batch.to_pandas(), tmp_path / "batch.csv"):
        assert list(checks.run(data, tmp_path / "b.json").findings["row"]) == [3]
    folder = checks.run(tmp_path / "batch.csv", tmp_path / "b.json").write(tmp_path / "run")
    assert "should be about" in oc.open_run(folder).explain(row=3)


def test_a_missing_or_changed_column_is_a_clear_error():
    checks = oc.load({"rules": TOTAL})
    baseline = checks.fit(trips())
    with pytest.raises(oc.DataError, match="no column 'tip'"):
        checks.run(trips().drop("tip"), baseline)
    with pytest.raises(oc.DataError, match="'tip' holds timestamps"):
        checks.run(trips().with_columns(tip="pickup"), baseline)
    with pytest.raises(oc.DataError, match="'tip' is mostly not numbers"):
        checks.run(trips().with_columns(tip="zone"), baseline)


def test_rows_with_a_missing_input_are_counted_as_skipped():
    coverage = run(TOTAL, changed(trips(200, 1), 3, tip=None), trips()).coverage
    assert coverage.select("checked", "missing", "flagged").row(0) == (199, 1, 0)
