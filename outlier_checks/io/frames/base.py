"""What the frames of all libraries share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints, Mask
from outlier_checks.common.errors import DataError, missing_columns


class Frame(ABC):
    """A `Table` around one library's frame."""

    def __init__(self, native: Any) -> None:
        self.native = native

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
        """Files and Polars need each name once."""
        names: dict[str, None] = {}
        for name in self.names():
            while name in names:
                name += "_"
            names[name] = None
        return list(names)

    def locate(self, rows: Ints) -> pl.DataFrame:
        return pl.DataFrame(schema={"file": pl.String, "line": pl.Int64}).clear(len(rows))

    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def _converted(self, names: Sequence[str], positions: Sequence[int]) -> pl.DataFrame:
        """The columns at these positions, under these names."""

    def select(self, names: Sequence[str]) -> pl.DataFrame:
        return self._converted(names, self.positions(names))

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
    def to_arrow(self) -> Any: ...
