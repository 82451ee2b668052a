"""A frame in memory as the source of a run. Its run folder holds Parquet files."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from outlier_checks.common.read_options import ReadOptions
from outlier_checks.io.frames.base import Frame
from outlier_checks.parsing.parser import TextParser

_DIGESTED_ROWS = 1 << 18


class FrameSource:
    extension = "parquet"

    def __init__(self, frame: Frame, wanted: Sequence[str], options: ReadOptions) -> None:
        self.frame = frame
        self.paths: list[Path] = []
        self.origin: dict[str, Any] = {"files": []}
        self.notes: list[str] = []
        self.parser = TextParser(options, decimal_hint=".")
        self._wanted = wanted

    def names(self) -> list[str]:
        return self.frame.names()

    def chunks(self, to_judge: bool = False) -> Iterator[Any]:
        yield self.frame

    def columns(self) -> Iterator[pl.DataFrame]:
        yield self.frame.select(self._wanted)

    def progress(self) -> float:
        return 1.0

    def digest(self) -> str:
        """SHA-256 of the frame as an Arrow stream."""
        digest = hashlib.sha256()
        cells = self.frame.cells()
        for start in range(0, max(len(cells), 1), _DIGESTED_ROWS):
            part = cells.slice(start, _DIGESTED_ROWS).rechunk()
            digest.update(part.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getbuffer())
        return digest.hexdigest()


def to_input_library(source: object, ours: pl.DataFrame, aligned: bool = False) -> Any:
    """One of our tables in the library that the data came in: Polars for files."""
    return source.frame.convert(ours, aligned) if isinstance(source, FrameSource) else ours
