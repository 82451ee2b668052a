"""Collects the findings behind the report's table and search: the worst of the run, and of each rule."""

from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints
from outlier_checks.config.config import Config
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.outcomes import RowOutcomes
from outlier_checks.io.cell_types import as_text
from outlier_checks.report.text import shortened
from outlier_checks.store.manifest import shown_keys

LONGEST_KEY = 120
_MAX_KEYS, _MAX_REASONS = 200_000, 30_000  # about as many as fit in a page
_RESERVED_ROWS = 500  # shared out among the rules, so that one with many findings cannot hide the others
_MAX_REASONS_IN_ROW, _LONGEST_REASON = 100, 600
_MAX_PARTS = 500


def highest(values: Floats, count: int) -> Ints:
    """The positions of the highest values, rising. Among equals the first win."""
    if len(values) <= count:
        return np.arange(len(values))
    least = np.partition(values, -count)[-count]
    is_kept = values > least
    is_kept[np.flatnonzero(values == least)[: count - is_kept.sum()]] = True
    return np.flatnonzero(is_kept)


def severities(findings: pl.DataFrame) -> Floats:
    """A value that cannot be read or scored is the most severe."""
    severity = findings["severity"].to_numpy()
    return np.where(np.isnan(severity), np.inf, severity)


def highest_by_row(findings: pl.DataFrame, figures: Floats) -> tuple[Ints, Floats]:
    """The distinct rows of the findings, each with the highest of its figures."""
    rows = findings["row"].to_numpy()
    firsts = np.flatnonzero(np.diff(rows, prepend=-1))
    if len(firsts) == len(rows):
        return rows, figures
    return rows[firsts], np.maximum.reduceat(figures, firsts)


def _ranks(findings: pl.DataFrame) -> Floats:
    """A sort key: the severity, mapped below zero for decided findings so that they come after open ones."""
    severity = severities(findings)
    if not findings["decision"].count():
        return severity
    return np.where(findings["decision"].is_null().to_numpy(), severity, -1 / severity.clip(1e-9, 1e300))


class FlaggedRows:
    """The worst flagged rows so far, as many as fit in the page. `total` counts all of them."""

    def __init__(self, config: Config) -> None:
        self.total = 0
        self._key = config.key
        self._most_rows = _MAX_KEYS if config.key else _MAX_REASONS
        self._reserved = max(_RESERVED_ROWS // len(config.rules), 1)  # rows for each rule
        self._parts: list[pl.DataFrame] = []
        self._is_trimmed = False
        self._lowest_rank = -np.inf  # once no more rows fit, a new one must beat this

    def add(self, chunk: ChunkResult, findings_by_rule: dict[str, pl.DataFrame]) -> None:
        if not findings_by_rule:
            return
        rows, ranks = highest_by_row(chunk.outcomes.findings, _ranks(chunk.outcomes.findings))
        self.total += len(rows)
        is_worst_of_rule = np.zeros(chunk.outcomes.rows, bool)
        for findings in findings_by_rule.values():
            own, own_ranks = highest_by_row(findings, _ranks(findings))
            is_worst_of_rule[own[highest(own_ranks, self._reserved)]] = True
        kept, better = is_worst_of_rule[rows], np.flatnonzero(ranks > self._lowest_rank)
        kept[better[highest(ranks[better], self._most_rows)]] = True
        described = self._described(chunk, rows[kept], ranks[kept])
        is_candidate = is_worst_of_rule[described["row"].to_numpy() - chunk.first_row]
        self._extend([described.with_columns(worst_of_rule=pl.Series(is_candidate))])

    def merge(self, other: "FlaggedRows") -> None:
        self.total += other.total
        self._extend(other._parts)

    @property
    def findings(self) -> pl.DataFrame:
        """Row by row: first the worst rows of each rule, then the others by rank.

        Past `_MAX_REASONS` findings, a row has one line with a null `reason`, so its key can be found.
        """
        if self._parts and not self._is_trimmed:
            self._trim()
        return self._parts[0] if self._parts else pl.DataFrame()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_parts": [self.findings] if self._parts else []}

    def _extend(self, parts: list[pl.DataFrame]) -> None:
        self._parts += parts
        self._is_trimmed = False
        if len(self._parts) > _MAX_PARTS or sum(map(len, self._parts)) > 2 * self._most_rows:
            self._trim()

    def _trim(self) -> None:
        findings = pl.concat(self._parts, rechunk=True)
        places = (
            findings.select("rule", "row", "rank")
            .filter(findings["worst_of_rule"])
            .sort("rank", "row", descending=[True, False])
            .unique(["rule", "row"], keep="first", maintain_order=True)
            .select("row", place=pl.int_range(pl.len()).over("rule"))
            .filter(pl.col("place") < self._reserved)
            .group_by("row")
            .min()
        )
        place = findings["row"].replace_strict(places["row"], places["place"], default=self._reserved)
        rows, ranks = findings["row"].to_numpy(), findings["row_rank"].to_numpy()
        order = np.lexsort([rows, -ranks, place.to_numpy()])
        rows = rows[order]
        is_first = np.diff(rows, prepend=-1) != 0
        has_reason = np.maximum.accumulate(np.arange(len(rows)) * is_first) < _MAX_REASONS
        fits = np.cumsum(is_first) <= self._most_rows
        if not fits.all():
            self._lowest_rank = ranks[order[fits.argmin()]]
        kept = fits & (has_reason | is_first)
        reason = pl.when(pl.Series(has_reason[kept])).then("reason")
        self._parts = [findings[order[kept]].with_columns(reason)]
        self._is_trimmed = True

    def _described(self, chunk: ChunkResult, rows: Ints, ranks: Floats) -> pl.DataFrame:
        """The findings of these rows, each with its row's key, file, line and outcome."""
        outcomes = chunk.outcomes
        findings = outcomes.findings.select(
            "row", "rule", "column", "reason", "severity", "cause", "decision"
        )
        findings = findings.filter(np.isin(findings["row"].to_numpy(), rows))
        totals = np.bincount(np.searchsorted(rows, findings["row"].to_numpy()))
        if totals.max() > _MAX_REASONS_IN_ROW:
            place = pl.col("severity").fill_null(np.inf).rank("ordinal", descending=True).over("row")
            findings = findings.filter(place <= _MAX_REASONS_IN_ROW)
        outcome = np.zeros(outcomes.rows, np.uint32)
        outcome[outcomes.repaired_rows], outcome[outcomes.dropped_rows] = 1, 2
        outcome[outcomes.quarantined_rows] = 3
        by_row = chunk.table.locate(rows).with_columns(
            key=shortened(shown_keys(chunk.table.select(self._key)[rows]), LONGEST_KEY)
            if self._key
            else pl.lit(None, pl.String),
            outcome=pl.Series(["kept", "repaired", "dropped", "quarantined"]).gather(outcome[rows]),
            row_rank=pl.Series(ranks),
            more_reasons=pl.Series((totals - _MAX_REASONS_IN_ROW).clip(0)),
        )
        return findings.select(
            pl.col("row") + chunk.first_row,
            "rule",
            "cause",
            "decision",
            reason=shortened(findings["reason"], _LONGEST_REASON),
            rank=pl.Series(_ranks(findings)),
            new_value=_new_values(outcomes, findings),
        ).hstack(by_row[np.searchsorted(rows, findings["row"].to_numpy())])


def _new_values(outcomes: RowOutcomes, findings: pl.DataFrame) -> pl.Series:
    """For each finding whose repair is in the clean data, the cell's new value. On one cell the last wins."""
    if not outcomes.repairs:
        return pl.Series(dtype=pl.String).clear(len(findings))
    repairs = pl.concat(
        pl.select(
            row=pl.Series(repair.rows, dtype=pl.Int64),
            column=pl.lit(repair.column),
            winner=pl.lit(repair.rule, pl.String),  # null for a reviewer's correction
            new=shortened(as_text(repair.values), LONGEST_KEY).fill_null("blank"),
        ).filter(outcomes.is_clean[repair.rows])
        for repair in outcomes.repairs
    ).unique(["row", "column"], keep="last")
    joined = findings.join(repairs, on=["row", "column"], how="left", maintain_order="left")
    return joined.select(
        pl.when((pl.col("winner") == pl.col("rule")).fill_null(True)).then("new")
    ).to_series()
