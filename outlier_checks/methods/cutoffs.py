"""Default cut-offs that follow the shape of the fitted scores, and so flag no fixed share."""

import numpy as np

from outlier_checks.arrays import Floats

_UPPER = 0.9


def tail_cutoff(scores: Floats, reach: float) -> float:
    """The 90th percentile, plus `reach` times its distance from the median."""
    median, upper = np.quantile(scores, [0.5, _UPPER], method="lower")
    return float(upper + reach * (upper - median))
