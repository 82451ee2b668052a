"""Chooses the source for whatever a user gives as data."""

from os import PathLike
from typing import Any

from outlier_checks.config.config import Config
from outlier_checks.io.file_source import open_source
from outlier_checks.io.frames import as_frame
from outlier_checks.io.frames.source import FrameSource
from outlier_checks.io.source import Source


def source_of(data: Any, wanted: list[str], config: Config) -> Source:
    paths = data if isinstance(data, list | tuple) else [data]
    if paths and all(isinstance(path, str | PathLike) for path in paths):
        return open_source(paths, wanted, config.read)
    return FrameSource(as_frame(data), wanted, config.read)
