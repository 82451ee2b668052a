"""One rule's evidence as arrays, ready to draw or to put into words."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints, Mask
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.report.data import ReportData
from outlier_checks.report.sample import Records, stacked

_FEW_MOMENTS = 3


class View:
    """Each sampled row stands for its weight in rows. The worst are added, with no weight."""

    def __init__(self, evidence: ReportData, name: str) -> None:
        self.evidence, self.own = evidence, evidence.rules[name]
        self.rule = self.own.rule
        self.model = ""  # set where the rows are those of one group's model
        passed, flagged = self.own.passed, self.own.flagged
        self.is_sampled = passed.offered > passed.size or flagged.offered > flagged.size
        self.has_rows = bool(len(passed.rows) or len(self.own.worst))
        extra = self.own.worst[~np.isin(self.own.worst["row"], flagged.rows["row"])]
        self._parts = (passed.rows, flagged.rows, extra)

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(np.concatenate([part["row"] for part in self._parts]), kind="stable")

    @cached_property
    def rows(self) -> Records:
        return stacked(*self._parts).take(self._order)

    @cached_property
    def weights(self) -> Floats:
        passed, flagged = self.own.passed, self.own.flagged
        sizes = np.array([len(part) for part in self._parts])
        passing = passed.offered - flagged.offered if passed.offered > passed.size else 0
        stood_for = np.array([max(passing, sizes[0]), flagged.offered, 0])
        return (stood_for / np.maximum(sizes, 1)).repeat(sizes).take(self._order)

    def of_model(self, group: str | None) -> "View":
        """Only the rows that one group's model judged; by default the model with the worst row."""
        charted = (label for label in self.own.charted_models() if label in self.own.shapes)
        narrowed = copy(self)
        narrowed.model = group or next(charted, "")
        own = (self.rows["model"] == narrowed.model) | bool(narrowed.model and not self.rule.by)
        narrowed.rows, narrowed.weights = self.rows[own], self.weights[own]
        return narrowed

    def __getitem__(self, name: str) -> Floats:
        return self.rows[name]

    def part(self, part: str, column: str) -> Floats:
        """`value`, `lower` or `upper`."""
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

    def unit(self, column: str) -> Unit:
        return self.own.units.get(column, Unit())

    def bounds(self, column: str) -> tuple[float, float] | None:
        """The bounds that all rows share, NaN where there is none; None where they vary."""
        if self.rule.window or (self.rule.by and self.rule.is_fitted) or not self.has_rows:
            return None
        row, index = next(part[0] for part in self._parts if len(part)), self.rule.columns.index(column)
        return float(row["lower"][index]), float(row["upper"][index])

    @cached_property
    def flagged_by_column(self) -> dict[str, int]:
        return self.evidence.positions.by_column(self.rule.name) if self.own.flagged.offered else {}

    @property
    def columns(self) -> list[str]:
        """The most flagged first."""
        most_flagged = self.flagged_by_column if len(self.rule.columns) > 1 else ()
        return list(dict.fromkeys([*most_flagged, *self.rule.columns]))

    @cached_property
    def sequence(self) -> tuple[str, Unit, Floats]:
        """What rows follow each other in: the rule's order, a timestamp, or else their position."""
        times, clock = self["time"], self.evidence.clock
        if order := self.rule.order_column:
            return order, self.unit(order), times
        if clock and len(np.unique(times)) > _FEW_MOMENTS and np.isnan(times).mean() < 0.1:
            return clock.column, clock.unit, times
        return "row", Unit(), self["row"].astype(float)

    def groups(self, column: str) -> pl.DataFrame:
        """The keys, `flagged`, `rows`, `median`, `lower` and `upper` of each group, most flagged first."""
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

    def group_name(self, keys: Sequence[str]) -> str:
        return ", ".join(f"{name}={key}" for name, key in zip(self.rule.by, keys, strict=True))
