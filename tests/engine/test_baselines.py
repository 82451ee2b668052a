import json

import numpy as np
import polars as pl
import pytest

import outlier_checks as oc
from tests.support import run

HISTORY = pl.DataFrame(
    {"g": ["a", "b"] * 50, "x": np.linspace(10, 14, 100), "y": np.linspace(1, 2, 100) ** 2}
)
RULE = {"method": "iqr", "by": "g"}


def checks(rule=RULE, **settings):
    return oc.load({"rules": {"x": rule}, **settings})


@pytest.fixture
def saved(tmp_path):
    checks().fit(HISTORY).save(tmp_path / "b.json")
    return tmp_path / "b.json"


def test_a_batch_in_cents_passes_alone_and_fails_under_a_baseline(saved):
    cents = HISTORY.with_columns(pl.col("x") * 100)
    assert checks().run(cents).passed
    result = checks().run(cents, baseline=saved)
    assert (result.passed, len(result.quarantined)) == (False, 100)
    assert result.incidents["check"].to_list() == ["level"]
    assert "about 100 times the usual" in result.failures[0]


def test_the_file_is_versioned_json_with_one_group_a_line(saved):
    assert json.loads(saved.read_text())["format_version"] == 2
    groups = [json.loads(line.rstrip(",")) for line in saved.read_text().splitlines() if '"group":' in line]
    assert [(each["group"], each["rows"]) for each in groups] == [("all rows", 100), ("g=a", 50), ("g=b", 50)]
    assert groups[0]["q1"] == pytest.approx(11)


def test_the_same_history_gives_the_same_file(saved):
    assert checks().fit(HISTORY.reverse()).to_json() == oc.Baseline.load(saved).to_json() == saved.read_text()


def test_a_declared_baseline_is_used_and_never_quietly_refitted(saved):
    declared = checks(baseline=str(saved))
    assert not declared.run(pl.DataFrame({"g": ["a"], "x": [99]})).passed
    saved.unlink()
    with pytest.raises(oc.ConfigError, match=r"does not exist.*outlier-checks fit"):
        declared.run(HISTORY)


@pytest.mark.parametrize("change", [{"threshold": 9}, {"action": "warn"}, {"side": "lower"}])
def test_some_changes_need_no_refit(saved, change):
    assert checks(RULE | change).run(pl.DataFrame({"g": ["a"], "x": [20]}), saved).rows["clean"] == 1


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"method": "mad"}, "method was iqr and is now mad"),
        ({"by": []}, "by was"),
        ({"column": "y"}, "columns was"),
        ({"where": "y > 1"}, "where was unset"),
        ({"transform": "log"}, "transform"),
        ({"min_rows": 5}, "min_rows was 30"),
    ],
)
def test_other_changes_are_refused_by_name(saved, change, words):
    with pytest.raises(oc.ConfigError, match=f"fitted for other rules.*{words}"):
        checks(RULE | change).run(HISTORY, saved)


def test_a_new_rule_or_a_changed_derivation_is_refused(saved):
    with pytest.raises(oc.ConfigError, match="no rule 'y'"):
        oc.load({"rules": {"x": RULE, "y": "iqr"}}).run(HISTORY, saved)
    with pytest.raises(oc.ConfigError, match="derive"):
        checks(derive={"x": "y * 2"}).run(HISTORY, saved)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[1]", "not a baseline"),
        (lambda text: text.replace('"format_version": 2', '"format_version": 3'), "newer outlier-checks"),
        (lambda text: text.replace('"q3"', '"q4"'), "damaged"),
        (lambda text: text.replace('"q1":11.0', '"q1":null'), "damaged"),
        (lambda text: text.replace('"all rows"', '"g=c"'), "damaged"),
        (lambda text: text.replace('"quantiles": [', '"quantiles": [1, '), "damaged"),
    ],
)
def test_a_damaged_or_newer_file_gets_a_clear_message(saved, damage, words):
    saved.write_text(damage(saved.read_text()))
    with pytest.raises(oc.ConfigError, match=words):
        checks().run(HISTORY, saved)


def test_saving_never_overwrites_another_kind_of_file(tmp_path):
    (tmp_path / "history.csv").write_text("x\n1\n")
    with pytest.raises(oc.ConfigError, match="not a baseline"):
        checks().fit(HISTORY).save(tmp_path / "history.csv")
    assert (tmp_path / "history.csv").read_text() == "x\n1\n"


def test_a_history_that_teaches_nothing_is_refused():
    with pytest.raises(oc.DataError, match="no usable value in 'x'"):
        checks().fit(HISTORY.clear())
    with pytest.raises(oc.DataError, match="needs at least"):
        checks({"method": "mahalanobis", "columns": ["x", "y"]}).fit(HISTORY.head(2))


def test_a_column_of_another_kind_is_refused(saved):
    with pytest.raises(oc.DataError, match="holds timestamps, but its baseline was fitted on numbers"):
        checks().run(HISTORY.with_columns(x=pl.date(2024, 1, 1)), saved)


def test_a_batch_in_another_unit_than_the_history_is_refused(tmp_path):
    def weights(unit):
        return pl.DataFrame({"x": [f"{value} {unit}" for value in range(60, 100)], "n": [1] * 40})

    checks = oc.load({"derive": {"each": "x / n"}, "rules": {"each": "iqr"}})
    checks.fit(weights("kg")).save(tmp_path / "b.json")
    baseline = oc.Baseline.load(tmp_path / "b.json")
    for same in (
        weights("kg"),
        weights("kg."),
        weights(""),
        pl.DataFrame({"x": range(60, 100), "n": [1] * 40}),
    ):
        assert checks.run(same, baseline).rows["clean"] == 40
    with pytest.raises(oc.DataError, match="'x' is written in 'lb', but its baseline was fitted on 'kg'"):
        checks.run(weights("lbs"), baseline)
    with pytest.raises(oc.DataError, match="written in 'MW'"):
        checks.run(weights("MW"), checks.fit(weights("mW")))
    edited = oc.Baseline.from_json(baseline.to_json().replace('"kg"', '"kilo"'))
    assert checks.run(weights("kilos"), edited).rows["clean"] == 40


@pytest.mark.parametrize("written", ["{} kg", "${}", "{} €"])
@pytest.mark.parametrize("plain", [1, 9, 999])
def test_a_cell_may_have_the_baselines_unit_or_none_whatever_the_others_have(written, plain):
    history = {"x": [written.format(value) for value in range(40, 60)]}
    cells = ["50"] * plain + [written.format(value) for value in (51, 52, 99)] + ["50 lb"]
    findings = run({"x": "iqr"}, {"x": cells}, history).findings
    assert findings["row", "value"].rows() == [(plain + 2, 99), (plain + 3, None)]
