"""The strftime pattern that examples from a column are written in."""

import re
from collections import Counter

import polars as pl

from outlier_checks.parsing.cells import CELL, evaluate
from outlier_checks.parsing.timestamp_grammar import DAY, LAYOUTS, MONTHS, SECOND, SERIAL_OF_1970, offset_of

_MINUTE = 60 * SECOND
_ORDINALS = {1: "st", 2: "nd", 3: "rd", 21: "st", 22: "nd", 23: "rd", 31: "st"}


class TimestampStyle:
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
        self._model = next((parts for parts in candidates if _step(parts) == self._step), None)
        self.finest_step = min(map(_step, self._examples), default=DAY)

    def quick_pattern(self) -> str | None:
        """For strptime, where that reads nothing wrongly. A zone that never varies is plain text in it."""
        fields = self._model.groupdict() if self._model else {}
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
        model = self._model.groupdict() if self._model else {}
        if model.get("ordinal"):
            ending = moments.dt.day().replace_strict(_ORDINALS, default="th")
            written = written.str.split("~").list.join(ending)
        if (model.get("name") or "").isupper():
            written = written.str.to_uppercase()
        return evaluate(micros, written)

    @property
    def offset(self) -> int:
        return offset_of(self.zone)

    def _pattern(self, step: int, zone: str) -> str:
        fraction = "" if step >= SECOND else f"%{9 if self._is_nano else 6 if step < 1000 else 3}f"
        if self._model is None:
            return "%Y-%m-%d" + (" %H:%M:%S" + (fraction and "." + fraction)) * (step < DAY)
        model = self._model.groupdict()
        colon = "" if self._layout == "compact" and ":" not in self._model[0] else ":"
        fraction = fraction and (model["fraction"] or ".")[0] + fraction
        seconds = ((model["seconds"] or "")[: -2 - len(model["fraction"] or "")] or colon) + "%S" + fraction
        day, month = ("m", "d") if self._month_first else ("d", "m")
        directives = {
            "year": "%Y" if len(model["year"]) == 4 else "%y",
            "month": self._padded("month", month),
            "day": self._padded("day", day),
            "ordinal": "~",
            "name": "%B" if self._has_full_names else "%b",
            "weekday": "%a" if len(model.get("weekday") or "") < 6 else "%A",
            "hour": self._padded("hour", "I" if model.get("half") else "H"),
            "minute": "%M" + seconds * (step < _MINUTE),
            "seconds": "",
            "half": "%p" if (model.get("half") or "").isupper() else "%P",
            "zone": zone,
        }
        pattern = self._model[0]
        for name in sorted(
            (name for name in directives if model.get(name)), key=self._model.start, reverse=True
        ):
            pattern = pattern[: self._model.start(name)] + directives[name] + pattern[self._model.end(name) :]
        return pattern + f" %H{colon}%M{seconds}" * (step < DAY and not model["time"])

    def _padded(self, field: str, letter: str) -> str:
        """Where no example has a small value in this field, its partner in the date decides."""
        for name in [field] if field == "hour" else [field, "day", "month"]:
            small = [text for fields in self._fields if (text := fields.get(name)) and int(text) < 10]
            if small:
                return f"%{letter}" if len(small[0]) == 2 else f"%-{letter}"
        return f"%{letter}"

    @property
    def _is_nano(self) -> bool:
        return self._model is not None and len(self._model["fraction"] or "") == 10

    @property
    def _has_full_names(self) -> bool:
        return any((fields.get("name") or "").lower() in set(MONTHS) - {"may"} for fields in self._fields)


def _step(parts: re.Match[str]) -> int:
    """The microseconds that the last digit of an example stands for."""
    fields = parts.groupdict()
    if fields["fraction"]:
        return SECOND if "serial" in fields else 10 ** max(0, 7 - len(fields["fraction"]))
    return SECOND if fields.get("seconds") else _MINUTE if fields.get("time") else DAY


def _digits(step: int) -> int:
    return 7 - len(str(step))
