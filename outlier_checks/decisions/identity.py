"""What tells a row from every other, in this batch and in later ones."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from outlier_checks.config.config import Config
from outlier_checks.decisions.canonical import Spelling, literal_text
from outlier_checks.engine.prepare.keys import key_text
from outlier_checks.io.header import fold
from outlier_checks.methods import Fence
from outlier_checks.parsing.parser import TextParser

APART = "\x1f"  # between the names in a finding's `inputs`


def judged_inputs(config: Config) -> pl.DataFrame:
    """For each `rule` and `column`, the `inputs` that a finding on it rests on."""
    subjects = []
    for name, rule in config.rules.items():
        alone = isinstance(rule.method, Fence) and rule.votes == 1
        for column in rule.columns:
            inputs = config.inputs_of([column] if alone else rule.columns)
            subjects.append((name, column, APART.join(sorted(inputs))))
    return pl.DataFrame(subjects, ["rule", "column", "inputs"], orient="row")


def find_column(name: str, names: Sequence[str]) -> str | None:
    if name in names:
        return name
    alike = [own for own in names if fold(own) == fold(name)]
    return alike[0] if len(alike) == 1 else None


class Identities:
    """Of the rows of one batch, which must come in order. `own_names` maps the rules' names to its own."""

    def __init__(
        self, config: Config, parser: TextParser, sample: pl.DataFrame, own_names: Mapping[str, str]
    ) -> None:
        self._config, self._own_names, self._names = config, own_names, sample.columns
        judged = config.inputs_of(name for rule in config.rules.values() for name in rule.columns)
        self.spelling = Spelling(parser, sample, (own_names[name] for name in judged))
        self._earlier = pl.DataFrame(schema={"content": pl.String, "len": pl.Int64})

    def own_name(self, name: str) -> str | None:
        return self._own_names.get(name) or find_column(name, self._names)

    def keys(self, cells: pl.DataFrame) -> pl.Series:
        """Such as order_id="7". Null where a part is missing, since that names no row."""
        if not self._config.key:
            return pl.Series(dtype=pl.String).clear(len(cells))
        parts = []
        for name in sorted(self._config.key, key=fold):
            column = cells[self._own_names[name]]
            is_time = self.spelling.kind(column) == "timestamp"  # numbers in a key are codes
            parts.append(_named(name, self.spelling.text(column) if is_time else key_text(column)))
        return pl.select(pl.concat_str(parts, separator=" ")).to_series()

    def repeated_keys(self, pieces: Iterable[pl.DataFrame], among: pl.Series) -> pl.Series:
        """Which of the keys `among` stand on more than one row of the pieces."""
        wanted = among.drop_nulls().unique().implode()
        found = pl.concat([keys.filter(keys.is_in(wanted)) for keys in map(self.keys, pieces)])
        return found.filter(found.is_duplicated()).unique()

    def identify(self, rows: pl.Series, cells: pl.DataFrame) -> "Identified":
        """Identical rows are told apart by their `copy` number."""
        spelt = pl.DataFrame({column.name: self.spelling.text(column) for column in cells})
        content = _digests(spelt, "")
        # The cells as written settle what the sample cannot. They mean the same only if read the same way.
        written = pl.DataFrame({column.name: literal_text(column) for column in cells})
        literal = _digests(written, f"{self._config.read.decimal} {self._config.read.date_order}")
        found = pl.DataFrame({"row": rows, "key": self.keys(cells), "content": content, "literal": literal})
        before = pl.col("content").replace_strict(self._earlier["content"], self._earlier["len"], default=0)
        return Identified(
            found.with_columns(copy=pl.int_range(pl.len()).over("content") + before), spelt, self
        )

    def count_copies(self, rows: pl.DataFrame) -> None:
        """Identical rows in later pieces are numbered on from these."""
        counts = pl.concat([self._earlier, rows.select("content", len=pl.lit(1, pl.Int64))])
        self._earlier = counts.group_by("content").sum()


class Identified:
    """`rows` has `row` (rising), `key`, `content`, `literal` and `copy`."""

    def __init__(self, rows: pl.DataFrame, spelt: pl.DataFrame, batch: Identities) -> None:
        self.rows, self._spelt, self._batch = rows, spelt, batch

    def with_cells(self, places: pl.DataFrame) -> pl.DataFrame:
        """Adds `cell`, the spelling of the cell at each `row` and `column`; null where there is none."""
        parts = [places.clear().with_columns(cell=pl.lit(None, pl.String))]
        for (name,), part in places.group_by("column", maintain_order=True):
            own, at = self._batch.own_name(name), self.rows["row"].search_sorted(part["row"])
            cells = pl.lit(None, pl.String) if own is None else self._spelt[own].alias("").gather(at)
            parts.append(part.with_columns(cell=cells))
        return pl.concat(parts)


def _by_name(column: pl.Series) -> tuple[str, str]:
    return fold(column.name), column.name


def _named(name: str, text: pl.Series) -> pl.Expr:
    return f'{fold(name)}="' + pl.lit(text.alias("")).str.replace_all('"', '""', literal=True) + '"'


def _digests(spelt: pl.DataFrame, salt: str) -> pl.Series:
    """The order of columns and blank cells make no difference. Polars' own hashes change between versions."""
    parts = [_named(column.name, column) for column in sorted(spelt, key=_by_name)]
    rows = pl.select(pl.concat_str([pl.lit(salt), *parts], separator=" ", ignore_nulls=True)).to_series()
    digests = [hashlib.blake2b(row, digest_size=16).hexdigest() for row in rows.cast(pl.Binary).to_list()]
    return pl.Series(digests, dtype=pl.String)
