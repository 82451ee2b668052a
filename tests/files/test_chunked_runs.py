"""A file that is read in many chunks gives the result that it gives in one."""

from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest

import outlier_checks as oc
from outlier_checks.config.load import load_config
from outlier_checks.engine.engine import Engine
from outlier_checks.pipeline.fit import fit_source
from outlier_checks.pipeline.run import Run
from tests.files.helpers import checked, opened, save
from tests.support import OPEN_GATE

CLIP = {"method": "range", "max": 10.75, "action": "clip"}


def saved(folder, cells):
    return save(folder / "in.csv", "n;x\n" + "".join(f"{n};{cell}\n" for n, cell in enumerate(cells)))


@pytest.mark.parametrize(
    ("rule", "cells", "flagged", "first_clean"),
    [
        (CLIP, ["99"] + ["5"] * 200 + ["5.25"] * 200, 1, "10.75"),
        (CLIP | {"max": 10.5}, ["99"] + ["5"] * 100 + ["5.25"] * 900, 1, "10.5"),
        (CLIP | {"missing": [-9.999], "max": 10.75}, ["99"] + ["5.5"] * 200 + ["-9.999"], 1, "10.7"),
        ({"method": "range", "max": 9}, ["ERR"] * 100 + ["5"] * 400, 100, "5"),
        ({"method": "range", "max": 9}, ["1.500"] * 100 + ["2,5"] * 400, 100, "2,5"),
        ({"method": "range", "max": 9}, ["2.5"] * 400 + ["2,5"] * 6 + ["2.5"] * 400, 6, "2.5"),
        (
            {"method": "range", "max": "2024-01-31"},
            ["01/02/2024"] * 99 + ["13/01/2024"] * 99,
            99,
            "13/01/2024",
        ),
    ],
)
def test_later_rows_count_as_much_as_earlier_ones(tmp_path, rule, cells, flagged, first_clean):
    for chunk_bytes in (300, 1 << 20):
        findings, clean = checked({"x": rule}, saved(tmp_path, cells), chunk_bytes)
        assert (len(findings), clean["x"][0]) == (flagged, first_clean)


@pytest.mark.parametrize("is_fitted", [False, True])
@pytest.mark.parametrize(
    ("first", "usual", "limit", "flagged"),
    [
        ("2,5", "2.5", 9, 60),
        ("5 lb", "5 kg", 9, 60),
        ("5%", "5", 9, 60),
        ("5", "$5", 9, 0),
        ("01/13/2024", "13/01/2024", "2025-01-01", 60),
    ],
)
def test_a_first_chunk_in_a_minority_format_does_not_decide(
    tmp_path, first, usual, limit, flagged, is_fitted
):
    rule = "iqr" if is_fitted else {"method": "range", "max": limit}
    for chunk_bytes in (400, 1 << 20):
        findings, _ = checked({"x": rule}, saved(tmp_path, [first] * 60 + [usual] * 1400), chunk_bytes)
        assert findings["row"].to_list() == list(range(flagged))


def test_a_first_chunk_in_another_unit_is_flagged_in_a_history_and_under_a_baseline(tmp_path):
    path, config = saved(tmp_path, ["5 lb"] * 60 + ["5 kg"] * 400), load_config({"rules": {"x": "iqr"}})
    baseline = fit_source(config, opened(path, ["x"], 300)).baseline
    assert baseline.units == {"x": "kg"}
    verdict, _ = Run(Engine(config, baseline), opened(path, ["x"], 300)).execute(list)
    assert verdict.stats.quarantined == 60


@pytest.mark.parametrize("chunk_bytes", [300, 1 << 20])
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["5"] * 200 + ["red"] * 300, "mostly not numbers"),
        (["2.5"] * 400 + ["2,5"] * 99, "mixes two formats"),
    ],
)
def test_a_column_is_refused_for_what_all_its_rows_hold(tmp_path, cells, message, chunk_bytes):
    with pytest.raises(oc.DataError, match=message):
        checked({"x": {"method": "range", "max": 9}}, saved(tmp_path, cells), chunk_bytes)


@pytest.mark.parametrize("zone", ["Asia/Kolkata", "Europe/Berlin"])
def test_times_with_offsets_give_the_hour_as_written_as_from_parquet(tmp_path, zone):
    times = [datetime(2024, month, 15, 9, tzinfo=ZoneInfo(zone)) for month in range(1, 13)]
    pl.DataFrame({"x": times}).write_parquet(tmp_path / "in.parquet")
    derive = {
        "hour": "extract(hour from x)",
        "later": "x + interval '1 hour'",
        "next": "extract(hour from later)",
    }
    rules = {name: {"method": "range", "max": 0} for name in ("hour", "next")}
    for path in (saved(tmp_path, [time.isoformat() for time in times]), tmp_path / "in.parquet"):
        assert checked(rules, path, 100, derive=derive)[0]["value"].to_list() == [9, 10] * 12


def test_a_difference_of_times_with_offsets_is_the_time_that_passed(tmp_path):
    path = save(tmp_path / "in.csv", "a,b\n2024-01-01T10:00:00+01:00,2024-01-01T12:00:00-05:00\n")
    derive = {"hours": "extract(epoch from b - a) / 3600"}
    assert checked({"hours": {"method": "range", "max": 0}}, path, derive=derive)[0]["value"].item() == 8


def test_a_baseline_from_winter_gives_summer_times_their_hour_as_written(tmp_path):
    checks = oc.load({"derive": {"hour": "extract(hour from x)"}, "rules": {"hour": "iqr"}, **OPEN_GATE})
    baseline = checks.fit(saved(tmp_path, [f"2024-01-15T{9 + n % 2:02}:00:00+01:00" for n in range(60)]))
    result = checks.run(saved(tmp_path, ["2024-07-15T09:00:00+02:00", "2024-07-15T23:00:00+02:00"]), baseline)
    assert result.findings["value"].to_list() == [23]


@pytest.mark.parametrize(
    "derived", ["extract(hour from x)", "extract(epoch from x - x)", "date_trunc('day', x)"]
)
def test_a_header_alone_has_no_times_to_take_parts_of(tmp_path, derived):
    findings, clean = checked({"d": "iqr"}, saved(tmp_path, []), derive={"d": derived})
    assert (len(findings), clean.shape) == (0, (0, 2))
