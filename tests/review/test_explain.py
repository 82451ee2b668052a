"""`explain`: what each rule made of a row."""

import json
import re

import numpy as np
import polars as pl
import pytest

import outlier_checks as oc
from outlier_checks.methods import METHODS
from tests.review.helpers import AMOUNT, Project, command, edited, orders
from tests.support import OPEN_GATE

ROWS = 3000  # more than the folder keeps of its own


def bounds_in(text):
    return [float(each) for each in re.search(r"within the bounds ([\d.]+) to ([\d.]+)", text).groups()]


def tukey(values, reach):
    first, third = np.quantile(values, [0.25, 0.75])
    return pytest.approx([first - reach * (third - first), third + reach * (third - first)], rel=1e-5)


def test_a_clean_row_is_explained_from_the_folder_alone(tmp_path):
    rules = {"amount": {"method": "iqr", "threshold": 1, "by": "country", "action": "blank"}}
    rules["quantity"] = {"method": "range", "max": 7}
    project, data = Project(tmp_path, rules, key="id", max_removed="50%"), orders(ROWS)
    files = [project.csv(data[:1700], "a.csv"), project.csv(data[1700:], "b.csv")]
    run = project.review(files)
    for file in files:
        file.unlink()
    for row in (1, 1699, 1702, ROWS - 1):
        text, country = run.explain(row), data["country"][row]
        assert text.startswith(f"Row {row} (id {1000 + row})")
        assert f"amount {data['amount'][row]:g} is within" in text
        assert f"for country={country}" in text
        assert bounds_in(text) == tukey(data.filter(country=country)["amount"], 1)
    assert run.explain(key="2702.0") == run.explain(1702)


def test_uses_the_baseline_of_the_run_even_after_a_refit(tmp_path):
    project, hitext = Project(tmp_path, {"amount": {"method": "iqr", "by": "country"}}), orders(500)
    oc.load(project.rules).fit(hitext).save(path := tmp_path / "baseline.json")
    run = project.review(edited(orders(ROWS), 2, country="DE"), path)
    path.unlink()
    assert bounds_in(run.explain(2)) == tukey(hitext["amount"], 1.5)
    assert "for all rows (country=DE was never seen)" in run.explain(2)


@pytest.mark.parametrize("method", [name for name in METHODS if name not in ("range", "series")])
def test_with_no_baseline_a_row_is_explained_without_the_rest_of_the_batch(tmp_path, method):
    columns = {"category": ["country"], "relation": ["total"]}.get(method, ["amount", "total"])
    rules = {
        "odd": {"method": method, "columns": columns, "action": "warn"},
        "held": {"column": "id", "method": "range", "min": 1001},
    }
    data = orders(1200).with_columns(total=pl.col("amount") + pl.col("quantity"))
    run = Project(tmp_path, rules, key="id", **OPEN_GATE).review(data)
    (tmp_path / "run" / "clean.parquet").unlink()
    assert re.search(r"odd +(passed|flagged)", run.explain(key=1000))


def test_the_arithmetic_of_an_auto_limit_and_a_row_of_a_series(tmp_path):
    rules = {"amount": "auto", "near": {"column": "quantity", "method": "series", "order": "id"}}
    text = Project(tmp_path, rules).review(orders()).explain(5)
    assert re.search(r"the upper limit is high end [\d.]+ \+ margin", text)
    assert re.search(r"near +passed: quantity", text)


def test_says_why_a_row_was_skipped_or_outvoted(tmp_path):
    rules = {
        "amount": {"method": "iqr", "where": "id <> 1001"},
        "both": {"method": "range", "columns": ["amount", "quantity"], "max": 50, "votes": 2},
        "joint": {"method": "mahalanobis", "columns": ["amount", "quantity"]},
        "near": {"column": "amount", "method": "mad", "window": {"order": "id", "size": 31}},
    }
    run = Project(tmp_path, rules).review(edited(orders(), 2, amount=None))
    assert "skipped: the row is outside where (id <> 1001)" in run.explain(1)
    assert run.explain(2).count("skipped: amount is missing") == 3
    text = run.explain(100)
    assert "is above the upper bound 50" in text and "It takes 2 columns" in text
    assert re.search(r"joint +passed: amount .* is not above", text)
    assert "among the rows around it by id" in text


def test_a_failed_run_tells_what_it_can(tmp_path):
    project = Project(tmp_path, AMOUNT | {"quantity": "iqr"}, max_removed=0)
    run = project.review(path := project.csv(orders(ROWS)))
    assert "is within" in run.explain(1)
    path.write_text("id\n1\n")
    run = run.reopened()
    assert "amount 9,000.5 is above" in run.explain(5) and "is within" in run.explain(5)
    summary = json.loads((project.run / "summary.json").read_text())
    summary["files"].remove("fits.json")  # as in format 1
    (project.run / "summary.json").write_text(json.dumps(summary))
    assert "cannot tell why" in run.reopened().explain(5)
    with pytest.raises(oc.DataError, match="cannot tell more"):
        run.explain(1)


def test_keys_of_several_columns_and_repeated_keys(tmp_path):
    data = edited(orders(), [5, 6], id=1, country="FR")
    run = Project(tmp_path, key=["country", "id"]).review(data)
    for key in (("FR", 1), "FR,1", "FR, 1"):
        assert re.findall(r"^Row (\d+)", run.explain(key=key), re.MULTILINE) == ["5", "6"]
    assert run.decide("approve", key=("FR", 1)).rows == [5]


def test_names_that_look_like_patterns_or_like_ours(tmp_path):
    data = orders().rename({"amount": "^a$", "id": "*", "country": "row", "quantity": "value"})
    project = Project(tmp_path, {"^a$": AMOUNT["amount"] | {"by": "row"}}, key="*")
    run = project.review(path := project.csv(data))
    run.decide("correct", key=1005, values={"^a$": 90, "value": 3})
    assert "corrected by" in run.explain(5) and "is within" in run.explain(key=1001)
    assert pl.read_csv(run.release().path).row(0)[2:] == (90, 3)
    assert project.held(path) == [17, 40]


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda run: run.explain(200), "no row 200"),
        (lambda run: run.explain(-1), "no row -1"),
        (lambda run: run.explain("1005"), "For a key, use key"),
        (lambda run: run.explain(key=4), "No row has the key '4'"),
        (lambda run: run.explain(), "Say which rows"),
        (lambda run: run.decide("approve", [5, 6]), "No rule flagged row 6"),
        (lambda run: run.decide("approve", key=1006), "No flagged row has the key"),
        (lambda run: run.decide("accept", 5), "not a decision"),
        (lambda run: run.decide("correct", 5), "needs new values"),
    ],
)
def test_mistakes_get_a_message(tmp_path, act, message):
    with pytest.raises((oc.DataError, oc.ConfigError), match=message):
        act(Project(tmp_path, key="id").review(orders()))


def test_the_commands(tmp_path):
    project = Project(tmp_path, key="id")
    project.review(project.csv(orders()))
    assert "Approved 2 rows" in command("decide", project.run, "--row", 5, "--row", 17, "--approve").stdout
    command("decide", project.run, "--key", 1040, "--set", "country=a=b", "--by", "ann", "--note", "\x1b[2J")
    command("decide", project.run, "--row", 17, "--undo")
    text = command("explain", project.run, "--key", 1040).stdout
    assert "orders.csv line 42: quarantined" in text and r"corrected by ann (country = a=b): \x1b[2J" in text
    assert "Released 2 rows (1 approved, 1 corrected)" in command("release", project.run).stdout
    unclear = command("decide", project.run, "--row", 5, "--approve", "--reject")
    assert unclear.returncode == 2 and "Give one of" in unclear.stderr


def test_a_bound_is_rounded_as_in_the_reasons(tmp_path):
    rules = {"amount": {"method": "range", "min": 1.2345612, "max": 185.67789}}
    run = Project(tmp_path, rules).review(orders())
    assert "185.677" in run.explain(5)
    assert "within the bounds 1.23457 to 185.677" in run.explain(6)


def test_a_repaired_row_says_so_and_wide_names_line_up(tmp_path):
    project = Project(tmp_path, {"amount": {"method": "iqr", "action": "clip"}})
    text = project.review(orders().rename({"country": "나라"})).explain(5)
    assert text.startswith("Row 5: clean, repaired")
    assert "\n  id        1005\n  나라      " in text
