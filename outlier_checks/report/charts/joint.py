"""Columns against each other, and the scores that a model gave them."""

from collections.abc import Sequence

import numpy as np

from outlier_checks.common.arrays import Floats
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.methods import Fence, Model
from outlier_checks.report.charts.canvas import FLAGGED, PASSED, Canvas, Panel, fitted, thinned
from outlier_checks.report.charts.column import Column
from outlier_checks.report.charts.distribution import bins, draw_bars
from outlier_checks.report.charts.scale import Scale
from outlier_checks.report.charts.spec import WIDTH
from outlier_checks.report.text import listed, show
from outlier_checks.report.view import View

MOST_IN_MATRIX = 4
_MOST_CIRCLES = 60


def telling_pair(view: View) -> list[str]:
    """The most flagged column and, for a model, the one that moves most closely with it."""
    first, *others = view.columns[:20]
    if len(others) > 1 and isinstance(view.rule.method, Model):
        ranks = np.array([_ranks(view.part("value", name)) for name in [first, *others]])
        others = [others[np.abs(ranks[1:] @ ranks[0]).argmax()]]
    return [name for name in view.rule.columns if name in (first, *others[:1])]


def _ranks(values: Floats) -> Floats:
    """Centred, and equal for equal values."""
    ranks = np.searchsorted(np.sort(values), values)
    return ranks - ranks.mean()


def score_column(view: View) -> Column:
    """With groups each score is relative to its own cut-off, so that one line serves all."""
    assert isinstance(view.rule.method, Model)
    name, scores, cutoff = view.rule.method.score_name, view["score"], float(np.fmax.reduce(view["cutoff"]))
    if np.fmin.reduce(view["cutoff"]) < cutoff:
        with np.errstate(all="ignore"):
            name, scores, cutoff = "score ÷ its group's cut-off", scores / view["cutoff"], 1.0
    scale = Scale.fit(name, Unit(), scores, view.flagged, [cutoff], logarithmic=False)
    if np.isfinite(cutoff):  # a chart of scores without its cut-off would say nothing
        nearby = scores[scores <= 3 * cutoff].max(initial=1.1 * cutoff)
        scale = Scale(name, Unit(), scale.low, max(scale.high, float(nearby)))
    return Column(scores, view.weights, view.flagged, (np.nan, cutoff), scale)


def plane(canvas: Canvas, view: View, names: Sequence[str], linear: bool = False) -> tuple[Column, Column]:
    """Two columns; or one, against its score."""
    across = Column.of(view, names[0], linear)
    up = Column.of(view, names[1], linear) if len(names) > 1 else score_column(view)
    canvas.axis("x", across.scale)
    canvas.axis("y", up.scale)
    if len(names) == 1:
        canvas.bounds("y", up.bounds, ("", "cut-off"))
    return across, up


def off_scale(*columns: Column) -> str:
    ends = [f"{each.scale.name} {far}" for each in columns if (far := each.scale.farthest(each.values))]
    return f"Off the scale: {'; '.join(ends)}" if ends else ""


def unseen(view: View, names: Sequence[str]) -> str:
    others = [name for name in view.rule.columns if name not in names]
    return (
        f" The rule also judges {listed(others, 3)}, so a flagged row can look ordinary here."
        if others
        else ""
    )


def scatter(canvas: Canvas, view: View, names: Sequence[str]) -> None:
    across, up = plane(canvas, view, names)
    canvas.points(across.values, up.values, view.flagged)
    how = "Red marks are flagged rows."
    if isinstance(view.rule.method, Fence) and across.bounds:
        canvas.bounds("x", across.bounds)
        canvas.bounds("y", up.bounds)
        how = f"Dashed lines are the bounds. {how}"
    canvas.finish(f"{names[1]} against {names[0]}", how + unseen(view, names), off_scale(across, up))


def scores(canvas: Canvas, view: View, names: Sequence[str]) -> None:
    column = score_column(view)
    draw_bars(canvas, column)
    canvas.bounds("x", column.bounds, ("", "cut-off"))
    canvas.finish(
        f"Scores of {view.rule.method.method}",
        "Rows beyond the dashed cut-off are flagged.",
        off_scale(column),
    )


def lof(canvas: Canvas, view: View, names: Sequence[str]) -> None:
    across, up = plane(canvas, view, names)
    canvas.points(across.values, up.values, view.flagged, shrink=0.8)
    with np.errstate(all="ignore"):
        relative = np.nan_to_num(view["score"] / view["cutoff"], nan=0, posinf=0)
    circled = np.argsort(-relative, kind="stable")[:_MOST_CIRCLES]
    sizes = np.rint(7 * np.sqrt(relative[circled].clip(0.1, 4))) * 2
    for size, is_flagged in sorted(set(zip(sizes, view.flagged[circled], strict=True))):
        at = circled[(sizes == size) & (view.flagged[circled] == is_flagged)]
        color = FLAGGED if is_flagged else PASSED
        canvas.marks(
            across.values[at], up.values[at], "o", size, color, markerfacecolor="none", markeredgewidth=0.8
        )
    highest = show(float(f"{view['score'][circled[0]]:.3g}"), Unit()) if relative.any() else ""
    how = f"Circles grow with the local outlier factor of the {len(circled)} highest-scoring rows"
    how += f", up to {highest}" * bool(highest) + ". Red ones are flagged."
    canvas.finish("Local outlier factors", how + unseen(view, names), off_scale(across, up))


def scatter_matrix(canvas: Canvas, view: View, names: Sequence[str]) -> None:
    """On a square canvas."""
    columns, flagged = [Column.of(view, name) for name in names], view.flagged
    shown = np.union1d(thinned(np.flatnonzero(~flagged), 700), thinned(np.flatnonzero(flagged), 300))
    left, bottom, gap, last = 62, 40, 7, len(columns) - 1
    width, height = (WIDTH - left - 6) / len(columns), (canvas.sketch.height - bottom - 34) / len(columns)
    for row, up in enumerate(columns):
        for place, across in enumerate(columns):
            panel = Panel()
            panel.axis("x", across.scale, most=3 * (row == last), named=False)
            panel.axis("y", up.scale, most=3 * (place == 0), named=False)
            below, beside = fitted(names[place], width - gap), fitted(names[row], height - gap)
            panel.axes["x"] = panel.axes["x"]._replace(name=below * (row == last), grid=False)
            panel.axes["y"] = panel.axes["y"]._replace(name=beside * (place == 0), grid=False)
            if row == place:
                edges, passed, odd = bins(across, 20)
                tops = up.scale.between(0.95 * (passed + odd) / max((passed + odd).max(), 1))
                panel.bars((edges[:-1], edges[1:]), (up.scale.between(np.zeros(1)), tops), facecolor=PASSED)
            else:
                panel.points(across.values[shown], up.values[shown], flagged[shown], shrink=0.7)
                panel.bounds("y", up.bounds, names=None)
            panel.bounds("x", across.bounds, names=None)
            panel.label_width = left - 24
            box = left + place * width, bottom + (last - row) * height, width - gap, height - gap
            canvas.sketch.plots.append(panel.plot(box, background="#f6f8fa"))
    how = "Each pair of columns, with histograms on the diagonal. Red marks are flagged rows."
    canvas.finish("Scatter matrix", how + unseen(view, names), off_scale(*columns))
