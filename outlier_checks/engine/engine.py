"""Rules bound to a baseline: prepares columns, fits them and evaluates them. It opens no files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import polars as pl

from outlier_checks.common.arrays import map_by_key
from outlier_checks.common.errors import DataError
from outlier_checks.config.config import Config
from outlier_checks.engine.baseline.fits import RuleFit
from outlier_checks.engine.baseline.state import BaselineState, fit_settings
from outlier_checks.engine.evaluate.category import CategoryEvaluator
from outlier_checks.engine.evaluate.evaluator import RuleEvaluator, RuleResult
from outlier_checks.engine.evaluate.fences.evaluator import FenceEvaluator
from outlier_checks.engine.evaluate.models import ModelEvaluator
from outlier_checks.engine.evaluate.relation import RelationEvaluator
from outlier_checks.engine.evaluate.series import SeriesEvaluator
from outlier_checks.engine.prepare.batch import Batch
from outlier_checks.engine.prepare.columns import expected_kinds, prepare
from outlier_checks.engine.prepare.concat import concat_batches
from outlier_checks.engine.prepare.groups import comparable
from outlier_checks.parsing.parser import TextParser

EVALUATORS: dict[str, type[RuleEvaluator]] = {
    "fence": FenceEvaluator,
    "model": ModelEvaluator,
    "relation": RelationEvaluator,
    "category": CategoryEvaluator,
    "series": SeriesEvaluator,
}
"""By the name that a method gives as its `evaluator`."""


def with_small_groups(fit: RuleFit, labels: pl.Series) -> RuleFit:
    """Records which of the history's groups, `labels`, got no fit of their own."""
    small = labels.filter(~labels.is_in(fit.group_labels().implode()))
    return replace(fit, small_groups=small.sort().to_list())


class Engine:
    """It caches what does not depend on the batch, so one engine serves many batches."""

    def __init__(
        self,
        config: Config,
        baseline: BaselineState | None = None,
        batch_fits: Mapping[str, RuleFit] | None = None,
    ) -> None:
        """With no baseline, `batch_fits` may give the fits of a batch that is then evaluated in parts."""
        fits = baseline.fits if baseline else batch_fits or {}
        choosing = [
            name for name, rule in config.rules.items() if rule.method.inputs is None and name in fits
        ]
        config = config.with_inputs({name: fits[name].state.get("inputs", ()) for name in choosing})
        self.config, self.baseline = config, baseline
        self.evaluators = {
            name: EVALUATORS[rule.method.evaluator](
                rule, fits.get(name) if rule.is_fitted else None, from_history=baseline is not None
            )
            for name, rule in config.rules.items()
        }
        if baseline:
            baseline.verify(config, lambda rule, fit: self.evaluators[rule.name].verify(fit))
        self._kinds = expected_kinds(config)
        for stored in filter(None, (each.stored for each in self.evaluators.values())):
            self._kinds = dict.fromkeys(stored.state.get("word_inputs", ())) | self._kinds
            self._kinds |= {column: fit.kind for column, fit in stored.columns.items()}

    def for_columns(self, names: Sequence[str]) -> "Engine":
        """For data with these columns, among which a rule with no stored fit may choose its inputs."""
        if any(each.rule.method.inputs is None and not each.stored for each in self.evaluators.values()):
            return Engine(self.config.with_candidate_inputs(names))
        return self

    @property
    def can_stream(self) -> bool:
        """Whether each row's outcome depends on that row alone, so that a batch can be checked in chunks."""
        return not any(
            each.rule.needs_neighbours or (each.rule.is_fitted and not each.stored)
            for each in self.evaluators.values()
        )

    @cached_property
    def known_groups(self) -> dict[tuple[str, ...], pl.Series]:
        """For each `by`, every group that the baseline's history had."""
        known: dict[tuple[str, ...], list[pl.Series]] = {}
        for each in self.evaluators.values():
            if each.from_history and each.stored and each.stored.small_groups is not None:
                labels = [each.stored.group_labels(), pl.Series(each.stored.small_groups, dtype=pl.String)]
                known.setdefault(each.rule.by, []).extend(labels)
        return {by: comparable(pl.concat(labels)).unique() for by, labels in known.items()}

    @property
    def hashed_columns(self) -> list[str]:
        """The input columns in which the duplicates check looks for repeats."""
        known = self.baseline and self.baseline.batches and self.baseline.batches["duplicates"]
        return known["columns"] if known and self.config.batches.checks.duplicates.action != "off" else []

    def prepare(
        self, columns: pl.DataFrame, parser: TextParser | None = None, is_part: bool = False
    ) -> Batch:
        """`columns` holds `config.rule_inputs`. `is_part`: they are only some of the batch's rows."""
        parser = parser or TextParser(self.config.read, decimal_hint=".")
        parser.known_units = self.baseline.units if self.baseline else {}
        zones = self.baseline.zones if self.baseline else {}
        batch = prepare(self.config, columns, parser, self._kinds, zones, is_part)
        if self.baseline:
            for name, unit in parser.units().items():
                if unit != self.baseline.units.get(name, unit):  # perhaps only in the first rows
                    parser.review_format(name)
            self.baseline.verify_units(parser.units())
        return batch

    def prepare_chunks(self, chunks: Iterable[pl.DataFrame], parser: TextParser) -> Batch:
        """One batch, parsed chunk by chunk, since numbers take far less memory than their text."""
        return concat_batches(self.prepare_each(chunks, parser))

    def prepare_each(self, chunks: Iterable[pl.DataFrame], parser: TextParser) -> Iterator[Batch]:
        for index, chunk in enumerate(chunks):
            yield self.prepare(chunk, parser, is_part=index > 0)
        parser.all_chunks = None  # it has now seen every row, and need not read them again

    def evaluate(self, batch: Batch) -> dict[str, RuleResult]:
        evaluators = list(self.evaluators.values())
        results = map_by_key(evaluators, type, lambda kind, alike: kind.evaluate_all(alike, batch))
        return dict(zip(self.evaluators, results, strict=True))

    def fit(self, batch: Batch) -> BaselineState:
        """The rules' part of a baseline. `fit_baseline` in the pipeline adds what the batches look like."""
        evaluators = [each for each in self.evaluators.values() if each.rule.is_fitted]
        fits = map_by_key(evaluators, type, lambda kind, alike: kind.fit_all(alike, batch))
        by_rule = {
            rule.name: with_small_groups(fit, batch.levels(rule.by)[-1].labels) if rule.by else fit
            for rule, fit in zip((each.rule for each in evaluators), fits, strict=True)
        }
        return self.baseline_from(by_rule, batch.zones, batch.parser.units())

    def baseline_from(
        self, fits: dict[str, RuleFit], zones: dict[str, str], units: dict[str, str]
    ) -> BaselineState:
        """Refuses a fit that would check nothing."""
        for name, fit in fits.items():
            if problem := self.evaluators[name].why_empty(fit):
                raise DataError(f"Rule {name!r}: {problem}")
        rules = [rule for rule in self.config.rules.values() if rule.is_fitted]
        settings = {rule.name: fit_settings(rule, self.config) for rule in rules}
        return BaselineState(settings, {rule.name: fits[rule.name] for rule in rules}, zones, units)
