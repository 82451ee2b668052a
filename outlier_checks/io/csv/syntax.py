"""The grammar of separated text, and the splitting of a block of it into records.

CSV readers parse well-formed rows quickly, but each one silently shifts or swallows some malformed row. These
patterns, which both Polars and `re` understand, decide what is well-formed, and rewrite the rows that
Polars' reader cannot split.
"""

import re
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints, blocks
from outlier_checks.io.text_files import LINE_END, cut_at, split_lines, without_line_ends

_OPEN_QUOTE = r'"[^"]*(?:""[^"]*)*'
_QUOTED = _OPEN_QUOTE + '"'
_PADDED_QUOTED = rf"\A *{_QUOTED} *\z"
_COUNTED_AT_ONCE = 1 << 14


class Syntax:
    """The regular expressions for cells and records with one separator."""

    def __init__(self, separator: str) -> None:
        self.separator = separator
        self._mark = mark = f"\\x{ord(separator):02x}"
        plain, rest = rf'[^"{mark}\r\n]', rf"[^{mark}\r\n]*"
        self._standard_cell = f"(?:{_QUOTED}|{plain}*)"
        # Beyond the standard: spaces around quotes, `5" pipe` and `"Big" Joe`.
        visible = rf'[^" {mark}\r\n]'
        self._cell = rf'(?: *{_QUOTED} *| *{visible}{rest}| *"{plain}*" *{visible}{rest}| *)'
        self.record = f"{self._cell}(?:{mark}{self._cell})*(?:{LINE_END})"
        self.open_record = rf"\A(?:{self._cell}{mark})* *{_OPEN_QUOTE}\z"

    def standard_record(self, width: int | None) -> str:
        """A record by RFC 4180, of this many cells or of any number."""
        more = "*" if width is None else f"{{{width - 1}}}"
        return rf"\A{self._standard_cell}(?:{self._mark}{self._standard_cell}){more}(?:{LINE_END})\z"

    def blank_record(self, width: int) -> str:
        # In a table of one column, `""` is how writers tell a missing value from a blank line.
        cell = r'[ \t]*(?:""[ \t]*)?' if width > 1 else r"[ \t]*"
        return rf"\A{cell}(?:{self._mark}{cell})*[\r\n]*\z"

    def widths(self, records: pl.Series) -> pl.Series:
        return self._with_last_separator(records).str.count_matches(self._cell + self._mark)

    def raw_cells(self, records: pl.Series) -> pl.Series:
        """A list of cells for each record, with their quotes and spaces."""
        if not records.str.contains('"', literal=True).any():
            return without_line_ends(records).str.split(self.separator)
        cells = self._with_last_separator(records).str.extract_all(self._cell + self._mark)
        return cells.list.eval(pl.element().str.strip_suffix(self.separator))

    def standardised(self, records: pl.Series) -> pl.Series:
        """The records with the same cells, requoted as RFC 4180 requires."""
        odd = (~records.str.contains(self.standard_record(None))).arg_true()
        if odd.is_empty():
            return records
        cells = self.quote(unquote(self.raw_cells(records.gather(odd)).explode()), always=True)
        return records.clone().scatter(odd, cells.reshape((len(odd), -1)).arr.join(self.separator) + "\n")

    def with_open_quotes_as_text(self, lines: pl.Series) -> pl.Series:
        """Each line as a whole record. One whose quote does not close is split at every separator."""
        broken = (~lines.str.contains(rf"\A{self.record}\z")).arg_true()
        fixed = []
        for line in lines.gather(broken):
            body = line.rstrip("\r\n")
            cells = (unquote_one(cell) for cell in body.split(self.separator))
            quoted = ('"' + cell.replace('"', '""') + '"' if '"' in cell else cell for cell in cells)
            fixed.append(self.separator.join(quoted) + line[len(body) :])
        return lines.clone().scatter(broken, fixed) if fixed else lines

    def first_joined_by_stray_quotes(self, records: pl.Series, spans: Ints, width: int) -> int | None:
        """The first record of several lines that are more likely rows between two stray quotes.

        Most such lines have the table's width, and have numbers in the same column.
        """
        rows = np.flatnonzero(spans > 1)
        if width < 2 or not len(rows):
            return None
        text, cell = pl.col("text"), pl.col("cell").str.strip_chars(' "')
        found = (
            pl.LazyFrame({"row": rows, "text": records.gather(rows)})
            .filter(text.str.count_matches(self.separator, literal=True) >= 2 * (width - 1))
            .with_columns(text.str.extract_all(r"[^\r\n]+"))
            .with_columns(enough=(0.8 * text.list.len()).clip(2))
            .explode("text")
            .with_columns(cell=text.str.split(self.separator), position=pl.lit(list(range(width))))
            .filter(pl.col("cell").list.len() == width)
            .explode("cell", "position")
            .with_columns(is_number=cell.str.contains(r"^\W{0,3}\d[\d.,:/ -]*\W{0,3}$"), is_empty=cell == "")
            .group_by("row", "position", "enough")
            .agg(pl.col("is_number", "is_empty").sum())
            .filter(pl.col("is_number") > 1, pl.col("is_number") + pl.col("is_empty") >= pl.col("enough"))
        )
        return found.select(pl.col("row").min()).collect().item()

    def _with_last_separator(self, records: pl.Series) -> pl.Series:
        return without_line_ends(records) + self.separator

    def quote(self, cells: pl.Series, always: pl.Series | bool = False) -> pl.Series:
        """Cells as they are written in a file, quoted where needed. Null is an empty cell."""
        text = cells.fill_null("")
        needed = text.str.contains(rf'["{self._mark}\r\n]') | always
        if not needed.any():
            return text
        doubled = text.str.replace_all('"', '""', literal=True)
        return pl.select(pl.format('"{}"', doubled)).to_series().zip_with(needed, text)

    @cached_property
    def _patterns(self) -> tuple[re.Pattern[str], re.Pattern[str]]:
        return re.compile(self.record), re.compile(f"({self._cell}){self._mark}")

    def first_record(self, text: str, start: int) -> tuple[str, list[str]] | None:
        """The record at `start` and its raw cells; None where its quotes do not close."""
        record, cell = self._patterns
        if not (found := record.match(text, start)):
            return None
        body = found[0].rstrip("\r\n")
        return found[0], cell.findall(body + self.separator) if '"' in body else body.split(self.separator)


@cache
def syntax_for(separator: str) -> Syntax:
    return Syntax(separator)


def is_quoted(raw: pl.Series) -> pl.Series:
    return raw.str.contains(_PADDED_QUOTED)


def unquote(raw: pl.Series) -> pl.Series:
    """The text of raw cells. An empty cell is null."""
    inner = raw.str.strip_chars(" ").str.slice(1).str.head(-1).str.replace_all('""', '"', literal=True)
    return inner.zip_with(is_quoted(raw), raw).replace("", None)


def unquote_one(raw: str) -> str:
    bare = raw.strip(" ")
    return bare[1:-1].replace('""', '"') if '"' in bare and re.fullmatch(_QUOTED, bare) else raw


class Split(NamedTuple):
    records: pl.Series
    spans: Ints  # how many lines each record takes
    standard: bool  # all quotes are as RFC 4180 has them
    rest: bytes  # a last record whose quote is still open


def by_line(data: bytes) -> Split:
    lines = split_lines(data)
    return Split(lines, np.ones(len(lines), np.intp), True, b"")


def by_quotes(data: bytes, syntax: Syntax) -> Split:
    """Split text that holds quotes. The quick methods come first, since the full pattern is slow."""
    split = by_line(data)
    lengths = lengths_of(split.records)
    quotes = count_in_each(data, lengths, '"')
    if paired := _by_pairs(data, split.records, lengths, quotes, syntax):
        return paired
    if split.records.filter(quotes > 0).str.contains(rf"\A{syntax.record}\z").all():
        return split._replace(standard=False)
    return _by_pattern(data, syntax)


def _by_pairs(data: bytes, lines: pl.Series, lengths: Ints, quotes: Ints, syntax: Syntax) -> Split | None:
    """A standard record ends with the first line that pairs all its quotes. None unless all are standard."""
    so_far = quotes.cumsum(dtype=np.intp)
    lasts = np.flatnonzero(so_far % 2 == 0)
    ends = lengths.cumsum()[lasts]
    records, rest = lines if len(lasts) == len(lines) else cut_at(data, ends), data[ends.max(initial=0) :]
    quoted = records.filter(np.diff(so_far[lasts], prepend=0) > 0)
    closed = pl.Series([rest + b'"\n'] if rest else [], dtype=pl.Binary).cast(pl.String)
    if all(each.str.contains(syntax.standard_record(None)).all() for each in (closed, quoted)):
        return Split(records, np.diff(lasts, prepend=-1), True, rest)
    return None


def _by_pattern(data: bytes, syntax: Syntax) -> Split:
    records = pl.Series([data]).cast(pl.String).str.extract_all(f"{syntax.record}|(?s:.+)").explode()
    rest = b""
    if not records.tail(1).str.contains(rf"\A{syntax.record}\z").item():
        records, rest = records.head(-1), records[-1].encode()
    spans = records.str.count_matches(LINE_END).to_numpy().astype(np.intp)
    return Split(records, spans, records.str.contains(syntax.standard_record(None)).all(), rest)


def lengths_of(records: pl.Series) -> Ints:
    return records.str.len_bytes().to_numpy().astype(np.intp)


def count_in_each(data: bytes, lengths: Ints, character: str) -> Ints:
    """How often the character is in each record of `data`. Three times as fast as Polars' `count_matches`."""
    ends, narrowest = lengths.cumsum(), np.min_scalar_type(lengths.max(initial=0))
    codes, starts, counts = np.frombuffer(data, np.uint8), ends - lengths, np.empty(len(lengths), narrowest)
    for block in blocks(len(lengths), _COUNTED_AT_ONCE):
        first = starts[block.start]
        found = codes[first : ends[block.stop - 1]] == ord(character)
        counts[block] = np.add.reduceat(found.view(np.uint8), starts[block] - first, dtype=narrowest)
    return counts
