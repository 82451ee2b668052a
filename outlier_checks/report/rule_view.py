"""One rule's sampled rows as weighted arrays, ready to draw or to put into words."""

from copy import copy
from functools import cached_property
from typing import Any, cast

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints, Mask
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.methods import Model
from outlier_checks.report.data import ReportData
from outlier_checks.report.rule_sample import Records, has_fixed_bounds, stacked
from outlier_checks.report.text import weighted_count

_FEW_TIMES = 3


class RuleView:
    """One rule's sample. A row's weight is how many rows it stands for: 0 if kept only for being worst."""

    def __init__(self, data: ReportData, name: str) -> None:
        self.data, self.sample = data, data.rules[name]
        self.rule = self.sample.rule
        self.model = self.left_out = ""  # set by `of_model`: the group, and a sentence on the other groups
        passed, flagged = self.sample.passed, self.sample.flagged
        self.is_sampled = passed.total > passed.size or flagged.total > flagged.size
        self.has_rows = bool(len(passed.rows) or len(self.sample.worst))
        extra = self.sample.worst[~np.isin(self.sample.worst["row"], flagged.rows["row"])]
        self._parts = (passed.rows, flagged.rows, extra)

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(np.concatenate([part["row"] for part in self._parts]), kind="stable")

    @cached_property
    def rows(self) -> Records:
        return stacked(*self._parts).take(self._order)

    @cached_property
    def weights(self) -> Floats:
        passed, flagged = self.sample.passed, self.sample.flagged
        sizes = np.array([len(part) for part in self._parts])
        passing = passed.total - flagged.total if passed.total > passed.size else 0
        stood_for = np.array([max(passing, sizes[0]), flagged.total, 0])
        return (stood_for / np.maximum(sizes, 1)).repeat(sizes).take(self._order)

    def of_model(self, group: str | None) -> "RuleView":
        """Only the rows that one group's model judged; by default the model with the worst row."""
        charted = (label for label in self.sample.charted_models() if label in self.sample.shapes)
        narrowed = copy(self)
        narrowed.model = group or next(charted, "")
        own = (self.rows["model"] == narrowed.model) | bool(narrowed.model and not self.rule.by)
        narrowed.rows, narrowed.weights = self.rows[own], self.weights[own]
        narrowed.left_out = self.not_drawn(~own, "in other groups")
        return narrowed

    def not_drawn(self, rows: Mask, why: str) -> str:
        """A sentence for a caption, if any of these rows was flagged."""
        rows = rows & self.flagged
        return f"Flagged but not drawn: {weighted_count(self.weights[rows])} {why}." if rows.any() else ""

    def __getitem__(self, name: str) -> Floats:
        return self.rows[name]

    def part(self, part: str, column: str) -> Floats:
        """A column's `value`, `lower` or `upper` in each row."""
        return np.ascontiguousarray(self.rows[part][:, self.rule.columns.index(column)])

    def hits(self, column: str) -> Mask:
        """The rows flagged in this column; under a model, in any."""
        return np.ascontiguousarray(self.rows["hit"][:, self.rule.columns.index(column)])

    @property
    def flagged(self) -> Mask:
        return ~np.isnan(self["severity"])

    @cached_property
    def keys(self) -> pl.DataFrame:
        """Each row's `by` columns, under plain names."""
        columns = self.rows["keys"].T.tolist()
        return pl.DataFrame([pl.Series(f"key {at}", each, pl.String) for at, each in enumerate(columns)])

    @property
    def score_name(self) -> str:
        return cast(Model, self.rule.method).score_name

    def unit(self, column: str) -> Unit:
        return self.sample.units.get(column, Unit())

    def bounds(self, column: str) -> tuple[float, float] | None:
        """The bounds that all rows share, NaN where there is none; None without fixed bounds."""
        if not has_fixed_bounds(self.rule) or not self.has_rows:
            return None
        row, index = next(part[0] for part in self._parts if len(part)), self.rule.columns.index(column)
        return float(row["lower"][index]), float(row["upper"][index])

    @cached_property
    def flagged_by_column(self) -> dict[str, int]:
        return self.data.flag_counts.by_column(self.rule.name) if self.sample.flagged.total else {}

    @property
    def columns(self) -> list[str]:
        """The most flagged first."""
        flagged = self.flagged_by_column if len(self.rule.columns) > 1 else {}
        return sorted(self.rule.columns, key=lambda name: -flagged.get(name, 0))

    @cached_property
    def sequence(self) -> tuple[str, Unit, Floats]:
        """The name, unit and values of the time axis: the rule's order, a timestamp, or the row number."""
        times, column = self["time"], self.data.time_column
        if order := self.rule.order_column:
            return order, self.unit(order), times
        if column and len(np.unique(times)) > _FEW_TIMES and np.isnan(times).mean() < 0.1:
            return column.name, column.unit, times
        return "row", Unit(), self["row"].astype(float)

    def groups(self, column: str) -> pl.DataFrame:
        """Each group's keys, `flagged`, `rows`, `severity`, `median` and bounds, the most flagged first."""
        hits, keys = self.hits(column), self.keys.columns
        figures = {
            "flagged": self.weights * hits,
            "rows": self.weights,
            "severity": np.where(hits, self["severity"], np.nan),
            "median": np.where(hits, np.nan, self.part("value", column)),
            **{side: self.part(side, column) for side in ("lower", "upper")},
        }
        rows = self.keys.hstack([pl.Series(name, each, nan_to_null=True) for name, each in figures.items()])
        groups = rows.group_by(keys).agg(
            pl.col("flagged", "rows").sum().round(),
            pl.col("severity").max(),
            pl.col("median", "lower", "upper").median(),
        )
        descending = [True] * 3 + [False] * len(keys)
        return groups.sort("flagged", "severity", "rows", *keys, descending=descending, nulls_last=True)

    def group_name(self, group: dict[str, Any]) -> str:
        """Such as "shop=1", for a row of `groups`."""
        return ", ".join(
            f"{name}={group[key]}" for name, key in zip(self.rule.by, self.keys.columns, strict=True)
        )
