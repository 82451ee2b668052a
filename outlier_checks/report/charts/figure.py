"""The charts' style, and their small inline SVG, whose text the browser draws in its own fonts."""

import io
import re
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.path import Path
from matplotlib.transforms import IdentityTransform

WIDTH, HEIGHT = 440, 260  # all sizes are in points
POINTS_PER_INCH = 72
FONT_SIZE, SMALL = 11.5, 10.5
INK, MUTED, GRID = "#1c2430", "#556070", "#e6e9ee"

_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": FONT_SIZE,
    "text.color": INK,
    "grid.color": GRID,
    "axes.axisbelow": True,
    "axes.edgecolor": "#aab2bd",
    "axes.facecolor": "none",
    "axes.labelcolor": MUTED,
    "axes.titley": 1.0,  # else matplotlib measures every label to place a title
    **dict.fromkeys(["axes.spines.top", "axes.spines.right", "axes.spines.left"], False),
    **dict.fromkeys(["xtick.bottom", "ytick.left"], False),
    **dict.fromkeys(["xtick.labelcolor", "ytick.labelcolor"], MUTED),
    **dict.fromkeys(["xtick.major.size", "ytick.major.size"], 1),
}
_STYLED = ("axes.", "figure.", "font.", "grid.", "lines.", "markers.", "patch.", "path.", "svg.", "text.")
_CJK_FONTS = ("Noto Sans CJK KR", "Noto Sans CJK JP", "Malgun Gothic", "Microsoft YaHei", "Arial Unicode MS")
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
_PAGE_WIDE_STYLE = re.compile(r"<defs>\s*<style.*?</defs>", re.DOTALL)
_PATH, _SPARE_DIGITS = re.compile(r'<path d="[^"]*'), re.compile(r"(?<=\.\d)\d+")
_settings_lock = threading.RLock()  # rcParams are global


def text_width(text: str, size: float = FONT_SIZE) -> float:
    """An estimate in points, since the browser chooses the font."""
    wide = 0 if text.isascii() else sum(unicodedata.east_asian_width(each) in "WF" for each in text)
    return size * (0.6 * (len(text) - wide) + wide)


@contextmanager
def chart_style(for_any_format: bool = False) -> Iterator[None]:
    """Applies our style in place of the user's rcParams, and restores those afterwards."""
    current, defaults = matplotlib.rcParams, matplotlib.rcParamsDefault
    with _settings_lock:
        names = (name for name in defaults if name.startswith((*_STYLED, "xtick.", "ytick.")))
        style: dict[Any, Any] = {name: defaults[name] for name in names if current[name] != defaults[name]}
        style |= _STYLE
        if for_any_format:  # a PNG has no browser to find the glyphs
            installed = {font.name for font in fontManager.ttflist}
            style["font.family"] = [
                "DejaVu Sans",
                *(name for name in _CJK_FONTS if name in installed),
                "sans-serif",
            ]
        with matplotlib.rc_context(style):
            yield


class _Renderer(RendererSVG):
    """Writes no ids but those of clip paths, and loads no glyphs."""

    def open_group(self, s: str, gid: str | None = None) -> None:
        pass

    def close_group(self, s: str) -> None:
        pass

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> tuple[float, float, float]:
        size = prop.get_size_in_points()
        return text_width(s, size), size, 0.22 * size

    def draw_markers(
        self, gc: Any, marker_path: Any, marker_trans: Any, path: Any, trans: Any, rgbFace: Any = None
    ) -> None:
        diameter = 2 * marker_trans.get_matrix()[0, 0]
        is_dot = marker_path is Path.unit_circle() and not gc.get_linewidth() and rgbFace is not None
        points = trans.transform(path.vertices)
        points = points[np.isfinite(points).all(axis=1)]
        cells = np.rint(points / (diameter / 2 if is_dot else 3)) @ [1, 1e5]
        points = points[np.unique(cells, return_index=True)[1]].round(1)  # without those that others cover
        if not is_dot:
            marks = Path(points), IdentityTransform()
            RendererBase.draw_markers(self, gc, marker_path, marker_trans, *marks, rgbFace)
            return
        # Dots are one path of empty strokes with round ends: a tenth of the time and size of an element each.
        strokes = Path(points.repeat(2, axis=0), np.tile([Path.MOVETO, Path.LINETO], len(points)))
        strokes.should_simplify = False
        gc.set_foreground(rgbFace)
        gc.set_linewidth(diameter)
        gc.set_capstyle("round")
        if len(points):
            self.draw_path(gc, strokes, IdentityTransform())


class Chart(Figure):
    """A matplotlib Figure with a title and a caption. It shows in a notebook without a backend."""

    title = ""
    caption = ""  # how to read it

    def to_svg(self) -> str:
        with chart_style():
            return render_svg(self, None)

    def _repr_svg_(self) -> str:
        return self.to_svg()


def render_svg(chart: Chart, name: str | None) -> str:
    """Call it within `chart_style`. Charts of different names share no id; with no name, ids are random."""
    matplotlib.rcParams["svg.hashsalt"] = name
    text, dpi = io.StringIO(), chart.dpi
    chart.dpi = POINTS_PER_INCH
    try:
        renderer = _Renderer(*chart.bbox.size, text, metadata={**_NO_METADATA, "Title": chart.title})
        chart.draw(renderer)
        renderer.finalize()
    finally:
        chart.dpi = dpi
    svg = text.getvalue()
    svg = _PAGE_WIDE_STYLE.sub("", svg[svg.index("<svg ") + 4 :], count=1)
    svg = _PATH.sub(lambda path: _SPARE_DIGITS.sub("", path[0]).replace(" \n", ""), svg)
    return f'<svg role="img" stroke-linejoin="round"{svg.rstrip()}'
