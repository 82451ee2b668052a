"""Fits each group's model on an executor: on all its rows, or on a seeded sample of a very large group."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame

from outlier_checks.common.arrays import Floats
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.engine.baseline.fits import ColumnFit, RuleFit
from outlier_checks.engine.evaluate.models.evaluator import ModelEvaluator
from outlier_checks.engine.prepare.batch import Batch
from outlier_checks.engine.prepare.groups import ALL_ROWS
from outlier_checks.methods.statistics.sampling import row_hashes, seeded_sample
from outlier_checks.parsing.parser import TextParser
from outlier_checks.spark import groups as catalogue
from outlier_checks.spark.blocks import by_number, packed, unpacked
from outlier_checks.spark.fit_input import Narrowed, Subject

_CARRIED = ["subject", "number", "bucket"]
_COLUMNS = "subject long, number long, bucket long, values binary"


def fit_models(data: Narrowed, subjects: Mapping[int, Subject], groups: pl.DataFrame) -> dict[int, RuleFit]:
    fitted: dict[int, RuleFit] = {}
    if len(groups):
        groups = catalogue.in_buckets(groups).with_columns(
            shares=(pl.col("cells") - 1) // catalogue.MOST_GATHERED + 1
        )
        blocks = catalogue.blocks_of(data.blocks, groups)
        samples = blocks.where("shares = 1").select(*_CARRIED, "values")
        if (groups["shares"] > 1).any():
            samples = samples.union(_thinned(blocks.where("shares > 1"), subjects))
        for part in catalogue.gathered(samples, partial(_fit_gathered, subjects)):
            fitted |= part

    fits = {}
    for index, subject in subjects.items():
        own = groups.filter(subject=index).sort("depth")["number", "group", "rows"].rows()
        columns = {}
        for name in subject.columns:
            unit = subject.unit(name, data.units)
            profile = fitted[own[0][0]].columns[name].profile if own and unit.kind != "timestamp" else {}
            columns[name] = ColumnFit(unit.kind, unit.origin, profile)
        models = {label: replace(fitted[number].models[ALL_ROWS], rows=rows) for number, label, rows in own}
        fits[index] = RuleFit(columns, dict(sorted(models.items())))
    return fits


def _points(subjects: Mapping[int, Subject], blocks: pa.Table) -> Floats:
    return unpacked(blocks).reshape(-1, len(subjects[blocks["subject"][0].as_py()].columns))


def _fit_gathered(subjects: Mapping[int, Subject], subject: int, blocks: pa.Table) -> dict[int, RuleFit]:
    rule, fits = subjects[subject].rule.model_copy(update={"by": (), "where": None}), {}
    for number, own in by_number(blocks):
        points = _points(subjects, own)
        points = seeded_sample(points, len(points))  # in an order that no partitioning changes
        values = {name: pl.Series(points[:, at]) for at, name in enumerate(rule.columns)}
        batch = Batch(len(points), values, {}, {}, {}, {}, {}, TextParser(ReadOptions()))
        fits[number] = ModelEvaluator(rule, None, from_history=True).fit(batch)
    return fits


def _thinned(blocks: DataFrame, subjects: Mapping[int, Subject]) -> DataFrame:
    """Deals a group's rows into `shares` by their hash, and draws that fraction of each share."""

    def repacked(like: pa.Table, points: Floats, counts: np.ndarray, carried: list[str]) -> pa.Table:
        owners, _, values = packed(points, counts)
        table = like.select(carried).take(np.zeros(len(owners), np.intp))
        return table.append_column("values", values).append_column("share", pa.array(owners))

    def deal(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for _, own in by_number(pa.table(batch)):
                points = _points(subjects, own)
                shares = (row_hashes(points) >> np.uint64(32)).astype(np.intp) % own["shares"][0].as_py()
                dealt = repacked(own, points[np.argsort(shares)], np.bincount(shares), [*_CARRIED, "shares"])
                yield from dealt.to_batches()

    def thin(share: pa.Table) -> pa.Table:
        points = _points(subjects, share)
        sample = seeded_sample(points, -(-len(points) // share["shares"][0].as_py()))
        thinned = repacked(share, sample, np.array([len(sample)]), _CARRIED).drop_columns("share")
        return thinned.cast(share.select(thinned.column_names).schema)

    dealt = blocks.mapInArrow(
        deal, "subject long, number long, bucket long, shares long, values binary, share long"
    )
    return dealt.groupBy("number", "share").applyInArrow(thin, _COLUMNS)
