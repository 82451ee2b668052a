"""The local outlier factor of Breunig, Kriegel, Ng and Sander (2000)."""

from typing import Literal

import numpy as np

from outlier_checks.common.arrays import Floats, Ints, blocks
from outlier_checks.common.value_types import Percent
from outlier_checks.methods.base import State
from outlier_checks.methods.models.cutoffs import tail_cutoff, varying_columns
from outlier_checks.methods.models.neighbours import NeighbourCount, Neighbours, cache_friendly_order
from outlier_checks.methods.models.scaling import SAMPLE_ROWS, ColumnScale, DistanceModel
from outlier_checks.methods.statistics.sampling import Copies, row_hashes, seeded_sample

_NEIGHBORS = 20
_REFERENCE_CELLS, _MIN_REFERENCE_ROWS, _MAX_REFERENCE_ROWS = 25_000, 1_000, 5_000


class _Densities:
    """How densely the reference rows lie around each of them."""

    def __init__(self, reference: Floats, scale: ColumnScale, neighbors: int, unit: float) -> None:
        self._scale = scale
        copies = Copies.of(reference)
        is_repeated = copies.counts > neighbors  # a row that is its own neighbourhood is no local outlier
        self._repeated = row_hashes(reference[copies.firsts[is_repeated]])

        # Copies that fill a neighbourhood would make it infinitely dense, so only some of them count.
        order = cache_friendly_order(reference.take(copies.firsts, axis=0))
        counted = np.minimum(copies.counts[order], max(neighbors // 2, 2))
        points = scale.apply(reference.take(np.repeat(copies.firsts[order], counted), axis=0))
        if len(points) < len(reference):
            neighbors = max(min(neighbors, (len(points) - 1) // 2), 1)
        self._count = min(neighbors, len(points) - 1)
        self._neighbours = Neighbours(points)

        distances, positions = self._neighbours.of_reference(self._count)
        self._radius = np.where(distances[:, -1] > 0, distances[:, -1], unit)  # 0 only where few rows differ
        self._density = self._density_at(distances, positions)

        factors = np.empty(len(order))
        factors[order] = self._factors(self._density, positions)[np.cumsum(counted) - counted]
        factors[is_repeated] = np.minimum(factors[is_repeated], 1)
        self.own_factors = np.empty(len(reference))
        self.own_factors[copies.order] = np.repeat(factors, copies.counts)

    def factors_of(self, points: Floats) -> Floats:
        factors = np.empty(len(points))
        for rows in blocks(len(points)):
            distances, positions = self._neighbours.of(self._scale.apply(points[rows]), self._count)
            factors[rows] = self._factors(self._density_at(distances, positions), positions)
        if len(self._repeated):
            np.minimum(factors, 1, out=factors, where=np.isin(row_hashes(points), self._repeated))
        return factors

    def _density_at(self, distances: Floats, positions: Ints) -> Floats:
        reach = self._radius.take(positions)
        return 1 / np.maximum(reach, distances, out=reach).mean(axis=1)

    def _factors(self, density: Floats, positions: Ints) -> Floats:
        return self._density.take(positions).mean(axis=1) / density


class Lof(DistanceModel):
    """How much denser a row's neighbours lie than the row itself: about 1 inside a cluster."""

    method: Literal["lof"] = "lof"
    neighbors: NeighbourCount | None = None  # by default 20, or a third of the rows where that is fewer

    @property
    def needs_fitted_scores(self) -> bool:
        """Factors spread wider against a sample than against all rows, so `fit` finds its own percentile."""
        return False

    def fewest_rows(self, columns: int) -> int:
        return 10 if self.neighbors is None else self.neighbors + 1

    def fit(self, points: Floats) -> State:
        return self._fit(points)[0]

    def fit_and_score(self, points: Floats) -> tuple[State, Floats]:
        state, reference_scores = self._fit(points)
        if len(points) > len(state["reference"]):
            return state, self._densities(state, points).own_factors
        scores = np.empty(len(points))  # the reference holds the same rows in another order
        scores[Copies.of(points).order] = reference_scores[Copies.of(state["reference"]).order]
        return state, scores

    def score(self, state: State, points: Floats) -> Floats:
        return self._densities(state, state["reference"]).factors_of(points)

    def _fit(self, points: Floats) -> tuple[State, Floats]:
        rows = int(np.clip(_REFERENCE_CELLS // points.shape[1], _MIN_REFERENCE_ROWS, _MAX_REFERENCE_ROWS))
        sample = seeded_sample(points, SAMPLE_ROWS)
        state: State = {
            **self.column_scale(sample)._asdict(),
            "unit": self.unit(sample),
            "reference": sample[:rows],
        }
        scores = self._densities(state, state["reference"]).own_factors
        columns = varying_columns(sample)
        state["cutoff"] = tail_cutoff(scores, columns, reach=4, least=1 + 3.5 / columns**0.6)
        if isinstance(self.threshold, Percent):
            state["percentile_cutoff"] = float(np.quantile(scores, float(self.threshold)))
        return state, scores

    def _densities(self, state: State, reference: Floats) -> _Densities:
        neighbors = self.neighbors or min(_NEIGHBORS, max(len(reference) // 3, 1))
        return _Densities(reference, ColumnScale.of(state), neighbors, state["unit"])
