import re
import zipfile
from datetime import date, datetime, time

import openpyxl
import polars as pl
import pytest
import xlsxwriter

from outlier_checks import DataError
from outlier_checks.io.sinks import open_writer
from tests.files.helpers import OURS, cells, lines, opened, save, setting, split, with_ours, write

TABLE = [["id", "amount"], ["007", 1.5], ["008", 2]]


def saved(path, formats=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell, number_format in (formats or {}).items():
            sheet[cell].number_format = number_format
    book.save(path)
    return path


def with_sheet_xml(path, old, new):
    with zipfile.ZipFile(path) as package:
        members = {name: package.read(name) for name in package.namelist()}
    members["xl/worksheets/sheet1.xml"], changes = re.subn(old, new, members["xl/worksheets/sheet1.xml"])
    assert changes
    with zipfile.ZipFile(path, "w") as package:
        for name, content in members.items():
            package.writestr(name, content)
    return path


def described(path):
    sheet = openpyxl.load_workbook(path).active
    return [[(cell.value, cell.data_type, cell.number_format) for cell in row] for row in sheet]


def test_cells_keep_their_types_and_formats_through_release(tmp_path):
    row = [
        "007",
        0.125,
        datetime(2024, 1, 31, 8, 30),
        date(2024, 2, 1),
        time(8, 15),
        True,
        "#N/A",
        7,
        " a\nb ",
    ]
    header = ["id", "amount", "at", "day", "clock", "paid", "error", 2024, "text"]
    path = saved(
        tmp_path / "in.xlsx", {"B2": "0.0%", "D3": "dd/mm/yy", "H3": "000"}, Sales=[header, row, row]
    )
    with_sheet_xml(path, rb"0\.125", b"0.30000000000000004")
    clean, quarantine = split(opened(path), tmp_path, [False, True])
    released = write(opened(quarantine, []), tmp_path / "released.xlsx", lambda chunk: chunk.drop(OURS))
    assert described(clean) + described(released)[1:] == described(path)
    assert openpyxl.load_workbook(clean).sheetnames == ["Sales"]


def test_a_workbook_does_not_note_when_it_was_written(tmp_path):
    out = write(opened(saved(tmp_path / "in.xlsx", Sheet=TABLE)), tmp_path / "out.xlsx")
    with zipfile.ZipFile(out) as package:
        assert {member.date_time[0] for member in package.infolist()} == {1980}
    properties = openpyxl.load_workbook(out).properties
    assert (properties.created.year, properties.modified.year) == (1980, 1980)


def test_a_sheet_named_like_the_default_keeps_its_name(tmp_path):
    out = write(opened(saved(tmp_path / "in.xlsx", SHEET=TABLE)), tmp_path / "out.xlsx")
    assert openpyxl.load_workbook(out).sheetnames == ["SHEET"]


def test_text_is_never_a_formula(tmp_path):
    source = opened(save(tmp_path / "in.csv", "=name,amount\n=1+1,#N/A\n{=A1},\x1b[0m\n"))
    out = write(source, tmp_path / "out.xlsx", lambda chunk: with_ours(chunk, "=HYPERLINK(A1)"))
    assert {kind for row in described(out) for value, kind, _ in row if isinstance(value, str)} == {"s"}
    assert cells(out).select("=name", "amount").rows() == [("=1+1", "#N/A"), ("{=A1}", "\x1b[0m")]


def test_late_text_in_a_number_column_is_kept_and_repairs_stay_numbers(tmp_path):
    rows = [["amount"], *[[0.1234567890123]] * 300, ["about 5"]]
    source = opened(saved(tmp_path / "in.xlsx", {"A2": "0.00"}, Sheet=rows))
    assert next(source.columns())["amount"].to_list()[-2:] == ["0.1234567890123", "about 5"]
    assert described(write(source, tmp_path / "out.xlsx", setting("amount", [0], ["2.5"])))[1] == [
        (2.5, "n", "0.00")
    ]


def test_a_table_among_notes_titles_units_blanks_and_totals(tmp_path):
    rows = [["Sales"], [], ["ID", "Amount "], [None, "kg"], TABLE[1], [], TABLE[2], ["Total", 3.5]]
    path = saved(tmp_path / "in.xlsx", Notes=[["Read me"]], Data=[[None, *row] for row in rows])
    for wanted in (["amount"], []):
        source = opened(path, wanted)
        assert next(source.chunks()).cells().to_dict(as_series=False) == {
            "ID": ["007", "008"],
            "Amount ": [1.5, 2],
        }
        assert lines(source) == [5, 7]
        assert len(source.notes) == 4


def test_two_sheets_that_fit_need_the_setting(tmp_path):
    path = saved(tmp_path / "in.xlsx", Jan=TABLE, Feb=TABLE[:2])
    with pytest.raises(DataError, match=r"Jan, Feb.*sheet: 'Jan'"):
        opened(path)
    assert len(cells(path, sheet="feb")) == 1
    with pytest.raises(DataError, match="Did you mean 'Feb'"):
        opened(path, sheet="Febr")


def test_rows_past_the_declared_size_are_read(tmp_path):
    path = with_sheet_xml(saved(tmp_path / "in.xlsx", Sheet=TABLE), rb'ref="A1:B3"', b'ref="A1:A2"')
    assert cells(path).shape == (2, 2)


def test_formulas_give_their_saved_results(tmp_path):
    path = saved(tmp_path / "in.xlsx", Sheet=[["id", "amount"], [1, "=A2*2"]])
    with pytest.raises(DataError, match="no saved result, such as B2"):
        opened(path)
    assert cells(path, ["id"]).rows() == [(1, "=A2*2")]
    assert cells(with_sheet_xml(path, rb"<v ?/>|<v></v>", b"<v>2</v>")).rows() == [(1, 2)]


def test_a_header_alone_is_an_empty_batch(tmp_path):
    source = opened(saved(tmp_path / "in.xlsx", Sheet=TABLE[:1]))
    assert cells(write(source, tmp_path / "out.xlsx")).schema == {"id": pl.String, "amount": pl.String}


def test_a_workbook_past_a_limit(tmp_path):
    path = saved(tmp_path / "wide.xlsx", Sheet=[*TABLE, *[["x", 1]] * 1300, {"XFD": "stray"}])
    with pytest.raises(DataError, match=r"20,000,000 cells.*as CSV"):
        opened(path)
    with zipfile.ZipFile(path, "a") as package:
        package.writestr("xl/large.xml", b"")
        package.getinfo("xl/large.xml").file_size = 1500 << 20
    with pytest.raises(DataError, match=r"unpacks to 1,500 MB.*as CSV"):
        opened(path)


def test_output_that_a_worksheet_cannot_hold(tmp_path):
    source = opened(save(tmp_path / "in.csv", "amount\n1\n" + "x" * 40_000))
    with pytest.raises(DataError, match="40,000 characters"):
        write(source, tmp_path / "out.xlsx")
    pl.DataFrame({"amount": range(1_048_576)}).write_parquet(tmp_path / "in.parquet")
    source = opened(tmp_path / "in.parquet")
    first, *others = source.chunks()
    with (
        pytest.raises(DataError, match="at most 1,048,575 rows"),
        open_writer(source, tmp_path / "out.xlsx", "xlsx") as writer,
    ):
        writer.write(first.extended(others))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "in.parquet"]


def by_xlsxwriter(path, fill):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["shop", "amount", "note"])
        fill(book, sheet)
    return path


def test_placeholder_results_of_formulas_are_not_data(tmp_path):
    def fill(book, sheet):
        for row, result in enumerate([0, 4], 1):
            sheet.write_formula(row, 1, f"=A{row + 1}*2")
            sheet.write_formula(row, 2, f"=A{row + 1}*2", value=result)

    path = by_xlsxwriter(tmp_path / "in.xlsx", fill)
    with pytest.raises(DataError, match="no saved result, such as B2"):
        opened(path)
    assert cells(path, ["note"]).select("amount", "note").rows() == [("=A2*2", 0), ("=A3*2", 4)]


def test_a_calculated_result_of_zero_is_data(tmp_path):
    def fill(book, sheet):
        book.calc_on_load = False
        sheet.write_formula(1, 1, "=1-1", value=0)

    assert cells(by_xlsxwriter(tmp_path / "in.xlsx", fill))["amount"].to_list() == [0]


def test_a_cell_merged_over_rows_belongs_to_each(tmp_path):
    def fill(book, sheet):
        sheet.merge_range("A2:A4", "kiosk")
        sheet.merge_range("C3:C4", "late")
        sheet.write_column("B2", [1, 2, 3, 4])

    source = opened(by_xlsxwriter(tmp_path / "in.xlsx", fill))
    clean, _ = split(source, tmp_path, [True, False, False, False])
    assert cells(clean).rows() == [("kiosk", 2, "late"), ("kiosk", 3, "late"), (None, 4, None)]
    assert "merged" in source.notes[0]


@pytest.mark.parametrize("number", [20240131, 60, -5.25, 45000.5, 0.25, 1e20])
def test_any_number_in_a_date_format_comes_out_as_it_went_in(tmp_path, number):
    def fill(book, sheet):
        sheet.write_row(1, 0, ["a", 1])
        sheet.write_number(1, 2, number, book.add_format({"num_format": "yyyy-mm-dd"}))

    out = write(opened(by_xlsxwriter(tmp_path / "in.xlsx", fill)), tmp_path / "out.xlsx")
    with zipfile.ZipFile(out) as package:
        [stored] = re.findall(rb'<c r="C2" s="\d+"><v>(.*?)</v>', package.read("xl/worksheets/sheet1.xml"))
    assert float(stored) == number


def test_text_that_looks_like_markup_stays_text(tmp_path):
    texts = ["<r><t>x</t></r>", "_x000D_", "a_x0020_b", "http://example.com", " padded ", "\uffff"]
    pl.DataFrame({"amount": texts}).write_parquet(tmp_path / "in.parquet")
    assert cells(write(opened(tmp_path / "in.parquet"), tmp_path / "out.xlsx"))["amount"].to_list() == texts


def test_empty_and_cut_workbooks(tmp_path):
    path = saved(tmp_path / "in.xlsx", Sheet=[])
    with pytest.raises(DataError, match="is empty"):
        opened(path)
    with pytest.raises(DataError, match="cut short"):
        opened(save(path, path.read_bytes()[:900]))
