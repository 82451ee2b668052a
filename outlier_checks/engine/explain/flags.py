"""The values that a rule flagged, as arrays, before they become a table of findings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl

from outlier_checks.common.arrays import NO_ROWS, Floats, Ints
from outlier_checks.config.rule import Rule
from outlier_checks.engine.baseline.fits import Profile
from outlier_checks.engine.prepare.batch import NumericColumn
from outlier_checks.methods.statistics.samples import Grouping


class Messages(NamedTuple):
    """The part of each reason that follows the column's name and value. Findings may share one."""

    table: pl.DataFrame  # `group`, and the text as `tail`
    index: Ints  # type: ignore[assignment]  # for each finding, a row of the table

    @staticmethod
    def in_words(wordings: Sequence["Messages"]) -> list["Messages"]:
        return list(wordings)


class Wording(Protocol):
    """Messages, or the facts to make them from. It is faster to make those of all rules together."""

    @staticmethod
    def in_words(wordings: Sequence[Any]) -> list[Messages]: ...


def compared_with(is_grouped: bool, source: str) -> tuple[pl.Expr, pl.Expr]:
    """From the columns `group` and `rows`: " for origin=LGA", and "4,716 baseline rows"."""
    return " for " + pl.col("group") if is_grouped else pl.lit(""), pl.col("rows") + f" {source}"


FELL_BACK = "; its own group has too few"
NEVER_SEEN = "; its own group was never seen"


class Causes(NamedTuple):
    """The likely causes of some of the flags."""

    at: Ints  # positions among the flags
    name: pl.Series
    suggested: Floats  # the value it probably should be, in the measure's unit; NaN where unknown
    remark: pl.Series  # added to the reason as it stands
    suggested_text: pl.Series | None = None  # the word that it probably should be


class CauseSearch(NamedTuple):
    """What the search for likely causes needs to know of a column."""

    profile: Profile
    grouping: Grouping | None  # of every row of the batch
    is_derived: bool  # nobody typed a derived value, so it has no entry error


@dataclass
class Flags:
    """Rows that one rule flagged in one column. Figures are in the measure's unit, or NaN."""

    rule: Rule
    measure: NumericColumn
    rows: Ints  # rising
    values: Floats
    lower: Floats
    upper: Floats
    centre: Floats  # what is typical for the row
    score: Floats
    severity: Floats  # the score over its cut-off, comparable between rules
    wording: Wording
    causes: Causes | None = None
    cause_search: CauseSearch | None = None  # to find the `causes` when the findings are built
    replacement: pl.Series | None = None  # set by a repair; null where it cannot be made

    @property
    def unrepaired(self) -> Ints:
        """The positions of the flags whose repair cannot be made. Their rows are quarantined."""
        if self.replacement is None or self.rule.action == "blank":
            return NO_ROWS
        return self.replacement.is_null().arg_true().to_numpy()


def invalid_flags(rule: Rule, measure: NumericColumn, rows: Ints, lower: Floats, upper: Floats) -> Flags:
    """Flags for text that is no value, infinity, and values that have no logarithm."""
    tails = [
        f" is not a {measure.unit.kind}" + (f" in {measure.written_in}" if measure.written_in else ""),
        " is infinite",
        " has no logarithm, so it is below any bound on the rule's log scale",
    ]
    values, worst = measure.values.take(rows), np.full(len(rows), np.inf)
    messages = pl.DataFrame({"group": pl.Series([None] * len(tails), dtype=pl.String), "tail": tails})
    message = np.select([np.isnan(values), np.isinf(values)], [0, 1], 2)
    return Flags(
        rule,
        measure,
        rows,
        values,
        lower,
        upper,
        np.full(len(rows), np.nan),
        worst,
        worst,
        Messages(messages, message),
    )
