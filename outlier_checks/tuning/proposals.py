"""The rules that `init` proposes. Each is tried on later rows, and changed or dropped if it is noisy."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from outlier_checks.engine.evaluate.evaluator import RuleResult
from outlier_checks.engine.prepare.columns import is_text
from outlier_checks.engine.prepare.groups import ALL_ROWS
from outlier_checks.methods.relation.formula import Formula
from outlier_checks.methods.series import is_smooth_series
from outlier_checks.tuning.column_roles import Column
from outlier_checks.tuning.structure import drifts, find_crowded, find_groups
from outlier_checks.tuning.trial import Proposal, Trial, flagged_rows, flags_more_than

_NOISY = 0.01  # of the later rows; above it a rule only warns
_DRIFTING, _WIDE = 3, 4  # thresholds
_CROWDED = 0.002  # above it, flags that crowd into one category call for `by`
_THRESHOLDS = (0.8, 1, 1.25, 1.5, 2, 3, 5, 10)
_PRICE, _FAR_WEIGHT, _WORTHWHILE = 150, 0.35, 0.3  # see `_best_threshold`
_MAX_BROKEN = 0.03  # of the later rows, for an identity or an ordering
_MAX_RELATIONS, _MAX_CANDIDATES = 25, 30
_ROWS_FOR_FENCES, _ROWS_FOR_RELATIONS = 200_000, 20_000


def single_columns(columns: Sequence[Column], labels: Sequence[Column], trial: Trial) -> list[Proposal]:
    """`auto` for each measurement, by the groups that explain it or that its flags crowd into."""
    plain = [Proposal(each.name, {}) for each in columns]
    results, later = trial.on_later_rows(plain, _ROWS_FOR_FENCES)
    grouped = {}
    for column in columns:
        others = [each for each in labels if each.name != column.name]
        by, share = find_groups(column, others) if column.role != "count" else ([], 0)
        why = f"{' and '.join(by)} explain{'s' * (len(by) == 1)} {share:.0%} of its spread"
        if not by and (result := results.get(column.name)) and flags_more_than(_CROWDED, result):
            by = list(filter(None, [find_crowded(later[flagged_rows(result)], others)]))
            why = f"without by, most flagged rows were of one {''.join(by)}"
        if by and drifts(column, [each for each in others if each.name in by], trial.order):
            why += "; it drifts, so it gets wider bounds"
            grouped[column.name] = Proposal(column.name, {"by": by, "threshold": _DRIFTING}, why)
        elif by:
            grouped[column.name] = Proposal(column.name, {"by": by}, why)
    with_groups = trial.on_later_rows(list(grouped.values()), _ROWS_FOR_FENCES)[0]
    chosen = {each.name: each for each in plain}
    for name, finer in with_groups.items():
        result = results.get(name)
        if not flags_more_than(max(_NOISY / 2, result.coverage.share if result else 0), finer):
            chosen[name], results[name] = grouped[name], finer
    wider = {
        name: _with(chosen[name], {"threshold": _WIDE}, "later rows often lay just outside narrower bounds")
        for name, result in results.items()
        if flags_more_than(_CROWDED, result)
    }
    for name, result in trial.on_later_rows(list(wider.values()), _ROWS_FOR_FENCES)[0].items():
        if 2 * result.coverage.flagged <= results[name].coverage.flagged:
            chosen[name], results[name] = wider[name], result
    return [warning_if_noisy(each, results.get(name)) for name, each in chosen.items()]


def series(
    columns: Sequence[Column], time: Column, sensors: Sequence[Column], trial: Trial
) -> list[Proposal]:
    """For readings that follow on from each other in time. Of several sensors, the largest decides."""
    rows = trial.order
    for sensor in sensors:
        rows = rows[sensor.cells.gather(rows).eq_missing(sensor.cells.mode().sort()[0]).to_numpy()]
    if time.cells.gather(rows).n_unique() < 0.95 * len(rows):
        return []
    settings = {"method": "series", "order": time.name} | ({"by": [sensors[0].name]} if sensors else {})
    smooth = [
        each
        for each in columns
        if each.values is not None
        and each.values.dtype.is_float()
        and is_smooth_series(each.values.to_numpy()[rows])
    ]
    proposals = [Proposal(each.name, dict(settings), "readings follow on from each other") for each in smooth]
    results = trial.on_later_rows(proposals, len(trial.order) + 1)[0]
    return [warning_if_noisy(each, results.get(each.name)) for each in proposals]


def warning_if_noisy(proposal: Proposal, result: RuleResult | None) -> Proposal:
    if result is None or not flags_more_than(_NOISY, result):
        return proposal
    why = f"it would flag {result.coverage.share:.1%} of the rows, so it only warns"
    return _with(proposal, {"action": "warn"}, why)


def _with(proposal: Proposal, settings: dict[str, Any], why: str) -> Proposal:
    reasons = "; ".join(filter(None, [proposal.why, why]))
    return replace(proposal, settings=proposal.settings | settings, why=reasons)


def categories(columns: Sequence[Column], trial: Trial) -> list[Proposal]:
    """For text columns whose words the earlier rows already have, or else whose new words are no typos."""
    words = [
        each
        for each in columns
        if each.role in ("category", "code") and each.values is None and is_text(each.cells.dtype)
    ]
    found: dict[str, Proposal] = {}
    attempts = [({}, "", _is_closed), ({"only_typos": True}, "new words keep coming", _has_few_typos)]
    for settings, why, is_quiet in attempts:
        left = [each.name for each in words if each.name not in found]
        proposals = {name: Proposal(name, {"method": "category", **settings}, why) for name in left}
        for name, result in trial.on_later_rows(list(proposals.values()), _ROWS_FOR_FENCES)[0].items():
            if result.coverage.checked and is_quiet(result):
                found[name] = proposals[name]
    return list(found.values())


def _has_few_typos(result: RuleResult) -> bool:
    return not flags_more_than(_CROWDED, result)


def _is_closed(result: RuleResult) -> bool:
    """Misspellings in the table are what the rule is for, so they do not count against it."""
    typos = sum(len(flags.causes.at) for flags in result.flags if flags.causes)
    return not flags_more_than(1.5 * _CROWDED + min(typos / result.coverage.checked, _NOISY), result)


def relations(targets: Sequence[Column], inputs: Sequence[Column], trial: Trial) -> list[Proposal]:
    """For each target, a formula that holds in the later rows and is much narrower than the column."""
    by_name = {each.name: each for each in targets[:_MAX_RELATIONS]}
    names = [each.name for each in inputs[:_MAX_CANDIDATES]]

    def search(wanted: Sequence[str], without: Mapping[str, set[str]]) -> dict[str, RuleResult]:
        candidates = {
            name: [each for each in names if each != name and each not in without.get(name, ())]
            for name in wanted
        }
        proposals = [
            Proposal(name, {"method": "relation"}, candidates=each)
            for name, each in candidates.items()
            if each
        ]
        return trial.on_later_rows(proposals, _ROWS_FOR_RELATIONS)[0]

    results = search(list(by_name), {})
    # A relation is found once for each of its columns. It is kept once, as a sum or a product if it can be.
    # Its other columns look for a relation of their own, which tells which cell of a flagged row is wrong.
    kept: dict[str, Formula] = {}
    without: dict[str, set[str]] = {}
    for _ in range(2):
        repeats = []
        for name in sorted(
            results.keys() - kept.keys(), key=lambda name: (_preference(name, results[name]), name)
        ):
            formula = _formula(results[name])
            same = [
                other for other, each in kept.items() if other in formula.cells and _is_same(formula, each)
            ]
            if same:
                without.setdefault(name, set()).update(same)
                repeats.append(name)
            elif _relation(by_name[name], results[name], name in without):
                kept[name] = formula
        results = {name: results[name] for name in kept} | search(repeats, without)
    proposals = (
        _relation(by_name[name], results[name], name in without) for name in by_name if name in results
    )
    return [each for each in proposals if each]


def _is_same(formula: Formula, other: Formula) -> bool:
    """Whether it is the other one, solved for another of its columns."""
    cells, others = set(formula.cells), set(other.cells)
    return formula.target.column in others and 2 * len(cells & others) >= len(cells | others)


def _preference(name: str, result: RuleResult) -> tuple[int, float]:
    """Lowest for a tight formula with no minus sign, such as a sum, and then for the one worth most."""
    formula, (worth, _) = _formula(result), _best_threshold(name, result)
    minus_signs = sum(term.coefficient < 0 for term in formula.terms)
    return minus_signs if _is_sum(formula) else _MAX_CANDIDATES, -worth


def _is_sum(formula: Formula) -> bool:
    """Or another identity. Rows that break one are the table's own errors."""
    is_nearly = len(formula.terms) > 2 and all(
        abs(abs(term.coefficient) - 1) < 0.05 for term in formula.terms
    )
    return formula.is_exact or is_nearly


def _is_certain(formula: Formula) -> bool:
    """A sum, or an ordering of times."""
    return _is_sum(formula) or bool(formula.target.minus and (formula.at_least or formula.at_most))


def _best_threshold(name: str, result: RuleResult) -> tuple[float, float]:
    """A relation's worth, and the threshold that gives it: the share of swapped or doubled values it catches,
    less a price for the later rows that it flags. Those far outside cost less, as they are mostly errors."""
    scores = result.scores()
    judged = result.details[name](np.flatnonzero(scores >= 0))
    if judged.is_empty():
        return -np.inf, 1
    lower, upper, values = (judged[each].to_numpy() for each in ("lower", "upper", "value"))
    with np.errstate(all="ignore"):
        wrong = np.array([np.random.default_rng(0).permutation(values), 2 * values])
        distances = np.abs(2 * wrong - lower - upper) / (upper - lower)
    options = []
    for threshold in (1,) if _formula(result).is_exact else _THRESHOLDS:
        near, far = (np.count_nonzero(scores > each * threshold) for each in (1, 3))
        cost = max(near - (1 - _FAR_WEIGHT) * far - 1, 0) / len(judged)
        options.append((float(np.mean(distances > threshold)) - _PRICE * cost, -threshold))
    worth, threshold = max(options)
    return worth, -threshold


def with_final_formulas(proposals: Sequence[Proposal], results: Mapping[str, RuleResult]) -> list[Proposal]:
    """Notes the formula that all rows give each relation. Drops one that is then noisy or has no inputs."""
    final = []
    for each in proposals:
        if "given" not in each.settings:
            final.append(each)
            continue
        formula = _formula(results[each.name])
        if formula.inputs and (_is_certain(formula) or not flags_more_than(_NOISY / 2, results[each.name])):
            orderings = [f"at least {name}" for name in formula.at_least] + [
                f"at most {name}" for name in formula.at_most
            ]
            described = replace(each, why=", ".join([formula.text(), *orderings]))
            final.append(warning_if_noisy(described, results[each.name]))
    return final


def _formula(result: RuleResult) -> Formula:
    assert result.fit
    return Formula.from_json(result.fit.state["groups"][ALL_ROWS])


def _relation(column: Column, result: RuleResult, tells_blame: bool) -> Proposal | None:
    """One that `tells_blame` is kept even if its bounds are wide."""
    formula, scores, coverage = _formula(result), result.scores(), result.coverage
    if not formula.inputs or not coverage.checked or coverage.unfitted > 0.2 * coverage.checked:
        return None
    if formula.target.minus and not formula.terms and not _is_certain(formula):
        return None  # a date that only repeats its row's timestamp
    worth, threshold = _best_threshold(column.name, result)
    if _is_certain(formula):
        # Two columns that are only usually equal show no rule, as a sum of several does.
        most_broken = _NOISY if len(formula.inputs) == 1 and not formula.target.minus else _MAX_BROKEN
        if np.count_nonzero(scores > threshold) > most_broken * coverage.checked:
            return None
    elif worth < (-0.05 if tells_blame else _WORTHWHILE):
        return None
    elif tells_blame and worth < 2 * _WORTHWHILE:
        threshold = max(threshold, _WIDE)  # kept for its evidence, which needs no findings
    settings: dict[str, Any] = {"method": "relation", "column": column.name, "given": formula.inputs}
    settings |= {"threshold": threshold} if threshold != 1 else {}
    return Proposal(f"{column.name}_relation", settings)
