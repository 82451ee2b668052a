import pickle
import warnings

import numpy as np
import pandas as pd
import pandera.pandas as pa
import pandera.polars as pap
import polars as pl
import pyarrow
import pytest
from pandera.config import config_context, set_config
from pandera.errors import SchemaError, SchemaErrors, SchemaWarning
from pandera.typing import DataFrame
from pandera.typing.polars import LazyFrame

import outlier_checks as oc
from outlier_checks.pandera import add_rules, outlier_rules, outliers
from tests.integrations.helpers import both_backends, orders, pandera_findings, run_findings

RULES = {"rules": {"amount": {"method": "iqr", "by": "shop"}, "weight": "iqr"}}
LIBRARIES = {"pandas": pa, "polars": pap}
backends = pytest.mark.parametrize("backend", LIBRARIES)


def flagged(schema, data):
    return [row for row, _, _ in pandera_findings(schema, data)]


@backends
def test_failure_cases_have_one_entry_for_each_finding(backend):
    frame = orders()
    frame.loc[7, "amount"] = 9000
    checks = oc.load({"rules": {"size": {"method": "iqr", "columns": ["amount", "weight"]}}})
    with pytest.raises(SchemaErrors) as caught:
        checks.to_pandera(backend=backend).validate(both_backends(frame)[backend], lazy=True)
    cases = caught.value.failure_cases
    assert [cases[name].to_list() for name in ("index", "column", "check")] == [
        [7, 7],
        ["amount", "weight"],
        ["size", "size"],
    ]
    assert cases["failure_case"].to_list() == checks.run(frame).findings["reason"].to_list()


@backends
def test_an_eager_error_names_the_rule_and_the_reason(backend):
    with pytest.raises(SchemaError, match=r"Rule 'amount' flagged 1 row(.|\n)*row 3: amount 500 is above"):
        oc.load(RULES).to_pandera(backend=backend).validate(both_backends(orders())[backend])


@pytest.mark.parametrize(
    "index", [pd.Index(["a", "b"] * 200), pd.MultiIndex.from_arrays([[1] * 400, ["a", "b"] * 200])]
)
def test_repeated_labels_are_reported_as_they_are(index):
    label = "b" if index.nlevels == 1 else "(1, 'b')"
    assert flagged(oc.load(RULES).to_pandera(), orders().set_index(index)) == [label, label]


@backends
@pytest.mark.parametrize("frozen", [False, True])
def test_warn_rules_warn_and_pass(backend, frozen):
    checks, data = (
        oc.load({"rules": {"weight": {"method": "iqr", "action": "warn"}}}),
        both_backends(orders()),
    )
    schema = checks.to_pandera(checks.fit(orders()) if frozen else None, backend)
    with pytest.warns(SchemaWarning, match="weight 60 is above"):
        assert type(schema).from_yaml(schema.to_yaml()).validate(data[backend]).equals(data[backend])


def test_a_lazyframe_is_checked_and_stays_lazy():
    schema, lazy = oc.load(RULES).to_pandera(backend="polars"), pl.from_pandas(orders()).lazy()
    with pytest.raises(SchemaErrors, match="amount 500 is above"):
        schema.validate(lazy, lazy=True)
    assert isinstance(schema.validate(lazy.slice(8)), pl.LazyFrame)


def test_the_users_own_switch_turns_the_rules_off():
    with config_context(validation_depth="SCHEMA_ONLY"):
        assert len(oc.load(RULES).to_pandera().validate(orders())) == 400


@backends
def test_a_missing_column_fails_its_own_rule_only(backend):
    data = both_backends(orders().drop(columns="shop"))[backend]
    with pytest.raises(SchemaErrors) as caught:
        oc.load(RULES).to_pandera(backend=backend, drop=False).validate(data, lazy=True)
    cases = sorted(caught.value.failure_cases["failure_case"].to_list())
    assert cases[0].startswith("Rule 'amount' cannot run. The data has no column 'shop'")
    assert cases[1].startswith("weight 60 is above")


def test_a_rule_that_checked_nothing_says_so():
    with pytest.warns(SchemaWarning, match="'weight' checked nothing"):
        pa.DataFrameSchema(checks=outliers("iqr", column="weight")).validate(orders().assign(weight=np.nan))


@backends
def test_rules_join_a_schema_and_its_own_checks_still_run(backend):
    library, data = LIBRARIES[backend], both_backends(orders())[backend]
    own = library.DataFrameSchema({"id": library.Column(int, library.Check.gt(1000))})
    assert flagged(add_rules(own, RULES), data) == [0, 3, 7]
    assert flagged(own, data) == [0]
    assert flagged(library.DataFrameSchema(checks=[outlier_rules(oc.load(RULES))]), data) == [3, 7]


def test_rules_see_the_data_after_the_schemas_parsers():
    checks = oc.load({"rules": {"weight": "iqr"}})
    own = pa.DataFrameSchema({"weight": pa.Column(float, parsers=pa.Parser(lambda grams: grams / 1000))})
    schema = add_rules(own, checks, checks.fit(orders()))
    assert flagged(schema, orders().eval("weight = weight * 1000")) == [7]


class Orders(pa.DataFrameModel):
    id: int
    weight: float


class Configured(Orders):
    class Config:
        outlier_rules = oc.load(RULES)


class Inline(pa.DataFrameModel):
    amount: float = pa.Field(outliers={"method": "iqr", "by": "shop"})
    weight: float = pa.Field(outliers="iqr")


@pytest.mark.parametrize("model", [Configured, Inline, add_rules(Orders, RULES)])
def test_models_work_under_check_types(model):
    @pa.check_types(lazy=True)
    def total(rows: DataFrame[model]) -> float:
        return rows["weight"].sum()

    with pytest.raises(SchemaErrors) as caught:
        total(orders())
    assert sorted(caught.value.failure_cases["index"]) == [3, 7]
    assert total(orders().iloc[8:]) > 0
    assert flagged(Orders, orders()) == []


def test_a_polars_model_checks_a_lazyframe_under_check_types():
    class Model(pap.DataFrameModel):
        weight: float = pap.Field(outliers="iqr")

    @pap.check_types(lazy=True)
    def count(rows: LazyFrame[Model]) -> int:
        return rows.collect().height

    with pytest.raises(SchemaErrors) as caught:
        count(pl.from_pandas(orders()).lazy())
    assert caught.value.failure_cases.select("index", "column").rows() == [(7, "weight")]


@backends
def test_inline_rules_match_the_same_rules_in_a_file(backend):
    library, data = LIBRARIES[backend], both_backends(orders())[backend]
    expected = run_findings(oc.load(RULES), data)
    schema = library.DataFrameSchema(
        {"amount": library.Column(float, outliers("iqr", by="shop"))},
        checks=library.Check.outliers("iqr", column="weight"),
    )
    assert pandera_findings(schema, data) == expected
    assert pandera_findings(type(schema).from_yaml(schema.to_yaml()), data) == expected


@backends
def test_an_inline_rule_judges_each_column_of_a_pattern(backend):
    library = LIBRARIES[backend]
    schema = library.DataFrameSchema({"w.*": library.Column(float, outliers("iqr"), regex=True)})
    data = both_backends(orders().assign(width=lambda rows: rows["weight"][::-1].to_numpy()))[backend]
    assert flagged(schema, data) == [7, 392]


def test_an_inline_rule_works_outside_a_dataframe_schema():
    assert flagged(pa.SeriesSchema(float, outliers("iqr"), name="weight"), orders()["weight"]) == [7]
    assert flagged(pap.Column(float, outliers("iqr"), name="weight"), pl.from_pandas(orders())) == [7]


def test_wrong_inline_rules_are_refused():
    with pytest.raises(oc.ConfigError, match="Did you mean 'threshold'"):
        outliers("iqr", treshold=2)
    with pytest.raises(oc.ConfigError, match="needs column= or columns="):
        pa.DataFrameSchema(checks=outliers("iqr")).validate(orders())
    with pytest.raises(oc.ConfigError, match="'pandas' or 'polars'"):
        oc.load(RULES).to_pandera(backend="spark")


def test_the_callers_frame_is_left_alone():
    columns = {
        "id": pa.Column(float, coerce=True),
        "weight": pa.Column(parsers=pa.Parser(lambda kilos: kilos * 2)),
    }
    data = orders().iloc[8:]
    validated = add_rules(pa.DataFrameSchema(columns), RULES).validate(data)
    validated.loc[8, "amount"] = 0
    assert data.equals(orders().iloc[8:])
    assert validated["weight"].equals(data["weight"] * 2)


@backends
def test_rules_survive_a_switch_to_the_narwhals_backend(backend):
    pytest.importorskip("narwhals")
    data = orders() if backend == "pandas" else pl.from_pandas(orders()).lazy()
    with warnings.catch_warnings(action="ignore"):
        try:
            set_config(use_narwhals_backend=True)
            assert flagged(oc.load(RULES).to_pandera(backend=backend), data) == [3, 7]
        finally:
            set_config(use_narwhals_backend=False)
    assert flagged(oc.load(RULES).to_pandera(backend=backend), data) == [3, 7]


def at_most(limit, **options):
    return outliers("range", max=limit, **options)


def test_stock_gives_the_check_of_pandera_and_nothing_else():
    schema = oc.load({"rules": {"weight": {"method": "range", "min": 0, "max": 10}}}).to_pandera(stock=True)
    assert (schema.checks, [type(each) for each in schema.columns["weight"].checks]) == ([], [pa.Check])
    assert pandera_findings(schema, orders()) == [(7, "weight", 60)]


@backends
def test_rows_keep_their_number_after_drop_invalid_rows(backend):
    library = LIBRARIES[backend]
    column = library.Column(float, [library.Check.gt(0, n_failure_cases=1), at_most(9, action="fail")])
    data = both_backends(pd.DataFrame({"x": [-1.0, 20, -2, -3, 1, 30]}))[backend]
    if backend == "pandas":
        column.checks[0].n_failure_cases = None  # pandera drops only the cases that it lists
    assert flagged(library.DataFrameSchema({"x": column}, drop_invalid_rows=True), data) == [1, 5]


@backends
def test_ignore_na_false_fails_or_drops_a_missing_value(backend):
    library, data = LIBRARIES[backend], both_backends(pd.DataFrame({"x": [1, np.nan, 2]}))[backend]

    def schema(**options):
        column = library.Column(float, at_most(9, ignore_na=False, **options), nullable=True)
        return library.DataFrameSchema.from_yaml(library.DataFrameSchema({"x": column}).to_yaml())

    assert pandera_findings(schema(), data) == [(1, "x", "x is missing")]
    assert schema(drop=True).validate(data)["x"].to_list() == [1, 2]


def test_raise_warning_turns_any_action_into_a_warning():
    check = outlier_rules({"rules": {"weight": {"method": "range", "max": 9, "action": "clip"}}}, drop=True)
    check.raise_warning = True
    with pytest.warns(SchemaWarning, match="weight 60 is above"):
        assert pa.DataFrameSchema(checks=check).validate(orders()).equals(orders())


class Named(Orders):
    class Config:
        name = "orders"
        strict = "filter"


class Extended(add_rules(Named, {"rules": {"weight": "iqr"}})):
    shop: str


def test_a_model_with_rules_keeps_its_config_and_can_be_pickled():
    model = pickle.loads(pickle.dumps(add_rules(Named, {"rules": {"weight": "iqr"}})))
    assert (model.to_schema().name, model.to_schema().strict) == ("orders", "filter")
    assert flagged(model, orders()) == flagged(Extended, orders()) == [7]
    assert pickle.loads(pickle.dumps(Extended)) is Extended


def test_add_rules_replaces_rules_of_the_same_name_but_not_inline_ones():
    both, weight, old = oc.load(RULES), oc.load({"rules": {"weight": "iqr"}}), orders()
    new = old.assign(weight=old["weight"] + 1000)
    first = add_rules(pa.DataFrameSchema(checks=at_most(1398, column="id")), both, both.fit(old))
    schema = add_rules(first, weight, weight.fit(new))
    assert flagged(schema, new) == [3, 7, 399]
    assert flagged(first, old) == [3, 7, 399]
    assert flagged(add_rules(schema, {"rules": {"id": {"method": "range", "min": 0}}}), new) == [3, 7, 399]


def test_levels_of_a_multiindex_in_rows_and_columns():
    index = pa.MultiIndex([pa.Index(int, name="id"), pa.Index(float, at_most(9), name="weight")])
    assert flagged(pa.DataFrameSchema(index=index), orders().set_index(["id", "weight"])) == ["(1007, 60.0)"]
    schema = pa.DataFrameSchema({("a", "w.*"): pa.Column(float, at_most(9), regex=True)})
    assert flagged(schema, pd.concat({"a": orders()[["weight"]]}, axis=1)) == [7]


@pytest.mark.parametrize("script_type", ["schema", "model"])
def test_to_script_is_refused_by_name(script_type):
    for schema in (oc.load(RULES).to_pandera(), pa.DataFrameSchema({"x": pa.Column(float, at_most(9))})):
        with pytest.raises(oc.ConfigError, match="to_script cannot write outlier rules"):
            schema.to_script(script_type=script_type)


def test_other_backends_are_refused_by_name():
    library = pytest.importorskip("pandera.pyarrow")
    with pytest.raises(SchemaError, match=r"pandera\.pandas and pandera\.polars only"):
        library.DataFrameSchema({"x": library.Column(float, at_most(9))}).validate(
            pyarrow.table({"x": [1.0]})
        )
