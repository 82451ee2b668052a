"""What a rule learnt from data. Plain values: no settings, no code."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Mask
from outlier_checks.common.value_types import Kind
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
    state: dict[str, Any] = field(
        default_factory=dict
    )  # JSON data, for methods with neither groups nor models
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
