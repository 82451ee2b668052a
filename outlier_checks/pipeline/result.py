"""What `Checks.run` returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from outlier_checks.common.errors import ChecksFailed
from outlier_checks.common.locations import Location, location
from outlier_checks.common.table_protocol import Table
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.gate import Verdict
from outlier_checks.io import Source, concat
from outlier_checks.io.frames import Frame

if TYPE_CHECKING:
    from outlier_checks.report import ReportData
    from outlier_checks.report.charts.figure import Chart

_INCIDENTS = {
    **dict.fromkeys(["check", "column", "segment"], pl.String),
    **dict.fromkeys(["value", "lower", "upper"], pl.Float64),
    **dict.fromkeys(["action", "reason"], pl.String),
}


class Result(ABC):
    """A checked batch. Tables come in the library that the data came in: Polars for a path."""

    def __init__(self, verdict: Verdict) -> None:
        self._verdict = verdict

    @property
    def verdict(self) -> Verdict:
        return self._verdict

    def with_failures(self, reasons: Sequence[str]) -> Self:
        """The same result, failed for these reasons too."""
        failed = copy(self)
        failed._verdict = replace(self._verdict, other_failures=reasons)
        vars(failed).pop("clean", None)
        return failed

    @property
    def passed(self) -> bool:
        return self._verdict.passed

    @property
    def failures(self) -> list[str]:
        """Why the run failed; empty if it passed."""
        return list(self._verdict.failures)

    @property
    def rows(self) -> dict[str, int]:
        """How many rows were `input`, and became `clean`, `quarantined` and `dropped`."""
        return self._verdict.stats.rows

    @property
    def notes(self) -> list[str]:
        """Columns that have moved, rules that checked nothing, and how the files were read."""
        return self._verdict.notes

    @cached_property
    def clean(self) -> Any:
        """The rows to pass on, repaired. Raises ChecksFailed when the run failed."""
        if not self.passed:
            raise ChecksFailed(
                f"The run failed: {'; '.join(self.failures)}. See result.incidents and result.findings."
            )
        return self._clean()

    @property
    @abstractmethod
    def quarantined(self) -> Any:
        """The rows set aside, as they came, then `_row`, `_rules` and `_reason`."""

    @property
    @abstractmethod
    def dropped(self) -> Any: ...

    @property
    @abstractmethod
    def findings(self) -> Any:
        """One row for each unusual value, with its bounds and its reason."""

    @cached_property
    def incidents(self) -> Any:
        """One row for each batch check that fired, with the value, its expected range and the reason."""
        rows = [each[: len(_INCIDENTS)] for each in self._verdict.incidents]
        return self._converted(pl.DataFrame(rows, _INCIDENTS, orient="row"))

    @cached_property
    def coverage(self) -> Any:
        """For each rule, how many rows it checked, flagged and skipped, and why."""
        records = self._verdict.stats.coverage_records()
        return self._converted(pl.from_dicts(records, schema_overrides={"note": pl.String}))

    @abstractmethod
    def write(
        self, folder: str | PathLike[str], *, format: str | None = None, report: bool = True
    ) -> Location:
        """Write the run folder. It appears whole or not at all."""

    def plot(
        self,
        rule: str,
        kind: str | None = None,
        *,
        columns: str | Sequence[str] = (),
        group: str | None = None,
    ) -> "Chart":
        """A chart of the report as a matplotlib Figure; by default the one that explains the rule best."""
        from outlier_checks.report import plot

        return plot(self._report_data, rule, kind, columns, group)

    @abstractmethod
    def _clean(self) -> Any: ...

    @property
    @abstractmethod
    def _report_data(self) -> "ReportData": ...

    @abstractmethod
    def _converted(self, ours: pl.DataFrame) -> Any:
        """One of our own tables in the library that the data came in."""

    def __repr__(self) -> str:
        return describe(self._verdict)

    def _repr_html_(self) -> str:
        from outlier_checks.report import render_for_notebook
        from outlier_checks.store.summary import summarise

        return render_for_notebook(self._report_data, summarise(self._verdict, {}, None))


class LocalResult(Result):
    """Holds every chunk in memory, and builds each table when it is first asked for."""

    def __init__(self, source: Source, verdict: Verdict, chunks: list[ChunkResult]) -> None:
        super().__init__(verdict)
        self._source, self._chunks = source, chunks

    def _clean(self) -> Any:
        return self._rows(lambda chunk: chunk.outcomes.clean(chunk.table))

    @cached_property
    def quarantined(self) -> Any:
        return self._rows(lambda chunk: chunk.outcomes.quarantined(chunk.table, chunk.first_row))

    @cached_property
    def dropped(self) -> Any:
        return self._rows(lambda chunk: chunk.outcomes.dropped(chunk.table))

    @cached_property
    def findings(self) -> Any:
        return self._converted(pl.concat([chunk.findings() for chunk in self._chunks]))

    def write(
        self, folder: str | PathLike[str], *, format: str | None = None, report: bool = True
    ) -> Location:
        from outlier_checks.pipeline.output import write_chunks

        write_chunks(
            self._verdict.config,
            self._source,
            lambda consume: (self._verdict, consume(iter(self._chunks))),
            location(folder),
            format,
            report,
        )
        return location(folder)

    @cached_property
    def _report_data(self) -> "ReportData":
        from outlier_checks.report import ReportData

        data = ReportData(self._verdict.config)
        for chunk in self._chunks:
            data.add(chunk)
        return data

    def _rows(self, part: Callable[[ChunkResult], Table]) -> Any:
        parts: list[Any] = [part(chunk) for chunk in self._chunks]
        return parts[0].native if isinstance(parts[0], Frame) else concat(parts)

    def _converted(self, ours: pl.DataFrame) -> Any:
        table = self._chunks[0].table
        return table.convert(ours) if isinstance(table, Frame) else ours


_MAX_RULES = 20
_INCIDENT_ACTIONS = {"warn": "Warning", "quarantine": "Rows held", "accepted": "Accepted as real"}


def describe(verdict: Verdict) -> str:
    stats = verdict.stats
    rows = stats.rows
    counts = [f"{rows[outcome]:,} {outcome}" for outcome in ("clean", "quarantined", "dropped")]
    if stats.repaired:
        counts[0] += f" ({stats.repaired:,} of them repaired)"
    lines = [f"{'PASSED' if verdict.passed else 'FAILED'}  {rows['input']:,} rows: {', '.join(counts)}"]
    lines += [f"  Failed because {failure}." for failure in verdict.failures]
    lines += [
        f"  {_INCIDENT_ACTIONS[each.action]} ({each.check} check): {each.reason}."
        for each in verdict.incidents
        if each.action != "fail"
    ]

    shown = list(stats.coverage)
    if len(shown) > _MAX_RULES:
        shown = sorted(shown, key=lambda name: -stats.coverage[name].flagged)[:_MAX_RULES]
    width = max(map(len, shown))
    digits = max(len(f"{stats.coverage[name].flagged:,}") for name in shown)
    for name in shown:
        rule, coverage = verdict.config.rules[name], stats.coverage[name]
        details = [f"{rule.method.method}, {rule.action}"]
        if coverage.skipped:
            details.append(f"skipped {coverage.why_skipped}")
        flagged = f"{coverage.flagged:>{digits},} flagged of {coverage.checked:,}"
        lines.append(f"  {name:<{width}}  {flagged}  ({'; '.join(details)})")
    if hidden := len(stats.coverage) - len(shown):
        lines.append(f"  and {hidden:,} more rules that flagged no more than these")
    if stats.decisions:
        lines.append(
            f"  Review decisions applied: {', '.join(f'{n:,} {what}' for what, n in stats.decisions.items())}"
        )
    return "\n".join([*lines, *(f"  Note: {note}" for note in verdict.notes)])
