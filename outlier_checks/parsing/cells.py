"""Helpers for every column parser: missing values, normalized text, samples, and the slow fallback."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

MISSING = frozenset(
    {"", "n/a", "n.a.", "na", "<na>", "nan", "-nan", "nat", "null", "(null)", "none", "#n/a", "#na", "\\n"}
    | {"-", "–", "—"}
)
"""The ways to write a missing value, in lower case and without spaces around them."""

SAMPLE_SIZE = 64
CELL = pl.col("cell")

# Not NFKC, which would make 102 of 10².
_PLAIN_FORMS = {
    **{chr(zero + digit): str(digit) for zero in (0xFF10, 0x660, 0x6F0, 0x966) for digit in range(10)},
    **dict(zip("．，＋－（）％／：−–‒’٫", ".,+-()%/:---'.", strict=True)),
    **dict.fromkeys("\u00a0\u2007\u2009\u202f\u3000", " "),
    **dict.fromkeys("\u200b\u200e\u200f\u061c\ufeff", ""),
}
_TRANSLATION = str.maketrans(_PLAIN_FORMS)
# Uneven steps, so that a column with a period is sampled fairly.
_PLACES = np.sort(np.arange(SAMPLE_SIZE) ** 2 * 0.6180339887498949 % 1)
_LONGEST = 100


class Parsed(NamedTuple):
    values: pl.Series
    """Float64, Date, Datetime or Duration; Int128 for whole numbers of which some are beyond 2**53.

    Null where the cell is missing or unreadable. Text with UTC offsets gives a Datetime in UTC.
    """

    unreadable: pl.Series | None
    """True where a cell is neither missing nor a value; None where there is no such cell."""


def evaluate(cells: pl.Series, expression: pl.Expr) -> pl.Series:
    """The value of an expression of `CELL`."""
    return cells.to_frame("cell").select(expression).to_series()


def normalize(cells: pl.Series) -> pl.Series:
    """The cells with ASCII digits and punctuation, and no spaces around; null where missing."""
    text = evaluate(cells, CELL.str.replace_many(_PLAIN_FORMS).str.strip_chars())
    return evaluate(text, pl.when(~CELL.str.to_lowercase().is_in(list(MISSING))).then(CELL))


def normalize_cell(cell: str) -> str:
    return (cell if cell.isascii() else cell.translate(_TRANSLATION)).strip()


def take_sample(cells: pl.Series) -> list[str]:
    """Normalized cells that are not missing, from all over the column; all of them if it is short."""

    def spread(cells: pl.Series) -> list[str]:
        # One by one, since a gather first joins all the chunks of a column.
        rows = (_PLACES * len(cells)).astype(int).tolist() if len(cells) > SAMPLE_SIZE else range(len(cells))
        normalized = (normalize_cell(cell)[:_LONGEST] for cell in map(cells.item, rows) if cell)
        return [cell for cell in normalized if cell.lower() not in MISSING]

    sample = spread(cells)
    if len(sample) < SAMPLE_SIZE // 4 and len(cells) > SAMPLE_SIZE:
        return spread(normalize(cells.drop_nulls()).drop_nulls())
    return sample


def matching(cells: list[str] | pl.Series, pattern: str) -> np.ndarray:
    """Where `pattern` is found. For a sample, Python answers sooner than Polars compiles the pattern."""
    if isinstance(cells, pl.Series):
        return cells.str.contains(pattern).fill_null(False).to_numpy()
    search = re.compile(pattern).search
    return np.array([search(cell) is not None for cell in cells], dtype=bool)


def fill_unparsed(
    cells: pl.Series, quick: pl.Series, parse_slowly: Callable[[pl.Series], pl.Series]
) -> Parsed:
    """Fill the nulls of `quick`, a fast parse, by giving their normalized text to `parse_slowly`."""
    if quick.null_count() == cells.null_count():
        return Parsed(quick, None)
    rows = (quick.is_null() & cells.is_not_null()).arg_true()
    text = normalize(cells.gather(rows))
    rows, text = rows.filter(text.is_not_null()), text.drop_nulls()
    if text.is_empty():
        return Parsed(quick, None)
    found = parse_slowly(text)
    values = found if len(found) == len(cells) else quick.scatter(rows, found)
    if not found.has_nulls():
        return Parsed(values, None)
    unreadable = np.zeros(len(cells), dtype=bool)
    unreadable[rows.to_numpy()] = found.is_null().to_numpy()
    return Parsed(values, pl.Series(unreadable))


def nulls(cells: pl.Series, dtype: pl.DataType | type[pl.DataType]) -> pl.Series:
    return pl.Series(dtype=dtype).clear(len(cells))
