"""Parses the text columns of one batch as numbers, timestamps or durations."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple, TypeVar

import polars as pl

from outlier_checks.common.errors import DataError
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.common.value_types import Kind
from outlier_checks.parsing.cells import MISSING, Parsed, fill_unparsed, matching, nulls, take_sample
from outlier_checks.parsing.durations import DurationParser
from outlier_checks.parsing.format_inference import AmbiguousFormat, MajorityVote
from outlier_checks.parsing.numbers import PLAIN, NumberParser
from outlier_checks.parsing.timestamps import TimestampParser

__all__ = ["MISSING", "AmbiguousFormat", "Parsed", "TextParser", "retry_on_format_change"]

_Output = TypeVar("_Output")
ColumnParser = NumberParser | TimestampParser | DurationParser

# In a tie the earlier wins: "3 days" is how pandas writes a duration.
_PARSERS: dict[Kind, type[ColumnParser]] = {
    "timestamp": TimestampParser,
    "duration": DurationParser,
    "number": NumberParser,
}
_SAMPLED_PER_CHUNK = 5_000
_NUMBER_OR_DATE = r"^[\s-]*\d+([.,/-]\d+)+[\s\d:]*$"
# A few unreadable cells are typos. From these counts on, the whole column is refused.
_MIN_UNREADABLE, _MIN_UNREADABLE_IN_A_PART = 2, 1000
_MIN_OF_A_FORMAT, _SHARE_OF_A_FORMAT = 3, 0.05


class _FormatRevised(DataError):
    """The chunks so far were read in a format that most of the column does not have."""


def retry_on_format_change(read: Callable[[], _Output]) -> _Output:
    """Call `read`, which parses a source from its start, again whenever the parser revises a format."""
    while True:
        with suppress(_FormatRevised):
            return read()


class _CellCounts(NamedTuple):
    rows: int
    values: int
    unreadable: int
    in_another_format: int  # unreadable, but they look like numbers or dates

    @classmethod
    def of(cls, cells: pl.Series, parsed: Parsed) -> "_CellCounts":
        bad = cells.clear() if parsed.unreadable is None else cells.filter(parsed.unreadable)
        return cls(len(cells), parsed.values.count(), len(bad), int(bad.str.contains(_NUMBER_OR_DATE).sum()))

    def is_mostly_unreadable(self, fewest: int) -> bool:
        return self.unreadable >= fewest and self.unreadable > self.values

    def mixes_formats(self, fewest: int) -> bool:
        return self.in_another_format >= max(fewest, _SHARE_OF_A_FORMAT * self.rows)


class TextParser:
    """Parses text columns, and remembers each one's format from chunk to chunk.

    A source that comes in several chunks gives `all_chunks`, which reads one column again from its start. It
    is called only where one chunk is not enough to decide, so that the answer is that of the whole column.
    That may revise a format that earlier chunks were read in: see `retry_on_format_change`.

    Threads may parse different columns at once: columns learn of each other only through `survey`.
    """

    def __init__(
        self,
        options: ReadOptions,
        *,
        decimal_hint: Literal[".", ","] | None = None,
        all_chunks: Callable[[str], Iterable[pl.Series]] | None = None,
    ) -> None:
        self.options = options
        self.decimal_hint = decimal_hint
        self.all_chunks = all_chunks
        self.known_units: dict[str, str] = {}  # of a baseline: a cell may then have its unit or none
        self._kinds: defaultdict[str, MajorityVote[Kind]] = defaultdict(MajorityVote)
        self._parsers: dict[tuple[str, Kind], ColumnParser] = {}
        self._last_kind: dict[str, Kind] = {}
        self._expected: dict[str, Kind | None] = {}
        self._declared_missing: dict[str, Sequence[str]] = {}
        self._column_counts: dict[str, _CellCounts | None] = {}
        self._reviewed: set[str] = set()
        self._chunk = pl.DataFrame()
        self._earlier_readings: dict[Kind, set[str]] = {}
        self._clear_readings: dict[Kind, set[str]] = {}

    def survey(self, chunk: pl.DataFrame) -> None:
        """Show the columns that are about to be parsed, so that they can settle each other's ambiguity."""
        self._chunk, self._clear_readings, self._earlier_readings = chunk, {}, {}
        for (_, kind), parser in self._parsers.items():
            if isinstance(parser, DurationParser):
                continue
            vote = parser.reading
            if vote.settled and vote.is_clear and vote.choice:
                self._earlier_readings.setdefault(kind, set()).add(vote.choice)

    def parse(self, cells: pl.Series, expect: Kind | None = None) -> Parsed:
        """Parse the String column `cells.name`, as `expect` or else as whatever it mostly holds.

        Raises only where the format is ambiguous. The caller decides about unreadable cells.
        """
        try:
            return self._parse(cells, expect)
        except AmbiguousFormat:
            if (sample := self._sample_all_chunks(cells.name)) is None:
                raise
        self._parse(sample, expect)
        return self._parse(cells, expect)

    def parse_checked(
        self, cells: pl.Series, expect: Kind | None, missing: Sequence[str] = (), is_part: bool = False
    ) -> tuple[pl.Series, pl.Series | None]:
        """The values, and the text of any unreadable cells. Refuses a column that has too many of those.

        `missing` are the column's declared missing values, which `cells` no longer holds. `is_part` says that
        the batch has other rows.
        """
        name = cells.name
        self._expected[name], self._declared_missing[name] = expect, missing
        parsed, cells = self.parse(cells, expect), cells.alias("")
        values = parsed.values.alias("")
        if parsed.unreadable is None:
            return values, None
        counts, bad = _CellCounts.of(cells, parsed), cells.filter(parsed.unreadable)
        fewest = _MIN_UNREADABLE_IN_A_PART if is_part else _MIN_UNREADABLE
        is_suspect = counts.is_mostly_unreadable(1) or counts.mixes_formats(1)
        if is_suspect and (whole := self._count_all_chunks(name)):
            if whole.rows > counts.rows:
                self.review_format(name)
            counts, fewest = whole, _MIN_UNREADABLE
        if counts.is_mostly_unreadable(fewest):
            examples = ", ".join(f"{cell!r:.40}" for cell in bad.unique(maintain_order=True).head(3))
            in_unit = f" in {unit}" if (unit := self.unit(name)) else ""
            raise DataError(
                f"Column {name!r} is mostly not {expect or 'number'}s{in_unit}: "
                f"at least {counts.unreadable:,} of its cells are like {examples}. "
                "Check that the rule names the right column, and the read: settings."
            )
        # Cells that fit both formats would be misread, so flagging the others is not enough.
        odd = bad.filter(bad.str.contains(_NUMBER_OR_DATE))
        if counts.mixes_formats(_MIN_OF_A_FORMAT) and len(odd):
            usual = cells.filter(values.is_not_null()).first()
            raise DataError(
                f"Column {name!r} mixes two formats: {odd[0]!r} is not written like "
                f"{'the other cells' if usual is None else repr(usual)}. Export the column in one format."
            )
        return values, pl.select(pl.when(parsed.unreadable).then(cells)).to_series()

    def review_format(self, name: str) -> None:
        """The first chunk chose the format. If the whole column has another, take that and restart."""
        if name in self._reviewed or (sample := self._sample_all_chunks(name)) is None:
            return
        self._reviewed.add(name)
        expect, fresh = self._expected.get(name), TextParser(self.options, decimal_hint=self.decimal_hint)
        fresh.known_units = self.known_units
        fresh.survey(self._chunk)
        read_now, read_afresh = (each.parse(sample, expect).values.count() for each in (self, fresh))
        if read_afresh > read_now or fresh.unit(name) != self.unit(name):
            self._parsers |= fresh._parsers
            self._kinds[name], self._last_kind[name] = fresh._kinds[name], fresh._last_kind[name]
            self._column_counts.pop(name, None)
            raise _FormatRevised(
                f"Column {name!r} starts in another format than most of it has. Export it in one format."
            )

    def holds_values(self, cells: pl.Series, strictly: bool) -> bool:
        """Whether a text column is mostly values; or, `strictly`, has no words and no codes such as 007."""
        parsed, cells = self.parse(cells), cells.alias("")
        if strictly:
            return parsed.unreadable is None and not cells.str.contains(r"^\s*0\d+\s*$").any()
        return not _CellCounts.of(cells, parsed).is_mostly_unreadable(1)

    def utc_offsets(self, cells: pl.Series) -> pl.Series:
        """The offset that each cell is written with, for a column that was parsed as timestamps in UTC."""
        parser = self._parsers[cells.name, "timestamp"]
        assert isinstance(parser, TimestampParser)
        return parser.utc_offsets(cells.alias(""))

    def format(self, values: pl.Series) -> pl.Series:
        """Write values the way that the parsed column `values.name` writes its own. Never rounds."""
        name, values = values.name, values.alias("")
        if values.dtype.is_float():
            values = values.fill_nan(None)
        if values.null_count() == len(values):
            return nulls(values, pl.String).alias(name)
        kind: Kind = "timestamp" if values.dtype.is_temporal() else "number"
        if values.dtype == pl.Duration:
            kind = "duration"
        parser = self._parsers.get((name, kind)) or self._new_parser(kind)
        return parser.format(values.cast(pl.Int8) if values.dtype == pl.Boolean else values).alias(name)

    def resolution(self, name: str) -> float | None:
        """The step that a parsed column is written in, in seconds for times; None if unknown or very fine."""
        if name not in self._last_kind:
            return None
        self._count_all_chunks(name)  # a later chunk may have more decimals
        return self._parsers[name, self._last_kind[name]].resolution()

    def kind(self, name: str) -> Kind | None:
        """What a column was last parsed as."""
        return self._last_kind.get(name)

    def unit(self, name: str) -> str:
        """What a parsed column's numbers are written with, such as kg or $; empty where they are plain."""
        parser = self._parsers[name, "number"] if self.kind(name) == "number" else None
        return parser.unit if isinstance(parser, NumberParser) else ""

    def units(self) -> dict[str, str]:
        return {name: unit for name in self._last_kind if (unit := self.unit(name))}

    def reading(self, name: str) -> str | None:
        """The decimal mark or the date order that a column was last read with, if it needed one."""
        parser = self._parsers[name, kind] if (kind := self.kind(name)) else None
        return parser.reading.choice if isinstance(parser, NumberParser | TimestampParser) else None

    def readings(self) -> set[tuple[str, Kind, str]]:
        """The decimal mark or the date order that each column was read with."""
        return {
            (name, kind, parser.reading.choice)
            for (name, kind), parser in self._parsers.items()
            if not isinstance(parser, DurationParser) and parser.reading.choice
        }

    def _parse(self, cells: pl.Series, expect: Kind | None) -> Parsed:
        name, cells = cells.name, cells.alias("")  # Polars takes a name such as ^a$ for a pattern
        sample = take_sample(cells)
        kind = expect or self._infer_kind(name, sample)
        if (name, kind) not in self._parsers:
            self._parsers[name, kind] = self._new_parser(kind, self.known_units.get(name, ""))
        parser, self._last_kind[name] = self._parsers[name, kind], kind
        try:
            values, unreadable = parser.parse(cells, sample)
        except AmbiguousFormat as ambiguity:
            if expect or 2 * parser.recognised(sample) >= len(sample) or self._kinds[name].settled:
                raise AmbiguousFormat(f"Column {name!r} {ambiguity}") from None
            # Mostly words, which no setting would turn into values.
            values, unreadable = fill_unparsed(
                cells, nulls(cells, pl.Float64), lambda text: nulls(text, pl.Float64)
            )
        return Parsed(values.alias(name), None if unreadable is None else unreadable.alias(name))

    def _chunks_of(self, name: str) -> Iterator[pl.Series]:
        missing = list(self._declared_missing.get(name, ()))
        for chunk in self.all_chunks(name) if self.all_chunks else ():
            cells = chunk.alias("").cast(pl.String)
            if missing:
                cells = pl.select(pl.when(~cells.str.strip_chars().is_in(missing)).then(cells)).to_series()
            yield cells.alias("")

    def _sample_all_chunks(self, name: str) -> pl.Series | None:
        samples = [each.gather_every(1 + len(each) // _SAMPLED_PER_CHUNK) for each in self._chunks_of(name)]
        return pl.concat(samples).alias(name) if samples else None

    def _count_all_chunks(self, name: str) -> _CellCounts | None:
        """Parses the whole column, once. None if there are no other chunks to read."""
        if name not in self._column_counts:
            expect = self._expected.get(name)
            each = [_CellCounts.of(c, self.parse(c.alias(name), expect)) for c in self._chunks_of(name)]
            self._column_counts[name] = _CellCounts(*map(sum, zip(*each, strict=True))) if each else None
        return self._column_counts[name]

    def _infer_kind(self, name: str, sample: list[str]) -> Kind:
        vote = self._kinds[name]
        if not vote.settled:
            votes = _kinds_of(sample)
            kind = max(votes, key=votes.__getitem__)
            if 2 * votes[kind] >= len(sample):
                vote.add({kind: votes[kind]}, len(sample))
            elif votes[kind] and vote.choice is None:
                return kind
        return vote.choice or "number"

    def _new_parser(self, kind: Kind, known_unit: str = "") -> ColumnParser:
        if kind == "number":
            return NumberParser(
                self.options.decimal, self.decimal_hint, lambda: self._other_columns(kind), known_unit
            )
        if kind == "timestamp":
            return TimestampParser(self.options.date_order, lambda: self._other_columns(kind))
        return DurationParser()

    def _other_columns(self, kind: Kind) -> set[str]:
        """The readings that columns clearly have. It depends on the surveyed cells alone, not on timing."""
        if kind not in self._clear_readings:
            readings = set(self._earlier_readings.get(kind, ()))
            for column in self._chunk.get_columns():
                parser = self._new_parser(kind)
                if column.dtype != pl.String or isinstance(parser, DurationParser):
                    continue
                sample = take_sample(column.alias(""))
                if 2 * parser.recognised(sample) > len(sample) and (reading := parser.clear_reading(sample)):
                    readings.add(reading)
            self._clear_readings[kind] = readings
        return self._clear_readings[kind]


def _kinds_of(sample: list[str]) -> dict[Kind, int]:
    if matching(sample, PLAIN).all():
        return {"number": len(sample)}
    votes: dict[Kind, int] = {}
    for kind, parser in _PARSERS.items():
        votes[kind] = parser.recognised(sample)
        if votes[kind] == len(sample):
            break
    return votes
