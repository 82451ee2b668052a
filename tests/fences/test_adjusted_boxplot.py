import numpy as np
import polars as pl
import pytest

from outlier_checks.methods.fences.adjusted_boxplot import AdjustedBoxplot, medcouple
from outlier_checks.methods.statistics.samples import OneSample
from tests.references import reference


def bounds(values):
    fence, sample = AdjustedBoxplot(), OneSample(values)
    found = fence.bounds(**{name: pl.lit(each.of(sample)[0]) for name, each in fence.statistics().items()})
    return pl.select(lower=found.lower, upper=found.upper).row(0)


def by_definition(values):
    offsets = values - np.median(values)
    above, below = offsets[offsets >= 0][:, None], offsets[offsets <= 0]
    with np.errstate(invalid="ignore"):
        table = (above + below) / (above - below)
    tied = np.arange(np.count_nonzero(offsets == 0))
    table[np.isnan(table)] = np.sign(tied[:, None] + tied + 1 - len(tied)).ravel()
    return np.median(table)


@pytest.mark.parametrize("column", ["count", "casual"])
def test_matches_robustbase(column):
    entry, points = reference(f"adjusted boxplot, {column}")
    values = points[:, 0]
    lower, upper = bounds(values)
    assert medcouple(np.sort(values)) == pytest.approx(entry["medcouple"])
    assert (lower, upper) == pytest.approx((entry["lower"], entry["upper"]))
    assert bounds(-values) == pytest.approx((-upper, -lower))
    assert np.flatnonzero((values < lower) | (values > upper)).tolist() == entry["flagged"]


@pytest.mark.parametrize("count", [1, 2, 3, 4, 9, 30, 201, 800])
@pytest.mark.parametrize("decimals", [-1, 0, 1, 2, 9])
def test_the_medcouple_follows_its_definition_with_ties(count, decimals):
    random = np.random.default_rng(count)
    for _ in range(4):
        for values in (
            random.lognormal(size=count),
            -random.exponential(size=count),
            random.normal(size=count),
        ):
            values = np.sort(values.round(decimals))
            assert medcouple(values) == pytest.approx(by_definition(values), abs=1e-12)


def test_symmetric_and_extreme_values():
    assert medcouple(np.arange(10_001.0)) == 0
    assert medcouple(np.array([-1.7e308, 0, 1, 2, 1.7e308])) == 0


def test_thinning_barely_moves_the_medcouple():
    values = np.sort(np.random.default_rng(0).lognormal(size=500_000))
    thinned = medcouple(values)
    assert thinned == pytest.approx(medcouple(values, most_distinct=len(values)), abs=1e-4)


def test_a_constant_column_collapses_to_its_value():
    assert bounds(np.full(7, -0.087)) == (-0.087, -0.087)
