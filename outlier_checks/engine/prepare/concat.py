"""Joins the prepared chunks of a batch as they arrive, so that no value is in memory twice."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats
from outlier_checks.engine.prepare.batch import Batch

_GROWTH = 4
COLUMN_FIELDS = ("values", "unreadable", "keys", "selections")


def concat_batches(chunks: Iterator[Batch]) -> Batch:
    first = next(chunks)
    if (second := next(chunks, None)) is None:
        return first
    parts: dict[str, dict[str, _GrowingColumn]] = {part: {} for part in COLUMN_FIELDS}
    rows = 0
    for chunk in chain([first, second], chunks):
        for part, columns in parts.items():
            own = getattr(chunk, part)
            for name in dict.fromkeys([*columns, *own]):
                if name not in columns:
                    columns[name] = _GrowingColumn(rows, is_judged=part == "values")
                columns[name].add(own.pop(name, None), chunk.rows)
        rows += chunk.rows
    whole = {
        part: {name: columns.pop(name).whole() for name in list(columns)} for part, columns in parts.items()
    }
    return replace(first, rows=rows, **whole)  # type: ignore[arg-type]


class _GrowingColumn:
    """Floats go into one growing array. Chunks of other types are kept in a list and joined at the end."""

    def __init__(self, absent_rows: int, is_judged: bool) -> None:
        self._is_judged = is_judged
        self._floats, self._filled = np.empty(0), 0  # pages that are not yet written take no memory
        self._rest: list[pl.Series] = []
        self.add(None, absent_rows)

    def add(self, chunk: pl.Series | None, rows: int) -> None:
        if not rows:
            return
        if chunk is None or chunk.null_count() == rows:  # a chunk of nulls must not decide the type
            self._rest.append(pl.Series(dtype=pl.Null).clear(rows))
        elif self._is_judged and chunk.dtype == pl.Float64 and not self._rest:
            self._extend(chunk.to_numpy())
        else:
            self._rest.append(chunk)

    def _extend(self, values: Floats) -> None:
        start, self._filled = self._filled, self._filled + len(values)
        if self._filled > len(self._floats):
            earlier, self._floats = self._floats[:start], np.empty(_GROWTH * self._filled)
            self._floats[:start] = earlier
        self._floats[start : self._filled] = values

    def whole(self) -> pl.Series:
        chunks = [pl.Series(self._floats[: self._filled]), *self._rest] if self._filled else self._rest
        frames = [chunk.to_frame("") for chunk in chunks or [pl.Series(dtype=pl.Null)]]
        column = pl.concat(frames, how="vertical_relaxed", rechunk=True).to_series()
        return column.cast(pl.Float64) if column.dtype == pl.Null else column
