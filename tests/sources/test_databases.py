"""Queries on real databases."""

import json
import sqlite3
import traceback
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from urllib.parse import urlsplit

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest

import outlier_checks as oc
from outlier_checks.io.query import Query
from tests.servers import execute, free_ports
from tests.support import command, run

AT_MOST_100 = {"amount": {"method": "range", "max": 100}}
SALES = "create table sales (id int, amount float8); insert into sales values (1, 2.5), (2, 500), (3, null)"


@pytest.fixture(params=["postgresql", "duckdb", "sqlite"])
def database(request, tmp_path):
    if request.param == "postgresql":
        execute(url := request.getfixturevalue("postgresql_url"), SALES)
        return url
    path = tmp_path / "my sales.db"
    with closing(duckdb.connect(path) if request.param == "duckdb" else sqlite3.connect(path)) as connection:
        (connection.execute if request.param == "duckdb" else connection.executescript)(SALES)
    return f"{request.param}:///{path}"


def test_a_query_is_checked_and_recorded(tmp_path, database):
    sql = "select * from sales where 'a%' like 'a%' order by id;"
    run(AT_MOST_100, Query(database, sql)).write(tmp_path / "run", report=False)
    assert pl.read_parquet(tmp_path / "run" / "clean.parquet").rows() == [(1, 2.5), (3, None)]
    recorded = json.loads((tmp_path / "run" / "summary.json").read_text())["input"]
    assert recorded["query"] == sql and recorded["database"].endswith(database.rpartition("/")[2])


def test_no_rows_keep_their_columns(database):
    assert run(AT_MOST_100, Query(database, "select * from sales where id < 0")).clean.columns == [
        "id",
        "amount",
    ]


def test_a_query_cannot_change_the_database(database):
    with pytest.raises(oc.DataError):
        run(AT_MOST_100, Query(database, "delete from sales returning *"))
    assert run(AT_MOST_100, Query(database, "select * from sales")).rows["input"] == 3


def test_mistakes_are_named(database):
    with pytest.raises(oc.DataError, match=r"Cannot run the query on .*nowhere"):
        run(AT_MOST_100, Query(database, "select * from nowhere"))
    with pytest.raises(oc.DataError, match="The query's result has no column 'amount'"):
        run(AT_MOST_100, Query(database, "select id from sales"))
    with pytest.raises(oc.ConfigError, match="--query"):
        run(AT_MOST_100, database)


@pytest.mark.parametrize("scheme", ["duckdb", "sqlite"])
def test_a_missing_file_is_not_created(tmp_path, scheme):
    with pytest.raises(oc.DataError, match="does not exist"):
        run(AT_MOST_100, Query(f"{scheme}:///{tmp_path}/typo.db", "select 1 as amount"))
    assert not list(tmp_path.iterdir())


def test_late_text_in_a_sqlite_column_is_found():
    sql = """with recursive n(i) as (select 1 union all select i + 1 from n where i < 70000)
        select case i when 70000 then 'oops' else i % 7 end as amount from n"""
    assert run(AT_MOST_100, Query("sqlite://", sql)).findings["row"].to_list() == [69_999]


POSTGRESQL_CELLS = {
    "12345678901234567.10::numeric(20, 2)": Decimal("12345678901234567.10"),
    "'NaN'::numeric": "nan",
    "1e40::numeric": "1" + "0" * 40,
    "'2024-03-01 10:00:00.000001+09'::timestamptz": datetime(2024, 3, 1, 1, 0, 0, 1, UTC),
    "'2024-03-01 10:00'::timestamp": datetime(2024, 3, 1, 10),
    "'1066-10-14'::date": date(1066, 10, 14),
    """'{"a": [1, 2.50]}'::jsonb""": '{"a": [1, 2.50]}',
    """'{"a":1}'::json""": '{"a":1}',
    "'1 day 2 seconds'::interval": timedelta(days=1, seconds=2),
    "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
    "'10.0.0.0/8'::cidr": "10.0.0.0/8",
    "int4range(1, 5)": "[1,5)",
    "12.34::money": Decimal("12.34"),
    "array[12.34::money]": '["$12.34"]',
    "4000000000::oid": 4000000000,
    "'24:00'::time": "24:00:00",
    "'ok'::mood": "ok",
    "array[1.50]": "[1.50]",
    "row(1, 'a')": '{"f1":1,"f2":"a"}',
    "array[1, null]": [1, None],
    "'\\x00ff'::bytea": b"\x00\xff",
    "9007199254740993": 9007199254740993,
    "null::numeric": None,
}


def test_postgresql_types_survive(tmp_path, postgresql_url):
    execute(postgresql_url, "create type mood as enum ('ok')")
    columns = ", ".join(f"{cell} as c{at}" for at, cell in enumerate(POSTGRESQL_CELLS))
    sql = f"select amount, {columns} from (values (1.5), (500.25)) sales(amount) -- a comment"
    run(AT_MOST_100, Query(postgresql_url, sql)).write(tmp_path / "run")
    for name, amount in [("clean", "1.50"), ("quarantine", "500.25")]:
        [row] = pq.read_table(tmp_path / "run" / f"{name}.parquet").to_pylist()
        assert repr(row["amount"]) == repr(Decimal(amount))
        assert {cell: row[f"c{at}"] for at, cell in enumerate(POSTGRESQL_CELLS)} == POSTGRESQL_CELLS
    assert str(pq.read_schema(tmp_path / "run" / "clean.parquet").field("c0").type) == "decimal128(20, 2)"


DUCKDB_CELLS = {
    "'10:00:00+02'::timetz": "10:00:00+02",
    f"{2**128 - 1}::uhugeint": str(2**128 - 1),
    f"'{10**50 + 1}'::bignum": str(10**50 + 1),
    "'101'::bit": "101",
    "union_value(a := 1)": "1",
    "[interval 1 day]": "[1 day]",
    "interval 1 day": timedelta(days=1),
    "[1, 2]::int[2]": [1, 2],
    "{'bit': 1}": {"bit": 1},
}


def test_duckdb_types_survive(tmp_path):
    columns = ", ".join(f'{cell} as "c {at}"' for at, cell in enumerate(DUCKDB_CELLS))
    run(AT_MOST_100, Query("duckdb://", f"select 1 as amount, {columns}")).write(tmp_path, report=False)
    [row] = pq.read_table(tmp_path / "clean.parquet").to_pylist()
    assert {cell: row[f"c {at}"] for at, cell in enumerate(DUCKDB_CELLS)} == DUCKDB_CELLS


@pytest.mark.parametrize("cell", ["'infinity'::date", "'-infinity'::timestamp", "[{'a': 'infinity'::date}]"])
@pytest.mark.parametrize("extension", ["csv", "jsonl", "xlsx"])
def test_an_infinite_date_is_written_only_to_parquet(tmp_path, cell, extension):
    result = run(AT_MOST_100, Query("duckdb://", f"select 1 as amount, {cell} as until"))
    result.write(tmp_path, report=False)
    assert duckdb.sql(f"select until = {cell} from '{tmp_path}/clean.parquet'").fetchall() == [(True,)]
    with pytest.raises(oc.DataError, match="'until' holds infinity"):
        result.write(tmp_path, format=extension, report=False)


@pytest.mark.parametrize("cell", ["'infinity'::date", "'-infinity'::timestamptz", "array[[1], [2]]"])
def test_a_value_that_the_driver_would_change_is_refused(postgresql_url, cell):
    with pytest.raises(oc.DataError, match=r"Column 'until' .* Select it"):
        run(AT_MOST_100, Query(postgresql_url, f"select 1 as amount, {cell} as until"))


def test_a_dropped_connection_is_no_short_batch(postgresql_url):
    sql = """select i as amount, case when i = 200000 then pg_terminate_backend(pg_backend_pid()) end
        from generate_series(1, 400000) i"""
    with pytest.raises(oc.DataError, match="Cannot run the query"):
        run(AT_MOST_100, Query(postgresql_url, sql))


def test_no_password_in_an_error(postgresql_url):
    port, [closed] = urlsplit(postgresql_url).port, free_ports(1)
    secrets = ["hunter2", "hun%ter2", "hun%40ter2"]
    urls = [
        f"postgresql://tester:{secret}@127.0.0.1:{at}/postgres" for secret in secrets for at in (port, closed)
    ]
    for url in [*urls, f"postgresql://127.0.0.1:{port}/postgres?user=tester&password={secrets[0]}"]:
        query = Query(url, "select 1 as amount")
        with pytest.raises(oc.DataError, match="Cannot run the query") as error:
            run(AT_MOST_100, query)
        assert "ter2" not in repr(query) + "".join(traceback.format_exception(error.value))


def test_every_command_takes_a_query(tmp_path, postgresql_url):
    sql = """select date '2024-01-01' + i / 50 as day, (50 + 9 * sin(i))::numeric(6, 2) as amount
        from generate_series(0, 999) i"""
    (tmp_path / "rules.yaml").write_text("baseline: baseline.json\nrules: {amount: auto}")
    printed = ""
    for before, after in [
        (["init"], []),
        (["fit", "rules.yaml"], []),
        (["check", "rules.yaml"], ["--out", "run"]),
        (["backtest", "rules.yaml"], ["--time", "day"]),
    ]:
        done = command(*before, postgresql_url, "--query", sql, *after, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        printed += done.stdout + done.stderr
    assert len(pl.read_parquet(tmp_path / "run" / "clean.parquet")) == 1000
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert urlsplit(postgresql_url).password.encode() not in written + printed.encode()
