"""`diff`: which bounds moved between two baselines, and which groups came and went."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common.number_format import aligned
from outlier_checks.common.rounding import counted
from outlier_checks.config.load import load_config
from outlier_checks.engine.baseline.state import BaselineState
from outlier_checks.engine.evaluate.fences.limits import Limits
from outlier_checks.engine.prepare.groups import ALL_ROWS
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.methods import METHODS

_MAX_LISTED = 10
_BOUNDS = {
    **dict.fromkeys(["rule", "column", "group"], pl.String),
    **dict.fromkeys(["lower", "upper"], pl.Float64),
    "shown": pl.String,
}


@dataclass(frozen=True, repr=False)
class Diff:
    bounds: pl.DataFrame
    """For each bound that moved, most first: `rule`, `column`, `group`, `old_lower`, `old_upper`, `lower`,
    `upper`, and `change`, the larger move as a share of the narrower of the two ranges."""
    groups: pl.DataFrame
    """`rule`, `group`, and whether it is `new` or `gone`, as `change`."""
    text: str

    def __repr__(self) -> str:
        return self.text


def diff(old: BaselineState, new: BaselineState) -> Diff:
    before = _bounds(old).rename({name: f"old_{name}" for name in ("lower", "upper", "shown")})
    lower, upper, old_lower, old_upper = map(pl.col, ("lower", "upper", "old_lower", "old_upper"))
    move = pl.max_horizontal((lower - old_lower).abs(), (upper - old_upper).abs())
    moved = (
        before.join(_bounds(new), on=["rule", "column", "group"])
        .with_columns(change=move / pl.min_horizontal(upper - lower, old_upper - old_lower))
        .filter(move > 0)
        .sort("change", "rule", "column", "group", descending=[True, False, False, False])
    )
    groups = pl.DataFrame(
        list(_group_changes(old, new)), dict.fromkeys(["rule", "group", "change"], pl.String), orient="row"
    )
    lines = [*_other_changes(old, new), *_moved_lines(moved), *_group_lines(groups)]
    return Diff(moved.drop("shown", "old_shown"), groups, "\n".join(lines or ["No bound has moved."]))


def _bounds(baseline: BaselineState) -> pl.DataFrame:
    """At the threshold that each rule had when it was fitted, or in format 1 at the method's default."""
    tables = [pl.DataFrame(schema=_BOUNDS)]
    for name, fit in baseline.fits.items():
        settings, method = baseline.settings[name], METHODS.get(baseline.settings[name]["method"])
        if not method or not method.has_bounds:
            continue
        stated = {
            key: value
            for key, value in (settings | fit.state).items()
            if key in (*method.model_fields, "transform")
        }
        rule = load_config({"rules": {name: stated}}).rules[name]
        for column, each in fit.columns.items():
            assert each.groups is not None
            unit = Unit(each.kind, each.origin)
            limits = Limits(rule, each.groups, unit, "baseline rows")
            lower, upper = limits.lower[:-1], limits.upper[:-1]
            columns = [
                each.groups["group"],
                lower + float(each.origin),
                upper + float(each.origin),
                unit.show(lower) + " to " + unit.show(upper),
            ]
            table = pl.DataFrame(dict(zip(list(_BOUNDS)[2:], columns, strict=True)))
            tables.append(table.select(pl.lit(name).alias("rule"), pl.lit(column).alias("column"), pl.all()))
    return pl.concat(tables)


def _group_changes(old: BaselineState, new: BaselineState) -> Iterator[tuple[str, str, str]]:
    for name in (name for name in new.fits if name in old.fits):
        before, after = (set(each.fits[name].group_labels()) for each in (old, new))
        yield from ((name, label, "new") for label in sorted(after - before))
        yield from ((name, label, "gone") for label in sorted(before - after))


def _other_changes(old: BaselineState, new: BaselineState) -> Iterator[str]:
    if old.period and new.period and old.period != new.period:
        yield "The history was {} to {}, and is now {} to {}.".format(*old.period, *new.period)
    yield from (f"Rule {name!r} is new." for name in new.fits if name not in old.fits)
    yield from (f"Rule {name!r} is gone." for name in old.fits if name not in new.fits)
    for name in (name for name in new.fits if name in old.fits):
        if old.settings[name] != new.settings[name]:
            yield f"Rule {name!r} has other settings."
        before, after = (_formula(each.fits[name].state) for each in (old, new))
        if before != after:
            yield f"Rule {name!r} was {before}, and is now {after}."
        elif not METHODS[new.settings[name]["method"]].has_bounds and old.only(name) != new.only(name):
            yield f"Rule {name!r} was refitted; its method has no fixed bounds to compare."


def _formula(state: dict[str, Any]) -> str | None:
    return state.get("groups", {}).get(ALL_ROWS, {}).get("formula")


def _moved_lines(moved: pl.DataFrame) -> list[str]:
    if moved.is_empty():
        return []
    rows = (
        moved.head(_MAX_LISTED).select("rule", "column", "group", "old_shown", "shown", "change").iter_rows()
    )
    table = [
        [
            rule if rule == column else f"{rule}: {column}",
            group,
            before,
            after,
            f"{change:.0%}" if np.isfinite(change) else "-",
        ]
        for rule, column, group, before, after, change in rows
    ]
    heading = f"The bounds moved for {counted(len(moved), 'group')}, most of all:"
    return [
        heading,
        *(f"  {line}" for line in aligned([["rule", "group", "old", "new", "moved by"], *table], left=2)),
    ]


def _group_lines(groups: pl.DataFrame) -> Iterator[str]:
    for (rule, change), rows in groups.group_by("rule", "change", maintain_order=True):
        more = f" and {len(rows) - _MAX_LISTED:,} more" if len(rows) > _MAX_LISTED else ""
        yield f"Rule {rule!r}, groups that are {change}: {'; '.join(rows['group'].head(_MAX_LISTED))}{more}"
