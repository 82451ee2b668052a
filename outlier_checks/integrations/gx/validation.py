"""One validation of one batch, on whichever engine GX runs."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from great_expectations.execution_engine import (
    PandasExecutionEngine,
    SparkDFExecutionEngine,
    SqlAlchemyExecutionEngine,
)

from outlier_checks.common.errors import ConfigError, DataError
from outlier_checks.engine.engine import Engine
from outlier_checks.integrations.gx import spark, sql
from outlier_checks.integrations.judging import Judged, judge_together
from outlier_checks.integrations.outcome import Outcome
from outlier_checks.integrations.serialization import engine_of, unpack
from outlier_checks.io.frames import as_frame


class FlaggedRows(NamedTuple):
    outcome: Outcome
    names: list[str]  # the columns that identify a row
    positions: np.ndarray | None = None  # of the kept rows; only a pandas batch has positions and labels
    labels: pd.Index | None = None


class Validation:
    """GX asks all expectations what they need before it validates any, so ours can be judged together."""

    def __init__(self) -> None:
        self.announced: dict[str, None] = {}
        self._waiting: dict[str, Judged | DataError] = {}
        self._taken: set[str] = set()

    def judged(self, packed: str, data: pd.DataFrame) -> Judged:
        """A verdict is handed out once, so none can go stale where a batch is validated again."""
        if packed not in self._waiting:
            others = [each for each in self.announced if each not in self._taken]
            self._waiting = judge_together([*others, packed], as_frame(data))
        self._taken.add(packed)
        if isinstance(judged := self._waiting.pop(packed), DataError):
            raise judged
        return judged

    def judged_as_one(self, family: Sequence[str], data: pd.DataFrame) -> Judged:
        """Reuses the verdict that waits for these very rules."""
        engine, judged = engine_of(*family), self._waiting.get(family[0])
        if judged is None and not self._taken and all(each in self.announced for each in family):
            self._waiting = judge_together(self.announced, as_frame(data))
            judged = self._waiting[family[0]]
        return (
            judged
            if isinstance(judged, Judged) and judged.engine is engine
            else Judged(engine, as_frame(data))
        )


_VALIDATIONS: WeakKeyDictionary[Any, Validation] = WeakKeyDictionary()


def batch_data(execution_engine: Any, batch_id: str | None) -> Any:
    batches = execution_engine.batch_manager
    return batches.batch_data_cache[batch_id] if batch_id else batches.active_batch_data


def validation_of(execution_engine: Any, batch_id: str | None) -> Validation:
    return _VALIDATIONS.setdefault(batch_data(execution_engine, batch_id), Validation())


def run_rule(
    packed: str, execution_engine: Any, batch_id: str | None, names: list[str] | None, most: int | None
) -> FlaggedRows:
    """`names` are the columns to identify rows by, and `most` is how many flagged rows to list."""
    engine = engine_of(packed)
    if not isinstance(execution_engine, PandasExecutionEngine):
        return _elsewhere([packed], execution_engine, batch_id, names, most)
    data, name = batch_data(execution_engine, batch_id).dataframe, unpack(packed).name
    judged = validation_of(execution_engine, batch_id).judged(packed, data)
    coverage = judged.rule_results[name].coverage
    outcome = Outcome(rows=len(data), missing=coverage.missing, note=coverage.warning)
    rows = outcome.keep(judged.findings(name), as_frame(data), shown_columns(engine, names or []), most)
    return FlaggedRows(outcome, names or [], rows, data.index.take(rows))


def run_all(family: Sequence[str], execution_engine: Any, batch_id: str | None) -> Outcome:
    if not isinstance(execution_engine, PandasExecutionEngine):
        return _elsewhere(family, execution_engine, batch_id, [], 0).outcome
    data = batch_data(execution_engine, batch_id).dataframe
    stats = validation_of(execution_engine, batch_id).judged_as_one(family, data).stats
    return Outcome(rows=len(data), removed=stats.quarantined + stats.dropped, failing=set(stats.failing))


def shown_columns(engine: Engine, names: Sequence[str]) -> list[str]:
    judged = [column for rule in engine.config.rules.values() for column in rule.columns]
    return list(dict.fromkeys([*names, *engine.config.inputs_of(judged)]))


def _elsewhere(
    family: Sequence[str],
    execution_engine: Any,
    batch_id: str | None,
    names: list[str] | None,
    most: int | None,
) -> FlaggedRows:
    engine, rules = engine_of(*family), ", ".join(repr(unpack(packed).name) for packed in family)
    try:
        table: sql.SqlTable | spark.SparkTable
        if isinstance(execution_engine, SqlAlchemyExecutionEngine):
            table = sql.SqlTable(execution_engine, batch_id)
        elif isinstance(execution_engine, SparkDFExecutionEngine):
            table = spark.SparkTable(batch_data(execution_engine, batch_id).dataframe)
        else:
            raise ConfigError(f"Rule {rules} cannot run on GX's {type(execution_engine).__name__}.")
        if names is None:  # a table has no index, so the rules' key names its rows
            names = [name for name in engine.config.key if table.has(name)]
        return FlaggedRows(table.judge(family, shown_columns(engine, names), most), names)
    except DataError as error:
        raise DataError(f"Rule {rules} cannot run. {error}") from None
