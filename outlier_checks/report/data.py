"""Everything that the report shows beyond the summary, in a size that does not grow with the rows."""

from collections import Counter
from functools import cache
from typing import Self

import numpy as np

from outlier_checks.common.arrays import Ints
from outlier_checks.config.config import Config
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.report.clock import Clock, find_clock, read_clock
from outlier_checks.report.positions import Positions
from outlier_checks.report.rule_data import RuleData
from outlier_checks.report.sample import tickets
from outlier_checks.report.worst_rows import WorstRows

_SAMPLED_CELLS, _FEWEST_SAMPLED, _MOST_SAMPLED = 400_000, 500, 12_000


class ReportData:
    """A bounded summary of a run, gathered piece by piece. It pickles, and parts gathered apart merge."""

    def __init__(self, config: Config) -> None:
        columns = [name for rule in config.rules.values() for name in rule.columns]
        size = min(max(_SAMPLED_CELLS // len(columns), _FEWEST_SAMPLED), _MOST_SAMPLED)
        self.config = config
        self.rules = {name: RuleData(rule, size) for name, rule in config.rules.items()}
        self.worst_rows = WorstRows(config)
        self.positions = Positions(columns)
        self.causes: Counter[tuple[str, str]] = Counter()  # findings, by rule and likely cause
        self.clock: Clock | None = None

    def add(self, chunk: ChunkResult) -> None:
        """Pieces come in the order of their rows."""
        if not (rows := chunk.outcomes.rows):
            return
        if not self.positions.end:
            self.clock = find_clock(self.config, chunk)
        findings = chunk.outcomes.findings.select("row", "rule", "column", "severity", "cause", "decision")
        by_rule = {name: each for (name,), each in findings.partition_by("rule", as_dict=True).items()}
        self.positions.add(findings, chunk.first_row, rows)
        self.worst_rows.add(chunk, by_rule)
        if findings["cause"].count():
            causes = findings.drop_nulls("cause").group_by("rule", "cause").len()
            self.causes.update({(rule, cause): found for rule, cause, found in causes.iter_rows()})

        drawn = tickets(np.arange(rows, dtype=np.uint32) + np.uint32(chunk.first_row % 2**32))

        @cache
        def up_to(ticket: int) -> Ints:
            return np.flatnonzero(drawn <= ticket)

        found = dict.fromkeys(self.rules, findings.clear()) | by_rule
        picks = {name: rule.pick(chunk, found[name], up_to) for name, rule in self.rules.items()}
        times = np.full(rows if self.clock else 1, np.nan)
        if self.clock:  # read once for all rules
            is_picked = np.zeros(rows, bool)
            for each in picks.values():
                is_picked[each.rows] = True
            times[is_picked] = read_clock(self.clock, self.config, chunk, np.flatnonzero(is_picked))
        for name, rule in self.rules.items():
            rule.add(chunk, found[name], picks[name], times.take(picks[name].rows, mode="clip"))

    def merge(self, other: "ReportData") -> Self:
        """Take in the evidence of other rows of the same run."""
        for name, rule in self.rules.items():
            rule.merge(other.rules[name])
        self.worst_rows.merge(other.worst_rows)
        self.positions.merge(other.positions)
        self.causes += other.causes
        self.clock = self.clock or other.clock
        return self

    def causes_by_rule(self) -> dict[str, list[tuple[str, int]]]:
        """The most common first."""
        causes: dict[str, list[tuple[str, int]]] = {}
        for (rule, cause), findings in sorted(self.causes.items(), key=lambda each: (-each[1], each[0])):
            causes.setdefault(rule, []).append((cause, findings))
        return causes
