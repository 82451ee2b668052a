"""Fits fences exactly on a batch that is on disk: one column, and a few groups, at a time."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, partial, reduce

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints, Mask, blocks, counts_of, kept, run_starts
from outlier_checks.config.rule import Rule
from outlier_checks.engine.baseline.fits import ColumnFit, Profile, RuleFit, sample_rows
from outlier_checks.engine.engine import Engine, with_small_groups
from outlier_checks.engine.evaluate.evaluator import fit_rows, on_rule_scale
from outlier_checks.engine.evaluate.fences.comparison import fence_profile
from outlier_checks.engine.evaluate.fences.evaluator import FenceEvaluator
from outlier_checks.engine.evaluate.fences.fit import no_statistics, statistics_of, statistics_table
from outlier_checks.engine.prepare.batch import NumericColumn, both
from outlier_checks.engine.prepare.concat import concat_batches
from outlier_checks.engine.prepare.groups import ALL_ROWS
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.methods.statistics.samples import Grouping, GroupSamples, Samples
from outlier_checks.pipeline.spool import ArrayFile, SpooledBatch

_SIGN = np.uint64(1 << 63)
_DIGIT_BITS = 4


def fit_spooled(engine: Engine, batch: SpooledBatch) -> dict[str, RuleFit]:
    """What `Engine.fit` gives for the same rows in memory, by rule."""
    rules = [rule for rule in engine.config.rules.values() if rule.is_fitted]
    groups_of, fits = cache(partial(_Groups, batch)), {}
    whole_columns = _fit_whole_columns(batch, rules)
    for rule in rules:
        levels = [groups_of(rule.by[: depth + 1]) for depth in range(len(rule.by))]
        columns = {
            name: whole_columns.get((rule.name, name)) or _SpooledColumn(batch, rule, name).fit(levels)
            for name in rule.columns
        }
        fit = RuleFit(columns, state=rule.method.model_dump(mode="json", include={"threshold"}))
        fits[rule.name] = with_small_groups(fit, levels[-1].labels) if levels else fit
    return fits


def _fit_whole_columns(batch: SpooledBatch, rules: list[Rule]) -> dict[tuple[str, str], ColumnFit]:
    """By rule and column, for a wide batch whose columns fit in memory a few at a time. Else empty."""
    names = list(dict.fromkeys(name for rule in rules for name in rule.columns))
    at_once = 2 * batch.part_cells // batch.rows
    fits: dict[tuple[str, str], ColumnFit] = {}
    for block in blocks(len(names), at_once) if at_once else ():
        chosen = set(names[block])
        evaluators = [
            FenceEvaluator(rule.model_copy(update={"columns": own}), None, from_history=False)
            for rule in rules
            if (own := tuple(name for name in rule.columns if name in chosen))
        ]
        columns = concat_batches(batch.parts(chosen, {key for each in evaluators for key in each.rule.by}))
        for each, fit in zip(evaluators, FenceEvaluator.fit_all(evaluators, columns), strict=True):
            fits |= {(each.rule.name, name): column for name, column in fit.columns.items()}
    return fits


class _Groups:
    """The groups of some `by` columns in all parts, numbered in the order of their labels."""

    def __init__(self, batch: SpooledBatch, by: tuple[str, ...]) -> None:
        file, levels = ArrayFile(), (part.levels(by)[-1] for part in batch.parts((), by))
        own = [(level.labels, file.add(level.codes.astype(np.int32))) for level in levels]
        self.labels = pl.concat([labels for labels, _ in own]).unique().sort()
        self.codes = [
            file.add(self.labels.search_sorted(labels).to_numpy()[codes()]) for labels, codes in own
        ]


class _SpooledColumn:
    def __init__(self, batch: SpooledBatch, rule: Rule, name: str) -> None:
        self._batch, self._rule, self._name = batch, rule, name
        # The rows to fit on, and those to profile, which include any that a logarithm leaves out.
        self._usable = np.ones(batch.rows, bool)
        self._profiled = self._usable.copy() if rule.transform else self._usable
        masks = batch.split(self._usable), batch.split(self._profiled)
        for part, usable, profiled in zip(batch.parts([name], ()), *masks, strict=True):
            column, scope = part.measure(name), part.scope(rule.where)
            profiled[:] = True if (mask := both(column.finite, scope)) is None else mask
            usable[:] = True if (mask := fit_rows(rule, column, scope)) is None else mask
        self._unit = Unit.of(pl.Series(dtype=batch.dtypes[name]))

    def _values(self, masks: Iterable[Mask]) -> Iterator[Floats]:
        """The values of each part in which these masks select any."""
        for part, mask in zip(self._batch.parts([self._name], ()), masks, strict=True):
            if mask.any():
                values = self._unit.encode(part.values[self._name])
                yield on_rule_scale(self._rule, values if mask.all() else kept(values, mask))

    def fit(self, levels: list[_Groups]) -> ColumnFit:
        table = no_statistics(self._rule.fence)
        if rows := int(np.count_nonzero(self._usable)):
            everything = _SampleInParts(lambda: self._values(self._batch.split(self._usable)), rows)
            tables = [self._table(pl.Series([ALL_ROWS]), everything)]
            del everything  # and with it, its sorted copy on disk
            table = pl.concat(
                [*tables, *(each for level in levels for each in self._tables(level))], rechunk=True
            )
        return ColumnFit(self._unit.kind, 0, self._profile(table), table)

    def _table(self, labels: pl.Series, samples: Samples) -> pl.DataFrame:
        return statistics_table(labels, samples.counts, statistics_of(self._rule.fence, samples))

    def _tables(self, groups: _Groups) -> Iterator[pl.DataFrame]:
        """Groups are gathered in memory, as many at once as fit. One that is too large stays on disk."""
        parts = list(zip(groups.codes, self._batch.split(self._usable), strict=True))
        counts = reduce(
            np.add, (counts_of(kept(codes(), usable), len(groups.labels)) for codes, usable in parts)
        )
        large, room = np.flatnonzero(counts >= self._rule.min_rows), self._batch.part_cells // 2
        is_huge = counts[large] > room
        starts = run_starts(np.cumsum(counts[large]) // room)
        for chosen in np.split(large, np.flatnonzero(starts | is_huge | np.roll(is_huge, 1)))[1:]:
            numbers = np.full(len(counts), -1)
            numbers[chosen] = np.arange(len(chosen))
            is_chosen = numbers >= 0
            masks = [is_chosen.take(codes()) & usable for codes, usable in parts]
            if counts[chosen[0]] > room:
                samples: Samples = _SampleInParts(partial(self._values, masks), counts[chosen[0]])
            else:
                own = [
                    numbers.take(kept(codes(), mask)) for codes, mask in zip(groups.codes, masks, strict=True)
                ]
                grouping = Grouping(np.concatenate(own), counts[chosen])
                samples = GroupSamples(np.concatenate(list(self._values(masks))), grouping)
            yield self._table(groups.labels.gather(chosen), samples)

    def _profile(self, table: pl.DataFrame) -> Profile:
        """A profile rests on a sample, so only those rows are read."""
        rule, name = self._rule, self._name
        if not self._profiled.any():
            return {}
        is_sampled = np.zeros(len(self._usable), bool)
        rows = NumericColumn(name, self._unit, np.broadcast_to(0.0, len(is_sampled)), self._profiled, None)
        is_sampled[sample_rows(rows, None)] = True
        parts = zip(self._batch.parts([name], rule.by), self._batch.split(is_sampled), strict=True)
        sample = concat_batches(part.filter(mask) for part, mask in parts)
        fit = RuleFit({name: ColumnFit(self._unit.kind, 0, {}, table)})
        return fence_profile(FenceEvaluator(rule, fit, from_history=False).compare(sample, name, {})[0])


class _SampleInParts(Samples):
    """One sample, whose values `parts` reads anew at each call."""

    def __init__(self, parts: Callable[[], Iterable[Floats]], count: int) -> None:
        super().__init__(np.empty(0), np.array([count]))
        self._parts = parts

    @cached_property
    def _sorted_parts(self) -> list[Callable[[], Floats]]:
        file = ArrayFile()
        return [file.add(np.sort(part)) for part in self._parts()]

    def ordered(self, ranks: Ints) -> Floats:
        """Finds, a few bits at a time, the largest float that has at most `rank` values below it."""
        found, digits = np.zeros(ranks.shape, np.uint64), np.arange(1 << _DIGIT_BITS, dtype=np.uint64)
        for shift in reversed(range(0, 64, _DIGIT_BITS)):
            candidates = _as_floats(found | digits << np.uint64(shift))
            below = sum(part().searchsorted(candidates) for part in self._sorted_parts)
            found |= digits[(below <= ranks).sum(axis=1, keepdims=True) - 1] << np.uint64(shift)
        return _as_floats(found)

    def total(self) -> Floats:
        return np.sum([part.sum() for part in self._parts()], keepdims=True)

    def any_value(self) -> Floats:
        return next(iter(self._parts()))[:1]

    def relative_to(self, centres: Floats, change: Callable[[Floats], Floats]) -> Samples:
        parts = self._parts
        return _SampleInParts(lambda: (change(part - centres[0]) for part in parts()), self.counts[0])

    def each_sorted(self) -> Iterator[Floats]:
        """The one step that needs the whole sample in memory."""
        values, start = np.empty(self.counts[0]), 0
        for part in self._parts():
            values[start : (start := start + len(part))] = part
        values.sort()
        yield values


def _as_floats(keys: np.ndarray) -> Floats:
    """Maps unsigned integers to floats in rising order. Those beyond the infinities become infinite."""
    floats = np.where(keys >= _SIGN, keys ^ _SIGN, ~keys).view(np.float64)
    return np.where(np.isnan(floats), np.copysign(np.inf, floats), floats)
