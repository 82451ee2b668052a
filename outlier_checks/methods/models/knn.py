"""Mean distance to the nearest ordinary rows."""

from collections.abc import Callable
from typing import ClassVar, Literal

import numpy as np

from outlier_checks.common.arrays import Floats, blocks
from outlier_checks.methods.base import State
from outlier_checks.methods.models.neighbours import NeighbourCount, Neighbours
from outlier_checks.methods.models.scaling import SAMPLE_ROWS, ColumnScale, DistanceModel
from outlier_checks.methods.models.trimming import ordinary_rows
from outlier_checks.methods.statistics.sampling import Copies, seeded_sample

_NEIGHBORS = 10
_CANDIDATE_ROWS, _CUTOFF_ROWS = 2_000, 4_000
_FEWEST_SCALING_ROWS = 30  # fewer trimmed rows give too unsteady a spread
# Scaled values grow ever more slowly beyond about 3, so that one long tail does not drown other columns.
_SOFTENING, _KEPT = 3.0, 0.2
_RIDGE_WIDTH, _LEAST_RIDGE = 12, 0.02
_FLAT = 1e-9  # a scaled column with no more range than this is related to no other
_WIDE = 64  # wider tables keep fewer rows, and the ridge leaves next to nothing to whiten in them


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
        if len(reference) >= _FEWEST_SCALING_ROWS:
            scale = self.column_scale(sample, core=reference)
        state: State = {**scale._asdict(), "reference": reference}
        return self.with_cutoff(state, sample[:_CUTOFF_ROWS], reach=2.5)

    def score(self, state: State, points: Floats) -> Floats:
        reference = state["reference"]
        count = self.neighbors or min(_NEIGHBORS, max(len(reference) // 10, 2))
        place = self._placing(state)
        neighbours = Neighbours(place(reference[Copies.of(reference).at_most(count + 1)]))
        scores = np.empty(len(points))
        for rows in blocks(len(points)):
            distances, _ = neighbours.of(place(points[rows]), count + 1)
            # A reference row is not its own neighbour.
            scores[rows] = np.where(distances[:, :1] == 0, distances[:, 1:], distances[:, :-1]).mean(axis=1)
        return scores

    def _placing(self, state: State) -> Callable[[Floats], Floats]:
        """What takes rows to the space in which distances are measured."""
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
    """Axes that stretch the directions in which related columns rarely part from each other."""
    centred = points - points.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=0)
    centred /= np.where(np.ptp(points, axis=0) > _FLAT, lengths, np.inf)
    correlations = centred.T @ centred
    np.fill_diagonal(correlations, 1)
    variances, axes = np.linalg.eigh(correlations)
    # The thin directions of a wide table are mostly noise, so the ridge grows with the width.
    ridge = max((points.shape[1] / _RIDGE_WIDTH) ** 2, _LEAST_RIDGE)
    return np.ascontiguousarray((axes * np.sqrt((1 + ridge) / (variances + ridge))).T)
