"""Packed rules and a table -> findings. Rules of one family convert and parse its columns once."""

from collections.abc import Collection, Iterable
from functools import cached_property

import polars as pl

from outlier_checks.engine.core import Engine, decide
from outlier_checks.engine.tally import Tally
from outlier_checks.engine.verdict import Verdict
from outlier_checks.errors import DataError
from outlier_checks.frames import Frame
from outlier_checks.integrations.packing import engine_of, families
from outlier_checks.notation import Notation


class Judged:
    def __init__(
        self, engine: Engine, frame: Frame, notation: Notation | None = None, is_part: bool = False
    ) -> None:
        """`is_part`: the frame holds only some rows, so stray text in it says little about its columns."""
        self.engine = engine
        batch = engine.prepare(frame.select(engine.config.rule_inputs), notation, is_part)
        self.judgements = engine.judge(batch)
        self.verdict = decide(batch, self.judgements)

    @cached_property
    def _by_rule(self) -> dict[tuple[object, ...], pl.DataFrame]:
        findings = self.verdict.findings
        if len(self.judgements) == 1:
            return {(name,): findings for name in self.judgements}
        return findings.partition_by("rule", as_dict=True)

    def findings(self, rule: str) -> pl.DataFrame:
        return self._by_rule.get((rule,), self.verdict.findings.clear())

    def verdict_of(self, rules: Collection[str]) -> Verdict:
        """As if only these rules had an action."""
        verdict = self.verdict
        if set(rules) == set(self.judgements):
            return verdict
        findings = verdict.findings.filter(pl.col("rule").is_in(list(rules)))
        return Verdict(verdict.rows, findings, [each for each in verdict.repairs if each.rule in rules])

    @cached_property
    def tally(self) -> Tally:
        tally = Tally(self.engine.config, self.engine.baseline)
        tally.add_judgements(self.judgements)
        tally.add_verdict(self.verdict)
        return tally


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
