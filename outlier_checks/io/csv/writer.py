"""Writing separated text: records as they came where the dialect allows, cell by cell otherwise."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from outlier_checks.common.read_options import ReadOptions, find_encoding
from outlier_checks.io.cell_types import as_text
from outlier_checks.io.csv.reader import CsvChunk, CsvFile
from outlier_checks.io.csv.syntax import Syntax, syntax_for
from outlier_checks.io.file_chunk import FileChunk, InputFile
from outlier_checks.io.formats import plain_extension
from outlier_checks.io.source import Writer
from outlier_checks.io.text_files import (
    TextStyle,
    line_ends,
    shared_style,
    text_output,
    unwritable,
    without_line_ends,
)

_FORMULA_START = r"\A(\s*[=+\-@]|[\t\r])"
_ASCII_SIGNS = {"×": "x", "·": "*", "−": "-", "–": "-", "—": "-", "±": "+/-", "≤": "<=", "≥": ">=", "→": "->"}


@contextmanager
def csv_writer(
    path: Path, extension: str, own_extension: str, inputs: Sequence[InputFile], options: ReadOptions
) -> Iterator[Writer]:
    files = [file for file in inputs if isinstance(file, CsvFile)]
    # A byte-order mark lets the output be read back under a `read.encoding` that was meant for the input.
    style = TextStyle(marked=find_encoding(options.encoding).name != "utf-8")
    syntax = syntax_for("\t" if plain_extension(extension) == "tsv" else ",")
    if files:
        style = shared_style([file.text.style for file in files])
        if plain_extension(extension) == plain_extension(own_extension):
            syntax = files[0].layout.syntax
    template = files[0] if files and files[0].layout.syntax is syntax else None
    with text_output(path, extension, style) as output:
        yield _CsvWriter(output, syntax, style, template)


class _CsvWriter:
    def __init__(
        self, output: Callable[[pl.Series], None], syntax: Syntax, style: TextStyle, template: CsvFile | None
    ) -> None:
        self._output, self._syntax, self._style = output, syntax, style
        self._template = template  # the file whose dialect is written
        self._started = False

    def write(self, chunk: Any) -> None:
        width, trailing_header = len(chunk.names()), []
        # The template's trailing separators stay unless columns come or go.
        if (
            (template := self._template)
            and not template.partition
            and chunk.names() == list(template.columns.positions)
        ):
            width, trailing_header = template.layout.width, template.layout.raw_header[width:]
        if not self._started:
            self._started = True
            header = self._syntax.separator.join(self._header(chunk) + trailing_header)
            self._output(pl.Series([header + self._style.line_end]))
        if len(chunk):
            self._output(self._records(chunk, width))

    def _header(self, chunk: FileChunk) -> list[str]:
        names = [*chunk.columns.written.values(), *chunk.ours.columns]
        cells = self._syntax.quote(pl.Series(names, dtype=pl.String)).to_list()
        if template := self._template:
            for index, name in enumerate(chunk.columns.names):
                if (at := template.columns.positions.get(name)) is not None and at < template.layout.width:
                    cells[index] = template.layout.raw_header[at]
        return cells

    def _records(self, chunk: FileChunk, width: int) -> pl.Series:
        separator, own_width = self._syntax.separator, len(chunk.columns.names)
        end: pl.Series | str = self._style.line_end
        if isinstance(chunk, CsvChunk) and chunk.layout.syntax is self._syntax:
            positions = [chunk.columns.positions.get(name) for name in chunk.columns.names]
            as_read = positions == list(range(own_width)) and chunk.layout.width + chunk.ours.width == width
            if chunk.layout.line_end == self._style.line_end:
                if as_read and not chunk.ours.width:
                    return chunk.records
                end = line_ends(chunk.records)
            if as_read:
                cells, own_width = [without_line_ends(chunk.records)], chunk.layout.width
            else:
                raw = self._syntax.raw_cells(chunk.records)
                cells = [pl.Series([""] * len(chunk)) if at is None else raw.list.get(at) for at in positions]
                if width == 1:  # a blank line would be no row
                    cells = [cells[0].replace("", '""')]
        else:
            cells = [self._quoted(column, alone=width == 1) for column in chunk.own_cells()]
        cells += [self._quoted(column) for column in self._our_cells(chunk.ours)]
        trailing = separator * (width - own_width - chunk.ours.width)
        return pl.select(pl.concat_str(cells, separator=separator) + trailing + pl.lit(end)).to_series()

    def _quoted(self, column: pl.Series, alone: bool = False) -> pl.Series:
        text = as_text(column)
        return self._syntax.quote(
            text, always=text.fill_null("").str.strip_chars().eq("") if alone else False
        )

    def _our_cells(self, ours: pl.DataFrame) -> list[pl.Series]:
        """Our own cells, in characters that the encoding has, and never starting like a formula."""
        fallbacks = {sign: _ascii_fallback(sign) for sign in unwritable(ours, self._style.codec)}
        columns = []
        for column in ours:
            if not column.dtype.is_numeric():
                column = as_text(column)
                column = column.str.replace_many(fallbacks) if fallbacks else column
                if column.str.contains(_FORMULA_START).any():
                    column = column.str.replace(_FORMULA_START, "'$1")
            columns.append(column)
        return columns


def _ascii_fallback(sign: str) -> str:
    plain = _ASCII_SIGNS.get(sign) or unicodedata.normalize("NFKC", sign)
    return plain.encode("ascii", "backslashreplace").decode()
