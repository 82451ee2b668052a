"""One run: rules, a source, a baseline and decisions -> judged pieces and their tally."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from os import PathLike
from typing import Any

import polars as pl

from outlier_checks.config.config import Config
from outlier_checks.engine.batch import Batch
from outlier_checks.engine.core import Engine, decide
from outlier_checks.engine.flags import Judgement
from outlier_checks.engine.tally import Tally
from outlier_checks.engine.verdict import Verdict
from outlier_checks.files import Source, open_source
from outlier_checks.frames import as_frame
from outlier_checks.frames.source import FrameSource
from outlier_checks.review.decisions import decisions_for
from outlier_checks.run.piece import Piece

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

    return engine.prepare_pieces(pieces(), source.notation)


class Run:
    def __init__(self, engine: Engine, source: Source, progress: Progress = no_progress) -> None:
        self.engine, self.config, self.source, self.progress = engine, engine.config, source, progress
        self.tally = Tally(engine.config, engine.baseline, reading_notes=source.notes)

    def pieces(self) -> Iterator[Piece]:
        """Once only. The tally is complete when they are exhausted."""
        decisions = decisions_for(self.config, self.source)
        for piece in self._streamed() if self.engine.judges_rows_alone else self._judged_whole():
            if decisions:
                piece = replace(piece, verdict=decisions.apply(piece))
            self.tally.add_verdict(piece.verdict)
            yield piece
            self.progress("checking", self.source.progress())

    def _judge(self, batch: Batch) -> tuple[dict[str, Judgement], Verdict]:
        judgements = self.engine.judge(batch)
        self.tally.add_judgements(judgements)
        return judgements, decide(batch, judgements)

    def _streamed(self) -> Iterator[Piece]:
        first_row = 0
        for table in self.source.chunks(to_judge=True):
            batch = self.engine.prepare(
                table.select(self.config.run_inputs), self.source.notation, first_row > 0
            )
            judgements, verdict = self._judge(batch)
            yield Piece(first_row, table, verdict, batch, judgements, 0)
            first_row += len(table)

    def _judged_whole(self) -> Iterator[Piece]:
        """One pass for the rules' columns, and another to split the table."""
        batch = read_batch(self.engine, self.source, self.progress)
        judgements, verdict = self._judge(batch)
        first_row = 0
        for table in self.source.chunks():
            yield Piece(first_row, table, verdict.slice(first_row, len(table)), batch, judgements, first_row)
            first_row += len(table)
