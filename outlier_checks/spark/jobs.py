"""Getting small answers, and our own errors, back from the executors."""

import io
import pickle
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from math import isqrt
from typing import Any, TypeVar

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from outlier_checks.common.errors import ConfigError, DataError

_Note = TypeVar("_Note")

NOTE_COLUMNS = "part int, note binary"
"""A note is a pickled value, which is how Spark itself moves Python values between its processes."""

MOST_COLLECTED = 8

_OUR_ERROR = re.compile(r"outlier_checks\.errors\.(Data|Config)Error: (.+(?:\n  .+)*)")
_NOT_INSTALLED = re.compile(r"No module named '(outlier_checks|polars|pydantic|scipy|sklearn|sqlglot)")


@contextmanager
def our_errors() -> Iterator[None]:
    """Spark hands over an executor's error only as the text of its traceback."""
    try:
        yield
    except PySparkException as error:
        if ours := _OUR_ERROR.search(str(error)):
            raise (DataError if ours[1] == "Data" else ConfigError)(ours[2]) from None
        if absent := _NOT_INSTALLED.search(str(error)):
            raise ConfigError(
                f"The executors' Python cannot import {absent[1]}. Install outlier-checks on every "
                "executor, or point PYSPARK_PYTHON to a Python that has it."
            ) from None
        raise


def collected(frame: DataFrame) -> pl.DataFrame:
    with our_errors():
        return pl.DataFrame(frame.toArrow())


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """NumPy pickles records that hold text one by one, which takes seconds for a report's samples."""
        if isinstance(value, np.ndarray) and value.dtype.names and value.dtype.hasobject:
            return _records, (value.dtype, value.shape, {name: value[name] for name in value.dtype.names})
        return NotImplemented


def _records(dtype: np.dtype, shape: tuple[int, ...], fields: dict[str, np.ndarray]) -> np.ndarray:
    records = np.empty(shape, dtype)
    for name, values in fields.items():
        records[name] = values
    return records


def as_note(value: Any, part: int = 0) -> pa.Table:
    _Pickler(note := io.BytesIO()).dump(value)
    return pa.table({"part": pa.array([part], pa.int32()), "note": [note.getvalue()]})


def notes_in(frame: DataFrame) -> list[Any]:
    return [pickle.loads(note) for note in collected(frame.select("part", "note")).sort("part")["note"]]


def merged_notes(frame: DataFrame, merge: Callable[[_Note, _Note], _Note], parts: int = 1) -> _Note | None:
    """The notes of all partitions, folded in order. None where there are no rows.

    Give the number of `parts` where notes are large: executors then fold them until few are left.
    """

    def fold(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        rows = (row for batch in batches for row in batch.to_pylist())
        if first := next(rows, None):
            merged = reduce(merge, (pickle.loads(row["note"]) for row in rows), pickle.loads(first["note"]))
            yield from as_note(merged, first["part"]).to_batches()

    notes = frame.select("part", "note").where("note is not null")
    while parts > MOST_COLLECTED:
        parts = isqrt(parts)
        notes = notes.repartition(parts, "part").sortWithinPartitions("part").mapInArrow(fold, NOTE_COLUMNS)
    return reduce(merge, few) if (few := notes_in(notes)) else None
