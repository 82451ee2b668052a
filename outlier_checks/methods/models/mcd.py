"""The minimum covariance determinant by FastMCD (Rousseeuw and Van Driessen, 1999), all starts at once."""

from typing import NamedTuple

import numpy as np

from outlier_checks.common.arrays import Floats, Ints
from outlier_checks.methods.statistics.sampling import SEED

_SCREENING_ROWS = 300
_SEARCH_ROWS = 1_500
_FINALISTS = 5
_MOST_STEPS = 30


class Ellipsoids(NamedTuple):
    """The mean and covariance of each of several sets of rows."""

    centres: Floats
    whitening: Floats  # `(row - centre) @ whitening` has the identity as its covariance

    @classmethod
    def around(cls, subsets: Floats, ridge: Floats) -> "Ellipsoids":
        """`subsets` is sets × rows × columns. `ridge` is added to each column's variance."""
        centres = subsets.mean(axis=1, keepdims=True)
        offsets = subsets - centres
        covariances = offsets.mT @ offsets / (subsets.shape[1] - 1)
        diagonal = np.arange(len(ridge))
        covariances[:, diagonal, diagonal] *= 1 + 1e-13  # keeps singular ones positive whatever their size
        covariances[:, diagonal, diagonal] += ridge
        return cls(centres, np.linalg.inv(np.linalg.cholesky(covariances)).mT)

    def squared_distances(self, rows: Floats) -> Floats:
        white = (rows - self.centres) @ self.whitening
        return np.einsum("src,src->sr", white, white)

    def log_volumes(self) -> Floats:
        return -np.log(np.diagonal(self.whitening, axis1=1, axis2=2)).sum(axis=1)

    def smallest(self, count: int, radius: float) -> "Ellipsoids":
        """Those centred within `radius` of the origin come first."""
        best = np.lexsort([self.log_volumes(), np.linalg.norm(self.centres[:, 0], axis=1) > radius])[:count]
        return Ellipsoids(self.centres[best], self.whitening[best])


def nearest_half(squared_distances: Floats, columns: int) -> Ints:
    """The positions of just over half the rows: the share that withstands the most outliers."""
    half = (squared_distances.shape[-1] + columns + 1) // 2
    return np.argpartition(squared_distances, half - 1, axis=-1)[..., :half]


def tightest_half(rows: Floats, ridge: Floats) -> Ellipsoids:
    """The ellipsoid of the half with the least volume. Rows come shuffled, and centred on their medians."""
    width = rows.shape[1]
    few, more = rows[: max(_SCREENING_ROWS, 5 * width)], rows[: max(_SEARCH_ROWS, 10 * width)]
    # In a wide table, a half that takes in a tight, distant cluster can have the least volume. Its centre
    # gives it away: further from the medians than most rows are.
    radius = float(np.median(np.linalg.norm(more, axis=1)))
    screened = _concentrate(few, _first_distances(few, ridge), ridge, steps=2).smallest(_FINALISTS, radius)
    return _concentrate(more, screened.squared_distances(more), ridge, _MOST_STEPS).smallest(1, radius)


def _first_distances(rows: Floats, ridge: Floats) -> Floats:
    """Distances from many small random subsets, and from the medians.

    In a wide table hardly any random subset is free of outliers, so few are tried, and the medians matter.
    """
    count, width = rows.shape
    starts = int(np.clip(20_000 // width**2, 5, min(200, 20 * width**2)))
    subsets = np.random.default_rng(SEED).random((starts, count)).argpartition(width, axis=1)[:, : width + 1]
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    tamed = np.array([np.tanh(rows), rows / lengths.clip(1e-9)])
    shapes = Ellipsoids.around(tamed, ridge)._replace(centres=np.zeros((2, 1, width)))
    randomly = Ellipsoids.around(rows[subsets], ridge)
    return np.concatenate([lengths.T, shapes.squared_distances(rows), randomly.squared_distances(rows)])


def _concentrate(rows: Floats, distances: Floats, ridge: Floats, steps: int) -> Ellipsoids:
    """Refit each ellipsoid to the half nearest to it, which never adds to its volume."""
    volumes = np.full(len(distances), np.inf)
    for step in range(1, steps + 1):
        ellipsoids = Ellipsoids.around(rows.take(nearest_half(distances, rows.shape[1]), axis=0), ridge)
        before, volumes = volumes, ellipsoids.log_volumes()
        if step == steps or (before - volumes).max() < 1e-6:
            break
        distances = ellipsoids.squared_distances(rows)
    return ellipsoids
