"""released.EXT."""

import time

import polars as pl
import pytest

import outlier_checks as oc
from outlier_checks.review import open_run
from tests.review.helpers import AMOUNT, Project, edited, orders

FORMATS = {
    "csv": (pl.DataFrame.write_csv, pl.read_csv),
    "parquet": (pl.DataFrame.write_parquet, pl.read_parquet),
    "jsonl": (pl.DataFrame.write_ndjson, pl.read_ndjson),
    "xlsx": (pl.DataFrame.write_excel, lambda path: pl.read_excel(path, engine="openpyxl")),
}


@pytest.mark.parametrize(
    ("given", "written"),
    [*((each, each) for each in FORMATS), ("parquet", "csv"), ("parquet", "xlsx"), ("csv", "csv.gz")],
)
def test_has_the_inputs_columns_and_is_the_same_twice(tmp_path, given, written):
    project, data = Project(tmp_path, key="id"), orders().with_columns(_row=pl.lit("theirs"))
    FORMATS[given][0](data, path := tmp_path / f"orders.{given}")
    run = project.review(path, format=written)
    run.decide("correct", 40, values={"amount": 99.5})
    run.decide("approve", 5)
    run.decide("reject", 17)

    released = run.release()
    assert released.path == project.run / f"released.{written}"
    assert FORMATS[written.removesuffix(".gz")][1](released.path).equals(
        edited(data, 40, amount=99.5)[[5, 40]]
    )
    first = released.path.read_bytes()
    if written == "xlsx":
        time.sleep(2)  # the step of a zip file's clock
    assert open_run(project.run).release().path.read_bytes() == first
    assert f"amount {data['amount'][0]} is within" in run.explain(key=1000)


def test_keeps_the_dialect_byte_for_byte(tmp_path):
    project = Project(tmp_path, read={"encoding": "cp949", "header_line": 2})
    lines = [
        "이름;amount",
        *(f'"가 {row}";{100 + row % 9},50' for row in range(60)),
        "Total;9000,00",
        '"끝";101,00',
    ]
    (path := tmp_path / "orders.csv").write_bytes(
        "\r\n".join(["Report", *lines, *lines[1:9], ""]).encode("cp949")
    )
    run = project.review(path)
    run.decide("approve", 60)
    assert run.release().path.read_bytes() == "이름;amount\r\nTotal;9000,00\r\n".encode("cp949")


def test_never_hands_over_a_row_that_clean_has(tmp_path):
    project = Project(tmp_path)
    path = project.csv(orders())
    project.review(path).decide("approve", 5)
    run = project.review(path)
    run.decide("approve", 17)
    released = run.release()
    assert (released.rows, released.already_clean, released.undecided) == (1, 1, 1)
    handed = pl.concat([pl.read_csv(project.run / "clean.csv"), pl.read_csv(released.path)])
    assert handed.sort("id").equals(orders().filter(pl.col("id") != 1040))


def test_a_dropped_row_can_be_released_and_an_undone_one_is_not(tmp_path):
    rules = AMOUNT | {"quantity": {"method": "range", "max": 50, "action": "drop"}}
    project, data = Project(tmp_path, rules), edited(orders(), [3, 90], quantity=70)
    run = project.review(project.csv(data))
    run.decide("approve", [5, 17])
    run.decide("correct", 90, values={"quantity": 7})
    run.undo(17)
    assert pl.read_csv(run.release().path).equals(edited(data, 90, quantity=7)[[5, 90]])


@pytest.mark.parametrize("extension", FORMATS)
def test_with_nothing_to_release_the_file_has_no_rows(tmp_path, extension):
    FORMATS[extension][0](orders()[50:], path := tmp_path / f"orders.{extension}")
    released = Project(tmp_path).review(path).release()
    assert released.rows == 0
    if extension in ("csv", "parquet"):
        assert FORMATS[extension][1](released.path).columns == orders().columns


def test_a_failed_run_releases_nothing(tmp_path):
    project = Project(tmp_path, max_removed=2)
    run = project.review(orders())
    run.decide("approve", 5)
    with pytest.raises(oc.ChecksFailed, match="Run the check again"):
        run.release()
    assert not list(project.run.glob("released*"))


def test_an_edited_quarantine_file_is_not_released(tmp_path):
    project = Project(tmp_path)
    run = project.review(project.csv(orders()))
    run.decide("approve", 5)
    pl.read_csv(path := project.run / "quarantine.csv").reverse().write_csv(path)
    with pytest.raises(oc.DataError, match="changed or removed after the run"):
        run.release()


def test_a_replaced_folder_takes_no_decision_and_no_release_from_the_old_run(tmp_path):
    project = Project(tmp_path)
    old = project.review(orders())
    new = project.review(orders().reverse())
    for act in (lambda: old.decide("approve", 5), old.release):
        with pytest.raises(oc.DataError, match="newer run has replaced"):
            act()
    assert new.decisions.is_empty()


def test_a_blanked_row_of_one_column_is_released_as_a_row(tmp_path):
    (tmp_path / "data.csv").write_text("x\n1\n2\n3\n4\n99\n")
    checks = oc.load({"ledger": str(tmp_path / "ledger.db"), "rules": {"x": "iqr"}})
    run = oc.open_run(checks.run(tmp_path / "data.csv").write(tmp_path / "run", report=False))
    run.decide("correct", 4, values={"x": ""})
    assert run.release().path.read_text() == 'x\n""\n'
