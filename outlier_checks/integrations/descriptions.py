"""A rule as a sentence, for error messages and Data Docs. It holds users' text, so pages must escape it."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import polars as pl

from outlier_checks.common import rounding
from outlier_checks.config.rule import Rule
from outlier_checks.integrations.bounds import compare_keys, has_known_bounds
from outlier_checks.integrations.rule_sets import engine_of, rule_of
from outlier_checks.integrations.serialization import CACHED_TEXTS

MAX_GROUPS_SHOWN = 50


def known_bounds(text: str, column: str) -> tuple[pl.DataFrame, int]:
    """`group`, `lower`, `upper` and `rows` of all rows and of the first groups; and the number of groups.

    The bounds are text, rounded as in a reason. Null is no bound.
    """
    engine = engine_of(text)
    limits = compare_keys(engine, rule_of(text), column).limits
    zone = engine.config.timezone or (engine.baseline.zones.get(column) if engine.baseline else None)
    unit, table = replace(limits.unit, zone=zone), limits.table.head(MAX_GROUPS_SHOWN + 1)

    def shown(bounds: np.ndarray, direction: rounding.Rounding) -> pl.Expr:
        bounds = bounds[: len(table)]
        return pl.when(pl.Series(np.isfinite(bounds))).then(unit.show(bounds, direction))

    lower, upper = shown(limits.lower, rounding.up), shown(limits.upper, rounding.down)
    return table.select("group", lower=lower, upper=upper, rows="rows"), len(limits.table) - 1


def _between(lower: str | None, upper: str | None) -> str:
    if lower is None or upper is None:
        return f"at least {lower}" if lower else f"at most {upper}" if upper else "finite"
    return f"between {lower} and {upper}"


@lru_cache(maxsize=CACHED_TEXTS)
def describe_rule(text: str) -> str:
    """Such as "air_time must be between 31 and 66, by iqr (threshold 2; 4,716 baseline rows)"."""
    engine, rule = engine_of(text), rule_of(text)
    names, groups = _listed(rule.columns), f" for its {_listed(rule.by)}" if rule.by else ""
    source = "the baseline" if engine.baseline else "each batch"
    basis = f"fitted on {source}"
    if rule.inputs:
        demand = f"{names} must fit {_listed(rule.inputs)}{groups}"
    elif not rule.method.has_bounds:
        together = " together" if len(rule.columns) > 1 else ""
        along = f" along {rule.order}" if rule.method.needs_order else ""
        demand = f"{names} must not be unusual{together}{along}{groups}"
    elif has_known_bounds(engine, rule):
        demand, basis = _describe_bounds(text, rule, groups)
    else:
        side = "the bounds" if rule.side == "both" else f"the {rule.side} bound"
        demand = f"{names} must be within {side}{groups}"
        if rule.window:
            size = rule.as_mapping()["window"]["size"]
            unit = " rows" if isinstance(rule.window.size, int) else ""
            basis = f"in a window of {size}{unit} along {rule.window.order}"
    if rule.where:
        demand += f" where {rule.where}"
    details = "; ".join(filter(None, [_settings(rule), basis]))
    votes = f". A row is flagged when {rule.votes} of them are not" if rule.votes > 1 else ""
    return f"{demand}, by {rule.method.method}{f' ({details})' if details else ''}{votes}"


def _describe_bounds(text: str, rule: Rule, groups: str) -> tuple[str, str]:
    demands, rows, count = [], 0, 0
    for column in rule.columns:
        table, its_groups = known_bounds(text, column)
        overall = _between(table["lower"][0], table["upper"][0])
        if its_groups:
            overall = f"within the bounds{groups} (for all rows: {overall})"
        demands.append(f"{column} must be {overall}")
        rows, count = max(rows, int(table["rows"][0])), max(count, its_groups)
    basis = f"{count:,} groups, {rows:,} baseline rows" if count else f"{rows:,} baseline rows"
    return _listed(demands), basis if rule.is_fitted else ""


def _settings(rule: Rule) -> str:
    settings = rule.method.model_dump(
        mode="json", exclude_none=True, exclude={"method", "min", "max", "given"}
    )
    words = [f"{key} {_plain(value)}" for key, value in settings.items()]
    return ", ".join([*words, "log scale"] if rule.transform else words)


def _plain(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _listed(words: tuple[str, ...] | list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
