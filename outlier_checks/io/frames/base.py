"""The interface of a frame in memory, whatever its library, and the Polars form of it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints, Mask
from outlier_checks.common.errors import DataError, missing_columns
from outlier_checks.io.cell_types import as_text


def no_locations(rows: int) -> pl.DataFrame:
    """`Table.locate` for rows that came from no file."""
    return pl.DataFrame(schema={"file": pl.String, "line": pl.Int64}).clear(rows)


class Frame(ABC):
    """A `Table` around one library's frame."""

    def __init__(self, native: Any) -> None:
        self.native = native
        self._selected: dict[str, pl.Series] = {}

    def __len__(self) -> int:
        return len(self.native)

    def positions(self, wanted: Sequence[str]) -> list[int]:
        names = self.names()
        places = {name: position for position, name in enumerate(names)}
        if missing := [name for name in wanted if name not in places]:
            raise missing_columns(missing, names)
        if len(places) < len(names) and (twice := [name for name in wanted if names.count(name) > 1]):
            raise DataError(f"The data has more than one column named {twice[0]!r}. Rename or drop one.")
        return [places[name] for name in wanted]

    def distinct_names(self) -> list[str]:
        """The column names, with `_` added to repeats, since files and Polars need unique ones."""
        names: dict[str, None] = {}
        for name in self.names():
            while name in names:
                name += "_"
            names[name] = None
        return list(names)

    def locate(self, rows: Ints) -> pl.DataFrame:
        return no_locations(len(rows))

    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def _converted(self, names: Sequence[str], positions: Sequence[int]) -> pl.DataFrame:
        """The columns at these positions, under these names."""

    def select(self, names: Sequence[str]) -> pl.DataFrame:
        """Each column is converted once, for the rules, the key and the duplicates check alike."""
        if new := [name for name in names if name not in self._selected]:
            self._selected.update(zip(new, self._converted(new, self.positions(new)), strict=True))
        return pl.DataFrame([self._selected[name] for name in names])

    def cells(self) -> pl.DataFrame:
        names = self.distinct_names()
        return self._converted(names, range(len(names)))

    def filter(self, keep: Mask) -> Self:
        return self if keep.all() else self.take(np.flatnonzero(keep))

    @abstractmethod
    def take(self, rows: Ints) -> Self: ...

    @abstractmethod
    def replace(self, name: str, rows: Ints, values: pl.Series) -> Self: ...

    @abstractmethod
    def append(self, ours: pl.DataFrame) -> Self: ...

    @abstractmethod
    def convert(self, ours: pl.DataFrame, aligned: bool = False) -> Any:
        """One of our tables in this frame's library. An `aligned` one has a row for each of this frame's."""

    @abstractmethod
    def to_arrow(self, whole: "Frame | None" = None) -> Any:
        """An Arrow table. `whole` is the frame these rows came from; it decides which columns become JSON."""


def with_values(column: pl.Series, rows: Ints, values: pl.Series) -> pl.Series:
    """A copy with these cells set. `Series.scatter` is quicker, but does not take every type."""
    if column.dtype in (pl.Float64, pl.Float32, pl.Int64, pl.Int32):
        return column.clone().scatter(rows, values.cast(column.dtype))
    sources = np.arange(len(column))
    sources[rows] = len(column) + np.arange(len(rows))
    return pl.concat([column, values.cast(column.dtype)]).gather(sources)


class PolarsFrame(Frame):
    native: pl.DataFrame

    def names(self) -> list[str]:
        return self.native.columns

    def _converted(self, names: Sequence[str], positions: Sequence[int]) -> pl.DataFrame:
        columns = map(self.native.to_series, positions)
        return pl.DataFrame([as_text(each) if each.dtype == pl.Object else each for each in columns])

    def filter(self, keep: Mask) -> Self:
        return type(self)(self.native.filter(pl.Series(keep)))

    def take(self, rows: Ints) -> Self:
        return type(self)(self.native[pl.Series(rows)])

    def replace(self, name: str, rows: Ints, values: pl.Series) -> Self:
        column, values = self.native.get_column(name).alias(""), values.alias("")
        if isinstance(column.dtype, pl.Enum):
            labels = pl.concat([column.dtype.categories, values.cast(pl.String).drop_nulls()])
            column = column.cast(pl.Enum(labels.unique(maintain_order=True)))
        return type(self)(self.native.with_columns(with_values(column, rows, values).alias(name)))

    def append(self, ours: pl.DataFrame) -> Self:
        return type(self)(self.native.hstack(ours))

    def convert(self, ours: pl.DataFrame, aligned: bool = False) -> pl.DataFrame:
        return ours

    def to_arrow(self, whole: Frame | None = None) -> Any:
        return self.cells().to_arrow()
