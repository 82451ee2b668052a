"""Mean distance to the nearest ordinary rows."""

from collections.abc import Callable
from typing import ClassVar, Literal

import numpy as np

from outlier_checks.arrays import Floats, blocks
from outlier_checks.methods.base import State
from outlier_checks.methods.cutoffs import tail_cutoff
from outlier_checks.methods.neighbours import Neighbours
from outlier_checks.methods.sampling import Copies, seeded_sample
from outlier_checks.methods.scaling import SAMPLE_ROWS, ColumnScale, DistanceModel
from outlier_checks.methods.trimming import ordinary_rows
from outlier_checks.settings import Count

Q = dict(M=1500, k=8, soft=4, w0=12, wp=2, wmin=0.02, rounds=1)


class Knn(DistanceModel):
    """How far a row is from its nearest neighbours in a sample with the outliers trimmed away."""

    method: Literal["knn"] = "knn"
    neighbors: Count | None = None

    score_name: ClassVar[str] = "distance to its neighbours"

    def fewest_rows(self, columns: int) -> int:
        return max(10, 2 * (self.neighbors or 0) + 2)

    def fit(self, points: Floats) -> State:
        sample = seeded_sample(points, SAMPLE_ROWS)
        candidates = sample[: Q["M"]]
        scale = self.column_scale(sample)
        for _ in range(Q["rounds"]):
            reference = candidates[ordinary_rows(scale.apply(candidates))]
            scale = self.column_scale(sample, core=reference)
        state: State = {**scale._asdict(), "reference": reference}
        return state | {"cutoff": max(3.0, tail_cutoff(self.score(state, sample[:2000]), 8))}

    def score(self, state: State, points: Floats) -> Floats:
        reference = state["reference"]
        count = min(self.neighbors or min(Q["k"], max(len(reference) // 10, 2)), len(reference) - 1)
        place = self._placing(state)
        neighbours = Neighbours(place(reference[Copies.of(reference).at_most(count + 1)]))
        scores = np.empty(len(points))
        for rows in blocks(len(points)):
            distances, _ = neighbours.of(place(points[rows]), count + 1)
            # A reference row is not its own neighbour.
            scores[rows] = np.where(distances[:, :1] == 0, distances[:, 1:], distances[:, :-1]).mean(axis=1)
        return scores

    def default_cutoff(self, state: State) -> float:
        return state["cutoff"]

    def _placing(self, state: State) -> Callable[[Floats], Floats]:
        scale = ColumnScale.of(state)
        if self.scale == "none":
            return scale.apply

        def softened(points: Floats) -> Floats:
            return Q["soft"] * np.arcsinh(scale.apply(points) / Q["soft"])

        reference = softened(state["reference"])
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(reference.T)))
        ridge = max((reference.shape[1] / Q["w0"]) ** Q["wp"], Q["wmin"])
        axes = np.ascontiguousarray((axes * np.sqrt((1 + ridge) / (np.maximum(variances, 0) + ridge))).T)
        return lambda points: np.einsum("ij,kj->ik", np.ascontiguousarray(softened(points)), axes)
