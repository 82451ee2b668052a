"""`run`, pandera and GX give the same findings for every method, before and after a save and reload."""

import functools
import json
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import outlier_checks as oc
from outlier_checks.methods import METHODS
from tests.integrations.helpers import (
    gx_findings,
    in_new_process,
    new_context,
    pandera_findings,
    run_findings,
    validate,
)
from tests.support import shared_path

TABLES = {
    "flights": {
        "pair": ["air_time", "distance"],
        "by": ["origin", "carrier"],
        "order": "time_hour",
        "max": 400,
    },
    "diamonds": {"pair": ["carat", "price"], "by": ["cut", "color"], "order": "depth", "max": 2},
}
CASES = [(table, method, frozen) for table in TABLES for method in METHODS for frozen in (False, True)]
ROWS = 1500


@functools.cache
def halves(table):
    """History and batch, from all over the table. A number and a word are planted."""
    rows = pl.read_parquet(shared_path(f"tables/{table}.parquet")).sample(2 * ROWS, shuffle=True, seed=1)
    batch, column, word = rows.tail(ROWS), TABLES[table]["pair"][0], TABLES[table]["by"][1]
    number = batch[column].clone().scatter(5, 40 * batch[column].max())
    return rows.head(ROWS), batch.with_columns(number, batch[word].cast(pl.String).clone().scatter(6, "typo"))


def rules_for(table, method):
    shape, kind = TABLES[table], METHODS[method]
    pair, own = shape["pair"], {"method": method} | ({"max": shape["max"]} if method == "range" else {})
    if method == "category":
        return {"word": own | {"column": shape["by"][1]}}
    if kind.needs_order:
        return {"along": own | {"column": pair[0], "order": shape["order"]}}
    if method == "relation":
        return {"chosen": own | {"column": pair[0]}, "given": own | {"column": pair[0], "given": pair[1:]}}
    if not kind.has_bounds:
        own |= {"columns": pair[: kind.most_columns]}
        return {"together": own, "grouped": own | {"by": shape["by"][0], "min_rows": ROWS * 35 // 100}}
    rules = {
        "plain": own | {"column": pair[0]},
        "grouped": own | {"column": pair[0], "by": shape["by"]},
        "voted": own | {"columns": pair, "votes": 2},
        "filtered": own | {"column": "ratio", "where": f"{pair[1]} > 500"},
    }
    if "window" not in kind.refused_settings:
        rules["window"] = own | {"column": pair[0], "window": {"order": shape["order"], "size": 25}}
    return rules


@functools.cache
def case(table, method, frozen):
    history, batch = halves(table)
    derive = {"ratio": " / ".join(reversed(TABLES[table]["pair"]))}
    checks = oc.load({"derive": derive, "rules": rules_for(table, method)})
    baseline = checks.fit(history) if frozen else None
    return checks, baseline, batch, run_findings(checks, batch, baseline)


@pytest.mark.filterwarnings("ignore::pandera.errors.SchemaWarning")
@pytest.mark.parametrize(("table", "method", "frozen"), CASES)
def test_every_tool_gives_the_findings_of_run(table, method, frozen):
    checks, baseline, batch, expected = case(table, method, frozen)
    assert pandera_findings(checks.to_pandera(baseline), batch.to_pandas()) == expected
    assert pandera_findings(checks.to_pandera(baseline, "polars"), batch.lazy()) == expected
    assert gx_findings(validate(checks.to_gx(baseline), batch.to_pandas())) == expected


@pytest.mark.parametrize("method", METHODS)
def test_the_cases_have_findings_to_compare(method):
    assert any(case(table, method, frozen)[3] for table in TABLES for frozen in (False, True))


RELOAD = """
import json, sys, warnings
sys.path.insert(0, {root!r})
warnings.simplefilter("ignore")
import pandera.pandas, pandera.polars, polars as pl
import outlier_checks.gx, outlier_checks.pandera
import helpers

context, found = helpers.new_context("."), {{}}
definition = helpers.frame_definition(context)
for suite in context.suites.all():
    batch = pl.read_parquet(suite.name.split("-")[0] + ".parquet")
    on_pandas = pandera.pandas.DataFrameSchema.from_yaml(suite.name + ".pandas.yaml")
    on_polars = pandera.polars.DataFrameSchema.from_yaml(suite.name + ".polars.yaml")
    loaded = definition.get_batch({{"dataframe": batch.to_pandas()}})
    found[suite.name] = [
        helpers.pandera_findings(on_pandas, batch.to_pandas()),
        helpers.pandera_findings(on_polars, batch.lazy()),
        helpers.gx_findings(loaded.validate(suite, result_format="COMPLETE")),
    ]
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def reloaded(tmp_path_factory):
    """One new process reloads every case, since importing GX is slow."""
    folder = tmp_path_factory.mktemp("saved")
    context = new_context(folder)
    for table, method, frozen in CASES:
        checks, baseline, batch, _ = case(table, method, frozen)
        name = f"{table}-{method}-{frozen}"
        batch.write_parquet(folder / f"{table}.parquet")
        context.suites.add(checks.to_gx(baseline, name=name))
        for backend in ("pandas", "polars"):
            checks.to_pandera(baseline, backend).to_yaml(folder / f"{name}.{backend}.yaml")
    return in_new_process(RELOAD.format(root=str(Path(__file__).parent)), folder)


def test_a_new_process_gives_the_same_findings_from_the_saved_files(reloaded):
    for table, method, frozen in CASES:
        expected = json.loads(json.dumps(case(table, method, frozen)[3]))
        assert reloaded[f"{table}-{method}-{frozen}"] == [expected] * 3, (table, method, frozen)


@pytest.mark.parametrize("table", TABLES)
def test_whole_tables_agree(table):
    data = pd.read_parquet(shared_path(f"tables/{table}.parquet"))
    shape = TABLES[table]
    rules = {"grouped": {"column": shape["pair"][0], "by": shape["by"]}, shape["pair"][1]: "iqr"}
    checks = oc.load({"rules": rules})
    baseline = checks.fit(data.iloc[::2])
    expected = run_findings(checks, data, baseline)
    assert expected
    assert pandera_findings(checks.to_pandera(baseline), data) == expected
    assert pandera_findings(checks.to_pandera(baseline, "polars"), pl.from_pandas(data)) == expected
    assert gx_findings(validate(checks.to_gx(baseline), data)) == expected


AWKWARD = {
    "nan and infinity": pd.Series([1.0, None, float("inf"), -float("inf"), 0.05]),
    "text among numbers": pd.Series([0.05, "N/A", "oops", "0.07", 3, None], dtype=object),
    "32 bits": pd.Series([0.1, 0.2, None], dtype="float32"),
    "nullable": pd.Series([0, None, 2], dtype="Int64"),
    "huge": pd.Series([0, 2**60 + 1]),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_columns_get_the_findings_of_run(name):
    data, checks = AWKWARD[name].to_frame("x"), oc.load({"rules": {"x": {"method": "range", "max": 0.1}}})
    expected = run_findings(checks, data)
    assert expected
    assert pandera_findings(checks.to_pandera(), data) == expected
    assert gx_findings(validate(checks.to_gx(), data)) == expected
