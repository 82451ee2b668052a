"""Compiles rules to GX suites and expectations."""

import sys
from typing import Any

from great_expectations import ExpectationSuite
from great_expectations import expectations as gxe
from great_expectations.expectations.expectation import Expectation
from great_expectations.expectations.metadata_types import FailureSeverity

from outlier_checks.engine.engine import Engine
from outlier_checks.integrations.bounds import plain_range
from outlier_checks.integrations.gx.expectations import (
    GUARDED,
    ExpectBatchChecksToPass,
    ExpectRowsToPassOutlierRule,
    ExpectRunToPass,
    guard,
)
from outlier_checks.integrations.rule_sets import is_batch_checks, replaced_by, rule_of
from outlier_checks.integrations.serialization import (
    BATCH_CHECKS,
    RulesLike,
    deserialize,
    engine_for,
    has_batch_settings,
    serialize,
)
from outlier_checks.pipeline.run import BaselineLike

DEFAULT_NAME = "outlier_checks"
_BUILTIN_RULE = "outlier_checks_rule"  # in the meta of a built-in expectation, for WriteRunFolder
_MARKUP = set('<>"')


def to_suite(engine: Engine, *, name: str | None = None, gate: bool = False, stock: bool = False) -> Any:
    """With `gate`, the suite passes when a run would. With `stock`, plain fences become GX's own."""
    expectations = _expectations(engine, gate, stock)
    names = _names_to_guard(expectations)
    return ExpectationSuite(name or DEFAULT_NAME, [*expectations, guard(names)] if names else expectations)


def add_rules(
    suite: ExpectationSuite,
    rules: RulesLike,
    baseline: BaselineLike = None,
    *,
    gate: bool = False,
    stock: bool = False,
) -> ExpectationSuite:
    """Adds the rules and their guard to a suite, saved or not. They replace rules of the same names."""
    new = _expectations(engine_for(rules, baseline), gate, stock)
    new_texts = [text for each in new for text in saved_rules(each)]
    replaced = replaced_by([text for each in suite.expectations for text in saved_rules(each)], new_texts)
    guarded, shortened = [], []
    for old in list(suite.expectations):
        texts, names = saved_rules(old), (old.meta or {}).get(GUARDED, [])
        if names or replaced.intersection(texts):
            suite.delete_expectation(old)
            guarded += names
            staying = [text for text in texts if text not in replaced]
            if not all(map(is_batch_checks, staying)):
                shortened.append(old.copy(update={"rules": staying, "id": None}))
    for expectation in [*shortened, *new]:
        suite.add_expectation(expectation)
    # A rule that an old guard names and that is not replaced stays guarded, also if GX has erased it.
    renewed = {BATCH_CHECKS, *(deserialize(text).name for text in new_texts)}
    names = [*(name for name in guarded if name not in renewed), *_names_to_guard(suite.expectations)]
    if names:
        suite.add_expectation(guard(list(dict.fromkeys(names))))
    return suite


def saved_rules(expectation: Expectation) -> list[str]:
    """The serialized rules that an expectation stands for. None for one of the user's own."""
    if isinstance(expectation, ExpectRowsToPassOutlierRule):
        return [expectation.rule]
    if isinstance(expectation, ExpectBatchChecksToPass | ExpectRunToPass):
        return expectation.rules
    text = (expectation.meta or {}).get(_BUILTIN_RULE)
    if not text or not (settings := _range_settings(text)):
        return []
    settings |= {"row_condition": None, "strict_min": False, "strict_max": False}
    is_unedited = all(getattr(expectation, name) == value for name, value in settings.items())
    return [text] if is_unedited else []


def _expectations(engine: Engine, gate: bool, stock: bool) -> list[Expectation]:
    rules, batch_checks = serialize(engine)
    expectations = [_expectation(text, gate, stock and not gate) for text in rules]
    if gate:
        return [ExpectRunToPass(rules=[*rules, batch_checks] if batch_checks else rules), *expectations]
    if batch_checks and (_names_to_guard(expectations) or has_batch_settings(engine.config)):
        expectations.append(ExpectBatchChecksToPass(rules=[*rules, batch_checks]))
    return expectations


def _expectation(text: str, gate: bool, prefer_builtin: bool) -> Expectation:
    rule = rule_of(text)
    options: dict[str, Any] = {
        "severity": FailureSeverity.WARNING if rule.action == "warn" else FailureSeverity.CRITICAL,
        "meta": {"rule": rule.name},
    }
    if gate and rule.action != "fail":
        options["mostly"] = 0
    [column, *others] = rule.columns
    if others or _MARKUP.intersection(column):  # Data Docs writes a `column` into its page unescaped
        return ExpectRowsToPassOutlierRule(rule=text, **options)
    if prefer_builtin and (settings := _range_settings(text)):
        options["meta"][_BUILTIN_RULE] = text
        return gxe.ExpectColumnValuesToBeBetween(**settings, **options)
    return ExpectRowsToPassOutlierRule(rule=text, column=column, **options)


def _range_settings(text: str) -> dict[str, Any] | None:
    if not (plain := plain_range(text)):
        return None
    column, lower, upper = plain
    largest = sys.float_info.max  # in place of an open side, since infinity is flagged there too
    return {"column": column, "min_value": max(lower, -largest), "max_value": min(upper, largest)}


def _names_to_guard(expectations: list[Expectation]) -> list[str]:
    texts = [each.rule for each in expectations if isinstance(each, ExpectRowsToPassOutlierRule)]
    texts += [text for each in expectations for text in saved_rules(each) if is_batch_checks(text)]
    return [deserialize(text).name for text in texts]
