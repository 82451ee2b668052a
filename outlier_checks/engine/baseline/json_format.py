"""The baseline file format: JSON with one group or reference row a line, so that it diffs well."""

import json
from typing import Any, get_args

import numpy as np
import polars as pl

from outlier_checks.common.errors import ConfigError
from outlier_checks.common.value_types import Kind
from outlier_checks.engine.baseline.fits import SHARES, ColumnFit, GroupModel, RuleFit

FORMAT = "outlier-checks-baseline"
FORMAT_VERSION = 2  # 1 had no batches, small_groups or state

_BATCH_KEYS = (
    *("settings", "rows", "period", "quantiles", "common", "gaps", "missing", "constant"),
    *("duplicates", "segments", "recent", "since", "new_groups"),
)

Settings = dict[str, dict[str, Any]]


def encode(
    settings: Settings,
    fits: dict[str, RuleFit],
    zones: dict[str, str],
    units: dict[str, str],
    batches: dict[str, Any] | None,
) -> str:
    rules: dict[str, dict[str, Any]] = {}
    for name, fit in fits.items():
        columns = {
            column: {key: part for key, part in vars(each).items() if part is not None}
            for column, each in fit.columns.items()
        }
        models = {"models": {label: vars(model) for label, model in fit.models.items()}} if fit.models else {}
        rules[name] = {"settings": settings[name], "columns": columns, **models}
        rules[name] |= {"state": fit.state} if fit.state else {}
        rules[name] |= {} if fit.small_groups is None else {"small_groups": fit.small_groups}
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "zones": dict(sorted(zones.items())),
        **({"units": dict(sorted(units.items()))} if units else {}),
        "rules": rules,
        **({"batches": batches} if batches else {}),
    }
    return _laid_out(document, "") + "\n"


def _laid_out(value: Any, indent: str) -> str:
    inner = indent + "  "
    if isinstance(value, pl.DataFrame):
        return _block("[", value.write_ndjson().rstrip("\n").split("\n"), "]", indent)
    if isinstance(value, np.ndarray):
        rows = [_compact(row).replace(" ", "") for row in np.atleast_2d(value).tolist()]
        values = _block("[", rows, "]", indent) if value.ndim > 1 else rows[0]
        return f'{{"dtype": "{value.dtype}", "shape": {list(value.shape)}, "values": {values}}}'
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return _block("[", [_compact(each) for each in value], "]", indent)
    if isinstance(value, dict) and any(
        isinstance(part, dict | pl.DataFrame | np.ndarray) for part in value.values()
    ):
        return _block(
            "{", [f"{_compact(key)}: {_laid_out(part, inner)}" for key, part in value.items()], "}", indent
        )
    return _compact(value)


def _block(opening: str, lines: list[str], closing: str, indent: str) -> str:
    return f"{opening}\n{indent}  " + f",\n{indent}  ".join(lines) + f"\n{indent}{closing}"


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, default=lambda scalar: scalar.item())


def decode(
    document: Any, source: str
) -> tuple[Settings, dict[str, RuleFit], dict[str, str], dict[str, str], dict[str, Any] | None]:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ConfigError(f"{source} is not a baseline file. Give a file that outlier-checks fit wrote.")
    if document["format_version"] > FORMAT_VERSION:
        raise ConfigError(
            f"{source} has format version {document['format_version']}, from a newer outlier-checks; "
            f"this one reads up to {FORMAT_VERSION}. Upgrade outlier-checks, or fit the baseline again."
        )
    rules = document["rules"]
    if document["format_version"] == 1:
        rules = {name: _from_version_1(rule) for name, rule in rules.items()}
    fits = {
        name: RuleFit(
            {column: _column_fit(**each) for column, each in rule["columns"].items()},
            {label: _group_model(**each) for label, each in rule.get("models", {}).items()},
            dict(rule.get("state", {})),
            rule.get("small_groups"),
        )
        for name, rule in rules.items()
    }
    settings = {name: dict(rule["settings"]) for name, rule in rules.items()}
    units = {name: str(unit) for name, unit in document.get("units", {}).items()}
    return settings, fits, dict(document["zones"]), units, _batches(document.get("batches"))


def _from_version_1(rule: dict[str, Any]) -> dict[str, Any]:
    """`auto` has gained two statistics since. At 0 they leave its bounds as they were."""
    if rule["settings"]["method"] != "auto":
        return rule
    columns = {
        name: column | {"groups": [group | {"low_run": 0, "high_run": 0} for group in column["groups"]]}
        for name, column in rule["columns"].items()
    }
    return rule | {"columns": columns}


def _batches(stored: Any) -> dict[str, Any] | None:
    """A part that is missing must not switch a batch check off."""
    return stored and {key: stored[key] for key in _BATCH_KEYS}


def _column_fit(
    kind: Kind, origin: int, profile: dict[str, Any], groups: list[Any] | None = None
) -> ColumnFit:
    if kind not in get_args(Kind):
        raise ValueError(f"{kind!r} is no kind of column")
    if profile and {
        np.array(profile.get(key, profile["quantiles"]), float).shape for key in ("quantiles", "relative")
    } != {SHARES.shape}:
        raise ValueError("a profile is incomplete")
    table = None
    if groups is not None:
        statistics = {name: pl.Float64 for name in groups[0] if name not in ("group", "rows")}
        schema = {"group": pl.String, "rows": pl.Int64, **statistics}
        columns = {name: [group.get(name) for group in groups] for name in schema}
        # Only constructors: a Polars query here would start threads, and then forked workers could not run.
        table = pl.DataFrame([pl.Series(name, columns[name], dtype) for name, dtype in schema.items()])
        if len(set(columns["group"]) - {None}) < len(groups):
            raise ValueError("a group is repeated or has no name")
        if not np.isfinite(np.array(list(columns.values())[1:], float)).all():
            raise ValueError("a statistic is missing or not a number")
    return ColumnFit(kind, int(origin), dict(profile), table)


def _group_model(rows: int, state: dict[str, Any], ordinary: Any) -> GroupModel:
    return GroupModel(int(rows), {name: _restored(part) for name, part in state.items()}, _restored(ordinary))


def _restored(value: Any) -> Any:
    if isinstance(value, dict):
        if np.dtype(value["dtype"]).kind not in "biuf":
            raise ValueError(f"{value['dtype']} is not a type of number")
        value = np.array(value["values"], value["dtype"]).reshape(value["shape"])
    if not np.isfinite(value).all():
        raise ValueError("a model holds a value that is not a number")
    return value
