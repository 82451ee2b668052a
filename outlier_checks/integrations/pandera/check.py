"""The pandera Check that holds saved rules, and their findings as pandera's failure cases."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, get_args

import numpy as np
import pandas as pd
import polars as pl
from pandera.api.checks import Check

from outlier_checks.common.errors import ConfigError, DataError
from outlier_checks.config.rule import Action
from outlier_checks.engine.batch_checks.affected_rows import SEGMENT_RULE
from outlier_checks.engine.explain.findings import SCHEMA
from outlier_checks.integrations.pandera.internals import CHECK_OUTPUT_KEY, CheckResult
from outlier_checks.integrations.rule_sets import (
    RuleSet,
    RuleSetRuns,
    engine_of,
    is_batch_checks,
    unsettled_by_rule,
)
from outlier_checks.integrations.serialization import deserialize, on_column
from outlier_checks.io.frames import Frame, PolarsFrame, as_frame
from outlier_checks.io.open_data import open_data
from outlier_checks.pipeline.run import Run

# Where the check is not registered, from_yaml raises with this name, so the name says what to do.
SAVED_NAME = "outlier rule (import outlier_checks.pandera before loading this schema)"
OWN_COLUMN = "(the column that holds this check)"
ACTIONS = get_args(Action)


class FrameRun:
    """One rule set, run on one frame."""

    def __init__(self, texts: RuleSet, frame: Frame) -> None:
        engine = engine_of(*texts)
        source = open_data(frame.native, engine.config.run_inputs, engine.config)
        self.verdict, [chunk] = Run(engine, source).execute(list)
        self.outcomes, self._frame = chunk.outcomes, frame

    @cached_property
    def _by_rule(self) -> dict[str, pl.DataFrame]:
        return unsettled_by_rule(self.outcomes.findings)

    @cached_property
    def _actions(self) -> set[tuple[str, str]]:
        return set(self.outcomes.findings.select("rule", "action").unique().iter_rows())

    def findings(self, text: str, *actions: str) -> pl.DataFrame | None:
        """Those of one rule with these actions, if any. The batch checks have those of held segments."""
        name = SEGMENT_RULE if is_batch_checks(text) else deserialize(text).name
        present = {action for action in ACTIONS if (name, action) in self._actions}
        if present.isdisjoint(actions) or (findings := self._by_rule.get(name)) is None:
            return None
        if not present.issubset(actions):
            findings = findings.filter(pl.col("action").is_in(actions))
        return findings if len(findings) else None

    def missing_cells(self, text: str) -> pl.DataFrame:
        """A finding for each empty cell in the columns of a rule, for `ignore_na=False`."""
        config, parts = self.verdict.config, [SCHEMA.to_frame()]
        names = [] if is_batch_checks(text) else config.rules[deserialize(text).name].columns
        for column in self._frame.select(config.inputs_of(names)):
            is_missing = (column.fill_nan(None) if column.dtype.is_float() else column).is_null()
            rows = pl.DataFrame({"row": is_missing.arg_true().cast(pl.Int64)})
            parts.append(
                rows.with_columns(column=pl.lit(column.name), reason=pl.lit(f"{column.name} is missing"))
            )
        return pl.concat(parts, how="diagonal").sort("row", maintain_order=True)


def _unsupported(data: Any) -> bool:
    """Stands in for the function of a check. `RuleCheck.__call__` does the work."""
    raise TypeError("Outlier rules run with pandera.pandas and pandera.polars only.")


class RuleCheck(Check):
    """In a DataFrameSchema our backend runs these. `__call__` serves a SeriesSchema, Index or lone Column."""

    def __init__(
        self,
        rules: Sequence[str],
        drop: bool = False,
        name: str | None = None,
        builtin_rules: Sequence[str] = (),
        **options: Any,
    ) -> None:
        """`builtin_rules` are enforced by pandera's own checks, and are here for the batch checks to see."""
        saved = [deserialize(text) for text in rules]
        if not saved:
            raise ConfigError("An outlier check holds no rules. Compile it again from the rules file.")
        name = name or ", ".join(each.name for each in saved).replace(OWN_COLUMN, "outliers")
        options.setdefault("raise_warning", all((each.rule or {}).get("action") == "warn" for each in saved))
        statistics = {"name": name, "drop": drop, "rules": list(rules)}
        if builtin_rules:
            statistics["builtin_rules"] = list(builtin_rules)
        super().__init__(_unsupported, name=name, statistics=statistics, **options)

    @property
    def registry_name(self) -> str:
        return SAVED_NAME

    @property
    def rules(self) -> list[str]:
        return (self.statistics or {})["rules"]

    @property
    def builtin_rules(self) -> list[str]:
        return (self.statistics or {}).get("builtin_rules", [])

    @property
    def drops(self) -> bool:
        return (self.statistics or {})["drop"]

    def rules_on(self, column: object) -> list[str]:
        """Its rules, with an inline one bound to the column that holds the check."""
        if deserialize(self.rules[0]).name != OWN_COLUMN:
            return self.rules
        if column is None:
            raise ConfigError(
                "An inline outlier rule on the whole schema needs column= or columns=. Give one, or put the "
                "check on a Column."
            )
        return [on_column(self.rules[0], str(column))]

    def __call__(self, check_obj: Any, column: str | None = None) -> Any:
        data, label = check_obj, column
        if isinstance(data, pd.Series):
            label = "value" if data.name is None else data.name
            data = data.to_frame(label)
        if not isinstance(data, pd.DataFrame | pl.DataFrame | pl.LazyFrame):
            return _unsupported(data)
        frame, texts = as_frame(data), self.rules_on(label)
        runs = RuleSetRuns([*texts, *self.builtin_rules], lambda members: FrameRun(members, frame))
        actions = [action for action in ACTIONS if action != "warn" or self.raise_warning]
        found = [each for text in texts if (each := runs.of(text).findings(text, *actions)) is not None]
        if not self.ignore_na:
            found += [runs.of(text).missing_cells(text) for text in texts]
        for text in filter(is_batch_checks, texts):
            if reasons := [each.reason for each in runs.of(text).verdict.incidents if each.action == "fail"]:
                raise DataError("; ".join(reasons))  # no row can stand for an incident
        findings = pl.concat([SCHEMA.to_frame(), *found]).sort("row", maintain_order=True)
        output, passed = check_output(frame, findings), findings.is_empty()
        if isinstance(output, pd.Series):
            return CheckResult(output, np.bool_(passed), check_obj, failure_cases(frame, findings))
        # On Polars, pandera pairs failure cases with failing rows one to one.
        by_row = findings.group_by("row", maintain_order=True).agg(pl.col("reason").str.join(" | "))
        cases = by_row.lazy().select(failure_case="reason")
        return CheckResult(output.lazy(), pl.LazyFrame({"passed": [passed]}), check_obj, cases)


def failure_cases(frame: Frame, findings: pl.DataFrame) -> Any:
    """`column`, `index` and `failure_case` of each finding. The index is a label, or on Polars a position."""
    if isinstance(frame, PolarsFrame):
        return findings.select("column", index=pl.col("row").cast(pl.Int32), failure_case="reason")
    table = frame.convert(pl.DataFrame({"column": findings["column"], "failure_case": findings["reason"]}))
    is_incident = findings["row"].has_nulls()
    table.insert(1, "index", None if is_incident else row_labels(frame, findings["row"]))
    return table


def row_labels(frame: Frame, rows: pl.Series) -> Any:
    if isinstance(frame, PolarsFrame):
        return rows
    labels = frame.native.index.take(rows.to_numpy())
    return labels.to_flat_index().map(str) if isinstance(labels, pd.MultiIndex) else labels  # as in pandera


def check_output(frame: Frame, findings: pl.DataFrame) -> Any:
    """Whether each row passes."""
    passes = np.ones(len(frame), bool)
    passes[findings["row"].drop_nulls().to_numpy()] = False
    if isinstance(frame, PolarsFrame):
        return pl.DataFrame({CHECK_OUTPUT_KEY: passes})
    return pd.Series(passes, index=frame.native.index, copy=False)
