"""The rules that `init` proposes. Each is tried on later rows, and changed or dropped if it is noisy."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from outlier_checks.engine.evaluate.evaluator import RuleResult
from outlier_checks.engine.prepare.columns import is_text
from outlier_checks.engine.prepare.groups import ALL_ROWS
from outlier_checks.methods.relation.formula import Formula
from outlier_checks.tuning.column_roles import Column
from outlier_checks.tuning.structure import find_crowded, find_groups
from outlier_checks.tuning.trial import Proposal, Trial, flagged_rows, flags_more_than

_NOISY = 0.01  # of the later rows; above it a rule only warns
_CROWDED = 0.001  # above it, flags that crowd into one category call for `by`
_QUIET = 0.0015  # for each of the many rules that look inside the range
_THRESHOLDS = (1, 1.25, 1.5, 2, 3)
_NARROW = 0.7  # a relation's bounds, against the range of its column
_MOST_RELATIONS, _MOST_CANDIDATES = 25, 30
_ROWS_FOR_FENCES, _ROWS_FOR_RELATIONS = 200_000, 20_000


def single_columns(columns: Sequence[Column], labels: Sequence[Column], trial: Trial) -> list[Proposal]:
    """`auto` for each measurement, by the groups that explain it or that its flags crowd into."""
    plain = [Proposal(each.name, {}) for each in columns]
    results, later = trial.on_later_rows(plain, _ROWS_FOR_FENCES)
    grouped = {}
    for column in columns:
        others = [each for each in labels if each.name != column.name]
        by, share = find_groups(column, others) if column.role != "count" else ([], 0)
        if by:
            why = f"{' and '.join(by)} explain{'s' * (len(by) == 1)} {share:.0%} of its spread"
            grouped[column.name] = Proposal(column.name, {"by": by}, why)
        elif (result := results.get(column.name)) and flags_more_than(_CROWDED, result):
            if crowded := find_crowded(later[flagged_rows(result)], others):
                why = f"without by, most flagged rows were of one {crowded}"
                grouped[column.name] = Proposal(column.name, {"by": [crowded]}, why)
    with_groups = trial.on_later_rows(list(grouped.values()), _ROWS_FOR_FENCES)[0]
    proposals = []
    for proposal in plain:
        result, finer = results.get(proposal.name), with_groups.get(proposal.name)
        if finer and not flags_more_than(max(2 * _QUIET, result.coverage.share if result else 0), finer):
            proposal, result = grouped[proposal.name], finer
        proposals.append(warning_if_noisy(proposal, result))
    return proposals


def warning_if_noisy(proposal: Proposal, result: RuleResult | None) -> Proposal:
    if result is None or not flags_more_than(_NOISY, result):
        return proposal
    why = f"it would flag {result.coverage.share:.1%} of the later rows, so it only warns"
    return replace(
        proposal,
        settings=proposal.settings | {"action": "warn"},
        why="; ".join(filter(None, [proposal.why, why])),
    )


def categories(columns: Sequence[Column], trial: Trial) -> list[Proposal]:
    """For text columns whose words the earlier rows already have."""
    words = [
        each
        for each in columns
        if each.role in ("category", "code") and each.values is None and is_text(each.cells.dtype)
    ]
    proposals = [Proposal(each.name, {"method": "category"}) for each in words]
    results = trial.on_later_rows(proposals, _ROWS_FOR_FENCES)[0]
    return [
        each
        for each in proposals
        if (result := results.get(each.name)) and result.coverage.checked and _is_closed(result)
    ]


def _is_closed(result: RuleResult) -> bool:
    """Misspellings in the table are what the rule is for, so they do not count against it."""
    typos = sum(len(flags.causes.at) for flags in result.flags if flags.causes)
    return not flags_more_than(2 * _QUIET + min(typos / result.coverage.checked, _NOISY), result)


def relations(targets: Sequence[Column], inputs: Sequence[Column], trial: Trial) -> list[Proposal]:
    """For each target, a formula that holds in the later rows and is much narrower than the column."""
    by_name = {each.name: each for each in targets[:_MOST_RELATIONS]}
    names = [each.name for each in inputs[:_MOST_CANDIDATES]]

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
    # An identity is found once for each of its columns. It is kept as a sum or a product, and its other
    # columns look for a relation of their own, which later tells which cell of a broken sum is wrong.
    totals: dict[str, set[str]] = {}
    for name in sorted(
        results, key=lambda name: sum(term.coefficient < 0 for term in _formula(results[name]).terms)
    ):
        formula = _formula(results[name])
        if formula.is_identity and name not in totals:
            for part in formula.cells[1:]:
                totals.setdefault(part, set()).add(name)
    results |= search(
        [name for name in results if totals.get(name, set()) & set(_formula(results[name]).inputs)], totals
    )
    proposals = (_relation(by_name[name], result) for name, result in results.items())
    return [each for each in proposals if each]


def _formula(result: RuleResult) -> Formula:
    assert result.fit
    return Formula.from_json(result.fit.state["groups"][ALL_ROWS])


def _relation(column: Column, result: RuleResult) -> Proposal | None:
    formula, scores, coverage = _formula(result), result.scores(), result.coverage
    if not formula.inputs or not coverage.checked or coverage.unfitted > 0.2 * coverage.checked:
        return None
    # Rows that break an identity are errors of the table, and no wider bound would help.
    allowed = max(1, (2 * _NOISY if formula.is_exact else _QUIET) * coverage.checked)
    threshold = next((each for each in _THRESHOLDS if np.count_nonzero(scores > each) <= allowed), None)
    if threshold is None and not flags_more_than(_NOISY if formula.is_identity else 3 * _QUIET, result):
        threshold = 1
    judged = result.details[column.name](np.flatnonzero(scores >= 0))
    width = threshold and threshold * (judged["upper"] - judged["lower"]).median()  # type: ignore[operator]
    is_ordering = column.role == "timestamp" and (formula.at_least or formula.at_most)
    if not threshold or not (is_ordering or width < _NARROW * _range_of(judged["value"].to_numpy())):
        return None
    settings: dict[str, Any] = {"method": "relation", "column": column.name, "given": formula.inputs}
    settings |= {"threshold": threshold} if threshold > 1 else {}
    return Proposal(f"{column.name}_relation", settings, formula.text())


def _range_of(values: np.ndarray) -> float:
    return float(np.ptp(np.quantile(values, [0.001, 0.999])))
