"""Draws a report's charts, within limits of time and size."""

import warnings
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from outlier_checks.report.charts.apart import painter_here
from outlier_checks.report.charts.spec import Painter, Sketch
from outlier_checks.report.choice import Choice, asked_charts, best_charts
from outlier_checks.report.view import View

_MOST_RULES, _MOST_SECONDS, _MOST_ASKED = 24, 4, 60
_MOST_BYTES = 1_500_000


class Drawn(NamedTuple):
    kind: str
    svg: str
    caption: str


class Gallery(NamedTuple):
    charts: dict[str, list[Drawn]]  # by rule
    overview: Drawn | None
    rules_left_out: int
    asked_left_out: int
    broken: int


def draw_gallery(
    views: Sequence[View],
    prefix: str,
    painter: Painter | None = None,
    most: int = _MOST_RULES,
    whole: bool = True,
) -> Gallery:
    """The charts asked for, then a first chart for each rule, the most flagged first, then second ones.

    Unless `whole`, only first charts."""
    views = sorted((view for view in views if view.has_rows), key=lambda view: -view.own.flagged.offered)
    if not views:
        return Gallery({}, None, 0, 0, 0)
    from outlier_checks.report.charts.drawing import overview_of, sketch_of

    paint, numbers = painter or painter_here(), count(1)

    def painted(kind: str, sketch: Sketch) -> Drawn:
        return Drawn(kind, paint(sketch, f"{prefix} {next(numbers)}"), sketch.caption.strip())

    best = {view: best_charts(view) for view in views[:most]}
    asked = [(view, choice) for view in views for choice in asked_charts(view)] if whole else []
    usual = [(view, each[0]) for view, each in best.items()]
    usual += [(view, each[1]) for view, each in best.items() if len(each) > 1][: _MOST_SECONDS * whole]
    wanted = list(dict.fromkeys([*asked[:_MOST_ASKED], *usual]))

    drawn: dict[View, dict[Choice, Drawn]] = {}
    broken: set[tuple[View, Choice]] = set()
    evidence, size = views[0].evidence, 0
    has_overview = whole and len(evidence.positions.by_column(None)) > 1
    overview = painted("heatmap", overview_of(evidence)) if has_overview else None
    for view, choice in wanted:
        if size > _MOST_BYTES:
            break
        try:
            chart = painted(choice.kind, sketch_of(view, *choice))
        except (ValueError, ArithmeticError) as error:  # a picture must not cost a run its clean rows
            message = f"Cannot draw the {choice.kind} chart of rule {view.rule.name!r}: {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
            broken.add((view, choice))
            continue
        drawn.setdefault(view, {})[choice] = chart
        size += len(chart.svg) + 6 * len(chart.caption)
    charts = {
        view.rule.name: [own[each] for each in dict.fromkeys([*best.get(view, ()), *own]) if each in own]
        for view, own in drawn.items()
    }
    missed = sum(choice not in drawn.get(view, ()) for view, choice in {*asked} - broken)
    return Gallery(
        charts, overview, len({*views} - {*drawn} - {view for view, _ in broken}), missed, len(broken)
    )
