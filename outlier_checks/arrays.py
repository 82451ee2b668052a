"""Array types and the thread pool that all layers share."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]

_Item = TypeVar("_Item")
_Output = TypeVar("_Output")

_CACHE_ROWS = 1 << 17
_ROWS_WORTH_THREADS = 50_000
_THREADS = min(os.cpu_count() or 1, 8)


def blocks(length: int, size: int = _CACHE_ROWS) -> Iterator[slice]:
    """Slices small enough that several passes over one stay in the processor's cache."""
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def shares(length: int) -> list[slice]:
    """One slice for each thread that so many rows are worth."""
    return list(blocks(length, max(_ROWS_WORTH_THREADS, -(-length // _THREADS))))


def parallel_map(work: Callable[[_Item], _Output], items: Sequence[_Item], rows: int) -> list[_Output]:
    """Map on all cores where each item covers enough rows. NumPy and Polars release the GIL."""
    if rows < _ROWS_WORTH_THREADS or len(items) < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(min(len(items), _THREADS)) as pool:
        return list(pool.map(work, items))
