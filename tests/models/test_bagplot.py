import numpy as np
import pytest
from matplotlib.path import Path

from outlier_checks.methods.models.bagplot import Bagplot
from tests.references import reference


def normal(rows, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, 2))


@pytest.mark.parametrize("name", ["bagplot, cars", "bagplot, 200 points", "bagplot, 3000 points"])
def test_flags_what_aplpack_and_mrfdepth_flag(name):
    entry, points = reference(name)
    _, scores = Bagplot().fit_and_score(points)
    assert set(np.flatnonzero(scores > 3)) - set(entry["either_way"]) == set(entry["flagged"])


def test_the_bag_holds_half_the_points_and_the_fence_the_unflagged_ones():
    points, model = normal(600) @ [[3, 1], [0, 1]] + 50, Bagplot(threshold=2)
    state, scores = model.fit_and_score(points)
    assert Path(state["bag"]).contains_points(points).mean() == pytest.approx(0.5, abs=0.01)
    assert (Path(model.fence(state)).contains_points(points) == (scores <= 2)).all()


def test_the_score_is_the_factor_that_reaches_the_point():
    state = Bagplot().fit(normal(80))
    for factor in (0, 1, 3, 250):
        grown = state["median"] + factor * (state["bag"] - state["median"])
        assert (Bagplot().score(state, (grown + np.roll(grown, 1, axis=0)) / 2) == factor).all()


def test_the_loop_runs_through_the_outermost_unflagged_points():
    points = np.vstack([normal(200), [[9, 9]]])
    state, scores = Bagplot().fit_and_score(points)
    loop, passing = Bagplot().loop(state, points), points[scores <= 3]
    assert set(map(tuple, loop)) <= set(map(tuple, passing))
    assert Path(loop).contains_points(passing, radius=1e-9).all()


def test_scores_survive_a_shear():
    points = normal(150)
    sheared = Bagplot().fit_and_score(points @ [[2, 5], [1, 3]])[1]
    assert sheared == pytest.approx(Bagplot().fit_and_score(points)[1], rel=1e-5)


def test_a_large_table_is_fitted_on_a_sample_and_scored_whole():
    points = np.vstack([normal(50_000), [[5, -5]]])
    _, scores = Bagplot().fit_and_score(points)
    assert scores[-1] > 3
    assert (scores > 3).mean() < 0.005
    assert (scores <= 1).mean() == pytest.approx(0.5, abs=0.03)
