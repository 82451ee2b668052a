"""Plants entry errors and incidents in a batch, to count how many the rules catch."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from outlier_checks.common.arrays import NO_ROWS, Ints
from outlier_checks.config.config import Config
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
        # The columns take turns, and as many are changed at once as the rule needs votes.
        here, changed = (index - turn) % len(measures) < rule.votes, measure.values.copy()
        changed[rows[here]] = changed[rows[here]] * factors[here] + offsets[here]
        values[measure.name] = measure.unit.decode(changed)
    alone = Engine(engine.config.with_rules([rule]), engine.baseline)
    found = alone.evaluate(replace(batch, values=values))[rule.name].flags
    caught = np.isin(rows, np.concatenate([NO_ROWS, *(flags.rows for flags in found)]))
    return {
        name: (int(caught[kinds == kind].sum()), int((kinds == kind).sum()))
        for kind, name in enumerate(ERRORS)
    }


def with_incidents(
    config: Config, frame: pl.DataFrame, batch: Batch, turn: int
) -> Iterator[tuple[str, pl.DataFrame, Ints | None]]:
    """Each kind of incident: its name, the damaged batch, and its rows if holding them back will do.

    The judged columns take turns.
    """
    yield "empty", frame.clear(), None
    yield "half the rows", frame.head(len(frame) // 2), None
    yield "every row twice", pl.concat([frame, frame]), None
    measures = [
        batch.measure(name) for name in config.judged_columns if name in frame and name not in config.derive
    ]
    if measures := [each for each in measures if each.unit.is_plain and np.nansum(np.abs(each.values)) > 0]:
        column = measures[turn % len(measures)]
        values, nonzero = column.values, np.flatnonzero(np.abs(column.values) > 0)
        changes = {
            "column 60% missing": (np.where(np.arange(len(values)) % 5 < 3, np.nan, values), None),
            "column stuck": (np.full(len(values), np.nanmedian(values)), None),
            "column all zero": (np.zeros(len(values)), None),
            "column x100": (values * 100, nonzero),
        }
        for name, (new, touched) in changes.items():
            yield name, frame.with_columns(pl.Series(column.name, new, nan_to_null=True)), touched
    for level in (batch.levels((name,))[0] for name in config.segments[:1]):
        yield "largest segment silent", frame.filter(level.codes != level.counts.argmax()), None
