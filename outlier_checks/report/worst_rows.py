"""The rows of the report's table: the worst of the run, and the worst of each rule."""

from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints
from outlier_checks.config.config import Config
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.outcomes import RowOutcomes
from outlier_checks.report.sample import by_row, highest, severities, shortened

MOST_ROWS = 1_000
_RESERVED_ROWS = 500  # shared out among the rules, so that a loud one cannot hide the others
_MOST_REASONS, _MOST_REASONS_IN_ROW = 6_000, 100
_LONGEST_REASON, _LONGEST_TEXT = 600, 120


class Reason(NamedTuple):
    rule: int  # its position in the rules
    rank: float
    text: str
    action: str
    cause: str | None
    replacement: str | None
    decision: str | None


class FlaggedRow(NamedTuple):
    rank: float  # its severity; below 0 where a reviewer has decided on every finding
    row: int
    key: str | None
    file: str | None
    line: int | None
    fate: str
    reasons: tuple[Reason, ...]
    more_reasons: int

    @property
    def order(self) -> tuple[float, int]:
        return -self.rank, self.row

    @property
    def severity(self) -> float:
        return -1 / self.rank if self.rank < 0 else self.rank


def _ranks(findings: pl.DataFrame) -> Floats:
    severity = severities(findings)
    if findings["decision"].null_count() == findings.height:
        return severity
    return np.where(findings["decision"].is_null().to_numpy(), severity, -1 / severity.clip(1e-9, 1e300))


class WorstRows:
    def __init__(self, config: Config) -> None:
        self.flagged = 0
        self.rows: list[FlaggedRow] = []  # each rule's own first, so that any cut spares them
        self._key = config.key
        self._positions = {name: index for index, name in enumerate(config.rules)}
        self._share = max(_RESERVED_ROWS // len(config.rules), 1)
        self._floors: dict[int | None, float] = {}  # the least rank that can still get in, by rule and in all

    def add(self, chunk: ChunkResult, findings_by_rule: dict[str, pl.DataFrame]) -> None:
        if not findings_by_rule:
            return
        rows, ranks = by_row(chunk.outcomes.findings, _ranks(chunk.outcomes.findings))
        self.flagged += len(rows)
        chosen = [self._contenders(None, rows, ranks, MOST_ROWS)]
        for name, findings in findings_by_rule.items():
            rows, ranks = by_row(findings, _ranks(findings))
            chosen.append(self._contenders(self._positions[name], rows, ranks, self._share))
        if len(contenders := np.unique(np.concatenate(chosen))):
            self._keep(self._described(chunk, contenders))

    def merge(self, other: "WorstRows") -> None:
        self.flagged += other.flagged
        self._keep(other.rows)

    def _contenders(self, rule: int | None, rows: Ints, ranks: Floats, most: int) -> Ints:
        """Pieces come in order, so a row that only equals the floor has lost to an earlier one."""
        better = ranks > self._floors.get(rule, -np.inf)
        return rows[better][highest(ranks[better], most)]

    def _keep(self, more: list[FlaggedRow]) -> None:
        rows = sorted([*self.rows, *more], key=lambda each: each.order)
        places = self._places(rows)
        order = sorted(range(len(rows)), key=places.__getitem__)
        reasons = np.cumsum([len(rows[at].reasons) for at in order[:MOST_ROWS]])
        kept = np.searchsorted(reasons, _MOST_REASONS, side="right")
        self.rows = [rows[at] for at in order[:kept]]
        if kept < len(rows):  # what is no worse than a row that was left out needs a rule's place to get in
            self._floors[None] = max(rows[min(order[kept:])].rank, self._floors.get(None, -np.inf))

    def _places(self, rows: list[FlaggedRow]) -> list[int]:
        """Each row's best place among the rows that a rule reserves; one past them where it has none."""
        claims: dict[int, list[tuple[float, int, int]]] = {}
        for at, row in enumerate(rows):
            for reason in row.reasons:
                claims.setdefault(reason.rule, []).append((-reason.rank, row.row, at))
        places = [self._share] * len(rows)
        for rule, own in claims.items():
            best: dict[int, float] = {}
            for rank, _, at in sorted(own):
                places[at] = min(places[at], len(best))
                best.setdefault(at, -rank)
                if len(best) == self._share:
                    self._floors[rule] = max(-rank, self._floors.get(rule, -np.inf))
                    break
        return places

    def _described(self, chunk: ChunkResult, rows: Ints) -> list[FlaggedRow]:
        from outlier_checks.store.manifest import located_findings  # which imports the report

        outcomes = chunk.outcomes
        numbers = outcomes.findings["row"].to_numpy()
        totals = np.searchsorted(numbers, rows, side="right") - np.searchsorted(numbers, rows)
        findings = outcomes.findings[np.flatnonzero(np.isin(numbers, rows))]
        if totals.max() > _MOST_REASONS_IN_ROW:
            place = pl.col("severity").rank("ordinal", descending=True).over("row")
            findings = findings.filter(place <= _MOST_REASONS_IN_ROW)
        located = located_findings(
            replace(chunk, outcomes=RowOutcomes(outcomes.rows, findings, [])), self._key
        )
        records = located.select(
            "row",
            shortened(located["key"], _LONGEST_TEXT),
            "file",
            "line",
            "rule",
            pl.Series("rank", _ranks(findings)),
            shortened(located["reason"], _LONGEST_REASON),
            "action",
            "cause",
            shortened(located["replacement"], _LONGEST_TEXT),
            "decision",
        ).rows()
        fates = np.select(
            [
                np.isin(rows, each)
                for each in (outcomes.quarantined_rows, outcomes.dropped_rows, outcomes.repaired_rows)
            ],
            ["quarantined", "dropped", "repaired"],
            "kept",
        ).tolist()
        described = []
        for fate, total, ((row, key, file, line), found) in zip(
            fates, totals.tolist(), groupby(records, lambda record: record[:4]), strict=True
        ):
            reasons = tuple(Reason(self._positions[record[4]], *record[5:]) for record in found)
            rank, more = max(reason.rank for reason in reasons), total - len(reasons)
            described.append(FlaggedRow(rank, row, key, file, line, fate, reasons, more))
        return described
