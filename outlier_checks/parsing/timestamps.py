"""Dates and times in text: their layouts, the parser of a column, and writing values in its style."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np
import polars as pl

from outlier_checks.parsing.cells import (
    CELL,
    SAMPLE_SIZE,
    Parsed,
    evaluate,
    fill_unparsed,
    normalize,
    nulls,
    take_sample,
)
from outlier_checks.parsing.format_inference import (
    ENOUGH_VOTES,
    AmbiguousFormat,
    FormatVotes,
    MajorityVote,
    decide,
)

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
_YEAR_1000, _YEAR_10000 = -354_285 * DAY, 2_932_897 * DAY
_SETTINGS = "`read: {date_order: day_first}` or `read: {date_order: month_first}`"
_MINUTE = 60 * SECOND
_ORDINALS = {1: "st", 2: "nd", 3: "rd", 21: "st", 22: "nd", 23: "rd", 31: "st"}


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
    """Microseconds since 1970. Null for an invalid time, or one whose zone is unexpected or lacking."""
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


class TimestampParser:
    def __init__(self, date_order: str | None, neighbours: Callable[[], set[str]]) -> None:
        self.reading = MajorityVote(date_order)  # whether the day or the month is first
        self._neighbours = neighbours
        self._layouts: MajorityVote[str] = MajorityVote()
        self._examples: list[str] = []
        self._formatter = TimestampFormatter([], self._layout, False, None)
        self._zoned: bool | None = None  # whether times have offsets; the first that are seen decide
        self._has_times = False
        self._finest_step = DAY

    @staticmethod
    def recognised(sample: list[str]) -> int:
        """How many cells look like timestamps. Digits alone count as numbers."""
        return layouts_of([cell for cell in sample if not re.fullmatch("[0-9]*[.,]?[0-9]*", cell)]).total()

    def clear_reading(self, sample: list[str]) -> str | None:
        self._layouts.add(layouts_of(sample), len(sample))
        if self._layout not in YEAR_LAST:
            return None
        return _count_votes(self._dates(pl.Series(sample))).clear_reading(len(sample))

    def parse(self, cells: pl.Series, sample: list[str]) -> Parsed:
        if not self._layouts.settled:
            self._layouts.add(layouts_of(sample), len(sample))
        if self._layout in YEAR_LAST and not self.reading.settled:
            self._learn_order(cells, sample)
        self._learn_style(cells, sample)
        self._finest_step = min(
            [self._finest_step, self._formatter.finest_step, *_steps(sample, self._layout)]
        )
        micros, unreadable = fill_unparsed(cells, self._parse_quickly(cells), self._parse_slowly)
        self._has_times = (
            self._has_times or self._formatter.finest_step < DAY or bool(((micros % DAY) != 0).any())
        )
        if not self._has_times:
            return Parsed((micros // DAY).cast(pl.Date), unreadable)
        return Parsed(micros.cast(pl.Datetime("us", "UTC" if self._zoned else None)), unreadable)

    def format(self, values: pl.Series) -> pl.Series:
        moments = values.cast(pl.Datetime("us")) if values.dtype == pl.Date else values
        if not self._zoned:
            moments = moments.dt.replace_time_zone(None)
        return self._formatter.write(moments.dt.epoch("us") + self._formatter.offset)

    def resolution(self) -> float | None:
        return self._finest_step / SECOND if self._layouts.choice else None

    def utc_offsets(self, cells: pl.Series) -> pl.Series:
        """The offset that each cell is written with; the column's usual one for a date with no time."""
        text = normalize(cells)
        zones = fields_of(text, self._layout)["zone"]
        offsets = {zone: offset_of(zone) for zone in zones.drop_nulls().unique()}
        micros = zones.replace_strict(offsets, default=self._formatter.offset, return_dtype=pl.Int64)
        return pl.select(pl.when(text.is_not_null()).then(micros)).to_series().cast(pl.Duration("us"))

    @property
    def _layout(self) -> str:
        return self._layouts.choice or "year first"

    @property
    def _month_first(self) -> bool:
        return self._layout in YEAR_LAST and self.reading.choice == "month_first"

    def _learn_order(self, cells: pl.Series, sample: list[str]) -> None:
        dates = self._dates(pl.Series(sample, dtype=pl.String))
        counted = _count_votes(dates)
        if len(cells) > SAMPLE_SIZE and max(counted.votes.values()) < ENOUGH_VOTES:
            dates = self._dates(normalize(cells))
            counted = _count_votes(dates)
        if _may_start_with_year(dates):
            raise AmbiguousFormat(
                f"has dates such as {dates['cell'][0]!r}, which may start with the year or the day. Write "
                "the year with four digits, or add `read: {date_order: day_first}` to the rules."
            )
        if not decide(self.reading, counted, dates.height, self._neighbours):
            raise AmbiguousFormat(
                f"has dates such as {counted.example!r}, which may have the day or the month first. "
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
        self._formatter = TimestampFormatter(self._examples, self._layout, self._month_first, self._zoned)
        if self._formatter.zones and self._zoned is None:
            self._zoned = bool(self._formatter.zone)

    def _parse_quickly(self, cells: pl.Series) -> pl.Series:
        pattern = self._formatter.quick_pattern()
        if pattern is None:
            return nulls(cells, pl.Int64)
        micros = cells.str.to_datetime(pattern, time_unit="us", strict=False, cache=False).to_physical()
        array = micros.drop_nulls().to_numpy()
        if len(array) and not _YEAR_1000 <= array.min() <= array.max() < _YEAR_10000:
            # strptime takes 24 for the year 24.
            micros = evaluate(micros, pl.when(CELL.is_between(_YEAR_1000, _YEAR_10000, "left")).then(CELL))
        return (
            micros - self._formatter.offset
            if self._formatter.offset and not self._formatter.varies
            else micros
        )

    def _parse_slowly(self, text: pl.Series) -> pl.Series:
        return instants(
            text, self._layout, self._month_first, self._formatter.offset if self._zoned else None
        )


def _count_votes(dates: pl.DataFrame) -> FormatVotes:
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


class TimestampFormatter:
    """The strftime pattern that examples from a column are written in."""

    def __init__(self, examples: list[str], layout: str, month_first: bool, zoned: bool | None) -> None:
        self._layout, self._month_first = layout, month_first
        self._examples = [parts for cell in examples if (parts := re.search(LAYOUTS[layout], cell))]
        self._fields = [parts.groupdict() for parts in self._examples]
        timed = [parts for parts in self._examples if parts.groupdict().get("time")]
        if zoned is None:
            zoned = 2 * sum(bool(parts["zone"]) for parts in timed) > len(timed)
        self.zones = Counter(parts["zone"] or "" for parts in timed if bool(parts["zone"]) == zoned)
        self.zone = max(self.zones, key=self.zones.__getitem__, default="")
        candidates = [parts for parts in timed if (parts["zone"] or "") == self.zone] or self._examples
        steps = Counter(map(_step, candidates))
        self._step = max(steps, key=steps.__getitem__, default=DAY)
        self._template = next((parts for parts in candidates if _step(parts) == self._step), None)
        self.finest_step = min(map(_step, self._examples), default=DAY)

    def quick_pattern(self) -> str | None:
        """A pattern for strptime, or None if that could misread a cell."""
        fields = self._template.groupdict() if self._template else {}
        if len(fields.get("year") or "") != 4 or self._layout == "compact" or "name" in fields:
            return None
        fraction = fields["fraction"] or ""
        if fields["half"] or fraction.startswith(","):
            return None
        pattern = self._pattern(self._step, "%#z" if self.varies else self.zone).replace("%-", "%")
        lengths = {len(parts["fraction"] or "") for parts in self._examples}
        fixed_width = len(lengths) == 1 and len(fraction) in (0, 4, 7, 10)
        return pattern if fixed_width else re.sub(r"%S(\.%.f)?", "%S%.f", pattern)

    @property
    def varies(self) -> bool:
        return bool(self.zone) and len(self.zones) > 1

    def write(self, micros: pl.Series) -> pl.Series:
        """From microseconds since 1970 on the column's own clock. A finer value gets a longer pattern."""
        if self._layout == "serial":
            days = (micros / DAY + SERIAL_OF_1970).cast(pl.String).str.strip_suffix(".0")
            return days.str.replace(r"\.", ",") if any("," in parts[0] for parts in self._examples) else days
        moments = CELL.cast(pl.Datetime("us"))
        written = pl.lit(None, pl.String)
        for step in sorted({self._step, *(step for step in (1, 1000, SECOND, _MINUTE) if step < self._step)}):
            pattern = self._pattern(step, self.zone)
            text = (
                pl.when(moments.dt.year().is_between(1969, 2068))  # what two digits can stand for
                .then(moments.dt.strftime(pattern))
                .otherwise(moments.dt.strftime(pattern.replace("%y", "%Y")))
            )
            if (surplus := _digits(step) % 3) and step < SECOND:  # strftime writes 3, 6 or 9 digits
                text = text.str.replace(
                    f"(:[0-9]{{2}}[.,][0-9]{{{_digits(step)}}})0{{{3 - surplus}}}", "${1}"
                )
            written = pl.when(CELL % step == 0).then(text).otherwise(written)
        template = self._template.groupdict() if self._template else {}
        if template.get("ordinal"):
            ending = moments.dt.day().replace_strict(_ORDINALS, default="th")
            written = written.str.split("~").list.join(ending)
        if (template.get("name") or "").isupper():
            written = written.str.to_uppercase()
        return evaluate(micros, written)

    @property
    def offset(self) -> int:
        return offset_of(self.zone)

    def _pattern(self, step: int, zone: str) -> str:
        fraction = "" if step >= SECOND else f"%{9 if self._is_nano else 6 if step < 1000 else 3}f"
        if self._template is None:
            return "%Y-%m-%d %H:%M:%S" + (fraction and "." + fraction) if step < DAY else "%Y-%m-%d"
        template = self._template.groupdict()
        colon = "" if self._layout == "compact" and ":" not in self._template[0] else ":"
        fraction = fraction and (template["fraction"] or ".")[0] + fraction
        seconds = (
            ((template["seconds"] or "")[: -2 - len(template["fraction"] or "")] or colon) + "%S" + fraction
        )
        day, month = ("m", "d") if self._month_first else ("d", "m")
        directives = {
            "year": "%Y" if len(template["year"]) == 4 else "%y",
            "month": self._padded("month", month),
            "day": self._padded("day", day),
            "ordinal": "~",
            "name": "%B" if self._has_full_names else "%b",
            "weekday": "%a" if len(template.get("weekday") or "") < 6 else "%A",
            "hour": self._padded("hour", "I" if template.get("half") else "H"),
            "minute": f"%M{seconds}" if step < _MINUTE else "%M",
            "seconds": "",
            "half": "%p" if (template.get("half") or "").isupper() else "%P",
            "zone": zone,
        }
        pattern = self._template[0]
        for name in sorted(filter(template.get, directives), key=self._template.start, reverse=True):
            pattern = (
                pattern[: self._template.start(name)] + directives[name] + pattern[self._template.end(name) :]
            )
        return f"{pattern} %H{colon}%M{seconds}" if step < DAY and not template["time"] else pattern

    def _padded(self, field: str, letter: str) -> str:
        """The field's directive, zero-padded if the examples are. Day and month stand in for each other."""
        for name in [field] if field == "hour" else [field, "day", "month"]:
            small = [text for fields in self._fields if (text := fields.get(name)) and int(text) < 10]
            if small:
                return f"%{letter}" if len(small[0]) == 2 else f"%-{letter}"
        return f"%{letter}"

    @property
    def _is_nano(self) -> bool:
        return self._template is not None and len(self._template["fraction"] or "") == 10

    @property
    def _has_full_names(self) -> bool:
        return any((fields.get("name") or "").lower() in set(MONTHS) - {"may"} for fields in self._fields)


def _step(parts: re.Match[str]) -> int:
    """The microseconds that the last digit of an example stands for."""
    fields = parts.groupdict()
    if fields["fraction"]:
        return SECOND if "serial" in fields else 10 ** max(0, 7 - len(fields["fraction"]))
    return SECOND if fields.get("seconds") else _MINUTE if fields.get("time") else DAY


def _steps(sample: list[str], layout: str) -> list[int]:
    return [_step(parts) for cell in sample if (parts := re.search(LAYOUTS[layout], cell))]


def _digits(step: int) -> int:
    return 7 - len(str(step))
