"""The value types that a rules file is made of."""

import re
from datetime import date, datetime, timedelta
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
)
from pydantic import WithJsonSchema as Schema

Kind = Literal["number", "timestamp", "duration"]
"""What a judged column holds."""

_SECONDS = {
    **dict.fromkeys(["ms"], 0.001),
    **dict.fromkeys(["s", "sec", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
    **dict.fromkeys(["w", "week", "weeks"], 604800),
}
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?)\s*([a-z]+)\s*")
PERCENT_SCHEMA = {"type": "string", "pattern": r"^\d*\.?\d+ ?%$"}


class Settings(BaseModel):
    """Frozen, with no unknown keys. Built on first use, which keeps start-up short."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True, coerce_numbers_to_str=True
    )


class Percent(float):
    """A share between 0 and 1 that reads and prints as a percentage."""

    def __str__(self) -> str:
        return f"{(Decimal(repr(float(self))) * 100).normalize():f}%"


def parse_number(value: Any) -> int | float:
    """A finite number; whole numbers stay exact however large they are."""
    try:
        exact = Decimal(str(value))
    except InvalidOperation:
        raise ValueError(f"{value!r} is not a number. Write it like 1500 or 2.5.") from None
    if not exact.is_finite() or abs(exact.adjusted()) > 300:
        raise ValueError(f"{value!r} is not a finite number.")
    return int(exact) if exact == exact.to_integral_value() and exact.adjusted() < 38 else float(exact)


def is_percent(value: Any) -> bool:
    return isinstance(value, Percent) or (isinstance(value, str) and value.rstrip().endswith("%"))


def parse_share(value: Any) -> Percent:
    if isinstance(value, str) and is_percent(value):
        share = float(Decimal(str(parse_number(value.rstrip("% ")))) / 100)
    else:
        share = parse_number(float(value) if isinstance(value, Percent) else value)
        if 1 < share <= 100:
            raise ValueError(f"{value} is not a share between 0 and 1. Did you mean {value}%?")
    if not 0 <= share <= 1:
        raise ValueError(f"{value} is not between 0% and 100%.")
    return Percent(share)


def parse_duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    text = str(value).strip().lower()
    unsigned = text.removeprefix("-")
    parts = _DURATION_PART.findall(unsigned)
    if not parts or _DURATION_PART.sub("", unsigned) or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError(f"{value!r} is not a duration. Write it like 90s, 30m, 6h, 1d or 2w.")
    seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in parts)
    if seconds >= timedelta.max.total_seconds():
        raise ValueError(f"{value!r} is too long a duration.")
    return timedelta(seconds=seconds if text == unsigned else -seconds)


def _parse_limit(value: Any) -> int | float | datetime | timedelta:
    for parse in (parse_number, parse_duration, lambda text: datetime.fromisoformat(str(text))):
        try:
            return parse(value)
        except ValueError:
            continue
    raise ValueError(f"{value!r} is not a number (1500), a date (2024-01-31) or a duration (90m).")


def as_written(value: Any) -> Any:
    """A setting as a rules file would spell it."""
    if isinstance(value, Percent):
        return str(value)
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
        unit = next((unit for unit in "dhm" if seconds and seconds % _SECONDS[unit] == 0), "s")
        return f"{Decimal(repr(seconds / _SECONDS[unit])).normalize():f}{unit}"
    return value.isoformat() if isinstance(value, date) else value


WRITTEN = PlainSerializer(as_written)

Number = Annotated[float, BeforeValidator(parse_number)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(parse_number)]
Count = Annotated[int, Field(gt=0), BeforeValidator(parse_number)]
Share = Annotated[
    Percent,
    PlainValidator(parse_share),
    WRITTEN,
    Schema({"anyOf": [PERCENT_SCHEMA, {"type": "number", "minimum": 0, "maximum": 1}]}),
]
Limit = Annotated[
    int | float | datetime | timedelta,
    PlainValidator(_parse_limit),
    WRITTEN,
    Schema({"type": ["number", "string"]}),
]


def _open_share(share: Percent) -> Percent:
    if not 0 < share < 1:
        raise ValueError(f"{share} is not above 0% and below 100%. Give a chance such as 0.01.")
    return share


Alpha = Annotated[Share, AfterValidator(_open_share)]
