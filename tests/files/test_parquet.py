import json
from base64 import b64encode
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from outlier_checks import DataError
from outlier_checks.io import concat
from tests.files.helpers import OURS, cells, lines, opened, save, setting, split, write
from tests.support import run

STAMPS = [datetime(2024, 1, day, 12, 0, 0, 5000, UTC) for day in (1, 2, 3)]
TYPED = pa.table(
    {
        "amount": pa.array([0.1, float("nan"), None], pa.float32()),
        "text": pa.array(["a", "b", None], pa.string()),
        "large": pa.array(["a", "b", "c"], pa.large_string()),
        "view": pa.array(["a", "b", "c"], pa.string_view()),
        "kind": pa.array(["x", "y", "x"]).cast(pa.dictionary(pa.int8(), pa.string())),
        "at": pa.array(STAMPS, pa.timestamp("ms", "Asia/Seoul")),
        "day": [date(2024, 1, 1), date(1800, 1, 1), None],
        "took": pa.array([timedelta(seconds=90)] * 3, pa.duration("s")),
        "price": pa.array([Decimal("1.50")] * 3, pa.decimal128(9, 2)),
        "huge": pa.array([Decimal("1.50")] * 3, pa.decimal256(50, 2)),
        "id": pa.array([2**64 - 1, 1, 2], pa.uint64()),
        "uuid": pa.array([UUID(int=1).bytes] * 3, pa.uuid()),
        "tags": [[1], [], None],
        "point": [{"x": 1.0, "on": date(2024, 1, 1)}] * 3,
        "map": pa.array([[("k", 1)]] * 3, pa.map_(pa.string(), pa.int32())),
        "bytes": [b"\xff", b"", None],
        "nothing": [None] * 3,
    },
    metadata={"origin": "till 4"},
)


def stored(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), path, **options)
    return path


def test_the_schema_goes_through_clean_quarantine_and_release(tmp_path):
    path = stored(tmp_path / "in.parquet", TYPED, compression="zstd")
    before = pq.read_table(path)
    clean, quarantine = split(opened(path), tmp_path, [False, True, False])
    released = write(opened(quarantine, []), tmp_path / "released.parquet", lambda chunk: chunk.drop(OURS))
    for output, rows in [(clean, [0, 2]), (released, [1])]:
        after = pq.read_table(output)
        assert after.schema.equals(before.schema, check_metadata=True)
        assert repr(after.to_pylist()) == repr([before.to_pylist()[row] for row in rows])
    assert pq.read_metadata(clean).row_group(0).column(0).compression == "ZSTD"
    assert lines(opened(path)) == [None] * 3


@pytest.mark.parametrize("name", ["amount", "text", "view", "kind", "at", "day", "took", "price", "id"])
def test_a_repair_keeps_the_type(tmp_path, name):
    path = stored(tmp_path / "in.parquet", TYPED)
    source = opened(path, [name])
    values = next(source.columns())[name].gather([None, 0])
    after = pq.read_table(write(source, tmp_path / "out.parquet", setting(name, [0, 1], values)))
    assert after.schema == pq.read_schema(path)
    assert after[name].to_pylist() == [None, TYPED[name][0].as_py(), TYPED[name][2].as_py()]


def test_typed_cells_in_other_formats(tmp_path):
    source = opened(stored(tmp_path / "in.parquet", TYPED))
    text = cells(write(source, tmp_path / "out.csv")).row(0, named=True)
    records = list(map(json.loads, write(source, tmp_path / "out.jsonl").read_text().splitlines()))
    header, first, *_ = openpyxl.load_workbook(write(source, tmp_path / "out.xlsx")).active.values
    for name, in_csv, in_json, in_excel in [
        ("amount", "0.1", 0.1, 0.1),
        ("at", *["2024-01-01 21:00:00.005+09:00"] * 3),
        ("day", "2024-01-01", "2024-01-01", datetime(2024, 1, 1)),
        ("price", "1.50", 1.5, 1.5),
        ("id", str(2**64 - 1), 2**64 - 1, str(2**64 - 1)),
        ("tags", "[1]", [1], "[1]"),
        ("bytes", "/w==", "/w==", "/w=="),
    ]:
        assert (text[name], records[0][name], first[header.index(name)]) == (in_csv, in_json, in_excel)
    assert [record["amount"] for record in records[1:]] == ["NaN", None]


def test_blanking_a_required_column_late_makes_it_optional(tmp_path):
    schema = pa.schema([pa.field("amount", pa.int64(), nullable=False), pa.field("text", pa.string())])
    rows = 400_001  # a full chunk, which is more than a row group, and then one row
    table = pa.table({"amount": range(rows), "text": pa.repeat("x" * 20, rows)}, schema)
    source = opened(stored(tmp_path / "in.parquet", table))
    blank = setting("amount", [0], [None], pl.Int64)
    out = write(source, tmp_path / "out.parquet", lambda chunk: blank(chunk) if len(chunk) == 1 else chunk)
    assert pq.read_table(out)["amount"].to_pylist() == [*range(rows - 1), None]
    assert len(list(tmp_path.iterdir())) == 2


def test_int96_keeps_its_nanoseconds(tmp_path):
    old = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    stamps = pa.array([1_700_000_000_123_456_789, -1, None], pa.timestamp("ns"))
    table = pa.table(
        {"amount": [1, 2, 3], "at": stamps, "nested": pa.StructArray.from_arrays([stamps], ["at"])}
    )
    for columns in (["amount", "at"], ["amount", "nested"]):
        path = stored(tmp_path / "in.parquet", table.select(columns), **old)
        assert pq.read_table(write(opened(path), tmp_path / "out.parquet")).equals(table.select(columns))
    both = table.append_column("until", [[datetime(9999, 12, 31)] * 3])
    with pytest.raises(DataError, match="no type holds both"):
        opened(stored(tmp_path / "in.parquet", both, **old))


@pytest.mark.parametrize(
    "index", [pd.RangeIndex(1001, 1005, name="id"), pd.RangeIndex(4, name="amount"), pd.RangeIndex(9, 1, -2)]
)
@pytest.mark.parametrize("cut", [4, 2])
def test_an_index_that_pandas_kept_only_in_the_metadata(tmp_path, index, cut):
    frame = pd.DataFrame({"amount": [1.0, 2, 3, 4]}, index)
    paths = [tmp_path / "a.parquet", tmp_path / "b.parquet"]
    frame.iloc[:cut].to_parquet(paths[0])
    frame.iloc[cut:].to_parquet(paths[1])
    clean, quarantine = split(opened(paths), tmp_path, [False, True, False, False])
    pd.testing.assert_frame_equal(pd.read_parquet(clean), frame.iloc[[0, 2, 3]])
    assert pd.read_parquet(quarantine).index.tolist() == [index[1]]


def test_a_rule_can_name_a_range_index_and_row_positions_are_no_column(tmp_path):
    frame = pd.DataFrame({"amount": [1] * 2000})
    frame.to_parquet(tmp_path / "in.parquet")
    assert cells(tmp_path / "in.parquet").columns == ["amount"]
    frame.rename_axis("id").to_parquet(tmp_path / "in.parquet")
    [columns] = opened(tmp_path / "in.parquet", ["id"], chunk_bytes=1).columns()
    assert columns["id"].to_list() == list(range(2000))


def test_sparks_footer_lists_every_column_that_is_written(tmp_path):
    key = b"org.apache.spark.sql.parquet.row.metadata"
    amount = {"name": "amount", "type": "double", "nullable": True, "metadata": {"comment": "net"}}
    table = pa.table(
        {"amount": [1.0, 500]}, metadata={key: json.dumps({"type": "struct", "fields": [amount]})}
    )
    stored(tmp_path / "in" / "year=2024" / "part.parquet", table)
    for data in (tmp_path / "in", table):
        run({"amount": {"method": "range", "max": 100}}, data).write(tmp_path / "run", report=False)
        for name in ("clean.parquet", "quarantine.parquet"):
            fields = json.loads(pq.read_metadata(tmp_path / "run" / name).metadata[key])["fields"]
            assert [field["name"] for field in fields] == pq.read_schema(tmp_path / "run" / name).names
            assert fields[0] == amount


def test_a_footer_that_counts_no_rows(tmp_path):
    path = stored(tmp_path / "in.parquet", {"amount": range(2000)}, store_schema=False)
    count, zero = b"\x16\xa0\x1f\x19\x1c\x19", b"\x16\x80\x00\x19\x1c\x19"  # in Thrift, before the row groups
    assert pq.read_metadata(save(path, path.read_bytes().replace(count, zero))).num_rows == 0
    assert cells(path)["amount"].to_list() == list(range(2000))


def test_sparks_far_dates_do_not_wrap_around(tmp_path):
    table = {"amount": [1], "until": [datetime(9999, 12, 31)]}
    path = stored(tmp_path / "in.parquet", table, use_deprecated_int96_timestamps=True, store_schema=False)
    out = write(opened(path), tmp_path / "out.parquet")
    assert pq.read_table(out, coerce_int96_timestamp_unit="us").to_pydict() == table
    assert cells(out)["until"].to_list() == table["until"]


def test_a_pandas_index_comes_back(tmp_path):
    frame = pd.DataFrame({"amount": pd.array([1, None, 3], "Int32")}, index=pd.Index(list("abc"), name="key"))
    frame.to_parquet(tmp_path / "in.parquet")
    clean, _ = split(opened(tmp_path / "in.parquet"), tmp_path, [True, False, False])
    pd.testing.assert_frame_equal(pd.read_parquet(clean), frame.iloc[1:])


@pytest.mark.parametrize("given", ["sales [1]", "sales [1]/**/*.parquet", "sales [1]/*"])
def test_partitions_become_columns(tmp_path, given):
    for index, folder in enumerate(
        ["month=2/shop=007", "month=10/shop=a%2Fb", "month=11/shop=__HIVE_DEFAULT_PARTITION__"]
    ):
        stored(tmp_path / "sales [1]" / folder / "part-0.parquet", {"amount": [index]})
    save(tmp_path / "sales [1]" / "_SUCCESS", "")
    stored(tmp_path / "sales [1]" / "_temporary" / "part-0.parquet", {"amount": [99]})
    assert cells(tmp_path / given).rows() == [(0, 2, "007"), (1, 10, "a/b"), (2, 11, None)]


def test_a_lone_file_gains_only_the_partitions_that_rules_name(tmp_path):
    path = stored(tmp_path / "year=2024" / "month=1" / "part.parquet", {"amount": [5]})
    assert cells(path).columns == ["amount"]
    assert cells(path, ["amount", "year"]).rows() == [(5, 2024)]


def test_files_whose_schemas_drifted(tmp_path):
    first = stored(tmp_path / "a.parquet", {"amount": pa.array([1], pa.int32()), "note": [None]})
    second = stored(tmp_path / "b.parquet", {"new": [True], "note": ["x"], "Amount": [2.5]})
    source = opened([first, second])
    assert pq.read_table(write(source, tmp_path / "out.parquet")).to_pylist() == [
        {"amount": 1.0, "note": None, "new": None},
        {"amount": 2.5, "note": "x", "new": True},
    ]
    assert any("int32, double" in note for note in source.notes)
    with pytest.raises(DataError, match="'amount' is stored as int32, string"):
        opened([first, stored(tmp_path / "c.parquet", {"amount": ["1"]})])


def test_nested_view_types_of_other_writers(tmp_path):
    def schema(text):
        return pa.schema({"amount": pa.int64(), "tags": pa.list_(pa.struct({"tag": text}))})

    table = pa.table({"amount": [1, 2, 3], "tags": [[{"tag": "x"}]] * 3}, schema(pa.string()))
    with pq.ParquetWriter(tmp_path / "in.parquet", table.schema, store_schema=False) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"ARROW:schema": b64encode(schema(pa.string_view()).serialize())})
    clean, _ = split(opened(tmp_path / "in.parquet"), tmp_path, [True, False, False])
    assert pq.read_table(clean).to_pylist() == table.to_pylist()[1:]


def test_long_repeated_text_makes_smaller_chunks(tmp_path):
    source = opened(stored(tmp_path / "in.parquet", {"amount": [1] * 5000, "text": ["x" * 10_000] * 5000}))
    assert max(map(len, source.chunks())) < 3500


@pytest.mark.parametrize("wanted", [["month"], ["a.b", "month"], []])
def test_reading_only_the_wanted_columns(tmp_path, wanted):
    stored(tmp_path / "month=3" / "part.parquet", {"a": [{"b": 0}] * 2000, "a.b": [3] * 2000})
    [columns] = opened(tmp_path, wanted, chunk_bytes=1).columns()
    assert (len(columns), columns.to_dict(as_series=False)) == (2000, dict.fromkeys(wanted, [3] * 2000))


def test_categories_keep_their_order_through_a_correction(tmp_path):
    sizes = pd.Categorical(["L", "S", "L"], ["S", "M", "L"], ordered=True)
    pd.DataFrame({"amount": [1, 2, 3], "size": sizes}).to_parquet(tmp_path / "in.parquet")
    out = write(opened(tmp_path / "in.parquet"), tmp_path / "out.parquet", setting("size", [0], ["M"]))
    sizes[0] = "M"
    pd.testing.assert_extension_array_equal(pd.read_parquet(out)["size"].array, sizes)


def test_a_polars_frame_comes_back_with_its_types(tmp_path):
    frame = pl.DataFrame({"amount": [1.5], "size": pl.Series(["S"], dtype=pl.Enum(["S", "M"]))})
    frame.write_parquet(tmp_path / "in.parquet")
    assert cells(write(opened(tmp_path / "in.parquet"), tmp_path / "out.parquet")).schema == frame.schema


def test_no_rows(tmp_path):
    source = opened(stored(tmp_path / "in.parquet", TYPED.slice(0, 0)))
    assert pq.read_table(write(source, tmp_path / "out.parquet")).shape == (0, TYPED.num_columns)


def test_a_cut_file(tmp_path):
    path = stored(tmp_path / "in.parquet", TYPED)
    with pytest.raises(DataError, match="cut short"):
        cells(save(path, path.read_bytes()[:-20]))


@pytest.mark.parametrize("odd_index", [False, True])
def test_small_files_keep_their_rows_folders_and_index_among_unlike_ones(tmp_path, odd_index):
    frames = {}
    for day in range(12):
        frame = pd.DataFrame({"amount": np.arange(day % 5) + day * (1.5 if day == 7 else 1)})
        frame["kind"] = pd.Categorical([f"kind {day}"] * len(frame))
        frame.index += 100 * (odd_index and day == 3)
        (tmp_path / f"day={day}").mkdir()
        frame.to_parquet(path := tmp_path / f"day={day}" / "part.parquet")
        frames[str(path)] = frame.assign(day=day)
    expected, source = pd.concat(frames.values()), opened(tmp_path)
    found = concat(source.chunks())
    for name in ("amount", "kind", "day"):
        assert found[name].to_list() == expected[name].tolist()
    assert not odd_index or found["__index_level_0__"].to_list() == expected.index.tolist()
    files = [file for chunk in source.chunks() for file in chunk.locate(np.arange(len(chunk)))["file"]]
    assert files == [path for path, frame in frames.items() for _ in range(len(frame))]
