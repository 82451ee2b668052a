import numpy as np
import polars as pl
import pytest

import outlier_checks as oc
from outlier_checks.methods.series import is_smooth_series
from tests.support import flagged, run

RULE = {"method": "series", "order": "t"}


def sensor(rows=600, seed=0, step=0.01, noise=0.02):
    """A daily cycle, read every 15 minutes."""
    wave = 8 + 0.5 * np.sin(np.arange(rows) * np.pi / 48) + np.random.default_rng(seed).normal(0, noise, rows)
    return (np.rint(wave / step) * step).round(6)


def table(values, **columns):
    return pl.DataFrame({"t": np.arange(len(values)), "x": values, **columns})


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("step", "noise"), [(0.01, 0.02), (0.25, 0.01), (1e-6, 0.3), (1, 0)])
def test_a_healthy_sensor_has_no_findings(seed, step, noise):
    assert flagged({"x": RULE}, table(sensor(3000, seed, step, noise))) == []


@pytest.mark.parametrize("rows", [[0], [1], [300], [300, 301, 302], [300, 302], [598], [599]])
@pytest.mark.parametrize("error", [-30, 1])
def test_exactly_the_rows_of_a_spike_are_flagged(rows, error):
    values = sensor()
    values[rows] += error
    assert flagged({"x": RULE}, table(values)) == rows


def test_a_spike_has_bounds_and_a_suggestion():
    values = sensor()
    values[48] = 8.49  # inside the column's range
    finding = run({"x": RULE}, table(values)).findings.row(0, named=True)
    assert finding["suggested"] == pytest.approx((values[47] + values[49]) / 2)
    assert finding["lower"] < finding["suggested"] < finding["upper"] < 8.49
    assert finding["reason"].startswith("x 8.49 is a spike: the readings around it suggest")


def test_a_jump_is_flagged_once_but_not_across_an_outage():
    values = sensor() + 2 * (np.arange(600) >= 300)
    assert flagged({"x": RULE}, table(values)) == [300]
    assert flagged({"x": RULE}, table(values).with_columns(pl.col("t") + 96 * (pl.col("t") >= 300))) == []


def test_flat_lines_placeholders_and_text_are_told_apart():
    values = sensor()
    values[100:150], values[200:400] = 8.123, -9999
    cells = [*map(str, values[:-1]), "ERR"]
    findings = run({"x": RULE}, table(cells)).findings
    assert findings["row"].to_list() == [*range(100, 150), *range(200, 400), 599]
    assert findings["cause"].to_list() == ["stuck"] * 50 + ["placeholder"] * 200 + [None]
    assert "50 equal readings in a row" in findings["reason"][0]


def test_a_baseline_knows_each_sensors_usual_runs(tmp_path):
    history = pl.concat(
        [table(sensor(), site=["fine"] * 600), table(sensor(step=0.5, noise=0), site=["coarse"] * 600)]
    )
    tonight = pl.concat(table([8.0] * 60, site=[site] * 60) for site in ("coarse", "FINE", "new"))
    rules = {"x": {**RULE, "by": "site"}}
    oc.load({"rules": rules}).fit(history).save(tmp_path / "baseline.json")
    findings = oc.load({"rules": rules}).run(tonight, tmp_path / "baseline.json").findings
    assert findings["row"].to_list() == list(range(60, 120))


@pytest.mark.parametrize("seed", range(4))
def test_groups_in_any_row_order_give_what_each_gives_alone(seed):
    rng, parts = np.random.default_rng(seed), []
    for site in range(4):
        values = sensor(200, site) * 3**site
        values[rng.integers(0, 200, 4)] *= 1.5
        part = table(values, site=[site] * 200)
        parts.append(part.with_columns(expected=pl.col("t").is_in(flagged({"x": RULE}, part))))
    data = pl.concat(parts).sample(fraction=1, shuffle=True, seed=seed)
    assert flagged({"x": {**RULE, "by": "site"}}, data) == data["expected"].arg_true().to_list() != []


def test_interpolate_repairs_a_spike_and_quarantines_a_flat_line():
    values = sensor()
    values[50], values[200:260] = 20, 8.123
    result = run({"x": {**RULE, "action": "interpolate"}}, table(values))
    assert result.clean["x"][50] == pytest.approx((values[49] + values[51]) / 2)
    assert result.quarantined["t"].to_list() == list(range(200, 260))


@pytest.mark.parametrize("values", [[], [None] * 20, [1.0, 2.0, 90.0]])
def test_too_few_readings_are_skipped_and_cannot_be_fitted(values):
    data = table(pl.Series(values, dtype=pl.Float64))
    assert "checked nothing" in run({"x": RULE}, data).notes[0]
    with pytest.raises(oc.DataError):
        oc.load({"rules": {"x": RULE}}).fit(data)


def test_only_a_sensor_counts_as_a_smooth_series():
    rng = np.random.default_rng(0)
    with_outage = np.where(np.arange(600) < 100, -9999, sensor())
    assert is_smooth_series(sensor()) and is_smooth_series(with_outage)
    others = (
        rng.normal(size=600),
        np.arange(600.0),
        np.ones(600),
        rng.exponential(size=600) * (rng.random(600) < 0.1),
    )
    assert not any(map(is_smooth_series, others))
