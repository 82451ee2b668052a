"""Getting small answers, and our own errors, back from the executors."""

import pickle
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any, TypeVar

import polars as pl
import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from outlier_checks.errors import ConfigError, DataError

_Note = TypeVar("_Note")

NOTE_COLUMNS = "part int, note binary"
"""A note is a pickled value, which is how Spark itself moves Python values between its processes."""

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


def as_note(value: Any, part: int = 0) -> pa.Table:
    return pa.table({"part": pa.array([part], pa.int32()), "note": [pickle.dumps(value)]})


def notes_in(frame: DataFrame) -> list[Any]:
    return [pickle.loads(note) for note in collected(frame.select("note"))["note"]]


def merged_notes(frame: DataFrame, merge: Callable[[_Note, _Note], _Note]) -> _Note | None:
    """The notes of all partitions, folded in order on one executor. None where there are no rows."""

    def fold(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        notes = (pickle.loads(note.as_py()) for batch in batches for note in batch["note"])
        if (first := next(notes, None)) is not None:
            yield from as_note(reduce(merge, notes, first)).to_batches()

    notes = frame.select("part", "note").where("note is not null").repartition(1).sortWithinPartitions("part")
    return next(iter(notes_in(notes.mapInArrow(fold, NOTE_COLUMNS))), None)
