"""A column of dates or timestamps: which format it has, and its values."""

import re
from collections.abc import Callable

import numpy as np
import polars as pl

from outlier_checks.parsing.cells import (
    CELL,
    SAMPLE_SIZE,
    Parsed,
    complete,
    evaluate,
    nothing,
    take_sample,
    tidy,
)
from outlier_checks.parsing.format_inference import ENOUGH_VOTES, AmbiguousFormat, FormatVotes, Poll, decide
from outlier_checks.parsing.timestamp_grammar import DAY, LAYOUTS, SECOND, YEAR_LAST, instants, layouts_of
from outlier_checks.parsing.timestamp_style import TimestampStyle

_YEAR_1000, _YEAR_10000 = -354_285 * DAY, 2_932_897 * DAY
_SETTINGS = "`read: {date_order: day_first}` or `read: {date_order: month_first}`"


class Timestamps:
    def __init__(self, date_order: str | None, neighbours: Callable[[], set[str]]) -> None:
        self.reading = Poll(date_order)  # whether the day or the month is first
        self._neighbours = neighbours
        self._layouts: Poll[str] = Poll()
        self._examples: list[str] = []
        self._style = TimestampStyle([], self._layout, False, None)
        self._zoned: bool | None = None  # fixed by the first time of day, since values go on its clock
        self._has_times = False

    @staticmethod
    def recognised(sample: list[str]) -> int:
        """Cells of digits alone are numbers unless a timestamp is expected."""
        return layouts_of([cell for cell in sample if not re.fullmatch("[0-9]*[.,]?[0-9]*", cell)]).total()

    def opinion(self, sample: list[str]) -> str | None:
        self._layouts.add(layouts_of(sample), len(sample))
        if self._layout not in YEAR_LAST:
            return None
        return _evidence(self._dates(pl.Series(sample))).opinion(len(sample))

    def parse(self, cells: pl.Series, sample: list[str]) -> Parsed:
        if not self._layouts.settled:
            self._layouts.add(layouts_of(sample), len(sample))
        if self._layout in YEAR_LAST and not self.reading.settled:
            self._learn_order(cells, sample)
        self._learn_style(cells, sample)
        micros, unreadable = complete(cells, self._quick(cells), self._thorough)
        self._has_times = (
            self._has_times or self._style.finest_step < DAY or bool(((micros % DAY) != 0).any())
        )
        if not self._has_times:
            return Parsed((micros // DAY).cast(pl.Date), unreadable)
        return Parsed(micros.cast(pl.Datetime("us", "UTC" if self._zoned else None)), unreadable)

    def format(self, values: pl.Series) -> pl.Series:
        moments = values.cast(pl.Datetime("us")) if values.dtype == pl.Date else values
        if not self._zoned:
            moments = moments.dt.replace_time_zone(None)
        return self._style.write(moments.dt.epoch("us") + self._style.offset)

    def resolution(self) -> float | None:
        return self._style.finest_step / SECOND if self._layouts.choice else None

    @property
    def _layout(self) -> str:
        return self._layouts.choice or "year first"

    @property
    def _month_first(self) -> bool:
        return self._layout in YEAR_LAST and self.reading.choice == "month_first"

    def _learn_order(self, cells: pl.Series, sample: list[str]) -> None:
        dates = self._dates(pl.Series(sample, dtype=pl.String))
        evidence = _evidence(dates)
        if len(cells) > SAMPLE_SIZE and max(evidence.votes.values()) < ENOUGH_VOTES:
            dates = self._dates(tidy(cells))
            evidence = _evidence(dates)
        if _may_start_with_year(dates):
            raise AmbiguousFormat(
                f"has dates such as {dates['cell'][0]!r}, which may start with the year or the day. Write "
                "the year with four digits, or add `read: {date_order: day_first}` to the rules."
            )
        if not decide(self.reading, evidence, dates.height, self._neighbours):
            raise AmbiguousFormat(
                f"has dates such as {evidence.example!r}, which may have the day or the month first. "
                f"Add {_SETTINGS} to the rules."
            )

    def _dates(self, text: pl.Series) -> pl.DataFrame:
        """The cells in the column's layout, with their three leading numbers."""
        fitting = text.filter(text.str.contains(LAYOUTS[self._layout])).to_frame("cell")
        numbers = CELL.str.extract_groups("^(?P<a>[0-9]+)[^0-9]+(?P<b>[0-9]+)[^0-9]+(?P<c>[0-9]+)")
        return fitting.with_columns(numbers.struct.unnest()).cast(dict.fromkeys("abc", pl.Int32))

    def _learn_style(self, cells: pl.Series, sample: list[str]) -> None:
        if self._zoned is None and not any(":" in cell for cell in sample):
            # A time of day that the sample missed still makes it a column of timestamps.
            longer = cells.filter(cells.str.len_bytes() > min(map(len, sample), default=0) + 4)
            sample = sample + take_sample(longer)
        if len(self._examples) < SAMPLE_SIZE or self._zoned is None:
            self._examples = self._examples[:SAMPLE_SIZE] + sample
        self._style = TimestampStyle(self._examples, self._layout, self._month_first, self._zoned)
        if self._style.zones and self._zoned is None:
            self._zoned = bool(self._style.zone)

    def _quick(self, cells: pl.Series) -> pl.Series:
        pattern = self._style.quick_pattern()
        if pattern is None:
            return nothing(cells, pl.Int64)
        micros = cells.str.to_datetime(pattern, time_unit="us", strict=False, cache=False).to_physical()
        array = micros.drop_nulls().to_numpy()
        if len(array) and not _YEAR_1000 <= array.min() <= array.max() < _YEAR_10000:
            # strptime takes 24 for the year 24.
            micros = evaluate(micros, pl.when(CELL.is_between(_YEAR_1000, _YEAR_10000, "left")).then(CELL))
        return micros - self._style.offset if self._style.offset and not self._style.varies else micros

    def _thorough(self, text: pl.Series) -> pl.Series:
        return instants(text, self._layout, self._month_first, self._style.offset if self._zoned else None)


def _evidence(dates: pl.DataFrame) -> FormatVotes:
    first, second = dates["a"].to_numpy(), dates["b"].to_numpy()
    possible = (first >= 1) & (first <= 31) & (second >= 1) & (second <= 31)
    ambiguous = possible & (first <= 12) & (second <= 12) & (first != second)
    votes, alike = {}, set()
    for order, day, month in [("day_first", first, second), ("month_first", second, first)]:
        telling = possible & (day > 12) & (month <= 12)
        votes[order] = int(telling.sum())
        if np.isin(month[telling], month[ambiguous]).any():
            alike.add(order)
    example = dates["cell"][int(ambiguous.argmax())] if ambiguous.any() else ""
    return FormatVotes(votes, int(ambiguous.sum()), example, alike)


def _may_start_with_year(dates: pl.DataFrame) -> bool:
    """Such as 24-01-30, 24-01-31, 24-02-01: read day first, every row would be the 24th of some year."""
    first, last = dates["a"].to_numpy(), dates["c"].to_numpy()
    days = len(np.unique(last[(last >= 1) & (last <= 31)]))
    return days >= 7 and days > 2 * len(np.unique(first)) and first.min() > 12 and bool(np.median(last) <= 31)
