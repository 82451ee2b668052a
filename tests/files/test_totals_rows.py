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


@pytest.mark.parametrize("units", [",kg", "-,[kg]", ",m/s", ",°C", ",(EUR)", ",-"])
def test_a_units_row_is_left_out_with_a_note(tmp_path, units):
    source = opened(save(tmp_path / "in.csv", f"{HEADER}{units}\n{ROWS}"))
    assert lines(source) == list(range(3, 10))
    assert "line 2 holds units" in source.notes[0]


@pytest.mark.parametrize(
    "first", ["shop,kg", ",oops", ",N/A", ",(12)", "(null),(null)", ",[redacted]", "m,", "-,-"]
)
def test_an_odd_first_row_is_data(tmp_path, first):
    assert len(cells(save(tmp_path / "in.csv", f"{HEADER}{first}\nf,1\nm,2\n"))) == 3


@pytest.mark.parametrize("label", ["Total Wine", "Sum & Co"])
def test_a_flag_that_happens_to_add_up_proves_nothing(tmp_path, label):
    def saved(flags):
        rows = "".join(f"shop {number},{20 + number},{int(number < flags)}\n" for number in range(9))
        return save(tmp_path / "in.csv", f"shop,amount,returned\n{rows}{label},9999,{flags}\n")

    assert len(cells(saved(1))) == 10
    with pytest.raises(DataError, match="looks like totals"):
        cells(saved(6))


@pytest.mark.parametrize("wanted", [["T_Avg"], []])
@pytest.mark.parametrize("station", ['"TOA5","hill","CR1000","1","OS","CPU:a.CR1","1","Hourly"\n', ""])
def test_a_loggers_rows_of_units_and_aggregations_are_not_data(tmp_path, station, wanted):
    header = '"TIMESTAMP","RECORD","T_Avg","Wind"\n"TS","RN","Deg C","furlongs"\n"","","Avg","Smp"\n'
    rows = "".join(f'"2025-03-01 0{hour}:00:00",{hour},5.{hour},3\n' for hour in range(3))
    source = opened(save(tmp_path / "in.dat", station + header + rows), wanted)
    assert source.names() == ["TIMESTAMP", "RECORD", "T_Avg", "Wind"]
    assert lines(source) == [line + bool(station) for line in (4, 5, 6)]
