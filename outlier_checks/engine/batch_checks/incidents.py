"""Incidents, earlier runs, and whether a person has accepted an incident as real."""

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from outlier_checks.config.config import Config
from outlier_checks.engine.batch_checks.periods import periods_between

Summary = dict[str, Any]
"""The summary.json of a run, or the part of it that `accept` records."""

_ALIKE = 1.5  # the ratio within which an incident is like an accepted one
_SHARES = ("missing", "constant", "duplicates", "new_groups", "relation")
_ACCEPTED_FOR = 14  # batches


class Reading(NamedTuple):
    """One metric of a batch, and the range that it was expected in."""

    check: str
    column: str | None
    segment: str | None
    value: float | None
    lower: float | None = None
    upper: float | None = None


class Incident(NamedTuple):
    check: str
    column: str | None
    segment: str | None
    value: float | None
    lower: float | None
    upper: float | None
    action: str  # fail, warn, quarantine, or accepted
    reason: str
    factor: float | None = None  # by which a level has moved
    rule: str | None = None  # whose relation has stopped holding

    @property
    def subject(self) -> tuple[str, str | None, str | None]:
        return self[:3]


@dataclass(frozen=True)
class Past:
    """What is known of other runs of the same rules."""

    runs: Sequence[Summary] = ()  # those that passed or were accepted, by period
    acceptances: Sequence[Summary] = ()
    folders_by_input: Mapping[str, list[str]] = field(default_factory=dict)  # by fingerprint
    failed_periods: Set[str] = frozenset()  # with no run that passed or was accepted
    notes: Sequence[str] = ()  # about run folders that could not be read


def open_acceptances(config: Config, past: Past, period: str | None, baseline: str | None) -> list[Summary]:
    """Those that may cover a later batch: for 14 batches, or with no time until the baseline is refitted."""

    def is_open(accepted: Summary) -> bool:
        if period and (then := accepted["batch"]["period"]):
            return 0 <= periods_between(then, period, config.batches.every) <= _ACCEPTED_FOR
        return (accepted["baseline"] or {}).get("sha256") == baseline

    return list(filter(is_open, past.acceptances))


def is_accepted(incident: Incident, acceptances: Sequence[Summary], earlier: Sequence[Summary]) -> bool:
    """Whether one like it was accepted, and has lasted: a run without it in between ends the acceptance."""
    for accepted in acceptances:
        since = [run for run in earlier if run["batch"]["period"] > (accepted["batch"]["period"] or "")]
        like = [each for each in _incidents(accepted) if each.subject == incident.subject]
        if any(_is_alike(incident, each) for each in like) and all(
            incident.subject in (each.subject for each in _incidents(run)) for run in since
        ):
            return True
    return False


def _incidents(summary: Summary) -> list[Incident]:
    return [Incident(*map(each.get, Incident._fields)) for each in summary["incidents"]]


def _is_alike(now: Incident, then: Incident) -> bool:
    if now.check == "stale" or now.value is None or then.value is None:
        return False
    if now.value * then.value <= 0:
        return now.value == then.value
    if now.check in _SHARES and (1 - now.value) * _ALIKE < 1 - then.value:
        return False  # 70% missing is not like 100% missing
    ratios = [now.value / then.value]
    if now.check == "rows" and now.upper and then.upper:  # each against its own weekday
        ratios.append(ratios[0] * then.upper / now.upper)
    return any(abs(math.log(ratio)) <= math.log(_ALIKE) for ratio in ratios)
