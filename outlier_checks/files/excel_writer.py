"""Writing a workbook of values. Text stays text: no cell is a formula."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import polars as pl
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.utils import get_column_letter
from openpyxl.writer.excel import ExcelWriter

from outlier_checks.config.reading import ReadOptions
from outlier_checks.errors import DataError
from outlier_checks.files.excel import SheetRows, WorkbookFile
from outlier_checks.files.rows import Part, Rows
from outlier_checks.files.source import Writer
from outlier_checks.files.values import as_text, text_of
from outlier_checks.files.workbook import GENERAL, MAX_ROWS, ErrorText

_MAX_COLUMNS = 16_384
_MAX_TEXT = 32_767
_SHOWN_DIGITS = 15  # Excel zeroes the digits after these
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")
_NO_DATE = datetime(1980, 1, 1)  # so that the same rows give the same bytes
_OTHER_FORMAT = "Choose another format, such as `--format csv`."


@contextmanager
def excel_writer(path: Path, parts: Sequence[Part], options: ReadOptions) -> Iterator[Writer]:
    model = parts[0] if isinstance(parts[0], WorkbookFile) else None
    book = Workbook(write_only=True)
    book.properties.created = book.properties.modified = _NO_DATE
    sheet = book.create_sheet(model.title if model else options.sheet or "Sheet1")
    try:
        yield _SheetWriter(sheet, model)
        with _UndatedZip(path, "w", ZIP_DEFLATED) as package:  # `book.save` leaves it open after a failure
            ExcelWriter(book, package).save()
    except BaseException:
        with suppress(Exception):
            sheet.close()
        raise


class _UndatedZip(ZipFile):
    def open(self, name: Any, mode: Any = "r", *rest: Any, **options: Any) -> Any:
        if isinstance(name, ZipInfo):
            name.date_time = _NO_DATE.timetuple()[:6]
        return super().open(name, mode, *rest, **options)


class _SheetWriter:
    def __init__(self, sheet: Any, model: WorkbookFile | None) -> None:
        self._sheet, self._model = sheet, model
        self._rows = 0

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

    def _write_header(self, chunk: Rows, columns: list[list[Any]]) -> None:
        names = [*chunk.columns.written.values(), *chunk.ours.columns]
        header: list[tuple[Any, str]] = [(name or None, GENERAL) for name in names]
        if model := self._model:  # a header may be a year or a date
            for index, name in enumerate(chunk.columns.names):
                if (at := model.columns.positions.get(name)) is not None:
                    header[index] = model.header_values[at], model.header_formats[at]
        for index, (name, values) in enumerate(zip(names, columns, strict=True), 1):
            longest = max(len(str(value)) for value in [name, *values[:100]])  # too narrow shows as ####
            self._sheet.column_dimensions[get_column_letter(index)].width = min(max(longest + 3, 12), 80)
        self._sheet.freeze_panes = "A2"
        self._append(header)

    def _append(self, row: Sequence[tuple[Any, str]]) -> None:
        self._rows += 1
        self._sheet.append([None if value is None else self._cell(value, shown) for value, shown in row])

    def _cell(self, value: Any, number_format: str) -> Any:
        cell = WriteOnlyCell(self._sheet)
        if number_format != GENERAL:
            cell.number_format = number_format
        if type(value) is int or (isinstance(value, float | Decimal) and math.isfinite(value)):
            cell.value = str(value)  # openpyxl would round the number to 16 digits
            cell.data_type = "n"
        elif isinstance(value, bool) or _is_excel_time(value):
            cell.value = value
        else:
            text = _NOT_IN_XML.sub(lambda sign: f"_x{ord(sign[0]):04X}_", text_of(value) or "")
            if len(text) > _MAX_TEXT:
                raise DataError(
                    f"Output row {self._rows:,} has a cell of {len(text):,} characters, and a worksheet cell "
                    f"holds at most {_MAX_TEXT:,}. {_OTHER_FORMAT}"
                )
            cell.value = text
            cell.data_type = "e" if isinstance(value, ErrorText) else "s"
        return cell


def _is_excel_time(value: Any) -> bool:
    if isinstance(value, date):
        return value.year >= 1900
    return isinstance(value, time | timedelta)


def _columns(chunk: Rows) -> list[tuple[list[Any], list[str]]]:
    """The values and number formats of each column."""
    general = [GENERAL] * len(chunk)
    if not isinstance(chunk, SheetRows):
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
