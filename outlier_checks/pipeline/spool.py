"""Keeps the prepared columns of a batch that is too large for memory in a temporary file."""

import pickle
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Mask
from outlier_checks.engine.engine import Engine
from outlier_checks.engine.prepare.batch import Batch
from outlier_checks.engine.prepare.concat import COLUMN_FIELDS, concat_batches
from outlier_checks.io.atomic import explaining_write_errors
from outlier_checks.io.source import Source

CELLS_IN_MEMORY = 48_000_000
_PARTS_IN_MEMORY = 8  # a part is this many times smaller than the largest batch that is kept in memory

_MAX_MAPPED = 64  # columns at once, since each mapping holds a file descriptor


class ArrayFile:
    """A temporary file of arrays. It has no name, so even a kill leaves nothing behind."""

    def __init__(self) -> None:
        with explaining_write_errors(Path(gettempdir())):
            self._file = TemporaryFile(buffering=0)  # noqa: SIM115 - lives as long as its arrays
        weakref.finalize(self, self._file.close)

    def add(self, array: np.ndarray) -> Callable[[], np.ndarray]:
        """Returns a function that maps the array, which must not be empty, for as long as it is used."""
        start = self._file.seek(-self._file.seek(0, 2) % 8, 2)  # aligned for any type
        with explaining_write_errors(Path(gettempdir())):
            unwritten = np.ascontiguousarray(array).data.cast("B")
            while unwritten:
                unwritten = unwritten[self._file.write(unwritten) :]
        return partial(self._mapped, array.dtype, start, len(array))

    def _mapped(self, dtype: np.dtype, start: int, length: int) -> np.ndarray:
        return np.asarray(np.memmap(self._file, dtype, "r", start, length))


class SpooledBatch:
    """The consecutive parts of a batch, which are read back one at a time."""

    def __init__(self, parts: Iterable[Batch], part_cells: int) -> None:
        """`part_cells` is about how many values may be in memory at once."""
        self.part_cells, self._file = part_cells, ArrayFile()
        self._parts: list[tuple[Batch, dict[str, dict[str, Callable[[], pl.Series]]]]] = []
        self.dtypes: dict[str, pl.DataType] = {}  # of the judged columns
        for part in (part for part in parts if part.rows):
            for name, values in part.values.items():
                if self.dtypes.get(name, pl.Float64) == pl.Float64:
                    self.dtypes[name] = values.dtype
            columns = {
                field: {name: self._add(column, field) for name, column in getattr(part, field).items()}
                for field in COLUMN_FIELDS
            }
            self._parts.append((replace(part, values={}, unreadable={}, keys={}, selections={}), columns))
        self.rows, self.zones = sum(part.rows for part, _ in self._parts), self._parts[0][0].zones

    def _add(self, column: pl.Series, field: str) -> Callable[[], pl.Series]:
        if field == "values" and column.dtype == pl.Float64:
            floats = self._file.add(column.to_numpy())
            return lambda: pl.Series(floats().copy() if len(self.dtypes) > _MAX_MAPPED else floats())
        pickled = self._file.add(np.frombuffer(pickle.dumps(column), np.uint8))
        return lambda: pickle.loads(pickled().data)

    def filter(self, keep: Mask) -> "SpooledBatch":
        return SpooledBatch(map(Batch.filter, self.parts(), self.split(keep)), self.part_cells)

    def split(self, rows: Mask) -> list[Mask]:
        """A view of the mask for each part."""
        return np.split(rows, np.cumsum([part.rows for part, _ in self._parts])[:-1])

    def parts(
        self, values: Collection[str] | None = None, keys: Collection[str] | None = None
    ) -> Iterator[Batch]:
        """With only these judged and grouping columns, or by default all."""
        wanted = {"values": values, "unreadable": values, "keys": keys, "selections": None}
        for part, columns in self._parts:
            loaded: dict[str, Any] = {
                field: {
                    name: load() for name, load in columns[field].items() if names is None or name in names
                }
                for field, names in wanted.items()
            }
            for name, column in loaded["values"].items():
                if column.dtype == pl.Float64 and self.dtypes[name].is_temporal():  # a part with no value
                    loaded["values"][name] = column.cast(self.dtypes[name], strict=False)
            yield replace(part, **loaded)


def read_prepared(
    engine: Engine, source: Source, chunks: Iterable[pl.DataFrame], cells_in_memory: int
) -> Batch | SpooledBatch:
    """These chunks of the source's columns. They go to disk if they are large and only fences are fitted."""
    first = next(chunks := iter(chunks))
    share, cells = source.progress(), first.height * first.width
    chunks = chain([first], chunks)
    are_fences = all(
        rule.method.evaluator == "fence" for rule in engine.config.rules.values() if rule.is_fitted
    )
    if not are_fences or share == 1 or cells <= share * cells_in_memory:
        return engine.prepare_chunks(chunks, source.parser)
    part_cells = cells_in_memory // _PARTS_IN_MEMORY
    spooled = SpooledBatch(_joined(engine.prepare_each(chunks, source.parser), part_cells), part_cells)
    if pl.Int128 in spooled.dtypes.values():  # huge integers count from one origin
        return concat_batches(spooled.parts())
    return spooled


def _joined(chunks: Iterator[Batch], cells: int) -> Iterator[Batch]:
    """Parts of about so many cells, since every part has a fixed cost for each group and period."""

    def one_part(first: Batch) -> Iterator[Batch]:
        filled = 0
        for chunk in chain([first], chunks):
            filled += chunk.rows * (len(chunk.values) + len(chunk.keys))
            yield chunk
            if filled >= cells:
                return

    return (concat_batches(one_part(first)) for first in chunks)
