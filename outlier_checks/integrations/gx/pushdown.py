"""A query for only the rows that might be flagged, so that the others stay in the database.

It leaves out only rows that are plainly within their bounds, so whatever a database makes of NaN, text or
32-bit floats, the verdict is the engine's. Bounds and keys travel as bound parameters.
"""

from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from outlier_checks.common.arrays import Floats
from outlier_checks.config.rule import Rule
from outlier_checks.engine.engine import Engine
from outlier_checks.engine.evaluate.fences.comparison import Comparison
from outlier_checks.integrations.bounds import compare_keys, has_known_bounds
from outlier_checks.integrations.gx.internals import sa
from outlier_checks.io.frames import as_frame

Fetch = Callable[[Any], list[Any]]

_JOINS_VALUES = ("sqlite", "postgresql")
_MOST_PARAMETERS = 30_000  # SQLite takes 32,766. Rows of the groups that do not fit are all read.
_MOST_COMPARISONS = 50  # SQLite joins 64 tables
_MARGIN = 1e-6  # wider than the rounding of a 32-bit float
_LARGEST = 1e38


def suspect_rows(engine: Engine, source: Any, columns: Mapping[str, Any], dialect: str, fetch: Fetch) -> Any:
    """None if the database cannot tell which rows pass."""
    pairs = [(rule, name) for rule in engine.config.rules.values() for name in rule.columns]
    if len(pairs) > _MOST_COMPARISONS or not all(
        _can_compare(engine, rule, name, columns, fetch) for rule, name in pairs
    ):
        return None
    can_join = dialect in _JOINS_VALUES and hasattr(sa.Values, "cte")  # an older SQLAlchemy lacks it
    joined, suspect = source, []
    for number, (rule, name) in enumerate(pairs):
        has_keys = bool(rule.by) and not set(rule.by) & engine.config.derive.keys()
        if has_keys and rule.is_fitted and can_join:
            texts = [sa.func.coalesce(sa.cast(columns[key], sa.Text), "") for key in rule.by]
            most = _MOST_PARAMETERS // len(pairs) // (len(texts) + 2)
            groups = _largest_groups([columns[key] for key in rule.by], texts, most, fetch)
            if not groups:
                return None
            table = _bounds_table(engine, rule, name, groups, f"outlier_bounds_{number}")
            *keys, lower, upper = table.columns
            joined = joined.outerjoin(table, sa.and_(*(a == b for a, b in zip(texts, keys, strict=True))))
        else:  # within the bounds of every group
            comparison = compare_keys(engine, rule, name)
            lowers, uppers = _inner_bounds(comparison, np.arange(len(comparison.limits.table)))
            lower, upper = float(lowers.max()), float(uppers.min())
        passes = columns[name].between(lower, upper)
        if dialect == "sqlite":  # any column may hold text, which compares by other rules
            passes &= sa.func.typeof(columns[name]).in_(["integer", "real"])
        suspect.append(sa.case((columns[name].is_(None), 0), (passes, 0), else_=1) == 1)
    return sa.select(source).select_from(joined).where(sa.or_(*suspect))


def _can_compare(engine: Engine, rule: Rule, name: str, columns: Mapping[str, Any], fetch: Fetch) -> bool:
    if rule.where or name in engine.config.derive | engine.config.missing_values:
        return False  # the database could not count the rows that are judged
    if not has_known_bounds(engine, rule):
        return False
    if not compare_keys(engine, rule, name).limits.unit.is_plain:
        return False
    first = fetch(sa.select(columns[name]).where(columns[name].is_not(None)).limit(1))
    return all(type(value) in (int, float, Decimal) for (value,) in first)


def _largest_groups(keys: list[Any], texts: list[Any], most: int, fetch: Fetch) -> list[Any]:
    """Each key as a value, for the engine, and as the database's text, to join on whatever its type."""
    labelled = sa.select(*(each.label(f"k{at}") for at, each in enumerate([*keys, *texts]))).subquery("keyed")
    return fetch(sa.select(labelled).group_by(*labelled.columns).order_by(sa.func.count().desc()).limit(most))


def _bounds_table(engine: Engine, rule: Rule, name: str, groups: list[Any], alias: str) -> Any:
    width = len(rule.by)
    keys = as_frame(pd.DataFrame([row[:width] for row in groups], columns=rule.by, dtype=object)).select(
        rule.by
    )
    comparison = compare_keys(engine, rule, name, keys.to_dict())
    lower, upper = _inner_bounds(comparison, comparison.slots_at(np.arange(len(groups))))
    texts = [f"k{at}" for at in range(width)]
    bounds = (
        pl.DataFrame([tuple(row[width:]) for row in groups], dict.fromkeys(texts, pl.String), orient="row")
        .with_columns(lower=lower, upper=upper)
        .group_by(texts)  # two keys with one text must not double a row in the join
        .agg(pl.col("lower").max(), pl.col("upper").min())
    )
    typed = [
        *(sa.column(text, sa.Text) for text in texts),
        sa.column("low", sa.Float),
        sa.column("high", sa.Float),
    ]
    return sa.values(*typed).data(bounds.rows()).cte(alias)


def _inner_bounds(comparison: Comparison, slots: np.ndarray) -> tuple[Floats, Floats]:
    """A little inside the true bounds, and finite."""
    limits = comparison.limits
    lower = np.nan_to_num(limits.lower[slots], nan=1 / _LARGEST if limits.logarithmic else -_LARGEST)
    upper = np.nan_to_num(limits.upper[slots], nan=_LARGEST)
    with np.errstate(over="ignore"):
        lower, upper = lower + np.abs(lower) * _MARGIN, upper - np.abs(upper) * _MARGIN
    return lower.clip(-_LARGEST, np.finfo(float).max), upper.clip(np.finfo(float).min, _LARGEST)
