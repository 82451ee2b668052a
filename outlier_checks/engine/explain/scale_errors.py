"""Decides whether a value is a scale or sign error or a real extreme, by Bayes' rule."""

import numpy as np

from outlier_checks.common.arrays import Floats, Ints
from outlier_checks.engine.baseline.fits import SHARES, at_share, has_decimals

FACTORS = np.array([10, 100, 1000, 0.1, 0.01, 0.001, -1])
"""What each kind of error multiplies the true value by."""

_PRIORS = np.array([1, 1, 1, 0.5, 0.5, 0.3, 1]) * 3e-4  # the chance that a row has each kind of error
_OTHER_ERRORS = 5e-6  # density of the errors of other kinds, per unit of log size
_CERTAINTY = 0.85
_HALF_WIDTH = 0.2  # of the neighbourhood in which a density is measured, on a log scale
_DENSEST = 1 / (2 * _HALF_WIDTH)  # the whole column in one neighbourhood
_EXTRA_DECIMALS = 1e-3  # how much less likely a value is that has more decimals than its column
_LIGHTEST_TAIL = 6.0


def is_far_out(sizes: Floats, quantiles: Floats) -> np.ndarray:
    """Whether a value is under half or over twice the 2% to 98% range. Nearer ones get no cause."""
    low, high = at_share(quantiles, 0.02), at_share(quantiles, 0.98)
    return (sizes < min(low / 2, low * 2)) | (sizes > max(high / 2, high * 2))


@np.errstate(all="ignore")
def likely_factors(
    values: Floats, centres: Floats, quantiles: Floats, decimals: int | None, allowed: np.ndarray
) -> Ints:
    """The index among FACTORS that explains each value, or -1.

    `quantiles` describe value / centre. `allowed[factor, value]` says whether undoing it passes the rule.
    """
    real = _density(values / centres, quantiles) + _OTHER_ERRORS
    priors = _PRIORS[:, None]
    if decimals is not None:
        # A whole number times 100 ends in 00, which a real value seldom does. People do round, hence the cap.
        priors = priors * np.abs(FACTORS[:, None]).clip(max=30)
        real *= np.where(has_decimals(values, decimals), 1, _EXTRA_DECIMALS)
    factors = np.full(len(values), -1)
    # Most of a heavy tail is too common for any error to be more likely.
    if len(at := np.flatnonzero(priors.max() * _DENSEST * (1 - _CERTAINTY) > _CERTAINTY * real)):
        candidates = values[at] / FACTORS[:, None]
        weights = priors * _density(candidates / centres[at], quantiles) * allowed[:, at]
        if decimals is not None:
            weights *= np.where(has_decimals(candidates, decimals), 1, _EXTRA_DECIMALS)
        is_certain = weights.max(axis=0) > _CERTAINTY * (weights.sum(axis=0) + real[at])
        factors[at] = np.where(is_certain, weights.argmax(axis=0), -1)
    return factors


def _density(values: Floats, quantiles: Floats) -> Floats:
    """The share of the column near each value, per unit of log size."""
    near, far = _share_below(np.multiply.outer(np.exp([-_HALF_WIDTH, _HALF_WIDTH]), values), quantiles)
    return np.abs(far - near) / (2 * _HALF_WIDTH)


def _share_below(values: Floats, quantiles: Floats) -> Floats:
    """The outer 2% may hold errors of their own, so a power law stands in for each tail."""
    low, high = at_share(quantiles, 0.02), at_share(quantiles, 0.98)
    shares = np.interp(values, quantiles[1:-1], SHARES[1:-1])
    if (below := values < low).any():
        shares[below] = 0.02 * _tail(-values[below], -low, -at_share(quantiles, 0.1))
    if (above := values > high).any():
        shares[above] = 1 - 0.02 * _tail(values[above], high, at_share(quantiles, 0.9))
    return shares


def _tail(values: Floats, edge: float, inner_edge: float) -> Floats:
    """The part of a tail that lies beyond each value. It thins fivefold from `inner_edge` to `edge`."""
    if edge == 0:
        return np.zeros_like(values)
    growth = abs(np.log(edge / inner_edge)) if edge * inner_edge > 0 else np.inf
    index = min(max(np.log(5) / np.float64(growth), 1), _LIGHTEST_TAIL)
    # A tail that runs toward zero ends there.
    return np.maximum(values / edge, 0) ** (-index if edge > 0 else index)
