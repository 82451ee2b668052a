"""Arrow tables and record batches."""

from collections.abc import Sequence
from typing import Any, Self

import polars as pl
import pyarrow as pa

from outlier_checks.common.arrays import Ints
from outlier_checks.io.arrow_columns import take_rows, to_polars, with_cells
from outlier_checks.io.frames.base import Frame


class ArrowFrame(Frame):
    def __init__(self, native: Any) -> None:
        super().__init__(pa.table(native) if isinstance(native, pa.RecordBatch) else native)

    def names(self) -> list[str]:
        return self.native.column_names

    def _converted(self, names: Sequence[str], positions: Sequence[int]) -> pl.DataFrame:
        columns = (to_polars(self.native.column(at), self.native.field(at)) for at in positions)
        return pl.DataFrame(dict(zip(names, columns, strict=True)))

    def take(self, rows: Ints) -> Self:
        return type(self)(take_rows(self.native, rows))

    def replace(self, name: str, rows: Ints, values: pl.Series) -> Self:
        [position] = self.positions([name])
        field = self.native.field(position)
        column = with_cells(field, self.native.column(position), rows, values)
        field = field.with_nullable(field.nullable or values.has_nulls())
        return type(self)(self.native.set_column(position, field, column))

    def append(self, ours: pl.DataFrame) -> Self:
        table = self.native
        for name, column in zip(ours.columns, ours.to_arrow().columns, strict=True):
            table = table.append_column(name, column)
        return type(self)(table)

    def convert(self, ours: pl.DataFrame, aligned: bool = False) -> Any:
        return ours.to_arrow()

    def to_arrow(self, whole: Frame | None = None) -> Any:
        return self.native.rename_columns(self.distinct_names()).replace_schema_metadata(
            self.native.schema.metadata
        )
