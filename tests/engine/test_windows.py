import numpy as np
import pandas as pd
import pytest

import outlier_checks as oc
from tests.support import flagged, run


@pytest.fixture(scope="module")
def readings():
    rng = np.random.default_rng(4)
    minutes = rng.permutation(6000)[:900]
    return pd.DataFrame(
        {
            "t": pd.Timestamp("2024-01-01") + pd.to_timedelta(minutes, unit="m"),
            "g": rng.choice(list("abc"), 900),
            "x": 10 * np.sin(minutes / 500) + rng.standard_t(2, 900),
        }
    )


def is_outside(window, value, method):
    if method == "mad":
        return abs(value - np.median(window)) > 3.5 * 1.4826 * np.median(np.abs(window - np.median(window)))
    if method == "zscore":
        return abs(value - window.mean()) > 3 * window.std(ddof=1)
    q1, q3 = np.quantile(window, [0.25, 0.75])
    return not q1 - 1.5 * (q3 - q1) <= value <= q3 + 1.5 * (q3 - q1)


@pytest.mark.parametrize("method", ["mad", "zscore", "iqr"])
@pytest.mark.parametrize("size", [25, 20, "8h"])
def test_agrees_with_pandas_rolling_per_group_on_unsorted_rows(readings, method, size):
    expected = []
    for _, group in readings.sort_values("t").groupby("g"):
        closed = "both" if size == "8h" else None
        windows = group.set_index("t")["x"].rolling(size, center=True, closed=closed)
        expected += [
            row
            for (row, value), window in zip(group["x"].items(), windows, strict=True)
            if len(window) >= 3 and is_outside(window.to_numpy(), value, method)
        ]
    assert expected
    rules = {"x": {"method": method, "by": "g", "window": {"order": "t", "size": size}}}
    assert flagged(rules, readings) == sorted(expected)


def test_a_time_index_can_be_the_order(readings):
    rules = {"x": {"method": "mad", "window": {"order": "t", "size": 25}}}
    assert flagged(rules, readings.set_index("t")) == flagged(rules, readings)


def test_rows_with_no_place_or_no_neighbours_are_counted():
    data = {"t": [1, 2, 3, None, 5, 6], "g": list("aaaaab"), "x": [1, 2, 3, 99, None, 99]}
    coverage = run({"x": {"method": "mad", "by": "g", "window": {"order": "t", "size": 5}}}, data).coverage
    assert coverage.select("checked", "missing", "unfitted").row(0) == (3, 2, 1)


def test_a_duration_needs_a_time_column():
    with pytest.raises(oc.DataError, match=r"'t' holds numbers.*duration"):
        run({"x": {"method": "mad", "window": {"order": "t", "size": "1h"}}}, {"t": [1, 2], "x": [1, 2]})


def test_a_window_has_a_stated_limit():
    frame = pd.DataFrame({"t": pd.Timestamp("2024-01-01"), "x": np.arange(20_001)})
    with pytest.raises(oc.DataError, match="limit of 20,000"):
        run({"x": {"method": "mad", "window": {"order": "t", "size": "1h"}}}, frame)


@pytest.mark.parametrize("method", ["mad", "iqr", "zscore"])
@pytest.mark.parametrize("step", [0.1, 0.25, 0.0625])
def test_a_move_of_one_sensor_step_passes(method, step):
    values = np.full(60, 18.5)
    values[[5, 14, 22, 31, 47, 55]] += step
    values[40] = 45
    rule = {"method": method, "window": {"order": "t", "size": 25}}
    assert flagged({"x": rule}, {"t": range(60), "x": values}) == [40]


def test_spikes_in_a_constant_series_are_not_taken_for_its_step():
    values = np.zeros(90)
    values[[10, 30, 50, 70]] = 500
    rule = {"method": "mad", "window": {"order": "t", "size": 9}}
    assert flagged({"x": rule}, {"t": range(90), "x": values}) == [10, 30, 50, 70]
