import hashlib
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from outlier_checks import ConfigError, DataError
from outlier_checks.io import concat, output_extension
from tests.files.helpers import cells, opened, save, write


def test_files_in_other_orders_and_dialects_take_the_first_ones(tmp_path):
    files = [
        save(tmp_path / "a.csv", 'id,amount\r\n"1",10\r\n'),
        save(tmp_path / "b.csv", 'AMOUNT,id\n20,"2"\n'),
        save(tmp_path / "c.tsv", "Title\nid\tamount\n3,x\t30\n".encode("utf-16")),
    ]
    source = opened(files)
    written = write(source, tmp_path / "out.csv").read_bytes()
    assert written == b'id,amount\r\n"1",10\r\n"2",20\r\n"3,x",30\r\n'
    places = [chunk.locate(np.array([0])).row(0) for chunk in source.chunks()]
    assert places == [(str(path), line) for path, line in zip(files, [2, 2, 3], strict=True)]


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_small_files_share_a_chunk_and_each_row_knows_its_file(tmp_path, extension):
    for day, amounts in enumerate([[1, 2], [], [3]]):
        table = pl.DataFrame({"amount": amounts}, schema={"amount": pl.Int64})
        getattr(table, f"write_{extension}")(tmp_path / f"{day}.{extension}")
    [chunk] = opened(tmp_path).chunks()
    assert chunk.select(["amount"])["amount"].cast(pl.Int64).to_list() == [1, 2, 3]
    places = chunk.take(np.array([1, 2])).locate(np.arange(2))
    assert places["file"].to_list() == [str(tmp_path / f"{day}.{extension}") for day in (0, 2)]
    assert places["line"].to_list() == ([3, 2] if extension == "csv" else [None, None])


def test_a_column_that_only_some_files_have_is_blank_in_the_others(tmp_path):
    files = [save(tmp_path / "a.csv", "id,amount,\n1,10,\n"), save(tmp_path / "b.csv", "amount,note\n20,x\n")]
    source = opened(files)
    assert write(source, tmp_path / "out.csv").read_text() == "id,amount,note\n1,10,\n,20,x\n"
    assert "'note' is blank" in source.notes[0]
    with pytest.raises(DataError, match=r"b\.csv has no column 'id'"):
        opened(files, ["id"])


def test_characters_of_every_file_fit_the_output(tmp_path):
    first = save(tmp_path / "a.csv", "city,amount\nKöln,1\n".encode("cp1252"))
    second = save(tmp_path / "b.csv", "city,amount\n서울,2\n".encode("utf-8-sig"))
    out = write(opened([first, second], encoding="cp1252"), tmp_path / "out.csv")
    assert out.read_text("utf-8-sig") == "city,amount\nKöln,1\n서울,2\n"


@pytest.mark.parametrize("given", ["", "*.csv", "day?*.csv"])
def test_folders_and_patterns_go_in_natural_order(tmp_path, given):
    folder = tmp_path / "매출 [old] (2)"
    for day in (10, 2, 1):
        save(folder / f"day{day}.csv", f"amount\n{day}\n")
    save(folder / "README.md", "Sales")
    assert cells(folder / given)["amount"].to_list() == ["1", "2", "10"]


def test_a_name_with_brackets_is_no_pattern_and_a_repeat_is_read_once(tmp_path):
    save(tmp_path / "s1.csv", "amount\n1\n")
    path = save(tmp_path / "s[1].csv", "amount\n2\n")
    assert cells([path, str(path)]).rows() == [("2",)]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("sale.csv", "Did you mean 'sales.csv'"),
        ("*.xlsx", "No file matches"),
        ("", "one batch has one format"),
    ],
)
def test_paths_that_give_no_batch(tmp_path, given, message):
    save(tmp_path / "sales.csv", "amount\n1\n")
    save(tmp_path / "more.jsonl", '{"amount": 1}\n')
    with pytest.raises(DataError, match=message):
        opened(tmp_path / given)


def test_digest(tmp_path):
    files = [save(tmp_path / f"{number}.csv", f"amount\n{number}\n") for number in (1, 2)]
    digests = [hashlib.sha256(path.read_bytes()).hexdigest() for path in files]
    assert opened(files[0]).digest() == digests[0]
    assert opened(files).digest() == hashlib.sha256("".join(digests).encode()).hexdigest()


def test_the_digest_is_never_that_of_a_later_file(tmp_path):
    source = opened(save(tmp_path / "in.csv", "amount\n1\n"))
    save(tmp_path / "in.csv", "amount\n22\n")
    with pytest.raises(DataError, match="has changed since the run opened it"):
        source.digest()


def test_a_small_input_is_read_once(tmp_path):
    path = save(tmp_path / "in.csv", "id,amount\n1,2\n")
    source = opened(path)
    assert [frame.rows() for frame in source.columns()] == [[("2",)]]
    path.unlink()
    assert [chunk.cells().rows() for chunk in source.chunks()] == [[("1", "2")]]


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_a_large_input_streams_and_must_not_change_between_passes(tmp_path, extension):
    table, path = pl.DataFrame({"id": range(900_000), "Amount": range(900_000)}), tmp_path / f"in.{extension}"
    getattr(table, f"write_{extension}")(path)
    source = opened(path, chunk_bytes=1 << 18)
    frames, shares = zip(*[(frame, source.progress()) for frame in source.columns()], strict=True)
    assert len(frames) > 2 and list(shares) == sorted(set(shares)) and shares[-1] == 1
    assert pl.concat(frames).cast(pl.Int64).equals(table.select(amount="Amount"))
    assert concat(source.chunks()).cast(pl.Int64).equals(table)
    getattr(table.head(5), f"write_{extension}")(path)
    with pytest.raises(DataError, match="has changed since the run opened it"):
        list(source.chunks())


def test_output_extension(tmp_path):
    source = opened(save(tmp_path / "in.TXT", "amount\n1\n"))
    asked = [None, "Parquet", ".csv.gz", "excel"]
    assert [output_extension(source, name) for name in asked] == ["txt", "parquet", "csv.gz", "xlsx"]
    with pytest.raises(ConfigError, match="Did you mean 'parquet'"):
        output_extension(source, "parkuet")


def test_csv_needs_no_heavy_library(tmp_path):
    script = """
import sys
from pathlib import Path
import numpy as np, polars as pl
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.io import open_files, open_writer

source = open_files(sys.argv[1:], ["amount"], ReadOptions())
[chunk] = source.chunks()
with open_writer(source, Path(sys.argv[1] + ".out"), "csv") as writer:
    repaired = chunk.replace("amount", np.array([0]), pl.Series(["5"]))
    writer.write(repaired.append(pl.DataFrame({"_row": [0, 1]})))
print(sorted({"pyarrow.compute", "pandas", "openpyxl"} & set(sys.modules)))
"""
    path = save(tmp_path / "in.csv", 'id,amount\n"a",1\nb,2\n')
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert done.stdout.strip() == "[]", done.stderr
