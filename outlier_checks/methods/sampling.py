"""Random samples that depend on which rows there are, and never on their order."""

import numpy as np
from numpy.typing import NDArray

from outlier_checks.arrays import Floats

SEED = 0
_BLOCK = 16_384  # rows hashed at a time, few enough to stay in the processor's cache
_MIXERS = (np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB))  # those of SplitMix64


def row_hashes(points: Floats) -> NDArray[np.uint64]:
    """A 64-bit number for each row, the same for equal rows."""
    hashes = np.zeros(len(points), dtype=np.uint64)
    for start in range(0, len(points), _BLOCK):
        block = hashes[start : start + _BLOCK]
        for column in points[start : start + _BLOCK].T:
            block ^= np.add(column, 0.0, dtype=np.float64).view(np.uint64)  # adding 0 turns -0 into 0
            for mixer in _MIXERS:
                block ^= block >> np.uint64(31)
                block *= mixer
    return hashes


def seeded_positions(points: Floats, size: int) -> NDArray[np.intp]:
    """Where the rows of `seeded_sample` stand in `points`."""
    ranks = np.random.default_rng(SEED).choice(len(points), min(size, len(points)), replace=False)
    return np.argsort(row_hashes(points))[ranks]


def seeded_sample(points: Floats, size: int) -> Floats:
    """At most `size` rows, shuffled, and the same however `points` is ordered. Every row is as likely."""
    return points[seeded_positions(points, size)] + 0.0
