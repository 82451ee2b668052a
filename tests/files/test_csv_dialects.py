import csv
import gzip
import random

import numpy as np
import pytest

from outlier_checks import DataError
from outlier_checks.io import concat
from outlier_checks.io.text_files import split_lines
from tests.files.helpers import cells, lines, opened, save, write

PLAIN = "id,city,amount\n007,Köln,1.50\n008,NA,-20\n009,,3e2\n"
ROWS = [("007", "Köln", "1.50"), ("008", "NA", "-20"), ("009", None, "3e2")]
KEPT_EXACTLY = {
    "plain": PLAIN,
    "semicolons": PLAIN.replace(",", ";"),
    "tabs": PLAIN.replace(",", "\t"),
    "pipes": PLAIN.replace(",", "|"),
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "mixed line ends": PLAIN.replace("\n", "\r\n", 2).replace("-20\n", "-20\r"),
    "utf-8 mark": PLAIN.encode("utf-8-sig"),
    "utf-16 le": ("\ufeff" + PLAIN).encode("utf-16-le"),
    "utf-16 be": ("\ufeff" + PLAIN).encode("utf-16-be"),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in PLAIN.splitlines()),
    "header case and spaces": PLAIN.replace("amount", " AMOUNT\xa0"),
    "trailing separator": PLAIN.replace("\n", ",\n"),
    "trailing separator in the header": PLAIN.replace("\n", ",\n", 1),
    "trailing separator in the rows": PLAIN.replace("\n", ",,\n").replace("amount,,", "amount"),
}
TIDIED = {
    "no last line end": PLAIN.rstrip(),
    "blank rows": "\n" + PLAIN.replace("\n", "\n\n  \n,,\n"),
    "sep line": "sep=,\n" + PLAIN,
    "title": "Sales, by city; 2024\n\n" + PLAIN,
    "padded title": "Sales,,\n,,\n" + PLAIN,
    "title with a lone quote": '"Sales\n' + PLAIN,
    "export details": "Exported,2024-01-31\nBy,till 4\n" + PLAIN,
    "group names": "Order,,Money\n" + PLAIN,
    "comment": "# amount in EUR\n" + PLAIN,
}


@pytest.mark.parametrize("wanted", [["amount"], []])
@pytest.mark.parametrize("kind", [*KEPT_EXACTLY, *TIDIED])
def test_each_dialect_gives_the_same_cells(tmp_path, kind, wanted):
    assert cells(save(tmp_path / "in.csv", (KEPT_EXACTLY | TIDIED)[kind]), wanted).rows() == ROWS


@pytest.mark.parametrize("kind", KEPT_EXACTLY)
def test_untouched_files_come_out_byte_for_byte(tmp_path, kind):
    path = save(tmp_path / "in.csv", KEPT_EXACTLY[kind])
    assert write(opened(path), tmp_path / "out.csv").read_bytes() == path.read_bytes()


@pytest.mark.parametrize("kind", TIDIED)
def test_outputs_hold_only_the_header_and_the_rows(tmp_path, kind):
    source = opened(save(tmp_path / "in.csv", TIDIED[kind]))
    assert write(source, tmp_path / "out.csv").read_bytes() == PLAIN.encode()


@pytest.mark.parametrize(
    ("name", "codec", "city"),
    [
        ("cp949", "cp949", "똠서울"),
        ("latin-1", "latin-1", "Köln"),
        ("windows-1252", "cp1252", "€ Köln"),
        ("shift_jis", "cp932", "表①"),
        ("utf-8-sig", "utf-8-sig", "Köln"),
        ("utf-16le", "utf-16-le", "Köln"),
        ("cp850", "cp850", "Köln"),
    ],
)
def test_a_named_encoding_is_read_and_written(tmp_path, name, codec, city):
    path = save(tmp_path / "in.csv", f"city|amount\n{city}|1\n".encode(codec))
    assert cells(path, encoding=name).rows() == [(city, "1")]
    assert write(opened(path, encoding=name), tmp_path / "out.csv").read_bytes() == path.read_bytes()


def test_a_byte_order_mark_beats_the_setting(tmp_path):
    assert cells(save(tmp_path / "in.csv", PLAIN.encode("utf-16")), encoding="cp949").rows() == ROWS


def test_gzip_is_known_by_its_bytes_and_written_reproducibly(tmp_path):
    source = opened(save(tmp_path / "in.CSV", gzip.compress(PLAIN.encode())))
    assert source.extension == "csv.gz"
    written = write(source, tmp_path / "a.csv.gz").read_bytes()
    assert gzip.decompress(written) == PLAIN.encode()
    assert written == write(source, tmp_path / "b.csv.gz").read_bytes()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ('5" pipe', '5" pipe'),
        ('"Big" Joe', '"Big" Joe'),
        (' "a, b" ', "a, b"),
        ('"say ""hi"""', 'say "hi"'),
        ('"a\r\n\r\nb"', "a\r\n\r\nb"),
        ("nul\0", "nul\0"),
        ("x^y", "x^y"),  # also how a zlib stream starts
    ],
)
def test_awkward_cells(tmp_path, typed, meant):
    path = save(tmp_path / "in.csv", f"name,amount\n{typed},1\nb,2\n{typed},3\n")
    assert cells(path).rows() == [(meant, "1"), ("b", "2"), (meant, "3")]
    assert write(opened(path), tmp_path / "out.csv").read_bytes() == path.read_bytes()


@pytest.mark.parametrize("wanted", [["amount"], []])
@pytest.mark.parametrize(
    ("text", "amounts"),
    [
        ("amount;size\n1,5;2,5\n3,5;4,5\n", ["1,5", "3,5"]),
        ("Title\nname;amount\na, b;1,5\nc, d;3,5\n", ["1,5", "3,5"]),
        ("amount\n1,5\n3,5\n", ["1,5", "3,5"]),
        ('amount\n1\n""\n\n3\n', ["1", None, "3"]),
        ("tags,amount\na|b|c;d,1\ne|f|g;h,2\n", ["1", "2"]),
        (",amount\n0,1.5\n1,2.5\n", ["1.5", "2.5"]),
    ],
)
def test_the_separator_is_the_one_that_makes_a_table(tmp_path, text, amounts, wanted):
    assert cells(save(tmp_path / "in.csv", text), wanted)["amount"].to_list() == amounts


def test_lines_count_titles_blank_rows_and_quoted_breaks(tmp_path):
    text = 'Title\r\n\r\n"the\r\nnote",amount\r\n"a\nb\nc",1\r\n\r\nd,2\r\n'
    source = opened(save(tmp_path / "in.csv", text))
    assert lines(source) == [5, 9]
    assert "header is on line 3" in source.notes[0]


def test_rules_name_columns_loosely_and_the_file_keeps_its_spelling(tmp_path):
    source = opened(
        save(tmp_path / "in.csv", "Cafe\u0301 ,AMOUNT,amount,^a$\n1,2,3,4\n"), ["café", "amount", "^a$"]
    )
    assert source.names() == ["Cafe\u0301 ", "AMOUNT", "amount", "^a$"]
    assert next(source.columns()).to_dicts() == [{"café": "1", "amount": "3", "^a$": "4"}]


def test_repeated_and_blank_headers_get_names_of_their_own(tmp_path):
    path = save(tmp_path / "in.csv", "x,,x,amount,\n1,2,3,4,\n5,6,7,8,late\n")
    assert cells(path).columns == ["x", "column_2", "x_2", "amount", "column_5"]
    with pytest.raises(DataError, match=r"columns 1 and 3.*repeated_header"):
        opened(path, ["x"])
    assert next(opened(path, ["x"], repeated_header="last").columns())["x"].to_list() == ["3", "7"]


def test_settings_name_the_separator_and_the_header(tmp_path):
    path = save(tmp_path / "in.csv", "amount~unit\n" * 300 + "id~amount\n1~2\n")
    assert cells(path, separator="~", header_line=301).to_dicts() == [{"id": "1", "amount": "2"}]


@pytest.mark.parametrize("seed", range(6))
def test_quoted_breaks_across_blocks_are_read_as_python_writes_them(tmp_path, seed):
    cells = ["x", "a,b", 'q"q', '"', "a\nb", '"\r\n\n"'][: 3 + seed]
    rows = [(str(row), *random.Random(seed + row).choices(cells, k=2)) for row in range(60)]
    with (tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("n", "a", "b"), *rows])
    source = opened(tmp_path / "in.csv", ["n"], chunk_bytes=40)
    assert [concat(source.chunks()).rows() for _ in range(2)] == [rows, rows]


def test_a_header_alone_is_an_empty_batch(tmp_path):
    source = opened(save(tmp_path / "in.csv", "id;amount"))
    assert [chunk.cells().shape for chunk in source.chunks()] == [(0, 2)]
    assert write(source, tmp_path / "out.csv").read_text() == "id;amount\n"


def test_lines_split_where_python_splits_them():
    rng = np.random.default_rng(0)
    for _ in range(200):
        data = "".join([*rng.choice(list("a,é\r\n"), rng.integers(30)), rng.choice(list("\r\n"))]).encode()
        assert [line.encode() for line in split_lines(data)] == data.splitlines(keepends=True)


@pytest.mark.parametrize("first", ["x^2", "x\x01", "\ufeffa", "#1"])
def test_a_first_cell_that_looks_like_a_mark_is_data(tmp_path, first):
    assert cells(save(tmp_path / "in.csv", f"name,amount\n{first},1\nb,2\n")).rows() == [
        (first, "1"),
        ("b", "2"),
    ]
