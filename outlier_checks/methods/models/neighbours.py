"""Exact nearest neighbours. A row's answer never depends on the rows that are asked about with it."""

from typing import Annotated

import numpy as np
from pydantic import Field

from outlier_checks.common.arrays import Floats, Ints, blocks
from outlier_checks.common.value_types import Count

NeighbourCount = Annotated[Count, Field(le=500)]  # well under the rows that a baseline keeps

_TREE_COLUMNS = 7  # a k-d tree beats comparing all pairs up to this width,
_TREE_COLUMNS_WHEN_LONG, _LONG = 15, 20_000  # or up to this one among many rows
_WORTH_THREADS = 2_000  # points in one query
_BLOCK_CELLS = 1 << 19
_BLOCK_ROWS = 32  # fewer would leave a matrix product waiting for memory
_ROUNDING = 1e-13  # of a squared distance from a matrix product, relative to the squared lengths


def squared_distances(left: Floats, right: Floats) -> Floats:
    """From each row of `left` to each of `right`, summed in one order whatever their lengths."""
    total = np.zeros((len(left), len(right)))
    difference = np.empty_like(total)
    for ours, theirs in zip(left.T, np.ascontiguousarray(right.T), strict=True):
        np.subtract(ours[:, None], theirs, out=difference)
        total += np.square(difference, out=difference)
    return total


def cache_friendly_order(points: Floats) -> Ints:
    """An order in which one query finds in the processor's cache what the last one read."""
    cells = np.zeros(len(points), np.uint16)
    for column in points.T[:4]:
        edges = np.quantile(column[:: 1 + len(column) // 1000], np.arange(1, 12) / 12)
        cells = cells * 12 + (column > edges[:, None]).sum(axis=0, dtype=np.uint16)
    return np.argsort(cells, kind="stable")


class Neighbours:
    """Finds the reference rows nearest to a point. Answers are distances and positions, nearest first."""

    def __init__(self, reference: Floats) -> None:
        self._reference = reference
        self._tree = None
        rows, columns = reference.shape
        if columns <= (_TREE_COLUMNS_WHEN_LONG if rows > _LONG else _TREE_COLUMNS):
            from scipy.spatial import KDTree

            self._tree = KDTree(reference, leafsize=24, balanced_tree=False)

    def of(self, points: Floats, count: int) -> tuple[Floats, Ints]:
        if count > len(self._reference):
            raise ValueError("it holds fewer reference rows than neighbours")
        if self._tree is None or not len(points):
            return self._among_all_pairs(points, count)
        distances, positions = self._tree.query(
            points, count, workers=-1 if len(points) > _WORTH_THREADS else 1
        )
        return distances.reshape(-1, count), positions.reshape(-1, count)

    def of_reference(self, count: int) -> tuple[Floats, Ints]:
        """The neighbours of the reference rows themselves: none is its own."""
        distances, positions = self.of(self._reference, count + 1)
        return distances[:, 1:], positions[:, 1:]

    def _among_all_pairs(self, points: Floats, count: int, spare: int = 1) -> tuple[Floats, Ints]:
        """A matrix product shortlists neighbours. Its last digits vary, so they are then measured anew."""
        reference = self._reference
        factors = np.vstack([-2 * reference.T, np.square(reference).sum(axis=1)])
        listed = min(count + spare, len(reference))
        distances = np.empty((len(points), count))
        positions = np.empty((len(points), count), dtype=np.intp)
        in_doubt = np.zeros(len(points), dtype=bool)
        cells = max(len(reference), listed * reference.shape[1])
        for rows in blocks(len(points), max(_BLOCK_CELLS // cells, _BLOCK_ROWS // spare, 1)):
            block = np.ascontiguousarray(points[rows])
            rough = np.column_stack([block, np.ones(len(block))]) @ factors
            shortlist = np.sort(np.argpartition(rough, listed - 1, axis=1)[:, :listed], axis=1)
            differences = reference[shortlist] - block[:, None]
            squares = np.square(differences, out=differences).sum(axis=2)
            order = np.argsort(squares, axis=1, kind="stable")
            squares = np.take_along_axis(squares, order, axis=1)
            distances[rows] = np.sqrt(squares[:, :count])
            positions[rows] = np.take_along_axis(shortlist, order[:, :count], axis=1)
            rounding = _ROUNDING * (np.square(block).sum(axis=1) + squares[:, -1])
            in_doubt[rows] = squares[:, -1] - squares[:, count - 1] <= rounding
        if listed < len(reference) and in_doubt.any():  # a row left off the list may tie for last place
            distances[in_doubt], positions[in_doubt] = self._among_all_pairs(
                points[in_doubt], count, 8 * spare
            )
        return distances, positions
