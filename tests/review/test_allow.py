"""Allowances: standing decisions on the rows that meet a condition."""

import pickle
from datetime import date, datetime

import polars as pl
import pytest

import outlier_checks as oc
from outlier_checks.decisions.apply import BatchAccess
from outlier_checks.engine.engine import Engine
from outlier_checks.io.frames import as_frame
from outlier_checks.parsing.parser import TextParser
from outlier_checks.pipeline.decisions import portable_decisions
from outlier_checks.pipeline.run import check_chunks
from tests.review.helpers import FIXED, Nights, cli, edited, night

ODD = (3, 4, 7)  # milk, berries and berries


def allowed(project, where="product = 'berries'", rule="amount", **options):
    return oc.load(project.rules).allow(rule, where, **options)


@pytest.mark.parametrize("as_file", [False, True])
def test_matching_rows_pass_every_night_and_their_findings_say_why(tmp_path, as_file):
    project = Nights(tmp_path)
    cli(
        "allow",
        project.rules,
        "--rule",
        "amount",
        "--where",
        "product = 'berries'",
        "--by",
        "Ann",
        "--note",
        "Frost",
    )
    for number in (1, 2):
        data = night(number, odd=ODD)
        findings = project.check(project.csv(data) if as_file else data).findings
        assert findings.select("row", "decision", "action").rows() == [
            (3, None, "quarantine"),
            (4, "allowed", "warn"),
            (7, "allowed", "warn"),
        ]
        assert findings["reason"][1].endswith("allowed by Ann (allowance 1: Frost)")
    assert "1: rule 'amount' where product = 'berries' (by Ann" in cli("allow", project.rules, "--list")
    cli("allow", project.rules, "--revoke", 1)
    assert project.held(data) == list(ODD)
    assert "no allowances" in cli("allow", project.rules, "--list")


def test_limits_are_inclusive_and_unreadable_values_are_never_allowed(tmp_path):
    project, data = Nights(tmp_path), night(1, odd=()).cast({"amount": pl.String})
    data = edited(data, [1, 4, 7, 10, 13], amount=["600", "700", "700.01", "-1", "broken"])
    allowed(project, min="0", max=700)
    assert project.held(data) == [7, 10, 13]
    allowed(project)
    assert project.held(data) == [13]


def test_limits_may_be_times(tmp_path):
    project = Nights(tmp_path, {"day": {"method": "range", "max": "2024-01-01"}})
    allowed(project, "id > 0", "day", max=datetime(2024, 1, 3))
    assert project.held(night(2, 20)) == [] and len(project.held(night(3, 20))) == 20


def test_until_goes_by_the_rows_date_where_the_rules_have_one(tmp_path):
    project = Nights(tmp_path)
    allowed(project, until="2024-01-03")
    assert project.held(night(2, odd=ODD)) == list(ODD)  # that day has long passed
    project = Nights(
        tmp_path, batches={**oc.load(project.rules).config.as_mapping()["batches"], "time": "day"}
    )
    assert project.held(night(2, odd=ODD)) == [3]
    assert project.held(night(3, odd=ODD)) == list(ODD)


def test_it_concerns_one_rule_and_stops_its_repair_but_yields_to_a_rejection(tmp_path):
    rules = {"amount": FIXED["amount"] | {"action": "clip"}, "id": {"method": "range", "max": 1036}}
    project, data = Nights(tmp_path, rules, derive={"kind": "upper(product)"}), night(1, odd=(*ODD, 37))
    project.write(1, data).decide("reject", 7)
    allowed(project, "kind = 'BERRIES'")
    result = project.check(data)
    assert result.clean["amount"][3:5].to_list() == [500, data["amount"][4]]
    assert result.dropped["id"].to_list() == [1007] and 37 in result.quarantined["_row"]


def test_a_condition_on_a_column_that_the_data_lacks_lets_nothing_pass(tmp_path):
    project = Nights(tmp_path)
    allowed(project, "prodcut = 'berries'")
    result = project.check(project.csv(night(1, odd=ODD)))
    assert result.rows["quarantined"] == 3
    assert "Allowance 1 was not applied" in result.notes[0] and "Did you mean 'product'" in result.notes[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "amont"}, "Did you mean 'amount'"),
        ({"where": "product ="}, "not a SQL expression"),
        ({"min": 5, "max": 1}, "Swap them"),
        ({"max": "lots"}, "limits are wrong"),
        ({"until": "soon"}, "until is a date"),
    ],
)
def test_a_wrong_allowance_is_refused(tmp_path, options, message):
    project = Nights(tmp_path)
    with pytest.raises(oc.ConfigError, match=message):
        allowed(project, **options)
    assert not project.ledger.exists()


def test_a_pickled_copy_applies_allowances_and_decisions_with_no_ledger(tmp_path):
    project, data = Nights(tmp_path), night(1, odd=(*ODD, 9))
    project.write(1, data).decide("reject", 3)
    allowed(project, until=date.max)
    copy = pickle.loads(pickle.dumps(portable_decisions(oc.load(project.rules).config)))
    project.ledger.unlink()
    parser = TextParser(copy.config.read, decimal_hint=".")
    [chunk] = check_chunks(
        Engine(copy.config), [as_frame(data)], parser, [copy.adjustment(BatchAccess(parser, []))]
    )
    assert chunk.findings()["decision"].to_list() == ["rejected", "allowed", "allowed", None]
