"""What a rule found, before it is put into words."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints
from outlier_checks.config.rule import Rule
from outlier_checks.engine.baseline.fits import RuleFit
from outlier_checks.engine.evaluate.coverage import Coverage
from outlier_checks.engine.evaluate.fences.messages import Crossings, Messages
from outlier_checks.engine.prepare.batch import NumericColumn


class Causes(NamedTuple):
    """The likely causes of some of the flags."""

    at: Ints  # positions among the flags
    name: pl.Series
    suggested: Floats  # the value it probably should be, in the measure's unit; NaN where unknown
    remark: pl.Series  # added to the reason as it stands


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
    wording: Messages | Crossings
    causes: Causes | None = None
    replacement: pl.Series | None = None  # set by a repair; null where it cannot be made


def unjudgeable(rule: Rule, measure: NumericColumn, rows: Ints, lower: Floats, upper: Floats) -> Flags:
    """Flags for text that is no value, infinity, and values that have no logarithm."""
    tails = [
        f" is not a {measure.unit.kind}" + f" in {measure.written_in}" * bool(measure.written_in),
        " is infinite",
        " has no logarithm, so it is below any bound on the rule's log scale",
    ]
    values, worst = measure.values.take(rows), np.full(len(rows), np.inf)
    phrases = pl.DataFrame({"group": pl.Series([None] * len(tails), dtype=pl.String), "tail": tails})
    phrase = np.select([np.isnan(values), np.isinf(values)], [0, 1], 2)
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
        Messages(phrases, phrase),
    )


def details_table(
    measure: NumericColumn,
    rows: Ints,
    lower: Floats,
    upper: Floats,
    score: Floats,
    cutoff: Floats,
    group: pl.Series,
) -> pl.DataFrame:
    """How these rows were judged, flagged or not."""
    origin = float(measure.unit.origin)
    levels = {"value": measure.values.take(rows) + origin, "lower": lower + origin, "upper": upper + origin}
    figures = (levels | {"score": score, "cutoff": cutoff}).items()
    return pl.DataFrame(
        [*(pl.Series(name, each, nan_to_null=True) for name, each in figures), group.alias("group")]
    )


@dataclass
class RuleResult:
    """The outcome of one rule on one batch."""

    flags: list[Flags]
    coverage: Coverage
    fit: RuleFit | None  # None for ranges and windows
    scores: Callable[[], Floats]  # for every row, NaN where skipped
    details: Mapping[str, Callable[[Ints], pl.DataFrame]]  # by column, the `details_table` of any rows
