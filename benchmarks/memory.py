"""Peak memory and time of the whole `check` and `fit` processes on files of 8 columns.

Usage: python -m benchmarks.memory [MILLIONS_OF_ROWS ...]    (5 and 50 by default; needs 10 GB of disk)
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import yaml

from benchmarks.speed import iqr_rules, table

# A process inherits its parent's peak, so a small one in between starts the command.
_BETWEEN = "import subprocess, sys; subprocess.run([sys.executable, '-c', *sys.argv[1:]], check=True)"
# The peak of the command plus that of the process that paints its charts.
_MEASURE = """
import atexit, sys
from resource import RUSAGE_CHILDREN, RUSAGE_SELF, getrusage
from outlier_checks.cli import main
unit = 1 if sys.platform == "darwin" else 1024
atexit.register(lambda: print(unit * sum(getrusage(who).ru_maxrss for who in (RUSAGE_SELF, RUSAGE_CHILDREN))))
main()
"""


def write_tables(folder, millions):
    schema = table(0).to_arrow().schema
    with (
        (folder / "data.csv").open("wb") as csv,
        pq.ParquetWriter(folder / "data.parquet", schema) as parquet,
    ):
        for seed in range(millions):
            part = table(1_000_000, seed).select(pl.all().round(4))
            part.write_csv(csv, include_header=seed == 0)
            parquet.write_table(part.to_arrow())


def measure(*arguments):
    start = time.perf_counter()
    command = [sys.executable, "-c", _BETWEEN, _MEASURE, *arguments]
    peak = subprocess.run(command, check=True, capture_output=True).stdout.split()[-1]
    return f"{int(peak) / 1e6:,.0f} MB, {time.perf_counter() - start:.1f} s"


if __name__ == "__main__":
    print("| Input | `fit` | `check` with a baseline | `check` without |\n|---|---:|---:|---:|")
    for millions in map(int, sys.argv[1:] or [5, 50]):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_tables(folder, millions)
            (folder / "rules.yaml").write_text(yaml.safe_dump(iqr_rules()))
            for extension in ("csv", "parquet"):
                job = folder / "rules.yaml", folder / f"data.{extension}"
                figures = [
                    measure("fit", *job, "--out", folder / "baseline.json"),
                    measure("check", *job, "--out", folder / "run", "--baseline", folder / "baseline.json"),
                    measure("check", *job, "--out", folder / "run"),
                ]
                print(f"| {millions}M rows, {extension} | {' | '.join(figures)} |", flush=True)
