"""Writes numbers the way that examples from a column are written."""

import re
from collections import Counter

import polars as pl

from outlier_checks.parsing.cells import CELL, SAMPLE_SIZE, evaluate, tidy_cell
from outlier_checks.parsing.number_grammar import NEGATIVE, PARTS, TRUTH, Affix, affix_of, grammar

MOST_DECIMALS = 9  # more than this is a float written in full


class NumberStyle:
    """Keeps examples while reading, and studies them only if something is repaired."""

    def __init__(self) -> None:
        self.examples: list[str] = []
        self._extremes: list[str] = []  # as typed; they show grouping and negatives, however rare

    def observe(self, sample: list[str], extremes: list[str]) -> None:
        self.examples += sample[: SAMPLE_SIZE - len(self.examples)]
        self._extremes += extremes[: SAMPLE_SIZE - len(self._extremes)]

    def decimals(self, affix: Affix, mark: str) -> int:
        """The usual number of decimals."""
        counts = Counter(
            len(parts["digits"].partition(mark)[2])
            for parts in self._parts(self.examples, affix, mark)
            if "e" not in parts["digits"].lower()
        )
        usual = max(counts, key=lambda count: (counts[count], count), default=0)
        return usual if usual <= MOST_DECIMALS else 0

    def write(self, values: pl.Series, affix: Affix, mark: str) -> pl.Series:
        examples = self._parts(self.examples + [tidy_cell(cell) for cell in self._extremes], affix, mark)
        size = values.abs().cast(pl.String)  # the shortest text that reads back as the same value
        whole = self._grouped(CELL.str.extract("^[0-9]+", 0), examples, mark)
        fraction = (
            CELL.str.extract(r"\.([0-9]*[1-9])").fill_null("").str.pad_end(self.decimals(affix, mark), "0")
        )
        digits = (
            pl.when(CELL.str.contains("[a-z]"))
            .then(CELL.str.replace(".", mark, literal=True))
            .otherwise(whole + (pl.lit(mark) + fraction).str.strip_suffix(mark))
        )
        (before, after), (minus_before, minus_after) = _surroundings(examples, affix)
        written = (
            pl.when(CELL == "inf")
            .then(pl.lit(values.cast(pl.String)))
            .when(pl.lit(values < 0))
            .then(pl.lit(minus_before) + digits + pl.lit(minus_after))
            .otherwise(pl.lit(before) + digits + pl.lit(after))
        )
        if affix == TRUTH:
            model = next((cell for cell in self.examples if cell.lower() in TRUTH), "true")
            case = str.upper if model.isupper() else str.title if model.istitle() else str.lower
            written = written.replace({"1": case("true"), "0": case("false")})
        return evaluate(size, written)

    @staticmethod
    def _parts(cells: list[str], affix: Affix, mark: str) -> list[re.Match[str]]:
        fitting = filter(re.compile(grammar(affix, mark)).search, cells)
        return [parts for cell in fitting if (parts := PARTS.fullmatch(cell))]

    def _grouped(self, whole: pl.Expr, examples: list[re.Match[str]], mark: str) -> pl.Expr:
        wholes = [re.split(f"[{mark}eE]", parts["digits"])[0] for parts in examples]
        separators = Counter(digits[-4] for digits in wholes if len(digits) > 3)
        groups = {separator: count for separator, count in separators.items() if not separator.isdigit()}
        if 2 * sum(groups.values()) <= separators.total():
            return whole
        separator = max(groups, key=groups.__getitem__)
        typed = (found for cell in self._extremes for found in re.findall(r"\d(\D)\d{3}", cell))
        separator = next((found for found in typed if (tidy_cell(found) or " ") == separator), separator)
        size = 2 if any(re.search(",[0-9]{2},", digits) for digits in wholes) else 3
        backwards = whole.str.reverse()
        higher = backwards.str.slice(3).str.replace_all(f"[0-9]{{1,{size}}}", separator + "${0}")
        return (backwards.str.head(3) + higher).str.reverse()


def _surroundings(examples: list[re.Match[str]], affix: Affix) -> tuple[tuple[str, str], tuple[str, str]]:
    """The usual text before and after the digits: of positive numbers, and of negative ones."""
    positive: Counter[tuple[str, str]] = Counter()
    negative: Counter[tuple[str, str]] = Counter()
    for parts in examples:
        if affix_of(parts[0]) == affix:
            (negative if re.search(NEGATIVE, parts[0]) else positive)[parts["before"], parts["after"]] += 1
    usual = max(positive or negative, key=(positive or negative).__getitem__, default=("", ""))
    before, after = (re.sub("[-()]", "", text) for text in usual)
    return (before, after), max(
        negative, key=negative.__getitem__, default=("-" + before.replace("+", ""), after)
    )
