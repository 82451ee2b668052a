"""`Checks.fit`, `run` and `score` for a Spark DataFrame."""

from dataclasses import replace
from functools import partial

import polars as pl
from pyspark.sql import DataFrame

from outlier_checks.engine.baseline.fits import RuleFit
from outlier_checks.engine.baseline.state import BaselineState
from outlier_checks.engine.engine import Engine
from outlier_checks.engine.evaluate.coverage import Coverage
from outlier_checks.engine.gate import Verdict
from outlier_checks.engine.outcomes import our_column_names
from outlier_checks.spark import cache_columns, unsupported
from outlier_checks.spark.fences import fit_fences
from outlier_checks.spark.fit_input import narrowed, subjects_of
from outlier_checks.spark.groups import list_groups
from outlier_checks.spark.models import fit_models
from outlier_checks.spark.reading import Plan, only
from outlier_checks.spark.result import SparkResult
from outlier_checks.spark.scoring import judged


def fit(engine: Engine, data: DataFrame) -> BaselineState:
    unsupported.refuse_unreadable(data, engine.config.rule_inputs)
    plan = Plan.of(engine, data)
    return engine.baseline_from(*_fits(plan, data), plan.probe(data).parser.units())


def run(engine: Engine, data: DataFrame) -> SparkResult:
    config = engine.config
    unsupported.refuse_decisions(config)
    unsupported.refuse_unreadable(data, config.run_inputs, carried=True)
    plan = _plan(engine, data)
    describe = partial(cache_columns.verdict_columns, config.key)
    cache, outcome = judged(
        plan, data, describe, cache_columns.verdict_fields(data.schema), with_evidence=True
    )
    coverage = {name: outcome.stats.coverage.get(name, Coverage()) for name in config.rules}
    verdict = Verdict(config, engine.baseline, replace(outcome.stats, coverage=coverage))
    assert outcome.evidence
    return SparkResult(data, cache, verdict, outcome.evidence)


def score(engine: Engine, data: DataFrame) -> DataFrame:
    """Spark rows have no position to line scores up by, so the key and `_row` come first. It is persisted."""
    unsupported.refuse_unreadable(data, engine.config.run_inputs)
    config, plan = engine.config, _plan(engine, data)
    columns = cache_columns.score_fields(only(data, config.key).schema.fields, config.rules)
    inputs = only(data, config.run_inputs).toDF(*config.run_inputs)
    cache, _ = judged(
        plan, inputs, partial(cache_columns.score_columns, config.key), columns, with_evidence=False
    )
    names = [
        f"{name}_score" if name.casefold() in map(str.casefold, config.key) else name for name in config.rules
    ]
    row = our_column_names([*config.key, *names])[0]
    scores = cache.drop("part", "note").toDF(*config.key, row, *names).persist()
    scores.count()
    cache.unpersist()
    return scores


def _plan(engine: Engine, data: DataFrame) -> Plan:
    unsupported.refuse_neighbours(engine.config)
    plan = Plan.of(engine, data)
    if engine.baseline is None:
        plan = replace(plan, own_fits=_fits(plan, data)[0])
    plan.probe(data)
    return plan


def _fits(plan: Plan, data: DataFrame) -> tuple[dict[str, RuleFit], dict[str, str]]:
    """The fits by rule, and the time zones."""
    if not (subjects := subjects_of(plan.config)):
        return {}, {}
    models = {index: subject for index, subject in enumerate(subjects) if not subject.rule.method.has_bounds}
    fences = {index: subject for index, subject in enumerate(subjects) if index not in models}
    with narrowed(plan, data) as values:
        groups = list_groups(values.blocks, subjects)
        of_model = pl.col("subject").is_in(list(models))
        fitted = fit_models(values, models, groups.filter(of_model))
        fits = {models[index].rule.name: each for index, each in fitted.items()}
        for index, column in fit_fences(values, fences, groups.filter(~of_model)).items():
            rule, (name,) = fences[index]
            fits.setdefault(rule.name, RuleFit({}, {})).columns[name] = column
    return fits, values.zones
