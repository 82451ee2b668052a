"""A run folder, read back: its findings, its flagged rows as they came, and the batch they came in."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints, union
from outlier_checks.common.errors import DataError
from outlier_checks.config.load import load_config
from outlier_checks.decisions.corrections import csv_codec
from outlier_checks.decisions.identity import Identified, Identities
from outlier_checks.engine.outcomes import RowOutcomes
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.io import Source, open_source
from outlier_checks.io.cell_types import as_text
from outlier_checks.io.file_source import file_digest
from outlier_checks.parsing.parser import TextParser
from outlier_checks.store.manifest import FINDINGS, KEPT_ROWS, sample_rows
from outlier_checks.store.run_folder import SUMMARY, read_summary

_AGAIN = "Run the check again; the decisions are safe in the ledger."


class RunReplaced(DataError):
    """Row numbers of the earlier run mean nothing in the new one."""


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.summary = path.absolute(), read_summary(path)
        if self.summary.get("engine") == "spark":
            raise DataError(
                f"{path} is a Spark run, which cannot be explained or reviewed. See its report.html."
            )
        try:
            self.run_id, self.record = self.summary["run_id"], self.summary["review"]
            self.own_names: dict[str, str] = self.record["columns"]
            self.ambiguous: list[str] = self.record.get("ambiguous", [])
            self.config = load_config(self.summary["rules"])
            self.size: int = self.summary["rows"]["input"]
            sampled = sample_rows(self.record["first_piece"])
        except (LookupError, TypeError) as error:
            raise DataError(f"{path / SUMMARY} is damaged. {_AGAIN}") from error
        self.findings, kept = self._table(FINDINGS), self._table(KEPT_ROWS)
        self.check_current()
        self.outcomes = RowOutcomes(self.size, self.findings, ())
        self.flagged: Ints = self.findings["row"].unique(maintain_order=True).to_numpy()
        self._kept_rows, self._kept = (
            kept.to_series(-1).to_numpy(),
            pl.DataFrame({name: kept[name] for name in kept.columns[:-1]}),
        )
        self.sample = self.cells(sampled)
        self.identities = Identities(self.config, self.parser(), self.sample, self.own_names)

    def _table(self, name: str) -> pl.DataFrame:
        try:
            with (self.path / name).open("rb") as file:
                return pl.read_parquet(file)
        except (OSError, pl.exceptions.PolarsError) as error:
            raise DataError(f"{self.path / name} is missing or damaged. {_AGAIN}") from error

    def check_current(self) -> None:
        """Call it after reading a file: a rerun may replace the folder at any moment."""
        if read_summary(self.path).get("run_id") != self.run_id:
            raise RunReplaced(f"A newer run has replaced {self.path}. Open it again to see its rows.")

    def parser(self) -> TextParser:
        return TextParser(self.config.read, decimal_hint=self.record["decimal_hint"])

    def unit(self, column: str) -> Unit:
        return Unit(**self.record["units"].get(column, {}))

    def cells(self, rows: Ints) -> pl.DataFrame:
        """Of flagged rows, as they came."""
        return self._kept[np.searchsorted(self._kept_rows, rows)]

    def fates(self, rows: Ints) -> list[str]:
        aside = [np.isin(rows, self.outcomes.quarantined_rows), np.isin(rows, self.outcomes.dropped_rows)]
        return np.select(aside, ["quarantined", "dropped"], "clean").tolist()

    @cached_property
    def identified(self) -> Identified:
        return self.identities.identify(pl.Series(self.flagged), self.cells(self.flagged))

    @cached_property
    def repeated_keys(self) -> pl.Series:
        """The keys of flagged rows that another row has too."""
        key = self.config.key
        if not key:
            return pl.Series(dtype=pl.String)
        pieces = (cells for _, cells in self.pieces([self.own_names[name] for name in key]))
        return self.identities.repeated_keys(pieces, self.identified.rows["key"])

    @cached_property
    def codec(self) -> str:
        files = map(self._checked_file, ["quarantine"])  # lazily: it is seldom read
        return csv_codec(files, self.summary["extension"], self.config.read)

    def _checked_file(self, name: str) -> Path:
        path = self.path / f"{name}.{self.summary['extension']}"
        digest = self.record["sha256"].get(path.name)
        if not path.is_file() or (digest and file_digest(path) != digest):
            self.check_current()
            raise DataError(f"{path} was changed or removed after the run. {_AGAIN}")
        return path

    def output(self, name: str) -> Source:
        """One of the folder's files of rows."""
        ours = {"header_line": 1, "totals": "data", "sheet": None}
        if self.summary["extension"] != self.record["input_extension"]:
            ours["separator"] = None
        return open_source([self._checked_file(name)], [], self.config.read.model_copy(update=ours))

    @property
    def has_every_row(self) -> bool:
        return self.summary["passed"] or len(self._kept) == self.size or self._input is not None

    @cached_property
    def _input(self) -> Source | None:
        """A failed run has no clean file, but its input may still be as it was."""
        with suppress(DataError):
            if files := self.record["input_files"]:
                source = open_source(files, self.config.run_inputs, self.config.read)
                return source if source.digest() == self.summary["input"]["sha256"] else None
        return None

    def pieces(self, names: Sequence[str]) -> Iterator[tuple[Ints, pl.DataFrame]]:
        """The batch as it came, with its row numbers. Only the kept rows unless `has_every_row`."""
        kept = pl.DataFrame({name: self._kept[name] for name in names})
        if len(kept) == self.size or not self.has_every_row:
            yield self._kept_rows, kept
        elif self.summary["passed"]:
            yield from self._merged(kept)
            self.check_current()
        else:
            assert self._input
            start = 0
            for chunk in self._input.chunks():
                yield np.arange(start, start := start + len(chunk)), _like(chunk.cells(), kept)[0]

    def _merged(self, kept: pl.DataFrame) -> Iterator[tuple[Ints, pl.DataFrame]]:
        """The clean file, with the flagged rows put back."""
        removed = union([self.outcomes.quarantined_rows, self.outcomes.dropped_rows])
        clean_before, total, done, used = (
            removed - np.arange(len(removed)),
            self.summary["rows"]["clean"],
            0,
            0,
        )
        source = self.output("clean")
        names = [name for name in kept.columns if name in source.names()]
        for chunk in source.chunks():
            places = np.arange(done, done := done + len(chunk))
            if not len(chunk) or done > total:
                continue
            rows = places + np.searchsorted(clean_before, places, side="right")
            end = (
                len(kept) if done == total else int(np.searchsorted(self._kept_rows, rows[-1], side="right"))
            )
            known, others = self._kept_rows[used:end], ~np.isin(rows, self._kept_rows[used:end])
            clean, stored = _like(chunk.own_cells(names), kept[used:end])  # type: ignore[attr-defined]
            rows, used = np.concatenate([rows[others], known]), end
            order = np.argsort(rows, kind="stable")
            yield rows[order], pl.concat([clean.filter(others), stored])[order]
        if done != total:
            self.check_current()
            raise DataError(f"{source.paths[0]} was changed after the run. {_AGAIN}")


def _like(read: pl.DataFrame, kept: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Both with the columns of `kept`, in the same types. A file in another format may have only text."""
    theirs, ours = {}, {}
    for stored in kept:
        column = read[stored.name] if stored.name in read.columns else stored.clear(len(read))
        if column.dtype != stored.dtype:
            is_text = pl.String in (column.dtype, stored.dtype)
            column, stored = (
                (as_text(column), as_text(stored)) if is_text else (column.cast(stored.dtype), stored)
            )
        theirs[stored.name], ours[stored.name] = column, stored
    return pl.DataFrame(theirs), pl.DataFrame(ours)
