"""The ledger, as a SQLite file and in PostgreSQL."""

import hashlib
import os
import shutil
import sqlite3
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from urllib.parse import urlsplit

import polars as pl
import pytest

import outlier_checks as oc
from outlier_checks.review import open_run, open_runs
from tests.review.helpers import Nights, Project, cli, edited, night, orders
from tests.servers import execute
from tests.support import ROOT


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


def test_a_ledger_whose_folder_is_absent_is_an_error(tmp_path):
    project = Project(tmp_path, ledger="not_mounted/orders.db")
    with pytest.raises(oc.ConfigError, match="mount it"):
        project.check(orders())
    assert not (tmp_path / "not_mounted").exists()


def test_a_run_whose_rules_have_moved_starts_no_ledger_at_their_old_place(tmp_path):
    (tmp_path / "old").mkdir()
    Project(tmp_path / "old").check(orders()).write(tmp_path / "run", report=False)
    (tmp_path / "old").rename(tmp_path / "new")
    with pytest.raises(oc.ConfigError, match="was moved"):
        open_run(tmp_path / "run").decide("approve", 5)


@pytest.fixture
def version_1(tmp_path):
    return shutil.copytree(ROOT / "tests/formats/v1", tmp_path / "v1")


def test_format_1_is_migrated_with_its_entries_unchanged(version_1):
    path = version_1 / "orders.decisions.db"
    before = query(path, "SELECT * FROM entries")
    released = open_runs(version_1 / "run", path).release(version_1 / "a.csv")
    assert pl.read_csv(released.path)["id", "amount"].rows() == [(1003, 51.25), (1017, 480.5)]
    assert query(path, "PRAGMA user_version") == [(2,)]
    assert [row[:15] for row in query(path, "SELECT * FROM entries")[:5]] == before


def test_a_correction_of_format_1_follows_its_key_until_the_row_is_outside_where(version_1):
    checks, data = oc.load(version_1 / "orders.yaml"), pl.read_csv(version_1 / "batch.csv")
    assert checks.run(data.with_columns(added=1)).clean["amount"][3] == 51.25
    assert checks.run(edited(data, 3, status="refund")).clean["amount"][3] == 5125


def test_a_read_only_ledger_of_format_1_applies_and_is_left_alone(version_1, monkeypatch):
    path = version_1 / "orders.decisions.db"
    before, access = path.read_bytes(), os.access
    monkeypatch.setattr(
        os, "access", lambda place, mode: mode != os.W_OK and access(place, mode)
    )  # also for root
    assert oc.load(version_1 / "orders.yaml").run(version_1 / "batch.csv").rows["dropped"] == 1
    assert path.read_bytes() == before


def test_a_small_batch_finds_its_decisions_among_many(tmp_path):
    project = Nights(tmp_path)
    data = night(1, 12_000, odd=range(0, 12_000))
    run = project.write(1, data)
    run.decide("reject", range(0, 12_000, 2))
    run.decide("approve", range(1, 12_000, 4))
    run.undo(104)
    assert project.check(data[100:108]).findings["decision"].to_list() == [
        *("rejected", "approved", "rejected", None),
        *(None, "approved", "rejected", None),
    ]
    assert Nights(tmp_path, {"amount": {"method": "range", "min": 0}}).check(data).rows["dropped"] == 5999


def test_reviewers_and_releases_share_postgresql(tmp_path, postgresql_url, monkeypatch):
    password = urlsplit(postgresql_url).password
    project = Nights(tmp_path, ledger=postgresql_url)
    data = night(1, odd=range(8)).with_columns(id=pl.format("{}\0%s?{{x}}" + "x" * 3000, "id"))
    project.write(1, data)
    monkeypatch.setenv("PGPASSWORD", password)

    def work(row):
        open_run(project.runs / "1").decide("approve", row, note="100% \0 {real}?")
        with suppress(oc.DataError):  # another release took the rows
            project.release(f"release-{row}.parquet")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    project.release("release-last.parquet")
    released = pl.concat(map(pl.read_parquet, tmp_path.glob("release-*")))
    assert released.sort("id").equals(data[:4])
    cli("allow", project.rules, "--rule", "amount", "--where", "product = 'berries'")
    assert project.write(1, data).folder.summary["rows"] == {
        "input": 40,
        "clean": 34,
        "quarantined": 2,
        "dropped": 4,
    }
    assert not any(password.encode() in path.read_bytes() for path in (project.runs / "1").iterdir())
    assert password not in str(execute(postgresql_url, "SELECT body FROM outlier_checks_records"))
    with pytest.raises(Exception, match="append-only"):
        execute(postgresql_url, "DELETE FROM outlier_checks_entries")


@pytest.mark.parametrize("password", ["wrong-secret", "sec@ret/wrong", "wrong%zzsecret"])
def test_a_refused_login_is_an_error_without_the_password(tmp_path, postgresql_url, password):
    url = postgresql_url.replace(urlsplit(postgresql_url).password, password)
    with pytest.raises(oc.DataError, match="password authentication failed") as error:
        Project(tmp_path, ledger=url).check(orders())
    assert (
        "wrong" not in "".join(traceback.format_exception(error.value)[-1:]) and error.value.__cause__ is None
    )


def test_a_url_that_is_no_database_is_refused(tmp_path):
    with pytest.raises(oc.ConfigError, match="neither a local file nor a postgresql"):
        Project(tmp_path, ledger="memory://bucket/orders.db").check(orders())


def test_each_schema_of_postgresql_is_its_own_ledger(tmp_path, postgresql_url):
    execute(postgresql_url, "CREATE SCHEMA orders")
    own = Nights(tmp_path, ledger=(url := f"{postgresql_url}?options=-csearch_path%3Dorders"))
    own.write(1, night(1))
    open_runs(own.runs, url).allow("amount", "id > 0")
    assert own.held(night(1)) == []
    assert Nights(tmp_path, ledger=postgresql_url).held(night(1)) == [5, 17]
