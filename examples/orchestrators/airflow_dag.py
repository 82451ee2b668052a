"""An Airflow DAG that checks each day's file with the command line, and loads its clean rows."""

import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

from airflow.providers.common.compat.sdk import AirflowFailException, dag, task  # for Airflow 2 and 3
from airflow.timetables.interval import CronDataIntervalTimetable

HERE = Path(__file__).resolve().parent
COMMAND = [sys.executable, "-m", "outlier_checks"]  # or ["/path/to/another/venv/bin/outlier-checks"]


@task(retries=2, multiple_outputs=True)
def check(ds: str | None = None) -> dict:
    """Airflow passes the run's date as `ds`."""
    rules, batch, folder = HERE / "orders.yaml", HERE / "landing" / f"{ds}.csv", HERE / "runs" / f"{ds}"
    arguments = ["check", rules, batch, f"--out={folder}", f"--as-of={ds}", "--strict"]
    done = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, check=False)
    output = done.stdout + done.stderr
    if done.returncode in (1, 2):  # the data failed, or the rules or input are bad
        raise AirflowFailException(output)  # skips the retries
    if done.returncode not in (0, 4):
        raise RuntimeError(f"outlier-checks ended with code {done.returncode}:\n{output}")
    print(output)
    summary = json.loads((folder / "summary.json").read_text(encoding="utf-8"))
    return {
        "clean_file": str(folder / f"clean.{summary['extension']}"),
        "warnings": [each["reason"] for each in summary["incidents"]] if done.returncode == 4 else [],
    }


@task
def load(clean_file: str, ds: str | None = None) -> None:
    (HERE / "warehouse").mkdir(exist_ok=True)
    shutil.copyfile(clean_file, HERE / "warehouse" / f"{ds}.csv")  # your own load goes here


@task
def alert(warnings: list[str]) -> None:
    for reason in warnings:
        print(f"ALERT: {reason}")  # your own mail or chat message goes here


# With this timetable, `ds` is the day that has just ended, in both versions of Airflow.
@dag(
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
    start_date=datetime(2026, 3, 1, tzinfo=UTC),
    catchup=False,
)
def orders() -> None:
    checked = check()
    load(checked["clean_file"])
    alert(checked["warnings"])


orders()
