"""Rules as JSON text, which is how a pandera check or a GX expectation holds them.

Each rule is one text, with its part of the baseline, so a saved schema or suite needs no rules file. The
batch checks are one more text. `rule_sets` puts the texts of one rules file together again.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

from outlier_checks.common.errors import ConfigError
from outlier_checks.common.locations import Location, without_credentials
from outlier_checks.config.batches import BatchChecks, BatchOptions
from outlier_checks.config.config import Config
from outlier_checks.config.load import load_config
from outlier_checks.engine.baseline.state import BaselineState
from outlier_checks.engine.engine import Engine
from outlier_checks.pipeline.run import BaselineLike, baseline_for
from outlier_checks.store.baseline_file import Baseline

FORMAT_VERSION = 2
BATCH_CHECKS = "batch checks"
CACHED_TEXTS = 4096

_VERSION_1_SETTINGS = {"max_removed": "50%"}  # the defaults of that format, which inline rules keep
_MASKED = re.compile(r":\*\*\*(?=@)|(?<=/)\*\*\*@|(?<=[?&;])[\w-]+=\*\*\*[&;]?")
_FULL_URLS: dict[str, str] = {}  # by their saved form, so that the process that compiled them can log in


@runtime_checkable
class LoadedRules(Protocol):
    """What `outlier_checks.load` returns."""

    config: Config


RulesLike = LoadedRules | str | PathLike[str] | Mapping[str, Any]


class SavedRule(NamedTuple):
    """The contents of one text."""

    name: str
    rule: dict[str, Any] | None  # None for the batch checks
    settings: dict[str, Any]  # of the rules file
    charts: dict[str, list[str]]
    baseline: Baseline | None
    rule_set: str | None = None  # the same for all that were compiled together; None if inline or version 1
    position: int = 0  # in the rules file
    missing_values: dict[str, list[str]] | None = None
    ledger_is_optional: bool = False
    is_inline: bool = False


def engine_for(rules: RulesLike, baseline: BaselineLike) -> Engine:
    config = rules.config if isinstance(rules, LoadedRules) else load_config(rules)
    return Engine(config, baseline_for(config, baseline))


def serialize(engine: Engine) -> tuple[list[str], str | None]:
    """A text for each rule, and one for the batch checks unless they are all off."""
    config, baseline = engine.config, engine.baseline
    settings = config.as_mapping()
    rules, batches = settings.pop("rules"), settings.pop("batches", {})
    charts = settings.get("report", {}).pop("charts", {})
    settings.pop("baseline", None)
    if config.ledger:
        settings["ledger"] = saved_location(config.ledger)
    if config.batches.history:
        batches["history"] = saved_location(config.batches.history)
    trees = [
        {
            "name": name,
            "rule": rule,
            "settings": settings,
            "charts": {name: charts[name]} if name in charts else {},
            "baseline": baseline and _as_tree(baseline.only(name)),
            "missing_values": _missing_values(config, config.rules[name].reads()),
        }
        for name, rule in rules.items()
    ]
    if config.batches.is_on:
        trees.append(
            {
                "name": BATCH_CHECKS,
                "rule": None,
                "settings": settings | {"batches": batches},
                "charts": {},
                "baseline": baseline and _as_tree(replace(baseline, settings={}, fits={})),
            }
        )
    shared = {
        "rule_set": hashlib.sha256(json.dumps(trees).encode()).hexdigest()[:16],
        "ledger_is_optional": _is_unused_default(config.ledger),
    }
    texts = [_as_text(**tree, **shared, position=position) for position, tree in enumerate(trees)]
    return texts[: len(rules)], texts[-1] if len(texts) > len(rules) else None


def serialize_inline(name: str, method: str, settings: dict[str, Any]) -> str:
    """One rule from keywords, which are validated like those of a rules file."""
    rule = load_config({"rules": {name: {"method": method, **settings}}}).rules[name].as_mapping()
    return _as_text(
        name=name, rule=rule, settings=_VERSION_1_SETTINGS, charts={}, baseline=None, is_inline=True
    )


@lru_cache(maxsize=CACHED_TEXTS)
def deserialize(text: str) -> SavedRule:
    try:
        tree = json.loads(text)
        if (version := tree.pop("format_version")) > FORMAT_VERSION:
            raise ConfigError(
                f"A saved outlier rule has format {version}, and this version reads up to "
                f"format {FORMAT_VERSION}. Upgrade outlier-checks."
            )
        tree["settings"] = (_VERSION_1_SETTINGS if version == 1 else {}) | tree["settings"]
        if tree["baseline"] is not None:
            tree["baseline"] = Baseline.from_json(json.dumps(tree["baseline"]))
        return SavedRule(**tree)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        detail = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ConfigError(
            f"A saved outlier rule is damaged ({detail}). Compile or export it again from the rules file."
        ) from None


@lru_cache(maxsize=CACHED_TEXTS)
def on_column(text: str, column: str) -> str:
    """The same rule for this column, and named after it."""
    tree = json.loads(text)
    tree["name"], tree["rule"]["columns"] = column, [column]
    return json.dumps(tree)


@lru_cache(maxsize=CACHED_TEXTS)
def only_warning(text: str) -> str:
    """The same rule or batch checks with the action `warn`."""
    tree = json.loads(text)
    if tree["rule"] is not None:
        tree["rule"] |= {"action": "warn", "max_gap": None}
        return json.dumps(tree)
    checks = tree["settings"]["batches"].setdefault("checks", {})
    for name in BatchChecks.model_fields:
        if checks.setdefault(name, {}).get("action") != "off":
            checks[name]["action"] = "warn"
    return json.dumps(tree)


def has_batch_settings(config: Config) -> bool:
    """Whether the rules file asks for batch checks, rather than getting the default ones."""
    return config.batches != BatchOptions()


def saved_location(place: Location) -> str:
    """An absolute path, or a URL with no password or token."""
    if isinstance(place, Path):
        return str(place.absolute())
    saved = _MASKED.sub("", without_credentials(place)).rstrip("?&;")
    _FULL_URLS[saved] = place
    return saved


def usable_location(saved: str) -> str:
    """A saved URL with its credentials, if this process saved it. Otherwise the driver must find them."""
    return _FULL_URLS.get(saved, saved)


def _missing_values(config: Config, names: list[str]) -> dict[str, tuple[str, ...]]:
    """The `missing` values of these columns and their inputs, which another rule may have declared."""
    read = [*names, *config.derived_for(names), *config.inputs_of(names)] if config.missing_values else []
    return {name: config.missing_values[name] for name in read if name in config.missing_values}


def _is_unused_default(ledger: Location | None) -> bool:
    """Every rules file has a ledger path. Until it is used, its folder need not exist where a schema runs."""
    return isinstance(ledger, Path) and ledger.name.endswith(".decisions.db") and not ledger.exists()


def _as_tree(baseline: BaselineState) -> Any:
    return json.loads(baseline.to_json())


def _as_text(**fields: Any) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, **fields})
