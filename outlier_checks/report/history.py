"""The history page: a line for each batch, and charts of each metric and rule over time."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC
from typing import Any, NamedTuple

import numpy as np

from outlier_checks.common.arrays import Floats, Mask
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.report.page import template, template_file

_MAX_METRICS, _MAX_RULES = 36, 16
_METRICS = {  # by check: what its value measures, and whether that is a share
    "rows": ("Rows", False),
    "level": ("Median", False),
    "missing": ("Missing values", True),
    "constant": ("Most common value", True),
    "duplicates": ("Repeated rows", True),
    "new_groups": ("Never-seen groups", True),
}


class _Series(NamedTuple):
    title: str
    axis_name: str
    points: Floats  # rows for the value, the lower and the upper bound; NaN where a batch has none
    marked: Mask


class _Section(NamedTuple):
    id: str
    heading: str
    caption: str
    charts: list[str]
    left_out: int


def render_history(batches: Sequence[Mapping[str, Any]], title: str, notes: Sequence[str] = ()) -> str:
    """One self-contained page. Batches come oldest first, and each has:

    `period` (its label), `time` (a datetime or None), `verdict` (passed, failed or accepted), the counts
    `rows`, `flagged` and `undecided` (None if unknown), `report` (a link or None), and the lists `incidents`,
    `metrics` and `coverage` of its summary.json.
    """
    from outlier_checks.report.charts.canvas import Canvas
    from outlier_checks.report.charts.figure import chart_style, render_svg
    from outlier_checks.report.charts.sequence import trend

    times, unit = _time_axis(batches)
    metrics = "The band is the range that was expected. Red marks are incidents."
    rules = "The share of its checked rows that each rule flagged. Red marks are failed runs."
    sections, chart = [], None
    with chart_style(), np.errstate(all="ignore"):
        for name, heading, caption, series, most in (
            ("metrics", "Metrics", metrics, _metric_series(batches), _MAX_METRICS),
            ("rules", "Rules", rules, _rule_series(batches), _MAX_RULES),
        ):
            charts: list[str] = []
            for each in series[:most]:
                canvas = Canvas(reuse=chart)
                trend(canvas, times, unit, *each)
                chart = canvas.chart
                charts.append(render_svg(chart, f"{name} {len(charts)}"))
            if charts:
                sections.append(_Section(name, heading, caption, charts, len(series) - len(charts)))
    return template("history.html").render(
        parts=template("parts.html").module,
        style=template_file("report.css"),
        title=title,
        notes=notes,
        batches=batches,
        sections=sections,
        totals={
            "Failed": sum(each["verdict"] == "failed" for each in batches),
            "Incidents": sum(len(each["incidents"]) for each in batches),
            "Undecided rows": sum(each["undecided"] or 0 for each in batches),
        },
    )


def _time_axis(batches: Sequence[Mapping[str, Any]]) -> tuple[Floats, Unit]:
    """The batches' times as written, or their numbers unless each has a later time than the one before."""
    times = np.array([each["time"].replace(tzinfo=UTC).timestamp() for each in batches if each["time"]])
    if len(times) == len(batches) > 1 and (np.diff(times) >= 0).all() and times[-1] > times[0]:
        return times, Unit("timestamp")
    return np.arange(1.0, len(batches) + 1), Unit()


def _metric_series(batches: Sequence[Mapping[str, Any]]) -> list[_Series]:
    """A series for each metric: those with most incidents first, then in the order of `_METRICS`."""
    points: dict[tuple[str, ...], Floats] = defaultdict(lambda: np.full((3, len(batches)), np.nan))
    marked: dict[tuple[str, ...], Mask] = defaultdict(lambda: np.zeros(len(batches), bool))
    for at, batch in enumerate(batches):
        for each in batch["metrics"]:
            points[_subject(each)][:, at] = each["value"], each["lower"], each["upper"]
        for each in batch["incidents"]:
            marked[_subject(each)][at] = True
    order = {check: place for place, check in enumerate(_METRICS)}
    series = []
    for subject in sorted(points, key=lambda each: (-marked[each].sum(), order.get(each[0], len(order)))):
        name, is_share = _METRICS.get(subject[0], (subject[0], False))
        title = ": ".join(filter(None, [name, *subject[1:]]))
        values = points[subject] * (100 if is_share else 1)
        series.append(_Series(title, "% of rows" if is_share else "", values, marked[subject]))
    return series


def _subject(metric: Mapping[str, Any]) -> tuple[str, ...]:
    return metric["check"], metric["column"], metric["segment"]


def _rule_series(batches: Sequence[Mapping[str, Any]]) -> list[_Series]:
    """A series for each rule, the most flagged first."""
    points: dict[str, Floats] = defaultdict(lambda: np.full((3, len(batches)), np.nan))
    for at, batch in enumerate(batches):
        for each in batch["coverage"]:
            if each["checked"]:
                points[each["rule"]][0, at] = 100 * each["flagged"] / each["checked"]
    failed = np.array([each["verdict"] == "failed" for each in batches], bool)
    names = sorted(points, key=lambda name: -np.nansum(points[name][0]))
    return [_Series(name, "% flagged", points[name], failed) for name in names]
