"""A rules file, or a mapping of the same shape -> a Config."""

from collections.abc import Mapping
from graphlib import CycleError
from os import PathLike
from pathlib import Path
from typing import Any

from outlier_checks.common.errors import ConfigError, did_you_mean
from outlier_checks.common.locations import Location, local_path
from outlier_checks.config.config import Config, FileSettings, derivation_order
from outlier_checks.config.problems import Place, Problems
from outlier_checks.config.rule import REPAIRS, Rule, RuleSettings
from outlier_checks.config.yaml_tree import read_tree
from outlier_checks.methods import DEFAULT_METHOD, METHODS, Method

_SHARED = ["method", "column", *RuleSettings.model_fields]
_NOT_DEFAULTS = ("column", "columns")


def load_config(source: str | PathLike[str] | Mapping[str, Any]) -> Config:
    if isinstance(source, Mapping):
        return _build(source, Problems("the rules"))
    if not isinstance(source, str | PathLike):
        raise ConfigError(f"Rules come from a path or a mapping, not from {type(source).__name__}.")
    path = local_path(source, "The rules file")
    problems = Problems(str(path))
    config = _build(read_tree(path, problems), problems)
    folder = path.absolute().parent

    def beside(place: Location | None) -> Location | None:
        return folder / place if isinstance(place, Path) else place

    resolved = {
        "name": config.name or path.stem,
        "baseline": beside(config.baseline),
        "ledger": beside(config.ledger or Path(f"{path.stem}.decisions.db")),
        "batches": config.batches.model_copy(update={"history": beside(config.batches.history)}),
    }
    return config.model_copy(update=resolved)


def _build(tree: Any, problems: Problems) -> Config:
    top = _mapping(tree, (), problems)
    known = ["rules", "defaults", *FileSettings.model_fields]
    for key in top.keys() - known:
        problems.unknown_key((key,), known)
    for key in ("key", "baseline", "ledger"):
        if problems.lines and top.get(key, "") is None:
            problems.add((key,), "has no value. Give one, or remove the key.")
    given = {key: top[key] for key in FileSettings.model_fields if top.get(key) is not None}
    settings = problems.build(FileSettings, given, ()) or FileSettings()
    defaults = _defaults(top.get("defaults"), problems)
    stated = _mapping(top.get("rules"), ("rules",), problems)
    if not top.get("rules"):
        problems.add(("rules",), "there are none. Under 'rules:' add a line such as 'amount: auto'.")
    rules = {name: rule for name in stated if (rule := _rule(name, stated[name], defaults, problems))}
    _check_references(settings, rules, list(stated), problems)
    problems.raise_any()
    missing: dict[str, tuple[str, ...]] = {}
    for rule in rules.values():
        missing |= {name: (*missing.get(name, ()), *rule.missing) for name in rule.columns if rule.missing}
    return Config(**dict(settings), rules=rules, missing_values=missing)


def _mapping(value: Any, place: Place, problems: Problems) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return {str(key): item for key, item in value.items()}
    if value is not None:
        problems.add(place, f"expected 'name: value' lines, not {value!r:.80}.")
    return {}


def _method(name: Any, place: Place, problems: Problems) -> type[Method] | None:
    if not isinstance(name, str) or name not in METHODS:
        hint = did_you_mean(str(name), METHODS)
        problems.add(place, f"{name!r:.80} is not a method.{hint} Use one of: {', '.join(METHODS)}.")
        return None
    return METHODS[name]


def _defaults(value: Any, problems: Problems) -> dict[str, Any]:
    """The valid defaults. A wrong one is reported here, once, and not again for each rule."""
    defaults = _mapping(value, ("defaults",), problems)
    method = _method(defaults["method"], ("defaults", "method"), problems) if "method" in defaults else None
    own = [key for each in ([method] if method else METHODS.values()) for key in each.model_fields]
    known = [key for key in dict.fromkeys([*_SHARED, *own]) if key not in _NOT_DEFAULTS]
    for key in defaults.keys() - known:
        problems.unknown_key(("defaults", key), known)
    shared = {
        key: item for key, item in defaults.items() if key in RuleSettings.model_fields and key in known
    }
    checked = problems.build(RuleSettings, shared, ("defaults",)) or RuleSettings()
    valid = checked.model_fields_set | set(own) - (set() if method else {"method"})
    return {key: item for key, item in defaults.items() if key in valid}


def _applicable(
    defaults: dict[str, Any], stated: dict[str, Any], name: str, method: type[Method]
) -> dict[str, Any]:
    """A default applies to the rules that can take it, and a method's setting only to that method."""
    keys = RuleSettings.model_fields.keys() - method.refused_settings
    if stated.get("action", defaults.get("action")) != "interpolate":
        keys.remove("max_gap")
    if defaults.get("method", name) == name:
        keys |= set(method.model_fields)
    return {key: value for key, value in defaults.items() if key in keys}


def _rule(name: str, value: Any, defaults: dict[str, Any], problems: Problems) -> Rule | None:
    place = ("rules", name)
    stated = {"method": value} if isinstance(value, str) else _mapping(value, place, problems)
    method_name = stated.get("method", defaults.get("method", DEFAULT_METHOD))
    method = _method(method_name, (*place, "method") if isinstance(value, Mapping) else place, problems)
    own_keys = [key for each in ([method] if method else METHODS.values()) for key in each.model_fields]
    for key in stated.keys() - {*_SHARED, *own_keys}:
        if owners := [other for other in METHODS if key in METHODS[other].model_fields]:
            problems.add((*place, key), f"{method_name} takes no {key}. It belongs to: {', '.join(owners)}.")
        else:
            problems.unknown_key((*place, key), dict.fromkeys([*own_keys, *_SHARED]))
    if "column" in stated and ("columns" in stated or isinstance(stated["column"], list | tuple)):
        problems.add((*place, "column"), "give either column, with one name, or columns, with a list.")
    settings = {"columns": stated.get("column", name)}
    settings |= (_applicable(defaults, stated, method_name, method) if method else {}) | stated
    shared = problems.build(RuleSettings, _only(settings, RuleSettings), place)
    if not method or not (own := problems.build(method, _only(settings, method), place)) or not shared:
        return None
    rule = Rule(**dict(shared), name=name, method=own)
    if shared.model_fields_set >= settings.keys() & {"columns", "window", "order"}:
        for key, message in rule.conflicts():
            problems.add((*place, key), message)
    return rule


def _only(settings: dict[str, Any], model: Any) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key in model.model_fields}


def _check_references(
    settings: FileSettings, rules: dict[str, Rule], names: list[str], problems: Problems
) -> None:
    try:
        derivation_order(settings.derive)
    except CycleError as error:
        cycle = error.args[1]
        problems.add(("derive", cycle[0]), f"is defined in a circle: {' -> '.join(cycle)}.")
    for name in set(settings.key) & settings.derive.keys():
        problems.add(("key",), f"{name!r} is derived. List the input columns that it is made from.")
    for rule in rules.values():
        if rule.action in REPAIRS and (derived := [name for name in rule.columns if name in settings.derive]):
            message = (
                f"{derived[0]!r} is derived, so there is no cell to {rule.action}. Use quarantine or warn."
            )
            problems.add(("rules", rule.name, "action"), message)
    for name, message in settings.report.conflicts(rules):
        problems.add(("report", "charts", name), message)
    for name in settings.report.charts.keys() - names:
        problems.add(("report", "charts", name), f"there is no such rule.{did_you_mean(name, names)}")
