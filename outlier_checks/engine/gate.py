"""The gate: whether a run passed, and why not. Every interface takes its verdict from here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from outlier_checks.common.number_format import percent_text
from outlier_checks.common.rounding import counted
from outlier_checks.config.config import Config
from outlier_checks.engine.baseline.state import BaselineState
from outlier_checks.engine.batch_checks import drift, segments, whole_batch
from outlier_checks.engine.batch_checks.expectations import Expectations
from outlier_checks.engine.batch_checks.incidents import (
    Incident,
    Past,
    Reading,
    is_accepted,
    open_acceptances,
)
from outlier_checks.engine.run_stats import RunStats

_CHECKS = (
    whole_batch.rows,
    whole_batch.stale,
    whole_batch.duplicates,
    whole_batch.new_groups,
    segments.silent,
    segments.segment,
    whole_batch.missing,
    whole_batch.constant,
    whole_batch.level,
)
_BROKEN_SHARE, _MIN_BROKEN = 0.1, 20  # rows that a relation flags when it no longer holds


@dataclass(frozen=True)
class Verdict:
    config: Config
    baseline: BaselineState | None
    stats: RunStats
    reading_notes: Sequence[str] = ()
    period: str | None = None
    readings: Sequence[Reading] = ()
    incidents: Sequence[Incident] = ()
    accepted_removal: float = 0.0  # the share of rows that may be removed since a batch like it was accepted
    batch_notes: Sequence[str] = ()
    other_failures: Sequence[str] = ()  # found by a host library's own checks
    last_record: int = 0  # of the ledger, before the rows were checked

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def has_open_incident(self) -> bool:
        return any(each.action != "accepted" for each in self.incidents)

    @cached_property
    def failures(self) -> list[str]:
        """Why the run failed; empty if it passed."""
        incidents = [
            f"the {each.check} check fired: {each.reason}" for each in self.incidents if each.action == "fail"
        ]
        rules = [
            f"rule {name!r} has action fail and flagged {counted(rows, 'row')}"
            for name, rows in self.stats.failing.items()
        ]
        return [*incidents, *rules, *filter(None, [self.too_many_removed]), *self.other_failures]

    @property
    def too_many_removed(self) -> str | None:
        """Held segments do not count toward `max_removed`, so long as half of the batch is not held."""
        stats, config = self.stats, self.config
        if stats.removed <= self.accepted_removal * stats.input:
            return None
        labels = {each.segment for each in self.incidents if each.action == "quarantine"}
        held = sum(each.removed[label] for each in stats.batch.segments.values() for label in labels if label)
        removed, rows = stats.removed - min(held, stats.removed), stats.input
        if 2 * held > rows:
            return f"{held:,} of {counted(rows, 'row')} are in held segments, more than half"
        if removed <= config.most_removed(rows):
            return None
        share = "" if isinstance(config.max_removed, int) else f" ({percent_text(removed / rows, 2)})"
        return (
            f"{removed:,} of {counted(rows, 'row')}{share} were removed, "
            f"more than max_removed {config.removal_limit}"
        )

    @property
    def notes(self) -> list[str]:
        """What a reader should know although no single row shows it."""
        coverage = self.stats.coverage
        warnings = [f"Rule {name!r} {each.warning}." for name, each in coverage.items() if each.warning]
        return [*self.reading_notes, *self.batch_notes, *warnings]

    def batch_summary(self) -> dict[str, Any]:
        """The entries of summary.json that describe the batch. Later runs read them as their history."""
        batch = self.stats.batch
        return {
            "batch": {
                "period": self.period,
                "rules": self.config.identity,
                "fingerprint": batch.fingerprint,
                "metrics": batch.metrics,
            },
            "metrics": [each._asdict() for each in self.readings],
            "incidents": [each._asdict() for each in self.incidents],
        }


def verdict_of(
    config: Config,
    baseline: BaselineState | None,
    stats: RunStats,
    past: Past,
    as_of: datetime | None = None,
    reading_notes: Sequence[str] = (),
) -> Verdict:
    expected = Expectations(config, stats.batch, baseline.batches if baseline else None, past, as_of)
    readings, incidents = [], list(_broken_relations(config, stats))
    notes: list[str] = []
    for check in _CHECKS if config.batches.is_on else ():
        # An empty batch fails whatever the action, unless the rules allow it with a minimum of 0.
        action = getattr(config.batches.checks, check.__name__).action if stats.input else "fail"
        for reading, reason, factor in check(expected) if action != "off" else ():
            if reading.segment is None and reading.value is not None:
                readings.append(reading)
            if reason and not _is_explained(reading, incidents, stats):
                incidents.append(Incident(*reading, action, reason, factor))
    incidents, accepted_removal = _with_acceptances(expected, baseline, stats, incidents)
    if config.batches.is_on:
        notes = [*past.notes, *drift.notes(expected, baseline, stats.coverage, incidents)]
    return Verdict(
        config, baseline, stats, reading_notes, expected.period, readings, incidents, accepted_removal, notes
    )


def _broken_relations(config: Config, stats: RunStats) -> Iterator[Incident]:
    """A relation that fails in much of a batch has changed, which is one incident and not many findings."""
    action = config.batches.checks.relation.action
    for name, coverage in stats.coverage.items():
        rule = config.rules[name]
        if (
            rule.method.can_break
            and action != "off"
            and coverage.flagged >= _MIN_BROKEN
            and coverage.share > _BROKEN_SHARE
        ):
            reason = (
                f"the relation of rule {name!r} no longer holds in {percent_text(coverage.share)} of "
                f"{counted(coverage.checked, 'row')}"
            )
            reading = Reading("relation", rule.columns[0], None, coverage.share, None, _BROKEN_SHARE)
            yield Incident(*reading, "warn" if rule.action == "warn" else action, reason, rule=name)


def _is_explained(reading: Reading, incidents: Sequence[Incident], stats: RunStats) -> bool:
    """What stopped segments have done to a column of the whole batch is not a second incident."""
    stopped = {
        each.segment
        for each in incidents
        if each.check == "segment" and each.column == reading.column and each.action != "warn"
    }
    if not stopped or reading.check not in ("missing", "constant"):
        return bool(stopped) and reading.check == "level"
    rows = sum(each.rows[label] for each in stats.batch.segments.values() for label in stopped if label)
    return (reading.value or 0) - rows / stats.input <= (reading.upper or 0)


def _with_acceptances(
    expected: Expectations, baseline: BaselineState | None, stats: RunStats, incidents: list[Incident]
) -> tuple[list[Incident], float]:
    """The incidents, with the accepted ones marked, and the share of rows that may then be removed."""
    past, config = expected.past, expected.config
    if not past.acceptances or not stats.input:
        return incidents, 0.0
    if same := [each for each in past.acceptances if each["batch"]["fingerprint"] == stats.batch.fingerprint]:
        # This very batch was looked at. Only its coming a second time may be news.
        was_stale = any(each["check"] == "stale" for accepted in same for each in accepted["incidents"])
        marked = [
            each if each.check == "stale" and not was_stale else each._replace(action="accepted")
            for each in incidents
        ]
        return marked, 1.0
    open_ones = open_acceptances(config, past, expected.period, baseline.digest if baseline else None)
    marked = [
        each._replace(action="accepted") if is_accepted(each, open_ones, expected.earlier_runs) else each
        for each in incidents
    ]
    if not marked or any(each.action != "accepted" for each in marked):
        return marked, 0.0
    removed = max(1 - each["rows"]["clean"] / max(each["rows"]["input"], 1) for each in open_ones)
    return marked, min(1.5 * removed, 0.5)
