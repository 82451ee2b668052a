"""Evaluates `relation` rules, and blames the cell whose repair best mends a flagged row."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Self, cast

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints, Mask, blocks, parallel_map, union
from outlier_checks.common.errors import DataError
from outlier_checks.common.number_format import percent_text
from outlier_checks.common.rounding import decimal_scale, round_at
from outlier_checks.config.rule import REPAIRS, Rule
from outlier_checks.engine.baseline.fits import ColumnFit, Profile, RuleFit, column_profile
from outlier_checks.engine.evaluate.by_group import Placement, groups_to_fit
from outlier_checks.engine.evaluate.coverage import Coverage
from outlier_checks.engine.evaluate.evaluator import RuleEvaluator, RuleResult, details_table
from outlier_checks.engine.explain.flags import Causes, Flags, Messages, invalid_flags
from outlier_checks.engine.prepare.batch import LOCAL_TIME, Batch, NumericColumn, both, count
from outlier_checks.engine.prepare.groups import ALL_ROWS
from outlier_checks.methods.relation.formula import Categories, Formula, Rows
from outlier_checks.methods.relation.method import Relation
from outlier_checks.methods.relation.search import MIN_ROWS, find_formula

FITTED_ROWS = 8_000
_MAX_CATEGORIES, _MAX_NUMBER_CATEGORIES = 500, 31
_PREFER_TARGET = (
    0.5  # on the scale of `_misfit`: where two repairs do as well, the rule's own column is blamed
)


class RelationEvaluator(RuleEvaluator):
    def fit(self, batch: Batch) -> RuleFit:
        rule, [target], scope = self.rule, self.rule.columns, batch.scope(self.rule.where)
        formulas, names = {}, [name for name in rule.inputs if name in batch.values or name in batch.keys]
        if rule.method.inputs and (unusable := [name for name in rule.inputs if name not in names]):
            raise DataError(
                f"Rule {rule.name!r}: {unusable[0]!r} holds neither values nor words. Remove it from given."
            )
        numbers = [name for name in names if name in batch.values and name not in batch.words]
        timestamps = {name for name in [target, *numbers] if batch.measure(name).unit.kind == "timestamp"}
        for label, rows in groups_to_fit(rule, batch, both(batch.measure(target).finite, scope), MIN_ROWS):
            rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), FITTED_ROWS)).astype(np.intp)]
            table = _candidates(
                batch, target, names, numbers, timestamps, rows, is_free=not rule.method.inputs
            )
            step = 1.0 if target in timestamps else _step(column_profile(batch.measure(target), scope))
            formulas[label] = find_formula(target, table, timestamps, step)
        inputs = [name for name in names if any(name in formula.inputs for formula in formulas.values())]
        inputs = list(rule.method.inputs or inputs)
        columns = {
            name: ColumnFit(column.unit.kind, 0, column_profile(column, scope))
            for name in [target, *inputs]
            if name in [target, *numbers] and (column := batch.measure(name, 0))
        }
        state = {
            "inputs": inputs,
            "word_inputs": [name for name in inputs if name not in columns],
            "groups": {label: formulas[label].as_json() for label in sorted(formulas)},
        }
        return RuleFit(columns, state=state)

    def why_empty(self, fit: RuleFit) -> str | None:
        return (
            None
            if fit.state["groups"]
            else f"relation needs at least {MIN_ROWS} rows to fit. Give it more history."
        )

    def verify(self, fit: RuleFit) -> None:
        for stored in [fit.state["groups"][ALL_ROWS], *fit.state["groups"].values()]:
            formula = Formula.from_json(stored)
            if not {*formula.inputs, *self.rule.columns} <= {*fit.columns, *fit.state["word_inputs"]}:
                raise ValueError("a formula names an unknown column")

    def evaluate(self, batch: Batch) -> RuleResult:
        return self.evaluate_all([self], batch)[0]

    @classmethod
    def evaluate_all(cls, evaluators: Sequence[Self], batch: Batch) -> list[RuleResult]:
        """Together, since other relations of a cell tell whether it is the wrong one."""
        relations = [
            _Applied(each.rule, batch, each.stored or each.fit(batch), each.rows_name) for each in evaluators
        ]
        rows = union(each.flagged for each in relations)
        blamed, repairs = _blame(relations, rows)
        return [each.result(rows, blamed, repairs) for each in relations]


def _step(profile: Profile) -> float:
    return 0.0 if profile.get("decimals") is None else 10.0 ** -profile["decimals"]


def _candidates(
    batch: Batch,
    target: str,
    names: list[str],
    numbers: list[str],
    timestamps: set[str],
    rows: Ints,
    is_free: bool,
) -> Rows:
    """The columns that may predict the target. A free choice leaves out those that only follow the time."""
    values = {name: batch.measure(name, 0).values[rows] for name in [target, *numbers]}
    values = {name: np.where(np.isfinite(each), each, np.nan) for name, each in values.items()}
    categories = {}
    for name in names:
        if name not in numbers or (name not in timestamps and _is_few_whole_numbers(values[name])):
            words = batch.words_of(name)
            used, codes = np.unique(words.codes[rows], return_inverse=True)
            if 1 < len(used) <= min(_MAX_CATEGORIES, len(rows) / 10):
                categories[name] = Categories(codes, words.text.gather(used).to_list())
    if is_free:
        is_dated = LOCAL_TIME in batch.keys
        order = (
            np.argsort(batch.keys[LOCAL_TIME].gather(rows).to_numpy()) if is_dated else np.arange(len(rows))
        )
        early, late = np.array_split(order, 2)
        values = {
            name: each
            for name, each in values.items()
            if name in (target, *timestamps) or not _moves_on(each[early], each[late])
        }
        categories = {
            name: each
            for name, each in categories.items()
            if np.isin(each.codes[late], each.codes[early]).mean() > 0.5
        }
    return Rows(values, categories)


def _is_few_whole_numbers(values: Floats) -> bool:
    distinct = np.unique(values[~np.isnan(values)])
    return len(distinct) <= _MAX_NUMBER_CATEGORIES and bool((distinct % 1 == 0).all())


def _moves_on(early: Floats, late: Floats) -> bool:
    """Whether the later values lie past nearly all earlier ones, as a counter's or a year's do."""
    if not len(early := early[~np.isnan(early)]):
        return True
    return bool(max(np.mean(late > early.max()), np.mean(late < early.min())) > 0.6)


class _Applied:
    """One relation rule on one batch."""

    def __init__(self, rule: Rule, batch: Batch, fit: RuleFit, rows_name: str) -> None:
        self.rule, self.fit, self._rows_name, self._batch = rule, fit, rows_name, batch
        self.threshold, self._scope = cast(Relation, rule.method).threshold, batch.scope(rule.where)
        self._placement = Placement.of(rule, batch, fit)
        self._formulas = {label: Formula.from_json(each) for label, each in fit.state["groups"].items()}
        self.columns: dict[str, NumericColumn] = {
            name: batch.measure_as(name, each.kind, 0, "its relation was fitted on")
            for name, each in fit.columns.items()
        }
        self.target = self.columns[rule.columns[0]]
        words = {
            name: batch.words_of(name) for formula in self._formulas.values() for name in formula.effects
        }
        self._table = Rows(
            {name: column.values for name, column in self.columns.items()},
            {name: Categories(each.codes, each.text.to_list()) for name, each in words.items()},
        )
        self._is_checked = np.zeros(batch.rows, bool)
        self.flagged = union(parallel_map(self._scan, list(blocks(batch.rows)), batch.rows))

    def _scan(self, block: slice) -> Ints:
        """Only rows past the narrowest bounds need their own, which take far longer to work out."""
        rows, table, suspects = np.arange(block.start, block.stop), self._table.take(block), []
        for label, at in self._placement.split(rows):
            formula, own = self._formulas[label], table.take(at)
            with np.errstate(invalid="ignore"):
                residuals = formula.target.of(own) - formula.predict(own)
            is_suspect = residuals > self.threshold * min(formula.above)
            is_suspect |= residuals < -self.threshold * min(formula.below)
            for names, crosses in ((formula.at_least, np.less), (formula.at_most, np.greater)):
                for name in names:
                    is_suspect |= crosses(own.numbers[self.target.name], own.numbers[name])
            self._is_checked[block][at] = residuals == residuals
            suspects.append(rows[at][is_suspect])
        rows = union(suspects)
        return rows[self.scores(rows) > 1]

    def _by_formula(
        self, rows: Ints, changed: tuple[str, Floats] | None = None
    ) -> Iterator[tuple[Formula, Ints | slice, Rows]]:
        table = self._table.take(rows)
        table = table.with_values(*changed) if changed else table
        return ((self._formulas[label], at, table.take(at)) for label, at in self._placement.split(rows))

    def scores(self, rows: Ints, changed: tuple[str, Floats] | None = None) -> Floats:
        """Of these rows, as they are or with one column changed."""
        scores = np.full(len(rows), np.nan)
        for formula, at, table in self._by_formula(rows, changed):
            scores[at] = formula.scores(table, self.threshold)
        is_judged = np.isfinite(self.target.values[rows]) & (
            True if self._scope is None else self._scope[rows]
        )
        return np.where(is_judged, scores, np.nan)

    def repairs(self, rows: Ints) -> dict[str, Floats]:
        """For each cell that a finding may blame, the value that would make the formula hold."""
        found: dict[str, Floats] = {}
        for formula, at, table in self._by_formula(rows):
            for name in formula.cells:
                if name == self.target.name or self.rule.action not in REPAIRS or name in self._batch.dtypes:
                    found.setdefault(name, np.full(len(rows), np.nan))[at] = formula.solve(name, table)
        return {name: self._rounded(name, values) for name, values in found.items()}

    def _rounded(self, name: str, values: Floats) -> Floats:
        values, column = np.where(np.isfinite(values), values, np.nan), self.fit.columns[name]
        decimals = 0 if column.kind == "timestamp" else column.profile.get("decimals")
        return round_at(values, decimal_scale(values, 6, 0) if decimals is None else 10.0**decimals)

    def _bounds(self, rows: Ints) -> Floats:
        bounds = np.full((3, len(rows)), np.nan)
        for formula, at, table in self._by_formula(rows):
            bounds[:, at] = formula.bounds(table, self.threshold, formula.predict(table))
        return bounds

    def _details(self, name: str, rows: Ints) -> pl.DataFrame:
        lower, _, upper = self._bounds(rows) if name == self.target.name else np.full((3, len(rows)), np.nan)
        return details_table(
            self.columns[name],
            rows,
            lower,
            upper,
            self.scores(rows),
            np.ones(len(rows)),
            self._placement.groups(rows),
        )

    def result(self, rows: Ints, blamed: np.ndarray, repairs: Floats) -> RuleResult:
        """`blamed` and `repairs` are for `rows`, those that any relation flagged."""
        at, total = np.searchsorted(rows, self.flagged), self._batch.rows
        blamed, repairs, own = blamed[at], repairs[at], self.repairs(self.flagged)
        # A relation that does not hold the blamed cell has a finding of its own, which ranks behind.
        is_blamed = np.zeros(len(at), bool)
        for name, values in own.items():
            is_blamed |= (blamed == name) & (~np.isnan(values) | (name == self.target.name))
        blamed = np.where(is_blamed, blamed, self.target.name)
        repairs = np.where(is_blamed, repairs, own.get(self.target.name, np.nan))
        flags = [
            self._flags(name, self.flagged[mine], repairs[mine], is_blamed[mine])
            for name in self.columns
            if (mine := blamed == name).any()
        ]
        invalid = (
            self.target.invalid
            if self._scope is None
            else self.target.invalid[self._scope[self.target.invalid]]
        )
        if len(invalid):
            flags.append(invalid_flags(self.rule, self.target, invalid, *np.full((2, len(invalid)), np.nan)))
        self._is_checked[self.flagged] = self._is_checked[invalid] = True
        checked = cast(Mask, both(self._is_checked, self._scope))
        present = both(self.target.present, self._scope)
        for column in self.columns.values():
            present = both(present, column.present)
        widest = self._formulas.get(ALL_ROWS)
        unfitted = count(both(present, ~checked), total)
        coverage = Coverage(
            checked=count(checked, total),
            flagged=len(self.flagged) + len(invalid),
            missing=count(self._scope, total) - count(checked, total) - unfitted,
            excluded=total - count(self._scope, total),
            unfitted=unfitted,
            fell_back=self._placement.count_fell_back(checked),
            note=f"found no column that predicts {self.target.name}"
            if widest and not widest.inputs
            else None,
        )

        def scores() -> Floats:
            scores = self.scores(np.arange(total))
            scores[invalid] = np.inf
            return scores

        return RuleResult(
            flags, coverage, self.fit, scores, {name: partial(self._details, name) for name in self.columns}
        )

    def _flags(self, name: str, rows: Ints, repairs: Floats, is_blamed: Mask) -> Flags:
        column, scores = self.columns[name], self.scores(rows)
        lower, _, upper = self._bounds(rows) if column is self.target else np.full((3, len(rows)), np.nan)
        values, groups = column.values[rows], self._placement.groups(rows)
        verb, since = np.empty((2, len(rows)), object)
        for formula, at, table in self._by_formula(rows):
            holds = f" in {percent_text(formula.holds_in, 1)} of {formula.rows:,} {self._rows_name}"
            verb[at], since[at] = (
                " should be " if formula.is_exact else " should be about ",
                formula.text() + holds,
            )
            for other, sign in [(each, 1) for each in formula.at_least] + [
                (each, -1) for each in formula.at_most
            ]:
                crosses = np.arange(len(rows))[at][
                    sign * (table.numbers[self.target.name] - table.numbers[other]) < 0
                ]
                since[crosses] = f"{self.target.name} {'≥' if sign > 0 else '≤'} {other}{holds}"
        words = pl.DataFrame(
            {
                "verb": pl.Series(verb.tolist(), dtype=pl.String),
                "repair": column.unit.show(repairs).set(pl.Series(np.isnan(repairs)), None),
                "since": pl.Series(since.tolist(), dtype=pl.String),
                "group": groups if self.rule.by else groups.clear(len(rows)),
                "remark": self._placement.remark(rows),
            }
        )
        start = (pl.col("verb") + pl.col("repair")).fill_null(" does not fit its row")
        tail = pl.concat_str(
            start, ", since " + pl.col("since"), " for " + pl.col("group"), "remark", ignore_nulls=True
        )
        at = np.flatnonzero(~np.isnan(repairs))
        unnamed = pl.Series(dtype=pl.String).clear(len(at))
        return Flags(
            *(self.rule, column, rows, values, lower, upper, repairs, scores),
            np.where(is_blamed, scores, 1.0),
            Messages(words.select("group", tail=tail), np.arange(len(rows))),
            Causes(at, unnamed, repairs[at], unnamed) if len(at) else None,
        )


def _blame(relations: Sequence[_Applied], rows: Ints) -> tuple[np.ndarray, Floats]:
    """For each flagged row, the column whose repair best mends all relations, and the repaired value."""
    blamed, values, best = (
        np.full(len(rows), "", object),
        np.full(len(rows), np.nan),
        np.full(len(rows), -np.inf),
    )
    before = [_misfit(each.threshold * each.scores(rows)) for each in relations]
    for relation in relations:
        at = np.searchsorted(rows, relation.flagged)
        for name, repaired in relation.repairs(relation.flagged).items() if len(at) else ():
            profile = relation.fit.columns[name].profile
            gain = _rarity(relation.columns[name].values[rows[at]], profile) - _rarity(repaired, profile)
            for other, misfit in zip(relations, before, strict=True):
                if name in other.columns:
                    gain += misfit[at] - _misfit(other.threshold * other.scores(rows[at], (name, repaired)))
            is_target = name == relation.target.name
            gain = (
                np.where(np.isnan(repaired), -1e9 if is_target else -np.inf, gain)
                + _PREFER_TARGET * is_target
            )
            better = gain > best[at]
            blamed[at[better]], values[at[better]], best[at[better]] = name, repaired[better], gain[better]
    return blamed, values


def _misfit(scores: Floats) -> Floats:
    """About minus the log-likelihood of a heavy-tailed residual; nothing for a row that is not judged."""
    return np.nan_to_num(2 * np.log1p((3 * np.minimum(scores, 1e6)) ** 2))


@np.errstate(all="ignore")
def _rarity(values: Floats, profile: Profile) -> Floats:
    """On the scale of `_misfit`, how unlikely values are in their column, whatever the rest of the row."""
    if not profile:
        return np.zeros(len(values))
    low, high = profile["quantiles"][0], profile["quantiles"][-1]
    excess = np.fmax(low - values, values - high).clip(0) / (high - low or abs(high) or 1)
    if low > 0:
        excess = np.fmax(excess, np.log(low / values.clip(1e-300)).clip(max=10) / 2)
    return np.nan_to_num(_misfit(excess) + 3 * ((values < 0) & (low >= 0)))
