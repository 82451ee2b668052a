"""Finds the formula of a relation: an exact identity if there is one, or else a short robust regression."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from outlier_checks.common.arrays import Floats, Mask
from outlier_checks.methods.relation.formula import Categories, Formula, Rows, Term

MIN_ROWS = 30
_MAX_TERMS, _MAX_EFFECTS = 4, 2
_GAIN = 0.93  # a term or an effect must cut the residual's spread to this share
_EXACT_IN = 0.9  # of the rows
_SHARED_DIFFERENCE = 0.025  # of the rows
_ROWS_PER_BIN, _MAX_BINS = 400, 8
_MIN_IN_CATEGORY = 5
# Each side's bound lies this many times the distance between two quantiles past the outer one. Quantiles
# further out would be those of the history's own errors.
_INNER, _OUTER, _REACH = 0.9, 0.98, 2.5


def find_formula(target: str, rows: Rows, timestamps: Collection[str], step: float) -> Formula:
    """`rows` has the target, with no gaps, and every column that may predict it. `step` is its rounding."""
    others = [name for name in rows.numbers if name != target]
    anchor = next((name for name in others if name in timestamps), None)
    goal = Term(target, anchor if target in timestamps else None)
    terms = [Term(name, anchor if name in timestamps else None) for name in others if name != anchor]
    forms = [(goal, terms)]
    if target not in timestamps and _is_positive(goal.of(rows)):
        forms.append(
            (
                replace(goal, is_log=True),
                [replace(each, is_log=_is_positive(each.of(rows))) for each in terms],
            )
        )
        forms.append((replace(goal, is_log=True), terms))
    found = []
    for goal, terms in forms:
        regression = _Regression.of(goal, terms, rows)
        if identity := regression.identity(step):
            found = [identity]
            break
        wraps_at = 2400 if not goal.is_log and is_clock_time(goal.of(rows)) else 0
        found.append(_with_bounds(replace(regression.simplest(), wraps_at=wraps_at), rows, step))
    best = min(
        found, key=lambda formula: _typical_error(formula, rows) * (1.05 if formula.target.is_log else 1)
    )
    if not identity:
        best = replace(best, **_orderings(target, rows, timestamps))
    scores = best.scores(rows, 1)
    return replace(
        best, rows=int(np.count_nonzero(scores >= 0)), holds_in=float(np.mean(scores[scores >= 0] <= 1))
    )


def is_clock_time(values: Floats) -> bool:
    """Whether these are times of day written as numbers, such as 1430, but for a few errors."""
    minutes = values % 100
    is_time = (values >= 0) & (values <= 2400) & (minutes < 60) & (values % 1 == 0)
    times = np.unique(values[is_time])
    return bool(is_time.mean() > 0.98 and len(times) > 60 and times[-1] > 600 and (times % 10).any())


def _is_positive(values: Floats) -> bool:
    return bool(np.count_nonzero(values <= 0) <= 0.02 * len(values))


@dataclass
class _Regression:
    """Least squares on the rows that fit well, so that errors in the history do not bend it."""

    goal: Term
    terms: list[Term]
    rows: Rows
    y: Floats
    x: Floats  # rows × terms, standardized
    centres: Floats
    scales: Floats
    is_usual: Mask  # no value so far out that it would steer the fit

    @classmethod
    def of(cls, goal: Term, terms: Sequence[Term], rows: Rows) -> "_Regression":
        """On complete rows. Columns with many gaps are left out, the worst first, until half are complete."""
        y, columns = goal.of(rows), {term: term.of(rows) for term in terms}
        gaps = {term: ~np.isfinite(values) for term, values in columns.items()}
        is_complete, kept = np.isfinite(y), list[Term]()
        for term in sorted(terms, key=lambda each: np.count_nonzero(gaps[each])):
            if np.count_nonzero(still := is_complete & ~gaps[term]) >= max(0.7 * len(y), 3 * len(kept) + 10):
                is_complete = still
                kept.append(term)
        kept = [term for term in terms if term in kept and np.ptp(columns[term][is_complete]) > 0]
        table = np.column_stack([y, *(columns[term] for term in kept)])[is_complete]
        low, centres, high = np.quantile(table, [0.02, 0.5, 0.98], axis=0)
        reach = np.where(high > low, 2 * (high - low), np.inf)
        is_usual = ((table >= low - reach) & (table <= high + reach)).all(axis=1)
        scales = np.maximum(np.abs(table - centres)[is_usual].mean(axis=0), 1e-300)
        x = ((table - centres) / scales)[:, 1:]
        return cls(
            goal,
            kept,
            rows.take(np.flatnonzero(is_complete)),
            table[:, 0],
            x,
            centres[1:],
            scales[1:],
            is_usual,
        )

    def identity(self, step: float) -> Formula | None:
        """A formula with round coefficients that holds, to within rounding, in nearly all rows."""
        tolerance = (step / np.exp(self.y) + 1e-4 if self.goal.is_log else step) + 1e-9 * (1 + np.abs(self.y))

        def holds_in(residuals: Floats) -> float:
            return float(np.mean(np.abs(residuals) <= tolerance))

        chosen, keep = list(range(len(self.terms))), self.is_usual
        for _ in range(4):
            coefficients, residuals = self._fit(chosen, keep)
            sizes = np.abs(residuals)
            keep = self.is_usual & (sizes <= np.maximum(np.quantile(sizes, 0.85), tolerance))
        if holds_in(residuals) < _EXACT_IN and not self.goal.is_log:
            residuals = self._as_plain_sum(coefficients[1:] / self.scales, residuals)
        best = holds_in(residuals)
        # Where the target hardly varies beyond its rounding, any formula would seem exact.
        if best < 0.5 or holds_in(self.y - np.median(self.y)) > 0.5:
            return None
        keep = np.abs(residuals) <= tolerance
        for position in np.argsort(np.abs(self._fit(chosen, keep)[0][1:])).tolist():
            fewer = [each for each in chosen if each != position]
            if holds_in(self._fit(fewer, keep)[1]) >= best - 0.001:
                chosen = fewer
        formula = self._formula(chosen, self._fit(chosen, keep)[0])
        for digits in (1, 2, 3, 4, 6, 15):
            terms = tuple(
                replace(term, coefficient=float(f"{term.coefficient:.{digits}g}")) for term in formula.terms
            )
            if self.goal.is_log and any(abs(term.coefficient) != 1 or not term.is_log for term in terms):
                return None  # only products and ratios are exact
            residuals = self.y - replace(formula, terms=terms, intercept=0).predict(self.rows)
            for intercept in self._round_intercepts(float(np.median(residuals)), digits):
                if holds_in(residuals - intercept) >= best - 0.002:
                    exact = Formula(self.goal, intercept, terms, is_exact=True)
                    return _with_slack(exact, residuals - intercept, tolerance, step)
        return None

    def _as_plain_sum(self, slopes: Floats, residuals: Floats) -> Floats:
        """A surcharge in many rows of a sum misleads the regression. So its terms with a slope near 1 are
        taken as they are, and others are added while more rows agree. Returns that sum's residuals."""
        is_term, columns = np.abs(np.abs(slopes) - 1) < 0.3, (self.x * self.scales).T
        if np.count_nonzero(is_term) < 2:
            return residuals

        def from_mode(rests: Floats) -> Floats:
            values, counts = np.unique(rests.round(6), return_counts=True)
            return rests.round(6) - values[counts.argmax()]

        rests = from_mode(self.y - (np.sign(slopes) * is_term) @ columns)
        for column in columns[~is_term]:
            rests = min(rests, from_mode(rests - column), from_mode(rests + column), key=np.count_nonzero)
        return rests

    def _round_intercepts(self, intercept: float, digits: int) -> list[float]:
        if self.goal.is_log:
            return [0.0, float(np.log(float(f"{np.exp(intercept):.{digits}g}")))]
        return [0.0, float(f"{intercept:.{digits}g}")]

    def simplest(self) -> Formula:
        """Starts from all terms, since some help only together, as in a difference. Then adds the categories
        that help, and drops the terms that do not."""
        # A column that is nearly constant would only be a switch for a few odd rows.
        chosen, effects = np.flatnonzero((self.x != 0).mean(axis=0) > 0.02).tolist(), list[str]()
        keep = self._trimmed(self._fit(chosen, self.is_usual)[1])
        while len(effects) < _MAX_EFFECTS:
            keep = self._trimmed(self._solve(chosen, effects, keep)[2])
            chosen = self._pruned(chosen, effects, keep)
            spread = self._spread(chosen, effects, keep)
            options = {
                name: self._spread(chosen, [*effects, name], keep)
                for name in self._promising(self._solve(chosen, effects, keep)[2], effects, keep)
            }
            if not options or options[best := min(options, key=options.__getitem__)] > _GAIN**2 * spread:
                break
            effects.append(best)
        chosen = self._pruned(chosen, effects, keep)
        for _ in range(2):
            coefficients, offsets, residuals = self._solve(chosen, effects, keep)
            keep = self._trimmed(residuals)
        tables = {}
        for name, own in zip(effects, offsets, strict=True):
            codes, words = self.rows.categories[name]
            counts = np.bincount(codes, minlength=len(words))
            own = own + _medians(residuals, codes, len(words))
            residuals = residuals - _medians(residuals, codes, len(words))[codes]
            tables[name] = dict(
                sorted(
                    (word or "", float(f"{own[at]:.6g}"))
                    for at, word in enumerate(words)
                    if counts[at] >= _MIN_IN_CATEGORY
                )
            )
        formula = self._formula(chosen, coefficients, rounded_within=0.005)
        return replace(formula, effects=tables, intercept=formula.intercept + float(np.median(residuals)))

    def _pruned(self, chosen: list[int], effects: list[str], keep: Mask) -> list[int]:
        """Backward elimination, on the covariances that are left once the categories are accounted for."""
        table = self._within(np.column_stack([self.y, self.x]), effects, keep)[keep]
        gram = np.cov(table, rowvar=False).reshape(table.shape[1], -1)
        chosen = list(chosen)
        while chosen:
            at = np.array(chosen) + 1
            inverse = np.linalg.inv(gram[np.ix_(at, at)] + 1e-9 * np.eye(len(at)))
            coefficients = inverse @ gram[at, 0]
            left = max(gram[0, 0] - coefficients @ gram[at, 0], 1e-12 * gram[0, 0])
            losses = coefficients**2 / np.diag(inverse)
            by_chance = 12 / len(table)
            if len(chosen) <= _MAX_TERMS and losses.min() > left * (1 / _GAIN**2 - 1 + by_chance):
                break
            chosen.pop(int(losses.argmin()))
        return chosen

    def _promising(self, residuals: Floats, effects: list[str], keep: Mask) -> list[str]:
        """The few categories that explain most of the residuals, or of the target itself."""
        names = [name for name in self.rows.categories if name not in effects]
        return sorted(
            {
                name
                for values in (residuals, self.y)
                for name in sorted(
                    names, key=lambda name: self._within(values[:, None], [name], keep)[keep].var()
                )[:2]
            }
        )

    def _spread(self, chosen: list[int], effects: list[str], keep: Mask) -> float:
        """Corrected for the number of categories, since many of them can explain anything."""
        fitted = sum(
            int(np.count_nonzero(np.bincount(self.rows.categories[name].codes[keep]))) for name in effects
        )
        rows = int(np.count_nonzero(keep))
        return float(
            self._solve(chosen, effects, keep)[2][keep].std()
            * np.sqrt((rows + 2 * fitted) / max(rows - fitted, 1))
        )

    def _solve(
        self, chosen: list[int], effects: list[str], keep: Mask
    ) -> tuple[Floats, list[Floats], Floats]:
        """The coefficients, each category's offsets, and the residuals."""
        within = self._within(np.column_stack([self.y, self.x[:, chosen]]), effects, keep)
        design = np.column_stack([np.ones(len(within)), within[:, 1:]])
        coefficients = np.linalg.lstsq(design[keep], within[keep, 0])[0]
        residuals = self.y - self.x[:, chosen] @ coefficients[1:]
        coefficients[0] = residuals[keep].mean()
        residuals -= coefficients[0]
        offsets = [np.zeros(len(self.rows.categories[name].words)) for name in effects]
        for name, own in list(zip(effects, offsets, strict=True)) * len(effects):
            change = _means(residuals, self.rows.categories[name], keep)
            own += change
            residuals -= change[self.rows.categories[name].codes]
        return coefficients, offsets, residuals

    def _within(self, table: Floats, effects: list[str], keep: Mask) -> Floats:
        """Each column less its means by category."""
        for name in effects * len(effects):
            categories = self.rows.categories[name]
            table = (
                table
                - np.column_stack([_means(each, categories, keep) for each in table.T])[categories.codes]
            )
        return table

    def _fit(self, chosen: list[int], keep: Mask) -> tuple[Floats, Floats]:
        coefficients, _, residuals = self._solve(chosen, [], keep)
        return coefficients, residuals

    def _trimmed(self, residuals: Floats) -> Mask:
        sizes = np.abs(residuals - np.median(residuals))
        return self.is_usual & (sizes <= np.quantile(sizes, 0.96))

    def _formula(self, chosen: list[int], coefficients: Floats, rounded_within: float = 0) -> Formula:
        slopes = coefficients[1:] / self.scales[chosen]
        slopes = np.where(np.abs(np.abs(slopes) - 1) < rounded_within, np.sign(slopes), slopes)
        terms = tuple(
            replace(self.terms[at], coefficient=float(slope))
            for at, slope in zip(chosen, slopes, strict=True)
        )
        return Formula(self.goal, float(coefficients[0] - slopes @ self.centres[chosen]), terms)


def _means(values: Floats, categories: Categories, keep: Mask) -> Floats:
    codes, size = categories.codes[keep], len(categories.words)
    return np.bincount(codes, values[keep], size) / np.maximum(np.bincount(codes, minlength=size), 1)


def _medians(values: Floats, codes: np.ndarray, size: int) -> Floats:
    counts = np.bincount(codes, minlength=size)
    return values[np.lexsort((values, codes))].take(np.cumsum(counts) - counts + counts // 2, mode="clip")


def _with_slack(identity: Formula, residuals: Floats, tolerance: Floats, step: float) -> Formula | None:
    """Adds room for rounding, and the differences that many rows share, such as a fixed surcharge."""
    is_exact = np.abs(residuals) <= tolerance
    differences, counts = np.unique(residuals[~is_exact].round(6), return_counts=True)
    is_shared = counts >= max(_SHARED_DIFFERENCE * len(residuals), 10)
    if np.count_nonzero(is_exact) + counts[is_shared].sum() < _EXACT_IN * len(residuals):
        return None
    noise = 3 * float(np.quantile(np.abs(residuals[is_exact]), 0.9)) + 1e-9
    slack = step / 2 if noise < 1e-6 else 1.5 * step
    shared = tuple(differences[is_shared].tolist())
    return replace(identity, differences=shared, below=(noise,), above=(noise,), step=slack)


@np.errstate(all="ignore")
def _with_bounds(formula: Formula, rows: Rows, step: float) -> Formula:
    """The width follows the prediction, in bins; how far each side reaches is learnt from all rows."""
    predicted = formula.predict(rows)
    order = np.flatnonzero(np.isfinite(predicted + formula.target.of(rows)))
    order = order[np.argsort(predicted[order], kind="stable")]
    predicted, residuals = predicted[order], (formula.target.of(rows) - predicted)[order]
    bins = np.array_split(np.arange(len(order)), np.clip(len(order) // _ROWS_PER_BIN, 1, _MAX_BINS))
    knots, first = np.unique([np.median(predicted[each]) for each in bins], return_index=True)
    sizes = np.array([np.quantile(np.abs(residuals[each]), 0.9) for each in bins])[first]
    sizes = np.maximum(sizes, max(np.quantile(np.abs(residuals), 0.9) / 2.5, 1e-12))
    scaled = residuals / np.interp(predicted, knots, sizes)
    widths = []
    for side in (-scaled, scaled):
        inner, outer = np.quantile(side, [_INNER, _OUTER])
        # Few rows show little of a tail, so they get more room.
        reach = max(outer + _REACH * (outer - inner), 2.5) * (1 + 30 / len(order))
        widths.append(tuple(float(f"{each:.6g}") for each in reach * sizes))
    return replace(
        formula, predictions=tuple(knots.tolist()), below=widths[0], above=widths[1], step=1.5 * step
    )


@np.errstate(all="ignore")
def _typical_error(formula: Formula, rows: Rows) -> float:
    """In the target's own unit, so that it compares between scales."""
    errors = np.abs(rows.numbers[formula.target.column] - formula.solve(formula.target.column, rows))
    errors = errors[np.isfinite(errors)]
    return (
        float(np.exp(np.log(errors + np.quantile(errors, 0.75) / 10 + 1e-300).mean()))
        if len(errors)
        else np.inf
    )


def _orderings(target: str, rows: Rows, timestamps: Collection[str]) -> dict[str, Any]:
    """Columns that the target keeps to one side of, although shuffled values would cross them."""
    values, found = rows.numbers[target], dict[str, tuple[str, ...]](at_least=(), at_most=())
    shuffled = np.random.default_rng(0).permutation(values)
    for name, other in rows.numbers.items():
        if name != target and (name in timestamps) == (target in timestamps):
            for key, crosses in (("at_least", np.less), ("at_most", np.greater)):
                by_chance = np.count_nonzero(crosses(shuffled, other))
                if (
                    by_chance >= max(20, 0.1 * len(values))
                    and np.count_nonzero(crosses(values, other)) <= by_chance / 100
                ):
                    found[key] += (name,)
    return found
