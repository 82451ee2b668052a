"""Numbers, dates and durations as people write them."""

from collections import defaultdict
from typing import Literal

import polars as pl

from outlier_checks.common.errors import DataError
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.common.value_types import Kind
from outlier_checks.parsing.cells import MISSING, Parsed, complete, matching, nothing, take_sample
from outlier_checks.parsing.durations import Durations
from outlier_checks.parsing.format_inference import AmbiguousFormat, Poll
from outlier_checks.parsing.number_grammar import PLAIN
from outlier_checks.parsing.numbers import Numbers
from outlier_checks.parsing.timestamps import Timestamps

__all__ = ["MISSING", "Parsed", "TextParser"]

Reader = Numbers | Timestamps | Durations

# In a tie the earlier wins: "3 days" is how pandas writes a duration.
_READERS: dict[Kind, type[Reader]] = {"timestamp": Timestamps, "duration": Durations, "number": Numbers}


class TextParser:
    """Reads the text columns of one batch. It remembers each column's format from piece to piece.

    Threads may parse different columns at once: columns learn of each other only through `survey`.
    """

    def __init__(self, options: ReadOptions, *, decimal_hint: Literal[".", ","] | None = None) -> None:
        self.options = options
        self.decimal_hint = decimal_hint
        self.known_units: dict[str, str] = {}  # of a baseline: a cell may then have its unit or none
        self._kinds: defaultdict[str, Poll[Kind]] = defaultdict(Poll)
        self._readers: dict[tuple[str, Kind], Reader] = {}
        self._latest: dict[str, Reader] = {}
        self._piece = pl.DataFrame()
        self._earlier: dict[Kind, set[str]] = {}
        self._opinions: dict[Kind, set[str]] = {}

    def survey(self, piece: pl.DataFrame) -> None:
        """Show the columns that are about to be parsed, so that they can settle each other's ambiguity."""
        self._piece, self._opinions, self._earlier = piece, {}, {}
        for (_, kind), reader in self._readers.items():
            if isinstance(reader, Durations):
                continue
            poll = reader.reading
            if poll.settled and poll.is_clear and poll.choice:
                self._earlier.setdefault(kind, set()).add(poll.choice)

    def parse(self, cells: pl.Series, expect: Kind | None = None) -> Parsed:
        """Parse the String column `cells.name`, as `expect` or else as whatever it mostly holds.

        Raises DataError only where the format is ambiguous. The caller decides about unreadable cells.
        """
        name, cells = cells.name, cells.alias("")  # Polars takes a name such as ^a$ for a pattern
        sample = take_sample(cells)
        kind = expect or self._kind(name, sample)
        if (name, kind) not in self._readers:
            self._readers[name, kind] = self._new_reader(kind, self.known_units.get(name, ""))
        reader = self._latest[name] = self._readers[name, kind]
        try:
            values, unreadable = reader.parse(cells, sample)
        except AmbiguousFormat as ambiguity:
            if expect or 2 * reader.recognised(sample) >= len(sample) or self._kinds[name].settled:
                raise DataError(f"Column {name!r} {ambiguity}") from None
            # Mostly words, which no setting would turn into values.
            values, unreadable = complete(
                cells, nothing(cells, pl.Float64), lambda text: nothing(text, pl.Float64)
            )
        return Parsed(values.alias(name), None if unreadable is None else unreadable.alias(name))

    def format(self, values: pl.Series) -> pl.Series:
        """Write repaired values the way that the parsed column `values.name` writes its own. Never rounds."""
        name, values = values.name, values.alias("")
        if values.dtype.is_float():
            values = values.fill_nan(None)
        if values.null_count() == len(values):
            return nothing(values, pl.String).alias(name)
        kind: Kind = (
            "duration"
            if values.dtype == pl.Duration
            else "timestamp"
            if values.dtype.is_temporal()
            else "number"
        )
        reader = self._readers.get((name, kind)) or self._new_reader(kind)
        return reader.format(values.cast(pl.Int8) if values.dtype == pl.Boolean else values).alias(name)

    def resolution(self, name: str) -> float | None:
        """The step that a parsed column is written in, in seconds for times; None if unknown or very fine."""
        return self._latest[name].resolution() if name in self._latest else None

    def unit(self, name: str) -> str:
        """What a parsed column's numbers are written with, such as kg or $; empty where they are plain."""
        return reader.unit if isinstance(reader := self._latest.get(name), Numbers) else ""

    def units(self) -> dict[str, str]:
        return {name: unit for name in self._latest if (unit := self.unit(name))}

    def readings(self) -> set[tuple[str, Kind, str]]:
        """The decimal mark or the date order that each column was read with."""
        return {
            (name, kind, reader.reading.choice)
            for (name, kind), reader in self._readers.items()
            if not isinstance(reader, Durations) and reader.reading.choice
        }

    def _kind(self, name: str, sample: list[str]) -> Kind:
        poll = self._kinds[name]
        if not poll.settled:
            votes = _kinds_of(sample)
            kind = max(votes, key=votes.__getitem__)
            if 2 * votes[kind] >= len(sample):
                poll.add({kind: votes[kind]}, len(sample))
            elif votes[kind] and poll.choice is None:
                return kind
        return poll.choice or "number"

    def _new_reader(self, kind: Kind, known_unit: str = "") -> Reader:
        if kind == "number":
            return Numbers(
                self.options.decimal, self.decimal_hint, lambda: self._neighbours(kind), known_unit
            )
        if kind == "timestamp":
            return Timestamps(self.options.date_order, lambda: self._neighbours(kind))
        return Durations()

    def _neighbours(self, kind: Kind) -> set[str]:
        """The readings that columns clearly have. It depends on the surveyed cells alone, not on timing."""
        if kind not in self._opinions:
            opinions = set(self._earlier.get(kind, ()))
            for column in self._piece.get_columns():
                reader = self._new_reader(kind)
                if column.dtype != pl.String or isinstance(reader, Durations):
                    continue
                sample = take_sample(column.alias(""))
                if 2 * reader.recognised(sample) > len(sample) and (opinion := reader.opinion(sample)):
                    opinions.add(opinion)
            self._opinions[kind] = opinions
        return self._opinions[kind]


def _kinds_of(sample: list[str]) -> dict[Kind, int]:
    if matching(sample, PLAIN).all():
        return {"number": len(sample)}
    votes: dict[Kind, int] = {}
    for kind, reader in _READERS.items():
        votes[kind] = reader.recognised(sample)
        if votes[kind] == len(sample):
            break
    return votes
