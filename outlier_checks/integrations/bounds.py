"""The bounds of rules that have them before any data is seen: fixed ranges, and fences with a baseline."""

import math
from collections.abc import Mapping
from typing import cast

import polars as pl

from outlier_checks.config.rule import Rule
from outlier_checks.engine.engine import Engine
from outlier_checks.engine.evaluate.fences.comparison import Comparison
from outlier_checks.engine.evaluate.fences.evaluator import FenceEvaluator
from outlier_checks.engine.prepare.batch import Batch
from outlier_checks.integrations.rule_sets import engine_of, rule_of
from outlier_checks.io.cell_types import EXACT_IN_FLOAT
from outlier_checks.parsing.parser import TextParser


def has_known_bounds(engine: Engine, rule: Rule) -> bool:
    return rule.method.has_bounds and not rule.window and (not rule.is_fitted or bool(engine.baseline))


def compare_keys(
    engine: Engine, rule: Rule, column: str, keys: Mapping[str, pl.Series] | None = None
) -> Comparison:
    """The bounds for these group keys. The engine gets a row with no value for each, and finds its group."""
    keys = keys or {name: pl.Series([None], dtype=pl.String) for name in rule.by}
    rows = max(map(len, keys.values()), default=1)
    batch = Batch(
        rows=rows,
        values={column: pl.repeat(None, rows, dtype=pl.Float64, eager=True)},
        unreadable={},
        keys={name: key.alias("") for name, key in keys.items()},
        selections={rule.where: pl.repeat(True, rows, eager=True)} if rule.where else {},
        dtypes={},
        zones={},
        parser=TextParser(engine.config.read, decimal_hint="."),
    )
    return cast(FenceEvaluator, engine.evaluators[rule.name]).compare(batch, column, {})[0]


def plain_range(text: str) -> tuple[str, float, float] | None:
    """The column and its bounds, if the rule says no more than "this number is between these two"."""
    engine, rule = engine_of(text), rule_of(text)
    [column, *others] = rule.columns
    if others or rule.by or rule.where or column in engine.config.derive | engine.config.missing_values:
        return None
    if not has_known_bounds(engine, rule):
        return None
    limits = compare_keys(engine, rule, column).limits
    lower, upper = float(limits.lower[0]), float(limits.upper[0])
    is_exact = limits.unit.is_plain and not any(abs(each) >= EXACT_IN_FLOAT for each in (lower, upper))
    if not is_exact or lower > upper or (limits.logarithmic and math.isnan(lower)):
        return None
    return column, -math.inf if math.isnan(lower) else lower, math.inf if math.isnan(upper) else upper
