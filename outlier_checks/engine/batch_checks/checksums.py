"""Sums over a batch's values, which tell whether two batches are the same in any order of their rows."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from outlier_checks.common.arrays import parallel_map
from outlier_checks.config.config import Config
from outlier_checks.engine.prepare.batch import Batch
from outlier_checks.engine.prepare.groups import word_hashes


class Checksums:
    """Computed only when they are read, added or pickled, since a run that is never written needs none."""

    def __init__(self, by_column: Callable[[], Counter[str]]) -> None:
        self.by_column = by_column

    @classmethod
    def of(cls, config: Config, batch: Batch) -> "Checksums":
        names = [*config.judged_columns, *filter(None, [config.batches.time])]

        def by_column() -> Counter[str]:
            sums = parallel_map(partial(_checksum, batch), names, batch.rows)
            return Counter(dict(zip(names, sums, strict=True)))

        return cls(by_column)

    def __add__(self, other: "Checksums") -> "Checksums":
        return Checksums((self.by_column() + other.by_column()).copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return Checksums, (self.by_column().copy,)


def _checksum(batch: Batch, name: str) -> int:
    column = batch.measure(name, 0)
    if words := column.words:
        return int(word_hashes(words.text) @ words.counts)
    values = np.ascontiguousarray(column.values if column.finite is None else column.values[column.finite])
    return int(values.view(np.uint32).sum(dtype=np.uint64))  # 64-bit words would overflow, and lose signs
