"""The ways to write a number, as patterns that both Python and Polars understand."""

import re
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from outlier_checks.parsing.cells import CELL, evaluate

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


class Affix(NamedTuple):
    """The currency, percent sign or unit around a number."""

    prefix: str = ""
    suffix: str = ""

    @property
    def is_optional(self) -> bool:
        """12 among $12 is 12 dollars, but 0.12 among 12%, or 950 among 1.2k, is on another scale."""
        return all(not part or _CURRENCY.fullmatch(part) for part in self)


BARE = Affix()
TRUTH = Affix("true", "false")


def affix_of(cell: str) -> Affix | None:
    """None where the cell does not look like a number."""
    if cell.lower() in TRUTH:
        return TRUTH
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
    """A whole tidy cell with this affix and decimal mark."""
    separators = [",", " ", "'"] if mark == "." else [r"\.", " ", "'"]
    groups = [rf"[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{3}})+" for separator in separators]
    if mark == ".":
        groups.append(r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}")  # lakhs and crores
    fraction = rf"[{mark}][0-9]+"
    digits = rf"(?:(?:{'|'.join(groups)})(?:{fraction})?|(?:[0-9]+|[0-9]*{fraction})(?:[eE][-+]?[0-9]+)?)"
    prefix, suffix = (re.escape(part) for part in (BARE if affix == TRUTH else affix))
    suffix += "s?" * _is_word(affix.suffix)
    prefix, suffix = (f" *(?:{part}){'?' * affix.is_optional} *" for part in (prefix, suffix))
    if affix == TRUTH:
        prefix = suffix = ""
    forms = [
        rf"(?:[-+]{prefix}|{prefix}[-+]? *){digits}{suffix}",
        rf"{prefix}{digits}(?: *-{suffix}|{suffix}-)",
        rf"(?:\({prefix}|{prefix}\( *){digits}(?: *\){suffix}|{suffix}\))",
        "0",
    ]
    return f"^(?:{'|'.join(forms)})$"


def as_plain(text: pl.Series, affix: Affix, mark: str) -> pl.Series:
    """Tidy cells rewritten for a cast; null where they are not in this format."""
    digits = CELL
    if affix not in (BARE, TRUTH):
        digits = digits.str.replace(affix.prefix, "", literal=True) if affix.prefix else digits
        digits = digits.str.extract(_DIGITS, 0)
    digits = digits.str.replace_all(f"^[-+( ]+|[-) ]+$|[ '{',' if mark == '.' else '.'}]", "")
    if mark == ",":
        digits = digits.str.replace(",", ".", literal=True)
    signed = pl.when(CELL.str.contains(NEGATIVE)).then(pl.lit("-")).otherwise(pl.lit("")) + digits
    words = {sign + word: sign + "inf" for sign in ("", "+", "-") for word in ("inf", "infinity", "∞")}
    if affix == TRUTH:
        words |= {"true": "1", "false": "0"}
    elif affix != BARE and affix.is_optional:
        words[f"{affix.prefix}-{affix.suffix}".lower()] = "0"  # as spreadsheets show no money
    squeezed = CELL.str.to_lowercase().str.replace_all(" ", "", literal=True)
    spelled = squeezed.replace_strict(words, default=None, return_dtype=pl.String)
    return evaluate(text, pl.when(CELL.str.contains(grammar(affix, mark))).then(signed).otherwise(spelled))
