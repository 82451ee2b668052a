"""What the charts of one rule are drawn from: samples of its rows, and the shapes that it fitted."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from outlier_checks.arrays import Floats, Ints, Mask
from outlier_checks.config.rule import Rule
from outlier_checks.engine.batch import Measure, both, count
from outlier_checks.engine.keys import key_text
from outlier_checks.engine.units import Unit
from outlier_checks.methods import Fence
from outlier_checks.methods.base import State
from outlier_checks.methods.scaling import ColumnScale
from outlier_checks.report.sample import Sample, by_row, highest, shortened, stacked, tickets
from outlier_checks.report.text import short
from outlier_checks.run.piece import Piece

_MOST_FLAGGED, _WORST = 2_000, 50
_MOST_SHAPES, _EPISODE_ROWS = 60, 100
_LONGEST_KEY = 80


class Picks(NamedTuple):
    """The rows that one rule takes from one piece."""

    judged: int
    flagged: int
    rows: Ints  # rising
    severity: Floats  # NaN for a row that passed


class RuleEvidence:
    """A sampled row has `row`, `severity`, `time`, `score`, `cutoff`, `model`, a `key N` for each `by` column,
    and `value N`, `lower N`, `upper N` and `hit N` for each judged column."""

    def __init__(self, rule: Rule, size: int) -> None:
        self.rule = rule
        self.passed, self.flagged = Sample(size), Sample(min(size, _MOST_FLAGGED))
        self.worst = pl.DataFrame()
        self.episode = pl.DataFrame()  # of a window rule: the rows around its worst one, in order
        self.units: dict[str, Unit] = {}
        self.shapes: dict[str, dict[str, Floats]] = {}  # by group, on the rule's scale

    def pick(self, piece: Piece, findings: pl.DataFrame, up_to: Callable[[int], Ints]) -> Picks:
        """`up_to` gives the piece's rows with no higher a ticket."""
        judged = self._judged(piece)
        offered = count(judged, piece.verdict.rows)
        rows = up_to(self.passed.last_ticket(offered))
        rows = rows if judged is None else rows[judged[rows]]
        flagged, severity = by_row(findings["row"].to_numpy(), findings["severity"].to_numpy())
        drawn = tickets(flagged + piece.first_row) <= self.flagged.last_ticket(len(flagged))
        drawn[highest(severity, _WORST)] = True
        if len(flagged):
            rows = rows[flagged.take(np.searchsorted(flagged, rows), mode="clip") != rows]
        rows = np.concatenate([rows, flagged[drawn]])
        severity = np.concatenate([np.full(len(rows) - drawn.sum(), np.nan), severity[drawn]])
        order = np.argsort(rows, kind="stable")
        return Picks(offered, len(flagged), rows[order], severity[order])

    def add(self, piece: Piece, findings: pl.DataFrame, picks: Picks, times: Floats) -> None:
        rows = self._described(piece, findings, picks, times)
        passed = np.isnan(picks.severity)
        flagged = rows.filter(~passed)
        self.passed.extend(picks.judged, rows.filter(passed))
        drawn = tickets(flagged["row"].to_numpy()) <= self.flagged.last_ticket(picks.flagged)
        self.flagged.extend(picks.flagged, flagged.filter(drawn))
        self._keep_worst(flagged)
        if self.rule.window and picks.flagged:
            self._keep_episode(self._around_worst(piece, flagged))
        if self.rule.method.method in _SHAPES and (fit := piece.judgements[self.rule.name].fit):
            origins = np.array([float(fit.columns[name].origin) for name in self.rule.columns])
            for label in self.charted_models():
                if label not in self.shapes and label in fit.models:
                    self.shapes[label] = _SHAPES[self.rule.method.method](fit.models[label].state, origins)
            self._drop_spare_shapes()

    def merge(self, other: "RuleEvidence") -> None:
        self.passed.extend(other.passed.offered, other.passed.rows)
        self.flagged.extend(other.flagged.offered, other.flagged.rows)
        self._keep_worst(other.worst)
        self._keep_episode(other.episode)
        self.units, self.shapes = other.units | self.units, other.shapes | self.shapes
        self._drop_spare_shapes()

    def _keep_worst(self, more: pl.DataFrame) -> None:
        if more.height:
            self.worst = stacked(self.worst, more).sort("severity", "row", descending=[True, False])[:_WORST]

    def _keep_episode(self, other: pl.DataFrame) -> None:
        if other.height and (self.episode.is_empty() or other["peak"][0] > self.episode["peak"][0]):
            self.episode = other

    def _around_worst(self, piece: Piece, flagged: pl.DataFrame) -> pl.DataFrame:
        """A rule with a window sees the whole run in every piece, so the rows may lie in other pieces."""
        rule, batch = self.rule, piece.batch
        assert rule.window
        flagged = flagged.filter(pl.col("severity").is_finite() & pl.col("time").is_finite())
        if flagged.is_empty():
            return flagged
        worst = flagged.row(flagged["severity"].arg_max() or 0, named=True)
        if self.episode.height and worst["severity"] <= self.episode["peak"][0]:
            return flagged.clear()
        centre = worst["row"] - piece.first_row + piece.offset
        column = next(name for index, name in enumerate(rule.columns) if worst[f"hit {index}"])
        order = self._measure(piece, rule.window.order)
        peers = both(both(order.finite, self._measure(piece, column).finite), batch.scope(rule.where))
        group = None
        if rule.by:
            level = batch.levels(rule.by)[-1]
            peers = both(peers, level.codes == level.codes[centre])
            group = short(level.labels[int(level.codes[centre])])
        rows = np.arange(batch.rows) if peers is None else np.flatnonzero(peers)
        rows = rows[highest(-np.abs(order.values[rows] - order.values[centre]), _EPISODE_ROWS)]
        rows = np.union1d(rows, [centre])
        flags = [each.rows for each in piece.judgements[rule.name].flags if each.measure.name == column]
        return (
            piece.details(rule.name, column, rows - piece.offset)
            .with_columns(
                time=order.values[rows] + float(order.unit.origin),
                hit=np.isin(rows, np.concatenate(flags)),
                group=pl.lit(group, pl.String),
            )
            .with_columns(column=pl.lit(column), peak=worst["severity"])
            .sort("time", maintain_order=True)
        )

    def charted_models(self) -> list[str]:
        """The groups with the worst rows, then the largest."""
        worst = self.worst["model"].to_list() if self.worst.height else []
        largest = self.passed.rows["model"].value_counts().sort("count", "model", descending=True)["model"]
        return [label for label in dict.fromkeys([*worst, *largest[:_MOST_SHAPES]]) if label][:_MOST_SHAPES]

    def _drop_spare_shapes(self) -> None:
        if len(self.shapes) > _MOST_SHAPES:
            self.shapes = {each: self.shapes[each] for each in self.charted_models() if each in self.shapes}

    def _measure(self, piece: Piece, name: str) -> Measure:
        fit = piece.judgements[self.rule.name].fit
        measure = piece.batch.measure(name, fit.columns[name].origin if fit and name in fit.columns else None)
        if name not in self.units and count(measure.finite, piece.batch.rows):
            self.units[name] = replace(measure.unit, origin=0)
        return measure

    def _judged(self, piece: Piece) -> Mask | None:
        rule, here = self.rule, slice(piece.offset, piece.offset + piece.verdict.rows)
        finite = [self._measure(piece, name).finite for name in rule.columns]
        partial = [mask[here] for mask in finite if mask is not None]
        if isinstance(rule.method, Fence):
            partial = [reduce(np.logical_or, partial)] if len(partial) == len(finite) else []
        scope = piece.batch.selections[rule.where][here].to_numpy() if rule.where else None
        if rule.order_column:
            self._measure(piece, rule.order_column)
        return reduce(both, partial, scope)

    def _described(self, piece: Piece, findings: pl.DataFrame, picks: Picks, times: Floats) -> pl.DataFrame:
        rule, rows = self.rule, picks.rows
        if rule.order_column:
            order = self._measure(piece, rule.order_column)
            times = order.values.take(rows + piece.offset) + float(order.unit.origin)
        columns = {"row": rows + piece.first_row, "severity": picks.severity, "time": times}
        described = pl.DataFrame(columns, nan_to_null=True).get_columns()
        is_fence = isinstance(rule.method, Fence)
        several = is_fence and len(rule.columns) > 1
        hits = findings.select("column", "row").partition_by("column", as_dict=True) if several else {}
        for index, name in enumerate(rule.columns):
            details = piece.details(rule.name, name, rows)
            hit = ~np.isnan(picks.severity)
            if several:
                hit &= np.isin(rows, hits[name,]["row"].to_numpy()) if (name,) in hits else False
            described += [details[part].alias(f"{part} {index}") for part in ("value", "lower", "upper")]
            described.append(pl.Series(f"hit {index}", hit))
        if not is_fence:
            described += [details["score"], details["cutoff"], details["group"].alias("model")]
        for index, name in enumerate(rule.by):
            keys = key_text(piece.batch.keys[name].gather(rows + piece.offset)).fill_null("(missing)")
            described.append(shortened(keys, _LONGEST_KEY).alias(f"key {index}"))
        return pl.DataFrame(described)


def _bag(state: State, origins: Floats) -> dict[str, Floats]:
    return {name: np.asarray(state[name]) + origins for name in ("median", "bag")}


def _clusters(state: State, origins: Floats) -> dict[str, Floats]:
    scale = ColumnScale.of(state)
    return {"centres": state["centres"] * scale.spread + scale.centre + origins, "spread": scale.spread}


_SHAPES = {"bagplot": _bag, "kmeans": _clusters}
