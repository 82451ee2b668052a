"""The pandera Check that holds packed rules."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from pandera.api.base.checks import CheckResult
from pandera.api.checks import Check

from outlier_checks.common.errors import ConfigError, DataError
from outlier_checks.integrations.judging import judge_together
from outlier_checks.integrations.pandera.failures import check_output, failure_cases
from outlier_checks.integrations.serialization import unpack
from outlier_checks.io.frames import as_frame

# Where it is not registered, from_yaml raises with this name, so the name says what to do.
SAVED_NAME = "outlier rule (import outlier_checks.pandera before loading this schema)"
OWN_COLUMN = "(the column that holds this check)"


def _unused(data: Any) -> bool:
    """pandera wants a function to compare checks by. `RuleCheck.__call__` does the work."""
    raise TypeError("Outlier rules run on pandas and Polars data only.")


class RuleCheck(Check):
    """In a DataFrameSchema our backend runs these. `__call__` serves a SeriesSchema, Index or lone Column."""

    def __init__(self, rules: Sequence[str], drop: bool = False, name: str | None = None, **options: Any):
        parts = [unpack(packed) for packed in rules]
        if not parts:
            raise ConfigError("An outlier check holds no rules. Compile it again from the rules file.")
        name = name or ", ".join(part.name for part in parts).replace(OWN_COLUMN, "outliers")
        options.setdefault("raise_warning", all(part.rule.get("action") == "warn" for part in parts))
        # A statistic called "name" keeps a column's check out of the flat YAML form, which pandera skips
        # without a word where the check is not registered.
        statistics = {"name": name, "drop": drop, "rules": list(rules)}
        super().__init__(_unused, name=name, statistics=statistics, **options)

    @property
    def registry_name(self) -> str:
        return SAVED_NAME

    @property
    def rules(self) -> list[str]:
        return (self.statistics or {})["rules"]

    @property
    def drops(self) -> bool:
        return bool(self.statistics and self.statistics["drop"])

    def packs(self, column: object = None) -> list[str]:
        """Its rules, with an inline one bound to the column that holds it."""
        return [_bound(packed, column) for packed in self.rules]

    def __call__(self, check_obj: Any, column: str | None = None) -> CheckResult:
        data, label = check_obj, column
        if isinstance(data, pd.Series):
            label = "value" if data.name is None else data.name
            data = data.to_frame(label)
        frame, packs = as_frame(data), self.packs(label)
        found = []
        for packed, judged in judge_together(packs, frame).items():
            if isinstance(judged, DataError):
                raise judged
            found.append(judged.findings(unpack(packed).name))
        findings = pl.concat(found).sort("row", maintain_order=True)
        output, passed = check_output(frame, findings), findings.is_empty()
        if isinstance(output, pd.Series):
            return CheckResult(output, np.bool_(passed), check_obj, failure_cases(frame, findings))
        # On Polars, pandera pairs failure cases with failing rows one to one.
        reasons = findings.group_by("row", maintain_order=True).agg(pl.col("reason").str.join(" | "))
        cases = reasons.lazy().select(failure_case="reason")
        return CheckResult(output.lazy(), pl.LazyFrame({"passed": [passed]}), check_obj, cases)


@lru_cache(maxsize=1024)
def _bound(packed: str, column: object) -> str:
    if unpack(packed).name != OWN_COLUMN:
        return packed
    if column is None:
        raise ConfigError(
            "An inline outlier rule on the whole schema needs column= or columns=. Give one, or put the "
            "check on a Column."
        )
    tree = json.loads(packed)
    tree["name"], tree["rule"]["columns"] = str(column), [str(column)]
    return json.dumps(tree)
