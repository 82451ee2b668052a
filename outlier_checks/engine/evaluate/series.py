"""Fits and evaluates a `series` rule, one column at a time."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints, Mask, union
from outlier_checks.common.number_format import number_text
from outlier_checks.engine.baseline.fits import ColumnFit, RuleFit
from outlier_checks.engine.evaluate.coverage import Coverage
from outlier_checks.engine.evaluate.evaluator import RuleEvaluator, RuleResult, details_table
from outlier_checks.engine.evaluate.fences.windows import in_sequence
from outlier_checks.engine.explain.causes import placeholders_among
from outlier_checks.engine.explain.flags import Causes, Flags, Messages, invalid_flags
from outlier_checks.engine.prepare.batch import Batch, NumericColumn, both, count
from outlier_checks.engine.prepare.groups import ALL_ROWS, NO_SLOT, slots_by_group
from outlier_checks.methods import series

_JUMP, _SPIKE, _FLAT, _PLACEHOLDER = range(4)
_CAUSES = pl.Series([None, None, "stuck", "placeholder"])
_STATISTICS = ("rows", "change", "run")


class _Readings(NamedTuple):
    """The values of a column that are not placeholders, sorted by group and time."""

    column: NumericColumn
    rows: Ints
    groups: Ints
    times: Floats
    values: Floats
    placeholders: Ints  # the rows left out
    labels: pl.Series  # of the groups


@dataclass(frozen=True)
class _Scored:
    """One column, with a figure for each row of the batch. The score is NaN where a row was skipped."""

    column: NumericColumn
    groups: pl.Series
    kind: Ints
    score: Floats
    centre: Floats
    reach: Floats
    run: Floats
    usual_run: Floats

    def details(self, rows: Ints) -> pl.DataFrame:
        bounds = self.centre[rows] - self.reach[rows], self.centre[rows] + self.reach[rows]
        return details_table(
            self.column, rows, *bounds, self.score[rows], np.ones(len(rows)), self.groups[rows]
        )


class SeriesEvaluator(RuleEvaluator):
    """The fit holds how each group usually moves. A group that it lacks is compared with its own readings."""

    def fit(self, batch: Batch) -> RuleFit:
        columns, groups = {}, dict[str, dict[str, dict[str, float]]]()
        for name in self.rule.columns:
            readings = self._readings(batch, name)
            columns[name] = ColumnFit(readings.column.unit.kind, readings.column.unit.origin, {})
            usual = series.usual_behaviour(readings.values, readings.groups, len(readings.labels))
            for label, statistics in zip(readings.labels, pl.DataFrame(usual).to_dicts(), strict=True):
                if statistics["rows"] >= series.MIN_READINGS:
                    groups.setdefault(label, {})[name] = statistics
        return RuleFit(columns, state={"groups": dict(sorted(groups.items()))})

    def why_empty(self, fit: RuleFit) -> str | None:
        for name in self.rule.columns:
            if not any(name in group for group in fit.state["groups"].values()):
                return (
                    f"the history has no series of {series.MIN_READINGS} readings in {name!r}. "
                    "Check the data, and the rule's order, by and where."
                )
        return None

    def verify(self, fit: RuleFit) -> None:
        if problem := self.why_empty(fit):
            raise ValueError(problem)
        for group in fit.state["groups"].values():
            for name, statistics in group.items():
                if name not in fit.columns or not np.isfinite([statistics[key] for key in _STATISTICS]).all():
                    raise ValueError("a statistic is not a number")

    def evaluate(self, batch: Batch) -> RuleResult:
        rule, scope = self.rule, batch.scope(self.rule.where)
        scored = [self._scored(batch, name) for name in rule.columns]
        flags = [each for column in scored for each in self._flags(column)]
        scores = reduce(np.fmax, (each.score for each in scored))
        checked, in_scope = count(~np.isnan(scores), batch.rows), count(scope, batch.rows)
        has_value = reduce(np.logical_or, (~np.isnan(each.column.values) for each in scored))
        is_placed = both(both(has_value, scope), batch.measure(str(rule.order)).finite)
        unfitted = count(both(np.isnan(scores), is_placed), batch.rows)
        coverage = Coverage(
            checked=checked,
            flagged=len(union(each.rows for each in flags)),
            missing=in_scope - checked - unfitted,
            excluded=batch.rows - in_scope,
            unfitted=unfitted,
            idle=tuple(each.column.name for each in scored if np.isnan(each.score).all()),
        )
        details = {each.column.name: each.details for each in scored}
        return RuleResult(flags, coverage, self.stored, lambda: scores, details)

    def _readings(self, batch: Batch, name: str) -> _Readings:
        column, by = batch.measure(name), self.rule.by
        if self.stored:
            fit = self.stored.columns[name]
            column = batch.measure_as(name, fit.kind, fit.origin, "its baseline was fitted on")
        rows, groups, times = in_sequence(self.rule, batch, both(column.finite, batch.scope(self.rule.where)))
        values = column.values[rows]
        real: Mask = ~placeholders_among(values) if column.unit.is_plain else np.ones(len(rows), bool)
        labels = batch.levels(by)[-1].labels if by else pl.Series([ALL_ROWS])
        return _Readings(column, rows[real], groups[real], times[real], values[real], rows[~real], labels)

    def _usual(self, batch: Batch, readings: _Readings) -> dict[str, Floats]:
        """For each group of the batch: the stored statistics, or else those of its own readings."""
        name, stored = readings.column.name, self.stored.state["groups"] if self.stored else {}
        known = {label: group[name] for label, group in stored.items() if name in group}
        slots, _ = slots_by_group(batch.levels(self.rule.by), pl.Series(list(known), dtype=pl.String))
        is_new = (slots == NO_SLOT)[readings.groups]
        own = series.usual_behaviour(readings.values[is_new], readings.groups[is_new], len(slots))
        fitted = {key: np.array([*(each[key] for each in known.values()), np.nan]) for key in _STATISTICS}
        return {key: np.where(slots == NO_SLOT, own[key], fitted[key][slots]) for key in _STATISTICS}

    def _scored(self, batch: Batch, name: str) -> _Scored:
        readings = self._readings(batch, name)
        column, rows, groups, times, values, placeholders, labels = readings
        usual = self._usual(batch, readings)
        kind, (score, centre, reach, run, usual_run) = (
            np.zeros(batch.rows, np.intp),
            np.full((5, batch.rows), np.nan),
        )

        lengths, _ = series.run_lengths(values, groups)
        run[rows], usual_run[rows] = np.repeat(lengths, lengths), usual["run"][groups]
        flatness = run[rows] / series.flat_line_limit(usual_run[rows])
        is_known = usual["rows"][groups] >= series.MIN_READINGS
        is_flat, moves = is_known & (flatness > 1), is_known & (flatness <= 1)
        kind[rows[is_flat]], score[rows[is_flat]] = _FLAT, flatness[is_flat]

        rows, values, groups = rows[moves], values[moves], groups[moves]
        threshold = cast(series.Series, self.rule.method).threshold
        expected = series.expected_readings(values, times[moves], groups, usual["change"][groups], threshold)
        kind[rows], centre[rows], reach[rows] = expected.in_spike, expected.centre, expected.reach
        score[rows] = np.abs(values - expected.centre) / np.maximum(expected.reach, np.finfo(float).tiny)

        invalid, scope = column.invalid, batch.scope(self.rule.where)
        kind[placeholders] = _PLACEHOLDER
        score[placeholders] = score[invalid if scope is None else invalid[scope[invalid]]] = np.inf
        by = self.rule.by
        names = labels[batch.levels(by)[-1].codes] if by else pl.Series(dtype=pl.String).clear(batch.rows)
        return _Scored(column, names, kind, score, centre, reach, run, usual_run)

    def _flags(self, scored: _Scored) -> list[Flags]:
        column, rows, found = scored.column, np.flatnonzero(scored.score > 1), []
        is_valid = np.isfinite(column.values[rows])
        if len(invalid := rows[~is_valid]):
            found.append(invalid_flags(self.rule, column, invalid, *np.full((2, len(invalid)), np.nan)))
        if len(rows := rows[is_valid]):
            kind, centre, reach, score = (
                scored.kind[rows],
                scored.centre[rows],
                scored.reach[rows],
                scored.score[rows],
            )
            everywhere, suggested = np.arange(len(rows)), np.where(kind == _SPIKE, centre, np.nan)
            causes = Causes(
                everywhere, _CAUSES[kind], column.unit.round(suggested), pl.Series([""] * len(rows))
            )
            figures = column.values[rows], centre - reach, centre + reach, centre, score, score
            found.append(
                Flags(self.rule, column, rows, *figures, Messages(_reasons(scored, rows), everywhere), causes)
            )
        return found


def _reasons(scored: _Scored, rows: Ints) -> pl.DataFrame:
    """For each flagged row, its group and the words that follow its value."""
    unit = scored.column.unit
    facts = {
        "kind": scored.kind[rows],
        "group": scored.groups[rows],
        "centre": unit.show(scored.centre[rows]),
        "reach": unit.of_distances.show(scored.reach[rows]),
        "run": number_text(scored.run[rows]),
        "usual_run": number_text(scored.usual_run[rows]),
    }
    place = (" for " + pl.col("group")).fill_null("")
    tails = {
        _JUMP: pl.format(
            " is a sudden jump{}: the reading beside it is {}, and a change of up to {} would pass",
            place,
            "centre",
            "reach",
        ),
        _SPIKE: pl.format(
            " is a spike{}: the readings around it suggest {}, give or take {}", place, "centre", "reach"
        ),
        _FLAT: pl.format(
            " is stuck{}: {} equal readings in a row, where more than {} is rare", place, "run", "usual_run"
        ),
        _PLACEHOLDER: pl.format(" is a placeholder for a missing reading{}", place),
    }
    tail = pl.coalesce(pl.when(pl.col("kind") == kind).then(text) for kind, text in tails.items())
    return pl.DataFrame(facts).select("group", tail=tail)
