"""A whole job on 60,000 rows in one file, and on the same rows in 3,000 files.

Run it with `python -m benchmarks.many_files [csv] [jsonl] [parquet]`.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import outlier_checks as oc
from benchmarks.timing import race

ROWS, FILES = 60_000, 3_000
RULES = {"rules": {"amount": {"method": "iqr", "by": "shop"}, "quantity": "iqr"}}


def orders() -> pl.DataFrame:
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "id": np.arange(ROWS),
            "shop": rng.choice([f"shop {letter}" for letter in "ABCDEFGH"], ROWS),
            "amount": rng.normal(100, 15, ROWS).round(2),
            "quantity": rng.poisson(20, ROWS),
        }
    )


def job(data: Path, out: Path, report: bool) -> dict[str, int]:
    result = oc.load(RULES).run(data)
    result.write(out, report=report)
    return result.rows


def main(extensions: list[str]) -> None:
    table = orders()
    for extension in extensions:
        write = getattr(pl.DataFrame, f"write_{extension.replace('jsonl', 'ndjson')}")
        with tempfile.TemporaryDirectory() as folder:
            one, many, out = Path(folder, f"all.{extension}"), Path(folder, "parts"), Path(folder, "out")
            write(table, one)
            many.mkdir()
            for number, part in enumerate(table.iter_slices(ROWS // FILES)):
                write(part, many / f"{number}.{extension}")
            for report in (True, False):
                race(
                    f"{ROWS:,} rows of {extension}, {'with' if report else 'without'} the report",
                    {
                        "one file": partial(job, one, out, report),
                        f"{FILES:,} files": partial(job, many, out, report),
                    },
                )


if __name__ == "__main__":
    main(sys.argv[1:] or ["csv", "jsonl", "parquet"])
