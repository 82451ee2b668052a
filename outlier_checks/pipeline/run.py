"""One run: rules, a source, a baseline and decisions -> judged pieces and their tally."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from os import PathLike
from typing import Any

import polars as pl

from outlier_checks.config.config import Config
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.engine import Engine, decide
from outlier_checks.engine.explain.flags import RuleResult
from outlier_checks.engine.outcomes import RowOutcomes
from outlier_checks.engine.prepare.batch import Batch
from outlier_checks.engine.run_stats import RunStats
from outlier_checks.io import Source, open_source
from outlier_checks.io.frames import as_frame
from outlier_checks.io.frames.source import FrameSource
from outlier_checks.pipeline.decisions import decisions_for

Progress = Callable[[str, float], None]
"""Told the stage, and how much of it is done."""


def no_progress(stage: str, done: float) -> None:
    pass


def source_of(data: Any, wanted: list[str], config: Config) -> Source:
    paths = data if isinstance(data, list | tuple) else [data]
    if paths and all(isinstance(path, str | PathLike) for path in paths):
        return open_source(paths, wanted, config.read)
    return FrameSource(as_frame(data), wanted, config.read)


def read_batch(engine: Engine, source: Source, progress: Progress = no_progress) -> Batch:
    """The rules' columns of the whole source, and no others."""

    def pieces() -> Iterator[pl.DataFrame]:
        for columns in source.columns():
            yield columns
            progress("reading", source.progress())

    return engine.prepare_pieces(pieces(), source.parser)


class Run:
    def __init__(self, engine: Engine, source: Source, progress: Progress = no_progress) -> None:
        self.engine, self.config, self.source, self.progress = engine, engine.config, source, progress
        self.stats = RunStats(engine.config, engine.baseline, reading_notes=source.notes)

    def pieces(self) -> Iterator[ChunkResult]:
        """Once only. The tally is complete when they are exhausted."""
        decisions = decisions_for(self.config, self.source)
        for piece in self._streamed() if self.engine.judges_rows_alone else self._judged_whole():
            if decisions:
                piece = replace(piece, outcomes=decisions.apply(piece))
            self.stats.add_verdict(piece.outcomes)
            yield piece
            self.progress("checking", self.source.progress())

    def _judge(self, batch: Batch) -> tuple[dict[str, RuleResult], RowOutcomes]:
        rule_results = self.engine.judge(batch)
        self.stats.add_judgements(rule_results)
        return rule_results, decide(batch, rule_results)

    def _streamed(self) -> Iterator[ChunkResult]:
        first_row = 0
        for table in self.source.chunks(to_judge=True):
            batch = self.engine.prepare(
                table.select(self.config.run_inputs), self.source.parser, first_row > 0
            )
            rule_results, outcomes = self._judge(batch)
            yield ChunkResult(first_row, table, outcomes, batch, rule_results, 0)
            first_row += len(table)

    def _judged_whole(self) -> Iterator[ChunkResult]:
        """One pass for the rules' columns, and another to split the table."""
        batch = read_batch(self.engine, self.source, self.progress)
        rule_results, outcomes = self._judge(batch)
        first_row = 0
        for table in self.source.chunks():
            yield ChunkResult(
                first_row, table, outcomes.slice(first_row, len(table)), batch, rule_results, first_row
            )
            first_row += len(table)
