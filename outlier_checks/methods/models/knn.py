"""Scores a row by its mean distance to the nearest reference rows, from which likely outliers are removed."""

from collections.abc import Callable
from typing import ClassVar, Literal

import numpy as np

from outlier_checks.common.arrays import Floats, Mask, blocks
from outlier_checks.methods.base import State
from outlier_checks.methods.models.cutoffs import gap_cutoff
from outlier_checks.methods.models.neighbours import NeighbourCount, Neighbours
from outlier_checks.methods.models.scaling import SAMPLE_ROWS, ColumnScale, DistanceModel
from outlier_checks.methods.statistics.sampling import Copies, seeded_sample

_NEIGHBORS = 10
_CANDIDATE_ROWS, _CUTOFF_ROWS = 2_000, 4_000
_MIN_SCALING_ROWS = 30  # fewer trimmed rows give too unsteady a spread
# Scaled values grow ever more slowly beyond about 3, so that one long tail does not outweigh the others.
_SOFTENING, _KEPT = 3.0, 0.2
_RIDGE_WIDTH, _LEAST_RIDGE = 12, 0.02
_FLAT = 1e-9  # a scaled column with no more range than this is related to no other
_WIDE = 64  # wider tables keep fewer rows, and the ridge leaves next to nothing to whiten in them

_REMOTE_SHARE = 0.12
_RARE_SHARE, _RARE_FULL_WIDTH = 0.1, 32  # few columns say little about rarity, so fewer rows go
_BINS, _BIN_FLOOR = 10, 0.3
_SMALL_CLUSTER_SHARE, _SMALL_CLUSTER_DEVIATIONS = 0.1, 2.7  # in median absolute deviations
_SMALL_CLUSTER_SIZES = (
    (0.01, 0.04),
    (0.04, 0.12),
)  # shares of the sample between which an island's size lies
_MIN_SMALL_CLUSTER_ROWS = 6
_ISOLATED_SHARE = 0.15


class Knn(DistanceModel):
    """How far a row is from its nearest neighbours in a sample with the outliers trimmed away."""

    method: Literal["knn"] = "knn"
    neighbors: NeighbourCount | None = None  # by default 10, and fewer in a small table

    score_name: ClassVar[str] = "distance"

    def fewest_rows(self, columns: int) -> int:
        return max(10, (self.neighbors or 0) + 1)

    def fit(self, points: Floats) -> State:
        sample = seeded_sample(points, SAMPLE_ROWS)
        reference = sample[: _CANDIDATE_ROWS if points.shape[1] <= _WIDE else _CANDIDATE_ROWS // 2]
        scale = self.column_scale(sample)
        ordinary = reference[ordinary_rows(scale.apply(reference))]
        if len(ordinary) > (self.neighbors or 0):
            reference = ordinary
        if len(reference) >= _MIN_SCALING_ROWS:
            scale = self.column_scale(sample, core=reference)
        state: State = {**scale._asdict(), "reference": reference}
        return self.with_cutoff(state, sample[:_CUTOFF_ROWS], gap_cutoff)

    def score(self, state: State, points: Floats) -> Floats:
        reference = state["reference"]
        count = self.neighbors or min(_NEIGHBORS, max(len(reference) // 10, 2))
        project = self._projection(state)
        neighbours = Neighbours(project(reference[Copies.of(reference).at_most(count + 1)]))
        scores = np.empty(len(points))
        for rows in blocks(len(points)):
            distances, _ = neighbours.of(project(points[rows]), count + 1)
            # A reference row is not its own neighbour.
            scores[rows] = np.where(distances[:, :1] == 0, distances[:, 1:], distances[:, :-1]).mean(axis=1)
        return scores

    def _projection(self, state: State) -> Callable[[Floats], Floats]:
        """A function that scales and decorrelates rows, ready for measuring distances."""
        scale = ColumnScale.of(state)
        if self.scale == "none":
            return scale.apply

        def softened(points: Floats) -> Floats:
            scaled = np.ascontiguousarray(scale.apply(points))
            return _KEPT * scaled + (1 - _KEPT) * _SOFTENING * np.arcsinh(scaled / _SOFTENING)

        if len(scale.centre) > _WIDE:
            return softened
        axes = _whitening(softened(state["reference"]))
        # Unlike a matrix product, einsum gives a row the same last digits in every batch.
        return lambda points: np.einsum("ij,kj->ik", softened(points), axes)


def _whitening(points: Floats) -> Floats:
    """Axes that decorrelate the columns, so that a row which breaks a correlation lies far out."""
    centred = points - points.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=0)
    centred /= np.where(np.ptp(points, axis=0) > _FLAT, lengths, np.inf)
    correlations = centred.T @ centred
    np.fill_diagonal(correlations, 1)
    variances, axes = np.linalg.eigh(correlations)
    # The thin directions of a wide table are mostly noise, so the ridge grows with the width.
    ridge = max((points.shape[1] / _RIDGE_WIDTH) ** 2, _LEAST_RIDGE)
    return np.ascontiguousarray((axes * np.sqrt((1 + ridge) / (variances + ridge))).T)


def ordinary_rows(points: Floats) -> Mask:
    """Which scaled points to keep as the reference: about two thirds. It compares all pairs.

    Outliers left in the reference would be each other's near neighbours, while a sound row that is dropped
    leaves others like it. So a row is dropped if any of four filters rejects it.
    """
    rows, columns = points.shape
    lengths = np.square(points).sum(axis=1)
    squares = points @ (-2 * points.T)
    squares += lengths
    squares += lengths[:, None]
    np.maximum(squares, 0, out=squares)
    ranked = np.sort(squares, axis=1)

    keep = ~_highest(ranked[:, rows // 2], _REMOTE_SHARE)
    keep &= ~_highest(_rarity(points), _RARE_SHARE * min(columns / _RARE_FULL_WIDTH, 1))
    keep &= ~_in_small_clusters(ranked)
    # What is left of a group that was mostly dropped now has no close neighbours.
    nearby = max(2, rows // 200)
    isolation = np.partition(squares.compress(keep, axis=1), nearby, axis=1)[:, nearby]
    return keep & ~_highest(isolation, _ISOLATED_SHARE)


def _highest(values: Floats, share: float) -> Mask:
    return values > np.quantile(values, 1 - share)


def _rarity(points: Floats) -> Floats:
    """How thinly filled a row's bins are in the histograms of the columns."""
    rows, columns = points.shape
    low, high = np.quantile(points, [0.002, 0.998], axis=0, method="nearest")
    places = (points - low) / np.where(high > low, high - low, 1)
    bins = np.clip(places * _BINS, 0, _BINS - 1).astype(np.intp) + np.arange(columns) * _BINS
    return -np.log(np.bincount(bins.ravel())[bins] / rows + _BIN_FLOOR).sum(axis=1)


def _in_small_clusters(ranked_squares: Floats) -> Mask:
    """Rows of a small tight group: the distance to their neighbours jumps once the group runs out."""
    rows = len(ranked_squares)

    def radius(share: float) -> Floats:
        return np.sqrt(ranked_squares[:, int(share * rows)])

    slack = 0.2 * np.median(radius(0.1)) + 1e-9
    found = np.zeros(rows, dtype=bool)
    for inner, outer in _SMALL_CLUSTER_SIZES:
        if inner * rows >= _MIN_SMALL_CLUSTER_ROWS:
            jump = np.log((radius(outer) + slack) / (radius(inner) + slack))
            jump -= np.median(jump)
            found |= _highest(jump, _SMALL_CLUSTER_SHARE) & (
                jump > _SMALL_CLUSTER_DEVIATIONS * np.median(np.abs(jump))
            )
    return found
