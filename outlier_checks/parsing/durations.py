"""Durations in text: their layouts, the parser of a column, and writing values in its style."""

import re
from collections import Counter

import polars as pl

from outlier_checks.parsing.cells import CELL, SAMPLE_SIZE, Parsed, evaluate, fill_unparsed, nulls
from outlier_checks.parsing.format_inference import MajorityVote

_MICROS = {"weeks": 604_800e6, "days": 86_400e6, "hours": 3_600e6, "minutes": 60e6, "seconds": 1e6, "ms": 1e3}
_AMOUNT = "[0-9]{1,12}(?:[.,][0-9]+)?"
_SECONDS = "(?P<seconds>[0-5][0-9](?:[.,][0-9]+)?)"
_WORDS = {
    "weeks": "w|weeks?",
    "days": "d|days?",
    "hours": "h|hrs?|hours?",
    "minutes": "m|mins?|minutes?",
    "seconds": "s|secs?|seconds?",
    "ms": "ms",
}
_LAYOUTS = {
    # pandas and Python give the sign to the days alone: -1 days +23:00:00 is minus one hour.
    "clock": "(?:(?P<days>-?[0-9]{1,9}) days?,? ?[+]?)?"
    f"(?:(?P<sign>-)?(?P<hours>[0-9]{{1,9}}):(?P<minutes>[0-5][0-9]):{_SECONDS})?",
    "hours and minutes": "(?P<sign>-)?(?P<hours>[0-9]{1,9}):(?P<minutes>[0-5][0-9])",
    "lap": "(?P<sign>-)?(?P<minutes>[0-9]{1,9}):(?P<seconds>[0-5][0-9][.,][0-9]+)",
    "iso": f"(?P<sign>-)?P(?:(?P<weeks>{_AMOUNT})W)?(?:(?P<days>-?{_AMOUNT})D)?"
    f"(?:T(?:(?P<hours>-?{_AMOUNT})H)?(?:(?P<minutes>-?{_AMOUNT})M)?(?:(?P<seconds>-?{_AMOUNT})S)?)?",
    "words": "(?P<sign>-)?"
    + "".join(
        f"(?:(?P<{unit}>[0-9]{{1,12}}(?:[.][0-9]+)?) ?(?:{word}),? ?)?" for unit, word in _WORDS.items()
    ),
}
_PATTERNS = {name: re.compile(f"^{pattern}$") for name, pattern in _LAYOUTS.items()}


class DurationParser:
    def __init__(self) -> None:
        self._layouts: MajorityVote[str] = MajorityVote()
        self._examples: list[str] = []

    @staticmethod
    def recognised(sample: list[str]) -> int:
        """How many cells look like durations. 12 m and 90 min count as numbers with a unit."""
        several_units = sum(bool(re.search("[a-z],? ?[0-9]", cell)) for cell in sample)
        layouts = _layouts_of(sample)
        words = layouts.pop("words", 0)
        return max(words if 2 * several_units > words else 0, *layouts.values(), 0)

    def parse(self, cells: pl.Series, sample: list[str]) -> Parsed:
        self._layouts.add(_layouts_of(sample), len(sample))
        self._examples += sample[: SAMPLE_SIZE - len(self._examples)]
        micros, unreadable = fill_unparsed(cells, nulls(cells, pl.Int64), self._read)
        return Parsed(micros.cast(pl.Duration("us")), unreadable)

    def resolution(self) -> float | None:
        if self._layouts.choice is None:
            return None
        decimals = max(len(digits) for digits in ["", *re.findall("[.,]([0-9]+)", " ".join(self._fitting))])
        return 60.0 if self._layout == "hours and minutes" else 1 / 10 ** min(decimals, 6)

    def format(self, values: pl.Series) -> pl.Series:
        layout, examples = self._layout, self._fitting
        with_days = [cell for cell in examples if layout == "clock" and "day" in cell]
        day, size = 86_400_000_000, CELL.abs()
        if with_days:
            size = CELL % day
        sign = pl.when(CELL < 0).then(pl.lit("-")).otherwise(pl.lit(""))
        hours, minutes, seconds = size // 3_600_000_000, size // 60_000_000 % 60, size // 1_000_000 % 60
        fraction = (pl.lit(".") + _padded(size % 1_000_000, 6)).str.replace(r"\.?0*$", "")
        width = 2 if any(re.search("(^|[-+ ])0[0-9]:", cell) for cell in examples) else 1
        clock = pl.format("{}:{}:{}{}", _padded(hours, width), _padded(minutes), _padded(seconds), fraction)
        if layout in ("iso", "words"):
            template = "{}PT{}H{}M{}{}S" if layout == "iso" else "{}{}h {}m {}{}s"
            written = pl.format(template, sign, hours, minutes, seconds, fraction)
            for zero in (r"([T-]|^)0(?:H|h )", r"([^0-9]|^)0(?:M|m )", r"([HMhm]) ?0[Ss]$"):
                written = written.str.replace(zero, "${1}")
        elif layout == "lap":
            written = pl.format("{}{}:{}", sign, size // 60_000_000, _padded(seconds))
            written += fraction.replace("", ".0")
        elif with_days:
            gap = ", " if "," in with_days[0] else pl.when(CELL < 0).then(pl.lit(" +")).otherwise(pl.lit(" "))
            written = (CELL // day).cast(pl.String) + " days" + gap + clock
            if "," in with_days[0]:
                written = written.str.strip_prefix("0 days, ").str.replace("^(-?1 day)s", "${1}")
        else:
            written = sign + (clock.str.strip_suffix(":00") if layout == "hours and minutes" else clock)
        return evaluate(values.dt.total_microseconds(), written)

    @property
    def _layout(self) -> str:
        return self._layouts.choice or "clock"

    @property
    def _fitting(self) -> list[str]:
        return list(filter(_PATTERNS[self._layout].search, self._examples))

    def _read(self, text: pl.Series) -> pl.Series:
        fields = text.str.extract_groups(_PATTERNS[self._layout].pattern).struct.unnest()
        amounts = [
            (pl.col(unit).str.replace(",", ".", literal=True).cast(pl.Float64) * micros)
            .round()
            .cast(pl.Int128)
            for unit, micros in _MICROS.items()
            if unit in fields
        ]
        total = pl.when(pl.coalesce(amounts).is_not_null()).then(pl.sum_horizontal(amounts))
        signed = pl.when(pl.col("sign").is_null()).then(total).otherwise(0 - total)
        return fields.select(signed.cast(pl.Int64, strict=False)).to_series()


def _layouts_of(sample: list[str]) -> Counter[str]:
    counted = [cell for cell in sample if re.search("[0-9]", cell)]
    return +Counter(
        {name: sum(1 for _ in filter(pattern.search, counted)) for name, pattern in _PATTERNS.items()}
    )


def _padded(number: pl.Expr, width: int = 2) -> pl.Expr:
    return number.cast(pl.String).str.zfill(width)
