"""Bounded samples of a batch. Each holds the same rows however the batch is cut into chunks or partitions."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from outlier_checks.common.arrays import Floats, Ints, rows_where

_RANKS = 2**32
_STEP = 0x9E3779B1  # 2**32 over the golden ratio: its multiples spread evenly, and in step with no cycle
_BLOCK = 1 << 16
_HASHED_ROWS = 8192


def _ranks(rows: Ints) -> NDArray[np.uint32]:
    """A pseudo-random rank for each row number. A sample is the rows of lowest rank."""
    return rows.astype(np.uint32) * np.uint32(_STEP)


@cache
def _ranks_of_block() -> NDArray[np.uint32]:
    return _ranks(np.arange(_BLOCK))


@dataclass(frozen=True)
class RowSample:
    """Up to `size` rows of each group. Every row has the same chance, in whichever chunk it came."""

    size: int
    labels: list[str]  # of the groups
    groups: Ints  # rising; for each sampled row, a position in `labels`
    ranks: NDArray[np.uint32]
    values: Floats  # columns × sampled rows

    @classmethod
    def draw(
        cls,
        size: int,
        first_row: int,
        counts: Ints,
        read: Callable[[Ints], Floats],
        labels: list[str] | None = None,
        codes: Ints | None = None,
    ) -> Self:
        """`counts` has the rows of each group, `codes` each row's group, and `read` gives rows' values."""
        highest = (np.minimum(2 * size / np.maximum(counts, 1), 1) * (_RANKS - 1)).astype(np.uint32)

        def is_candidate(block: slice) -> NDArray[np.bool_]:
            start = np.uint32((first_row + block.start) * _STEP % _RANKS)
            ranks = _ranks_of_block()[: block.stop - block.start] + start
            return ranks <= (highest[0] if codes is None else highest.take(codes[block], mode="clip"))

        rows = rows_where(int(counts.sum()), is_candidate, _BLOCK)
        groups = np.zeros(len(rows), np.intp) if codes is None else codes.take(rows)
        ranks = _ranks(rows + first_row)
        kept = _lowest(size, groups, ranks)
        return cls(size, labels or [""], groups[kept], ranks[kept], read(rows[kept]))

    def __add__(self, other: Self) -> Self:
        places = {label: at for at, label in enumerate(dict.fromkeys([*self.labels, *other.labels]))}
        groups = np.append(self.groups, np.array([places[label] for label in other.labels])[other.groups])
        ranks, values = np.append(self.ranks, other.ranks), np.hstack([self.values, other.values])
        kept = _lowest(self.size, groups, ranks)
        return type(self)(self.size, list(places), groups[kept], ranks[kept], values[:, kept])

    def by_group(self) -> dict[str, Floats]:
        starts = np.searchsorted(self.groups, np.arange(1, len(self.labels)))
        return dict(zip(self.labels, np.split(self.values, starts, axis=1), strict=True))


def _lowest(size: int, groups: Ints, ranks: NDArray[np.uint32]) -> Ints:
    """The positions of the `size` lowest ranks of each group, by group and then by rank."""
    order = np.argsort(groups * _RANKS + ranks)
    counts = np.bincount(groups)
    return order[np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts) < size]


@dataclass(frozen=True)
class HashSample:
    """The rows whose cells have the lowest hashes. Equal rows hash alike, so it holds all copies or none."""

    rows: int = 0
    numbers: Ints = field(default_factory=lambda: np.empty(0, np.intp))  # of the sampled rows
    hashes: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, np.uint64))

    @classmethod
    def draw(cls, cells: pl.DataFrame, first_row: int) -> "HashSample":
        hashes = cells.hash_rows().to_numpy()
        kept = _with_low_hash(hashes, len(hashes))
        return cls(len(hashes), kept + first_row, hashes[kept])

    def __add__(self, other: "HashSample") -> "HashSample":
        rows, hashes = self.rows + other.rows, np.append(self.hashes, other.hashes)
        kept = _with_low_hash(hashes, rows)
        return HashSample(rows, np.append(self.numbers, other.numbers)[kept], hashes[kept])

    def filter(self, keep: NDArray[np.bool_]) -> "HashSample":
        """For the batch that is left when only these rows are kept."""
        kept = keep[self.numbers]
        numbers = np.cumsum([np.count_nonzero(each) for each in np.split(keep, self.numbers[kept])])[:-1]
        return HashSample(int(np.count_nonzero(keep)), numbers, self.hashes[kept])

    def copies(self, batch_of_row: Ints | None = None) -> Ints:
        """How often each distinct row comes. Given each sampled row's batch, how often in one batch."""
        hashes = self.hashes if batch_of_row is None else self.hashes + batch_of_row.astype(np.uint64)
        return np.unique(hashes, return_counts=True)[1]


def repeated_share(copies: Ints) -> float:
    """Of the distinct rows, so that one large group of equal rows counts once."""
    return np.count_nonzero(copies > 1) / max(len(copies), 1)


def _with_low_hash(hashes: NDArray[np.uint64], rows: int) -> Ints:
    return np.flatnonzero(hashes <= np.uint64((2**64 - 1) * _HASHED_ROWS // max(rows, _HASHED_ROWS)))
