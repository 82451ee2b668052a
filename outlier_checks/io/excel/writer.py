"""Writes a workbook of values with XlsxWriter. Text stays text: no cell is a formula."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
from openpyxl.cell.cell import TIME_FORMATS
from openpyxl.styles.numbers import is_date_format
from openpyxl.utils.datetime import to_excel
from xlsxwriter import Workbook
from xlsxwriter.exceptions import InvalidWorksheetName
from xlsxwriter.worksheet import FORMULA_ERROR_CODES

from outlier_checks.common.errors import DataError
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.engine.prepare.units import require_finite_dates
from outlier_checks.io.cell_types import as_text, text_of
from outlier_checks.io.excel.reader import SheetChunk, WorkbookFile
from outlier_checks.io.excel.workbook import GENERAL, MAX_ROWS, ErrorText
from outlier_checks.io.file_chunk import FileChunk, InputFile
from outlier_checks.io.source import Writer

_MAX_COLUMNS = 16_384
_MAX_TEXT = 32_767
_SHOWN_DIGITS = 15  # Excel zeroes the digits after these
_NO_DATE = datetime(1980, 1, 1)  # so that the same rows give the same bytes
_OTHER_FORMAT = "Choose another format, such as `--format csv`."


@contextmanager
def excel_writer(path: Path, parts: Sequence[InputFile], options: ReadOptions) -> Iterator[Writer]:
    template = parts[0] if parts and isinstance(parts[0], WorkbookFile) else None
    with TemporaryDirectory(dir=path.parent) as scratch:
        book = Workbook(path, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        book.set_properties({"created": _NO_DATE})
        try:
            sheet = book.add_worksheet(template.title if template else options.sheet)
        except InvalidWorksheetName:  # other programs allow names that Excel does not
            sheet = book.add_worksheet()
        try:
            yield _SheetWriter(book, sheet, template)
            book.close()
        finally:
            with suppress(OSError):
                sheet.row_data_fh.close()


class _ExactNumber(float):
    """Keeps all its digits. XlsxWriter formats numbers to 16, where a double may need 17."""

    def __init__(self, number: float | Decimal) -> None:
        self._digits = str(number)

    def __format__(self, specification: str) -> str:
        return self._digits


class _SheetWriter:
    def __init__(self, book: Any, sheet: Any, template: WorkbookFile | None) -> None:
        self._sheet, self._template = sheet, template
        self._rows = 0

        @cache
        def style(kind: type, number_format: str) -> Any:
            if kind in TIME_FORMATS and not is_date_format(number_format):
                number_format = TIME_FORMATS[kind]  # or else the time would show as a number
            return None if number_format == GENERAL else book.add_format({"num_format": number_format})

        self._style: Callable[[type, str], Any] = style

    def write(self, chunk: Any) -> None:
        if max(self._rows, 1) + len(chunk) > MAX_ROWS or len(chunk.names()) > _MAX_COLUMNS:
            raise DataError(
                f"A worksheet holds at most {MAX_ROWS - 1:,} rows and {_MAX_COLUMNS:,} columns, and the "
                f"output has more. {_OTHER_FORMAT}"
            )
        columns = _columns(chunk)
        if not self._rows:
            self._write_header(chunk, [values for values, _ in columns])
        for row in zip(*(zip(values, formats, strict=True) for values, formats in columns), strict=True):
            self._append(row)

    def _write_header(self, chunk: FileChunk, columns: list[list[Any]]) -> None:
        names = [*chunk.columns.written.values(), *chunk.ours.columns]
        header: list[tuple[Any, str]] = [(name or None, GENERAL) for name in names]
        if template := self._template:  # a header may be a year or a date
            for index, name in enumerate(chunk.columns.names):
                if (at := template.columns.positions.get(name)) is not None:
                    header[index] = template.header_values[at], template.header_formats[at]
        for at, (name, values) in enumerate(zip(names, columns, strict=True)):
            longest = max(len(str(value)) for value in [name, *values[:100]])  # too narrow shows as ####
            self._sheet.set_column(at, at, min(max(longest + 3, 12), 80))
        self._sheet.freeze_panes(1, 0)
        self._append(header)

    def _append(self, row: Sequence[tuple[Any, str]]) -> None:
        for column, (value, number_format) in enumerate(row):
            if value is not None:
                self._write_cell(column, value, number_format)
        self._rows += 1

    def _write_cell(self, column: int, value: Any, number_format: str) -> None:
        if isinstance(value, date) and value.year < 1900 and number_format == GENERAL:
            value = text_of(value)  # Excel cannot show it as a date
        sheet, row, style = self._sheet, self._rows, self._style(type(value), number_format)
        if type(value) is int or (isinstance(value, float | Decimal) and math.isfinite(value)):
            sheet.write_number(row, column, _ExactNumber(value), style)
        elif isinstance(value, bool):
            sheet.write_boolean(row, column, value, style)
        elif isinstance(value, date | time | timedelta):
            sheet.write_number(row, column, _ExactNumber(to_excel(value)), style)
        elif isinstance(value, ErrorText) and value in FORMULA_ERROR_CODES:
            sheet.write_error(row, column, value, style)
        elif sheet.write_string(row, column, text := text_of(value) or "", style):
            raise DataError(
                f"Output row {row + 1:,} has a cell of {len(text):,} characters, and a worksheet cell "
                f"holds at most {_MAX_TEXT:,}. {_OTHER_FORMAT}"
            )


def _columns(chunk: FileChunk) -> list[tuple[list[Any], list[str]]]:
    """The values and number formats of each column."""
    general = [GENERAL] * len(chunk)
    if not isinstance(chunk, SheetChunk):
        return [(_storable(column), general) for column in chunk.cells()]
    positions = map(chunk.columns.positions.get, chunk.columns.names)
    own = [
        ([None] * len(chunk), general)
        if at is None
        else (chunk.values[:, at].tolist(), chunk.formats[:, at].tolist())
        for at in positions
    ]
    return own + [(_storable(column), general) for column in chunk.ours]


def _storable(column: pl.Series) -> list[Any]:
    """What a spreadsheet would round, such as a long id or a time in microseconds, becomes text."""
    require_finite_dates(column)
    dtype = column.dtype
    if dtype.is_integer() or dtype.is_decimal():
        digits = as_text(column).str.replace_all(r"\D", "").str.strip_chars("0").str.len_bytes()
        exact = not digits.gt(_SHOWN_DIGITS).any()
    elif dtype == pl.Float32:  # widened, 0.1 would show as 0.10000000149
        return as_text(column).cast(pl.Float64).to_list()
    elif dtype in (pl.Datetime, pl.Time):
        exact = not getattr(dtype, "time_zone", None) and not (column.dt.nanosecond() % 10**6).gt(0).any()
    else:
        exact = dtype in (pl.Float64, pl.Boolean, pl.Date, pl.Duration)
    return (column if exact else as_text(column)).to_list()
