"""The pages that GX builds for our expectations."""

import html
import re

import great_expectations as gx
import pytest

import outlier_checks as oc
from tests.integrations.helpers import frame_definition, new_context, orders

MARKUP = "<img src=x onerror=alert(1)>"


def pages(folder, checks, data, frozen=True, **options):
    """The page of the validation and the page of the suite."""
    context = new_context(folder)
    suite = context.suites.add(checks.to_gx(checks.fit(data) if frozen else None, **options))
    definition = gx.ValidationDefinition(name="orders", data=frame_definition(context), suite=suite)
    context.validation_definitions.add(definition).run(batch_parameters={"dataframe": data})
    context.build_data_docs()
    site = folder / "gx/uncommitted/data_docs/local_site"
    return [next((site / part).rglob("*.html")).read_text() for part in ("validations", "expectations")]


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def test_rules_read_as_sentences_with_their_bounds(tmp_path):
    rules = {
        "amount": {"method": "iqr", "by": "shop"},
        "weight": {"method": "range", "max": 10, "action": "warn"},
        "size": {"method": "knn", "columns": ["amount", "weight"], "neighbors": 5},
    }
    checks, data = oc.load({"rules": rules}), orders()
    validation, suite = map(words, pages(tmp_path, checks, data))
    q1, q3 = data.query("shop == 'north'")["amount"].quantile([0.25, 0.75])
    for page in (validation, suite):
        assert "weight must be at most 10, by range. Action: warn." in page
        assert "amount must be within the bounds for its shop (for all rows: between" in page
        assert "size: amount and weight must not be unusual together, by knn" in page
        shown = re.search(r"shop=north ([\d.]+) ([\d.]+) 200", page)
        assert list(map(float, shown.groups())) == pytest.approx(
            [q1 - 1.5 * (q3 - q1), q3 + 1.5 * (q3 - q1)], abs=0.01
        )
    for reason in checks.run(data, checks.fit(data)).findings["reason"]:
        assert reason in validation


def test_the_gate_and_self_fitted_rules(tmp_path):
    checks = oc.load({"max_removed": "2%", "rules": {"weight": "mad"}})
    validation = words(pages(tmp_path, checks, orders(), frozen=False, gate=True)[0])
    assert "must quarantine or drop at most 2% of the rows" in validation
    assert "weight must be within the bounds, by mad (threshold 3.5; fitted on each batch)" in validation
    assert "weight 60 is above" in validation


def test_users_text_stays_text(tmp_path):
    data = (
        orders().replace({"north": MARKUP}).rename(columns={"amount": f"a{MARKUP}", "weight": f"w{MARKUP}"})
    )
    rules = {f"r{MARKUP}": {"method": "iqr", "column": f"a{MARKUP}", "by": "shop"}, f"w{MARKUP}": "iqr"}
    for page in pages(tmp_path, oc.load({"rules": rules}), data):
        assert "<img src=x" not in page
        assert MARKUP in words(page)


def test_a_suite_renders_for_gx_cloud():
    checks = oc.load({"rules": {"weight": "iqr"}})
    suite = checks.to_gx(gate=True)
    suite.render()
    texts = [each.rendered_content[0].value.params["text"]["value"] for each in suite.expectations[:2]]
    assert "at most 10% of the rows" in texts[0]
    assert texts[1].startswith("weight must be within the bounds")


def test_cells_that_an_error_quotes_stay_text(tmp_path):
    data = orders().assign(weight=MARKUP)
    page = pages(tmp_path, oc.load({"rules": {"weight": "iqr"}}), data, frozen=False, gate=True)[0]
    assert "<img src=x" not in page
    assert "Rule 'weight' cannot run" in words(page)


def test_incidents_are_shown_as_text(tmp_path):
    data = orders().assign(**{MARKUP: float("nan")})
    checks = oc.load({"rules": {MARKUP: {"method": "range", "max": 1}}})
    page = pages(tmp_path, checks, data, frozen=False)[0]
    [reason] = checks.run(data).incidents["reason"]
    assert "<img src=x" not in page
    assert reason in words(page)
