"""Builds the reasons of a model's findings: the column to blame, and the value expected in it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from outlier_checks.common import rounding
from outlier_checks.common.arrays import Floats, Ints, Mask
from outlier_checks.common.number_format import number_text
from outlier_checks.config.rule import Rule
from outlier_checks.engine.baseline.fits import RuleFit
from outlier_checks.engine.explain.flags import FELL_BACK, NEVER_SEEN, Flags, Messages, compared_with
from outlier_checks.engine.prepare.batch import NumericColumn
from outlier_checks.methods import Model
from outlier_checks.methods.models.attribution import attribute


class ModelFindings(NamedTuple):
    rows: Ints
    points: Floats
    scores: Floats
    cutoffs: Floats
    groups: pl.Series
    fell_back: Mask
    never_seen: Mask


def model_flags(
    rule: Rule,
    model: Model,
    measures: Sequence[NumericColumn],
    fit: RuleFit,
    found: ModelFindings,
    source: str,
) -> list[Flags]:
    """One finding for each row, under the column to blame."""
    if not len(found.rows):
        return []
    (blamed, given, sizes), typical = np.empty((3, len(found.rows)), np.intp), np.empty(len(found.rows))
    for label, members in (
        found.groups.to_frame("group").with_row_index().group_by("group").agg("index").iter_rows()
    ):
        blamed[members], given[members], typical[members] = attribute(
            fit.models[label].ordinary, found.points[members]
        )
        sizes[members] = fit.models[label].rows
    typical = np.exp(typical) if rule.transform else typical
    with np.errstate(divide="ignore"):
        severity = found.scores / found.cutoffs

    place, sample = compared_with(bool(rule.by), source)
    tail = pl.concat_str(
        pl.when("is_high").then(pl.lit(" is high")).otherwise(pl.lit(" is low")),
        "given",
        " (about " + pl.col("typical") + f" is typical): {model.method} {model.score_name} ",
        pl.col("score") + " is above " + pl.col("cutoff"),
        place,
        " (" + sample,
        pl.when("never_seen")
        .then(pl.lit(f"{NEVER_SEEN})"))
        .when("fell_back")
        .then(pl.lit(f"{FELL_BACK})"))
        .otherwise(pl.lit(")")),
    )
    words = pl.DataFrame(
        {
            "group": found.groups,
            "rows": number_text(sizes.astype(float)),
            "fell_back": found.fell_back,
            "never_seen": found.never_seen,
            "given": _given_text(measures, given, found.rows),
            "score": _brief(found.scores, np.ceil),
            "cutoff": _brief(found.cutoffs, rounding.down),
        }
    )
    flags = []
    for index in np.unique(blamed):
        measure, at = measures[index], np.flatnonzero(blamed == index)
        rows, usual = found.rows[at], typical[at]
        values = measure.values[rows]
        # An estimate deserves few digits: those that tell it from the value.
        gap_scale = rounding.decimal_scale(usual - values, 2, 0)
        usual_text = measure.unit.show(
            rounding.round_at(usual, np.fmax(gap_scale, rounding.decimal_scale(usual, 3, 0)))
        )
        messages = (
            words[at]
            .with_columns(is_high=values >= usual, typical=usual_text)
            .select(group=pl.col("group") if rule.by else pl.lit(None, pl.String), tail=tail)
        )
        no_bound = np.full(len(at), np.nan)
        flags.append(
            Flags(
                rule,
                measure,
                rows,
                values,
                no_bound,
                no_bound,
                usual,
                found.scores[at],
                severity[at],
                Messages(messages, np.arange(len(at))),
            )
        )
    return flags


def _brief(values: Floats, direction: rounding.Rounding) -> pl.Series:
    return number_text(rounding.round_at(values, rounding.decimal_scale(values, 3, 0), direction))


def _given_text(measures: Sequence[NumericColumn], given: Ints, rows: Ints) -> pl.Series:
    """Such as " for Weight 3,320", or nothing where the value is odd on its own."""
    texts, positions = [pl.Series([""])], np.zeros(len(rows), np.intp)
    for index in np.unique(given[given >= 0]):
        measure, at = measures[index], np.flatnonzero(given == index)
        positions[at] = sum(map(len, texts)) + np.arange(len(at))
        texts.append(f" for {measure.name} " + measure.unit.show(measure.values[rows[at]]))
    return pl.concat(texts).gather(positions)
