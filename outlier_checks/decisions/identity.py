"""Row identity: what tells a row from every other, in its own batch and in later ones."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints
from outlier_checks.common.table_protocol import Table
from outlier_checks.config.config import Config
from outlier_checks.decisions.canonical import CellFormats, literal_text
from outlier_checks.engine.batch_checks.affected_rows import SEGMENT_RULE
from outlier_checks.engine.prepare.groups import key_text
from outlier_checks.io.file_chunk import FileChunk
from outlier_checks.io.header import normalize_name
from outlier_checks.parsing.parser import TextParser

SEPARATOR = "\x1f"  # between the column names in `inputs` and `context`
CELL_BITS = 32  # a cell's hash has the column's name above these bits, and the value in them

_SAMPLE_ROWS = 1000
_NOTATION = pl.Schema({"row": pl.Int64, "column": pl.String, "value": pl.String})


def rule_dependencies(config: Config) -> pl.DataFrame:
    """For each `rule` and `column`, the input columns that a finding on it depends on.

    `inputs` are behind the judged values, and `context` behind `where`, `by` and whatever else the rule
    reads. The last line, with no column, is for the rows of a quarantined segment.
    """

    def joined(names: Iterable[str]) -> str:
        return SEPARATOR.join(sorted(config.inputs_of(names)))

    dependencies: list[tuple[str, str | None, str, str]] = []
    for name, rule in config.rules.items():
        context = joined(each for each in rule.reads() if each not in rule.columns)
        is_per_column = rule.method.has_bounds or rule.method.judges_words
        together = None if is_per_column and rule.votes == 1 and not rule.inputs else joined(rule.columns)
        dependencies += [
            (name, column, together or joined([column]), context) for column in (*rule.columns, *rule.inputs)
        ]
    dependencies.append((SEGMENT_RULE, None, joined(config.judged_columns), joined(config.segments)))
    return pl.DataFrame(
        dependencies, dict.fromkeys(["rule", "column", "inputs", "context"], pl.String), orient="row"
    )


def with_dependencies(findings: pl.DataFrame, dependencies: pl.DataFrame) -> pl.DataFrame:
    """Adds `inputs` and `context` from `rule_dependencies` to each finding."""
    joined = findings.join(dependencies, on=["rule", "column"], how="left", maintain_order="left")
    return joined.with_columns(
        pl.col(name).fill_null(dependencies[name][-1]) for name in ("inputs", "context")
    )


def sample_rows(rows: int) -> Ints:
    """The rows of a run's first chunk that show how each column writes its numbers and dates."""
    return np.linspace(0, rows - 1, min(rows, _SAMPLE_ROWS)).round().astype(np.intp)


def cells_at(table: Table, rows: Ints) -> pl.DataFrame:
    """All cells of these rows. Extension types, such as pandas' periods, come as their storage type."""
    cells = table.take(rows).cells()
    wrapped = (column for column in cells if isinstance(column.dtype, pl.BaseExtension))
    return cells.with_columns(column.alias("").ext.storage().alias(column.name) for column in wrapped)


def own_names(table: Table, config: Config) -> dict[str, str]:
    """The table's own name for each column that the rules name."""
    return {
        name: table.columns.find(name) if isinstance(table, FileChunk) else name for name in config.run_inputs
    }


def find_column(name: str, names: Sequence[str]) -> str | None:
    """`name`, or the only one of `names` that differs from it in letter case and spaces alone."""
    if name in names:
        return name
    alike = [own for own in names if normalize_name(own) == normalize_name(name)]
    return alike[0] if len(alike) == 1 else None


class RowIdentifier:
    """Identifies the rows of one batch, in order. `own_names` maps the rules' column names to the batch's."""

    def __init__(
        self,
        config: Config,
        parser: TextParser,
        sample: pl.DataFrame,
        own_names: Mapping[str, str],
        copies: Counter[str] | None = None,
    ) -> None:
        """`copies` counts the identical rows before these, by their `exact` digest."""
        self.config, self._own_names, self._names = config, own_names, sample.columns
        rules = (rule for rule in config.rules.values() if not rule.method.judges_words)
        judged = config.inputs_of(name for rule in rules for name in rule.columns)
        self.formats = CellFormats(parser, sample, (own_names[name] for name in judged))
        self._earlier = Counter[str]() if copies is None else copies

    def own_name(self, name: str) -> str | None:
        return self._own_names.get(name) or find_column(name, self._names)

    def keys(self, cells: pl.DataFrame) -> pl.Series:
        """Such as order_id="7". Null where a part is missing, since such a key names no row."""
        if not self.config.key:
            return pl.Series(dtype=pl.String).clear(len(cells))
        parts = []
        for name in sorted(self.config.key, key=normalize_name):
            column = cells[self._own_names[name]]
            is_time = self.formats.kind(column) == "timestamp"  # numbers in a key are codes
            parts.append(_named(name, self.formats.text(column) if is_time else key_text(column)))
        return pl.select(pl.concat_str(parts, separator=" ")).to_series()

    def repeated_keys(
        self, chunks: Iterable[pl.DataFrame], is_wanted: Callable[[pl.Series], Any]
    ) -> pl.Series:
        """The keys that are on more than one row of the chunks, among those that `is_wanted` marks."""
        found = pl.concat([keys.filter(is_wanted(keys)) for keys in map(self.keys, chunks)]).drop_nulls()
        return found.filter(found.is_duplicated()).unique()

    def identify(self, rows: pl.Series, cells: pl.DataFrame) -> "IdentifiedRows":
        canonical = pl.DataFrame({column.name: self.formats.text(column) for column in cells})
        written = pl.DataFrame({column.name: literal_text(column) for column in cells})
        notations = {
            column.name: notation
            for column in cells
            if (notation := self.formats.notation(column, canonical[column.name])) is not None
        }
        found = pl.DataFrame(
            {
                "row": rows.cast(pl.Int64),
                "key": self.keys(cells),
                "content": _digests(canonical, ""),
                # Equal text means equal values only under the same read settings.
                "literal": _digests(written, f"{self.config.read.decimal} {self.config.read.date_order}"),
            }
        )
        marks = (pl.lit(each).fill_null("-") for each in notations.values())
        before = pl.col("exact").replace_strict(dict(self._earlier), default=0, return_dtype=pl.Int64)
        found = found.with_columns(exact=pl.concat_str("content", *marks, separator=" "))
        found = found.with_columns(copy=pl.int_range(pl.len()).over("exact") + before)
        parts = (found.select("row", column=pl.lit(name), value=each) for name, each in notations.items())
        return IdentifiedRows(found, canonical, pl.concat([_NOTATION.to_frame(), *parts]).drop_nulls(), self)

    def count_copies(self, rows: pl.DataFrame) -> None:
        """Identical rows in later chunks are numbered after these."""
        self._earlier.update(rows["exact"])


@dataclass(frozen=True)
class IdentifiedRows:
    """Some rows of a batch. The columns of `rows` are:

    row      the position, rising
    key      the rules' key as text
    content  a digest of the canonical text of all cells
    literal  a digest of all cells as they are written, for formats that the sample leaves open
    exact    `content` and the cells' notation; rows that share it are identical
    copy     the number of identical rows before this one
    """

    rows: pl.DataFrame
    canonical: pl.DataFrame  # the cells of `rows`
    notation: pl.DataFrame  # `row`, `column` and `value`, from `CellFormats.notation`
    identifier: RowIdentifier

    def only(self, rows: pl.Series) -> "IdentifiedRows":
        is_kept = self.rows["row"].is_in(rows.implode())
        return replace(
            self,
            rows=self.rows.filter(is_kept),
            canonical=self.canonical.filter(is_kept),
            notation=self.notation.filter(pl.col("row").is_in(rows.implode())),
        )

    def with_own_names(self, places: pl.DataFrame) -> pl.DataFrame:
        """Adds `own`, this batch's name for each `column`; null where it has no such column."""
        names = {name: self.identifier.own_name(name) for name in places["column"].drop_nulls().unique()}
        return places.with_columns(
            own=pl.col("column").replace_strict(names, default=None, return_dtype=pl.String)
        )

    def with_cells(self, places: pl.DataFrame) -> pl.DataFrame:
        """Adds `cell`, the canonical text at each `row` and `column`; null where there is none."""
        parts = [places.clear().with_columns(cell=pl.lit(None, pl.String))]
        for (name,), part in places.group_by("column", maintain_order=True):
            own, at = self.identifier.own_name(name), self.rows["row"].search_sorted(part["row"])
            cells = pl.lit(None, pl.String) if own is None else self.canonical[own].alias("").gather(at)
            parts.append(part.with_columns(cell=cells))
        return pl.concat(parts)

    def cell_hashes(self) -> pl.DataFrame:
        """`row`, `own` (the column) and `hash` of each cell outside the key. A blank value hashes to 0."""
        key = {self.identifier.own_name(name) for name in self.identifier.config.key}
        parts = [pl.DataFrame(schema={"row": pl.Int64, "own": pl.String, "hash": pl.Int64})]
        for column in (column for column in self.canonical if column.name not in key):
            name = zlib.crc32(normalize_name(column.name).encode(errors="replace")) >> 1 << CELL_BITS
            values = column.alias("").fill_null("").cast(pl.Binary).to_list()
            hashes = pl.Series(np.fromiter(map(zlib.crc32, values), np.int64, len(values)) + name)
            parts.append(self.rows.select("row", own=pl.lit(column.name), hash=hashes))
        return pl.concat(parts)


def _named(name: str, text: pl.Series) -> pl.Expr:
    return f'{normalize_name(name)}="' + pl.lit(text.alias("")).str.replace_all('"', '""', literal=True) + '"'


def _digests(texts: pl.DataFrame, salt: str) -> pl.Series:
    """One for each row, ignoring column order and blank cells. Polars' hashes change between versions."""
    columns = sorted(texts, key=lambda column: (normalize_name(column.name), column.name))
    parts = [_named(column.name, column) for column in columns]
    rows = pl.select(pl.concat_str([pl.lit(salt), *parts], separator=" ", ignore_nulls=True)).to_series()
    digests = [hashlib.blake2b(row, digest_size=16).hexdigest() for row in rows.cast(pl.Binary).to_list()]
    return pl.Series(digests, dtype=pl.String)
