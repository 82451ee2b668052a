import gzip

import pydantic
import pytest

from outlier_checks import DataError
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.io import concat
from tests.files.helpers import cells, lines, opened, save, write

GOOD = "1,10,a\n2,20,b\n3,30,c\n"


@pytest.mark.parametrize("line", [2, 5])
@pytest.mark.parametrize("after", [GOOD, '4,40,"d"\n' + GOOD])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("9,15,320.75,x", "has 4 cell"),
        ("9,15,320.75,", "has 4 cell"),  # not a trailing separator: the other rows have none
        ("9,15", "has 2 cell"),
        ('9,"15,x"', "has 2 cell"),
        ("9,15,x,y\n9,15", "has 4 cell"),  # the two errors must not cancel
        ("(3 rows)", "has 1 cell"),
        ('9,15,"open', "quote is not closed"),
    ],
)
def test_a_malformed_row_is_refused_with_its_line(tmp_path, row, cause, after, line):
    path = save(tmp_path / "in.csv", "id,amount,note\n" + GOOD * (line == 5) + row + "\n" + after)
    with pytest.raises(DataError, match=f"line {line}: .*{cause}"):
        cells(path)


def test_a_ragged_table_is_not_read_as_one_column(tmp_path):
    with pytest.raises(DataError, match="line 2"):
        cells(save(tmp_path / "in.csv", "id,amount\n1,2,3\n"), [])


def test_a_file_cut_inside_a_quoted_cell(tmp_path):
    with pytest.raises(DataError, match="line 3: a quote is not closed"):
        cells(save(tmp_path / "in.csv", 'amount,note\n1,a\n2,"b\nc'))


def test_a_cell_after_trailing_separators_is_not_lost(tmp_path):
    with pytest.raises(DataError, match="line 302"):
        cells(save(tmp_path / "in.csv", "id,amount\n" + "1,2,\n" * 300 + "1,2,3\n"))


def test_a_ragged_row_in_a_wide_quoted_table(tmp_path):
    header, row = ",".join(["amount", *map("c{}".format, range(299))]), ",".join(['"a,b"'] * 300)
    assert cells(save(tmp_path / "in.csv", f"{header}\n{row}\n")).shape == (1, 300)
    with pytest.raises(DataError, match="line 3: the row has 301"):
        cells(save(tmp_path / "in.csv", f"{header}\n{row}\n{row},x\n"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf \r\n\r\n", "is empty"),
        (gzip.compress(b"", mtime=0), "is empty"),
        (
            "city,amount\nOslo,1\nKöln,2\n".encode("cp1252"),
            r"line 3: the text is not UTF-8.*encoding: cp1252",
        ),
        ("city,amount\nOslo,1\n".encode("utf-16-le"), "encoding: utf-16le"),
        (gzip.compress(b"amount\n" + b"1\n" * 99, mtime=0)[:-9], "cut short"),
        (b"id,amonut\n1,2\n", "no column 'amount'. Did you mean 'amonut'"),
        (b"Title\n\nid;price\n1;2\n", "Its columns are: id, price"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "old .xls workbook"),
        (b"\x28\xb5\x2f\xfd\x00", "Zstandard"),
    ],
)
def test_the_message_names_the_cause(tmp_path, content, message):
    with pytest.raises(DataError, match=message):
        cells(save(tmp_path / "in.csv", content))


def test_a_line_past_the_limit(tmp_path):
    with pytest.raises(DataError, match="line of over 64 MB"):
        cells(save(tmp_path / "in.csv", gzip.compress(b"amount\n" + b"9" * (80 << 20), 1)))


def test_a_header_line_that_is_not_there(tmp_path):
    with pytest.raises(DataError, match="no row on line 9"):
        cells(save(tmp_path / "in.csv", "amount\n1\n"), header_line=9)


@pytest.mark.parametrize(
    "read", [{"encoding": "utf-9"}, {"encoding": "base64"}, {"separator": ";;"}, {"header_line": 0}]
)
def test_bad_settings(read):
    with pytest.raises(pydantic.ValidationError):
        ReadOptions(**read)


@pytest.mark.parametrize("between", [0, 50])
def test_stray_quotes_do_not_fold_rows_into_one_cell(tmp_path, between):
    text = 'item\tamount\n"Big box\t9\n' + "a\t9\n" * between + 'pipe 5"\t2\n"nut"\t3\n'
    path = save(tmp_path / "in.tsv", text)
    with pytest.raises(DataError, match=f"line 2: quotes join {between + 2} lines.*multiline: false"):
        cells(path)
    items = ['"Big box', *"a" * between, 'pipe 5"', "nut"]
    assert cells(path, multiline=False)["item"].to_list() == items
    assert cells(write(opened(path, multiline=False), tmp_path / "out.tsv"))["item"].to_list() == items
    assert len(cells(path, multiline=True)) == 2


def test_an_address_on_two_lines_is_one_cell(tmp_path):
    path = save(tmp_path / "in.csv", 'id,address,amount\n1,"12 Main St, Apt 4\nSpringfield, IL",5\n')
    assert len(cells(path)) == 1


@pytest.mark.parametrize("wanted", [["amount"], []])
@pytest.mark.parametrize("row", ["01.03.2025;Shop;-9,43\n", "1;2;3\n", "2024-01-31 10:00;a;$5\n"])
def test_a_file_with_no_header_needs_its_columns_named(tmp_path, row, wanted):
    path, names = save(tmp_path / "in.csv", row * 5), ("day", "shop", "amount")
    with pytest.raises(DataError, match=r"no header.*columns: \["):
        cells(path, wanted)
    assert lines(opened(path, wanted, columns=names)) == [1, 2, 3, 4, 5]
    out = write(opened(path, wanted, columns=names), tmp_path / "out.csv")
    assert out.read_text() == "day;shop;amount\n" + row * 5
    assert len(cells(out, wanted, columns=names)) == 5


@pytest.mark.parametrize(
    "header", ["country,2019,2020", "0,1,2", "2018,2019,2020", "country,2024-01,2024-02", "a,b,7"]
)
def test_a_header_may_hold_years_months_and_positions(tmp_path, header):
    assert cells(save(tmp_path / "in.csv", f"{header}\nx,1,2\ny,3,4\n"), []).columns == header.split(",")


@pytest.mark.parametrize("chunk_bytes", [20, 1 << 20])
def test_short_rows_are_padded_on_request_and_long_ones_never(tmp_path, chunk_bytes):
    path = save(tmp_path / "in.csv", "id;amount;note\r\n1;2;a\r\n" + '"3;";4\r\n\r\n5\r\n' * 9)
    with pytest.raises(DataError, match=r"line 3.*short_rows: pad"):
        cells(path)
    source = opened(path, short_rows="pad", chunk_bytes=chunk_bytes)
    for _ in range(2):
        assert concat(source.chunks()).rows() == [
            ("1", "2", "a"),
            *[("3;", "4", None), ("5", None, None)] * 9,
        ]
    with pytest.raises(DataError, match="line 3: the row has 3"):
        cells(save(tmp_path / "in.csv", "id,amount\n1\n1,2,3\n"), short_rows="pad")
