import re

from outlier_checks.report import render_history
from outlier_checks.report.charts.canvas import FLAGGED, PALE
from tests.report.helpers import nights, svg_texts, visible_text


def charts_in(page):
    return {
        re.search("<title>(.*)</title>", svg)[1]: svg
        for svg in re.findall(r"<svg .*?</svg>", page, re.DOTALL)
    }


def test_each_batch_has_a_line_and_each_metric_and_rule_a_chart():
    page = render_history(nights(31), "orders", ["Skipped a damaged run."])
    text, charts = visible_text(page), charts_in(page)
    assert "2019-03-03 failed 1,200 2.5% 2 1,200 rows, too few. rows check: failed the run" in text
    assert "Batches 31 Failed 1 Incidents 1 Undecided rows 465" in text and "Skipped a damaged run." in text
    assert text.index("2019-03-31 passed") < text.index("2019-03-01 passed")
    assert list(charts) == ["Rows", "Missing values: amount", "amount"]
    assert [FLAGGED in svg for svg in charts.values()] == [True, False, True]
    assert [PALE in svg for svg in charts.values()] == [True, True, False]
    assert "batch (Mar 2019)" in svg_texts(charts["Rows"])


def test_runs_with_no_time_metrics_or_report_are_listed():
    plain = {"time": None, "metrics": [], "incidents": [], "report": None, "undecided": None}
    page = render_history([batch | plain for batch in nights(2)], "orders")
    assert list(charts_in(page)) == ["amount"] and "unknown" in page and '.html"' not in page
    assert "No runs" in render_history([], "orders")
    assert len(charts_in(render_history(nights(1), "orders"))) == 3


def test_of_many_metrics_those_with_incidents_are_charted_and_the_rest_counted():
    batches = nights(3)
    for batch in batches:
        batch["metrics"] = [batch["metrics"][0] | {"column": f"c{index}"} for index in range(50)]
    batches[2]["incidents"] = [batches[2]["metrics"][49] | {"action": "warn", "reason": "gaps"}]
    page = render_history(batches, "orders")
    charts = list(charts_in(page))
    assert charts[0] == "Missing values: c49" and f"{51 - len(charts)} more are not charted" in page
