"""Evaluates a rule whose bounds are fixed, stored, fitted on the batch itself, or fitted in windows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self, TypeVar

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints, Mask, parallel_map, union
from outlier_checks.config.rule import Rule
from outlier_checks.engine.baseline.fits import ColumnFit, RuleFit
from outlier_checks.engine.evaluate.coverage import Coverage
from outlier_checks.engine.evaluate.evaluator import RuleEvaluator, RuleResult, fit_rows
from outlier_checks.engine.evaluate.fences.comparison import Comparison, fence_profile
from outlier_checks.engine.evaluate.fences.fit import SharedSamples, fit_groups, statistics_table
from outlier_checks.engine.evaluate.fences.limits import Limits, with_exact_limits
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
        # The threshold is kept for `diff` alone: changing it needs no refit.
        return [
            RuleFit(columns, state=each.rule.method.model_dump(mode="json", include={"threshold"}))
            for each, columns in zip(evaluators, _each_column(evaluators, batch, cls.fit_column), strict=True)
        ]

    @classmethod
    def evaluate_all(cls, evaluators: Sequence[Self], batch: Batch) -> list[RuleResult]:
        scanned = zip(evaluators, _each_column(evaluators, batch, cls._scan), strict=True)
        return [evaluator._combine(batch, list(columns.values())) for evaluator, columns in scanned]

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

    def fit_column(self, batch: Batch, name: str, shared: SharedSamples) -> ColumnFit:
        return self._self_fitted(batch, name, shared, every_level=True)[1]

    def compare(self, batch: Batch, name: str, shared: SharedSamples) -> tuple[Comparison, ColumnFit | None]:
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
            return self._self_fitted(batch, name, shared, every_level=False)
        fit = self.stored.columns[name]
        measure = batch.measure_as(name, fit.kind, fit.origin, "its baseline was fitted on")
        if (name, measure.unit) not in self._limits:
            assert fit.groups is not None
            self._limits[name, measure.unit] = Limits(rule, fit.groups, measure.unit, self.rows_name)
        return self._placed(batch, measure, self._limits[name, measure.unit], rule.by), fit

    def _self_fitted(
        self, batch: Batch, name: str, shared: SharedSamples, every_level: bool
    ) -> tuple[Comparison, ColumnFit]:
        rule = self.rule
        measure = batch.measure(name, 0 if rule.transform else None)
        usable = fit_rows(rule, measure, batch.scope(rule.where))
        groups = fit_groups(rule, measure, usable, batch.levels(rule.by), every_level, shared)
        comparison = self._placed(batch, measure, Limits(rule, groups, measure.unit, self.rows_name), rule.by)
        return comparison, ColumnFit(
            measure.unit.kind, measure.unit.origin, fence_profile(comparison), groups
        )

    def _placed(
        self, batch: Batch, measure: NumericColumn, limits: Limits, by: tuple[str, ...]
    ) -> Comparison:
        levels, fitted = batch.levels(by), limits.table["group"]
        slots, fell_back = slots_by_group(levels, fitted)
        codes = levels[-1].codes if levels else None
        return Comparison(measure, limits, batch.scope(self.rule.where), codes, slots, fell_back)

    def _scan(self, batch: Batch, name: str, shared: SharedSamples) -> Scanned:
        comparison, fit = self.compare(batch, name, shared)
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
        partial = [mask for mask in masks if mask is not None]
        needed = self.rule.votes - (len(masks) - len(partial))
        if needed <= 0:
            return None
        if needed == 1:
            enough = reduce(np.logical_or, partial[1:], partial[0].copy())
        else:
            enough = np.asarray(np.sum(partial, axis=0, dtype=np.uint16) >= needed)
        enough[flagged] = True
        return enough


def _each_column(
    evaluators: Sequence[FenceEvaluator],
    batch: Batch,
    work: Callable[[Any, Batch, str, SharedSamples], _Output],
) -> list[dict[str, _Output]]:
    """For each rule, `work` on each of its columns. Columns run in parallel; their rules share statistics."""
    by_column: dict[str, list[FenceEvaluator]] = {}
    for evaluator in evaluators:
        rule = evaluator.rule
        batch.levels(rule.by)  # cached before the threads start
        if rule.window:
            batch.sequence(rule.by, rule.window.order)
        for name in rule.columns:
            by_column.setdefault(name, []).append(evaluator)

    def of_column(name: str) -> dict[FenceEvaluator, _Output]:
        shared: SharedSamples = {}
        return {evaluator: work(evaluator, batch, name, shared) for evaluator in by_column[name]}

    done = dict(zip(by_column, parallel_map(of_column, list(by_column), batch.rows), strict=True))
    return [{name: done[name][each] for name in each.rule.columns} for each in evaluators]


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
