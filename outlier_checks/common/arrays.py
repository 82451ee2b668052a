"""Array types, array helpers and the threads that all layers share."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from threading import Thread
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from outlier_checks.common.errors import ConfigError

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]

NO_ROWS = np.empty(0, np.intp)

_Item = TypeVar("_Item")
_Output = TypeVar("_Output")
_Scalar = TypeVar("_Scalar", bound=np.generic)

_CACHE_ROWS = 1 << 17
_ROWS_WORTH_THREADS = 50_000
_MAX_THREADS = 8
_SECONDS_FOR_PROBE = 5


def require_live_threads() -> None:
    """Raises in a process forked after Polars had started its threads: there a query never returns."""
    if not _polars_responds(os.getpid()):
        raise ConfigError(
            "This process was forked after its parent had used Polars, whose threads do not survive a fork. "
            "In the parent only load rules and baselines, and fit and run in the workers. Or start the "
            'workers without a fork: multiprocessing.get_context("spawn"), or Celery\'s --pool threads.'
        )


@cache
def _polars_responds(process: int) -> bool:
    probe = Thread(target=lambda: pl.LazyFrame({"x": [2, 1]}).sort("x").collect(), daemon=True)
    probe.start()
    probe.join(_SECONDS_FOR_PROBE)
    # A pool that is only busy still has its threads, which Linux lists by name.
    names = (path.read_text() for path in Path(f"/proc/{process}/task").glob("*/comm"))
    return not probe.is_alive() or "polars-0\n" in names


def _threads() -> int:
    """Polars' count heeds a container's quota and POLARS_MAX_THREADS."""
    return min(pl.thread_pool_size(), _MAX_THREADS)


def blocks(length: int, size: int = _CACHE_ROWS) -> Iterator[slice]:
    """Slices small enough that several passes over one stay in the processor's cache."""
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def rows_where(length: int, test: Callable[[slice], Mask], size: int = _CACHE_ROWS) -> Ints:
    """The rows that pass a test, which is made one block at a time."""
    return np.concatenate([NO_ROWS, *(test(each).nonzero()[0] + each.start for each in blocks(length, size))])


def kept(values: NDArray[_Scalar], keep: Mask | None) -> NDArray[_Scalar]:
    """`values[keep]`, or all of them. In blocks, so that the positions stay in the cache."""
    if keep is None:
        return values
    chosen, start = np.empty(np.count_nonzero(keep), values.dtype), 0
    for block in blocks(len(values)):
        rows = keep[block].nonzero()[0]
        values[block].take(rows, out=chosen[start : start + len(rows)], mode="clip")
        start += len(rows)
    return chosen


def run_starts(values: Ints | Floats) -> Mask:
    starts = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def union(rising: Iterable[Ints]) -> Ints:
    """A stable sort merges rising runs, far faster than `np.unique` hashes them."""
    rows = np.concatenate([NO_ROWS, *rising])
    rows.sort(kind="stable")
    return rows.compress(run_starts(rows)) if len(rows) else rows


def counts_of(codes: NDArray[np.integer], size: int) -> Ints:
    """`np.bincount`, which reads its input twice, in blocks that are still in the cache the second time."""
    counts = np.zeros(size, np.intp)
    for block in blocks(len(codes), max(_CACHE_ROWS, 4 * size)):
        counts += np.bincount(codes[block], minlength=size)
    return counts


def order_of(codes: Ints) -> Ints:
    """The stable argsort of codes. A plain sort, with each position in the low bits, is twice as fast."""
    bits = len(codes).bit_length()
    fits_32_bits = (int(codes.max(initial=0)) + 1) << bits <= 2**32
    keys: NDArray[np.unsignedinteger] = codes.astype(np.uint32 if fits_32_bits else np.uint64)
    keys <<= bits
    keys |= np.arange(len(codes), dtype=keys.dtype)
    keys.sort()
    keys &= (1 << bits) - 1
    return keys.astype(np.intp)


def shares(length: int) -> list[slice]:
    """One slice for each thread that so many rows are worth."""
    return list(blocks(length, max(_ROWS_WORTH_THREADS, -(-length // _threads()))))


def parallel_map(work: Callable[[_Item], _Output], items: Sequence[_Item], rows: int) -> list[_Output]:
    """Map on all cores where each item covers enough rows. NumPy and Polars release the GIL."""
    if rows < _ROWS_WORTH_THREADS or len(items) < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(min(len(items), _threads())) as pool:
        return list(pool.map(work, items))


def map_by_key(
    items: Sequence[_Item], key: Callable[[_Item], Any], work: Callable[[Any, list[_Item]], Sequence[_Output]]
) -> list[_Output]:
    """An output for each item, in order. `work` gets each key with its items, and returns their outputs."""
    positions: dict[Any, list[int]] = {}
    for position, item in enumerate(items):
        positions.setdefault(key(item), []).append(position)
    outputs: dict[int, _Output] = {}
    for shared, members in positions.items():
        outputs |= zip(members, work(shared, [items[at] for at in members]), strict=True)
    return [outputs[position] for position in range(len(items))]


def side_by_side(rows: int, *steps: Callable[[], Any]) -> list[Any]:
    return parallel_map(lambda step: step(), steps, rows)
