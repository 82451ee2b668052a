"""What happens to each row, given the findings: it is clean, quarantined or dropped, and only one of them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np
import polars as pl

from outlier_checks.common.arrays import (
    NO_ROWS,
    Ints,
    Mask,
    parallel_map,
    run_starts,
    shares,
    side_by_side,
    union,
)
from outlier_checks.common.table_protocol import Table
from outlier_checks.engine.evaluate.evaluator import RuleResult
from outlier_checks.engine.explain.findings import assemble
from outlier_checks.engine.explain.flags import Flags
from outlier_checks.engine.prepare.batch import Batch
from outlier_checks.engine.repairs import Repair, plan_repairs

_Table = TypeVar("_Table", bound=Table)

HOLDING_ACTIONS = ("quarantine", "fail")
OUR_COLUMNS = ("_row", "_rules", "_reason")


def our_column_names(taken: Iterable[str]) -> list[str]:
    """Ours give way to a user's columns of the same names, in any letter case, with more underscores."""
    folded, names = {name.casefold() for name in taken}, list(OUR_COLUMNS)
    while folded.intersection(names):
        names = [f"_{name}" for name in names]
    return names


def _joined(findings: pl.DataFrame, firsts: Ints, sizes: Ints) -> pl.DataFrame:
    """One row for each run of findings. Those of a rule are adjacent, and it is named once."""
    findings = findings[np.repeat(firsts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())]
    row, rule = pl.col("row"), pl.col("rule")
    once = pl.when(rule.ne_missing(rule.shift()) | row.ne_missing(row.shift())).then(rule)
    lists = (
        findings.with_columns(once, row.set_sorted())
        .group_by("row", maintain_order=True)
        .agg("rule", "reason")
    )
    return lists.with_columns(rule.list.join(", "), pl.col("reason").list.join(" | "))


class RowOutcomes:
    """For `rows` consecutive rows. Rows count from the first of them, and `findings` are sorted by row."""

    def __init__(self, rows: int, findings: pl.DataFrame, repairs: Sequence[Repair]) -> None:
        self.rows, self._findings, self.repairs = rows, findings, repairs

    @staticmethod
    def of(batch: Batch, rule_results: Mapping[str, RuleResult]) -> "RowOutcomes":
        flags = [each for result in rule_results.values() for each in result.flags]
        return _OutcomesOfFlags(batch.rows, flags, plan_repairs(flags, batch))

    @property
    def findings(self) -> pl.DataFrame:
        return self._findings

    @property
    def finding_count(self) -> int:
        return len(self.findings)

    @property
    def decisions(self) -> dict[str, int]:
        """The number of rows with each decision of a reviewer."""
        if not self.findings["decision"].count():
            return {}
        decided = self.findings.select("row", "decision").drop_nulls().unique()
        return dict(decided["decision"].value_counts().iter_rows())

    def _rows_with(self, *actions: str) -> Ints:
        if self._actions.isdisjoint(actions):
            return NO_ROWS
        rows = self.findings["row"].to_numpy()
        if not self._actions.issubset(actions):
            rows = rows.compress(self.findings["action"].is_in(actions).to_numpy())
        return rows.compress(run_starts(rows))

    @cached_property
    def _actions(self) -> set[str]:
        actions = self.findings["action"]
        if len(actions) and not (actions == actions[0]).all():
            return set(actions.unique())
        return set(actions.head(1))

    @cached_property
    def quarantined_rows(self) -> Ints:
        return self._rows_with(*HOLDING_ACTIONS)

    @cached_property
    def dropped_rows(self) -> Ints:
        rows = self._rows_with("drop")
        return np.setdiff1d(rows, self.quarantined_rows, assume_unique=True) if len(rows) else rows

    @cached_property
    def is_clean(self) -> Mask:
        is_clean = np.ones(self.rows, bool)
        is_clean[self.quarantined_rows] = is_clean[self.dropped_rows] = False
        return is_clean

    @cached_property
    def repaired_rows(self) -> Ints:
        rows = union(repair.rows for repair in self.repairs)
        return rows[self.is_clean[rows]] if len(rows) else rows

    @cached_property
    def failures(self) -> dict[str, int]:
        """The number of rows that each `fail` rule flagged."""
        if "fail" not in self._actions:
            return {}
        failing = self.findings.filter(action="fail").group_by("rule", maintain_order=True)
        return dict(failing.agg(pl.col("row").n_unique()).iter_rows())

    def repaired(self, table: _Table) -> _Table:
        """Every row, with the repairs of the clean ones. Rows that are set aside stay as they came."""
        for repair in self.repairs:
            if (applies := self.is_clean[repair.rows]).any():
                table = table.replace(repair.column, repair.rows[applies], repair.values.filter(applies))
        return table

    def clean(self, table: _Table) -> _Table:
        return self.repaired(table).filter(self.is_clean)

    def quarantined(self, table: _Table, first_row: int = 0) -> _Table:
        rows = self.quarantined_rows
        ours, taken = side_by_side(len(rows), lambda: self.reasons_by_row(rows), lambda: table.take(rows))
        if first_row:
            ours = ours.with_columns(pl.col("row") + first_row)
        ours.columns = our_column_names(table.names())
        return taken.append(ours)

    def dropped(self, table: _Table) -> _Table:
        return table.take(self.dropped_rows)

    def reasons_by_row(self, rows: Ints) -> pl.DataFrame:
        """`row`, `rule` and `reason` for these flagged rows, with the findings of each joined."""
        findings = pl.DataFrame([self.findings[name] for name in ("row", "rule", "reason")]).rechunk()
        if not len(rows):
            return findings.clear()
        numbers = findings["row"].to_numpy()
        firsts = np.flatnonzero(run_starts(numbers))
        sizes = np.diff(firsts, append=len(numbers))
        if len(rows) < len(firsts):
            wanted = np.searchsorted(numbers[firsts], rows)
            firsts, sizes = firsts[wanted], sizes[wanted]
        # Most rows have one finding, so only the others are grouped.
        if len(several := np.flatnonzero(sizes > 1)):
            parts = [several[share] for share in shares(len(several))]
            joined = parallel_map(lambda at: _joined(findings, firsts[at], sizes[at]), parts, len(several))
            firsts[several] = len(findings) + np.arange(len(several))
            # In one chunk, since a gather from several copies the text.
            findings = pl.concat([findings, *joined], rechunk=True)
        return findings[firsts]

    def slice(self, start: int, rows: int) -> "RowOutcomes":
        if (start, rows) == (0, self.rows):
            return self
        first, end = np.searchsorted(self.findings["row"].to_numpy(), [start, start + rows])
        repairs = []
        for repair in self.repairs:
            low, high = np.searchsorted(repair.rows, [start, start + rows])
            repairs.append(
                repair._replace(rows=repair.rows[low:high] - start, values=repair.values[low:high])
            )
        return RowOutcomes(rows, self.findings[first:end].with_columns(pl.col("row") - start), repairs)


class _OutcomesOfFlags(RowOutcomes):
    """Splits and counts the rows from the flags alone, so that reasons cost nothing until they are read."""

    def __init__(self, rows: int, flags: Sequence[Flags], repairs: Sequence[Repair]) -> None:
        self.rows, self._flags, self.repairs = rows, flags, repairs

    @cached_property
    def findings(self) -> pl.DataFrame:
        return assemble(self._flags)

    @property
    def finding_count(self) -> int:
        return sum(len(flags.rows) for flags in self._flags)

    @property
    def decisions(self) -> dict[str, int]:
        return {}

    @cached_property
    def _actions(self) -> set[str]:
        return {flags.rule.action for flags in self._flags}

    def _rows_with(self, *actions: str) -> Ints:
        parts = [flags.rows for flags in self._flags if flags.rule.action in actions]
        if "quarantine" in actions:
            parts += [flags.rows[at] for flags in self._flags if len(at := flags.unrepaired)]
        if not parts:
            return NO_ROWS
        is_among = np.zeros(self.rows, bool)
        for rows in parts:
            is_among[rows] = True
        return np.flatnonzero(is_among)
