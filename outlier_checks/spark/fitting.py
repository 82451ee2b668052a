"""`Checks.fit` for a Spark DataFrame, and the fit of a batch that has no baseline."""

from dataclasses import replace

from pyspark.sql import DataFrame

from outlier_checks.config.config import Config
from outlier_checks.engine.baseline.fits import RuleFit
from outlier_checks.engine.baseline.state import BaselineState
from outlier_checks.engine.batch_checks.feed import columns_to_hash
from outlier_checks.engine.batch_checks.periods import DateLike
from outlier_checks.engine.engine import Engine
from outlier_checks.pipeline.decisions import changes_history
from outlier_checks.pipeline.fit import config_for_fit, finished_baseline
from outlier_checks.spark.decisions import SharedLedger
from outlier_checks.spark.fit_fences import fit_fences
from outlier_checks.spark.fit_groups import fit_categories, fit_models, fit_relations
from outlier_checks.spark.fit_input import FitInput
from outlier_checks.spark.fit_values import FitValues, GroupLimits, cached_values, targets_of
from outlier_checks.spark.partitions import (
    Plan,
    readable_columns,
    refuse_ordered,
    refuse_unreadable,
    select,
    with_row_ids,
)
from outlier_checks.store.baseline_file import Baseline

_FITTERS = {"fence": fit_fences, "model": fit_models, "relation": fit_relations, "category": fit_categories}
"""By the name that a method gives as its `evaluator`."""

_USUAL_LIMITS = GroupLimits()


def fit(
    config: Config,
    data: DataFrame,
    *,
    since: DateLike | None = None,
    last: str | None = None,
    only: str | None = None,
    previous: BaselineState | None = None,
    limits: GroupLimits = _USUAL_LIMITS,
) -> Baseline:
    """The arguments are those of the pipeline's `fit_baseline`."""
    config, columns = config_for_fit(config, since, last, only, previous), readable_columns(data)
    refuse_ordered(rule for rule in config.rules.values() if rule.is_fitted and rule.method.needs_order)
    engine, hashed = Engine(config).for_columns(columns), columns_to_hash(config, columns)
    refuse_unreadable(data, engine.config.rule_inputs)
    plan, ledger = Plan.of(engine, data), SharedLedger.of(config, data)
    if ledger and changes_history(ledger.decisions.entries):
        history = FitInput(plan, columns, ledger)  # a decision names its row by all cells
    else:
        history = FitInput(plan, list(dict.fromkeys([*engine.config.rule_inputs, *hashed])))
    sample, rows = plan.sample_batch(data), with_row_ids(select(data, history.names))
    history = history.within(rows, since, last) if config.batches.time else history.counted(rows)
    with cached_values(history, rows, sample, hashed, limits) as values:
        fits, stats = _fit_rules(values), values.summary.history
    state = engine.baseline_from(fits, values.summary.zones, sample.parser.units())
    for name, each in state.fits.items():
        if by := config.rules[name].by:
            small = set(stats.groups[by]["label"]) - set(each.group_labels())
            state.fits[name] = replace(each, small_groups=sorted(small))
    return finished_baseline(config, state, stats, hashed, previous, [])


def fit_batch(plan: Plan, data: DataFrame) -> dict[str, RuleFit]:
    """The fits, by rule, of a batch that is to be checked against itself."""
    if not targets_of(plan.config):
        return {}
    history = FitInput(plan, plan.config.rule_inputs)
    sample, rows = plan.sample_batch(data), with_row_ids(select(data, history.names))
    if any(rule.method.evaluator == "relation" for rule in plan.config.rules.values()):
        history = history.counted(rows)  # a relation needs the order of its sampled rows
    with cached_values(history, rows, sample, None, _USUAL_LIMITS) as values:
        return _fit_rules(values)


def _fit_rules(values: FitValues) -> dict[str, RuleFit]:
    targets = targets_of(values.history.plan.config)
    fits: dict[str, RuleFit] = {}
    for evaluator, fitter in _FITTERS.items():
        if own := {at: each for at, each in enumerate(targets) if each.rule.method.evaluator == evaluator}:
            fits |= fitter(values, own)
    return fits
