"""Plants entry errors in a batch, to count how many a rule catches."""

from dataclasses import replace

import numpy as np
import polars as pl

from outlier_checks.common.arrays import NO_ROWS
from outlier_checks.config.rule import Rule
from outlier_checks.engine.engine import Engine
from outlier_checks.engine.evaluate.evaluator import RuleResult
from outlier_checks.engine.prepare.batch import Batch

# Each error is value × factor + offset.
ERRORS = {
    "x2": (2, 0),
    "x10": (10, 0),
    "x100": (100, 0),
    "/100": (0.01, 0),
    "sign": (-1, 0),
    "-999": (0, -999),
}
_SHARE = 0.01  # few enough not to crowd a window
_MOST_OF_A_KIND = 500


def caught_errors(
    engine: Engine, rule: Rule, batch: Batch, rule_result: RuleResult
) -> dict[str, tuple[int, int]]:
    """For each kind of error, how many were caught and how many planted, in rows that the rule passed."""
    measures = [batch.measure(name) for name in rule.columns]
    measures = [each for each in measures if each.unit.kind != "timestamp" and not each.unit.origin]
    is_eligible = np.isfinite(rule_result.scores())
    for flags in rule_result.flags:
        is_eligible[flags.rows] = False
    for measure in measures:
        is_eligible &= np.isfinite(measure.values) & (measure.values != 0)
    eligible = np.flatnonzero(is_eligible) if measures else NO_ROWS
    wanted = int(np.clip(_SHARE * len(eligible), len(ERRORS), _MOST_OF_A_KIND * len(ERRORS)))
    rows = np.random.default_rng(0).permutation(eligible)[:wanted]
    turn, kinds = np.divmod(np.arange(len(rows)), len(ERRORS))
    factors, offsets = np.array(list(ERRORS.values()))[kinds].T

    values: dict[str, pl.Series] = dict(batch.values)
    for index, measure in enumerate(measures):
        # The columns take turns, and as many are spoilt at once as the rule needs votes.
        here, spoilt = (index - turn) % len(measures) < rule.votes, measure.values.copy()
        spoilt[rows[here]] = spoilt[rows[here]] * factors[here] + offsets[here]
        values[measure.name] = measure.unit.decode(spoilt)
    alone = Engine(engine.config.with_rules([rule]), engine.baseline)
    found = alone.evaluate(replace(batch, values=values))[rule.name].flags
    caught = np.isin(rows, np.concatenate([NO_ROWS, *(flags.rows for flags in found)]))
    return {
        name: (int(caught[kinds == kind].sum()), int((kinds == kind).sum()))
        for kind, name in enumerate(ERRORS)
    }
