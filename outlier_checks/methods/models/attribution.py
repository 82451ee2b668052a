"""Attributes a flagged row to one column, and estimates the value expected in that column."""

from typing import NamedTuple

import numpy as np

from outlier_checks.common.arrays import Floats, Ints, blocks
from outlier_checks.methods.models.neighbours import Neighbours

_CANDIDATES = 4  # columns that are tried for the blame, for each point
_LINEAR_WEIGHT = 0.2
_NEAR_TIE = 0.5  # in squared standard deviations
_FARTHEST = 1e5  # standard deviations; beyond it, differences of squares lose their digits
_PREDICTORS = 3  # columns that decide which rows are alike
_LEAST_EXPLAINED = 0.1


class Attribution(NamedTuple):
    """One entry for each point."""

    column: Ints  # the column that makes the point odd
    given: Ints  # the other column that most sets the expectation; -1 where the value is odd on its own
    expected: Floats  # the usual value of `column` among ordinary rows that are alike in the others


def attribute(reference: Floats, points: Floats) -> Attribution:
    """Compare each point, on its own, with a few hundred ordinary rows. With none, `expected` is NaN."""
    column, given = np.zeros(len(points), np.intp), np.full(len(points), -1, np.intp)
    if not len(reference):
        return Attribution(column, given, np.full(len(points), np.nan))
    reference = reference[np.lexsort(reference.T)]
    medians = np.quantile(reference, 0.5, axis=0, method="lower" if len(reference) > 2 else "linear")
    varies = reference.min(axis=0) < reference.max(axis=0)
    varying = np.flatnonzero(varies)
    expected = medians[column]
    if len(varying):
        column, given, expected = _ReferenceRows(reference[:, varying], medians[varying]).attribute(
            points[:, varying]
        )
        column, given = varying[column], np.where(given < 0, -1, varying[given])
    # A change in a constant column takes the blame before any other.
    changed = (points != medians) & ~varies
    rows = changed.any(axis=1)
    column[rows], given[rows] = changed[rows].argmax(axis=1), -1
    return Attribution(column, given, np.where(given < 0, medians[column], expected))


class _ReferenceRows:
    """The reference rows in standard units, and the linear relations between their columns."""

    def __init__(self, reference: Floats, medians: Floats) -> None:
        count, width = reference.shape
        reach = np.abs(reference - medians).max(axis=0)
        shrunk = (reference - medians) / reach
        self.means, self.spreads = medians + shrunk.mean(axis=0) * reach, shrunk.std(axis=0) * reach
        self.rows = (shrunk - shrunk.mean(axis=0)) / shrunk.std(axis=0)
        self.lowest, self.highest = reference.min(axis=0), reference.max(axis=0)
        self.correlation = self.rows.T @ self.rows / count
        ridge = 1e-3 + (width / count) ** 2
        self.precision = np.linalg.inv(self.correlation + ridge * np.eye(width))

    def attribute(self, points: Floats) -> Attribution:
        with np.errstate(over="ignore"):
            standard = ((points - self.means) / self.spreads).clip(-1e300, 1e300)
        column = np.zeros(len(points), np.intp)
        if points.shape[1] > 1:
            for block in blocks(len(points), 256):
                column[block] = self._blame(standard[block])
        given, expected = np.full(len(points), -1, np.intp), np.zeros(len(points))
        plausible = standard.clip(self.rows.min(axis=0) - 1, self.rows.max(axis=0) + 1)
        for blamed in np.unique(column):
            rows = np.flatnonzero(column == blamed)
            given[rows], expected[rows] = self._expect(blamed, plausible[rows])
        # No ordinary row is like a point whose given value is far out too: name its most extreme value.
        each = np.arange(len(points))
        unlike = (given >= 0) & (plausible[each, given] != standard[each, given])
        column[unlike], given[unlike] = np.abs(standard[unlike]).argmax(axis=1), -1
        expected = self.means[column] + self.spreads[column] * expected
        return Attribution(column, given, expected.clip(self.lowest[column], self.highest[column]))

    def _blame(self, points: Floats) -> Ints:
        """The column without which each point is nearest to an ordinary row.

        Leaving a column out of a squared Mahalanobis distance takes off the square of that column's
        standardised residual, so one table of distances serves every candidate.
        """
        points = points / np.maximum(np.abs(points).max(axis=1, keepdims=True) / _FARTHEST, 1)
        gradients, row_gradients = points @ self.precision, self.rows @ self.precision
        distances = (row_gradients * self.rows).sum(
            axis=1
        ) - 2 * gradients @ self.rows.T  # less a constant per point
        units = np.sqrt(np.diag(self.precision))
        residuals, row_residuals = gradients / units, np.ascontiguousarray((row_gradients / units).T)
        candidates = np.argsort(-np.abs(residuals), axis=1, kind="stable")[:, :_CANDIDATES]
        costs = np.empty(candidates.shape)
        for place, candidate in enumerate(candidates.T):
            residual = np.take_along_axis(residuals, candidate[:, None], axis=1)
            gaps = row_residuals[candidate]
            gaps -= residual
            np.subtract(distances, np.square(gaps, out=gaps), out=gaps)
            costs[:, place] = gaps.min(axis=1) - _LINEAR_WEIGHT * residual[:, 0] ** 2
        # Where either of two values could be the wrong one, read the later column against the earlier.
        close = costs <= costs.min(axis=1, keepdims=True) + _NEAR_TIE
        return np.where(close, candidates, -1).max(axis=1)

    def _expect(self, column: int, points: Floats) -> tuple[int, Floats | float]:
        """The best predictor of a column, and a linear prediction corrected by the most similar rows."""
        count, width = self.rows.shape
        if width == 1 or count < 3:
            return -1, 0.0
        slopes = -self.precision[column] / self.precision[column, column]
        slopes[column] = 0
        errors = self.rows[:, column] - self.rows @ slopes
        explained = self._explained_by_each(column)
        together = 1 - errors.var() * count / (count - width) if count > 2 * width else 0
        by_chance = min(0.8, (6 + np.log(width)) / count)
        if max(together, explained.max()) < _LEAST_EXPLAINED + by_chance:
            return -1, 0.0

        predictors = np.argsort(-explained, kind="stable")[: min(_PREDICTORS, width - 1)]
        weights = explained[predictors].clip(1e-6)
        alike = max(3, round(count**0.5 * 0.7))
        _, nearest = Neighbours(self.rows[:, predictors] * weights).of(points[:, predictors] * weights, alike)
        return predictors[0], (points * slopes).sum(axis=1) + np.median(errors[nearest], axis=1)

    def _explained_by_each(self, column: int) -> Floats:
        """The share of a column's variance that each other column explains, by a line or by steps."""
        count, width = self.rows.shape
        steps = max(1, min(10, count // 10))
        edges = np.sort(self.rows, axis=0)[np.arange(1, steps) * count // steps]
        cells = ((self.rows[:, None] >= edges).sum(axis=1) + steps * np.arange(width)).ravel()
        totals = np.bincount(cells, self.rows[:, column].repeat(width), steps * width)
        sizes = np.bincount(cells, minlength=steps * width).clip(1)
        between = (totals**2 / sizes).reshape(width, steps).sum(axis=1) / count
        explained = np.maximum(self.correlation[column] ** 2, 1 - (1 - between) * count / (count - steps))
        explained[column] = -1
        return explained
