"""Floats travel and are cached as short runs of bytes, so that Spark never handles them one by one."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from outlier_checks.common.arrays import Floats, Ints

_BLOCK_CELLS = 512  # Spark caches 10,000 rows at a time, however long they are


def packed(points: Floats, counts: Ints) -> tuple[Ints, Ints, pa.Array]:
    """`points` holds the rows of one owner after another. Returns each block's owner, rows and bytes."""
    ends, width = np.cumsum(counts), points.size // max(len(points), 1)
    edges = np.union1d(np.arange(0, len(points), max(_BLOCK_CELLS // max(width, 1), 1)), np.append(ends, 0))
    buffers = [None, pa.py_buffer(edges.astype(np.int64) * width * 8), pa.py_buffer(points.tobytes())]
    blocks = pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)
    return np.searchsorted(ends, edges[:-1], side="right"), np.diff(edges), blocks


def unpacked(blocks: pa.Table | pa.RecordBatch) -> Floats:
    return np.frombuffer(bytearray().join(blocks["values"].to_pylist()))


def by_number(blocks: pa.Table | pa.RecordBatch, column: str = "number") -> Iterator[tuple[int, pa.Table]]:
    """The blocks of each value of an integer column."""
    blocks = blocks.sort_by(column)
    numbers, starts, sizes = np.unique(blocks[column].to_numpy(), return_index=True, return_counts=True)
    return (
        (int(each), blocks.slice(at, size)) for each, at, size in zip(numbers, starts, sizes, strict=True)
    )
