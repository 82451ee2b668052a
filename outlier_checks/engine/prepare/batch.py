"""The columns that rules name, ready to judge."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common.arrays import NO_ROWS, Floats, Ints, Mask, kept
from outlier_checks.common.errors import DataError
from outlier_checks.common.value_types import Kind
from outlier_checks.engine.prepare.groups import Level, Words, group_levels
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.parsing.parser import TextParser

LOCAL_TIME = "\0time"
"""The entry of `Batch.keys` with the time of each row, on the clock that it was written in."""


def both(first: Mask | None, second: Mask | None) -> Mask | None:
    """Masks of rows, where None stands for all of them."""
    return second if first is None else first if second is None else first & second


def count(mask: Mask | None, rows: int) -> int:
    return rows if mask is None else int(np.count_nonzero(mask))


@dataclass(frozen=True)
class NumericColumn:
    """One judged column as floats."""

    name: str
    unit: Unit
    values: Floats  # NaN where missing or unreadable
    finite: Mask | None
    unreadable: pl.Series | None  # the text of the cells that are no value, null elsewhere
    exact: pl.Series | None = None  # where the unit has an origin: a value far from it loses digits
    written_in: str = ""  # the currency or unit of the column's text
    words: Words | None = None  # of a column that is judged as text; `values` are then all NaN

    @cached_property
    def invalid(self) -> Ints:
        """Rows that are infinite or unreadable: they stay out of the fit, and are always flagged."""
        if self.finite is None:
            return NO_ROWS
        infinite = np.isinf(self.values)
        return np.flatnonzero(
            infinite if self.unreadable is None else infinite | self.unreadable.is_not_null().to_numpy()
        )

    @cached_property
    def present(self) -> Mask | None:
        if self.words:
            return self.words.present
        if self.finite is None or not len(self.invalid):
            return self.finite
        present = self.finite.copy()
        present[self.invalid] = True
        return present


@dataclass
class Batch:
    rows: int
    values: dict[str, pl.Series]  # judged and order columns, as `units.standard` gives them
    unreadable: dict[str, pl.Series]
    keys: dict[str, pl.Series]
    selections: dict[str, pl.Series]  # by the text of `where`
    dtypes: dict[str, pl.DataType]  # of the input's columns, to write repairs in
    zones: dict[str, str]
    parser: TextParser
    words: frozenset[str] = frozenset()  # the columns that are judged only as text
    _words: dict[str, Words] = field(default_factory=dict, init=False)
    _measures: dict[tuple[str, int | None], NumericColumn] = field(default_factory=dict, init=False)
    _scopes: dict[str, Mask] = field(default_factory=dict, init=False)
    _sequences: dict[tuple[tuple[str, ...], str], Ints] = field(default_factory=dict, init=False)
    _levels: dict[tuple[str, ...], list[Level]] = field(default_factory=dict, init=False)

    def filter(self, keep: Mask) -> "Batch":
        if keep.all():
            return self
        parts: dict[str, Any] = {
            part: {name: column.filter(keep) for name, column in getattr(self, part).items()}
            for part in ("values", "unreadable", "keys", "selections")
        }
        return replace(self, rows=int(np.count_nonzero(keep)), **parts)

    def measure(self, name: str, origin: int | None = None) -> NumericColumn:
        """The column from its own origin, or from the one that a baseline was fitted with."""
        if origin == 0 and self.values[name].dtype != pl.Int128:
            origin = None  # only huge integers have an origin of their own, so the column is read once
        if (name, origin) not in self._measures:
            series = self.values[name]
            unit = Unit.of(series) if origin is None else replace(Unit.of(series.clear()), origin=origin)
            values = unit.encode(series)
            with np.errstate(all="ignore"):
                complete = not series.has_nulls() and np.isfinite(values.sum())
            finite = None if complete else np.isfinite(values)
            self._measures[name, origin] = NumericColumn(
                name,
                unit,
                values,
                finite,
                self.unreadable.get(name),
                series if unit.origin else None,
                self.parser.unit(name),
                self.words_of(name) if name in self.words else None,
            )
        return self._measures[name, origin]

    def measure_as(self, name: str, kind: Kind, origin: int | None, because: str) -> NumericColumn:
        """The column, which must be of this kind unless it holds no values at all."""
        measure = self.measure(name, origin)
        if measure.unit.kind == kind:
            return measure
        if count(measure.finite, self.rows):
            raise DataError(f"Column {name!r} holds {measure.unit.kind}s, but {because} {kind}s.")
        return replace(measure, unit=Unit(kind))

    def words_of(self, name: str) -> Words:
        """A column as categories. Numbers can be categories too."""
        if name not in self._words:
            self._words[name] = Words.of(name, self.keys[name] if name in self.keys else self.values[name])
        return self._words[name]

    def levels(self, by: tuple[str, ...]) -> list[Level]:
        if by not in self._levels:
            self._levels[by] = group_levels({name: self.keys[name] for name in by})
        return self._levels[by]

    def scope(self, where: str | None) -> Mask | None:
        if where is not None and where not in self._scopes:
            self._scopes[where] = self.selections[where].to_numpy()
        return None if where is None else self._scopes[where]

    def sequence(self, by: tuple[str, ...], order: str) -> Ints:
        """The rows that have a place in the order, by group and then by place."""
        if (by, order) not in self._sequences:
            places = self.measure(order)
            groups = {"group": self.levels(by)[-1].codes} if by else {}
            frame = pl.DataFrame(groups | {"place": places.values})
            rows = (
                frame.select(pl.arg_sort_by(frame.columns, maintain_order=True))
                .to_series()
                .to_numpy()
                .astype(np.intp)
            )
            self._sequences[by, order] = rows if places.finite is None else kept(rows, places.finite[rows])
        return self._sequences[by, order]
