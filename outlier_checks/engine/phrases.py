"""The words after a finding's value. Findings that share a bound share them, so each is made once."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from outlier_checks.arrays import Ints, Mask, parallel_map
from outlier_checks.engine import figures
from outlier_checks.engine.limits import Limits
from outlier_checks.engine.units import Unit
from outlier_checks.methods import Fence

FELL_BACK = "; its own group has too few"
_FEW_GROUPS = 64  # word them all once and keep them; with more, word only the groups that have a finding


class Phrases(NamedTuple):
    table: pl.DataFrame  # `group`, and `tail`: the reason after the column's name and value
    index: Ints  # type: ignore[assignment]  # for each finding, a row of the table


class Crossings(NamedTuple):
    """Findings of a fence that are yet to be worded."""

    limits: Limits
    slots: Ints
    above: Mask
    fell_back: Mask


class _Style(NamedTuple):
    """Columns with the same style are worded together, which costs little more than wording one."""

    fence: Fence
    statistics: tuple[str, ...]
    unit: Unit
    source: str | None
    is_grouped: bool
    logarithmic: bool

    @property
    def endings(self) -> list[str]:
        return [")", f"{FELL_BACK})"] if self.is_grouped else [")"]


def compared_with(is_grouped: bool, source: str) -> tuple[pl.Expr, pl.Expr]:
    """From `group` and `rows`: " for origin=LGA", and "4,716 baseline rows"."""
    return " for " + pl.col("group") if is_grouped else pl.lit(""), pl.col("rows") + f" {source}"


def in_words(wordings: Sequence[Phrases | Crossings]) -> list[Phrases]:
    by_style: dict[_Style, list[int]] = {}
    for at, wording in enumerate(wordings):
        if isinstance(wording, Crossings):
            by_style.setdefault(_style_of(wording.limits), []).append(at)
    worded: dict[int, Phrases] = {}
    for style, members in by_style.items():
        worded |= zip(members, _of_one_style(style, [wordings[at] for at in members]), strict=True)  # type: ignore[misc]
    return [wording if isinstance(wording, Phrases) else worded[at] for at, wording in enumerate(wordings)]


def _style_of(limits: Limits) -> _Style:
    is_grouped = bool(limits.rule.by) and limits.source is not None
    return _Style(limits.fence, limits.statistics, limits.unit, limits.source, is_grouped, limits.logarithmic)


def _of_one_style(style: _Style, columns: list[Crossings]) -> list[Phrases]:
    variants = 2 * len(style.endings)
    few = [
        each.limits
        for each in columns
        if len(each.limits.table) <= _FEW_GROUPS and each.limits.phrases is None
    ]
    if few:
        table, start = _worded(style, [(limits, np.arange(len(limits.table))) for limits in few]), 0
        for limits in few:
            limits.phrases = table.slice(start, variants * len(limits.table))
            start += len(limits.phrases)

    def of_column(crossings: Crossings) -> Phrases:
        limits, slots, above, fell_back = crossings
        if (table := limits.phrases) is None:
            is_used = np.zeros(len(limits.table), bool)
            is_used[slots] = True
            table, slots = (
                _worded(style, [(limits, np.flatnonzero(is_used))]),
                (np.cumsum(is_used) - 1).take(slots),
            )
        return Phrases(table, variants * slots + above + 2 * fell_back)

    return parallel_map(
        of_column, columns, sum(len(each.slots) for each in columns if each.limits.phrases is None)
    )


def _worded(style: _Style, wanted: list[tuple[Limits, Ints]]) -> pl.DataFrame:
    """For each slot in turn: below and above, and then both again for a row that fell back to it."""
    table = pl.concat(
        [
            limits.table if len(slots) == len(limits.table) else limits.table[slots]
            for limits, slots in wanted
        ],
        rechunk=True,
    )
    lower, upper, collapsed = (
        np.concatenate([getattr(limits, name)[slots] for limits, slots in wanted])
        for name in ("lower", "upper", "collapsed")
    )
    say, tails = _template(style)
    values = table.with_columns(**{name: figure for name, (_, figure) in say.figures.items()})
    # Rounding toward the inside keeps the shown bound on the right side of every flagged value.
    shown = {
        "shown lower": (style.unit, style.unit.round(lower, figures.up)),
        "shown upper": (style.unit, style.unit.round(upper, figures.down)),
        "rows": (Unit(), table["rows"].to_numpy().astype(float)),
        **{
            name: (unit, unit.round(values[name].to_numpy().astype(float)))
            for name, (unit, _) in say.figures.items()
        },
    }
    words = [pl.Series("is collapsed", collapsed)]
    for unit in dict.fromkeys(unit for unit, _ in shown.values()):
        names = [name for name in shown if shown[name][0] == unit]
        text = unit.text(np.concatenate([shown[name][1] for name in names])).fill_null("?")
        words += [text.slice(at * len(table), len(table)).alias(name) for at, name in enumerate(names)]
    worded = table.drop("rows").hstack(words).select(tails)
    slot, variant = np.divmod(np.arange(len(tails) * len(table)), len(tails))
    groups = table["group"].gather(slot) if style.is_grouped else pl.Series(dtype=pl.String).clear(len(slot))
    return pl.DataFrame(
        {
            "group": groups,
            "tail": pl.concat(worded.get_columns(), rechunk=True).gather(variant * len(table) + slot),
        }
    )


class _Say:
    """Notes the figures that a fence wants to show, by the name of the column for their text."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self.figures: dict[str, tuple[Unit, pl.Expr]] = {}

    def _text(self, unit: Unit, figure: pl.Expr) -> pl.Expr:
        self.figures[name := f"figure {len(self.figures)}"] = unit, figure
        return pl.col(name)

    def level(self, figure: pl.Expr) -> pl.Expr:
        return self._text(self._unit, figure)

    def span(self, figure: pl.Expr) -> pl.Expr:
        return self._text(self._unit.of_distances, figure)

    def plain(self, figure: pl.Expr) -> pl.Expr:
        return self._text(Unit(), figure)


@lru_cache(maxsize=256)
def _template(style: _Style) -> tuple[_Say, list[pl.Expr]]:
    say = _Say(Unit() if style.logarithmic else style.unit)
    basis = style.fence.basis(say, **{name: pl.col(name) for name in style.statistics})
    place, sample = compared_with(style.is_grouped, style.source or "")
    opening = pl.lit(" (on a log scale: " if style.logarithmic else " (")
    context = []
    if style.source is not None:
        context = [pl.when("is collapsed").then(pl.lit("; no spread; ")).otherwise(pl.lit("; ")), sample]
    tails = [
        pl.concat_str(
            pl.lit(f" is {verb} "),
            f"shown {side}",
            pl.lit(f", the {side} bound"),
            place,
            opening,
            how,
            *context,
            pl.lit(end),
        ).alias(side + end)
        for end in style.endings
        for verb, side, how in (("below", "lower", basis.lower), ("above", "upper", basis.upper))
    ]
    return say, tails
