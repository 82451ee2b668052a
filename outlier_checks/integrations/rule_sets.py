"""Joins saved rules into rule sets, and runs each set once.

A rule set is the texts that one engine serves: the rules and the batch checks of one rules file.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import polars as pl

from outlier_checks.common.errors import ConfigError, DataError
from outlier_checks.config.batches import BatchChecks
from outlier_checks.config.load import load_config
from outlier_checks.config.rule import Rule
from outlier_checks.engine.engine import Engine
from outlier_checks.integrations.serialization import CACHED_TEXTS, deserialize, usable_location

RuleSet = tuple[str, ...]
_Run = TypeVar("_Run")

_NO_BATCH_CHECKS = {"segments": [], "checks": dict.fromkeys(BatchChecks.model_fields, "off")}


def is_batch_checks(text: str) -> bool:
    return deserialize(text).rule is None


@lru_cache(maxsize=CACHED_TEXTS)
def shared_settings(text: str) -> str:
    """Rules can share an engine if this is the same for all of them."""
    saved = deserialize(text)
    settings = {name: value for name, value in saved.settings.items() if name != "batches"}
    return json.dumps([settings, saved.baseline and [saved.baseline.zones, saved.baseline.units]])


def rule_sets(texts: Iterable[str]) -> list[RuleSet]:
    """Groups texts into rule sets, each in its file's order. A repeated rule name starts another set."""
    found: dict[tuple[str | None, str], list[dict[str | None, str]]] = {}
    for text in sorted(dict.fromkeys(texts), key=lambda text: deserialize(text).position):
        saved = deserialize(text)
        name = None if saved.rule is None else saved.name
        alike = found.setdefault((saved.rule_set, shared_settings(text)), [])
        if (members := next((each for each in alike if name not in each), None)) is None:
            alike.append(members := {})
        members[name] = text
    return [tuple(members.values()) for alike in found.values() for members in alike]


def replaced_by(old: Iterable[str], new: Iterable[str]) -> set[str]:
    """The old rules that have the name of a new one, and the batch checks that are then left with no rule."""
    names = {deserialize(text).name for text in new if not is_batch_checks(text)}
    saved = {text: each for text in old if not (each := deserialize(text)).is_inline}
    staying = {each.rule_set for each in saved.values() if each.rule and each.name not in names}
    return {
        text
        for text, each in saved.items()
        if (each.name in names if each.rule else each.rule_set not in staying)
    }


def ledger_of(text: str) -> str | None:
    saved = deserialize(text)
    ledger = saved.settings.get("ledger")
    if not ledger or (saved.ledger_is_optional and not Path(ledger).parent.is_dir()):
        return None
    return usable_location(ledger)


def engine_of(*texts: str) -> Engine:
    """The engine of a rule set, or of one rule alone."""
    ledger = ledger_of(texts[0])
    return build_engine(texts, ledger, needs_key=bool(ledger) or is_batch_checks(texts[-1]))


def rule_of(text: str) -> Rule:
    return engine_of(text).config.rules[deserialize(text).name]


@lru_cache(maxsize=CACHED_TEXTS)
def build_engine(texts: RuleSet, ledger: str | None, needs_key: bool) -> Engine:
    """Without `needs_key`, the data need not have the key columns."""
    parts = [deserialize(text) for text in texts]
    rules = [part for part in parts if part.rule is not None]
    if not rules:
        raise ConfigError("The batch checks are here without their rules. Compile the rules file again.")
    base = next((part for part in reversed(parts) if part.rule is None), rules[0])
    settings: dict[str, Any] = {"batches": _NO_BATCH_CHECKS, **base.settings, "ledger": ledger}
    if history := settings["batches"].get("history"):
        settings["batches"] = settings["batches"] | {"history": usable_location(history)}
    if charts := {name: kinds for part in rules for name, kinds in part.charts.items()}:
        settings["report"] = {**settings.get("report", {}), "charts": charts}
    if not needs_key:
        settings.pop("key", None)
    config = load_config({**settings, "rules": {part.name: part.rule for part in rules}})
    if missing := {name: tuple(each) for part in rules for name, each in (part.missing_values or {}).items()}:
        config = config.model_copy(update={"missing_values": config.missing_values | missing})
    if baseline := base.baseline:
        shares = [part.baseline for part in rules if part.baseline]
        baseline = replace(
            baseline,
            settings={name: each for share in shares for name, each in share.settings.items()},
            fits={name: each for share in shares for name, each in share.fits.items()},
        )
    return Engine(config, baseline)


class RuleSetRuns(Generic[_Run]):
    """The runs of saved rules on one batch. `run` is called once for each rule set."""

    def __init__(self, texts: Iterable[str], run: Callable[[RuleSet], _Run]) -> None:
        self._run = run
        self._set_of = {text: members for members in rule_sets(texts) for text in members}
        self._done: dict[RuleSet, _Run | DataError] = {}

    def of_set(self, texts: Sequence[str]) -> _Run:
        if (members := tuple(texts)) not in self._done:
            try:
                self._done[members] = self._run(members)
            except DataError as error:
                self._done[members] = error
        if isinstance(done := self._done[members], DataError):
            raise done
        return done

    def of(self, text: str) -> _Run:
        """A rule's run. If its set fails it runs alone, so a missing column stops only its own rules."""
        try:
            return self.of_set(self._set_of.get(text, (text,)))
        except DataError as error:
            if is_batch_checks(text):
                raise DataError(f"The batch checks cannot run. {error}") from None
        try:
            return self.of_set([text])
        except DataError as error:
            raise DataError(f"Rule {deserialize(text).name!r} cannot run. {error}") from None


def unsettled_by_rule(findings: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """The findings of each rule that has any, but for those that a decision in the ledger lets pass."""
    if findings["decision"].count():
        findings = findings.filter(pl.col("decision").is_null() | (pl.col("action") != "warn"))
    return {str(name): each for (name,), each in findings.partition_by("rule", as_dict=True).items()}
