import csv

import polars as pl
import pytest

from outlier_checks import DataError
from tests.files.helpers import OURS, REASON, cells, opened, save, setting, with_ours, write


def test_a_repair_changes_one_cell_and_keeps_its_quoting(tmp_path):
    source = opened(
        save(tmp_path / "in.csv", 'a,amount,b\r\n"x",1.50, y\r\n"p\nq","9",""\r\nr,8,s\nt,7,u\r\n')
    )
    out = write(source, tmp_path / "out.csv", setting("AMOUNT", [1, 2, 3], ["3", "1,000", None]))
    assert out.read_bytes() == b'a,amount,b\r\n"x",1.50, y\r\n"p\nq","3",""\r\nr,"1,000",s\nt,,u\r\n'


def test_a_repair_leaves_the_chunk_as_it_was(tmp_path):
    [chunk] = opened(save(tmp_path / "in.csv", "amount\n1\n2\n")).chunks()
    assert setting("amount", [0], ["5"])(chunk).select(["amount"])["amount"].to_list() == ["5", "2"]
    assert chunk.cells()["amount"].to_list() == ["1", "2"]


def test_blanking_the_only_column_keeps_the_row(tmp_path):
    source = opened(save(tmp_path / "in.csv", "amount\n1\n2\n"))
    out = write(source, tmp_path / "out.csv", setting("amount", [0], [None], pl.String))
    assert cells(out).rows() == [(None,), ("2",)]


@pytest.mark.parametrize("start", ["=", "+", "-", "@", "\t", " ="])
def test_our_cells_never_start_like_a_formula_and_the_users_stay(tmp_path, start):
    source = opened(save(tmp_path / "in.csv", "note,amount\n=1+1,-5\n"))
    out = write(source, tmp_path / "out.csv", lambda chunk: with_ours(chunk, start + "SUM(A1)"))
    assert list(csv.reader(out.read_text().splitlines()))[1] == [
        "=1+1",
        "-5",
        "0",
        "amount",
        f"'{start}SUM(A1)",
    ]


@pytest.mark.parametrize(("encoding", "reason"), [("cp949", REASON), ("cp1251", REASON.replace("×", "x"))])
def test_a_reason_survives_the_encoding(tmp_path, encoding, reason):
    source = opened(save(tmp_path / "in.csv", "city,amount\nОмск,9\n".encode(encoding)), encoding=encoding)
    out = write(source, tmp_path / "out.csv", with_ours)
    assert list(csv.reader(out.read_text(encoding).splitlines()))[1] == ["Омск", "9", "0", "amount", reason]


def test_a_correction_that_the_encoding_lacks_is_refused(tmp_path):
    source = opened(save(tmp_path / "in.csv", "city,amount\nOslo,9\n"), encoding="cp1252")
    with pytest.raises(DataError, match="'서울' cannot be written in cp1252"):
        write(source, tmp_path / "out.csv", setting("city", [0], ["서울"]))


def test_the_quarantine_reads_back_under_the_settings_meant_for_the_input(tmp_path):
    read = {"header_line": 2, "totals": "skip", "encoding": "cp1252", "separator": ";"}
    table = '"name";amount\r\n"Köln";1,5\r\n'.encode("cp1252")
    source = opened(save(tmp_path / "in.csv", b"Title\r\n" + table), **read)
    quarantine = opened(write(source, tmp_path / "quarantine.csv", with_ours), [], **read)
    assert write(quarantine, tmp_path / "released.csv", lambda chunk: chunk.drop(OURS)).read_bytes() == table
    for extension in ["tsv", "jsonl", "xlsx", "parquet"]:
        other = write(source, tmp_path / f"quarantine.{extension}", with_ours)
        assert cells(other, [], **read).select("name", "amount", "_reason").rows() == [
            ("Köln", "1,5", REASON)
        ]


def test_our_columns_line_up_after_trailing_separators(tmp_path):
    source = opened(save(tmp_path / "in.csv", "id,amount\n1,2,\n3,4,\n"))
    out = write(source, tmp_path / "out.csv", lambda chunk: with_ours(chunk, "why"))
    assert out.read_text() == "id,amount,_row,_rules,_reason\n1,2,0,amount,why\n3,4,1,amount,why\n"
