"""One rule: a method, the columns it judges, and what to do about a finding."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated, Any, Literal, cast

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, WithJsonSchema

from outlier_checks.common.value_types import WRITTEN, Count, Settings, parse_duration
from outlier_checks.expressions.parse import parse_expression
from outlier_checks.methods import Fence, Method

Action = Literal["warn", "quarantine", "drop", "fail", "clip", "blank", "interpolate"]
REPAIRS = ("clip", "interpolate", "blank")
MIN_IN_WINDOW = 3
MAX_IN_WINDOW = 20_000


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(names)) < len(names):
        raise ValueError(f"{next(name for name in names if names.count(name) > 1)!r} is listed twice.")
    return names


def _checked_expression(text: str) -> str:
    parse_expression(text)
    return text


def _parse_gap(value: Any) -> int | timedelta:
    """A number of rows, or a duration."""
    if not (length := int(value) if str(value).isdecimal() else max(parse_duration(value), timedelta(0))):
        raise ValueError(f"{value} is not longer than zero.")
    return length


def _parse_window_size(value: Any) -> int | timedelta:
    if str(value).isdecimal() and not MIN_IN_WINDOW <= int(value) <= MAX_IN_WINDOW:
        raise ValueError(f"a window holds {MIN_IN_WINDOW} to {MAX_IN_WINDOW:,} rows, not {value}.")
    return _parse_gap(value)


_NAME = {"type": ["string", "number"]}
Name = Annotated[str, WithJsonSchema(_NAME)]
Names = Annotated[
    tuple[str, ...],
    BeforeValidator(_listed),
    AfterValidator(_distinct),
    WithJsonSchema({"anyOf": [_NAME, {"type": "array", "items": _NAME}]}),
]
Expression = Annotated[str, AfterValidator(_checked_expression)]


_Gap = Annotated[
    int | timedelta,
    PlainValidator(_parse_gap),
    WRITTEN,
    WithJsonSchema({"anyOf": [{"type": "integer", "minimum": 1}, {"type": "string"}]}),
]


class Window(Settings):
    """Compare each row with the rows around it."""

    order: Name = Field(description="The column that puts rows in sequence.")
    size: Annotated[
        int | timedelta,
        PlainValidator(_parse_window_size),
        WRITTEN,
        WithJsonSchema({"anyOf": [{"type": "integer", "minimum": MIN_IN_WINDOW}, {"type": "string"}]}),
    ] = Field(description="Rows, or a duration such as 6h. The window is centred on the row.")


class RuleSettings(Settings):
    """The settings that all methods share."""

    columns: Names = Field((), description="Several columns: a fence judges each, a model all together.")
    by: Names = Field((), description="Compare each row with its own group.")
    min_rows: Count = Field(30, description="A smaller group falls back to a wider one.")
    where: Expression | None = Field(None, description="A SQL condition. Other rows are skipped.")
    transform: Literal["log"] | None = Field(None, description="Judge the logarithm of the values.")
    side: Literal["both", "lower", "upper"] = Field("both", description="Which bounds apply.")
    votes: Count = Field(1, description="How many of the columns must be outside.")
    window: Window | None = None
    order: Name | None = Field(
        None, description="The column that puts rows in sequence, for series and interpolate."
    )
    max_gap: _Gap | None = Field(None, description="The longest gap to interpolate: rows, or a duration.")
    missing: Names = Field((), description='Values that stand for "no value", such as -999.')
    action: Action = Field("quarantine", description="What happens to a flagged row.")


class Rule(RuleSettings):
    name: str
    method: Method
    chosen_inputs: tuple[str, ...] = ()  # where the method leaves its inputs to the fit

    @property
    def fence(self) -> Fence:
        """The method of a rule that has bounds."""
        return cast(Fence, self.method)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The other columns that its method reads. A finding may blame one of them."""
        return self.method.inputs or self.chosen_inputs

    @property
    def order_column(self) -> str | None:
        return self.window.order if self.window else self.order

    @property
    def is_fitted(self) -> bool:
        """Whether it learns from history: fixed ranges and windows do not."""
        return self.method.is_fitted and not self.window

    @property
    def needs_neighbours(self) -> bool:
        """Whether a row's outcome depends on the rows around it, even under a baseline."""
        return self.window is not None or self.method.needs_order or self.action == "interpolate"

    def reads(self) -> list[str]:
        """The input and derived columns that it names."""
        tested = parse_expression(self.where).columns() if self.where else ()
        order = [self.order_column] if self.order_column else []
        return list(dict.fromkeys([*self.columns, *self.inputs, *self.by, *order, *tested]))

    def as_mapping(self) -> dict[str, Any]:
        """The rule as a rules file would state it, with its method's settings in full."""
        shared = self.model_dump(
            mode="json", exclude={"name", "method", "action", "chosen_inputs"}, exclude_defaults=True
        )
        return {**self.method.model_dump(mode="json", exclude_none=True), **shared, "action": self.action}

    def conflicts(self) -> Iterator[tuple[str, str]]:
        """Settings that are each valid but impossible together, as (key, message)."""
        name, method = self.method.method, self.method
        if self.action == "interpolate" and not self.order_column:
            yield "action", "interpolate needs an order. Add order: COLUMN, or a window."
        for column in set(method.inputs or ()) & set(self.columns):
            yield "given", f"{column!r} is the judged column, so it cannot also predict it."
        if method.judges_words and self.action == "interpolate":
            yield "action", "words cannot be interpolated. Use blank or quarantine."
        if method.needs_order and not self.order:
            yield "order", f"{name} needs the column that puts rows in sequence. Add order: COLUMN."
        if self.max_gap and self.action != "interpolate":
            yield "max_gap", "only action interpolate bridges gaps. Remove it."
        if self.window and self.order not in (None, self.window.order):
            yield "order", "the window already names the order column. Remove this one."
        if not self.columns:
            yield "columns", "the list is empty. Name at least one column."
        if self.votes > len(self.columns) > 0:
            yield "votes", f"{self.votes} votes need as many columns; the rule has {len(self.columns)}."
        for column in set(self.by) & set(self.columns):
            yield "by", f"{column!r} is also the judged column, so nothing could stand out in its group."
        for key in method.refused_settings:
            if getattr(self, key) != RuleSettings.model_fields[key].default:
                others = ", or use mad, iqr or zscore" if key == "window" else ""
                yield key, f"{name} takes no {key}. Remove it{others}."
        if self.action == "clip" and not method.has_bounds:
            yield "action", f"{name} has no bound to clip to. Use blank, quarantine or a fence."
        if needed := self._columns_needed():
            yield (
                "columns",
                f"{name} needs {needed} columns, not {len(self.columns)}. List them under columns.",
            )
        yield from method.conflicts(self.side)

    def _columns_needed(self) -> str | None:
        """Such as "at least 2", if the rule lists too few or too many columns for its method."""
        fewest, most, count = self.method.fewest_columns, self.method.most_columns, len(self.columns)
        if not count or fewest <= count <= (most or count):
            return None
        if fewest == most:
            return f"exactly {most}"
        return f"at least {fewest}" if count < fewest else f"at most {most}"

    def __str__(self) -> str:
        settings = self.as_mapping()
        method, columns, action = (settings.pop(key) for key in ("method", "columns", "action"))
        details = ", ".join(f"{key}={value}" for key, value in settings.items())
        return f"{method}({details}) on {', '.join(columns)} -> {action}"

    def __repr__(self) -> str:
        return f"<Rule {self.name}: {self}>"
