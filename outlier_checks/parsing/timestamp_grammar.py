"""The ways to write a date or timestamp, and the fields in each."""

import re
from collections import Counter

import polars as pl

from outlier_checks.parsing.cells import CELL, evaluate

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:size]: n for n, name in enumerate(MONTHS, 1) for size in (3, 9)} | {"sept": 9}

_YEAR = "(?P<year>[0-9]{4}|[0-9]{2})"
_DAY = "(?P<day>[0-9]{1,2})(?P<ordinal>st|nd|rd|th)?"
_NAME = f"(?P<name>{'|'.join(_MONTH_NUMBERS)})"
_WEEKDAY = r"(?:(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*)\.?,? +)?"
_FRACTION = "(?P<fraction>[.,][0-9]+)?"
_ZONE = "(?: ?(?P<zone>z|(?:utc|gmt)?[-+][0-9]{1,2}(?::?[0-5][0-9])?|utc|gmt))?"
_TIME = (
    "(?P<time>(?:t|,? +|:| at )(?P<hour>[0-9]{1,2})[:.](?P<minute>[0-5][0-9])"
    rf"(?P<seconds>[:.](?P<second>[0-5][0-9]|60){_FRACTION})?(?: *(?P<half>[ap]\.?m\.?))?{_ZONE})?"
)
_COMPACT_TIME = (
    "(?P<time>[t _]?(?P<hour>[0-9]{2}):?(?P<minute>[0-5][0-9])"
    f"(?P<seconds>:?(?P<second>[0-5][0-9]){_FRACTION})?{_ZONE})?"
)
_LAYOUTS = {
    "year first": "(?P<year>[0-9]{4})[-/.年년] ?(?P<month>[0-9]{1,2})[-/.月월] ?(?P<day>[0-9]{1,2})[.日일]?"
    + _TIME,
    # `day` and `month` trade places in a month-first column.
    **{
        mark: f"(?P<day>[0-9]{{1,2}})[{mark}] ?(?P<month>[0-9]{{1,2}})[{mark}] ?{_YEAR}{_TIME}"
        for mark in "/.-"
    },
    "day, name": f"{_WEEKDAY}{_DAY}[-/. ]*{_NAME}[-/., ]*{_YEAR}{_TIME}",
    "name, day": f"{_WEEKDAY}{_NAME}[-/. ]+{_DAY}[-/, ]+{_YEAR}{_TIME}",
    "year, name": f"(?P<year>[0-9]{{4}})[-/ ]{_NAME}[-/ ]{_DAY}{_TIME}",
    "compact": "(?P<year>[0-9]{4})(?P<month>[01][0-9])(?P<day>[0-3][0-9])" + _COMPACT_TIME,
    "serial": f"(?P<serial>[0-9]{{5}}{_FRACTION})",
}
LAYOUTS = {name: f"(?i)^{pattern}$" for name, pattern in _LAYOUTS.items()}
YEAR_LAST = ("/", ".", "-")

SECOND = 1_000_000
DAY = 86_400 * SECOND
SERIAL_OF_1970 = 25_569
_FIELDS = ("month", "name", "half", "zone")


def layouts_of(sample: list[str]) -> Counter[str]:
    found: Counter[str] = Counter()
    for name, pattern in LAYOUTS.items():
        found[name] = sum(1 for _ in filter(re.compile(pattern).search, sample))
        if found.total() == len(sample):
            break
    return +found


def offset_of(zone: str) -> int:
    """Microseconds ahead of UTC."""
    parts = re.search("([-+])([0-9]{1,2}?):?([0-9]{2})?$", zone)
    return int(parts[1] + "60") * (int(parts[2]) * 60 + int(parts[3] or 0)) * SECOND if parts else 0


def fields_of(text: pl.Series, layout: str) -> pl.DataFrame:
    fields = evaluate(text, CELL.str.extract_groups(LAYOUTS[layout])).struct.unnest()
    return fields.with_columns(pl.lit(None, pl.String).alias(name) for name in _FIELDS if name not in fields)


def instants(text: pl.Series, layout: str, month_first: bool, usual_offset: int | None) -> pl.Series:
    """Microseconds since 1970; null for what is no such time, or differs from the column in having a zone."""
    if layout == "serial":
        days = CELL.str.extract(LAYOUTS[layout]).str.replace(",", ".").cast(pl.Float64) - SERIAL_OF_1970
        return evaluate(text, (days * (DAY // 1000)).round().cast(pl.Int64) * 1000)
    fields = fields_of(text, layout)
    year, month, day, hour, minute, second = (
        pl.col(name).cast(pl.Int64, strict=False)
        for name in ("year", "month", "day", "hour", "minute", "second")
    )
    if month_first:
        month, day = day, month
    if "name" in layout:
        month = pl.col("name").str.to_lowercase().replace_strict(_MONTH_NUMBERS, default=None)
    year = pl.when(pl.col("year").str.len_bytes() == 4).then(year).otherwise((year + 31) % 100 + 1969)
    written = (year * 10_000 + month * 100 + day).cast(pl.String).str.zfill(8)
    date = pl.when(year > 0).then(written).str.to_date("%Y%m%d", strict=False).cast(pl.Int64) * DAY

    half = pl.col("half").str.head(1).str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + (half == "p") * 12)
    micros = pl.col("fraction").str.slice(1, 6).str.pad_end(6, "0").cast(pl.Int64, strict=False).fill_null(0)
    clock = (hour * 3600 + minute * 60 + second.fill_null(0)) * SECOND + micros
    offsets = {zone: offset_of(zone) for zone in fields["zone"].drop_nulls().unique()}
    offsets = {zone: offset for zone, offset in offsets.items() if abs(offset) < DAY}
    offset = (
        pl.when(pl.col("zone").is_null()).then(0)
        if usual_offset is None
        else pl.col("zone").replace_strict(offsets, default=None, return_dtype=pl.Int64)
    )
    since_midnight = (
        pl.when(pl.col("time").is_null()).then(-(usual_offset or 0)).when(clock <= DAY).then(clock - offset)
    )
    return fields.select(date + since_midnight).to_series()
