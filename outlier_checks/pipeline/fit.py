"""Fits a baseline: reads a history, leaves out what is known to be bad, and learns from the rest.

Spark reads and fits in its own way, and shares `config_for_fit`, `RowFilter` and `finished_baseline`.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints, Mask
from outlier_checks.common.errors import ConfigError, DataError
from outlier_checks.common.rounding import counted
from outlier_checks.config.batches import parse_period
from outlier_checks.config.config import Config
from outlier_checks.engine.baseline.merge import with_groups
from outlier_checks.engine.baseline.state import BaselineState
from outlier_checks.engine.batch_checks.feed import HistoryStats, columns_to_hash, learn_feed, periods_of
from outlier_checks.engine.batch_checks.forecast import MIN_BATCHES
from outlier_checks.engine.batch_checks.incidents import Past
from outlier_checks.engine.batch_checks.periods import DateLike, parse_date, period_of
from outlier_checks.engine.batch_checks.samples import HashSample
from outlier_checks.engine.engine import Engine
from outlier_checks.engine.prepare.batch import Batch
from outlier_checks.expressions.parse import parse_expression
from outlier_checks.io.open_data import open_data
from outlier_checks.io.source import Source
from outlier_checks.parsing.parser import retry_on_format_change
from outlier_checks.pipeline.decisions import reviewed_chunks
from outlier_checks.pipeline.run import Progress, no_progress, past_of
from outlier_checks.pipeline.spool import CELLS_IN_MEMORY, SpooledBatch, read_prepared
from outlier_checks.pipeline.spooled_fit import fit_spooled
from outlier_checks.store.baseline_file import Baseline

_MAX_NAMED = 5


class Fitted(NamedTuple):
    baseline: Baseline
    rows: int
    notes: list[str]


def fit_baseline(
    config: Config,
    data: Any,
    *,
    since: DateLike | None = None,
    last: str | None = None,
    only: str | None = None,
    previous: BaselineState | None = None,
    progress: Progress = no_progress,
) -> Fitted:
    """With `only`, the groups that meet that condition are refitted, and the rest come from `previous`."""
    config = config_for_fit(config, since, last, only, previous)
    return fit_source(config, open_data(data, config.rule_inputs, config), since, last, previous, progress)


def config_for_fit(
    config: Config, since: DateLike | None, last: str | None, only: str | None, previous: BaselineState | None
) -> Config:
    """Checks a fit's arguments, and returns the rules with `only` as their condition."""
    if (since or last) and not config.batches.time:
        raise ConfigError("since and last need the column that dates a batch. Add batches: {time: COLUMN}.")
    if since and last:
        raise ConfigError("Give since or last, not both.")
    if only:
        _check_only(config, only, previous)
        config = config.with_rules(config.rules.values(), conditions=(only,))
    return config


def fit_source(
    config: Config,
    source: Source,
    since: DateLike | None = None,
    last: str | None = None,
    previous: BaselineState | None = None,
    progress: Progress = no_progress,
    cells_in_memory: int = CELLS_IN_MEMORY,
) -> Fitted:
    """Fences are fitted on disk if the rules' columns have over `cells_in_memory` cells."""
    engine, hashed = Engine(config).for_columns(source.names()), columns_to_hash(config, source.names())
    batch, hashes = retry_on_format_change(lambda: _read(engine, source, hashed, progress, cells_in_memory))
    notes = [*source.notes, *_unreadable_cells(_parts(batch))]
    counts = Counter[tuple[str, bool]]()
    if config.batches.time:
        rows = RowFilter.of(config, past := past_of(config))
        counts = sum(map(rows.count, _parts(batch)), counts)
        if chosen := rows.choose(counts, past, since, last, notes):
            keep = np.concatenate([chosen.keep(part) for part in _parts(batch)])
            batch, hashes = batch.filter(keep), hashes.filter(keep)
    if isinstance(batch, Batch):
        state = engine.fit(batch)
    else:
        state = engine.baseline_from(fit_spooled(engine, batch), batch.zones, source.parser.units())
    history = _history_stats(engine.config, batch, hashes, counts)
    return Fitted(finished_baseline(config, state, history, hashed, previous, notes), batch.rows, notes)


def _parts(batch: Batch | SpooledBatch) -> Iterator[Batch]:
    return iter([batch]) if isinstance(batch, Batch) else batch.parts()


def _history_stats(
    config: Config, batch: Batch | SpooledBatch, hashes: HashSample, counts: Counter[tuple[str, bool]]
) -> HistoryStats:
    """`counts` are those of `RowFilter.count`, and tell when a period is complete."""
    history = HistoryStats()
    for part in _parts(batch):
        first, earlier = history.whole.rows, {period: each.rows for period, each in history.batches.items()}
        own = slice(*np.searchsorted(hashes.numbers, [first, first + part.rows]))
        own_hashes = HashSample(part.rows, hashes.numbers[own] - first, hashes.hashes[own])
        history += HistoryStats.of(config, part, own_hashes, first, batch.rows, earlier)
        history = history.finishing(
            [period for period, each in history.batches.items() if each.rows == counts[period, False]]
        )
    return history


def finished_baseline(
    config: Config,
    state: BaselineState,
    history: HistoryStats,
    hashed: Sequence[str],
    previous: BaselineState | None,
    notes: list[str],
) -> Baseline:
    """Adds what the batches look like to the rules' fits and, under `only`, the groups that are kept."""
    state = replace(state, batches=learn_feed(config, history, hashed))
    if config.conditions:
        assert previous
        state = _only_matching(config, history, previous, state, notes)
    elif config.batches.time and len(history.periods) < MIN_BATCHES:
        notes.append(
            f"The history has {counted(len(history.periods), 'period')}. The size of a batch is checked only "
            f"once there are {MIN_BATCHES}, here or as runs in the history folder."
        )
    return Baseline.of(state)


def _check_only(config: Config, only: str, previous: BaselineState | None) -> None:
    try:
        parse_expression(only)
    except ValueError as error:
        raise ConfigError(f"only: {error}") from None
    if previous is None:
        raise ConfigError(
            "only keeps the other groups of an existing baseline, but there is none. Fit all first."
        )
    Engine(config, previous)  # raises unless it was fitted for these rules


def _read(
    engine: Engine, source: Source, hashed: list[str], progress: Progress, cells_in_memory: int
) -> tuple[Batch | SpooledBatch, HashSample]:
    hashes = HashSample()

    def inputs() -> Iterator[pl.DataFrame]:
        nonlocal hashes
        for table in reviewed_chunks(engine, source):
            hashes += HashSample.draw(table.select(hashed), hashes.rows)
            yield table.select(engine.config.rule_inputs)
            progress("reading", source.progress())

    return read_prepared(engine, source, inputs(), cells_in_memory), hashes


def _unreadable_cells(parts: Iterator[Batch]) -> Iterator[str]:
    counts, examples = Counter[str](), dict[str, str]()
    for name, cells in (each for part in parts for each in part.unreadable.items()):
        if cells.count():
            counts[name] += cells.count()
            examples.setdefault(name, cells.drop_nulls()[0])
    for name, count in counts.items():
        yield f"Left out {counted(count, 'unreadable cell')} of {name!r}, such as {examples[name]!r:.60}."


@dataclass(frozen=True)
class RowFilter:
    """The rows of a dated history to fit on: the chosen periods, without failed batches and held segments."""

    config: Config
    held: dict[str, list[str]]  # segments, by period
    periods: frozenset[str] = frozenset()  # to keep; "" stands for the rows that have no time

    @classmethod
    def of(cls, config: Config, past: Past) -> Self:
        accepted = {each["run_id"] for each in past.acceptances}
        held = {
            run["batch"]["period"]: [
                each["segment"] for each in run["incidents"] if each["action"] == "quarantine"
            ]
            for run in past.runs
            if run["run_id"] not in accepted
        }
        return cls(config, held)

    def count(self, batch: Batch) -> Counter[tuple[str, bool]]:
        """The rows by period, and by whether their segment was held."""
        names, codes, is_held = self._classify(batch)
        counts = np.bincount(2 * codes + is_held).tolist()
        return Counter({(names[at // 2], bool(at % 2)): rows for at, rows in enumerate(counts) if rows})

    def choose(
        self,
        counts: Counter[tuple[str, bool]],
        past: Past,
        since: DateLike | None,
        last: str | None,
        notes: list[str],
    ) -> Self | None:
        """The filter for a history with these `counts`, or None if all its rows are to be kept."""
        names = sorted({name for name, _ in counts} - {""})
        first = _first_period(self.config, {name: counts[name, False] for name in names}, since, last)
        if failed := [name for name in names if name >= first and name in past.failed_periods]:
            listed = ", ".join(failed[:_MAX_NAMED]) + (", ..." if len(failed) > _MAX_NAMED else "")
            notes.append(
                f"Left out {counted(len(failed), 'period')} whose run failed and was not accepted: {listed}."
            )
        periods = frozenset(name for name in ["", *names] if name >= first and name not in failed)
        if rows := sum(counts[name, True] for name in periods):
            notes.append(f"Left out {counted(rows, 'row')} of segments that were held.")
        notes += past.notes
        if (kept := sum(counts[name, False] for name in periods)) == counts.total():
            return None
        if not kept:
            span = f"Its batches run from {names[0]} to {names[-1]}." if names else "No row has a time."
            raise DataError(f"No row of the history is left to fit on. {span} Choose another period.")
        return replace(self, periods=periods)

    def keep(self, batch: Batch) -> Mask:
        names, codes, is_held = self._classify(batch)
        return np.array([name in self.periods for name in names])[codes] & ~is_held

    def _classify(self, batch: Batch) -> tuple[list[str], Ints, Mask]:
        """The periods, each row's position among them, and whether its segment was held then."""
        names, codes = periods_of(self.config, batch)
        is_held = np.zeros(batch.rows, bool)
        for at, period in enumerate(names):
            for level in (batch.levels((name,))[0] for name in self.config.segments if self.held.get(period)):
                is_held |= level.labels.is_in(self.held[period]).to_numpy()[level.codes] & (codes == at)
        return ["", *names], codes + 1, is_held


def _first_period(config: Config, rows: dict[str, int], since: DateLike | None, last: str | None) -> str:
    """`rows` are by period, in order. `last` counts back from the end of the newest batch."""
    every = config.batches.every
    if since:
        return period_of(parse_date(since, "since"), every)
    if not last or not rows:
        return ""
    try:
        length = parse_period(last)
    except ValueError:
        raise ConfigError(f"last is {last!r}. Write a length of time such as 180d, 26w or 6mo.") from None
    for newest in reversed(rows):
        end = pl.Series([parse_date(newest, "period")]).dt.offset_by(every)
        first = period_of(end.dt.offset_by(f"-{length}")[0], every)
        within = [count for period, count in rows.items() if first <= period <= newest]
        # A few rows with a mistyped date, far after the others, are not the newest batch.
        if len(within) > 1 or 4 * sum(within) >= np.median(list(rows.values())):
            break
    return first


def _only_matching(
    config: Config, history: HistoryStats, old: BaselineState, new: BaselineState, notes: list[str]
) -> BaselineState:
    matching = {name: history.wholly_matching(config.rules[name].by) for name in new.fits}
    groups = {name: labels & set(new.fits[name].group_labels()) for name, labels in matching.items()}
    if not (refitted := set().union(*groups.values())):
        raise DataError(
            "only matches no whole group with enough rows to fit. Write a condition on the rules' by "
            "columns, and give at least min_rows rows of each group."
        )
    notes.append(f"Refitted {counted(len(refitted), 'group')}, and kept the rest of the baseline.")
    if small := sorted(set().union(*(matching[name] for name in groups if groups[name])) - refitted):
        notes.append(f"Kept as they were, with too few rows to refit: {'; '.join(small[:_MAX_NAMED])}.")
    segments = set().union(*(history.wholly_matching((name,)) for name in config.segments))
    is_whole_feed = any(each["matching"].sum() < each["rows"].sum() for each in history.groups.values())
    return with_groups(old, new, groups, segments, is_whole_feed)
