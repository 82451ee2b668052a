"""Flat JSON records that bring no new key and no new type, read by Arrow at several times Python's speed."""

from collections.abc import Mapping
from types import SimpleNamespace

import polars as pl
import pyarrow as pa
import pyarrow.json

from outlier_checks.io.cell_types import EXACT_IN_FLOAT, CellTypes
from outlier_checks.io.text_files import joined

_ARROW_TYPES = {
    frozenset(): pa.null(),
    frozenset([bool]): pa.bool_(),
    frozenset([int]): pa.int64(),
    frozenset([float]): pa.float64(),
    frozenset([int, float]): pa.float64(),
    frozenset([str]): pa.string(),
}
_ONE_OBJECT = r"\A[ \t]*\{(?s:.*)\}[ \t\r\n]*\z"
_PIECE_BYTES = 2 << 20


def familiar_columns(records: pl.Series, known: Mapping[str, CellTypes]) -> list[pl.Series] | None:
    """A column for each known key, or None if the records hold anything that needs a closer look."""
    if not known or any(each.types not in _ARROW_TYPES or each.is_mixed for each in known.values()):
        return None
    data = joined(records)
    is_sparse = len(known) * len(records) >= len(data)
    if is_sparse or not records.str.contains(_ONE_OBJECT).all():
        return None
    try:
        schema = pa.schema([(key, _ARROW_TYPES[each.types]) for key, each in known.items()])
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(block_size=_PIECE_BYTES),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)  # an escape can spell half of an emoji
    except (pa.ArrowException, UnicodeError):
        return None
    if table.num_rows != len(records):
        return None
    columns = [
        pl.Series(SimpleNamespace(__arrow_c_stream__=column.__arrow_c_stream__)).cast(each.dtype).rechunk()
        for column, each in zip(table.columns, known.values(), strict=True)
    ]
    # Arrow rounds a huge integer among floats, and takes more spellings of NaN than Python does.
    floats = (column for column in columns if column.dtype == pl.Float64)
    return columns if all((column.abs() < EXACT_IN_FLOAT).all() for column in floats) else None
