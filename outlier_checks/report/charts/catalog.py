"""Which charts each rule gets, and drawing them for the report and for `result.plot`."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from outlier_checks.common.errors import ConfigError, did_you_mean
from outlier_checks.config.report import (
    COLUMN_KINDS,
    METHOD_KINDS,
    chart_kind,
    compares_neighbours,
    has_scores,
    refusal,
)
from outlier_checks.report.data import ReportData
from outlier_checks.report.rule_view import RuleView
from outlier_checks.report.text import listed, sentences

if TYPE_CHECKING:
    from outlier_checks.report.charts.figure import Chart

_MAX_RULES, _MAX_SECOND_CHARTS, _MAX_REQUESTED = 24, 4, 60
_MAX_COLUMNS = 4  # of one rule, for a requested kind that shows one column at a time
_MAX_IN_MATRIX = 8
_MAX_BYTES = 1_500_000
_ASSUME_NORMAL = ("zscore", "esd")
_OF_ONE_GROUP = ("bagplot", "kmeans")
_DPI = 144


class ChartChoice(NamedTuple):
    kind: str
    columns: tuple[str, ...] = ()  # if empty, the chart chooses


class Drawn(NamedTuple):
    kind: str
    svg: str
    caption: str


class ReportCharts(NamedTuple):
    by_rule: dict[str, list[Drawn]]
    overview: Drawn | None = None
    rules_left_out: int = 0
    requested_left_out: int = 0
    broken: int = 0


def default_charts(view: RuleView) -> list[ChartChoice]:
    """The chart that explains a rule best and, if it flagged something, the next best."""
    rule, method, has_flags = view.rule, view.rule.method.method, bool(view.sample.flagged.total)
    column, *others = view.columns
    if rule.method.judges_words:
        return [ChartChoice("heatmap")]
    if has_scores(rule):
        first = method if method in METHOD_KINDS else "scatter" if others else "histogram"
        best = ChartChoice(first, rule.columns if first in COLUMN_KINDS else ())
        return [best, ChartChoice("scores")] if has_flags else [best]
    if compares_neighbours(rule) or not rule.method.has_bounds:
        over_time = ChartChoice("time", (column,))
        return [ChartChoice("window"), over_time] if has_flags and compares_neighbours(rule) else [over_time]
    first = "groups" if rule.by else "histogram"
    if not has_flags:
        return [ChartChoice(first, (column,))]
    if len(others) > 1:
        second = ChartChoice("heatmap")
    elif others:
        second = ChartChoice("scatter") if rule.votes > 1 else ChartChoice(first, (others[0],))
    elif rule.by or _has_time(view, column):
        second = ChartChoice("time", (column,))
    else:
        second = ChartChoice("qq" if method in _ASSUME_NORMAL else "box", (column,))
    return [ChartChoice(first, (column,)), second]


def _has_time(view: RuleView, column: str) -> bool:
    name, unit, _ = view.sequence
    return name != column and (bool(view.rule.order_column) or unit.kind == "timestamp")


def _requested_charts(view: RuleView) -> list[ChartChoice]:
    """The charts that the `report:` section names."""
    return [
        ChartChoice(kind, columns)
        for kind in view.data.config.report.charts.get(view.rule.name, ())
        for columns in ([(name,) for name in view.columns[:_MAX_COLUMNS]] if kind in COLUMN_KINDS else [()])
    ]


@np.errstate(all="ignore")
def _draw(
    view: RuleView, choice: ChartChoice, group: str | None = None, reuse: "Chart | None" = None
) -> "Chart":
    """Draws one chart. Call it within `chart_style`."""
    from outlier_checks.report.charts import distribution, groups, multivariate, sequence
    from outlier_checks.report.charts.canvas import Canvas
    from outlier_checks.report.charts.figure import WIDTH

    kind, columns = choice
    view = view.of_model(group) if kind in _OF_ONE_GROUP else view
    canvas = Canvas(height=WIDTH) if kind == "scatter_matrix" else Canvas(reuse)
    if not len(view.rows) and not (kind == "heatmap" and view.data.flag_counts.end):
        canvas.labels("x", (0, 1), None)
        canvas.labels("y", (0, 1), None)
        canvas.label(0.5, 0.5, "No rows were checked", (0, 0), ha="center")
        canvas.finish(view.rule.name, view.left_out)
        return canvas.chart
    # Each kind is drawn by the function of its name.
    module = next(each for each in (distribution, sequence, groups, multivariate) if hasattr(each, kind))
    getattr(module, kind)(canvas, view, (columns or view.columns)[0] if kind in COLUMN_KINDS else columns)
    if view.is_sampled and kind not in ("heatmap", "window"):
        sample = f"Drawn from {len(view.rows):,} sampled rows, the worst included."
        canvas.chart.caption = sentences(canvas.chart.caption, sample)
    return canvas.chart


def draw_charts(views: Sequence[RuleView], prefix: str, only_first: int = 0) -> ReportCharts:
    """Draws as many as fit the page: the requested charts, each rule's first chart, then second ones.

    `prefix` keeps their ids apart from those of other reports. `only_first` draws just so many first charts.
    """
    views = sorted((view for view in views if view.has_rows), key=lambda view: -view.sample.flagged.total)
    if not views:
        return ReportCharts({})
    from outlier_checks.report.charts.canvas import Canvas
    from outlier_checks.report.charts.figure import chart_style, render_svg
    from outlier_checks.report.charts.sequence import flag_map

    defaults = {view: default_charts(view) for view in views[: only_first or _MAX_RULES]}
    requested = [(view, each) for view in views for each in _requested_charts(view) if not only_first]
    firsts = [(view, each[0]) for view, each in defaults.items()]
    seconds = [(view, each[1]) for view, each in defaults.items() if len(each) > 1 and not only_first]
    wanted = dict.fromkeys([*requested[:_MAX_REQUESTED], *firsts, *seconds[:_MAX_SECOND_CHARTS]])

    drawn: dict[tuple[RuleView, ChartChoice], Drawn] = {}
    broken: set[tuple[RuleView, ChartChoice]] = set()
    flags, overview, size = views[0].data.flag_counts, None, 0
    with chart_style():
        canvas = Canvas()
        if not only_first and len(columns := list(flags.by_column(None))) > 1:
            flag_map(canvas, flags, None, columns)
            overview = Drawn("heatmap", render_svg(canvas.chart, prefix), canvas.chart.caption)
        for number, (view, choice) in enumerate(wanted):
            if size > _MAX_BYTES:
                break
            try:
                chart = _draw(view, choice, reuse=canvas.chart)
                svg = render_svg(chart, f"{prefix} {number}")
            except (ValueError, ArithmeticError) as error:  # a picture must not cost a run its clean rows
                message = f"Cannot draw the {choice.kind} chart of rule {view.rule.name!r}: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
                broken.add((view, choice))
            else:
                drawn[view, choice] = Drawn(choice.kind, svg, chart.caption)
                size += len(svg) + 6 * len(chart.caption)

    by_rule: dict[str, list[Drawn]] = {}
    for view, choice in dict.fromkeys([*firsts, *seconds, *requested]):
        if (view, choice) in drawn:
            by_rule.setdefault(view.rule.name, []).append(drawn[view, choice])
    tried = drawn.keys() | broken
    rules_left_out = len({*views} - {view for view, _ in tried})
    return ReportCharts(by_rule, overview, rules_left_out, len({*requested} - tried), len(broken))


def plot(
    data: ReportData,
    rule: str,
    kind: str | None = None,
    columns: str | Sequence[str] = (),
    group: str | None = None,
) -> "Chart":
    """One chart as a matplotlib Figure; by default the rule's first chart in the report."""
    from outlier_checks.report.charts.figure import chart_style

    _require("rule", str(rule), list(data.rules), "The run")
    view = RuleView(data, str(rule))
    try:
        choice = ChartChoice(chart_kind(kind)) if kind else default_charts(view)[0]
    except ValueError as error:
        raise ConfigError(str(error)) from None
    if message := refusal(choice.kind, view.rule):
        raise ConfigError(f"Rule {rule!r}: {message}")
    names = tuple(str(name) for name in ([columns] if isinstance(columns, str | int) else columns))
    for name in names:
        _require("column", name, view.rule.columns, f"Rule {rule!r}")
    if names and len(names) not in (allowed := _column_counts(choice.kind, view)):
        wanted = f"{allowed[0]} to {allowed[-1]}" if len(allowed) > 1 else allowed[0] or "no"
        raise ConfigError(f"A {choice.kind} chart takes {wanted} of the rule's columns, not {len(names)}.")
    if group is not None:
        if choice.kind not in _OF_ONE_GROUP:
            raise ConfigError(
                f"A {choice.kind} chart shows all groups. Only bagplot and kmeans take a group."
            )
        _require("charted group", group, list(view.sample.shapes), f"Rule {rule!r}")
    with chart_style(for_any_format=True):
        chart = _draw(view, ChartChoice(choice.kind, names or choice.columns), group)
    chart.set_dpi(_DPI)
    return chart


def _require(what: str, name: str, known: Sequence[str], owner: str) -> None:
    if name not in known:
        hint, names = did_you_mean(name, known), listed(known, 40) or "none"
        raise ConfigError(f"{owner} has no {what} {name!r}.{hint} It has: {names}.")


def _column_counts(kind: str, view: RuleView) -> range:
    pair = min(len(view.rule.columns), 2)
    fewest, most = {
        **dict.fromkeys(COLUMN_KINDS, (1, 1)),
        **dict.fromkeys(["bagplot", "scores", "window"], (0, 0)),
        "scatter_matrix": (2, _MAX_IN_MATRIX),
        "heatmap": (1, len(view.rule.columns)),
    }.get(kind, (pair, pair))
    return range(fewest, most + 1)
