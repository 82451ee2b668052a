"""A fence's bounds for each group or window, and the words that explain them."""

from functools import cached_property

import numpy as np
import polars as pl

from outlier_checks.arrays import Floats, Ints
from outlier_checks.config.rule import Rule
from outlier_checks.engine import figures
from outlier_checks.engine.units import Unit
from outlier_checks.methods import Fence

_EPSILON = float(np.finfo(float).eps)
_FEW_GROUPS = 64  # word them all once and keep them; with more, word only the groups that have a finding
FELL_BACK = "; its own group has too few"


def compared_with(rule: Rule, source: str) -> tuple[pl.Expr, pl.Expr]:
    """From `group` and `rows`: " for origin=LGA", and "4,716 baseline rows"."""
    return (" for " + pl.col("group")) if rule.by else pl.lit(""), pl.col("rows") + f" {source}"


class Limits:
    """Arrays by slot, in the column's unit. A bound that does not apply is NaN, as is the slot -1."""

    def __init__(self, rule: Rule, table: pl.DataFrame, unit: Unit, source: str | None) -> None:
        """`table` has `group`, `rows` and the statistics. `source` names the rows, such as "batch rows"."""
        assert isinstance(rule.method, Fence)
        self.rule, self.fence, self.table, self.unit, self._source = rule, rule.method, table, unit, source
        self.logarithmic = rule.transform == "log" and source is not None
        self._statistics = {name: pl.col(name) for name in table.columns[2:]}
        lower, upper, centre = self.fence.bounds(**self._statistics)
        centre = lower / 2 + upper / 2 if centre is None else centre
        bounds = table.select(lower=lower, upper=upper, centre=centre).cast(pl.Float64).to_numpy()
        self.lower, self.upper, self.centre = np.vstack([bounds, np.full(3, np.nan)]).T.copy()
        self._collapsed = self.lower == self.upper
        if self.logarithmic:
            self._leave_log_scale()
        elif source is not None:
            self._forgive_noise()
        if rule.side != "both":
            (self.lower if rule.side == "upper" else self.upper).fill(np.nan)

    def _leave_log_scale(self) -> None:
        """exp(log(x)) is not always x, so give a value on the bound that much room."""
        with np.errstate(over="ignore"):
            self.lower = np.exp(self.lower - 8 * _EPSILON * (1 + np.abs(self.lower))).clip(
                np.finfo(float).tiny
            )
            self.upper = np.exp(self.upper + 8 * _EPSILON * (1 + np.abs(self.upper)))
            self.centre = np.exp(self.centre)

    def _forgive_noise(self) -> None:
        """A bound of 0.7 that was computed as 0.6999999999999998 must let 0.7 pass."""
        size = np.fmax(np.abs(self.lower), np.abs(self.upper))
        scale = figures.decimal_scale(size, significant=13, fewest_decimals=3)
        for bound, outward in ((self.lower, np.fmin), (self.upper, np.fmax)):
            tidy = figures.round_at(bound, scale)
            with np.errstate(invalid="ignore"):
                np.copyto(bound, outward(bound, tidy), where=np.abs(tidy - bound) <= 16 * _EPSILON * size)

    def scores(self, values: Floats, slots: Ints) -> Floats:
        """0 at the centre and 1 on the bound. With no room between them, 1 plus the relative excess."""
        lower, upper, centre = self.lower.take(slots), self.upper.take(slots), self.centre.take(slots)
        with np.errstate(all="ignore"):
            if self.logarithmic:
                values, lower, upper, centre = (
                    np.log(each.clip(0)) for each in (values, lower, upper, centre)
                )
            bound = np.where(values > centre, upper, lower)
            scores = (values - centre) / (bound - centre)
            unscaled = np.flatnonzero(~np.isfinite(scores) | self._collapsed.take(slots))
            if len(unscaled):
                values, lower, upper = values[unscaled], lower[unscaled], upper[unscaled]
                excess = np.fmax(lower - values, values - upper)
                size = np.fmax(np.abs(np.fmax(lower, upper)), 1)
                scores[unscaled] = np.where(
                    excess > 0, 1 + excess / size, np.where(np.isnan(excess), np.nan, 0)
                )
        return np.abs(scores, out=scores)

    def phrases(self, slots: Ints, above: np.ndarray, fell_back: np.ndarray) -> tuple[pl.DataFrame, Ints]:
        """The tails of the reasons, and which one each finding takes."""
        variant = above + 2 * fell_back
        if len(self.table) <= _FEW_GROUPS:
            return self._every_phrase, slots + len(self.table) * variant
        is_used = np.zeros(len(self.table), bool)
        is_used[slots] = True
        used = np.flatnonzero(is_used)
        return self._worded(used, bool(fell_back.any())), (np.cumsum(is_used) - 1).take(slots) + len(
            used
        ) * variant

    @cached_property
    def _every_phrase(self) -> pl.DataFrame:
        return self._worded(np.arange(len(self.table)), bool(self.rule.by))

    def _worded(self, slots: Ints, with_fallback: bool) -> pl.DataFrame:
        table = self.table[slots]
        say = _Say(Unit() if self.logarithmic else self.unit)
        basis = self.fence.basis(say, **self._statistics)
        place, sample = compared_with(self.rule, self._source or "")
        context: list[pl.Expr | str] = []
        if self._source is None:
            place = pl.lit("")
        else:
            context = [
                pl.when(pl.col("collapsed")).then(pl.lit("; no spread")).otherwise(pl.lit("")),
                "; " + sample,
            ]
        # Rounding toward the inside keeps the shown bound on the right side of every flagged value.
        shown = self.unit.text(
            np.concatenate(
                [
                    self.unit.round(self.lower[slots], figures.up),
                    self.unit.round(self.upper[slots], figures.down),
                ]
            )
        )
        words = pl.DataFrame(
            {
                "group": table["group"],
                "rows": figures.number_text(table["rows"].to_numpy().astype(float)),
                "collapsed": self._collapsed[slots],
                "lower": shown.head(len(slots)),
                "upper": shown.tail(len(slots)),
                **say.texts(table),
            }
        )
        words = table.drop("group", "rows").hstack(words.rename({"lower": " lower", "upper": " upper"}))
        scale = " (on a log scale: " if self.logarithmic else " ("
        tails = [
            pl.concat_str(
                f" is {verb} " + pl.col(f" {side}") + f", the {side} bound",
                place,
                pl.lit(scale),
                how,
                *context,
                pl.lit(end),
            )
            for end in [")", f"{FELL_BACK})"][: 1 + with_fallback]
            for verb, side, how in (("below", "lower", basis.lower), ("above", "upper", basis.upper))
        ]
        group = (
            table["group"]
            if self.rule.by and self._source
            else pl.Series([None] * len(slots), dtype=pl.String)
        )
        worded = words.select(tail.alias(str(index)) for index, tail in enumerate(tails))
        return pl.DataFrame(
            {"group": pl.concat([group] * len(tails)), "tail": pl.concat(worded.get_columns())}
        )


class _Say:
    """Notes the figures that a fence wants to show, to word them in one call for each unit."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._wanted: dict[Unit, dict[str, pl.Expr]] = {}

    def _text(self, unit: Unit, figure: pl.Expr) -> pl.Expr:
        name = f"figure {sum(map(len, self._wanted.values()))}"
        self._wanted.setdefault(unit, {})[name] = figure
        return pl.col(name)

    def level(self, figure: pl.Expr) -> pl.Expr:
        return self._text(self._unit, figure)

    def span(self, figure: pl.Expr) -> pl.Expr:
        return self._text(self._unit.of_distances, figure)

    def plain(self, figure: pl.Expr) -> pl.Expr:
        return self._text(Unit(), figure)

    def texts(self, table: pl.DataFrame) -> dict[str, pl.Series]:
        texts: dict[str, pl.Series] = {}
        for unit, wanted in self._wanted.items():
            values = table.with_columns(**wanted).select(list(wanted)).cast(pl.Float64).to_numpy()
            text = unit.show(values.ravel(order="F")).fill_null("?")
            texts |= {name: text.slice(index * len(table), len(table)) for index, name in enumerate(wanted)}
        return texts
