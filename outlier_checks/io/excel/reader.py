"""Rows of a worksheet. Each cell keeps its own type and number format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from openpyxl.utils import get_column_letter

from outlier_checks.common.arrays import Ints
from outlier_checks.common.errors import DataError
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.io.cell_types import ColumnTypes
from outlier_checks.io.excel.workbook import GENERAL, MAX_CELLS, Sheet, UnsavedFormula, read_sheet
from outlier_checks.io.file_chunk import FileChunk, align_columns
from outlier_checks.io.header import Columns, above_header_note, is_quarantine_header
from outlier_checks.io.totals_rows import TotalsRows

Grid = NDArray[np.object_]


@dataclass(frozen=True, eq=False, kw_only=True)
class SheetChunk(FileChunk):
    values: Grid
    formats: Grid
    types: ColumnTypes

    def __len__(self) -> int:
        return len(self.values)

    def _read(self, positions: list[int]) -> list[pl.Series]:
        names = {position: name for name, position in self.columns.positions.items()}
        return [self.types.series(names[at], self.values[:, at].tolist()) for at in positions]

    def _absent(self, name: str) -> pl.Series:
        return self.types.series(name, [None] * len(self))

    def _take(self, rows: Ints) -> Self:
        return replace(self, values=self.values[rows], formats=self.formats[rows])

    def _replace(self, position: int, rows: Ints, values: pl.Series) -> Self:
        grid = self.values.copy()
        grid[rows, position] = list(map(_in_type_of, values.to_list(), grid[rows, position]))
        return replace(self, values=grid)


def _in_type_of(value: Any, old: Any) -> Any:
    """A column that mixes types is edited as text. A cell that was a number or a date stays one."""
    try:
        if isinstance(value, str) and type(old) in (int, float):
            return float(value.replace(",", "."))
        if isinstance(value, str) and isinstance(old, date):
            return datetime.fromisoformat(value)
    except ValueError:
        pass
    return value


class WorkbookFile:
    decimal_hint: Literal[".", ","] | None = "."

    def __init__(
        self, path: Path, wanted: Sequence[str], options: ReadOptions, notes: list[str], types: ColumnTypes
    ) -> None:
        self.path = path
        sheet = read_sheet(path, wanted, options)
        self.title = sheet.title
        origin = f"{path}, sheet {sheet.title!r}," if sheet.other_sheets else path
        values, formats, self._first_column = _grids(path, sheet)
        self.header_values, self.header_formats = values[0], formats[0]
        self.columns = Columns.of(origin, ["" if cell is None else str(cell) for cell in values[0]], options)
        self.columns.require(wanted)
        if sheet.other_sheets:
            notes.append(f"{path}: read the sheet {sheet.title!r}, and not {', '.join(sheet.other_sheets)}.")
        if sheet.has_text_above_header:
            notes.append(above_header_note(path, sheet.header.number))
        if sheet.has_merged_rows:
            notes.append(f"{path}: a cell that is merged over several rows is repeated in each of them.")

        lines = np.array([row.number for row in sheet.rows], np.intp)
        rows = SheetChunk(
            path=path,
            columns=self.columns,
            lines=lines,
            values=values[1:],
            formats=formats[1:],
            types=ColumnTypes(options.decimal),
        )
        if not is_quarantine_header(self.columns.names[-1]):
            [(rows, _)] = TotalsRows(options, self.decimal_hint, notes).trim(lambda: iter([(rows, 1.0)]))
        # Only now, since a row of units or totals would make a column of numbers one of text.
        for name, position in self.columns.positions.items():
            if UnsavedFormula in types.learn(name, rows.values[:, position].tolist()).types:
                self._report_formulas(rows, name, name in map(self.columns.find, wanted), notes)
        self._rows = replace(rows, types=types)

    def _report_formulas(self, rows: SheetChunk, name: str, is_wanted: bool, notes: list[str]) -> None:
        position = self.columns.positions[name]
        row = list(map(type, rows.values[:, position])).index(UnsavedFormula)
        line = rows.locate(np.array([row]))["line"][0]
        cell = f"{get_column_letter(self._first_column + position + 1)}{line}"
        problem = f"{self.path}: column {name!r} has formulas with no saved result, such as {cell}."
        if is_wanted:
            raise DataError(f"{problem} Open the workbook in Excel and save it, which calculates them.")
        notes.append(f"{problem} The outputs have them as text.")

    def read(self, only_wanted: bool) -> Iterator[tuple[SheetChunk, float]]:
        yield replace(self._rows, columns=self.columns), 1.0


def _grids(path: Path, sheet: Sheet) -> tuple[Grid, Grid, int]:
    """Values and formats from the header down, and how many empty columns on the left they leave out."""
    rows = [sheet.header, *sheet.rows]
    shape = len(rows), max(len(row.values) for row in rows)
    if shape[0] * shape[1] > MAX_CELLS:
        raise DataError(
            f"{path}: the table spans {shape[0]:,} rows up to column {get_column_letter(shape[1])}, past the "
            f"limit of {MAX_CELLS:,} cells. Clear any stray cells on its right, or save it as CSV."
        )
    values, formats = np.empty(shape, object), np.empty(shape, object)
    formats.fill(GENERAL)
    for index, row in enumerate(rows):
        values[index, : len(row.values)] = row.values
        formats[index, : len(row.formats)] = row.formats
    first = next(at for at in range(shape[1]) if any(value is not None for value in values[:, at]))
    return values[:, first:], formats[:, first:], first


def open_workbooks(
    paths: Sequence[Path], wanted: Sequence[str], options: ReadOptions, notes: list[str]
) -> list[WorkbookFile]:
    types = ColumnTypes(options.decimal)
    files = [WorkbookFile(path, wanted, options, notes, types) for path in paths]
    align_columns(files, wanted)
    return files
