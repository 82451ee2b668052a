"""What a decision does to later runs."""

import json
import subprocess
import sys

import polars as pl
import pytest

import outlier_checks as oc
from outlier_checks.review import open_run
from tests.review.helpers import AMOUNT, Project, edited, orders
from tests.support import OPEN_GATE

MOST = {"column": "quantity", "method": "range", "max": 50}


def test_each_decision_has_its_effect(tmp_path):
    project, data = Project(tmp_path, key="id"), orders()
    run = project.review(data)
    run.decide("approve", 5, by="ann", note="a real order")
    run.decide("reject", key=1017)
    run.decide("correct", 40, values={"amount": 120, "country": "DE"})

    result = project.check(data)
    assert result.clean.equals(edited(data, 40, amount=120.0, country="DE").filter(pl.col("id") != 1017))
    assert result.dropped["id"].to_list() == [1017]
    assert result.findings.select("row", "decision", "replacement").rows() == [
        (5, "approved", None),
        (17, "rejected", None),
        (40, "corrected", "120.0"),
    ]
    summary = json.loads((result.write(project.run, report=False) / "summary.json").read_text())
    assert summary["decisions"] == {"approved": 1, "rejected": 1, "corrected": 1}
    assert summary["review"]["ledger"] == str(project.ledger)


@pytest.mark.parametrize("action", ["drop", "fail", "clip", "blank", "warn"])
def test_an_approved_row_passes_as_it_came_whatever_the_action(tmp_path, action):
    project, data = Project(tmp_path, {"most": MOST | {"action": action}}), edited(orders(), 9, quantity=70)
    project.review(project.csv(data)).decide("approve", 9)
    assert project.check(data).clean.equals(data)


def test_rejecting_lifts_a_fail_rule_but_counts_toward_max_removed(tmp_path):
    project, data = Project(tmp_path, {"most": MOST | {"action": "fail"}}), edited(orders(), 9, quantity=70)
    project.review(data).decide("reject", 9)
    assert project.check(data).passed
    project.set_rules({"most": MOST | {"action": "fail"}}, max_removed=0)
    assert not project.check(data).passed


def test_approvals_come_before_the_gate(tmp_path):
    project = Project(tmp_path, max_removed=1)
    assert not project.check(orders()).passed
    project.review(orders()).decide("approve", [5, 17])
    assert project.check(orders()).passed


def test_a_new_rule_still_asks_unless_the_row_is_rejected(tmp_path):
    project, data = Project(tmp_path, key="id"), edited(orders(), [5, 17, 40], quantity=70)
    run = project.review(data)
    run.decide("approve", 5)
    run.decide("reject", 17)
    run.decide("correct", 40, values={"amount": 100})
    project.set_rules(AMOUNT | {"most": MOST}, key="id")
    assert project.held(data) == [5, 40]
    assert project.check(data).quarantined["amount"].to_list() == [9000.5, 1200]
    assert project.review(data).decisions["row"].to_list() == [17]


def test_known_errors_stay_known_when_a_refit_no_longer_flags_them(tmp_path):
    project, data = Project(tmp_path, key="id", **OPEN_GATE), orders()
    run = project.review(data)
    run.decide("approve", 5)
    run.decide("reject", 17)
    run.decide("correct", 40, values={"amount": 100})
    wide = oc.load(project.rules).fit(data.with_columns(amount=pl.int_range(200) * 1000.0))

    result = project.check(data, wide)
    assert result.dropped["id"].to_list() == [1017]
    assert result.clean.filter(id=1040)["amount"].item() == 100
    assert result.findings["decision"].to_list() == ["rejected", "corrected"]
    assert "no longer flagged" in result.findings["reason"][0]
    project.review(data, wide).undo([17, 40])
    assert project.check(data, wide).clean.equals(data)


def test_the_latest_decision_counts_and_undo_reopens(tmp_path):
    project = Project(tmp_path)
    run = project.review(orders())
    run.decide("correct", 5, values={"amount": 90})
    run.decide("correct", 5, values={"quantity": 77})
    assert project.check(orders()).clean.row(5)[2:] == (90, 77)
    run.decide("approve", 5)
    assert project.check(orders()).clean.row(5) == orders().row(5)
    run.undo(5)
    assert project.held(orders()) == [5, 17, 40]
    with pytest.raises(oc.DataError, match="no decision on row 5"):
        run.undo(5)


def test_a_correction_that_the_next_batch_cannot_hold_asks_again(tmp_path):
    project, data = Project(tmp_path, {"most": MOST}, key="id"), edited(orders(), 9, quantity=70)
    project.review(project.csv(data)).decide("correct", 9, values={"quantity": "7.5"})
    result = project.check(data)
    assert result.quarantined["_row"].to_list() == [9]
    assert "correction of row 9 was not applied" in result.notes[0]


def test_rules_from_a_mapping_need_a_ledger(tmp_path):
    oc.load({"rules": AMOUNT}).run(orders()).write(tmp_path / "run", report=False)
    with pytest.raises(oc.ConfigError, match="--ledger"):
        open_run(tmp_path / "run").decide("approve", 5)
    open_run(tmp_path / "run", tmp_path / "kept.db").decide("approve", 5)
    assert oc.load({"rules": AMOUNT, "ledger": tmp_path / "kept.db"}).run(orders()).rows["quarantined"] == 2


def test_a_run_with_no_ledger_loads_neither_database_nor_server(tmp_path):
    """Older releases of filelock import sqlite3 themselves."""
    project = Project(tmp_path)
    script = (
        "import sys, filelock; before = set(sys.modules); import outlier_checks as oc;"
        "oc.load(sys.argv[1]).run(sys.argv[2]).write(sys.argv[3], report=False);"
        "print({'flask', 'waitress', 'sqlite3'} & set(sys.modules) - before)"
    )
    arguments = [sys.executable, "-c", script, project.rules, project.csv(orders()), project.run]
    assert subprocess.check_output(arguments, text=True).strip() == "set()"
    assert not project.ledger.exists()
