"""The rows that one rule's charts are drawn from.

A row is sampled by a hash of its number, so a run gives the same sample however it is cut into chunks.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from outlier_checks.common.arrays import NO_ROWS, Floats, Ints, Mask
from outlier_checks.config.report import compares_neighbours, has_scores
from outlier_checks.config.rule import Rule
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.prepare.batch import NumericColumn, both, count
from outlier_checks.engine.prepare.groups import key_text
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.methods.base import State
from outlier_checks.methods.models.scaling import ColumnScale
from outlier_checks.report.flagged_rows import highest, highest_by_row, severities
from outlier_checks.report.text import short, shortened

Records = NDArray[np.void]  # a structured array: far quicker than a frame for many small steps

WORST = 50  # rows that are kept whether or not they are sampled
_MAX_FLAGGED, _MAX_MODELS, _LONGEST_KEY = 2_000, 60, 80
_NEIGHBOURS = 100
_HASHES = 2**32
_GOLDEN = np.uint32(2_654_435_769)  # 2**32 over the golden ratio
_MAX_PARTS = 32


def row_hashes(rows: NDArray[np.integer]) -> NDArray[np.uint32]:
    """Fibonacci hashes of row numbers. The lowest are spread evenly, and follow no daily or weekly cycle."""
    return rows.astype(np.uint32, copy=False) * _GOLDEN


def stacked(*parts: Records) -> Records:
    filled = [part for part in parts if len(part)]
    return np.concatenate(filled) if len(filled) > 1 else (filled or parts)[0]


class Sample:
    """About `size` out of `total` rows: those with the lowest hashes."""

    def __init__(self, size: int, no_rows: Records) -> None:
        self.size, self.total = size, 0
        self._parts, self._is_trimmed = [no_rows], True

    def highest_hash(self, more: int = 0) -> int:
        """The highest hash that is sampled once the total has grown by `more`."""
        return min(_HASHES * self.size // max(self.total + more, 1), _HASHES - 1)

    def extend(self, total: int, rows: Records) -> None:
        self.total += total
        self._parts.append(rows)
        self._is_trimmed = False
        if len(self._parts) > _MAX_PARTS or sum(map(len, self._parts)) > 2 * self.size:
            self._trim()

    @property
    def rows(self) -> Records:
        if not self._is_trimmed:
            self._trim()
        return self._parts[0]

    def _trim(self) -> None:
        limit = self.highest_hash()
        rows = stacked(*(part.compress(row_hashes(part["row"]) <= limit) for part in self._parts))
        if len(rows) > 2 * self.size:  # only where row numbers repeat, or their hashes happen to cluster
            rows = rows.take(highest(-row_hashes(rows["row"]).astype(float), 2 * self.size))
        self._parts, self._is_trimmed = [rows], True


class Selection(NamedTuple):
    """The rows that one rule samples from one chunk."""

    checked: int
    flagged: int
    rows: Ints  # rising
    severity: Floats  # NaN for a row that passed


class Neighbourhood(NamedTuple):
    """Consecutive rows around a rule's worst one. A sample is too sparse to show a window."""

    severity: float
    column: str
    group: str | None
    order: Floats
    values: Floats
    lower: Floats
    upper: Floats
    flagged: Mask


def _record_type(rule: Rule) -> np.dtype[np.void]:
    """A sampled row. `hit` marks its flagged columns; `model` names the group that it was compared with."""
    each = (len(rule.columns),)
    fields: list[Any] = [("row", np.int64), ("severity", float), ("time", float), ("hit", bool, each)]
    fields += [(part, float, each) for part in ("value", "lower", "upper")]
    if has_scores(rule):
        fields += [("score", float), ("cutoff", float), ("model", object)]
    if rule.by:
        fields.append(("keys", object, (len(rule.by),)))
    return np.dtype(fields)


def has_fixed_bounds(rule: Rule) -> bool:
    """Whether all rows of a column have the same bounds."""
    return rule.method.has_bounds and not rule.window and not (rule.by and rule.is_fitted)


class RuleSample:
    """Samples of a rule's passed and flagged rows, its worst rows, and the shapes that its models fitted."""

    def __init__(self, rule: Rule, size: int) -> None:
        self.rule = rule
        self.worst: Records = np.empty(0, _record_type(rule))
        self.passed = Sample(size, self.worst)  # its total counts flagged rows too, so rules sample alike
        self.flagged = Sample(min(size, _MAX_FLAGGED), self.worst)
        self.neighbourhood: Neighbourhood | None = None
        self.units: dict[str, Unit] = {}
        self.shapes: dict[str, dict[str, Floats]] = {}  # by group, on the rule's scale
        self._fixed_bounds: dict[str, tuple[Floats, Floats]] = {}

    def select(self, chunk: ChunkResult, findings: pl.DataFrame, up_to: Callable[[int], Ints]) -> Selection:
        """`up_to` gives the chunk's rows whose hash is no higher than its argument."""
        checked = self._checked(chunk)
        total = count(checked, chunk.outcomes.rows)
        rows = up_to(self.passed.highest_hash(total))
        rows = rows if checked is None else rows[checked[rows]]
        flagged, severity = highest_by_row(findings, severities(findings))
        sampled = row_hashes(flagged + chunk.first_row) <= self.flagged.highest_hash(len(flagged))
        sampled[highest(severity, WORST)] = True
        if len(flagged):
            rows = rows[flagged.take(np.searchsorted(flagged, rows), mode="clip") != rows]
        severity = np.concatenate([np.full(len(rows), np.nan), severity[sampled]])
        rows = np.concatenate([rows, flagged[sampled]])
        order = np.argsort(rows, kind="stable")
        return Selection(total, len(flagged), rows[order], severity[order])

    def add(self, chunk: ChunkResult, findings: pl.DataFrame, selection: Selection, times: Floats) -> None:
        rows = self._records(chunk, findings, selection, times)
        passed = np.isnan(selection.severity)
        flagged = rows.compress(~passed)
        self.passed.extend(selection.checked, rows.compress(passed))
        self.flagged.extend(selection.flagged, flagged)
        self._keep_worst(flagged)
        if compares_neighbours(self.rule):
            self._keep_neighbourhood(self._around_worst(chunk, flagged))
        if self.rule.method.method in _SHAPES and (fit := chunk.rule_results[self.rule.name].fit):
            origins = np.array([float(fit.columns[name].origin) for name in self.rule.columns])
            for label in self.charted_models():
                if label not in self.shapes and label in fit.models:
                    self.shapes[label] = _SHAPES[self.rule.method.method](fit.models[label].state, origins)
            self._drop_spare_shapes()

    def merge(self, other: "RuleSample") -> None:
        self.passed.extend(other.passed.total, other.passed.rows)
        self.flagged.extend(other.flagged.total, other.flagged.rows)
        self._keep_worst(other.worst)
        self._keep_neighbourhood(other.neighbourhood)
        self.units, self.shapes = other.units | self.units, other.shapes | self.shapes
        self._drop_spare_shapes()

    def charted_models(self) -> list[str]:
        """The groups with the worst rows, then the largest."""
        sizes = Counter(filter(None, self.passed.rows["model"]))
        largest = sorted(sizes, key=lambda label: (-sizes[label], label))
        return list(dict.fromkeys([*filter(None, self.worst["model"]), *largest]))[:_MAX_MODELS]

    def _keep_worst(self, more: Records) -> None:
        if len(more):
            rows = stacked(self.worst, more)
            self.worst = rows.take(np.lexsort([rows["row"], -rows["severity"]])[:WORST])

    def _keep_neighbourhood(self, other: Neighbourhood | None) -> None:
        if other and (not self.neighbourhood or other.severity > self.neighbourhood.severity):
            self.neighbourhood = other

    def _drop_spare_shapes(self) -> None:
        if len(self.shapes) > _MAX_MODELS:
            self.shapes = {each: self.shapes[each] for each in self.charted_models() if each in self.shapes}

    def _column(self, chunk: ChunkResult, name: str) -> NumericColumn:
        fit = chunk.rule_results[self.rule.name].fit
        column = chunk.batch.measure(name, fit.columns[name].origin if fit and name in fit.columns else None)
        if name not in self.units and count(column.finite, chunk.batch.rows):
            self.units[name] = replace(column.unit, origin=0)
        return column

    def _values(self, chunk: ChunkResult, name: str, rows: Ints) -> Floats:
        column = self._column(chunk, name)
        return column.values.take(rows + chunk.offset) + float(column.unit.origin)

    def _checked(self, chunk: ChunkResult) -> Mask | None:
        """Rows with a value to draw. A model needs one in every column, and other methods in any."""
        rule, here = self.rule, slice(chunk.offset, chunk.offset + chunk.outcomes.rows)
        if rule.method.judges_words:
            return np.zeros(chunk.outcomes.rows, bool)
        finite = [self._column(chunk, name).finite for name in rule.columns]
        partial = [mask[here] for mask in finite if mask is not None]
        if not has_scores(rule):
            partial = [reduce(np.logical_or, partial)] if len(partial) == len(finite) else []
        scope = chunk.batch.selections[rule.where][here].to_numpy() if rule.where else None
        return reduce(both, partial, scope)

    def _records(
        self, chunk: ChunkResult, findings: pl.DataFrame, selection: Selection, times: Floats
    ) -> Records:
        rule, rows, severity = self.rule, selection.rows, selection.severity
        records = np.empty(len(rows), self.worst.dtype)
        if not len(rows):
            return records
        times = self._values(chunk, rule.order_column, rows) if rule.order_column else times
        records["row"], records["severity"], records["time"] = rows + chunk.first_row, severity, times
        records["hit"] = ~np.isnan(severity)[:, None]
        records["value"] = records["lower"] = records["upper"] = np.nan
        if not has_scores(rule) and len(rule.columns) > 1:
            hits = findings.select("column", "row").partition_by("column", as_dict=True)
            for index, name in enumerate(rule.columns):
                records["hit"][:, index] &= (name,) in hits and np.isin(rows, hits[name,]["row"].to_numpy())
        for index, name in enumerate(() if rule.method.judges_words else rule.columns):
            records["value"][:, index] = self._values(chunk, name, rows)
            if not has_scores(rule):
                records["lower"][:, index], records["upper"][:, index] = self._bounds(chunk, name, rows)
        if has_scores(rule):
            details = chunk.details(rule.name, rule.columns[0], rows)
            for field, part in (("score", "score"), ("cutoff", "cutoff"), ("model", "group")):
                records[field] = details[part].to_numpy()
        for index, name in enumerate(rule.by):
            keys = key_text(chunk.batch.keys[name].gather(rows + chunk.offset)).fill_null("(missing)")
            records["keys"][:, index] = shortened(keys, _LONGEST_KEY).to_numpy()
        return records

    def _bounds(self, chunk: ChunkResult, name: str, rows: Ints) -> tuple[Floats, Floats]:
        if name in self._fixed_bounds:
            return self._fixed_bounds[name]
        is_fixed = has_fixed_bounds(self.rule)
        details = chunk.details(self.rule.name, name, rows[:1] if is_fixed else rows)
        bounds = details["lower"].to_numpy(), details["upper"].to_numpy()
        if is_fixed:
            self._fixed_bounds[name] = bounds
        return bounds

    def _around_worst(self, chunk: ChunkResult, flagged: Records) -> Neighbourhood | None:
        """The rows around the worst flagged one. They may lie outside the chunk, as `batch` has all rows."""
        rule, batch, known = self.rule, chunk.batch, self.neighbourhood
        assert rule.order_column
        flagged = flagged[np.isfinite(flagged["severity"]) & np.isfinite(flagged["time"])]
        if not len(flagged) or (known and flagged["severity"].max() <= known.severity):
            return None
        worst = flagged[flagged["severity"].argmax()]
        centre, column = worst["row"] - chunk.first_row + chunk.offset, rule.columns[worst["hit"].argmax()]
        peers, group = both(batch.measure(column).finite, batch.scope(rule.where)), None
        if rule.by:
            level = batch.levels(rule.by)[-1]
            peers = both(peers, level.codes == level.codes[centre])
            group = short(level.labels[int(level.codes[centre])])
        rows = batch.sequence(rule.by, rule.order_column)
        rows = rows if peers is None else rows[peers[rows]]
        start = max(min(int(np.argmax(rows == centre)) - _NEIGHBOURS // 2, len(rows) - _NEIGHBOURS), 0)
        rows = rows[start : start + _NEIGHBOURS]
        details = chunk.details(rule.name, column, rows - chunk.offset)
        values, lower, upper = (details[part].to_numpy() for part in ("value", "lower", "upper"))
        flags = [each.rows for each in chunk.rule_results[rule.name].flags if each.measure.name == column]
        hits = np.isin(rows, np.concatenate([NO_ROWS, *flags]))
        order = self._values(chunk, rule.order_column, rows - chunk.offset)
        return Neighbourhood(float(worst["severity"]), column, group, order, values, lower, upper, hits)


def _bag(state: State, origins: Floats) -> dict[str, Floats]:
    return {name: np.asarray(state[name]) + origins for name in ("median", "bag")}


def _clusters(state: State, origins: Floats) -> dict[str, Floats]:
    scale = ColumnScale.of(state)
    return {"centres": state["centres"] * scale.spread + scale.centre + origins, "spread": scale.spread}


_SHAPES = {"bagplot": _bag, "kmeans": _clusters}
