"""A fence's bounds for each group or window."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints, map_by_key
from outlier_checks.config.rule import Rule
from outlier_checks.engine.prepare.batch import NumericColumn
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.expressions.operations import without_float_error
from outlier_checks.methods import Fence

_EPSILON = float(np.finfo(float).eps)
_LARGEST_INTEGER = 2**126


def with_exact_limits(column: NumericColumn, values: pl.Series, fence: Fence) -> NumericColumn:
    """A column of huge integers, made to compare with fixed limits exactly. Other columns are unchanged.

    An integer just beyond a limit may round to the same float as the limit. It is moved one float outward.
    """
    if values.dtype != pl.Int128:
        return column
    floats, whole_limits = column.values.copy(), []
    for limit, outward in zip(fence.limits().values(), (-np.inf, np.inf), strict=True):
        if limit is not None and abs(limit) < _LARGEST_INTEGER:
            whole = math.ceil(limit) if outward < 0 else math.floor(limit)
            exact, bound = pl.Series([whole], dtype=pl.Int128), column.unit.encode_limit(limit)
            beyond = (values < exact if outward < 0 else values > exact).fill_null(False).to_numpy()
            floats[beyond & (floats == bound)] = np.nextafter(bound, outward)
            whole_limits.append(whole)
    unit = replace(column.unit, whole_limits=tuple(whole_limits))
    return replace(column, unit=unit, values=floats, exact=values)


@lru_cache(maxsize=256)
def _bound_expressions(fence: Fence, statistics: tuple[str, ...]) -> list[pl.Expr]:
    lower, upper, centre = fence.bounds(**{name: pl.col(name) for name in statistics})
    centre = lower / 2 + upper / 2 if centre is None else centre
    return [each.cast(pl.Float64).alias(str(at)) for at, each in enumerate((lower, upper, centre))]


def _bounds(fence: Fence, tables: Sequence[pl.DataFrame]) -> list[Floats]:
    """For each table of statistics, a row each of lower bounds, upper bounds and centres."""
    table = pl.concat(tables) if len(tables) > 1 else tables[0]
    bounds = table.select_seq(_bound_expressions(fence, tuple(table.columns[2:]))).get_columns()
    ends = np.cumsum([len(each) for each in tables])
    return np.split(np.array([each.to_numpy() for each in bounds]), ends[:-1], axis=1)


class Statistics(NamedTuple):
    """What `Limits` are made from."""

    rule: Rule
    table: pl.DataFrame
    unit: Unit
    source: str | None


class Limits:
    """The bounds of each group or window, in the column's unit, as arrays that a "slot" indexes.

    A bound that does not apply is NaN. So are both bounds at slot -1, which stands for no group.
    """

    def __init__(
        self, rule: Rule, table: pl.DataFrame, unit: Unit, source: str | None, bounds: Floats | None = None
    ) -> None:
        """`table` has `group`, `rows` and the statistics. `source` names the rows, such as "batch rows"."""
        self.rule, self.fence, self.table, self.unit, self.source = rule, rule.fence, table, unit, source
        self.logarithmic = rule.transform == "log" and source is not None
        self.statistics = tuple(table.columns[2:])
        self.messages: pl.DataFrame | None = None  # cached text of the reasons, for the next batch
        padded = np.full((3, len(table) + 1), np.nan)
        padded[:, :-1] = _bounds(self.fence, [table])[0] if bounds is None else bounds
        self.lower, self.upper, self.centre = padded
        self.collapsed = self.lower == self.upper
        self.widened = np.zeros(len(self.lower), bool)
        if self.logarithmic:
            self._leave_log_scale()
        elif source is not None:
            self._allow_float_error()
        if rule.side != "both":
            (self.lower if rule.side == "upper" else self.upper).fill(np.nan)

    @classmethod
    def of_each(cls, columns: Sequence[Statistics]) -> list["Limits"]:
        """The bounds of columns with the same fence take one query, which costs little more than one's."""
        bounds = map_by_key(
            columns,
            lambda each: each.rule.fence,
            lambda fence, alike: _bounds(fence, [each.table for each in alike]),
        )
        return [cls(*each, own) for each, own in zip(columns, bounds, strict=True)]

    def _leave_log_scale(self) -> None:
        """exp(log(x)) is not always x, so give a value on the bound that much room."""
        with np.errstate(over="ignore"):
            self.lower = np.exp(self.lower - 8 * _EPSILON * (1 + np.abs(self.lower))).clip(
                np.finfo(float).tiny
            )
            self.upper = np.exp(self.upper + 8 * _EPSILON * (1 + np.abs(self.upper)))
            self.centre = np.exp(self.centre)

    def _allow_float_error(self) -> None:
        """A bound of 0.7 that was computed as 0.6999999999999998 must let 0.7 pass."""
        bounds, size = np.append(self.lower, self.upper), np.fmax(np.abs(self.lower), np.abs(self.upper))
        lower, upper = without_float_error(bounds, np.append(size, size)).reshape(2, -1)
        self.lower, self.upper = np.minimum(self.lower, lower), np.maximum(self.upper, upper)

    def widen(self, reach: Floats) -> None:
        """Moves out any bound that is nearer to the centre than `reach`."""
        reach = np.append(reach, np.nan)
        lower, upper = (
            np.minimum(self.lower, self.centre - reach),
            np.maximum(self.upper, self.centre + reach),
        )
        self.widened = (lower < self.lower) | (upper > self.upper)
        self.collapsed &= ~self.widened
        self.lower, self.upper = lower, upper
        self._allow_float_error()

    def scores(self, values: Floats, slots: Ints) -> Floats:
        """0 at the centre and 1 on the bound. With no room between them, 1 plus the relative excess."""
        lower, upper, centre = self.lower.take(slots), self.upper.take(slots), self.centre.take(slots)
        with np.errstate(all="ignore"):
            if self.logarithmic:
                values, lower, upper, centre = (
                    np.log(each.clip(0)) for each in (values, lower, upper, centre)
                )
            bound = np.where(values > centre, upper, lower)
            scores = (values - centre) / (bound - centre)
            unscaled = np.flatnonzero(~np.isfinite(scores) | self.collapsed.take(slots))
            if len(unscaled):
                values, lower, upper = values[unscaled], lower[unscaled], upper[unscaled]
                excess = np.fmax(lower - values, values - upper)
                size = np.fmax(np.abs(np.fmax(lower, upper)), 1)
                scores[unscaled] = np.where(
                    excess > 0, 1 + excess / size, np.where(np.isnan(excess), np.nan, 0)
                )
        return np.abs(scores, out=scores)
