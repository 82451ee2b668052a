"""The cells of the flagged rows of many runs, read only when a group, a filter or a search needs them."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property

import polars as pl

from outlier_checks.common.errors import DataError
from outlier_checks.decisions.identity import find_column
from outlier_checks.engine.outcomes import our_column_names
from outlier_checks.engine.prepare.groups import key_text
from outlier_checks.io.cell_types import as_text
from outlier_checks.io.remote import concurrently
from outlier_checks.review.runs import Runs
from outlier_checks.store.manifest import KEPT_ROWS

ROW_ID = ["run_id", "row"]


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
        """A column as text in which 1 and 1.0 are equal; None if no run has the column."""
        self.load([name])
        return self._values[name]

    def load(self, names: Iterable[str]) -> None:
        """Reads these columns in one pass over the runs."""
        if not (new := sorted(set(names) - self._values.keys())):
            return
        cells = self._read(lambda stored: [find_column(name, stored) for name in new])
        for at, name in enumerate(new):
            if str(at) in cells.columns:
                self._values[name] = key_text(cells[str(at)])
            else:  # a derived column is known only from the labels of the findings' groups
                labelled = self._rows.select(value_in_label(pl.col("group"), name)).to_series()
                self._values[name] = labelled if labelled.count() else None

    @cached_property
    def searched_text(self) -> pl.Series:
        """All cells of each row and all its findings, in lower case."""
        findings = self._runs.findings.group_by(ROW_ID).agg(
            told=_lines("rule", "reason", "key").str.join("\n")
        )
        rows = self._read(lambda stored: stored).join(findings, on=ROW_ID, how="left", maintain_order="left")
        return rows.select(folded(_lines(pl.exclude(ROW_ID)))).to_series()

    def _read(self, pick: Callable[[list[str]], Sequence[str | None]]) -> pl.DataFrame:
        """The columns that `pick` chooses in each run, as text. Their names are 0, 1 and so on."""

        def of_run(run_id: str) -> pl.DataFrame:
            with suppress(DataError, OSError, pl.exceptions.PolarsError):  # opening one of its rows says why
                table = self._stored_rows(run_id)
                stored = table.collect_schema().names()[:-1]
                picked = {str(at): pl.nth(stored.index(name)) for at, name in enumerate(pick(stored)) if name}
                row, owner, *cells = table.select(row=pl.nth(-1), run_id=pl.lit(run_id), **picked).collect()
                return pl.DataFrame([owner, row, *map(as_text, cells)])
            return ids.clear()

        ids = self._rows.select(ROW_ID)
        parts = concurrently(of_run, ids["run_id"].unique().to_list())
        return ids.join(
            pl.concat([ids.clear(), *parts], how="diagonal"), on=ROW_ID, how="left", maintain_order="left"
        )

    def _stored_rows(self, run_id: str) -> pl.LazyFrame:
        """With the rows' numbers in the last column."""
        if (file := self._runs.stored[run_id].file(KEPT_ROWS)).exists():
            return pl.scan_parquet(file, glob=False, hive_partitioning=False)
        folder = self._runs.review(run_id).folder  # Spark writes no such file
        cells = folder.cells(folder.flagged)
        return cells.hstack([pl.Series(our_column_names(cells.columns)[0], folder.flagged)]).lazy()


def _lines(*texts: str | pl.Expr) -> pl.Expr:
    return pl.concat_str(*texts, separator="\n", ignore_nulls=True)
