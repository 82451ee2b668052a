"""Evaluates a `category` rule."""

from functools import partial
from typing import Any, cast

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints
from outlier_checks.engine.baseline.fits import RuleFit
from outlier_checks.engine.evaluate.by_group import Placement, groups_to_fit
from outlier_checks.engine.evaluate.coverage import Coverage
from outlier_checks.engine.evaluate.evaluator import RuleEvaluator, RuleResult, details_table
from outlier_checks.engine.explain.flags import Causes, Flags, Messages
from outlier_checks.engine.prepare.batch import Batch, NumericColumn, both, count
from outlier_checks.engine.prepare.groups import ALL_ROWS
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.methods.category import Category, is_misspelt, nearest

MIN_WORDS = 20
_MAX_SUGGESTED = 2_000  # distinct words in a chunk; with more, they are not slips of the finger
_SCORE = 2.0  # of a rare word; one more for a word that was never seen


class CategoryEvaluator(RuleEvaluator):
    def fit(self, batch: Batch) -> RuleFit:
        groups: dict[str, dict[str, Any]] = {}
        for name in self.rule.columns:
            words = batch.words_of(name)
            usable = both(words.present, batch.scope(self.rule.where))
            for label, rows in groups_to_fit(self.rule, batch, usable, MIN_WORDS):
                codes, counts = np.unique(words.codes[rows], return_counts=True)
                by_word = dict(zip(words.text.gather(codes), counts.tolist(), strict=True))
                groups.setdefault(label, {})[name] = cast(Category, self.rule.method).fit(by_word)
        return RuleFit({}, state={"groups": dict(sorted(groups.items()))})

    def why_empty(self, fit: RuleFit) -> str | None:
        for name in self.rule.columns:
            if name not in fit.state["groups"].get(ALL_ROWS, {}):
                return f"category needs at least {MIN_WORDS} words in {name!r} to fit. Give it more history."
        return None

    def verify(self, fit: RuleFit) -> None:
        if self.why_empty(fit):
            raise KeyError(ALL_ROWS)
        for vocabulary in (each for group in fit.state["groups"].values() for each in group.values()):
            if vocabulary.keys() not in ({"rows"}, {"rows", "known", "rare"}):
                raise ValueError("a vocabulary is incomplete")

    def evaluate(self, batch: Batch) -> RuleResult:
        rule, fit = self.rule, self.stored or self.fit(batch)
        placement, scope = Placement.of(rule, batch, fit), batch.scope(rule.where)
        flags, scores, details, is_present = [], {}, {}, np.zeros(batch.rows, bool)
        for name in rule.columns:
            words, nothing = batch.words_of(name), np.full(batch.rows, np.nan)
            column = NumericColumn(name, Unit(), nothing, np.zeros(batch.rows, bool), None, words=words)
            usable = both(words.present, scope)
            rows = np.arange(batch.rows) if usable is None else np.flatnonzero(usable)
            is_present[rows], scores[name] = True, nothing.copy()
            for label, at in placement.split(rows):
                if "known" in (vocabulary := fit.state["groups"][label].get(name, {})):
                    scores[name][rows[at]] = self._scores(words.text, vocabulary).take(words.codes[rows[at]])
            if len(flagged := np.flatnonzero(scores[name] > 1)):
                flags.append(self._flags(column, fit, placement, flagged, scores[name][flagged]))
            details[name] = partial(_details, column, placement, scores[name])
        worst = np.fmax.reduce(list(scores.values()))
        is_checked = worst >= 0
        is_open = [
            name for name, each in fit.state["groups"].get(ALL_ROWS, {}).items() if "known" not in each
        ]
        coverage = Coverage(
            checked=count(is_checked, 0),
            flagged=count(worst > 1, 0),
            missing=count(scope, batch.rows) - count(is_present, 0),
            excluded=batch.rows - count(scope, batch.rows),
            unfitted=count(is_present & ~is_checked, 0),
            fell_back=placement.count_fell_back(is_checked),
            note=f"leaves {', '.join(is_open)} alone, where new words are common" if is_open else None,
        )
        return RuleResult(flags, coverage, fit, lambda: worst, details)

    def _scores(self, words: pl.Series, vocabulary: dict[str, Any]) -> Floats:
        is_known, is_rare = (
            words.is_in(list(vocabulary[key])).fill_null(True).to_numpy() for key in ("known", "rare")
        )
        scores = np.select([is_known, is_rare], [0, _SCORE], _SCORE + 1)
        if cast(Category, self.rule.method).only_typos and len(new := np.flatnonzero(~is_known & ~is_rare)):
            scores[new] *= is_misspelt(words.gather(new), vocabulary["known"])
        return scores

    def _flags(
        self, column: NumericColumn, fit: RuleFit, placement: Placement, rows: Ints, scores: Floats
    ) -> Flags:
        assert column.words
        found = pl.DataFrame(
            {
                "group": placement.groups(rows),
                "word": column.words.text.gather(column.words.codes[rows]),
                "remark": placement.remark(rows),
            }
        )
        cases = found.unique(maintain_order=True)
        index = found.join(cases.with_row_index(), on=cases.columns, how="left", maintain_order="left")[
            "index"
        ]
        tails, suggestions = [], []
        for label, word, remark in cases.iter_rows():
            vocabulary = fit.state["groups"][label][column.name]
            times = vocabulary["rare"].get(word, 0)
            seen = {0: "was never seen", 1: "was seen only once"}.get(times, f"was seen only {times} times")
            suggestion = nearest(word, vocabulary["known"]) if len(cases) <= _MAX_SUGGESTED else None
            group = f" for {label}{remark}" if self.rule.by else ""
            tail = f" {seen} in {vocabulary['rows']:,} {self.rows_name}{group}"
            tails.append(tail + (f": probably {suggestion!r}" if suggestion else ""))
            suggestions.append(suggestion)
        groups = cases["group"] if self.rule.by else cases["group"].clear(len(cases))
        suggested = pl.Series(suggestions, dtype=pl.String).gather(index)
        at, nothing = suggested.is_not_null().arg_true().to_numpy(), np.full(len(rows), np.nan)
        names, remarks = (pl.repeat(text, len(at), eager=True) for text in ("typo", ""))
        return Flags(
            *(self.rule, column, rows, nothing, nothing, nothing, nothing, scores, scores),
            Messages(pl.DataFrame({"group": groups, "tail": tails}), index.to_numpy()),
            Causes(at, names, nothing[at], remarks, suggested.gather(at)) if len(at) else None,
        )


def _details(column: NumericColumn, placement: Placement, scores: Floats, rows: Ints) -> pl.DataFrame:
    nothing = np.full(len(rows), np.nan)
    return details_table(
        column, rows, nothing, nothing, scores[rows], np.ones(len(rows)), placement.groups(rows)
    )
