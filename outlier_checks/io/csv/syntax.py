"""The grammar of separated text, as patterns that both Polars and `re` understand.

CSV readers parse well-formed rows quickly, but each one shifts or swallows some malformed row without a
word. These patterns decide what is well-formed, and rewrite the rows that Polars' reader cannot split.
"""

import re
from functools import cache, cached_property

import polars as pl

from outlier_checks.io.text_files import LINE_END, without_line_ends

_OPEN_QUOTE = r'"[^"]*(?:""[^"]*)*'
_QUOTED = _OPEN_QUOTE + '"'
_PADDED_QUOTED = rf"\A *{_QUOTED} *\z"


class Syntax:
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
        return self._closed(records).str.count_matches(self._cell + self._mark)

    def raw_cells(self, records: pl.Series) -> pl.Series:
        """A list of cells for each record, with their quotes and spaces."""
        if not records.str.contains('"', literal=True).any():
            return without_line_ends(records).str.split(self.separator)
        cells = self._closed(records).str.extract_all(self._cell + self._mark)
        return cells.list.eval(pl.element().str.strip_suffix(self.separator))

    def standardised(self, records: pl.Series) -> pl.Series:
        """With the same cells, and all quotes as RFC 4180 has them."""
        odd = (~records.str.contains(self.standard_record(None))).arg_true()
        if odd.is_empty():
            return records
        cells = self.quote(unquote(self.raw_cells(records.gather(odd)).explode()), always=True)
        return records.clone().scatter(odd, cells.reshape((len(odd), -1)).arr.join(self.separator) + "\n")

    def _closed(self, records: pl.Series) -> pl.Series:
        return without_line_ends(records) + self.separator

    def quote(self, cells: pl.Series, always: pl.Series | bool = False) -> pl.Series:
        """Cells as a file spells them. Null is an empty cell."""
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
