"""Arrow tables and record batches."""

from collections.abc import Sequence
from typing import Any, Self

import polars as pl
import pyarrow as pa

from outlier_checks.arrays import Ints, Mask
from outlier_checks.frames.base import Frame
from outlier_checks.frames.polars_frame import scattered


class ArrowFrame(Frame):
    def __init__(self, native: Any) -> None:
        super().__init__(pa.table(native) if isinstance(native, pa.RecordBatch) else native)

    def names(self) -> list[str]:
        return self.native.column_names

    def select(self, names: Sequence[str]) -> pl.DataFrame:
        return pl.DataFrame(
            [
                pl.Series(name, self.native.column(at))
                for name, at in zip(names, self.positions(names), strict=True)
            ]
        )

    def cells(self) -> pl.DataFrame:
        return pl.DataFrame(self.to_arrow())

    def filter(self, keep: Mask) -> Self:
        return type(self)(self.native.filter(keep))

    def take(self, rows: Ints) -> Self:
        return type(self)(self.native.take(rows))

    def replace(self, name: str, rows: Ints, values: pl.Series) -> Self:
        [position] = self.positions([name])
        field = self.native.field(position)
        column = scattered(self.select([name]).to_series(), rows, values).to_arrow()
        if pa.types.is_dictionary(field.type):
            column = column.cast(field.type.value_type).dictionary_encode()
        field = field.with_nullable(field.nullable or values.has_nulls())
        return type(self)(self.native.set_column(position, field, column.cast(field.type, safe=False)))

    def append(self, ours: pl.DataFrame) -> Self:
        table = self.native
        for name, column in zip(ours.columns, ours.to_arrow().columns, strict=True):
            table = table.append_column(name, column)
        return type(self)(table)

    def convert(self, ours: pl.DataFrame, aligned: bool = False) -> Any:
        return ours.to_arrow()

    def to_arrow(self) -> Any:
        return self.native.rename_columns(self.distinct_names()).replace_schema_metadata(
            self.native.schema.metadata
        )
