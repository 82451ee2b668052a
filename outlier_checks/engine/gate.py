"""The gate: whether a run passed, and why not. Every interface takes its verdict from here."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from outlier_checks.common.rounding import counted
from outlier_checks.config.config import Config
from outlier_checks.engine.baseline.profile import drift
from outlier_checks.engine.baseline.state import BaselineState
from outlier_checks.engine.evaluate.coverage import Coverage
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.engine.run_stats import RunStats


@dataclass(frozen=True)
class Verdict:
    config: Config
    baseline: BaselineState | None
    stats: RunStats
    reading_notes: Sequence[str] = ()

    @property
    def passed(self) -> bool:
        return not self.failures

    @cached_property
    def failures(self) -> list[str]:
        """Why the run failed; empty if it passed."""
        failures = [
            f"rule {name!r} has action fail and flagged {counted(rows, 'row')}"
            for name, rows in self.stats.failing.items()
        ]
        return failures + list(filter(None, [self.too_many_removed]))

    @property
    def too_many_removed(self) -> str | None:
        removed, rows, limit = self.stats.removed, self.stats.input, self.config.removal_limit
        if removed <= self.config.most_removed(rows):
            return None
        share = f" ({removed / rows:.2%})" if not isinstance(self.config.max_removed, int) else ""
        return f"{removed:,} of {counted(rows, 'row')}{share} were removed, more than max_removed {limit!s}"

    @property
    def notes(self) -> list[str]:
        """What a reader should know although no single row shows it."""
        coverage = self.stats.coverage
        warnings = [f"Rule {name!r} {each.warning}." for name, each in coverage.items() if each.warning]
        return [*self.reading_notes, *self._drift(), *warnings]

    def _drift(self) -> list[str]:
        moved: dict[str, str] = {}
        for name, fit in self.baseline.fits.items() if self.baseline else ():
            for column, sample in self.stats.coverage.get(name, Coverage()).samples.items():
                then = fit.columns[column]
                if column not in moved and (
                    text := drift(Unit(then.kind, then.origin), then.profile, sample)
                ):
                    moved[column] = f"Column {column!r} has moved: its {text}."
        return list(moved.values())
