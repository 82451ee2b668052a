"""Arrow streams, iterators of frames, and the cells of frames that are written to a run folder."""

import io
import json
from datetime import timedelta
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import outlier_checks as oc
from tests.support import run

RULES = {"amount": {"method": "iqr", "by": "shop"}}
AT_MOST_100 = {"amount": {"method": "range", "max": 100}}
random = np.random.default_rng(0)
SALES = pl.DataFrame({"shop": random.choice(list("abc"), 900), "amount": random.standard_t(3, 900)})
STREAMS = {
    "duckdb": lambda: duckdb.from_arrow(SALES.to_arrow()),
    "reader": lambda: SALES.to_arrow().to_reader(100),
    "polars": lambda: SALES.iter_slices(70),
    "pandas": lambda: (part.to_pandas() for part in SALES.iter_slices(400)),
    "list": lambda: SALES.to_arrow().to_batches(500),
}


@pytest.mark.parametrize("history", [None, SALES])
@pytest.mark.parametrize("kind", STREAMS)
def test_a_stream_gives_what_the_whole_frame_gives(tmp_path, kind, history):
    whole, result = run(RULES, SALES, history), run(RULES, STREAMS[kind](), history)
    assert len(whole.findings) > 10
    assert result.findings.equals(whole.findings) and result.clean.equals(whole.clean)
    result.write(tmp_path / "run", format="csv", report=False)
    assert pl.read_csv(tmp_path / "run" / "clean.csv").equals(whole.clean)


def test_fit_on_a_stream():
    checks = oc.load({"rules": RULES})
    streamed, whole = checks.fit(STREAMS["reader"]()), checks.fit(SALES)
    assert checks.run(SALES, streamed).findings.equals(checks.run(SALES, whole).findings)


def test_a_long_stream_keeps_its_row_numbers():
    parts = (pl.DataFrame({"amount": np.r_[np.ones(149_999), 500]}) for _ in range(4))
    assert run(AT_MOST_100, parts).findings["row"].to_list() == [149_999, 299_999, 449_999, 599_999]


def test_types_that_drift_between_frames(tmp_path):
    text = "amount,note,code\n1,,7\n2,,8\n500.5,late,x9\n3,,10\n"
    result = run(AT_MOST_100, pd.read_csv(io.StringIO(text), chunksize=2))
    result.write(tmp_path / "run", report=False)
    clean = pl.read_parquet(tmp_path / "run" / "clean.parquet")
    assert clean.rows() == [(1.0, None, "7"), (2.0, None, "8"), (3.0, None, "10")]
    assert result.quarantined.row(0)[:3] == (500.5, "late", "x9")


def test_decimals_keep_their_digits_beside_floats():
    frames = [pa.table({"amount": [1], "sum": [cell]}) for cell in (Decimal("12345678901234567.89"), 0.5)]
    assert run(AT_MOST_100, frames).clean["sum"].to_list() == ["12345678901234567.89", "0.5"]


def test_a_type_that_parquet_lacks_is_a_clear_error(tmp_path):
    result = run(AT_MOST_100, duckdb.sql("select 1 as amount, [interval 1 day] as waits"))
    with pytest.raises(oc.DataError, match=r"Parquet cannot store .* month_day_nano_interval"):
        result.write(tmp_path, report=False)


def test_frames_with_other_columns_are_refused():
    with pytest.raises(oc.DataError, match="Only some of the frames have the column 'shop'"):
        run(AT_MOST_100, iter([SALES, SALES.drop("shop")]))
    with pytest.raises(oc.DataError, match="Cannot check a int"):
        run(AT_MOST_100, [1, 2])


def test_a_stream_with_no_rows_fails_as_an_empty_batch():
    for data in (iter([]), SALES.clear().to_arrow().to_reader()):
        result = oc.load({"rules": AT_MOST_100}).run(data)
        assert not result.passed and result.rows["input"] == 0


def test_a_stream_that_breaks_off_is_an_error():
    def batches():
        yield from SALES.to_arrow().to_batches()
        raise OSError("connection lost")

    with pytest.raises(oc.DataError, match="connection lost"):
        run(AT_MOST_100, pa.RecordBatchReader.from_batches(SALES.to_arrow().schema, batches()))


def test_an_iterator_of_paths(tmp_path):
    SALES.write_csv(tmp_path / "a.csv")
    assert run(AT_MOST_100, tmp_path.glob("*.csv")).rows["input"] == len(SALES)


def test_sql_intervals():
    sql = "select 1 amount, unnest([interval '1 day 90 seconds', null]) took, interval '2 months' term"
    clean = run(AT_MOST_100, duckdb.sql(sql)).clean
    assert clean.rows() == [(1, timedelta(days=1, seconds=90), "P2M0DT0S"), (1, None, "P2M0DT0S")]


@pytest.mark.parametrize(
    "cells",
    [
        [{"a": 1}, {"a": "x"}, None],
        [{"a": 1}, {"b": 2}, {"a": 3}],
        [{"a": 1}, {"a": 1.5}, {"a": 2}],
        [{}, {}, {}],
        [[1, "é"], "text", 5],
    ],
)
def test_json_cells_of_a_frame_are_written_as_they_were(tmp_path, cells):
    run(AT_MOST_100, pd.DataFrame({"amount": [1, 500, 2], "meta": cells})).write(
        tmp_path / "run", report=False
    )
    clean, quarantine = (
        pl.read_parquet(tmp_path / "run" / f"{name}.parquet") for name in ("clean", "quarantine")
    )
    written = [clean["meta"][0], quarantine["meta"][0], clean["meta"][1]]
    assert repr([cell and json.loads(cell) for cell in written]) == repr(cells)


def test_dicts_of_one_shape_stay_a_struct(tmp_path):
    cells = [{"a": 1, "b": ["x"]}, {"a": 2, "b": []}]
    run(AT_MOST_100, pd.DataFrame({"amount": [1, 2], "meta": cells})).write(tmp_path / "run", report=False)
    assert pq.read_table(tmp_path / "run" / "clean.parquet")["meta"].to_pylist() == cells


def test_an_arrow_table_keeps_the_index_in_its_pandas_metadata():
    frame = pd.DataFrame({"amount": [1, 500, 2]}, pd.RangeIndex(1001, 1004, name="id"))
    pd.testing.assert_frame_equal(
        run(AT_MOST_100, pa.table(frame)).clean.to_pandas(), frame.iloc[[0, 2]], check_index_type=False
    )
