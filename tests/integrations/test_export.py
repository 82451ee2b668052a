import json
from pathlib import Path

import great_expectations as gx
import pandera.pandas as pa
import pandera.polars as pap
import polars as pl
import pytest
from typer.testing import CliRunner

import outlier_checks as oc
import outlier_checks.gx
import outlier_checks.pandera
from outlier_checks.cli import app
from tests.integrations.helpers import (
    gx_findings,
    new_context,
    orders,
    pandera_findings,
    run_findings,
    validate,
)
from tests.support import command

RULES = "baseline: fitted.json\nrules:\n  amount: {method: iqr, by: shop}\n  weight: iqr\n"


@pytest.fixture(autouse=True)
def expected(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("orders.yaml").write_text(RULES)
    checks = oc.load("orders.yaml")
    checks.fit(orders(seed=1)).save("fitted.json")
    return run_findings(checks, orders())


def export(*arguments):
    return CliRunner().invoke(app, ["export", *arguments], catch_exceptions=False).stdout


def test_a_pandera_schema_needs_no_other_file(expected):
    printed = export("orders.yaml", "--to", "pandera")
    export("orders.yaml", "--to", "pandera", "--backend", "polars", "--drop", "--out", "schema.json")
    Path("fitted.json").unlink()
    assert pandera_findings(pa.DataFrameSchema.from_yaml(printed), orders()) == expected
    assert len(pap.DataFrameSchema.from_json("schema.json").validate(pl.from_pandas(orders()))) == 398


def test_a_suite_joins_a_context(expected, tmp_path):
    done = command("export", "orders.yaml", "--to", "gx", cwd=tmp_path)
    assert done.returncode == 0
    suite = new_context().suites.add(gx.ExpectationSuite(**json.loads(done.stdout)))
    assert suite.name == "orders"
    assert gx_findings(validate(suite, orders())) == expected


@pytest.mark.parametrize(("target", "own"), [("pandera", "in_range"), ("gx", "values_to_be_between")])
def test_stock_asks_for_the_librarys_own_checks(target, own):
    assert own in export("orders.yaml", "--to", target, "--stock")
    assert own not in export("orders.yaml", "--to", target)


def test_another_baseline(expected):
    checks = oc.load("orders.yaml")
    checks.fit(orders(seed=2)).save("other.json")
    schema = pa.DataFrameSchema.from_yaml(
        export("orders.yaml", "--to", "pandera", "--baseline", "other.json")
    )
    assert pandera_findings(schema, orders()) == run_findings(checks, orders(), "other.json") != expected


@pytest.mark.parametrize("rules", [[], ["orders.yaml"]])
def test_the_json_schema(rules):
    assert json.loads(export(*rules, "--to", "json-schema")) == oc.json_schema()


@pytest.mark.parametrize("target", ["pandera", "gx", "json-schema"])
@pytest.mark.parametrize("name", ["orders.yaml", "fitted.json"])
def test_an_input_is_never_overwritten(target, name):
    before = Path(name).read_bytes()
    with pytest.raises(oc.DataError, match="is an input"):
        export("orders.yaml", "--to", target, "--out", name)
    assert Path(name).read_bytes() == before


def test_wrong_usage_names_the_fix():
    with pytest.raises(oc.ConfigError, match="Name the rules file"):
        export("--to", "gx")
    with pytest.raises(oc.ConfigError, match="--drop does not apply to --to gx"):
        export("orders.yaml", "--to", "gx", "--drop")
    with pytest.raises(oc.ConfigError, match="does not exist"):
        export("orders.yaml", "--to", "gx", "--baseline", "absent.json")
