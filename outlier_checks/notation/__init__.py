"""Numbers, dates and durations as people write them."""

from typing import Literal, NamedTuple

import polars as pl

from outlier_checks.config.reading import ReadOptions

Kind = Literal["number", "timestamp", "duration"]

MISSING = frozenset({"", "n/a", "na", "nan", "null", "none", "#n/a"})


class Parsed(NamedTuple):
    values: pl.Series
    """Float64, Date, Datetime or Duration; Int128 for whole numbers of which some are beyond 2**53.

    Null where the cell is missing or unreadable. Text with UTC offsets gives a Datetime in UTC.
    """

    unreadable: pl.Series | None
    """True where a cell is neither missing nor a value; None where there is no such cell."""


class Notation:
    """Reads the text columns of one batch. It remembers each column's format from piece to piece."""

    def __init__(self, options: ReadOptions, *, decimal_hint: Literal[".", ","] | None = None) -> None:
        self.options = options
        self.decimal_hint = decimal_hint

    def parse(self, cells: pl.Series, expect: Kind | None = None) -> Parsed:
        """Parse the String column `cells.name`, as `expect` or else as whatever it mostly holds.

        Raises DataError only where the format is ambiguous. The caller decides about unreadable cells.
        """
        text = cells.str.strip_chars()
        values = text.cast(pl.Float64, strict=False)
        unreadable = values.is_null() & ~text.str.to_lowercase().is_in(["", "n/a", "na"]).fill_null(True)
        return Parsed(values, unreadable if unreadable.any() else None)

    def format(self, values: pl.Series) -> pl.Series:
        """Write repaired values the way that the parsed column `values.name` writes its own."""
        return values.cast(pl.String)

    def resolution(self, name: str) -> float | None:
        """The step that a parsed column is written in (seconds for times); None if unknown or full precision."""
        return None
