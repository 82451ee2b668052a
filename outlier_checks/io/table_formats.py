"""The live rows of Delta and Iceberg tables, read by the formats' own libraries."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from outlier_checks.common.errors import DataError
from outlier_checks.common.locations import Location, child, without_credentials
from outlier_checks.io.frames import is_instance
from outlier_checks.io.remote import Remote, explaining_store_errors, import_extra

if TYPE_CHECKING:
    import pyarrow as pa

_ICEBERG_METADATA = re.compile(r"v?(\d+)\b.*\.metadata\.json")
_VERSION_HINT = "version-hint.text"


class Snapshot(NamedTuple):
    tables: Iterator["pa.Table"]
    origin: dict[str, Any]  # what a summary records
    notes: tuple[str, ...] = ()


def snapshot_of(table: Any) -> Snapshot | None:
    """The snapshot that a table object of deltalake or pyiceberg has loaded. None for any other object."""
    if is_instance(table, "deltalake", "DeltaTable"):
        origin = _origin("delta", table.table_uri, table.version())
        return Snapshot(_delta_tables(table), origin)
    if is_instance(table, "pyiceberg.table", "Table"):
        origin = _origin("iceberg", table.location(), table.metadata.current_snapshot_id)
        return Snapshot(_iceberg_tables(table), origin)
    return None


def snapshot_at(place: Location) -> Snapshot | None:
    """The current snapshot of the table in this folder or Iceberg metadata file. None if it is neither."""
    if str(place).endswith(".metadata.json"):
        return _open_iceberg(place)
    if _names_in(place, "_delta_log"):
        deltalake = import_extra("deltalake", "delta", f"The Delta table {without_credentials(place)}")
        with _reading(place):
            return snapshot_of(deltalake.DeltaTable(place))
    names = _names_in(place, "metadata")
    versions = {name: int(match[1]) for name in names if (match := _ICEBERG_METADATA.fullmatch(name))}
    if not versions:
        return None
    if _VERSION_HINT in names:
        return _open_iceberg(place)
    newest = [name for name, version in versions.items() if version == max(versions.values())]
    fix = "give the metadata file that the catalog names, or in Python the catalog's table"
    if len(newest) > 1:
        raise DataError(f"{without_credentials(place)} has several newest metadata files, so {fix}.")
    note = f"Read the table's newest metadata file, {newest[0]}. If that commit failed, {fix}."
    snapshot = _open_iceberg(child(child(place, "metadata"), newest[0]))
    return snapshot and snapshot._replace(notes=(note,))


def _names_in(place: Location, folder: str) -> list[str]:
    if isinstance(place, str):
        return Remote(place).names_in(folder)
    with suppress(OSError):
        return [entry.name for entry in (place / folder).iterdir()]
    return []


def _origin(table_format: str, url: str, snapshot: int | None) -> dict[str, Any]:
    return {"table": without_credentials(url).rstrip("/"), "table_format": table_format, "snapshot": snapshot}


def _reading(place: object) -> AbstractContextManager[None]:
    advice = "Check that the table is whole, and that you may read it."
    return explaining_store_errors("read the table", str(place), advice)


def _open_iceberg(place: Location) -> Snapshot | None:
    iceberg = import_extra("pyiceberg.table", "iceberg", f"The Iceberg table {without_credentials(place)}")
    # Through fsspec, so that the endpoint and the credentials are those of every other URL.
    properties = {} if isinstance(place, Path) else {"py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"}
    with _reading(place):
        return snapshot_of(iceberg.StaticTable.from_metadata(str(place), properties))


def _delta_tables(table: Any) -> Iterator["pa.Table"]:
    from outlier_checks.io.arrow_columns import tables_of

    with _reading(table.table_uri):
        stream = table.scan(session_config={"datafusion.execution.target_partitions": 1})  # keeps the order
        yield from tables_of(stream)


def _iceberg_tables(table: Any) -> Iterator["pa.Table"]:
    """One data file at a time, since pyiceberg's own reader loads all of them ahead."""
    import pyarrow as pa
    from pyiceberg.io.pyarrow import ArrowScan

    with _reading(table.location()):
        scan = table.scan()
        yield pa.Table.from_batches([], scan.projection().as_arrow())
        reader = ArrowScan(table.metadata, table.io, scan.projection(), scan.row_filter)
        for task in scan.plan_files():
            yield from map(pa.table, reader.to_record_batches([task]))
