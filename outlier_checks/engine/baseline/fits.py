"""What a rule learnt from data, and the profile of a column's shape that likely causes rest on."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints, Mask
from outlier_checks.common.value_types import Kind
from outlier_checks.engine.prepare.batch import NumericColumn, both
from outlier_checks.methods.base import State

Profile = dict[str, Any]


@dataclass(frozen=True)
class ColumnFit:
    kind: Kind
    origin: int
    profile: Profile  # the column's shape, for likely causes and drift
    groups: pl.DataFrame | None = None  # of a fence: `group`, `rows`, then its statistics


@dataclass(frozen=True)
class GroupModel:
    rows: int
    state: State
    ordinary: Floats  # a sample of unflagged rows, to say what is typical near a flagged one


@dataclass(frozen=True)
class RuleFit:
    columns: dict[str, ColumnFit]
    models: dict[str, GroupModel] = field(default_factory=dict)  # by group label; empty for a fence
    state: dict[str, Any] = field(default_factory=dict)  # JSON data, for the other methods
    small_groups: list[str] | None = None  # that the history had, but too small to fit; None if not known

    def never_saw(self, labels: pl.Series) -> Mask:
        """Which of these groups the history did not have. All False where that is not known."""
        if self.small_groups is None:
            return np.zeros(len(labels), bool)
        return ~labels.is_in([*self.group_labels(), *self.small_groups]).to_numpy()

    def group_labels(self) -> pl.Series:
        """The groups that have a fit of their own, in the first column."""
        groups = next((each.groups for each in self.columns.values()), None)
        fitted = self.models or self.state.get("groups", ())
        return pl.Series(list(fitted), dtype=pl.String) if groups is None else groups["group"]


SHARES = np.array([1, 2, 3.5, 5, 7.5, *range(10, 95, 5), 92.5, 95, 96.5, 98, 99]) / 100
_PLACE_OF_SHARE = {share: place for place, share in enumerate(SHARES.tolist())}
_SAMPLE_ROWS = 4096
_WORTH_SAMPLING_FIRST = 500_000  # rather than listing every usable row
_MAX_DECIMALS = 6


@lru_cache(maxsize=8)
def _sampled(rows: int) -> Ints:
    """Seeded, since a stride would fall in step with hours or weekdays."""
    if rows <= _SAMPLE_ROWS:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, _SAMPLE_ROWS, replace=False))


def sample_rows(measure: NumericColumn, scope: Mask | None) -> Ints:
    if (usable := both(measure.finite, scope)) is None:
        return _sampled(len(measure.values))
    if len(usable) > _WORTH_SAMPLING_FIRST and usable[rows := _sampled(len(usable))].mean() > 0.5:
        return rows[usable[rows]]
    rows = np.flatnonzero(usable)
    return rows[_sampled(len(rows))]


def sample_of(measure: NumericColumn, scope: Mask | None) -> Floats:
    return measure.values.take(sample_rows(measure, scope))


def quantiles_of(sample: Floats) -> list[float]:
    return np.sort(sample)[np.rint(SHARES * (len(sample) - 1)).astype(int)].tolist()


def at_share(quantiles: list[float] | Floats, share: float) -> float:
    """The quantile at one of the SHARES."""
    return float(quantiles[_PLACE_OF_SHARE[share]])


def has_decimals(values: Floats, decimals: int | Ints) -> Mask:
    """Whether each value can be written with so many decimals."""
    with np.errstate(all="ignore"):
        scaled = values * 10.0**decimals
        return np.abs(scaled - np.rint(scaled)) <= 1e-14 * np.abs(scaled)


def usual_decimals(values: Floats) -> int | None:
    """The fewest that nearly all values can be written with."""
    fits = has_decimals(values, np.arange(_MAX_DECIMALS + 1)[:, None]).sum(axis=1) / len(values) >= 0.97
    return int(fits.argmax()) if fits.any() else None


def column_profile(measure: NumericColumn, scope: Mask | None) -> Profile:
    """`quantiles` at SHARES, and the `decimals` that nearly all values are written with, if any."""
    sample = sample_of(measure, scope)
    if not len(sample) or measure.unit.kind == "timestamp":
        return {}
    return {"quantiles": quantiles_of(sample), "decimals": usual_decimals(sample[:: 1 + len(sample) // 500])}
