"""The Airflow recipe, run by Airflow's own command line."""

import sqlite3
from contextlib import closing
from importlib.util import find_spec

import polars as pl
import pytest

from tests.support import require


@pytest.fixture(autouse=True)
def _installed():
    require(find_spec("airflow"), "needs apache-airflow")


def test_the_dag_loads_warns_or_stops_without_a_retry(project, tool, tmp_path):
    def airflow(*arguments):
        return tool(
            "airflow",
            *arguments,
            cwd=project,
            AIRFLOW_HOME=tmp_path,
            AIRFLOW__CORE__DAGS_FOLDER=project,
            AIRFLOW__CORE__LOAD_EXAMPLES=False,
        )

    migrated = airflow("db", "migrate")
    assert migrated.returncode == 0, migrated.stdout

    ordinary = airflow("dags", "test", "orders", "2026-03-02")
    assert ordinary.returncode == 0, ordinary.stdout
    assert "ALERT: " not in ordinary.stdout
    loaded = pl.read_csv(project / "warehouse/2026-03-02.csv")
    assert len(loaded) == 199 and "0302-17" not in loaded["id"]

    small = airflow("dags", "test", "orders", "2026-03-03")
    assert small.returncode == 0, small.stdout
    assert "ALERT: 40 rows" in small.stdout
    assert len(pl.read_csv(project / "warehouse/2026-03-03.csv")) == 40

    in_cents = airflow("dags", "test", "orders", "2026-03-04")
    assert in_cents.returncode == 1, in_cents.stdout
    assert (project / "runs/2026-03-04/report.html").exists(), in_cents.stdout
    assert not (project / "warehouse/2026-03-04.csv").exists()
    with closing(sqlite3.connect(tmp_path / "airflow.db")) as database:
        tries = database.execute("SELECT state, try_number FROM task_instance WHERE task_id = 'check'")
        assert sorted(tries) == [("failed", 1), ("success", 1), ("success", 1)]
