"""The pieces of a batch, joined as they come so that no value is held twice."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats
from outlier_checks.engine.prepare.batch import Batch

_GROWTH = 4
_PARTS = ("values", "unreadable", "keys", "selections")


def concat_batches(pieces: Iterator[Batch]) -> Batch:
    first = next(pieces)
    if (second := next(pieces, None)) is None:
        return first
    parts: dict[str, dict[str, _Column]] = {part: {} for part in _PARTS}
    rows = 0
    for piece in chain([first, second], pieces):
        for part, columns in parts.items():
            own = getattr(piece, part)
            for name in dict.fromkeys([*columns, *own]):
                if name not in columns:
                    columns[name] = _Column(rows, is_judged=part == "values")
                columns[name].add(own.pop(name, None), piece.rows)
        rows += piece.rows
    whole = {
        part: {name: columns.pop(name).whole() for name in list(columns)} for part, columns in parts.items()
    }
    return replace(first, rows=rows, **whole)  # type: ignore[arg-type]


class _Column:
    def __init__(self, absent_rows: int, is_judged: bool) -> None:
        self._is_judged = is_judged
        self._floats, self._filled = np.empty(0), 0  # room that is not yet filled takes no memory
        self._rest: list[pl.Series] = []
        self.add(None, absent_rows)

    def add(self, piece: pl.Series | None, rows: int) -> None:
        if not rows:
            return
        if piece is None or piece.null_count() == rows:  # with no values it has no say in the type
            self._rest.append(pl.Series(dtype=pl.Null).clear(rows))
        elif self._is_judged and piece.dtype == pl.Float64 and not self._rest:
            self._extend(piece.to_numpy())
        else:
            self._rest.append(piece)

    def _extend(self, values: Floats) -> None:
        start, self._filled = self._filled, self._filled + len(values)
        if self._filled > len(self._floats):
            earlier, self._floats = self._floats[:start], np.empty(_GROWTH * self._filled)
            self._floats[:start] = earlier
        self._floats[start : self._filled] = values

    def whole(self) -> pl.Series:
        pieces = [pl.Series(self._floats[: self._filled])] * bool(self._filled) + self._rest
        frames = [piece.to_frame("") for piece in pieces or [pl.Series(dtype=pl.Null)]]
        column = pl.concat(frames, how="vertical_relaxed", rechunk=True).to_series()
        return column.cast(pl.Float64) if column.dtype == pl.Null else column
