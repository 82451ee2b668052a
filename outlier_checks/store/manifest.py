"""What a run leaves in its folder for the review. Nothing is worked out here that can wait until then."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints, union
from outlier_checks.common.errors import ConfigError
from outlier_checks.common.locations import local_path
from outlier_checks.common.table import Table
from outlier_checks.config.config import Config
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.outcomes import our_column_names
from outlier_checks.engine.prepare.columns import is_text
from outlier_checks.engine.prepare.keys import key_text
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.io.cell_types import as_text
from outlier_checks.io.file_chunk import FileChunk
from outlier_checks.io.file_source import file_digest
from outlier_checks.io.source import Source

FINDINGS = "findings.parquet"
KEPT_ROWS = "review.parquet"
BASELINE = "baseline.json"
REPORT = "report.html"
SET_ASIDE = ("quarantine", "dropped")

_SAMPLE_ROWS = 1000
_TIME_AND_OFFSET = r"^\s*(\d{4}-\d\d-\d\d[T ]\d\d:[\d:.]+)([+-]\d\d):?(\d\d)?\s*$"


def sample_rows(rows: int) -> Ints:
    """Rows of a run's first piece that show how each column writes its numbers and dates."""
    return np.linspace(0, rows - 1, min(rows, _SAMPLE_ROWS)).round().astype(np.intp)


def cells_at(table: Table, rows: Ints) -> pl.DataFrame:
    """Extension types, such as pandas' periods, come as what they are stored in."""
    cells = table.take(rows).cells()
    wrapped = (column for column in cells if isinstance(column.dtype, pl.BaseExtension))
    return cells.with_columns(column.alias("").ext.storage().alias(column.name) for column in wrapped)


def own_names(table: Table, config: Config) -> dict[str, str]:
    """The table's own name for each column that the rules name."""
    return {
        name: table.columns.find(name) if isinstance(table, FileChunk) else name for name in config.run_inputs
    }


def shown_keys(columns: pl.DataFrame) -> pl.Series:
    """Each row's key as people read and type it."""
    parts = [pl.lit(_shown_key(column).fill_null("")) for column in columns]
    return pl.select(pl.concat_str(parts, separator=", ")).to_series()


def located_findings(chunk: ChunkResult, key: tuple[str, ...]) -> pl.DataFrame:
    """The findings, each with its row's `key`, `file` and `line`."""
    rows = chunk.outcomes.findings["row"].to_numpy()
    keys = shown_keys(chunk.table.select(key)[rows]) if key else pl.lit(None, pl.String)
    return chunk.findings().with_columns(key=keys).hstack(chunk.table.locate(rows))


def _shown_key(cells: pl.Series) -> pl.Series:
    """A time stays on its own clock: in UTC it would read as the key of another row."""
    key = key_text(cells)
    if cells.dtype != pl.Datetime and not is_text(cells.dtype):
        return key
    local, hours, minutes = as_text(cells.alias("")).str.extract_groups(_TIME_AND_OFFSET).struct.unnest()
    offset = hours + ":" + minutes.fill_null("00")
    return (key_text(local) + offset).zip_with((offset != "+00:00").fill_null(False), key)


def _ambiguous_names(table: Table) -> list[str]:
    """Of columns with a repeated header, those that their name does not single out."""
    if not isinstance(table, FileChunk):
        return []
    columns = table.columns
    repeated = (name for name in columns.names if len(columns.matches(name)) > 1)
    return [name for name in repeated if not columns.repeated or columns.find(name) != name]


def check_outside(ledger: Path, folder: Path) -> None:
    if Path(os.path.realpath(ledger)).is_relative_to(os.path.realpath(folder)):  # `resolve` fails on a loop
        raise ConfigError(
            f"The ledger {ledger} is inside the run folder {folder}, which each run replaces. "
            "Keep the ledger, or write the run, somewhere else."
        )


class Manifest:
    def __init__(self, config: Config, source: Source, destination: Path) -> None:
        self._config, self._source, self._destination = config, source, destination
        self._first: dict[str, Any] = {}
        self._units: dict[str, Unit] = {}

    def rows_of(self, chunk: ChunkResult) -> pl.DataFrame:
        """The flagged rows as they came, and the sample, each with its number in the last column."""
        rows = union([chunk.outcomes.findings["row"].to_numpy()])
        if not chunk.first_row:
            rows = union([rows, sample_rows(len(chunk.table))])
            self._first = {
                "first_piece": len(chunk.table),
                "columns": own_names(chunk.table, self._config),
                "ambiguous": _ambiguous_names(chunk.table),
            }
        for name, values in chunk.batch.values.items():
            if values.dtype.is_temporal():
                self._units[name] = Unit.of(values)
        cells = cells_at(chunk.table, rows)
        return cells.hstack([pl.Series(our_column_names(cells.columns)[0], rows + chunk.first_row, pl.Int64)])

    def as_mapping(self, folder: Path, extension: str) -> dict[str, Any]:
        ledger, files = self._config.ledger, [folder / f"{name}.{extension}" for name in SET_ASIDE]
        return {
            "ledger": ledger and str(local_path(ledger, "The ledger").absolute()),
            "folder": str(self._destination.resolve()),
            "input_files": [str(path.absolute()) for path in self._source.paths],
            "input_extension": self._source.extension,
            "decimal_hint": self._source.parser.decimal_hint,
            **self._first,
            "units": {name: {"kind": unit.kind, "zone": unit.zone} for name, unit in self._units.items()},
            "sha256": {file.name: file_digest(file) for file in files if file.exists()},
        }
