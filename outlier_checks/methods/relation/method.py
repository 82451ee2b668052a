"""The settings of `relation`."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from outlier_checks.common.value_types import Positive
from outlier_checks.methods.base import Method


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


_Given = Annotated[
    tuple[str, ...],
    BeforeValidator(_listed),
    Field(min_length=1),
    WithJsonSchema({"type": ["string", "array"], "items": {"type": ["string", "number"]}}),
]


class Relation(Method):
    """Predicts a column from others, and flags rows far from the prediction. `threshold` scales how far."""

    method: Literal["relation"] = "relation"
    given: _Given | None = Field(None, description="The columns to predict from. By default the fit chooses.")
    threshold: Positive = 1.0

    evaluator: ClassVar[str] = "relation"
    can_break: ClassVar[bool] = True
    most_columns: ClassVar[int | None] = 1
    refused_settings: ClassVar[tuple[str, ...]] = ("side", "votes", "window", "transform")
    summary: ClassVar[str] = "Flags a value that does not fit the other values of its row."

    @property
    def inputs(self) -> tuple[str, ...] | None:
        return self.given
