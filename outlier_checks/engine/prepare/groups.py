"""Numbers the groups of a batch at each depth of `by`, and finds the group that a row is compared with."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints, Mask, counts_of, kept, parallel_map, shares
from outlier_checks.common.errors import DataError
from outlier_checks.common.rounding import timestamp_text
from outlier_checks.methods.statistics.samples import Grouping, PartOfGrouping

# Not "NA" or "None": they are a country and a category as often as they are missing.
_SPELLINGS = {
    **dict.fromkeys(["", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "<NA>", "NULL", "null"]),
    **dict.fromkeys(["True", "TRUE"], "true"),
    **dict.fromkeys(["False", "FALSE"], "false"),
}
_WHOLE = r"^(-?(?:0|[1-9]\d*))\.0*$"
_EXPONENT = r"^-?\d(\.\d+[eE][+-]?|[eE][+-])\d+$"
_TIMESTAMP = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d"


def key_text(keys: pl.Series) -> pl.Series:
    """Null for a missing key. Other zeros in text stay: 007 and 7, or 3.1 and 3.10, are different codes."""
    name, dtype, keys = keys.name, keys.dtype, keys.alias("")
    if dtype.is_integer() or dtype in (pl.Boolean, pl.Date, pl.Time, pl.Null):
        return keys.cast(pl.String)
    if isinstance(dtype, pl.BaseExtension):
        return key_text(keys.ext.storage().alias(name))
    if dtype == pl.Decimal:
        return keys.cast(pl.String).str.replace(r"\.0*$|(\.\d*[1-9])0+$", "${1}")
    if dtype.is_float():
        return _float_text(keys)
    if dtype == pl.Datetime:
        return timestamp_text(keys.dt.convert_time_zone("UTC"))
    if dtype == pl.Duration:
        return keys.dt.to_string("polars")
    if dtype == pl.Binary:
        return keys.bin.encode("hex")
    if dtype.is_nested() or dtype == pl.Object:
        raise DataError(
            f"Column {name!r} holds {dtype}, which cannot be a key. Use a column of plain values."
        )
    text = keys.cast(pl.String).str.strip_chars().str.normalize("NFC").replace(_SPELLINGS)
    return _respelt(text) if text.str.contains(r"^-?\d+[-.eE]").any() else text


def _float_text(keys: pl.Series) -> pl.Series:
    number = pl.lit(keys).fill_nan(None)
    whole = pl.when(number == number.floor()).then(number).cast(pl.Int128, strict=False)
    return pl.select(pl.coalesce(whole.cast(pl.String), number.cast(pl.String))).to_series()


def _respelt(text: pl.Series) -> pl.Series:
    def matching(pattern: str) -> pl.Series:
        return pl.select(pl.when(text.str.contains(pattern)).then(text)).to_series()

    stamps = matching(_TIMESTAMP).str.replace("T", " ").str.replace(r"^(.{16})($|[^:])", "${1}:00${2}")
    formats = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f%#z")
    return pl.select(
        pl.coalesce(
            _float_text(matching(_EXPONENT).cast(pl.Float64, strict=False)),
            *(timestamp_text(stamps.str.to_datetime(each, strict=False)) for each in formats),
            text.str.replace(_WHOLE, "${1}"),
        )
    ).to_series()


ALL_ROWS = "all rows"
NO_SLOT = -1
_DENSE_RANGE = 1 << 22
_HELD_IN_INT64 = (pl.Boolean, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32)


class LargeGroups(NamedTuple):
    is_large: Mask  # for each group
    rows: Mask | None  # their usable rows
    grouping: Grouping  # of those rows


@dataclass(frozen=True)
class Level:
    """The groups of the first few `by` columns. A label, such as "origin=LGA", is also the baseline's key."""

    codes: Ints  # for each row
    counts: Ints  # for each group, as are the next two
    labels: pl.Series
    parents: Ints  # the code of the wider group that holds it
    _of_all_rows: dict[int, LargeGroups] = field(default_factory=dict, init=False)
    # Of `slots_by_group`, since the columns of a table mostly have the same fitted groups.
    known_slots: list[tuple[pl.Series, tuple[Ints, Mask]]] = field(default_factory=list, init=False)

    @cached_property
    def grouping(self) -> Grouping:
        return Grouping(self.codes, self.counts)

    def large_groups(self, usable: Mask | None, min_rows: int) -> LargeGroups:
        """Those with enough usable rows. Columns with no gaps share the answer."""
        if usable is not None:
            return self._large_groups(usable, min_rows)
        if min_rows not in self._of_all_rows:
            self._of_all_rows[min_rows] = self._large_groups(None, min_rows)
        return self._of_all_rows[min_rows]

    def _large_groups(self, rows: Mask | None, min_rows: int) -> LargeGroups:
        counts = self.counts
        if rows is not None:
            counts = counts - counts_of(kept(self.codes, ~rows), len(counts))
        is_large = counts >= min_rows
        if not is_large.all():
            rows = is_large.take(self.codes) if rows is None else is_large.take(self.codes) & rows
        grouping = self.grouping if rows is None else PartOfGrouping(self.grouping, rows, is_large, counts)
        return LargeGroups(is_large, rows, grouping)


def group_levels(columns: Mapping[str, pl.Series]) -> list[Level]:
    """From the widest groups to the narrowest."""
    levels: list[Level] = []
    for name, column in columns.items():
        codes, counts, labels = _groups_of(name, column)
        parents = np.zeros(len(labels), np.intp)
        if levels:
            codes, counts, pairs = _numbered(pl.Series(levels[-1].codes * len(labels) + codes))
            parents, own = np.divmod(pairs.to_numpy(), max(len(labels), 1))
            labels = levels[-1].labels.gather(parents) + ", " + labels.gather(own)
        levels.append(Level(codes, counts, labels, parents))
    return levels


class Words(NamedTuple):
    """A column as categories, each spelt as a key is."""

    codes: Ints  # for each row
    counts: Ints  # for each category
    text: pl.Series  # for each category; null for the missing one

    @classmethod
    def of(cls, name: str, column: pl.Series) -> "Words":
        if column.dtype.is_nested() or column.dtype in (pl.Null, pl.Object):
            column = key_text(column.alias(name))
        codes, counts, keys = _numbered(column)
        text = key_text(keys.alias(name))
        if not keys.dtype.is_integer() and text.n_unique() < len(text):
            merged, _, text = _numbered(text)
            codes, counts = merged.take(codes), np.bincount(merged, counts).astype(np.intp)
        return cls(codes, counts, text)

    @property
    def present(self) -> Mask | None:
        return self.text.is_not_null().to_numpy().take(self.codes) if self.text.has_nulls() else None


def word_hashes(words: pl.Series) -> Ints:
    """A number for each word that is the same in every chunk and process."""
    return np.array([zlib.crc32(word.encode()) for word in words.fill_null("")], np.intp)


def _groups_of(name: str, column: pl.Series) -> tuple[Ints, Ints, pl.Series]:
    codes, counts, text = Words.of(name, column)
    key = pl.lit(text)
    # Quoting keeps labels distinct whatever the keys hold.
    quoted = (
        pl.when(key.str.contains(r'[,="(]')).then('"' + key.str.replace_all('"', '""') + '"').otherwise(key)
    )
    return codes, counts, pl.select(f"{name}=" + quoted.fill_null("(missing)")).to_series()


def _numbered(column: pl.Series) -> tuple[Ints, Ints, pl.Series]:
    """A code for each row, and the count and the value of each code."""
    if column.dtype == pl.String:  # a query does this on all cores, three times as fast as the join below
        categories = pl.Categorical(pl.Categories.random())
        codes, counts, keys = _numbered(column.to_frame("key").lazy().cast(categories).collect().to_series())
        return codes, counts, keys.cast(pl.String)
    if column.to_physical().dtype in _HELD_IN_INT64 and (numbered := _by_counting(column)):
        return numbered
    rows = column.alias("key").to_frame()
    distinct = rows.unique().with_row_index("code")
    joined = rows.join(distinct, on="key", how="left", nulls_equal=True, maintain_order="left")
    codes = joined["code"].to_numpy().astype(np.intp)
    return codes, np.bincount(codes, minlength=len(distinct)), distinct["key"]


def _by_counting(column: pl.Series) -> tuple[Ints, Ints, pl.Series] | None:
    """Where the integers behind the values lie close together."""
    numbers = column.to_physical().cast(pl.Int64)
    low, high = (int(each or 0) for each in (numbers.min(), numbers.max()))  # type: ignore[arg-type]
    if high - low >= min(_DENSE_RANGE, 16 * len(column)):
        return None
    codes = (numbers - low if low else numbers).fill_null(missing := high - low + 1).to_numpy()
    count = partial(counts_of, size=missing + 1)
    counts = np.sum(parallel_map(count, [codes[share] for share in shares(len(codes))], len(codes)), axis=0)
    present = np.flatnonzero(counts)
    if present[-1] >= len(present):
        codes = (np.cumsum(counts > 0) - 1).take(codes)
    keys = (pl.Series(present).replace(missing, None) + low).cast(column.to_physical().dtype)
    is_category = isinstance(column.dtype, pl.Categorical | pl.Enum)
    return codes, counts[present], keys.cat.to(column.dtype) if is_category else keys.cast(column.dtype)


def slots_by_group(levels: Sequence[Level], fitted: pl.Series) -> tuple[Ints, Mask]:
    """For each narrowest group: its place among the `fitted` labels, and whether that of a wider group."""
    if not levels:
        return np.array([0 if len(fitted) else NO_SLOT]), np.zeros(1, bool)
    if fitted.equals(levels[-1].labels):
        return np.arange(len(fitted)), np.zeros(len(fitted), bool)
    for known, slots in levels[-1].known_slots:
        if known.equals(fitted):
            return slots
    levels[-1].known_slots[:] = [(fitted, slots := _matched(levels, fitted))]
    return slots


def _matched(levels: Sequence[Level], fitted: pl.Series) -> tuple[Ints, Mask]:
    labels = pl.concat([pl.Series([ALL_ROWS]), *(level.labels for level in levels)])
    found = _places(labels, fitted)
    if len(fitted) and (found == NO_SLOT).any():
        # A spelling that matches two fitted groups, such as Fuel beside FUEL and fuel, matches neither.
        forms = comparable(fitted)
        alike = _places(comparable(labels), forms.set(forms.is_duplicated(), None))
        found = np.where(found == NO_SLOT, alike, found)
    slots, *narrower = np.split(found, np.cumsum([1, *(len(level.labels) for level in levels[:-1])]))
    for level, own in zip(levels, narrower, strict=True):
        slots = np.where(own == NO_SLOT, slots[level.parents], own)
    return slots, slots != narrower[-1]


def comparable(labels: pl.Series) -> pl.Series:
    """One form for labels that differ only in letter case, spaces or format: CSV's 1.50 is Parquet's 1.5."""
    form = pl.first().str.to_lowercase().str.replace_all(r"\s+", " ")
    form = form.str.replace_all(r"(=-?\d+\.\d*[1-9])0+(,|$)", "${1}${2}")
    form = form.str.replace_all("=true(,|$)", "=1${1}").str.replace_all("=false(,|$)", "=0${1}")
    return labels.to_frame().select_seq(form).to_series()


def _places(labels: pl.Series, among: pl.Series) -> Ints:
    firsts = among.arg_unique()
    return labels.replace_strict(
        among.gather(firsts), firsts, default=NO_SLOT, return_dtype=pl.Int64
    ).to_numpy()
