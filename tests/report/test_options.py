import jsonschema
import pytest

import outlier_checks as oc
from outlier_checks.config.schema import json_schema
from tests.report.helpers import kinds_in, measurements, report_of


def test_one_kind_or_several_load_and_fit_the_schema():
    mapping = {
        "rules": {"x": "iqr", "y": "iqr"},
        "report": {"charts": {"x": "qq", "y": ["boxplot", "box", "kde"]}},
    }
    config = oc.load(mapping).config
    assert config.report.charts == {"x": ("qq",), "y": ("box", "density")}
    assert oc.load(config.as_mapping()).config.report == config.report
    jsonschema.validate(mapping, json_schema())


@pytest.mark.parametrize(
    ("report", "message"),
    [
        (
            "charts: {x: [qq, histgram]}",
            r"rules.yaml:2: report.charts.x: 'histgram' is not .* mean 'histogram'",
        ),
        ("charts: {x: {kind: qq}}", "is not a kind of chart"),
        ("charts: {xx: qq}", "no such rule. Did you mean 'x'"),
        ("titel: Orders", "Did you mean 'title'"),
    ],
)
def test_a_mistake_gets_a_suggestion(tmp_path, report, message):
    (tmp_path / "rules.yaml").write_text(f"rules: {{x: iqr}}\nreport: {{{report}}}\n")
    with pytest.raises(oc.ConfigError, match=message):
        oc.load(tmp_path / "rules.yaml")


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("bagplot", "needs method: bagplot"),
        ("groups", "has no by"),
        ("scores", "needs a model"),
        ("scatter", "two or more"),
    ],
)
def test_a_chart_that_cannot_apply_is_refused_before_anything_is_written(tmp_path, kind, message):
    with pytest.raises(oc.ConfigError, match=f"report.charts.x: .*{message}.*can have: box, histogram"):
        report_of({"x": "iqr"}, measurements(), tmp_path, report={"charts": {"x": kind}})
    assert not list(tmp_path.iterdir())


def test_a_kind_for_one_column_is_drawn_for_each_of_a_rule(tmp_path):
    rules = {"both": {"method": "iqr", "columns": ["x", "y"]}}
    page = report_of(
        rules, measurements(), tmp_path, report={"charts": {"both": ["violin", "scatter_matrix"]}}
    )
    assert [kind for _, kind in kinds_in(page)] == [
        "histogram",
        "histogram",
        "violin",
        "violin",
        "scatter_matrix",
    ]
