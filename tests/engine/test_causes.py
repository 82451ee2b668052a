from itertools import groupby

import numpy as np
import polars as pl
import pytest

from benchmarks.cause_accuracy import measure
from tests.support import run, shared_path

PRICES = np.random.default_rng(7).normal(50, 4, 2000).round(2)


@pytest.mark.parametrize(
    ("value", "cause", "suggested", "words"),
    [
        (512.5, "scale", 51.25, "likely a slipped decimal point or unit (×10): probably 51.25"),
        (51250, "scale", 51.25, "(×1000): probably 51.25"),
        (0.5125, "scale", 51.25, "(÷100): probably 51.25"),
        (-51.25, "sign", 51.25, "likely a flipped sign: probably 51.25"),
        (-999, "placeholder", None, "likely a placeholder"),
        (9999, "placeholder", None, "likely a placeholder"),
        (0, "placeholder", None, "likely a placeholder"),
        (75, None, None, "baseline rows)"),
        (170.31, None, None, "baseline rows)"),
    ],
)
def test_names_a_cause_only_on_strong_evidence(value, cause, suggested, words):
    finding = run({"x": "iqr"}, {"x": [float(value)]}, {"x": PRICES}).findings.row(0, named=True)
    assert (finding["cause"], finding["suggested"]) == (cause, suggested)
    assert words in finding["reason"]


def test_a_scale_error_is_judged_within_its_group():
    history = {"g": ["small"] * 2000 + ["large"] * 2000, "x": np.append(PRICES, PRICES * 10)}
    findings = run({"x": {"by": "g"}}, {"g": ["small", "large"], "x": [512.5, 51.25]}, history).findings
    assert findings["suggested"].to_list() == [51.25, 512.5]


def test_a_stuck_run_is_found_among_interleaved_sensors():
    values = PRICES[:200].copy()
    values[100:140:2] = 71.5
    findings = run(
        {"x": {"method": "iqr", "by": "g"}},
        {"g": ["a", "b"] * 100, "x": values},
        {"g": ["a", "b"] * 1000, "x": PRICES},
    ).findings
    stuck = findings.filter(cause="stuck")
    assert stuck["row"].to_list() == list(range(100, 140, 2))
    assert stuck["reason"][0].endswith("likely a stuck value: 20 rows in a row")


@pytest.mark.parametrize("seed", range(12))
def test_stuck_runs_have_the_lengths_that_a_plain_loop_finds(seed):
    rng = np.random.default_rng(seed)
    values, keys = rng.normal(50, 4, 3000), rng.integers(0, [1, 3, 20][seed % 3], 3000)
    for key in rng.choice(keys, 8):
        rows = np.flatnonzero(keys == key)
        start = rng.choice([0, len(rows) - 5, rng.integers(len(rows))])
        values[rows[start : start + rng.integers(3, 9)]] = 90
    expected = {}
    for key in set(keys):
        for _, found in groupby(np.flatnonzero(keys == key), values.__getitem__):
            rows = list(found)
            expected |= {row: f"{len(rows)} rows in a row" for row in rows if len(rows) >= 5}
    rule = {"method": "iqr", "by": ["g"] * (len(set(keys)) > 1)}
    stuck = run({"x": rule}, {"g": keys, "x": values}).findings.filter(cause="stuck")
    assert (
        expected
        and {row: text.rpartition(": ")[2] for row, text in stuck["row", "reason"].rows()} == expected
    )


def test_repeats_are_no_evidence_where_the_column_always_repeats():
    findings = run({"x": "iqr"}, {"x": np.repeat(np.append(PRICES[:50], 70), 12)}).findings
    assert (len(findings) >= 12, findings["cause"].count()) == (True, 0)


def test_named_causes_are_right_on_real_columns():
    frames = map(pl.read_parquet, sorted(shared_path("columns").glob("*.parquet")))
    counts = measure([each.drop_nulls().drop_nans().to_numpy() for frame in frames for each in frame], "auto")
    assert counts["named"] > 0.7 * counts["planted"]
    assert counts["right"] > 0.95 * counts["named"]


@pytest.mark.parametrize("method", ["zscore", "iqr"])
def test_long_flight_delays_are_not_called_errors(method):
    findings = run(
        {"delay": {"method": method, "columns": ["dep_delay", "arr_delay"]}},
        shared_path("tables/flights.parquet"),
    ).findings
    assert (len(findings) > 100, findings["cause"].count()) == (True, 0)


def test_ordinary_tails_of_groups_that_reach_zero_get_no_cause():
    keys = np.arange(150_000) % 300
    values = np.random.default_rng(0).normal(keys, 3)
    findings = run({"x": {"method": "zscore", "by": "g"}}, {"g": keys, "x": values}).findings
    assert (len(findings) > 300, findings["cause"].count()) == (True, 0)


@pytest.mark.parametrize("placeholder", [-999, 9999])
def test_a_placeholder_too_common_to_flag_is_pointed_out(placeholder):
    data = {"x": np.where(np.arange(2000) % 20, PRICES, placeholder)}
    for result in (run({"x": "percentile"}, data), run({"x": "percentile"}, {"x": PRICES}, data)):
        assert f"took {placeholder} for an ordinary value of x" in result.notes[0]
    assert run({"x": "iqr"}, data).notes == run({"x": {"where": f"x <> {placeholder}"}}, data).notes == []


def test_a_price_that_ends_in_nines_is_no_placeholder():
    assert run({"x": "auto"}, {"x": [299, 499, 799, 999] * 100}).notes == []


@pytest.mark.parametrize(
    ("usual", "value", "is_placeholder"),
    [(35, 99, False), (8, 99.99, False), (90, 999.99, False), (90, -99.99, False), (300, 999, False),
     (2, 99, True), (1, 99.99, True), (35, 999, True), (35, -99, True), (5000, -999, True)],
)  # fmt: skip
def test_nines_are_a_placeholder_only_far_from_real_values(usual, value, is_placeholder):
    findings = run({"x": "iqr"}, {"x": [float(value)]}, {"x": (PRICES * usual / 50).round(2)}).findings
    assert (findings["cause"].item() == "placeholder") == is_placeholder


def test_a_derived_value_is_never_called_an_entry_error():
    history = {"miles": PRICES, "hours": np.ones(len(PRICES))}
    findings = run(
        {"speed": "iqr"}, {"miles": [51.25], "hours": [0.1]}, history, derive={"speed": "miles / hours"}
    ).findings
    assert findings["value", "cause", "suggested"].rows() == [(512.5, None, None)]


def test_an_error_in_a_tenth_of_the_rows_still_gets_its_cause():
    values = np.where(np.arange(2000) % 10, PRICES, (PRICES * 100).round())
    findings = run({"x": "auto"}, {"x": values}).findings
    assert findings["suggested"].to_list() == PRICES[::10].tolist()
