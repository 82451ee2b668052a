"""What knn, lof, kmeans and isolation_forest all promise, on awkward arrays."""

import numpy as np
import pytest

from outlier_checks.methods.models.isolation_forest import IsolationForest
from outlier_checks.methods.models.kmeans import KMeans
from outlier_checks.methods.models.knn import Knn
from outlier_checks.methods.models.lof import Lof

pytestmark = pytest.mark.filterwarnings("error")

DISTANCE_MODELS = [Knn, Lof, KMeans]


@pytest.fixture(params=[*DISTANCE_MODELS, IsolationForest])
def model(request):
    return request.param()


def normal(rows, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def flagged(model, points):
    state, scores = model.fit_and_score(points)
    assert np.isfinite(scores).all()
    return np.flatnonzero(scores > model.cutoff(state)).tolist()


def flagged_against(model, history, points):
    state = model.fit(history)
    return np.flatnonzero(model.score(state, np.array(points, float)) > model.cutoff(state)).tolist()


@pytest.mark.parametrize(("rows", "columns"), [(12, 2), (30, 40), (600, 1), (600, 3), (600, 12), (600, 70)])
def test_clean_normal_data_passes(model, rows, columns):
    points = normal(rows, columns)
    assert len(flagged(model, points)) <= 0.005 * rows
    assert len(flagged_against(model, points, normal(2_000, columns, seed=1))) <= 10


@pytest.mark.parametrize("size", [60, 1e6, 1e308])
@pytest.mark.parametrize(("rows", "columns"), [(10, 1), (12, 2), (300, 4), (300, 40)])
def test_a_gross_value_is_flagged(model, rows, columns, size):
    points = normal(rows, columns)
    points[3, 0] = -size
    assert flagged(model, points) == [3]
    assert flagged_against(model, normal(rows, columns, seed=1), points[3:4]) == [0]


def test_long_tails_are_no_alarm(model):
    assert len(flagged(model, np.exp(normal(2_000, 3)))) < 30


def test_a_second_population_is_no_alarm(model):
    points = normal(1_000, 2)
    points[:120] += 10
    assert len(flagged(model, points)) <= 5


def test_a_yes_or_no_column_is_no_alarm(model):
    points = normal(1_000, 3)
    points[:, 0] = np.arange(1_000) < 30
    assert len(flagged(model, points)) <= 5


@pytest.mark.parametrize("value", [0, -0.087, 1.7e18])
def test_a_constant_table_flags_only_what_differs(model, value):
    points = np.full((50, 2), float(value))
    assert flagged(model, points) == []
    assert flagged_against(model, points, [[value, value], [value, 2 * value + 5]]) == [1]


@pytest.mark.parametrize("rows", [10, 400])
def test_a_stray_in_a_constant_column_is_flagged(model, rows):
    column = np.zeros((rows, 1))
    column[7] = 500
    assert flagged(model, column) == [7]
    assert flagged(model, np.column_stack([column, np.arange(rows)])) == [7]


def test_few_distinct_values_do_not_hide_an_outlier(model):
    ratings = np.random.default_rng(0).integers(1, 6, size=(500, 1)).astype(float)
    ratings[9] = 500
    assert flagged(model, ratings) == [9]


@pytest.mark.parametrize(("offset", "unit"), [(1e12, 1), (0, 1e-200), (0, 1e200)])
def test_offsets_and_units_change_no_verdict(model, offset, unit):
    points = normal(300, 2).clip(-2.5, 2.5)  # the unit changes the random sample, and so the close cases
    points[5, 0] = 20
    assert flagged(model, points * [unit, 1] + offset) == [5]


@pytest.mark.parametrize("columns", [2, 20])
def test_order_and_batch_change_no_score(model, columns):
    points = normal(700, columns).round()
    order = np.random.default_rng(1).permutation(700)
    state, scores = model.fit_and_score(points)
    np.testing.assert_array_equal(model.fit_and_score(points[order])[1], scores[order])
    np.testing.assert_equal(model.fit(np.asfortranarray(points[order])), state)
    batch = normal(50, columns, seed=2).round()
    alone = [model.score(state, batch[row : row + 1])[0] for row in range(5)]
    assert model.score(state, np.asfortranarray(batch))[:5].tolist() == alone


def test_the_state_of_a_long_table_is_small(model):
    assert sum(np.size(part) for part in model.fit(normal(60_000, 4)).values()) < 35_000


def test_a_state_with_no_spread_is_refused(model):
    points = normal(100, 2)
    with pytest.raises(ValueError, match="spread"):
        model.score(model.fit(points) | {"spread": np.zeros(2)}, points)


@pytest.mark.parametrize("kind", DISTANCE_MODELS)
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_default_cutoff_follows_unscaled_units(kind, unit):
    points = normal(400, 2)
    points[5] = 15
    assert flagged(kind(scale="none"), points * unit) == [5]


@pytest.mark.parametrize(
    "model", [Knn(neighbors=30), Lof(neighbors=1), Lof(neighbors=30), KMeans(clusters=9)]
)
def test_the_fewest_rows_are_enough(model):
    rows = model.fewest_rows(2)
    assert flagged(model, np.ones((rows, 2))) == []
    assert np.isfinite(model.fit_and_score(normal(rows, 2))[1]).all()
