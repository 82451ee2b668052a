"""Saving, reading and splitting small files the way a run does."""

import numpy as np
import polars as pl

from outlier_checks.common.read_options import ReadOptions
from outlier_checks.config.load import load_config
from outlier_checks.engine.engine import Engine
from outlier_checks.io import concat, open_files, open_writer
from outlier_checks.io.text_files import BLOCK_BYTES
from outlier_checks.pipeline.run import Run

OURS = ["_row", "_rules", "_reason"]
REASON = 'amount 9 is above 3 (Q3 + 2 × IQR), "far"'


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def opened(paths, wanted=("amount",), chunk_bytes=BLOCK_BYTES, **read):
    return open_files(paths if isinstance(paths, list) else [paths], wanted, ReadOptions(**read), chunk_bytes)


def cells(paths, wanted=("amount",), **read):
    return concat(opened(paths, wanted, **read).chunks())


def checked(rules, paths, chunk_bytes=BLOCK_BYTES, **settings):
    """The findings and the clean rows of a run that reads `chunk_bytes` at a time."""
    config = load_config({"rules": rules, **settings})
    paths = paths if isinstance(paths, list) else [paths]
    source = open_files(paths, config.run_inputs, config.read, chunk_bytes)
    _, chunks = Run(Engine(config), source).execute(list)
    findings = [chunk.outcomes.findings.with_columns(pl.col("row") + chunk.first_row) for chunk in chunks]
    return pl.concat(findings), concat(chunk.outcomes.clean(chunk.table) for chunk in chunks)


def lines(source):
    return [line for chunk in source.chunks() for line in chunk.locate(np.arange(len(chunk)))["line"]]


def write(source, path, change=lambda chunk: chunk):
    """Every chunk, changed, in the format of the path's extension."""
    with open_writer(source, path, path.name.partition(".")[2]) as writer:
        for chunk in source.chunks():
            writer.write(change(chunk))
    return path


def with_ours(chunk, reason=REASON):
    count = len(chunk)
    columns = {"_row": range(count), "_rules": ["amount"] * count, "_reason": [reason] * count}
    return chunk.append(
        pl.DataFrame(columns, schema=dict(zip(OURS, [pl.Int64, pl.String, pl.String], strict=True)))
    )


def setting(name, rows, values, dtype=None):
    return lambda chunk: chunk.replace(name, np.array(rows), pl.Series(values, dtype=dtype))


def split(source, folder, flagged, extension=None):
    """The clean and quarantine files for one flag per row."""
    extension = extension or source.extension
    paths, start = (folder / f"clean.{extension}", folder / f"quarantine.{extension}"), 0
    with (
        open_writer(source, paths[0], extension) as clean,
        open_writer(source, paths[1], extension) as quarantine,
    ):
        for chunk in source.chunks():
            flags = np.array(flagged[start : start + len(chunk)], bool)
            start += len(chunk)
            clean.write(chunk.filter(~flags))
            quarantine.write(with_ours(chunk.take(np.flatnonzero(flags))))
    assert start == len(flagged)
    return paths
