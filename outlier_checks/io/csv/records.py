"""Cuts a block of separated text into records, which quotes can stretch over several lines."""

from typing import NamedTuple

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints, blocks
from outlier_checks.io.csv.syntax import Syntax
from outlier_checks.io.text_files import LINE_END, cut_at, split_lines

_COUNTED_AT_ONCE = 1 << 14


class Split(NamedTuple):
    records: pl.Series
    spans: Ints  # the lines of each
    standard: bool  # all quotes are as RFC 4180 has them
    rest: bytes  # a last record whose quote is still open


def by_line(data: bytes) -> Split:
    lines = split_lines(data)
    return Split(lines, np.ones(len(lines), np.intp), True, b"")


def by_quotes(data: bytes, syntax: Syntax) -> Split:
    """Patterns are slow, so they see only the records that hold a quote wherever that settles it."""
    split = by_line(data)
    lengths = lengths_of(split.records)
    quotes = count_in_each(data, lengths, '"')
    if paired := _by_pairs(data, split.records, lengths, quotes, syntax):
        return paired
    if split.records.filter(quotes > 0).str.contains(rf"\A{syntax.record}\z").all():
        return split._replace(standard=False)
    return _by_pattern(data, syntax)


def _by_pairs(data: bytes, lines: pl.Series, lengths: Ints, quotes: Ints, syntax: Syntax) -> Split | None:
    """A standard record ends with the first line that pairs all its quotes. None unless all are standard."""
    so_far = quotes.cumsum(dtype=np.intp)
    lasts = np.flatnonzero(so_far % 2 == 0)
    ends = lengths.cumsum()[lasts]
    records, rest = lines if len(lasts) == len(lines) else cut_at(data, ends), data[ends.max(initial=0) :]
    quoted = records.filter(np.diff(so_far[lasts], prepend=0) > 0)
    closed = pl.Series([rest + b'"\n'] if rest else [], dtype=pl.Binary).cast(pl.String)
    if all(each.str.contains(syntax.standard_record(None)).all() for each in (closed, quoted)):
        return Split(records, np.diff(lasts, prepend=-1), True, rest)
    return None


def _by_pattern(data: bytes, syntax: Syntax) -> Split:
    records = pl.Series([data]).cast(pl.String).str.extract_all(f"{syntax.record}|(?s:.+)").explode()
    rest = b""
    if not records.tail(1).str.contains(rf"\A{syntax.record}\z").item():
        records, rest = records.head(-1), records[-1].encode()
    spans = records.str.count_matches(LINE_END).to_numpy().astype(np.intp)
    return Split(records, spans, records.str.contains(syntax.standard_record(None)).all(), rest)


def lengths_of(records: pl.Series) -> Ints:
    return records.str.len_bytes().to_numpy().astype(np.intp)


def count_in_each(data: bytes, lengths: Ints, character: str) -> Ints:
    """In the records that `data` starts with. Three times as fast as Polars' `count_matches`."""
    ends, narrowest = lengths.cumsum(), np.min_scalar_type(lengths.max(initial=0))
    codes, starts, counts = np.frombuffer(data, np.uint8), ends - lengths, np.empty(len(lengths), narrowest)
    for block in blocks(len(lengths), _COUNTED_AT_ONCE):
        first = starts[block.start]
        found = codes[first : ends[block.stop - 1]] == ord(character)
        counts[block] = np.add.reduceat(found.view(np.uint8), starts[block] - first, dtype=narrowest)
    return counts
