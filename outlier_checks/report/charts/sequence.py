"""Charts along time or the order of the rows: values, windows, the heat map, and a metric of many batches."""

from collections.abc import Sequence

import numpy as np

from outlier_checks.common.arrays import Floats, Mask
from outlier_checks.common.rounding import counted
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.report.charts.axis import ChartColumn, Scale, Ticks, off_scale, round_ticks
from outlier_checks.report.charts.canvas import BOUND, PALE, PASSED, Canvas, fitted
from outlier_checks.report.charts.distribution import column_caption
from outlier_checks.report.data import FlagCounts
from outlier_checks.report.rule_view import RuleView
from outlier_checks.report.text import share

_MAX_IN_BAND, _MAX_STROKES, _MAX_COLUMNS = 400, 150, 11
_BAND = "The band is each row's bounds."
_SHADES = ("#f9cfc7", "#f3a094", "#e6695f", "#cf2e2e", "#8a1519")


def time(canvas: Canvas, view: RuleView, name: str) -> None:
    label, unit, places = view.sequence
    has_band = bool(view.rule.window) and not view.rule.by and len(places) <= _MAX_IN_BAND
    column = ChartColumn.of(view, name, every_bound=has_band)
    lower, upper, hits = view.part("lower", name), view.part("upper", name), column.flagged
    order = _set_axes(canvas, label, unit, places, column)
    if has_band:
        rising = np.argsort(places, kind="stable")
        _band(canvas, places[rising], lower[rising], upper[rising])
    canvas.points(places, column.values, hits, most=1_500)
    canvas.bounds("y", column.bounds)
    crossed = np.where(column.values > upper, upper, np.where(column.values < lower, lower, np.nan))[hits]
    strokes = int((np.isfinite(crossed) & (column.scale.beyond(crossed) == 0)).sum())
    has_strokes = not (column.bounds or has_band) and 0 < strokes <= _MAX_STROKES
    if has_strokes:
        canvas.segments((places[hits],) * 2, (crossed, column.values[hits]), color=BOUND, linewidth=0.8)
    canvas.finish(
        f"{name} over time" if unit.kind == "timestamp" else f"{name} by {label}",
        _BAND if has_band else "",
        "A stroke joins each flagged row to the bound that it crossed." if has_strokes else "",
        column_caption(view, column),
        view.not_drawn(hits & np.isnan(places) & ~np.isnan(column.values), f"with no {label}"),
        note=off_scale(column, order) if off_scale(order) else off_scale(column),
    )


def window(canvas: Canvas, view: RuleView, names: Sequence[str]) -> None:
    """The rows around the worst one, since over a whole batch single windows are too small to see."""
    if not (nearby := view.sample.neighbourhood):
        return time(canvas, view, view.columns[0])
    (_, name, group, places, values, lower, upper, hits), (label, unit, _) = nearby, view.sequence
    if not np.diff(places).all():  # rows that share a time would be drawn on top of each other
        label, unit, places = f"rows in order of {label}", Unit(), np.arange(len(places), dtype=float)
    bounds = np.concatenate([lower, upper])
    scale = Scale.fit(name, view.unit(name), values, hits, bounds, bool(view.rule.transform))
    column = ChartColumn(values, np.ones(len(values)), hits, None, scale)
    _set_axes(canvas, label, unit, places, column)
    _band(canvas, places, lower, upper)
    canvas.line(places, values, color=PASSED, linewidth=0.8)
    canvas.points(places, values, hits, shrink=0.85)
    others = view.sample.flagged.total - int(hits.sum())
    return canvas.finish(
        f"{name} around its worst row",
        f"The {len(places)} nearest rows{f' of {group}' if group else ''}.",
        _BAND if np.isfinite(bounds).any() else "",
        "Red marks are flagged rows.",
        f"Flagged but not drawn: {counted(others, 'row')} elsewhere in the batch." if others > 0 else "",
        note=off_scale(column),
    )


def trend(
    canvas: Canvas, times: Floats, unit: Unit, title: str, name: str, points: Floats, marked: Mask
) -> None:
    """One value for each batch. `points` has a row for the values, the lower and the upper bounds."""
    values, lower, upper = points
    bulk = np.concatenate([values[~marked], lower, upper])
    scale = Scale.fit(name, Unit(), values, marked, bulk, False, bulk if np.isfinite(bulk).any() else None)
    column = ChartColumn(values, np.ones(len(values)), marked, None, scale)
    _set_axes(canvas, "batch", unit, times, column)
    _band(canvas, times, lower, upper)
    canvas.line(times, values, color=PASSED, linewidth=0.8)
    canvas.points(times, values, marked)
    canvas.finish(title, note=off_scale(column, noun="value"))


def _set_axes(canvas: Canvas, label: str, unit: Unit, places: Floats, column: ChartColumn) -> ChartColumn:
    """Returns the column of the x axis."""
    scale = Scale.fit(label, unit, places, np.zeros(len(places), bool), logarithmic=False)
    canvas.axis("x", scale)
    canvas.axis("y", column.scale)
    return ChartColumn(places, column.weights, column.flagged, None, scale)


def _band(canvas: Canvas, places: Floats, lower: Floats, upper: Floats) -> None:
    """Where one bound is missing, the band runs to the edge of the chart."""
    known = ~np.isnan(places) & ~(np.isnan(lower) & np.isnan(upper))
    x, lower, upper = places[known], lower[known], upper[known]
    y = np.concatenate([np.nan_to_num(upper, nan=1e308), np.nan_to_num(lower, nan=-1e308)[::-1]])
    canvas.shapes([np.column_stack([np.concatenate([x, x[::-1]]), y])], facecolor=PALE)


def heatmap(canvas: Canvas, view: RuleView, names: Sequence[str]) -> None:
    columns = names or list(dict.fromkeys([*view.flagged_by_column, *view.columns]))
    flag_map(canvas, view.data.flag_counts, view.rule.name, columns)


def flag_map(canvas: Canvas, flags: FlagCounts, rule: str | None, columns: Sequence[str]) -> None:
    """Where the flagged rows of one rule, or with None of all, are. `columns` has the most flagged first."""
    names, totals = list(columns[:_MAX_COLUMNS]), flags.by_column(rule)
    lanes = np.arange(len(names), dtype=float)
    labels = [f"{fitted(name, 95)} ({totals.get(name, 0):,})" for name in names]
    canvas.labels("x", (0, flags.end), round_ticks(0, flags.end, 3, whole=True), "row", grid=False)
    canvas.labels("y", (len(names) - 0.4, -0.6), Ticks(lanes, labels), grid=False)
    canvas.bars((0, flags.end), (lanes - 0.44, lanes + 0.44), facecolor="#f1f3f6")
    counts = flags.of(rule).sort("column", "bin")
    counts = counts.filter(counts["column"].is_in(names))
    note = "No row was flagged"
    if counts.height:
        lane = counts["column"].replace_strict(names, lanes).to_numpy()
        starts = counts["bin"].to_numpy() * flags.width
        ends = np.minimum(starts + flags.width, flags.end)
        shares = counts["rows"].to_numpy() / np.maximum(ends - starts, flags.width / 2)
        shades = np.ceil(len(_SHADES) * np.sqrt(shares / shares.max())).clip(1, len(_SHADES)) - 1
        for shade, color in enumerate(_SHADES):
            at = shades == shade
            canvas.bars((starts[at], ends[at]), (lane[at] - 0.44, lane[at] + 0.44), facecolor=color)
        note = f"Darkest: {share(shares.max(), 1)} of the rows in a cell" if flags.width > 1 else ""
    caption = "Each cell is a row; red ones were flagged."
    if flags.width > 1:
        caption = f"Each cell covers {flags.width:,} consecutive rows; darker is more flagged."
    if len(columns) > len(names):
        caption += f" Only the {len(names)} most flagged of {len(columns):,} columns are shown."
    canvas.finish("Flagged rows by column", caption, note=note)
