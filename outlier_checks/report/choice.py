"""Which charts a report holds."""

from typing import NamedTuple

from outlier_checks.config.report import COLUMN_KINDS, METHOD_KINDS
from outlier_checks.methods import Fence
from outlier_checks.report.view import View

_MOST_COLUMNS = 4  # of one rule, for a kind that shows one at a time
_ASSUME_NORMAL = ("zscore", "esd")


class Choice(NamedTuple):
    kind: str
    columns: tuple[str, ...] = ()  # none: those that tell most


def best_charts(view: View) -> list[Choice]:
    """The chart that explains a rule best and, where it flagged something, the next best."""
    rule, method = view.rule, view.rule.method.method
    several = len(rule.columns) > 1
    if not isinstance(rule.method, Fence):
        first = method if method in METHOD_KINDS else "scatter" if several else "histogram"
        columns = rule.columns if first in COLUMN_KINDS else ()
        return [Choice(first, columns), Choice("scores")][: 1 + bool(view.own.flagged.offered)]
    first = "time" if rule.window else "groups" if rule.by else "histogram"
    column, *others = view.columns
    chosen = [Choice(first, (column,))]
    if not view.own.flagged.offered:
        return chosen
    if rule.window:
        return [Choice("window"), *chosen]
    if len(others) > 1:
        return [*chosen, Choice("heatmap")]
    if others:
        return [*chosen, Choice("scatter") if rule.votes > 1 else Choice(first, (others[0],))]
    is_timed = rule.order_column or view.sequence[1].kind == "timestamp"
    if rule.by or (is_timed and view.sequence[0] != column):
        return [*chosen, Choice("time", (column,))]
    return [*chosen, Choice("qq" if method in _ASSUME_NORMAL else "box", (column,))]


def asked_charts(view: View) -> list[Choice]:
    """Those that the rules file names."""
    return [
        Choice(kind, columns)
        for kind in view.evidence.config.report.charts.get(view.rule.name, ())
        for columns in ([(name,) for name in view.columns[:_MOST_COLUMNS]] if kind in COLUMN_KINDS else [()])
    ]
