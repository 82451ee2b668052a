"""The run loop: (rules, data, baseline, earlier batches, decisions) -> checked chunks and a verdict.

`check_chunks` evaluates rows and `gated` gives the verdict. `Run` joins them for a source in this process;
Spark calls `check_chunks` in each partition and `gated` on the driver.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import TypeVar

import polars as pl

from outlier_checks.common.errors import ConfigError
from outlier_checks.common.locations import Location
from outlier_checks.common.table_protocol import Table
from outlier_checks.config.config import Config
from outlier_checks.engine.baseline.state import BaselineState
from outlier_checks.engine.batch_checks.affected_rows import affects_rows, apply_incidents
from outlier_checks.engine.batch_checks.incidents import Past
from outlier_checks.engine.batch_checks.periods import DateLike, parse_date
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.engine import Engine
from outlier_checks.engine.gate import Verdict, verdict_of
from outlier_checks.engine.outcomes import RowOutcomes
from outlier_checks.engine.prepare.batch import Batch
from outlier_checks.engine.run_stats import RunStats
from outlier_checks.io import Source
from outlier_checks.parsing.parser import TextParser, retry_on_format_change
from outlier_checks.pipeline.decisions import acceptances, decisions_for, last_record
from outlier_checks.pipeline.spool import CELLS_IN_MEMORY, read_prepared
from outlier_checks.pipeline.spooled_fit import fit_spooled
from outlier_checks.store.baseline_file import Baseline
from outlier_checks.store.history import read_past

_Output = TypeVar("_Output")

BaselineLike = BaselineState | str | PathLike[str] | None
Progress = Callable[[str, float], None]
"""Told the stage, and how much of it is done."""
Adjustment = Callable[[ChunkResult], RowOutcomes]
"""Changes the outcomes that the rules gave, as reviewers' decisions do."""


def no_progress(stage: str, done: float) -> None:
    pass


def baseline_for(config: Config, given: BaselineLike) -> BaselineState | None:
    """The given baseline, or else the one that the rules declare, or else none."""
    baseline = config.baseline if given is None else given
    if isinstance(baseline, str | PathLike):
        return Baseline.load(baseline)
    if not isinstance(baseline, BaselineState | None):
        raise ConfigError(
            f"A baseline is a path or comes from checks.fit(history), not a {type(baseline).__name__}."
        )
    return baseline


def read_batch(engine: Engine, source: Source, progress: Progress = no_progress) -> Batch:
    """The rules' columns of the whole source, and no others."""
    return retry_on_format_change(
        lambda: engine.prepare_chunks(_rule_columns(engine, source, progress), source.parser)
    )


def _rule_columns(engine: Engine, source: Source, progress: Progress) -> Iterator[pl.DataFrame]:
    # The source was opened before a rule could choose its inputs, so it would not read those.
    has_chosen = any(rule.chosen_inputs for rule in engine.config.rules.values())
    whole_rows = (table.select(engine.config.rule_inputs) for table in source.chunks())
    for columns in whole_rows if has_chosen else source.columns():
        yield columns
        progress("reading", source.progress())


def check_chunks(
    engine: Engine,
    tables: Iterable[Table],
    parser: TextParser,
    adjustments: Sequence[Adjustment] = (),
    *,
    whole: Batch | None = None,
    first_row: int = 0,
) -> Iterator[ChunkResult]:
    """Evaluate consecutive tables. Unless `engine.can_stream`, give one, or all their rows as `whole`."""
    if whole:
        results = engine.evaluate(whole)
        outcomes = RowOutcomes.of(whole, results)
    for index, table in enumerate(tables):
        if whole:
            own = outcomes.slice(first_row, len(table))
            chunk = ChunkResult(first_row, table, own, whole, results, first_row, starts_batch=not index)
        else:
            batch = engine.prepare(table.select(engine.config.run_inputs), parser, is_part=first_row > 0)
            results = engine.evaluate(batch)
            chunk = ChunkResult(first_row, table, RowOutcomes.of(batch, results), batch, results)
        for adjust in adjustments:
            chunk = replace(chunk, outcomes=adjust(chunk))
        yield chunk
        first_row += len(table)


def gated(
    engine: Engine,
    one_pass: Callable[[Sequence[Adjustment]], tuple[RunStats, _Output]],
    reading_notes: Sequence[str] = (),
    *,
    as_of: DateLike | None = None,
    past: Past | None = None,
) -> tuple[Verdict, _Output]:
    """The verdict on a batch. `one_pass` takes all its rows through `check_chunks` with these adjustments.

    It is called a second time if an incident changes the outcomes of rows, and only its last output counts.
    `past` is by default what the rules' history and ledger hold.
    """
    config = engine.config
    if as_of and not config.batches.time:
        raise ConfigError(
            "as-of needs the column that dates a batch. Add batches: {time: COLUMN} to the rules."
        )
    moment, past = parse_date(as_of, "as-of") if as_of else None, past or past_of(config)
    record = last_record(config)
    stats, output = one_pass(())
    verdict = verdict_of(config, engine.baseline, stats, past, moment, reading_notes)
    if incidents := list(filter(affects_rows, verdict.incidents)):
        stats, output = one_pass([partial(apply_incidents, config, incidents)])
        verdict = replace(verdict, stats=stats)
    return replace(verdict, last_record=record), output


def past_of(config: Config, own_folder: Location | None = None) -> Past:
    return read_past(config, acceptances(config), own_folder)


class Run:
    """One batch from one source. `as_of` and `past` are those of `gated`.

    With no baseline, fences are fitted on disk if the rules' columns have over `cells_in_memory` cells.
    """

    def __init__(
        self,
        engine: Engine,
        source: Source,
        progress: Progress = no_progress,
        *,
        as_of: DateLike | None = None,
        past: Past | None = None,
        cells_in_memory: int = CELLS_IN_MEMORY,
    ) -> None:
        self.engine, self.source, self._progress = engine.for_columns(source.names()), source, progress
        self._as_of, self._past, self._cells_in_memory = as_of, past, cells_in_memory

    def execute(self, consume: Callable[[Iterator[ChunkResult]], _Output]) -> tuple[Verdict, _Output]:
        """`consume` must take every chunk, and must start afresh if it is called again."""
        source, (engine, whole) = self.source, retry_on_format_change(self._first_pass)

        def one_pass(adjustments: Sequence[Adjustment]) -> tuple[RunStats, _Output]:
            stats = RunStats()
            if decisions := decisions_for(engine.config, source):
                adjustments = [*adjustments, decisions.apply]

            def counted() -> Iterator[ChunkResult]:
                nonlocal stats
                tables = source.chunks(to_judge=whole is None)
                for chunk in check_chunks(engine, tables, source.parser, adjustments, whole=whole):
                    stats += RunStats.of(chunk, engine)
                    yield chunk
                    self._progress("checking", source.progress())

            output = consume(counted())
            return stats, output

        return retry_on_format_change(
            lambda: gated(engine, one_pass, source.notes, as_of=self._as_of, past=self._past)
        )

    def _first_pass(self) -> tuple[Engine, Batch | None]:
        """An engine that can check one chunk at a time, or else all the rows for it to check together."""
        engine, source = self.engine, self.source
        if engine.can_stream:
            return engine, None
        if any(rule.needs_neighbours for rule in engine.config.rules.values()):
            return engine, read_batch(engine, source, self._progress)
        batch = read_prepared(
            engine, source, _rule_columns(engine, source, self._progress), self._cells_in_memory
        )
        if isinstance(batch, Batch):
            return engine, batch
        return Engine(engine.config, batch_fits=fit_spooled(engine, batch)), None
