"""No row is lost or changed, in any library, for any type of column."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import run


def whole(values):
    return [value or 0 for value in values]


COLUMNS = {
    "float": lambda values: pd.Series(values, dtype=float) / 7,
    "float32": lambda values: (pd.Series(values, dtype=float) / 10).astype("float32"),
    "nullable": lambda values: pd.Series(values, dtype="Int16"),
    "arrow": lambda values: pd.Series(values, dtype="int32[pyarrow]"),
    "unsigned": lambda values: pd.Series(whole(values), dtype="uint8"),
    "very large": lambda values: pd.Series([2**63 + value for value in whole(values)], dtype="uint64"),
    "decimal": lambda values: pd.Series(
        [None if v is None else Decimal(v) / 100 for v in values], dtype=object
    ),
    "categorical": lambda values: pd.Series(values, dtype="Int64").astype("category"),
    "zoned": lambda values: pd.to_datetime(pd.Series(values, dtype=float), unit="D", utc=True).dt.tz_convert(
        "Europe/Paris"
    ),
    "duration": lambda values: pd.to_timedelta(pd.Series(values, dtype=float), unit="h"),
}
INDEXES = {
    "range": pd.RangeIndex,
    "repeated": lambda rows: pd.Index(["same"] * rows, name="label"),
    "multi": lambda rows: pd.MultiIndex.from_arrays([np.arange(rows) % 2, np.arange(rows)[::-1] // 3]),
}


@st.composite
def frames(draw):
    values = draw(st.lists(st.integers(90, 110) | st.integers(0, 255) | st.none(), max_size=30))
    keys = draw(st.lists(st.sampled_from(["a", "b", None]), min_size=len(values), max_size=len(values)))
    name = draw(st.sampled_from(["x", "_row", "_reason", "row", "value"]))
    frame = pd.DataFrame({"id": np.arange(len(values)), "_rules": pd.Categorical(keys, ["a", "b"])})
    frame[name] = COLUMNS[draw(st.sampled_from(list(COLUMNS)))](values)
    return frame.set_axis(INDEXES[draw(st.sampled_from(list(INDEXES)))](len(values)))


@st.composite
def cases(draw):
    frame = draw(frames())
    shared = {"column": frame.columns[-1], "by": draw(st.sampled_from([[], ["_rules"]])), "min_rows": 4}
    method = st.sampled_from(["auto", "iqr", "zscore", "mad", "percentile"])
    actions = draw(st.lists(st.sampled_from(["quarantine", "drop", "warn"]), min_size=1, max_size=2))
    return frame, {
        f"r{n}": {**shared, "method": draw(method), "action": action} for n, action in enumerate(actions)
    }


@settings(max_examples=150)
@given(cases())
def test_clean_quarantined_and_dropped_are_the_input(case):
    frame, rules = case
    before = frame.copy(deep=True)
    result = run(rules, frame)
    parts = [result.clean, result.quarantined.iloc[:, :-3], result.dropped]
    assert sorted(row for part in parts for row in part["id"]) == list(range(len(frame)))
    for part in parts:
        pd.testing.assert_frame_equal(part, before.iloc[sorted(part["id"])], check_exact=True)
    assert result.quarantined.columns.is_unique
    assert result.quarantined.iloc[:, -3].tolist() == result.quarantined["id"].tolist()
    pd.testing.assert_frame_equal(frame, before, check_exact=True)


@settings(max_examples=100)
@given(frames(), st.sampled_from(["clip", "blank", "interpolate"]))
def test_repairs_touch_only_flagged_cells_and_never_the_callers_frame(frame, action):
    before = frame.copy(deep=True)
    result = run({frame.columns[-1]: {"method": "iqr", "action": action, "order": "id"}}, frame)
    untouched = result.clean[~result.clean["id"].isin(result.findings["row"]).to_numpy()]
    assert untouched.astype(object).equals(before.iloc[untouched["id"]].astype(object))
    assert len(result.clean) + len(result.quarantined) == len(frame)
    pd.testing.assert_frame_equal(frame, before, check_exact=True)


@settings(max_examples=100)
@given(cases())
def test_pandas_polars_arrow_and_csv_agree(tmp_path_factory, case):
    frame, rules = case
    path = tmp_path_factory.getbasetemp() / "agree.csv"
    frame.to_csv(path, index=False)
    table = pa.Table.from_pandas(frame, preserve_index=False)
    expected = run(rules, frame).findings[["row", "rule", "action"]].to_numpy().tolist()
    for data in (table, pl.DataFrame(table), path):
        findings = pl.DataFrame(run(rules, data).findings)
        assert [list(row) for row in findings.select("row", "rule", "action").rows()] == expected


@pytest.mark.parametrize("index", INDEXES)
def test_a_tall_pandas_frame_splits_like_a_small_one(index):
    rows = 120_000
    values = np.random.default_rng(6).integers(0, 255, 50).tolist()
    frame = pd.DataFrame({name: make(values) for name, make in COLUMNS.items()}).iloc[np.arange(rows) % 50]
    frame = frame.assign(
        words=pd.Series(["a"] * rows, dtype=object).array, mixed=[1, "a"] * (rows // 2)
    ).astype({"words": object})
    frame = frame.set_axis(INDEXES[index](rows)).rename_axis(columns="field")
    frame.attrs["source"] = "test"
    clean = run({"unsigned": {"method": "range", "max": 250}}, frame).clean
    pd.testing.assert_frame_equal(clean, frame[frame["unsigned"].to_numpy() <= 250])
    assert clean.attrs == frame.attrs
    clean.iloc[0, 0] = -1.0
    assert frame.iloc[0, 0] != -1


def test_a_later_change_to_the_frame_does_not_reach_the_result():
    frame = pd.DataFrame({"x": [1.0, 2, 3, 4, 99]})
    result = run({"x": "iqr"}, frame)
    frame.loc[:, "x"] = 0.0
    assert (result.clean["x"].tolist(), result.quarantined["x"].tolist()) == ([1, 2, 3, 4], [99])


def test_mixed_objects_lazy_frames_and_numbered_columns():
    assert run({"x": "iqr"}, pd.DataFrame({"x": [1, "2", 3.0, None, "soon"]})).findings["row"].tolist() == [4]
    assert run({"x": "iqr"}, pl.LazyFrame({"x": [1, 2, 3, 4, 99]})).clean["x"].to_list() == [1, 2, 3, 4]
    assert run({0: "iqr"}, pd.DataFrame([1, 2, 3, 4, 99])).clean[0].tolist() == [1, 2, 3, 4]


def test_empty_findings_belong_to_their_result():
    frame = pd.DataFrame({"x": [1, 2, 3]})
    first = run({"x": "iqr"}, frame).findings
    first["mine"], first.index.name, first.columns.name = 1, "mine", "mine"
    second = run({"x": "iqr"}, frame).findings
    assert ("mine" in second, second.index.name, second.columns.name) == (False, None, None)
