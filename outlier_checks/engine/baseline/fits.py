"""What a rule learnt from data. Plain values: no settings, no code."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from outlier_checks.common.arrays import Floats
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
    models: dict[str, GroupModel]  # by group label; empty for a fence
