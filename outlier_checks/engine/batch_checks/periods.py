"""The period of a batch: its start, as ISO text on the batch's own clock, so that periods sort as text."""

from datetime import date, datetime

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats
from outlier_checks.common.errors import ConfigError
from outlier_checks.common.rounding import timestamp_text, timestamps

DateLike = str | date


def period_starts(seconds: Floats, every: str) -> pl.Series:
    return timestamps(seconds, None).dt.truncate(every)


def period_text(starts: pl.Series) -> list[str]:
    return timestamp_text(starts).to_list()


def parse_date(given: DateLike, setting: str) -> datetime:
    try:
        return datetime.fromisoformat(str(given)).replace(tzinfo=None)
    except ValueError:
        raise ConfigError(f"{setting} is {given!r}. Write a date such as 2024-01-31.") from None


def period_of(moment: datetime, every: str) -> str:
    return period_text(pl.Series([moment]).dt.truncate(every))[0]


def periods_between(first: str, last: str, every: str) -> int:
    start, end = (datetime.fromisoformat(each) for each in (first, last))
    starts = pl.Series([start])
    length = (starts.dt.offset_by(every) - starts)[0]  # in Polars, since Python has no year past 9999
    return round((end - start) / length)


def seconds_of(periods: list[str]) -> Floats:
    return np.array(periods, "datetime64[s]").astype(float)
