"""Packed rules and a table -> findings. Rules of one family convert and parse its columns once."""

from collections.abc import Collection, Iterable
from functools import cached_property

import polars as pl

from outlier_checks.common.errors import DataError
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.engine import Engine
from outlier_checks.engine.outcomes import RowOutcomes
from outlier_checks.engine.run_stats import RunStats
from outlier_checks.integrations.serialization import engine_of, families
from outlier_checks.io.frames import Frame
from outlier_checks.parsing.parser import TextParser


class Judged:
    def __init__(
        self, engine: Engine, frame: Frame, parser: TextParser | None = None, is_part: bool = False
    ) -> None:
        """`is_part`: the frame holds only some rows, so stray text in it says little about its columns."""
        self.engine = engine
        batch = engine.prepare(frame.select(engine.config.rule_inputs), parser, is_part)
        self.rule_results = engine.evaluate(batch)
        self.outcomes = RowOutcomes.of(batch, self.rule_results)
        self._chunk = ChunkResult(0, frame, self.outcomes, batch, self.rule_results)

    @cached_property
    def _by_rule(self) -> dict[tuple[object, ...], pl.DataFrame]:
        findings = self.outcomes.findings
        if len(self.rule_results) == 1:
            return {(name,): findings for name in self.rule_results}
        return findings.partition_by("rule", as_dict=True)

    def findings(self, rule: str) -> pl.DataFrame:
        return self._by_rule.get((rule,), self.outcomes.findings.clear())

    def verdict_of(self, rules: Collection[str]) -> RowOutcomes:
        """As if only these rules had an action."""
        outcomes = self.outcomes
        if set(rules) == set(self.rule_results):
            return outcomes
        findings = outcomes.findings.filter(pl.col("rule").is_in(list(rules)))
        return RowOutcomes(outcomes.rows, findings, [each for each in outcomes.repairs if each.rule in rules])

    @cached_property
    def stats(self) -> RunStats:
        return RunStats.of(self._chunk)


def judge_together(packs: Iterable[str], frame: Frame) -> dict[str, Judged | DataError]:
    """A rule that cannot run on this frame gets its own error, and the others their verdicts."""
    judged: dict[str, Judged | DataError] = {}
    for family in families(packs):
        try:
            judged |= dict.fromkeys(family, Judged(engine_of(*family), frame))
        except DataError as error:
            if len(family) == 1:
                [name] = engine_of(*family).config.rules
                judged[family[0]] = DataError(f"Rule {name!r} cannot run. {error}")
            for packed in family if len(family) > 1 else ():
                judged |= judge_together([packed], frame)
    return judged
