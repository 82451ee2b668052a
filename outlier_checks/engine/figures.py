"""Numbers, timestamps and durations as a reason shows them, for many values at once."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl

from outlier_checks.arrays import Floats

Rounding = Callable[[Floats], Floats]

_POWERS = 10.0 ** np.arange(23)  # all exact
_SIGNIFICANT = 6
_FEWEST_DECIMALS = 2
_LONGEST_PLAIN = 1e16  # from here on, Polars writes an exponent
_PLAIN_TEXT = pl.col("value").cast(pl.String).str.strip_suffix(".0")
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
    return round_at(values, decimal_scale(values, _SIGNIFICANT, _FEWEST_DECIMALS), rounding)


def round_seconds(values: Floats, rounding: Rounding = np.rint) -> Floats:
    return round_at(values, np.where(np.abs(values) < 60, 1000.0, 1.0), rounding)


def number_text(values: Floats) -> pl.Series:
    """The shortest text that reads back as each value, with commas between thousands."""
    frame = pl.Series("value", values).to_frame().select_seq(_PLAIN_TEXT)
    sizes = np.abs(values)
    digits = np.ones(len(values), np.int8)
    for power in _POWERS[1:16]:
        if not (reaches := (sizes >= power) & (sizes < _LONGEST_PLAIN)).any():
            break
        digits += reaches
    if not (commas := (int(digits.max(initial=1)) - 1) // 3):
        return frame.to_series()
    shape = [pl.Series("digits", digits), pl.Series("sign", (values < 0).view(np.int8))]
    return frame.hstack(shape).select_seq(_with_commas(commas)).to_series()


@cache
def _with_commas(most: int) -> pl.Expr:
    text, digits = pl.col("value"), pl.col("digits")
    # Where each piece starts. One that a shorter number lacks starts at 0, and is left out.
    starts = [
        pl.when(digits > 3 * n).then(digits - 3 * n + pl.col("sign")).otherwise(0) for n in range(most, 0, -1)
    ]
    pieces = [text.str.slice(start, end - start) for start, end in pairwise([pl.lit(0), *starts])]
    present = [pl.when(end > 0).then(piece) for piece, end in zip(pieces, starts, strict=True)]
    return pl.concat_str(*present, text.str.slice(starts[-1]), separator=",", ignore_nulls=True)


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
