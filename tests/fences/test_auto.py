import json

import numpy as np
import polars as pl
import pytest
from scipy import stats

import outlier_checks as oc
from outlier_checks.engine.evaluate.fences.messages import bound_arithmetic
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.methods.fences.bulk_errors import placeholders
from tests.support import shared_path

SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "lognormal": lambda rng, size: rng.lognormal(size=size),
    "exponential": lambda rng, size: rng.exponential(size=size),
}


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def frame(data):
    return data if isinstance(data, pl.DataFrame) else pl.DataFrame({"x": np.asarray(data, float)})


def findings(batch, history=None, **rule):
    checks = oc.load({"rules": {"x": {"action": "warn", **rule}}})
    return checks.run(frame(batch), baseline=None if history is None else checks.fit(frame(history))).findings


def flagged(batch, history=None, **rule):
    return sorted(set(findings(batch, history, **rule)["row"]))


def bounds(history, **rule):
    return findings([1e300], history, **rule).select("lower", "upper").row(0)


def arithmetic(history):
    checks = oc.load({"rules": {"x": "auto"}})
    fit = checks.fit(frame(history)).fits["x"].columns["x"]
    return bound_arithmetic(checks.rules["x"], fit, Unit(), None)


def table(name):
    return pl.read_parquet(shared_path(f"tables/{name}.parquet"))


def test_bounds_and_reasons_match_a_calculation_by_hand():
    # With no gap the tails end at the extremes. The margin is (0.12 + 160 / 1,000) × (499.5 + 499.5 / 20).
    found = findings([0, 5000], np.arange(1001, 2001))
    assert found.select("lower", "upper").row(0) == pytest.approx((1001 - 146.853, 2000 + 146.853))
    assert "below 855, the limit for this column, where values usually go down to 1,001" in found["reason"][0]
    assert "above 2,146, the limit for this column, where values usually reach 2,000" in found["reason"][1]
    assert arithmetic(np.arange(1001, 2001)) == (
        "low end 1,001 - margin 146.853",
        "high end 2,000 + margin 146.853",
    )


def test_a_positive_column_keeps_a_positive_lower_bound():
    found = findings([0, -4, 6], np.arange(13, 1013))
    assert found["row"].to_list() == [0, 1]
    assert found["lower"][0] == pytest.approx(5)
    assert arithmetic(np.arange(13, 1013))[0] == "low end 13 ÷ 2.6"


def test_counts_may_be_zero_but_not_negative(rng):
    found = findings([0, -1, 3], rng.poisson(2, 1000))
    assert found["row"].to_list() == [1]
    assert found["lower"][0] == 0


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("size", [30, 200, 2_000, 100_000])
def test_clean_samples_are_left_alone(shape, size, rng):
    sample = np.arange(600_000 // size).repeat(size)
    history, batch = (pl.DataFrame({"sample": sample, "x": SHAPES[shape](rng, len(sample))}) for _ in "ab")
    assert len(findings(batch, by="sample")) < 0.001 * len(sample)
    assert len(findings(batch, history, by="sample")) < 0.001 * len(sample)


@pytest.mark.parametrize("size", [5, 10, 30, 50])
@pytest.mark.parametrize("spread", [0, 1, 10])
def test_a_small_sample_shows_a_value_100_times_the_rest(size, spread, rng):
    assert flagged([5000, *rng.normal(50, spread, size - 1)]) == [0]


@pytest.mark.parametrize("mistake", [lambda x: x * 10, lambda x: x / 100, np.negative, lambda x: x * 0 - 999])
@pytest.mark.parametrize("errors", [3, 50, 100])
def test_errors_do_not_hide_each_other(mistake, errors, rng):
    values = rng.lognormal(4, 0.25, 5000)
    values[:errors] = mistake(values[:errors])
    found = flagged(values)
    assert found[:errors] == list(range(errors))
    assert len(found) <= errors + 5


@pytest.mark.parametrize("zeros", [0.6, 0.9, 0.97, 0.995])
def test_the_rest_of_a_mostly_zero_column_is_no_outlier(zeros, rng):
    history, batch = rng.exponential(5, (2, 20_000)) * (rng.random((2, 20_000)) > zeros)
    assert len(flagged(batch, history)) < 0.001 * len(batch)
    assert flagged([0, 5, 5000, -5], history) == [2, 3]


@pytest.mark.parametrize("mean", [0.01, 0.1, 1, 3, 10, 100])
def test_counts_are_left_alone(mean, rng):
    history, batch = rng.poisson(mean, (2, 20_000))
    assert len(flagged(batch, history)) < 0.001 * len(batch)


@pytest.mark.parametrize("value", [0, -0.087, 1e18])
@pytest.mark.parametrize("size", [1, 2, 30, 1000])
def test_a_constant_flags_nothing_against_itself(value, size):
    assert flagged([value] * size) == []


def test_epoch_seconds_are_judged_by_their_spread(rng):
    year = 365 * 86_400
    history = 1.7e9 + rng.uniform(0, year, 5000)
    assert flagged([1.7e9, 1.7e9 + year + 86_400, 0, 1.7e12, 1.7e9 - year], history) == [2, 3, 4]


def test_a_batch_in_cents_is_flagged_against_a_baseline(rng):
    history, batch = rng.lognormal(3, 0.5, (2, 5000))
    assert len(flagged(batch * 100, history)) > 0.99 * len(batch)


def test_threshold_scales_the_margin_with_no_refit(rng):
    baseline = oc.load({"rules": {"x": "auto"}}).fit(frame(rng.normal(size=1000)))
    narrow, usual, wide = (
        oc.load({"rules": {"x": {"threshold": threshold, "action": "warn"}}})
        .run(frame([99]), baseline=baseline)
        .findings["upper"][0]
        for threshold in (0.5, 1, 2)
    )
    assert wide - usual == pytest.approx(2 * (usual - narrow))
    assert narrow < usual


@pytest.mark.parametrize("seed", range(20))
def test_bounds_follow_unit_and_sign_but_not_order(seed):
    rng = np.random.default_rng(seed)
    values = (rng.standard_t(2, int(10 ** rng.uniform(0, 4))) ** rng.integers(1, 3)).round(
        seed % 3
    ) + seed % 4
    lower, upper = bounds(values)
    assert lower <= np.median(values) <= upper
    assert bounds(rng.permutation(values) * -1024) == pytest.approx((-1024 * upper, -1024 * lower))


def test_a_group_and_a_window_get_the_bounds_of_their_own_values(rng):
    samples = [rng.lognormal(size=size) for size in (30, 700, 5000)]
    history = pl.concat(pl.DataFrame({"g": index, "x": each}) for index, each in enumerate(samples))
    found = findings(pl.DataFrame({"g": [0, 1, 2], "x": 1e9}), history, by="g")
    assert found.select("lower", "upper").rows() == [pytest.approx(bounds(each)) for each in samples]

    rising = np.arange(100, 600) + rng.normal(size=500)
    rising[100] += 300
    assert flagged(pl.DataFrame({"t": range(500), "x": rising})) == []
    assert flagged(pl.DataFrame({"t": range(500), "x": rising}), window={"order": "t", "size": 51}) == [100]


def test_the_largest_floats_are_flagged_without_overflow(rng):
    assert flagged([1.7e308, -1.7e308, *rng.normal(size=100)]) == [0, 1]


def test_weather_loses_its_impossible_wind_and_keeps_its_rain_and_fog():
    weather = table("weather")
    wind = flagged(weather, column="wind_speed")
    assert 1009 in wind
    assert len(wind) < 0.001 * len(weather)
    for column in ("precip", "visib"):
        assert len(flagged(weather, column=column)) < 0.005 * len(weather)


def test_diamonds_lose_their_zero_and_oversized_dimensions():
    known = json.loads(shared_path("known_errors.json").read_text())
    wrong = {row for entry in known if "diamonds" in entry["data"] for row in entry["rows"]}
    found = set(flagged(table("diamonds"), columns=["x", "y", "z"]))
    assert wrong <= found
    assert len(found) < 54


def test_flights_pass_their_nightly_gate_and_doubled_air_times_do_not():
    flights = table("flights")
    early, late = flights.filter(pl.col("month") <= 6), flights.filter(pl.col("month") > 6)
    route = {"column": "air_time", "by": ["origin", "dest"]}
    doubled = late.drop_nulls("air_time").with_columns(pl.col("air_time") * 2)
    assert len(findings(doubled, early, **route)) > 0.92 * len(doubled)

    rows = flagged(late, early, columns=["dep_delay", "arr_delay", "distance"]) + flagged(
        late, early, **route
    )
    marked = late.with_columns(flag=pl.int_range(pl.len()).is_in(rows))
    nights = marked.group_by("month", "day").agg(pl.col("flag").mean())
    assert (nights["flag"] > 0.02).sum() <= 3


@pytest.mark.parametrize("share", [0.03, 0.25, 0.6, 0.9])
@pytest.mark.parametrize("code", [-7999, -9900, -1, 999, 32767])
def test_a_far_repeated_value_is_flagged_whatever_its_share(code, share, rng):
    values = rng.normal(15, 2, 1000).round(1)
    values[: (count := int(share * 1000))] = code
    assert flagged(values) == list(range(count))
    assert flagged([15, code, 40], values) == [1, 2]
    assert placeholders(np.append(values, np.nan)) == [code]


def test_several_placeholders_are_flagged_at_both_ends(rng):
    values = rng.normal(0, 5, 2000)
    values[:600] = np.repeat([-9999, -999, 9999], 200)
    assert flagged(values) == list(range(600))
    assert placeholders(values) == [-9999, -999, 9999]


def test_a_placeholder_is_flagged_among_few_distinct_values(rng):
    rain = np.where(rng.random(1000) < 0.97, 0, 0.2)
    rain[:700] = -7999
    assert flagged(rain) == list(range(700))


@pytest.mark.parametrize("share", [0.03, 0.1, 0.3])
@pytest.mark.parametrize("factor", [10, 100, 1000, 1e6, 0.01])
def test_values_in_another_unit_are_flagged_and_not_learnt(factor, share, rng):
    values = rng.normal(50, 5, 1000).round(2)
    values[: (count := int(share * 1000))] *= factor
    assert flagged(values) == list(range(count))
    assert flagged([50, 50 * factor], values) == [1]


def either(rng, share, rare, common):
    return np.where(rng.random(5000) < share, rare, common)


REAL_SHAPES = {
    "no purchase": lambda rng: either(rng, 0.3, 0, rng.normal(50, 5, 5000)),
    "a price cap": lambda rng: rng.lognormal(3, 0.5, 5000).clip(max=35),
    "a price list": lambda rng: rng.choice([1.99, 2.49, 2.99, 49.99], 5000),
    "pack sizes": lambda rng: either(rng, 0.2, 10, 1),
    "a fee or none": lambda rng: either(rng, 0.1, 5000, 0),
    "returns": lambda rng: either(rng, 0.05, -1, 1 + rng.poisson(1, 5000)),
    "two clusters": lambda rng: either(rng, 0.2, rng.normal(400, 30, 5000), rng.normal(10, 1, 5000)),
    "two shapes": lambda rng: either(rng, 0.2, rng.normal(1000, 250, 5000), rng.normal(10, 0.3, 5000)),
    "early or never": lambda rng: either(
        rng, 0.35, rng.uniform(200, 4500, 5000), rng.lognormal(3, 0.8, 5000)
    ),
    "six decades": lambda rng: 10 ** rng.uniform(0, 6, 5000),
}


@pytest.mark.parametrize("shape", REAL_SHAPES)
def test_real_repeated_values_and_clusters_are_no_errors(shape, rng):
    values = REAL_SHAPES[shape](rng).astype(float)
    assert len(flagged(values)) <= 5
    assert placeholders(values) == []


@pytest.mark.parametrize("by", [["origin"], ["origin", "month"], ["origin", "month", "day"]])
def test_long_delays_are_no_copy_of_short_ones(by):
    flights = table("flights").filter(pl.col("month") <= 5)
    assert len(flagged(flights, column="dep_delay", by=by)) < 0.002 * len(flights)


def test_only_the_dirty_group_or_window_is_cleaned(rng):
    values = rng.normal(50, 5, 3000)
    values[1000:2000:5] = -999
    table = pl.DataFrame({"t": range(3000), "g": np.arange(3000) // 1000, "x": values})
    assert flagged(table, by="g") == list(range(1000, 2000, 5))
    assert flagged(table, window={"order": "t", "size": 101}) == list(range(1000, 2000, 5))


@pytest.mark.parametrize("size", [30, 200, 1000, 5000])
@pytest.mark.parametrize("spikes", [[9999], [9999, 9999], [9999, 700]])
@pytest.mark.parametrize("level", [0, 20])
def test_spikes_in_a_flat_column_are_flagged(size, spikes, level):
    assert flagged([*spikes, *[level] * size]) == list(range(len(spikes)))


def test_a_tiny_sample_shows_only_a_gross_error():
    assert flagged([50, 51, 49, 5e9]) == [3]
    assert flagged([50, 51, 5e9]) == [2]
    assert flagged([1, 2, 2, 3]) == []


@pytest.mark.parametrize("shape", [stats.norm(100, 10), stats.lognorm(1), stats.expon(), stats.t(3)])
def test_false_alarms_fall_as_the_history_grows(shape, rng):
    def chance(size):
        lower, upper = bounds(shape.rvs(size, random_state=rng))
        return shape.cdf(lower) + shape.sf(upper)

    assert chance(200_000) < min(20e-6, np.mean([chance(2000) for _ in range(10)]))


def test_a_reason_gives_the_limit_in_the_precision_of_the_column():
    history = pl.DataFrame({"aisle": "BERRIES", "x": np.arange(250, 350).repeat(10) / 100})
    batch = pl.DataFrame({"aisle": ["BERRIES", "NUTS"], "x": [4.99, 2.01]})
    first, second = (
        reason.split("); likely")[0] for reason in findings(batch, history, by="aisle")["reason"]
    )
    assert (
        first == "x 4.99 is above 3.63, the limit for BERRIES, where values usually reach 3.49 "
        "(1,000 baseline rows)"
    )
    assert second.startswith(
        "x 2.01 is below 2.36, the limit for all rows, where values usually go down to 2.5 ("
    )


@pytest.mark.parametrize("method", ["auto", "iqr", "knn"])
def test_a_new_group_is_told_from_a_small_one(method, rng):
    history = pl.DataFrame({"g": ["large"] * 200 + ["small"], "x": rng.normal(size=201)})
    batch = pl.DataFrame({"g": ["small", "new"], "x": 500.0})
    small, new = findings(batch, history, by="g", method=method)["reason"]
    assert "its own group has too few" in small
    assert "its own group was never seen" in new
