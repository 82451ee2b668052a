"""One chart on request."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from outlier_checks.common.errors import ConfigError, did_you_mean
from outlier_checks.config.report import COLUMN_KINDS, chart_kind, refusal
from outlier_checks.report.choice import Choice, best_charts
from outlier_checks.report.data import ReportData
from outlier_checks.report.text import listed
from outlier_checks.report.view import View

if TYPE_CHECKING:
    from outlier_checks.report.charts.svg import Chart

_DPI = 144
_MOST_IN_MATRIX = 8


def plot(
    evidence: ReportData,
    rule: str,
    kind: str | None = None,
    columns: str | Sequence[str] = (),
    group: str | None = None,
) -> "Chart":
    """By default the rule's first chart in the report."""
    from outlier_checks.report.charts.drawing import sketch_of
    from outlier_checks.report.charts.renderer import Easel
    from outlier_checks.report.charts.svg import chart_style

    _require("rule", str(rule), list(evidence.rules), "The run")
    view = View(evidence, str(rule))
    try:
        choice = Choice(chart_kind(kind)) if kind else best_charts(view)[0]
    except ValueError as error:
        raise ConfigError(str(error)) from None
    if message := refusal(choice.kind, view.rule):
        raise ConfigError(f"Rule {rule!r}: {message}")
    names = [str(name) for name in ([columns] if isinstance(columns, str | int) else columns)]
    for name in names:
        _require("column", name, view.rule.columns, f"Rule {rule!r}")
    if names and len(names) not in (allowed := _column_counts(choice.kind, view)):
        wanted = f"{allowed[0]} to {allowed[-1]}" if len(allowed) > 1 else allowed[0] or "no"
        raise ConfigError(f"A {choice.kind} chart takes {wanted} of the rule's columns, not {len(names)}.")
    if group is not None:
        if choice.kind not in ("bagplot", "kmeans"):
            raise ConfigError(
                f"A {choice.kind} chart shows all groups. Only bagplot and kmeans take a group."
            )
        _require("charted group", group, list(view.own.shapes), f"Rule {rule!r}")
    sketch = sketch_of(view, choice.kind, names or choice.columns, group)
    with chart_style(for_any_format=True):
        chart = Easel().paint(sketch)
    chart.set_dpi(_DPI)
    return chart


def _require(what: str, name: str, known: Sequence[str], owner: str) -> None:
    if name not in known:
        hint, names = did_you_mean(name, known), listed(list(known), 40) or "none"
        raise ConfigError(f"{owner} has no {what} {name!r}.{hint} It has: {names}.")


def _column_counts(kind: str, view: View) -> range:
    pair = min(len(view.rule.columns), 2)
    fewest, most = {
        **dict.fromkeys(COLUMN_KINDS, (1, 1)),
        **dict.fromkeys(["bagplot", "scores", "window"], (0, 0)),
        "scatter_matrix": (2, _MOST_IN_MATRIX),
        "heatmap": (1, len(view.rule.columns)),
    }.get(kind, (pair, pair))
    return range(fewest, most + 1)
