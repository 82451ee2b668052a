"""A column of numbers: which format it has, and its values."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from unicodedata import normalize

import numpy as np
import polars as pl

from outlier_checks.common.arrays import blocks
from outlier_checks.parsing.cells import (
    CELL,
    SAMPLE_SIZE,
    Parsed,
    complete,
    evaluate,
    matching,
    nothing,
    tidy,
)
from outlier_checks.parsing.format_inference import ENOUGH_VOTES, AmbiguousFormat, FormatVotes, Poll, decide
from outlier_checks.parsing.number_grammar import BARE, PLAIN, TRUTH, Affix, affix_of, as_plain, grammar
from outlier_checks.parsing.number_style import MOST_DECIMALS, NumberStyle

_EXACT = 2.0**53


class Numbers:
    def __init__(
        self, decimal: str | None, hint: str | None, neighbours: Callable[[], set[str]], known_unit: str
    ) -> None:
        self.reading = Poll(decimal)  # the decimal mark
        self._hint, self._neighbours = hint, neighbours
        self._affixes: Poll[Affix] = Poll()
        self._also_read = [Affix(prefix=known_unit), Affix(suffix=known_unit)] if known_unit else []
        if known_unit not in ("", "%"):  # 0.12 among 12% is on another scale
            self._also_read.append(BARE)
        self._style = NumberStyle()
        self._decimals = 0  # that the finest value so far needs

    @staticmethod
    def recognised(sample: list[str]) -> int:
        return _affixes(sample).total()

    def opinion(self, sample: list[str]) -> str | None:
        self._learn_affix(sample)
        return self._evidence(sample).opinion(len(sample))

    def parse(self, cells: pl.Series, sample: list[str]) -> Parsed:
        self._learn_affix(sample)
        cast = self._cast(cells, sample)
        if not self.reading.settled:
            self._learn_mark(cells, sample, cast)
        if self._affix == BARE and self._mark == ",":
            with_point = pl.when(~CELL.str.contains(".", literal=True)).then(
                CELL.str.replace(",", ".", literal=True)
            )
            cast = evaluate(cells, with_point.cast(pl.Float64, strict=False))
        all_plain = self._mark == "." and cast.null_count() == cells.null_count()
        values, unreadable = complete(cells, cast.cast(pl.Float64), self._thorough)
        values = self._finish(cells, values)
        extremes = [] if all_plain else [values.arg_min(), values.arg_max()]
        self._style.observe(sample, [cells[row] for row in extremes if row is not None])
        return Parsed(values, unreadable)

    def format(self, values: pl.Series) -> pl.Series:
        return self._style.write(values, self._affix, self._mark)

    def resolution(self) -> float | None:
        decimals = max(self._decimals, self._style.decimals(self._affix, self._mark))
        return 1 / 10**decimals if self._style.examples and decimals <= MOST_DECIMALS else None

    @property
    def unit(self) -> str:
        """The currency, percent sign or unit that the cells are written with, if any."""
        return "" if self._affix == TRUTH else normalize("NFKC", "".join(self._affix)).removesuffix(".")

    @property
    def _affix(self) -> Affix:
        return self._affixes.choice or BARE

    @property
    def _mark(self) -> str:
        return self.reading.choice or "."

    def _learn_affix(self, sample: list[str]) -> None:
        if self._affixes.settled:
            return
        votes = _affixes(sample)
        for affix, count in list(votes.items()):
            if affix != BARE and affix.is_optional and count >= max(3, len(sample) / 4):
                votes[affix] += votes.pop(BARE, 0)  # people leave out the currency of many cells
        self._affixes.add({BARE: 0, **votes} if votes else {}, len(sample))

    def _cast(self, cells: pl.Series, sample: list[str]) -> pl.Series:
        """The cells that are plain. Whole numbers get their own cast, which proves they hold no mark."""
        if self._affix != BARE or self.reading.choice == ",":
            return nothing(cells, pl.Float64)
        whole = not self.reading.settled and "".join(sample).replace("-", "").isdigit()
        return cells.cast(pl.Int64 if whole else pl.Float64, strict=False)

    def _learn_mark(self, cells: pl.Series, sample: list[str], cast: pl.Series) -> None:
        all_plain = cast.null_count() == cells.null_count()
        if all_plain and cast.dtype == pl.Int64:
            return
        evidence = self._evidence(sample)
        clear = evidence.opinion(len(sample)) and max(evidence.votes.values()) >= ENOUGH_VOTES
        hinted = all_plain and evidence.ambiguous and self._hint == "."
        if len(cells) > SAMPLE_SIZE and not clear and not hinted:
            marked = cells.filter(cast.is_null()) if cast.dtype == pl.Int64 else cells
            evidence = self._evidence(tidy(marked).drop_nulls())
        hint = "." if self._hint == "." and "," not in evidence.example else None
        among = len(sample) if clear else len(cells)
        if not decide(self.reading, evidence, among, self._neighbours, hint):
            raise AmbiguousFormat(
                f"has numbers such as {evidence.example!r}, whose mark may separate thousands or decimals. "
                'Add `read: {decimal: "."}` to the rules if the decimal mark is a point (1,234.5), or '
                '`read: {decimal: ","}` if it is a comma (1.234,5).'
            )

    def _evidence(self, text: list[str] | pl.Series) -> FormatVotes:
        marked = matching(text, "(?:^|[^a-z])[.,][0-9]")  # not the point of Rs.12
        point, comma = (marked & matching(text, grammar(self._affix, mark)) for mark in ".,")
        ambiguous, only = point & comma, {".": point & ~comma, ",": comma & ~point}
        example, alike = "", set()
        if ambiguous.any():
            example = text[int(ambiguous.argmax())]
            its_mark = "," if "," in example else "."
            three_digits = matching(text, f"[{its_mark}][0-9]{{3}}(?:[^0-9]|$)")
            alike = {mark for mark, cells in only.items() if (cells & three_digits).any()}
        votes = {mark: int(cells.sum()) for mark, cells in only.items()}
        return FormatVotes(votes, int(ambiguous.sum()), example, alike)

    def _thorough(self, text: pl.Series) -> pl.Series:
        values = self._with_affix(self._affix, text)
        for affix in self._also_read:
            values = complete(text, values, partial(self._with_affix, affix)).values
        return values

    def _with_affix(self, affix: Affix, text: pl.Series) -> pl.Series:
        return as_plain(text, affix, self._mark).cast(pl.Float64, strict=False)

    def _finish(self, cells: pl.Series, values: pl.Series) -> pl.Series:
        """Note the decimals in use, and deal with NaN and with digits that a float loses."""
        if values.null_count() == len(values):
            return values
        values = values.rechunk()
        array = values.to_numpy()
        if np.count_nonzero(np.isnan(array)) > values.null_count():
            values = values.fill_nan(None)
        self._count_decimals(array)
        if self._decimals == 0 and max(np.fmax.reduce(array), -np.fmin.reduce(array)) >= _EXACT:
            return self._exact(cells, values)
        return values

    def _count_decimals(self, array: np.ndarray) -> None:
        with np.errstate(invalid="ignore", over="ignore"):
            for block in (array[each] for each in blocks(len(array))):
                while self._decimals <= MOST_DECIMALS:
                    rounded = block.round(self._decimals)
                    block = block[rounded != block]
                    block = block[np.abs(block) < _EXACT / 2]  # larger ones are whole; drops NaN too
                    if not len(block):
                        break
                    self._decimals += 1

    def _exact(self, cells: pl.Series, floats: pl.Series) -> pl.Series:
        def whole(text: pl.Series) -> pl.Series:
            plain = as_plain(text, self._affix, self._mark)
            return plain.str.replace(r"\.0+$", "").cast(pl.Int128, strict=False)

        quick = cells.cast(pl.Int128, strict=False) if self._affix == BARE else nothing(cells, pl.Int128)
        exact = complete(cells, quick, whole).values
        return exact if exact.null_count() == floats.null_count() else floats


def _affixes(sample: list[str]) -> Counter[Affix]:
    plain = matching(sample, PLAIN)
    others = (affix_of(cell) for cell, is_plain in zip(sample, plain, strict=True) if not is_plain)
    return Counter({BARE: int(plain.sum())}) + Counter(affix for affix in others if affix)
