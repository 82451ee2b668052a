"""Sketches a chart of any kind, for the report and for `result.plot` alike."""

from collections.abc import Callable, Sequence

import numpy as np

from outlier_checks.report.charts import distribution, fitted_shapes, groups, heatmap, joint, sequence
from outlier_checks.report.charts.canvas import Canvas
from outlier_checks.report.charts.spec import HEIGHT, WIDTH, Sketch
from outlier_checks.report.data import ReportData
from outlier_checks.report.view import View

_OF_A_COLUMN: dict[str, Callable[[Canvas, View, str], None]] = {
    "box": distribution.box,
    "histogram": distribution.histogram,
    "density": distribution.density,
    "violin": distribution.violin,
    "qq": distribution.qq,
    "time": sequence.time,
    "groups": groups.groups,
}
_OF_COLUMNS: dict[str, Callable[[Canvas, View, Sequence[str]], None]] = {
    "scatter": joint.scatter,
    "scatter_matrix": joint.scatter_matrix,
    "scores": joint.scores,
    "lof": joint.lof,
    "bagplot": fitted_shapes.bagplot,
    "kmeans": fitted_shapes.kmeans,
}
_OF_ONE_MODEL = ("bagplot", "kmeans")


def sketch_of(view: View, kind: str, columns: Sequence[str] = (), group: str | None = None) -> Sketch:
    """By default of the columns, and the group, that tell most."""
    canvas = Canvas(WIDTH if kind == "scatter_matrix" else HEIGHT)
    if kind in _OF_ONE_MODEL:
        view = view.of_model(group)
    with np.errstate(all="ignore"):
        if not len(view.rows):
            canvas.labels("x", (0, 1), None)
            canvas.labels("y", (0, 1), None)
            canvas.label(0.5, 0.5, "No rows were checked", (0, 0), ha="center")
            canvas.finish(view.rule.name, "")
        elif kind == "heatmap":
            heatmap.heatmap(canvas, view.evidence.positions, view.rule.name, list(columns or view.columns))
        elif kind == "window":
            sequence.window(canvas, view)
        elif kind in _OF_A_COLUMN:
            _OF_A_COLUMN[kind](canvas, view, (columns or view.columns)[0])
        elif kind == "scatter_matrix":
            most_flagged = sorted(view.columns[: joint.MOST_IN_MATRIX], key=view.rule.columns.index)
            joint.scatter_matrix(canvas, view, columns or most_flagged)
        else:
            _OF_COLUMNS[kind](canvas, view, columns or joint.telling_pair(view))
    if view.is_sampled and kind not in ("heatmap", "window") and len(view.rows):
        canvas.sketch.caption += f" Drawn from {len(view.rows):,} sampled rows, the worst included."
    return canvas.sketch


def overview_of(evidence: ReportData) -> Sketch:
    canvas = Canvas()
    heatmap.heatmap(canvas, evidence.positions, None, list(evidence.positions.by_column(None)))
    return canvas.sketch
