"""The short form of the example. Set OUTLIER_CHECKS_NIGHTS=333 for the whole year."""

import os
import runpy
import sqlite3
from contextlib import closing
from datetime import timedelta

import pandas as pd

import outlier_checks as oc
from tests.support import ROOT


def test_the_target_table_ends_with_every_good_row_exactly_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example, nights = (
        runpy.run_path(ROOT / "examples/year_of_nights.py"),
        int(os.environ.get("OUTLIER_CHECKS_NIGHTS", 15)),
    )
    example["main"](nights)

    table, first = example["weather"](), example["FIRST_NIGHT"]
    good = table[table["day"].between(first, first + timedelta(nights - 1)) & ~(table["wind_speed"] > 200)]
    with closing(sqlite3.connect("runs/year/warehouse.db")) as warehouse:
        loaded = pd.read_sql("select * from weather", warehouse)
    in_order = (
        each.drop(columns="day").sort_values(["origin", "time_hour"], ignore_index=True)
        for each in (loaded, good)
    )
    pd.testing.assert_frame_equal(*in_order, check_dtype=False)

    history = oc.history("runs/year/runs").table
    assert history["incidents"][example["NEW_UNIT"]] == "segment origin=JFK"
    assert (len(history), history["undecided"].sum()) == (nights, 0)
    assert history["flagged"][example["REFIT"] :].mean() < 1  # with the new bounds, JFK needs no allowance
