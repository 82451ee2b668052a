"""Whole jobs on data in PostgreSQL and in a bucket, with both servers on loopback.

Usage: python -m benchmarks.remote [ROWS]    (5,000,000 by default; needs what tests/servers.py needs)
"""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import polars as pl
import yaml
from adbc_driver_postgresql import dbapi

from benchmarks.speed import iqr_rules, table
from benchmarks.timing import race
from tests.servers import start_postgresql, start_s3

QUERY = "SELECT * FROM batch"
# A process inherits its parent's peak memory, so a small one in between starts the job and measures it.
_MEASURE = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""
_READ_SQL_AND_PANDERA = """
import sys, pandas
from benchmarks.rivals import with_pandera
url, query, folder = sys.argv[1:]
frame = pandas.read_sql(query, url.replace("postgresql:", "postgresql+psycopg2:"))
for name, part in zip(("clean", "quarantine"), with_pandera(frame)):
    part.to_parquet(f"{folder}/{name}.parquet")
"""


def job(*arguments):
    """Run a Python process, and return its peak memory in bytes."""
    command = [sys.executable, "-c", _MEASURE, *map(str, arguments)]
    return int(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def from_postgresql(frame, folder, url):
    with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("batch", frame.to_arrow())
        cursor.execute("VACUUM batch")
    check = (
        "-m",
        "outlier_checks",
        "check",
        folder / "rules.yaml",
        url,
        "--query",
        QUERY,
        "--out",
        folder / "run",
    )
    jobs = {
        "check": check,
        "check, without the report": (*check, "--no-report"),
        "check with a baseline": (*check, "--baseline", folder / "baseline.json"),
        "read_sql and pandera": ("-c", _READ_SQL_AND_PANDERA, url, QUERY, folder),
    }
    peaks = {}
    runners = {name: lambda name=name: peaks.update({name: job(*jobs[name])}) for name in jobs}
    race(f"{len(frame):,} rows of {frame.width} columns from PostgreSQL to Parquet", runners, rounds=3)
    print("\nPeak memory: " + "; ".join(f"{name} {peak / 1e6:,.0f} MB" for name, peak in peaks.items()))


def in_a_bucket(folder, name):
    import s3fs

    for file in (name, "baseline.json"):
        s3fs.S3FileSystem().put_file(str(folder / file), f"lake/{file}")

    def check(place):
        options = "--baseline", f"{place}/baseline.json", "--out", f"{place}/run"
        job("-m", "outlier_checks", "check", folder / "rules.yaml", f"{place}/{name}", *options)

    def transfer():
        s3fs.S3FileSystem().get_file(f"lake/{name}", str(folder / "copy"))
        s3fs.S3FileSystem().put_file(str(folder / "copy"), f"lake/copy-of-{name}")

    runners = {
        "on the local disk": lambda: check(folder),
        "in the bucket": lambda: check("s3://lake"),
        "only a download and an upload of the file": transfer,
    }
    race(f"{name}, its baseline and its run folder", runners, rounds=2)


if __name__ == "__main__":
    frame = table(int(sys.argv[1]) if sys.argv[1:] else 5_000_000).select(pl.all().round(4))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "rules.yaml").write_text(yaml.safe_dump(iqr_rules()))
        frame.write_parquet(folder / "data.parquet")
        frame.write_csv(folder / "data.csv")
        job(
            "-m",
            "outlier_checks",
            "fit",
            folder / "rules.yaml",
            folder / "data.parquet",
            "--out",
            folder / "baseline.json",
        )
        from_postgresql(frame, folder, start_postgresql(stack))
        os.environ.update(start_s3(stack))
        for name in ("data.parquet", "data.csv"):
            in_a_bucket(folder, name)
