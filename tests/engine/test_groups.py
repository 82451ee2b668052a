from datetime import date, datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pytest

from outlier_checks.engine.prepare.groups import key_text
from outlier_checks.methods.statistics.samples import Grouping, GroupSamples, PartOfGrouping
from outlier_checks.methods.statistics.selection import select
from tests.support import flagged, run

BY_G = {"x": {"method": "iqr", "by": "g", "min_rows": 4}}


@pytest.mark.parametrize("rows", [3_000, 260_000])
@pytest.mark.parametrize("method", ["iqr", "zscore", "mad"])
def test_groups_agree_with_pandas(method, rows):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"g": rng.choice(["a", "b", None], rows), "h": rng.integers(0, 9, rows) * 7})
    frame["x"] = np.where(rng.random(rows) < 0.1, np.nan, rng.standard_t(3, rows) + frame["h"])
    groups = frame.groupby(["g", "h"], dropna=False)["x"]
    if method == "iqr":
        q1, q3 = groups.transform("quantile", 0.25), groups.transform("quantile", 0.75)
        centre, reach = (q1 + q3) / 2, 2 * (q3 - q1)
    elif method == "zscore":
        centre, reach = groups.transform("mean"), 3 * groups.transform("std")
    else:
        centre = groups.transform("median")
        reach = 3.5 * 1.4826 * groups.transform(lambda x: (x - x.median()).abs().median())
    expected = np.flatnonzero((frame["x"] - centre).abs() > reach).tolist()
    rules = {"x": {"method": method, "by": ["g", "h"]}}
    assert flagged(rules, frame) == flagged(rules, frame, frame) == expected


def test_a_missing_key_is_a_group():
    data = {"g": ["a"] * 5 + [None] * 5, "x": [51, 52, 53, 54, 55, 1, 2, 3, 4, 53]}
    assert run(BY_G, data).findings.select("row", "group").rows() == [(9, "g=(missing)")]


def test_letter_case_and_spaces_keep_a_row_in_its_group_unless_the_history_has_both():
    rules = {"x": {"method": "iqr", "by": "g", "min_rows": 4}}
    history = {"g": ["FUEL OIL"] * 4 + ["Ab"] * 4 + ["AB"] * 4, "x": [1, 2, 3, 4] * 2 + [51, 52, 53, 54]}
    found = run(rules, {"g": [" Fuel  oil", "AB", "ab"], "x": [999] * 3}, history).findings
    assert found["group"].to_list() == ["g=FUEL OIL", "g=AB", "all rows"]


def test_small_and_unseen_groups_fall_back_one_column_at_a_time():
    history = {"g": list("aaaaaabbbb"), "h": list("xxxxyyxxxx"), "x": [1, 2, 3, 4, 5, 6, 11, 12, 13, 14]}
    batch = {"g": list("aaac"), "h": list("xyzx"), "x": [99, 99, 99, 99]}
    result = run({"x": {"method": "iqr", "by": ["g", "h"], "min_rows": 4}}, batch, history)
    assert result.findings["group"].to_list() == ["g=a, h=x", "g=a", "g=a", "all rows"]
    remarks = result.findings["reason"].str.extract(r"its own group (.*)\)").to_list()
    assert remarks == [None, "has too few", "was never seen", "was never seen"]
    assert result.coverage["fell_back"].to_list() == [3]


@pytest.mark.parametrize(("then", "now"), [([True, False], ["1", "0"]), ([1, 0], [True, False])])
def test_booleans_match_ones_and_zeros(then, now):
    history = {"g": np.repeat(then, 4), "x": [1, 2, 3, 4, 21, 22, 23, 24]}
    assert run(BY_G, {"g": now, "x": [22, 22]}, history).findings["row"].to_list() == [0]


@pytest.mark.parametrize("keys", [[1.0, 2.0], ["1", "2"], ["1.0", " 2 "], [Decimal("1.00"), Decimal("2.00")]])
def test_keys_match_across_types(keys):
    history = {"g": [1] * 4 + [2] * 4, "x": [1, 2, 3, 4, 21, 22, 23, 24]}
    assert run(BY_G, {"g": keys, "x": [22, 22]}, history).findings.select("row", "group").rows() == [
        (0, "g=1")
    ]


@pytest.mark.parametrize(
    ("typed", "text"),
    [
        (1.5, "1.5"),
        (Decimal("1.50"), "1.5"),
        (1e-7, "1e-07"),
        (1e20, "100000000000000000000"),
        (True, "TRUE"),
        (None, "N/A"),
        (float("nan"), ""),
        ("é", "e\u0301"),
        (date(2024, 1, 31), "2024-01-31 00:00:00"),
        (datetime(2024, 1, 31, 5, 30), "2024-01-31T05:30"),
        (datetime(2024, 1, 31, 5, 30), "2024-01-31T06:30:00.000+01:00"),
        (datetime(2024, 1, 31, 5, 30), "2024-01-31T05:30:00Z"),
    ],
)
def test_one_spelling_for_each_key(typed, text):
    assert key_text(pl.Series([typed])).to_list() == key_text(pl.Series([text])).to_list()


def test_codes_that_only_look_alike_stay_apart():
    codes = [
        "007",
        "7",
        "3.1",
        "3.10",
        "1E5",
        "100000",
        "NA",
        None,
        "12345678901234567890",
        "12345678901234567891",
    ]
    assert key_text(pl.Series(codes)).to_list() == codes


def test_keys_that_look_like_labels_stay_apart():
    keys = {"g": ["a, h=b"] * 4 + ["a"] * 4, "h": ["c"] * 4 + ["b, h=c"] * 4}
    history = {**keys, "x": [1, 2, 3, 4, 21, 22, 23, 24]}
    rules = {"x": {"method": "iqr", "by": ["g", "h"], "min_rows": 4}}
    assert flagged(rules, {**keys, "x": [2] * 8}, history) == [4, 5, 6, 7]


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        ([1.5, 2.5], ["1.50", "2.50"]),
        (["1.50", "2.50"], [1.5, 2.5]),
        (["3.1", "3.10"], ["3.1", "3.10"]),
        ([UUID(int=1), UUID(int=2)], [str(UUID(int=1)), str(UUID(int=2))]),
        (pd.period_range("2024-01", periods=2, freq="M"), ["2024-01", "2024-02"]),
        (pd.cut([1, 9], [0, 5, 10]), ["(0, 5]", "(5, 10]"]),
    ],
)
def test_a_baseline_finds_its_groups_in_another_spelling(fitted, given):
    history = pd.DataFrame({"g": pd.Series(fitted).repeat(4).array, "x": [1, 2, 3, 4, 21, 22, 23, 24]})
    result = run(BY_G, {"g": given, "x": [22, 22]}, history)
    assert (result.findings["row"].to_list(), result.coverage["fell_back"].item()) == ([0], 0)


def test_a_batch_with_no_known_group_is_noted():
    result = run(BY_G, {"g": ["c"], "x": [2]}, {"g": ["a"] * 4, "x": [1, 2, 3, 4]})
    assert "compared every row with a wider group" in result.notes[0]


SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "ties": lambda rng, n: rng.integers(0, 5, n) + 0.0,
    "mostly zero": lambda rng, n: (rng.random(n) < 0.02) * rng.exponential(size=n),
    "sorted": lambda rng, n: np.arange(n, dtype=float),
    "in step with the pilot": lambda rng, n: (np.arange(n) % 20 == 0) * 1e6 + rng.random(n),
    "placeholders": lambda rng, n: np.where(rng.random(n) < 0.2, 9e9, rng.normal(size=n)),
    "of every size": lambda rng, n: 10 ** rng.uniform(-300, 300, n),
    "extreme": lambda rng, n: rng.choice([-1.7e308, 1.7e308, 5e-324, 0.0, 1.0], n),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_selection_equals_sorting(shape):
    rng = np.random.default_rng(2)
    values = SHAPES[shape](rng, 1_200_000)
    in_order = np.sort(values)
    for ranks in (
        [300_000, 900_000, 300_001, 900_001],
        [600_000],
        [6_000, 1_194_000],
        [0, 1_199_999],
        range(9),
        [360, 2_161, 12_001, 30_002, 120_004, 600_000, 1_079_995, 1_199_639],
        range(0, 1_200_000, 100_000),
    ):
        assert select(values, np.array(ranks)).tolist() == in_order[list(ranks)].tolist()
    values = values[:240_000]
    for groups in (3, 24, 900, 20_000):
        codes = np.arange(len(values)) % groups
        codes = codes if groups == 24 else rng.permutation(codes)
        counts = np.bincount(codes)
        ranks = np.array([counts * 0, counts // 4, counts - 1])
        expected = values[np.lexsort([values, codes])][ranks + np.cumsum(counts) - counts]
        assert np.array_equal(GroupSamples(values, Grouping(codes, counts)).ordered(ranks), expected)


@pytest.mark.parametrize("share", [0.1, 0.9])
def test_some_rows_of_uneven_groups_are_sorted_by_group(share):
    rng = np.random.default_rng(3)
    codes = np.unique(rng.zipf(1.3, 20_000).clip(max=300), return_inverse=True)[1]
    values, rows = rng.normal(size=len(codes)), rng.random(len(codes)) < share
    counts = np.bincount(codes[rows], minlength=codes.max() + 1)
    groups = counts >= 3
    rows &= groups[codes]
    samples = GroupSamples(
        values[rows], PartOfGrouping(Grouping(codes, np.bincount(codes)), rows, groups, counts)
    )
    expected = [sorted(values[rows & (codes == group)]) for group in np.flatnonzero(groups)]
    assert [each.tolist() for each in samples.each_sorted()] == expected


@pytest.mark.parametrize(
    "keys",
    [
        pl.Series(["b", None, "a"]),
        pl.Series(["b", None, "a"], dtype=pl.Categorical("shops")),
        pl.Series(["b", None, "a"], dtype=pl.Enum(["a", "unused", "b"])),
        pl.Series([True, None, False]),
        pl.Series([-128, None, 127], dtype=pl.Int8),
        pl.Series([2**32 - 1, None, 2**32 - 9], dtype=pl.UInt32),
        pl.Series([-(2**63), None, 2**63 - 1]),
        pl.Series([19_000, None, 19_005]).cast(pl.Date),
    ],
    ids=lambda keys: str(keys.dtype.base_type()),
)
def test_each_type_of_key_names_its_own_group(keys):
    values = np.repeat([10.0, 20, 30], 40)
    values[[0, 40, 80]] += 5
    data = pl.DataFrame({"g": keys.gather(np.repeat(range(3), 40)), "x": values})
    findings = run({"x": {"method": "iqr", "by": "g"}}, data).findings
    labels = "g=" + keys.cast(pl.String).fill_null("(missing)")
    assert findings["row", "group", "upper"].rows() == list(
        zip([0, 40, 80], labels, [10, 20, 30], strict=True)
    )


def test_a_named_categorical_is_text():
    cells = pl.Series(["1", "2", "3", "2", "99"], dtype=pl.Categorical("amounts"))
    result = run({"x": {"method": "range", "max": 5, "action": "clip"}}, cells.to_frame("x"))
    assert (result.clean["x"].to_list(), result.clean["x"].dtype) == (["1", "2", "3", "2", "5"], cells.dtype)


def test_intervals_and_periods_are_keys():
    frame = pd.DataFrame({"x": [1.0] * 39 + [9] + [5.0] * 39 + [1], "n": [1] * 40 + [np.nan] * 40})
    frame["band"] = pd.cut(frame["n"], [0, 2, 4])
    frame["month"] = pd.to_datetime(frame["n"], unit="D").dt.to_period("M")
    findings = run({"x": {"method": "iqr", "by": ["band", "month"]}}, frame).findings
    assert findings["group"].tolist() == ['band="(0, 2]", month=1970-01', "band=(missing), month=(missing)"]


@pytest.mark.parametrize(
    ("spellings", "label"),
    [
        (["1", "1.0", " 1"], "g=1"),
        (["", None, "N/A"], "g=(missing)"),
        ([float("nan"), None, None], "g=(missing)"),
    ],
)
def test_spellings_of_one_key_in_one_column_are_one_group(spellings, label):
    findings = run({"x": {"method": "iqr", "by": "g"}}, {"g": spellings * 12, "x": [1] * 35 + [9]}).findings
    assert findings["group"].to_list() == [label] and "36 batch rows" in findings["reason"][0]
