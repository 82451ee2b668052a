"""The ledger file."""

import hashlib
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import polars as pl
import pytest

import outlier_checks as oc
from outlier_checks.review import open_run
from tests.review.helpers import Project, orders


def query(path, statement):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(statement).fetchall()


def test_is_made_at_the_first_decision_and_only_grows(tmp_path):
    project = Project(tmp_path, key="id")
    run = project.review(orders())
    run.explain(5), run.release()
    assert not project.ledger.exists()
    run.decide("approve", 5, by="ann", note="it's real'); --")
    run.undo(5, by="bo")
    assert query(project.ledger, "SELECT decision, name, note, key, undoes FROM entries") == [
        ("approved", "ann", "it's real'); --", 'id="1005"', None),
        ("undone", "bo", None, None, 1),
    ]
    for statement in ("DELETE FROM entries", "UPDATE entries SET name = 'x'"):
        with pytest.raises(sqlite3.IntegrityError, match="append-only"):
            query(project.ledger, statement)


def test_the_digest_of_a_row_is_part_of_the_format(tmp_path):
    project = Project(tmp_path, {"Amount": {"method": "range", "max": 5}}, max_removed="100%")
    project.review(pl.DataFrame({"b": ['x"'], "Amount": [7.0], "c": [None]})).decide("approve", 0)
    expected = hashlib.blake2b(b' amount="7" b="x"""', digest_size=16).hexdigest()
    assert query(project.ledger, "SELECT content FROM entries") == [(expected,)]


def test_reviewers_at_once_lose_nothing(tmp_path):
    project = Project(tmp_path, {"id": {"method": "range", "min": 1012}})
    project.review(orders())

    def work(first):
        run = open_run(project.run)
        for row in range(first, 12, 4):
            run.decide("approve", row, by=f"reviewer {first}")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert open_run(project.run).decisions["by"].to_list() == [f"reviewer {row % 4}" for row in range(12)]


def test_a_newer_damaged_or_foreign_file_stops_the_run_and_is_left_alone(tmp_path):
    project = Project(tmp_path)
    run = project.review(orders())
    run.decide("approve", 5)
    whole = project.ledger.read_bytes()

    def refused(message):
        before = project.ledger.read_bytes()
        for act in (lambda: project.check(orders()), lambda: run.decide("approve", 17)):
            with pytest.raises(oc.DataError, match=message):
                act()
        assert project.ledger.read_bytes() == before

    query(project.ledger, "PRAGMA user_version = 3")
    refused("newer outlier-checks")
    for damaged in (whole[: len(whole) // 2], b"id,amount\n" * 50):
        project.ledger.write_bytes(damaged)
        refused("damaged")
    project.ledger.unlink()
    query(project.ledger, "CREATE TABLE theirs (x)")
    refused("not a ledger")


def test_a_ledger_that_is_removed_is_forgotten(tmp_path):
    project = Project(tmp_path)
    run = project.review(orders())
    run.decide("approve", [5, 17])
    assert len(run.decisions) == 2
    project.ledger.unlink()
    open_run(project.run).decide("reject", 40)
    assert run.decisions.select("row", "decision").rows() == [(40, "rejected")]


def test_cannot_be_inside_the_run_folder(tmp_path):
    project = Project(tmp_path)
    project.review(orders())
    with pytest.raises(oc.ConfigError, match="inside the run folder"):
        open_run(project.run, project.run / "kept.db")
    with pytest.raises(oc.ConfigError, match="inside the run folder"):
        Project(tmp_path, ledger="run/kept.db").review(orders())


def test_a_moved_project_does_not_start_a_ledger_at_its_old_place(tmp_path):
    ((old := tmp_path / "old") / "state").mkdir(parents=True)
    Project(old, ledger="state/kept.db").review(orders()).decide("approve", 5)
    new = old.rename(tmp_path / "new")
    for act in (lambda run: run.decide("approve", 17), lambda run: run.release()):
        with pytest.raises(oc.ConfigError, match="was moved"):
            act(open_run(new / "run"))
    assert open_run(new / "run", new / "state/kept.db").release().rows == 1
