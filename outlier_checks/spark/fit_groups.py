"""Fits models, relations and categories: each group on one executor, with the engine's own code."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame, Window, functions
from pyspark.sql.types import LongType, StructField, StructType

from outlier_checks.common.arrays import Floats, Mask
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.config.rule import Rule
from outlier_checks.engine.baseline.fits import ColumnFit, RuleFit, column_profile
from outlier_checks.engine.evaluate.category import MIN_WORDS
from outlier_checks.engine.evaluate.models import ModelEvaluator
from outlier_checks.engine.evaluate.relation import FITTED_ROWS, RelationEvaluator
from outlier_checks.engine.prepare.batch import Batch, both
from outlier_checks.engine.prepare.groups import ALL_ROWS
from outlier_checks.io.frames.arrow_frame import ArrowFrame
from outlier_checks.methods import Model
from outlier_checks.methods.category import Category
from outlier_checks.methods.relation.search import MIN_ROWS
from outlier_checks.methods.statistics.sampling import row_hashes, seeded_sample
from outlier_checks.parsing.parser import TextParser
from outlier_checks.spark.fit_input import FitChunk
from outlier_checks.spark.fit_values import (
    FitTargets,
    FitValues,
    all_levels,
    by_number,
    for_each_bucket,
    packed,
    unpacked,
)
from outlier_checks.spark.jobs import PAYLOAD_COLUMNS, as_payload, payloads_in
from outlier_checks.spark.partitions import Plan, numbered

_MAX_WORDS = 20_000  # of one group; far more than a closed vocabulary can have
_CARRIED = ["target", "number", "bucket"]
_COLUMNS = "target long, number long, bucket long, values binary"


def fit_models(data: FitValues, targets: FitTargets) -> dict[str, RuleFit]:
    """Fits on all rows of a group, or on a seeded sample of a very large one."""
    groups = data.groups(targets, lambda each: cast(Model, each.rule.method).fewest_rows(len(each.columns)))
    fitted: dict[int, RuleFit] = {}
    if len(groups):
        groups = data.in_buckets(groups).with_columns(
            shares=(pl.col("cells") - 1) // data.limits.gathered + 1
        )
        blocks = data.blocks_of(groups)
        samples = blocks.where("shares = 1").select(*_CARRIED, "values")
        if (groups["shares"] > 1).any():
            samples = samples.union(_sampled(blocks.where("shares > 1"), targets))
        for part in for_each_bucket(samples, partial(_fit_bucket_of_models, targets)):
            fitted |= part

    fits = {}
    for index, target in targets.items():
        own = groups.filter(target=index).sort("depth")["number", "group", "rows"].rows()
        columns = {}
        for name in target.columns:
            unit = target.unit(name, data.units)
            profile = fitted[own[0][0]].columns[name].profile if own and unit.kind != "timestamp" else {}
            columns[name] = ColumnFit(unit.kind, unit.origin, profile)
        models = {label: replace(fitted[number].models[ALL_ROWS], rows=rows) for number, label, rows in own}
        fits[target.rule.name] = RuleFit(columns, dict(sorted(models.items())))
    return fits


def _points(targets: FitTargets, blocks: pa.Table) -> Floats:
    return unpacked(blocks).reshape(-1, len(targets[blocks["target"][0].as_py()].columns))


def _fit_bucket_of_models(targets: FitTargets, target: int, blocks: pa.Table) -> dict[int, RuleFit]:
    rule, fits = targets[target].rule.model_copy(update={"by": (), "where": None}), {}
    for number, own in by_number(blocks):
        points = _points(targets, own)
        points = seeded_sample(points, len(points))  # in an order that no partitioning changes
        values = {name: pl.Series(points[:, at]) for at, name in enumerate(rule.columns)}
        batch = Batch(len(points), values, {}, {}, {}, {}, {}, TextParser(ReadOptions()))
        fits[number] = ModelEvaluator(rule, None, from_history=True).fit(batch)
    return fits


def _sampled(blocks: DataFrame, targets: FitTargets) -> DataFrame:
    """Splits a large group's rows into `shares` by their hash, and draws one in `shares` of each."""

    def repacked(like: pa.Table, points: Floats, counts: np.ndarray, carried: list[str]) -> pa.Table:
        owners, _, values = packed(points, counts)
        table = like.select(carried).take(np.zeros(len(owners), np.intp))
        return table.append_column("values", values).append_column("share", pa.array(owners))

    def split(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for _, own in by_number(pa.table(batch)):
                points = _points(targets, own)
                shares = (row_hashes(points) >> np.uint64(32)).astype(np.intp) % own["shares"][0].as_py()
                shared = repacked(own, points[np.argsort(shares)], np.bincount(shares), [*_CARRIED, "shares"])
                yield from shared.to_batches()

    def draw(share: pa.Table) -> pa.Table:
        points = _points(targets, share)
        sample = seeded_sample(points, -(-len(points) // share["shares"][0].as_py()))
        drawn = repacked(share, sample, np.array([len(sample)]), _CARRIED).drop_columns("share")
        return drawn.cast(share.select(drawn.column_names).schema)

    shared = blocks.mapInArrow(
        split, "target long, number long, bucket long, shares long, values binary, share long"
    )
    return shared.groupBy("number", "share").applyInArrow(draw, _COLUMNS)


def fit_categories(data: FitValues, targets: FitTargets) -> dict[str, RuleFit]:
    """Fits from exact counts of each group's words."""
    vocabularies: dict[int, dict[str, Any]] = {}
    if len(groups := data.groups(targets, lambda _: MIN_WORDS)):
        counts = data.blocks_of(data.in_buckets(groups)).groupBy(*_CARRIED, "values").sum("rows")
        rank = functions.row_number().over(Window.partitionBy("bucket", "number").orderBy("word"))
        counts = counts.toDF(*_CARRIED, "word", "rows")
        counts = (
            counts.withColumn("rank", rank).where(f"rank <= {_MAX_WORDS}").select(*_CARRIED, "word", "rows")
        )
        for part in for_each_bucket(counts, partial(_fit_bucket_of_words, targets)):
            vocabularies |= part
    fits = {each.rule.name: RuleFit({}, state={"groups": {}}) for each in targets.values()}
    groups = groups.sort("group", "target")
    for index, number, label, rows in groups["target", "number", "group", "rows"].rows():
        rule, [name] = targets[index]
        fits[rule.name].state["groups"].setdefault(label, {})[name] = vocabularies[number] | {"rows": rows}
    return fits


def _fit_bucket_of_words(targets: FitTargets, target: int, counts: pa.Table) -> dict[int, dict[str, Any]]:
    method = cast(Category, targets[target].rule.method)
    return {
        number: method.fit({row["word"].decode(): row["rows"] for row in own.to_pylist()})
        for number, own in by_number(counts)
    }


def fit_relations(data: FitValues, targets: FitTargets) -> dict[str, RuleFit]:
    """A formula is fitted on a few thousand rows, so one more pass draws a seeded sample of each group."""
    groups, history = data.groups(targets, lambda _: MIN_ROWS), data.history
    fitted: dict[int, RuleFit] = {}
    if len(groups):
        names = history.plan.config.rule_inputs
        types = [data.rows.schema[list(history.names).index(name)].dataType for name in names]
        fields = [StructField(name, dtype) for name, dtype in zip(numbered(len(names)), types, strict=True)]
        schema = StructType(
            [*fields, *(StructField(name, LongType()) for name in ("target", "number", "row"))]
        )
        samples = history.map(data.rows, partial(_draw_rows, names, targets, groups), schema)
        typed = {each.rule.name: _column_types(each.rule, data.sample) for each in targets.values()}
        plan = replace(history.plan, batch_fits=typed)

        def of_group(rows: pa.Table) -> pa.Table:
            rule = targets[rows["target"][0].as_py()].rule
            return as_payload((rows["number"][0].as_py(), _fit_formula(plan, rule, rows)))

        fitted = dict(payloads_in(samples.groupBy("number").applyInArrow(of_group, PAYLOAD_COLUMNS)))
    fits = {}
    for index, (rule, _) in targets.items():
        own = groups.filter(target=index)["number", "group"].rows()
        fits[rule.name] = _joined_formulas(rule, {label: fitted[number] for number, label in own})
    return fits


def _column_types(rule: Rule, sample: Batch) -> RuleFit:
    """A fit with no formula. It makes every group read the same columns as values, and the rest as words."""
    columns = {
        name: ColumnFit(sample.measure(name).unit.kind, 0, {})
        for name in [*rule.columns, *rule.inputs]
        if name in sample.values and name not in sample.words
    }
    words = [name for name in rule.inputs if name in sample.keys and name not in columns]
    return RuleFit(columns, state={"inputs": rule.inputs, "word_inputs": words})


def _draw_rows(
    names: list[str], targets: FitTargets, groups: pl.DataFrame, chunks: Iterator[FitChunk]
) -> Iterator[pa.RecordBatch]:
    for _, first_row, table, batch in chunks:
        cells = cast(ArrowFrame, table).native.select(names).rename_columns(numbered(len(names)))
        draws = np.random.default_rng(first_row).random(batch.rows)
        for index, (rule, [column]) in targets.items():
            usable = both(batch.measure(column).finite, batch.scope(rule.where))
            own = groups.filter(target=index)
            for level in all_levels(rule, batch):
                found = level.labels.to_frame("group").join(
                    own, on="group", how="left", maintain_order="left"
                )
                rates = (FITTED_ROWS / found["rows"]).fill_null(0).to_numpy()
                rows = np.flatnonzero(cast(Mask, both(draws < rates[level.codes], usable)))
                numbers = found["number"].fill_null(0).to_numpy()[level.codes[rows]]
                drawn = cells.take(rows).append_column("target", [np.full(len(rows), index)])
                drawn = drawn.append_column("number", [numbers]).append_column("row", [rows + first_row])
                yield from drawn.to_batches()


def _fit_formula(plan: Plan, rule: Rule, rows: pa.Table) -> RuleFit:
    """The fit of one group's rows as if they were all rows, with a profile of every column of values."""
    names = plan.config.rule_inputs
    table = ArrowFrame(rows.sort_by("row").drop_columns(["target", "number", "row"]).rename_columns(names))
    batch = plan.engine().prepare(table.select(names), plan.parser())
    fit = RelationEvaluator(rule.model_copy(update={"by": (), "where": None}), None, True).fit(batch)
    columns = {
        name: replace(column, profile=column_profile(batch.measure(name, 0), None))
        for name, column in plan.batch_fits[rule.name].columns.items()
    }
    return replace(fit, columns=columns)


def _joined_formulas(rule: Rule, fits: dict[str, RuleFit]) -> RuleFit:
    """One fit from those of the groups, by label."""
    inputs = [name for name in rule.inputs if any(name in fit.state["inputs"] for fit in fits.values())]
    profiled = fits[ALL_ROWS].columns if fits else {}
    columns = {name: profiled[name] for name in [*rule.columns, *inputs] if name in profiled}
    state = {
        "inputs": inputs,
        "word_inputs": [name for name in inputs if name not in columns],
        "groups": {label: fits[label].state["groups"][ALL_ROWS] for label in sorted(fits)},
    }
    return RuleFit(columns, state=state)
