"""Chooses the source for whatever a user gives as data."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from os import PathLike
from typing import Any

from outlier_checks.common.arrays import require_live_threads
from outlier_checks.common.errors import ConfigError
from outlier_checks.common.locations import location, without_credentials
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.config.config import Config
from outlier_checks.io.downloads import DownloadedSource
from outlier_checks.io.file_source import open_files
from outlier_checks.io.frames import as_frame, is_frame
from outlier_checks.io.frames.source import FrameSource
from outlier_checks.io.query import Query, is_database_url
from outlier_checks.io.source import Source
from outlier_checks.io.table_formats import Snapshot, snapshot_at, snapshot_of


def data_from_arguments(data: Sequence[str], query: str | None) -> Any:
    """The data that a command's DATA... and --query name."""
    if query is None:
        return list(data)
    if len(data) != 1:
        raise ConfigError(f"With --query, give one database URL as the data, not {len(data)} values.")
    return Query(data[0], query)


def open_data(data: Any, wanted: list[str], config: Config) -> Source:
    """Open `data` as one batch that has the `wanted` columns. This uses up an iterator or a stream."""
    require_live_threads()
    wanted, options = list(dict.fromkeys(wanted)), config.read
    if isinstance(data, Iterator) and not hasattr(data, "__arrow_c_stream__"):
        first = list(islice(data, 1))
        data = [*first, *data] if first and _is_place(first[0]) else chain(first, data)
    places = data if isinstance(data, list | tuple) else [data]
    if all(map(_is_place, places)):
        return _open_places(places, wanted, options)
    if isinstance(data, Query):
        from outlier_checks.io.databases import query_tables

        return _open_stream(query_tables(data), wanted, options, "The query's result", data.origin())
    if snapshot := snapshot_of(data):
        return _open_snapshot(snapshot, wanted, options)
    if isinstance(data, Iterator | list | tuple) and not hasattr(data, "__arrow_c_stream__"):
        return _open_stream((as_frame(frame).to_arrow() for frame in data), wanted, options)
    if hasattr(data, "__arrow_c_stream__") and not is_frame(data):
        from outlier_checks.io.streams import arrow_tables

        return _open_stream(arrow_tables(data), wanted, options)
    return FrameSource(as_frame(data), wanted, options)


def _is_place(data: Any) -> bool:
    return isinstance(data, str | PathLike)


def _open_places(given: Sequence[Any], wanted: list[str], options: ReadOptions) -> Source:
    for url in filter(is_database_url, given):
        raise ConfigError(
            f"{without_credentials(url)} is a database. Say which rows to read with --query SQL, "
            "or in Python with Query(url, sql)."
        )
    places = [location(place) for place in given]
    if len(places) == 1 and (snapshot := snapshot_at(places[0])):
        return _open_snapshot(snapshot, wanted, options)
    if any(isinstance(place, str) for place in places):
        return DownloadedSource(places, wanted, options)
    return open_files(places, wanted, options)


def _open_snapshot(snapshot: Snapshot, wanted: list[str], options: ReadOptions) -> Source:
    source = _open_stream(snapshot.tables, wanted, options, snapshot.origin["table"], snapshot.origin)
    source.notes += snapshot.notes
    return source


def _open_stream(*arguments: Any) -> Source:
    from outlier_checks.io.streams import StreamSource  # imports pyarrow

    return StreamSource(*arguments)
