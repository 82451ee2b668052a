import numpy as np
import pytest
from scipy.spatial.distance import cdist

from outlier_checks.methods.models.neighbours import Neighbours

SHAPES = {
    "continuous": lambda points: points,
    "tied": lambda points: (points > 1).astype(float),
    "half far away": lambda points: points + 1e9 * (points[:, :1] > 0),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("columns", [2, 12, 40])
def test_neighbours_are_those_of_a_full_comparison(columns, shape):
    points = SHAPES[shape](np.random.default_rng(0).normal(size=(500, columns)))
    reference, asked = points[:400], points[400:]
    everything = cdist(asked, reference)
    distances, positions = Neighbours(reference).of(asked, 7)
    np.testing.assert_allclose(distances, np.sort(everything)[:, :7], rtol=1e-12)
    np.testing.assert_allclose(distances, np.take_along_axis(everything, positions, 1), rtol=1e-12)


@pytest.mark.parametrize("columns", [2, 12])
def test_a_reference_row_is_not_its_own_neighbour(columns):
    reference = np.random.default_rng(0).normal(size=(300, columns))
    _, positions = Neighbours(reference).of_reference(4)
    assert (positions == np.argsort(cdist(reference, reference))[:, 1:5]).all()
