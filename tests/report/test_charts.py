import io
import re
import warnings

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib.font_manager import fontManager
from matplotlib.path import Path
from scipy import stats

import outlier_checks as oc
from outlier_checks.config.report import KINDS, why_impossible
from outlier_checks.report.charts.canvas import FLAGGED
from tests.report.helpers import measurements, report_and_charts, svg_texts
from tests.support import OPEN_GATE, require, shared_path

RULES = {
    "x": "iqr",
    "hourly": {"column": "x", "method": "iqr", "by": ["shop", "hour"], "min_rows": 5, "threshold": 4},
    "rolling": {"column": "x", "method": "mad", "threshold": 6, "window": {"order": "at", "size": 41}},
    **{name: {"method": name, "columns": ["x", "y"]} for name in ("bagplot", "lof", "kmeans")},
}


@pytest.fixture(scope="module")
def result():
    return oc.load({"key": "at", "rules": RULES}).run(measurements())


def red_marks(chart):
    lines = [line for axes in chart.axes for line in axes.lines if line.get_color() == FLAGGED]
    return np.vstack([line.get_xydata() for line in lines])


def dashed(chart):
    return [line.get_xydata() for line in chart.axes[0].lines if line.get_linestyle() == "--"]


def plot(values, kind, rule="iqr"):
    return oc.load({"rules": {"x": rule}}).run(pl.DataFrame({"x": values})).plot("x", kind)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "heatmap"])
def test_every_kind_marks_the_flagged_row(result, kind):
    rule = next(
        name for name, rule in oc.load({"rules": RULES}).rules.items() if not why_impossible(kind, rule)
    )
    chart = result.plot(rule, kind)
    assert len(red_marks(chart)) >= 1
    assert chart.title in svg_texts(chart.to_svg()) and FLAGGED in chart.to_svg()


@pytest.fixture(scope="module")
def dirty():
    """More flagged rows than a chart samples, in many groups, and three cells that cannot be read."""
    data, random = measurements(8000), np.random.default_rng(1)
    factors = np.where(random.random(8000) < 0.3, random.uniform(2.5, 9, 8000), 1)
    x = (data["x"] * factors).cast(pl.String).scatter([11, 12, 13], "broken")
    rules = RULES | {
        "hourly": RULES["hourly"] | {"by": "store"},
        "pair": {"method": "iqr", "columns": ["x", "y"]},
    }
    checks, store = oc.load({"key": "at", "rules": rules, **OPEN_GATE}), pl.format("s{}", "hour")
    batch = data.with_columns(x=x, store=store)
    return checks, batch, checks.run(batch, checks.fit(measurements(1000).with_columns(store=store)))


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_shows_the_worst_rows_and_says_what_it_leaves_out(dirty, kind):
    checks, batch, result = dirty
    rule = next(name for name, rule in checks.rules.items() if not why_impossible(kind, rule))
    findings, chart = result.findings.filter(rule=rule), result.plot(rule, kind)
    said = " ".join([*svg_texts(chart.to_svg()), chart.caption])
    if kind == "heatmap":
        assert f"x ({findings.height:,})" in said
        return
    assert re.search(r"Flagged but not drawn: [^.]*rows", said)  # at least the three cells
    assert kind == "window" or "sampled rows, the worst included" in said
    assert re.search(r"Off the scale: (about )?[\d,]+ rows?", said)

    worst = findings.filter(pl.col("value").is_not_null(), pl.col("severity").is_finite())
    worst = worst.top_k(1 if kind == "window" else 7, by="severity")
    rows, marks = batch[worst["row"]], red_marks(chart)
    if kind in ("time", "window"):
        assert np.isin(rows["at"].dt.epoch("s"), marks[:, 0]).all()
    elif kind in ("scatter", "scatter_matrix", "bagplot", "lof", "kmeans"):
        assert np.isin(rows["y"], marks[:, 1]).all()
    elif kind == "groups":
        assert set(rows["store"]) <= set(svg_texts(chart.to_svg()))
    else:  # along one axis the worst rows are the farthest, which the chart names
        farthest = float(re.search(r"up to ([\d,.]*\d)", said)[1].replace(",", ""))
        assert farthest == pytest.approx(worst["score" if kind == "scores" else "value"].max(), rel=1e-5)


def test_a_window_spreads_out_rows_that_share_their_time():
    data = measurements().with_columns(pl.col("at").dt.truncate("1mo"))
    chart = oc.load({"rules": {"r": RULES["rolling"]}}).run(data).plot("r", "window")
    line = next(line for line in chart.axes[0].lines if line.get_linestyle() == "-").get_xydata()
    assert len(set(line[:, 0])) == 100 and line[8:, 1].tolist() == data["x"][8:100].to_list()


@pytest.mark.parametrize("factor", [100, 0.01])
def test_the_bag_of_a_baseline_is_drawn_however_far_the_batch_is(factor):
    checks = oc.load({"rules": {"bag": RULES["bagplot"]}})
    batch = measurements().with_columns(pl.col("x", "y") * factor)
    axes = checks.run(batch, checks.fit(measurements())).plot("bag").axes[0]
    bag = axes.transLimits.transform(axes.patches[1].get_path().vertices[:-1])
    assert bag.min() >= 0 and bag.max() <= 1 and np.ptp(bag, axis=0).min() > 0.1


@pytest.mark.parametrize("kind", ["box", "histogram", "density", "violin", "qq", "time"])
def test_bounds_and_marks_are_where_the_findings_say(result, kind):
    finding = result.findings.filter(rule="x").row(0, named=True)
    chart, side = result.plot("x", kind), int(kind in ("qq", "time"))
    assert [line[0, side] for line in dashed(chart)] == [finding["lower"], finding["upper"]]
    assert red_marks(chart)[:, side].tolist() == [120]


def test_the_bars_of_a_histogram_hold_every_row(result):
    passed, flagged = (
        patch.get_path().vertices.reshape(-1, 5, 2) for patch in result.plot("x").axes[0].patches
    )
    edges = np.append(passed[:, 0, 0], passed[-1, 2, 0])
    assert passed[:, 1, 1].tolist() == np.histogram(measurements()["x"], edges)[0].tolist()
    assert (passed[:, 1, 1].sum(), flagged[:, 1, 1].sum()) == (599, 1)


def test_a_box_spans_the_quartiles(result):
    corners = result.plot("x", "box").axes[0].patches[0].get_path().vertices
    assert corners[[0, 2], 0] == pytest.approx(np.quantile(measurements()["x"], [0.25, 0.75]))


def test_a_density_follows_scipy():
    values = np.random.default_rng(0).normal(size=2000)
    outline = plot(values, "density").axes[0].patches[0].get_path().vertices
    x, heights = outline[: len(outline) // 2].T
    expected = stats.gaussian_kde(values, 0.9 * len(values) ** -0.2)(x)
    assert heights == pytest.approx(expected / expected.max(), abs=0.03)


def test_a_qq_plot_of_normal_values_is_straight():
    dots = next(
        line
        for line in plot(np.random.default_rng(0).normal(10, 2, 3000), "qq").axes[0].lines
        if line.get_marker() == "o"
    )
    assert np.polyfit(*dots.get_xydata().T, 1) == pytest.approx([2, 10], abs=0.1)


def test_the_bagplot_of_the_cars():
    cars = pl.read_csv(shared_path("classic/car_test_frame.csv"), null_values="NA")
    result = oc.load({"rules": {"size": {"method": "bagplot", "columns": ["Weight", "Disp."]}}}).run(cars)
    chart, points = result.plot("size"), cars.select("Weight", "Disp.").to_numpy()
    loop, bag = (patch.get_path() for patch in chart.axes[0].patches[:2])
    assert 26 <= bag.contains_points(points).sum() <= 34
    outside = np.flatnonzero(~Path(dashed(chart)[0]).contains_points(points))
    assert outside.tolist() == result.findings["row"].to_list()
    assert not loop.contains_points(points[outside]).any()
    median = next(line for line in chart.axes[0].lines if line.get_marker() == "P").get_xydata()
    assert bag.contains_points(median).all()


def test_k_means_centres_are_drawn_in_the_units_of_the_data():
    random = np.random.default_rng(0)
    points = np.vstack(
        [random.normal([100, 1], [3, 0.1], (200, 2)), random.normal([200, 5], [3, 0.1], (200, 2))]
    )
    rules = {"k": {"method": "kmeans", "columns": ["a", "b"], "clusters": 2}}
    chart = oc.load({"rules": rules}).run(pl.DataFrame(points, ["a", "b"])).plot("k")
    centres = next(line for line in chart.axes[0].lines if line.get_marker() == "X").get_xydata()
    assert np.sort(centres, axis=0) == pytest.approx(np.array([[100, 1], [200, 5]]), rel=0.03)


def test_the_heat_map_shows_where_the_flagged_rows_are():
    values = np.zeros(6400)
    values[3200:3300] = 9
    chart = plot(values, "heatmap", {"method": "range", "max": 1})
    cells = np.vstack([patch.get_path().vertices[:4] for patch in chart.axes[0].patches[1:]])
    assert 3072 <= cells[:, 0].min() <= 3200 and 3300 <= cells[:, 0].max() <= 3428
    assert "x (100)" in svg_texts(chart.to_svg())


@pytest.mark.parametrize("extreme", [1e9, -1e300, np.inf])
@pytest.mark.parametrize(("rows", "rule"), [(12, "zscore"), (500, "zscore"), (500, "iqr")])
def test_one_extreme_value_does_not_squash_a_chart(extreme, rows, rule):
    chart = plot(np.append(np.linspace(40, 60, rows - 1), extreme), "histogram", rule)
    assert np.ptp(chart.axes[0].get_xlim()) < 100
    assert any(text.startswith("Off the scale") for text in svg_texts(chart.to_svg()))


def test_a_log_rule_gets_a_log_axis():
    chart = plot(
        np.random.default_rng(0).lognormal(5, 1, 500), "histogram", {"method": "iqr", "transform": "log"}
    )
    assert chart.axes[0].get_xscale() == "log" and "x (log scale)" in svg_texts(chart.to_svg())


def test_times_and_durations_are_labelled_as_such(result):
    assert "at (Jan 2024)" in svg_texts(result.plot("x", "time").to_svg())
    minutes = np.arange(5, 65).astype("timedelta64[m]").astype("timedelta64[us]")
    assert "20 min" in svg_texts(plot(minutes, "box").to_svg())


def test_plot_gives_the_chart_of_the_report(tmp_path):
    def drawn(svg):
        return re.findall(r'<path d="([^"]*)"', svg), svg_texts(svg)

    rules = {"y": {"method": "iqr", "transform": "log"}, "x": "iqr"}
    stored = report_and_charts(rules, measurements(), tmp_path)[1]
    result = oc.load({"rules": rules}).run(measurements())
    assert drawn(result.plot("y").to_svg()) == drawn(stored["y"][0])
    assert drawn(result.plot("x").to_svg()) == drawn(stored["x"][0])


def test_names_stay_text_and_the_users_style_stays_theirs():
    name = "기온 温度 $a^$ <b>&"
    theirs = {"text.usetex": True, "axes.facecolor": "black", "svg.fonttype": "path", "font.size": 40.0}
    with matplotlib.rc_context(theirs), warnings.catch_warnings():
        warnings.simplefilter("error")
        before = dict(dict.items(matplotlib.rcParams))
        svg = oc.load({"rules": {name: "iqr"}}).run(measurements().rename({"x": name})).plot(name).to_svg()
        assert dict(dict.items(matplotlib.rcParams)) == before
    assert f"Histogram of {name}" in svg_texts(svg) and "40px" not in svg


def test_korean_and_chinese_have_glyphs_in_a_png():
    require(any("CJK" in font.name for font in fontManager.ttflist), "needs the Noto CJK fonts")
    chart = (
        oc.load({"rules": {"기온 温度": "iqr"}})
        .run(measurements().rename({"x": "기온 温度"}))
        .plot("기온 温度")
    )
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        chart.savefig(file := io.BytesIO(), format="png")
    assert file.getvalue().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rule": "hourli"}, "no rule 'hourli'. Did you mean 'hourly'"),
        ({"rule": "x", "kind": "violine"}, "Did you mean 'violin'"),
        ({"rule": "x", "kind": "scatter"}, "needs two or more columns.*can have: box"),
        ({"rule": "lof", "kind": "box", "columns": "z"}, "no column 'z'"),
        ({"rule": "lof", "kind": "scatter", "columns": "x"}, "takes 2 of the rule's columns, not 1"),
        ({"rule": "kmeans", "group": "shop=1"}, "no charted group 'shop=1'"),
    ],
)
def test_a_chart_that_cannot_be_had_is_refused(result, arguments, message):
    with pytest.raises(oc.ConfigError, match=message):
        result.plot(**arguments)


def test_columns_and_group_choose_what_is_drawn(result):
    assert result.plot("lof", "scatter", columns=["y", "x"]).title == "x against y"
    grouped = oc.load({"rules": {"bag": {**RULES["bagplot"], "by": "shop"}}}).run(measurements())
    assert "shop=0" in grouped.plot("bag").caption
    assert "shop=2" in grouped.plot("bag", group="shop=2").caption


def test_a_large_outlier_factor_is_written_out():
    data = measurements()
    data[7, "x"] = 20_000
    chart = oc.load({"rules": {"odd": {"method": "lof", "columns": ["x", "y"]}}}).run(data).plot("odd")
    assert re.search(r"up to [\d,]{5,}\.", chart.caption)
