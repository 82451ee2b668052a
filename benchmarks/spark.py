"""Our Spark run beside a hand-written PySpark job that flags the same rows: python -m benchmarks.spark"""

import argparse
import operator
import os
import sys
import tempfile
from functools import partial, reduce

import numpy as np
import polars as pl
from pyspark.sql import DataFrame, SparkSession, functions

import outlier_checks as oc
from benchmarks.timing import race

COLUMNS = [f"x{index}" for index in range(4)]


def start_session(master: str) -> SparkSession:
    """Bound to loopback, with this Python on the executors."""
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.executor.memory": master.rstrip("]").split(",")[-1] + "m" if "cluster" in master else "1g",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "UTC",
    }
    return SparkSession.builder.master(master).config(map=settings).getOrCreate()


def make_table(rows: int) -> pl.DataFrame:
    random = np.random.default_rng(0)
    values = {name: random.normal(100, 15, rows) for name in COLUMNS}
    return pl.DataFrame({"id": np.arange(rows), "shop": random.integers(0, 1000, rows), **values})


def digest(clean: DataFrame, quarantined: DataFrame, folder: str) -> tuple:
    """Writes both, as a job would, and tells which rows were quarantined."""
    clean.write.mode("overwrite").parquet(f"file:{folder}/clean")
    quarantined.write.mode("overwrite").parquet(f"file:{folder}/quarantined")
    return tuple(pl.read_parquet(f"{folder}/quarantined/*.parquet", columns=["id"])["id"].sort())


def ours(data: DataFrame, by: list[str], folder: str) -> tuple:
    result = oc.load({"key": "id", "rules": {name: {"method": "iqr", "by": by} for name in COLUMNS}}).run(
        data
    )
    flagged = digest(result.clean, result.quarantined, folder)
    result.unpersist()
    return flagged


def by_hand(data: DataFrame, by: list[str], folder: str) -> tuple:
    """Exact quartiles, a join and two filters. It gives no reasons and no report."""
    quartiles = [functions.percentile(name, [0.25, 0.75]).alias(f"{name}_q") for name in COLUMNS]
    bounds = data.groupBy(*by).agg(*quartiles).persist()
    joined = data.join(functions.broadcast(bounds), by or None)
    outside = []
    for name in COLUMNS:
        value, q1, q3 = joined[name], joined[f"{name}_q"][0], joined[f"{name}_q"][1]
        outside.append((value < q1 - 1.5 * (q3 - q1)) | (value > q3 + 1.5 * (q3 - q1)))
    is_outlier = reduce(operator.or_, outside)
    flagged = digest(*(joined.where(each).select(data.columns) for each in (~is_outlier, is_outlier)), folder)
    bounds.unpersist()
    return flagged


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--master", default="local-cluster[2,1,3072]")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    spark = start_session(options.master)
    try:
        with tempfile.TemporaryDirectory() as folder:
            make_table(options.rows).write_parquet(f"{folder}/input.parquet")
            data = spark.read.parquet(f"file:{folder}/input.parquet")
            for title, by in (("no groups", []), ("1,000 groups", ["shop"])):
                race(
                    f"IQR on Spark, {options.rows:,} rows × {len(COLUMNS)} columns, {title}",
                    {
                        "outlier_checks": partial(ours, data, by, folder),
                        "hand-written PySpark": partial(by_hand, data, by, folder),
                    },
                    options.rounds,
                )
    finally:
        spark.stop()


if __name__ == "__main__":
    main()
