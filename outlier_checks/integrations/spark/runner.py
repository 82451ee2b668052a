"""`Checks.fit`, `run` and `score` for a Spark DataFrame."""

from dataclasses import replace
from functools import partial

import polars as pl
from pyspark.sql import DataFrame

from outlier_checks.config.config import Config
from outlier_checks.engine.baseline import Baseline
from outlier_checks.engine.core import Engine
from outlier_checks.engine.coverage import Coverage
from outlier_checks.engine.fences import _cannot_fire
from outlier_checks.engine.fits import RuleFit
from outlier_checks.engine.tally import Tally
from outlier_checks.engine.verdict import our_column_names
from outlier_checks.errors import ConfigError, DataError
from outlier_checks.integrations.spark import layout
from outlier_checks.integrations.spark.catalogue import list_groups
from outlier_checks.integrations.spark.fences import fit_fences
from outlier_checks.integrations.spark.models import fit_models
from outlier_checks.integrations.spark.narrowing import narrowed, subjects_of
from outlier_checks.integrations.spark.reading import Plan, Reader, only, positions_in
from outlier_checks.integrations.spark.result import SparkResult
from outlier_checks.integrations.spark.scoring import judged


def fit(engine: Engine, data: DataFrame) -> Baseline:
    _refuse_stream(data)
    return engine.baseline_from(*_fits(Plan.of(engine, data), data))


def run(engine: Engine, data: DataFrame) -> SparkResult:
    config = engine.config
    _refuse_decisions(config)
    plan = _plan(engine, data)
    describe = partial(layout.verdict_columns, config.key)
    cache, outcome = judged(plan, data, describe, layout.verdict_fields(data.schema), with_evidence=True)
    coverage = {name: outcome.tally.coverage.get(name, Coverage()) for name in config.rules}
    tally = replace(outcome.tally, config=config, baseline=engine.baseline, coverage=coverage)
    _note_rules_that_cannot_fire(plan, data, tally)
    assert outcome.evidence
    return SparkResult(data, cache, tally, outcome.evidence)


def score(engine: Engine, data: DataFrame) -> DataFrame:
    """Spark rows have no position to line scores up by, so the key and `_row` come first. It is persisted."""
    config, plan = engine.config, _plan(engine, data)
    columns = layout.score_fields(only(data, config.key).schema.fields, config.rules)
    inputs = only(data, config.run_inputs).toDF(*config.run_inputs)
    cache, _ = judged(plan, inputs, partial(layout.score_columns, config.key), columns, with_evidence=False)
    rules = {name.casefold() for name in config.rules}
    names = [
        f"{name}_score" if name.casefold() in map(str.casefold, config.key) else name for name in config.rules
    ]
    row = our_column_names([*config.key, *rules])[0]
    scores = cache.drop("part", "note").toDF(*config.key, row, *names).persist()
    scores.count()
    cache.unpersist()
    return scores


def _plan(engine: Engine, data: DataFrame) -> Plan:
    _refuse_stream(data)
    _refuse_neighbours(engine.config)
    positions_in(data, engine.config.run_inputs)
    plan = Plan.of(engine, data)
    if engine.baseline is None:
        plan = replace(plan, own_fits=_fits(plan, data)[0])
    plan.probe(data)
    return plan


def _fits(plan: Plan, data: DataFrame) -> tuple[dict[str, RuleFit], dict[str, str]]:
    """The fits by rule, and the time zones."""
    if not (subjects := subjects_of(plan.config)):
        return {}, {}
    names = Engine(plan.config).models
    models = {index: subject for index, subject in enumerate(subjects) if subject.rule.name in names}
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


def _note_rules_that_cannot_fire(plan: Plan, data: DataFrame, tally: Tally) -> None:
    """No partition can tell, since it takes the batch's own fit for a frozen one."""
    if not (quiet := [name for name in plan.own_fits if not tally.coverage[name].flagged]):
        return
    probe, fences = plan.probe(data), Reader(plan).engine.fences
    for name in filter(fences.__contains__, quiet):
        judge = fences[name]
        comparisons = [judge.compare(probe, column, {})[0] for column in judge.rule.columns]
        tally.coverage[name] = replace(tally.coverage[name], note=_cannot_fire(judge.rule, comparisons))


def _refuse_stream(data: DataFrame) -> None:
    if data.isStreaming:
        raise DataError("Cannot check a streaming DataFrame. Check each of its batches in foreachBatch.")


def _refuse_neighbours(config: Config) -> None:
    if problems := [
        f"Rule {name!r} has {'a window' if rule.window else 'action interpolate'}."
        for name, rule in config.rules.items()
        if rule.needs_neighbours
    ]:
        raise ConfigError(
            f"{' '.join(problems)} That needs rows in sequence, and Spark judges each partition alone. "
            "Change the rule, or check this data without Spark."
        )


def _refuse_decisions(config: Config) -> None:
    if config.ledger is None or not (path := config.ledger.expanduser()).exists():
        return
    from outlier_checks.review.ledger import Ledger, in_force

    if len(in_force(Ledger(path).read())):
        raise ConfigError(
            f"The ledger {config.ledger} holds review decisions, which a Spark run cannot apply. Check this "
            "data without Spark, or set `ledger:` in the rules to an unused path to run without them."
        )
