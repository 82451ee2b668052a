"""Parses SQL text into a small tree, and refuses any operation that is not supported."""

import re
from collections.abc import Iterator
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
_SYNONYMS = {"dow": "dayofweek", "isodow": "weekday", "doy": "dayofyear", "dpipe": "join"}
_DAYS_OR_WEEKS = re.compile(r"\d\s*[dw]", re.IGNORECASE)


class Node(NamedTuple):
    operation: str
    operands: tuple["Node", ...] = ()
    value: Any = None  # a column's name, a literal, or the period of date_trunc

    def walk(self) -> Iterator["Node"]:
        yield self
        for operand in self.operands:
            yield from operand.walk()

    def columns(self) -> Iterator[str]:
        return (node.value for node in self.walk() if node.operation == "column")


@lru_cache(maxsize=1024)
def parse_expression(text: str) -> Node:
    """Raises ValueError with a message for the user."""
    import sqlglot

    if len(text) > LONGEST:
        raise ValueError(f"the expression is longer than the limit of {LONGEST:,} characters.")
    try:
        # Only expressions: as a statement, a column named `comment` or `update` would be a keyword.
        sql = sqlglot.condition(text, dialect="postgres")
        if "^" in text and any(power.this.key == "neg" for power in sql.find_all(sqlglot.exp.Pow)):
            raise ValueError("SQL reads -a ^ 2 as (-a) ^ 2, unlike mathematics. Write (-a) ^ 2 or -(a ^ 2).")
        tree = _convert(sql, 0)
    except (sqlglot.errors.SqlglotError, RecursionError) as error:
        if isinstance(error.__cause__ or error, RecursionError):
            raise ValueError(f"cannot read the expression: {_TOO_DEEP}") from None
        raise ValueError(
            f"{text[:200]!r} is not a SQL expression. Put text in 'single quotes', and column names that "
            'hold spaces or signs, or are SQL words, in "double quotes".'
        ) from None
    except ValueError as error:
        raise ValueError(f"cannot use {text[:200]!r}: {error}") from None
    if not list(tree.columns()):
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
        case "eq" if (
            sql.this.key == "column" and sql.expression.is_string and not sql.expression.name.strip()
        ):
            raise ValueError(f"an empty cell is read as null. Write {sql.this.sql()} is null.")
        case "interval":
            text = f"{sql.name} {sql.unit.name if sql.unit else ''}"
            length = Node("literal", value=parse_duration(text))
            return Node("calendar_days", (length,)) if _DAYS_OR_WEEKS.search(text) else length
        case "extract":
            part = _SYNONYMS.get(sql.name.lower(), sql.name.lower())
            return Node(_known(part, [*DATE_PARTS, "epoch"], "date part"), (inner(sql.expression),))
        case "timestamptrunc":
            return Node("date_trunc", (inner(sql.this),), _known(sql.unit.name.lower(), PERIODS, "period"))
        case "cast" | "trycast":
            return _cast(inner(sql.this), sql.to)
        case "case":
            result = inner(sql.args.get("default"))
            if depth + len(sql.args["ifs"]) > DEEPEST:
                raise ValueError(_TOO_DEEP)
            for branch in reversed(sql.args["ifs"]):
                test = Node("eq", (inner(sql.this), inner(branch.this))) if sql.this else inner(branch.this)
                result = Node("if", (test, inner(branch.args["true"]), result))
            return result
    written = sql.name.lower() if sql.key == "anonymous" else sql.key
    name = _SYNONYMS.get(written, written)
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


def _cast(value: Node, target: Any) -> Node:
    sizes = [int(size.name) for size in target.expressions if size.name.isdecimal()]
    if target.is_type("decimal") and sizes:
        return Node("round", (value, Node("literal", value=sizes[1] if len(sizes) > 1 else 0)))
    operations = {
        "date": ["date"],
        "as_time": ["time"],
        "as_timestamp": ["timestamp", "datetime"],
        "as_instant": ["timestamptz"],
        "as_whole": target.INTEGER_TYPES - {target.Type.BIT},
        "as_number": target.REAL_TYPES,
        "as_text": target.TEXT_TYPES,
    }
    for operation, types in operations.items():
        if target.is_type(*types) and not sizes:
            return Node(operation, (value,))
    raise ValueError(
        f"cannot cast to {target.sql()}. Use date, time, timestamp, int, decimal, float or text."
    )
