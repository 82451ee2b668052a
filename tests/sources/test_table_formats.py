"""Delta and Iceberg tables, written by their own libraries, on a disk and in a bucket."""

import json

import deltalake
import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog

import outlier_checks as oc
from tests.support import run

AT_MOST_100 = {"amount": {"method": "range", "max": 100}}
ROWS = pa.table({"id": [1, 2, 3, 4], "shop": list("abab"), "amount": [1.0, 900, 500, 4]})


@pytest.fixture(params=["disk", "bucket"])
def folder(request, tmp_path):
    return str(tmp_path / "lake") if request.param == "disk" else request.getfixturevalue("s3_url")


def checked(data, tmp_path):
    """What the summary records of a table that holds ROWS without the second."""
    result = run(AT_MOST_100, data)
    assert sorted(result.clean["id"]) == [1, 4] and result.quarantined["shop"].to_list() == ["a"]
    result.write(tmp_path / "run", report=False)
    recorded = json.loads((tmp_path / "run" / "summary.json").read_text())["input"]
    return recorded["table_format"], recorded["snapshot"]


def test_delta_at_its_current_version(tmp_path, folder):
    deltalake.write_deltalake(folder, ROWS, partition_by="shop")
    deltalake.DeltaTable(folder).delete("id = 2")
    assert checked(folder, tmp_path) == checked(deltalake.DeltaTable(folder), tmp_path) == ("delta", 1)
    assert run(AT_MOST_100, deltalake.DeltaTable(folder, version=0)).rows["input"] == 4
    for part in ("shop=b", "*/*.parquet"):
        with pytest.raises(oc.DataError, match=f"part of a Delta table at {folder},"):
            run(AT_MOST_100, f"{folder}/{part}")


def test_iceberg_at_its_current_snapshot(tmp_path, folder):
    files = {"py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"} if "://" in folder else {}
    catalog = SqlCatalog("test", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=folder, **files)
    catalog.create_namespace("shop")
    table = catalog.create_table("shop.sales", ROWS.schema)
    assert run(AT_MOST_100, table.location()).rows["input"] == 0
    table.append(ROWS)
    table.delete("id = 2")
    for data in (table, table.location(), table.metadata_location):
        assert checked(data, tmp_path) == ("iceberg", table.current_snapshot().snapshot_id)
    with pytest.raises(oc.DataError, match="part of an Iceberg table"):
        run(AT_MOST_100, f"{table.location()}/data")
    catalog.close()


def test_a_damaged_log_is_an_error(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    (tmp_path / "_delta_log" / "00000000000000000000.json").write_text("{")
    with pytest.raises(oc.DataError, match="Cannot read the table"):
        run(AT_MOST_100, tmp_path)
