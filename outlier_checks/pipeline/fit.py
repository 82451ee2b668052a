"""Fits a baseline: reads a history, leaves out what is known to be bad, and learns from the rest."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Mask
from outlier_checks.common.errors import ConfigError, DataError
from outlier_checks.common.rounding import counted
from outlier_checks.config.batches import parse_period
from outlier_checks.config.config import Config
from outlier_checks.engine.baseline.merge import with_groups
from outlier_checks.engine.baseline.state import BaselineState
from outlier_checks.engine.batch_checks.feed import columns_to_hash, cut_history, feed_of
from outlier_checks.engine.batch_checks.incidents import Past
from outlier_checks.engine.batch_checks.periods import DateLike, parse_date, period_of
from outlier_checks.engine.batch_checks.samples import HashSample
from outlier_checks.engine.engine import Engine
from outlier_checks.engine.prepare.batch import Batch
from outlier_checks.expressions.parse import parse_expression
from outlier_checks.io.open_data import source_of
from outlier_checks.io.source import Source
from outlier_checks.pipeline.decisions import reviewed_chunks
from outlier_checks.pipeline.run import Progress, no_progress, past_of
from outlier_checks.store.baseline_file import Baseline

_MOST_NAMED = 5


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
    if (since or last) and not config.batches.time:
        raise ConfigError("since and last need the column that dates a batch. Add batches: {time: COLUMN}.")
    if since and last:
        raise ConfigError("Give since or last, not both.")
    if only:
        _check_only(config, only, previous)
        config = config.with_rules(config.rules.values(), conditions=(only,))
    return fit_source(config, source_of(data, config.rule_inputs, config), since, last, previous, progress)


def fit_source(
    config: Config,
    source: Source,
    since: DateLike | None = None,
    last: str | None = None,
    previous: BaselineState | None = None,
    progress: Progress = no_progress,
) -> Fitted:
    engine, hashed = Engine(config).for_columns(source.names()), columns_to_hash(config, source.names())
    batch, hashes = _read(engine, source, hashed, progress)
    notes = [*source.notes, *_unreadable_cells(batch)]
    if config.batches.time:
        keep = _usable_periods(config, batch, past_of(config), since, last, notes)
        batch, hashes = batch.filter(keep), hashes.filter(keep)
    state = replace(engine.fit(batch), batches=feed_of(config, batch, hashed, hashes))
    for only in config.conditions:
        assert previous
        state = _only_matching(config, batch, batch.selections[only].to_numpy(), previous, state, notes)
    return Fitted(Baseline.of(state), batch.rows, notes)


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


def _read(engine: Engine, source: Source, hashed: list[str], progress: Progress) -> tuple[Batch, HashSample]:
    hashes = HashSample()

    def inputs() -> Iterator[pl.DataFrame]:
        nonlocal hashes
        for table in reviewed_chunks(engine, source):
            hashes += HashSample.draw(table.select(hashed), hashes.rows)
            yield table.select(engine.config.rule_inputs)
            progress("reading", source.progress())

    return engine.prepare_chunks(inputs(), source.parser), hashes


def _unreadable_cells(batch: Batch) -> Iterator[str]:
    for name, cells in batch.unreadable.items():
        if len(cells := cells.drop_nulls()):
            yield f"Left out {counted(len(cells), 'unreadable cell')} of {name!r}, such as {cells[0]!r:.60}."


def _usable_periods(
    config: Config, batch: Batch, past: Past, since: DateLike | None, last: str | None, notes: list[str]
) -> Mask:
    """The rows of the chosen period, but for batches that failed and segments that were held."""
    names, codes = cut_history(config, batch, 0, batch.rows)
    first = _first_period(config, names, since, last)
    failed = [name for name in names if name >= first and name in past.failed_periods]
    # The last entry is for the rows that have no time.
    keep = np.array([*(name >= first and name not in failed for name in names), not first])[codes]
    if failed:
        listed = ", ".join(failed[:_MOST_NAMED]) + ", ..." * (len(failed) > _MOST_NAMED)
        notes.append(
            f"Left out {counted(len(failed), 'period')} whose run failed and was not accepted: {listed}."
        )
    accepted, before = {each["run_id"] for each in past.acceptances}, np.count_nonzero(keep)
    for run in (
        run for run in past.runs if run["run_id"] not in accepted and run["batch"]["period"] in names
    ):
        held = [each["segment"] for each in run["incidents"] if each["action"] == "quarantine"]
        for level in (batch.levels((name,))[0] for name in config.segments if held):
            keep &= ~(
                level.labels.is_in(held).to_numpy()[level.codes]
                & (codes == names.index(run["batch"]["period"]))
            )
    if rows := int(before - np.count_nonzero(keep)):
        notes.append(f"Left out {counted(rows, 'row')} of segments that were held.")
    notes += past.notes
    if batch.rows and not keep.any():
        span = f"Its batches run from {names[0]} to {names[-1]}." if names else "No row has a time."
        raise DataError(f"No row of the history is left to fit on. {span} Choose another period.")
    return keep


def _first_period(config: Config, names: list[str], since: DateLike | None, last: str | None) -> str:
    """`last` counts back from the end of the history's newest batch."""
    every = config.batches.every
    if since:
        return period_of(parse_date(since, "since"), every)
    if not last or not names:
        return ""
    try:
        length = parse_period(last)
    except ValueError:
        raise ConfigError(f"last is {last!r}. Write a length of time such as 180d, 26w or 6mo.") from None
    end = pl.Series([parse_date(names[-1], "period")]).dt.offset_by(every)
    return period_of(end.dt.offset_by(f"-{length}")[0], every)


def _only_matching(
    config: Config, batch: Batch, matches: Mask, old: BaselineState, new: BaselineState, notes: list[str]
) -> BaselineState:
    def wholly_matching(by: tuple[str, ...]) -> set[str]:
        return {
            label
            for level in batch.levels(by)
            for label in level.labels.filter(
                np.bincount(level.codes, matches, len(level.labels)) == level.counts
            )
        }

    matching = {name: wholly_matching(config.rules[name].by) for name in new.fits}
    groups = {name: labels & set(new.fits[name].group_labels()) for name, labels in matching.items()}
    if not (refitted := set().union(*groups.values())):
        raise DataError(
            "only matches no whole group with enough rows to fit. Write a condition on the rules' by "
            "columns, and give at least min_rows rows of each group."
        )
    notes.append(f"Refitted {counted(len(refitted), 'group')}, and kept the rest of the baseline.")
    if small := sorted(set().union(*matching.values()) - refitted):
        notes.append(f"Kept as they were, with too few rows to refit: {', '.join(small[:_MOST_NAMED])}.")
    segments = set().union(*(wholly_matching((name,)) for name in config.segments))
    return with_groups(old, new, groups, segments)
