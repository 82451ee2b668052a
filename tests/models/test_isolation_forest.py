import numpy as np
import pytest
from sklearn import ensemble

from outlier_checks.methods.models.isolation_forest import IsolationForest

POINTS = np.random.default_rng(0).normal(size=(1_000, 3))


def test_scores_agree_with_scikit_learn_up_to_chance():
    expected = -ensemble.IsolationForest(n_estimators=300, random_state=0).fit(POINTS).score_samples(POINTS)
    scores = IsolationForest().fit_and_score(POINTS)[1]
    assert np.abs(scores - expected).mean() < 0.012
    assert np.corrcoef(scores, expected)[0, 1] > 0.96


def test_scores_are_those_of_walking_the_stored_trees():
    state = IsolationForest().fit(POINTS)

    def walk(nodes, point):
        column, value = next(nodes)
        if column < 0:
            return value
        left, right = walk(nodes, point), walk(nodes, point)
        return right if point[column] > value else left

    for point in POINTS[:5]:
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
    state = IsolationForest().fit(POINTS)
    state |= {"columns": state["columns"][:kept], "values": state["values"][:kept]}
    with pytest.raises(ValueError, match="cut short"):
        IsolationForest().score(state, POINTS)
