from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.parsing.helpers import BAD, parser, read, rewritten

DAY = date(2024, 1, 31)


def at(*time, **zone):
    return datetime(2024, 1, 31, *time, **zone)


def utc(*time):
    return at(*time, tzinfo=UTC)


COLUMNS = [
    {"2024-01-31": DAY, " 2024/1/31": DAY, "2024-02-30": BAD, "31/01/2024": BAD, "24-01-31": BAD},
    {"0001-01-01": date.min, "9999-12-31": date.max, "0000-00-00": BAD},
    {
        "2024-01-31T10:20:30": at(10, 20, 30),
        "2024-01-31 10:20": at(10, 20),
        "2024-01-31 10:20:30.5": at(10, 20, 30, 500_000),
        "2024-01-31 10:20:30.123456789": at(10, 20, 30, 123_456),
        "2024-01-31": at(),
        "2024-01-30 24:00": at(),
        "2024-01-31 25:00": BAD,
        "2024-01-31T10:20:30+01:00": BAD,
    },
    {
        "2024-01-31T10:00:00Z": utc(10),
        "2024-01-31T10:00Z": utc(10),
        "2024-01-31T10:00:00.250Z": utc(10, 0, 0, 250_000),
        "2024-01-31T10:00:01Z": utc(10, 0, 1),
        "2024-01-31T10:00:00+05:30": utc(4, 30),
        "2024-01-31 10:00:00-0800": utc(18),
        "2024-01-31 10:00:00+01": utc(9),
        "2024-01-31 10:00:00 UTC": utc(10),
        "2024-01-31T10:00:00": BAD,
    },
    {"31/01/2024": DAY, "31/1/24": DAY, "1/2/69": date(1969, 2, 1), "01/31/2024": BAD, "01.02.2024": BAD},
    {"1/31/2024 12:05 AM": at(0, 5), "1/31/2024 12:05:09 pm": at(12, 5, 9), "1/31/2024 13:00 PM": BAD},
    {"31 Jan 2024": DAY, "31-JAN-24": DAY, "31st January, 2024": DAY, "31JAN2024": DAY, "31 Foo 2024": BAD},
    {"Jan 31, 2024": DAY, "Wednesday, January 31st 2024": DAY, "Sept. 1, 2024": date(2024, 9, 1)},
    {"Wed, 31 Jan 2024 10:00:00 GMT": utc(10)},
    {"2024년 1월 31일": DAY, "２０２４年１月３１日": DAY, "2024. 1. 31.": DAY},
    {"20240131T102030Z": utc(10, 20, 30)},
    {"1:30:00": timedelta(minutes=90), "-0:00:01.5": timedelta(seconds=-1.5), "1:75:00": BAD, "1:30": BAD},
    {"1:30": timedelta(minutes=90), "100:00": timedelta(hours=100)},
    {
        "PT90M": timedelta(minutes=90),
        "P1DT0.5S": timedelta(1, 0.5),
        "-P1W": timedelta(-7),
        "P1M": BAD,
        "PT": BAD,
    },
    {"1h 30m": timedelta(minutes=90), "2 days 3 hours": timedelta(2, 10_800), "45s": timedelta(0, 45)},
]


@pytest.mark.parametrize("copies", [1, 50])
@pytest.mark.parametrize("column", COLUMNS, ids=lambda column: next(iter(column)))
def test_spellings(column, copies):
    assert read([*column, None, "NaT"] * copies) == [*column.values(), None, None] * copies


def test_digits_are_times_only_where_times_are_expected():
    assert read(["20240131", "20240230", "2024131"], "timestamp") == [DAY, BAD, BAD]
    assert read(["45322", "45322.75"], "timestamp") == [at(), at(18)]
    assert read(["90 min", "2h", "12"], "duration") == [timedelta(minutes=90), timedelta(hours=2), BAD]
    assert read(["20240131", "45322"]) == [20240131, 45322]
    assert read(["90 min"]) == [90]


def test_a_rare_time_of_day_is_kept_and_the_type_then_stays():
    using = parser()
    assert read(["2024-01-31"] * 5000 + ["2024-01-31 10:00"], using=using)[-2:] == [at(), at(10)]
    assert read(["2024-01-31"], using=using) == [at()]


@pytest.mark.parametrize(
    ("cells", "values", "written", "step"),
    [
        (["2024-05-01"], [DAY, None], ["2024-01-31", None], 86_400),
        (["2024-05-01"], [at(), at(1)], ["2024-01-31", "2024-01-31 01:00:00"], 86_400),
        (["5/13/24 3:04 PM"], [at(9), at(9, 0, 1)], ["1/31/24 9:00 AM", "1/31/24 9:00:01 AM"], 60),
        (["2024-05-01T00:00:00+05:30"], [utc(10)], ["2024-01-31T15:30:00+05:30"], 1),
        (["2024-05-01T00:00:00.25Z"], [utc(1, 2, 3, 500_000)], ["2024-01-31T01:02:03.50Z"], 0.01),
        (["01-MAY-24"], [DAY, date(1950, 1, 1)], ["31-JAN-24", "01-JAN-1950"], 86_400),
        (["March 2nd, 2024"], [DAY], ["January 31st, 2024"], 86_400),
        (["20240501"], [DAY], ["20240131"], 86_400),
        (["45000.5"], [at(), at(18)], ["45322", "45322.75"], 1),
        ([""], [DAY], ["2024-01-31"], None),
    ],
)
def test_repaired_times_are_written_like_their_column(cells, values, written, step):
    assert rewritten(cells, values, "timestamp") == (written, step)


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%f%z",
        "%Y/%m/%d %H:%M",
        "%d.%m.%Y %H:%M:%S",
        "%d-%m-%y %H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%a, %d %b %Y %H:%M:%S %z",
        "%B %d, %Y %H:%M",
        "%Y%m%d%H%M%S",
    ],
)
def test_random_times_agree_with_the_standard_library(pattern):
    start = datetime(1970, 1, 1, tzinfo=timezone(timedelta(hours=-3.5)))
    seconds = np.random.default_rng(1).uniform(0, 3e9, 300)
    cells = [(start + timedelta(seconds=second)).strftime(pattern) for second in seconds]
    using = parser()
    values = using.parse(pl.Series("t", cells), "timestamp").values
    assert values.to_list() == [datetime.strptime(cell, pattern) for cell in cells]
    assert using.format(values).to_list() == cells


@pytest.mark.parametrize("spell", [str, lambda span: str(pd.Timedelta(span))], ids=["python", "pandas"])
def test_random_durations_are_read_and_written_back(spell):
    spans = [timedelta(seconds=int(n)) for n in np.random.default_rng(2).integers(-300_000, 300_000, 200)]
    cells = [spell(span) for span in spans]
    assert read(cells) == spans
    assert rewritten(cells, spans) == (cells, 1)


@pytest.mark.parametrize(
    ("example", "written"),
    [
        ("0:10:00", ["1:30:00", "-0:00:01.5", "0:00:00"]),
        ("PT10M", ["PT1H30M", "-PT1.5S", "PT0S"]),
        ("10 min", ["1h 30m", "-1.5s", "0s"]),
        ("1:02.5", ["90:00.0", "-0:01.5", "0:00.0"]),
    ],
)
def test_repaired_durations_are_written_like_their_column(example, written):
    spans = [timedelta(minutes=90), timedelta(seconds=-1.5), timedelta()]
    assert rewritten([example], spans, "duration")[0] == written
    assert read(written, "duration") == spans
