"""Numbers, timestamps and durations as a reason shows them, for many values at once."""

from collections.abc import Callable

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats

Rounding = Callable[[Floats], Floats]

_POWERS = 10.0 ** np.arange(23)  # all exact
_SIGNIFICANT = 6
_MIN_DECIMALS = 2
_NOISE = 1e-7
_YEAR_1, _YEAR_9999 = -62_135_596_800.0, 253_402_300_800.0


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def down(values: Floats) -> Floats:
    """Floor, forgiving the noise that makes 0.7 × 10 less than 7."""
    return np.floor(values + _NOISE)


def up(values: Floats) -> Floats:
    return np.ceil(values - _NOISE)


def decimal_scale(values: Floats, significant: int, fewest_decimals: int) -> Floats:
    """The power of ten that leaves so many digits before the point; NaN where no exact one does."""
    with np.errstate(all="ignore"):
        decimals = significant - 1 - np.floor(np.log10(np.abs(values)))
        scale = _POWERS.take(np.fmax(decimals, fewest_decimals).clip(0, 22).astype(np.intp))
    scale[decimals > 22] = np.nan
    return scale


def round_at(values: Floats, scale: Floats | float, rounding: Rounding = np.rint) -> Floats:
    with np.errstate(all="ignore"):
        scaled = values * scale
        return np.where(np.abs(scaled) < 2**53, rounding(scaled) / scale, values) + 0.0  # no minus zero


def round_number(values: Floats, rounding: Rounding = np.rint) -> Floats:
    return round_at(values, decimal_scale(values, _SIGNIFICANT, _MIN_DECIMALS), rounding)


def round_seconds(values: Floats, rounding: Rounding = np.rint) -> Floats:
    return round_at(values, np.where(np.abs(values) < 60, 1000.0, 1.0), rounding)


def _microseconds(seconds: Floats) -> pl.Series:
    return pl.Series(np.rint(seconds * 1e6)).cast(pl.Int64, strict=False)


def timestamps(seconds: Floats, zone: str | None) -> pl.Series:
    return _microseconds(seconds.clip(_YEAR_1, _YEAR_9999)).cast(pl.Datetime("us", zone))


def durations(seconds: Floats) -> pl.Series:
    return _microseconds(seconds).cast(pl.Duration("us"))


def timestamp_text(moments: pl.Series) -> pl.Series:
    return moments.dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")


def duration_text(seconds: Floats) -> pl.Series:
    text = durations(np.abs(seconds)).dt.to_string("polars").replace("0µs", "0s")
    return pl.Series(["", "-"]).gather((seconds < 0).astype(np.uint32)) + text
