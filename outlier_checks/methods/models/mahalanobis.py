"""Robust Mahalanobis distance: from the centre of most of the rows, in units of their covariance.

Those rows are found by the minimum covariance determinant, with FastMCD (Rousseeuw and Van Driessen, 1999).
"""

from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from outlier_checks.common.arrays import Floats, Ints, Mask, blocks
from outlier_checks.common.value_types import Alpha, Percent
from outlier_checks.methods.base import Model, State
from outlier_checks.methods.models.scaling import MedianScale
from outlier_checks.methods.statistics.sampling import SEED, seeded_sample

_SAMPLE_ROWS = 50_000
_TRIMMED = 0.01
_REWEIGHTINGS = 4
_FIRST_WEIGHT = 0.5
_TIED_VARIANCE = 0.5  # the least that a column with many ties is given, in squared spreads
_BLOCK = 512

_SCREENING_ROWS = 300
_SEARCH_ROWS = 1_500
_FINALISTS = 5
_MAX_STEPS = 30


class Mahalanobis(Model):
    """`alpha` is the share of normal rows to flag. A `threshold`, which is a distance, takes its place."""

    method: Literal["mahalanobis"] = "mahalanobis"
    alpha: Alpha = Percent(0.001)

    score_name: ClassVar[str] = "robust distance"

    def fit_settings(self) -> dict[str, Any]:
        return {name: value for name, value in super().fit_settings().items() if name != "alpha"}

    def fewest_rows(self, columns: int) -> int:
        return max(10, 2 * columns + 2)

    def fit(self, points: Floats) -> State:
        sample = seeded_sample(points, _SAMPLE_ROWS)
        scale = MedianScale.of(sample)
        rows = scale.apply(sample)
        bulk = rows[_inliers(rows, scale)]
        rank = _rank(bulk, scale)
        lacking = np.where(scale.is_tied, _TIED_VARIANCE - bulk.var(axis=0), 0).clip(0)
        centres, whitening = Ellipsoids.around(bulk[None], scale.least_width**2 + lacking)
        shrinkage = _shrinkage(max(1 - _TRIMMED, len(bulk) / len(rows)), rank)
        return {
            "centre": scale.centre + centres[0, 0] * scale.spread,
            "spread": scale.spread,
            "whitening": whitening[0] * np.sqrt(shrinkage),
            "rank": rank,
            "rows": len(bulk),
        }

    def score(self, state: State, points: Floats) -> Floats:
        scores = np.empty(len(points))
        # Always multiplying blocks of one shape makes a row's last digits the same in any batch.
        padded, whitening = np.zeros((_BLOCK, points.shape[1])), np.ascontiguousarray(state["whitening"])
        with np.errstate(over="ignore"):
            for block in blocks(len(points), _BLOCK):
                count = block.stop - block.start
                ((points[block] - state["centre"]) / state["spread"]).clip(-1e100, 1e100, out=padded[:count])
                white = padded @ whitening
                scores[block] = np.einsum("rc,rc->r", white, white)[:count]
        return np.sqrt(scores)

    def default_cutoff(self, state: State) -> float:
        return float(np.sqrt(_squared_limit(self.alpha, state["rank"], state["rows"])))


def _squared_limit(alpha: float, rank: int, rows: float) -> float:
    """What a new normal row exceeds with chance `alpha`: Hotelling's T², which tends to chi-square."""
    from scipy.special import betaincinv

    inside = betaincinv((rows - rank) / 2, rank / 2, float(alpha))
    return (rows**2 - 1) / rows * (1 - inside) / max(inside, 1e-200)


def _shrinkage(share: float, rank: int) -> float:
    """The variance of the central share of a normal distribution, over that of the whole."""
    from scipy.special import gammainc, gammaincinv

    return gammainc(rank / 2 + 1, gammaincinv(rank / 2, share)) / share


def _rank(rows: Floats, scale: MedianScale) -> int:
    """The number of directions in which the rows vary by more than rounding; at least 1."""
    offsets = (rows - rows.mean(axis=0)) / scale.least_width
    variances = np.linalg.eigvalsh(offsets.T @ offsets / len(rows))
    return max(1, int(np.count_nonzero(variances > max(1, variances[-1] * 1e-14))))


def _inliers(rows: Floats, scale: MedianScale) -> Mask:
    """The tightest half, then every row that is plausible beside those kept so far."""
    count, width = rows.shape
    # Blur each column by its rounding, or the tightest half of whole numbers is those that happen to tie.
    gaps = np.diff(np.sort(rows, axis=0), axis=0)
    rounding = gaps.min(axis=0, where=gaps > 0, initial=1) ** 2 / 12
    ridge = scale.least_width**2 + np.select(
        [scale.is_constant, scale.is_tied], [0, _TIED_VARIANCE], rounding
    )
    kept = np.zeros(count, bool)
    kept[nearest_half(tightest_half(rows, ridge).squared_distances(rows)[0], width)] = True
    # The half was picked for being tight, so it is worth fewer rows than it holds.
    share, worth = kept.mean(), _FIRST_WEIGHT
    for _ in range(_REWEIGHTINGS):
        bulk = rows[kept]
        rank = _rank(bulk, scale)
        distances = Ellipsoids.around(bulk[None], ridge).squared_distances(rows)[0] * _shrinkage(share, rank)
        kept |= distances <= _squared_limit(_TRIMMED, rank, rank + worth * (len(bulk) - rank))
        share, worth = 1 - _TRIMMED, 1.0
    return kept


class Ellipsoids(NamedTuple):
    """The mean and covariance of each of several sets of rows."""

    centres: Floats
    whitening: Floats  # `(row - centre) @ whitening` has the identity as its covariance

    @classmethod
    def around(cls, subsets: Floats, ridge: Floats) -> "Ellipsoids":
        """`subsets` is sets × rows × columns. `ridge` is added to each column's variance."""
        centres = subsets.mean(axis=1, keepdims=True)
        offsets = subsets - centres
        covariances = offsets.swapaxes(1, 2) @ offsets / (subsets.shape[1] - 1)
        diagonal = np.arange(len(ridge))
        covariances[:, diagonal, diagonal] *= 1 + 1e-13  # keeps singular ones positive whatever their size
        covariances[:, diagonal, diagonal] += ridge
        return cls(centres, np.linalg.inv(np.linalg.cholesky(covariances)).swapaxes(1, 2))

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
    # In a wide table, a half that takes in a tight, distant cluster can have the least volume. Such a half
    # is centred further from the medians than most rows are.
    radius = float(np.median(np.linalg.norm(more, axis=1)))
    screened = _concentrate(few, _first_distances(few, ridge), ridge, steps=2).smallest(_FINALISTS, radius)
    return _concentrate(more, screened.squared_distances(more), ridge, _MAX_STEPS).smallest(1, radius)


def _first_distances(rows: Floats, ridge: Floats) -> Floats:
    """Distances from many small random subsets, and from the medians.

    In a wide table hardly any random subset is free of outliers, so few are tried, and the medians matter.
    """
    count, width = rows.shape
    starts = int(np.clip(20_000 // width**2, 5, min(200, 20 * width**2)))
    subsets = np.random.default_rng(SEED).random((starts, count)).argpartition(width, axis=1)[:, : width + 1]
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    bounded = np.array([np.tanh(rows), rows / lengths.clip(1e-9)])
    shapes = Ellipsoids.around(bounded, ridge)._replace(centres=np.zeros((2, 1, width)))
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
