"""Plain fences as pandera's own `in_range`, which runs where this package is absent."""

import math

from pandera.api.checks import Check

from outlier_checks.config.rule import REPAIRS
from outlier_checks.integrations.bounds import plain_range, rule_of

_MARK = "outlier-checks rule: "


def stock_check(packed: str) -> tuple[str, Check] | None:
    """The column and its check. For pandas only: on Polars `in_range` fails NaN and skips a LazyFrame."""
    rule = rule_of(packed)
    if rule.action in REPAIRS or not (plain := plain_range(packed)):
        return None
    column, lower, upper = plain
    return column, Check.in_range(
        lower,
        upper,
        include_min=math.isfinite(lower),  # infinity is flagged on an open side too
        include_max=math.isfinite(upper),
        raise_warning=rule.action == "warn",
        error=rule.name,
        description=_MARK + packed,  # the one free field that to_yaml keeps
    )


def rule_behind(check: Check, column: object) -> str | None:
    """The rule that a stock check stands for, unless someone has moved it or changed its bounds."""
    if not isinstance(check.description, str) or not check.description.startswith(_MARK):
        return None
    packed = check.description.removeprefix(_MARK)
    stock = stock_check(packed)
    return packed if stock and (stock[0], stock[1].statistics) == (str(column), check.statistics) else None
