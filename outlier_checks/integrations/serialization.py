"""One rule and its share of the baseline as JSON text: a saved schema or suite needs no other file."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from os import PathLike
from typing import Any, NamedTuple

from outlier_checks.checks import BaselineLike, Checks, load
from outlier_checks.common.errors import ConfigError
from outlier_checks.config.load import load_config
from outlier_checks.engine.engine import Engine
from outlier_checks.store.baseline_file import Baseline

RulesLike = Checks | str | PathLike[str] | Mapping[str, Any]

FORMAT_VERSION = 1
_AGAIN = "Compile or export it again from the rules file."


class Unpacked(NamedTuple):
    name: str
    rule: dict[str, Any]
    settings: dict[str, Any]  # of its rules file
    charts: dict[str, list[str]]
    baseline: Baseline | None


def engine_for(rules: RulesLike, baseline: BaselineLike) -> Engine:
    return (rules if isinstance(rules, Checks) else load(rules)).engine(baseline)


def pack(engine: Engine) -> list[str]:
    """A text for each rule. Paths stay behind: they mean nothing on another machine."""
    settings = engine.config.as_mapping()
    rules = settings.pop("rules")
    charts = settings.get("report", {}).pop("charts", {})
    settings = {key: value for key, value in settings.items() if key not in ("baseline", "ledger")}
    return [
        json.dumps(
            {
                "format_version": FORMAT_VERSION,
                "name": name,
                "rule": rule,
                "settings": settings,
                "charts": {name: charts[name]} if name in charts else {},
                "baseline": engine.baseline and json.loads(engine.baseline.only(name).to_json()),
            }
        )
        for name, rule in rules.items()
    ]


def pack_inline(name: str, method: str, settings: dict[str, Any]) -> str:
    """A rule from keywords, with the checks that a rules file gets."""
    return pack(Engine(load_config({"rules": {name: {"method": method, **settings}}})))[0]


@lru_cache(maxsize=1024)
def unpack(packed: str) -> Unpacked:
    try:
        tree = json.loads(packed)
        if tree["format_version"] > FORMAT_VERSION:
            raise ConfigError(
                f"A saved outlier rule has format {tree['format_version']}, and this version reads "
                f"format {FORMAT_VERSION}. Upgrade outlier-checks."
            )
        baseline = None if tree["baseline"] is None else Baseline.from_json(json.dumps(tree["baseline"]))
        return Unpacked(
            str(tree["name"]), dict(tree["rule"]), dict(tree["settings"]), dict(tree["charts"]), baseline
        )
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        detail = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ConfigError(f"A saved outlier rule is damaged ({detail}). {_AGAIN}") from None


def families(packs: Iterable[str]) -> list[tuple[str, ...]]:
    """Rules that can share an engine: those of one rules file, unless two have the same name."""
    found: list[tuple[Any, dict[str, str]]] = []
    for packed in dict.fromkeys(packs):
        part = unpack(packed)
        origin = (part.settings, part.baseline and (part.baseline.zones, part.baseline.units))
        members = next((each for other, each in found if other == origin and part.name not in each), None)
        if members is None:
            found.append((origin, members := {}))
        members[part.name] = packed
    return [tuple(members.values()) for _, members in found]


@lru_cache(maxsize=1024)
def engine_of(*family: str) -> Engine:
    parts = [unpack(packed) for packed in family]
    settings, baseline = dict(parts[0].settings), parts[0].baseline
    if charts := {name: kinds for part in parts for name, kinds in part.charts.items()}:
        settings["report"] = {**settings.get("report", {}), "charts": charts}
    if baseline:
        shares = [part.baseline for part in parts if part.baseline]
        baseline = replace(
            baseline,
            settings={name: each for share in shares for name, each in share.settings.items()},
            fits={name: each for share in shares for name, each in share.fits.items()},
        )
    return Engine(load_config({**settings, "rules": {part.name: part.rule for part in parts}}), baseline)
