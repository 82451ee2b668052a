"""Runs that follow each other: their history, accepted incidents, drift, refits and diffs."""

import json

import polars as pl
import pytest

import outlier_checks as oc
from tests.batch_checks.tills import FITTED_NIGHTS, baseline, day, fired, history, night, rules, scaled
from tests.support import command

FIRST = FITTED_NIGHTS


@pytest.fixture
def checks(tmp_path):
    baseline().save(tmp_path / "baseline.json")
    (tmp_path / "tills.yaml").write_text(json.dumps(rules(runs="runs", baseline="baseline.json")))
    return oc.load(tmp_path / "tills.yaml")


def run_night(checks, batch):
    result = checks.run(batch)
    result.write(checks.config.batches.history / str(batch["day"][0]), report=False)
    return result


def accept(checks, number):
    oc.open_run(checks.config.batches.history / str(day(number))).accept(note="real")


def larger(number):
    """Two and a half times the rows."""
    copies = [
        night(number).with_columns(pl.col("id") + 2000 * at, amount=pl.col("amount") + at / 100)
        for at in range(3)
    ]
    return pl.concat([*copies[:2], copies[2].gather_every(2)])


def test_an_accepted_change_passes_again_and_becomes_the_new_normal(checks):
    assert fired(run_night(checks, larger(FIRST))) == ["rows"]
    accept(checks, FIRST)
    assert checks.run(larger(FIRST)).incidents["action"].to_list() == ["accepted"]
    later = [run_night(checks, larger(FIRST + number)) for number in range(1, 20)]
    assert all(result.passed for result in later)
    assert fired(later[-1]) == []


def test_an_acceptance_ends_with_the_first_normal_night_and_covers_nothing_else(checks):
    run_night(checks, larger(FIRST))
    accept(checks, FIRST)
    assert not checks.run(night(FIRST + 1).gather_every(3)).passed
    assert run_night(checks, night(FIRST + 1)).passed
    assert not checks.run(larger(FIRST + 2)).passed


def test_accepted_gaps_do_not_cover_a_column_with_no_values(checks):
    def with_gaps(number, tenths):
        return night(number).with_columns(amount=pl.when(pl.col("id") % 10 >= tenths).then("amount"))

    run_night(checks, with_gaps(FIRST, 7))
    accept(checks, FIRST)
    assert [checks.run(with_gaps(FIRST + 1, tenths)).passed for tenths in (7, 9, 10)] == [True, False, False]


def test_later_and_failed_runs_and_other_rules_do_not_change_an_answer(checks, tmp_path):
    before = checks.run(night(FIRST + 3)).verdict.readings
    assert not run_night(checks, scaled(night(FIRST), 3)).passed
    assert run_night(checks, night(FIRST + 9)).passed
    other = oc.load({**rules(), "name": "other"}).run(larger(FIRST + 1))
    other.write(tmp_path / "runs/other", report=False)
    (tmp_path / "runs/broken").mkdir()
    (tmp_path / "runs/broken/summary.json").write_text("{")
    after = checks.run(night(FIRST + 3))
    assert after.verdict.readings == before
    assert "broken" in after.notes[0]


def test_the_same_input_in_a_second_folder_is_stale_but_a_rerun_is_not(checks, tmp_path):
    night(FIRST).write_csv(tmp_path / "night.csv")
    runs = [
        command("check", "tills.yaml", "night.csv", "--no-report", "--out", f"runs/{name}", cwd=tmp_path)
        for name in "aba"
    ]
    assert [each.returncode for each in runs] == [0, 1, 0]
    assert "already delivered" in runs[1].stdout


def test_another_night_does_not_replace_a_quarantine_in_the_history(checks, tmp_path):
    first = checks.run(scaled(night(FIRST), 1000, pl.col("id") % 10_000 == 7))
    for _ in range(2):
        folder = first.write(tmp_path / "runs/today", report=False)
    with pytest.raises(oc.DataError, match="Give each batch its own folder"):
        checks.run(night(FIRST + 1)).write(folder, report=False)
    assert pl.read_parquet(folder / "quarantine.parquet")["id"].to_list() == [10_000 * FIRST + 7]


def test_drift_is_announced_well_before_a_run_fails(tmp_path):
    checks = oc.load(
        rules(runs=tmp_path / "runs", max_removed="5%")
        | {"rules": {"amount": {"method": "iqr", "threshold": 4}}}
    )
    fitted, warned = checks.fit(history()), None
    for number in range(200):
        result = checks.run(scaled(night(FIRST + number), 1.015**number), fitted)
        if not result.passed:
            break
        result.write(tmp_path / f"runs/{number}", report=False)
        if warned is None and (notes := [note for note in result.notes if "drifting" in note]):
            warned = number
            assert "outlier-checks fit" in notes[0]
    assert 10 < warned < number - 14


def test_a_column_that_has_left_its_baseline_is_noted():
    checks = oc.load({"rules": {"x": {"method": "iqr", "action": "warn"}}})
    result = checks.run(
        pl.DataFrame({"x": range(1150, 1180)}), checks.fit(pl.DataFrame({"x": range(1000, 1100)}))
    )
    assert result.passed and "'x' has moved: its median is 1,164" in result.notes[0]


def test_a_refit_leaves_out_failed_batches_and_rejected_rows(checks):
    zeros = night(FIRST).with_columns(amount=0.0)
    odd = scaled(night(FIRST + 1), 1000, pl.col("id") % 10_000 == 7)
    assert [run_night(checks, each).passed for each in (zeros, odd)] == [False, True]
    oc.open_run(checks.config.batches.history / str(day(FIRST + 1))).decide("reject", row=7)
    refitted = checks.fit(pl.concat([history(), zeros, odd]))
    assert refitted.batches["rows"] == len(history()) + len(odd) - 1
    assert len(checks.run(zeros, refitted).quarantined) == len(zeros)

    accept(checks, FIRST)
    assert checks.fit(pl.concat([history(), zeros])).batches["rows"] == len(history()) + len(zeros)


def test_since_and_last_choose_the_period(checks):
    expected = (str(day(FIRST - 14)), str(day(FIRST - 1)))
    assert (
        checks.fit(history(), last="14d").period
        == checks.fit(history(), since=day(FIRST - 14)).period
        == expected
    )
    mistyped = pl.concat([history(), night(FIRST + 900)[:1]])
    assert checks.fit(mistyped, last="14d").period[0] == expected[0]
    with pytest.raises(oc.DataError, match="No row of the history is left"):
        checks.fit(history(), since="2030-01-01")
    with pytest.raises(oc.ConfigError, match="need the column that dates"):
        oc.load({"rules": {"amount": "auto"}}).fit(history(), last="14d")


def test_only_refits_the_matching_groups_and_diff_shows_them(checks, tmp_path):
    in_grams = scaled(scaled(night(FIRST), 1000, pl.col("aisle") == "fruit"), 1.1)
    refitted = checks.fit(in_grams, only="aisle = 'fruit'")
    changes = oc.diff(tmp_path / "baseline.json", refitted)
    assert changes.bounds["group"].to_list() == ["aisle=fruit"]
    assert changes.bounds["upper"][0] > 500 * changes.bounds["old_upper"][0]
    assert checks.run(in_grams, refitted).findings.is_empty()
    with pytest.raises(oc.DataError, match="no whole group"):
        checks.fit(in_grams, only="amount > 4000")


@pytest.mark.parametrize("segments", ["store", "aisle"])
def test_nights_pass_after_a_group_is_refitted_in_a_new_unit(tmp_path, segments):
    def in_grams(number):
        return scaled(night(number), 1000, pl.col("aisle") == "fruit")

    settings = rules(runs=tmp_path / "runs", baseline=tmp_path / "b.json")
    checks = oc.load(settings | {"batches": settings["batches"] | {"segments": segments}})
    checks.fit(history()).save(tmp_path / "b.json")
    assert run_night(checks, night(FIRST)).passed
    assert not checks.run(in_grams(FIRST + 1)).passed
    checks.fit(in_grams(FIRST + 1), only="aisle = 'fruit'").save(tmp_path / "b.json")
    assert [fired(run_night(checks, in_grams(FIRST + number))) for number in range(2, 20)] == [[]] * 18
    assert not checks.run(scaled(in_grams(FIRST + 20), 100)).passed


def test_fit_over_a_baseline_says_which_groups_came_and_went(checks, tmp_path):
    history(7).with_columns(pl.col("aisle").replace("bread", "bakery")).write_csv(tmp_path / "history.csv")
    printed = command("fit", "tills.yaml", "history.csv", cwd=tmp_path).stdout
    assert "new: aisle=bakery" in printed and "gone: aisle=bread" in printed and "bounds moved" in printed
    assert "No bound has moved" in command("diff", "baseline.json", "baseline.json", cwd=tmp_path).stdout


def test_the_history_has_a_line_for_each_batch(checks, tmp_path):
    run_night(checks, scaled(night(FIRST + 1), 1000, pl.col("id") % 10_000 < 2))
    checks.run(larger(FIRST)).write(tmp_path / "runs/a b")
    table = oc.history(tmp_path / "runs").table
    assert table.select("period", "verdict", "incidents", "undecided").rows() == [
        (str(day(FIRST)), "failed", "rows", 0),
        (str(day(FIRST + 1)), "passed", "", 2),
    ]
    assert "failed" in command("history", "runs", "--out", "trend.html", cwd=tmp_path).stdout
    assert 'href="runs/a%20b/report.html"' in (tmp_path / "trend.html").read_text()
    oc.history(tmp_path / "runs").write(tmp_path / "trend.csv")
    assert pl.read_csv(tmp_path / "trend.csv")["rows"].equals(table["rows"])
