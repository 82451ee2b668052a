"""What a large ledger and a year of run folders cost: python -m benchmarks.ledger"""

import subprocess
import sys
import tempfile
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import outlier_checks as oc
from benchmarks.timing import race

RULES = "key: id\nmax_removed: 100%\nrules:\n  amount: {method: range, max: 500}\n"
DATED = RULES + "batches: {time: day, history: runs}\n"


def orders(day: int, rows: int, flagged: int) -> pl.DataFrame:
    random = np.random.default_rng(day)
    amount = random.uniform(1, 500, rows).round(2)
    amount[:flagged] = random.uniform(501, 9000, flagged).round(2)
    columns = {"id": np.arange(rows) + day * 10**7, "day": date(2024, 1, 1) + timedelta(day)}
    return pl.DataFrame(columns | {"shop": random.integers(0, 30, rows), "amount": amount})


def project(folder: Path, rules: str) -> Path:
    folder.mkdir()
    (folder / "rules.yaml").write_text(rules)
    return folder / "rules.yaml"


def decide(run: Path, rows: int) -> None:
    """Half are approved, and half rejected."""
    review = oc.open_run(run)
    review.decide("approve", range(0, rows, 2))
    if rows > 1:
        review.decide("reject", range(1, rows, 2))


def command(*arguments: object) -> None:
    subprocess.run(
        [sys.executable, "-m", "outlier_checks", *map(str, arguments)], check=True, capture_output=True
    )


def small_batch(folder: Path) -> None:
    decided, runners = orders(0, 150_000, 150_000), {}
    batch = pl.concat([decided[:5], orders(1, 195, 5)])
    for count in (1, len(decided)):
        checks = oc.load(project(folder / f"ledger-{count}", RULES))
        decide(checks.run(decided[:count]).write(folder / "run", report=False), count)
        runners[f"{count:,} in the ledger"] = partial(checks.run, batch)
    race("200 rows, by the number of decisions", runners, rounds=9, same=False)


def write_year(folder: Path) -> Path:
    """365 runs with 200,000 decisions, and 50 undecided rows in each."""
    rules = project(folder, RULES + "batches: {time: day}\n")
    for day in range(365):
        decide(oc.load(rules).run(orders(day, 2000, 598)).write(folder / f"runs/{day:03}", report=False), 548)
    rules.write_text(DATED)
    return rules


def year(folder: Path) -> None:
    projects = {"none": project(folder / "new", DATED), "365 runs": write_year(folder / "year")}
    orders(365, 2000, 598).write_csv(batch := folder / "batch.csv")
    runners = {
        name: partial(command, "check", rules, batch, "--out", rules.parent / "today", "--no-report")
        for name, rules in projects.items()
    }
    race("check, by earlier runs and their 200,000 decisions", runners, rounds=5)
    race("history of those runs", {"history": partial(command, "history", folder / "year/runs")})


def explain(folder: Path) -> None:
    checks, runners = oc.load({"key": "id", "rules": {"amount": "iqr", "shop": "iqr"}}), {}
    for rows in (10_000, 5_000_000):
        run = checks.run(orders(0, rows, 20)).write(folder / f"run-{rows}", report=False)
        runners[f"{rows:,} rows"] = lambda run=run: oc.open_run(run).explain(key=3)
    race("explain of a flagged row, with no baseline", runners, rounds=5, same=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for measure in (small_batch, explain, year):
            measure(Path(temporary))
