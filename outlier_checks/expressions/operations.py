"""What each operation does to whole columns, grouped by the kind of operand it takes."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common import rounding
from outlier_checks.common.arrays import Floats, blocks

Operation = Callable[..., pl.Expr]

_FLOAT_ERROR = 16 * float(np.finfo(float).eps)
_NO_THREE_DECIMALS = 2**53 / 1000  # a larger float cannot hold them
# By a float's 11 exponent bits: the power of ten that keeps 13 digits. A lookup is faster than a logarithm.
_SCALES = rounding.decimal_scale(
    2.0 ** np.arange(-1022, 1026).clip(max=1023), significant=13, fewest_decimals=3
)


@np.errstate(all="ignore")
def without_float_error(values: Floats, size: Floats) -> Floats:
    """Turns 0.7000000000000001 into 0.7. `size` is the magnitude of the numbers that gave each value."""
    exact = np.empty(len(values))
    for block in blocks(len(values), 1 << 14):
        given, magnitude = values[block], np.fmax(np.abs(values[block]), np.abs(size[block]))
        scale = _SCALES.take(magnitude.view(np.int64) >> 52, mode="clip")
        short = np.rint(given * scale) / scale + 0.0  # no minus zero
        is_error = (np.abs(short - given) <= _FLOAT_ERROR * magnitude) & (magnitude < _NO_THREE_DECIMALS)
        exact[block] = np.where(is_error, short, given)
    return exact


def _decimal(result: pl.Expr, term: pl.Expr | None = None) -> pl.Expr:
    """The result that decimal arithmetic would give. The error of a sum depends on the size of its terms."""

    def correct(parts: Sequence[pl.Series]) -> pl.Series:
        if parts[0].dtype != pl.Float64:
            return parts[0]
        values, terms = parts[0].to_numpy(), parts[-1].cast(pl.Float64).to_numpy()
        return pl.Series(without_float_error(values, terms), nan_to_null=True)

    return pl.map_batches([result] if term is None else [result, term], correct, pl.dtype_of(result))


def _round(value: pl.Expr, decimals: Any = 0) -> pl.Expr:
    scale = 10.0**decimals
    return _decimal(_decimal(value * scale).round(mode="half_away_from_zero") / scale)


def _remainder(left: pl.Expr, right: pl.Expr) -> pl.Expr:
    """With the sign of the left side, as in SQL."""
    rest = _decimal(left.abs() % right.abs(), left)
    return left.sign() * (rest % right.abs())  # again, since 0.3 % 0.1 is first corrected to 0.1


def _like(text: pl.Expr, pattern: pl.Expr, flags: str) -> pl.Expr:
    body = pattern.str.escape_regex().str.replace_many({"%": ".*", "_": "."})
    return text.str.contains(pl.lit(f"(?{flags})^") + body + "$")


def _substring(text: pl.Expr, start: pl.Expr, count: pl.Expr | None = None) -> pl.Expr:
    """Positions before the first character count toward the length, as in PostgreSQL."""
    first = start.clip(1)
    return text.str.slice(first - 1, None if count is None else (start + count - first).clip(0))


ON_VALUES: dict[str, Operation] = {
    "add": lambda left, right: _decimal(left + right, left),
    "sub": lambda left, right: _decimal(left - right, left),
    "mul": lambda left, right: _decimal(left * right),
    "div": lambda left, right: _decimal(left / right),
    "mod": _remainder,
    "neg": operator.neg,
    "abs": pl.Expr.abs,
    "pow": lambda base, exponent: _decimal(base.pow(exponent)),
    "sqrt": lambda value: _decimal(value.sqrt()),
    "exp": pl.Expr.exp,
    "ln": pl.Expr.log,
    "log": lambda first, value=None: _decimal(first.log10() if value is None else value.log(first)),
    "sign": pl.Expr.sign,
    "floor": pl.Expr.floor,
    "ceil": pl.Expr.ceil,
    "round": _round,
    "as_whole": _round,
    "as_number": lambda value: value,
}

DATE_PARTS: dict[str, Operation] = {
    "year": lambda moment: moment.dt.year(),
    "quarter": lambda moment: moment.dt.quarter(),
    "month": lambda moment: moment.dt.month(),
    "week": lambda moment: moment.dt.week(),
    "day": lambda moment: moment.dt.day(),
    "date": lambda moment: moment.dt.date(),
    "weekday": lambda moment: moment.dt.weekday(),
    "dayofweek": lambda moment: moment.dt.weekday() % 7,
    "dayofyear": lambda moment: moment.dt.ordinal_day(),
    "hour": lambda moment: moment.dt.hour(),
    "minute": lambda moment: moment.dt.minute(),
    "second": lambda moment: moment.dt.second(),
}

PERIODS = {
    "year": "1y",
    "quarter": "1q",
    "month": "1mo",
    "week": "1w",
    "day": "1d",
    "hour": "1h",
    "minute": "1m",
}

ON_TEXT: dict[str, Operation] = {
    "lower": lambda text: text.str.to_lowercase(),
    "upper": lambda text: text.str.to_uppercase(),
    "trim": lambda text: text.str.strip_chars(),
    "length": lambda text: text.str.len_chars(),
    "as_text": lambda text: text,
    "join": lambda left, right: left + right,
    "concat": lambda *parts: pl.concat_str(parts, ignore_nulls=True),
    "like": lambda text, pattern: _like(text, pattern, "s"),
    "ilike": lambda text, pattern: _like(text, pattern, "si"),
}

ON_TEXT_AND_POSITIONS: dict[str, Operation] = {
    "left": lambda text, count: text.str.head(count),
    "right": lambda text, count: text.str.tail(count),
    "substring": _substring,
}

ON_CONDITIONS: dict[str, Operation] = {"and": operator.and_, "or": operator.or_, "not": operator.invert}

COMPARISONS: dict[str, Operation] = {
    "eq": operator.eq,
    "neq": operator.ne,
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
    "nullsafeeq": pl.Expr.eq_missing,
    "nullsafeneq": pl.Expr.ne_missing,
    "is": pl.Expr.eq_missing,
    "between": lambda value, low, high: (value >= low) & (value <= high),
    "nullif": lambda value, other: pl.when(value.ne_missing(other)).then(value),
    "coalesce": pl.coalesce,
    "greatest": pl.max_horizontal,
    "least": pl.min_horizontal,
}

_ANY = range(1, 1_000_000)
ARITY: dict[str, range] = {
    **dict.fromkeys([*ON_VALUES, *DATE_PARTS, *ON_TEXT, "not", "epoch"], range(1, 2)),
    **dict.fromkeys([*COMPARISONS, "add", "sub", "mul", "div", "mod", "pow"], range(2, 3)),
    **dict.fromkeys(["and", "or", "like", "ilike", "join", "left", "right"], range(2, 3)),
    **dict.fromkeys(["greatest", "least", "coalesce", "concat"], _ANY),
    "in": _ANY[1:],
    "log": range(1, 3),
    "round": range(1, 3),
    "substring": range(2, 4),
    "between": range(3, 4),
    "if": range(3, 4),
}

_OPERATORS = re.compile(
    r"as_.*|add|sub|mul|div|neg|n?eq|[gl]te?|nullsafe.*|i[sn]|join|between|and|or|not|i?like"
)
FUNCTIONS = sorted(["date_trunc", "extract", *(name for name in ARITY if not _OPERATORS.fullmatch(name))])
