"""The isolation forest of Liu, Ting and Zhou (2008), stored as two flat arrays.

The trees follow each other, each in pre-order. `columns` holds the column that a node cuts, or -1 for
a leaf, and `values` holds where it cuts, or the length of the path that ends in the leaf.

Where the `sample` that the trees grow from is smaller than they are, the state holds it in their place, and
they are grown again for scoring. So a change to `_grow` changes the scores under stored baselines.
"""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import field_validator

from outlier_checks.common.arrays import Floats, Ints, blocks
from outlier_checks.methods.base import Model, State
from outlier_checks.methods.models.cutoffs import tail_cutoff, varying_columns
from outlier_checks.methods.models.scaling import SAMPLE_ROWS, ColumnScale, robust_scale
from outlier_checks.methods.statistics.sampling import SEED, seeded_sample

_TREES = 100
_TREE_ROWS = 256  # so that a byte can number the leaves of a tree
_SAMPLE_DECIMALS = 3  # of a standard deviation
_LEAF = -1
_BLOCK_ROWS = 1 << 16

_Singles = NDArray[np.float32]


class IsolationForest(Model):
    """How few random cuts set a row apart: about 0.5 for an ordinary row, near 1 for a far one."""

    method: Literal["isolation_forest"] = "isolation_forest"

    @field_validator("threshold")
    @classmethod
    def _reachable(cls, threshold: float | None) -> float | None:
        if threshold is not None and threshold >= 1:
            raise ValueError("scores stay below 1, so it could never fire. Give a score such as 0.7, or 99%.")
        return threshold

    def fewest_rows(self, columns: int) -> int:
        return 10

    def fit(self, points: Floats) -> State:
        sample = seeded_sample(points, SAMPLE_ROWS)
        scale = robust_scale(sample)
        scaled = scale.apply(sample)
        rounded = scaled.round(_SAMPLE_DECIMALS)
        columns, values = _grow(rounded)
        low = np.quantile(scaled, 0.025, axis=0, method="higher")
        high = np.quantile(scaled, 0.975, axis=0, method="lower")
        state: State = {
            **scale._asdict(),
            "usual_path": float(_usual_path(np.array(min(len(sample), _TREE_ROWS)))),
            "middle": (low + high) / 2,
            "width": np.maximum(high - low, max(4, 60 / len(sample))),  # few rows understate a spread
        }
        # Scores crowd towards 1, so the cut-off is found on the inverse of the path, which has no end.
        trees = {"columns": columns, "values": values}
        shortness, varying = 1 / _relative_paths(state | trees, sample), varying_columns(sample)
        least = -1 / np.log2(0.55 + 0.25 / varying**0.5)
        state["cutoff"] = 2 ** (-1 / tail_cutoff(shortness, varying, reach=3, least=least))
        return state | ({"sample": rounded.ravel()} if rounded.size < 2 * len(values) else trees)

    def score(self, state: State, points: Floats) -> Floats:
        return np.exp2(-_relative_paths(state, points))

    def default_cutoff(self, state: State) -> float:
        return state["cutoff"]


def _relative_paths(state: State, points: Floats) -> Floats:
    """Each row's mean path as a multiple of the usual one."""
    scale = ColumnScale.of(state)
    if "sample" in state:
        columns, values = _grow(state["sample"].reshape(-1, len(scale.centre)))
    else:
        columns, values = state["columns"], state["values"]
    paths = np.empty(len(points))
    for rows in blocks(len(points), _BLOCK_ROWS):
        scaled = scale.apply(points[rows]).T.copy()
        paths[rows] = _mean_paths(columns, values, scaled.astype(np.float32))
        # A tree cannot tell a row at the edge of its sample from one far beyond it.
        widths = (np.abs(scaled - state["middle"][:, None]) / state["width"][:, None]).max(axis=0)
        paths[rows] /= np.maximum(widths - 0.5, 1)
    return paths / state["usual_path"]


def _usual_path(rows: Ints) -> Floats:
    """The mean depth of a leaf in a full random tree over this many rows: c(n) in the paper."""
    many = np.maximum(rows, 2)
    return np.where(rows > 2, 2 * (np.log(many - 1) + np.euler_gamma) - 2 * (many - 1) / many, rows - 1)


def _grow(scaled: Floats) -> tuple[Ints, Floats]:
    """Grow all trees at once, a level at a time."""
    sample = scaled.astype(np.float32)
    random = np.random.RandomState(SEED)  # the generator whose numbers NumPy keeps the same in every version
    size = min(len(sample), _TREE_ROWS)
    height = (size - 1).bit_length()
    rows = np.concatenate([random.choice(len(sample), size, replace=False) for _ in range(_TREES)])
    # A node is known by the first of the bottom-level places under it; rows stay sorted by node.
    places = np.repeat(np.arange(_TREES) << height, size)
    levels = []
    for depth in range(height + 1):
        if not len(rows):
            break
        starts = np.flatnonzero(np.diff(places, prepend=-1))
        sizes = np.diff(starts, append=len(rows))
        points = sample[rows]
        lows, highs = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
        columns = ((highs > lows) * (1 + random.random_sample(lows.shape))).argmax(axis=1)
        low, high = (ends[np.arange(len(starts)), columns] for ends in (lows, highs))
        cuts = np.minimum(random.uniform(low, high).astype(np.float32), np.nextafter(high, low))
        is_cut = (high > low) & (depth < height)
        values = np.where(is_cut, cuts, (depth + _usual_path(sizes)).round(4))
        levels.append((places[starts], np.where(is_cut, columns, _LEAF), values))

        goes_right = sample[rows, np.repeat(columns, sizes)] > np.repeat(cuts, sizes)
        places = places + goes_right * ((1 << height) >> (depth + 1))
        going_on = np.flatnonzero(np.repeat(is_cut, sizes))
        going_on = going_on[np.argsort(places[going_on], kind="stable")]
        rows, places = rows[going_on], places[going_on]
    places, columns, values = map(np.concatenate, zip(*levels, strict=True))
    pre_order = np.argsort(places, kind="stable")
    return columns[pre_order], values[pre_order]


def _mean_paths(columns: Ints, values: Floats, by_column: _Singles) -> Floats:
    """Tests every cut on every row: whole-column comparisons are far quicker than walking each row down.

    Leaves are numbered from the left, so the leaf reached under a node is the larger of the left
    answer and, for rows that go right, the right answer.
    """
    points = list(by_column)
    total, trees = np.zeros(by_column.shape[1]), 0
    positions, lengths = np.empty(len(total), dtype=np.intp), np.empty_like(total)
    paths: list[float] = []
    waiting: list[list] = []  # cuts with a branch still to read, each with its left answer once known
    for column, value in zip(columns.tolist(), values.tolist(), strict=True):
        if column != _LEAF:
            waiting.append([column, value])
            continue
        if len(paths) == _TREE_ROWS:
            raise ValueError("a tree has too many leaves")
        leaves = np.full(len(total), len(paths), dtype=np.uint8)  # maximum is slow against a scalar
        paths.append(value)
        while waiting and len(waiting[-1]) == 3:
            column, cut, left = waiting.pop()
            reached = (points[column] > cut).view(np.uint8)
            reached *= leaves
            leaves = np.maximum(reached, left, out=reached)
        if waiting:
            waiting[-1].append(leaves)
        else:
            positions[:] = leaves
            total += np.take(paths, positions, out=lengths, mode="clip")
            trees, paths = trees + 1, []
    if waiting or not trees:
        raise ValueError("a tree is cut short")
    return total / trees
