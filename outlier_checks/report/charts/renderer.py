"""Paints sketches with matplotlib. Each layer of dots, lines or shapes is a single artist."""

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.ticker import NullLocator
from matplotlib.transforms import offset_copy

from outlier_checks.report.charts.spec import FONT_SIZE, SMALL, WIDTH, Axis, Label, Line, Plot, Shapes, Sketch
from outlier_checks.report.charts.svg import POINTS_PER_INCH, Chart, chart_style, render_svg


class Easel:
    """Making axes takes longer than drawing them, so all the charts of a report share one figure."""

    def __init__(self) -> None:
        with chart_style():
            self._chart = Chart(dpi=POINTS_PER_INCH)
        self._painted: list[Artist] = []

    def svg(self, sketch: Sketch, name: str) -> str:
        """A `Painter`."""
        with chart_style():
            return render_svg(self.paint(sketch), name)

    def paint(self, sketch: Sketch) -> Chart:
        """Within `chart_style`. It takes the place of the chart before."""
        chart, height = self._chart, sketch.height
        while self._painted:
            self._painted.pop().remove()
        for spare in chart.axes[len(sketch.plots) :]:
            spare.remove()
        while len(chart.axes) < len(sketch.plots):
            chart.add_axes((0, 0, 1, 1))
        chart.set_size_inches(WIDTH / POINTS_PER_INCH, height / POINTS_PER_INCH)
        chart.title, chart.caption = sketch.title, sketch.caption
        title = chart.text(6 / WIDTH, 1 - 15 / height, sketch.title, fontsize=FONT_SIZE + 1, weight="bold")
        self._painted.append(title)
        for left, text, color in sketch.under_title:
            self._painted.append(chart.text(left / WIDTH, 1 - 31 / height, text, fontsize=SMALL, color=color))
        for axes, plot in zip(chart.axes, sketch.plots, strict=True):
            _set_up(axes, plot, height)
            for layer in plot.layers:
                self._painted.append(axes.add_artist(self._artist(layer, axes)))
        return chart

    def _artist(self, layer: Line | Shapes | Label, axes: Axes) -> Artist:
        style = {"zorder": 3, "clip_on": not isinstance(layer, Label) and layer.clipped, **layer.style}
        if isinstance(layer, Line):
            return Line2D(layer.x, layer.y, **style)
        if isinstance(layer, Shapes):
            return PathPatch(Path.make_compound_path_from_polys(layer.corners), **style)
        shifted = offset_copy(axes.transData, self._chart, *layer.shift, units="points")
        return Text(layer.x, layer.y, layer.text, transform=shifted, **style)


def _set_up(axes: Axes, plot: Plot, full_height: float) -> None:
    left, bottom, width, height = plot.box
    _set_axis(axes, "x", plot.x)
    _set_axis(axes, "y", plot.y)
    axes.set_facecolor(plot.background)
    axes.set_position((left / WIDTH, bottom / full_height, width / WIDTH, height / full_height))
    axes.xaxis.set_label_coords(0.5, -22 / height)
    axes.yaxis.set_label_coords(-(plot.label_width + 8) / width, 0.5)


def _set_axis(axes: Axes, side: str, wanted: Axis) -> None:
    axis, set_limits = getattr(axes, f"{side}axis"), getattr(axes, f"set_{side}lim")
    if wanted.logarithmic != (axis.get_scale() == "log"):
        set_limits(1, 10)
        getattr(axes, f"set_{side}scale")("log" if wanted.logarithmic else "linear")
        axis.set_minor_locator(NullLocator())
    axis.set_ticks(wanted.places, wanted.labels)
    set_limits(*wanted.limits)
    axis.grid(wanted.grid)
    axis.set_label_text(wanted.name)
