"""What each action means in pandera: an error, a warning, a repair or a dropped row."""

import logging
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pandera.errors import SchemaError, SchemaErrorReason, SchemaWarning

from outlier_checks.common.errors import DataError
from outlier_checks.common.rounding import counted
from outlier_checks.config.rule import REPAIRS
from outlier_checks.integrations.descriptions import describe_rule
from outlier_checks.integrations.pandera.check import (
    FrameRun,
    RuleCheck,
    check_output,
    failure_cases,
    row_labels,
)
from outlier_checks.integrations.rule_sets import RuleSetRuns, is_batch_checks, rule_of
from outlier_checks.integrations.serialization import deserialize
from outlier_checks.io.frames import Frame

_log = logging.getLogger("outlier_checks")

_REASONS_IN_MESSAGE = 5
_REMOVING = ("quarantine", "drop")


class SchemaRule(NamedTuple):
    """One rule, or the batch checks, as a schema holds it."""

    text: str
    check: RuleCheck
    number: int  # of the check, among those of its schema or column
    drops: bool


class Enforcement:
    """The rules of a schema on one frame."""

    def __init__(
        self, schema: Any, frame: Frame, rules: list[SchemaRule], input_rows: Callable[[], pl.Series | None]
    ) -> None:
        """`input_rows` gives each row's position in the caller's frame, if pandera has dropped some."""
        self._schema, self._frame, self._rules, self._input_rows = schema, frame, rules, input_rows
        builtin = [text for each in rules if is_batch_checks(each.text) for text in each.check.builtin_rules]
        self._runs = RuleSetRuns([*(each.text for each in rules), *builtin], lambda ts: FrameRun(ts, frame))

    def errors(self) -> list[SchemaError]:
        """Also issues the warnings."""
        errors: list[SchemaError] = []
        all_ran = True
        for rule in sorted(self._rules, key=lambda each: is_batch_checks(each.text)):
            try:
                errors += self._errors_of(rule, self._runs.of(rule.text))
            except DataError as cause:
                if all_ran or not is_batch_checks(rule.text):  # else a rule has given the same cause
                    errors.append(self._error(rule, str(cause), str(cause), SchemaErrorReason.CHECK_ERROR))
                    errors[-1].__cause__ = cause
                all_ran = False
        return errors

    def output(self) -> tuple[Frame, np.ndarray]:
        """Every row after the repairs, and whether to keep it. Call it only if there are no errors."""
        frame, keep = self._frame, np.ones(len(self._frame), bool)
        for run in dict.fromkeys(self._runs.of(each.text) for each in self._rules):
            frame = run.outcomes.repaired(frame)
        for run in dict.fromkeys(self._runs.of(each.text) for each in self._rules if each.drops):
            keep &= run.outcomes.is_clean
        for rule in self._rules:
            if rule.drops and not rule.check.ignore_na and not rule.check.raise_warning:
                keep[self._runs.of(rule.text).missing_cells(rule.text)["row"].to_numpy()] = False
        if not keep.all():
            _log.info("Outlier rules dropped %d of %d rows.", len(keep) - keep.sum(), len(keep))
        return frame, keep

    def _errors_of(self, rule: SchemaRule, run: FrameRun) -> Iterator[SchemaError]:
        name = deserialize(rule.text).name
        if is_batch_checks(rule.text):
            yield from self._incidents(rule, run)
        elif note := run.verdict.stats.coverage[name].warning:
            _warn(f"Rule {name!r} {note}.")
        if not rule.check.ignore_na and len(missing := run.missing_cells(rule.text)):
            if rule.check.raise_warning:
                _warn(self._message(rule, missing))
            elif not rule.drops:
                yield self._failure(rule, missing)
        too_many = run.verdict.too_many_removed if rule.drops else None
        failing = ("fail",) if rule.drops and not too_many else ("fail", *_REMOVING)
        if (warned := run.findings(rule.text, "warn")) is not None:
            _warn(self._message(rule, warned))
        if not rule.drops and (repaired := run.findings(rule.text, *REPAIRS)) is not None:
            _warn(self._message(rule, repaired, f"({repaired['action'][0]}) repaired"))
        if (failed := run.findings(rule.text, *failing)) is not None:
            yield self._failure(rule, failed, f"{too_many}. " if too_many else "")

    def _incidents(self, rule: SchemaRule, run: FrameRun) -> Iterator[SchemaError]:
        for incident in run.verdict.incidents:
            message = f"Batch check {incident.check!r}: {incident.reason}"
            if incident.action == "accepted":
                continue
            if incident.action != "fail" or rule.check.raise_warning:
                _warn(message)
                continue
            case = pl.DataFrame(
                [(None, incident.column, incident.reason)],
                {"row": pl.Int64, "column": pl.String, "reason": pl.String},
                orient="row",
            )
            yield self._error(
                rule, message, failure_cases(self._frame, case), SchemaErrorReason.DATAFRAME_CHECK
            )

    def _failure(self, rule: SchemaRule, findings: pl.DataFrame, prefix: str = "") -> SchemaError:
        shown = self._in_input(findings.head(rule.check.n_failure_cases or len(findings)))
        cases = failure_cases(self._frame, shown)
        message = prefix + self._message(rule, findings)
        error = self._error(rule, message, cases, SchemaErrorReason.DATAFRAME_CHECK)
        error.check_output = check_output(self._frame, findings)
        return error

    def _in_input(self, findings: pl.DataFrame) -> pl.DataFrame:
        positions = self._input_rows()
        return findings if positions is None else findings.with_columns(row=positions.gather(findings["row"]))

    def _message(self, rule: SchemaRule, findings: pl.DataFrame, verb: str = "flagged") -> str:
        """Short however many findings there are, where pandera's own message would list them all."""
        rows = counted(findings["row"].n_unique(), "row")
        if is_batch_checks(rule.text):
            lines = [f"The batch checks {verb} {rows}."]
        else:
            lines = [f"Rule {deserialize(rule.text).name!r} {verb} {rows}: {describe_rule(rule.text)}."]
        first = self._in_input(findings.head(_REASONS_IN_MESSAGE))
        labels = row_labels(self._frame, first["row"])
        lines += [f"  row {label}: {reason}" for label, reason in zip(labels, first["reason"], strict=True)]
        if len(findings) > _REASONS_IN_MESSAGE:
            lines.append(f"  and {len(findings) - _REASONS_IN_MESSAGE:,} more findings")
        return "\n".join(lines)

    def _error(self, rule: SchemaRule, message: str, cases: Any, reason: SchemaErrorReason) -> SchemaError:
        check = rule.check
        columns = () if is_batch_checks(rule.text) else rule_of(rule.text).columns
        name = check.name if len(check.rules) == 1 and check.name != "outliers" else None
        return SchemaError(
            self._schema,
            self._frame.native,
            message,
            failure_cases=cases,
            check=RuleCheck([rule.text], rule.drops, name, error=check.error),
            check_index=rule.number,
            reason_code=reason,
            column_name=columns[0] if len(columns) == 1 else None,
        )


def _warn(message: str) -> None:
    warnings.warn(message, SchemaWarning, stacklevel=2)
