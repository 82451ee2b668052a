"""SQL text -> a small tree that holds only operations we know."""

from collections.abc import Iterator
from datetime import timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from outlier_checks.common.errors import did_you_mean
from outlier_checks.common.value_types import parse_duration, parse_number
from outlier_checks.expressions.operations import ARITY, DATE_PARTS, FUNCTIONS, PERIODS

LONGEST = 100_000
DEEPEST = 100
_TOO_DEEP = f"it nests too deeply (the limit is {DEEPEST} operations). Split it up with derive."
_OPERANDS = (
    "this",
    "expression",
    "expressions",
    "low",
    "high",
    "start",
    "length",
    "decimals",
    "true",
    "false",
)
_HARMLESS = {"typed", "safe", "coalesce", "ignore_nulls", "negate"}
_SYNONYMS = {"dow": "dayofweek", "isodow": "weekday", "doy": "dayofyear", "dpipe": "concat"}


class Node(NamedTuple):
    operation: str
    operands: tuple["Node", ...] = ()
    value: Any = None  # of a column, a literal or a period

    def columns(self) -> Iterator[str]:
        if self.operation == "column":
            yield self.value
        for operand in self.operands:
            yield from operand.columns()


@lru_cache(maxsize=1024)
def parse_expression(text: str) -> Node:
    """Raises ValueError with a message for the user."""
    import sqlglot

    if len(text) > LONGEST:
        raise ValueError(f"the expression is longer than the limit of {LONGEST:,} characters.")
    try:
        # Only expressions: as a statement, a column named `comment` or `update` would be a keyword.
        tree = _convert(sqlglot.condition(text, dialect="postgres"), 0)
    except (sqlglot.errors.SqlglotError, RecursionError) as error:
        if isinstance(error.__cause__ or error, RecursionError):
            raise ValueError(f"cannot read the expression: {_TOO_DEEP}") from None
        raise ValueError(
            f"{text[:200]!r} is not a SQL expression. Put text in 'single quotes', and column names that "
            'hold spaces or signs, or are SQL words, in "double quotes".'
        ) from None
    except ValueError as error:
        raise ValueError(f"cannot use {text[:200]!r}: {error}") from None
    if not any(tree.columns()):
        raise ValueError(f"{text[:200]!r} names no column.")
    return tree


def _convert(sql: Any, depth: int) -> Node:
    if depth > DEEPEST:
        raise ValueError(_TOO_DEEP)

    def inner(part: Any) -> Node:
        return Node("literal") if part is None else _convert(part, depth + 1)

    match sql.key:
        case "paren":
            return inner(sql.this)
        case "column":
            return Node("column", value=".".join(part.name for part in sql.parts))
        case "literal":
            return Node("literal", value=sql.this if sql.is_string else parse_number(sql.this))
        case "boolean" | "null":
            return Node("literal", value=sql.args.get("this"))
        case "pow" if sql.this.key == "neg":  # -a^2 as in mathematics, not as in PostgreSQL
            return Node("neg", (Node("pow", (inner(sql.this.this), inner(sql.expression))),))
        case "interval":
            return Node("literal", value=_interval(sql))
        case "extract":
            part = _SYNONYMS.get(sql.name.lower(), sql.name.lower())
            return Node(_known(part, [*DATE_PARTS, "epoch"], "date part"), (inner(sql.expression),))
        case "timestamptrunc":
            return Node("date_trunc", (inner(sql.this),), _known(sql.unit.name.lower(), PERIODS, "period"))
        case "cast" | "trycast":
            return Node(_cast_to(sql.to), (inner(sql.this),))
        case "case":
            result = inner(sql.args.get("default"))
            if depth + len(sql.args["ifs"]) > DEEPEST:
                raise ValueError(_TOO_DEEP)
            for branch in reversed(sql.args["ifs"]):
                test = Node("eq", (inner(sql.this), inner(branch.this))) if sql.this else inner(branch.this)
                result = Node("if", (test, inner(branch.args["true"]), result))
            return result
    name = sql.name.lower() if sql.key == "anonymous" else _SYNONYMS.get(sql.key, sql.key)
    parts = {key: part for key, part in sql.args.items() if part and key not in _HARMLESS}
    if sql.key == "anonymous":
        del parts["this"]
    operands = [each for key in _OPERANDS if key in parts for each in _listed(parts[key])]
    if len(operands) not in ARITY.get(name, ()) or not parts.keys() <= set(_OPERANDS):
        hint = did_you_mean(name, FUNCTIONS) if sql.key == "anonymous" else ""
        raise ValueError(
            f"{sql.sql()[:80]} is not supported.{hint} An expression looks at one row, with arithmetic, "
            f"comparisons, CASE and the functions {', '.join(FUNCTIONS)}."
        )
    node = Node(name, tuple(inner(operand) for operand in operands))
    return Node("not", (node,)) if sql.args.get("negate") else node


def _listed(part: Any) -> list[Any]:
    return part if isinstance(part, list) else [part]


def _known(name: str, options: Any, what: str) -> str:
    if name not in options:
        raise ValueError(f"{name!r} is not a {what}.{did_you_mean(name, options)} Use: {', '.join(options)}.")
    return name


def _interval(sql: Any) -> timedelta:
    return parse_duration(f"{sql.name} {sql.unit.name if sql.unit else ''}")


def _cast_to(target: Any) -> str:
    kinds = {
        "date": ["date"],
        "as_timestamp": target.TEMPORAL_TYPES,
        "as_whole": target.INTEGER_TYPES,
        "as_number": target.REAL_TYPES,
        "as_text": target.TEXT_TYPES,
    }
    for operation, types in kinds.items():
        if target.is_type(*types):
            return operation
    raise ValueError(f"cannot cast to {target.sql()}. Use date, timestamp, int, float or text.")
