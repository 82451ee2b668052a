"""The Dagster recipe, materialised by Dagster on an instance of its own."""

import runpy
import shutil
from importlib.util import find_spec

import polars as pl
import pytest

from tests.support import require


@pytest.fixture(autouse=True)
def _installed():
    require(find_spec("dagster"), "needs dagster")


@pytest.fixture
def materialize(project):
    """Gives whether the day's run succeeded, and its asset checks by name."""
    import dagster as dg

    assets = runpy.run_path(str(project / "dagster_assets.py"))["defs"].assets
    with dg.DagsterInstance.from_config(str(project)) as instance:
        assert not instance.telemetry_enabled

        def run(day):
            done = dg.materialize(assets, partition_key=day, instance=instance, raise_on_error=False)
            return done.success, {each.check_name: each for each in done.get_asset_check_evaluations()}

        yield run


def test_an_ordinary_day_loads_without_its_odd_row_and_can_run_again(project, materialize):
    for _ in range(2):
        success, checks = materialize("2026-03-02")
        assert success and checks["batch_passed"].passed and checks["no_incidents"].passed
    loaded = pl.read_csv(project / "warehouse/2026-03-02.csv")
    assert len(loaded) == 199 and "0302-17" not in loaded["id"]


def test_a_small_day_loads_with_a_warning(project, materialize):
    success, checks = materialize("2026-03-03")
    assert success and not checks["no_incidents"].passed
    assert checks["no_incidents"].description.startswith("40 rows")
    assert len(pl.read_csv(project / "warehouse/2026-03-03.csv")) == 40


@pytest.mark.parametrize("delivered", ["2026-03-04", "2026-03-02"], ids=["in cents", "another day's file"])
def test_a_failed_day_blocks_the_load_and_leaves_a_report(project, materialize, delivered):
    shutil.move(project / f"landing/{delivered}.csv", project / "landing/2026-03-04.csv")
    success, checks = materialize("2026-03-04")
    assert not success and not checks["batch_passed"].passed
    assert (project / "runs/2026-03-04/report.html").exists()
    assert not (project / "warehouse").exists()
