"""Charts of several columns and of models: scatter plots, scores, the bagplot and k-means clusters."""

from collections.abc import Sequence

import numpy as np

from outlier_checks.common.arrays import Floats
from outlier_checks.config.report import has_scores
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.methods.models.polygons import hull
from outlier_checks.report.charts.axis import ChartColumn, Scale, off_scale
from outlier_checks.report.charts.canvas import (
    BOUND,
    DASHED,
    FLAGGED,
    PASSED,
    SERIES,
    Canvas,
    Panel,
    fitted,
    thinned,
)
from outlier_checks.report.charts.distribution import bins, draw_bars
from outlier_checks.report.charts.figure import WIDTH
from outlier_checks.report.rule_sample import WORST
from outlier_checks.report.rule_view import RuleView
from outlier_checks.report.text import listed, sentences, short, show

_MAX_IN_MATRIX, _MAX_CIRCLES, _MAX_WHISKERS = 4, 60, 200


def _best_pair(view: RuleView) -> list[str]:
    """The most flagged column and, for a model, the one that moves most closely with it."""
    first, *others = view.columns[:20]
    if len(others) > 1 and has_scores(view.rule):
        ranks = np.array([_ranks(view.part("value", name)) for name in [first, *others]])
        others = [others[np.abs(ranks[1:] @ ranks[0]).argmax()]]
    return [name for name in view.rule.columns if name in (first, *others[:1])]


def _ranks(values: Floats) -> Floats:
    """Ranks around zero, equal for equal values."""
    ranks = np.searchsorted(np.sort(values), values)
    return ranks - ranks.mean()


def _score_column(view: RuleView) -> ChartColumn:
    """With groups each score is relative to its own cut-off, so that one line serves all."""
    name, cutoff = view.score_name, float(np.fmax.reduce(view["cutoff"]))
    scores = np.where(np.isinf(view["score"]), np.nan, view["score"])  # of cells that cannot be read
    if np.fmin.reduce(view["cutoff"]) < cutoff:
        name, scores, cutoff = "score ÷ its group's cut-off", scores / view["cutoff"], 1.0
    scale = Scale.fit(name, Unit(), scores, view.flagged, [cutoff], logarithmic=False)
    if np.isfinite(cutoff):  # a chart of scores without its cut-off would say nothing
        nearby = scores[scores <= 3 * cutoff].max(initial=1.1 * cutoff)
        scale = Scale(name, Unit(), scale.low, max(scale.high, float(nearby)))
    return ChartColumn(scores, view.weights, view.flagged, (np.nan, cutoff), scale)


def _plane(canvas: Canvas, view: RuleView, columns: Sequence[ChartColumn]) -> tuple[ChartColumn, ChartColumn]:
    """Sets up the axes for two columns, or for one column against its score."""
    across, up = columns[0], columns[1] if len(columns) > 1 else _score_column(view)
    canvas.axis("x", across.scale)
    canvas.axis("y", up.scale)
    if len(columns) == 1:
        canvas.bounds("y", up.bounds, ("", "cut-off"))
    return across, up


def _finish(canvas: Canvas, view: RuleView, title: str, how: str, columns: Sequence[ChartColumn]) -> None:
    """Finishes the chart with a caption that says which columns and flagged rows the chart lacks."""
    others = [name for name in view.rule.columns if name not in {each.scale.name for each in columns}]
    is_missing = np.logical_or.reduce([np.isnan(each.values) for each in columns])
    if view.model and view.rule.by:
        how += f" Each group has its own fit; this is {short(view.model)}."
    if others:
        how += f" The rule also judges {listed(others, 3)}, so a flagged row can look ordinary here."
    canvas.finish(
        title,
        how,
        view.left_out,
        view.not_drawn(is_missing, "with a value that is missing or cannot be read"),
        note=off_scale(*columns),
    )


def scatter(canvas: Canvas, view: RuleView, names: Sequence[str]) -> None:
    across, up = _plane(canvas, view, [ChartColumn.of(view, name) for name in names or _best_pair(view)])
    canvas.points(across.values, up.values, view.flagged)
    how = "Red marks are flagged rows."
    if across.bounds:
        canvas.bounds("x", across.bounds)
        canvas.bounds("y", up.bounds)
        how = f"Dashed lines are the bounds. {how}"
    _finish(canvas, view, f"{up.scale.name} against {across.scale.name}", how, [across, up])


def scores(canvas: Canvas, view: RuleView, names: Sequence[str]) -> None:
    column = _score_column(view)
    draw_bars(canvas, column)
    canvas.bounds("x", column.bounds, ("", "cut-off"))
    canvas.finish(
        f"Scores of {view.rule.method.method}",
        "Rows beyond the dashed cut-off are flagged.",
        view.not_drawn(np.isnan(column.values), "with no score"),
        note=off_scale(column),
    )


def lof(canvas: Canvas, view: RuleView, names: Sequence[str]) -> None:
    across, up = _plane(canvas, view, [ChartColumn.of(view, name) for name in names or _best_pair(view)])
    canvas.points(across.values, up.values, view.flagged, shrink=0.8)
    relative = np.nan_to_num(view["score"] / view["cutoff"], nan=0, posinf=0)
    circled = np.argsort(-relative, kind="stable")[:_MAX_CIRCLES]
    sizes = np.rint(7 * np.sqrt(relative[circled].clip(0.1, 4))) * 2
    for size, is_flagged in sorted(set(zip(sizes, view.flagged[circled], strict=True))):
        at = circled[(sizes == size) & (view.flagged[circled] == is_flagged)]
        color = FLAGGED if is_flagged else PASSED
        canvas.marks(
            across.values[at], up.values[at], "o", size, color, markerfacecolor="none", markeredgewidth=0.8
        )
    how = f"Circles grow with the local outlier factor of the {len(circled)} highest-scoring rows"
    if relative.any():
        highest = float(f"{view['score'][circled[0]]:.3g}")
        how += f", up to {show(highest, Unit())}"
    how += ". Red ones are flagged."
    _finish(canvas, view, "Local outlier factors", how, [across, up])


def scatter_matrix(canvas: Canvas, view: RuleView, names: Sequence[str]) -> None:
    """Plots each pair of columns, by default those that flagged the worst rows. Needs a square canvas."""
    flagged, by_severity = view.flagged, np.argsort(-view["severity"], kind="stable")
    if not names:
        hits = [name for at in by_severity[:10] for name in view.columns if view.hits(name)[at]]
        names = sorted(
            list(dict.fromkeys([*hits, *view.columns]))[:_MAX_IN_MATRIX], key=view.rule.columns.index
        )
    columns, is_shown = [ChartColumn.of(view, name) for name in names], np.zeros(len(flagged), bool)
    is_shown[thinned(np.flatnonzero(~flagged), 700)] = True
    is_shown[thinned(np.flatnonzero(flagged), 300)] = True
    is_shown[by_severity[: min(WORST, flagged.sum())]] = True
    shown, canvas.is_thinned = np.flatnonzero(is_shown), not is_shown[~flagged].all()
    left, bottom, gap, last = 62, 40, 7, len(columns) - 1
    width, height = (WIDTH - left - 6) / len(columns), (canvas.height - bottom - 42) / len(columns)
    for row, up in enumerate(columns):
        for place, across in enumerate(columns):
            panel = Panel(canvas.chart, None if row or place else canvas.axes)
            panel.scales = {"x": across.scale, "y": up.scale}
            for side, scale in panel.scales.items():
                is_outer = row == last if side == "x" else place == 0
                ticks = scale.ticks(3 if len(columns) < 4 else 2)._replace(remark="") if is_outer else None
                name = fitted(scale.name, min(width, height) - gap) if is_outer else ""
                panel.labels(side, tuple(scale.limits), ticks, name, scale.logarithmic, grid=False)
            if row == place:
                edges, *counts = bins(across, 20)
                tops = up.scale.between(0.95 * np.add(*counts) / max(np.add(*counts).max(), 1))
                panel.bars((edges[:-1], edges[1:]), (up.scale.between(np.zeros(1)), tops), facecolor=PASSED)
            else:
                panel.points(across.values[shown], up.values[shown], flagged[shown], shrink=0.7)
                panel.bounds("y", up.bounds, names=None)
            panel.bounds("x", across.bounds, names=None)
            panel.label_width = left - 24
            panel.axes.set_facecolor("#f6f8fa")
            panel.place(left + place * width, bottom + (last - row) * height, width - gap, height - gap)
    how = sentences(
        "Each pair of columns, with histograms on the diagonal. Red marks are flagged rows.",
        view.not_drawn(~is_shown, "less severe than the worst ones"),
    )
    _finish(canvas, view, "Scatter matrix", how, columns)


def _on_rule_scale(view: RuleView, names: Sequence[str]) -> Floats:
    points = np.column_stack([view.part("value", name) for name in names])
    return np.log(points) if view.rule.transform else points


def _as_values(view: RuleView, points: Floats) -> Floats:
    return np.exp(points.clip(-600, 600)) if view.rule.transform else points


def _loop(bag: Floats, passed: Floats) -> Floats:
    from scipy.spatial import QhullError

    try:
        return hull(np.vstack([bag, passed]))
    except QhullError:  # the points are all but on one line
        return bag


def bagplot(canvas: Canvas, view: RuleView, names: Sequence[str]) -> None:
    names = view.rule.columns
    median, bag = (view.sample.shapes[view.model][part] for part in ("median", "bag"))
    corners = _as_values(view, bag).T  # the axes follow the bag, since a baseline's may be far from the batch
    columns = [ChartColumn.of(view, name, linear=True, bulk=corners[at]) for at, name in enumerate(names)]
    across, up = _plane(canvas, view, columns)
    points, scores = _on_rule_scale(view, names), view["score"]
    passed = ~view.flagged & np.isfinite(points).all(axis=1)
    loop = _loop(bag, points[passed])
    fence = median + np.fmax.reduce(view["cutoff"]) * (np.vstack([bag, bag[:1]]) - median)
    canvas.shapes(
        [_as_values(view, loop)], clipped=True, facecolor="#e3ecf7", edgecolor=PASSED, linewidth=0.6
    )
    canvas.shapes([_as_values(view, bag)], clipped=True, facecolor="#a9c3e4")
    fence, middle = _as_values(view, fence), _as_values(view, median)
    canvas.line(fence[:, 0], fence[:, 1], clipped=True, **DASHED)
    # A score is the distance from the median in units of the bag, so a whisker starts at 1 / score.
    outside = thinned(np.flatnonzero(passed & (scores > 1)), _MAX_WHISKERS)
    starts = _as_values(view, median + (points[outside] - median) / scores[outside, None])
    canvas.segments(
        (starts[:, 0], across.values[outside]),
        (starts[:, 1], up.values[outside]),
        color=PASSED,
        linewidth=0.5,
    )
    shown = np.concatenate([outside, thinned(np.flatnonzero(passed & (scores <= 1)), _MAX_WHISKERS)])
    shown = np.concatenate([shown, np.flatnonzero(view.flagged)])
    canvas.points(across.values[shown], up.values[shown], view.flagged[shown], shrink=0.9)
    canvas.is_thinned = len(shown) < len(points)
    canvas.shapes([_as_values(view, bag)], clipped=True, fill=False, edgecolor=SERIES[0], linewidth=1.3)
    canvas.marks(middle[0], middle[1], "P", 10, BOUND, markeredgecolor="white", markeredgewidth=0.8)
    how = (
        "The dark bag holds the deepest half of the rows, around the depth median (+). "
        "Whiskers run to the other rows that passed, within the light loop. "
        "Red marks beyond the dashed fence are flagged."
    )
    _finish(canvas, view, f"Bagplot of {names[1]} against {names[0]}", how, columns)


def kmeans(canvas: Canvas, view: RuleView, names: Sequence[str]) -> None:
    centres, spread = (view.sample.shapes[view.model][part] for part in ("centres", "spread"))
    names, passed = names or _best_pair(view), thinned(np.flatnonzero(~view.flagged), 2_000)
    canvas.is_thinned = len(passed) < int((~view.flagged).sum())
    indices = [view.rule.columns.index(name) for name in names]
    clusters = _as_values(view, np.vstack([centres - spread, centres + spread]))  # kept on the axes
    columns = [
        ChartColumn.of(view, name, bulk=np.append(view.part("value", name)[passed], clusters[:, at]))
        for name, at in zip(names, indices, strict=True)
    ]
    across, up = _plane(canvas, view, columns)
    points = _on_rule_scale(view, view.rule.columns)[passed]
    nearest = np.argmin([np.square((points - centre) / spread).sum(axis=1) for centre in centres], axis=0)
    for index, color in enumerate(SERIES):
        at = passed[nearest % len(SERIES) == index]
        canvas.dots(across.values[at], up.values[at], color, 5 if len(passed) < 300 else 2.6)
    canvas.dots(
        across.values[view.flagged], up.values[view.flagged], FLAGGED, 6 if view.flagged.sum() < 100 else 4
    )
    shown = _as_values(view, centres)[:, indices]
    heights = shown[:, 1] if len(names) > 1 else up.scale.low
    canvas.marks(shown[:, 0], heights, "X", 10, BOUND, markeredgecolor="white", markeredgewidth=0.8)
    how = "Rows are coloured by their nearest centre (×). Red marks are flagged as too far from every centre."
    _finish(canvas, view, "k-means clusters", how, [across, up])
