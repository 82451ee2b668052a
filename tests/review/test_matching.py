"""Which rows a decision covers."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import outlier_checks as oc
from tests.review.helpers import AMOUNT, FIXED, Nights, Project, edited, night, orders


def dated():
    days = [date(2024, 1, 1) + timedelta(days) for days in range(200)]
    return orders().with_columns(day=pl.Series(days), rate=pl.int_range(200) / 7, paid=True, gap=None)


@pytest.mark.parametrize("key", [[], ["id"], ["country", "day"]])
def test_holds_across_formats_libraries_and_orders(tmp_path, key):
    project, data = Project(tmp_path, key=key), dated()
    european = project.csv(data, "eu.csv", separator=";", decimal_comma=True, date_format="%d.%m.%Y")
    run = project.review(european)
    run.decide("approve", 5)
    run.decide("correct", 40, values={"amount": "99,5"})

    data.write_parquet(tmp_path / "orders.parquet")
    data.write_ndjson(tmp_path / "orders.jsonl")
    plain = project.csv(data)
    same = [european, plain, tmp_path / "orders.parquet", tmp_path / "orders.jsonl", pd.read_csv(plain)]
    same += [data.select(reversed(data.columns)), data.cast({"id": pl.Float64, "amount": pl.Float32})]
    for batch in same:
        assert project.held(batch) == [17]
    assert project.held(data.reverse()) == [199 - 17]
    assert project.check(data).clean.filter(id=1040)["amount"].item() == 99.5


def test_with_a_key_only_the_judged_value_must_stay(tmp_path):
    project = Project(tmp_path, key="id")
    project.review(orders()).decide("approve", [5, 17, 40])
    later = edited(edited(edited(orders(), 5, country="DE"), 17, amount=-500.26), 40, id=7)
    assert project.held(later) == [17, 40]


def test_without_a_key_every_cell_must_stay(tmp_path):
    project = Project(tmp_path)
    project.review(orders()).decide("approve", [5, 17])
    assert project.held(edited(orders(), 5, country="DE")) == [5, 40]


@pytest.mark.parametrize(
    "rule",
    [
        {"column": "unit", "method": "range", "max": 1000},
        {"columns": ["amount", "quantity"], "method": "range", "max": 1.5, "votes": 2, "where": "id = 1005"},
        {"columns": ["amount", "quantity"], "method": "mahalanobis"},
    ],
    ids=["derived", "voted", "joint"],
)
def test_lapses_when_any_input_of_the_rule_changes(tmp_path, rule):
    project = Project(tmp_path, {"odd": rule}, key="id", derive={"unit": "amount / quantity"})
    data = edited(orders(), 5, quantity=2)
    project.review(data).decide("approve", 5)
    assert 5 not in project.held(edited(data, 5, country="DE"))
    assert 5 in project.held(edited(data, 5, quantity=3))


def test_a_correction_never_overwrites_a_value_fixed_at_the_source(tmp_path):
    project = Project(tmp_path, key="id")
    project.review(orders()).decide("correct", 5, values={"quantity": 3})
    assert 5 in project.held(edited(orders(), 5, quantity=44))


def test_of_two_findings_an_approval_keeps_the_unchanged_one_and_a_rejection_lapses(tmp_path):
    project = Project(tmp_path, AMOUNT | {"quantity": {"method": "range", "max": 50}}, key="id")
    run = project.review(edited(orders(), [5, 17], quantity=70))
    run.decide("approve", 5)
    run.decide("reject", 17)
    assert project.held(orders()) == [17, 40]


def test_a_key_repeated_at_the_decision_pins_it_to_that_row(tmp_path):
    project = Project(tmp_path, FIXED, key="id")
    twins = edited(orders(), 60, id=1005, amount=9000.5, country="DE")
    run = project.review(twins)
    with pytest.raises(oc.DataError, match="rows 5, 60"):
        run.decide("approve", key=1005)
    run.decide("approve", 5)
    assert run.release().rows == 1
    assert project.held(twins) == [17, 40, 60]
    assert project.held(twins[50:]) == [10]


def test_a_key_shared_with_a_clean_row_is_repeated_too(tmp_path):
    project, data = Project(tmp_path, FIXED, key="id"), edited(orders(2000), 1501, id=1005)
    project.review(project.csv(data)).decide("approve", 5)
    assert project.held(edited(data, 1501, amount=9000.5, country="DE")[1500:]) == [1]


def test_a_key_repeated_later_in_another_chunk_covers_only_the_same_row(tmp_path):
    project = Project(tmp_path, FIXED, key="id")
    project.review(orders()).decide("approve", 5)
    stranger = project.csv(edited(orders(), 5, country="DE")[:10], "a.csv")
    assert project.held([stranger, project.csv(orders()[:10], "b.csv")]) == [5]
    assert project.held([stranger, project.csv(edited(orders(), 5, amount=1.0)[:10], "c.csv")]) == [5]


def test_identical_rows_are_decided_one_by_one_across_chunks(tmp_path):
    project = Project(tmp_path, FIXED)
    files = [project.csv(orders()[:10], name) for name in ("a.csv", "b.csv", "c.csv")]
    run = project.review(files)
    run.decide("approve", 5)
    run.decide("reject", 25)
    assert project.check(files).findings["decision"].to_list() == ["approved", None, "rejected"]


def test_missing_keys_and_codes_name_no_other_row(tmp_path):
    project = Project(tmp_path, FIXED, key="id")
    data = edited(edited(orders().cast({"id": pl.String}), 5, id=None), 17, id="007")
    project.review(data).decide("approve", [5, 17])
    assert project.held(data) == [40]
    assert project.held(edited(edited(data, 5, country="DE"), 17, id="7")) == [5, 17, 40]


@pytest.mark.parametrize("seed", range(4))
def test_random_decisions_on_colliding_rows_come_back_on_the_same_rows(tmp_path, seed):
    random = np.random.default_rng(seed)
    data = pl.DataFrame(
        {
            "id": random.integers(0, 12, 60),
            "amount": random.choice([1.0, 600.0, 700.5], 60),
            "tag": random.choice(["a", 'b" tag="a', ""], 60),
        }
    )
    project = Project(tmp_path, FIXED, key=["id"] * (seed % 2), max_removed="100%")
    run = project.review(project.csv(data))
    flagged = np.flatnonzero(data["amount"].to_numpy() > 500)
    chosen = random.choice(["approve", "reject", "leave"], len(flagged))
    for decision in ("approve", "reject"):
        run.decide(decision, flagged[chosen == decision])
    expected = [{"approve": "approved", "reject": "rejected"}.get(each) for each in chosen]
    assert project.check(data).findings["decision"].to_list() == expected
    assert run.decisions["row"].to_list() == flagged[chosen != "leave"].tolist()


def test_a_key_on_a_row_of_mostly_other_cells_names_another_row(tmp_path):
    project = Nights(tmp_path)
    monday = night(1).with_columns(id=pl.int_range(40), shop=pl.lit("Paris"))
    tuesday = monday.with_columns(day=date(2024, 1, 3), shop=pl.lit("Tokyo"))
    first = project.write(1, monday)
    first.decide("correct", 5, values={"amount": 90})
    assert project.held(tuesday) == [5, 17]
    assert project.held(edited(monday, 5, shop="Lyon").with_columns(added=1)) == [17]
    project.write(2, tuesday).decide("reject", 5)
    assert project.check(monday).clean["amount"][5] == 90  # not overruled by the other row's decision


@pytest.mark.parametrize(
    ("setting", "derive"),
    [
        ({"where": "product <> 'refund'"}, {}),
        ({"by": "product"}, {}),
        ({"by": "kind"}, {"kind": "upper(product)"}),
    ],
)
@pytest.mark.parametrize("decision", ["correct", "reject", "approve"])
def test_the_inputs_of_where_and_by_are_part_of_what_was_decided(tmp_path, setting, derive, decision):
    project = Nights(tmp_path, {"amount": FIXED["amount"] | setting}, derive=derive)
    values = {"amount": 20} if decision == "correct" else None
    project.write(1, night(1)).decide(decision, 5, values=values)
    assert project.check(edited(night(1), 5, day=date(2020, 1, 1))).findings["decision"].count() == 1
    assert project.check(edited(night(1), 5, product="refund")).findings["decision"].count() == 0


@pytest.mark.parametrize(
    ("then", "now"),
    [("12A", "12B"), ("$5", "€5"), ("1.10", "1.1"), ("1.1", "1.10"), ("5 kg", "5"), ("007", "7")],
)
def test_text_that_no_rule_judges_is_compared_as_text(tmp_path, then, now):
    def batch(*cells):
        return pl.DataFrame({"code": cells, "amount": 900})

    project = Nights(tmp_path, key=[])
    project.write(1, batch(then)).decide("reject", 0)
    assert project.held(batch(now)) == [0]
    assert project.check(batch(now, then)).dropped["code"].to_list() == [then]


def test_trailing_zeros_and_units_are_no_difference_from_a_typed_number(tmp_path):
    project = Nights(tmp_path, key=[])
    project.write(1, pl.DataFrame({"price": ["12.50"], "amount": ["$900"]})).decide("reject", 0)
    assert project.held(pl.DataFrame({"price": [12.5], "amount": [900]})) == []


@pytest.mark.parametrize("key", [[], ["id"]])
def test_a_judged_value_in_another_unit_is_another_value(tmp_path, key):
    project = Nights(tmp_path, key=key)
    project.write(1, pl.DataFrame({"id": [1], "amount": ["$900"]})).decide("approve", 0)
    assert project.held(pl.DataFrame({"id": [1], "amount": ["€900"]})) == [0]


def test_decisions_on_words_hold_after_a_refit_has_learnt_the_word(tmp_path):
    project, data = Nights(tmp_path, {"product": "category"}), night(1, 600)
    checks, typos = oc.load(project.rules), edited(data, [5, 8], product="berrys")
    run = project.review(typos, checks.fit(data))
    assert "passed: product is a usual word" in run.explain(4) and "berrys" in run.explain(5)
    run.decide("correct", 5, values={"product": "berries"})
    run.decide("reject", 8)
    learnt = checks.fit(edited(data, range(100, 200), product="berrys"))
    result = project.check(typos, learnt)
    assert result.clean.equals(edited(data, 5, product="berries").filter(pl.col("id") != 1008))


@pytest.mark.parametrize("given", [{}, {"given": ["net", "tax"]}])
def test_a_decision_on_a_relation_rests_on_all_its_columns(tmp_path, given):
    random = np.random.default_rng(0)
    data = pl.DataFrame(
        {"id": range(600), "net": random.uniform(10, 90, 600), "tax": random.uniform(1, 9, 600)}
    )
    data = data.with_columns(pl.col("net", "tax").round(2)).with_columns(total=pl.col("net") + pl.col("tax"))
    project = Nights(tmp_path, {"total": {"method": "relation", **given}})
    baseline, wrong = oc.load(project.rules).fit(data), edited(data, 7, tax=700.0)
    run = project.review(wrong, baseline)
    assert "passed: total" in run.explain(8)
    assert run.decide("correct", 7, values={"tax": data["tax"][7]}).notes == []
    assert project.check(wrong, baseline).clean.equals(data)
    assert project.held(edited(wrong, 7, net=11.0), baseline) == [7]


def test_a_fit_leaves_out_rejected_rows_and_takes_corrections(tmp_path):
    project = Nights(tmp_path, {"amount": "zscore"})
    run = project.write(1, night(1, 400))
    run.decide("reject", 5)
    run.decide("correct", 17, values={"amount": 100})
    history = project.csv(pl.concat([night(0, 400, odd=[]), night(1, 400)]))
    reviewed = pl.concat(
        [night(0, 400, odd=[]), edited(night(1, 400), 17, amount=100.0).filter(pl.col("id") != 1005)]
    )
    fits = [
        checks.fit(data).fits["amount"].columns["amount"].groups
        for checks, data in [
            (oc.load(project.rules), history),
            (oc.load({"rules": {"amount": "zscore"}}), reviewed),
        ]
    ]
    assert fits[0].row(0) == pytest.approx(fits[1].row(0))
