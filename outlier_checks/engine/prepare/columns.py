"""Raw columns -> a Batch: parses text, computes derived columns and evaluates `where`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta

import polars as pl

from outlier_checks.common.arrays import parallel_map
from outlier_checks.common.errors import DataError
from outlier_checks.common.value_types import Kind
from outlier_checks.config.config import Config
from outlier_checks.engine.prepare.batch import LOCAL_TIME, Batch
from outlier_checks.engine.prepare.units import standard
from outlier_checks.expressions.evaluate import Evaluator
from outlier_checks.expressions.parse import Node, parse_expression
from outlier_checks.parsing.parser import TextParser

_NO_ZONE = ""


def is_text(dtype: pl.DataType) -> bool:
    """By the base type, since a named categorical does not equal `pl.Categorical`."""
    return dtype.base_type() in (pl.String, pl.Categorical, pl.Enum)


def expected_kinds(config: Config) -> dict[str, Kind | None]:
    """What the rules alone tell about their columns. A baseline adds more, and None for a column of words."""
    kinds: dict[str, Kind | None] = {config.batches.time: "timestamp"} if config.batches.time else {}
    for rule in config.rules.values():
        if rule.window and isinstance(rule.window.size, timedelta):
            kinds[rule.window.order] = "timestamp"
        if rule.method.kind:
            kinds |= dict.fromkeys(rule.columns, rule.method.kind)
    return kinds


def prepare(
    config: Config,
    frame: pl.DataFrame,
    parser: TextParser,
    kinds: Mapping[str, Kind | None],
    zones: Mapping[str, str],
    is_part: bool,
) -> Batch:
    if declared := [name for name in config.missing_values if name in frame]:
        frame = frame.with_columns(blank_text(frame[name], config.missing_values[name]) for name in declared)
    parser.survey(frame)
    if config.timezone:
        zones = dict.fromkeys([*frame.columns, *config.derive], config.timezone)
    columns = _Columns(frame, parser, zones, is_part)
    rules = config.rules.values()
    words = {name for rule in rules if rule.method.judges_words for name in rule.columns}
    ordered = [
        name for rule in rules if not rule.method.judges_words for name in [*rule.columns, rule.order_column]
    ]
    judged = list(dict.fromkeys(filter(None, [*ordered, config.batches.time])))
    columns.missing = config.missing_values
    slow = [name for name in judged if name not in config.derive and columns.dtypes[name] != pl.Float64]
    parallel_map(lambda name: columns.values(name, kinds.get(name)), slow, frame.height)
    if config.derive:
        for name, text in config.derived_for(config.named_columns).items():
            columns.derive(name, text)
    grouping = [*config.segments, *(name for rule in rules for name in rule.by), *words]
    for name in dict.fromkeys(name for rule in rules for name in rule.inputs if name not in judged):
        if kinds[name] if name in kinds else columns.can_be_values(name):
            judged.append(name)
        elif name in kinds or is_text(columns.raw[name].dtype):
            grouping.append(name)
    values = {name: columns.values(name, kinds.get(name)) for name in judged}
    keys = {name: columns.raw[name] for name in grouping}
    if time := config.batches.time:
        keys[LOCAL_TIME] = columns.wall_clock(values[time], [time])
    return Batch(
        rows=frame.height,
        values={name: pl.Series(dtype=pl.Float64).clear(frame.height) for name in words} | values,
        words=frozenset(words - values.keys()),
        unreadable={name: columns.unreadable[name] for name in judged if name in columns.unreadable},
        keys=keys,
        selections={
            text: columns.selection(text)
            for text in filter(None, [*(rule.where for rule in rules), *config.conditions])
        },
        dtypes=columns.dtypes,
        zones=columns.zones,
        parser=parser,
    )


def _holds_compact_dates(series: pl.Series) -> bool:
    """Integers such as 20240131."""
    return series.dtype.is_integer() and bool(series.is_between(1000_01_01, 9999_12_31).all())


class _Columns:
    """The scope that expressions are evaluated in. Each text column is parsed at most once."""

    def __init__(
        self, frame: pl.DataFrame, parser: TextParser, zones: Mapping[str, str], is_part: bool
    ) -> None:
        # Unnamed, since many methods of a Series take a name such as ^a$ for a pattern.
        self.raw = {series.name: series.alias("") for series in frame.get_columns()}
        self.dtypes = {name: series.dtype for name, series in self.raw.items()}
        self.unreadable: dict[str, pl.Series] = {}
        self.missing: Mapping[str, Sequence[str]] = {}  # declared values, by column
        self.zones = dict(zones)
        self._rows, self._parser, self._is_part = frame.height, parser, is_part
        # For times that are read on the clock they were written in: the text columns that hold their offsets.
        self._offset_texts: dict[str, list[pl.Series]] = {}
        self._values: dict[str, pl.Series] = {}
        self._parsed_here: list[str] = []

    def cells(self, name: str) -> pl.Series:
        if not is_text(self.raw[name].dtype):
            return (
                self.values(name, None).fill_nan(None)
                if self.raw[name].dtype.is_float()
                else self.values(name, None)
            )
        return self.raw[name].cast(pl.String).str.strip_chars().replace("", None)

    def values(self, name: str, expect: Kind | None) -> pl.Series:
        self._parsed_here.append(name)
        if name not in self._values:
            series = self.raw[name]
            if is_text(series.dtype) or (expect == "timestamp" and _holds_compact_dates(series)):
                text, missing = series.cast(pl.String).alias(name), self.missing.get(name, ())
                series, unreadable = self._parser.parse_checked(text, expect, missing, self._is_part)
                if unreadable is not None:
                    self.unreadable[name] = unreadable
                if getattr(series.dtype, "time_zone", None) and name not in self.zones:
                    self._offset_texts[name] = [text]
            values = self._on_one_clock(name, standard(series.alias(name)).alias(""))
            self._values[name] = blank_values(values, self.missing.get(name, ()))
        return self._values[name]

    def can_be_values(self, name: str) -> bool:
        """For the input of a relation, which may hold values, words, or neither."""
        try:
            is_words = is_text(self.raw[name].dtype) and not self.holds_values(name, strictly=False)
            return not is_words and self.values(name, None) is not None
        except DataError:
            return False

    def holds_values(self, name: str, strictly: bool) -> bool:
        return self._parser.holds_values(self.raw[name].cast(pl.String).alias(name), strictly)

    def wall_clock(self, times: pl.Series, columns: Iterable[str]) -> pl.Series:
        texts = [text for name in columns for text in self._offset_texts.get(name, [])]
        if not texts or not getattr(times.dtype, "time_zone", None):
            return times
        offsets = pl.select(pl.coalesce(map(self._parser.utc_offsets, texts))).to_series()
        return times.dt.convert_time_zone("UTC").dt.replace_time_zone(None) + offsets

    def standard(self, series: pl.Series, expect: Kind | None) -> pl.Series:
        if series.dtype == pl.String:
            parsed = TextParser(self._parser.options, decimal_hint=".").parse(series, expect)
            if parsed.unreadable is not None and len(series) == 1 < self._rows:
                raise DataError(f"{series[0]!r} is not a {expect or 'number'}.")
            series = parsed.values
        return standard(series)

    def derive(self, name: str, text: str) -> None:
        self._parsed_here = []
        self.raw[name] = self._evaluated(f"derive {name!r}", text, Evaluator(self).evaluate).alias("")
        self._values.pop(name, None)
        self._offset_texts[name] = [
            text for used in dict.fromkeys(self._parsed_here) for text in self._offset_texts.get(used, [])
        ]
        # A value that could not be computed because of stray text must not pass as merely missing.
        strays = [self.unreadable[used] for used in self._parsed_here if used in self.unreadable]
        self.unreadable.pop(name, None)
        if strays:
            self.unreadable[name] = pl.select(
                pl.when(self.raw[name].is_null()).then(pl.coalesce(strays))
            ).to_series()

    def selection(self, where: str) -> pl.Series:
        return self._evaluated("where", where, Evaluator(self).condition).fill_null(False)

    def _evaluated(self, place: str, text: str, evaluate: Callable[[Node], pl.Series]) -> pl.Series:
        try:
            return evaluate(parse_expression(text))
        except (pl.exceptions.PolarsError, DataError) as error:
            types = ", ".join(
                f"{name} is {self.raw[name].dtype}"
                for name in dict.fromkeys(parse_expression(text).columns())
            )
            raise DataError(
                f"Cannot compute {place} ({text}), where {types}: {str(error).splitlines()[0]}"
            ) from None

    def _on_one_clock(self, name: str, values: pl.Series) -> pl.Series:
        """Zoned times go by the baseline's zone, so that an hour means the same in every format."""
        zone = getattr(values.dtype, "time_zone", None)
        if values.dtype != pl.Datetime or self._offset_texts.get(name):
            return values
        clock = self.zones.setdefault(name, zone or _NO_ZONE) if values.count() else self.zones.get(name)
        if zone and clock == _NO_ZONE and is_text(self.raw[name].dtype):
            raise DataError(
                f"Column {name!r} has UTC offsets, but the baseline's history had none, so their clocks may "
                "differ. Name the history's zone with 'timezone:' in the rules, and fit again."
            )
        return values.dt.convert_time_zone(clock) if zone and clock else values


def blank_text(cells: pl.Series, missing: Sequence[str]) -> pl.Series:
    """Before parsing, so that a word such as ERR is not counted as an unreadable cell."""
    if cells.dtype.base_type() not in (pl.String, pl.Categorical, pl.Enum):
        return cells
    text = cells.alias("").cast(pl.String)
    return text.set(text.str.strip_chars().is_in(missing).fill_null(False), None).alias(cells.name)


def blank_values(values: pl.Series, missing: Sequence[str]) -> pl.Series:
    """After parsing, so that -999 also matches -999.0 and -999,00, and a date matches in any format."""
    if not missing or values.dtype == pl.Duration:
        return values
    text = pl.Series(missing)
    if isinstance(values.dtype, pl.Datetime):
        dates = text.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)
        is_missing = values.dt.replace_time_zone(None).is_in(dates.drop_nulls().implode())
    else:
        is_missing = values.is_in(text.cast(values.dtype, strict=False).drop_nulls().implode())
    return pl.select(pl.when(~is_missing).then(values)).to_series().alias("")
