"""Writing JSON Lines: records as they came, or made from the cells of another format."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from outlier_checks.common.read_options import ReadOptions, find_encoding
from outlier_checks.engine.prepare.units import require_finite_dates
from outlier_checks.io.cell_types import as_json, as_text, text_of
from outlier_checks.io.file_chunk import FileChunk, InputFile
from outlier_checks.io.jsonl.reader import JsonChunk, JsonLinesFile
from outlier_checks.io.jsonl.records import with_members, without_members
from outlier_checks.io.source import Writer
from outlier_checks.io.text_files import TextStyle, shared_style, text_output, unwritable, without_line_ends


@contextmanager
def json_lines_writer(
    path: Path, extension: str, parts: Sequence[InputFile], options: ReadOptions
) -> Iterator[Writer]:
    if styles := [part.text.style for part in parts if isinstance(part, JsonLinesFile)]:
        style = shared_style(styles)
    else:  # escapes let the output be read back under a `read.encoding` that was meant for the input
        name = find_encoding(options.encoding).name
        style = TextStyle(marked=name != "utf-8") if name.startswith("utf") else TextStyle("ascii")
    with text_output(path, extension, style) as output:
        yield _JsonLinesWriter(output, style)


class _JsonLinesWriter:
    def __init__(self, output: Callable[[pl.Series], None], style: TextStyle) -> None:
        self._output, self._style = output, style

    def write(self, chunk: Any) -> None:
        if not len(chunk):
            return
        records = self._records(chunk)
        escapes = {sign: json.dumps(sign)[1:-1] for sign in unwritable(records.to_frame(), self._style.codec)}
        self._output(records.str.replace_many(escapes) if escapes else records)

    def _records(self, chunk: FileChunk) -> pl.Series:
        if not isinstance(chunk, JsonChunk):
            return _objects(chunk.cells()) + self._style.line_end
        records, keys = chunk.records, chunk.file.keys
        kept = (
            at for position in chunk.columns.positions.values() for at in chunk.file.positions_of(position)
        )
        if dropped := set(keys) - {keys[at] for at in kept}:
            records = pl.Series([without_members(record, dropped) for record in records])
        if chunk.file.text.style.line_end != self._style.line_end:
            records = without_line_ends(records) + self._style.line_end
        if not chunk.ours.width:
            return records
        return with_members(records, _objects(chunk.ours).str.slice(1).str.strip_suffix("}"))


def _objects(cells: pl.DataFrame) -> pl.Series:
    members = [
        pl.lit(f"{',' if index else ''}{json.dumps(column.name, ensure_ascii=False)}:") + _values(column)
        for index, column in enumerate(cells)
    ]
    return pl.select(pl.concat_str([pl.lit("{"), *members, pl.lit("}")])).to_series()


def _values(column: pl.Series) -> pl.Series:
    """Each cell as JSON. It has no NaN or infinity, so those become text rather than null."""
    dtype = column.dtype
    if dtype.is_nested():
        require_finite_dates(column)
        texts = [json.dumps(value, ensure_ascii=False, default=text_of) for value in column.to_list()]
        return pl.Series(texts, dtype=pl.String)
    text = as_text(column)
    if dtype.is_float():
        return text.zip_with(column.is_finite(), '"' + text + '"').fill_null("null")
    if dtype.is_numeric() or dtype == pl.Boolean:
        return text.fill_null("null")
    return text.to_frame("text").select(as_json(pl.col("text"))).to_series()
