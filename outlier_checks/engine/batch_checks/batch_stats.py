"""What the batch checks need to know of a batch. The statistics of its parts add up to those of the whole."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, Self, TypeVar

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints, Mask, counts_of
from outlier_checks.common.value_types import Kind
from outlier_checks.config.config import Config
from outlier_checks.engine.batch_checks.checksums import Checksums
from outlier_checks.engine.batch_checks.samples import HashSample, RowSample
from outlier_checks.engine.prepare.batch import LOCAL_TIME, Batch, both, count
from outlier_checks.engine.prepare.groups import Level, comparable, word_hashes

MAX_SEGMENTS = 1_000
LEVEL_SHARES = (0.1, 0.5, 0.9)
_SAMPLED_ROWS, _SAMPLED_IN_SEGMENT = 4096, 64
_MIN_FOR_A_LEVEL = 5

_Addable = TypeVar("_Addable", bound=Any)

Metrics = dict[str, Any]
"""One batch as plain data, as baselines and run folders store it. See `BatchStats.metrics`."""


def add_by_key(first: Mapping[str, _Addable], second: Mapping[str, _Addable]) -> dict[str, _Addable]:
    return {**first, **{key: first[key] + each if key in first else each for key, each in second.items()}}


@dataclass(frozen=True)
class SegmentStats:
    """For one segment column, by label, such as "store=7". Empty if it has too many segments to follow."""

    rows: Counter[str] = field(default_factory=Counter)
    removed: Counter[str] = field(default_factory=Counter)
    sample: RowSample | None = None
    too_many: bool = False

    def __add__(self, other: Self) -> "SegmentStats":
        rows = self.rows + other.rows
        if self.too_many or other.too_many or len(rows) > MAX_SEGMENTS:
            return SegmentStats(too_many=True)
        return SegmentStats(rows, self.removed + other.removed, _added(self.sample, other.sample))


@dataclass(frozen=True)
class BatchStats:
    rows: int = 0
    in_scope: Counter[str] = field(default_factory=Counter)  # rows that a rule covers, by column
    present: Counter[str] = field(default_factory=Counter)  # those of them with a value
    kinds: dict[str, Kind] = field(default_factory=dict)  # of the judged columns that have values
    columns: tuple[str, ...] = ()  # of the samples; the last row of `values` holds the batch's time
    words: frozenset[str] = frozenset()  # the columns that are sampled as the hashes of their words
    sample: RowSample | None = None
    segments: dict[str, SegmentStats] = field(default_factory=dict)  # by segment column
    unseen: Counter[str] = field(default_factory=Counter)  # rows of groups that are new, by `by`
    checksums: Checksums | None = None
    hashes: HashSample = field(default_factory=HashSample)

    @classmethod
    def of(cls, config: Config, batch: Batch, first_row: int, rows: Ints | None = None) -> Self:
        """Of a prepared batch, or of some of its `rows`."""
        names, size = tuple(config.judged_columns), batch.rows if rows is None else len(rows)
        scopes = {
            name: _scope(batch, wheres)
            for name, wheres in config.needed_columns.items()
            if name in batch.values or name in batch.keys
        }

        def among(values: Any) -> Any:
            return values if rows is None or values is None else values[rows]

        def has_value(name: str) -> Mask | None:
            if name in batch.values:
                return among(batch.measure(name).present)
            words = batch.words_of(name)
            return words.text.is_not_null().to_numpy().take(among(words.codes))

        def read(sampled: Ints) -> Floats:
            sampled = sampled if rows is None else rows[sampled]
            values = np.full((len(names) + 1, len(sampled)), np.nan)
            for name, into in zip(names, values, strict=False):
                column = batch.measure(name)
                np.add(column.values.take(sampled), float(column.unit.origin), out=into)
                if words := column.words:
                    text = words.text.gather(words.codes[sampled])
                    into[:] = np.where(text.is_null().to_numpy(), np.nan, word_hashes(text))
                if (scope := scopes[name]) is not None:
                    into[~scope[sampled]] = np.nan
            if config.batches.time:
                values[-1] = wall_clock(config, batch, sampled)
            values[np.isinf(values)] = np.nan
            return values

        segments = {}
        for name in config.segments:
            level = batch.levels((name,))[0]
            if len(level.labels) > MAX_SEGMENTS:
                segments[name] = SegmentStats(too_many=True)
            elif size:
                labels, codes = level.labels.to_list(), among(level.codes)
                counts = level.counts if rows is None else counts_of(codes, len(labels))
                sample = RowSample.draw(_SAMPLED_IN_SEGMENT, first_row, counts, read, labels, codes)
                segments[name] = SegmentStats(_by_label(level, counts), Counter(), sample)
        present = {name: count(both(has_value(name), among(scope)), size) for name, scope in scopes.items()}
        return cls(
            rows=size,
            in_scope=Counter({name: count(among(scope), size) for name, scope in scopes.items()}),
            present=Counter(present),
            kinds={name: batch.measure(name).unit.kind for name in names if present[name]},
            columns=names,
            words=batch.words,
            sample=RowSample.draw(_SAMPLED_ROWS, first_row, np.array([size]), read),
            segments=segments,
        )

    @classmethod
    def of_removed(cls, config: Config, batch: Batch, removed: Ints) -> Self:
        """Counts the quarantined and dropped rows of each segment."""
        levels = {name: batch.levels((name,))[0] for name in config.segments} if len(removed) else {}
        return cls(
            segments={
                name: SegmentStats(removed=_by_label(level, np.bincount(level.codes.take(removed))))
                for name, level in levels.items()
                if len(level.labels) <= MAX_SEGMENTS
            }
        )

    def with_unseen(self, batch: Batch, known: Mapping[tuple[str, ...], pl.Series]) -> Self:
        """`known` has the baseline's group labels for each `by`, in their comparable form."""
        unseen = Counter[str]()
        for by, labels in known.items():
            level = batch.levels(by)[-1]
            is_known = comparable(level.labels).is_in(labels.implode()).to_numpy()
            unseen[", ".join(by)] = int(level.counts[~is_known].sum())
        return replace(self, unseen=unseen)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            rows=self.rows + other.rows,
            in_scope=self.in_scope + other.in_scope,
            present=self.present + other.present,
            kinds=other.kinds | self.kinds,
            columns=self.columns or other.columns,
            words=self.words | other.words,
            sample=_added(self.sample, other.sample),
            segments=add_by_key(self.segments, other.segments),
            unseen=self.unseen + other.unseen,
            checksums=_added(self.checksums, other.checksums),
            hashes=self.hashes + other.hashes if other.hashes.rows else self.hashes,
        )

    def sorted_values(self, sampled: Floats) -> dict[str, Floats]:
        """The sampled values of each column but timestamps, which move on by nature."""
        ordered, sizes = np.sort(sampled[:-1], axis=1), (sampled[:-1] == sampled[:-1]).sum(axis=1)
        return {
            name: values[:size]
            for name, values, size in zip(self.columns, ordered, sizes.tolist(), strict=True)
            if size >= _MIN_FOR_A_LEVEL and self.kinds[name] != "timestamp"
        }

    @cached_property
    def values_and_words(self) -> dict[str, Floats]:
        return self.sorted_values(self.sample.values) if self.sample else {}

    @cached_property
    def values(self) -> dict[str, Floats]:
        """Of the columns that have a level."""
        return self._without_words(self.values_and_words)

    def _without_words(self, columns: dict[str, Floats]) -> dict[str, Floats]:
        return {name: values for name, values in columns.items() if name not in self.words}

    @cached_property
    def segment_values(self) -> dict[str, dict[str, Floats]]:
        """By segment, then by column."""
        samples = filter(None, (each.sample for each in self.segments.values()))
        return {
            label: self._without_words(self.sorted_values(values))
            for each in samples
            for label, values in each.by_group().items()
        }

    @cached_property
    def times(self) -> Floats:
        """The sampled times, sorted, as seconds on the batch's own clock."""
        times = self.sample.values[-1] if self.sample else np.empty(0)
        return np.sort(times[~np.isnan(times)])

    @cached_property
    def fingerprint(self) -> str:
        """The same for the same rows in any order, format, library or chunks."""
        sums = self.checksums.by_column() if self.checksums else Counter()
        counts = [self.rows, *sorted((+self.present).items()), *sorted((+sums).items())]
        return hashlib.sha256(repr(counts).encode()).hexdigest()

    @cached_property
    def missing(self) -> dict[str, float]:
        return {name: 1 - self.present[name] / rows for name, rows in (+self.in_scope).items()}

    @cached_property
    def constant(self) -> dict[str, float]:
        return {name: most_common(values)[1] for name, values in self.values_and_words.items()}

    @cached_property
    def level(self) -> dict[str, list[float]]:
        return {name: quantiles(values, LEVEL_SHARES) for name, values in self.values.items()}

    @cached_property
    def metrics(self) -> Metrics:
        """By column: the share `missing`, the top value's share `constant`, and `level` at LEVEL_SHARES.

        `new_groups` is by `by`, `segment_rows` by segment, and `segment_level` their medians by column.
        """
        return {
            "rows": self.rows,
            "missing": self.missing,
            "constant": self.constant,
            "level": self.level,
            "new_groups": {by: rows / self.rows for by, rows in (+self.unseen).items()},
            "segment_rows": {
                label: n for each in self.segments.values() for label, n in sorted(each.rows.items())
            },
            "segment_level": {
                label: {name: median(values) for name, values in columns.items()}
                for label, columns in sorted(self.segment_values.items())
                if columns
            },
        }


def quantiles(ordered: Floats, shares: Sequence[float]) -> list[float]:
    return [float(ordered[round(share * (len(ordered) - 1))]) for share in shares]


def median(ordered: Floats) -> float:
    return float(ordered[round((len(ordered) - 1) / 2)])


def most_common(ordered: Floats) -> tuple[float, float]:
    """The value, and its share."""
    is_edge = np.ones(len(ordered) + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_edge[1:-1])
    edges = is_edge.nonzero()[0]
    counts = edges[1:] - edges[:-1]
    top = counts.argmax()
    return float(ordered[edges[top]]), int(counts[top]) / len(ordered)


def wall_clock(config: Config, batch: Batch, rows: Ints | None = None) -> Floats:
    """The times of rows in seconds, with the zone dropped, so that a day runs from local midnight."""
    name = str(config.batches.time)
    batch.measure_as(name, "timestamp", None, "the time of a batch needs")
    times = batch.keys[LOCAL_TIME] if rows is None else batch.keys[LOCAL_TIME].gather(rows)
    return (
        times.cast(pl.Datetime("us", getattr(times.dtype, "time_zone", None)))
        .dt.replace_time_zone(None)
        .to_physical()
        .cast(pl.Float64)
        .to_numpy()
        / 1e6
    )


def _scope(batch: Batch, wheres: set[str | None]) -> Mask | None:
    """The rows that meet any of the rules' conditions."""
    return None if None in wheres else reduce(np.logical_or, map(batch.scope, wheres))  # type: ignore[arg-type]


def _by_label(level: Level, counts: Ints) -> Counter[str]:
    found = np.flatnonzero(counts)
    return Counter(dict(zip(level.labels.gather(found), counts[found].tolist(), strict=True)))


def _added(first: _Addable | None, second: _Addable | None) -> _Addable | None:
    return first + second if first and second else first or second
