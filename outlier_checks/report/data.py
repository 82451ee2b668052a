"""Everything that the report shows beyond the summary, gathered chunk by chunk in bounded memory."""

from collections import Counter
from functools import cache
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints
from outlier_checks.common.errors import DataError
from outlier_checks.config.config import Config
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.prepare.columns import is_text
from outlier_checks.engine.prepare.units import Unit, standard
from outlier_checks.parsing.parser import TextParser
from outlier_checks.report.flagged_rows import FlaggedRows
from outlier_checks.report.rule_sample import RuleSample, row_hashes

_SAMPLED_CELLS, _MIN_SAMPLED, _MAX_SAMPLED = 400_000, 500, 12_000
_PROBED_ROWS, _MAX_PROBED_COLUMNS = 200, 8
_MAX_BINS = 64
_COUNTS = {"rule": pl.String, "column": pl.String, "bin": pl.Int64, "rows": pl.Int64}


class TimeColumn(NamedTuple):
    name: str
    unit: Unit


class ReportData:
    """Samples and counts for the report. Those of partitions can be pickled, and merged in any order."""

    def __init__(self, config: Config) -> None:
        columns = sum(len(rule.columns) for rule in config.rules.values())
        size = min(max(_SAMPLED_CELLS // columns, _MIN_SAMPLED), _MAX_SAMPLED)
        self.config = config
        self.rules = {name: RuleSample(rule, size) for name, rule in config.rules.items()}
        self.flagged_rows = FlaggedRows(config)
        self.flag_counts = FlagCounts()
        self.causes: Counter[tuple[str, str]] = Counter()  # findings, by rule and likely cause
        self.time_column: TimeColumn | None = None

    def add(self, chunk: ChunkResult) -> None:
        """Chunks come in the order of their rows."""
        if not (rows := chunk.outcomes.rows):
            return
        if not self.flag_counts.end:
            self.time_column = self._find_time_column(chunk)
        findings = chunk.outcomes.findings.select("row", "rule", "column", "severity", "cause", "decision")
        by_rule = {name: each for (name,), each in findings.partition_by("rule", as_dict=True).items()}
        self.flag_counts.add(findings, chunk.first_row, rows)
        self.flagged_rows.add(chunk, by_rule)
        if findings["cause"].count():
            causes = findings.drop_nulls("cause").group_by("rule", "cause").len()
            self.causes.update({(rule, cause): found for rule, cause, found in causes.iter_rows()})

        hashes = row_hashes(np.arange(rows, dtype=np.uint32) + np.uint32(chunk.first_row % 2**32))

        @cache
        def up_to(limit: int) -> Ints:
            return np.flatnonzero(hashes <= limit)

        found = dict.fromkeys(self.rules, findings.clear()) | by_rule
        selections = {name: rule.select(chunk, found[name], up_to) for name, rule in self.rules.items()}
        times = np.full(rows if self.time_column else 1, np.nan)
        if self.time_column:  # parsed once for all rules
            is_sampled = np.zeros(rows, bool)
            for each in selections.values():
                is_sampled[each.rows] = True
            cells = self._timestamps(chunk, self.time_column.name, np.flatnonzero(is_sampled))
            times[is_sampled] = np.nan if cells is None else self.time_column.unit.encode(cells)
        for name, rule in self.rules.items():
            rule.add(chunk, found[name], selections[name], times.take(selections[name].rows, mode="clip"))

    def merge(self, other: "ReportData") -> Self:
        """Take in the data of other rows of the same run."""
        for name, rule in self.rules.items():
            rule.merge(other.rules[name])
        self.flagged_rows.merge(other.flagged_rows)
        self.flag_counts.merge(other.flag_counts)
        self.causes += other.causes
        self.time_column = self.time_column or other.time_column
        return self

    def causes_by_rule(self) -> dict[str, list[tuple[str, int]]]:
        """The most common first."""
        causes: dict[str, list[tuple[str, int]]] = {}
        for (rule, cause), findings in sorted(self.causes.items(), key=lambda each: (-each[1], each[0])):
            causes.setdefault(rule, []).append((cause, findings))
        return causes

    def _find_time_column(self, chunk: ChunkResult) -> TimeColumn | None:
        """A timestamp to chart values against, among the columns that the run reads anyway."""
        config = self.config
        orders = [config.batches.time, *(rule.order_column for rule in config.rules.values())]
        others = [name for name in config.rule_inputs if name not in chunk.batch.values]
        rows = np.arange(0, chunk.outcomes.rows, max(chunk.outcomes.rows // _PROBED_ROWS, 1))
        for name in list(dict.fromkeys([*filter(None, orders), *config.key, *others]))[:_MAX_PROBED_COLUMNS]:
            if (cells := self._timestamps(chunk, name, rows)) is not None:
                return TimeColumn(name, Unit.of(cells))
        return None

    def _timestamps(self, chunk: ChunkResult, name: str, rows: Ints) -> pl.Series | None:
        """These cells, if they are timestamps."""
        if name in chunk.batch.values:
            cells = chunk.batch.values[name].gather(rows + chunk.offset)
        elif name in self.config.run_inputs:
            cells = chunk.table.take(rows).select([name]).to_series().alias("")
        else:
            return None
        if is_text(cells.dtype):
            try:
                cells = TextParser(self.config.read).parse(cells.cast(pl.String)).values
            except DataError:  # no rule judges this column, so an ambiguous date must not stop the run
                return None
        if cells.dtype not in (pl.Date, pl.Datetime):
            return None
        cells, zone = standard(cells), self.config.timezone
        return cells.dt.convert_time_zone(zone) if zone and getattr(cells.dtype, "time_zone", None) else cells


class FlagCounts:
    """Flagged rows by rule, column and bin of `width` consecutive rows. Bins double as the batch grows."""

    def __init__(self) -> None:
        self.end, self.width = 0, 1
        self.counts = pl.DataFrame(schema=_COUNTS)  # a null rule stands for any rule

    def add(self, findings: pl.DataFrame, first_row: int, rows: int) -> None:
        self._extend_to(first_row + rows)
        if findings.is_empty():
            return
        binned = findings.select("rule", "column", "row", bin=(pl.col("row") + first_row) // self.width)
        binned = binned.drop_nulls("column")
        own = overall = binned.group_by("rule", "column", "bin").len("rows")
        if own.select("column", "bin").is_duplicated().any():  # two rules may have flagged one cell
            overall = binned.unique(["row", "column"]).group_by("column", "bin").len("rows")
        overall = overall.with_columns(rule=pl.lit(None, pl.String))
        self._include(*(each.select(*_COUNTS).cast({"rows": pl.Int64}) for each in (own, overall)))

    def merge(self, other: "FlagCounts") -> None:
        self._extend_to(other.end)
        self._include(other.counts.with_columns(pl.col("bin") // (self.width // other.width)))

    def of(self, rule: str | None) -> pl.DataFrame:
        return self.counts.filter(pl.col("rule").eq_missing(pl.lit(rule, pl.String)))

    def by_column(self, rule: str | None) -> dict[str, int]:
        """The most flagged first."""
        totals = self.of(rule).group_by("column").agg(pl.col("rows").sum())
        return dict(totals.sort("rows", "column", descending=[True, False]).iter_rows())

    def _extend_to(self, end: int) -> None:
        self.end, before = max(self.end, end), self.width
        while self.end > self.width * _MAX_BINS:
            self.width *= 2
        if self.width > before:
            self.counts = self.counts.with_columns(pl.col("bin") // (self.width // before))
            self._include()

    def _include(self, *more: pl.DataFrame) -> None:
        self.counts = pl.concat([self.counts, *more]).group_by("rule", "column", "bin").sum()
