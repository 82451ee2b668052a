"""Charts of what a model fitted: the bagplot, and k-means clusters."""

from collections.abc import Sequence

import numpy as np

from outlier_checks.common.arrays import Floats
from outlier_checks.methods.models.polygons import hull
from outlier_checks.report.charts.canvas import BOUND, DASHED, FLAGGED, PASSED, SERIES, Canvas, thinned
from outlier_checks.report.charts.joint import off_scale, plane, unseen
from outlier_checks.report.text import short
from outlier_checks.report.view import View

_MOST_WHISKERS = 200


def _on_rule_scale(view: View, names: Sequence[str]) -> Floats:
    points = np.column_stack([view.part("value", name) for name in names])
    with np.errstate(all="ignore"):
        return np.log(points) if view.rule.transform else points


def _as_values(view: View, points: Floats) -> Floats:
    return np.exp(points.clip(-600, 600)) if view.rule.transform else points


def _whose(view: View) -> str:
    return f" Each group has its own fit; this is {short(view.model)}." if view.rule.by else ""


def _loop(bag: Floats, passed: Floats) -> Floats:
    from scipy.spatial import QhullError

    try:
        return hull(np.vstack([bag, passed]))
    except QhullError:  # the points are all but on one line
        return bag


def bagplot(canvas: Canvas, view: View, names: Sequence[str]) -> None:
    names = view.rule.columns
    across, up = plane(canvas, view, names, linear=True)
    median, bag = (view.own.shapes[view.model][part] for part in ("median", "bag"))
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
    outside = thinned(np.flatnonzero(passed & (scores > 1)), _MOST_WHISKERS)
    starts = _as_values(view, median + (points[outside] - median) / scores[outside, None])
    canvas.segments(
        (starts[:, 0], across.values[outside]),
        (starts[:, 1], up.values[outside]),
        color=PASSED,
        linewidth=0.5,
    )
    shown = np.concatenate([outside, thinned(np.flatnonzero(passed & (scores <= 1)), _MOST_WHISKERS)])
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
    canvas.finish(f"Bagplot of {names[1]} against {names[0]}", how + _whose(view), off_scale(across, up))


def kmeans(canvas: Canvas, view: View, names: Sequence[str]) -> None:
    across, up = plane(canvas, view, names)
    centres, spread = (view.own.shapes[view.model][part] for part in ("centres", "spread"))
    passed = thinned(np.flatnonzero(~view.flagged), 2_000)
    points = _on_rule_scale(view, view.rule.columns)[passed]
    with np.errstate(all="ignore"):
        nearest = np.argmin([np.square((points - centre) / spread).sum(axis=1) for centre in centres], axis=0)
    for index, color in enumerate(SERIES):
        at = passed[nearest % len(SERIES) == index]
        canvas.dots(across.values[at], up.values[at], color, 5 if len(passed) < 300 else 2.6)
    canvas.dots(
        across.values[view.flagged], up.values[view.flagged], FLAGGED, 6 if view.flagged.sum() < 100 else 4
    )
    shown = _as_values(view, centres)[:, [view.rule.columns.index(name) for name in names]]
    heights = shown[:, 1] if len(names) > 1 else up.scale.low
    canvas.marks(shown[:, 0], heights, "X", 10, BOUND, markeredgecolor="white", markeredgewidth=0.8)
    how = "Rows are coloured by their nearest centre (×). Red marks are flagged as too far from every centre."
    canvas.finish("k-means clusters", how + _whose(view) + unseen(view, names), off_scale(across, up))
