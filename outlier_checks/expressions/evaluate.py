"""Evaluates an expression tree. Text is read as a number or a time only where the expression needs one."""

import re
from collections.abc import Callable, Sequence
from typing import Protocol

import polars as pl

from outlier_checks.common.value_types import Kind
from outlier_checks.expressions import operations
from outlier_checks.expressions.parse import Node

_A_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_A_VALUE = re.compile(rf"{_A_DATE.pattern}.*|-?(0|[1-9]\d*)(\.0+)?|(?i:true|false)")


class Scope(Protocol):
    def cells(self, name: str) -> pl.Series:
        """A column: String if it holds text, else as `standard` gives it."""

    def values(self, name: str, expect: Kind | None) -> pl.Series:
        """A column with its text parsed. Raises where it is mostly not values."""

    def holds_values(self, name: str, strictly: bool) -> bool:
        """Whether a text column is mostly values, or strictly nothing else."""

    def standard(self, series: pl.Series, expect: Kind | None) -> pl.Series:
        """Any other series, with its text parsed."""


def kind_of(dtype: pl.DataType) -> Kind | None:
    if dtype in (pl.Datetime, pl.Date):
        return "timestamp"
    if dtype in (pl.Duration, pl.Time):
        return "duration"
    return "number" if dtype.is_numeric() or dtype == pl.Boolean else None


def _apply(operation: Callable[..., pl.Expr], operands: Sequence[pl.Series]) -> pl.Series:
    """Literals are series of one value, which broadcast."""
    if len({getattr(each.dtype, "time_zone", None) for each in operands if each.dtype == pl.Datetime}) > 1:
        operands = _in_one_zone(operands)
    terms = (pl.lit(each).first() if len(each) == 1 else pl.lit(each) for each in operands)
    result = pl.select(operation(*terms).alias("")).to_series()
    return result.fill_nan(None) if result.dtype.is_float() else result


def _in_one_zone(operands: Sequence[pl.Series]) -> list[pl.Series]:
    """A time with no zone, such as a literal, meets the others' wall clocks."""
    if any(each.dtype == pl.Datetime("us", None) for each in operands):
        return [each.dt.replace_time_zone(None) if each.dtype == pl.Datetime else each for each in operands]
    return [each.dt.convert_time_zone("UTC") if each.dtype == pl.Datetime else each for each in operands]


class Evaluator:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def condition(self, node: Node) -> pl.Series:
        return self._value(node, "number").cast(pl.Boolean)

    def evaluate(self, node: Node) -> pl.Series:
        name, operands = node.operation, node.operands
        if name == "column":
            return self._scope.cells(node.value)
        if name == "literal":
            literal = pl.Series([node.value])
            return literal if literal.dtype in (pl.String, pl.Null) else self._scope.standard(literal, None)
        if name in operations.ON_VALUES:
            values = [self._value(each) for each in operands]
            result = _apply(operations.ON_VALUES[name], values)
            is_float_sum = name in ("add", "sub") and all(each.dtype == pl.Float64 for each in values)
            return _apply(operations.without_residue, [result, values[0]]) if is_float_sum else result
        if name in operations.COMPARISONS:
            return _apply(operations.COMPARISONS[name], self._comparable(operands))
        if name in operations.ON_CONDITIONS:
            return _apply(operations.ON_CONDITIONS[name], [self.condition(each) for each in operands])
        if name in operations.DATE_PARTS:
            return _apply(operations.DATE_PARTS[name], [self._value(operands[0], "timestamp")])
        if name in operations.ON_TEXT:
            return _apply(operations.ON_TEXT[name], [self._text(operands[0])])
        if name in operations.ON_TEXT_AND_POSITIONS:
            positions = [self._value(each, "number").cast(pl.Int64) for each in operands[1:]]
            return _apply(operations.ON_TEXT_AND_POSITIONS[name], [self._text(operands[0]), *positions])
        return self._special(node)

    def _special(self, node: Node) -> pl.Series:
        first, *others = node.operands
        match node.operation:
            case "as_timestamp":
                return self._value(first, "timestamp")
            case "date_trunc":
                return self._value(first, "timestamp").dt.truncate(operations.PERIODS[node.value])
            case "epoch":
                return self._value(first).to_physical() / 1e6
            case "concat":
                return _apply(pl.concat_str, [self._text(each) for each in node.operands])
            case "if":
                operands = [self.condition(first), *self._comparable(others)]
                return _apply(lambda test, yes, no: pl.when(test).then(yes).otherwise(no), operands)
            case "in":
                value, *options = self._comparable(node.operands)
                if all(option.dtype == value.dtype and len(option) == 1 for option in options):
                    return value.is_in(pl.concat(options).implode())
                return _apply(lambda x, *ys: pl.any_horizontal(x == y for y in ys), [value, *options])
            case _:
                pattern = operations.like_pattern(str(others[0].value), node.operation == "ilike")
                return self._text(first).str.contains(pattern)

    def _value(self, node: Node, expect: Kind | None = None) -> pl.Series:
        if node.operation == "column":
            return self._scope.values(node.value, expect)
        return self._scope.standard(self.evaluate(node), expect)

    def _text(self, node: Node) -> pl.Series:
        series = self.evaluate(node)
        text = series.cast(pl.String)
        return text.str.strip_suffix(".0") if series.dtype.is_float() else text

    def _comparable(self, nodes: Sequence[Node]) -> list[pl.Series]:
        """Operands as values where any of them is one, and as text where one is quoted or holds words."""
        operands = [self.evaluate(node) for node in nodes]
        kinds = [kind for each in operands if (kind := kind_of(each.dtype))]
        if not kinds and not self._are_values(nodes):
            return operands
        expect = kinds[0] if kinds else None
        return [
            self._value(node, expect) if each.dtype == pl.String else self._standard(each)
            for node, each in zip(nodes, operands, strict=True)
        ]

    def _standard(self, series: pl.Series) -> pl.Series:
        return series if series.dtype == pl.Null else self._scope.standard(series, None)

    def _are_values(self, nodes: Sequence[Node]) -> bool:
        """Whether text operands compare as a typed frame's would: '9' as a number, but '007' as a code."""
        quoted = [node.value for node in nodes if node.operation == "literal" and node.value is not None]
        if any(node.operation not in ("literal", "column") for node in nodes) or not all(
            map(_A_VALUE.fullmatch, quoted)
        ):
            return False
        # Beside a number, a word in the column is a different code, and must not turn into null.
        strictly = not all(map(_A_DATE.match, quoted))
        return all(
            self._scope.holds_values(node.value, strictly) for node in nodes if node.operation == "column"
        )
