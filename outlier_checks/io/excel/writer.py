"""Writing a workbook of values. Text stays text: no cell is a formula."""

import io
import math
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from html import escape
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from zipfile import ZIP64_LIMIT, ZIP_DEFLATED, ZipFile

import polars as pl
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import TIME_FORMATS
from openpyxl.styles.numbers import is_date_format
from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import to_excel
from openpyxl.writer.excel import ExcelWriter

from outlier_checks.common.errors import DataError
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.io.cell_types import as_text, text_of
from outlier_checks.io.excel.reader import SheetChunk, WorkbookFile
from outlier_checks.io.excel.workbook import GENERAL, MAX_ROWS, ErrorText
from outlier_checks.io.file_chunk import FileChunk, InputFile
from outlier_checks.io.source import Writer

_MAX_COLUMNS = 16_384
_MAX_TEXT = 32_767
_SHOWN_DIGITS = 15  # Excel zeroes the digits after these
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")
_NO_ROWS = re.compile(rb"<sheetData ?/>|<sheetData></sheetData>")
_DIMENSION = re.compile(rb"<dimension [^>]*/>")
_NO_DATE = datetime(1980, 1, 1)  # so that the same rows give the same bytes
_OTHER_FORMAT = "Choose another format, such as `--format csv`."


@contextmanager
def excel_writer(path: Path, parts: Sequence[InputFile], options: ReadOptions) -> Iterator[Writer]:
    """openpyxl makes the package and its styles. The rows are spelt here, since it is slow at them."""
    model = parts[0] if isinstance(parts[0], WorkbookFile) else None
    book = Workbook()
    book.properties.created = book.properties.modified = _NO_DATE
    book.remove(book.worksheets[0])
    sheet = book.create_sheet(model.title if model else options.sheet or "Sheet1")
    with TemporaryFile(dir=path.parent) as rows:
        yield (writer := _SheetWriter(sheet, model, rows))
        _save(book, path, rows, writer.dimension())


def _save(book: Workbook, path: Path, rows: IO[bytes], dimension: bytes) -> None:
    """Copy the workbook, whose one sheet is empty, with the rows put in."""
    ExcelWriter(book, ZipFile(empty := io.BytesIO(), "w")).save()  # `book.save` would note the time
    is_huge = rows.tell() > ZIP64_LIMIT // 2
    rows.seek(0)
    with ZipFile(empty) as shell, ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as package:
        for name in shell.namelist():
            with package.open(name, "w", force_zip64=is_huge) as member:  # opened so, it is dated 1980
                if f"/{name}" != book.worksheets[0].path:
                    member.write(shell.read(name))
                    continue
                before, after = _NO_ROWS.split(_DIMENSION.sub(dimension, shell.read(name)))
                member.write(before + b"<sheetData>")
                shutil.copyfileobj(rows, member)
                member.write(b"</sheetData>" + after)


class _SheetWriter:
    def __init__(self, sheet: Any, model: WorkbookFile | None, output: IO[bytes]) -> None:
        self._sheet, self._model, self._output = sheet, model, output
        self._rows = 0
        self._letters: list[str] = []
        self._style: Callable[[type, str], str] = cache(self._new_style)

    def dimension(self) -> bytes:
        return f'<dimension ref="A1:{(self._letters or "A")[-1]}{max(self._rows, 1)}"/>'.encode()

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
        if model := self._model:  # a header may be a year or a date
            for index, name in enumerate(chunk.columns.names):
                if (at := model.columns.positions.get(name)) is not None:
                    header[index] = model.header_values[at], model.header_formats[at]
        self._letters = [get_column_letter(index + 1) for index in range(len(names))]
        for letter, name, values in zip(self._letters, names, columns, strict=True):
            longest = max(len(str(value)) for value in [name, *values[:100]])  # too narrow shows as ####
            self._sheet.column_dimensions[letter].width = min(max(longest + 3, 12), 80)
        self._sheet.freeze_panes = "A2"
        self._append(header)

    def _append(self, row: Sequence[tuple[Any, str]]) -> None:
        self._rows += 1
        cells = [
            f'<c r="{letter}{self._rows}"{self._style(type(value), shown)}{self._content(value)}</c>'
            for letter, (value, shown) in zip(self._letters, row, strict=True)
            if value is not None
        ]
        self._output.write(f'<row r="{self._rows}">{"".join(cells)}</row>'.encode(errors="replace"))

    def _new_style(self, kind: type, number_format: str) -> str:
        """A time needs a format that shows it as one."""
        if kind in TIME_FORMATS and not is_date_format(number_format):
            number_format = TIME_FORMATS[kind]
        if number_format == GENERAL:
            return ""
        cell = WriteOnlyCell(self._sheet)
        cell.number_format = number_format
        return f' s="{cell.style_id}"'

    def _content(self, value: Any) -> str:
        """A cell's XML from its type to its value."""
        if type(value) is int or (isinstance(value, float | Decimal) and math.isfinite(value)):
            return f"><v>{value}</v>"
        if isinstance(value, bool):
            return f' t="b"><v>{value:d}</v>'
        if _is_excel_time(value):
            return f"><v>{to_excel(value)}</v>"
        text = _NOT_IN_XML.sub(lambda sign: f"_x{ord(sign[0]):04X}_", text_of(value) or "")
        if len(text) > _MAX_TEXT:
            raise DataError(
                f"Output row {self._rows:,} has a cell of {len(text):,} characters, and a worksheet cell "
                f"holds at most {_MAX_TEXT:,}. {_OTHER_FORMAT}"
            )
        if isinstance(value, ErrorText):
            return f' t="e"><v>{escape(text, quote=False)}</v>'
        return f' t="inlineStr"><is><t xml:space="preserve">{escape(text, quote=False)}</t></is>'


def _is_excel_time(value: Any) -> bool:
    if isinstance(value, date):
        return value.year >= 1900
    return isinstance(value, time | timedelta)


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
