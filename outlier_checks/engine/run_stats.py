"""Adds up the pieces of a run, and decides whether it passed."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from outlier_checks.common.rounding import counted
from outlier_checks.common.value_types import Percent
from outlier_checks.config.config import Config
from outlier_checks.engine.baseline.profile import drift
from outlier_checks.engine.baseline.state import Baseline
from outlier_checks.engine.evaluate.coverage import Coverage
from outlier_checks.engine.explain.flags import RuleResult
from outlier_checks.engine.outcomes import RowOutcomes
from outlier_checks.engine.prepare.units import Unit


@dataclass
class RunStats:
    config: Config
    baseline: Baseline | None
    input: int = 0
    quarantined: int = 0
    dropped: int = 0
    repaired: int = 0
    findings: int = 0
    failing: Counter[str] = field(default_factory=Counter)  # rows, by `fail` rule
    decisions: Counter[str] = field(default_factory=Counter)  # rows, by a reviewer's decision
    coverage: dict[str, Coverage] = field(default_factory=dict)
    reading_notes: list[str] = field(default_factory=list)

    def add_judgements(self, rule_results: dict[str, RuleResult]) -> None:
        for name, rule_result in rule_results.items():
            earlier = self.coverage.get(name)
            self.coverage[name] = rule_result.coverage if earlier is None else earlier + rule_result.coverage

    def add_verdict(self, outcomes: RowOutcomes) -> None:
        self.input += outcomes.rows
        self.quarantined += len(outcomes.quarantined_rows)
        self.dropped += len(outcomes.dropped_rows)
        self.repaired += len(outcomes.repaired_rows)
        self.findings += len(outcomes.findings)
        self.failing.update(outcomes.failures)
        if outcomes.findings["decision"].count():
            decided = outcomes.findings.select("row", "decision").drop_nulls().unique()
            self.decisions.update(dict(decided["decision"].value_counts().iter_rows()))

    @property
    def rows(self) -> dict[str, int]:
        clean = self.input - self.quarantined - self.dropped
        return {"input": self.input, "clean": clean, "quarantined": self.quarantined, "dropped": self.dropped}

    @property
    def failures(self) -> list[str]:
        """Why the run failed; empty if it passed."""
        failures = [
            f"rule {name!r} has action fail and flagged {counted(rows, 'row')}"
            for name, rows in self.failing.items()
        ]
        removed, limit = self.quarantined + self.dropped, self.config.max_removed
        if removed > self.config.most_removed(self.input):
            share = f" ({removed / self.input:.2%})" if isinstance(limit, Percent) else ""
            failures.append(
                f"{removed:,} of {counted(self.input, 'row')}{share} were removed, "
                f"more than max_removed {limit!s}"
            )
        return failures

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def notes(self) -> list[str]:
        """What a reader should know although no single row shows it."""
        warnings = [f"Rule {name!r} {each.warning}." for name, each in self.coverage.items() if each.warning]
        return [*self.reading_notes, *self._drift(), *warnings]

    def _drift(self) -> list[str]:
        moved: dict[str, str] = {}
        for name, fit in self.baseline.fits.items() if self.baseline else ():
            for column, sample in self.coverage.get(name, Coverage()).samples.items():
                then = fit.columns[column]
                if column not in moved and (
                    text := drift(Unit(then.kind, then.origin), then.profile, sample)
                ):
                    moved[column] = f"Column {column!r} has moved: its {text}."
        return list(moved.values())

    def coverage_records(self) -> list[dict[str, Any]]:
        return [coverage.as_record(name) for name, coverage in self.coverage.items()]
