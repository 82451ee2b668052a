"""Drops, repairs and max_removed through pandera, against `run`."""

import pandas as pd
import pandera.pandas as pa
import pandera.polars as pap
import polars as pl
import pytest
from pandera.errors import SchemaError, SchemaErrors, SchemaWarning

import outlier_checks as oc
from outlier_checks.pandera import add_rules
from tests.integrations.helpers import both_backends, orders

backends = pytest.mark.parametrize("backend", ["pandas", "polars"])


def rules(weight, **settings):
    amount = {"method": "iqr", "by": "shop"}
    return oc.load({**settings, "rules": {"amount": amount, "weight": {"method": "iqr", **weight}}})


def reloaded(schema):
    return type(schema).from_yaml(schema.to_yaml())


@pytest.mark.filterwarnings("ignore::pandera.errors.SchemaWarning")
@backends
@pytest.mark.parametrize("action", ["quarantine", "drop", "warn", "clip", "blank", "interpolate"])
def test_drop_returns_the_clean_rows_of_run_on_a_repeated_index(backend, action):
    checks = rules({"action": action} | ({"order": "id"} if action == "interpolate" else {}))
    data = both_backends(orders().set_index(pd.Index([0, 1] * 200)))[backend]
    schema = reloaded(checks.to_pandera(backend=backend, drop=True))
    assert schema.validate(data).equals(checks.run(data).clean)
    assert len(data) == 400


def test_dropping_from_a_lazyframe():
    clean = rules({}).to_pandera(backend="polars", drop=True).validate(pl.from_pandas(orders()).lazy())
    assert clean.collect().height == 398


@backends
def test_drop_invalid_rows_goes_by_position_for_our_rules(backend):
    checks, data = rules({}), both_backends(orders().set_index(pd.Index([0] * 400)))[backend]
    schema = checks.to_pandera(checks.fit(data), backend)
    schema.drop_invalid_rows = True
    assert schema.validate(data, lazy=True).equals(checks.run(data).clean)


@backends
def test_a_rule_that_cannot_run_lets_no_rows_through(backend):
    schema = rules({}).to_pandera(backend=backend)
    schema.drop_invalid_rows = True
    with pytest.raises(SchemaErrors, match="no column 'shop'"):
        schema.validate(both_backends(orders().drop(columns="shop"))[backend], lazy=True)


@backends
def test_max_removed_counts_rows_over_all_rules(backend):
    data = both_backends(orders())[backend]
    assert (
        len(reloaded(rules({}, max_removed=2).to_pandera(backend=backend, drop=True)).validate(data)) == 398
    )
    with pytest.raises(SchemaErrors, match="2 of 400 rows were removed, more than max_removed 1") as caught:
        reloaded(rules({}, max_removed=1).to_pandera(backend=backend, drop=True)).validate(data, lazy=True)
    assert sorted(caught.value.failure_cases["index"]) == [3, 7]


def test_fail_raises_even_when_dropping():
    with pytest.raises(SchemaError, match="weight 60 is above"):
        rules({"action": "fail"}).to_pandera(drop=True).validate(orders())


@backends
def test_repairs_apply_without_drop_and_say_so(backend):
    checks = oc.load({"rules": {"weight": {"method": "range", "max": 6, "action": "clip"}}})
    data = both_backends(orders())[backend]
    with pytest.warns(SchemaWarning, match="weight 60 is above 6"):
        repaired = reloaded(checks.to_pandera(backend=backend)).validate(data)
    assert (repaired["weight"][7], data["weight"][7]) == (6, 60)


def test_a_cell_that_cannot_be_repaired_fails():
    checks = oc.load({"rules": {"x": {"method": "range", "max": 6, "action": "clip"}}})
    with pytest.raises(SchemaError, match="'oops' is not a number"):
        checks.to_pandera().validate(pd.DataFrame({"x": ["1", "2", "oops"]}))


@pytest.mark.filterwarnings("ignore::pandera.errors.SchemaWarning")
def test_a_blanked_cell_must_suit_the_users_column():
    blanking = {"rules": {"weight": {"method": "iqr", "action": "blank"}}}
    with pytest.raises(SchemaError, match="non-nullable"):
        add_rules(pa.DataFrameSchema({"weight": pa.Column(float)}), blanking).validate(orders())
    nullable = add_rules(pa.DataFrameSchema({"weight": pa.Column(float, nullable=True)}), blanking)
    assert nullable.validate(orders())["weight"].isna().sum() == 1


@pytest.mark.filterwarnings("ignore::pandera.errors.SchemaWarning")
@pytest.mark.parametrize(
    ("action", "own"),
    [
        ("blank", pa.DataFrameSchema({"x.*": pa.Column(float, regex=True)})),
        ("blank", pap.DataFrameSchema({"x": pap.Column(float)})),
        ("clip", pa.DataFrameSchema({"x": pa.Column(float)}, unique=["x"])),
        ("clip", pa.DataFrameSchema(checks=pa.Check(lambda rows: rows["x"] == rows["copy"]))),
        ("drop", pa.DataFrameSchema(checks=pa.Check(lambda rows: len(rows) == 5))),
    ],
)
def test_a_frame_that_breaks_the_users_schema_is_never_returned(action, own):
    data = pd.DataFrame({"x": [1.0, 2, 3, 290, 301]}).eval("copy = x")
    data = pl.from_pandas(data) if isinstance(own, pap.DataFrameSchema) else data
    own.validate(data)
    with pytest.raises(SchemaError):
        add_rules(own, {"rules": {"x": {"method": "range", "max": 9, "action": action}}}, drop=True).validate(
            data
        )


@pytest.mark.filterwarnings("ignore::pandera.errors.SchemaWarning")
@pytest.mark.parametrize(("inplace", "left"), [(True, [2, 9]), (False, [1, 50])])
def test_parsers_run_once_and_inplace_repairs_the_callers_frame(inplace, left):
    own = pa.DataFrameSchema({"x": pa.Column(float, parsers=pa.Parser(lambda x: x * 2))})
    schema = add_rules(own, {"rules": {"x": {"method": "range", "max": 9, "action": "clip"}}})
    data = pd.DataFrame({"x": [1.0, 50]})
    assert schema.validate(data, inplace=inplace)["x"].to_list() == [2, 9]
    assert data["x"].to_list() == left
