"""Numbers as text with commas between thousands, put together from a table of three digits at a time."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats

_SMALLEST_PLAIN, _LARGEST_PLAIN = 1e-5, 1e16  # beyond these, Polars writes an exponent
_LARGEST_WITH_DECIMALS = 1e9  # with six decimals, as many digits as a float is sure to keep
_LEADING, _NEGATIVE, _FOLLOWING, _DECIMALS, _LAST_DECIMALS, _MORE_DECIMALS = range(0, 6000, 1000)
_NOTHING = _MORE_DECIMALS  # since 000 is trimmed away


@cache
def _triples() -> pl.Series:
    plain = pl.int_range(1000).cast(pl.String)
    padded = plain.str.zfill(3)
    trimmed = padded.str.strip_chars_end("0")
    ways = [plain, "-" + plain, "," + padded, "." + padded, ("." + trimmed).str.strip_suffix("."), trimmed]
    return pl.select(pl.concat(ways, rechunk=True)).to_series()


def aligned(table: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """The lines of a text table. The first `left` columns are flush left, and the others flush right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join([*map(str.ljust, row[:left], widths), *map(str.rjust, row[left:], widths[left:])]).rstrip()
        for row in table
    ]


def percent_text(share: float, decimals: int = 0) -> str:
    """With more decimals where rounding would give 0% or 100% for a share that is neither."""
    while 0 < share < 1 and decimals < 12 and not 0 < round(100 * share, decimals) < 100:
        decimals += 1
    return f"{share:.{decimals * (0 < share < 1)}%}"


def number_text(values: Floats) -> pl.Series:
    """The shortest text that reads back as each value."""
    return pl.DataFrame(pieces := number_pieces(values)).select_seq(pl.concat_str(list(pieces))).to_series()


@np.errstate(all="ignore")
def number_pieces(values: Floats) -> dict[str, pl.Series]:
    """Columns that make `number_text` when joined, for a caller that joins them with more."""
    sizes = np.abs(values)
    is_plain = (sizes < _LARGEST_PLAIN) & ((sizes >= _SMALLEST_PLAIN) | (sizes == 0))
    wholes, millionths = np.floor(sizes), np.rint(sizes * 1e6)
    is_short = is_plain & ((sizes == wholes) | (sizes < _LARGEST_WITH_DECIMALS) & (millionths / 1e6 == sizes))
    millionths -= wholes * 1e6
    irregular = np.flatnonzero(~is_short)
    unusual = irregular[~is_plain[irregular]]
    millionths[irregular] = wholes[unusual] = 0

    places = _whole_places(wholes.astype(np.int64), values < 0)
    places[-1][unusual] = _NOTHING
    decimals, table = _decimal_places(millionths.astype(np.int32)), _triples()
    if len(irregular):  # Polars' own text for these joins the table
        text = pl.Series(values[irregular]).cast(pl.String)
        rest = text.str.strip_chars_start("-0123456789").zip_with(pl.Series(is_plain[irregular]), text)
        decimals = decimals or [np.full(len(values), _NOTHING)]
        decimals[-1][irregular] = len(table) + np.arange(len(rest))
        table = pl.concat([table, rest], rechunk=True)
    return {f"digits {at}": table[each.astype(np.uint32)] for at, each in enumerate(places + decimals)}


def _whole_places(wholes: np.ndarray, is_negative: np.ndarray) -> list[np.ndarray]:
    """Where in the table each three digits are, the highest first."""
    places: list[np.ndarray] = []
    leading = is_negative * np.int16(_NEGATIVE)
    while not places or wholes.any():
        higher = wholes // 1000
        place = (wholes - higher * 1000).astype(np.int16) + leading
        place += (higher > 0) * (_FOLLOWING - leading)
        if places:
            place += (wholes == 0) * (_NOTHING - leading)
        places.insert(0, place)
        wholes = higher
    return places


def _decimal_places(millionths: np.ndarray) -> list[np.ndarray]:
    if not millionths.any():
        return []
    first = millionths // 1000
    second = millionths - first * 1000
    if not second.any():
        return [first + _LAST_DECIMALS]
    return [first + _DECIMALS + (second == 0) * np.int32(_LAST_DECIMALS - _DECIMALS), second + _MORE_DECIMALS]
