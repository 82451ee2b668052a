import numpy as np
import polars as pl
import pytest
from sklearn import ensemble

import outlier_checks as oc
from outlier_checks.methods.models.isolation_forest import IsolationForest

POINTS = np.random.default_rng(0).normal(size=(1_000, 3))
WIDE = np.random.default_rng(0).normal(size=(2_000, 20))  # too large to be stored in place of its trees


def test_scores_agree_with_scikit_learn_up_to_chance():
    expected = -ensemble.IsolationForest(n_estimators=300, random_state=0).fit(POINTS).score_samples(POINTS)
    scores = IsolationForest().fit_and_score(POINTS)[1]
    assert np.abs(scores - expected).mean() < 0.012
    assert np.corrcoef(scores, expected)[0, 1] > 0.96


def test_scores_are_those_of_walking_the_stored_trees():
    state = IsolationForest().fit(WIDE)

    def walk(nodes, point):
        column, value = next(nodes)
        if column < 0:
            return value
        left, right = walk(nodes, point), walk(nodes, point)
        return right if point[column] > value else left

    for point in WIDE[:5]:
        nodes = zip(state["columns"], state["values"], strict=True)
        paths = [walk(nodes, (point - state["centre"]) / state["spread"]) for _ in range(100)]
        expected = 2 ** (-np.mean(paths) / state["usual_path"])
        assert IsolationForest().score(state, point[None])[0] == pytest.approx(expected)


def test_further_beyond_the_data_scores_higher():
    far = np.array([[10.0, 0, 0], [100, 0, 0], [1_000, 0, 0]])
    scores = IsolationForest().score(IsolationForest().fit(POINTS), far)
    assert scores[0] < scores[1] < scores[2] <= 1


@pytest.mark.parametrize("kept", [0, -1])
def test_a_forest_that_is_cut_short_is_refused(kept):
    state = IsolationForest().fit(WIDE)
    state |= {"columns": state["columns"][:kept], "values": state["values"][:kept]}
    with pytest.raises(ValueError, match="cut short"):
        IsolationForest().score(state, WIDE)


def test_a_stored_sample_grows_the_trees_that_it_always_has():
    """Baselines hold the sample alone, so these scores must never change."""
    sample = np.arange(600.0).reshape(300, 2) ** 2 % 101 / 25
    state = {"centre": np.zeros(2), "spread": np.ones(2), "middle": np.zeros(2), "width": np.full(2, 9)}
    scores = IsolationForest().score(state | {"sample": sample, "usual_path": 10.0}, sample[:3])
    assert scores == pytest.approx([0.5848080599, 0.5521942614, 0.5253537856], abs=1e-9)


def test_a_grouped_baseline_is_small_and_keeps_its_scores(tmp_path):
    table = pl.DataFrame(POINTS, schema=["a", "b", "c"], orient="row").with_columns(g=np.arange(1_000) % 8)
    checks = oc.load(
        {"rules": {"odd": {"method": "isolation_forest", "columns": ["a", "b", "c"], "by": "g"}}}
    )
    (baseline := checks.fit(table)).save(path := tmp_path / "baseline.json")
    assert path.stat().st_size < 250 * len(table)
    assert checks.score(table, path).equals(checks.score(table, baseline))
