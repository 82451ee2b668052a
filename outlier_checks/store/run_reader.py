"""Reads a run folder back: its findings, its flagged rows as they came, and the batch they came in."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints, union
from outlier_checks.common.errors import DataError, OutlierChecksError
from outlier_checks.common.locations import child, without_credentials
from outlier_checks.config.load import load_config
from outlier_checks.decisions.identity import IdentifiedRows, RowIdentifier, find_column, sample_rows
from outlier_checks.engine.baseline.fits import RuleFit
from outlier_checks.engine.baseline.state import BaselineState
from outlier_checks.engine.engine import Engine
from outlier_checks.engine.explain.findings import SCHEMA
from outlier_checks.engine.outcomes import RowOutcomes
from outlier_checks.engine.prepare.units import Unit, standard
from outlier_checks.io import Source, concat, open_files
from outlier_checks.io.cell_types import as_text
from outlier_checks.io.file_source import file_digest
from outlier_checks.io.open_data import open_data
from outlier_checks.parsing.parser import TextParser
from outlier_checks.store.manifest import BASELINE, FINDINGS, FITS, KEPT_ROWS, csv_codec
from outlier_checks.store.run_folder import SUMMARY, StoredRun

_RERUN_ADVICE = "Run the check again; the decisions are safe in the ledger."
FINDINGS_SCHEMA = pl.Schema([*SCHEMA.items(), ("key", pl.String), ("file", pl.String), ("line", pl.Int64)])


def ledger_of(summary: Mapping[str, Any]) -> str | None:
    """The ledger that a run used. A URL's password is not stored, so the driver must find it elsewhere."""
    place = summary.get("review", summary["rules"]).get("ledger")
    return place and re.sub(r":\*\*\*(?=@)|(?<=[?&])[\w-]+=\*\*\*&?", "", place).rstrip("?&")


def read_findings(run: StoredRun) -> pl.DataFrame:
    """A run's findings with the current columns, whichever version or engine wrote them."""
    with _reading(run, FINDINGS):
        findings = _read_table(run.file(FINDINGS))
        if not {"row", "rule", "action"} <= set(findings.columns):
            raise ValueError
        if findings.schema != FINDINGS_SCHEMA:
            findings = pl.concat([FINDINGS_SCHEMA.to_frame(), findings], how="diagonal")
            findings = findings.sort("row", maintain_order=True)
        return findings


def read_kept_rows(run: StoredRun) -> tuple[Ints, pl.DataFrame]:
    """The numbers and the cells of the rows in review.parquet."""
    with _reading(run, KEPT_ROWS):
        *cells, rows = _read_table(run.file(KEPT_ROWS))
        return rows.to_numpy(), pl.DataFrame({column.name: column for column in cells})


def _read_table(path: Path) -> pl.DataFrame:
    """Spark writes a folder of files, whose names sort in the order of the rows."""
    files = sorted(path.glob("[!._]*.parquet")) if path.is_dir() else [path]
    return pl.concat([pl.read_parquet(file.read_bytes()) for file in files])


@contextmanager
def _reading(run: StoredRun, name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, LookupError, TypeError, ValueError, pl.exceptions.PolarsError) as error:
        file = without_credentials(child(run.location, name))
        raise DataError(f"{file} is missing or damaged. {_RERUN_ADVICE}") from error


class RunFolder:
    """Reads one finished run.

    The kept rows are those in review.parquet: the flagged ones and a sample, with their original cells.
    `flagged` numbers the rows that can be decided.
    """

    def __init__(self, run: StoredRun) -> None:
        self.run, self.summary = run, run.summary
        with _reading(run, SUMMARY):
            self.run_id: str = self.summary["run_id"]
            self.config = load_config(self.summary["rules"])
            self.size: int = self.summary["rows"]["input"]
        self.findings = read_findings(run)
        self.outcomes = RowOutcomes(self.size, self.findings, ())
        self.flagged: Ints = self.findings["row"].unique(maintain_order=True).to_numpy()
        self.is_from_spark = self.summary.get("engine") == "spark"
        self._kept_rows, self._kept = self._read_spark_rows() if self.is_from_spark else read_kept_rows(run)
        run.check_current()
        with _reading(run, SUMMARY):
            if self.is_from_spark:
                self.flagged, self.manifest = self._kept_rows, self._spark_manifest()
                self.sample = self._kept[sample_rows(len(self._kept))]
            else:
                self.manifest = self.summary["review"]
                self.sample = self.cells(sample_rows(self.manifest["first_piece"]))
            if any(rule.method.inputs is None for rule in self.config.rules.values()):
                # The engine's config has the input columns that the fit chose.
                self.config = Engine(self.config, self.baseline, self.fits).config
            self.own_names = {
                name: find_column(name, self._kept.columns) or name for name in self.config.run_inputs
            }
            self.own_names |= self.manifest["columns"]
            self.ambiguous: list[str] = self.manifest.get("ambiguous", [])
            self.identifier = RowIdentifier(self.config, self.parser(), self.sample, self.own_names)
        self.formats, self.own_name = self.identifier.formats, self.identifier.own_name

    def _read_spark_rows(self) -> tuple[Ints, pl.DataFrame]:
        """A Spark run keeps no rows for the review, but its quarantined and dropped ones are as they came."""
        self.manifest = {"input_extension": "parquet", "sha256": {}}
        quarantined = concat(self.output("quarantine").chunks())
        names = [name for name in quarantined.columns if name not in self.summary["our_columns"]]
        parts = [quarantined]
        if self.summary["rows"]["dropped"]:
            parts.append(concat(self.output("dropped").chunks()))
        cells = pl.concat(pl.DataFrame({name: part[name] for name in names}) for part in parts)
        rows = np.concatenate([self.outcomes.quarantined_rows, self.outcomes.dropped_rows])
        numbers = quarantined[self.summary["our_columns"][0]].to_numpy()
        if len(rows) != len(cells) or not np.array_equal(numbers, self.outcomes.quarantined_rows):
            raise DataError(f"The files of {self.run} were changed after the run. {_RERUN_ADVICE}")
        return np.sort(rows), cells[np.argsort(rows)]

    def _spark_manifest(self) -> dict[str, Any]:
        times = (cells for cells in self._kept if cells.dtype.is_temporal())
        units = {cells.name: vars(Unit.of(standard(cells))) for cells in times}
        return self.manifest | {"columns": {}, "units": units, "decimal_hint": ".", "input_files": []}

    def parser(self) -> TextParser:
        return TextParser(self.config.read, decimal_hint=self.manifest["decimal_hint"])

    def unit(self, column: str) -> Unit:
        return Unit(**self.manifest["units"].get(column, {}))

    def kept(self, names: Sequence[str]) -> tuple[Ints, pl.DataFrame]:
        """The numbers of the kept rows, and some of their columns."""
        return self._kept_rows, pl.DataFrame({name: self._kept[name] for name in names})

    def cells(self, rows: Ints) -> pl.DataFrame:
        """The cells of kept rows, as they came."""
        return self._kept[np.searchsorted(self._kept_rows, rows)]

    def any_cells(self, rows: Ints) -> pl.DataFrame | None:
        """The cells of any rows, kept or not. None if the run failed and its input is gone."""
        is_kept = np.isin(rows, self._kept_rows)
        if is_kept.all():
            return self.cells(rows)
        places, source = rows[~is_kept], self.output("clean") if self.summary["passed"] else self._input
        if source is None:
            return None
        if self.summary["passed"]:
            places = places - np.searchsorted(self._removed, places)
        parts, start = [], 0
        for chunk in source.chunks():
            here = places[(places >= start) & (places < start + len(chunk))] - start
            if len(here):
                parts.append(chunk.take(here).cells())
            start += len(chunk)
            if start > places[-1]:
                self.run.check_current()
                order = np.argsort(np.concatenate([rows[~is_kept], rows[is_kept]]))
                return pl.concat(_with_same_types(pl.concat(parts), self.cells(rows[is_kept])))[order]
        raise DataError(f"{source.paths[0]} was changed after the run. {_RERUN_ADVICE}")

    @cached_property
    def _removed(self) -> Ints:
        return union([self.outcomes.quarantined_rows, self.outcomes.dropped_rows])

    def outcome_names(self, rows: Ints) -> list[str]:
        aside = [np.isin(rows, self.outcomes.quarantined_rows), np.isin(rows, self.outcomes.dropped_rows)]
        return np.select(aside, ["quarantined", "dropped"], "clean").tolist()

    @cached_property
    def identified(self) -> IdentifiedRows:
        return self.identifier.identify(pl.Series(self.flagged), self.cells(self.flagged))

    @cached_property
    def repeated_keys(self) -> pl.Series:
        """The keys of flagged rows that another row has too."""
        if not self.config.key:
            return pl.Series(dtype=pl.String)
        chunks = (cells for _, cells in self.chunks([self.own_names[name] for name in self.config.key]))
        flagged = self.identified.rows["key"].drop_nulls().implode()
        return self.identifier.repeated_keys(chunks, lambda keys: keys.is_in(flagged))

    @cached_property
    def codec(self) -> str:
        files = map(self._checked_file, [f"quarantine.{self.summary['extension']}"])  # lazy: seldom read
        return csv_codec(files, self.summary["extension"], self.config.read)

    @cached_property
    def baseline(self) -> BaselineState | None:
        if not (used := self.summary["baseline"]):
            return None
        path = self._checked_file(BASELINE, used["sha256"])
        return BaselineState.from_json(path.read_bytes(), path)

    @cached_property
    def fits(self) -> dict[str, RuleFit]:
        """By rule: those of the baseline, or else what the run has stored of the batch's own."""
        if self.baseline or FITS not in self.summary["files"]:
            return self.baseline.fits if self.baseline else {}
        path = self._checked_file(FITS)
        return BaselineState.from_json(path.read_bytes(), path).fits

    def _checked_file(self, name: str, digest: str | None = None) -> Path:
        path, digest = self.run.file(name), digest or self.manifest["sha256"].get(name)
        if not path.exists() or (digest and file_digest(path) != digest):
            self.run.check_current()
            file = without_credentials(child(self.run.location, name))
            raise DataError(f"{file} was changed or removed after the run. {_RERUN_ADVICE}")
        return path

    def output(self, name: str) -> Source:
        """One of the folder's tables of rows, such as `clean`."""
        path = self._checked_file(f"{name}.{self.summary['extension']}")
        return self.open_written([path], self.summary["extension"])

    def open_written(self, paths: Sequence[Path], extension: str) -> Source:
        """Files that were written from this run's rows."""
        ours: dict[str, Any] = {"header_line": 1, "totals": "data", "sheet": None}
        if extension != self.manifest["input_extension"]:
            ours["separator"] = None
        return open_files(paths, [], self.config.read.model_copy(update=ours))

    @property
    def has_every_row(self) -> bool:
        return self.summary["passed"] or len(self._kept) == self.size or self._input is not None

    @cached_property
    def _input(self) -> Source | None:
        """A failed run has no clean file, but its input may still be as it was."""
        with suppress(OutlierChecksError):
            if files := self.manifest["input_files"]:
                source = open_data(files, self.config.run_inputs, self.config)
                return source if source.digest() == self.summary["input"]["sha256"] else None
        return None

    def chunks(self, names: Sequence[str]) -> Iterator[tuple[Ints, pl.DataFrame]]:
        """The batch as it came, with its row numbers. Only the kept rows unless `has_every_row`."""
        _, kept = self.kept(names)
        if len(kept) == self.size or not self.has_every_row:
            yield self._kept_rows, kept
        elif self.summary["passed"]:
            yield from self._merged(kept)
            self.run.check_current()
        else:
            assert self._input
            start = 0
            for chunk in self._input.chunks():
                yield start + np.arange(len(chunk)), _with_same_types(chunk.cells(), kept)[0]
                start += len(chunk)

    def _merged(self, kept: pl.DataFrame) -> Iterator[tuple[Ints, pl.DataFrame]]:
        """The clean file, with the kept rows put back in their places."""
        clean_before, total = self._removed - np.arange(len(self._removed)), self.summary["rows"]["clean"]
        done = used = 0
        source = self.output("clean")
        names = [name for name in kept.columns if name in source.names()]
        for chunk in source.chunks():
            places = done + np.arange(len(chunk))
            done += len(chunk)
            if not len(chunk) or done > total:
                continue
            rows = places + np.searchsorted(clean_before, places, side="right")
            end = (
                len(kept) if done == total else int(np.searchsorted(self._kept_rows, rows[-1], side="right"))
            )
            known, others = self._kept_rows[used:end], ~np.isin(rows, self._kept_rows[used:end])
            clean, stored = _with_same_types(chunk.own_cells(names), kept[used:end])  # type: ignore[attr-defined]
            rows, used = np.concatenate([rows[others], known]), end
            order = np.argsort(rows, kind="stable")
            yield rows[order], pl.concat([clean.filter(others), stored])[order]
        if done != total:
            self.run.check_current()
            raise DataError(f"{source.paths[0]} was changed after the run. {_RERUN_ADVICE}")


def _with_same_types(read: pl.DataFrame, kept: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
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
