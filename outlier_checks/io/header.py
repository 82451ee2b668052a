"""Finding the header among the first rows, and a rule's column in the header."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from statistics import median_high
from typing import NamedTuple, Self

from outlier_checks.common.errors import DataError, missing_columns
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.parsing.cells import MISSING

HEAD_ROWS = 200  # the header is looked for among this many rows that are not blank
_NUMBER_LIKE = re.compile(r"[-+(]?[\d.,:/ -]*\d(?:[eE][-+]?\d+)?\)?")
_VALUE = re.compile(r"\W{0,3}\d[\d.,:/ TZ+-]*(?:[eE][-+]?\d+)?\W{0,3}")  # a number, an amount or a time
_DATE_OR_TIME = re.compile(r"\d[-/:]\d|\d\.\d\d?\.\d")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b"))


@lru_cache(1 << 14)
def normalize_name(name: str) -> str:
    """A column name in a form that ignores letter case, stray spaces and Unicode variants."""
    return " ".join(unicodedata.normalize("NFKC", name).translate(_INVISIBLE).casefold().split())


def is_quarantine_header(last_name: str) -> bool:
    """Whether a last column is our `_reason`. Such a file has its header on line 1 and no totals row."""
    return re.fullmatch(r"_+reason(_?\d*|_+)", last_name) is not None


@dataclass(frozen=True)
class Columns:
    """The columns of a batch, and where one file keeps each."""

    origin: str  # how messages name the file
    written: dict[str, str]  # each column's distinct name -> its header cell, which may be blank or repeated
    positions: dict[str, int]  # lacks the columns that only other files have
    repeated: str | None = None  # `read.repeated_header`: first or last

    @classmethod
    def of(cls, origin: object, header: Sequence[str], options: ReadOptions) -> Self:
        written: dict[str, str] = {}
        taken = set(header)
        for position, cell in enumerate(header):
            name = stem = cell if cell.strip() else f"column_{position + 1}"
            copy = 1
            while name in written or (name != cell and name in taken):
                copy += 1
                name = f"{stem}_{copy}"
            written[name] = cell
        positions = {name: position for position, name in enumerate(written)}
        return cls(str(origin), written, positions, options.repeated_header)

    @property
    def names(self) -> list[str]:
        return list(self.written)

    @cached_property
    def _by_normalized_name(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name, cell in self.written.items():
            names[normalize_name(cell if cell.strip() else name)].append(name)
        return dict(names)

    def matches(self, name: str) -> list[str]:
        alike = self._by_normalized_name.get(normalize_name(name), [])
        exact = [own for own in alike if self.written[own] == name]
        return exact or ([name] if name in self.written else alike)

    def find(self, name: str) -> str:
        """The batch's name for the column that a rule calls `name`."""
        matches = self.matches(name)
        if not matches:
            raise missing_columns([name], self.names, self.origin)
        if len(matches) > 1 and not self.repeated:
            places = " and ".join(str(self.names.index(own) + 1) for own in matches)
            raise DataError(
                f"{self.origin} repeats the header {name!r}, in columns {places}. Rename one, or say which "
                "is meant with `read: {repeated_header: first}` or `last`."
            )
        return matches[-1 if self.repeated == "last" else 0]

    def require(self, wanted: Sequence[str]) -> None:
        if missing := [name for name in wanted if not self.matches(name)]:
            raise missing_columns(missing, self.names, self.origin)
        for name in wanted:
            self.find(name)

    def without(self, names: Sequence[str]) -> Self:
        gone = {name if name in self.written else self.find(name) for name in names}
        return replace(
            self,
            written={name: cell for name, cell in self.written.items() if name not in gone},
            positions={name: position for name, position in self.positions.items() if name not in gone},
        )


def union_columns(files: Sequence[Columns]) -> list[Columns]:
    """Give every file the columns of all, in the order and spelling of the first file that has each."""
    written: dict[str, str] = {}
    placed = []
    for columns in files:
        unmatched = {normalize_name(name): name for name in written if name not in columns.written}
        positions = {}
        for name, position in columns.positions.items():
            shared = name if name in written else unmatched.pop(normalize_name(name), name)
            written.setdefault(shared, columns.written[name])
            positions[shared] = position
        placed.append(positions)
    return [replace(own, written=written, positions=at) for own, at in zip(files, placed, strict=True)]


class HeaderRow(NamedTuple):
    row: int
    matches: int  # how many wanted names it holds


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> HeaderRow:
    """The first row with the most wanted names; among equals, one that is as full as the table's rows."""
    names = {normalize_name(name) for name in wanted}
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = median_high(filled[len(rows) // 2 :])
    best = (-1, False), 0
    for index, row in enumerate(rows):
        matches = len(names.intersection(map(normalize_name, row))) if names else 0
        unnamed_index = not row[0].strip() and filled[index] == len(row) - 1  # as pandas and R write it
        words = (cell.strip() and not _NUMBER_LIKE.fullmatch(cell.strip()) for cell in row)
        has_names = matches > 0 or any(words) or _are_labels(row)
        plausible = has_names and filled[index] + unnamed_index >= 0.7 * usual
        if (matches, plausible) > best[0]:
            best = (matches, plausible), index
        if plausible and matches == len(names):
            break
    return HeaderRow(best[1], best[0][0])


def _are_labels(cells: Sequence[str]) -> bool:
    """Whether these are numbers that name columns: years, or the 0, 1, 2 that pandas writes."""
    names = list(filter(None, map(str.strip, cells)))
    are_years = all(re.fullmatch(r"(19|20)\d\d", name) for name in names)
    return are_years or (len(names) > 1 and names == list(map(str, range(len(names)))))


def looks_like_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell.strip()) is not None


def require_header(rows: Sequence[Sequence[str]], row: int, origin: object) -> None:
    """Refuse a table whose supposed header, `rows[row]`, has values wherever the rows below it have."""
    if row and all(map(looks_like_value, rows[0])) and len(rows[0]) == len(rows[row]):
        row = 0  # `find_header` passed over rows of values, and stopped at a stray word
    pairs = []
    for position, name in enumerate(map(str.strip, rows[row])):
        below = [cells[position] for cells in rows[row + 1 : row + 30] if position < len(cells)]
        values = list(filter(looks_like_value, below))
        if name.lower() not in MISSING and 2 * len(values) > sum(bool(cell.strip()) for cell in below):
            pairs.append((name, values[0]))
    names = [name for name, _ in pairs]
    are_alike = all(
        looks_like_value(name) and bool(_DATE_OR_TIME.search(name)) == bool(_DATE_OR_TIME.search(value))
        for name, value in pairs
    )
    if names and are_alike and not _are_labels(names) and not _are_labels(rows[row]):
        raise DataError(
            f"{origin} seems to have no header: its first row holds values, such as {names[0]!r}. Add a "
            "header, or for separated text name the columns with `read: {columns: [first, second, ...]}`. "
            "If that row is the header, give its line with `read: {header_line: 1}`."
        )


def header_at(lines: Sequence[int], line: int, origin: object) -> int:
    """Which of the rows that start on `lines` is the one that `read.header_line` names."""
    if line not in lines:
        raise DataError(f"{origin} has no row on line {line}, where `read.header_line` puts the header.")
    return lines.index(line)


def above_header_note(origin: object, line: int) -> str:
    return f"{origin}: the header is on line {line}. What stands above it is not in the outputs."
