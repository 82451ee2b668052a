"""A column's values over time, or in the order of the rows."""

import numpy as np

from outlier_checks.common.arrays import Floats
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.report.charts.canvas import BOUND, PALE, PASSED, Canvas
from outlier_checks.report.charts.column import Column, marking
from outlier_checks.report.charts.scale import Scale
from outlier_checks.report.view import View

_MOST_IN_BAND, _MOST_DASHES = 400, 150
_BAND = "The band is each row's bounds."


def time(canvas: Canvas, view: View, name: str) -> None:
    label, unit, places = view.sequence
    has_band = bool(view.rule.window) and not view.rule.by and len(places) <= _MOST_IN_BAND
    column = Column.of(view, name, every_bound=has_band)
    lower, upper, hits = view.part("lower", name), view.part("upper", name), column.flagged
    _axes(canvas, label, unit, places, column)
    how = marking(view, column)
    if has_band:
        order = np.argsort(places, kind="stable")
        _band(canvas, places[order], lower[order], upper[order])
        how = f"{_BAND} {how}"
    canvas.points(places, column.values, hits, most=1_500)
    canvas.bounds("y", column.bounds)
    if column.bounds is None and not has_band and 0 < hits.sum() <= _MOST_DASHES:
        crossed = np.where(column.values > upper, upper, lower)[hits]
        canvas.segments(
            (places[hits], places[hits]), (crossed, column.values[hits]), color=BOUND, linewidth=0.8
        )
        how += " A stroke joins each flagged row to the bound that it crossed." * bool(
            np.isfinite(crossed).any()
        )
    canvas.finish(f"{name} over time" if unit.kind == "timestamp" else f"{name} by {label}", how, column.note)


def window(canvas: Canvas, view: View) -> None:
    """Close up, since over a whole batch the bounds of single windows are a blur."""
    episode = view.own.episode
    if not episode:
        return time(canvas, view, view.columns[0])
    (_, name, group, places, values, lower, upper, hits), (label, unit, _) = episode, view.sequence
    bounds = np.concatenate([lower, upper])
    scale = Scale.fit(name, view.unit(name), values, hits, bounds, bool(view.rule.transform))
    column = Column(values, np.ones(len(values)), hits, None, scale)
    _axes(canvas, label, unit, places, column)
    _band(canvas, places, lower, upper)
    canvas.line(places, values, color=PASSED, linewidth=0.8)
    canvas.points(places, values, hits, shrink=0.85)
    whose = f" of {group}" if group else ""
    how = f"The {len(places)} nearest rows{whose}. {_BAND} Red marks are flagged rows."
    return canvas.finish(f"{name} around its worst row", how, column.note)


def _axes(canvas: Canvas, label: str, unit: Unit, places: Floats, column: Column) -> None:
    canvas.axis("x", Scale.fit(label, unit, places, np.zeros(len(places), bool), logarithmic=False))
    canvas.axis("y", column.scale)


def _band(canvas: Canvas, places: Floats, lower: Floats, upper: Floats) -> None:
    """An open side runs to the edge."""
    known = ~np.isnan(places) & ~(np.isnan(lower) & np.isnan(upper))
    x, lower, upper = places[known], lower[known], upper[known]
    y = np.concatenate([np.nan_to_num(upper, nan=1e308), np.nan_to_num(lower, nan=-1e308)[::-1]])
    canvas.shapes([np.column_stack([np.concatenate([x, x[::-1]]), y])], facecolor=PALE)
