import sqlite3
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

import outlier_checks as oc
from tests.support import flagged, run

FLAG_ALL = {"method": "range", "max": -1e12}


def derived(expression, data, **settings):
    findings = run({"d": FLAG_ALL}, data, derive={"d": expression}, **settings).findings
    return dict(findings.select("row", "value").iter_rows())


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "a": rng.integers(-20, 20, 200) + 0.0,
            "b": rng.integers(1, 9, 200) + 0.0,
            "s": rng.choice(["paid", "refund", "a.b", "007"], 200),
        }
    )
    return frame.select(pl.when(pl.Series(rng.random(200) > 0.1)).then(column) for column in frame)


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    "expression",
    [
        "a / b - 2 * (a + 1)",
        "-a % b",
        "abs(a) + round(a / b, 1)",
        "coalesce(a, b, 0)",
        "nullif(a, 3)",
        "case when a > 0 then a when b > 4 then b else -1 end",
        "case s when 'paid' then 1 when 'refund' then 2 end",
        "a > b",
        "a between -5 and b",
        "s <> 'refund' and (a < 0 or b is null)",
        "s = '007'",
        "s in ('paid', '007')",
        "a not in (1, 2, 3)",
        "s like '_.%'",
        "not s like '%fund'",
        "s is not null",
        "length(upper(s) || 'x')",
        "substr(s, 2, 2) = 'ai'",
    ],
)
def test_agrees_with_sqlite(table, expression, as_text):
    database = sqlite3.connect(":memory:")
    database.execute("create table t (a real, b real, s text)")
    database.executemany("insert into t values (?, ?, ?)", table.rows())
    answers = enumerate(value for (value,) in database.execute(f"select {expression} from t"))
    expected = {row: value for row, value in answers if value is not None}
    assert derived(expression, table.cast(pl.String) if as_text else table) == pytest.approx(expected)


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("part", "expected"),
    [
        ("year", 2024),
        ("quarter", 1),
        ("month", 3),
        ("day", 17),
        ("weekday", 7),
        ("dow", 0),
        ("hour", 23),
        ("minute", 5),
    ],
)
def test_date_parts(part, expected, as_text):
    data = {"t": ["2024-03-17 23:05:00" if as_text else datetime(2024, 3, 17, 23, 5)]}
    assert derived(f"extract({part} from t)", data) == derived(f"{part}(t)", data) == {0: expected}


@pytest.mark.parametrize(
    "day", ["date(t)", "extract(date from t)", "cast(t as date)", "date_trunc('day', t)"]
)
def test_the_date_of_a_timestamp(day):
    data = {"t": [datetime(2024, 3, 17, 23, 5), datetime(2024, 3, 18, 0, 5)]}
    assert derived(f"{day} = '2024-03-17'", data) == {0: 1, 1: 0}


def test_dates_compare_with_quoted_dates_in_text_too():
    data = {"t": ["31/01/2024", "02/02/2024"], "x": [1, 1]}
    assert flagged({"x": {**FLAG_ALL, "where": "t + interval '1 day' > '2024-02-02'"}}, data) == [1]
    assert flagged({"x": {**FLAG_ALL, "where": "t >= '2024-02-01'"}}, data) == [1]


def test_unsigned_subtraction_does_not_wrap():
    data = pl.DataFrame({"a": [1], "b": [3]}, schema={"a": pl.UInt8, "b": pl.UInt8})
    assert derived("a - b", data) == {0: -2}


def test_hours_follow_the_clock_of_the_baseline_or_of_the_rules():
    moments = pl.Series([datetime(2024, 1, 1, hour, tzinfo=UTC) for hour in (0, 12)] * 40)
    history = pl.DataFrame({"t": moments.dt.convert_time_zone("Asia/Seoul"), "x": [1.0, 50.0] * 40})
    tonight = {"t": ["2024-01-02T00:00:00Z"], "x": [50.0]}
    result = run({"x": {"method": "iqr", "by": "hour"}}, tonight, history, derive={"hour": "hour(t)"})
    assert result.findings["group"].to_list() == ["hour=9"]
    assert derived("hour(t)", tonight, timezone="America/New_York") == {0: 19}


def test_derived_columns_chain_shadow_and_stay_out_of_the_outputs():
    derive = {"twice": "x * 2", "x": "x / 100"}
    result = run({"twice": {"method": "range", "max": 5}}, {"x": [100, 900]}, derive=derive)
    assert result.findings["value"].to_list() == [18]
    assert result.clean.to_dict(as_series=False) == {"x": [100]}


def test_stray_text_behind_a_derived_value_is_flagged_not_skipped():
    result = run({"d": {"method": "range", "min": 0}}, {"x": ["1", "2", "soon", None]}, derive={"d": "x * 2"})
    assert result.findings["reason"].to_list() == ["d 'soon' is not a number"]


@pytest.mark.parametrize(
    "expression", ["x - avg(x)", "lag(x) over ()", "(select 1) + x", "repeat(x, 99)", "x; drop t", "x y", "1"]
)
def test_only_what_looks_at_one_row_is_allowed(expression):
    with pytest.raises(oc.ConfigError, match=r"derive\.d"):
        oc.load({"derive": {"d": expression}, "rules": {"d": "iqr"}})


def test_an_expression_that_does_not_suit_the_data_says_so():
    with pytest.raises(oc.DataError, match=r"derive 'd' \(hour\(x\)\), where x is Float64"):
        derived("hour(x)", {"x": [1.5]})


@pytest.mark.parametrize("condition", ["f = 'true'", "q > '9'", "a = '1'", "code <> '7'", "word <> '7'"])
def test_quoted_values_compare_alike_in_text_and_in_typed_columns(condition):
    labels = {"code": ["007", "7"], "word": ["A7", "7"]}
    typed = {"f": [True, False], "q": [10, 8], "a": [1.0, 2.0], **labels}
    text = {"f": ["True", "False"], "q": ["10", "8"], "a": ["1.0", "2.0"], **labels}
    assert derived(condition, typed) == derived(condition, text) == {0: 1, 1: 0}


def test_arithmetic_as_on_paper():
    assert derived("a + b - c", {"a": [0.1], "b": [0.2], "c": [0.3]}) == {0: 0}
    assert derived("-(a ^ 2)", {"a": [3]}) == {0: -9}


@pytest.mark.parametrize(
    ("expression", "a", "b", "limit"),
    [
        ("a / b", 2.1, 3, 0.7),
        ("a - b", 1000.3, 1000, 0.3),
        ("a * b", 1.1, 3, 3.3),
        ("(a + b) * 10", 0.1, 0.2, 3),
    ],
)
def test_a_derived_value_on_a_bound_passes(expression, a, b, limit):
    rule = {"method": "range", "min": limit, "max": limit}
    assert flagged({"d": rule}, {"a": [a, a + 1e-9], "b": [b, b]}, derive={"d": expression}) == [1]
