"""A chart as plain data, so that it can be laid out without matplotlib. Sizes are in points."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

WIDTH, HEIGHT = 440, 260
FONT_SIZE, SMALL = 11.5, 10.5
INK, MUTED, GRID = "#1c2430", "#556070", "#e6e9ee"

Box = tuple[float, float, float, float]  # left, bottom, width and height


class Axis(NamedTuple):
    limits: tuple[float, float]
    places: list[float]
    labels: list[str]
    name: str
    logarithmic: bool
    grid: bool


class Line(NamedTuple):
    """A line, or with a marker in its style, marks."""

    x: Any
    y: Any
    style: dict[str, Any]
    clipped: bool = False


class Shapes(NamedTuple):
    corners: Any  # polygon × corner × (x, y)
    style: dict[str, Any]
    clipped: bool = False


class Label(NamedTuple):
    x: float
    y: float
    text: str
    shift: tuple[float, float]
    style: dict[str, Any]


class Plot(NamedTuple):
    """One pair of axes."""

    box: Box
    x: Axis
    y: Axis
    label_width: float  # of the labels beside the y axis
    layers: list[Line | Shapes | Label]  # from the bottom up
    background: str


@dataclass
class Sketch:
    height: float = HEIGHT
    title: str = ""
    caption: str = ""  # how to read it
    under_title: list[tuple[float, str, str]] = field(default_factory=list)  # left, text and colour
    plots: list[Plot] = field(default_factory=list)


Painter = Callable[[Sketch, str], str]
"""Gives a sketch's SVG. Charts of different names share no id."""


def text_width(text: str, size: float = FONT_SIZE) -> float:
    """An estimate, since the font is the reader's."""
    wide = 0 if text.isascii() else sum(unicodedata.east_asian_width(each) in "WF" for each in text)
    return size * (0.6 * (len(text) - wide) + wide)
