"""Tells measurements from identifiers, codes and dates, by their names and their values."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from outlier_checks.common.arrays import parallel_map
from outlier_checks.common.errors import DataError
from outlier_checks.engine.prepare.columns import is_text
from outlier_checks.engine.prepare.units import standard
from outlier_checks.methods.relation.search import is_clock_time
from outlier_checks.parsing.parser import TextParser

Role = Literal[
    "measurement", "count", "bearing", "trend", "identifier", "row number", "code", "category", "calendar",
    "timestamp", "constant", "other",
]  # fmt: skip


def _any_of(words: str) -> set[str]:
    return set(words.split())


_IDENTIFIER_WORDS = _any_of("id uuid guid key pk idx rowname rownames unnamed serial")
_GLUED_IDENTIFIER = re.compile(
    r"(?!(hum|\w*val|\w*pa|ac|lip|sol|flu|liqu|a|b|gr|cov)id$)\w+id|\w{3,}(no|nbr)"
)
_CODE_WORDS = _any_of(
    "code zip zipcode postcode postal phone sku ean isbn ssn fips no nr number num type status flag "
    "category class account version"
)
_CALENDAR_WORDS = _any_of("year yr quarter month week day date timestamp epoch minute season")
_CYCLE_WORDS = _any_of("hour weekday dow")
_MEASURE_WORDS = _any_of(
    "amount price cost total count quantity qty units age weight distance score per of sales revenue "
    "population income salary value"
)
_BEARING_WORDS = _any_of("direction dir bearing heading azimuth wd wdir winddir")
_DURATION_WORDS = _any_of("duration elapsed length took wait delay lap uptime")
_COUNT_WORDS = _any_of("children people n")
_COUNTER_WORDS = _any_of("unnamed index idx rowname rownames row level column")
_FEW_VALUES = 12
_RELATED = 0.7


@dataclass(frozen=True)
class Column:
    name: str
    role: Role
    cells: pl.Series  # as they came
    values: pl.Series | None = None  # parsed, where it holds numbers or times
    problem: str | None = None


def classify(frame: pl.DataFrame, parser: TextParser) -> list[Column]:
    columns = parallel_map(lambda cells: _column(cells, parser), frame.get_columns(), len(frame))
    measurements = [column for column in columns if column.role == "measurement"]
    codes = {
        column.name
        for column in measurements
        if _is_erratic(column)
        and all(
            abs(rank_correlation(column, other)) < _RELATED for other in measurements if other is not column
        )
    }
    return [
        Column(each.name, "code", each.cells, each.values) if each.name in codes else each for each in columns
    ]


def rank_correlation(first: Column, second: Column) -> float:
    step = 1 + len(first.cells) // 5000
    pair = pl.DataFrame({"a": first.values, "b": second.values}).gather_every(step).drop_nulls()
    ranks = pair.select(pl.all().to_physical().rank())
    return float(np.nan_to_num(ranks.select(pl.corr("a", "b")).item() or 0))


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _column(original: pl.Series, parser: TextParser) -> Column:
    name, cells = original.name, original.alias("")
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary):
        return Column(name, "other", cells)
    if _distinct_up_to(2, cells.drop_nulls()) < 2:
        return Column(name, "constant", cells)
    words = words_of(name)
    as_label: Role = "identifier" if _IDENTIFIER_WORDS.intersection(words[-1:]) or not words else "category"
    if is_text(cells.dtype):
        text = cells.cast(pl.String)
        if text.str.contains(r"^0\d+$").any():
            return Column(name, "identifier" if as_label == "identifier" else "code", cells)
        try:
            parsed = parser.parse(text.alias(name))
        except DataError as error:
            return Column(name, "other", cells, problem=str(error))
        if not parsed.values.count() or (parsed.unreadable is not None and parsed.unreadable.mean() > 0.1):  # type: ignore[operator]
            return Column(name, as_label, cells)
        values = standard(parsed.values.alias(""))
    else:
        values = standard(cells)
    if values.dtype.is_temporal():
        is_clock = _is_time_of_day(words, cells, values)
        role: Role = "timestamp" if values.dtype == pl.Datetime else "calendar" if is_clock else "measurement"
        return Column(name, role, cells, values)
    values = values.fill_nan(None) if values.dtype.is_float() else values
    return Column(name, _role_of_numbers(words, values.drop_nulls()), cells, values)


def _is_time_of_day(words: list[str], cells: pl.Series, values: pl.Series) -> bool:
    """Such as 13:30: written with a colon, within one day, and reaching past the early morning."""
    if values.dtype != pl.Duration or cells.dtype == pl.Time:
        return cells.dtype == pl.Time
    if not is_text(cells.dtype) or _DURATION_WORDS.intersection(words):
        return False
    hours = values.dt.total_seconds().drop_nulls().to_numpy() / 3600
    return bool(hours.min() >= 0 and 8 <= hours.max() <= 24 and ":" in str(cells.drop_nulls()[0]))


def _distinct_up_to(enough: int, values: pl.Series) -> int:
    """The first rows nearly always hold enough."""
    return enough if values.head(1000).n_unique() >= enough else min(values.n_unique(), enough)


def _role_of_numbers(words: list[str], values: pl.Series) -> Role:
    if (distinct := _distinct_up_to(3, values)) <= 2:
        return "category" if distinct == 2 else "constant"
    if values.dtype == pl.Int128:
        return "identifier"
    numbers = values.to_numpy()
    last = set(words[-1:])
    if words in (["date"], ["year"]) or words[:2] in (["day", "of"], ["week", "of"], ["month", "of"]):
        return "calendar"
    low, high = np.quantile(numbers, [0.02, 0.98])
    if _BEARING_WORDS.intersection(words) and _is_bearing(numbers):
        return "bearing"
    if (numbers != np.floor(numbers)).any():
        is_year = low >= 1900 and high <= 2100 and bool(_CALENDAR_WORDS.intersection(words))
        return "calendar" if is_year else "measurement"
    if set(words) <= _COUNTER_WORDS and _counts_rows(numbers):
        return "row number"
    if _IDENTIFIER_WORDS & last or any(map(_GLUED_IDENTIFIER.fullmatch, last)):
        return "identifier"
    if _MEASURE_WORDS.intersection(words):
        return "measurement"
    distinct = values.n_unique()
    if _CALENDAR_WORDS & last or is_clock_time(numbers) or _is_packed_date(numbers):
        return "calendar"
    if distinct == len(numbers) and (
        np.ptp(numbers) < 1.2 * distinct
        or (len(numbers) >= 50 and values.is_sorted() and numbers[0] > np.ptp(numbers))
    ):
        return "row number" if numbers[0] == 0 and values.is_sorted() else "identifier"
    if distinct == len(numbers) >= 100 and numbers.min() >= 10 ** max(4, len(f"{numbers.max():.0f}") - 1):
        return "identifier"  # all different, and all of one length
    if _CODE_WORDS & last:
        return "code"
    is_few = distinct <= _FEW_VALUES and len(numbers) >= 5 * distinct
    if is_few and not _CYCLE_WORDS & last and numbers.min() >= 0:
        is_plural = any(word.endswith("s") and not word.endswith(("ss", "us")) for word in words)
        has_rare_top = distinct >= 5 and np.mean(numbers == numbers.max()) < 0.01
        if is_plural or has_rare_top or _COUNT_WORDS.intersection(words):
            return "count"
    return "category" if is_few or _CYCLE_WORDS & last else "measurement"


def _is_bearing(numbers: np.ndarray) -> bool:
    """Degrees from 0 to 360, apart from rare errors and a few placeholders."""
    is_inside = (numbers >= 0) & (numbers <= 360)
    is_bounded = is_inside.mean() > 0.98 or len(np.unique(numbers[~is_inside])) <= 3
    return bool(is_bounded and is_inside.any() and np.quantile(numbers[is_inside], 0.98) > 45)


def _counts_rows(numbers: np.ndarray) -> bool:
    """Such as the index that pandas writes. Every file has the same ones, so they name no row."""
    return bool((numbers[1:] > numbers[:-1]).all() or len(np.unique(numbers)) == len(numbers))


def _is_packed_date(numbers: np.ndarray) -> bool:
    """Such as 20240131, but for a few errors."""
    days = numbers % 100
    return bool(((numbers > 19000000) & (numbers < 21000000) & (days >= 1) & (days <= 31)).mean() > 0.98)


def _is_erratic(column: Column) -> bool:
    """Neighbouring values of a measurement are about as common as each other. Those of a code are not."""
    assert column.values is not None
    if not column.values.dtype.is_float() or _MEASURE_WORDS.intersection(words_of(column.name)):
        return False
    numbers = column.values.drop_nulls().to_numpy()
    if (numbers != np.floor(numbers)).any():
        return False
    if (distinct := pl.Series(numbers).n_unique()) < 110 or not np.ptp(numbers) < 5 * distinct:
        return False
    counts = np.bincount((numbers - numbers.min()).astype(np.intp))
    pairs, gaps = counts[1:] + counts[:-1], np.diff(counts)
    return bool(np.median(gaps[pairs > 0] ** 2 / pairs[pairs > 0]) > 3)  # about 0.45 by chance
