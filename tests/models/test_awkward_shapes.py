"""The bagplot and the robust distance on ties, flat data and extreme magnitudes."""

import numpy as np
import pytest

from outlier_checks.methods.models.bagplot import Bagplot
from outlier_checks.methods.models.mahalanobis import Mahalanobis

pytestmark = [
    pytest.mark.parametrize("model", [Bagplot(), Mahalanobis()], ids=lambda model: model.method),
    pytest.mark.filterwarnings("error"),
]

X, Y, Z = np.random.default_rng(0).normal(size=(3, 400))
SHAPES = {
    "line": (X, 2 * X + 1),
    "line far from zero": (X + 1e9, 0.1 * X + 1e9),
    "line in single precision": (X.astype("f4"), (3.3 * X).astype("f4")),
    "constant column": (X, np.full(400, 5.0)),
    "whole numbers": (X.round(), Y.round()),
    "whole numbers that mostly agree": (X.round(), (X + 0.3 * Y).round()),
    "flag": (X, Z > 1.5),
    "mostly zero": (X, (Z > 1) * (100 + 20 * Y)),
    "often zero": (X, (Z > -0.2) * np.abs(Y)),
    "huge offset, tiny scale": (X * 100 + 1e15, Y * 1e-200),
}


def flags(model, fitted, points):
    state = model.fit(fitted)
    scores = model.score(state, points)
    assert all(np.isfinite(value).all() for value in [scores, *state.values()])
    return scores > model.cutoff(state)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_bulk_passes_and_a_far_row_does_not(model, shape):
    points = np.column_stack(SHAPES[shape]).astype(float)
    far = points.max(axis=0) + [0, 10] * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    points = np.vstack([points, far])
    flagged = flags(model, points, points)
    assert flagged[-1]
    assert flagged.mean() < 0.03


@pytest.mark.parametrize("value", [0, -0.087, 1e-30, 1.7e18])
def test_a_constant_table_flags_only_what_differs(model, value):
    points = np.full((40, 2), float(value))
    new = np.array([[value, value], [value, 2 * value or 1]], float)
    assert flags(model, points, new).tolist() == [False, True]


def test_a_lone_departure_from_a_constant_is_flagged(model):
    points = np.vstack([np.full((30, 2), 4.0), [[4, 5]]])
    assert np.flatnonzero(flags(model, points, points)).tolist() == [30]


def test_the_largest_floats_hide_nothing(model):
    points = np.column_stack([X, Y])
    points[:3] = [[1.7e308, 0], [-1.7e308, 1.7e308], [6, 6]]
    flagged = flags(model, points, points)
    assert flagged[:3].all()
    assert flagged.sum() < 8


def test_units_do_not_matter(model):
    points = np.column_stack([X, X + Y])
    scores = model.fit_and_score(points * [1e-9, 1e12] + [0, 1e15])[1]
    assert scores == pytest.approx(model.fit_and_score(points)[1], rel=0.02, abs=0.02)


def test_neither_row_order_nor_batch_changes_a_score(model):
    points = np.column_stack([X, Y.round(1)])
    state, scores = model.fit_and_score(points)
    assert (model.fit_and_score(points[::-1])[1][::-1] == scores).all()
    assert [model.score(state, point[None])[0] for point in points[:40]] == scores[:40].tolist()


def test_small_tied_tables_always_fit(model):
    random = np.random.default_rng(1)
    for _ in range(150):
        points = random.poisson(random.choice([0.1, 0.5, 3], 2), size=(random.integers(10, 30), 2))
        points = points * random.choice([1, 0.1, 1e-7], 2) + random.choice([0, 0.3, 1e6], 2)
        assert flags(model, points, points).mean() < 0.5
