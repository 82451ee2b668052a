"""Formats numbers and shortens users' text for pages and charts."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import PurePath

import numpy as np
import polars as pl

from outlier_checks.common import rounding
from outlier_checks.common.arrays import Floats
from outlier_checks.common.number_format import percent_text
from outlier_checks.common.rounding import counted
from outlier_checks.engine.prepare.units import Unit

_NOT_IN_XML = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def short(text: object, length: int = 100) -> str:
    """One line of at most `length` characters. Both ends stay, since long names often differ only there."""
    text = str(text)
    if len(text) > length:
        text = f"{text[: length - length // 3 - 1]}…{text[len(text) - length // 3 :]}"
    return _NOT_IN_XML.sub(" ", text)


def shortened(texts: pl.Series, length: int) -> pl.Series:
    """Cuts the middle out of each text that is longer than `length`."""
    if int(texts.str.len_bytes().max() or 0) <= length:  # type: ignore[arg-type]
        return texts
    too_long = (texts.str.len_chars() > length).fill_null(False)
    return (texts.str.head(length // 2) + "…" + texts.str.tail(length // 2)).zip_with(too_long, texts)


@lru_cache(maxsize=256)
def show(value: float, unit: Unit, side: str | None = None) -> str:
    """A value as text. A bound (`side` is lower or upper) is rounded inward, as it is in a reason."""
    if np.isinf(value):
        return "infinity" if value > 0 else "-infinity"
    direction = {"lower": rounding.up, "upper": rounding.down}.get(side or "", np.rint)
    return unit.show(np.array([value], float), direction)[0] or f"{value:g}"


def weighted_count(weights: Floats, noun: str = "row") -> str:
    """How many rows of the run some sampled rows stand for, such as "about 1,200 rows"."""
    count = counted(max(round(weights.sum()), len(weights)), noun)
    return f"about {count}" if (weights != 1).any() else count


def share(part: float, whole: float) -> str:
    fraction = part / whole if whole else 0
    return percent_text(fraction, 2 if fraction < 0.01 else 1).replace(".0%", "%")


def listed(names: Sequence[str], most: int = 6) -> str:
    shown = [short(name, 60) for name in names[:most]]
    if len(names) > most:
        shown.append(f"{len(names) - most:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def sentence(clause: str, length: int = 500) -> str:
    """Ends it with a full stop. Its first letter stays as it is, since it may begin a column's name."""
    return f"{short(clause, length).removesuffix('.')}."


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))


def file_labels(paths: Sequence[str], inputs: Sequence[str]) -> list[str]:
    """Paths below the folder that all inputs share. Partition folders such as month=2 always stay."""
    levels = zip(*(PurePath(each).parts[:-1] for each in inputs), strict=False)
    start = len(list(takewhile(lambda names: len(set(names)) == 1 and "=" not in names[0], levels)))
    return [short("/".join(PurePath(path).parts[start:]) or path, 80) for path in paths]
