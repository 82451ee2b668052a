"""The groups that a fit covers, and how their values are brought together on the executors."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import polars as pl
import pyarrow as pa
from pyspark.sql import Column, DataFrame, functions

from outlier_checks.methods import Model
from outlier_checks.spark.blocks import by_number
from outlier_checks.spark.fit_input import Subject
from outlier_checks.spark.jobs import NOTE_COLUMNS, as_note, collected, notes_in

_Output = TypeVar("_Output")

MOST_GATHERED = 4_000_000
"""The values of one group that an executor is asked to hold."""

_FEWEST_BUCKETS = 16


def list_groups(blocks: DataFrame, subjects: Sequence[Subject]) -> pl.DataFrame:
    """Those with enough rows, widest first: `number`, `subject`, `depth`, `group`, `rows`, `cells`."""

    def of_subject(figures: list[int]) -> Column:
        return functions.get(functions.lit(figures), functions.col("subject").cast("int"))

    fewest = [
        rule.method.fewest_rows(len(columns)) if isinstance(rule.method, Model) else 1
        for rule, columns in subjects
    ]
    rows = functions.col("rows")
    groups = (
        blocks.groupBy("subject", "depth", "group")
        .agg(functions.sum(rows).alias("rows"))
        .where(rows >= of_subject(fewest))
        .where((functions.col("depth") == 0) | (rows >= of_subject([rule.min_rows for rule, _ in subjects])))
        .withColumn("cells", rows * of_subject([len(columns) for _, columns in subjects]))
    )
    return collected(groups).sort("subject", "depth", "group").with_columns(number=pl.int_range(pl.len()))


def blocks_of(blocks: DataFrame, groups: pl.DataFrame) -> DataFrame:
    """The blocks of these groups, with the groups' other columns."""
    table = groups.drop("depth", "rows", "cells").to_arrow(compat_level=pl.CompatLevel.oldest())
    listed = functions.broadcast(blocks.sparkSession.createDataFrame(table))
    return blocks.join(listed, ["subject", "group"]).drop("depth", "group")


def in_buckets(groups: pl.DataFrame) -> pl.DataFrame:
    """Small groups share a `bucket`, and are fitted together."""
    size = min(int(groups["cells"].sum()) // _FEWEST_BUCKETS + 1, MOST_GATHERED)
    return groups.with_columns(bucket=(pl.col("cells").cum_sum() - 1) // size)


def gathered(blocks: DataFrame, work: Callable[[int, pa.Table], _Output]) -> list[_Output]:
    """Runs `work` on the executors, on a subject's blocks in one bucket."""

    def of_bucket(bucket: pa.Table) -> pa.Table:
        return as_note([work(subject, own) for subject, own in by_number(bucket, "subject")])

    notes = notes_in(blocks.groupBy("bucket").applyInArrow(of_bucket, NOTE_COLUMNS))
    return [output for note in notes for output in note]
