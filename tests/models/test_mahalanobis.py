from itertools import combinations

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.stats import chi2
from sklearn.covariance import MinCovDet

from outlier_checks.methods.models.mahalanobis import Mahalanobis, tightest_half
from tests.references import reference


def flags(points, **settings):
    model = Mahalanobis(**settings)
    state, scores = model.fit_and_score(points)
    return scores > model.cutoff(state)


def test_unmasks_the_points_that_hawkins_bradu_and_kass_planted():
    entry, points = reference("robust Mahalanobis")
    assert np.flatnonzero(flags(points, alpha=0.025)).tolist() == entry["flagged"]


@pytest.mark.parametrize("seed", range(5))
def test_the_search_finds_the_least_determinant(seed):
    rows = np.random.default_rng(seed).standard_t(3, size=(12, 2))
    least = min(np.linalg.det(np.cov(rows[list(half)].T)) for half in combinations(range(12), 7))
    assert np.exp(2 * tightest_half(rows, np.full(2, 1e-12)).log_volumes()[0]) == pytest.approx(least)


def test_distances_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    points = random.normal(size=(2000, 3)) @ random.normal(size=(3, 3))
    points[:300] += 20
    expected = np.sqrt(MinCovDet(random_state=0).fit(points).mahalanobis(points))
    assert Mahalanobis().fit_and_score(points)[1] == pytest.approx(expected, rel=0.08, abs=0.05)


@pytest.mark.parametrize(("rows", "columns", "share"), [(60, 2, 0.3), (5000, 4, 0.4), (1000, 40, 0.2)])
def test_a_cluster_of_outliers_does_not_hide_itself(rows, columns, share):
    points, planted = np.random.default_rng(1).normal(size=(rows, columns)), int(rows * share)
    points[:planted] = points[:planted] / 2 + 8
    flagged = flags(points)
    assert flagged[:planted].all()
    assert flagged[planted:].mean() < 0.03


@pytest.mark.parametrize(
    ("rows", "columns", "tables"),
    [(10, 2, 200), (30, 1, 60), (30, 5, 100), (30, 14, 100), (130, 64, 10), (1000, 30, 3), (100_000, 4, 1)],
)
def test_clean_normal_data_is_hardly_flagged(rows, columns, tables):
    random = np.random.default_rng(2)
    assert np.mean([flags(random.normal(size=(rows, columns))) for _ in range(tables)]) <= 0.005


def test_alpha_is_the_share_of_normal_rows_flagged_and_needs_no_refit():
    points, model = np.random.default_rng(3).normal(size=(40_000, 3)), Mahalanobis(alpha="2.5%")
    state, scores = model.fit_and_score(points)
    assert model.cutoff(state) ** 2 == pytest.approx(chi2.isf(0.025, 3), rel=1e-3)
    assert (scores > model.cutoff(state)).mean() == pytest.approx(0.025, abs=0.003)
    assert model.fit_settings() == Mahalanobis().fit_settings()


def test_rows_that_break_an_exact_relation_are_flagged():
    parts = np.random.default_rng(4).normal(100, 10, size=(400, 2))
    points = np.column_stack([parts, parts.sum(axis=1)])
    points[:30, 2] += np.linspace(0.05, 1, 30)
    flagged = flags(points)
    assert flagged[:30].all()
    assert flagged[30:].sum() <= 2
    assert Mahalanobis().fit(points)["rank"] == 2


@pytest.mark.parametrize("alpha", [0, 1, "100%", -0.1])
def test_alpha_must_be_a_chance(alpha):
    with pytest.raises(ValidationError, match="0%"):
        Mahalanobis(alpha=alpha)
