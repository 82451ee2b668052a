"""Blanks the values that a rule declares under `missing`, in the engine's copy of a column."""

from collections.abc import Sequence

import polars as pl


def blank_text(cells: pl.Series, missing: Sequence[str]) -> pl.Series:
    """Before parsing, so that a word such as ERR is not counted as an unreadable cell."""
    if cells.dtype.base_type() not in (pl.String, pl.Categorical, pl.Enum):
        return cells
    text = cells.alias("").cast(pl.String)
    return text.set(text.str.strip_chars().is_in(missing).fill_null(False), None).alias(cells.name)


def blank_values(values: pl.Series, missing: Sequence[str]) -> pl.Series:
    """After parsing, so that -999 also matches -999.0 and -999,00, and a date matches in any format."""
    if not missing or values.dtype == pl.Duration:
        return values
    text = pl.Series(missing)
    if isinstance(values.dtype, pl.Datetime):
        dates = text.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)
        is_missing = values.dt.replace_time_zone(None).is_in(dates.drop_nulls().implode())
    else:
        is_missing = values.is_in(text.cast(values.dtype, strict=False).drop_nulls().implode())
    return pl.select(pl.when(~is_missing).then(values)).to_series().alias("")
