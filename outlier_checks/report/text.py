"""Figures and users' text, short enough for a page or a chart."""

import re
from functools import lru_cache

import numpy as np

from outlier_checks.common import rounding
from outlier_checks.engine.prepare.units import Unit

_NOT_IN_XML = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def short(text: object, length: int = 100) -> str:
    """On one line. Long texts often differ only at one end, so both ends stay."""
    text = str(text)
    if len(text) > length:
        text = f"{text[: length - length // 3 - 1]}…{text[len(text) - length // 3 :]}"
    return _NOT_IN_XML.sub(" ", text)


@lru_cache(maxsize=256)
def show(value: float, unit: Unit, side: str | None = None) -> str:
    """A bound is rounded toward the inside, as it is in a reason."""
    if np.isinf(value):
        return "infinity" if value > 0 else "-infinity"
    direction = {"lower": rounding.up, "upper": rounding.down}.get(side or "", np.rint)
    return unit.show(np.array([value], float), direction)[0] or f"{value:g}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def share(part: float, whole: float) -> str:
    """Never 0% for some, nor 100% for nearly all."""
    if not part or not whole:
        return "0%"
    percent = 100 * part / whole
    if percent < 0.01:
        return "<0.01%"
    if 99.9 < percent < 100:
        return ">99.9%"
    return f"{percent:.{2 if percent < 1 else 1}f}".removesuffix(".0") + "%"


def listed(names: list[str] | tuple[str, ...], most: int = 6) -> str:
    shown = [short(name, 60) for name in names[:most]]
    if len(names) > most:
        shown.append(f"{len(names) - most:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
