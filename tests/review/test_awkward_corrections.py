"""A correction that is accepted can be released and applied, and the reviewer hears what it leaves wrong."""

import json
from datetime import date, timedelta

import polars as pl
import pytest

import outlier_checks as oc
from tests.review.helpers import AMOUNT, Project, edited, orders


@pytest.mark.parametrize("read", [{}, {"repeated_header": "last"}])
def test_a_header_that_names_another_column_too_is_refused_at_entry(tmp_path, read):
    project = Project(tmp_path, read=read)
    path = project.csv(orders())
    path.write_text(path.read_text().replace("quantity", "country", 1))
    run = project.review(path)
    with pytest.raises(oc.DataError, match="Several columns have the header 'country'"):
        run.decide("correct", 5, values={"country": "DE"})
    assert run.folder.ambiguous == ["country"]
    run.decide("correct", 5, values={"country_2": 77})
    assert run.release().path.read_text().splitlines()[1] == f"1005,{orders()['country'][5]},9000.5,77"


def test_a_json_key_that_no_quarantined_record_has(tmp_path):
    project, path = Project(tmp_path), tmp_path / "orders.jsonl"
    path.write_text(orders().write_ndjson().replace('"id":1001', '"id":1001,"boxes":3'))
    run = project.review(path)
    run.decide("correct", 5, values={"boxes": "4"})
    run.decide("approve", 17)
    released = [json.loads(line) for line in run.release().path.read_text().splitlines()]
    assert released == [orders().row(5, named=True) | {"boxes": 4}, orders().row(17, named=True)]


def test_text_that_the_encoding_lacks_stops_neither_release_nor_check(tmp_path):
    project = Project(tmp_path, read={"encoding": "cp1252"})
    path = project.csv(orders())
    run = project.review(path)
    with pytest.raises(oc.DataError, match="cannot be written in cp1252"):
        run.decide("correct", 5, values={"country": "한국"})
    run.decide("correct", 5, values={"country": "Suède"})
    assert b"Su\xe8de" in run.release().path.read_bytes()

    marked = project.csv(orders(), "marked.csv", include_bom=True)
    project.review(marked).decide("correct", 17, values={"country": "한국"})
    assert project.held(marked) == [40]
    later = project.review(path)
    assert list(later.folder.outcomes.quarantined_rows) == [17, 40]
    assert "row 17 was not applied" in later.folder.summary["notes"][0]


def test_a_word_outside_an_enum_is_refused_rather_than_blanked(tmp_path):
    run = Project(tmp_path).review(orders().cast({"country": pl.Enum(["FR", "KR", "US"])}))
    with pytest.raises(oc.DataError, match="categories of 'country': FR, KR, US"):
        run.decide("correct", 5, values={"country": "DE"})
    run.decide("correct", 5, values={"country": "US"})
    assert pl.read_parquet(run.release().path)["country"].to_list() == ["US"]


def test_a_flagged_value_that_is_left_is_named(tmp_path):
    project = Project(tmp_path, AMOUNT | {"quantity": {"method": "iqr", "action": "clip"}})
    run = project.review(edited(orders(), 5, quantity=500))
    notes = run.decide("correct", 5, values={"amount": 90}).notes
    assert notes == ["The flagged quantity is not corrected, and passes as it came."]
    assert run.decide("correct", 5, values={"quantity": 5}).notes == []


@pytest.mark.parametrize("as_csv", [False, True])
def test_derived_values_and_dates_that_stay_outside_are_told(tmp_path, as_csv):
    rules = {"each": {"method": "range", "max": 200}, "day": "iqr"}
    project = Project(tmp_path, rules, derive={"each": "amount / quantity"})
    days = pl.Series("day", [date(2024, 1, 1) + timedelta(n) for n in range(200)])
    data = edited(orders().with_columns(days), 9, day=date(1924, 1, 10))
    run = project.review(project.csv(data, separator=";", decimal_comma=True) if as_csv else data)

    def told(row, **values):
        return " ".join(run.decide("correct", row, values=values).notes)

    assert told(5, amount=900, quantity=2) == "The new each, 450, is outside its bounds too."
    assert told(5, quantity=9) == told(5, quantity=None) == ""
    assert "The new day, 2042-01-10" in told(9, day="2042-01-10")
    assert told(9, day="2024-01-10") == ""
