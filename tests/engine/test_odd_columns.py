"""Types that one library has and another lacks, and values at the ends of their range."""

from datetime import date
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import outlier_checks as oc
from tests.support import flagged, run

X = [1, 2, 3, 4, 99]
INDIA = pd.to_datetime([f"2024-01-0{day}T10:00+05:30" for day in (1, 2, 3, 4)] + ["2030-01-01T10:00+05:30"])


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame({"x": INDIA}),
        pd.DataFrame({"x": X, "period": pd.period_range("2024", periods=5), "bin": pd.cut(X, 2)}),
        pd.DataFrame({"x": pd.arrays.SparseArray(X)}),
        pa.table({"x": X, "text": pa.array(list("abcde"), pa.string_view())}),
        pa.table({"x": pa.array(map(Decimal, X), pa.decimal256(40, 2))}),
        pl.DataFrame({"x": X, "thing": pl.Series([object()] * 5, dtype=pl.Object)}),
    ],
    ids=["half-hour offset", "period and interval", "sparse", "string view", "decimal256", "object"],
)
@pytest.mark.parametrize("action", ["quarantine", "clip"])
def test_runs_repairs_and_writes(data, action, tmp_path):
    result = run({"x": {"method": "iqr", "action": action}}, data)
    assert len(result.findings) == 1
    assert (
        result.clean.dtypes.equals(data.dtypes)
        if isinstance(data, pd.DataFrame)
        else result.clean.schema == data.schema
    )
    written = result.write(tmp_path / "run", report=False) / "clean.parquet"
    assert pq.read_table(written).num_rows == len(result.clean) == (5 if action == "clip" else 4)


def test_a_half_hour_offset_in_parquet(tmp_path):
    pd.DataFrame({"x": INDIA}).to_parquet(tmp_path / "data.parquet")
    assert flagged({"x": "iqr"}, tmp_path / "data.parquet") == [4]


def test_an_unnamed_time_index_reaches_the_run_folder(tmp_path):
    frame = pd.DataFrame({"x": X}, index=pd.date_range("2024", periods=5))
    written = run({"x": "iqr"}, frame).write(tmp_path / "run", report=False) / "clean.parquet"
    assert pd.read_parquet(written)["index"].tolist() == frame.index[:4].tolist()


def test_date_objects_stay_dates_and_the_last_date_reads_right():
    frame = pd.DataFrame({"x": [date(2024, 1, 1), date(9999, 12, 31)]})
    result = run({"x": {"method": "range", "max": "2030-01-01", "action": "clip"}}, frame)
    assert [type(each) for each in result.clean["x"]] == [date, date]
    assert result.findings["original"].tolist() == ["9999-12-31"]


def test_small_values_under_a_baseline_of_huge_ones():
    findings = run({"x": "iqr"}, {"x": [5, -1]}, {"x": [17 * 10**17 + n for n in range(99)]}).findings
    assert findings.select("value", "original").rows() == [(5, "5"), (-1, "-1")]


def test_an_empty_column_among_several_is_noted():
    notes = run({"r": {"method": "iqr", "columns": ["x", "z"]}}, {"x": X, "z": [None] * 5}).notes
    assert notes == ["Rule 'r' checked no value of z."]


def test_each_file_has_its_own_number_format(tmp_path):
    (tmp_path / "a.csv").write_text("id,x\n" + "1,1.5\n" * 9)
    (tmp_path / "b.csv").write_text("id;x\n" + "1;1,5\n" * 4 + "1;2,250\n")
    assert run({"x": "iqr"}, [tmp_path / "a.csv", tmp_path / "b.csv"]).findings["value"].to_list() == [2.25]


def test_offsets_under_a_baseline_with_none_need_a_timezone():
    history, batch = {"t": ["2024-01-01 09:00"] * 5}, {"t": ["2024-01-02 09:00-05:00"]}
    rules, derive = {"h": "iqr"}, {"h": "hour(t)"}
    with pytest.raises(oc.DataError, match="timezone:"):
        run(rules, batch, history, derive=derive)
    assert flagged(rules, batch, history, derive=derive, timezone="America/New_York") == []


IDS = [1_700_000_000_000_000_000 + each for each in range(9)]


@pytest.mark.parametrize("as_type", [int, str])
@pytest.mark.parametrize(
    ("values", "limits", "clipped", "words"),
    [
        ([*IDS, 1, 0], {"min": 1}, 1, "x 0 is below 1,"),
        ([*IDS, 1, -99], {"min": 0.5, "max": 2**62}, 1, "x -99 is below 1,"),
        ([1, 2, 3, 2**60, 2**60 + 1], {"max": 2**60}, 2**60, f"x {2**60 + 1} is above {2**60},"),
        ([1, 2, 3, 2**60 - 1, 2**60], {"max": 2**60 - 1}, 2**60 - 1, f"x {2**60} is above {2**60 - 1},"),
        (IDS, {"min": 0, "max": IDS[-2]}, IDS[-2], f"x {IDS[-1]} is above {IDS[-2]},"),
    ],
)
def test_fixed_limits_are_exact_among_huge_integers(values, limits, clipped, words, as_type):
    result = run({"x": {"method": "range", **limits, "action": "clip"}}, {"x": list(map(as_type, values))})
    assert result.findings["reason"].item().startswith(words)
    assert result.clean["x"].to_list() == list(map(as_type, [*values[:-1], clipped]))


def test_an_infinite_date_under_a_rule_is_a_clear_error():
    days = pl.DataFrame({"day": pl.Series([19_000, 2**31 - 1]).cast(pl.Date)})
    with pytest.raises(oc.DataError, match="holds infinity"):
        oc.load({"rules": {"day": {"method": "range", "max": "2025-01-01"}}}).run(days)
