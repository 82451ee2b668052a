"""Chooses the writer for the rows of a source, and the extension of the files that it writes."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from outlier_checks.common.errors import ConfigError, did_you_mean
from outlier_checks.io.csv.writer import csv_writer
from outlier_checks.io.file_source import FileSource
from outlier_checks.io.formats import file_type_of
from outlier_checks.io.frames.source import FrameSource
from outlier_checks.io.source import Source, Writer

_OUTPUTS = ["csv", "tsv", "jsonl", "csv.gz", "tsv.gz", "jsonl.gz", "parquet", "xlsx"]
_OUTPUT_ALIASES = {"excel": "xlsx", "ndjson": "jsonl", "json": "jsonl", "pq": "parquet"}


def output_extension(source: Source, format: str | None) -> str:
    """The extension of the outputs: the input's own, unless `format` names another."""
    asked = (format or source.extension).strip().lower().lstrip(".")
    if asked == source.extension:
        return asked
    asked = _OUTPUT_ALIASES.get(asked, asked)
    if asked not in _OUTPUTS:
        hint = did_you_mean(asked, _OUTPUTS)
        raise ConfigError(f"{format!r} is not an output format.{hint} The formats: {', '.join(_OUTPUTS)}.")
    return asked


def open_writer(source: Source, path: Path, extension: str) -> AbstractContextManager[Writer]:
    """A writer for the chunks of `source`. Where the format is the input's, so are its dialect and schema."""
    whole = source.frame if isinstance(source, FrameSource) else None
    if whole is not None and extension != source.extension:
        raise ConfigError("The run folder of a frame holds Parquet. For another format, check a file.")
    inputs: Any = source.files if isinstance(source, FileSource) else []
    options = source.parser.options
    match file_type_of(extension):
        case "parquet":
            from outlier_checks.io.parquet.writer import parquet_writer

            return parquet_writer(path, inputs, whole)
        case "xlsx":
            from outlier_checks.io.excel.writer import excel_writer

            return excel_writer(path, inputs, options)
        case "jsonl":
            from outlier_checks.io.jsonl.writer import json_lines_writer

            return json_lines_writer(path, extension, inputs, options)
    return csv_writer(path, extension, source.extension, inputs, options)
