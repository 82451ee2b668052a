"""One rule's evidence as arrays, ready to draw or to put into words."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property

import numpy as np
import polars as pl

from outlier_checks.arrays import Floats, Mask
from outlier_checks.engine.units import Unit
from outlier_checks.report.evidence import Evidence
from outlier_checks.report.sample import stacked


class View:
    """Each sampled row stands for `weight` rows of the batch. The worst rows are there too, with no weight."""

    def __init__(self, evidence: Evidence, name: str) -> None:
        self.evidence, self.own = evidence, evidence.rules[name]
        self.rule = self.own.rule
        self.model: str | None = None  # set where the rows are those of one group's model
        passed, flagged = self.own.passed, self.own.flagged
        self.is_sampled = passed.offered > passed.size or flagged.offered > flagged.size
        self.has_rows = bool(passed.rows.height or self.own.worst.height)

    @cached_property
    def rows(self) -> pl.DataFrame:
        passed, flagged, worst = self.own.passed, self.own.flagged, self.own.worst
        if not self.has_rows:
            return pl.DataFrame()
        if flagged.rows.height:
            worst = worst.filter(~worst["row"].is_in(flagged.rows["row"].implode()))
        sizes = np.array([passed.rows.height, flagged.rows.height, worst.height])
        # The sample of rows that passed was offered every judged row.
        passing = (
            max(passed.offered - flagged.offered, sizes[0]) if passed.offered > passed.size else sizes[0]
        )
        weights = np.array([passing, flagged.offered, 0]) / np.maximum(sizes, 1)
        return (
            stacked(passed.rows, flagged.rows, worst).with_columns(weight=weights.repeat(sizes)).sort("row")
        )

    def of_model(self, group: str | None) -> "View":
        """Only the rows that one group's model judged; by default the model with the worst row."""
        narrowed = copy(self)
        if self.own.shapes:
            narrowed.model = group or next(
                each for each in self.own.charted_models() if each in self.own.shapes
            )
            narrowed.rows = self.rows.filter(pl.col("model").fill_null(narrowed.model) == narrowed.model)
        else:
            narrowed.rows = self.rows.clear()
        return narrowed

    def __getitem__(self, name: str) -> Floats:
        return self.rows[name].to_numpy()

    def part(self, part: str, column: str) -> Floats:
        """`value`, `lower` or `upper`."""
        return self[f"{part} {self.rule.columns.index(column)}"]

    def hits(self, column: str) -> Mask:
        """The rows flagged in this column; under a model, in any."""
        return self.rows[f"hit {self.rule.columns.index(column)}"].to_numpy()

    @property
    def flagged(self) -> Mask:
        return self.rows["severity"].is_not_null().to_numpy()

    @property
    def keys(self) -> list[str]:
        """The names under which `rows` holds the `by` columns."""
        return [f"key {index}" for index in range(len(self.rule.by))]

    def unit(self, column: str) -> Unit:
        return self.own.units.get(column, Unit())

    def bounds(self, column: str) -> tuple[float, float] | None:
        """The bounds that all rows share, NaN where there is none; None where they vary."""
        if self.rule.window or (self.rule.by and self.rule.is_fitted) or self.rows.is_empty():
            return None
        lower, upper = (np.fmax.reduce(self.part(side, column)) for side in ("lower", "upper"))
        return float(lower), float(upper)

    @cached_property
    def flagged_by_column(self) -> dict[str, int]:
        return self.evidence.positions.by_column(self.rule.name) if self.own.flagged.offered else {}

    @property
    def columns(self) -> list[str]:
        """The most flagged first."""
        return list(dict.fromkeys([*self.flagged_by_column, *self.rule.columns]))

    @cached_property
    def sequence(self) -> tuple[str, Unit, Floats]:
        """What rows follow each other in: the rule's order, a timestamp, or else their position."""
        if order := self.rule.order_column:
            return order, self.unit(order), self["time"]
        clock = self.evidence.clock
        if clock and self.rows["time"].n_unique() > 2 and self.rows["time"].count() > 0.9 * self.rows.height:
            return clock.column, clock.unit, self["time"]
        return "row", Unit(), self["row"].astype(float)

    def groups(self, column: str) -> pl.DataFrame:
        """For each group its keys, `flagged`, `rows`, `median`, `lower` and `upper`; the most flagged first."""
        index, weight = self.rule.columns.index(column), pl.col("weight")
        value, hit = pl.col(f"value {index}"), pl.col(f"hit {index}")
        groups = self.rows.group_by(self.keys).agg(
            flagged=(weight * hit).sum(),
            rows=weight.sum(),
            severity=pl.when(hit).then("severity").max(),
            median=pl.when(~hit).then(value).median(),
            lower=pl.col(f"lower {index}").median(),
            upper=pl.col(f"upper {index}").median(),
        )
        ranked = [pl.col("flagged").round(), "severity", pl.col("rows").round(), *self.keys]
        return groups.sort(ranked, descending=[True] * 3 + [False] * len(self.keys), nulls_last=True)

    def group_name(self, keys: Sequence[str]) -> str:
        return ", ".join(f"{name}={key}" for name, key in zip(self.rule.by, keys, strict=True))
