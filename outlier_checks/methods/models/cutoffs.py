"""Default cut-offs that follow the shape of the fitted scores, and so flag no fixed share."""

import numpy as np

from outlier_checks.common.arrays import Floats

_UPPER = 0.92  # a far group with more of the rows than this leaves is part of the data, not outliers
_BAND_EDGES = np.array([2 / 3, 1, 4 / 3])  # just under and just over the cut-off
_BUSY_SHARE, _BUSY_ROWS = 0.01, 4
_SHAPE_ROWS = 1_000
_STEP = 1.05
_ALWAYS_FAR = 3.5  # standard deviations


def tail_cutoff(scores: Floats, columns: int, reach: float, least: float) -> float:
    """`reach` times as far above the 92nd percentile as that is above the median, and at least `least`."""
    ordered = np.sort(scores)
    median, upper = np.quantile(ordered, [0.5, _UPPER], method="lower")
    margin = max(upper + reach * (upper - median), least) - median
    # Few rows misjudge a spread, and among many columns some spread is misjudged badly.
    margin *= 1 + 5 / len(scores) + (10 / max(len(scores), 10)) ** 3 * np.log10(columns)
    # A long tail is the shape of the data, so move out until it thins. Outliers lie beyond a gap.
    busy = max(_BUSY_SHARE * len(scores), _BUSY_ROWS)
    while np.diff(np.searchsorted(ordered, median + margin * _BAND_EDGES, "right")).max() >= busy:
        margin *= _STEP
    return float(median + margin)


def varying_columns(sample: Floats) -> int:
    """How many columns are not nearly constant, at least 1. The fewer, the longer the scores' tail."""
    low, high = np.quantile(sample[:_SHAPE_ROWS], [0.15, 0.85], axis=0, method="nearest")
    return max(int((low < high).sum()), 1)


def distance_cutoff(scores: Floats, scaled: Floats, unit: float, reach: float) -> float:
    """A cut-off for distances, given the scaled rows and the distance that one standard deviation makes."""
    upper, columns = np.quantile(scores, _UPPER, method="lower"), varying_columns(scaled)
    by_width = min(upper * (1 + 11 / columns**1.5), upper + unit * _ALWAYS_FAR)
    # Where values repeat most distances are 0, yet the next value along is no outlier.
    gaps = [np.diff(np.unique(column)) for column in scaled[:_SHAPE_ROWS].T]
    step = max((np.median(gap) for gap in gaps if len(gap)), default=0)
    return tail_cutoff(scores, columns, reach, max(by_width, np.clip(1.75 * step, unit, unit * _ALWAYS_FAR)))
