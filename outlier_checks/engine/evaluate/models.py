"""Evaluates a rule with a model for each group: stored, or fitted on the batch itself."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from outlier_checks.common import rounding
from outlier_checks.common.arrays import Floats, Ints, Mask, union
from outlier_checks.common.number_format import number_text
from outlier_checks.config.rule import Rule
from outlier_checks.engine.baseline.fits import ColumnFit, GroupModel, RuleFit, column_profile
from outlier_checks.engine.evaluate.by_group import groups_to_fit, members
from outlier_checks.engine.evaluate.coverage import Coverage
from outlier_checks.engine.evaluate.evaluator import (
    RuleEvaluator,
    RuleResult,
    details_table,
    fit_rows,
    on_rule_scale,
)
from outlier_checks.engine.explain.causes import likely_causes
from outlier_checks.engine.explain.flags import (
    FELL_BACK,
    NEVER_SEEN,
    Flags,
    Messages,
    compared_with,
    invalid_flags,
)
from outlier_checks.engine.prepare.batch import Batch, NumericColumn, both, count
from outlier_checks.engine.prepare.groups import ALL_ROWS, NO_SLOT, Level, slots_by_group
from outlier_checks.methods import Model
from outlier_checks.methods.base import State
from outlier_checks.methods.models.attribution import attribute
from outlier_checks.methods.statistics.sampling import seeded_sample

_ORDINARY_ROWS = 500


@dataclass(frozen=True)
class _Points:
    measures: list[NumericColumn]
    scope: Mask | None
    levels: list[Level]
    usable: Mask | None  # the rows with every input
    rows: Ints  # their numbers
    matrix: Floats


class ModelEvaluator(RuleEvaluator):
    def __init__(self, rule: Rule, stored: RuleFit | None, from_history: bool) -> None:
        super().__init__(rule, stored, from_history)
        self.model = cast(Model, rule.method)
        self.fewest_rows = self.model.fewest_rows(len(rule.columns))

    def why_empty(self, fit: RuleFit) -> str | None:
        if fit.models:
            return None
        needs = f"{self.model.method} needs at least {self.fewest_rows} complete rows to fit"
        return f"{needs}. Give it more history."

    def verify(self, fit: RuleFit) -> None:
        columns = [fit.columns[name] for name in self.rule.columns]
        for model in [fit.models[ALL_ROWS], *fit.models.values()]:
            self.model.score(model.state, model.ordinary[:1].reshape(1, len(columns)))
            self.model.cutoff(model.state)

    def fit(self, batch: Batch) -> RuleFit:
        points = self._points(batch)
        models = {}
        for label, own in self._groups(batch, points):
            matrix = points.matrix[own]
            state = (
                self.model.fit_with_cutoff(matrix)[0]
                if self.model.needs_fitted_scores
                else self.model.fit(matrix)
            )
            sample = seeded_sample(matrix, _ORDINARY_ROWS)
            models[label] = self._group_model(len(matrix), state, sample, self.model.score(state, sample))
        return RuleFit(self._column_fits(points), dict(sorted(models.items())))

    def evaluate(self, batch: Batch) -> RuleResult:
        points = self._points(batch)
        groups = {} if self.stored else dict(self._groups(batch, points))
        labels = pl.Series(list(self.stored.models if self.stored else groups), dtype=pl.String)
        group_slots, is_wider = slots_by_group(points.levels, labels)
        codes = (
            points.levels[-1].codes.take(points.rows)
            if points.levels
            else np.zeros(len(points.rows), np.intp)
        )
        slots, fell_back = group_slots.take(codes), is_wider.take(codes)

        models = dict(self.stored.models) if self.stored else {}
        scores, cutoffs = np.full((2, len(points.rows)), np.nan)
        for label, compared in zip(labels, members(slots + 1, len(labels) + 1)[1:], strict=True):
            if not len(compared):
                continue
            if self.stored:
                scores[compared] = self.model.score(models[label].state, points.matrix[compared])
            else:
                matrix = points.matrix[groups[label]]
                state, fitted_scores = self.model.fit_with_cutoff(matrix)
                models[label] = self._group_model(len(matrix), state, matrix, fitted_scores)
                scores[compared] = fitted_scores[np.searchsorted(groups[label], compared)]
            cutoffs[compared] = self.model.cutoff(models[label].state)

        fit = self.stored or RuleFit(self._column_fits(points), models)
        flagged = np.flatnonzero(scores > cutoffs)
        never_seen = fit.never_saw(points.levels[-1].labels) if is_wider.any() else is_wider
        found = ModelFindings(
            points.rows[flagged],
            points.matrix[flagged],
            scores[flagged],
            cutoffs[flagged],
            labels.gather(slots[flagged]),
            fell_back[flagged],
            never_seen.take(codes[flagged]),
        )
        flags = model_flags(self.rule, self.model, points.measures, fit, found, self.rows_name)
        invalid = list(self._invalid(points))
        grouping = points.levels[-1].grouping if points.levels else None
        for each in [*flags, *invalid]:
            profile = fit.columns[each.measure.name].profile
            each.causes = likely_causes(each, profile, grouping, each.measure.name not in batch.dtypes)
        invalid_rows = union(each.rows for each in invalid)

        by_row = np.full((3, batch.rows), np.nan)
        by_row[:, points.rows] = scores, cutoffs, np.where(slots == NO_SLOT, np.nan, slots)
        by_row[0, invalid_rows] = np.inf
        in_scope, unfitted = count(points.scope, batch.rows), int(np.count_nonzero(slots == NO_SLOT))
        coverage = Coverage(
            checked=len(points.rows) - unfitted + len(invalid_rows),
            flagged=len(flagged) + len(invalid_rows),
            missing=in_scope - len(points.rows) - len(invalid_rows),
            excluded=batch.rows - in_scope,
            unfitted=unfitted,
            fell_back=int(np.count_nonzero(fell_back)),
            note=f"{self.model.method} needs at least {self.fewest_rows} complete rows" if unfitted else None,
        )
        details = {measure.name: partial(_details, measure, by_row, labels) for measure in points.measures}
        return RuleResult([*flags, *invalid], coverage, fit, lambda: by_row[0], details)

    def _points(self, batch: Batch) -> _Points:
        rule, scope = self.rule, batch.scope(self.rule.where)
        if self.stored:
            fits = self.stored.columns
            measures = [
                batch.measure_as(name, fits[name].kind, fits[name].origin, "its baseline was fitted on")
                for name in rule.columns
            ]
        else:
            measures = [batch.measure(name, 0 if rule.transform else None) for name in rule.columns]
        usable = reduce(both, (fit_rows(rule, measure, scope) for measure in measures))
        rows = np.arange(batch.rows) if usable is None else np.flatnonzero(usable)
        matrix = on_rule_scale(rule, np.column_stack([measure.values.take(rows) for measure in measures]))
        return _Points(measures, scope, batch.levels(rule.by), usable, rows, matrix)

    def _groups(self, batch: Batch, points: _Points) -> Iterator[tuple[str, Ints]]:
        """Every group that has enough rows for a model, with their positions among the points."""
        for label, rows in groups_to_fit(self.rule, batch, points.usable, self.fewest_rows):
            yield label, rows if points.usable is None else np.searchsorted(points.rows, rows)

    def _group_model(self, rows: int, state: State, scored: Floats, scores: Floats) -> GroupModel:
        ordinary = scored.compress(scores <= self.model.cutoff(state), axis=0)
        return GroupModel(rows, state, seeded_sample(ordinary if len(ordinary) else scored, _ORDINARY_ROWS))

    def _column_fits(self, points: _Points) -> dict[str, ColumnFit]:
        return {
            measure.name: ColumnFit(
                measure.unit.kind, measure.unit.origin, column_profile(measure, points.scope)
            )
            for measure in points.measures
        }

    def _invalid(self, points: _Points) -> Iterator[Flags]:
        for measure in points.measures:
            rows = (
                np.union1d(measure.invalid, np.flatnonzero(measure.values <= 0))
                if self.rule.transform
                else measure.invalid
            )
            if len(rows := rows if points.scope is None else rows[points.scope[rows]]):
                yield invalid_flags(self.rule, measure, rows, *np.full((2, len(rows)), np.nan))


def _details(measure: NumericColumn, by_row: Floats, labels: pl.Series, rows: Ints) -> pl.DataFrame:
    (scores, cutoffs, slots), no_bound = by_row[:, rows], np.full(len(rows), np.nan)
    groups = labels.gather(pl.Series(slots, nan_to_null=True).cast(pl.UInt32))
    return details_table(measure, rows, no_bound, no_bound, scores, cutoffs, groups)


class ModelFindings(NamedTuple):
    rows: Ints
    points: Floats
    scores: Floats
    cutoffs: Floats
    groups: pl.Series
    fell_back: Mask
    never_seen: Mask


def model_flags(
    rule: Rule,
    model: Model,
    measures: Sequence[NumericColumn],
    fit: RuleFit,
    found: ModelFindings,
    source: str,
) -> list[Flags]:
    """One finding for each row, under the column to blame."""
    if not len(found.rows):
        return []
    (blamed, given, sizes), typical = np.empty((3, len(found.rows)), np.intp), np.empty(len(found.rows))
    for label, rows in (
        found.groups.to_frame("group").with_row_index().group_by("group").agg("index").iter_rows()
    ):
        blamed[rows], given[rows], typical[rows] = attribute(fit.models[label].ordinary, found.points[rows])
        sizes[rows] = fit.models[label].rows
    typical = np.exp(typical) if rule.transform else typical
    with np.errstate(divide="ignore"):
        severity = found.scores / found.cutoffs

    place, sample = compared_with(bool(rule.by), source)
    tail = pl.concat_str(
        pl.when("is_high").then(pl.lit(" is high")).otherwise(pl.lit(" is low")),
        "given",
        " (about " + pl.col("typical") + f" is typical): {model.method} {model.score_name} ",
        pl.col("score") + " is above " + pl.col("cutoff"),
        place,
        " (" + sample,
        pl.when("never_seen")
        .then(pl.lit(f"{NEVER_SEEN})"))
        .when("fell_back")
        .then(pl.lit(f"{FELL_BACK})"))
        .otherwise(pl.lit(")")),
    )
    words = pl.DataFrame(
        {
            "group": found.groups,
            "rows": number_text(sizes.astype(float)),
            "fell_back": found.fell_back,
            "never_seen": found.never_seen,
            "given": _given_text(measures, given, found.rows),
            "score": _brief(found.scores, np.ceil),
            "cutoff": _brief(found.cutoffs, rounding.down),
        }
    )
    flags = []
    for index in np.unique(blamed):
        measure, at = measures[index], np.flatnonzero(blamed == index)
        rows, usual = found.rows[at], typical[at]
        values = measure.values[rows]
        # An estimate deserves few digits: those that tell it from the value.
        gap_scale = rounding.decimal_scale(usual - values, 2, 0)
        usual_text = measure.unit.show(
            rounding.round_at(usual, np.fmax(gap_scale, rounding.decimal_scale(usual, 3, 0)))
        )
        messages = (
            words[at]
            .with_columns(is_high=values >= usual, typical=usual_text)
            .select(group=pl.col("group") if rule.by else pl.lit(None, pl.String), tail=tail)
        )
        no_bound = np.full(len(at), np.nan)
        flags.append(
            Flags(
                rule,
                measure,
                rows,
                values,
                no_bound,
                no_bound,
                usual,
                found.scores[at],
                severity[at],
                Messages(messages, np.arange(len(at))),
            )
        )
    return flags


def _brief(values: Floats, direction: rounding.Rounding) -> pl.Series:
    return number_text(rounding.round_at(values, rounding.decimal_scale(values, 3, 0), direction))


def _given_text(measures: Sequence[NumericColumn], given: Ints, rows: Ints) -> pl.Series:
    """Such as " for Weight 3,320", or nothing where the value is odd on its own."""
    texts, positions = [pl.Series([""])], np.zeros(len(rows), np.intp)
    for index in np.unique(given[given >= 0]):
        measure, at = measures[index], np.flatnonzero(given == index)
        positions[at] = sum(map(len, texts)) + np.arange(len(at))
        texts.append(f" for {measure.name} " + measure.unit.show(measure.values[rows[at]]))
    return pl.concat(texts).gather(positions)
