"""Polars' threads do not survive a fork. Each test needs a parent process that has not used them yet."""

import os
import subprocess
import sys

import polars as pl
import pytest

import outlier_checks as oc
from tests.support import ROOT

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

RULES = {"rules": {"x": {"by": "g"}, "pair": {"method": "knn", "columns": ["x", "y"]}}}
PROGRAM = """
import multiprocessing, sys
import outlier_checks as oc

checks, baseline = oc.load({rules}), oc.Baseline.load(sys.argv[1])
checks.engine(baseline)

def work():
    try:
        return checks.run(sys.argv[2], baseline).rows["input"]
    except oc.ConfigError as error:
        return str(error)

{in_parent}
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(work).get(30))
"""


@pytest.mark.parametrize(("in_parent", "output"), [("", "300"), ("work()", 'get_context("spawn")')])
def test_a_worker_runs_or_names_the_fix(in_parent, output, tmp_path):
    data = pl.select(x=pl.int_range(300) % 17, y=pl.int_range(300) % 7, g=pl.int_range(300) % 3)
    paths = tmp_path / "baseline.json", tmp_path / "data.csv"
    oc.load(RULES).fit(data).save(paths[0])
    data.write_csv(paths[1])
    program = PROGRAM.format(rules=RULES, in_parent=in_parent)
    done = subprocess.run([sys.executable, "-c", program, *paths], capture_output=True, text=True, cwd=ROOT)
    assert output in done.stdout, done.stderr
