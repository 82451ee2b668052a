"""What a method must provide. The engine adds groups, missing values, transforms, windows and reasons."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, ClassVar, NamedTuple, Protocol

import numpy as np
import polars as pl
from pydantic import PlainValidator, WithJsonSchema

from outlier_checks.common.arrays import Floats
from outlier_checks.common.value_types import (
    PERCENT_SCHEMA,
    WRITTEN,
    Kind,
    Percent,
    Settings,
    is_percent,
    parse_number,
    parse_share,
)
from outlier_checks.methods.statistics.basic import Statistic


class Method(Settings):
    """The settings of one way to judge values. What it learns from data is stored in the baseline.

    Code outside the evaluators reads the class attributes below, and never tests a method's type.
    """

    method: str

    evaluator: ClassVar[str]  # the engine's evaluator that fits and applies it
    has_bounds: ClassVar[bool] = False  # it gives each column, on its own, a lower and an upper bound
    is_fitted: ClassVar[bool] = True  # it learns from data
    needs_order: ClassVar[bool] = False  # it compares rows with their neighbours in the rule's `order`
    can_break: ClassVar[bool] = False  # findings in much of a batch mean that the fit no longer holds
    judges_words: ClassVar[bool] = False  # it reads its columns as text, not as values
    summary: ClassVar[str] = ""  # what a rule with it flags, for readers of a report
    fewest_columns: ClassVar[int] = 1
    most_columns: ClassVar[int | None] = None
    refused_settings: ClassVar[tuple[str, ...]] = ()  # settings of a rule that make no sense with it

    @property
    def kind(self) -> Kind | None:
        """What the judged columns must hold, where the settings alone say so."""
        return None

    @property
    def inputs(self) -> tuple[str, ...] | None:
        """Other columns that it reads. None if the fit is to choose them among all columns."""
        return ()

    def conflicts(self, side: str) -> Iterator[tuple[str, str]]:
        """The rule's settings that contradict the method's own, as (key, message)."""
        yield from ()

    def fit_settings(self) -> dict[str, Any]:
        """The settings that a baseline depends on: changing any other needs no refit."""
        return self.model_dump(mode="json", exclude={"threshold"}, exclude_none=True)


class Bounds(NamedTuple):
    lower: pl.Expr
    upper: pl.Expr
    centre: pl.Expr | None = None  # where the score is 0; by default halfway between the bounds


class Basis(NamedTuple):
    """How each bound came about, such as "Q3 52 + 2 × IQR 7"."""

    lower: pl.Expr
    upper: pl.Expr


class Formatter(Protocol):
    """Turns figures into text in the unit of the judged column."""

    def level(self, figure: pl.Expr) -> pl.Expr:
        """A point on the column's scale, such as a quartile."""

    def span(self, figure: pl.Expr) -> pl.Expr:
        """A distance on the column's scale: a duration where the column holds timestamps."""

    def plain(self, figure: pl.Expr) -> pl.Expr:
        """A figure with no unit, such as a ratio."""


class Fence(Method):
    """Names the statistics it needs and turns them into two bounds for one column."""

    evaluator: ClassVar[str] = "fence"
    has_bounds: ClassVar[bool] = True

    @abstractmethod
    def statistics(self) -> Mapping[str, Statistic]:
        """What to compute for each group, by the names that `bounds` and `basis` take."""

    def limits(self) -> dict[str, Any]:
        """For a fence that is not fitted: the fixed values that `bounds` takes in place of statistics."""
        return {}

    def usual_range(self, **statistics: pl.Expr) -> tuple[pl.Expr, pl.Expr] | None:
        """How far values usually reach. Where a fence can say, its reasons give this in place of `basis`."""
        return None

    # Each fence takes its own statistics as keywords, so the signatures differ.
    bounds: ClassVar[Callable[..., Bounds]]
    basis: ClassVar[Callable[..., Basis]]


def _parse_threshold(value: Any) -> float:
    threshold = parse_share(value) if is_percent(value) else float(parse_number(value))
    if threshold <= 0:
        raise ValueError(f"{value} is not above 0. Give a score, or a percentile such as 95%.")
    return threshold


ScoreThreshold = Annotated[
    float,
    PlainValidator(_parse_threshold),
    WRITTEN,
    WithJsonSchema({"anyOf": [{"type": "number", "exclusiveMinimum": 0}, PERCENT_SCHEMA]}),
]

State = dict[str, Any]
"""What a model learnt, as plain data: each value is a finite number or a NumPy array of them."""


class Model(Method):
    """Judges columns together. Points are rows × columns, all finite; a higher score is more unusual."""

    threshold: ScoreThreshold | None = None

    evaluator: ClassVar[str] = "model"
    refused_settings: ClassVar[tuple[str, ...]] = ("side", "votes", "window")
    score_name: ClassVar[str] = "score"  # how a reason names the score

    @abstractmethod
    def fewest_rows(self, columns: int) -> int:
        """The smallest number of points that `fit` accepts."""

    @abstractmethod
    def fit(self, points: Floats) -> State:
        """A state that is small enough for a baseline, and the same for any order of the rows."""

    @abstractmethod
    def score(self, state: State, points: Floats) -> Floats:
        """Scores of new points. Each depends on the state and on that point alone."""

    def fit_and_score(self, points: Floats) -> tuple[State, Floats]:
        """Fit, and score the fitted points themselves: in LOF a point is not its own neighbour."""
        state = self.fit(points)
        return state, self.score(state, points)

    @abstractmethod
    def default_cutoff(self, state: State) -> float:
        """The score above which a point is flagged where no threshold is given."""

    @property
    def needs_fitted_scores(self) -> bool:
        return isinstance(self.threshold, Percent)

    def fit_with_cutoff(self, points: Floats) -> tuple[State, Floats]:
        """`fit_and_score`, with a percentile threshold turned into a score and kept in the state."""
        state, scores = self.fit_and_score(points)
        if isinstance(self.threshold, Percent):
            state = {**state, "percentile_cutoff": float(np.quantile(scores, float(self.threshold)))}
        return state, scores

    def cutoff(self, state: State) -> float:
        if isinstance(self.threshold, Percent):
            return state["percentile_cutoff"]
        return self.default_cutoff(state) if self.threshold is None else self.threshold

    def fit_settings(self) -> dict[str, Any]:
        percentile = {"threshold": str(self.threshold)} if isinstance(self.threshold, Percent) else {}
        return super().fit_settings() | percentile
