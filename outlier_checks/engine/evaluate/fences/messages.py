"""The words after a finding's value. Findings that share a bound share them, so each is made once."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from outlier_checks.common import rounding
from outlier_checks.common.arrays import Ints, Mask, blocks, map_by_key, parallel_map
from outlier_checks.engine.evaluate.fences.limits import Limits
from outlier_checks.engine.explain.flags import FELL_BACK, Messages, compared_with
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.methods import Fence

_CASES = 4
_WORDED_AT_ONCE = 1 << 14
_FEW_GROUPS = 64  # word them all once and keep them; with more, word only the groups that have a finding


class Crossings(NamedTuple):
    """Findings of a fence that are yet to be worded."""

    limits: Limits
    slots: Ints
    above: Mask
    fell_back: Mask

    @staticmethod
    def in_words(wordings: Sequence["Crossings"]) -> list[Messages]:
        return map_by_key(wordings, lambda each: _style_of(each.limits), _of_one_style)


class _Style(NamedTuple):
    """Columns with the same style are worded together, which costs little more than wording one."""

    fence: Fence
    statistics: tuple[str, ...]
    unit: Unit
    source: str | None
    is_grouped: bool
    logarithmic: bool


def _style_of(limits: Limits) -> _Style:
    is_grouped = bool(limits.rule.by) and limits.source is not None
    return _Style(limits.fence, limits.statistics, limits.unit, limits.source, is_grouped, limits.logarithmic)


def _of_one_style(style: _Style, columns: list[Crossings]) -> list[Messages]:
    """A case is a slot, a side, and whether the row fell back to that slot."""
    cases = [_CASES * each.slots + each.above + 2 * each.fell_back for each in columns]
    unworded: dict[int, Ints] = {}
    for at, (limits, *_) in enumerate(columns):
        if len(limits.table) > _FEW_GROUPS:
            is_used = np.zeros(_CASES * len(limits.table), bool)
            is_used[cases[at]] = True
            unworded[at] = np.flatnonzero(is_used)
            cases[at] = (np.cumsum(is_used, dtype=np.int32) - 1).take(cases[at])
        elif limits.messages is None:
            unworded[at] = np.arange(_CASES * len(limits.table))
    tables = {at: each.limits.messages for at, each in enumerate(columns) if each.limits.messages is not None}
    if unworded:
        facts = pl.concat([_facts(columns[at].limits, each) for at, each in unworded.items()], rechunk=True)
        parts = [facts[block] for block in blocks(len(facts), _WORDED_AT_ONCE)]
        worded, start = pl.concat(parallel_map(partial(_worded, style), parts, len(facts))), 0
        for at, each in unworded.items():
            tables[at], start = worded.slice(start, len(each)), start + len(each)
            if len(columns[at].limits.table) <= _FEW_GROUPS:
                columns[at].limits.messages = tables[at]
    return [Messages(tables[at], each) for at, each in enumerate(cases)]


def _facts(limits: Limits, cases: Ints) -> pl.DataFrame:
    slots, above = cases // _CASES, cases & 1 > 0
    facts = {
        "the bound": np.where(above, limits.upper[slots], limits.lower[slots]),
        "is above": above,
        "fell back": cases & 2 > 0,
        "is collapsed": limits.collapsed[slots],
    }
    return limits.table[slots.astype(np.uint32)].hstack(list(map(pl.Series, facts, facts.values())))


def _worded(style: _Style, facts: pl.DataFrame) -> pl.DataFrame:
    fmt, tail = _template(style)
    values = facts.with_columns(**{name: figure for name, (_, figure) in fmt.figures.items()})
    bounds, above = facts["the bound"].to_numpy(), facts["is above"].to_numpy()
    # Rounding toward the inside keeps the shown bound on the right side of every flagged value.
    inward = np.where(above, style.unit.round(bounds, rounding.down), style.unit.round(bounds, rounding.up))
    shown = {
        "the bound": (style.unit, inward),
        "rows": (Unit(), facts["rows"].to_numpy().astype(float)),
        **{
            name: (unit, unit.round(values[name].to_numpy().astype(float)))
            for name, (unit, _) in fmt.figures.items()
        },
    }
    words = []
    for unit in dict.fromkeys(unit for unit, _ in shown.values()):
        names = [name for name in shown if shown[name][0] == unit]
        text = unit.text(np.concatenate([shown[name][1] for name in names])).fill_null("?")
        words += [text.slice(at * len(facts), len(facts)).alias(name) for at, name in enumerate(names)]
    group = pl.col("group") if style.is_grouped else pl.lit(None, pl.String)
    return facts.drop("rows", "the bound").hstack(words).select(group=group, tail=tail)


class _Formatter:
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
def _template(style: _Style) -> tuple[_Formatter, pl.Expr]:
    fmt = _Formatter(Unit() if style.logarithmic else style.unit)
    basis = style.fence.basis(fmt, **{name: pl.col(name) for name in style.statistics})
    place, sample = compared_with(style.is_grouped, style.source or "")
    opening = pl.lit(" (on a log scale: " if style.logarithmic else " (")
    context = []
    if style.source is not None:
        context = [pl.when("is collapsed").then(pl.lit("; no spread; ")).otherwise(pl.lit("; ")), sample]
    above = pl.when("is above")
    return fmt, pl.concat_str(
        above.then(pl.lit(" is above ")).otherwise(pl.lit(" is below ")),
        "the bound",
        above.then(pl.lit(", the upper bound")).otherwise(pl.lit(", the lower bound")),
        place,
        opening,
        above.then(basis.upper).otherwise(basis.lower),
        *context,
        pl.when("fell back").then(pl.lit(f"{FELL_BACK})")).otherwise(pl.lit(")")),
    )
