"""GX's SQL engine against `run`, on SQLite and on a real PostgreSQL."""

import json
import uuid
from types import SimpleNamespace

import great_expectations as gx
import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa

import outlier_checks as oc
from outlier_checks.gx import WriteRunFolder
from outlier_checks.methods import METHODS
from tests.integrations.helpers import exception_of, gx_findings, new_context, orders, run_findings
from tests.support import OPEN_GATE, shared_path

FENCES = [name for name, method in METHODS.items() if method.has_bounds]


class Database:
    def __init__(self, address):
        self.engine, self.context = sa.create_engine(address), new_context()
        self.is_sqlite = address.startswith("sqlite")
        add = (
            self.context.data_sources.add_sqlite if self.is_sqlite else self.context.data_sources.add_postgres
        )
        self.source = add("database", connection_string=address)

    def table(self, frame, types=None, then=None):
        """Rows get their position as `n`."""
        name = f"t{uuid.uuid4().hex[:8]}"
        frame.assign(n=range(len(frame))).to_sql(name, self.engine, index=False, dtype=types)
        if then:
            with self.engine.begin() as connection:
                connection.execute(sa.text(then.format(name)))
        return self.source.add_table_asset(name, table_name=name).add_batch_definition_whole_table("all")


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def database(request, tmp_path_factory):
    if request.param == "sqlite":
        return Database(f"sqlite:///{tmp_path_factory.mktemp('sql')}/rows.db")
    return Database(request.getfixturevalue("postgresql_server").replace("://", "+psycopg2://"))


def findings(table, suite):
    """A suite streams every row for its batch checks. A rule alone is pushed down, and must agree."""
    form = {"result_format": "COMPLETE", "unexpected_index_column_names": ["n"]}

    def found(validation):
        return gx_findings(validation, lambda each: each["key"]["n"])

    batch, rules = table.get_batch(), [each for each in suite.expectations if "rule" in (each.meta or {})]
    streamed = found(batch.validate(suite, result_format=form))
    alone = [batch.validate(each, result_format=form) for each in rules]
    assert found(SimpleNamespace(results=alone)) == streamed
    return streamed


@pytest.fixture(scope="module")
def flights(database):
    columns = ["air_time", "distance", "dep_delay", "origin", "dest", "month"]
    rows = pd.read_parquet(shared_path("tables/flights.parquet"), columns=columns).sample(
        24_000, random_state=0
    )
    rows.iloc[::40, 4] = None
    history, batch = rows.iloc[4000:].query("dest != 'ATL' and origin != 'JFK'"), rows.iloc[:4000]
    return history, batch, database.table(batch)


@pytest.mark.parametrize("method", FENCES)
def test_frozen_fences_agree_with_null_and_unseen_groups(flights, method):
    history, batch, table = flights
    own = {"method": method} | ({"max": 300} if method == "range" else {})
    rules = {
        "air_time": own,
        "route": own | {"column": "air_time", "by": ["origin", "dest"]},
        "late": own | {"column": "dep_delay", "by": "month", "side": "upper", "where": "origin <> 'EWR'"},
        "voted": own | {"columns": ["air_time", "dep_delay"], "by": "dest", "votes": 2},
        "speed": own | {"by": "origin"},
        "seasonal": own | {"column": "air_time", "by": "is_summer", "transform": "log"},
    }
    derive = {"speed": "distance / air_time", "is_summer": "month between 6 and 8"}
    checks = oc.load({"derive": derive, "rules": rules})
    baseline = checks.fit(history)
    expected = run_findings(checks, batch, baseline)
    assert expected
    assert findings(table, checks.to_gx(baseline)) == expected


def test_names_and_keys_never_become_sql(database):
    name, key = 'amo"unt; --', "x'); DROP TABLE t; -- %s :k ?"
    data = orders().rename(columns={"amount": name, "shop": "Select"}).replace({"north": key})
    checks = oc.load({"rules": {name: {"method": "iqr", "by": "Select"}}})
    baseline = checks.fit(data)
    found = findings(database.table(data), checks.to_gx(baseline))
    assert found == run_findings(checks, data, baseline)
    assert [row for row, _, _ in found] == [3]


@pytest.mark.parametrize(
    "spell",
    [
        lambda north: np.where(north, 1.0, 2.5),
        lambda north: np.where(north, " 1.0", "N/A"),
        lambda north: north,
        lambda north: pd.to_datetime(np.where(north, "2026-01-01", "2026-01-02")),
        lambda north: pd.to_datetime(np.where(north, "2026-01-01", "2026-01-02")).date,
    ],
    ids=["float", "text", "boolean", "timestamp", "date"],
)
def test_keys_of_any_type_find_their_group(database, spell):
    data = orders().assign(shop=lambda rows: spell((rows["shop"] == "north").to_numpy()))
    checks = oc.load({"rules": {"amount": {"method": "iqr", "by": "shop"}}})
    baseline = checks.fit(data)
    expected = run_findings(checks, data, baseline)
    assert [row for row, _, _ in expected] == [3]
    assert findings(database.table(data), checks.to_gx(baseline)) == expected


def test_a_boolean_key_of_a_query_finds_its_group(database):
    data = orders().assign(shop=lambda rows: rows["shop"] == "north")
    checks = oc.load({"rules": {"amount": {"method": "iqr", "by": "shop"}}})
    baseline, name = checks.fit(data), database.table(data).data_asset.name
    query = database.source.add_query_asset(f"query {name}", query=f"SELECT * FROM {name}")
    found = findings(query.add_batch_definition_whole_table("all"), checks.to_gx(baseline))
    assert found == run_findings(checks, data, baseline)


def test_values_that_databases_compare_in_their_own_way(database):
    odd = "'oops'" if database.is_sqlite else "'NaN'"
    data = pd.DataFrame({"x": [0.1, 0.2, None, np.inf, -np.inf, 0.0], "cents": [0.1, 0.11, 0, 0, 0, None]})
    types = {"x": sa.REAL, "cents": sa.Numeric(6, 2)}
    table = database.table(data, types, f"UPDATE {{}} SET x = {odd} WHERE n = 5")
    checks = oc.load({"defaults": {"method": "range", "max": 0.1}, "rules": {"x": None, "cents": None}})
    found = [(row, rule) for row, rule, _ in findings(table, checks.to_gx())]
    assert found == [(1, "cents"), (1, "x"), (3, "x"), (4, "x"), *[(5, "x")] * database.is_sqlite]


def test_timestamps_and_numbers_kept_as_text(database):
    data = pd.DataFrame({"at": pd.to_datetime(["2026-01-05", "1970-01-01"]), "x": ["100", "2"]})
    checks = oc.load(
        {
            "rules": {
                "at": {"method": "range", "min": "2020-01-01"},
                "x": {"method": "range", "min": 1, "max": 20},
            }
        }
    )
    assert findings(database.table(data), checks.to_gx()) == run_findings(checks, data)


def test_a_missing_column_is_named(database):
    result = database.table(orders()).get_batch().validate(oc.load({"rules": {"wieght": "iqr"}}).to_gx())
    assert "has no column 'wieght'. Did you mean 'weight'?" in exception_of(result.results[0])


def test_a_query_asset_and_an_empty_batch(database):
    name = database.table(orders()).data_asset.table_name
    checks = oc.load({"key": "id", **OPEN_GATE, "rules": {"amount": {"method": "iqr", "by": "shop"}}})
    suite = checks.to_gx(checks.fit(orders()))
    for last, expected in ((10, [{"id": 1003, "amount": 500}]), (0, [])):
        asset = database.source.add_query_asset(
            f"first_{last}", query=f"SELECT * FROM {name} WHERE n < {last}"
        )
        result = (
            asset.add_batch_definition_whole_table("all")
            .get_batch()
            .validate(suite, result_format="COMPLETE")
        )
        assert (result.success, result.results[0].result["unexpected_index_list"]) == (not expected, expected)


@pytest.mark.parametrize(("max_removed", "passes"), [(2, True), (1, False)])
def test_the_gate_and_the_run_folder(database, tmp_path, max_removed, passes):
    checks = oc.load(
        {"max_removed": max_removed, "rules": {"amount": {"method": "iqr", "by": "shop"}, "weight": "iqr"}}
    )
    context, name = database.context, f"gate{max_removed}"
    suite = context.suites.add(checks.to_gx(checks.fit(orders()), name=name, gate=True))
    definition = context.validation_definitions.add(
        gx.ValidationDefinition(name=name, data=database.table(orders()), suite=suite)
    )
    nightly = gx.Checkpoint(
        name=name, validation_definitions=[definition], actions=[WriteRunFolder(folder=tmp_path)]
    )
    assert context.checkpoints.add(nightly).run().success == passes
    assert json.loads((tmp_path / "summary.json").read_text())["passed"] == passes
    assert pd.read_parquet(tmp_path / "quarantine.parquet")["id"].to_list() == [1003, 1007]


def test_a_partitioned_batch(database):
    data = orders().assign(
        day=pd.to_datetime(["2026-01-01"] * 5 + ["2026-01-02"] * 395),
        shop=lambda rows: rows["shop"] == "north",
    )
    checks = oc.load({"rules": {"amount": {"method": "iqr", "by": "shop"}, "weight": "iqr"}})
    daily = database.table(data).data_asset.add_batch_definition_daily("daily", column="day")
    batch = daily.get_batch({"year": 2026, "month": 1, "day": 1})
    amount, weight, *_ = (each.result for each in batch.validate(checks.to_gx(checks.fit(data))).results)
    assert (amount["element_count"], amount["unexpected_count"], weight["unexpected_count"]) == (5, 1, 0)


@pytest.mark.parametrize("by", [[], ["origin", "dest"]])
def test_without_batch_checks_only_suspect_rows_leave_the_database(database, flights, by):
    history, batch, table = flights
    checks = oc.load({**OPEN_GATE, "rules": {"air_time": {"method": "iqr", "by": by}}})
    baseline, queries = checks.fit(history), []

    def record(connection, query, *others):
        if getattr(query, "get_execution_options", dict)().get("stream_results"):
            queries.append(query)

    sa.event.listen(sa.Engine, "before_execute", record)
    try:
        result = table.get_batch().validate(checks.to_gx(baseline)).results[0].result
    finally:
        sa.event.remove(sa.Engine, "before_execute", record)
    with database.engine.connect() as connection:
        [rows_read] = [len(connection.execute(query).fetchall()) for query in queries]
    coverage = checks.run(batch, baseline).coverage.iloc[0]
    assert (result["element_count"], result["missing_count"]) == (4000, coverage["missing"])
    assert coverage["flagged"] == result["unexpected_count"] <= rows_read < 1.3 * coverage["flagged"]


def test_many_groups_and_several_chunks(database):
    """More groups than one query has parameters for, and more rows than one chunk holds."""
    name = f"t{uuid.uuid4().hex[:8]}"
    rows = "WITH RECURSIVE r(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM r WHERE n < 104999) SELECT n FROM r"
    amount = "n % 10500 + n / 10500 + CASE WHEN n % 1001 = 0 THEN 50 ELSE 0 END"
    with database.engine.begin() as connection:
        select = f"SELECT n, n % 10500 AS shop, {amount} AS amount FROM ({rows}) AS numbers"
        connection.execute(sa.text(f"CREATE TABLE {name} AS {select}"))
        data = pd.DataFrame(connection.execute(sa.text(f"SELECT * FROM {name} ORDER BY n")).fetchall())
    table = database.source.add_table_asset(name, table_name=name).add_batch_definition_whole_table("all")
    checks = oc.load({"rules": {"amount": {"method": "iqr", "by": "shop", "min_rows": 10}}})
    baseline = checks.fit(data)
    assert [row for row, _, _ in findings(table, checks.to_gx(baseline))] == list(range(0, 105_000, 1001))


@pytest.mark.parametrize("frozen", [False, True])
def test_models_and_rules_with_no_baseline(database, frozen):
    data = orders()
    checks = oc.load({"rules": {"weight": "iqr", "size": {"method": "knn", "columns": ["amount", "weight"]}}})
    baseline = checks.fit(data) if frozen else None
    assert findings(database.table(data), checks.to_gx(baseline)) == run_findings(checks, data, baseline)


def test_a_table_too_large_to_fit_on_is_refused(database):
    numbers = "WITH RECURSIVE r(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM r WHERE n < 2236) SELECT n FROM r"
    query = f"SELECT a.n AS x FROM ({numbers}) AS a, ({numbers}) AS b"
    table = database.source.add_query_asset("large", query=query).add_batch_definition_whole_table("all")
    refused = table.get_batch().validate(oc.load({"rules": {"x": "iqr"}}).to_gx().expectations[0])
    assert "Rule 'x' cannot run. It needs all rows at once" in exception_of(refused)


def test_column_names_match_in_any_letter_case(database):
    checks = oc.load({"key": "id", "rules": {"amount": {"method": "iqr", "by": "shop"}}})
    baseline, table = checks.fit(orders()), database.table(orders().rename(columns=str.title))
    assert findings(table, checks.to_gx(baseline)) == run_findings(checks, orders(), baseline)


def test_a_rule_that_checked_nothing_says_so(database):
    checks = oc.load({"rules": {"amount": {"method": "range", "max": 1, "where": "shop = 'east'"}}})
    result = database.table(orders()).get_batch().validate(checks.to_gx().expectations[0]).result
    assert result["details"]["note"].startswith("checked nothing")
