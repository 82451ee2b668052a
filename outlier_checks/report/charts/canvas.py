"""Lays out the layers of a chart's sketch: dots, lines, shapes and their labels."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from outlier_checks.common.arrays import Floats, Mask
from outlier_checks.report.charts.scale import Scale
from outlier_checks.report.charts.spec import (
    FONT_SIZE,
    HEIGHT,
    INK,
    MUTED,
    SMALL,
    WIDTH,
    Axis,
    Box,
    Label,
    Line,
    Plot,
    Shapes,
    Sketch,
    text_width,
)
from outlier_checks.report.charts.ticks import Ticks, ticks
from outlier_checks.report.text import short, show

PASSED, PALE, FLAGGED, BOUND = "#6b8fbf", "#d5e1f0", "#d1302f", "#1c2430"
SERIES = ("#2f6db3", "#2a9d8f", "#c99700", "#8a5fbf", "#5c677d", "#7cb342", "#4fb3d9", "#8d6e63")
DASHED: dict[str, Any] = {"color": BOUND, "linewidth": 1.1, "linestyle": (0, (4, 2.5))}
_TOP, _BOTTOM, _RIGHT = 42, 40, 16.0
_MOST_ARROWS = 24
_NARROWEST = (WIDTH - 100) / 1.1  # the range of a scale, in points
_BACKING = {"facecolor": "white", "linewidth": 0, "alpha": 0.75, "pad": 1}

Side = Literal["x", "y"]


def fitted(text: str, width: float, size: float = FONT_SIZE) -> str:
    length = int(width / (0.6 * size))
    while text_width(shown := short(text, length), size) > width and length > 3:
        length -= 1
    return shown


class Panel:
    """One pair of axes. `axis` or `labels` sets each of them, and `plot` gives the outcome."""

    def __init__(self) -> None:
        self.axes: dict[Side, Axis] = {}
        self.scales: dict[Side, Scale] = {}
        self.label_width, self.right_margin = 0.0, _RIGHT
        self.is_thinned = False
        self._layers: list[Line | Shapes | Label] = []
        self._named_up_to = -np.inf

    def axis(self, side: Side, scale: Scale, most: int = 6, named: bool = True) -> None:
        self.scales[side] = scale
        low, high = scale.limits
        marks = ticks(low, high, scale.unit, scale.logarithmic, most, scale.whole) if most else None
        self.labels(side, (low, high), marks, scale.name * named, scale.logarithmic)

    def labels(
        self,
        side: Side,
        limits: tuple[float, float],
        marks: Ticks | None,
        name: str = "",
        logarithmic: bool = False,
        grid: bool = True,
    ) -> None:
        marks = marks or Ticks(np.empty(0), [])
        remark = f" ({marks.remark})" if marks.remark and name else ""
        room = (WIDTH - 90 if side == "x" else HEIGHT - 50) - text_width(remark)
        name = fitted(name, max(room, 60)) + remark
        self.axes[side] = Axis(limits, marks.places.tolist(), marks.labels, name, logarithmic, grid)
        if side == "y":
            self.label_width = max(map(text_width, marks.labels), default=0)

    def plot(self, box: Box, background: str = "none") -> Plot:
        return Plot(box, self.axes["x"], self.axes["y"], self.label_width, self._layers, background)

    def _placed(self, x: Any, y: Any) -> tuple[Floats, Floats]:
        x, y = np.broadcast_arrays(np.asarray(x, float), np.asarray(y, float))
        across, up = self.scales.get("x"), self.scales.get("y")
        return across.place(x) if across else x, up.place(y) if up else y

    def line(self, x: Any, y: Any, clipped: bool = False, **style: Any) -> None:
        """NaN breaks it. Unless clipped, it runs along the margin where it is out of range."""
        x, y = (x, y) if clipped else self._placed(x, y)
        self._layers.append(Line(x, y, {"solid_capstyle": "butt", **style}, clipped))

    def segments(self, x: tuple[Any, Any], y: tuple[Any, Any], **style: Any) -> None:
        ends = np.broadcast_arrays(*x, np.nan, *y, np.nan)
        self.line(np.stack(ends[:3], axis=-1).ravel(), np.stack(ends[3:], axis=-1).ravel(), **style)

    def shapes(self, outlines: Iterable[Floats], clipped: bool = False, **style: Any) -> None:
        """Polygons, as polygon × corner × (x, y)."""
        corners = np.array(list(outlines), float)
        if corners.size:
            if not clipped:
                corners = np.stack(self._placed(corners[..., 0], corners[..., 1]), axis=-1)
            self._layers.append(Shapes(corners, {"linewidth": 0, **style}, clipped))

    def bars(self, x: tuple[Any, Any], y: tuple[Any, Any], **style: Any) -> None:
        left, right, bottom, top = np.broadcast_arrays(*map(np.atleast_1d, (*x, *y)))
        self.shapes(np.array([[left, left, right, right], [bottom, top, top, bottom]]).T, **style)

    def marks(self, x: Any, y: Any, marker: str, size: float, color: str, **style: Any) -> None:
        x, y = self._placed(x, y)
        if x.size:
            look = {"marker": marker, "markersize": size, "color": color, "markeredgewidth": 0}
            self._layers.append(Line(x.ravel(), y.ravel(), {"linestyle": "none", **look, **style}))

    def dots(self, x: Any, y: Any, color: str, size: float) -> None:
        """A value out of range is an arrowhead in the margin."""
        x, y = np.broadcast_arrays(x, y)
        rest = ~np.isnan(x) & ~np.isnan(y)
        arrows = []
        for side, values, others, markers in (("x", x, y, "<>"), ("y", y, x, "v^")):
            if scale := self.scales.get(side):  # type: ignore[call-overload]
                beyond = scale.beyond(values)
                for marker, here in zip(markers, (rest & (beyond < 0), rest & (beyond > 0)), strict=True):
                    at = np.flatnonzero(here)[np.unique(others[here], return_index=True)[1]]
                    arrows.append((marker, at[:: len(at) // _MOST_ARROWS + 1]))
                rest &= beyond == 0
        self.marks(x[rest], y[rest], "o", size, color)
        for marker, at in arrows:
            self.marks(x[at], y[at], marker, max(size + 2, 5.5), color)

    def points(self, x: Any, y: Any, flagged: Mask, most: int = 2_500, shrink: float = 1) -> None:
        """Rows that passed, then flagged ones on top."""
        x, y = np.broadcast_arrays(x, y)
        passed = thinned(np.flatnonzero(~flagged), most, x, y)
        self.is_thinned = len(passed) + flagged.sum() < len(flagged)
        self.dots(x[passed], y[passed], PASSED, shrink * (4.5 if len(passed) < 300 else 2.4))
        self.dots(x[flagged], y[flagged], FLAGGED, shrink * (5.5 if flagged.sum() < 100 else 3.6))

    def label(self, x: float, y: float, text: str, shift: tuple[float, float], **style: Any) -> None:
        self._layers.append(Label(x, y, text, shift, {"fontsize": SMALL, "color": INK, **style}))

    def bounds(
        self, side: Side, bounds: tuple[float, float] | None, names: Sequence[str] | None = ("lower", "upper")
    ) -> None:
        """Dashed lines across this axis, with their values. One out of range is only named, at the edge."""
        scale, self._named_up_to = self.scales[side], -np.inf
        across = self.axes["y" if side == "x" else "x"].limits
        for is_upper, bound in enumerate(bounds or ()):
            if not np.isfinite(bound):
                continue
            beyond, at = int(scale.beyond(np.array(bound))), float(scale.place(np.array(bound)))
            if not beyond:
                self._layers.append(
                    Line([at, at], across, DASHED) if side == "x" else Line(across, [at, at], DASHED)
                )
            if not names:
                continue
            value = show(bound, scale.unit, "upper" if is_upper else "lower")
            if side == "x":
                text = ("{}", "{} →", "← {}")[beyond].format(f"{names[is_upper]} {value}")
                self._name_upright(scale, at, across[1], text, bool(is_upper))
            else:
                lines = [names[is_upper] + ("", " ↑", " ↓")[beyond], *value.split(" ", 1)]
                self._name_level(scale, across[1], at, [fitted(line, 80, SMALL) for line in lines])

    def _name_level(self, scale: Scale, right: float, y: float, lines: list[str]) -> None:
        """In the margin, where it hides no row, and above the other name where they would meet."""
        height, middle = 12 * len(lines), _share(scale, y) * (HEIGHT - _TOP - _BOTTOM) / 1.1
        bottom = max(middle - height / 2, self._named_up_to)
        self._named_up_to = bottom + height + 2
        for index, line in enumerate(reversed(lines)):
            self.label(right, y, line, (4, bottom - middle + 12 * index + 2))
        self.right_margin = max(self.right_margin, *(text_width(line, SMALL) + 8 for line in lines))

    def _name_upright(self, scale: Scale, x: float, top: float, text: str, is_upper: bool) -> None:
        """Outside its line where there is room, and under the other name where they might meet."""
        share = _share(scale, x)
        before, after, width = (
            (0.05 + share) * _NARROWEST,
            (1.05 - share) * _NARROWEST,
            text_width(text, SMALL) + 4,
        )
        rightward = after > width if is_upper else before < width
        start = before if rightward else before - width
        drop = 13 * (is_upper and start < self._named_up_to)
        self._named_up_to = -np.inf if is_upper else start + width
        style = {"ha": "left" if rightward else "right", "bbox": _BACKING}
        self.label(x, top, text, (4 if rightward else -4, -9 - drop), **style)


def _share(scale: Scale, value: float) -> float:
    return float(scale.forward(np.array(value)) - scale.low) / (scale.high - scale.low)


def thinned(rows: Any, most: int, *axes: Floats) -> Any:
    """So many of the rows, spread evenly, and those at the ends of each axis."""
    if len(rows) <= most:
        return rows
    keep = np.random.default_rng(0).random(len(rows)) < most / len(rows)
    for values in axes:
        ends = np.argpartition(values[rows], (40, -40))
        keep[ends[:40]] = keep[ends[-40:]] = True
    return rows[keep]


class Canvas(Panel):
    """A chart. Unless its sketch is given other plots, it has this one panel."""

    def __init__(self, height: float = HEIGHT) -> None:
        super().__init__()
        self.sketch = Sketch(height)

    def key(self, entries: Sequence[tuple[str, str]]) -> None:
        """Coloured names in a line under the title."""
        left = 6.0
        for text, color in entries:
            text = fitted(text, (WIDTH - 12) / len(entries) - 8, SMALL)
            self.sketch.under_title.append((left, text, color))
            left += text_width(text, SMALL) + 8

    def finish(self, title: str, caption: str, note: str = "") -> None:
        sketch = self.sketch
        sketch.title, sketch.caption = fitted(title, WIDTH - 30, FONT_SIZE + 1), caption
        if self.is_thinned:
            sketch.caption += " Not every row that passed is drawn."
        if text_width(note, SMALL) > WIDTH:
            sketch.caption += f" {short(note, 400)}."
            note = "Arrowheads are values off the scale"
        sketch.under_title.append((6, short(note), MUTED))
        if not sketch.plots:
            left = max(self.label_width + (26 if self.axes["y"].name else 12), 20)
            box = left, _BOTTOM, WIDTH - left - self.right_margin, sketch.height - _TOP - _BOTTOM
            sketch.plots.append(self.plot(box))
