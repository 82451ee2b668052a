"""Frozen statistics and models, and the JSON file that holds them."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from outlier_checks.common.errors import ConfigError, DataError
from outlier_checks.config.config import Config
from outlier_checks.config.rule import Rule
from outlier_checks.engine.baseline import json_format
from outlier_checks.engine.baseline.fits import RuleFit
from outlier_checks.engine.prepare.groups import ALL_ROWS
from outlier_checks.expressions.parse import parse_expression
from outlier_checks.methods import Fence, Model

_REFIT = "fit it again with: outlier-checks fit RULES HISTORY --out FILE"


def fit_settings(rule: Rule, config: Config) -> dict[str, Any]:
    """Everything about a rule that its fit depends on."""
    shared = {
        "columns": list(rule.columns),
        "by": list(rule.by),
        "min_rows": rule.min_rows if rule.by else None,
        "where": rule.where,
        "transform": rule.transform,
        "derive": config.derived_for(rule.reads()) if config.derive else None,
        "timezone": config.timezone,
    }
    return rule.method.fit_settings() | {key: value for key, value in shared.items() if value}


@dataclass(frozen=True, eq=False, repr=False)
class Baseline:
    """What the rules learnt from history. Get one from `Checks.fit` or `Baseline.load`."""

    settings: dict[str, dict[str, Any]]
    fits: dict[str, RuleFit]
    zones: dict[str, str]
    units: dict[str, str]  # that the history's text was written with
    path: Path | None = None  # where it was loaded from

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Baseline":
        try:
            return cls.from_json(Path(path).read_bytes(), Path(path))
        except FileNotFoundError:
            raise ConfigError(
                f"The baseline {path} does not exist. "
                f"Make it with: outlier-checks fit RULES HISTORY --out {path}"
            ) from None
        except OSError as error:
            raise ConfigError(f"Cannot read the baseline {path}: {error.strerror}.") from None

    @classmethod
    def from_json(cls, text: str | bytes, path: Path | None = None) -> "Baseline":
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
        return json_format.encode(self.settings, self.fits, self.zones, self.units)

    def save(self, path: str | PathLike[str]) -> None:
        """The file is the whole old baseline or the whole new one, whatever happens."""
        from outlier_checks.io.atomic import replacing_file

        path = Path(path)
        if path.is_file() and not json_format.is_baseline_or_empty(path):
            raise ConfigError(
                f"{path} exists and is not a baseline, so it is left alone. Choose another path."
            )
        with replacing_file(path) as temporary:
            temporary.write_bytes(self.to_json().encode())

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the file that `save` writes."""
        return hashlib.sha256(self.to_json().encode()).hexdigest()

    def only(self, rule: str) -> "Baseline":
        """The part that one rule needs."""
        kept = [name for name in self.fits if name == rule]
        settings = {name: self.settings[name] for name in kept}
        fits = {name: self.fits[name] for name in kept}
        return replace(self, settings=settings, fits=fits, path=None)

    def verify_units(self, units: Mapping[str, str]) -> None:
        """Bounds in kg say nothing of values in lb. Plain numbers are taken to be in the same unit."""
        for name, then in self.units.items():
            if (now := units.get(name, then)) != then:
                raise DataError(
                    f"Column {name!r} is written in {now!r}, but its baseline was fitted on {then!r}. "
                    "Convert the column, or fit again. "
                    'If both mean the same, change it under "units" in the baseline.'
                )

    def verify(self, config: Config) -> None:
        """Raises ConfigError unless it was fitted for these rules."""
        rules = [rule for rule in config.rules.values() if rule.is_fitted]
        if mismatches := [text for rule in rules if (text := self._mismatch(rule, config))]:
            raise ConfigError(
                f"{_named(self.path)} was fitted for other rules: {'; '.join(mismatches)}. "
                f"Undo the change, or {_REFIT}"
            )
        for rule in rules:
            try:
                _try_out(rule, self.fits[rule.name])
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
        return isinstance(other, Baseline) and self.digest == other.digest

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


def _named(path: Path | None) -> str:
    return f"The baseline {path}" if path else "The baseline"


def _damaged(source: str, error: Exception) -> ConfigError:
    detail = f"{error} is missing" if isinstance(error, KeyError) else str(error).splitlines()[0][:200]
    return ConfigError(f"{source} is damaged ({detail}). Restore it from a copy, or {_REFIT}")


def _try_out(rule: Rule, fit: RuleFit) -> None:
    """A fit with a part missing must not pass rows unchecked."""
    columns = [fit.columns[name] for name in rule.columns]
    if isinstance(rule.method, Fence):
        for column in columns:
            if column.groups is None or column.groups.columns != ["group", "rows", *rule.method.statistics()]:
                raise ValueError("its statistics are not those of the method")
            if column.groups["group"][0] != ALL_ROWS:
                raise KeyError(ALL_ROWS)
    elif isinstance(rule.method, Model):
        for model in [fit.models[ALL_ROWS], *fit.models.values()]:
            rule.method.score(model.state, model.ordinary[:1].reshape(1, len(columns)))
            rule.method.cutoff(model.state)
