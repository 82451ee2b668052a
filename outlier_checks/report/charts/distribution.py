"""The shape of one column: histogram, density, box, violin and normal QQ plot."""

from statistics import NormalDist

import numpy as np

from outlier_checks.common.arrays import Floats
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.report.charts.axis import ChartColumn, Scale, off_scale, round_ticks
from outlier_checks.report.charts.canvas import BOUND, FLAGGED, PALE, PASSED, SERIES, Canvas, jitter
from outlier_checks.report.rule_view import RuleView
from outlier_checks.report.text import sentences, show

_MAX_BARS, _CURVE_POINTS = 48, 160
_RUG = 0.045  # of the height, under the bars
_QUARTILES = np.array([0.25, 0.5, 0.75])


def column_caption(view: RuleView, column: ChartColumn) -> str:
    """For the caption of any chart of one column: what its marks mean, and which flagged rows it lacks."""
    if column.bounds is not None:
        bounds = "Dashed lines are the bounds."
    elif view.rule.method.has_bounds:
        bounds = f"The bounds vary by {'window' if view.rule.window else 'group'}."
    else:
        bounds = "The rule has no fixed bounds for this column."
    return sentences(bounds, flagged_caption(view, column))


def flagged_caption(view: RuleView, column: ChartColumn) -> str:
    """The sentences on which flagged rows are drawn, and which are not."""
    return sentences(
        "Red marks are flagged rows." if column.flagged.any() else "",
        view.not_drawn(~column.flagged, "for other columns"),
        view.not_drawn(column.flagged & np.isnan(column.values), "whose value cannot be read"),
    )


def histogram(canvas: Canvas, view: RuleView, name: str) -> None:
    column = ChartColumn.of(view, name)
    draw_bars(canvas, column)
    canvas.bounds("x", column.bounds)
    canvas.finish(f"Histogram of {name}", column_caption(view, column), note=off_scale(column))


def draw_bars(canvas: Canvas, column: ChartColumn) -> None:
    """Draws a histogram. Flagged rows are stacked on top, and marked below so that a single one shows.

    Rows off the scale get a bar in the margin, with their count.
    """
    edges, passed, flagged = bins(column)
    scale, beyond = column.scale, column.scale.beyond(column.values)
    margins = [
        [column.weights[(beyond == side) & rows].sum() for side in (-1, 1)]
        for rows in (~column.flagged, column.flagged)
    ]
    passed, flagged = np.append(passed, margins[0]), np.append(flagged, margins[1])
    left = np.append(edges[:-1], scale.between(np.array([-0.05, 1.02])))
    right = np.append(edges[1:], scale.between(np.array([-0.02, 1.05])))
    top = 1.25 * max((passed + flagged).max(), 1)
    canvas.axis("x", scale)
    canvas.labels("y", (-2 * _RUG * top, top), round_ticks(0, top, 4, whole=True), "rows")
    for bottom, heights, color in ((0 * passed, passed, PASSED), (passed, flagged, FLAGGED)):
        outlines = np.array(
            [[left, left, right, right], [bottom, bottom + heights, bottom + heights, bottom]]
        )
        canvas.shapes(outlines.T[heights > 0], clipped=True, facecolor=color, edgecolor=color, linewidth=0.6)
    for x, rows, align in zip((left[-2], right[-1]), (passed + flagged)[-2:], ("left", "right"), strict=True):
        if rows:
            canvas.label(x, rows, f"{rows:,.0f}", (0, 3), ha=align)
    _rug(canvas, column, -_RUG * top)


def _rug(canvas: Canvas, column: ChartColumn, height: float) -> None:
    canvas.dots(column.values[~column.flagged & ~column.in_range], np.array(height), PASSED, 5)
    canvas.dots(column.values[column.flagged], np.array(height), FLAGGED, 5)


def bins(column: ChartColumn, most: int = _MAX_BARS) -> tuple[Floats, Floats, Floats]:
    """Edges, and the rows between them that passed and were flagged."""
    scale, inside = column.scale, column.in_range
    values = scale.forward(column.values[inside])
    width = (scale.high - scale.low) / min(max(2.5 * np.sqrt(len(values)), 10), most)
    gaps = np.diff(np.unique(values))
    start, end = (values.min(), values.max()) if len(values) else (scale.low, scale.low)
    step = 0.0 if len(gaps) else width
    # In a column of rounded values, each bar must cover the same number of possible values.
    if len(gaps) and not scale.logarithmic and (usual := np.quantile(gaps, 0.5, method="lower")) > width / 8:
        step = usual / np.ceil(usual / (width * 3))
        width = step * np.ceil(width / step)
    count = int((end - start + step / 2) / width) + 1
    edges = start - step / 2 + width * np.arange(count + 1)
    # No bar straddles a bound, and a value on one stays inside.
    cuts = scale.forward(np.array(column.bounds or (np.nan, np.nan)))
    cuts[1] = np.nextafter(cuts[1], np.inf)
    if len(gaps) and not cuts[1] - cuts[0] <= width:
        edges = np.union1d(edges, cuts[(cuts > edges[0]) & (cuts < edges[-1])])
    slots = (np.searchsorted(edges, values, side="right") - 1).clip(0, max(len(edges) - 2, 0))
    hits, weights = column.flagged[inside], column.weights[inside]
    passed, flagged = (np.bincount(slots, weights * each, len(edges) - 1) for each in (~hits, hits))
    return scale.back(edges), passed.astype(float), flagged.astype(float)


def _smoothed(column: ChartColumn) -> tuple[Floats, Floats]:
    """A Gaussian kernel estimate with Silverman's bandwidth, scaled to a peak of 1."""
    scale, inside = column.scale, column.in_range & (column.weights > 0)
    if not inside.any():
        return scale.between(np.array([0.0, 1.0])), np.zeros(2)
    places = (scale.forward(column.values[inside]) - scale.low) / (scale.high - scale.low)
    weights = column.weights[inside]
    deviation = np.sqrt(np.average((places - np.average(places, weights=weights)) ** 2, weights=weights))
    spread = min(deviation, np.ptp(np.quantile(places, [0.25, 0.75])) / 1.34 or deviation)
    bandwidth = max(0.9 * spread * len(places) ** -0.2, 1.5 / _CURVE_POINTS)
    grid = np.linspace(0, 1, _CURVE_POINTS + 1)
    counts = np.bincount(np.rint(places * _CURVE_POINTS).astype(np.intp), weights, len(grid))
    heights = (np.exp(-0.5 * ((grid[:, None] - grid) / bandwidth) ** 2) * counts).sum(axis=1)
    filled = np.flatnonzero(counts)  # no curve where no value can be, such as below a count of 0
    room = 5 if len(filled) == 1 else 0
    shown = slice(max(filled[0] - room, 0), filled[-1] + room + 1)
    return scale.between(grid)[shown], heights[shown] / heights.max()


def _area(canvas: Canvas, x: Floats, bottom: Floats, top: Floats) -> None:
    outline = np.column_stack([np.concatenate([x, x[::-1]]), np.concatenate([top, bottom[::-1]])])
    canvas.shapes([outline], facecolor=PALE, edgecolor=SERIES[0], linewidth=1)


def density(canvas: Canvas, view: RuleView, name: str) -> None:
    column = ChartColumn.of(view, name)
    canvas.axis("x", column.scale)
    canvas.labels("y", (-2.4 * _RUG, 1.2), None, "density")
    x, heights = _smoothed(column)
    _area(canvas, x, 0 * heights, heights)
    _rug(canvas, column, -1.2 * _RUG)
    canvas.bounds("x", column.bounds)
    canvas.finish(f"Density of {name}", column_caption(view, column), note=off_scale(column))


def box(canvas: Canvas, view: RuleView, name: str) -> None:
    column = ChartColumn.of(view, name)
    canvas.axis("x", column.scale)
    canvas.labels("y", (-1, 1.2), None)
    q1, median, q3 = column.quantiles(_QUARTILES)
    passed = column.values[~column.flagged & np.isfinite(column.values)]
    ends = np.array([passed.min(initial=q1), passed.max(initial=q3)])
    canvas.segments((ends, np.array([q1, q3])), (0, 0), color=SERIES[0], linewidth=1.3)
    canvas.segments((ends, ends), (-0.15, 0.15), color=SERIES[0], linewidth=1.3)
    canvas.bars((q1, q3), (-0.35, 0.35), facecolor=PALE, edgecolor=SERIES[0], linewidth=1.3)
    canvas.segments((median, median), (-0.35, 0.35), color=BOUND, linewidth=2)
    _outliers_and_bounds(canvas, column)
    how = "Whiskers reach the farthest rows that passed."
    if not np.isnan(median):
        low, middle, high = (show(each, column.scale.unit) for each in (q1, median, q3))
        how = f"The box runs from {low} to {high}, with the median at {middle}. {how}"
    canvas.finish(f"Box plot of {name}", how, column_caption(view, column), note=off_scale(column))


def violin(canvas: Canvas, view: RuleView, name: str) -> None:
    column = ChartColumn.of(view, name)
    canvas.axis("x", column.scale)
    canvas.labels("y", (-1, 1.2), None)
    x, heights = _smoothed(column)
    _area(canvas, x, -0.8 * heights, 0.8 * heights)
    q1, median, q3 = column.quantiles(_QUARTILES)
    canvas.segments((q1, q3), (0, 0), color=SERIES[0], linewidth=7)
    canvas.marks(median, 0, "o", 4.5, "white")
    _outliers_and_bounds(canvas, column)
    how = "The bar spans the quartiles and the white dot is the median."
    canvas.finish(f"Violin plot of {name}", how, column_caption(view, column), note=off_scale(column))


def _outliers_and_bounds(canvas: Canvas, column: ChartColumn) -> None:
    shown = column.flagged | ~column.in_range
    canvas.points(column.values[shown], 0.22 * jitter(len(shown))[shown], column.flagged[shown])
    canvas.bounds("x", column.bounds)


def qq(canvas: Canvas, view: RuleView, name: str) -> None:
    column = ChartColumn.of(view, name, linear=True)
    scale, normal = column.scale, NormalDist()
    order = np.argsort(column.values)[: np.count_nonzero(~np.isnan(column.values))]
    values, flagged = column.values[order], column.flagged[order]
    weights = np.maximum(column.weights[order], 1)
    shares = (np.cumsum(weights) - weights / 2) / weights.sum()
    expected = np.fromiter(map(normal.inv_cdf, shares.tolist()), float, len(shares))
    reach = max(np.abs(expected).max(initial=0), 2)
    canvas.axis("x", Scale("normal quantile", Unit(), -reach, reach))
    canvas.axis("y", scale)
    q1, q3 = scale.forward(column.quantiles(_QUARTILES[::2]))
    if np.isfinite([q1, q3]).all():
        ends = np.array([-reach, reach])
        line = (q1 + q3) / 2 + ends * (q3 - q1) / (2 * normal.inv_cdf(0.75))
        heights = scale.back(line.clip(-300, 300) if scale.logarithmic else line)
        canvas.line(ends, heights, clipped=True, color=SERIES[4], linewidth=1)
    canvas.points(expected, values, flagged, most=len(values))
    canvas.bounds("y", column.bounds)
    how = "Normal values would follow the solid line."
    canvas.finish(f"Normal QQ plot of {name}", how, column_caption(view, column), note=off_scale(column))
