"""A small batch with known outliers, and ways to run it."""

import subprocess
import sys
from contextlib import contextmanager
from datetime import date, timedelta

import numpy as np
import polars as pl
import yaml
from typer.testing import CliRunner

import outlier_checks as oc
from outlier_checks.cli import app
from outlier_checks.review import open_run, open_runs
from tests.support import OPEN_GATE

COMMAND = [sys.executable, "-m", "outlier_checks"]
AMOUNT = {"amount": {"method": "iqr", "threshold": 4}}
FIXED = {"amount": {"method": "range", "min": 0, "max": 500}}
ODD = {5: 9000.5, 17: -500.25, 40: 1200.0}


def orders(rows=200):
    """The rows of ODD are far out in `amount`; nothing else is."""
    random = np.random.default_rng(0)
    amount = random.uniform(80, 120, rows).round(2)
    amount[list(ODD)] = list(ODD.values())
    return pl.DataFrame(
        {
            "id": np.arange(1000, 1000 + rows),
            "country": random.choice(["FR", "KR"], rows),
            "amount": amount,
            "quantity": random.integers(1, 9, rows),
        }
    )


def edited(frame, row, **cells):
    return frame.with_columns(frame[name].clone().scatter(row, value) for name, value in cells.items())


class Project:
    """A rules file, its ledger and a run folder."""

    def __init__(self, folder, rules=AMOUNT, **settings):
        self.folder, self.run = folder, folder / "run"
        self.rules, self.ledger = folder / "rules.yaml", folder / "rules.decisions.db"
        self.set_rules(rules, **settings)

    def set_rules(self, rules, **settings):
        self.rules.write_text(yaml.safe_dump({**settings, "rules": rules}, sort_keys=False))

    def check(self, data, baseline=None):
        return oc.load(self.rules).run(data, baseline)

    def held(self, data, baseline=None):
        return list(self.check(data, baseline).quarantined["_row"])

    def review(self, data, baseline=None, **options):
        self.check(data, baseline).write(self.run, **{"report": False, **options})
        return open_run(self.run)

    def csv(self, frame, name="orders.csv", **options):
        frame.write_csv(self.folder / name, **options)
        return self.folder / name


def command(*arguments):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=120)


@contextmanager
def serving(folder):
    """Yields the address that `review` prints."""
    arguments = [*COMMAND, "review", str(folder), "--no-browser"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def night(number, rows=40, odd=(5, 17)):
    """One day's orders, with ids of their own. The rows `odd` break the rule FIXED."""
    amount = np.random.default_rng(number).uniform(80, 120, rows).round(2)
    amount[list(odd)] = [9000.5 + number + row for row in odd]
    return pl.DataFrame(
        {
            "id": np.arange(rows) + 1000 * number,
            "day": date(2024, 1, 1) + timedelta(number),
            "product": np.resize(["milk", "berries", "tea"], rows),
            "amount": amount,
        }
    )


class Nights(Project):
    """A project whose runs go into the folder `runs`."""

    def __init__(self, folder, rules=FIXED, **settings):
        super().__init__(folder, rules, **{"key": "id", **OPEN_GATE, **settings})
        self.runs = folder / "runs"

    def write(self, name, data, **options):
        self.check(data).write(self.runs / str(name), report=False, **options)
        return open_run(self.runs / str(name))

    def release(self, name):
        return open_runs(self.runs).release(self.folder / name)


def cli(*arguments):
    """Run a command in this process, and return what it prints."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output
