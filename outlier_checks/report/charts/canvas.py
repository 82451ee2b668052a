"""Draws dots, lines, shapes and bounds on matplotlib axes. For speed, each layer is one artist."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.ticker import NullLocator
from matplotlib.transforms import offset_copy

from outlier_checks.common.arrays import Floats, Ints, Mask
from outlier_checks.report.charts.axis import Scale, Ticks
from outlier_checks.report.charts.figure import (
    FONT_SIZE,
    HEIGHT,
    INK,
    MUTED,
    POINTS_PER_INCH,
    SMALL,
    WIDTH,
    Chart,
    text_width,
)
from outlier_checks.report.text import sentences, short, show

PASSED, PALE, FLAGGED, BOUND = "#6b8fbf", "#d5e1f0", "#d1302f", "#1c2430"
SERIES = ("#2f6db3", "#2a9d8f", "#c99700", "#8a5fbf", "#5c677d", "#7cb342", "#4fb3d9", "#8d6e63")
DASHED: dict[str, Any] = {"color": BOUND, "linewidth": 1.1, "linestyle": (0, (4, 2.5))}
_TOP, _BOTTOM, _RIGHT = 42, 40, 16.0
_NARROWEST = (WIDTH - 100) / 1.1  # the least length of an x axis, without its margins
_BACKING = {"facecolor": "white", "linewidth": 0, "alpha": 0.75, "pad": 1}

Side = Literal["x", "y"]


def fitted(text: str, width: float, size: float = FONT_SIZE) -> str:
    """The text, shortened to fit the width."""
    length = int(width / (0.6 * size))
    while text_width(shown := short(text, length), size) > width and length > 3:
        length -= 1
    return shown


class Panel:
    """One pair of axes. Set each up with `axis` or `labels`, draw, and then `place` it on the figure."""

    def __init__(self, chart: Chart, axes: Axes | None = None) -> None:
        self.chart, self.axes = chart, axes or chart.add_axes((0, 0, 1, 1))
        self.scales: dict[Side, Scale] = {}
        self.label_width, self.right_margin = 0.0, _RIGHT
        self.is_thinned = False
        self._last_name_end = -np.inf  # of the bound named last, so that the next does not overlap it

    def axis(self, side: Side, scale: Scale, most: int = 6) -> None:
        self.scales[side] = scale
        self.labels(side, tuple(scale.limits), scale.ticks(most), scale.name, scale.logarithmic)

    def labels(
        self,
        side: Side,
        limits: tuple[float, ...],
        ticks: Ticks | None,
        name: str = "",
        logarithmic: bool = False,
        grid: bool = True,
    ) -> None:
        places, labels, remark = ticks or Ticks(np.empty(0), [])
        axis, set_limits = getattr(self.axes, f"{side}axis"), getattr(self.axes, f"set_{side}lim")
        if logarithmic != (axis.get_scale() == "log"):
            set_limits(1, 10)
            getattr(self.axes, f"set_{side}scale")("log" if logarithmic else "linear")
            axis.set_minor_locator(NullLocator())
        axis.set_ticks(places, labels)
        set_limits(*limits)
        axis.grid(grid)
        remark = f" ({remark})" if remark and name else ""
        room = (WIDTH - 90 if side == "x" else HEIGHT - 50) - text_width(remark)
        axis.set_label_text(fitted(name, max(room, 60)) + remark)
        if side == "y":
            self.label_width = max(map(text_width, labels), default=0)

    def place(self, left: float, bottom: float, width: float, height: float) -> None:
        """In points. matplotlib's own layout would measure every label, which takes longer than drawing."""
        full_height = self.chart.get_figheight() * POINTS_PER_INCH
        self.axes.set_position((left / WIDTH, bottom / full_height, width / WIDTH, height / full_height))
        self.axes.xaxis.set_label_coords(0.5, -22 / height)
        self.axes.yaxis.set_label_coords(-(self.label_width + 8) / width, 0.5)

    def _add(self, artist: Artist, clipped: bool = False) -> None:
        artist.set_zorder(3)  # the same for all, so that later artists cover earlier ones
        artist.set_clip_on(clipped)
        self.axes.add_artist(artist)

    def _placed(self, x: Any, y: Any) -> tuple[Floats, Floats]:
        x, y = np.broadcast_arrays(np.asarray(x, float), np.asarray(y, float))
        across, up = self.scales.get("x"), self.scales.get("y")
        return across.place(x) if across else x, up.place(y) if up else y

    def line(self, x: Any, y: Any, clipped: bool = False, **style: Any) -> None:
        """NaN breaks it. Unless clipped, it runs along the margin where it is out of range."""
        x, y = (x, y) if clipped else self._placed(x, y)
        self._add(Line2D(x, y, solid_capstyle="butt", **style), clipped)

    def segments(self, x: tuple[Any, Any], y: tuple[Any, Any], **style: Any) -> None:
        ends = np.broadcast_arrays(*x, np.nan, *y, np.nan)
        self.line(np.stack(ends[:3], axis=-1).ravel(), np.stack(ends[3:], axis=-1).ravel(), **style)

    def shapes(self, outlines: Iterable[Floats], clipped: bool = False, **style: Any) -> None:
        """Polygons, as polygon × corner × (x, y)."""
        corners = np.array(list(outlines), float)
        if corners.size:
            if not clipped:
                corners = np.stack(self._placed(corners[..., 0], corners[..., 1]), axis=-1)
            path = Path.make_compound_path_from_polys(corners)
            self._add(PathPatch(path, **{"linewidth": 0, **style}), clipped)

    def bars(self, x: tuple[Any, Any], y: tuple[Any, Any], **style: Any) -> None:
        left, right, bottom, top = np.broadcast_arrays(*map(np.atleast_1d, (*x, *y)))
        self.shapes(np.array([[left, left, right, right], [bottom, top, top, bottom]]).T, **style)

    def marks(self, x: Any, y: Any, marker: str, size: float, color: str, **style: Any) -> None:
        x, y = self._placed(x, y)
        if x.size:
            style = {"marker": marker, "markersize": size, "color": color, "markeredgewidth": 0, **style}
            self._add(Line2D(x.ravel(), y.ravel(), linestyle="none", **style))

    def dots(self, x: Any, y: Any, color: str, size: float) -> None:
        """A value out of range is an arrowhead in the margin."""
        x, y = np.broadcast_arrays(x, y)
        rest = ~np.isnan(x) & ~np.isnan(y)
        arrows = []
        for side, values, markers in (("x", x, "<>"), ("y", y, "v^")):
            if scale := self.scales.get(side):  # type: ignore[call-overload]
                beyond = scale.beyond(values)
                arrows += [(markers[0], rest & (beyond < 0)), (markers[1], rest & (beyond > 0))]
                rest &= beyond == 0
        self.marks(x[rest], y[rest], "o", size, color)
        for marker, at in arrows:
            self.marks(x[at], y[at], marker, max(size + 2, 5.5), color)

    def points(self, x: Any, y: Any, flagged: Mask, most: int = 2_500, shrink: float = 1) -> None:
        """Up to `most` rows that passed, and every flagged row on top of them."""
        x, y = np.broadcast_arrays(x, y)
        passed = thinned(np.flatnonzero(~flagged), most, x, y)
        self.is_thinned |= len(passed) < int((~flagged).sum())
        self.dots(x[passed], y[passed], PASSED, shrink * (4.5 if len(passed) < 300 else 2.4))
        self.dots(x[flagged], y[flagged], FLAGGED, shrink * (5.5 if flagged.sum() < 100 else 3.6))

    def label(self, x: float, y: float, text: str, shift: tuple[float, float], **style: Any) -> None:
        """Text at a point of the data, shifted by so many points."""
        shifted = offset_copy(self.axes.transData, self.chart, *shift, units="points")
        self._add(Text(x, y, text, transform=shifted, **{"fontsize": SMALL, "color": INK, **style}))

    def bounds(
        self, side: Side, bounds: tuple[float, float] | None, names: Sequence[str] | None = ("lower", "upper")
    ) -> None:
        """Dashed lines across this axis, with their values. One out of range is only named, at the edge."""
        scale, self._last_name_end = self.scales[side], -np.inf
        across = self.axes.get_ylim() if side == "x" else self.axes.get_xlim()
        for is_upper, bound in enumerate(bounds or ()):
            if not np.isfinite(bound):
                continue
            beyond, at = int(scale.beyond(np.array(bound))), float(scale.place(np.array(bound)))
            if not beyond:
                self._add(Line2D(*(([at, at], across) if side == "x" else (across, [at, at])), **DASHED))
            if not names:
                continue
            value = show(bound, scale.unit, "upper" if is_upper else "lower")
            if side == "x":
                text = {-1: "← {}", 0: "{}", 1: "{} →"}[beyond].format(f"{names[is_upper]} {value}")
                self._name_vertical(scale, at, across[1], text, bool(is_upper))
            else:
                lines = [names[is_upper] + {-1: " ↓", 0: "", 1: " ↑"}[beyond], *value.split(" ", 1)]
                self._name_horizontal(scale, across[1], at, [fitted(line, 80, SMALL) for line in lines])

    def _name_horizontal(self, scale: Scale, right: float, y: float, lines: list[str]) -> None:
        """Names a horizontal line in the right margin, above a name that it would overlap."""
        height, middle = 12 * len(lines), _share(scale, y) * (HEIGHT - _TOP - _BOTTOM) / 1.1
        bottom = max(middle - height / 2, self._last_name_end)
        self._last_name_end = bottom + height + 2
        for index, line in enumerate(reversed(lines)):
            self.label(right, y, line, (4, bottom - middle + 12 * index + 2))
        self.right_margin = max(self.right_margin, *(text_width(line, SMALL) + 8 for line in lines))

    def _name_vertical(self, scale: Scale, x: float, top: float, text: str, is_upper: bool) -> None:
        """Names a vertical line on its outer side if there is room, below a name that it would overlap."""
        share = _share(scale, x)
        before, after = (0.05 + share) * _NARROWEST, (1.05 - share) * _NARROWEST
        width = text_width(text, SMALL) + 4
        rightward = after > width if is_upper else before < width
        start = before if rightward else before - width
        drop = 13 if is_upper and start < self._last_name_end else 0
        self._last_name_end = -np.inf if is_upper else start + width
        style = {"ha": "left" if rightward else "right", "bbox": _BACKING}
        self.label(x, top, text, (4 if rightward else -4, -9 - drop), **style)


def _share(scale: Scale, value: float) -> float:
    return float(scale.forward(np.array(value)) - scale.low) / (scale.high - scale.low)


def thinned(rows: Ints, most: int, *axes: Floats) -> Ints:
    """About `most` of the rows at random, and those at the ends of each axis."""
    if len(rows) <= most:
        return rows
    keep = np.random.default_rng(0).random(len(rows)) < most / len(rows)
    for values in axes:
        ends = np.argpartition(values[rows], (40, -40))
        keep[ends[:40]] = keep[ends[-40:]] = True
    return rows[keep]


def jitter(rows: int) -> Floats:
    """From -1 to 1, to spread marks that would hide each other."""
    return np.random.default_rng(0).uniform(-1, 1, rows)


class Canvas(Panel):
    """A whole chart: a panel with a title and a caption. Make it within `chart_style`."""

    def __init__(self, reuse: Chart | None = None, height: float = HEIGHT) -> None:
        """`reuse` is an earlier chart of this height to draw over, which is twice as quick as new axes."""
        chart = reuse or Chart((WIDTH / POINTS_PER_INCH, height / POINTS_PER_INCH), POINTS_PER_INCH)
        super().__init__(chart, reuse.axes[0] if reuse else None)
        self.height = height
        for artist in [*chart.texts, *self.axes.lines, *self.axes.patches, *self.axes.texts]:
            artist.remove()

    def legend(self, entries: Sequence[tuple[str, str]]) -> None:
        """Coloured names in a line under the title, in place of a note."""
        left = 6.0
        for text, color in entries:
            text = fitted(text, (WIDTH - 12) / len(entries) - 8, SMALL)
            self._heading(left, 31, text, fontsize=SMALL, color=color)
            left += text_width(text, SMALL) + 8

    def finish(self, title: str, *caption: str, note: str = "") -> None:
        """The note goes under the title, or into the caption where it does not fit."""
        chart = self.chart
        if self.is_thinned:
            caption += ("Not every row that passed is drawn.",)
        if note and (chart.texts or text_width(note, SMALL) > WIDTH):
            caption += (f"{short(note, 400)}.",)
            note = "" if chart.texts else "Arrowheads are values off the scale"
        chart.title, chart.caption = fitted(title, WIDTH - 30, FONT_SIZE + 1), sentences(*caption)
        self._heading(6, 15, chart.title, fontsize=FONT_SIZE + 1, weight="bold")
        self._heading(6, 31, short(note), fontsize=SMALL, color=MUTED)
        if len(chart.axes) == 1:
            left = max(self.label_width + (26 if self.axes.get_ylabel() else 12), 20)
            self.place(left, _BOTTOM, WIDTH - left - self.right_margin, self.height - _TOP - _BOTTOM)

    def _heading(self, left: float, top: float, text: str, **style: Any) -> None:
        self.chart.text(left / WIDTH, 1 - top / self.height, text, **style)
