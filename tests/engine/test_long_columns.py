"""The paths that only long columns and many chunks take, against plain NumPy, pandas and Python."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from outlier_checks.common import arrays
from outlier_checks.engine.prepare.units import standard
from tests.files.helpers import checked
from tests.support import run

ROWS = 600_000


def test_array_helpers_equal_numpy():
    rng = np.random.default_rng(0)
    codes, keep = rng.integers(0, 200_000, ROWS), rng.random(ROWS) < 0.9
    assert np.array_equal(arrays.kept(codes, keep), codes[keep])
    assert np.array_equal(arrays.rows_where(ROWS, lambda block: keep[block]), np.flatnonzero(keep))
    assert np.array_equal(arrays.counts_of(codes % 7, 9), np.bincount(codes % 7, minlength=9))
    assert np.array_equal(arrays.order_of(codes), np.argsort(codes, kind="stable"))
    assert np.array_equal(
        arrays.union([np.sort(codes[:999]), np.arange(50)]), np.union1d(codes[:999], range(50))
    )


def test_a_short_float_becomes_the_decimal_that_numpy_prints():
    rng = np.random.default_rng(1)
    any_bits = rng.integers(0, 2**32, 20_000, dtype=np.uint32).view(np.float32)
    usual = [
        rng.lognormal(0, 5, 20_000),
        rng.normal(0, 99, 5_000).round(2),
        2.0 ** np.arange(-30, 30),
        [0, np.inf],
    ]
    short = np.concatenate([any_bits, *usual], dtype=np.float32)
    expected = [float(str(value)) for value in short]
    assert np.array_equal(standard(pl.Series(short)).to_numpy(), expected, equal_nan=True)
    assert standard(pl.Series([0.1, None], dtype=pl.Float32)).to_list() == [0.1, None]


@pytest.mark.parametrize("gaps", [0, 0.02, 0.7])
def test_uneven_groups_with_gaps_flag_what_pandas_does(gaps):
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"g": rng.zipf(1.4, ROWS) % 5000, "x": rng.standard_t(5, ROWS)})
    frame.loc[rng.random(ROWS) < gaps, "x"] = np.nan
    groups = frame.groupby("g")["x"]
    q1, q3 = (
        groups.transform("quantile", share).where(groups.transform("count") >= 30, frame["x"].quantile(share))
        for share in (0.25, 0.75)
    )
    expected = np.flatnonzero((frame["x"] < q1 - 1.5 * (q3 - q1)) | (frame["x"] > q3 + 1.5 * (q3 - q1)))
    findings = run({"x": {"method": "iqr", "by": "g"}}, pl.from_pandas(frame)).findings
    assert np.array_equal(findings["row"], expected)


def test_each_of_many_findings_has_its_own_reason():
    rng = np.random.default_rng(3)
    data = {name: rng.integers(0, 3000, 120_000) for name in "ab"}
    result = run({name: {"method": "range", "max": 999} for name in data}, data)
    each = [
        [
            f"{name} {value:,} is above 999, the upper bound (fixed maximum)"
            for name, value in zip(data, row, strict=True)
            if value > 999
        ]
        for row in zip(*data.values(), strict=True)
    ]
    assert result.findings["reason"].to_list() == [reason for row in each for reason in row]
    assert result.quarantined["_reason"].to_list() == [" | ".join(row) for row in each if row]


def test_a_tall_pandas_frame_keeps_every_type_and_can_be_edited():
    numbers = np.random.default_rng(4).integers(0, 100, 150_000)
    types = ["f2", "f4", "f8", "i1", "u8", "?", "c16", "M8[s]", "m8[ms]", "O"]
    frame = pd.DataFrame({kind: numbers.astype(kind) for kind in types})
    frame = frame.assign(**{kind: frame["f8"].astype(kind) for kind in ("Int64", "category", "str")})
    clean = run({"f8": {"method": "range", "max": 90}}, frame).clean
    pd.testing.assert_frame_equal(clean, frame[numbers <= 90])
    before = frame.copy()
    for position in range(clean.shape[1]):
        clean.iloc[0, position] = clean.iloc[1, position]
    assert clean.iloc[0].equals(clean.iloc[1].rename(clean.index[0]))
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("rows", [200, 150_000])
def test_columns_that_pandas_cannot_take_rows_of_are_split_all_the_same(rows):
    numbers = np.arange(rows) % 100
    views = pd.arrays.ArrowExtensionArray(pa.array(numbers.astype(str).tolist(), pa.string_view()))
    frame = pd.DataFrame({"x": numbers.astype(">f8"), "views": views})
    result = run({"x": {"method": "range", "max": 95}}, frame)
    for part, expected in (
        (result.clean, numbers[numbers <= 95]),
        (result.quarantined, numbers[numbers > 95]),
    ):
        assert part.dtypes[:2].equals(frame.dtypes)
        assert part["x"].tolist() == list(map(int, part["views"])) == expected.tolist()


def test_windows_of_time_in_groups_that_share_moments():
    rng = np.random.default_rng(5)
    at = np.datetime64("2024-01-01", "us") + rng.integers(0, 300, 900) * np.timedelta64(1, "h")
    groups, values = rng.integers(0, 3, 900), rng.standard_t(2, 900)
    rule = {"method": "iqr", "by": "g", "window": {"order": "at", "size": "40h"}}
    expected = []
    for row, value in enumerate(values):
        near = values[(groups == groups[row]) & (abs(at - at[row]) <= np.timedelta64(20, "h"))]
        q1, q3 = np.quantile(near, [0.25, 0.75])
        expected += [row] * (not q1 - 1.5 * (q3 - q1) <= value <= q3 + 1.5 * (q3 - q1))
    assert run({"x": rule}, {"at": at, "g": groups, "x": values}).findings["row"].to_list() == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["1.5", "2.5", ""] * 200 + ["99"],
        [""] * 300 + ["1.5", "2.5"] * 150 + ["99"],
        ["1.5", "2.5"] * 100 + [""] * 200 + ["1.5", "oops"] + ["2.5"] * 200,
        [""] * 300 + ["2024-01-01", "2024-01-02"] * 150 + ["2030-01-01"],
    ],
    ids=["gaps", "starts empty", "late text", "late dates"],
)
def test_a_file_in_many_chunks_is_judged_as_in_one(tmp_path, cells):
    path = tmp_path / "in.csv"
    path.write_text("n,x\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells)))
    findings, _ = checked({"x": "iqr"}, path, chunk_bytes=300)
    assert len(findings) == 1
    assert findings.equals(checked({"x": "iqr"}, path)[0])
