"""Compares each row of one column with a fence's bounds."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints, Mask, rows_where
from outlier_checks.engine.baseline.fits import Profile, at_share, column_profile, quantiles_of, sample_rows
from outlier_checks.engine.evaluate.evaluator import details_table
from outlier_checks.engine.evaluate.fences.limits import Limits
from outlier_checks.engine.evaluate.fences.messages import Crossings
from outlier_checks.engine.explain.flags import Flags, invalid_flags
from outlier_checks.engine.prepare.batch import NumericColumn, both
from outlier_checks.engine.prepare.groups import NO_SLOT


@dataclass(frozen=True)
class Comparison:
    """A column, and which bounds apply to each of its rows."""

    measure: NumericColumn
    limits: Limits
    scope: Mask | None
    codes: Ints | None  # each row's group or window; None where all rows share one
    slots: Ints  # for each code, the index of its bounds in `limits`
    fell_back: Mask  # for each code, whether those are the bounds of a wider group

    def codes_at(self, rows: Ints) -> Ints:
        return np.zeros(len(rows), np.intp) if self.codes is None else self.codes.take(rows)

    def slots_at(self, rows: Ints) -> Ints:
        return self.slots.take(self.codes_at(rows))

    def in_scope(self, rows: Ints) -> Ints:
        return rows if self.scope is None else rows[self.scope[rows]]

    def outside(self) -> Ints:
        """The rows whose finite value is beyond a bound."""
        lower, upper = self.limits.lower.take(self.slots), self.limits.upper.take(self.slots)

        def is_beyond(block: slice) -> Mask:
            values, codes = self.measure.values[block], 0 if self.codes is None else self.codes[block]
            beyond = values < lower.take(codes, mode="clip")
            beyond |= values > upper.take(codes, mode="clip")
            return beyond

        rows = self.in_scope(rows_where(len(self.measure.values), is_beyond))
        return rows[np.isfinite(self.measure.values[rows])] if len(self.measure.invalid) else rows

    def checked(self) -> Mask | None:
        """The rows that were checked, or None for all."""
        bounded = self.slots != NO_SLOT
        if bounded.all():
            return both(self.measure.present, self.scope)
        has_bounds = bounded.take(self.codes_at(np.arange(len(self.measure.values))))
        has_bounds[self.measure.invalid] = True
        return both(both(self.measure.present, self.scope), has_bounds)

    def flags(self, rows: Ints) -> list[Flags]:
        """Flags for these rows of `outside`, and for the invalid ones."""
        limits, found = self.limits, []
        invalid = self.in_scope(self.measure.invalid)
        values = self.measure.values.take(rows)
        if limits.logarithmic and not (positive := values > 0).all():
            invalid, rows, values = np.union1d(invalid, rows[~positive]), rows[positive], values[positive]
        if len(invalid):
            slots = self.slots_at(invalid)
            found.append(
                invalid_flags(limits.rule, self.measure, invalid, limits.lower[slots], limits.upper[slots])
            )
        if len(rows):
            codes = self.codes_at(rows)
            slots = self.slots.take(codes)
            lower, upper, centre = (
                limits.lower.take(slots),
                limits.upper.take(slots),
                limits.centre.take(slots),
            )
            wording = Crossings(limits, slots, values > upper, self.fell_back.take(codes))
            score = limits.scores(values, slots)
            found.append(
                Flags(limits.rule, self.measure, rows, values, lower, upper, centre, score, score, wording)
            )
        return found

    def scores(self, rows: Ints) -> Floats:
        scores = self.limits.scores(self.measure.values.take(rows), self.slots_at(rows))
        scores[np.isin(rows, self.measure.invalid)] = np.inf
        return scores if self.scope is None else np.where(self.scope[rows], scores, np.nan)

    def details(self, rows: Ints) -> pl.DataFrame:
        slots, limits = self.slots_at(rows), self.limits
        groups = pl.concat([limits.table["group"], pl.Series([None], dtype=pl.String)]).gather(slots)
        bounds = limits.lower.take(slots), limits.upper.take(slots)
        return details_table(self.measure, rows, *bounds, self.scores(rows), np.ones(len(rows)), groups)


def _without_frequent_errors(comparison: Comparison) -> Mask | None:
    """The rows to profile. Errors in more than 1% of them would reach the quantiles, and look ordinary.

    Only a fence that knows the usual range follows long tails, so only its flags are taken for errors.
    """
    limits, column = comparison.limits, comparison.measure
    if limits.fence.usual_range(**{name: pl.col(name) for name in limits.statistics}) is None:
        return comparison.scope
    rows = sample_rows(column, comparison.scope)
    if np.count_nonzero(comparison.scores(rows) > 1) <= len(rows) / 100:
        return comparison.scope
    is_inside = np.ones(len(column.values), bool)
    is_inside[comparison.outside()] = False
    return both(is_inside, comparison.scope)


def fence_profile(comparison: Comparison) -> Profile:
    """The column's profile. With groups or windows, `relative` has the quantiles of value / centre."""
    scope = _without_frequent_errors(comparison)
    profile = column_profile(comparison.measure, scope)
    if profile and comparison.codes is not None:
        rows = sample_rows(comparison.measure, scope)
        centres = comparison.limits.centre.take(comparison.slots_at(rows))
        if (positive := centres > 0).mean() > 0.95 and at_share(profile["quantiles"], 0.05) > 0:
            with np.errstate(over="ignore"):
                ratios = comparison.measure.values.take(rows[positive]) / centres[positive]
            profile["relative"] = quantiles_of(np.nan_to_num(ratios))
    return profile
