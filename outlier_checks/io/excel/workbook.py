"""Finds the table in a workbook, and reads its cells with openpyxl."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl
from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.utils import range_boundaries
from openpyxl.utils.datetime import from_excel

from outlier_checks.common.errors import DataError, did_you_mean
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.io.formats import empty_file
from outlier_checks.io.header import (
    HEAD_ROWS,
    find_header,
    header_at,
    is_quarantine_header,
    normalize_name,
    require_header,
)

MAX_UNPACKED_BYTES = 1 << 30
MAX_CELLS = 20_000_000
MAX_ROWS = 1_048_576
GENERAL = "General"
_EMPTY_OR_ZERO_RESULT = re.compile(rb"(?:</f>|<f [^<>]*/>)\s*(?:<v ?/>|<v>0?</v>|</c>)")
_NEVER_CALCULATED = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)""")
_MERGED_RANGE = re.compile(rb"""<(?:\w+:)?mergeCell\s[^<>]*?ref=["']([A-Z]+\d+:[A-Z]+\d+)["']""")
_CHARACTER_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")
_LEAP_DAY_1900 = 60  # a day that only Excel has
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, SyntaxError, LookupError, ValueError, TypeError, OSError)


class ErrorText(str):
    """`#N/A` or `#DIV/0!` as an error of the spreadsheet, not as text that someone typed."""


class UnsavedFormula(str):
    """The text of a formula whose result the workbook does not hold."""


class SheetRow(NamedTuple):
    number: int
    values: list[Any]
    formats: list[str]

    def texts(self) -> list[str]:
        return ["" if value is None else str(value) for value in self.values]


class Sheet(NamedTuple):
    title: str
    header: SheetRow
    rows: list[SheetRow]  # those that are not blank
    has_text_above_header: bool
    has_merged_rows: bool
    other_sheets: list[str]  # that are not empty


class _Markup(NamedTuple):
    """What a search of a sheet's XML finds. openpyxl reports neither in read-only mode."""

    merged: dict[int, dict[int, int]]  # first row of merged cells -> their first column -> their last row
    may_lack_results: bool


class _Candidate(NamedTuple):
    title: str
    header: int
    matches: int
    is_table: bool
    visible: bool


def read_sheet(path: Path, wanted: Sequence[str], options: ReadOptions) -> Sheet:
    with _opened(path, results=True) as book:
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        markup = {title: _markup(sheets[title]) for title in _titles(list(sheets), path, options)}
        found = (_candidate(sheets[title], markup[title], path, wanted, options) for title in markup)
        candidates = [candidate for candidate in found if candidate]
        chosen = _choose(candidates, path, wanted, options)
        merged, may_lack_results = markup[chosen.title]
        rows = list(_rows(sheets[chosen.title], path, markup[chosen.title], may_lack_results))
    header = next(index for index, row in enumerate(rows) if row.number == chosen.header)
    if not wanted and not options.header_line:
        require_header([row.texts() for row in rows[: header + HEAD_ROWS]], header, path)
    others = [candidate.title for candidate in candidates if candidate is not chosen]
    has_merged_rows = any(first > chosen.header for first in merged)
    return Sheet(chosen.title, rows[header], rows[header + 1 :], header > 0, has_merged_rows, others)


@contextmanager
def _opened(path: Path, results: bool) -> Iterator[Any]:
    with path.open("rb") as stream, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and features that we do not read
        try:
            _check_package(zipfile.ZipFile(stream), path)
            book = openpyxl.load_workbook(stream, read_only=True, data_only=results, keep_links=False)
            book._date_formats = set()  # `_value` makes dates: openpyxl turns odd ones into #VALUE!
            with closing(book):
                yield book
        except _DAMAGE as error:
            raise DataError(
                f"{path} is damaged or cut short ({error}). Open it in Excel and save it again as .xlsx."
            ) from error


def _check_package(package: zipfile.ZipFile, path: Path) -> None:
    names = package.namelist()
    if "[Content_Types].xml" not in names or "xl/workbook.bin" in names:
        raise DataError(
            f"{path} is a ZIP archive, or an .ods or .xlsb workbook. Unpack it, or save it as .xlsx or CSV."
        )
    if (size := sum(member.file_size for member in package.infolist())) > MAX_UNPACKED_BYTES:
        raise _too_large(
            path, f"unpacks to {size >> 20:,} MB, and the limit is {MAX_UNPACKED_BYTES >> 20:,} MB"
        )


def _too_large(path: Path, problem: str) -> DataError:
    return DataError(f"{path} {problem}. Save the table as CSV, which has no such limit.")


def _titles(titles: list[str], path: Path, options: ReadOptions) -> list[str]:
    if options.sheet is None:
        return titles
    if named := [title for title in titles if normalize_name(title) == normalize_name(options.sheet)]:
        return named
    raise DataError(
        f"{path} has no sheet {options.sheet!r}, which `read.sheet` names."
        f"{did_you_mean(options.sheet, titles)} Its sheets are: {', '.join(titles)}."
    )


def _candidate(
    sheet: Any, markup: _Markup, path: Path, wanted: Sequence[str], options: ReadOptions
) -> _Candidate | None:
    rows = list(islice(_rows(sheet, path, markup), HEAD_ROWS + (options.header_line or 0)))
    if not rows:
        return None
    if is_quarantine_header(rows[0].texts()[-1]):
        rows = rows[:1]
    elif options.header_line:
        numbers = [row.number for row in rows]
        if options.header_line not in numbers and len(sheet.parent.worksheets) > 1 and not options.sheet:
            return None
        rows = [rows[header_at(numbers, options.header_line, path)]]
    texts = [row.texts() for row in rows]
    margin = min(next(at for at, cell in enumerate(cells) if cell) for cells in texts)
    row, matches = find_header([cells[margin:] for cells in texts], wanted)
    is_table = len(texts[row]) > margin + 1 and len(rows) > row + 1
    return _Candidate(sheet.title, rows[row].number, matches, is_table, sheet.sheet_state == "visible")


def _choose(
    candidates: list[_Candidate], path: Path, wanted: Sequence[str], options: ReadOptions
) -> _Candidate:
    if not candidates:
        if options.header_line:
            header_at([], options.header_line, path)
        raise empty_file(path)
    best = max(candidates, key=lambda one: (one.matches, one.visible, one.is_table))
    equals = [one.title for one in candidates if one[2:] == best[2:]]
    if wanted and len(equals) > 1 and best.matches == len(set(map(normalize_name, wanted))):
        raise DataError(
            f"Several sheets of {path} have the rules' columns: {', '.join(equals)}. Name one in the rules, "
            f"such as `read: {{sheet: {equals[0]!r}}}`."
        )
    return best


def _rows(sheet: Any, path: Path, markup: _Markup, find_formulas: bool = False) -> Iterator[SheetRow]:
    """The rows that are not blank. A cell that is merged over several rows is repeated in each."""
    sheet.reset_dimensions()  # the size that a sheet declares is often wrong, and rows past it would be lost
    formulas = _uncalculated_formulas(sheet, path) if find_formulas else {}
    repeated: dict[int, tuple[int, Any, str]] = {}  # by column: the last row, the value and its format
    cells_read, epoch = 0, sheet.parent.epoch
    for number, cells in enumerate(sheet.iter_rows(), 1):
        cells_read += len(cells)
        if cells_read > MAX_CELLS or number > MAX_ROWS:
            raise _too_large(path, f"has a sheet past the limit of {MAX_CELLS:,} cells or {MAX_ROWS:,} rows")
        formats = [cell.number_format or GENERAL for cell in cells]
        values = [_value(cell, shown, epoch) for cell, shown in zip(cells, formats, strict=True)]
        for column, formula in formulas.get(number, {}).items():
            values[column] = formula
        while values and values[-1] is None:
            values.pop()
            formats.pop()
        if not any(value.strip() if isinstance(value, str) else value is not None for value in values):
            continue
        repeated = {column: cell for column, cell in repeated.items() if cell[0] >= number}
        for column, (_, value, shown) in repeated.items():
            missing = column + 1 - len(values)
            values, formats = values + [None] * missing, formats + [GENERAL] * missing
            if values[column] is None:
                values[column], formats[column] = value, shown
        for column, last_row in markup.merged.get(number, {}).items():
            if column < len(values) and values[column] is not None:
                repeated[column] = last_row, values[column], formats[column]
        yield SheetRow(number, values, formats)


def _value(cell: Any, number_format: str, epoch: datetime) -> Any:
    value = cell.value
    if isinstance(value, str):
        if cell.data_type == "e":
            return ErrorText(value)
        if "_x" in value:
            return _CHARACTER_ESCAPE.sub(lambda code: chr(int(code[1], 16)), value)
        return value or None
    if cell.data_type == "n" and value is not None and (kind := _time_kind(number_format)):
        with suppress(OverflowError, ValueError):  # a number such as 20240131 is no date, and stays a number
            if kind == "duration" or int(value) != _LEAP_DAY_1900:
                return from_excel(value, epoch, timedelta=kind == "duration")
    return value


@lru_cache(maxsize=1024)
def _time_kind(number_format: str) -> str | None:
    if not is_date_format(number_format):
        return None
    return "duration" if is_timedelta_format(number_format) else "date"


def _markup(sheet: Any) -> _Markup:
    merged: dict[int, dict[int, int]] = {}
    may_lack_results, block = False, b""
    with sheet._get_source() as xml:
        while more := xml.read(1 << 20):
            block = block[-1000:] + more
            may_lack_results |= b"<f" in block and _EMPTY_OR_ZERO_RESULT.search(block) is not None
            for cells in _MERGED_RANGE.findall(block) if b"mergeCell" in block else ():
                column, first_row, _, last_row = range_boundaries(cells.decode())
                if last_row > first_row:
                    merged.setdefault(first_row, {})[column - 1] = last_row
    return _Markup(merged, may_lack_results)


def _uncalculated_formulas(results: Any, path: Path) -> dict[int, dict[int, UnsavedFormula]]:
    """By row and column, the formulas that have no saved result. This reads the sheet twice more.

    XlsxWriter saves 0 as every result, and marks the workbook to be calculated when it is opened.
    """
    with zipfile.ZipFile(path) as package:
        parts = (name for name in package.namelist() if name.endswith("workbook.xml"))
        never_calculated = any(_NEVER_CALCULATED.search(package.read(name)) for name in parts)
    found, calculated_columns = [], set()
    with _opened(path, results=False) as book:
        sheet = book[results.title]
        sheet.reset_dimensions()
        for cells, saved_cells in islice(zip(sheet.iter_rows(), results.iter_rows(), strict=True), MAX_ROWS):
            for cell, saved in zip(cells, saved_cells, strict=True):
                if cell.data_type != "f":
                    continue
                if saved.data_type == "n" and not saved.value:
                    found.append((cell, saved.value is None))
                else:
                    calculated_columns.add(cell.column)
    formulas: dict[int, dict[int, UnsavedFormula]] = {}
    for cell, is_empty in found:
        if is_empty or (never_calculated and cell.column not in calculated_columns):
            text = UnsavedFormula(getattr(cell.value, "text", cell.value))
            formulas.setdefault(cell.row, {})[cell.column - 1] = text
    return formulas
