"""Random samples that depend on which rows there are, and never on their order."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from outlier_checks.common.arrays import Floats, Ints, blocks

SEED = 0
_BLOCK = 16_384  # rows hashed at a time, few enough to stay in the processor's cache
_MIXERS = (np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB))  # those of SplitMix64


def row_hashes(points: Floats) -> NDArray[np.uint64]:
    """A 64-bit number for each row, the same for equal rows."""
    hashes = np.zeros(len(points), dtype=np.uint64)
    for rows in blocks(len(points), _BLOCK):
        block = hashes[rows]
        for column in points[rows].T:
            block ^= np.add(column, 0.0, dtype=np.float64).view(np.uint64)  # adding 0 turns -0 into 0
            for mixer in _MIXERS:
                block ^= block >> np.uint64(31)
                block *= mixer
    return hashes


class Copies(NamedTuple):
    """The distinct rows of a table, in an order that does not depend on the table's own."""

    order: Ints  # the positions of all rows, equal ones together
    firsts: Ints  # the position of one copy of each distinct row
    counts: Ints

    @classmethod
    def of(cls, points: Floats) -> "Copies":
        hashes = row_hashes(points)
        order = np.argsort(hashes)
        hashes = hashes[order]
        starts = np.flatnonzero(np.r_[True, hashes[1:] != hashes[:-1]])
        return cls(order, order[starts], np.diff(starts, append=len(points)))

    def at_most(self, copies: int) -> Ints:
        """Positions that hold each distinct row no more than this many times."""
        return np.repeat(self.firsts, np.minimum(self.counts, copies))


def seeded_sample(points: Floats, size: int) -> Floats:
    """At most `size` rows, shuffled, and the same however `points` is ordered. Every row is as likely."""
    ranks = np.random.default_rng(SEED).choice(len(points), min(size, len(points)), replace=False)
    hashes = row_hashes(points)
    drawn = np.sort(hashes)[ranks]
    # Sorting positions is several times slower than sorting numbers, so only likely rows are sorted so.
    is_likely = np.zeros(1 << 16, dtype=bool)
    is_likely[drawn.astype(np.uint16)] = True
    likely = np.flatnonzero(is_likely[hashes.astype(np.uint16)])
    likely = likely[np.argsort(hashes[likely])]
    return points[likely[np.searchsorted(hashes[likely], drawn)]] + 0.0
