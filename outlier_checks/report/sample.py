"""Samples that stay small, and hold the same rows however a run is cut into pieces."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from outlier_checks.common.arrays import Floats, Ints

Records = NDArray[np.void]  # a structured array: far quicker than a frame for many small steps

_GOLDEN = np.uint32(2_654_435_769)  # 2**32 over the golden ratio
_TICKETS = 2**32
_MOST_PARTS = 32


def tickets(rows: NDArray[np.integer]) -> NDArray[np.uint32]:
    """A number for each row. The lowest are spread evenly, and in step with no daily or weekly cycle."""
    return rows.astype(np.uint32, copy=False) * _GOLDEN


def highest(values: Floats, count: int) -> Ints:
    """The positions of the highest values, rising. Among equals the first win."""
    if len(values) <= count:
        return np.arange(len(values))
    least = np.partition(values, -count)[-count]
    above = np.flatnonzero(values > least)
    return np.union1d(above, np.flatnonzero(values == least)[: count - len(above)])


def severities(findings: pl.DataFrame) -> Floats:
    severity = findings["severity"].to_numpy()
    return np.where(np.isnan(severity), np.inf, severity)


def by_row(findings: pl.DataFrame, figures: Floats) -> tuple[Ints, Floats]:
    """The distinct rows of the findings, each with the highest of its figures."""
    rows = findings["row"].to_numpy()
    firsts = np.flatnonzero(np.diff(rows, prepend=-1))
    return (
        (rows, figures) if len(firsts) == len(rows) else (rows[firsts], np.maximum.reduceat(figures, firsts))
    )


def shortened(text: pl.Series, length: int) -> pl.Series:
    """Long texts often differ only at one end, so both ends stay."""
    if int(text.str.len_bytes().max() or 0) <= length:  # type: ignore[arg-type]
        return text
    too_long = (text.str.len_chars() > length).fill_null(False)
    return (text.str.head(length // 2) + "…" + text.str.tail(length // 2)).zip_with(too_long, text)


def stacked(*parts: Records) -> Records:
    filled = [part for part in parts if len(part)]
    return np.concatenate(filled) if len(filled) > 1 else (filled or parts)[0]


class Sample:
    """About `size` of the `offered` rows: those whose ticket is low enough."""

    def __init__(self, size: int, no_rows: Records) -> None:
        self.size, self.offered = size, 0
        self._parts, self._is_trimmed = [no_rows], True

    def last_ticket(self, more: int = 0) -> int:
        """The highest ticket that gets in, once so many more rows are on offer."""
        return min(_TICKETS * self.size // max(self.offered + more, 1), _TICKETS - 1)

    def extend(self, offered: int, rows: Records) -> None:
        self.offered += offered
        self._parts.append(rows)
        self._is_trimmed = False
        if len(self._parts) > _MOST_PARTS or sum(map(len, self._parts)) > 2 * self.size:
            self._trim()

    @property
    def rows(self) -> Records:
        if not self._is_trimmed:
            self._trim()
        return self._parts[0]

    def _trim(self) -> None:
        last = self.last_ticket()
        rows = stacked(*(part.compress(tickets(part["row"]) <= last) for part in self._parts))
        if len(rows) > 2 * self.size:  # only where row numbers repeat, or fall in step with the tickets
            rows = rows.take(highest(-tickets(rows["row"]).astype(float), 2 * self.size))
        self._parts, self._is_trimmed = [rows], True
