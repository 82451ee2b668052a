"""The shape of a column, from a bounded sample: the evidence behind likely causes and drift."""

from functools import lru_cache

import numpy as np

from outlier_checks.common.arrays import Floats, Ints, Mask
from outlier_checks.engine.baseline.fits import Profile
from outlier_checks.engine.prepare.batch import NumericColumn, both

SHARES = np.array([1, 2, 3.5, 5, 7.5, *range(10, 95, 5), 92.5, 95, 96.5, 98, 99]) / 100
_PLACE_OF_SHARE = {share: place for place, share in enumerate(SHARES.tolist())}
_SAMPLE_ROWS = 4096
_WORTH_SAMPLING_FIRST = 500_000  # rather than listing every usable row
_MOST_DECIMALS = 6


@lru_cache(maxsize=8)
def _sampled(rows: int) -> Ints:
    """Seeded, since a stride would fall in step with hours or weekdays."""
    if rows <= _SAMPLE_ROWS:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, _SAMPLE_ROWS, replace=False))


def sample_rows(measure: NumericColumn, scope: Mask | None) -> Ints:
    if (usable := both(measure.finite, scope)) is None:
        return _sampled(len(measure.values))
    if len(usable) > _WORTH_SAMPLING_FIRST and usable[rows := _sampled(len(usable))].mean() > 0.5:
        return rows[usable[rows]]
    rows = np.flatnonzero(usable)
    return rows[_sampled(len(rows))]


def sample_of(measure: NumericColumn, scope: Mask | None) -> Floats:
    return measure.values.take(sample_rows(measure, scope))


def quantiles_of(sample: Floats) -> list[float]:
    return np.sort(sample)[np.rint(SHARES * (len(sample) - 1)).astype(int)].tolist()


def at_share(quantiles: list[float] | Floats, share: float) -> float:
    """The quantile at one of the SHARES."""
    return float(quantiles[_PLACE_OF_SHARE[share]])


def has_decimals(values: Floats, decimals: int | Ints) -> Mask:
    """Whether each value can be written with so many decimals."""
    with np.errstate(all="ignore"):
        scaled = values * 10.0**decimals
        return np.abs(scaled - np.rint(scaled)) <= 1e-14 * np.abs(scaled)


def column_profile(measure: NumericColumn, scope: Mask | None) -> Profile:
    """`quantiles` at SHARES, and the `decimals` that nearly all values are written with, if any."""
    sample = sample_of(measure, scope)
    if not len(sample) or measure.unit.kind == "timestamp":
        return {}
    pilot = sample[:: 1 + len(sample) // 500]
    fits = has_decimals(pilot, np.arange(_MOST_DECIMALS + 1)[:, None]).sum(axis=1) / len(pilot) >= 0.97
    return {"quantiles": quantiles_of(sample), "decimals": int(fits.argmax()) if fits.any() else None}
