"""A fitted relation: a formula for one column, and how far from it a sound value may lie."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from outlier_checks.common.arrays import Floats, Ints


class Categories(NamedTuple):
    codes: Ints  # for each row
    words: list[str | None]  # for each code


@dataclass(frozen=True)
class Rows:
    """The columns of some rows. NaN is missing. A column of few numbers may be in both mappings."""

    numbers: Mapping[str, Floats]
    categories: Mapping[str, Categories]

    def take(self, rows: Ints | slice) -> "Rows":
        categories = {name: each._replace(codes=each.codes[rows]) for name, each in self.categories.items()}
        return Rows({name: values[rows] for name, values in self.numbers.items()}, categories)

    def with_values(self, name: str, values: Floats) -> "Rows":
        return replace(self, numbers={**self.numbers, name: values})


@dataclass(frozen=True)
class Term:
    column: str
    minus: str | None = None  # a timestamp counts from another one
    is_log: bool = False
    coefficient: float = 1.0

    @np.errstate(all="ignore")
    def of(self, rows: Rows) -> Floats:
        values = (
            rows.numbers[self.column] - rows.numbers[self.minus] if self.minus else rows.numbers[self.column]
        )
        return np.log(np.maximum(values, 0)) if self.is_log else values

    @np.errstate(all="ignore")
    def cell_for(self, wanted: Floats, rows: Rows) -> Floats:
        """The inverse of `of`: the cell that gives the term this value."""
        values = np.exp(wanted) if self.is_log else wanted
        return values + rows.numbers[self.minus] if self.minus else values

    def __str__(self) -> str:
        return f"({self.column} - {self.minus})" if self.minus else self.column


@dataclass(frozen=True)
class Formula:
    """target = intercept + terms + an effect for each category; all on a log scale if the target is."""

    target: Term
    intercept: float = 0.0
    terms: tuple[Term, ...] = ()
    effects: dict[str, dict[str, float]] = field(default_factory=dict)  # by column, then by word
    # The allowed distance from the prediction, at some predictions. Between them it is interpolated.
    predictions: tuple[float, ...] = (0.0,)
    below: tuple[float, ...] = (np.inf,)
    above: tuple[float, ...] = (np.inf,)
    step: float = 0.0  # that the target is rounded to
    at_least: tuple[str, ...] = ()  # columns that the target is never below
    at_most: tuple[str, ...] = ()
    is_exact: bool = False  # it is an identity
    differences: tuple[float, ...] = ()  # from an identity, that so many rows have that they are no errors
    wraps_at: float = 0.0  # 2400 for a time of day such as 2350, which starts again at midnight
    rows: int = 0
    holds_in: float = 1.0  # the share of the fitted rows

    @property
    def cells(self) -> list[str]:
        """The columns that the formula can be solved for."""
        return [self.target.column, *(term.column for term in self.terms)]

    @property
    def inputs(self) -> list[str]:
        timestamps = [term.minus for term in (self.target, *self.terms) if term.minus]
        return list(
            dict.fromkeys([*self.cells[1:], *timestamps, *self.effects, *self.at_least, *self.at_most])
        )

    @np.errstate(all="ignore")
    def predict(self, rows: Rows) -> Floats:
        """On the target's scale. NaN where an input is missing, or a category is unknown."""
        predicted = np.full(len(rows.numbers[self.target.column]), float(self.intercept))
        for term in self.terms:
            predicted += term.coefficient * term.of(rows)
        for name, effects in self.effects.items():
            codes, words = rows.categories[name]
            predicted += np.array([effects.get(word or "", np.nan) for word in words]).take(codes)
        if self.differences:
            allowed = np.array([0, *self.differences])
            predicted += allowed[np.abs(self.target.of(rows) - predicted - allowed[:, None]).argmin(axis=0)]
        if day := self.wraps_at:
            predicted %= day
            values = self.target.of(rows)
            nearest = predicted + day * np.rint((values - predicted) / day)
            is_across_midnight = (np.abs(values - nearest) < day / 8) & (values >= 0) & (values <= day)
            predicted = np.where(is_across_midnight, nearest, predicted)
        return predicted

    @np.errstate(all="ignore")
    def bounds(self, rows: Rows, threshold: float, predicted: Floats) -> tuple[Floats, Floats, Floats]:
        """The lower bound, the expected value and the upper bound of the target's cell."""
        below, above = (
            threshold * np.interp(predicted, self.predictions, each) for each in (self.below, self.above)
        )
        lower, expected, upper = (
            self.target.cell_for(predicted + shift, rows) for shift in (-below, 0, above)
        )
        slack = threshold * self.step + 1e-12 * np.abs(expected)
        lower, upper = np.minimum(lower, expected - slack), np.maximum(upper, expected + slack)
        for name in self.at_least:
            lower = np.fmax(lower, rows.numbers[name])
        for name in self.at_most:
            upper = np.fmin(upper, rows.numbers[name])
        return lower, expected, upper

    @np.errstate(all="ignore")
    def scores(self, rows: Rows, threshold: float) -> Floats:
        """0 at the expected value and 1 on a bound; NaN where the row cannot be judged."""
        values = rows.numbers[self.target.column]
        lower, expected, upper = self.bounds(rows, threshold, self.predict(rows))
        half = np.nan_to_num((upper - lower) / 2, nan=0, posinf=0).clip(self.step or 1e-300)
        centre = np.where(
            (lower < expected) & (expected < upper), expected, np.fmin(lower + half, upper - half)
        )
        scores = (values - centre) / np.where(values > centre, upper - centre, lower - centre)
        excess = np.fmax(lower - values, values - upper)
        return np.where(
            np.isfinite(scores) & ((scores > 1) == (excess > 0)),
            np.abs(scores),
            np.where(excess > 0, 2, excess * 0),
        )

    @np.errstate(all="ignore")
    def solve(self, name: str, rows: Rows) -> Floats:
        """The value of one of `cells` that makes the formula hold."""
        predicted = self.predict(rows)
        if name == self.target.column:
            return self.target.cell_for(predicted, rows)
        [term] = (each for each in self.terms if each.column == name)
        plain = replace(self, differences=(), wraps_at=0.0)
        rest = replace(plain, terms=tuple(each for each in self.terms if each is not term)).predict(rows)
        if plain != self:
            rest += predicted - plain.predict(rows)
        return term.cell_for((self.target.of(rows) - rest) / term.coefficient, rows)

    def text(self, number: Callable[[float], str] = lambda value: f"{value:.4g}") -> str:
        """Such as "total = fare + tip", or "price ≈ 4700 × carat^1.9 × factor(color)"."""
        if self.target.is_log:
            scale = float(np.exp(self.intercept))
            parts: list[tuple[float, str]] = [(1.0, number(scale))] * (number(scale) != "1")
            for term in self.terms:
                power = "" if abs(term.coefficient) == 1 else f"^{number(abs(term.coefficient))}"
                factor = f"{term}{power}" if term.is_log else f"exp({number(abs(term.coefficient))} × {term})"
                parts.append((term.coefficient, factor))
            right = _joined(parts + [(1, f"factor({name})") for name in self.effects], "×", "÷", "1 ÷ ")
        else:
            parts = [
                (
                    term.coefficient,
                    f"{number(abs(term.coefficient))} × " * (abs(term.coefficient) != 1) + str(term),
                )
                for term in self.terms
            ]
            parts += [(1, f"offset({name})") for name in self.effects]
            if self.intercept or not parts:
                parts.append((self.intercept, number(abs(self.intercept))))
            right = _joined(parts, "+", "-", "-")
            right += "".join(
                f", or {number(abs(each))} {'more' if each > 0 else 'less'}" for each in self.differences
            )
        left = str(self.target)[1:-1] if self.target.minus else self.target.column
        return f"{left} {'=' if self.is_exact else '≈'} {right}"

    def as_json(self) -> dict[str, Any]:
        stored = {key: list(part) if isinstance(part, tuple) else part for key, part in asdict(self).items()}
        return {"formula": self.text(), **stored}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Formula":
        parts: dict[str, Any] = {key: stored[key] for key in cls.__dataclass_fields__}
        parts = {key: tuple(part) if isinstance(part, list) else part for key, part in parts.items()}
        terms = tuple(Term(**term) for term in stored["terms"])
        parts.update(target=Term(**stored["target"]), terms=terms)
        return cls(**parts)


def _joined(parts: list[tuple[float, str]], plus: str, minus: str, leading_minus: str) -> str:
    """Positive parts first, so that it reads "a - b" and not "-b + a"."""
    (sign, first), *rest = sorted(parts, key=lambda part: part[0] < 0) or [(1, "1")]
    return (
        leading_minus * (sign < 0)
        + first
        + "".join(f" {minus if sign < 0 else plus} {text}" for sign, text in rest)
    )
