"""Corrected values are checked when they are entered, and written as their column is."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest

import outlier_checks as oc
from tests.review.helpers import AMOUNT, Project, orders


def typed():
    return orders().with_columns(
        small=pl.lit(1, pl.UInt8),
        huge=pl.lit(2**62 + 1),
        price=pl.lit("1.50").cast(pl.Decimal(6, 2)),
        day=date(2024, 1, 31),
        at=pl.lit(datetime(2024, 1, 31, 12)).dt.replace_time_zone("Asia/Seoul"),
        clock=time(12),
        took=timedelta(minutes=5),
        paid=True,
        kind=pl.lit("a", pl.Categorical),
        parts=pl.lit([1, 2]),
    )


def test_every_type_takes_a_value_and_keeps_its_type(tmp_path):
    project, data = Project(tmp_path), typed()
    data.write_parquet(path := tmp_path / "orders.parquet")
    entered = {
        "amount": ("99.125", 99.125),
        "country": ("", None),
        "small": ("200", 200),
        "huge": (str(2**62 + 3), 2**62 + 3),
        "price": ("2.25", Decimal("2.25")),
        "day": (date(2024, 2, 1), date(2024, 2, 1)),
        "at": ("2024-02-01 09:00", datetime(2024, 2, 1, 0, tzinfo=UTC)),
        "clock": ("13:30:00", time(13, 30)),
        "took": (timedelta(seconds=90), timedelta(seconds=90)),
        "paid": ("False", False),
        "kind": ("b", "b"),
    }
    run = project.review(path)
    run.decide("correct", 5, values={name: given for name, (given, _) in entered.items()})
    released = pl.read_parquet(run.release().path)
    assert released.schema == data.schema
    for row in (released, project.check(path).clean[5], project.check(data).clean[5]):
        assert row.select(list(entered)).row(0) == tuple(expected for _, expected in entered.values())


def test_a_wrong_value_is_refused_and_nothing_is_recorded(tmp_path):
    project = Project(tmp_path, derive={"unit": "amount / quantity"})
    run = project.review(typed())
    for values, message in [
        ({"amount": "abc"}, "not a number"),
        ({"amount": "inf"}, "not a number"),
        ({"quantity": "2.5"}, "whole numbers"),
        ({"small": 300}, "does not fit"),
        ({"price": "1.005"}, "does not fit"),
        ({"day": "2024-02-01 10:00"}, "holds dates"),
        ({"day": "2024-02-30"}, "not a timestamp"),
        ({"paid": "maybe"}, "does not fit"),
        ({"parts": "[3]"}, "cannot be corrected"),
        ({"amont": 1}, "Did you mean 'amount'"),
        ({"unit": 1}, "derived.*amount, quantity"),
    ]:
        with pytest.raises((oc.DataError, oc.ConfigError), match=message):
            run.decide("correct", 5, values=values)
    assert not project.ledger.exists()


def test_text_files_keep_their_notation_and_their_codes(tmp_path):
    project = Project(tmp_path)
    data = orders().with_columns(day=date(2024, 1, 31), zip=pl.lit("01234"))
    path = project.csv(data, separator=";", decimal_comma=True, date_format="%d.%m.%Y", float_precision=2)
    run = project.review(path)
    run.decide("correct", 5, values={"amount": "90,5", "day": "02.03.2024", "zip": "00501"})
    run.decide("correct", 17, values={"amount": 100.125, "day": "2024-03-02", "country": 'a;"b"'})
    assert run.release().path.read_text().splitlines()[1:] == [
        f"1005;{data['country'][5]};90,50;{data['quantity'][5]};02.03.2024;00501",
        f'1017;"a;""b""";100,125;{data["quantity"][17]};02.03.2024;01234',
    ]
    with pytest.raises(oc.DataError, match="not a number"):
        run.decide("correct", 40, values={"quantity": "many"})


def test_pandas_keeps_its_index_and_types(tmp_path):
    project = Project(tmp_path)
    data = orders().to_pandas().astype({"quantity": "int16"}).set_index(pd.Index([7] * 200))
    project.review(data).decide("correct", 5, values={"amount": 90, "quantity": "3"})
    clean = project.check(data).clean
    assert clean.dtypes.equals(data.dtypes)
    assert clean.iloc[5].tolist()[2:] == [90, 3]


def test_a_value_that_is_still_far_out_is_pointed_out(tmp_path):
    run = Project(tmp_path).review(orders())
    assert "outside its bounds too" in str(run.decide("correct", 5, values={"amount": 900}))
    assert run.decide("correct", 5, values={"amount": 90}).notes == []


def test_a_correction_that_the_table_refuses_does_not_stop_later_runs(tmp_path):
    project, data = Project(tmp_path), orders().to_pandas().set_index("id")
    project.review(data).decide("correct", 5, values={"id": 1})
    result = project.check(data)
    assert result.rows["quarantined"] == 3 and "index level" in result.notes[0]


def test_a_time_among_offsets_needs_a_clock(tmp_path):
    data = orders().with_columns(at=pl.lit("2024-01-31 12:00:00+09:00"))
    project = Project(tmp_path)
    with pytest.raises(oc.DataError, match="Add its offset"):
        project.review(project.csv(data)).decide("correct", 5, values={"at": "2024-02-01 10:00"})
    project.set_rules(AMOUNT, timezone="Asia/Seoul")
    run = project.review(project.csv(data))
    run.decide("correct", 5, values={"at": "2024-02-01 10:00"})
    assert run.release().path.read_text().endswith(",2024-02-01 10:00:00+09:00\n")


def test_whole_numbers_take_the_decimal_mark_of_their_file(tmp_path):
    project = Project(tmp_path)
    run = project.review(project.csv(orders(), separator=";", decimal_comma=True))
    run.decide("correct", 5, values={"quantity": 7.5})
    assert run.release().path.read_text().endswith(";7,5\n")


def test_columns_of_any_type_may_stand_beside_the_corrected_one(tmp_path):
    project, data = Project(tmp_path), orders().to_pandas()
    data = data.assign(
        month=pd.period_range("2020", periods=200, freq="M"), mixed=[1, "a"] * 100, raw=b"\xff"
    )
    run = project.review(data)
    run.decide("correct", 5, values={"amount": 90})
    assert "corrected by" in run.explain(5) and run.release().rows == 1
    assert project.held(data) == [17, 40]


@pytest.mark.parametrize(("written", "own"), [("{} kg", "50 kg"), ("${}", "$50"), ("{}", "50")])
def test_a_value_in_another_unit_is_refused(tmp_path, written, own):
    project = Project(tmp_path)
    data = orders().with_columns(amount=pl.format(written, pl.col("amount").cast(pl.Int64)))
    run = project.review(project.csv(data))
    for other in ("50 lb", "€50", "50%"):
        with pytest.raises(oc.DataError, match=f"'{other}' is not a number"):
            run.decide("correct", 5, values={"amount": other})
    for same in (own, "50"):
        run.decide("correct", 5, values={"amount": same})
        assert pl.read_csv(run.release().path, infer_schema=False)["amount"].to_list() == [own]
