"""Scores a row by its distance to the nearest k-means centre. Centres with few rows are ignored."""

from functools import partial
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from outlier_checks.common.arrays import Floats, Ints, blocks
from outlier_checks.common.value_types import Count
from outlier_checks.methods.base import State
from outlier_checks.methods.models.cutoffs import tail_cutoff
from outlier_checks.methods.models.neighbours import squared_distances
from outlier_checks.methods.models.scaling import SAMPLE_ROWS, ColumnScale, DistanceModel
from outlier_checks.methods.statistics.sampling import SEED, seeded_sample

_CLUSTERS, _ROWS_PER_CLUSTER = 8, 25
_STARTS, _TRIAL_ROWS = 6, 1_000
_MAX_STEPS, _SETTLED = 50, 1e-3
_MAX_FITS = 3
_BLOCK_PAIRS = 1 << 16


class KMeans(DistanceModel):
    """A centre that holds few rows does not count, so outliers cannot hide in a cluster of their own."""

    method: Literal["kmeans"] = "kmeans"
    clusters: Annotated[Count, Field(le=1_000)] | None = None  # by default 8, and fewer in a small table

    score_name: ClassVar[str] = "distance"

    def fewest_rows(self, columns: int) -> int:
        return max(10 if self.clusters is None else 5, 2 * (self.clusters or 0))

    def fit(self, points: Floats) -> State:
        clusters = self.clusters or min(_CLUSTERS, max(len(points) // _ROWS_PER_CLUSTER, 1))
        sample = seeded_sample(points, max(SAMPLE_ROWS, _ROWS_PER_CLUSTER * clusters))
        scale = self.column_scale(sample)
        scaled = scale.apply(sample)
        state: State = {**scale._asdict(), "centres": _large_centres(scaled, clusters)}
        state = self.with_cutoff(state, sample, partial(tail_cutoff, reach=3.5))
        # A centre leans towards the rows that it was fitted on, so new rows lie a little further out.
        return state | {"cutoff": state["cutoff"] * (1 + 2 * clusters / len(sample))}

    def score(self, state: State, points: Floats) -> Floats:
        scale, centres = ColumnScale.of(state), state["centres"]
        squares = np.empty(len(points))
        for rows in blocks(len(points), max(_BLOCK_PAIRS // len(centres), 256)):
            squares[rows] = squared_distances(centres, scale.apply(points[rows])).min(axis=0)
        return np.sqrt(squares)


def _large_centres(points: Floats, clusters: int) -> Floats:
    """Cluster again without the rows of centres that hold too few, so that those centres are not wasted."""
    fewest_rows = max(2, len(points) * min(0.05, 1 / (3 * clusters)))
    for _ in range(_MAX_FITS):
        centres, labels = _cluster(points, clusters)
        sizes = np.bincount(labels, minlength=len(centres))
        is_large = sizes >= min(fewest_rows, sizes.max())
        if is_large[labels].all():
            break
        points = points[is_large[labels]]
    return centres[is_large]


def _cluster(points: Floats, clusters: int) -> tuple[Floats, Ints]:
    """The best of several starts on the first rows, which are a random sample, refined on all."""
    random = np.random.default_rng(SEED)
    trial = points[: max(_TRIAL_ROWS, 10 * clusters)]
    starts = [_lloyd(trial, _spread_out(trial, clusters, random)) for _ in range(_STARTS)]
    return _lloyd(points, min(starts, key=lambda start: start[2])[0])[:2]


def _spread_out(points: Floats, clusters: int, random: np.random.Generator) -> Floats:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007). Stops early when no distinct row is left."""
    chosen = [random.integers(len(points))]
    squares = squared_distances(points[chosen], points)[0]
    while len(chosen) < clusters and squares.any():
        running = np.cumsum(squares)
        candidates = np.searchsorted(running, random.random(3) * running[-1])
        outcomes = np.minimum(squared_distances(points[candidates], points), squares)
        best = outcomes.sum(axis=1).argmin()
        chosen.append(candidates[best])
        squares = outcomes[best]
    return points[chosen]


def _lloyd(points: Floats, centres: Floats) -> tuple[Floats, Ints, float]:
    """Centres, each row's cluster, and the sum of squared distances."""
    columns = np.ascontiguousarray(points.T)
    centres, last_cost = centres.copy(), np.inf
    for _ in range(_MAX_STEPS):
        labels = (points @ (-2 * centres.T) + np.square(centres).sum(axis=1)).argmin(axis=1)
        sizes = np.bincount(labels, minlength=len(centres))
        sums = np.column_stack([np.bincount(labels, column, len(centres)) for column in columns])
        np.divide(sums, sizes[:, None], out=centres, where=sizes[:, None] > 0)
        cost = float(np.square(points - centres.take(labels, axis=0)).sum())
        if last_cost - cost <= _SETTLED * cost:
            break
        last_cost = cost
    return centres, labels, cost
