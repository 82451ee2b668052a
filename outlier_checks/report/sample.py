"""Samples that stay small, and hold the same rows however a run is cut into pieces."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from outlier_checks.arrays import Floats, Ints

_GOLDEN = np.uint32(2_654_435_769)  # 2**32 over the golden ratio
_TICKETS = 2**32


def tickets(rows: NDArray[np.integer]) -> NDArray[np.uint32]:
    """A number for each row. The lowest are spread evenly over the rows, in step with no daily or weekly cycle."""
    return rows.astype(np.uint32, copy=False) * _GOLDEN


def highest(values: Floats, count: int) -> Ints:
    """The positions of the highest values, rising. Among equals the first win."""
    if len(values) <= count:
        return np.arange(len(values))
    least = np.partition(values, -count)[-count]
    above = np.flatnonzero(values > least)
    return np.union1d(above, np.flatnonzero(values == least)[: count - len(above)])


def by_row(rows: Ints, severity: Floats) -> tuple[Ints, Floats]:
    """The distinct rows of findings that are sorted by row, each with its highest severity."""
    firsts = np.flatnonzero(np.diff(rows, prepend=-1))
    return rows[firsts], np.maximum.reduceat(np.where(np.isnan(severity), np.inf, severity), firsts)


def shortened(text: pl.Series, length: int) -> pl.Series:
    """Long texts often differ only at one end, so both ends stay."""
    too_long = (text.str.len_chars() > length).fill_null(False)
    if not too_long.any():
        return text
    return (text.str.head(length // 2) + "…" + text.str.tail(length // 2)).zip_with(too_long, text)


def stacked(*frames: pl.DataFrame) -> pl.DataFrame:
    filled = [frame for frame in frames if frame.height]
    return pl.concat(filled, rechunk=True) if filled else frames[-1]


@dataclass
class Sample:
    """About `size` of the `offered` rows: those whose ticket is low enough."""

    size: int
    offered: int = 0
    rows: pl.DataFrame = field(default_factory=pl.DataFrame)

    def last_ticket(self, more: int = 0) -> int:
        """The highest ticket that gets in, once so many more rows are on offer."""
        return min(_TICKETS * self.size // max(self.offered + more, 1), _TICKETS - 1)

    def extend(self, offered: int, rows: pl.DataFrame) -> None:
        self.offered += offered
        self.rows = stacked(self.rows, rows)
        if self.offered > self.size and self.rows.height:
            drawn = tickets(self.rows["row"].to_numpy())
            kept = np.flatnonzero(drawn <= self.last_ticket())
            self.rows = self.rows[kept[highest(-drawn[kept].astype(float), 2 * self.size)]]
