"""What a run stores in its folder for explain, review and release. Slow work is left until then."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from outlier_checks.common.arrays import union
from outlier_checks.common.errors import ConfigError
from outlier_checks.common.locations import is_url, without_credentials
from outlier_checks.common.read_options import ReadOptions, find_encoding
from outlier_checks.common.table_protocol import Table
from outlier_checks.config.config import Config
from outlier_checks.decisions.identity import cells_at, own_names, sample_rows
from outlier_checks.engine.baseline.fits import RuleFit
from outlier_checks.engine.baseline.state import BaselineState
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.outcomes import our_column_names
from outlier_checks.engine.prepare.columns import is_text
from outlier_checks.engine.prepare.groups import key_text
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.io.cell_types import as_text
from outlier_checks.io.file_chunk import FileChunk
from outlier_checks.io.file_source import file_digest
from outlier_checks.io.formats import file_type_of
from outlier_checks.io.source import Source
from outlier_checks.io.text_files import TextFile, shared_style
from outlier_checks.store.ledger import Ledger

FINDINGS = "findings.parquet"
KEPT_ROWS = "review.parquet"
BASELINE = "baseline.json"
FITS = "fits.json"  # of a batch that had no baseline, in the format of a baseline
REPORT = "report.html"
CHARTS = "charts.json"
SET_ASIDE = ("quarantine", "dropped")

_TIME_AND_OFFSET = r"^\s*(\d{4}-\d\d-\d\d[T ]\d\d:[\d:.]+)([+-]\d\d):?(\d\d)?\s*$"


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
    """One key column as text. A time keeps its offset, since in UTC it could read as another row's key."""
    key = key_text(cells)
    if cells.dtype != pl.Datetime and not is_text(cells.dtype):
        return key
    text = as_text(cells.alias(""))
    if not text.str.contains(":", literal=True).any():
        return key
    local, hours, minutes = text.str.extract_groups(_TIME_AND_OFFSET).struct.unnest()
    offset = hours + ":" + minutes.fill_null("00")
    return (key_text(local) + offset).zip_with((offset != "+00:00").fill_null(False), key)


def _ambiguous_names(table: Table) -> list[str]:
    """Of columns with a repeated header, those that their name does not single out."""
    if not isinstance(table, FileChunk):
        return []
    columns = table.columns
    repeated = (name for name in columns.names if len(columns.matches(name)) > 1)
    return [name for name in repeated if not columns.repeated or columns.find(name) != name]


def csv_codec(paths: Iterable[Path], extension: str, options: ReadOptions) -> str:
    """The encoding that a correction to these files is written in. Other formats hold any character."""
    if file_type_of(extension) != "csv" or find_encoding(options.encoding).name.startswith("utf"):
        return "utf-8"
    files = [TextFile(path, options) for path in paths]
    for file in files:
        next(file.blocks(1))  # a byte-order mark overrules the option
    return shared_style([file.style for file in files]).codec if files else "utf-8"


def check_outside(ledger: Path, folder: Path) -> None:
    """Refuses a ledger inside a run folder, where a rerun would delete it."""
    if Path(os.path.realpath(ledger)).is_relative_to(os.path.realpath(folder)):  # `resolve` fails on a loop
        raise ConfigError(
            f"The ledger {ledger} is inside the run folder {folder}, which each run replaces. "
            "Keep the ledger, or write the run, somewhere else."
        )


def write_fits(folder: Path, fits: dict[str, RuleFit]) -> None:
    """Saves the fits of a run with no baseline, so that `explain` need not fit the batch again."""
    if fits:
        state = BaselineState({name: {} for name in fits}, fits, {}, {})
        with suppress(ValueError):  # JSON has no infinity; `explain` then does fit again
            (folder / FITS).write_bytes(state.to_json().encode(errors="replace"))


class Manifest:
    """Gathers the `review` entry of summary.json, and the rows of review.parquet, from a run's chunks."""

    def __init__(self, config: Config, source: Source) -> None:
        self._config, self._source = config, source
        self._first: dict[str, Any] = {}
        self._units: dict[str, Unit] = {}
        self._fits: dict[str, RuleFit] = {}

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
            self._fits = {name: result.fit for name, result in chunk.rule_results.items() if result.fit}
        for name, values in chunk.batch.values.items():
            if values.dtype.is_temporal():
                self._units[name] = Unit.of(values)
        cells = cells_at(chunk.table, rows)
        return cells.hstack([pl.Series(our_column_names(cells.columns)[0], rows + chunk.first_row, pl.Int64)])

    def write_fits(self, folder: Path) -> None:
        write_fits(folder, self._fits)

    def as_mapping(self, folder: Path, extension: str) -> dict[str, Any]:
        """Call this last, once the tables are written."""
        files = [folder / f"{name}.{extension}" for name in SET_ASIDE]
        origin, here = self._source.origin, str(Path.cwd())
        inputs = [] if origin.keys() & {"query", "snapshot"} else origin["files"]  # only files can be reread
        return {
            "ledger": self._config.ledger and str(Ledger(self._config.ledger)),
            "input_files": [
                without_credentials(file) if is_url(file) else os.path.join(here, file)  # noqa: PTH118 - faster
                for file in inputs
            ],
            "input_extension": self._source.extension,
            "decimal_hint": self._source.parser.decimal_hint,
            **self._first,
            "units": {name: {"kind": unit.kind, "zone": unit.zone} for name, unit in self._units.items()},
            "sha256": {file.name: file_digest(file) for file in files if file.exists()},
        }
