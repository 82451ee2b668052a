"""Numbers in text: the ways to write them, the parser of a column, and writing values in its style."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from outlier_checks.common.arrays import blocks
from outlier_checks.parsing.cells import (
    CELL,
    SAMPLE_SIZE,
    Parsed,
    evaluate,
    fill_unparsed,
    matching,
    normalize,
    normalize_cell,
    nulls,
)
from outlier_checks.parsing.format_inference import (
    ENOUGH_VOTES,
    AmbiguousFormat,
    FormatVotes,
    MajorityVote,
    decide,
)

_SYMBOLS = "$¢-¥֏৳฿៛₠-₿﷼＄￠￡￥￦"
_CODES = (
    "AED ARS AUD BRL CAD CHF CLP CNY COP CZK DKK EUR GBP HKD HUF IDR ILS INR JPY KRW MXN MYR NGN NOK NZD "
    "PHP PKR PLN RMB RON RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR RM Rp zł Kč Ft 원 円 元"
).replace(" ", "|")
_CURRENCY = re.compile(rf"[A-Z]{{0,3}}[{_SYMBOLS}]|{_CODES}|(?:kr|Rs|Fr)\.?")
_UNIT = rf"(?:[^\W\d_]|[{_SYMBOLS}%‰°℃℉])(?:[^\W\d_]|[{_SYMBOLS}%°/·.]){{0,15}}(?:m[23])?|m[23]"
_DIGITS = r"[.,]?[0-9](?:[0-9.,' ]*[0-9])?(?:[eE][-+]?[0-9]+)?"

PLAIN = r"^-?[0-9]+(?:\.[0-9]+)?$"
PARTS = re.compile(
    rf"(?P<before>[-+( ]*(?P<prefix>{_CURRENCY.pattern}|%)?[-+( ]*)(?P<digits>{_DIGITS})"
    rf"(?P<after>[-) ]*(?P<suffix>{_UNIT})?[-) ]*)"
)
NEGATIVE = r"^[^0-9]*[-(]|-[^0-9]*$"
_EXACT = 2.0**53
MAX_DECIMALS = 9  # more than this is a float written in full


class Affix(NamedTuple):
    """The currency, percent sign or unit around a number."""

    prefix: str = ""
    suffix: str = ""

    @property
    def is_optional(self) -> bool:
        """Whether cells may omit it. 12 among $12 is dollars, but 0.12 among 12% is on another scale."""
        return all(not part or _CURRENCY.fullmatch(part) for part in self)


NO_AFFIX = Affix()
BOOLEAN = Affix("true", "false")


def affix_of(cell: str) -> Affix | None:
    """None where the cell does not look like a number."""
    if cell.lower() in BOOLEAN:
        return BOOLEAN
    parts = PARTS.fullmatch(cell)
    if parts is None:
        return None
    suffix = parts["suffix"] or ""
    return Affix(parts["prefix"] or "", suffix.removesuffix("s") if _is_word(suffix[:-1]) else suffix)


def _is_word(unit: str) -> bool:
    """Whether it may take a plural: 1 lb and 2 lbs share a unit, but 1 m and 2 ms do not."""
    return len(unit) >= 2 and unit.isalpha() and unit.islower()


@lru_cache
def grammar(affix: Affix, mark: str) -> str:
    """The pattern of a whole normalized cell with this affix and decimal mark."""
    separators = [",", " ", "'"] if mark == "." else [r"\.", " ", "'"]
    groups = [rf"[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{3}})+" for separator in separators]
    if mark == ".":
        groups.append(r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}")  # lakhs and crores
    fraction = rf"[{mark}][0-9]+"
    digits = rf"(?:(?:{'|'.join(groups)})(?:{fraction})?|(?:[0-9]+|[0-9]*{fraction})(?:[eE][-+]?[0-9]+)?)"
    prefix, suffix = (re.escape(part) for part in (NO_AFFIX if affix == BOOLEAN else affix))
    if _is_word(affix.suffix):
        suffix += "s?"
    optional = "?" if affix.is_optional else ""
    prefix, suffix = (f" *(?:{part}){optional} *" for part in (prefix, suffix))
    if affix == BOOLEAN:
        prefix = suffix = ""
    forms = [
        rf"(?:[-+]{prefix}|{prefix}[-+]? *){digits}{suffix}",
        rf"{prefix}{digits}(?: *-{suffix}|{suffix}-)",
        rf"(?:\({prefix}|{prefix}\( *){digits}(?: *\){suffix}|{suffix}\))",
        "0",
    ]
    return f"^(?:{'|'.join(forms)})$"


def as_plain(text: pl.Series, affix: Affix, mark: str) -> pl.Series:
    """Normalized cells rewritten for a cast; null where they are not in this format."""
    digits = CELL
    if affix not in (NO_AFFIX, BOOLEAN):
        digits = digits.str.replace(affix.prefix, "", literal=True) if affix.prefix else digits
        digits = digits.str.extract(_DIGITS, 0)
    digits = digits.str.replace_all(f"^[-+( ]+|[-) ]+$|[ '{',' if mark == '.' else '.'}]", "")
    if mark == ",":
        digits = digits.str.replace(",", ".", literal=True)
    signed = pl.when(CELL.str.contains(NEGATIVE)).then(pl.lit("-")).otherwise(pl.lit("")) + digits
    words = {sign + word: sign + "inf" for sign in ("", "+", "-") for word in ("inf", "infinity", "∞")}
    if affix == BOOLEAN:
        words |= {"true": "1", "false": "0"}
    elif affix != NO_AFFIX and affix.is_optional:
        words[f"{affix.prefix}-{affix.suffix}".lower()] = "0"  # spreadsheets show zero as `$ -`
    squeezed = CELL.str.to_lowercase().str.replace_all(" ", "", literal=True)
    spelled = squeezed.replace_strict(words, default=None, return_dtype=pl.String)
    return evaluate(text, pl.when(CELL.str.contains(grammar(affix, mark))).then(signed).otherwise(spelled))


class NumberParser:
    def __init__(
        self, decimal: str | None, hint: str | None, neighbours: Callable[[], set[str]], known_unit: str
    ) -> None:
        self.reading = MajorityVote(decimal)  # the decimal mark
        self._hint, self._neighbours = hint, neighbours
        self._affixes: MajorityVote[Affix] = MajorityVote()
        self._also_read = [Affix(prefix=known_unit), Affix(suffix=known_unit)] if known_unit else []
        if known_unit not in ("", "%"):  # 0.12 among 12% is on another scale
            self._also_read.append(NO_AFFIX)
        self._formatter = NumberFormatter()
        self._decimals = 0  # the most that any value so far has

    @staticmethod
    def recognised(sample: list[str]) -> int:
        return _affixes(sample).total()

    def clear_reading(self, sample: list[str]) -> str | None:
        self._learn_affix(sample)
        return self._count_votes(sample).clear_reading(len(sample))

    def parse(self, cells: pl.Series, sample: list[str]) -> Parsed:
        self._learn_affix(sample)
        cast = self._cast(cells, sample)
        if not self.reading.settled:
            self._learn_mark(cells, sample, cast)
        if self._affix == NO_AFFIX and self._mark == ",":
            with_point = pl.when(~CELL.str.contains(".", literal=True)).then(
                CELL.str.replace(",", ".", literal=True)
            )
            cast = evaluate(cells, with_point.cast(pl.Float64, strict=False))
        all_plain = self._mark == "." and cast.null_count() == cells.null_count()
        values, unreadable = fill_unparsed(cells, cast.cast(pl.Float64), self._parse_slowly)
        values = self._finish(cells, values)
        extremes = [] if all_plain else [values.arg_min(), values.arg_max()]
        numbers = (
            cells.filter(values.is_not_null())
            if values.has_nulls() and self._formatter.needs_examples
            else cells
        )
        self._formatter.observe(numbers, [cells[row] for row in extremes if row is not None])
        return Parsed(values, unreadable)

    def format(self, values: pl.Series) -> pl.Series:
        return self._formatter.write(values, self._affix, self._mark)

    def resolution(self) -> float | None:
        decimals = max(self._decimals, self._formatter.decimals(self._affix, self._mark))
        return 1 / 10**decimals if self._formatter.examples and decimals <= MAX_DECIMALS else None

    @property
    def unit(self) -> str:
        """The currency, percent sign or unit that the cells are written with, if any."""
        if self._affix == BOOLEAN:
            return ""
        return unicodedata.normalize("NFKC", "".join(self._affix)).removesuffix(".")

    @property
    def _affix(self) -> Affix:
        return self._affixes.choice or NO_AFFIX

    @property
    def _mark(self) -> str:
        return self.reading.choice or "."

    def _learn_affix(self, sample: list[str]) -> None:
        if self._affixes.settled:
            return
        votes = _affixes(sample)
        for affix, count in list(votes.items()):
            if affix != NO_AFFIX and affix.is_optional and count >= max(3, len(sample) / 4):
                votes[affix] += votes.pop(NO_AFFIX, 0)  # people leave out the currency of many cells
        self._affixes.add({NO_AFFIX: 0, **votes} if votes else {}, len(sample))

    def _cast(self, cells: pl.Series, sample: list[str]) -> pl.Series:
        """Cast the plain cells. A cast to integers, where it succeeds, also shows that there is no mark."""
        if self._affix != NO_AFFIX or self.reading.choice == ",":
            return nulls(cells, pl.Float64)
        whole = not self.reading.settled and "".join(sample).replace("-", "").isdigit()
        return cells.cast(pl.Int64 if whole else pl.Float64, strict=False)

    def _learn_mark(self, cells: pl.Series, sample: list[str], cast: pl.Series) -> None:
        all_plain = cast.null_count() == cells.null_count()
        if all_plain and cast.dtype == pl.Int64:
            return
        counted = self._count_votes(sample)
        clear = counted.clear_reading(len(sample)) and max(counted.votes.values()) >= ENOUGH_VOTES
        hinted = all_plain and counted.ambiguous and self._hint == "."
        if len(cells) > SAMPLE_SIZE and not clear and not hinted:
            marked = cells.filter(cast.is_null()) if cast.dtype == pl.Int64 else cells
            counted = self._count_votes(normalize(marked).drop_nulls())
        hint = "." if self._hint == "." and "," not in counted.example else None
        among = len(sample) if clear else len(cells)
        if not decide(self.reading, counted, among, self._neighbours, hint):
            raise AmbiguousFormat(
                f"has numbers such as {counted.example!r}, whose mark may separate thousands or decimals. "
                'Add `read: {decimal: "."}` to the rules if the decimal mark is a point (1,234.5), or '
                '`read: {decimal: ","}` if it is a comma (1.234,5).'
            )

    def _count_votes(self, text: list[str] | pl.Series) -> FormatVotes:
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

    def _parse_slowly(self, text: pl.Series) -> pl.Series:
        values = self._with_affix(self._affix, text)
        for affix in self._also_read:
            values = fill_unparsed(text, values, partial(self._with_affix, affix)).values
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
                while self._decimals <= MAX_DECIMALS:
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

        quick = cells.cast(pl.Int128, strict=False) if self._affix == NO_AFFIX else nulls(cells, pl.Int128)
        exact = fill_unparsed(cells, quick, whole).values
        return exact if exact.null_count() == floats.null_count() else floats


def _affixes(sample: list[str]) -> Counter[Affix]:
    plain = matching(sample, PLAIN)
    others = (affix_of(cell) for cell, is_plain in zip(sample, plain, strict=True) if not is_plain)
    return Counter({NO_AFFIX: int(plain.sum())}) + Counter(affix for affix in others if affix)


class NumberFormatter:
    """Writes numbers like the examples that it collects while a column is parsed."""

    def __init__(self) -> None:
        self.examples: list[str] = []
        self._extremes: list[str] = []  # as typed; they show grouping and negatives, however rare

    @property
    def needs_examples(self) -> bool:
        return len(self.examples) < SAMPLE_SIZE

    def observe(self, cells: pl.Series, extremes: list[str]) -> None:
        """The examples are the column's first numbers, which are the same however it is cut into chunks."""
        if wanted := SAMPLE_SIZE - len(self.examples):
            self.examples += [normalize_cell(cell)[:100] for cell in cells.head(wanted).to_list()]
        self._extremes += extremes[: SAMPLE_SIZE - len(self._extremes)]

    def decimals(self, affix: Affix, mark: str) -> int:
        """The usual number of decimals."""
        counts = Counter(
            len(parts["digits"].partition(mark)[2])
            for parts in self._parts(self.examples, affix, mark)
            if "e" not in parts["digits"].lower()
        )
        usual = max(counts, key=lambda count: (counts[count], count), default=0)
        return usual if usual <= MAX_DECIMALS else 0

    def write(self, values: pl.Series, affix: Affix, mark: str) -> pl.Series:
        examples = self._parts(self.examples + [normalize_cell(cell) for cell in self._extremes], affix, mark)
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
        if affix == BOOLEAN:
            model = next((cell for cell in self.examples if cell.lower() in BOOLEAN), "true")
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
        separator = next((found for found in typed if (normalize_cell(found) or " ") == separator), separator)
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
    with_minus = "-" + before.replace("+", ""), after
    return (before, after), max(negative, key=negative.__getitem__, default=with_minus)
