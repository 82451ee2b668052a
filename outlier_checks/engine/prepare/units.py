"""Converts each judged column to floats. Its `Unit` converts them back to typed values and to text."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from outlier_checks.common import rounding
from outlier_checks.common.arrays import Floats, blocks
from outlier_checks.common.errors import DataError
from outlier_checks.common.number_format import number_text
from outlier_checks.common.rounding import Rounding
from outlier_checks.common.value_types import Kind
from outlier_checks.expressions.evaluate import kind_of

_EXACT_IN_FLOAT = 2**53
_SAMPLED_FOR_ORIGIN = 10_000
_MAX_DAYS = 95_000_000  # from 1970: Polars' calendar ends near the year 262,000
_UNITS_IN_DAY = {"ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
_DIGITS_OF_FLOAT32 = 6  # that it always keeps
_SMALLEST_ROUNDED, _LARGEST_ROUNDED = 1e-4, 1e6  # between these, scaling by a power of ten is exact


def standard(series: pl.Series) -> pl.Series:
    """Typed values as Float64, Datetime or Duration in microseconds, or Int128 where a float would round."""
    dtype = series.dtype
    if dtype == pl.Float64:
        return series
    if dtype.is_float():
        return _as_written(series)
    if dtype.is_integer() or (isinstance(dtype, pl.Decimal) and dtype.scale == 0):
        largest = max(abs(int(extreme or 0)) for extreme in (series.min(), series.max()))  # type: ignore[arg-type]
        return series.cast(pl.Int128 if largest > _EXACT_IN_FLOAT else pl.Float64)
    if dtype in (pl.Datetime, pl.Date):
        require_finite_dates(series)
        return series.cast(pl.Datetime("us", getattr(dtype, "time_zone", None)))
    if dtype in (pl.Duration, pl.Time):
        return series.cast(pl.Duration("us"))
    if dtype in (pl.Decimal, pl.Boolean, pl.Null):
        return series.cast(pl.Float64)
    raise DataError(
        f"Column {series.name!r} holds {dtype}, but rules judge numbers, timestamps and durations."
    )


def require_finite_dates(column: pl.Series) -> None:
    """SQL's `infinity` arrives as the largest date, on which Polars panics."""
    dtype = column.dtype
    if isinstance(dtype, pl.List | pl.Array):
        require_finite_dates(column.explode(empty_as_null=False, keep_nulls=False))
    elif isinstance(dtype, pl.Struct):
        for field in column.struct.unnest():
            require_finite_dates(field.alias(column.name))
    elif dtype in (pl.Date, pl.Datetime):
        per_day = _UNITS_IN_DAY[dtype.time_unit] if isinstance(dtype, pl.Datetime) else 1
        extremes = pl.Series([column.to_physical().min(), column.to_physical().max()], dtype=pl.Float64)
        if (extremes.abs() / per_day > _MAX_DAYS).any():
            raise DataError(
                f"Column {column.name!r} holds infinity, or a date too far away to judge or to write as "
                "text. Make it null in its source, or make the column text."
            )


@np.errstate(all="ignore")
def _as_written(narrow: pl.Series) -> pl.Series:
    """Each float as its shortest decimal. A plain cast makes the 32-bit 0.1 more than 0.1.

    Rounding to more and more digits finds it for most 32-bit floats. The others go through text.
    """
    if narrow.dtype != pl.Float32:
        return narrow.cast(pl.String).cast(pl.Float64)
    values = narrow.to_numpy()
    wide = values.astype(float)
    for block in blocks(len(wide), 1 << 14):
        given, out = values[block], wide[block]
        exact, scale = out.copy(), rounding.decimal_scale(out, _DIGITS_OF_FLOAT32, 0)
        is_open = (np.abs(exact) >= _SMALLEST_ROUNDED) & (np.abs(exact) < _LARGEST_ROUNDED)
        others = np.flatnonzero(~is_open & (exact != 0) & (exact == exact))
        if len(others):
            out[others] = pl.Series(given[others]).cast(pl.String).cast(pl.Float64)
        while is_open.any():
            rounded = np.rint(exact * scale) / scale
            fits = is_open & (rounded.astype(np.float32) == given)
            out[:] = np.where(fits, rounded, out)
            is_open ^= fits
            scale *= 10
    return pl.Series(narrow.name, wide).zip_with(narrow.is_not_null(), pl.Series([None], dtype=pl.Float64))


def _as_array(values: pl.Series) -> Floats:
    """NumPy makes any copy that is needed: it allocates large arrays faster than Polars does."""
    if values.n_chunks() == 1 and not values.has_nulls():
        return values.to_numpy()
    array = np.empty(len(values))
    for block in blocks(len(values)):
        array[block] = values[block].fill_null(np.nan).to_numpy()
    return array


def _integer(value: int) -> pl.Series:
    return pl.Series([value], dtype=pl.Int128)


@dataclass(frozen=True)
class Unit:
    """Timestamps count seconds since 1970 and durations seconds. Huge integers count from `origin`."""

    kind: Kind = "number"
    origin: int = 0
    zone: str | None = None
    whole_limits: tuple[int, ...] = ()  # of a range on huge integers: a float would round them

    @classmethod
    def of(cls, values: pl.Series) -> "Unit":
        origin = 0
        if values.dtype == pl.Int128 and len(present := values.drop_nulls()):
            sample = present.sample(min(len(present), _SAMPLED_FOR_ORIGIN), seed=0)
            middle = sample.sort()[len(sample) // 2]
            origin = middle if abs(middle) > _EXACT_IN_FLOAT // 2 else 0
        return cls(kind_of(values.dtype) or "number", origin, getattr(values.dtype, "time_zone", None))

    @property
    def is_plain(self) -> bool:
        return self.kind == "number" and not self.holds_huge_integers

    @property
    def holds_huge_integers(self) -> bool:
        return bool(self.origin or self.whole_limits)

    def encode(self, values: pl.Series) -> Floats:
        """Standard values as floats, NaN where missing. May share the caller's memory."""
        if values.dtype.is_temporal():
            return values.to_physical().cast(pl.Float64).to_numpy() / 1e6
        if values.dtype == pl.Int128:
            return (values - _integer(self.origin)).cast(pl.Float64).to_numpy()
        return _as_array(values) - float(self.origin) if self.origin else _as_array(values)

    def encode_limit(self, limit: float | datetime | timedelta) -> float:
        """A limit from the rules. A time with no zone is read on the column's clock."""
        if not isinstance(limit, datetime | timedelta):
            return float(Fraction(limit) - self.origin)
        if isinstance(limit, timedelta):
            return limit.total_seconds()
        return (
            limit if limit.tzinfo else limit.replace(tzinfo=ZoneInfo(self.zone) if self.zone else UTC)
        ).timestamp()

    def decode(self, values: Floats) -> pl.Series:
        if self.kind == "timestamp":
            return rounding.timestamps(values, self.zone)
        if self.kind == "duration":
            return rounding.durations(values)
        if not self.holds_huge_integers:
            return pl.Series(values, nan_to_null=True)
        integers = pl.Series(np.rint(values)).cast(pl.Int128, strict=False) + _integer(self.origin)
        for limit in self.whole_limits:
            integers = integers.zip_with(pl.Series(values != self.encode_limit(limit)), _integer(limit))
        return integers

    def round(self, values: Floats, direction: Rounding = np.rint) -> Floats:
        """To the precision that a reader needs."""
        if self.holds_huge_integers:
            return direction(values)
        return (rounding.round_number if self.kind == "number" else rounding.round_seconds)(values, direction)

    def text(self, values: Floats) -> pl.Series:
        if self.kind == "timestamp":
            return rounding.timestamp_text(self.decode(values))
        if self.kind == "duration":
            return rounding.duration_text(values)
        return self.decode(values).cast(pl.String) if self.holds_huge_integers else number_text(values)

    def show(self, values: Floats, direction: Rounding = np.rint) -> pl.Series:
        return self.text(self.round(values, direction))

    @property
    def of_distances(self) -> "Unit":
        return Unit("number" if self.kind == "number" else "duration")
