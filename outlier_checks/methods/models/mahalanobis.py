"""Robust Mahalanobis distance: from the centre of the bulk of the rows, in units of its covariance."""

from typing import Any, ClassVar, Literal

import numpy as np

from outlier_checks.common.arrays import Floats, Mask, blocks
from outlier_checks.common.value_types import Percent
from outlier_checks.methods.alpha import Alpha
from outlier_checks.methods.base import Model, State
from outlier_checks.methods.models.mcd import Ellipsoids, nearest_half, tightest_half
from outlier_checks.methods.models.standardize import Footing
from outlier_checks.methods.statistics.sampling import seeded_sample

_SAMPLE_ROWS = 50_000
_TRIMMED = 0.01
_REWEIGHTINGS = 4
_FIRST_WORTH = 0.5
_CROWDED_VARIANCE = 0.5  # the least that a crowded column is given, in squared spreads
_BLOCK = 512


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
        footing = Footing.of(sample)
        rows = footing.standardise(sample)
        bulk = rows[_bulk(rows, footing)]
        rank = _rank(bulk, footing)
        lacking = np.where(footing.crowded, _CROWDED_VARIANCE - bulk.var(axis=0), 0).clip(0)
        centres, whitening = Ellipsoids.around(bulk[None], footing.thinnest**2 + lacking)
        shrinkage = _shrinkage(max(1 - _TRIMMED, len(bulk) / len(rows)), rank)
        return {
            "centre": footing.centre + centres[0, 0] * footing.spread,
            "spread": footing.spread,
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


def _rank(rows: Floats, footing: Footing) -> int:
    """The number of directions in which the rows vary by more than rounding; at least 1."""
    offsets = (rows - rows.mean(axis=0)) / footing.thinnest
    variances = np.linalg.eigvalsh(offsets.T @ offsets / len(rows))
    return max(1, int(np.count_nonzero(variances > max(1, variances[-1] * 1e-14))))


def _bulk(rows: Floats, footing: Footing) -> Mask:
    """The tightest half, then every row that is plausible beside those kept so far."""
    count, width = rows.shape
    # Blur each column by its rounding, or the tightest half of whole numbers is those that happen to tie.
    gaps = np.diff(np.sort(rows, axis=0), axis=0)
    rounding = gaps.min(axis=0, where=gaps > 0, initial=1) ** 2 / 12
    ridge = footing.thinnest**2 + np.select(
        [footing.steady, footing.crowded], [0, _CROWDED_VARIANCE], rounding
    )
    kept = np.zeros(count, bool)
    kept[nearest_half(tightest_half(rows, ridge).squared_distances(rows)[0], width)] = True
    # The half was picked for being tight, so it is worth fewer rows than it holds.
    share, worth = kept.mean(), _FIRST_WORTH
    for _ in range(_REWEIGHTINGS):
        bulk = rows[kept]
        rank = _rank(bulk, footing)
        distances = Ellipsoids.around(bulk[None], ridge).squared_distances(rows)[0] * _shrinkage(share, rank)
        kept |= distances <= _squared_limit(_TRIMMED, rank, rank + worth * (len(bulk) - rank))
        share, worth = 1 - _TRIMMED, 1.0
    return kept
