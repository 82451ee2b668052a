import hashlib
import re

import numpy as np
import polars as pl
import pytest

import outlier_checks as oc
from outlier_checks.config.report import KINDS, why_impossible
from outlier_checks.report.charts import distribution
from outlier_checks.review import open_run
from tests.report.helpers import (
    kinds_in,
    measurements,
    report_and_charts,
    report_of,
    svg_texts,
    table_rows,
    tills,
    visible_text,
)
from tests.support import shared_path

pytestmark = pytest.mark.filterwarnings("error:Cannot draw")


def test_the_bike_report_tells_verdict_rules_rows_and_provenance_in_that_order(tmp_path):
    path = shared_path("tables/bike.csv")
    page = report_of({"count": "iqr"}, path, tmp_path, key="datetime")
    text = visible_text(page)
    parts = [
        "300 of 10,886 rows (2.8%) were removed, within the limit of 1,088.",
        "Clean 10,586",
        "count is far above or below what is usual for the rows in this batch",
        "Method iqr, threshold 1.5",
        "Bounds -321 to 647",
        "10,886 rows checked",
        "9345 2012-09-12 18:00:00 9347 quarantined count count 977 is above 647",
        hashlib.sha256(path.read_bytes()).hexdigest(),
        f"outlier_checks {oc.__version__}",
    ]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)
    counts = pl.read_csv(path)["count"].to_numpy()
    assert counts[table_rows(page)].tolist() == sorted(counts[counts > 647], reverse=True)
    assert kinds_in(page) == [(0, "histogram"), (0, "time")]


def test_a_failed_run_says_why(tmp_path):
    text = visible_text(report_of({"x": {"method": "iqr", "action": "fail"}}, measurements(), tmp_path))
    assert "Failed Rule 'x' has action fail and flagged 1 row." in text


def test_an_empty_batch_does_not_look_healthy(tmp_path):
    rules = {"x": "iqr", "y": {"method": "range", "min": 0}}
    assert 'class="verdict failed"' in report_of(rules, measurements().clear(), tmp_path)
    page = report_of(rules, measurements().clear(), tmp_path, batches={"checks": {"rows": {"min": 0}}})
    assert "The batch has no rows" in page and 'class="verdict noted"' in page
    assert "Bounds at least 0" in visible_text(page)


def test_each_outcome_and_a_likely_cause_show(tmp_path):
    values = np.random.default_rng(0).normal(50, 2, (4, 500)).round(1)
    values[[0, 1, 2, 3], [1, 2, 3, 4]] = [-9999, 90, 90, 90]
    limits = {"method": "range", "min": 0, "max": 80}
    rules = {"a": "auto"} | {
        name: limits | {"action": action}
        for name, action in zip("bcd", ["drop", "clip", "warn"], strict=True)
    }
    text = visible_text(report_of(rules, pl.DataFrame(dict(zip("abcd", values, strict=True))), tmp_path))
    for expected in [
        "1 quarantined a",
        "2 dropped b",
        "3 repaired c",
        "4 kept d",
        "now 80",
        "placeholder (1 value)",
    ]:
        assert expected in text
    assert "1 flagged row is among the clean, with a warning." in text


def test_a_row_that_was_approved_comes_last_and_says_so(tmp_path):
    data = measurements()
    data[9, "x"] = 90
    data.write_csv(tmp_path / "data.csv")
    arguments = {"x": "iqr"}, tmp_path / "data.csv", tmp_path
    assert table_rows(report_of(*arguments, ledger=tmp_path / "ledger.db")) == [7, 9]
    open_run(tmp_path / "run").decide("approve", 7, by="Kim")
    page = report_of(*arguments, ledger=tmp_path / "ledger.db")
    assert table_rows(page) == [9, 7]
    assert "approved in review" in page and "1 approved" in page


def test_bounds_of_groups_match_their_quartiles(tmp_path):
    data = measurements()
    text = visible_text(report_of({"x": {"method": "iqr", "by": "shop"}}, data, tmp_path))
    for shop in range(3):
        q1, q3 = np.quantile(data.filter(shop=shop)["x"], [0.25, 0.75])
        lower, upper, flagged = re.search(rf"shop={shop} ([\d.]+) to ([\d.]+) (\d+)", text).groups()
        assert [float(lower), float(upper)] == pytest.approx(
            [2.5 * q1 - 1.5 * q3, 2.5 * q3 - 1.5 * q1], abs=1e-3
        )
        assert int(flagged) == (shop == 0)


def test_charts_come_beside_the_page_by_rule_and_share_no_id(tmp_path):
    rules = {"y": "iqr", "none": {"column": "x", "where": "x < 0"}, "x": "iqr"}
    options = {"title": "Tills", "charts": {"x": ["qq", "histogram"]}}
    page, charts = report_and_charts(rules, measurements(), tmp_path, report=options)
    assert {name: len(each) for name, each in charts.items()} == {"y": 1, "x": 3}
    assert "Histogram of y" in svg_texts(charts["y"][0]) and "Normal QQ plot of x" in svg_texts(
        charts["x"][2]
    )
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(ids) == len(set(ids))
    for svg in [*charts["y"], *charts["x"]]:
        assert set(re.findall(r"url\(#(\w+)\)", svg)) <= set(re.findall(r' id="(\w+)"', svg))
    assert "<h1>Tills</h1>" in page


def test_a_chart_that_breaks_costs_only_itself(tmp_path, monkeypatch):
    histogram = distribution.histogram

    def broken(*arguments):
        histogram(*arguments)
        raise OverflowError("too large")

    monkeypatch.setattr(distribution, "histogram", broken)
    with pytest.warns(RuntimeWarning, match="Cannot draw the histogram chart of rule 'x'"):
        page = report_of({"x": "iqr"}, measurements(), tmp_path)
    assert "1 chart could not be drawn" in page and kinds_in(page) == [(0, "box")]


def test_a_result_shows_in_a_notebook_without_touching_it():
    data = measurements().rename({"x": "<b>x</b>"})
    fragment = oc.load({"rules": {"<b>x</b>": "iqr"}}).run(data.to_pandas())._repr_html_()
    text = visible_text(fragment)
    assert "600 rows in: 599 clean, 1 quarantined" in text and "<b>x</b> 120 is above" in text
    assert fragment.count("<svg") == 1
    assert not re.search("<(script|style|html)|<b>x", fragment)


def test_one_reason_for_skipping_is_not_counted_twice(tmp_path):
    data = measurements()
    data[3, "x"] = None
    rules = {"x": "iqr", "late": {"column": "x", "where": "hour > 0"}}
    text = visible_text(report_of(rules, data, tmp_path))
    assert "1 skipped (missing values)" in text
    assert "26 skipped (missing values: 1; outside where: 25)" in text


def test_relations_and_categories_are_described_and_charted(tmp_path):
    history = tills(0).with_columns(tip=pl.col("id") % 5, pay=pl.Series(["cash", "credit card"] * 450))
    history = history.with_columns(total=pl.col("amount") + pl.col("tip"))
    batch = history.clone()
    batch[5, "total"], batch[9, "pay"] = batch[5, "total"] + 3, "credit crad"
    checks = oc.load(
        {"rules": {"total": {"method": "relation", "given": ["amount", "tip"]}, "pay": "category"}}
    )
    result = checks.run(batch, checks.fit(history))
    page = (result.write(tmp_path / "run") / "report.html").read_text(encoding="utf-8")
    assert sorted(table_rows(page)) == [5, 9] and kinds_in(page) == [(0, "time"), (1, "heatmap")]
    for name, rule in checks.rules.items():
        assert rule.method.summary in visible_text(page)
        for kind in (kind for kind in KINDS if not why_impossible(kind, rule)):
            assert result.plot(name, kind).title
    with pytest.raises(oc.ConfigError, match="category judges words"):
        result.plot("pay", "box")


def test_a_tiny_share_is_not_rounded_to_nothing(tmp_path):
    values = np.append(np.ones(49_999), -1)
    text = visible_text(
        report_of({"x": {"method": "range", "min": 0}}, pl.DataFrame({"x": values}), tmp_path)
    )
    assert "1 of 50,000 rows (0.002%) was removed" in text and "Clean 49,999 99.998%" in text
