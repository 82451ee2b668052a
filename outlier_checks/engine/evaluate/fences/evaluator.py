"""Evaluates a rule whose bounds are fixed, stored, fitted on the batch itself, or fitted in windows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Self, TypeVar

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints, Mask, parallel_map, union
from outlier_checks.config.rule import Rule
from outlier_checks.engine.baseline.fits import ColumnFit, RuleFit
from outlier_checks.engine.evaluate.coverage import Coverage
from outlier_checks.engine.evaluate.evaluator import RuleEvaluator, RuleResult, fit_rows
from outlier_checks.engine.evaluate.fences.comparison import Comparison, fence_profile
from outlier_checks.engine.evaluate.fences.fit import SharedSamples, fit_groups, statistics_table
from outlier_checks.engine.evaluate.fences.limits import Limits, Statistics, with_exact_limits
from outlier_checks.engine.evaluate.fences.messages import add_context
from outlier_checks.engine.evaluate.fences.warnings import cannot_fire, learnt_placeholder
from outlier_checks.engine.evaluate.fences.windows import compare_in_windows
from outlier_checks.engine.explain.flags import CauseSearch, Flags
from outlier_checks.engine.prepare.batch import Batch, NumericColumn, both, count
from outlier_checks.engine.prepare.groups import ALL_ROWS, slots_by_group
from outlier_checks.engine.prepare.units import Unit

_Output = TypeVar("_Output")


@dataclass(frozen=True)
class Scanned:
    """One column of a rule, compared."""

    comparison: Comparison
    fit: ColumnFit | None
    outside: Ints
    flags: list[Flags]  # of a rule with one vote; with more, they must wait for the other columns


class FenceEvaluator(RuleEvaluator):
    def __init__(self, rule: Rule, stored: RuleFit | None, from_history: bool) -> None:
        super().__init__(rule, stored, from_history)
        self._limits: dict[tuple[str, Unit], Limits] = {}  # fixed and stored ones serve many batches

    def fit(self, batch: Batch) -> RuleFit:
        return self.fit_all([self], batch)[0]

    def evaluate(self, batch: Batch) -> RuleResult:
        return self.evaluate_all([self], batch)[0]

    @classmethod
    def fit_all(cls, evaluators: Sequence[Self], batch: Batch) -> list[RuleFit]:
        limits = _new_limits(evaluators, batch, partial(cls._own_statistics, every_level=True))
        fits = _each_column(
            evaluators, batch, lambda each, name, _: each._self_fitted(batch, name, limits[each, name])[1]
        )
        # The threshold is kept for `diff` alone: changing it needs no refit.
        return [
            RuleFit(
                {name: fits[each, name] for name in each.rule.columns},
                state=each.rule.method.model_dump(mode="json", include={"threshold"}),
            )
            for each in evaluators
        ]

    @classmethod
    def evaluate_all(cls, evaluators: Sequence[Self], batch: Batch) -> list[RuleResult]:
        limits = _new_limits(evaluators, batch, cls._statistics)
        scanned = _each_column(
            evaluators, batch, lambda each, name, _: each._scan(batch, name, limits.get((each, name)))
        )
        return [
            each._combine(batch, [scanned[each, name] for name in each.rule.columns]) for each in evaluators
        ]

    def why_empty(self, fit: RuleFit) -> str | None:
        for name, column in fit.columns.items():
            if column.groups is None or column.groups.is_empty():
                return (
                    f"the history has no usable value in {name!r}. "
                    "Check the data, and the rule's where and transform."
                )
        return None

    def verify(self, fit: RuleFit) -> None:
        for name in self.rule.columns:
            groups = fit.columns[name].groups
            if groups is None or groups.columns != ["group", "rows", *self.rule.fence.statistics()]:
                raise ValueError("its statistics are not those of the method")
            if groups["group"][0] != ALL_ROWS:
                raise KeyError(ALL_ROWS)

    def compare(self, batch: Batch, name: str, shared: SharedSamples) -> tuple[Comparison, ColumnFit | None]:
        statistics = self._statistics(batch, name, shared)
        return self._compare(batch, name, statistics and Limits(*statistics))

    def _statistics(self, batch: Batch, name: str, shared: SharedSamples) -> Statistics | None:
        """For a fitted rule whose limits are not yet known."""
        if self.rule.window or not self.rule.is_fitted:
            return None
        if self.stored is None:
            return self._own_statistics(batch, name, shared, every_level=False)
        fit = self.stored.columns[name]
        unit = _as_fitted(batch, name, fit).unit
        assert fit.groups is not None
        return (
            None if (name, unit) in self._limits else Statistics(self.rule, fit.groups, unit, self.rows_name)
        )

    def _own_statistics(
        self, batch: Batch, name: str, shared: SharedSamples, every_level: bool
    ) -> Statistics:
        rule = self.rule
        measure = batch.measure(name, 0 if rule.transform else None)
        usable = fit_rows(rule, measure, batch.scope(rule.where))
        groups = fit_groups(rule, measure, usable, batch.levels(rule.by), every_level, shared)
        return Statistics(rule, groups, measure.unit, self.rows_name)

    def _compare(self, batch: Batch, name: str, new: Limits | None) -> tuple[Comparison, ColumnFit | None]:
        """`new` are the limits from `_statistics`, if it gave any."""
        rule = self.rule
        if rule.window:
            return compare_in_windows(rule, batch, name), None
        if not rule.is_fitted:
            measure = batch.measure_as(
                name, rule.method.kind or "number", None, f"the limits of rule {rule.name!r} are"
            )
            measure = with_exact_limits(measure, batch.values[name], rule.fence)
            if (name, measure.unit) not in self._limits:
                self._limits[name, measure.unit] = _fixed_limits(rule, measure.unit)
            return self._placed(batch, measure, self._limits[name, measure.unit], ()), None
        if self.stored is None:
            assert new
            return self._self_fitted(batch, name, new)
        fit = self.stored.columns[name]
        measure = _as_fitted(batch, name, fit)
        if new:
            self._limits[name, measure.unit] = new
        return self._placed(batch, measure, self._limits[name, measure.unit], rule.by), fit

    def _self_fitted(self, batch: Batch, name: str, limits: Limits) -> tuple[Comparison, ColumnFit]:
        measure, unit = batch.measure(name, 0 if self.rule.transform else None), limits.unit
        comparison = self._placed(batch, measure, limits, self.rule.by)
        return comparison, ColumnFit(unit.kind, unit.origin, fence_profile(comparison), limits.table)

    def _placed(
        self, batch: Batch, measure: NumericColumn, limits: Limits, by: tuple[str, ...]
    ) -> Comparison:
        levels, fitted = batch.levels(by), limits.table["group"]
        slots, fell_back = slots_by_group(levels, fitted)
        codes = levels[-1].codes if levels else None
        return Comparison(measure, limits, batch.scope(self.rule.where), codes, slots, fell_back)

    def _scan(self, batch: Batch, name: str, new: Limits | None) -> Scanned:
        comparison, fit = self._compare(batch, name, new)
        outside = comparison.outside()
        return Scanned(
            comparison,
            fit,
            outside,
            _flags(batch, comparison, fit, outside, self.stored) if self.rule.votes == 1 else [],
        )

    def _combine(self, batch: Batch, columns: Sequence[Scanned]) -> RuleResult:
        comparisons = [column.comparison for column in columns]
        flags = (
            [each for column in columns for each in column.flags]
            if self.rule.votes == 1
            else self._voted(batch, columns)
        )
        fits = {column.comparison.measure.name: column.fit for column in columns if column.fit}

        def scores() -> Floats:
            each = np.array([comparison.scores(np.arange(batch.rows)) for comparison in comparisons])
            deciding = -np.sort(-each, axis=0)[self.rule.votes - 1]
            return np.where(np.isinf(each).any(axis=0), np.inf, deciding)

        notes = (learnt_placeholder(column.comparison, column.fit) for column in columns if column.fit)
        details = {comparison.measure.name: comparison.details for comparison in comparisons}
        return RuleResult(
            flags,
            self._coverage(batch, comparisons, flags, next(filter(None, notes), None)),
            RuleFit(fits, {}) if fits else None,
            scores,
            details,
        )

    def _voted(self, batch: Batch, columns: Sequence[Scanned]) -> list[Flags]:
        outside = [rows for each in columns for rows in (each.outside, each.comparison.measure.invalid)]
        rows, votes = np.unique(np.concatenate(outside), return_counts=True)
        carried = rows[votes >= self.rule.votes]
        return [
            flags
            for each in columns
            for flags in _flags(
                batch, each.comparison, each.fit, each.outside[np.isin(each.outside, carried)], self.stored
            )
        ]

    def _coverage(
        self, batch: Batch, comparisons: Sequence[Comparison], flags: list[Flags], note: str | None
    ) -> Coverage:
        rule, rows, scope = self.rule, batch.rows, comparisons[0].scope
        flagged = flags[0].rows if len(flags) == 1 else union(each.rows for each in flags)
        by_column = {comparison.measure.name: comparison.checked() for comparison in comparisons}
        checked = self._enough(list(by_column.values()), flagged)
        placed = batch.measure(rule.window.order).finite if rule.window else None
        present = self._enough(
            [both(both(each.measure.present, scope), placed) for each in comparisons], flagged
        )
        is_history = self.from_history and rule.is_fitted
        # Only groups fall back, and all columns of a rule have the same ones.
        wider, codes = [each.fell_back for each in comparisons if each.fell_back.any()], comparisons[0].codes
        return Coverage(
            checked=count(checked, rows),
            flagged=len(flagged),
            missing=count(scope, rows) - count(present, rows),
            excluded=rows - count(scope, rows),
            unfitted=count(present, rows) - count(checked, rows),
            fell_back=count(both(reduce(np.logical_or, wider)[codes], checked), rows) if wider else 0,
            idle=tuple(name for name, mask in by_column.items() if not count(mask, rows)),
            note=note,
            cannot_fire=None if len(flagged) or is_history else cannot_fire(rule, comparisons),
        )

    def _enough(self, masks: Sequence[Mask | None], flagged: Ints) -> Mask | None:
        """The rows where enough columns could vote, and those flagged regardless."""
        masked = [mask for mask in masks if mask is not None]
        needed = self.rule.votes - (len(masks) - len(masked))
        if needed <= 0:
            return None
        if needed == 1:
            enough = reduce(np.logical_or, masked[1:], masked[0].copy())
        else:
            enough = np.asarray(np.sum(masked, axis=0, dtype=np.uint16) >= needed)
        enough[flagged] = True
        return enough


def _as_fitted(batch: Batch, name: str, fit: ColumnFit) -> NumericColumn:
    return batch.measure_as(name, fit.kind, fit.origin, "its baseline was fitted on")


def _new_limits(
    evaluators: Sequence[FenceEvaluator], batch: Batch, statistics: Callable[..., Statistics | None]
) -> dict[tuple[FenceEvaluator, str], Limits]:
    found = _each_column(evaluators, batch, lambda each, name, shared: statistics(each, batch, name, shared))
    new = {key: each for key, each in found.items() if each}
    return dict(zip(new, Limits.of_each(list(new.values())), strict=True))


def _each_column(
    evaluators: Sequence[FenceEvaluator],
    batch: Batch,
    work: Callable[[FenceEvaluator, str, SharedSamples], _Output],
) -> dict[tuple[FenceEvaluator, str], _Output]:
    """`work` on each column of each rule. Columns run in parallel; their rules share statistics."""
    by_column: dict[str, list[FenceEvaluator]] = {}
    for evaluator in evaluators:
        rule = evaluator.rule
        batch.levels(rule.by)  # cached before the threads start
        if rule.window:
            batch.sequence(rule.by, rule.window.order)
        for name in rule.columns:
            by_column.setdefault(name, []).append(evaluator)

    def of_column(name: str) -> dict[tuple[FenceEvaluator, str], _Output]:
        shared: SharedSamples = {}
        return {(each, name): work(each, name, shared) for each in by_column[name]}

    done = parallel_map(of_column, list(by_column), batch.rows)
    return {key: output for column in done for key, output in column.items()}


def _flags(
    batch: Batch, comparison: Comparison, fit: ColumnFit | None, rows: Ints, stored: RuleFit | None
) -> list[Flags]:
    found, rule = comparison.flags(rows), comparison.limits.rule
    grouping = batch.levels(rule.by)[-1].grouping if rule.by else None
    for flags in found:
        profile = fit.profile if fit else fence_profile(comparison)
        flags.cause_search = CauseSearch(profile, grouping, flags.measure.name not in batch.dtypes)
        add_context(flags, profile, stored, batch)
    return found


def _fixed_limits(rule: Rule, unit: Unit) -> Limits:
    limits = {
        name: np.array([np.nan if limit is None else unit.encode_limit(limit)])
        for name, limit in rule.fence.limits().items()
    }
    return Limits(rule, statistics_table(pl.Series([ALL_ROWS]), np.zeros(1), limits), unit, None)
