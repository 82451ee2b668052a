"""The cells of the flagged rows of many runs, read only when a group, a filter or a search needs them."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import polars as pl

from outlier_checks.common.errors import DataError
from outlier_checks.decisions.identity import find_column
from outlier_checks.engine.outcomes import our_column_names
from outlier_checks.engine.prepare.keys import key_text
from outlier_checks.io.cell_types import as_text
from outlier_checks.io.remote import concurrently
from outlier_checks.review.runs import Runs
from outlier_checks.store.manifest import KEPT_ROWS

ROW_ID = ["run_id", "row"]
# A run's stored rows and their column names -> row numbers, and a text for each.
_Reader = Callable[[pl.LazyFrame, list[str]], tuple[pl.Series, pl.Series] | None]


def value_in_label(label: pl.Expr, column: str) -> pl.Expr:
    """The value of `column` in a group's label, such as shop=1, product="milk, whole"."""
    value = label.str.extract(f'(?:^|, ){pl.escape_regex(column)}=("(?:[^"]|"")*"|[^,(]+)')
    return value.str.strip_prefix('"').str.strip_suffix('"').str.replace_all('""', '"', literal=True)


def folded(text: pl.Expr) -> pl.Expr:
    return text.str.normalize("NFC").str.to_lowercase()


class FlaggedCells:
    """Each result has one value for each of `rows`, which has `run_id`, `row` and the finding's `group`."""

    def __init__(self, runs: Runs, rows: pl.DataFrame) -> None:
        self._runs, self._rows = runs, rows
        self._values: dict[str, pl.Series | None] = {}

    def values(self, name: str) -> pl.Series | None:
        """As text in which 1 and 1.0 are equal; None if no run has the column.

        A derived column is known only from the labels of the findings' groups.
        """

        def column(table: pl.LazyFrame, names: list[str]) -> tuple[pl.Series, pl.Series] | None:
            if (own := find_column(name, names)) is None:
                return None
            rows, cells = table.select(pl.nth(-1), pl.nth(names.index(own))).collect()
            return rows, as_text(cells.alias(""))

        if name not in self._values:
            labelled = self._rows.select(value_in_label(pl.col("group"), name)).to_series()
            if (cells := self._from_each_run(column)) is not None:
                self._values[name] = key_text(cells).fill_null(labelled)
            else:
                self._values[name] = labelled if labelled.count() else None
        return self._values[name]

    @cached_property
    def searched_text(self) -> pl.Series:
        """All cells of each row and all its findings, in lower case."""

        def joined(table: pl.LazyFrame, _: list[str]) -> tuple[pl.Series, pl.Series]:
            *cells, rows = table.collect()
            return rows, pl.select(_lines(*(pl.lit(as_text(each.alias(""))) for each in cells))).to_series()

        findings = self._runs.findings.group_by(ROW_ID).agg(
            text=_lines("rule", "reason", "key").str.join("\n")
        )
        rows = self._rows.select(ROW_ID).join(findings, on=ROW_ID, how="left", maintain_order="left")
        return rows.select(folded(_lines("text", pl.lit(self._from_each_run(joined))))).to_series()

    def _from_each_run(self, read: _Reader) -> pl.Series | None:
        def of_run(run_id: str) -> pl.DataFrame | None:
            # A damaged or replaced run gives its error when one of its rows is opened.
            with suppress(DataError, OSError, pl.exceptions.PolarsError):
                table = self._stored_rows(run_id)
                if found := read(table, table.collect_schema().names()[:-1]):
                    return pl.DataFrame({"row": found[0], "text": found[1]}).with_columns(
                        run_id=pl.lit(run_id)
                    )
            return None

        parts = [
            part for part in concurrently(of_run, self._rows["run_id"].unique().to_list()) if part is not None
        ]
        if not parts:
            return None
        return self._rows.select(ROW_ID).join(pl.concat(parts), on=ROW_ID, how="left", maintain_order="left")[
            "text"
        ]

    def _stored_rows(self, run_id: str) -> pl.LazyFrame:
        """With the rows' numbers in the last column."""
        if (file := self._runs.stored[run_id].file(KEPT_ROWS)).exists():
            return pl.scan_parquet(file, glob=False, hive_partitioning=False)
        folder = self._runs.review(run_id).folder  # Spark writes no such file
        cells = folder.cells(folder.flagged)
        return cells.hstack([pl.Series(our_column_names(cells.columns)[0], folder.flagged)]).lazy()


def _lines(*texts: str | pl.Expr) -> pl.Expr:
    return pl.concat_str(*texts, separator="\n", ignore_nulls=True)
