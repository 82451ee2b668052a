"""The dbt-duckdb recipe, run by dbt's own command line."""

from importlib.util import find_spec

import pytest

from tests.support import require


@pytest.fixture(autouse=True)
def _installed():
    require(find_spec("dbt") and find_spec("dbt.adapters.duckdb"), "needs dbt-duckdb")


def test_the_views_hold_each_day_that_passed_once(project, tool):
    import duckdb

    def build(day):
        return tool("dbt.cli.main", "build", "--vars", f"day: {day}", cwd=project / "dbt")

    # The first day has no quarantined row, and the table's types must still suit the later days.
    small = build("2026-03-03")
    assert small.returncode == 0 and "WARN=1" in small.stdout, small.stdout
    for _ in range(2):
        ordinary = build("2026-03-02")
        assert ordinary.returncode == 0 and "WARN=0" in ordinary.stdout, ordinary.stdout
    in_cents = build("2026-03-04")
    assert in_cents.returncode == 1 and "The run failed" in in_cents.stdout, in_cents.stdout
    assert (project / "runs/2026-03-04/report.html").exists()

    with duckdb.connect(project / "dbt/warehouse.duckdb") as warehouse:
        assert warehouse.table("orders_clean").columns == ["id", "day", "amount"]
        days = warehouse.sql("SELECT day::TEXT, count(*) FROM orders_clean GROUP BY 1 ORDER BY 1").fetchall()
        assert days == [("2026-03-02", 199), ("2026-03-03", 40)]
        [(order, reason)] = warehouse.sql("SELECT id, _reason FROM orders_quarantine").fetchall()
        assert order == "0302-17" and reason.startswith("amount 2,950 is above")
