"""What the charts of one rule are drawn from: samples of its rows, and the shapes that it fitted."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints, Mask
from outlier_checks.config.rule import Rule
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.prepare.batch import NumericColumn, both, count
from outlier_checks.engine.prepare.keys import key_text
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.methods import Fence
from outlier_checks.methods.base import State
from outlier_checks.methods.models.scaling import ColumnScale
from outlier_checks.report.episode import Episode, around_worst
from outlier_checks.report.sample import (
    Records,
    Sample,
    by_row,
    highest,
    severities,
    shortened,
    stacked,
    tickets,
)

_MOST_FLAGGED, _WORST = 2_000, 50
_MOST_SHAPES = 60
_LONGEST_KEY = 80


class Picks(NamedTuple):
    """The rows that one rule takes from one piece."""

    judged: int
    flagged: int
    rows: Ints  # rising
    severity: Floats  # NaN for a row that passed


def _record_type(rule: Rule) -> np.dtype[np.void]:
    """Of a sampled row. `severity` is NaN where it passed; `model` is the group that it was compared with."""
    each = (len(rule.columns),)
    fields: list[Any] = [("row", np.int64), ("severity", float), ("time", float), ("hit", bool, each)]
    fields += [(part, float, each) for part in ("value", "lower", "upper")]
    if not isinstance(rule.method, Fence):
        fields += [("score", float), ("cutoff", float), ("model", object)]
    if rule.by:
        fields.append(("keys", object, (len(rule.by),)))
    return np.dtype(fields)


class RuleData:
    def __init__(self, rule: Rule, size: int) -> None:
        self.rule = rule
        self.worst: Records = np.empty(0, _record_type(rule))
        self.passed = Sample(size, self.worst)  # offered every judged row, so that rules share their draws
        self.flagged = Sample(min(size, _MOST_FLAGGED), self.worst)
        self.episode: Episode | None = None
        self.units: dict[str, Unit] = {}
        self.shapes: dict[str, dict[str, Floats]] = {}  # by group, on the rule's scale
        self._shared_bounds: dict[str, tuple[Floats, Floats]] = {}

    def pick(self, chunk: ChunkResult, findings: pl.DataFrame, up_to: Callable[[int], Ints]) -> Picks:
        """`up_to` gives the piece's rows with no higher a ticket."""
        judged = self._judged(chunk)
        offered = count(judged, chunk.outcomes.rows)
        rows = up_to(self.passed.last_ticket(offered))
        rows = rows if judged is None else rows[judged[rows]]
        flagged, severity = by_row(findings, severities(findings))
        drawn = tickets(flagged + chunk.first_row) <= self.flagged.last_ticket(len(flagged))
        drawn[highest(severity, _WORST)] = True
        if len(flagged):
            rows = rows[flagged.take(np.searchsorted(flagged, rows), mode="clip") != rows]
        rows = np.concatenate([rows, flagged[drawn]])
        severity = np.concatenate([np.full(len(rows) - drawn.sum(), np.nan), severity[drawn]])
        order = np.argsort(rows, kind="stable")
        return Picks(offered, len(flagged), rows[order], severity[order])

    def add(self, chunk: ChunkResult, findings: pl.DataFrame, picks: Picks, times: Floats) -> None:
        rows = self._described(chunk, findings, picks, times)
        passed = np.isnan(picks.severity)
        flagged = rows.compress(~passed)
        self.passed.extend(picks.judged, rows.compress(passed))
        self.flagged.extend(picks.flagged, flagged)
        self._keep_worst(flagged)
        if self.rule.window:
            self._keep_episode(around_worst(self.rule, chunk, flagged, self.episode))
        if self.rule.method.method in _SHAPES and (fit := chunk.rule_results[self.rule.name].fit):
            origins = np.array([float(fit.columns[name].origin) for name in self.rule.columns])
            for label in self.charted_models():
                if label not in self.shapes and label in fit.models:
                    self.shapes[label] = _SHAPES[self.rule.method.method](fit.models[label].state, origins)
            self._drop_spare_shapes()

    def merge(self, other: "RuleData") -> None:
        self.passed.extend(other.passed.offered, other.passed.rows)
        self.flagged.extend(other.flagged.offered, other.flagged.rows)
        self._keep_worst(other.worst)
        self._keep_episode(other.episode)
        self.units, self.shapes = other.units | self.units, other.shapes | self.shapes
        self._drop_spare_shapes()

    def _keep_worst(self, more: Records) -> None:
        if len(more):
            rows = stacked(self.worst, more)
            self.worst = rows.take(np.lexsort([rows["row"], -rows["severity"]])[:_WORST])

    def _keep_episode(self, other: Episode | None) -> None:
        if other and (not self.episode or other.severity > self.episode.severity):
            self.episode = other

    def charted_models(self) -> list[str]:
        """The groups with the worst rows, then the largest."""
        sizes = Counter(filter(None, self.passed.rows["model"]))
        largest = sorted(sizes, key=lambda label: (-sizes[label], label))
        return list(dict.fromkeys([*filter(None, self.worst["model"]), *largest]))[:_MOST_SHAPES]

    def _drop_spare_shapes(self) -> None:
        if len(self.shapes) > _MOST_SHAPES:
            self.shapes = {each: self.shapes[each] for each in self.charted_models() if each in self.shapes}

    def _measure(self, chunk: ChunkResult, name: str) -> NumericColumn:
        fit = chunk.rule_results[self.rule.name].fit
        measure = chunk.batch.measure(name, fit.columns[name].origin if fit and name in fit.columns else None)
        if name not in self.units and count(measure.finite, chunk.batch.rows):
            self.units[name] = replace(measure.unit, origin=0)
        return measure

    def _judged(self, chunk: ChunkResult) -> Mask | None:
        rule, here = self.rule, slice(chunk.offset, chunk.offset + chunk.outcomes.rows)
        finite = [self._measure(chunk, name).finite for name in rule.columns]
        partial = [mask[here] for mask in finite if mask is not None]
        if isinstance(rule.method, Fence):
            partial = [reduce(np.logical_or, partial)] if len(partial) == len(finite) else []
        scope = chunk.batch.selections[rule.where][here].to_numpy() if rule.where else None
        return reduce(both, partial, scope)

    def _described(self, chunk: ChunkResult, findings: pl.DataFrame, picks: Picks, times: Floats) -> Records:
        rule, rows, is_fence = self.rule, picks.rows, isinstance(self.rule.method, Fence)
        records = np.empty(len(rows), self.worst.dtype)
        if not len(rows):
            return records
        times = self._values(chunk, rule.order_column, rows) if rule.order_column else times
        records["row"], records["severity"], records["time"] = rows + chunk.first_row, picks.severity, times
        records["hit"] = ~np.isnan(picks.severity)[:, None]
        if is_fence and len(rule.columns) > 1:
            hits = findings.select("column", "row").partition_by("column", as_dict=True)
            for index, name in enumerate(rule.columns):
                records["hit"][:, index] &= (name,) in hits and np.isin(rows, hits[name,]["row"].to_numpy())
        for index, name in enumerate(rule.columns):
            records["value"][:, index] = self._values(chunk, name, rows)
            bounds = self._bounds(chunk, name, rows) if is_fence else (np.nan, np.nan)
            records["lower"][:, index], records["upper"][:, index] = bounds
        if not is_fence:
            details = chunk.details(rule.name, rule.columns[0], rows)
            for field, part in (("score", "score"), ("cutoff", "cutoff"), ("model", "group")):
                records[field] = details[part].to_numpy()
        for index, name in enumerate(rule.by):
            keys = key_text(chunk.batch.keys[name].gather(rows + chunk.offset)).fill_null("(missing)")
            records["keys"][:, index] = shortened(keys, _LONGEST_KEY).to_numpy()
        return records

    def _bounds(self, chunk: ChunkResult, name: str, rows: Ints) -> tuple[Floats, Floats]:
        if name in self._shared_bounds:
            return self._shared_bounds[name]
        varies = self.rule.by or self.rule.window
        details = chunk.details(self.rule.name, name, rows if varies else rows[:1])
        bounds = details["lower"].to_numpy(), details["upper"].to_numpy()
        if not varies:
            self._shared_bounds[name] = bounds
        return bounds

    def _values(self, chunk: ChunkResult, name: str, rows: Ints) -> Floats:
        measure = self._measure(chunk, name)
        return measure.values.take(rows + chunk.offset) + float(measure.unit.origin)


def _bag(state: State, origins: Floats) -> dict[str, Floats]:
    return {name: np.asarray(state[name]) + origins for name in ("median", "bag")}


def _clusters(state: State, origins: Floats) -> dict[str, Floats]:
    scale = ColumnScale.of(state)
    return {"centres": state["centres"] * scale.spread + scale.centre + origins, "spread": scale.spread}


_SHAPES = {"bagplot": _bag, "kmeans": _clusters}
