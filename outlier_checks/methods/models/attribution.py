"""Which column makes a point odd, and what ordinary rows like it hold there."""

from typing import NamedTuple

import numpy as np

from outlier_checks.common.arrays import Floats, Ints, blocks
from outlier_checks.methods.models.neighbours import Neighbours

_SUSPECTS = 4  # columns that get the closer look, for each point
_LINEAR_WEIGHT = 0.2
_CLOSE_CALL = 0.5  # in squared standard deviations
_FARTHEST = 1e5  # standard deviations; beyond it, differences of squares lose their digits
_GUIDES = 3  # columns that decide which rows are alike
_LEAST_EXPLAINED = 0.1


class Contrast(NamedTuple):
    """One entry for each point."""

    column: Ints  # the column that makes the point odd
    given: Ints  # the other column that most sets the expectation; -1 where the value is odd on its own
    typical: Floats  # the usual value of `column` among ordinary rows that are alike in the others


def contrast(reference: Floats, points: Floats) -> Contrast:
    """Compare each point, on its own, with a few hundred ordinary rows. With none, `typical` is NaN."""
    column, given = np.zeros(len(points), np.intp), np.full(len(points), -1, np.intp)
    if not len(reference):
        return Contrast(column, given, np.full(len(points), np.nan))
    reference = reference[np.lexsort(reference.T)]
    medians = np.quantile(reference, 0.5, axis=0, method="lower" if len(reference) > 2 else "linear")
    varies = reference.min(axis=0) < reference.max(axis=0)
    varying = np.flatnonzero(varies)
    typical = medians[column]
    if len(varying):
        column, given, typical = _Ordinary(reference[:, varying], medians[varying]).contrast(
            points[:, varying]
        )
        column, given = varying[column], np.where(given < 0, -1, varying[given])
    # Nothing is odder than a change in a column that never changes.
    changed = (points != medians) & ~varies
    rows = changed.any(axis=1)
    column[rows], given[rows] = changed[rows].argmax(axis=1), -1
    return Contrast(column, given, np.where(given < 0, medians[column], typical))


class _Ordinary:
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

    def contrast(self, points: Floats) -> Contrast:
        with np.errstate(over="ignore"):
            standard = ((points - self.means) / self.spreads).clip(-1e300, 1e300)
        column = np.zeros(len(points), np.intp)
        if points.shape[1] > 1:
            for block in blocks(len(points), 256):
                column[block] = self._blame(standard[block])
        given, typical = np.full(len(points), -1, np.intp), np.zeros(len(points))
        plausible = standard.clip(self.rows.min(axis=0) - 1, self.rows.max(axis=0) + 1)
        for blamed in np.unique(column):
            rows = np.flatnonzero(column == blamed)
            given[rows], typical[rows] = self._expect(blamed, plausible[rows])
        # No ordinary row is like a point whose given value is far out too: name its most extreme value.
        each = np.arange(len(points))
        unlike = (given >= 0) & (plausible[each, given] != standard[each, given])
        column[unlike], given[unlike] = np.abs(standard[unlike]).argmax(axis=1), -1
        typical = self.means[column] + self.spreads[column] * typical
        return Contrast(column, given, typical.clip(self.lowest[column], self.highest[column]))

    def _blame(self, points: Floats) -> Ints:
        """The column without which each point is nearest to an ordinary row.

        Leaving a column out of a squared Mahalanobis distance takes off the square of that column's
        standardised residual, so one table of distances serves every suspect.
        """
        points = points / np.maximum(np.abs(points).max(axis=1, keepdims=True) / _FARTHEST, 1)
        pulls, row_pulls = points @ self.precision, self.rows @ self.precision
        distances = (row_pulls * self.rows).sum(axis=1) - 2 * pulls @ self.rows.T  # less a constant per point
        units = np.sqrt(np.diag(self.precision))
        residuals, row_residuals = pulls / units, np.ascontiguousarray((row_pulls / units).T)
        suspects = np.argsort(-np.abs(residuals), axis=1, kind="stable")[:, :_SUSPECTS]
        costs = np.empty(suspects.shape)
        for place, suspect in enumerate(suspects.T):
            residual = np.take_along_axis(residuals, suspect[:, None], axis=1)
            gaps = row_residuals[suspect]
            gaps -= residual
            np.subtract(distances, np.square(gaps, out=gaps), out=gaps)
            costs[:, place] = gaps.min(axis=1) - _LINEAR_WEIGHT * residual[:, 0] ** 2
        # Where either of two values could be the wrong one, read the later column against the earlier.
        close = costs <= costs.min(axis=1, keepdims=True) + _CLOSE_CALL
        return np.where(close, suspects, -1).max(axis=1)

    def _expect(self, column: int, points: Floats) -> tuple[int, Floats | float]:
        """The best guide to a column, and its linear prediction put right by the rows most alike."""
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

        guides = np.argsort(-explained, kind="stable")[: min(_GUIDES, width - 1)]
        weights = explained[guides].clip(1e-6)
        alike = max(3, round(count**0.5 * 0.7))
        _, nearest = Neighbours(self.rows[:, guides] * weights).of(points[:, guides] * weights, alike)
        return guides[0], (points * slopes).sum(axis=1) + np.median(errors[nearest], axis=1)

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
