"""One spelling for each key, so that 1, 1.0 and "1" are the same group in Parquet and in CSV."""

import polars as pl

from outlier_checks.common.errors import DataError
from outlier_checks.common.rounding import timestamp_text

# Not "NA" or "None": they are a country and a category as often as they are missing.
_SPELLINGS = {
    **dict.fromkeys(["", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "<NA>", "NULL", "null"]),
    **dict.fromkeys(["True", "TRUE"], "true"),
    **dict.fromkeys(["False", "FALSE"], "false"),
}
_WHOLE = r"^(-?(?:0|[1-9]\d*))\.0*$"
_EXPONENT = r"^-?\d(\.\d+[eE][+-]?|[eE][+-])\d+$"
_TIMESTAMP = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d"


def key_text(keys: pl.Series) -> pl.Series:
    """Null for a missing key. Other zeros in text stay: 007 and 7, or 3.1 and 3.10, are different codes."""
    name, dtype, keys = keys.name, keys.dtype, keys.alias("")
    if dtype.is_integer() or dtype in (pl.Boolean, pl.Date, pl.Time, pl.Null):
        return keys.cast(pl.String)
    if isinstance(dtype, pl.BaseExtension):
        return key_text(keys.ext.storage().alias(name))
    if dtype == pl.Decimal:
        return keys.cast(pl.String).str.replace(r"\.0*$|(\.\d*[1-9])0+$", "${1}")
    if dtype.is_float():
        return _float_text(keys)
    if dtype == pl.Datetime:
        return timestamp_text(keys.dt.convert_time_zone("UTC"))
    if dtype == pl.Duration:
        return keys.dt.to_string("polars")
    if dtype == pl.Binary:
        return keys.bin.encode("hex")
    if dtype.is_nested() or dtype == pl.Object:
        raise DataError(
            f"Column {name!r} holds {dtype}, which cannot be a key. Use a column of plain values."
        )
    text = keys.cast(pl.String).str.strip_chars().str.normalize("NFC").replace(_SPELLINGS)
    return _respelt(text) if text.str.contains(r"^-?\d+[-.eE]").any() else text


def _float_text(keys: pl.Series) -> pl.Series:
    number = pl.lit(keys).fill_nan(None)
    whole = pl.when(number == number.floor()).then(number).cast(pl.Int128, strict=False)
    return pl.select(pl.coalesce(whole.cast(pl.String), number.cast(pl.String))).to_series()


def _respelt(text: pl.Series) -> pl.Series:
    def matching(pattern: str) -> pl.Series:
        return pl.select(pl.when(text.str.contains(pattern)).then(text)).to_series()

    stamps = matching(_TIMESTAMP).str.replace("T", " ").str.replace(r"^(.{16})($|[^:])", "${1}:00${2}")
    formats = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f%#z")
    return pl.select(
        pl.coalesce(
            _float_text(matching(_EXPONENT).cast(pl.Float64, strict=False)),
            *(timestamp_text(stamps.str.to_datetime(each, strict=False)) for each in formats),
            text.str.replace(_WHOLE, "${1}"),
        )
    ).to_series()
