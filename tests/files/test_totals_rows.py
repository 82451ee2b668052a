import pytest

from outlier_checks import DataError
from tests.files.helpers import cells, lines, opened, save

AMOUNTS = [10.5, 12, 9, 14, 11, 13.25, 8]
HEADER = "shop,amount\n"
ROWS = "".join(f"shop {number},{amount}\n" for number, amount in enumerate(AMOUNTS))


@pytest.mark.parametrize(
    "ending",
    ["Total,77.75", "TOTAL:,77.75\n,\n", "합계,77.75", "Total sales,77.75", "Sum,77.75\nAverage,11.1"],
)
def test_totals_that_add_up_are_left_out_with_a_note(tmp_path, ending):
    source = opened(save(tmp_path / "in.csv", HEADER + ROWS + ending))
    assert lines(source) == list(range(2, 9))
    assert "line 9 holds totals" in source.notes[0]


@pytest.mark.parametrize("ending", ["Total,99", ",77.75", "Average,11.1"])
def test_doubtful_totals_need_the_setting(tmp_path, ending):
    path = save(tmp_path / "in.csv", HEADER + ROWS + ending)
    with pytest.raises(DataError, match=r"line 9 looks like totals.*totals: skip"):
        cells(path)
    assert (len(cells(path, totals="skip")), len(cells(path, totals="data"))) == (7, 8)


@pytest.mark.parametrize("ending", ["Total Wine,12", "shop 9,77.75", ",500", "Total,3\nEsso,4\nTotal,5"])
@pytest.mark.parametrize("totals", [None, "skip"])
def test_rows_that_only_resemble_totals_are_data(tmp_path, ending, totals):
    rows = cells(save(tmp_path / "in.csv", HEADER + ROWS + ending), totals=totals)
    assert len(rows) == 7 + len(ending.splitlines())


def test_subtotals_among_the_data_get_a_note(tmp_path):
    source = opened(save(tmp_path / "in.csv", HEADER + ROWS + "Subtotal,77.75\n" + ROWS))
    assert len(lines(source)) == 15
    assert "line 9 is labelled 'Subtotal'" in source.notes[0]


def test_totals_are_added_up_over_every_chunk(tmp_path):
    source = opened(
        save(tmp_path / "in.csv", HEADER + ROWS * 20 + "Total,1555\n" + "\n" * 500), chunk_bytes=200
    )
    assert len(list(source.chunks())) > 3
    assert len(lines(source)) == 140


@pytest.mark.parametrize("units", [",kg", "-,[kg]", ",m/s", ",°C", ",(EUR)"])
def test_a_units_row_is_left_out_with_a_note(tmp_path, units):
    source = opened(save(tmp_path / "in.csv", f"{HEADER}{units}\n{ROWS}"))
    assert lines(source) == list(range(3, 10))
    assert "line 2 holds units" in source.notes[0]


@pytest.mark.parametrize(
    "first", ["shop,kg", ",oops", ",N/A", ",(12)", "(null),(null)", ",[redacted]", "m,", "-,-"]
)
def test_an_odd_first_row_is_data(tmp_path, first):
    assert len(cells(save(tmp_path / "in.csv", f"{HEADER}{first}\nf,1\nm,2\n"))) == 3
