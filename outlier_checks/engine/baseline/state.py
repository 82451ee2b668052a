"""What the rules learnt from history, and whether it suits the rules and the batch at hand."""

import hashlib
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import polars as pl

from outlier_checks.common.errors import ConfigError, DataError
from outlier_checks.common.locations import Location, without_credentials
from outlier_checks.config.config import Config
from outlier_checks.config.rule import Rule
from outlier_checks.engine.baseline import json_format
from outlier_checks.engine.baseline.fits import RuleFit
from outlier_checks.expressions.parse import parse_expression

_REFIT = "fit it again with: outlier-checks fit RULES HISTORY --out FILE"


def fit_settings(rule: Rule, config: Config) -> dict[str, Any]:
    """Everything about a rule that its fit depends on."""
    shared = {
        "columns": list(rule.columns),
        "by": list(rule.by),
        "min_rows": rule.min_rows if rule.by else None,
        "where": rule.where,
        "transform": rule.transform,
        "missing": list(rule.missing),
        "derive": config.derived_for(rule.reads()) if config.derive else None,
        "timezone": config.timezone,
    }
    return rule.method.fit_settings() | {key: value for key, value in shared.items() if value}


@dataclass(frozen=True, eq=False, repr=False)
class BaselineState:
    """The contents of a baseline. The subclass `Baseline`, in the store, loads and saves it."""

    settings: dict[str, dict[str, Any]]
    fits: dict[str, RuleFit]
    zones: dict[str, str]
    units: dict[str, str]  # that the history's text was written with
    batches: dict[str, Any] | None = None  # what its batches looked like; None in format 1
    path: Location | None = None  # where it was loaded from

    @classmethod
    def from_json(cls, text: str | bytes, path: Location | None = None) -> Self:
        source = _named(path)
        try:
            return cls(*json_format.decode(json.loads(text), source), path)
        except (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            RecursionError,
            pl.exceptions.PolarsError,
        ) as error:
            raise _damaged(source, error) from None

    def to_json(self) -> str:
        return json_format.encode(self.settings, self.fits, self.zones, self.units, self.batches)

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the file that `save` writes."""
        return hashlib.sha256(self.to_json().encode()).hexdigest()

    def only(self, rule: str) -> Self:
        """The part that one rule needs."""
        kept = [name for name in self.fits if name == rule]
        settings = {name: self.settings[name] for name in kept}
        fits = {name: self.fits[name] for name in kept}
        return replace(self, settings=settings, fits=fits, batches=None, path=None)

    @property
    def period(self) -> tuple[str, str] | None:
        """The first and the last batch of its history, if the rules had `batches: {time: ...}`."""
        return tuple(self.batches["period"]) if self.batches and self.batches["period"] else None

    def verify_units(self, units: Mapping[str, str]) -> None:
        """Bounds in kg say nothing of values in lb. Plain numbers are taken to be in the same unit."""
        for name, then in self.units.items():
            if (now := units.get(name, then)) != then:
                raise DataError(
                    f"Column {name!r} is written in {now!r}, but its baseline was fitted on {then!r}. "
                    "Convert the column, or fit again. "
                    'If both mean the same, change it under "units" in the baseline.'
                )

    def verify(self, config: Config, verify_fit: Callable[[Rule, RuleFit], None]) -> None:
        """Raises ConfigError unless it was fitted for these rules, and `verify_fit` finds each fit whole."""
        rules = [rule for rule in config.rules.values() if rule.is_fitted]
        if mismatches := [text for rule in rules if (text := self._mismatch(rule, config))]:
            raise ConfigError(
                f"{_named(self.path)} was fitted for other rules: {'; '.join(mismatches)}. "
                f"Undo the change, or {_REFIT}"
            )
        for rule in rules:
            try:
                verify_fit(rule, self.fits[rule.name])
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise _damaged(f"{_named(self.path)}, at rule {rule.name!r},", error) from None

    def _mismatch(self, rule: Rule, config: Config) -> str | None:
        if rule.name not in self.settings:
            return f"it has no rule {rule.name!r}"
        then, now = self.settings[rule.name], fit_settings(rule, config)
        changes = [
            f"{key} was {then.get(key, 'unset')} and is now {now.get(key, 'unset')}"
            for key in then | now
            if _meaning(key, then.get(key)) != _meaning(key, now.get(key))
        ]
        return f"in rule {rule.name!r}, {', '.join(changes)}" if changes else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BaselineState) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"<Baseline for {', '.join(self.fits) or 'no fitted rules'}>"


def _meaning(key: str, setting: Any) -> Any:
    """Spaces and letter case in an expression change nothing."""
    if key == "derive" and isinstance(setting, dict):
        return {name: _meaning("where", text) for name, text in setting.items()}
    with suppress(ValueError, TypeError):
        return parse_expression(setting) if key == "where" and setting else setting
    return setting


def _named(path: Location | None) -> str:
    return f"The baseline {without_credentials(path)}" if path else "The baseline"


def _damaged(source: str, error: Exception) -> ConfigError:
    detail = f"{error} is missing" if isinstance(error, KeyError) else str(error).splitlines()[0][:200]
    return ConfigError(f"{source} is damaged ({detail}). Restore it from a copy, or {_REFIT}")
