"""Adds, lists and revokes allowances. `decisions.allowances` applies them to runs."""

from datetime import date
from typing import Any

from pydantic import ValidationError

from outlier_checks.common.errors import ConfigError, did_you_mean
from outlier_checks.config.config import Config
from outlier_checks.decisions.allowances import Allowance
from outlier_checks.expressions.parse import parse_expression
from outlier_checks.methods.fences.textbook import Range
from outlier_checks.pipeline.decisions import allowances_in
from outlier_checks.review.entries import signature
from outlier_checks.store.ledger import Ledger, required


def allow(
    config: Config,
    rule: str,
    where: str,
    *,
    min: Any = None,
    max: Any = None,
    until: date | str | None = None,
    by: str | None = None,
    note: str | None = None,
) -> Allowance:
    """From now on, let this rule's findings pass on rows that meet the SQL condition `where`.

    Values outside `min` and `max` are still flagged, and so are rows dated after `until`.
    """
    if rule not in config.rules:
        hint = did_you_mean(rule, config.rules)
        raise ConfigError(f"There is no rule {rule!r}.{hint} The rules are: {', '.join(config.rules)}.")
    limits = {name: limit for name, limit in {"min": min, "max": max}.items() if limit is not None}
    if limits and config.rules[rule].method.judges_words:
        raise ConfigError(f"Rule {rule!r} judges words, which min and max cannot limit. Name them in where.")
    try:
        parse_expression(where)
        limits = Range.model_validate(limits).model_dump(mode="json") if limits else {}
    except ValidationError as error:
        raise ConfigError(
            f"The limits are wrong: {error.errors()[0]['msg'].removeprefix('Value error, ')}"
        ) from None
    except ValueError as error:
        raise ConfigError(f"The condition is wrong: {error}") from None
    try:
        last_day = (
            until and date.fromisoformat(str(until)[:10] if isinstance(until, date) else until).isoformat()
        )
    except (ValueError, TypeError):
        raise ConfigError(f"until is a date such as 2024-06-30, not {until!r:.80}.") from None
    record = {"rule": rule, "where": where, "min": limits.get("min"), "max": limits.get("max")}
    record |= {"until": last_day or None, "rules": config.name} | signature(by, note)
    return Allowance.of(record | {"id": _ledger(config).add_record("allowance", record)})


def list_allowances(config: Config) -> list[Allowance]:
    """Those that are not revoked, oldest first."""
    return allowances_in(_ledger(config), config)


def revoke(config: Config, id: int, *, by: str | None = None, note: str | None = None) -> Allowance:
    """End an allowance, and return it. The ledger keeps both records."""
    allowances = {each.id: each for each in list_allowances(config)}
    if id not in allowances:
        known = f"Those in force are: {', '.join(map(str, allowances))}." if allowances else "There are none."
        raise ConfigError(f"There is no allowance {id!r} to revoke. {known}")
    _ledger(config).add_record("revocation", {"allowance": id} | signature(by, note))
    return allowances[id]


def _ledger(config: Config) -> Ledger:
    return required(Ledger(config.ledger) if config.ledger else None)
