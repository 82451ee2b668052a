import pickle
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

import outlier_checks as oc
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.outcomes import RowOutcomes
from outlier_checks.io.frames import as_frame
from outlier_checks.report import ReportData, plot
from outlier_checks.report.rule_view import RuleView
from tests.report.helpers import kinds_in, measurements, report_of, table_rows, visible_text

pytestmark = pytest.mark.filterwarnings("error:Cannot draw")
FIVE_MB = 5_000_000
RULES = {
    "x": {"method": "percentile", "lower": "4%", "upper": "96%", "by": "shop"},
    "rare": {"column": "y", "method": "iqr", "threshold": 0.55, "where": "hour = 3"},
    "joint": {"method": "kmeans", "columns": ["x", "y"], "threshold": "99%"},
}


def gathered(checks, baseline, data, cuts):
    """One ReportData for each stretch between the cuts, through a pickle as from an executor."""
    for start, end in pairwise(cuts):
        report = ReportData(checks.config)
        for chunk in chunks(checks, baseline, data, [start, end]):
            report.add(chunk)
        yield pickle.loads(pickle.dumps(report))


def chunks(checks, baseline, data, cuts):
    engine = checks.engine(baseline)
    for start, end in pairwise(cuts):
        batch = engine.prepare(data[start:end])
        rule_results = engine.evaluate(batch)
        yield ChunkResult(
            start, as_frame(data[start:end]), RowOutcomes.of(batch, rule_results), batch, rule_results, 0
        )


def contents(report):
    views = [RuleView(report, name) for name in RULES]
    return (
        [(view["row"].tolist(), view.weights.tolist(), view["time"].tolist()) for view in views],
        report.flagged_rows.findings.drop("worst_of_rule").rows(),
        report.flagged_rows.total,
        report.flag_counts.counts.sort(pl.all()).rows(),
        plot(report, "joint").caption,
    )


def test_report_data_is_the_same_whole_streamed_or_merged_in_any_order():
    data, checks = measurements(40_000), oc.load({"key": "at", "rules": RULES})
    baseline, cuts = checks.fit(data), [0, 1, 900, 900, 17_000, 33_333, 40_000]
    (whole,) = gathered(checks, baseline, data, [0, 40_000])
    streamed, merged = ReportData(checks.config), ReportData(checks.config)
    for chunk in chunks(checks, baseline, data, cuts):
        streamed.add(chunk)
    for part in reversed(list(gathered(checks, baseline, data, cuts))):
        merged.merge(part)
    assert contents(streamed) == contents(whole)
    assert contents(merged) == contents(whole)


def test_a_sample_stands_for_the_batch_and_does_not_grow_with_it():
    checks, sizes = oc.load({"rules": {"x": RULES["x"] | {"by": "hour"}}}), []
    for rows in (50_000, 500_000):
        data = measurements(rows)
        (report,) = gathered(checks, None, data, [0, rows])
        view = RuleView(report, "x")
        assert view.weights.sum() == pytest.approx(rows)
        assert view.weights[view.flagged].sum() == pytest.approx(report.flagged_rows.total)
        assert view.groups("x")["rows"].to_numpy() == pytest.approx(np.full(24, rows / 24), rel=0.05)
        assert 7 in view["row"]
        sizes.append(len(pickle.dumps(report.rules)))
        assert report.flagged_rows.findings.height <= 30_000
    assert sizes[1] < 1.1 * sizes[0]


def test_a_cut_table_says_so_and_keeps_the_worst_of_a_quiet_rule(tmp_path):
    loud, quiet = np.arange(5000.0) + 100, np.zeros(5000)
    loud[:10], quiet[3] = 0, 1.01
    rules = {name: {"method": "range", "min": -1, "max": 1} for name in ("loud", "quiet")}
    page = report_of(rules, pl.DataFrame({"loud": loud, "quiet": quiet}), tmp_path)
    assert table_rows(page) == [*range(4999, 4000, -1), 3]
    assert "the worst 1,000 of 4,991 flagged rows" in page
    assert pl.read_parquet(tmp_path / "run" / "findings.parquet").height == 4991


def test_hundreds_of_rules_with_long_markup_for_names_stay_under_5_mb(tmp_path):
    names = [f"{index}" + "\"'<&>" * 60 for index in range(520)]
    data = pl.DataFrame(np.random.default_rng(0).normal(size=(150, len(names))), names)
    data = data.with_columns(key=pl.lit('"' * 5000) + pl.int_range(150).cast(pl.String))
    page = report_of({name: {"method": "range", "max": 0} for name in names}, data, tmp_path, key="key")
    assert len(page.encode()) < FIVE_MB
    assert len({rule for rule, _ in kinds_in(page)}) == 24
    text = visible_text(page)
    assert "there is no chart for the 496 rules that flagged least" in text
    assert "most flagged of 520 rules" in text and "lesser reasons in findings.parquet" in text


def test_100_000_groups_show_the_one_with_the_worst_row(tmp_path):
    values = np.tile([1.0, 2, 3, 4, 5], 100_000)
    values[5 * 77_777] = 900
    data = pl.DataFrame({"x": values, "sku": np.arange(500_000) // 5})
    page = report_of({"x": {"method": "iqr", "by": "sku", "min_rows": 5}}, data, tmp_path)
    assert len(page.encode()) < FIVE_MB / 5
    assert "sku=77777 0 to 8 1" in visible_text(page) and ">77777</text>" in page
