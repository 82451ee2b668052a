"""Evaluates an expression tree. Text is read as a number or a time only where the expression needs one."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

import polars as pl

from outlier_checks.common.errors import DataError
from outlier_checks.common.value_types import Kind
from outlier_checks.expressions import operations
from outlier_checks.expressions.parse import Node

_A_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_A_VALUE = re.compile(rf"{_A_DATE.pattern}.*|-?(0|[1-9]\d*)(\.0+)?|(?i:true|false)")
_MICROSECONDS_IN_DAY = 86_400_000_000
_EXACT_IN_FLOAT, _EXACT_IN_INTEGER = 2.0**53, 1e37
_KEEP_INTEGERS = ("add", "sub", "mul", "mod", "neg", "abs", "sign")
_KEEP_DAYS = ("add", "sub", "neg", "abs", "coalesce", "greatest", "least", "nullif", "if")
_SCALINGS = {
    ("mul", "duration", "number"),
    ("mul", "number", "duration"),
    ("div", "duration", "number"),
    ("div", "duration", "duration"),
}
_ROUNDINGS = ("floor", "ceil", "round", "as_whole")
_GIVE_FLOATS = ("div", "pow", "sqrt", "exp", "ln", "log", "as_number")


class Scope(Protocol):
    """The columns that an expression can name."""

    raw: dict[str, pl.Series]  # as they came, or as they were derived

    def cells(self, name: str) -> pl.Series:
        """A column: String if it holds text, else as `standard` gives it."""

    def values(self, name: str, expect: Kind | None) -> pl.Series:
        """A column with its text parsed. Raises where it is mostly not values."""

    def holds_values(self, name: str, strictly: bool) -> bool:
        """Whether a text column is mostly values, or strictly nothing else."""

    def standard(self, series: pl.Series, expect: Kind | None) -> pl.Series:
        """Any other series, with its text parsed."""

    def wall_clock(self, times: pl.Series, columns: Iterable[str]) -> pl.Series:
        """Times computed from these columns, as local times if the columns are text with UTC offsets."""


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
    """Beside a time with no zone, such as a literal, zoned times count by their wall clock."""
    if any(each.dtype == pl.Datetime("us", None) for each in operands):
        return [each.dt.replace_time_zone(None) if each.dtype == pl.Datetime else each for each in operands]
    return [each.dt.convert_time_zone("UTC") if each.dtype == pl.Datetime else each for each in operands]


def _results_of(node: Node) -> list[Node]:
    """The operands that a node's result is made of: not the condition of a CASE, nor a null."""
    operands = node.operands[1:] if node.operation == "if" else node.operands
    return [each for each in operands if each != Node("literal")]


def _kinds(operands: Sequence[pl.Series]) -> list[Kind | None]:
    """None for text, and for an operand with no value, whose type says nothing."""
    return [kind_of(each.dtype) if each.count() else None for each in operands]


def _days(durations: pl.Series) -> pl.Series:
    """In SQL the difference of two dates is a number of days. No other duration is a number."""
    microseconds = durations.to_physical()
    if (microseconds % _MICROSECONDS_IN_DAY != 0).any():
        raise DataError(
            "a duration is not a number. Compare it with an interval, such as interval '90 minutes', "
            "or take its seconds with extract(epoch from ...)."
        )
    return (microseconds // _MICROSECONDS_IN_DAY).cast(pl.Float64)


def _as_numbers(operands: Sequence[pl.Series]) -> list[pl.Series]:
    if "timestamp" in _kinds(operands):
        raise DataError("a date is not a number. Write a date as '2024-01-31', or use extract.")
    return [_days(each) if each.dtype == pl.Duration else each for each in operands]


def _of_one_kind(operands: Sequence[pl.Series]) -> list[pl.Series]:
    """Operands that can be compared, or added up, without loss."""
    kinds = set(filter(None, _kinds(operands)))
    if kinds == {"timestamp", "duration"}:
        raise DataError("a date cannot be compared with a duration or a time of day.")
    operands = _as_numbers(operands) if len(kinds) > 1 else list(operands)
    if dtype := next((each.dtype for each in operands if each.count()), None):
        operands = [each if each.count() else pl.Series(dtype=dtype).clear(len(each)) for each in operands]
    return _as_integers(operands) if any(each.dtype == pl.Int128 for each in operands) else operands


def _as_integers(operands: Sequence[pl.Series]) -> list[pl.Series]:
    """All as Int128 if all are whole, and else all as floats."""
    floats = [each.cast(pl.Float64) for each in operands]
    if all(((each % 1 == 0) & (each.abs() < _EXACT_IN_INTEGER)).all() for each in floats):
        return [each.cast(pl.Int128) for each in operands]
    return floats


def _on_numbers(name: str, operands: Sequence[pl.Series]) -> pl.Series:
    """In floats, unless whole numbers would lose digits in them."""
    operation, is_huge = operations.ON_VALUES[name], any(each.dtype == pl.Int128 for each in operands)
    if is_huge and name in _ROUNDINGS and not any((digits < 0).any() for digits in operands[1:]):
        return operands[0]
    result = _apply(operation, [each.cast(pl.Float64) for each in operands])
    size = result.abs()
    if (
        name in _KEEP_INTEGERS
        and (is_huge or (size >= _EXACT_IN_FLOAT).any())
        and (size < _EXACT_IN_INTEGER).all()
    ):
        return _apply(operation, _as_integers(operands))
    return result


def _plus_calendar_days(moments: pl.Expr, length: pl.Expr) -> pl.Expr:
    """A day later is the same time on the clock, even where the clocks change that night."""
    days = length.dt.total_days()
    return moments.dt.offset_by(pl.format("{}d", days)) + (length - pl.duration(days=days))


def _as_text(series: pl.Series) -> pl.Series:
    if series.dtype == pl.Duration:
        raise DataError("a duration has no standard text. Take its seconds with extract(epoch from ...).")
    if series.dtype in (pl.Datetime, pl.Time):
        text = series.dt.to_string("%F %T%.6f" if series.dtype == pl.Datetime else "%T%.6f")
        text = text.str.strip_chars_end("0").str.strip_suffix(".")
        has_zone = getattr(series.dtype, "time_zone", None)
        return text + series.dt.to_string("%:z").str.strip_suffix(":00") if has_zone else text
    text = series.cast(pl.String)
    return text.str.strip_suffix(".0").replace("-0", "0") if series.dtype.is_float() else text


class Evaluator:
    """Computes an expression for all rows of a scope at once."""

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
            return self._arithmetic(node)
        if name in operations.COMPARISONS:
            return _apply(operations.COMPARISONS[name], self._comparable(operands))
        if name in operations.ON_CONDITIONS:
            return _apply(operations.ON_CONDITIONS[name], [self.condition(each) for each in operands])
        if name in operations.DATE_PARTS:
            return _apply(operations.DATE_PARTS[name], [self._local_time(operands[0])])
        if name in operations.ON_TEXT:
            return _apply(operations.ON_TEXT[name], [self._text(each) for each in operands])
        if name in operations.ON_TEXT_AND_POSITIONS:
            positions = [self._value(each, "number").cast(pl.Int64) for each in operands[1:]]
            return _apply(operations.ON_TEXT_AND_POSITIONS[name], [self._text(operands[0]), *positions])
        return self._special(node)

    def _arithmetic(self, node: Node) -> pl.Series:
        name, values = node.operation, [self._value(each) for each in node.operands]
        kinds = [kind_of(each.dtype) for each in values]
        if name in ("add", "sub") and "timestamp" in kinds:
            return self._date_arithmetic(node, values)
        if name in ("add", "sub", "neg", "abs") and "duration" in kinds:
            values = _of_one_kind(values)
            keeps_duration = values[0].dtype == pl.Duration
        else:
            is_scaling = (name, *kinds) in _SCALINGS
            keeps_duration = is_scaling and not any(map(self._counts_days, node.operands))
        if keeps_duration:
            return _apply(operations.ON_VALUES[name], values)
        if name == "as_whole" and values[0].dtype == pl.Float64 and self._is_float(node.operands[0]):
            return values[0].round(mode="half_to_even")  # SQL rounds only decimals away from zero
        return _on_numbers(name, _as_numbers(values))

    def _date_arithmetic(self, node: Node, values: list[pl.Series]) -> pl.Series:
        moments, other = values if values[0].dtype == pl.Datetime else values[::-1]
        if other.dtype == pl.Datetime and node.operation == "sub":
            return _apply(lambda left, right: left - right, self._on_one_clock(node.operands, values))
        if not other.count() and kind_of(other.dtype) == "number":  # an empty column: its type is unknown
            return other
        if other.dtype == pl.Datetime or (node.operation == "sub" and moments is not values[0]):
            raise DataError("dates cannot be added up, nor subtracted from anything but a date.")
        if other.dtype != pl.Duration:
            if (moments != moments.dt.truncate("1d")).any() or (other % 1 != 0).any():
                raise DataError("only a date takes a number of days. Write it like interval '1 day'.")
            other = (other * _MICROSECONDS_IN_DAY).cast(pl.Int64).cast(pl.Duration("us"))
        length = -other if node.operation == "sub" else other
        length_node = node.operands[1 if moments is values[0] else 0]
        is_in_days = any(each.operation == "calendar_days" for each in length_node.walk())
        if is_in_days and getattr(moments.dtype, "time_zone", None):
            return _apply(_plus_calendar_days, [moments, length])
        return _apply(lambda start, length: start + length, [moments, length])

    def _is_date(self, node: Node) -> bool:
        """Whether SQL would give it the type DATE. The evaluator holds dates as timestamps."""
        match node.operation:
            case "column":
                cells = self._scope.raw[node.value]
                if cells.dtype != pl.String:
                    return cells.dtype == pl.Date
                return self._value(node).dtype == pl.Datetime and not cells.str.contains(":").any()
            case "literal":
                return bool(_A_DATE.fullmatch(str(node.value)))
            case "add" | "sub":
                kinds = [kind_of(self._value(each).dtype) for each in node.operands]
                return "number" in kinds and any(map(self._is_date, node.operands))
            case "coalesce" | "greatest" | "least" | "nullif" | "if":
                return all(map(self._is_date, _results_of(node)))
        return node.operation == "date"

    def _counts_days(self, node: Node) -> bool:
        """Whether it is made of differences of dates, which in SQL are numbers."""
        if node.operation == "sub" and all(map(self._is_date, node.operands)):
            return True
        return node.operation in _KEEP_DAYS and any(map(self._counts_days, _results_of(node)))

    def _is_float(self, node: Node) -> bool:
        """Whether SQL would compute it in floats, and not in integers or decimals."""
        dtypes = [self._scope.raw[name].dtype for name in node.columns()]
        is_exact = all(dtype.is_integer() or dtype.is_decimal() for dtype in dtypes)
        return not is_exact or any(each.operation in _GIVE_FLOATS for each in node.walk())

    def _special(self, node: Node) -> pl.Series:
        first, *others = node.operands
        match node.operation:
            case "as_timestamp":
                return self._local_time(first).dt.replace_time_zone(None)
            case "as_instant":
                return self._timestamp(first)
            case "as_time":
                value = self._value(first)
                return value if value.dtype == pl.Duration else self._local_time(first).dt.time()
            case "calendar_days":
                return self.evaluate(first)
            case "date_trunc":
                return self._local_time(first).dt.truncate(operations.PERIODS[node.value])
            case "epoch":
                if _kinds([value := self._value(first)]) == ["number"]:
                    raise DataError("epoch needs a timestamp or a duration.")
                return value.to_physical() / 1e6
            case "if":
                operands = [self.condition(first), *self._comparable(others)]
                return _apply(lambda test, yes, no: pl.when(test).then(yes).otherwise(no), operands)
            case _:  # in
                value, *options = self._comparable(node.operands)
                if all(
                    option.dtype == value.dtype and len(option) == option.count() == 1 for option in options
                ):
                    return value.is_in(pl.concat(options).implode())
                return _apply(lambda x, *ys: pl.any_horizontal(x == y for y in ys), [value, *options])

    def _value(self, node: Node, expect: Kind | None = None) -> pl.Series:
        if node.operation == "column":
            return self._scope.values(node.value, expect)
        return self._scope.standard(self.evaluate(node), expect)

    def _text(self, node: Node) -> pl.Series:
        series = self.evaluate(node)
        raw = self._scope.raw[node.value] if node.operation == "column" else None
        if raw is not None and raw.dtype in (pl.Boolean, pl.Decimal, pl.Time):
            series = raw.zip_with(series.is_not_null(), pl.Series([None]))
        elif series.dtype == pl.Datetime and self._is_date(node):
            series = series.dt.date()
        return _as_text(series)

    def _local_time(self, node: Node) -> pl.Series:
        return self._scope.wall_clock(self._timestamp(node), node.columns())

    def _on_one_clock(self, nodes: Sequence[Node], values: list[pl.Series]) -> list[pl.Series]:
        if not any(each.dtype == pl.Datetime("us", None) for each in values):
            return values
        return [
            self._scope.wall_clock(each, node.columns()) for node, each in zip(nodes, values, strict=True)
        ]

    def _timestamp(self, node: Node) -> pl.Series:
        series = self._value(node, "timestamp")
        if series.count() and series.dtype != pl.Datetime:
            raise DataError(f"it needs a date or a timestamp, not a {kind_of(series.dtype)}.")
        return (
            series if series.dtype == pl.Datetime else pl.Series(dtype=pl.Datetime("us")).clear(len(series))
        )

    def _comparable(self, nodes: Sequence[Node]) -> list[pl.Series]:
        """Operands as values where any of them is one, and as text where one is quoted or holds words."""
        operands = [self.evaluate(node) for node in nodes]
        kinds = [kind for each in operands if (kind := kind_of(each.dtype))]
        if not kinds and not self._are_values(nodes):
            return operands
        expect = kinds[0] if kinds else None
        values = [
            self._value(node, expect) if each.dtype == pl.String else self._standard(each)
            for node, each in zip(nodes, operands, strict=True)
        ]
        return _of_one_kind(self._on_one_clock(nodes, values))

    def _standard(self, series: pl.Series) -> pl.Series:
        return series if series.dtype == pl.Null else self._scope.standard(series, None)

    def _are_values(self, nodes: Sequence[Node]) -> bool:
        """Whether text operands compare as a typed frame's would: '9' as a number, but '007' as a code."""
        quoted = [node.value for node in nodes if node.operation == "literal" and node.value is not None]
        is_computed = any(node.operation not in ("literal", "column") for node in nodes)
        if is_computed or not all(map(_A_VALUE.fullmatch, quoted)):
            return False
        # Beside a number, a word in the column is a different code, and must not turn into null.
        strictly = not all(map(_A_DATE.match, quoted))
        return all(
            self._scope.holds_values(node.value, strictly) for node in nodes if node.operation == "column"
        )
