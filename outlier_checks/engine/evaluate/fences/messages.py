"""Builds the reasons of a fence's findings. Those that share a bound share one text."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from outlier_checks.common import rounding
from outlier_checks.common.arrays import Floats, Ints, Mask, blocks, map_by_key, parallel_map
from outlier_checks.config.rule import Rule
from outlier_checks.engine.baseline.fits import ColumnFit, Profile, RuleFit
from outlier_checks.engine.evaluate.fences.limits import Limits
from outlier_checks.engine.explain.flags import FELL_BACK, NEVER_SEEN, Flags, Messages, compared_with
from outlier_checks.engine.prepare.batch import Batch
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.methods import Fence

_ABOVE, _FELL_BACK, _NEVER_SEEN, _CASES = 1, 2, 4, 6  # a case is a sum of the first three
_USUAL = "the usual reach"
_TEXTS_AT_ONCE = 1 << 14
_FEW_GROUPS = 64  # build all their texts once; with more, build only those of groups with a finding


class Crossings(NamedTuple):
    """What the reasons of one column's findings are built from."""

    limits: Limits
    slots: Ints
    above: Mask
    fell_back: Mask
    never_seen: Mask | bool = False
    decimals: int | None = None  # that the column's values are written with

    @staticmethod
    def in_words(wordings: Sequence["Crossings"]) -> list[Messages]:
        return map_by_key(wordings, lambda each: _style_of(each.limits), _of_one_style)


def add_context(flags: Flags, profile: Profile, stored: RuleFit | None, batch: Batch) -> None:
    """Tell the reasons the column's precision, and which rows are of a group that the history never had."""
    if not isinstance(crossings := flags.wording, Crossings):
        return
    flags.wording = crossings = crossings._replace(decimals=profile.get("decimals"))
    if stored and crossings.fell_back.any():
        level = batch.levels(flags.rule.by)[-1]
        flags.wording = crossings._replace(never_seen=stored.never_saw(level.labels)[level.codes[flags.rows]])


def bound_arithmetic(rule: Rule, fit: ColumnFit, unit: Unit, group: str | None) -> tuple[str, str] | None:
    """How a group's lower and upper bound came about, such as "high end 3.49 + margin 1.26".

    None if the fit lacks the group, or if the rule's reasons give the arithmetic already.
    """
    if fit.groups is None:
        return None
    row = fit.groups.filter(group=group) if group else fit.groups.head(1)
    statistics = {name: pl.col(name) for name in row.columns[2:]}
    if row.is_empty() or rule.fence.usual_range(**statistics) is None:
        return None
    fmt = _Formatter(Unit() if rule.transform else unit)
    basis = rule.fence.basis(fmt, **statistics)
    text = row.hstack([each.show(values).alias(name) for name, (each, values) in fmt.evaluate(row).items()])
    scale = " on a log scale" if rule.transform else ""
    return text.select(lower=basis.lower + scale, upper=basis.upper + scale).row(0)


class _Style(NamedTuple):
    """The texts of columns with the same style are built together, which costs little more than one."""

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
    """A case is a slot, a side, and why the row fell back to that slot, if it did."""
    cases = [
        _CASES * each.slots + each.above + np.where(each.never_seen, _NEVER_SEEN, _FELL_BACK) * each.fell_back
        for each in columns
    ]
    pending: dict[int, Ints] = {}
    for at, (limits, *_) in enumerate(columns):
        if len(limits.table) > _FEW_GROUPS:
            is_used = np.zeros(_CASES * len(limits.table), bool)
            is_used[cases[at]] = True
            pending[at] = np.flatnonzero(is_used)
            cases[at] = (np.cumsum(is_used, dtype=np.int32) - 1).take(cases[at])
        elif limits.messages is None:
            pending[at] = np.arange(_CASES * len(limits.table))
    tables = {at: each.limits.messages for at, each in enumerate(columns) if each.limits.messages is not None}
    if pending:
        facts = _facts([(columns[at], each) for at, each in pending.items()])
        parts = [facts[block] for block in blocks(len(facts), _TEXTS_AT_ONCE)]
        texts, start = pl.concat(parallel_map(partial(_texts, style), parts, len(facts))), 0
        for at, each in pending.items():
            tables[at], start = texts.slice(start, len(each)), start + len(each)
            if len(columns[at].limits.table) <= _FEW_GROUPS:
                columns[at].limits.messages = tables[at]
    return [Messages(tables[at], each) for at, each in enumerate(cases)]


def _facts(wanted: Sequence[tuple[Crossings, Ints]]) -> pl.DataFrame:
    """A row for each of these cases of each column: its group's statistics, and what else its text needs."""
    parts, first = [], 0
    for column, cases in wanted:
        limits, (slots, cases) = column.limits, np.divmod(cases, _CASES)
        parts.append(
            {
                "row": first + slots,
                "case": cases,
                "the bound": np.where(cases & _ABOVE, limits.upper[slots], limits.lower[slots]),
                "precision": np.full(
                    len(cases), np.nan if column.decimals is None else 10.0**column.decimals
                ),
                "is collapsed": limits.collapsed[slots],
                "is widened": limits.widened[slots],
            }
        )
        first += len(limits.table)
    facts = {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}
    rows, cases = facts.pop("row"), facts.pop("case")
    for name, bit in (("is above", _ABOVE), ("fell back", _FELL_BACK), ("never seen", _NEVER_SEEN)):
        facts[name] = cases & bit > 0
    statistics = pl.concat([column.limits.table for column, _ in wanted], rechunk=True)
    return statistics[rows.astype(np.uint32)].hstack(list(map(pl.Series, facts, facts.values())))


def _texts(style: _Style, facts: pl.DataFrame) -> pl.DataFrame:
    fmt, tail = _template(style)
    figures = fmt.evaluate(facts)
    bounds, above = facts["the bound"].to_numpy(), facts["is above"].to_numpy()
    if _USUAL in figures:
        bounds = _at_precision(bounds, above, figures[_USUAL][1], facts["precision"].to_numpy())
    # Rounding toward the inside keeps the shown bound on the right side of every flagged value.
    inward = np.where(above, style.unit.round(bounds, rounding.down), style.unit.round(bounds, rounding.up))
    shown = {
        "the bound": (style.unit, inward),
        "rows": (Unit(), facts["rows"].to_numpy().astype(float)),
        **{name: (unit, unit.round(values)) for name, (unit, values) in figures.items()},
    }
    words = []
    for unit in dict.fromkeys(unit for unit, _ in shown.values()):
        names = [name for name in shown if shown[name][0] == unit]
        text = unit.text(np.concatenate([shown[name][1] for name in names])).fill_null("?")
        words += [text.slice(at * len(facts), len(facts)).alias(name) for at, name in enumerate(names)]
    group = pl.col("group") if style.is_grouped else pl.lit(None, pl.String)
    return facts.drop("rows", "the bound").hstack(words).select(group=group, tail=tail)


def _at_precision(bounds: Floats, above: Mask, usual: Floats, scale: Floats) -> Floats:
    """The last value that passes, among those with the column's number of decimals."""
    upper = np.maximum(rounding.round_at(bounds, scale, rounding.down), usual)
    return np.where(above, upper, np.minimum(rounding.round_at(bounds, scale, rounding.up), usual))


class _Formatter:
    """Collects the numbers that a text shows. Each stands in the text as a column, to be filled in later."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self.figures: dict[str, tuple[Unit, pl.Expr]] = {}

    def evaluate(self, table: pl.DataFrame) -> dict[str, tuple[Unit, Floats]]:
        values = table.with_columns(**{name: figure for name, (_, figure) in self.figures.items()})
        return {
            name: (unit, values[name].to_numpy().astype(float)) for name, (unit, _) in self.figures.items()
        }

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
    statistics = {name: pl.col(name) for name in style.statistics}
    place, sample = compared_with(style.is_grouped, style.source or "")
    above = pl.when("is above")
    source = [
        pl.when("is widened")
        .then(pl.lit("widened to 2 steps of the sensor; "))
        .when("is collapsed")
        .then(pl.lit("no spread; "))
        .otherwise(pl.lit("")),
        sample,
    ]
    if usual := style.fence.usual_range(**statistics):
        reach = above.then(usual[1]).otherwise(usual[0])
        fmt.figures[_USUAL] = style.unit, reach.exp() if style.logarithmic else reach
        middle = [
            ", the limit for " + _short_label(pl.col("group"))
            if style.is_grouped
            else pl.lit(", the limit for this column"),
            above.then(pl.lit(", where values usually reach ")).otherwise(
                pl.lit(", where values usually go down to ")
            ),
            pl.col(_USUAL) + " (",
            *source,
        ]
    else:
        basis = style.fence.basis(fmt, **statistics)
        middle = [
            above.then(pl.lit(", the upper bound")).otherwise(pl.lit(", the lower bound")),
            place,
            pl.lit(" (on a log scale: " if style.logarithmic else " ("),
            above.then(basis.upper).otherwise(basis.lower),
            *([] if style.source is None else [pl.lit("; "), *source]),
        ]
    return fmt, pl.concat_str(
        above.then(pl.lit(" is above ")).otherwise(pl.lit(" is below ")),
        "the bound",
        *middle,
        pl.when("never seen")
        .then(pl.lit(f"{NEVER_SEEN})"))
        .when("fell back")
        .then(pl.lit(f"{FELL_BACK})"))
        .otherwise(pl.lit(")")),
    )


def _short_label(label: pl.Expr) -> pl.Expr:
    """BERRIES for department=BERRIES. Numbers, short codes, true and false keep their column's name."""
    word = label.str.extract(r"^[^=]+=(\p{L}{4}[^=]*)$")
    return pl.when(~word.str.to_lowercase().is_in(["true", "false"])).then(word).otherwise(label)
