import numpy as np
import polars as pl
from sklearn import cluster, datasets

from outlier_checks.methods.models.kmeans import KMeans
from tests.support import shared_path


def test_distances_are_those_of_scikit_learn():
    points, _ = datasets.make_blobs(900, n_features=3, centers=4, random_state=1)
    expected = cluster.KMeans(4, n_init=5, random_state=0).fit_transform(points).min(axis=1)
    np.testing.assert_allclose(KMeans(clusters=4, scale="none").fit_and_score(points)[1], expected)


def test_the_states_that_r_finds():
    points = pl.read_csv(shared_path("classic/usarrests.csv")).select("Murder", "Assault", "UrbanPop", "Rape")
    model = KMeans(clusters=2, threshold="95%", scale="none")
    state, scores = model.fit_with_cutoff(points.to_numpy())
    assert np.flatnonzero(scores > model.cutoff(state)).tolist() == [8, 32, 44]


def test_outliers_win_no_centre_and_cost_none():
    points = np.r_[np.linspace(0, 1, 100), np.linspace(10, 11, 100), [1e5] * 4][:, None]
    model = KMeans(clusters=2, scale="none")
    state, scores = model.fit_and_score(points)
    np.testing.assert_allclose(np.sort((state["centres"] + state["centre"]).ravel()), [0.5, 10.5])
    assert np.flatnonzero(scores > model.cutoff(state)).tolist() == [200, 201, 202, 203]


def test_a_row_between_tight_clusters_is_flagged():
    points, _ = datasets.make_blobs(600, centers=[[0, 0], [40, 40]], random_state=0)
    points[0] = 20
    state, scores = KMeans(clusters=2).fit_and_score(points)
    assert np.flatnonzero(scores > state["cutoff"]).tolist() == [0]
