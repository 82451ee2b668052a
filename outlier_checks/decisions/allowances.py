"""Allowances: standing decisions that let a rule's findings pass on the rows that meet a condition."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import date
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Mask
from outlier_checks.common.errors import DataError
from outlier_checks.config.config import Config
from outlier_checks.config.rule import Rule
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.engine import Engine
from outlier_checks.methods.fences.textbook import Range
from outlier_checks.parsing.parser import TextParser


@dataclass(frozen=True)
class Allowance:
    id: int
    rule: str
    where: str
    min: float | str | None  # as the limits of a `range` rule are written
    max: float | str | None
    until: date | None  # the last day that it covers
    by: str
    note: str | None
    time: str

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> Self:
        """From its record in the ledger."""
        values = {each.name: record[each.name] for each in fields(cls)}
        values["until"] = record["until"] and date.fromisoformat(record["until"])
        return cls(**values)

    @cached_property
    def limits(self) -> Range | None:
        given = {name: limit for name in ("min", "max") if (limit := getattr(self, name)) is not None}
        return Range.model_validate(given) if given else None

    def __str__(self) -> str:
        settings = {"min": self.min, "max": self.max, "until": self.until}
        limits = "".join(f", {name} {value}" for name, value in settings.items() if value is not None)
        note = f": {self.note}" if self.note else ""
        signature = f"by {self.by} on {self.time[:10]}{note}"
        return f"{self.id}: rule {self.rule!r} where {self.where}{limits} ({signature})"

    def settles(self, chunk: ChunkResult, config: Config, parser: TextParser) -> Mask:
        """Which of the chunk's findings it covers. Raises DataError if the data does not suit it."""
        findings = chunk.outcomes.findings
        rows = findings["row"].to_numpy()
        covered = np.zeros(len(rows), bool)
        for column in findings.filter(rule=self.rule)["column"].unique():
            here = ((findings["rule"] == self.rule) & (findings["column"] == column)).fill_null(False)
            if len(at := np.flatnonzero(here.to_numpy())):
                covered[at] = self._is_within_limits(chunk, column)[rows[at] + chunk.offset]
        if self.until:
            covered &= self._is_in_time(chunk, config.batches.time)
        return covered & self._meets_condition(chunk, config, parser)[rows] if covered.any() else covered

    def _is_within_limits(self, chunk: ChunkResult, column: str) -> Mask:
        if column not in chunk.batch.values:
            if self.limits:
                raise DataError(f"Column {column!r} holds words, which min and max cannot limit.")
            return np.ones(chunk.batch.rows, bool)
        measure = chunk.batch.measure(column)
        is_within = np.ones(len(measure.values), bool)
        is_within[measure.invalid] = False  # unreadable text and infinity are never allowed
        if limits := self.limits:
            measure = chunk.batch.measure_as(column, limits.kind, None, "the allowance's limits are")
            if limits.min is not None:
                is_within &= measure.values >= measure.unit.encode_limit(limits.min)
            if limits.max is not None:
                is_within &= measure.values <= measure.unit.encode_limit(limits.max)
        return is_within

    def _is_in_time(self, chunk: ChunkResult, time: str | None) -> Mask | bool:
        """By the row's own date where the rules have one, so that a rerun gives the same answer."""
        assert self.until
        if not time or chunk.batch.values[time].dtype != pl.Datetime:
            return date.today() <= self.until
        times = chunk.batch.values[time].gather(chunk.outcomes.findings["row"] + chunk.offset)
        return (times.dt.date().fill_null(date.today()) <= self.until).to_numpy()

    def _meets_condition(self, chunk: ChunkResult, config: Config, parser: TextParser) -> Mask:
        """The condition is evaluated as the `where` of a rule that judges no column."""
        only_where = Rule(name=self.rule, method=Range(min=0), where=self.where)
        engine = Engine(config.with_rules([only_where]))
        columns = chunk.table.select(engine.config.rule_inputs)
        batch = engine.prepare(columns, parser, is_part=chunk.first_row > 0)
        return batch.selections[self.where].to_numpy()
