"""What `Checks.run` returns."""

from collections.abc import Callable, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from outlier_checks.common.errors import ChecksFailed
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.io import Chunk, concat
from outlier_checks.io.frames import Frame
from outlier_checks.pipeline.describe import describe
from outlier_checks.pipeline.run import Run

if TYPE_CHECKING:
    from outlier_checks.report import ReportData
    from outlier_checks.report.charts.svg import Chart


class Result:
    """Tables come in the library that the data came in: Polars for a path."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._pieces = list(run.pieces())

    @property
    def passed(self) -> bool:
        return self._run.stats.passed

    @property
    def failures(self) -> list[str]:
        """Why the run failed; empty if it passed."""
        return self._run.stats.failures

    @property
    def rows(self) -> dict[str, int]:
        """How many rows were `input`, and became `clean`, `quarantined` and `dropped`."""
        return self._run.stats.rows

    @property
    def notes(self) -> list[str]:
        """Columns that have moved, rules that checked nothing, and how the files were read."""
        return self._run.stats.notes

    @cached_property
    def clean(self) -> Any:
        """The rows to pass on, repaired. Raises ChecksFailed when the run failed."""
        if not self.passed:
            raise ChecksFailed(
                f"The run failed: {'; '.join(self.failures)}. See result.findings and result.quarantined."
            )
        return self._rows(lambda piece: piece.outcomes.clean(piece.table))

    @cached_property
    def quarantined(self) -> Any:
        """The rows set aside, as they came, then `_row`, `_rules` and `_reason`."""
        return self._rows(lambda piece: piece.outcomes.quarantined(piece.table, piece.first_row))

    @cached_property
    def dropped(self) -> Any:
        return self._rows(lambda piece: piece.outcomes.dropped(piece.table))

    @cached_property
    def findings(self) -> Any:
        """One row for each unusual value, with its bounds and its reason."""
        return self._converted(pl.concat([piece.findings() for piece in self._pieces]))

    @cached_property
    def coverage(self) -> Any:
        """For each rule, how many rows it checked, flagged and skipped, and why."""
        return self._converted(
            pl.from_dicts(self._run.stats.coverage_records(), schema_overrides={"note": pl.String})
        )

    def write(self, folder: str | PathLike[str], *, format: str | None = None, report: bool = True) -> Path:
        """Write the run folder. It appears whole or not at all."""
        from outlier_checks.pipeline.output import write_run

        write_run(self._run, self._pieces, Path(folder), format, report)
        return Path(folder)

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

        return plot(self._evidence, rule, kind, columns, group)

    @cached_property
    def _evidence(self) -> "ReportData":
        from outlier_checks.report import ReportData

        evidence = ReportData(self._run.config)
        for piece in self._pieces:
            evidence.add(piece)
        return evidence

    def _rows(self, part: Callable[[ChunkResult], Chunk]) -> Any:
        parts: list[Any] = [part(piece) for piece in self._pieces]
        return parts[0].native if isinstance(parts[0], Frame) else concat(parts)

    def _converted(self, ours: pl.DataFrame) -> Any:
        table: Any = self._pieces[0].table
        return table.convert(ours) if isinstance(table, Frame) else ours

    def __repr__(self) -> str:
        return describe(self._run.stats)

    def _repr_html_(self) -> str:
        from outlier_checks.report import render_for_notebook
        from outlier_checks.store.summary import summarise

        return render_for_notebook(self._evidence, summarise(self._run.stats, [], None))
