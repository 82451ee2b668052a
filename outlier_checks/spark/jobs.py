"""Gets small results, and our own errors, back from the executors."""

import io
import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from math import isqrt
from operator import add
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from outlier_checks.common.errors import ConfigError, DataError

PAYLOAD_COLUMNS = "partition int, payload binary"
"""A payload is a pickled value, which is how Spark itself moves Python values between its processes."""

_MAX_COLLECTED = 8
_OUR_ERROR = re.compile(r"^outlier_checks\.[\w.]+\.(\w+)Error: (.+(?:\n  .+)*)", re.MULTILINE)
_NOT_INSTALLED = re.compile(r"No module named '(outlier_checks|polars|pydantic|scipy|sklearn|sqlglot)")


@contextmanager
def our_errors() -> Iterator[None]:
    """Raises an executor's error as our own. Spark hands it over only as the text of its traceback."""
    try:
        yield
    except PySparkException as error:
        if ours := _OUR_ERROR.findall(str(error)):
            kind, message = ours[-1]
            raise (ConfigError if kind == "Config" else DataError)(message) from None
        if absent := _NOT_INSTALLED.search(str(error)):
            raise ConfigError(
                f"The executors' Python cannot import {absent[1]}. Install outlier-checks on every "
                "executor, or point PYSPARK_PYTHON to a Python that has it."
            ) from None
        raise


def collected(frame: DataFrame) -> pl.DataFrame:
    with our_errors():
        return pl.DataFrame(frame.toArrow())


def to_arrow(frame: pl.DataFrame) -> pa.Table:
    """In the Arrow types that Spark reads: it has no string views."""
    return frame.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())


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


def as_payload(value: Any, partition: int = 0) -> pa.Table:
    payload = io.BytesIO()
    _Pickler(payload).dump(value)
    return pa.table({"partition": pa.array([partition], pa.int32()), "payload": [payload.getvalue()]})


def payloads_in(frame: DataFrame) -> list[Any]:
    """In the order of their partitions."""
    rows = collected(frame.select("partition", "payload")).sort("partition")
    return [pickle.loads(payload) for payload in rows["payload"]]


def sum_of_payloads(frame: DataFrame, partitions: int) -> Any:
    """The payloads added up, or None if there are none. Executors add them until few are left to collect."""

    def add_up(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        rows = (row for batch in batches for row in batch.to_pylist())
        if first := next(rows, None):
            total = reduce(
                add, (pickle.loads(row["payload"]) for row in rows), pickle.loads(first["payload"])
            )
            yield from as_payload(total, first["partition"]).to_batches()

    payloads = frame.select("partition", "payload").where("payload is not null")
    while partitions > _MAX_COLLECTED:
        partitions = isqrt(partitions)
        payloads = payloads.repartition(partitions, "partition").sortWithinPartitions("partition")
        payloads = payloads.mapInArrow(add_up, PAYLOAD_COLUMNS)
    return reduce(add, few) if (few := payloads_in(payloads)) else None
