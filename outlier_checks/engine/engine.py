"""(rules, data, baseline) -> verdict. The API, the CLI, pandera, GX and Spark all score through here."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import polars as pl

from outlier_checks.common.arrays import parallel_map
from outlier_checks.common.errors import DataError
from outlier_checks.config.config import Config
from outlier_checks.engine.baseline.fits import RuleFit
from outlier_checks.engine.baseline.state import Baseline, fit_settings
from outlier_checks.engine.evaluate.fences.evaluator import FenceEvaluator
from outlier_checks.engine.evaluate.fences.fit import SharedSamples
from outlier_checks.engine.evaluate.models.evaluator import ModelEvaluator
from outlier_checks.engine.explain.findings import assemble
from outlier_checks.engine.explain.flags import RuleResult
from outlier_checks.engine.outcomes import RowOutcomes
from outlier_checks.engine.prepare.batch import Batch
from outlier_checks.engine.prepare.columns import expected_kinds, prepare
from outlier_checks.engine.prepare.concat import stacked
from outlier_checks.engine.repairs import plan_repairs
from outlier_checks.methods import Model
from outlier_checks.parsing.parser import TextParser

_Output = TypeVar("_Output")


class Engine:
    """Rules bound to a baseline, or to none. It keeps what it can reuse, so one serves many batches."""

    def __init__(self, config: Config, baseline: Baseline | None = None) -> None:
        self.config, self.baseline = config, baseline
        self.fences: dict[str, FenceEvaluator] = {}
        self.models: dict[str, ModelEvaluator] = {}
        self._kinds = expected_kinds(config)
        if baseline:
            baseline.verify(config)
        for name, rule in config.rules.items():
            frozen = baseline.fits[name] if baseline and rule.is_fitted else None
            if frozen:
                self._kinds |= {column: fit.kind for column, fit in frozen.columns.items()}
            rows_name = "baseline rows" if baseline else "batch rows"
            if isinstance(rule.method, Model):
                self.models[name] = ModelEvaluator(rule, frozen, rows_name)
            else:
                self.fences[name] = FenceEvaluator(rule, frozen, rows_name)

    @property
    def judges_rows_alone(self) -> bool:
        """Whether a batch gets the same verdicts in pieces as it does whole."""
        rules = self.config.rules.values()
        return not any(rule.needs_neighbours or (rule.is_fitted and not self.baseline) for rule in rules)

    def prepare(
        self, columns: pl.DataFrame, parser: TextParser | None = None, later_piece: bool = False
    ) -> Batch:
        """`columns` holds `config.rule_inputs`."""
        parser = parser or TextParser(self.config.read, decimal_hint=".")
        parser.known_units = self.baseline.units if self.baseline else {}
        batch = prepare(
            self.config,
            columns,
            parser,
            self._kinds,
            self.baseline.zones if self.baseline else {},
            later_piece,
        )
        if self.baseline:
            self.baseline.verify_units(parser.units())
        return batch

    def prepare_pieces(self, pieces: Iterable[pl.DataFrame], parser: TextParser) -> Batch:
        """Parsed piece by piece, since numbers take far less memory than their text."""
        return stacked(self.prepare(piece, parser, index > 0) for index, piece in enumerate(pieces))

    def judge(self, batch: Batch) -> dict[str, RuleResult]:
        scanned = self._each_column(batch, list(self.fences.values()), FenceEvaluator.scan)
        rule_results = {
            name: judge.conclude(batch, list(scanned[name].values())) for name, judge in self.fences.items()
        }
        rule_results |= {name: judge.judge(batch) for name, judge in self.models.items()}
        return {name: rule_results[name] for name in self.config.rules}

    def fit(self, batch: Batch) -> Baseline:
        fences = [judge for judge in self.fences.values() if judge.rule.is_fitted]
        fits = {
            name: RuleFit(columns, {})
            for name, columns in self._each_column(batch, fences, FenceEvaluator.fit_column).items()
        }
        fits |= {name: judge.fit(batch) for name, judge in self.models.items()}
        return self.baseline_from(fits, batch.zones, batch.parser.units())

    def baseline_from(
        self, fits: dict[str, RuleFit], zones: dict[str, str], units: dict[str, str]
    ) -> Baseline:
        """Refuses a fit that would check nothing."""
        for name, fit in fits.items():
            if name in self.models and not fit.models:
                judge = self.models[name]
                raise DataError(
                    f"Rule {name!r}: {judge.model.method} needs at least {judge.fewest_rows} "
                    f"complete rows to fit. Give it more history."
                )
            for column, each in fit.columns.items():
                if each.groups is not None and each.groups.is_empty():
                    raise DataError(
                        f"Rule {name!r}: the history has no usable value in {column!r}. "
                        "Check the data, and the rule's where and transform."
                    )
        rules = [rule for rule in self.config.rules.values() if rule.is_fitted]
        settings = {rule.name: fit_settings(rule, self.config) for rule in rules}
        return Baseline(settings, {rule.name: fits[rule.name] for rule in rules}, zones, units)

    def _each_column(
        self,
        batch: Batch,
        judges: list[FenceEvaluator],
        work: Callable[[FenceEvaluator, Batch, str, SharedSamples], _Output],
    ) -> dict[str, dict[str, _Output]]:
        """Columns run side by side. The rules of one column run in turn, and share its statistics."""
        by_column: dict[str, list[FenceEvaluator]] = {}
        for judge in judges:
            batch.levels(judge.rule.by)  # once, before the threads start
            if judge.rule.window:
                batch.sequence(judge.rule.by, judge.rule.window.order)
            for name in judge.rule.columns:
                by_column.setdefault(name, []).append(judge)

        def of_column(name: str) -> dict[str, _Output]:
            shared: SharedSamples = {}
            return {judge.rule.name: work(judge, batch, name, shared) for judge in by_column[name]}

        done = dict(zip(by_column, parallel_map(of_column, list(by_column), batch.rows), strict=True))
        return {
            judge.rule.name: {name: done[name][judge.rule.name] for name in judge.rule.columns}
            for judge in judges
        }


def decide(batch: Batch, rule_results: dict[str, RuleResult]) -> RowOutcomes:
    flags = [each for rule_result in rule_results.values() for each in rule_result.flags]
    repairs = plan_repairs(flags, batch)
    return RowOutcomes(batch.rows, assemble(flags), repairs)
