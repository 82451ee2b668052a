from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import outlier_checks as oc
from tests.support import run


def above(limit, action, **settings):
    return {"column": "x", "method": "range", "max": limit, "action": action, **settings}


def test_where_actions_meet_the_strongest_wins():
    rules = {"w": above(0, "warn"), "c": above(1, "clip"), "d": above(2, "drop"), "q": above(3, "quarantine")}
    result = run(rules, {"x": [0, 1, 2, 3, 4]})
    assert result.clean["x"].to_list() == [0, 1, 1]
    assert result.dropped["x"].to_list() == [3]
    assert result.quarantined.select("x", "_rules").rows() == [(4, "w, c, d, q")]


def test_fail_fails_the_run_and_keeps_the_evidence():
    result = run({"r": above(1, "fail")}, {"x": [1, 2]})
    assert not result.passed
    assert result.quarantined["x"].to_list() == [2]
    with pytest.raises(oc.ChecksFailed, match="rule 'r' has action fail and flagged 1 row"):
        _ = result.clean


@pytest.mark.parametrize(
    ("limit", "passed"), [("29%", True), ("28.9%", False), (0.29, True), (29, True), (28, False), (0, False)]
)
def test_the_gate_counts_distinct_removed_rows(limit, passed):
    rules = {"q": above(80, "quarantine"), "d": above(70, "drop"), "w": above(0, "warn")}
    assert run(rules, {"x": list(range(100))}, max_removed=limit).passed is passed


def test_the_gate_is_half_by_default():
    checks = oc.load({"rules": {"r": above(1, "drop")}})
    assert [checks.run(pl.DataFrame({"x": x})).passed for x in ([1, 2], [1, 2, 2])] == [True, False]


@pytest.mark.parametrize(
    ("column", "limit", "expected"),
    [
        (pl.Series([1, 9], dtype=pl.UInt8), 5.7, 5),
        (pl.Series([1.0, 9.0]), 5.7, 5.7),
        (pl.Series([1.0, float("inf")]), 5.7, 5.7),
        (pl.Series([0.0, 9.0], dtype=pl.Float32), 0.1, pytest.approx(0.1)),
        (pl.Series([Decimal("1.00"), Decimal("9.00")]), 5.678, Decimal("5.67")),
        (pl.Series([2**60, 2**60 + 9]), 2**60 + 3, 2**60 + 3),
        (pl.Series([date(2024, 1, 1), date(2030, 1, 1)]), "2024-06-01 12:00", date(2024, 6, 1)),
        (pl.Series(["1,50", "9,00"]), 5.678, "5,67"),
    ],
)
@pytest.mark.parametrize("library", ["polars", "pandas", "arrow"])
def test_a_clipped_value_keeps_its_type_and_passes_the_rule(column, limit, expected, library):
    frame = column.to_frame("x")
    data = {"polars": lambda: frame, "pandas": frame.to_pandas, "arrow": frame.to_arrow}[library]()
    clean = run({"r": above(limit, "clip")}, data).clean
    assert pl.DataFrame(clean)["x"].cast(column.dtype).to_list() == [column[0], expected]
    assert (clean.dtypes.equals(data.dtypes)) if library == "pandas" else clean.schema == data.schema
    assert len(run({"r": above(limit, "clip")}, clean).findings) == 0


def test_a_repair_keeps_the_original_in_its_finding():
    findings = run({"r": above(5, "clip")}, {"x": [1, 9]}).findings
    assert findings.select("value", "replacement", "action").rows() == [(9, "5", "clip")]


def test_two_clips_of_one_cell_satisfy_both():
    assert run({"a": above(3, "clip"), "b": above(5, "clip")}, {"x": [9]}).clean["x"].to_list() == [3]


def test_what_cannot_be_clipped_is_quarantined():
    result = run({"r": above(5, "clip")}, {"x": ["1", "9", "soon"]})
    assert result.clean["x"].to_list() == ["1", "5"]
    assert result.quarantined["_reason"].to_list() == [
        "x 'soon' is not a number; it cannot be repaired, so it is quarantined"
    ]


@pytest.mark.parametrize(
    ("dtype", "after"),
    [
        ("int64", "Int64"),
        ("float32", "float32"),
        ("UInt8", "UInt8"),
        ("category", "category"),
        (object, object),
    ],
)
def test_blank_changes_only_the_cell(dtype, after):
    frame = pd.DataFrame({"x": pd.Series([1, 9, 2]).astype(dtype), "y": list("abc")}).set_axis([7, 7, 7])
    clean = run({"r": above(5, "blank")}, frame).clean
    assert clean["x"].isna().tolist() == [False, True, False]
    assert (clean["x"].dtype, clean["y"].tolist(), frame["x"].tolist()) == (after, list("abc"), [1, 9, 2])


def test_blank_in_a_required_arrow_column():
    table = pa.table({"x": [1, 9]}, pa.schema([pa.field("x", pa.int32(), nullable=False)]))
    assert run({"r": above(5, "blank")}, table).clean["x"].to_pylist() == [1, None]


def test_interpolation_is_linear_in_the_order_column_within_each_group():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(
        {"g": rng.choice(list("ab"), 400), "t": rng.permutation(4000)[:400], "x": rng.random(400)}
    )
    result = run({"r": above(0.8, "interpolate", order="t", by="g", max_gap=400)}, frame)
    lines = frame.assign(x=frame["x"].where(frame["x"] <= 0.8)).sort_values("t")
    for _, group in lines.groupby("g"):
        lines.loc[group.index, "x"] = (
            group.set_index("t")["x"].interpolate("index", limit_area="inside").array
        )
    pd.testing.assert_frame_equal(result.clean, lines.dropna().sort_index())
    assert len(result.quarantined) == lines["x"].isna().sum()


def test_there_is_nothing_to_interpolate_between_at_the_ends():
    result = run({"r": above(5, "interpolate", order="t")}, {"t": [1, 2, 3, 4], "x": [1, 9, 4, 9]})
    assert (result.clean["x"].to_list(), result.quarantined["_row"].to_list()) == ([1, 2, 4], [3])


def bridged(places, values, **settings):
    """The rows that were interpolated."""
    result = run({"r": above(5, "interpolate", order="t", **settings)}, {"t": places, "x": values})
    assert len(result.clean) + len(result.quarantined) == len(values)
    return result.findings.filter(action="interpolate")["row"].to_list()


def hours(*offsets):
    return [datetime(2024, 5, 1) + timedelta(hours=each) for each in offsets]


@pytest.mark.parametrize(
    ("places", "values", "max_gap", "rows"),
    [
        (hours(*range(5)), [1, 9, 9, 9, 1], None, [1, 2, 3]),
        (hours(*range(6)), [1, 9, 9, 9, 9, 1], None, []),
        (hours(*range(6)), [1, 9, None, None, None, 1], None, []),
        (hours(0, 1, 48), [1, 9, 1], None, []),
        (hours(0, 1, 48), [1, 9, 1], 1, [1]),
        (hours(*range(6)), [1, 9, 9, 1, 9, 1], 1, [4]),
        (hours(*range(6)), [1, 9, 9, 9, 9, 1], "5h", [1, 2, 3, 4]),
        (hours(*range(6)), [1, 9, 9, 9, 9, 1], "4h", []),
        ([20231231, 20240101, 20240102], [1, 9, 1], "2d", [1]),
    ],
)
def test_only_short_gaps_are_bridged(places, values, max_gap, rows):
    assert bridged(places, values, **{"max_gap": max_gap} if max_gap else {}) == rows


@pytest.mark.parametrize("as_type", [int, str, float])
@pytest.mark.parametrize("days", [(20240131, 20240201, 20240202), (202401312300, 202402010000, 202402010100)])
def test_compact_dates_are_interpolated_as_dates(days, as_type):
    data = {"t": list(map(as_type, days)), "x": [1.0, 9.0, 3.0]}
    assert run({"r": above(5, "interpolate", order="t")}, data).clean["x"].to_list() == [1, 2, 3]


def test_a_gap_in_time_needs_an_order_in_time():
    with pytest.raises(oc.DataError, match="Give max_gap as a number of rows"):
        bridged([1, 2, 3], [1, 9, 1], max_gap="2h")


@pytest.mark.parametrize("limit", [16_777_219, 1_234_567_900, 0.1, 99_999_999])
def test_a_clipped_32_bit_float_is_inside_its_bounds(limit):
    rules = {"x": {"method": "range", "min": -limit, "max": limit, "action": "clip"}}
    clean = run(rules, {"x": np.array([-1e12, 1e12], np.float32)}).clean
    assert run(rules, clean).findings.is_empty()
    assert clean["x"].to_list() == pytest.approx([-limit, limit], rel=1e-6)
    assert limit < 1 or clean["x"].abs().max() <= limit
