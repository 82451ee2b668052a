"""Where the flagged rows are: in which columns, and in which part of the batch."""

import numpy as np

from outlier_checks.engine.prepare.units import Unit
from outlier_checks.report.charts.canvas import Canvas, fitted
from outlier_checks.report.charts.ticks import Ticks, ticks
from outlier_checks.report.positions import Positions
from outlier_checks.report.text import share

_MOST_COLUMNS = 11
_SHADES = ("#f9cfc7", "#f3a094", "#e6695f", "#cf2e2e", "#8a1519")


def heatmap(canvas: Canvas, positions: Positions, rule: str | None, columns: list[str]) -> None:
    """Of one rule, or with None of them all. `columns` has the most flagged first."""
    names, totals = columns[:_MOST_COLUMNS], positions.by_column(rule)
    lanes = np.arange(len(names), dtype=float)
    labels = [f"{fitted(name, 95)} ({totals.get(name, 0):,})" for name in names]
    canvas.labels(
        "x", (0, positions.end), ticks(0, positions.end, Unit(), False, 4, whole=True), "row", grid=False
    )
    canvas.labels("y", (len(names) - 0.4, -0.6), Ticks(lanes, labels), grid=False)
    canvas.bars((0, positions.end), (lanes - 0.44, lanes + 0.44), facecolor="#f1f3f6")
    counts = positions.of(rule).sort("column", "stretch")
    counts = counts.filter(counts["column"].is_in(names))
    note = "No row was flagged"
    if counts.height:
        lane = counts["column"].replace_strict(names, lanes).to_numpy()
        starts = counts["stretch"].to_numpy() * positions.width
        ends = np.minimum(starts + positions.width, positions.end)
        shares = counts["rows"].to_numpy() / np.maximum(ends - starts, positions.width / 2)
        shades = np.ceil(len(_SHADES) * np.sqrt(shares / shares.max())).clip(1, len(_SHADES)) - 1
        for shade, color in enumerate(_SHADES):
            at = shades == shade
            canvas.bars((starts[at], ends[at]), (lane[at] - 0.44, lane[at] + 0.44), facecolor=color)
        note = f"Darkest: {share(shares.max(), 1)} of the rows in a cell" if positions.width > 1 else ""
    how = (
        "Each cell is a row"
        if positions.width == 1
        else f"Each cell covers {positions.width:,} consecutive rows"
    )
    how += "; darker is more flagged." if positions.width > 1 else "; red ones were flagged."
    if len(columns) > len(names):
        how += f" Only the {len(names)} most flagged of {len(columns):,} columns are shown."
    canvas.finish("Flagged rows by column", how, note)
