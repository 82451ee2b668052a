"""The separator, header and row width of a separated text file, from its first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import polars as pl

from outlier_checks.common.read_options import ReadOptions
from outlier_checks.io.csv.syntax import Syntax, syntax_for, unquote_one
from outlier_checks.io.formats import empty_file, plain_extension
from outlier_checks.io.header import (
    HEAD_ROWS,
    find_header,
    header_at,
    is_quarantine_header,
    normalize_name,
    require_header,
)
from outlier_checks.io.text_files import LINE_END, TextFile

_HEAD_BYTES = 1 << 20
_SEPARATORS = ",;\t|"
_LINE = re.compile(rf"[^\r\n]*(?:{LINE_END})")
_SEP_LINE = re.compile(rf'"?sep=([\t!#-/:-@\[-`{{-~])"?[,;\t ]*(?:{LINE_END})', re.IGNORECASE)
# Campbell Scientific loggers write a line about the station, the header, its units and its aggregations.
_TOA5_LINE = re.compile(r'"?TOA5"?,')
_LAST_NAME = re.compile(r'_rules\w*"?([^\w" ])"?(\w+)"?[\r\n]*\Z')


@dataclass(frozen=True)
class CsvLayout:
    syntax: Syntax
    raw_header: list[str]
    header_line: int  # 0 where `read.columns` gives the header
    line_end: str
    titled: bool  # there is text above the header
    data_start: int  # in UTF-8 bytes
    data_line: int
    width: int  # cells in each row, counting those that trailing separators make
    is_quarantine: bool  # written by a run, so its header is line 1 and it has no totals row

    @property
    def header(self) -> list[str]:
        return [unquote_one(cell) for cell in self.raw_header]


class _Record(NamedTuple):
    line: int
    end: int
    text: str
    raw_cells: list[str]
    cells: list[str]


def find_layout(file: TextFile, wanted: Sequence[str], options: ReadOptions) -> CsvLayout:
    text = next(file.blocks(_HEAD_BYTES)).data.decode()
    if not text.strip():
        raise empty_file(file.path)
    first_line = next(_LINE.finditer(text))[0]
    file.check_is_text(first_line)
    header_line, start = options.header_line, 0
    last_name = _LAST_NAME.search(first_line[-60:])
    is_quarantine = bool(last_name and is_quarantine_header(last_name[2]))
    is_toa5 = bool(_TOA5_LINE.match(text))
    if last_name and is_quarantine:
        separators, header_line = last_name[1], 1
    elif is_toa5:
        separators, header_line = ",", 2
    elif declared := _SEP_LINE.match(text):
        separators, start = options.separator or declared[1], declared.end()
    else:
        separators = options.separator or _separators(file, text, options)

    multiline = is_quarantine or options.multiline is not False
    candidates: list[tuple[tuple[int, ...], str, list[_Record], int]] = []
    for separator in separators:
        if separator not in text and any(rank[:3] == (len(wanted), True, True) for rank, *_ in candidates):
            continue  # one column cannot beat a table that has every name
        if records := _first_records(text, start, syntax_for(separator), header_line or 0, multiline):
            if options.columns and not header_line:
                records = _with_header(records, options.columns, syntax_for(separator), start)
            skipped = (
                header_at([record.line for record in records], header_line, file.path) if header_line else 0
            )
            searched = records[skipped : skipped + 1] if header_line or not records[0].line else records
            row, matches = find_header([record.cells for record in searched], wanted)
            row += skipped
            candidates.append(((matches, *_regularity(records, row)), separator, records, row))
    if not candidates:
        raise empty_file(file.path)
    (matches, *_), separator, records, row = max(candidates, key=lambda candidate: candidate[0])
    header = records[row]
    if header.line and not header_line and not matches:
        require_header([record.cells for record in records], row, file.path)
    file.learn_line_end(header.text or first_line)
    data_start, data_line = header.end, header.line + len(re.findall(LINE_END, header.text))
    if not header.line:
        data_line = 1 + bool(start)
    for line in islice(_LINE.finditer(text, data_start), 2 if is_toa5 else 0):
        data_start, data_line = line.end(), data_line + 1
    rows = [record.cells for record in records if record.line >= data_line]
    width = _row_width(header.cells, rows)
    return CsvLayout(
        syntax=syntax_for(separator),
        raw_header=header.raw_cells,
        header_line=header.line,
        line_end=file.style.line_end,
        titled=row > 0,
        data_start=len(text[:data_start].encode()),
        data_line=data_line,
        width=max(width, len(header.cells)) if options.short_rows else width,
        is_quarantine=is_quarantine,
    )


def _with_header(records: list[_Record], names: Sequence[str], syntax: Syntax, start: int) -> list[_Record]:
    """Prepends a header of these names, unless the file already has it, as our own outputs do."""
    if find_header([record.cells for record in records], names).matches == len(
        set(map(normalize_name, names))
    ):
        return records
    return [_Record(0, start, "", syntax.quote(pl.Series(names)).to_list(), list(names)), *records]


def _separators(file: TextFile, text: str, options: ReadOptions) -> str:
    """The separators worth trying, the likeliest first. One that is absent stands for a single column."""
    by_name = {"tsv": "\t", "tab": "\t", "psv": "|"}.get(plain_extension(file.path.name))
    order = dict.fromkeys((by_name or (";" if options.decimal == "," else ",")) + _SEPARATORS)
    absent = [separator for separator in order if separator not in text]
    return "".join(separator for separator in order if separator not in absent[1:])


def _first_records(text: str, start: int, syntax: Syntax, header_line: int, multiline: bool) -> list[_Record]:
    """The first records that are not blank."""
    records: list[_Record] = []
    line, counted = 1 + bool(start), 0
    while counted < HEAD_ROWS and (physical := _LINE.match(text, start)):
        # A title may hold a lone quote. In the data it is refused later, with its line.
        found = syntax.first_record(text, start) if multiline else syntax.first_record(physical[0], 0)
        body = physical[0].rstrip("\r\n")
        record, raw = found or (physical[0], [body] if multiline else body.split(syntax.separator))
        start += len(record)
        cells = [unquote_one(cell) for cell in raw] if '"' in record else raw
        if any(map(str.strip, cells)):
            records.append(_Record(line, start, record, raw, cells))
            counted += line >= header_line
        line += 1 if record == physical[0] else len(re.findall(LINE_END, record))
    return records


def _regularity(records: list[_Record], header: int) -> tuple[int, ...]:
    """Ranks the tables that different separators give: higher is more regular."""
    names, rows = records[header].cells, [record.cells for record in records[header + 1 :]]
    width = _row_width(names, rows)
    fitting = sum(len(row) == width for row in rows)
    splits = len(names) > 1 and bool(rows or not header)  # a ragged table is still not one column
    return splits, 2 * fitting >= len(rows), -records[header].line, fitting == len(rows), len(names)


def named_width(header: Sequence[str]) -> int:
    return max((position + 1 for position, cell in enumerate(header) if cell.strip()), default=0)


def _row_width(header: list[str], rows: list[list[str]]) -> int:
    """The number of cells that every row must have. Trailing separators may make it differ from the header.

    Only the usual width is allowed, since one longer row may be an unquoted `1,234` that shifted its cells.
    """
    if not rows:
        return len(header)
    usual = Counter(map(len, rows)).most_common(1)[0][0]
    spare = (cell for row in rows if len(row) == usual for cell in row[len(header) :])
    return usual if usual >= named_width(header) and not any(map(str.strip, spare)) else len(header)
