"""The protocol between the engine and every method: fit, evaluate, explain and verify stored state."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints, Mask
from outlier_checks.common.errors import DataError
from outlier_checks.config.rule import Rule
from outlier_checks.engine.baseline.fits import RuleFit
from outlier_checks.engine.evaluate.coverage import Coverage
from outlier_checks.engine.explain.flags import Flags
from outlier_checks.engine.prepare.batch import Batch, NumericColumn, both


@dataclass
class RuleResult:
    """What one rule found in one batch. The flags carry the words that explain them."""

    flags: list[Flags]
    coverage: Coverage
    fit: RuleFit | None  # None for ranges and windows
    scores: Callable[[], Floats]  # for every row, NaN where skipped
    details: Mapping[str, Callable[[Ints], pl.DataFrame]]  # by column, the `details_table` of any rows


class RuleEvaluator(ABC):
    """Applies one rule to batches, with a stored fit or else with a fit of each batch to itself."""

    def __init__(self, rule: Rule, stored: RuleFit | None, from_history: bool) -> None:
        """A fit that is stored but not `from_history` was made on all parts of the batch being checked."""
        self.rule, self.stored, self.from_history = rule, stored, from_history
        self.rows_name = "baseline rows" if from_history else "batch rows"

    @abstractmethod
    def fit(self, batch: Batch) -> RuleFit:
        """The state to store in a baseline."""

    @abstractmethod
    def evaluate(self, batch: Batch) -> RuleResult: ...

    @abstractmethod
    def why_empty(self, fit: RuleFit) -> str | None:
        """The cause and the fix, if a new fit would check nothing."""

    @abstractmethod
    def verify(self, fit: RuleFit) -> None:
        """Raises ValueError or KeyError if a part of a stored fit is missing."""

    @classmethod
    def fit_all(cls, evaluators: Sequence[Self], batch: Batch) -> list[RuleFit]:
        """Override this and `evaluate_all` where several rules can share work."""
        return [each.fit(batch) for each in evaluators]

    @classmethod
    def evaluate_all(cls, evaluators: Sequence[Self], batch: Batch) -> list[RuleResult]:
        return [each.evaluate(batch) for each in evaluators]


def fit_rows(rule: Rule, measure: NumericColumn, scope: Mask | None) -> Mask | None:
    """The rows that a rule learns from."""
    usable = both(measure.finite, scope)
    if rule.transform is None:
        return usable
    if measure.unit.kind == "timestamp":
        raise DataError(f"Rule {rule.name!r}: {measure.name!r} holds timestamps, which have no logarithm.")
    return both(usable, measure.values > 0)


def on_rule_scale(rule: Rule, values: Floats) -> Floats:
    return np.log(values) if rule.transform else values


def details_table(
    measure: NumericColumn,
    rows: Ints,
    lower: Floats,
    upper: Floats,
    score: Floats,
    cutoff: Floats,
    group: pl.Series,
) -> pl.DataFrame:
    """How these rows were judged, flagged or not."""
    origin = float(measure.unit.origin)
    levels = {"value": measure.values.take(rows) + origin, "lower": lower + origin, "upper": upper + origin}
    figures = (levels | {"score": score, "cutoff": cutoff}).items()
    return pl.DataFrame(
        [*(pl.Series(name, each, nan_to_null=True) for name, each in figures), group.alias("group")]
    )
