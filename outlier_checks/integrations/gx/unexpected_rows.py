"""The rows that a rule flagged, in the shape of GX's own results."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.gate import Verdict
from outlier_checks.integrations.gx.internals import format_map_output
from outlier_checks.integrations.rule_sets import unsettled_by_rule

FINDING_FIELDS = ["row", "column", "value", "lower", "upper", "score", "group", "reason"]


@dataclass
class UnexpectedRows:
    """Counts a rule's flagged rows, and keeps the first of them."""

    key: list[str]  # the columns that identify a row
    judged: list[str]  # the input columns behind the rule's own
    most_listed: int | None
    count: int = 0
    findings: list[dict[str, Any]] = field(default_factory=list)
    cells: dict[int, dict[str, Any]] = field(default_factory=dict)  # by position in the batch

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.key, *self.judged]))

    def keep(self, findings: pl.DataFrame, rows: Sequence[int], cells: pl.DataFrame) -> None:
        self.findings += _as_json(findings.select(FINDING_FIELDS))
        self.cells.update(zip(rows, _as_json(cells), strict=True))


class BatchRun(NamedTuple):
    """One rule set, run on one GX batch."""

    verdict: Verdict
    flagged: dict[str, UnexpectedRows]  # by rule
    index: Any = None  # only a pandas batch has labels, and positions that mean something


def list_flagged(
    chunks: Iterable[ChunkResult], wanted: Mapping[str, UnexpectedRows]
) -> dict[str, UnexpectedRows]:
    """A filled copy of each of `wanted`."""
    flagged = {name: UnexpectedRows(each.key, each.judged, each.most_listed) for name, each in wanted.items()}
    for chunk in chunks:
        for name, findings in unsettled_by_rule(chunk.findings()).items() if flagged else ():
            if (listed := flagged.get(name)) is None:
                continue
            rows = findings["row"].unique(maintain_order=True)
            listed.count += len(rows)
            if listed.most_listed is not None:
                rows = rows.head(listed.most_listed - len(listed.cells))
            if len(rows):
                cells = chunk.table.take(rows.to_numpy() - chunk.first_row).select(listed.columns)
                listed.keep(findings.filter(pl.col("row") <= rows[-1]), rows.to_list(), cells)
    return flagged


def rule_result(run: BatchRun, rule: str, mostly: float, result_format: dict[str, Any]) -> dict[str, Any]:
    """Rows outside `where` are not counted, as with a row condition. Other skipped rows are missing."""
    flagged, coverage = run.flagged[rule], run.verdict.stats.coverage[rule]
    rows, judged = list(flagged.cells.values()), flagged.judged
    hides_values = result_format.get("exclude_unexpected_values")
    index = None
    if flagged.key and hides_values:
        index = [{name: [row[name] for row in rows] for name in flagged.key}] if rows else []
    elif flagged.key:
        index = rows
    elif run.index is not None:
        index = run.index.take(list(flagged.cells)).tolist()
    passing_share = max(coverage.checked - flagged.count, 0) / max(coverage.checked, 1)
    response = format_map_output(
        result_format,
        success=not flagged.count or passing_share >= mostly,
        element_count=run.verdict.stats.input - coverage.excluded,
        nonnull_count=coverage.checked,
        unexpected_count=flagged.count,
        unexpected_list=[row[judged[0]] if len(judged) == 1 else {n: row[n] for n in judged} for row in rows],
        unexpected_index_list=index,
        unexpected_index_column_names=flagged.key or None,
        unexpected_rows=rows,
    )
    if "result" in response:
        details: dict[str, Any] = {"rule": rule, "note": coverage.warning}
        response["result"]["details"] = details
        if not hides_values:
            details["findings"] = [
                _located(each, flagged, run.index is not None) for each in flagged.findings
            ]
    return response


def _located(finding: dict[str, Any], flagged: UnexpectedRows, has_position: bool) -> dict[str, Any]:
    located = {name: value for name, value in finding.items() if name != "row" or has_position}
    if flagged.key:
        located["key"] = {name: flagged.cells[finding["row"]][name] for name in flagged.key}
    return located


def _as_json(table: pl.DataFrame) -> list[dict[str, Any]]:
    """Rows with values that JSON can hold, since GX stores its results."""

    def plain(column: pl.Series) -> pl.Series:
        name, column = column.name, column.alias("")
        if column.dtype in (pl.Duration, pl.Time):
            column = column.dt.to_string()
        elif column.dtype.is_float():
            column = column.fill_nan(None)
        return column.alias(name)

    return pl.DataFrame([plain(column) for column in table.get_columns()]).to_dicts()
