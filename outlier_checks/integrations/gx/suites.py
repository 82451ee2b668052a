"""Builds suites and expectations from rules."""

from typing import Any

from great_expectations import ExpectationSuite
from great_expectations.expectations.expectation import Expectation
from great_expectations.expectations.metadata_types import FailureSeverity

from outlier_checks.checks import BaselineLike
from outlier_checks.engine.engine import Engine
from outlier_checks.integrations.bounds import rule_of
from outlier_checks.integrations.gx.builtin import guard, stock_expectation
from outlier_checks.integrations.gx.expectations import ExpectRowsToPassOutlierRule, ExpectRunToPass
from outlier_checks.integrations.serialization import RulesLike, engine_for, pack

DEFAULT_NAME = "outlier_checks"
LEDGER = "outlier_checks_ledger"
_MARKUP = set('<>"')


def to_suite(engine: Engine, *, name: str | None = None, gate: bool = False, stock: bool = True) -> Any:
    """With `gate`, the suite passes when a run would. Without `stock`, every expectation is ours."""
    suite = ExpectationSuite(name or DEFAULT_NAME, _expectations(engine, gate, stock))
    if engine.config.ledger:
        suite.meta[LEDGER] = str(engine.config.ledger)
    return suite


def add_rules(
    suite: ExpectationSuite,
    rules: RulesLike,
    baseline: BaselineLike = None,
    *,
    gate: bool = False,
    stock: bool = True,
) -> ExpectationSuite:
    """Adds the rules, and their guard, to a suite that is saved or not."""
    for expectation in _expectations(engine_for(rules, baseline), gate, stock):
        suite.add_expectation(expectation)
    return suite


def _expectations(engine: Engine, gate: bool, stock: bool) -> list[Expectation]:
    packs = pack(engine)
    expectations = [_expectation(packed, gate, stock) for packed in packs]
    ours = [rule_of(each.rule).name for each in expectations if isinstance(each, ExpectRowsToPassOutlierRule)]
    if gate:
        expectations.insert(0, ExpectRunToPass(rules=packs))
    return [*expectations, guard(ours)] if ours else expectations


def _expectation(packed: str, gate: bool, stock: bool) -> Expectation:
    rule = rule_of(packed)
    options: dict[str, Any] = {
        "severity": FailureSeverity.WARNING if rule.action == "warn" else FailureSeverity.CRITICAL,
        "meta": {"rule": rule.name},
    }
    if gate and rule.action != "fail":
        options["mostly"] = 0
    # Data Docs writes a `column` into its page unescaped.
    [column, *others] = rule.columns
    if others or _MARKUP.intersection(column):
        return ExpectRowsToPassOutlierRule(rule=packed, **options)
    plain = stock_expectation(packed, **options) if stock and not gate else None
    return plain or ExpectRowsToPassOutlierRule(rule=packed, column=column, **options)
