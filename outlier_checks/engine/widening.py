"""Short floats as the decimals that they stand for: 0.1 in 32 bits, merely widened, is more than 0.1."""

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, blocks

_BLOCK = 1 << 15
# By sign and exponent: the most decimals whose step is no finer than the floats' own, so that at most one
# such number rounds to each float. NaN where a scaled value would not be exact.
_DECIMALS = -np.ceil(np.log10(2.0 ** (np.arange(256) - 150)))
_SCALES = np.tile(np.where((_DECIMALS >= 0) & (_DECIMALS <= 11), 10.0**_DECIMALS, np.nan), 2)


def widened(series: pl.Series) -> pl.Series:
    """Equal to a cast through text, which takes several times as long."""
    if series.dtype != pl.Float32:
        return _through_text(series)
    short, wide = series.to_numpy(), np.empty(len(series))
    for block in blocks(len(series), _BLOCK):
        wide[block] = _nearest_decimals(short[block])
    if len(others := np.flatnonzero(np.isnan(wide) & ~np.isnan(short))):
        wide[others] = _through_text(series.gather(others)).to_numpy()
    return pl.Series(series.name, wide, nan_to_null=series.has_nulls())


@np.errstate(invalid="ignore")
def _nearest_decimals(short: np.ndarray) -> Floats:
    """The decimal with the fewest digits that rounds to each value, or NaN."""
    scale = _SCALES.take(short.view(np.uint32) >> 23)
    scaled = short * scale
    coarse = np.rint(scaled) / scale
    fine = np.rint(scaled * 10) / (scale * 10)
    fine[fine.astype(np.float32) != short] = np.nan
    np.copyto(fine, short, where=short == 0)
    return np.where(coarse.astype(np.float32) == short, coarse, fine)


def _through_text(series: pl.Series) -> pl.Series:
    return series.cast(pl.String).cast(pl.Float64)
