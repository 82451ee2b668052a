"""`release --new`: each row once, whatever happens in between."""

import shutil
import sys
from contextlib import contextmanager, suppress

import numpy as np
import pandas as pd
import polars as pl
import pytest

import outlier_checks as oc
from outlier_checks.io.open_data import open_data
from outlier_checks.pipeline.output import write_chunks
from outlier_checks.pipeline.run import Run
from outlier_checks.review import open_run, open_runs
from tests.review.helpers import FIXED, Nights, cli, edited, night

WIDE = {"amount": {"method": "range", "max": 1e6}}


def ids(released):
    return pl.read_csv(released.path)["id"].to_list()


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet", "xlsx", "csv.gz"])
def test_rows_of_all_runs_and_formats_go_into_one_file(tmp_path, extension):
    read = {"jsonl": pl.read_ndjson, "parquet": pl.read_parquet}.get(extension, pl.read_csv)
    read = (lambda path: pl.read_excel(path, engine="openpyxl")) if extension == "xlsx" else read
    project = Nights(tmp_path)
    one = project.write(1, project.csv(night(1)))
    one.decide("approve", 5)
    project.write(2, project.csv(night(2))).decide("correct", 17, values={"amount": 90.5})
    released = project.release(f"a.{extension}")
    assert read(released.path).select(pl.col("id", "amount").cast(float)).rows() == [
        (1005, 9006.5),
        (2017, 90.5),
    ]
    assert (released.approved, released.corrected, released.undecided) == (1, 1, 2)
    one.undo(5)
    released = project.release(f"b.{extension}")
    assert (released.rows, read(released.retractions)["id"].cast(int).to_list()) == (0, [1005])


def test_the_same_file_gets_the_same_rows_and_a_new_file_only_new_ones(tmp_path):
    project = Nights(tmp_path)
    one, two = project.write(1, night(1)), project.write(2, night(2))
    one.decide("approve", 5)
    first = project.release("a.csv").path.read_bytes()
    two.decide("approve", 5)
    (tmp_path / "a.csv").unlink()
    shutil.rmtree(project.runs / "1")
    assert "the same rows" in cli("release", project.runs, "--new", "--out", tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_bytes() == first
    assert ids(project.release("b.csv")) == [2005] and ids(project.release("c.csv")) == []


def test_a_reversal_warns_and_the_next_release_retracts_the_row_as_it_was_released(tmp_path):
    project = Nights(tmp_path)
    run = project.write(1, night(1, odd=(5, 17, 20)))
    run.decide("correct", [5, 17, 20], values={"amount": 90})
    project.release("a.csv")
    assert "retraction" in str(run.decide("reject", 17))
    assert "retraction" in str(run.decide("correct", 20, values={"amount": 91}))
    assert "retraction" not in str(run.decide("correct", 5, values={"amount": 90}))
    released = project.release("b.csv")
    assert pl.read_csv(released.retractions)["id", "amount"].rows() == [(1017, 90), (1020, 90)]
    assert pl.read_csv(released.path)["id", "amount"].rows() == [(1020, 91)]
    assert project.release("c.csv").retractions is None
    assert "retracted by" in run.explain(17)


@pytest.mark.parametrize("key", [[], ["id"]])
@pytest.mark.parametrize("rules", [FIXED, WIDE, {"renamed": {"column": "amount", **WIDE["amount"]}}])
def test_a_rerun_leaves_out_a_released_row_and_says_so(tmp_path, key, rules):
    project = Nights(tmp_path, key=key)
    project.write(1, night(1)).decide("approve", 5)
    project.release("a.csv")
    result = Nights(tmp_path, rules, key=key).check(night(1))
    assert 1005 not in result.clean["id"] and "a.csv" in result.notes[0]


def test_a_released_row_that_the_source_has_changed_is_kept_with_a_note(tmp_path):
    project = Nights(tmp_path)
    project.write(1, night(1)).decide("correct", 5, values={"amount": 90})
    project.release("a.csv")
    result = project.check(edited(night(1), 5, amount=90.0))
    assert 1005 in result.clean["id"] and "not to load them twice" in result.notes[0]


def test_with_no_key_an_equal_row_of_another_batch_is_another_row(tmp_path):
    project = Nights(tmp_path, key=[])
    one, two, three = (edited(night(n).drop("id", "day"), [5, 17], amount=[900.0, 1.0]) for n in (1, 2, 3))
    project.write(1, one)
    project.write(2, two).decide("approve", 5)
    assert project.release("a.csv").rows == 2
    assert project.check(three).rows["clean"] == 40


@pytest.mark.parametrize("again", ["rerun", "fixed", "refitted", "resent"])
def test_a_row_that_another_runs_clean_file_has_is_not_released(tmp_path, again):
    project = Nights(tmp_path)
    project.write(1, night(1)).decide("approve", 5)
    data = {"fixed": edited(night(1), 5, amount=90.0), "resent": pl.concat([night(2), night(1)[5]])}
    Nights(tmp_path, WIDE if again == "refitted" else FIXED).write(2, data.get(again, night(1)))
    released = project.release("a.csv")
    assert (released.rows, released.already_clean) == (0, 1)


def test_a_row_that_two_runs_set_aside_is_released_once_whichever_it_was_decided_in(tmp_path):
    project = Nights(tmp_path)
    project.write(1, night(1)), project.write(2, night(1))
    project.write(3, night(1)).decide("approve", 5)
    shutil.rmtree(project.runs / "3")
    assert ids(project.release("a.csv")) == [1005]


def test_the_two_kinds_of_release_do_not_repeat_each_other(tmp_path):
    project = Nights(tmp_path)
    run = project.write(1, project.csv(night(1)))
    run.decide("approve", 5)
    assert ids(run.release()) == [1005]
    run.decide("approve", 17)
    assert ids(project.release("a.csv")) == [1017] and ids(run.release()) == [1005]


def test_an_unreadable_run_stops_a_release_only_if_its_clean_file_could_have_the_rows(tmp_path):
    project = Nights(tmp_path)
    project.write(1, night(1)).decide("approve", 5)
    project.write(2, night(1))
    (project.runs / "2" / "summary.json").write_text('{"format": "outl')
    with pytest.raises(oc.DataError, match=r"Nothing was released.*runs/2"):
        project.release("a.csv")
    assert not (tmp_path / "a.csv").exists()
    (project.runs / "2" / "clean.parquet").unlink()
    assert "runs/2" in cli("release", project.runs, "--new", "--out", tmp_path / "a.csv")
    assert pl.read_csv(tmp_path / "a.csv")["id"].to_list() == [1005]


@pytest.mark.parametrize(
    ("name", "message"),
    [("orders.csv", "not a release"), ("runs/1/a.csv", "in the run folder"), ("a", "format")],
)
def test_a_wrong_file_is_refused(tmp_path, name, message):
    project = Nights(tmp_path)
    project.write(1, project.csv(night(1))).decide("approve", 5)
    with pytest.raises((oc.ConfigError, oc.DataError), match=message):
        project.release(name)
    assert ids(project.release("a.csv")) == [1005]


def test_a_check_that_a_release_overtakes_writes_nothing(tmp_path):
    project = Nights(tmp_path)
    project.write(1, path := project.csv(night(1))).decide("approve", 5)
    checks = oc.load(project.rules)
    source = open_data(path, checks.config.run_inputs, checks.config)
    run = Run(checks.engine(), source, lambda stage, done: project.release("a.csv"))
    with pytest.raises(oc.DataError, match="released during this check"):
        write_chunks(checks.config, source, run.execute, project.runs / "1", report=False)
    assert 1005 not in pl.read_csv(project.runs / "1" / "clean.csv")["id"]


@pytest.mark.parametrize("passes_by", ["approval", "wider rules"])
def test_a_result_that_a_release_has_overtaken_is_not_written(tmp_path, passes_by):
    project = Nights(tmp_path)
    project.write(1, night(1)).decide("approve", 5)
    if passes_by == "wider rules":
        project.set_rules(WIDE, key="id")
    rerun, next_night = project.check(night(1)), project.check(night(2))
    assert ids(project.release("a.csv")) == [1005]
    with pytest.raises(oc.DataError, match="released during this check"):
        rerun.write(project.runs / "1", report=False)
    next_night.write(project.runs / "2", report=False)
    project.write(1, night(1))
    assert 1005 not in pl.read_parquet(project.runs / "1" / "clean.parquet")["id"]


def test_a_release_names_once_the_file_in_a_run_folder_that_took_its_rows(tmp_path):
    project = Nights(tmp_path)
    run = project.write(1, night(1))
    run.decide("approve", [5, 17])
    in_folder = run.release().path
    assert f"Left out 2 rows released to {in_folder}." in str(project.release("a.csv"))
    assert not project.release("b.csv").notes


class Killed(BaseException):
    pass


@contextmanager
def killed_at(step):
    """Stops the block before that line of `release_new`. Its transaction rolls back, as after a real kill."""

    def count(frame, event, argument):
        nonlocal step
        if event == "line" and (step := step - 1) < 0:
            raise Killed
        return count

    sys.settrace(lambda frame, *_: count if frame.f_code.co_name == "release_new" else None)
    try:
        with suppress(Killed):
            yield
    finally:
        sys.settrace(None)


def loaded(folder):
    """The target table: every clean file, and every release in turn after its retractions."""
    rows = [
        row
        for path in folder.glob("runs/*/clean.parquet")
        for row in pl.read_parquet(path)["id", "amount"].rows()
    ]
    for path in sorted(folder.glob("release-???.csv")):
        if (retracted := path.with_suffix(".retracted.csv")).exists():
            for row in pl.read_csv(retracted)["id", "amount"].rows():
                rows.remove(row)
        rows += pl.read_csv(path)["id", "amount"].rows()
    return sorted(rows)


@pytest.mark.parametrize("seed", range(6))
def test_no_mix_of_checks_decisions_releases_and_kills_loses_or_repeats_a_row(tmp_path, seed):
    random, project = np.random.default_rng(seed), Nights(tmp_path, key=["id"] * (seed % 2))
    batches = {number: night(number, 8, odd=(2, 5)) for number in (1, 2, 3)}
    stacks = {(number, row): [] for number in batches for row in (2, 5)}  # the decisions on each row
    checked, name = {1}, None
    project.write(1, batches[1])
    for step in range(24):
        action = random.choice(["check", "decide", "undo", "release", "kill"], p=[0.2, 0.35, 0.1, 0.15, 0.2])
        number, row = int(random.choice(sorted(checked))), int(random.choice([2, 5]))
        if action == "check":
            checked.add(number := int(random.choice(list(batches))))
            project.write(number, batches[number])
        elif action == "decide":
            decision = random.choice(["approve", "reject", "correct"])
            amount = {"approve": batches[number]["amount"][row], "correct": step + 0.5}.get(decision)
            values = {"amount": amount} if decision == "correct" else None
            open_run(project.runs / str(number)).decide(decision, row, values=values)
            stacks[number, row].append(amount)
        elif action == "undo" and stacks[number, row]:
            open_run(project.runs / str(number)).undo(row, last=True)
            stacks[number, row].pop()
        elif action != "undo":
            name = name if name and random.random() < 0.3 else f"release-{step:03}.csv"
            with killed_at(random.integers(12, 45) if action == "kill" else 1000):
                project.release(name)
            ids = [id for id, _ in loaded(tmp_path)]
            assert len(ids) == len(set(ids))
    # A decision on a row that a clean file has takes effect in that batch's rerun.
    for number in checked:
        project.write(number, batches[number])
    project.release("release-999.csv")
    expected = [
        (id, stacks[number, row][-1] if row in (2, 5) else amount)
        for number in sorted(checked)
        for row, (id, amount) in enumerate(batches[number]["id", "amount"].rows())
        if row not in (2, 5) or (stacks[number, row] and stacks[number, row][-1] is not None)
    ]
    assert loaded(tmp_path) == expected


def test_a_kill_at_any_step_of_a_release_loses_and_repeats_nothing(tmp_path):
    project = Nights(tmp_path)
    run = project.write(1, night(1, 8, odd=(2, 5)))
    run.decide("approve", [2, 5])
    project.release("release-000.csv")
    run.decide("correct", 5, values={"amount": 90})
    runs, ledger = open_runs(project.runs), project.ledger.read_bytes()
    for step in range(12, 1000, 2):
        is_done = False
        with killed_at(step):
            is_done = runs.release(tmp_path / "release-001.csv")
        runs.release(tmp_path / "release-002.csv")
        assert loaded(tmp_path) == edited(night(1, 8, odd=(2, 5)), 5, amount=90.0)["id", "amount"].rows()
        if is_done:
            break
        project.ledger.write_bytes(ledger)
        for path in tmp_path.glob("release-00[12]*"):
            path.unlink()


def test_runs_of_one_dialect_keep_it_also_when_a_column_was_added(tmp_path):
    project = Nights(tmp_path)
    for number, data in {1: night(1), 2: night(2).with_columns(memo=pl.lit("a;b"))}.items():
        path = project.csv(data, separator=";", decimal_comma=True, date_format="%d.%m.%Y")
        project.write(number, path).decide("correct", 5, values={"amount": 90.5})
    assert project.release("a.csv").path.read_text().splitlines() == [
        "id;day;product;amount;memo",
        "1005;02.01.2024;tea;90,50;",
        '2005;03.01.2024;tea;90,50;"a;b"',
    ]


def test_a_release_warns_if_its_runs_differ_in_their_decimal_marks(tmp_path):
    project = Nights(tmp_path)
    project.write(1, project.csv(night(1), separator=";", decimal_comma=True)).decide("approve", 5)
    project.write(2, night(2)).decide("approve", 5)
    assert f"{project.runs / '1'} has decimal commas" in str(project.release("a.csv"))


def test_a_release_of_pandas_frames_has_the_columns_and_types_of_their_clean_files(tmp_path):
    project = Nights(tmp_path)
    frames = [night(n).to_pandas().astype({"product": "category"}).set_index("id") for n in (1, 2)]
    for number, frame in enumerate(frames):
        project.write(number, frame).decide("approve", 5)
    released, clean = map(
        pd.read_parquet, [project.release("a.parquet").path, project.runs / "0/clean.parquet"]
    )
    assert released["id"].to_list() == [1005, 2005]
    assert released.dtypes.astype(str).equals(clean.dtypes.astype(str))


def test_the_rows_of_a_failed_run_wait_for_its_rerun(tmp_path):
    project = Nights(tmp_path, max_removed=1)
    project.write(1, night(1)).decide("approve", 5)
    released = project.release("a.csv")
    assert released.rows == 0 and "1 decided row of failed runs" in str(released)
    assert 1005 in project.check(night(1)).clean["id"]
