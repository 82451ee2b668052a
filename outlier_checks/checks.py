"""The Python entry point: load rules, then fit, run, score or compile them."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from outlier_checks.config.config import Config
from outlier_checks.config.load import load_config
from outlier_checks.config.rule import Rule
from outlier_checks.engine.batch_checks.periods import DateLike
from outlier_checks.engine.engine import Engine
from outlier_checks.io.frames import is_instance
from outlier_checks.io.frames.source import to_input_library
from outlier_checks.io.open_data import open_data
from outlier_checks.pipeline.fit import fit_baseline
from outlier_checks.pipeline.result import LocalResult, Result
from outlier_checks.pipeline.run import BaselineLike, Run, baseline_for, read_batch
from outlier_checks.store.baseline_file import Baseline

if TYPE_CHECKING:
    from outlier_checks.decisions.allowances import Allowance
    from outlier_checks.tuning.backtest import Backtest
    from outlier_checks.tuning.diff import Diff


def load(rules: str | PathLike[str] | Mapping[str, Any]) -> "Checks":
    """Read a rules file, or a mapping of the same shape. Raises ConfigError with every problem in it."""
    return Checks(load_config(rules))


def diff(old: Baseline | str | PathLike[str], new: Baseline | str | PathLike[str]) -> "Diff":
    """Which bounds moved between two baselines, and which groups came and went."""
    from outlier_checks.tuning.diff import diff

    return diff(*(each if isinstance(each, Baseline) else Baseline.load(each) for each in (old, new)))


class Checks:
    """Rules, ready to use. `data` is a pandas, Polars or Spark frame, an Arrow table, or paths."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._last_engine: Engine | None = None

    @property
    def rules(self) -> Mapping[str, Rule]:
        return self.config.rules

    def fit(
        self,
        data: Any,
        *,
        since: DateLike | None = None,
        last: str | None = None,
        only: str | None = None,
        baseline: BaselineLike = None,
    ) -> Baseline:
        """Learn from history, to judge later batches by it.

        `since` (a date) or `last` (such as "180d") choose the period. `only` is a SQL condition: the groups
        that meet it are refitted, and the rest are kept from `baseline`, by default the declared one.
        """
        previous = baseline_for(self.config, baseline) if only else None
        if _is_spark(data):
            return _spark().fit(self.config, data, since=since, last=last, only=only, previous=previous)
        return fit_baseline(self.config, data, since=since, last=last, only=only, previous=previous).baseline

    def run(self, data: Any, baseline: BaselineLike = None, *, as_of: DateLike | None = None) -> Result:
        """Judge a batch by `baseline`, or else by the one that the rules declare, or else by itself.

        With `as_of`, the batch must be of the period that holds that date.
        """
        engine = self.engine(baseline)
        if _is_spark(data):
            return _spark().run(engine, data, as_of=as_of)
        source = open_data(data, engine.config.run_inputs, engine.config)
        return LocalResult(source, *Run(engine, source, as_of=as_of).execute(list))

    def score(self, data: Any, baseline: BaselineLike = None) -> Any:
        """A score for each rule and input row: higher is more unusual, and null is skipped."""
        engine = self.engine(baseline)
        if _is_spark(data):
            return _spark().score(engine, data)
        source = open_data(data, engine.config.rule_inputs, engine.config)
        engine = engine.for_columns(source.names())
        rule_results = engine.evaluate(read_batch(engine, source))
        scores = pl.DataFrame(
            {name: rule_result.scores() for name, rule_result in rule_results.items()}, nan_to_null=True
        )
        return to_input_library(source, scores, aligned=True)

    def backtest(
        self,
        data: Any,
        time: str | None = None,
        every: str | timedelta | None = None,
        train: str | float | datetime = "50%",
    ) -> "Backtest":
        """Fit on the early batches of a history and replay the rest. `train` is a share or a date.

        `time` and `every` are by default those of `batches:`.
        """
        from outlier_checks.tuning.backtest import backtest

        return backtest(self.config, data, time, every, train)

    def allow(
        self,
        rule: str,
        where: str,
        *,
        min: Any = None,
        max: Any = None,
        until: DateLike | None = None,
        by: str | None = None,
        note: str | None = None,
    ) -> "Allowance":
        """From now on, rows that meet the SQL condition `where` pass this rule, within optional limits."""
        from outlier_checks.review.allowances import allow

        return allow(self.config, rule, where, min=min, max=max, until=until, by=by, note=note)

    def allowances(self) -> "list[Allowance]":
        from outlier_checks.review.allowances import list_allowances

        return list_allowances(self.config)

    def revoke(self, id: int, *, by: str | None = None, note: str | None = None) -> "Allowance":
        from outlier_checks.review.allowances import revoke

        return revoke(self.config, id, by=by, note=note)

    def engine(self, baseline: BaselineLike = None) -> Engine:
        """The rules bound to the baseline that `run` would use."""
        baseline = baseline_for(self.config, baseline)
        engine = self._last_engine
        if engine is None or engine.baseline is not baseline:
            engine = self._last_engine = Engine(self.config, baseline)
        return engine

    def to_pandera(
        self,
        baseline: BaselineLike = None,
        backend: Literal["pandas", "polars"] = "pandas",
        *,
        name: str | None = None,
        drop: bool = False,
        stock: bool = False,
    ) -> Any:
        """A pandera DataFrameSchema with these rules. With `drop`, it returns the clean rows."""
        from outlier_checks.integrations.pandera import to_schema

        return to_schema(self.engine(baseline), backend, name=name, drop=drop, stock=stock)

    def to_gx(
        self,
        baseline: BaselineLike = None,
        *,
        name: str | None = None,
        gate: bool = False,
        stock: bool = False,
    ) -> Any:
        """A Great Expectations suite with these rules. With `gate`, it passes when a run would."""
        from outlier_checks.integrations.gx import to_suite

        return to_suite(self.engine(baseline), name=name, gate=gate, stock=stock)

    def __repr__(self) -> str:
        judged_by = f"baseline {self.config.baseline}" if self.config.baseline else "no declared baseline"
        heading = f"Checks ({judged_by}, max_removed {self.config.removal_limit})"
        return "\n".join([heading, *(f"  {name}: {rule}" for name, rule in self.rules.items())])


def _is_spark(data: Any) -> bool:
    return is_instance(data, "pyspark.sql", "DataFrame")


def _spark() -> Any:
    from outlier_checks import spark

    return spark
