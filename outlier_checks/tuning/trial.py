"""Tries proposed rules: fitted on the earlier half of a table, and run on the later half."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints, union
from outlier_checks.config.load import load_config
from outlier_checks.engine.engine import Engine
from outlier_checks.engine.evaluate.evaluator import RuleResult
from outlier_checks.tuning.column_roles import Column

Settings = dict[str, Any]


@dataclass
class Proposal:
    name: str
    settings: Settings
    why: str = ""
    candidates: Sequence[str] = ()  # for a relation that is still to choose its inputs


class Trial:
    def __init__(
        self, columns: Sequence[Column], order: Ints | None, missing: Mapping[str, list[float]]
    ) -> None:
        """`order` has the rows from earliest to latest. With none, the halves are drawn at random."""
        self._frame = pl.DataFrame(
            {each.name: each.cells if each.values is None else each.values for each in columns}
        )
        self.order = np.random.default_rng(0).permutation(len(self._frame)) if order is None else order
        self.missing = dict(missing)

    def on_all_rows(self, proposals: Sequence[Proposal]) -> dict[str, RuleResult]:
        """With no baseline, as the file is first run."""
        engine = self._engine(proposals)
        return engine.evaluate(engine.prepare(self._frame.select(self._inputs(engine))))

    def on_later_rows(
        self, proposals: Sequence[Proposal], most_rows: int
    ) -> tuple[dict[str, RuleResult], Ints]:
        """The results of those proposals that can be fitted, and the rows that they were run on."""
        order = self.order[:: 1 + len(self.order) // most_rows]
        early, late = order[: len(order) // 2], order[len(order) // 2 :]
        if not proposals or not len(early):
            return {}, late
        engine = self._engine(proposals)
        inputs = self._frame.select(self._inputs(engine))
        batch = engine.prepare(inputs[early])
        fits = {name: each.fit(batch) for name, each in engine.evaluators.items() if each.rule.is_fitted}
        rules = [
            each.rule
            for name, each in engine.evaluators.items()
            if name not in fits or not each.why_empty(fits[name])
        ]
        engine = Engine(engine.config.with_rules(rules), batch_fits=fits)
        return engine.evaluate(engine.prepare(inputs[late])) if rules else {}, late

    def _engine(self, proposals: Sequence[Proposal]) -> Engine:
        rules = {each.name: each.settings for each in proposals}
        missing = {name: tuple(map(str, values)) for name, values in self.missing.items()}
        config = load_config({"rules": rules}).model_copy(update={"missing_values": missing})
        return Engine(
            config.with_inputs({each.name: each.candidates for each in proposals if each.candidates})
        )

    def _inputs(self, engine: Engine) -> list[pl.Expr]:
        return [pl.nth(self._frame.columns.index(name)) for name in engine.config.rule_inputs]


def flagged_rows(result: RuleResult) -> Ints:
    return union(flags.rows for flags in result.flags)


def flags_more_than(share: float, result: RuleResult) -> bool:
    """One flagged row is no evidence, however small the table."""
    return result.coverage.flagged > max(1, share * result.coverage.checked)
