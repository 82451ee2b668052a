"""Peak memory and time of the whole `check` and `fit` processes on files of 8 columns.

Usage: python -m benchmarks.memory [MILLIONS_OF_ROWS ...] [csv] [parquet]
By default 5 and 50 million rows in both formats, which needs 20 GB of disk.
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
_MEASURE = """
import atexit, sys
from resource import RUSAGE_SELF, getrusage
from outlier_checks.cli import main
unit = 1 if sys.platform == "darwin" else 1024
atexit.register(lambda: print(unit * getrusage(RUSAGE_SELF).ru_maxrss))
main()
"""


def write_table(path, millions):
    parts = (table(1_000_000, seed).select(pl.all().round(4)) for seed in range(millions))
    if path.suffix == ".csv":
        with path.open("wb") as csv:
            for at, part in enumerate(parts):
                part.write_csv(csv, include_header=at == 0)
    else:
        with pq.ParquetWriter(path, table(0).to_arrow().schema, use_dictionary=False) as parquet:
            for part in parts:
                parquet.write_table(part.to_arrow())


def measure(*arguments):
    start = time.perf_counter()
    command = [sys.executable, "-c", _BETWEEN, _MEASURE, *arguments]
    peak = subprocess.run(command, check=True, capture_output=True).stdout.split()[-1]
    return f"{int(peak) / 1e6:,.0f} MB, {time.perf_counter() - start:.1f} s"


if __name__ == "__main__":
    print("| Input | `fit` | `check` with a baseline | `check` without |\n|---|---:|---:|---:|")
    sizes = [int(each) for each in sys.argv[1:] if each.isdigit()] or [5, 50]
    extensions = [each for each in sys.argv[1:] if not each.isdigit()] or ["csv", "parquet"]
    for millions in sizes:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "rules.yaml").write_text(yaml.safe_dump(iqr_rules()))
            for extension in extensions:
                job = folder / "rules.yaml", folder / f"data.{extension}"
                write_table(job[1], millions)
                figures = [
                    measure("fit", *job, "--out", folder / "baseline.json"),
                    measure("check", *job, "--out", folder / "run", "--baseline", folder / "baseline.json"),
                    measure("check", *job, "--out", folder / "run"),
                ]
                print(f"| {millions}M rows, {extension} | {' | '.join(figures)} |", flush=True)
