"""A folder of run folders."""

import json
import shutil

import numpy as np
import polars as pl
import pytest

import outlier_checks as oc
from outlier_checks.review import open_run, open_runs
from outlier_checks.review.session import DecisionConflict
from tests.review.helpers import FIXED, Nights, cli, edited, night


def decisions(runs):
    names = {run_id: path.name for run_id, path in runs.paths.items()}
    return {
        (names[run_id], row): each for run_id, row, each in runs.statuses["run_id", "row", "decision"].rows()
    }


@pytest.mark.parametrize("seed", range(4))
def test_the_statuses_of_all_runs_are_those_of_each_run(tmp_path, seed):
    random, project = np.random.default_rng(seed), Nights(tmp_path, key=["id"] * (seed % 2))
    batches = [night(1), night(2), night(1), edited(night(2), 5, product="jam"), pl.concat([night(1)] * 2)]
    reviews = [project.write(name, data) for name, data in enumerate(batches)]
    runs = open_runs(project.runs)
    for _ in range(8):
        review = reviews[random.integers(len(reviews))]
        row = int(random.choice(review.folder.flagged))
        if row in review.decisions["row"] and random.random() < 0.5:
            review.undo(row, last=True)
        else:
            review.decide(random.choice(["approve", "reject"]), row)
        assert runs.refresh() and not runs.refresh()
        expected = {
            (str(name), row): decision
            for name, each in enumerate(reviews)
            for row, decision in each.decisions["row", "decision"].rows()
        }
        assert {place: each for place, each in decisions(runs).items() if each} == expected
    assert sum(runs.undecided.values()) == 12 - len(expected)


def test_a_decision_over_several_runs_lists_every_contested_row_and_records_nothing(tmp_path):
    project = Nights(tmp_path)
    one, two = (project.write(n, night(n)) for n in (1, 2))
    runs, rows = open_runs(project.runs), {one.folder.run_id: [5, 17], two.folder.run_id: [5, 17]}
    seen = runs.version
    one.decide("approve", 17, by="Ann", note="Real")
    two.decide("approve", 5, by="Bo")
    two.add_note(17, "Asked the shop")
    with pytest.raises(DecisionConflict, match="Ann has just decided on the row with key 1017") as conflict:
        runs.decide("reject", rows, seen=seen)
    assert [(each["key"], each["by"]) for each in conflict.value.rows] == [("1017", "Ann"), ("2005", "Bo")]
    runs.decide("reject", rows, seen=conflict.value.version)
    assert set(decisions(runs).values()) == {"rejected"}
    runs.undo(rows, last=True)
    assert runs.statuses["decision", "by", "note"].rows() == [
        (None, None, None),
        ("approved", "Ann", "Real"),
        ("approved", "Bo", None),
        (None, None, "Asked the shop"),
    ]


def test_each_row_can_take_its_own_correction(tmp_path):
    project = Nights(tmp_path)
    run = project.write(1, night(1))
    run.decide("correct", [5, 17], row_values={5: {"amount": 90.5}, 17: {"amount": None, "product": "jam"}})
    assert project.check(night(1)).clean[[5, 17], ["product", "amount"]].rows() == [
        ("tea", 90.5),
        ("jam", None),
    ]
    with pytest.raises(oc.ConfigError, match="needs new values"):
        run.decide("correct", [5, 17], row_values={5: {"amount": 1}})


def test_explain_finds_a_key_in_whichever_run_has_it_and_names_bad_folders(tmp_path):
    project = Nights(tmp_path)
    for number in (1, 2, 3, 4):
        project.write(number, night(number, 1500))
    (project.runs / "3" / "findings.parquet").write_text("broken")
    summary = project.runs / "4" / "summary.json"
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"format_version": 99}))
    (project.runs / "theirs").mkdir()
    (project.runs / "theirs" / "summary.json").write_text("{}")
    text = cli("explain", project.runs, "--key", 1005, "--key", 3400)
    assert "runs/1\nRow 5 (id 1005): quarantined" in text and "runs/2\nRow 1400 (id 3400): clean" in text
    assert "missing or damaged" in text and "newer outlier-checks" in text and "not written by" in text
    with pytest.raises(oc.DataError, match=r"No run in .* has a row with the key '9'"):
        open_runs(project.runs).explain(key=9)


def test_runs_of_other_rules_are_kept_apart(tmp_path):
    (other := tmp_path / "other").mkdir()
    ours, theirs = Nights(tmp_path), Nights(other)
    theirs.runs = ours.runs
    ours.write(1, night(1)).decide("approve", 5)
    theirs.write(2, night(2)).decide("approve", 5)
    assert "1 run of other rules" in open_runs(ours.runs).problems[0]
    assert "id 1005" in cli("explain", ours.runs, "--key", 1005)
    with pytest.raises(oc.ConfigError, match="several rules"):
        ours.release("a.csv")
    for project, id in ((ours, 1005), (theirs, 2005)):
        cli("release", ours.runs, "--new", "--out", project.folder / "a.csv", "--rules", project.rules)
        assert pl.read_csv(project.folder / "a.csv")["id"].to_list() == [id]


def as_spark_writes_it(folder):
    """Tables as folders of parts, no review.parquet, and findings with no file or line."""
    summary = json.loads((folder / "summary.json").read_text())
    del summary["review"]
    summary |= {"engine": "spark", "input": {"files": [], "sha256": None}}
    summary["files"] = [name for name in summary["files"] if name not in ("review.parquet", "fits.json")]
    (folder / "summary.json").write_text(json.dumps(summary))
    (folder / "review.parquet").unlink()
    for path in folder.glob("*.parquet"):
        table = pl.read_parquet(path).drop("file", "line", strict=False)
        path.unlink()
        path.mkdir()
        (path / "_SUCCESS").touch()
        for index, part in enumerate([table[:1], table[1:]]):
            part.write_parquet(path / f"part-0000{index}-c000.snappy.parquet")


def test_a_run_in_the_layout_of_spark_is_explained_decided_and_released(tmp_path):
    rules = FIXED | {
        "early": {"column": "id", "method": "range", "min": 1002, "action": "drop"},
        "late": {"column": "id", "method": "range", "max": 1038, "action": "warn"},
    }
    project, data = Nights(tmp_path, rules), night(1)
    project.write(1, data)
    as_spark_writes_it(project.runs / "1")
    run = open_run(project.runs / "1")
    assert "quarantined" in run.explain(key=1005) and f"amount {data['amount'][30]} is within" in run.explain(
        key=1030
    )
    assert "flagged (warn)" in run.explain(39)
    run.decide("correct", key=1017, values={"amount": 90})
    run.decide("approve", 1)
    with pytest.raises(oc.DataError, match="only the rows that it set aside"):
        run.decide("approve", 39)
    assert project.held(data) == [5]
    assert pl.read_parquet(project.release("a.parquet").path).equals(edited(data, 17, amount=90.0)[[17, 1]])


def test_runs_that_moved_with_their_ledger_open_with_its_new_place(tmp_path):
    (old := tmp_path / "old").mkdir()
    Nights(old).write(1, night(1)).decide("approve", 5)
    project = Nights(shutil.move(old, tmp_path / "new"))
    assert "Decisions are not shown" in open_run(project.runs / "1").explain(5)
    project.write(2, night(2)).decide("approve", 5)
    assert open_runs(project.runs, project.ledger).release(tmp_path / "a.csv").rows == 2


def test_decide_on_a_folder_of_runs_names_the_run_that_flagged_the_key(tmp_path):
    project = Nights(tmp_path)
    project.write(1, night(1))
    project.write(2, night(2))
    with pytest.raises(oc.ConfigError, match=r"is a folder of runs.* flagged in \S*runs.1\.$"):
        cli("decide", project.runs, "--key", 1005, "--approve")
    with pytest.raises(oc.ConfigError, match="None of them flagged"):
        cli("decide", project.runs, "--key", 1006, "--approve")
    with pytest.raises(oc.ConfigError, match="is a folder of runs"):
        cli("accept", project.runs)
    with pytest.raises(oc.DataError, match="does not exist"):
        cli("accept", project.runs / "3")


def test_a_key_of_two_columns_is_shown_and_can_be_typed_with_their_names(tmp_path):
    project = Nights(tmp_path, key=["product", "id"])
    project.write(1, edited(night(1), 17, product="tea, green"))
    for key in ("tea, 1005", "product=tea, id=1005"):
        assert "Row 5 (product=tea, id=1005)" in cli("explain", project.runs, "--key", key)
    assert "(product, id tea, green, 1017)" in open_run(project.runs / "1").explain(17)


@pytest.mark.parametrize("part", ["rows", "extension", "our_columns", "failures"])
def test_a_summary_that_lacks_a_part_is_named_as_damaged(tmp_path, part):
    project = Nights(tmp_path)
    for number in (1, 2):
        project.write(number, night(number)).decide("approve", 5)
    summary = json.loads((file := project.runs / "2" / "summary.json").read_text())
    del summary[part]
    file.write_text(json.dumps(summary))
    assert "is damaged" in cli("history", project.runs)
    with pytest.raises(oc.DataError, match="Nothing was released"):
        project.release("a.csv")
