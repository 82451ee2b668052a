import json
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import outlier_checks as oc
from outlier_checks.engine.prepare.units import standard
from tests.support import flagged, run, shared_path

NAN, INF = float("nan"), float("inf")


@pytest.mark.parametrize(
    ("rule", "values", "expected"),
    [
        pytest.param("iqr", [10, 20, 30, 40, 50, 90], [5], id="quartiles interpolate"),
        pytest.param("iqr", [10, 20, 30, 40, 70], [], id="on the bound"),
        pytest.param("iqr", [0.1, 0.2, 0.3, 0.6, 1.2], [], id="on a bound that floats miss"),
        pytest.param("iqr", [5.0, NAN, 6.0, None, 7.0, 8.0, 70.0], [6], id="missing"),
        pytest.param("iqr", ["5", "", "6", "N/A", "7", "8", "70"], [6], id="missing as text"),
        pytest.param("iqr", [3] * 11 + [4], [11], id="zero spread"),
        pytest.param("iqr", [None] * 3, [], id="no values"),
        pytest.param("iqr", ["5", "6", "tbd", "7"], [2], id="text"),
        pytest.param("zscore", [-0.087] * 30, [], id="constant"),
        pytest.param("zscore", [*map(float, range(20)), 5e4, -INF], [20, 21], id="infinity hides nothing"),
        pytest.param("zscore", [*map(float, range(20)), 1.7e308], [20], id="squares overflow"),
        pytest.param("zscore", [1_700_000_000_000_000_000 + n for n in [*range(20), 99]], [20], id="huge"),
        pytest.param("mad", [18, 19, 20, 20, 21, 22, 25], [], id="MAD is scaled"),
        pytest.param({"method": "iqr", "side": "lower"}, [-90, 1, 2, 3, 4, 90], [0], id="one side"),
        pytest.param(
            {"method": "iqr", "side": "lower"}, [1.0, 2, 3, INF], [3], id="infinity on the open side"
        ),
        pytest.param({"method": "iqr", "transform": "log"}, [0.1 + 0.2] * 9, [], id="constant under log"),
        pytest.param(
            {"method": "iqr", "transform": "log"}, [1, 10, 100, 1e3, 1e4, 0, -1], [5, 6], id="no log"
        ),
        pytest.param({"transform": "log", "side": "upper"}, [1, 2, 3, 4, 0], [], id="no log, upper side"),
        pytest.param({"method": "range", "max": 2**60}, [2**60, 2**60 + 1], [1], id="huge limit"),
    ],
)
def test_verdicts(rule, values, expected):
    assert flagged({"x": rule}, {"x": values}) == expected


def test_float32_is_judged_as_it_prints():
    assert flagged({"x": {"method": "range", "max": 0.1}}, {"x": np.array([0.1, 0.11], np.float32)}) == [1]


@pytest.mark.parametrize("name", ["^a$", "*", "a.b", "row", "group"])
@pytest.mark.parametrize("dtype", [pl.Int64, pl.String])
def test_a_column_name_is_only_a_name(name, dtype):
    data = pl.DataFrame({"a": [90, 1, 2, 3, 4], name: pl.Series([1, 2, 3, 4, 90]).cast(dtype)})
    assert flagged({name: "iqr"}, data) == [4]
    assert flagged({"a": {"method": "iqr", "by": name}}, data) == [0]
    assert run({name: {"method": "iqr", "action": "clip"}}, data).clean.cast(int).row(4) == (4, 7)


@pytest.mark.parametrize("rows", [50, 300_000])
def test_bounds_equal_numpy(rows):
    x = np.append(np.random.default_rng(rows).standard_t(3, rows), 1e3)
    (q1, q3), median = np.quantile(x, [0.25, 0.75]), np.median(x)
    mad = 1.4826 * np.median(np.abs(x - median))
    for method, (lower, upper) in {
        "iqr": (q1 - 1.5 * (q3 - q1), q3 + 1.5 * (q3 - q1)),
        "zscore": (x.mean() - 3 * x.std(ddof=1), x.mean() + 3 * x.std(ddof=1)),
        "mad": (median - 3.5 * mad, median + 3.5 * mad),
        "percentile": np.quantile(x, [0.005, 0.995]),
    }.items():
        findings = run({"x": method}, {"x": x}).findings
        assert findings.select("lower", "upper").row(0) == pytest.approx((lower, upper))
        assert findings["row"].to_list() == np.flatnonzero((x < lower) | (x > upper)).tolist()


def test_two_rules_on_one_column_both_apply():
    rules = {
        "low": {"method": "range", "column": "x", "min": 0},
        "high": {"method": "range", "column": "x", "max": 9},
    }
    assert run(rules, {"x": [-1, 5, 10]}).findings.select("row", "rule").rows() == [(0, "low"), (2, "high")]


def test_votes_need_that_many_columns():
    data = {"x": [9, 9, 0, 0, None], "y": [9, 0, 9, 0, 9]}
    rule = {"method": "range", "max": 1, "columns": ["x", "y"]}
    assert flagged({"r": rule}, data) == [0, 1, 2, 4]
    result = run({"r": {**rule, "votes": 2}}, data)
    assert result.findings.select("row", "column").rows() == [(0, "x"), (0, "y")]
    assert result.coverage.select("checked", "flagged", "missing").row(0) == (4, 1, 1)


def test_where_keeps_other_rows_out_of_fit_and_verdict():
    data = {"x": [1, 2, 3, 4, 50, 50, 50, 50], "kind": ["sale"] * 5 + ["refund", "refund", None]}
    result = run({"x": {"method": "iqr", "where": "kind <> 'refund'"}}, data)
    assert result.findings["row"].to_list() == [4]
    assert result.coverage.select("checked", "skipped", "excluded").row(0) == (5, 3, 3)


def test_limits_may_be_times_and_durations():
    data = {
        "t": [datetime(2023, 12, 31, 23), datetime(2024, 1, 1)],
        "d": [timedelta(hours=1), timedelta(hours=2)],
    }
    rules = {"t": {"method": "range", "min": "2024-01-01"}, "d": {"method": "range", "max": "90m"}}
    assert run(rules, data).findings["reason"].to_list() == [
        "t 2023-12-31 23:00:00 is below 2024-01-01, the lower bound (fixed minimum)",
        "d 2h is above 1h 30m, the upper bound (fixed maximum)",
    ]
    with pytest.raises(oc.DataError, match="holds timestamps, but the limits of rule 't' are numbers"):
        run({"t": {"method": "range", "min": 0}}, data)


def test_a_column_of_words_is_an_input_error():
    with pytest.raises(oc.DataError, match=r"'x' is mostly not numbers.*'red'"):
        run({"x": "iqr"}, {"x": ["red", "green", "1"]})


def test_a_missing_column_lists_the_others_and_the_nearest():
    with pytest.raises(oc.DataError, match=r"no column 'amount'\. Did you mean 'Amount'\?.*id, Amount"):
        run({"amount": "iqr"}, {"id": [1], "Amount": [1]})


def test_scores_are_one_on_the_bound_and_follow_the_index():
    checks = oc.load({"rules": {"x": "iqr"}})
    scores = checks.score(pd.DataFrame({"x": [1, 2, 3, 4, 7, None]}, index=list("aabbcc")))
    assert scores.index.tolist() == list("aabbcc")
    assert scores["x"].tolist() == pytest.approx([0.5, 0.25, 0, 0.25, 1, NAN], nan_ok=True)


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        ({"method": "zscore", "column": "count"}, 10_739),
        ({"method": "iqr", "column": "count"}, 10_586),
        ({"method": "iqr", "columns": ["count", "registered"]}, 10_416),
        ({"method": "iqr", "columns": ["count", "registered"], "votes": 2}, 10_633),
    ],
)
def test_bike_rentals(rule, kept):
    assert len(run({"r": rule}, shared_path("tables/bike.csv")).clean) == kept


def test_an_inverted_vote_would_drop_the_rows_that_one_column_flags():
    result = run({"r": {"method": "iqr", "columns": ["count", "registered"]}}, shared_path("tables/bike.csv"))
    flagged_once = result.findings["row"].is_unique().sum()
    assert (flagged_once, result.rows["input"] - flagged_once) == (217, 10_669)


def test_reference_answers_of_independent_software():
    for case in json.loads(shared_path("references.json").read_text()):
        found = set(flagged({"rule": case["rule"]}, shared_path(case["data"])))
        assert found ^ set(case["flagged"]) <= set(case["either_way"]), case["name"]


def test_a_32_bit_float_is_judged_as_it_is_written():
    rng = np.random.default_rng(0)
    any_bits = rng.integers(0, 2**32, 200_000, np.uint32).view(np.float32)
    common = np.concatenate([10 ** rng.uniform(-5, 7, 200_000), rng.normal(0, 99, 999).round(2), [0, np.inf]])
    narrow = pl.Series(
        [*np.float32(common), *any_bits, *np.float32(2.0 ** np.arange(-20, 25))], dtype=pl.Float32
    )
    narrow = narrow.extend_constant(None, 1)
    assert standard(narrow).equals(narrow.cast(pl.String).cast(pl.Float64))
