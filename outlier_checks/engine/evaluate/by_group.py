"""What evaluators share whose state is plain data for each group: `state["groups"][label]`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints, Mask, order_of
from outlier_checks.config.rule import Rule
from outlier_checks.engine.baseline.fits import RuleFit
from outlier_checks.engine.explain.flags import FELL_BACK, NEVER_SEEN
from outlier_checks.engine.prepare.batch import Batch
from outlier_checks.engine.prepare.groups import ALL_ROWS, NO_SLOT, slots_by_group


def members(codes: Ints, groups: int) -> list[Ints]:
    """The positions of each code."""
    return np.split(order_of(codes), np.cumsum(np.bincount(codes, minlength=groups))[:-1])


def groups_to_fit(rule: Rule, batch: Batch, usable: Mask | None, fewest: int) -> Iterator[tuple[str, Ints]]:
    """Every group, wide or narrow, that has enough usable rows, with those rows."""
    rows = np.arange(batch.rows) if usable is None else np.flatnonzero(usable)
    if len(rows) >= fewest:
        yield ALL_ROWS, rows
    for level in batch.levels(rule.by):
        for label, own in zip(level.labels, members(level.codes.take(rows), len(level.labels)), strict=False):
            if len(own) >= max(rule.min_rows, fewest):
                yield label, rows[own]


class Placement(NamedTuple):
    """Which fitted group each row of a batch is compared with."""

    labels: list[str]
    codes: Ints | None  # each row's narrowest group; None without `by`
    slots: Ints  # for each narrowest group, a position in `labels`, or NO_SLOT
    remarks: list[str]  # for each narrowest group, why a wider one stands in; empty if none does

    @classmethod
    def of(cls, rule: Rule, batch: Batch, fit: RuleFit) -> "Placement":
        levels, labels = batch.levels(rule.by), fit.group_labels()
        slots, fell_back = slots_by_group(levels, labels)
        unseen = fit.never_saw(levels[-1].labels) if levels else fell_back
        remarks = np.where(fell_back, np.where(unseen, NEVER_SEEN, FELL_BACK), "").tolist()
        return cls(labels.to_list(), levels[-1].codes if levels else None, slots, remarks)

    def codes_at(self, rows: Ints) -> Ints:
        return np.zeros(len(rows), np.intp) if self.codes is None else self.codes.take(rows)

    def split(self, rows: Ints) -> Iterator[tuple[str, Ints | slice]]:
        """Each fitted group, with the positions among `rows` of those that are compared with it."""
        if self.codes is None:
            yield from [(self.labels[0], slice(None))] if self.slots[0] != NO_SLOT else []
            return
        by_slot = members(self.slots.take(self.codes.take(rows)) + 1, len(self.labels) + 1)[1:]
        yield from ((label, own) for label, own in zip(self.labels, by_slot, strict=True) if len(own))

    def groups(self, rows: Ints) -> pl.Series:
        return pl.Series([*self.labels, None], dtype=pl.String).gather(self.slots.take(self.codes_at(rows)))

    def remark(self, rows: Ints) -> pl.Series:
        return pl.Series(self.remarks, dtype=pl.String).gather(self.codes_at(rows))

    def count_fell_back(self, checked: Mask) -> int:
        if self.codes is None:
            return 0
        return int(np.count_nonzero(np.array(list(map(bool, self.remarks)), bool).take(self.codes) & checked))
