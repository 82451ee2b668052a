"""Writes the numbers in the page's sentences as the data writes its own: 5.820,5 beside a cell 5.820,50."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from outlier_checks.store.run_reader import RunFolder

# Not a part of a word, a time, a path or a dotted date.
_NUMBER = r"(?<![\w.,:/])\d+(?:,\d{3})*(?:\.\d+)?(?![.,]?\d)"
_MAY_HAVE_DECIMAL_COMMA = r"\d,\d|\d\.\d{3}\b"
_QUOTED = r"(?<!\w)'[^']*'"
_SWAP_MARKS = str.maketrans(".,", ",.")


class NumberStyle(NamedTuple):
    decimal: str = "."
    names: Sequence[str] = ()  # of columns and rules, which may look like numbers

    @classmethod
    def of(cls, folder: RunFolder) -> "NumberStyle":
        config, formats = folder.config, folder.formats
        for column in folder.sample.select(pl.col(pl.String)):
            if column.alias("").str.contains(_MAY_HAVE_DECIMAL_COMMA).any():
                formats.kind(column)  # the parser learns a column's decimal mark as it reads it
        has_commas = any(choice == "," for *_, choice in formats.parser.readings())
        return cls("," if has_commas else ".", [*config.rules, *config.named_columns])

    def restyle(self, sentence: str, *labels: str | None) -> str:
        """`sentence` has decimal points. Names, quoted text and `labels` in it stay as they are."""
        if self.decimal == ".":
            return sentence
        texts = [text for text in (*labels, *self.names) if text and re.search(r"\d[.,]\d", text)]
        kept = "|".join([_QUOTED, *map(re.escape, sorted(texts, key=len, reverse=True))])
        return re.sub(
            f"({kept})|{_NUMBER}", lambda found: found[1] or found[0].translate(_SWAP_MARKS), sentence
        )

    def to_plain(self, typed: str) -> str:
        """A number that was typed in this style, with a decimal point."""
        is_styled = self.decimal == "," and re.fullmatch(
            r"-?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+(e.+)?)?", typed
        )
        return typed.replace(".", "").replace(",", ".") if is_styled else typed
