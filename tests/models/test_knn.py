import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from sklearn.ensemble import IsolationForest
from sklearn.metrics import f1_score, roc_auc_score

from benchmarks.model_accuracy import labelled_sets, wide_sets
from outlier_checks.methods.models.knn import Knn
from tests.support import shared_path


def flagged(points):
    state, scores = Knn().fit_and_score(points)
    return np.flatnonzero(scores > state["cutoff"]).tolist()


def knn_auc(points, labels):
    return roc_auc_score(labels, Knn().fit_and_score(points)[1])


def test_the_score_is_the_mean_distance_to_other_reference_rows():
    points = np.random.default_rng(0).normal(size=(300, 3))
    state, scores = Knn(neighbors=4, scale="none").fit_and_score(points)
    distances = cdist(points, state["reference"])
    assert (distances == 0).sum() == len(state["reference"])  # reference rows are rows of the table
    distances[distances == 0] = np.inf
    np.testing.assert_allclose(scores, np.sort(distances)[:, :4].mean(axis=1))


def test_a_row_that_breaks_a_relation_is_flagged():
    points = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.98], [0.98, 1]], 1_000)
    points[4] = 1, -1
    assert flagged(points) == [4]


def test_outliers_in_a_cluster_do_not_vouch_for_each_other():
    points = np.random.default_rng(0).normal(size=(1_000, 4))
    points[:50] = 0.1 * points[:50] + 6
    assert flagged(points) == list(range(50))


def test_the_stuck_day_of_the_bike_table_is_flagged():
    points = pl.read_csv(shared_path("tables/bike.csv"), columns=["temp", "atemp"]).to_numpy()
    assert flagged(points) == list(range(8991, 9015))


def test_a_separate_group_is_flagged_beside_a_long_tail():
    points = np.random.default_rng(0).lognormal(0, 0.4, size=(2_000, 6))
    points[:140] = np.random.default_rng(1).normal(-5, 0.5, size=(140, 6))
    assert flagged(points)[:140] == list(range(140))
    assert len(flagged(points)) < 150


def test_accuracy_on_the_labelled_sets():
    results = []
    for points, labels in labelled_sets(shared_path("labelled")).values():
        state, scores = Knn().fit_and_score(points)
        flags = scores > state["cutoff"]
        results.append([roc_auc_score(labels, scores), f1_score(labels, flags), flags[labels == 0].mean()])
    auc, f1, false_alarms = np.mean(results, axis=0)
    assert len(results) == 15
    assert auc >= 0.89
    assert f1 >= 0.25
    assert false_alarms <= 0.01


@pytest.mark.parametrize("kind", ["cluster", "nearly constant", "broken relations"])
def test_it_beats_isolation_forest_on_wide_sets(kind):
    points, labels = wide_sets()[f"{kind}, 64 columns"]
    forest = -IsolationForest(random_state=0).fit(points).score_samples(points)
    assert knn_auc(points, labels) > roc_auc_score(labels, forest)
