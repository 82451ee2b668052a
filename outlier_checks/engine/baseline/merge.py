"""Replaces some groups of a baseline with those of a newer fit, and keeps the rest."""

from dataclasses import replace
from typing import Any

import polars as pl

from outlier_checks.common.errors import DataError
from outlier_checks.engine.baseline.fits import RuleFit
from outlier_checks.engine.baseline.state import BaselineState


def with_groups(
    old: BaselineState,
    new: BaselineState,
    groups: dict[str, set[str]],
    segments: set[str],
    is_whole_feed: bool,
) -> BaselineState:
    """`groups` has the labels to take from `new`, by rule. `is_whole_feed`: `new` saw other groups too."""
    fits = {
        name: _merged(fit, new.fits[name], groups[name]) if groups.get(name) else fit
        for name, fit in old.fits.items()
    }
    batches = old.batches
    if batches and new.batches:
        columns = {column for name, labels in groups.items() if labels for column in old.fits[name].columns}
        # The levels of these columns have changed, so earlier batches no longer say what to expect.
        since = dict.fromkeys(sorted(columns | segments), (new.batches["period"] or [""])[0])
        quantiles = new.batches["quantiles"] if is_whole_feed else {}
        batches = batches | {
            "quantiles": _replaced(batches["quantiles"], quantiles, columns),
            "segments": _replaced(batches["segments"], new.batches["segments"], segments),
            "since": batches["since"] | since,
        }
    return replace(old, fits=fits, batches=batches, path=None)


def _merged(old: RuleFit, new: RuleFit, labels: set[str]) -> RuleFit:
    columns = {}
    for name, column in old.columns.items():
        if (column.kind, column.origin) != (new.columns[name].kind, new.columns[name].origin):
            raise DataError(
                f"Column {name!r} has changed too much to refit some groups alone. Fit all of them."
            )
        if column.groups is not None and (newer := new.columns[name].groups) is not None:
            is_refitted = pl.col("group").is_in(labels)
            groups = pl.concat(
                [column.groups.filter(~is_refitted), newer.filter(is_refitted)], how="diagonal"
            )
            column = replace(column, groups=pl.concat([groups[:1], groups[1:].sort("group")], rechunk=True))
        columns[name] = column
    state = old.state
    if "groups" in state:
        state = state | {"groups": _replaced(state["groups"], new.state["groups"], labels)}
    small = old.small_groups and [label for label in old.small_groups if label not in labels]
    return RuleFit(columns, _replaced(old.models, new.models, labels), state, small)


def _replaced(old: dict[str, Any], new: dict[str, Any], labels: set[str]) -> dict[str, Any]:
    kept = {label: each for label, each in old.items() if label not in labels}
    return dict(sorted((kept | {label: each for label, each in new.items() if label in labels}).items()))
