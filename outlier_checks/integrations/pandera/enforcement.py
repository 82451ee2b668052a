"""What each action means in pandera: an error, a warning, a repair or a dropped row."""

import copy
import logging
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from pandera.errors import SchemaError, SchemaErrorReason, SchemaErrors, SchemaWarning

from outlier_checks.common.errors import DataError
from outlier_checks.config.rule import REPAIRS
from outlier_checks.integrations.bounds import rule_of
from outlier_checks.integrations.judging import Judged, judge_together
from outlier_checks.integrations.pandera.check import RuleCheck
from outlier_checks.integrations.pandera.failures import check_output, failure_cases, message
from outlier_checks.integrations.pandera.placement import Placed
from outlier_checks.io.frames import Frame

_log = logging.getLogger("outlier_checks")


class Enforcement:
    """The rules of a schema on one frame."""

    def __init__(self, schema: Any, frame: Frame, placed: list[Placed]) -> None:
        self._schema, self._frame, self._placed = schema, frame, placed
        self._judged = judge_together([each.packed for each in placed], frame)
        # For each family, the rules that change the data: a check with raise_warning only warns.
        self._acting: dict[Judged, list[Placed]] = {}
        for each in placed:
            if isinstance(judged := self._judged[each.packed], Judged) and not each.check.raise_warning:
                self._acting.setdefault(judged, []).append(each)

    def errors(self) -> list[SchemaError]:
        """Warnings are given on the way."""
        errors = [error for each in self._placed for error in self._errors_of(each)]
        for judged, acting in self._acting.items():
            errors += self._too_many_removed(judged, acting)
        return errors

    def output(self) -> tuple[Any, list[SchemaError]]:
        """The frame after repairs and drops, and what the repairs broke in the user's own columns."""
        frame, keep, repaired = self._frame, np.ones(len(self._frame), bool), set()
        for judged, acting in self._acting.items():
            outcomes = judged.verdict_of([rule_of(each.packed).name for each in acting])
            frame, keep = outcomes.repaired(frame), keep & outcomes.is_clean
            repaired |= {repair.column for repair in outcomes.repairs}
        if not keep.all():
            _log.info("Outlier rules dropped %d of %d rows.", len(keep) - keep.sum(), len(keep))
            frame = frame.filter(keep)
        return frame.native, [error for name in repaired for error in self._recheck(name, frame.native)]

    def _errors_of(self, placed: Placed) -> Iterator[SchemaError]:
        judged, rule = self._judged[placed.packed], rule_of(placed.packed)
        if isinstance(judged, DataError):
            error = self._error(placed, str(judged), str(judged), SchemaErrorReason.CHECK_ERROR)
            error.__cause__ = judged
            yield error
            return
        if note := judged.rule_results[rule.name].coverage.warning:
            _warn(f"Rule {rule.name!r} {note}.")
        findings = judged.findings(rule.name)
        if findings.is_empty():
            return
        if rule.action == "warn" or placed.check.raise_warning:
            _warn(message(placed.packed, findings))
            return
        if placed.drops and rule.action != "fail":
            return
        if rule.action in REPAIRS:
            is_repaired = findings["action"] == rule.action
            if is_repaired.any():
                _warn(message(placed.packed, findings.filter(is_repaired), f"({rule.action}) repaired"))
            findings = findings.filter(~is_repaired)
        if len(findings):
            yield self._failure(placed, findings, message(placed.packed, findings))

    def _too_many_removed(self, judged: Judged, acting: list[Placed]) -> Iterator[SchemaError]:
        """Past max_removed nothing is dropped, and the findings that would have gone are reported."""
        if not (dropping := [each for each in acting if each.drops]):
            return
        outcomes = judged.verdict_of([rule_of(each.packed).name for each in acting])
        removed, config = outcomes.rows - int(outcomes.is_clean.sum()), judged.engine.config
        if removed <= config.most_removed(outcomes.rows):
            return
        limit = config.max_removed
        gate = f"{removed:,} of {outcomes.rows:,} rows would be removed, more than max_removed {limit!s}."
        for each in dropping:
            findings = judged.findings(rule_of(each.packed).name)
            if len(findings := findings.filter(pl.col("action").is_in(["quarantine", "drop"]))):
                yield self._failure(each, findings, f"{gate} {message(each.packed, findings)}")

    def _failure(self, placed: Placed, findings: pl.DataFrame, text: str) -> SchemaError:
        shown = findings.head(placed.check.n_failure_cases or len(findings))
        error = self._error(
            placed, text, failure_cases(self._frame, shown), SchemaErrorReason.DATAFRAME_CHECK
        )
        error.check_output = check_output(self._frame, findings)
        return error

    def _error(self, placed: Placed, text: str, cases: Any, reason: SchemaErrorReason) -> SchemaError:
        rule, check = rule_of(placed.packed), placed.check
        is_named = isinstance(check, RuleCheck) and len(check.rules) == 1 and check.name != "outliers"
        return SchemaError(
            self._schema,
            self._frame.native,
            text,
            failure_cases=cases,
            check=RuleCheck(
                [placed.packed], placed.drops, check.name if is_named else None, error=check.error
            ),
            check_index=placed.number,
            reason_code=reason,
            column_name=rule.columns[0] if len(rule.columns) == 1 else None,
        )

    def _recheck(self, name: str, data: Any) -> list[SchemaError]:
        """A blanked cell must not slip past nullable=False, nor a clipped one past the user's checks."""
        if name not in self._schema.columns:
            return []
        column = copy.copy(self._schema.columns[name])
        column.checks = [
            each for each in column.checks if all(each is not ours.check for ours in self._placed)
        ]
        column.parsers, column.coerce, column.drop_invalid_rows, column.default = [], False, False, None
        try:
            column.validate(data, lazy=True)
        except SchemaErrors as failed:
            return list(failed.schema_errors)
        return []


def _warn(text: str) -> None:
    warnings.warn(text, SchemaWarning, stacklevel=2)
