import json
import runpy
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import ROOT

REASON = "amount 290 is above"


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def test_the_pandera_job(example, capsys):
    example("pandera_job")
    printed = capsys.readouterr().out
    assert printed.startswith(f"row 17: {REASON}")
    assert "199 of 200 rows are clean" in printed


def test_the_gx_job_can_run_again(example, capsys):
    for _ in range(2):
        example("gx_job")
        assert capsys.readouterr().out.startswith(f"passed\n{REASON}")
    assert Path("runs/orders/report.html").exists()


def test_the_etl_job_loads_clean_rows_and_nothing_of_a_failed_day(example):
    example("etl_job")
    with closing(sqlite3.connect("runs/warehouse.db")) as warehouse:
        assert warehouse.execute("SELECT name FROM sqlite_master").fetchall() == [("orders_monday",)]
        assert warehouse.execute("SELECT count(*) FROM orders_monday").fetchone() == (199,)
    assert not json.loads(Path("runs/tuesday/summary.json").read_text())["passed"]
