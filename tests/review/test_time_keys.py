"""A time that is a key finds the row whose cell shows that time."""

from datetime import datetime, timedelta

import polars as pl
import pytest

import outlier_checks as oc
from tests.review.helpers import Project, orders

HOURS = pl.Series("at", [datetime(2024, 1, 13) + timedelta(hours=n) for n in range(200)])
# Twelve hours apart, as the flagged rows 5 and 17 are.
FAR_EAST = HOURS.dt.replace_time_zone("Asia/Kamchatka")


@pytest.mark.parametrize("key", ["2024-01-13 05:00", "2024-01-12T17:00:00Z", FAR_EAST[5]])
def test_a_zoned_key_is_on_its_columns_clock(tmp_path, key):
    run = Project(tmp_path, key="at").review(orders().with_columns(FAR_EAST))
    assert run.decide("reject", key=key).rows == [5]
    assert run.explain(key=key).startswith("Row 5 (at 2024-01-13 05:00:00+12:00)")


def test_a_key_with_an_offset_in_text_never_finds_another_row(tmp_path):
    project = Project(tmp_path, key="at")
    run = project.review(project.csv(orders().with_columns(FAR_EAST)))
    assert run.decide("reject", key=["2024-01-13T05:00+12:00", FAR_EAST[17]]).rows == [5, 17]
    with pytest.raises(oc.DataError, match="No flagged row has the key"):
        run.decide("reject", key="2024-01-13 05:00")


@pytest.mark.parametrize("time", ["13.01.2024 05:00", "2024-01-13 05:00", HOURS[5]])
def test_a_key_may_be_typed_plainly_whatever_the_file_writes(tmp_path, time):
    project = Project(tmp_path, key=["id", "at"])
    run = project.review(project.csv(orders().with_columns(HOURS), datetime_format="%d.%m.%Y %H:%M"))
    assert run.decide("approve", key=(1005, time)).rows == [5]
