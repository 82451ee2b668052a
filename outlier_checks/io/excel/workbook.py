"""Finding the table in a workbook, and reading its cells with openpyxl."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl

from outlier_checks.common.errors import DataError, did_you_mean
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.io.formats import empty_file
from outlier_checks.io.header import HEAD_ROWS, find_header, fold, header_at, is_quarantine_header

MAX_UNPACKED_BYTES = 1 << 30
MAX_CELLS = 20_000_000
MAX_ROWS = 1_048_576
GENERAL = "General"
_UNSAVED_RESULT = re.compile(rb"(?:</f>|<f [^<>]*/>)\s*(?:<v ?/>|<v></v>|</c>)")
_CONTROL_ESCAPE = re.compile(r"_x(00[01][0-9A-F])_")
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
    titled: bool  # there is text above the header
    passed_over: list[str]  # other sheets that are not empty


class _Candidate(NamedTuple):
    title: str
    header: int
    matches: int
    is_table: bool
    visible: bool


def read_sheet(path: Path, wanted: Sequence[str], options: ReadOptions) -> Sheet:
    with _opened(path, results=True) as book:
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        candidates = [
            candidate
            for title in _titles(list(sheets), path, options)
            if (candidate := _candidate(sheets[title], path, wanted, options))
        ]
        chosen = _choose(candidates, path, wanted, options)
        formulas = _formulas(path, chosen.title) if _may_lack_results(path) else {}
        rows = list(_rows(sheets[chosen.title], path, formulas))
    header = next(index for index, row in enumerate(rows) if row.number == chosen.header)
    others = [candidate.title for candidate in candidates if candidate is not chosen]
    return Sheet(chosen.title, rows[header], rows[header + 1 :], header > 0, others)


@contextmanager
def _opened(path: Path, results: bool) -> Iterator[Any]:
    with path.open("rb") as stream, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and features that we do not read
        try:
            _check_package(zipfile.ZipFile(stream), path)
            book = openpyxl.load_workbook(stream, read_only=True, data_only=results, keep_links=False)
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
    if named := [title for title in titles if fold(title) == fold(options.sheet)]:
        return named
    raise DataError(
        f"{path} has no sheet {options.sheet!r}, which `read.sheet` names."
        f"{did_you_mean(options.sheet, titles)} Its sheets are: {', '.join(titles)}."
    )


def _candidate(sheet: Any, path: Path, wanted: Sequence[str], options: ReadOptions) -> _Candidate | None:
    rows = list(islice(_rows(sheet, path, {}), HEAD_ROWS + (options.header_line or 0)))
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
    if wanted and len(equals) > 1 and best.matches == len(set(map(fold, wanted))):
        raise DataError(
            f"Several sheets of {path} have the rules' columns: {', '.join(equals)}. Name one in the rules, "
            f"such as `read: {{sheet: {equals[0]!r}}}`."
        )
    return best


def _rows(sheet: Any, path: Path, formulas: dict[tuple[int, int], str]) -> Iterator[SheetRow]:
    sheet.reset_dimensions()  # the size that a sheet declares is often wrong, and rows past it would be lost
    cells_read = 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        cells_read += len(cells)
        if cells_read > MAX_CELLS or number > MAX_ROWS:
            raise _too_large(path, f"has a sheet past the limit of {MAX_CELLS:,} cells or {MAX_ROWS:,} rows")
        values = [cell.value if cell.data_type == "n" else _value(cell) for cell in cells]
        for column, cell in enumerate(cells if formulas else ()):
            if cell.value is None and cell.data_type == "n" and (number, column) in formulas:
                values[column] = UnsavedFormula(formulas[number, column])
        while values and values[-1] is None:
            values.pop()
        if any(value.strip() if isinstance(value, str) else value is not None for value in values):
            yield SheetRow(number, values, [cell.number_format or GENERAL for cell in cells[: len(values)]])


def _value(cell: Any) -> Any:
    value = cell.value
    if not isinstance(value, str):
        return value
    if cell.data_type == "e":
        return ErrorText(value)
    return (
        _CONTROL_ESCAPE.sub(lambda code: chr(int(code[1], 16)), value) if "_x00" in value else value or None
    )


def _may_lack_results(path: Path) -> bool:
    """A quick look, since finding the formulas takes a second reading."""
    with zipfile.ZipFile(path) as package:
        for name in package.namelist():
            if "worksheets/" in name:
                with package.open(name) as member:
                    piece = b""
                    while more := member.read(1 << 20):
                        piece = piece[-1000:] + more
                        if b"<f" in piece and _UNSAVED_RESULT.search(piece):
                            return True
    return False


def _formulas(path: Path, title: str) -> dict[tuple[int, int], str]:
    with _opened(path, results=False) as book:
        book[title].reset_dimensions()
        return {
            (cell.row, cell.column - 1): str(getattr(cell.value, "text", cell.value))
            for cells in islice(book[title].iter_rows(), MAX_ROWS)
            for cell in cells
            if cell.data_type == "f"
        }
