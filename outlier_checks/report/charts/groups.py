"""A column's values by group, each against its own bounds."""

from dataclasses import replace

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats
from outlier_checks.report.charts.axis import ChartColumn, Ticks, off_scale
from outlier_checks.report.charts.canvas import BOUND, PALE, SERIES, Canvas, fitted, jitter
from outlier_checks.report.charts.distribution import flagged_caption
from outlier_checks.report.rule_view import RuleView
from outlier_checks.report.text import listed, sentences

_MAX_LANES, _MAX_STEPS, _MAX_SERIES, _MAX_BANDS = 11, 60, 7, 170


def groups(canvas: Canvas, view: RuleView, name: str) -> None:
    column, table = ChartColumn.of(view, name, every_bound=True), view.groups(name)
    keys = sorted(view.keys.columns, key=lambda key: -table[key].n_unique())
    steps = _numbers(table[keys[0]].unique()) if table[keys[0]].n_unique() <= _MAX_STEPS else None
    few_series = len(keys) == 1 or (len(keys) == 2 and table[keys[1]].n_unique() <= _MAX_SERIES)
    if steps and few_series and _MAX_LANES < table.height <= _MAX_BANDS:
        _along_steps(canvas, view, column, table, keys, steps)
    else:
        _in_lanes(canvas, view, column, table)


def _numbers(keys: pl.Series) -> list[str] | None:
    """The keys in order, where they are numbers such as hours."""
    numbers = keys.cast(pl.Float64, strict=False)
    are_numbers = numbers.null_count() <= 1 and numbers.count() > 1
    return keys.gather(numbers.arg_sort(nulls_last=True)).to_list() if are_numbers else None


def _bounds(table: pl.DataFrame) -> tuple[Floats, Floats]:
    """An open side runs to the edge. A group with no bounds has a band of no width."""
    lower, upper = table["lower"].to_numpy(), table["upper"].to_numpy()
    bounded = ~(np.isnan(lower) & np.isnan(upper))
    open_top = np.where(bounded, np.inf, -np.inf)
    return np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), open_top, upper)


def _caption(view: RuleView, column: ChartColumn, band: str) -> str:
    bounds = "typical bounds" if view.rule.window else "bounds"
    bands = f"Each {band} spans a group's {bounds}." if view.rule.method.has_bounds else ""
    return sentences(bands, flagged_caption(view, column))


def _in_lanes(canvas: Canvas, view: RuleView, column: ChartColumn, table: pl.DataFrame) -> None:
    """One horizontal lane for each group."""
    worst = np.sort(view["severity"][column.flagged])[-_MAX_LANES + 1 :].min(initial=np.inf)
    has_worst = (pl.col("severity") >= worst).fill_null(False)
    shown = table.sort(has_worst, descending=True, maintain_order=True).head(_MAX_LANES)
    if table.height <= _MAX_LANES:
        shown = shown.sort(
            each for key in view.keys.columns for each in (pl.col(key).cast(pl.Float64, strict=False), key)
        )
    lanes = np.arange(shown.height, dtype=float)
    keys = view.keys.columns
    lane = view.keys.join(shown.select(*keys, lane=lanes), on=keys, how="left", maintain_order="left")
    labels = [fitted(", ".join(each), 130) for each in shown.select(keys).iter_rows()]
    canvas.axis("x", column.scale, most=5)
    canvas.labels("y", (shown.height - 0.4, -0.6), Ticks(lanes, labels), grid=False)
    if view.rule.method.has_bounds:
        canvas.bars(_bounds(shown), (lanes - 0.36, lanes + 0.36), facecolor=PALE)
    heights = lane["lane"].to_numpy() + 0.24 * jitter(lane.height)
    here = ~np.isnan(heights)
    canvas.points(column.values[here], heights[here], column.flagged[here], most=1_500)
    medians = shown["median"].to_numpy()
    canvas.segments((medians, medians), (lanes - 0.36, lanes + 0.36), color=BOUND, linewidth=1.3)
    only_some = f"Only {shown.height} groups are shown: those with the worst rows, then the most flagged."
    canvas.finish(
        f"{column.scale.name} by {listed(view.rule.by)}",
        only_some if table.height > shown.height else "",
        "Black strokes are medians of the rows that passed.",
        _caption(view, column, "band"),
        view.not_drawn(column.flagged & ~here, "in other groups"),
        note=off_scale(replace(column, values=np.where(here, column.values, np.nan))),
    )


def _along_steps(
    canvas: Canvas,
    view: RuleView,
    column: ChartColumn,
    table: pl.DataFrame,
    keys: list[str],
    steps: list[str],
) -> None:
    """Numbered groups along the x axis, such as hours, with a line for each value of a second key."""
    names = [view.rule.by[view.keys.columns.index(key)] for key in keys]
    series = table[keys[-1]].unique().sort() if len(keys) > 1 else pl.Series([""])
    order = _numbers(series) or series.to_list()
    width = 0.8 / len(order)

    def position(frame: pl.DataFrame, key: str, among: list[str]) -> Floats:
        return frame[key].replace_strict(among, range(len(among))).to_numpy().astype(float)

    def placed(frame: pl.DataFrame) -> tuple[Floats, Floats]:
        line = position(frame, keys[1], order) if len(keys) > 1 else np.zeros(frame.height)
        return position(frame, keys[0], steps) + width * (line + 0.5) - 0.4, line

    every = -(-len(steps) * (max(map(len, steps)) + 2) // 48)
    marks = Ticks(np.arange(0.0, len(steps), every), [fitted(step, 90) for step in steps[::every]])
    canvas.labels("x", (-0.7, len(steps) - 0.3), marks, names[0], grid=False)
    canvas.axis("y", column.scale)
    (x, line), (lower, upper), medians = placed(table), _bounds(table), table["median"].to_numpy()
    members = [np.flatnonzero(line == index) for index in range(len(order))]
    for at, color in zip(members, SERIES if view.rule.method.has_bounds else (), strict=False):
        canvas.bars(
            (x[at] - 0.45 * width, x[at] + 0.45 * width), (lower[at], upper[at]), facecolor=color, alpha=0.22
        )
    for at, color in zip(members, SERIES, strict=False):
        at = at[np.argsort(x[at])]
        canvas.line(x[at], medians[at], color=color, linewidth=1.6)
    marked = column.flagged | ~column.in_range
    canvas.points(placed(view.keys.filter(marked))[0], column.values[marked], column.flagged[marked])
    if len(keys) > 1:
        entries = [(f"● {key}", color) for key, color in zip(order, SERIES, strict=False)]
        canvas.legend([(f"{names[1]}:", BOUND), *entries])
    how = "Lines join the medians of the rows that passed.", _caption(view, column, "bar")
    canvas.finish(f"{column.scale.name} by {listed(names)}", *how, note=off_scale(column))
