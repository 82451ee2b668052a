"""Canonical text for each cell, so that a row compares equal across file formats and frame libraries."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

import numpy as np
import polars as pl

from outlier_checks.common import rounding
from outlier_checks.common.errors import DataError
from outlier_checks.common.value_types import Kind
from outlier_checks.engine.prepare.columns import is_text
from outlier_checks.engine.prepare.groups import key_text
from outlier_checks.engine.prepare.units import standard
from outlier_checks.expressions.evaluate import kind_of
from outlier_checks.io.cell_types import as_text
from outlier_checks.parsing.parser import MISSING, TextParser

_CODE = r"^0\d+$"  # 007 is not 7
_BARE_NUMBER = r"^\s*[+-]?[\d.,'\s]+([eE][+-]\d+)?\s*$"  # 12A and $5 are not
# Spreadsheets and CSV readers disturb the last digits of a float.
_SIGNIFICANT, _MIN_DECIMALS = 12, 6


def literal_text(cells: pl.Series) -> pl.Series:
    """Each cell as it is written, without parsing numbers or dates."""
    return key_text(
        as_text(cells.alias("")) if cells.dtype.is_nested() or cells.dtype == pl.Object else cells
    )


def value_text(values: pl.Series) -> pl.Series:
    """Canonical text for typed values."""
    if values.dtype.is_float() or values.dtype.is_temporal() or values.dtype == pl.Decimal:
        values = standard(values.alias(""))
    if values.dtype == pl.Float64:
        numbers = values.to_numpy()
        with np.errstate(all="ignore"):
            scale = rounding.decimal_scale(numbers, _SIGNIFICANT, _MIN_DECIMALS)
            rounded = np.where(numbers % 1 == 0, numbers, rounding.round_at(numbers, scale))
        values = pl.Series(rounded)
    return literal_text(values)


class CellFormats:
    """How one batch writes its columns. It is learnt from `sample`, since a few flagged rows cannot tell.

    `judged` names the columns that rules read as numbers, timestamps or durations.
    """

    def __init__(self, parser: TextParser, sample: pl.DataFrame, judged: Iterable[str]) -> None:
        self.parser = TextParser(parser.options, decimal_hint=parser.decimal_hint)
        self._sample, self._judged = sample, set(judged)
        self._dtypes: dict[str, pl.DataType] = {}

    def kind(self, cells: pl.Series) -> Kind | None:
        """What the column of these cells holds; None for words and codes."""
        dtype = self.dtype(cells)
        return None if dtype == pl.Boolean else kind_of(dtype)

    def dtype(self, cells: pl.Series) -> pl.DataType:
        """The type of the column's values, once any text is parsed."""
        if not is_text(cells.dtype):
            return cells.dtype
        if cells.name not in self._dtypes:
            both = (each.alias("").cast(pl.String) for each in (self._sample[cells.name], cells))
            if (sample := next((each for each in both if _blanked(each).count()), None)) is None:
                return cells.dtype
            self._dtypes[cells.name] = self._parsed_type(cells.name, sample)
        return self._dtypes[cells.name]

    def _parsed_type(self, name: str, sample: pl.Series) -> pl.DataType:
        has_codes = name not in self._judged and sample.str.contains(_CODE).any()
        if has_codes or not sample.str.contains(r"\d").any():  # true and false would parse as numbers
            return sample.dtype
        try:
            values, unreadable = self.parser.parse(sample.alias(name))
        except DataError:  # ambiguous, so it stays as it is written
            return sample.dtype
        if name not in self._judged and self.parser.unit(name):
            return sample.dtype
        strays = 0 if unreadable is None else unreadable.sum()
        return values.dtype if values.count() >= max(strays, 1) else sample.dtype

    @cached_property
    def has_decimal_commas(self) -> bool:
        """Whether any column has them. A column of whole numbers follows the others."""
        numbers = (each for each in self._sample if each.dtype == pl.String and self.kind(each) == "number")
        return any(each.alias("").str.contains(r"\d,(\d\d?|\d{4,})$").any() for each in numbers)

    def text(self, cells: pl.Series) -> pl.Series:
        """The canonical text of each cell; null where it is missing."""
        if not is_text(cells.dtype):
            return value_text(cells)
        written = cells.alias("").cast(pl.String)
        text = key_text(_blanked(written))
        if kind := self.kind(cells):
            with suppress(DataError):
                values = value_text(self.parser.parse(written.alias(cells.name), kind).values)
                is_value = values.is_not_null()
                if cells.name not in self._judged:
                    is_value &= ~written.str.contains(_CODE).fill_null(False)
                    if kind == "number":
                        is_value &= written.str.contains(_BARE_NUMBER).fill_null(False)
                return values.zip_with(is_value, text)
        return text

    def notation(self, cells: pl.Series, canonical: pl.Series) -> pl.Series | None:
        """The part of a number's text that canonical text drops, but that still tells two cells apart.

        That is the unit of a judged value ($5 is not €5), and the trailing zeros of any other (version 1.10
        is not 1.1). A typed number has neither, so it matches both.
        """
        if not is_text(cells.dtype) or self.kind(cells) != "number":
            return None
        if cells.name in self._judged:
            return pl.repeat(unit, len(cells), eager=True) if (unit := self.parser.unit(cells.name)) else None
        zeros = cells.alias("").cast(pl.String).str.extract(r"[1-9](0*)\s*$")
        return pl.select(pl.when(canonical.alias("").str.contains(".", literal=True)).then(zeros)).to_series()


def _blanked(text: pl.Series) -> pl.Series:
    is_missing = text.str.strip_chars().str.to_lowercase().is_in(list(MISSING))
    return pl.select(pl.when(~is_missing).then(text)).to_series()
