"""What each operation does to whole columns, grouped by the kind of operand it takes."""

import operator
import re
from collections.abc import Callable
from typing import Any

import polars as pl

Operation = Callable[..., pl.Expr]


def _round(value: pl.Expr, decimals: Any = 0) -> pl.Expr:
    scale = 10.0**decimals
    return (value * scale).round(mode="half_away_from_zero") / scale


def without_residue(total: pl.Expr, term: pl.Expr) -> pl.Expr:
    """0.1 + 0.2 - 0.3 is 0, not the 5e-17 that floats leave."""
    return pl.when(total.abs() < (1e-15 * term.abs()).clip(upper_bound=0.5)).then(0.0).otherwise(total)


def like_pattern(pattern: str, ignore_case: bool) -> str:
    body = "".join({"%": ".*", "_": "."}.get(sign) or pl.escape_regex(sign) for sign in pattern)
    return f"(?s{'i' * ignore_case})^{body}$"


ON_VALUES: dict[str, Operation] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "mod": lambda left, right: left.sign() * (left.abs() % right.abs()),  # SQL keeps the left sign
    "neg": operator.neg,
    "abs": pl.Expr.abs,
    "greatest": pl.max_horizontal,
    "least": pl.min_horizontal,
    "pow": pl.Expr.pow,
    "sqrt": pl.Expr.sqrt,
    "exp": pl.Expr.exp,
    "ln": pl.Expr.log,
    "log": lambda first, value=None: first.log10() if value is None else value.log(first),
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
}

ON_TEXT_AND_POSITIONS: dict[str, Operation] = {
    "left": lambda text, count: text.str.head(count),
    "right": lambda text, count: text.str.tail(count),
    "substring": lambda text, start, count=None: text.str.slice(start - 1, count),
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
}

_ANY = range(1, 1_000_000)
ARITY: dict[str, range] = {
    **dict.fromkeys([*ON_VALUES, *DATE_PARTS, *ON_TEXT, "not", "epoch"], range(1, 2)),
    **dict.fromkeys([*COMPARISONS, "add", "sub", "mul", "div", "mod", "pow"], range(2, 3)),
    **dict.fromkeys(["and", "or", "like", "ilike", "left", "right"], range(2, 3)),
    **dict.fromkeys(["greatest", "least", "coalesce", "concat"], _ANY),
    "in": _ANY[1:],
    "log": range(1, 3),
    "round": range(1, 3),
    "substring": range(2, 4),
    "between": range(3, 4),
    "if": range(3, 4),
}

_OPERATORS = re.compile(r"as_.*|add|sub|mul|div|neg|n?eq|[gl]te?|nullsafe.*|i[sn]|between|and|or|not|i?like")
FUNCTIONS = sorted(["date_trunc", "extract", *(name for name in ARITY if not _OPERATORS.fullmatch(name))])
