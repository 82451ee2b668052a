"""Default cut-offs of the models. They follow the shape of the fitted scores."""

import numpy as np

from outlier_checks.common.arrays import Floats

_UPPER = 0.92  # the quantile that measures the scores' spread; a group with more rows than it leaves passes
_BAND_EDGES = np.array([2 / 3, 1, 4 / 3])  # just under and just over the cut-off
_DENSE_SHARE, _DENSE_ROWS = 0.01, 4
_SHAPE_ROWS = 1_000
_STEP = 1.05
_ALWAYS_FAR = 3.5  # standard deviations

_GAP_EDGES, _MAX_IN_GAP = np.array([0.75, 1.25]), 0.25  # the rows in a gap, over those beyond it
_TAIL_REACH = 1.25
_TAIL_SHARE_PER_COLUMN, _LEAST_TAIL_SHARE, _MAX_TAIL_SHARE = 0.003, 0.005, 0.035


def _margin(ordered: Floats, columns: int, reach: float, least: float) -> tuple[float, float]:
    """The median score, and the distance from it to a first cut-off."""
    median, upper = np.quantile(ordered, [0.5, _UPPER], method="lower")
    margin = max(upper + reach * (upper - median), least) - median
    # Few rows misjudge a spread, and among many columns some spread is misjudged badly.
    return median, margin * (1 + 5 / len(ordered) + (10 / max(len(ordered), 10)) ** 3 * np.log10(columns))


def tail_cutoff(scores: Floats, columns: int, reach: float, least: float) -> float:
    """`reach` times as far above the 92nd percentile as that is above the median, and at least `least`."""
    ordered = np.sort(scores)
    median, margin = _margin(ordered, columns, reach, least)
    # A long tail is the shape of the data, so move out until it thins. Outliers lie beyond a gap.
    dense = max(_DENSE_SHARE * len(scores), _DENSE_ROWS)
    while np.diff(np.searchsorted(ordered, median + margin * _BAND_EDGES, "right")).max() >= dense:
        margin *= _STEP
    return float(median + margin)


def gap_cutoff(scores: Floats, columns: int, least: float) -> float:
    """In the first gap that sets a group of rows apart. With no such group, in the tail of the scores."""
    ordered = np.sort(scores)
    median, gap = _margin(ordered, columns, 0, least)
    while True:
        start, end = np.searchsorted(ordered, median + gap * _GAP_EDGES, "right")
        if end - start <= _MAX_IN_GAP * (beyond := len(ordered) - end):
            break
        gap *= _STEP
    if beyond >= max(_DENSE_SHARE * len(ordered), _DENSE_ROWS):
        return float(median + gap)
    # A long tail is the shape of the data, so only its end is flagged. More columns hold more errors.
    share = np.clip(_TAIL_SHARE_PER_COLUMN * columns, _LEAST_TAIL_SHARE, _MAX_TAIL_SHARE)
    tail_end = min(np.quantile(ordered, 1 - share), median + gap)
    return float(max(median + _margin(ordered, columns, _TAIL_REACH, least)[1], tail_end))


def varying_columns(sample: Floats) -> int:
    """How many columns are not nearly constant, at least 1. The fewer, the longer the scores' tail."""
    low, high = np.quantile(sample[:_SHAPE_ROWS], [0.15, 0.85], axis=0, method="nearest")
    return max(int((low < high).sum()), 1)


def least_distance(scores: Floats, scaled: Floats, unit: float) -> float:
    """The lowest cut-off for distances among these scaled rows. `unit` is one standard deviation."""
    upper = np.quantile(scores, _UPPER, method="lower")
    by_width = min(upper * (1 + 11 / varying_columns(scaled) ** 1.5), upper + unit * _ALWAYS_FAR)
    # Where values repeat most distances are 0, yet the next value along is no outlier.
    gaps = [np.diff(np.unique(column)) for column in scaled[:_SHAPE_ROWS].T]
    step = max((np.median(gap) for gap in gaps if len(gap)), default=0)
    return float(max(by_width, np.clip(1.75 * step, unit, unit * _ALWAYS_FAR)))
