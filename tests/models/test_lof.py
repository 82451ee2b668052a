import json

import numpy as np
import polars as pl
import pytest
from sklearn.neighbors import LocalOutlierFactor

import outlier_checks as oc
from outlier_checks.methods.models.lof import Lof
from tests.support import shared_path


def test_scores_are_those_of_r():
    cases = json.loads(shared_path("references.json").read_text())
    case = next(case for case in cases if case["name"] == "LOF, two columns")
    points = pl.read_csv(shared_path(case["data"])).select("x", "y").to_numpy()
    np.testing.assert_allclose(Lof(neighbors=5, scale="none").fit_and_score(points)[1], case["scores"])


@pytest.mark.parametrize(("rows", "columns"), [(21, 2), (400, 1), (400, 25), (7_000, 3)])
def test_fitted_rows_score_as_in_scikit_learn(rows, columns):
    points = np.random.default_rng(0).normal(size=(rows, columns))
    expected = -LocalOutlierFactor(20).fit(points).negative_outlier_factor_
    np.testing.assert_allclose(Lof(neighbors=20, scale="none").fit_and_score(points)[1], expected, rtol=1e-6)


@pytest.mark.parametrize("columns", [2, 25])
def test_new_rows_score_as_in_scikit_learn(columns):
    history, batch = np.random.default_rng(0).normal(size=(2, 500, columns))
    history[:5] = history[5:10]  # a few copies change nothing
    model = Lof(scale="none")
    expected = -LocalOutlierFactor(20, novelty=True).fit(history).score_samples(batch)
    np.testing.assert_allclose(model.score(model.fit(history), batch), expected, rtol=1e-6)


def test_a_row_beside_many_copies_is_ordinary():
    points = np.r_[np.zeros(200), np.random.default_rng(0).uniform(-1, 1, 200)][:, None]
    assert Lof().fit_and_score(points)[1].max() < 3


def test_a_crowd_of_copies_is_no_outlier():
    points = np.r_[np.zeros(200), np.random.default_rng(0).uniform(50, 51, 200)][:, None]
    state, scores = Lof().fit_and_score(points)
    assert scores[0] == Lof().score(state, points[:1])[0] == 1


def test_a_percentile_holds_under_a_baseline_that_keeps_a_sample():
    history, batch = (pl.DataFrame(part) for part in np.random.default_rng(0).normal(size=(2, 40_000, 2)))
    checks = oc.load({"rules": {"odd": {"method": "lof", "columns": batch.columns, "threshold": "95%"}}})
    assert len(checks.run(batch).quarantined) == 2_000
    assert len(checks.run(batch, baseline=checks.fit(history)).quarantined) == pytest.approx(2_000, rel=0.2)
