"""The report's sentences: what happened, what to do next, and each rule with its bounds."""

import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from outlier_checks.common.rounding import counted
from outlier_checks.common.value_types import as_written
from outlier_checks.config.config import Config
from outlier_checks.config.report import has_scores
from outlier_checks.config.rule import Rule
from outlier_checks.engine.evaluate.coverage import SKIP_REASONS
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.report.rule_view import RuleView
from outlier_checks.report.text import listed, sentence, sentences, share, short, show

_SIDES = {"both": "above or below", "lower": "below", "upper": "above"}
_ACTIONS = {
    "warn": "Such rows stay in the clean data, with a warning.",
    "quarantine": "Such rows are quarantined.",
    "drop": "Such rows are dropped.",
    "fail": "One such row fails the run.",
    "clip": "Such values are replaced by the nearest bound.",
    "blank": "Such values are blanked.",
    "interpolate": "Such values are replaced by one between their neighbours.",
}
_CAUSES = {"scale": "slipped decimal or unit", "sign": "flipped sign", "stuck": "stuck value"}
INCIDENT_ACTIONS = {
    "fail": "failed the run",
    "quarantine": "rows held",
    "warn": "warning",
    "accepted": "accepted as real",
}
_MAX_COLUMNS, _MAX_GROUPS = 12, 25


class BoundsTable(NamedTuple):
    title: str
    headings: tuple[str, ...]
    rows: list[tuple[str, str, str]]


class Step(NamedTuple):
    text: str
    command: str = ""


def incidents(summary: dict[str, Any]) -> list[dict[str, Any]]:
    """The most serious first."""
    return sorted(summary["incidents"], key=lambda each: list(INCIDENT_ACTIONS).index(each["action"]))


def _other_failures(summary: dict[str, Any]) -> list[str]:
    reasons = tuple(each["reason"] for each in summary["incidents"] if each["action"] == "fail")
    return [each for each in summary["failures"] if not each.endswith(reasons)]


def verdict(config: Config, summary: dict[str, Any]) -> list[str]:
    """Why the run passed or failed, apart from its incidents."""
    rows = summary["rows"]
    removed = rows["quarantined"] + rows["dropped"]
    if not summary["passed"]:
        return [sentence(each[0].upper() + each[1:]) for each in _other_failures(summary)]
    if not rows["input"]:
        return ["The batch has no rows, so nothing was checked."]
    if not any(each["checked"] for each in summary["coverage"]):
        return ["No rule could check any row."]
    if not removed:
        return ["No row was removed." if summary["findings"] else "No row was flagged."]
    text = f"{removed:,} of {counted(rows['input'], 'row')} ({share(removed, rows['input'])}) "
    text += f"{'was' if removed == 1 else 'were'} removed"
    most = config.most_removed(rows["input"])  # held segments and accepted batches may go past it
    return [f"{text}, within the limit of {most:,}." if removed <= most else f"{text}."]


def kept_line(summary: dict[str, Any], flagged_rows: int) -> str:
    """About the flagged rows that are neither removed nor repaired."""
    kept = flagged_rows - summary["rows"]["quarantined"] - summary["rows"]["dropped"] - summary["repaired"]
    if kept <= 0:
        return ""
    how = "with a warning or a reviewer's approval" if summary["decisions"] else "with a warning"
    return f"{counted(kept, 'flagged row')} {'is' if kept == 1 else 'are'} among the clean, {how}."


def where_line(views: Sequence[RuleView]) -> str:
    """The rules that flagged most, those that only warn last, with any group that has most of the rows."""
    parts = []
    flagging = sorted(views, key=lambda view: (view.rule.action == "warn", -view.sample.flagged.total))
    flagging = [view for view in flagging if view.sample.flagged.total]
    for view in flagging[:3]:
        total = view.sample.flagged.total
        text = f"{short(view.rule.name, 60)} flagged {counted(total, 'row')}"
        if view.rule.by and (groups := view.groups(view.columns[0])).height > 2:
            top = groups.row(0, named=True)
            if top["flagged"] > max(total / 2, 2):
                text += f", {share(top['flagged'], total)} of them in {short(view.group_name(top))}"
        parts.append(text)
    if len(flagging) > 3:
        parts.append(f"see below for {counted(len(flagging) - 3, 'more rule')}")
    return f"Rule {'; '.join(parts)}." if parts else ""


def next_steps(config: Config, summary: dict[str, Any], folder: str) -> list[Step]:
    target = shlex.quote(folder) + ("" if config.ledger else " --ledger decisions.db")
    review, accept = (f"outlier-checks {name} {target}" for name in ("review", "accept"))
    waiting, steps = summary["rows"]["quarantined"], []
    fired = {each["check"] for each in summary["incidents"] if each["action"] != "accepted"}
    if not summary["passed"]:
        steps.append(
            Step("Nothing can be loaded. If the data is wrong, fix it at its source and check again.")
        )
    if "stale" in fired:
        steps.append(Step("Make sure that this is the batch that was due, or its rows may be loaded twice."))
    elif fired and summary["rows"]["input"]:
        then = "Later batches like it then pass:" if summary["passed"] else "Then check again:"
        steps.append(Step(f"If the incidents are real events and not faults, accept them. {then}", accept))
    if waiting and summary["passed"]:
        steps.append(
            Step(f"{counted(waiting, 'row')} {'waits' if waiting == 1 else 'wait'} for review:", review)
        )
    elif waiting and _other_failures(summary):
        steps.append(Step("If flagged rows are right, approve or correct them, and check again:", review))
    if not config.ledger and any(step.command for step in steps):
        steps.append(Step("For later runs to follow your decisions, add ledger: decisions.db to the rules."))
    if not steps and (summary["notes"] or not summary["rows"]["input"]):
        return [Step("No row waits for review. Read the lines above, and act if they surprise you.")]
    return steps or [Step("Nothing. The clean data is ready to load.")]


def rule_sentence(rule: Rule, has_baseline: bool) -> str:
    """What the rule flags, with no statistical terms. `method_line` has those."""
    method, side, columns = rule.method, _SIDES[rule.side], listed(rule.columns)
    same = f" with the same {listed(rule.by)}" if rule.by else ""
    peers = f"the rows{same} in {'the baseline' if has_baseline else 'this batch'}"
    if rule.window:
        size = rule.window.size
        peers = f"the {size:,} rows" if isinstance(size, int) else f"the rows in the {as_written(size)}"
        peers += f"{same} around it, in order of {short(rule.window.order)}"
    if len(rule.columns) == 1:
        subject = f"{columns} is"
    elif has_scores(rule):
        subject = f"the combination of {columns} is"
    else:
        subject = f"at least {rule.votes} of {columns} are" if rule.votes > 1 else f"any of {columns} is"
    if has_scores(rule):
        test = f"Flags a row when {subject} unlike that of {peers}."
    elif not method.has_bounds:
        against = f" against {listed(rule.inputs)}" if rule.inputs else ""
        grouped = f" for each {listed(rule.by)}" if rule.by else ""
        test = f"Checks {columns}{against}{grouped}. {method.summary}"
    elif not method.is_fitted:
        test = f"Flags a row when {subject} outside the allowed range ({_fixed_range(rule)})."
    elif method.method == "percentile":
        shares = dict(method)
        ends = {
            "lower": f"lowest {share(shares['lower'], 1)}",
            "upper": f"highest {share(1 - shares['upper'], 1)}",
        }
        end = ends.get(rule.side) or " or ".join(ends.values())
        test = f"Flags a row when {subject} among the {end} of {peers}."
    else:
        test = f"Flags a row when {subject} far {side} what is usual for {peers}."
    scope = f"Only rows where {short(rule.where, 200)} are checked." if rule.where else ""
    return sentences(test, scope, _ACTIONS[rule.action])


def method_line(rule: Rule) -> str:
    settings = rule.method.model_dump(exclude_none=True)
    parts = [settings.pop("method"), *(f"{key} {_setting(value)}" for key, value in settings.items())]
    return short(", ".join([*parts, "on a log scale"] if rule.transform else parts), 300)


def _setting(value: Any) -> str:
    if isinstance(value, list | tuple):
        return listed(value) or "none"
    return f"{value:g}" if type(value) is float else str(as_written(value))


def _between(lower: str | None, upper: str | None) -> str:
    if lower and upper:
        return f"{lower} to {upper}"
    return f"at least {lower}" if lower else f"at most {upper}" if upper else "none"


def _bounds(view: RuleView, column: str, lower: float | None, upper: float | None) -> str:
    def text(bound: float | None, side: str) -> str | None:
        return None if bound is None or np.isnan(bound) else show(bound, view.unit(column), side)

    return _between(text(lower, "lower"), text(upper, "upper"))


def _fixed_range(rule: Rule) -> str:
    low, high = rule.fence.limits().values()
    limits = [None if rule.side == "upper" else low, None if rule.side == "lower" else high]
    return _between(*(None if each is None else _limit(each) for each in limits))


def bounds_line(view: RuleView) -> str:
    rule, method = view.rule, view.rule.method
    if method.has_bounds and not method.is_fitted:
        return _fixed_range(rule)
    if not view.has_rows:
        return "none"
    if has_scores(rule):
        cutoffs = np.unique(view["cutoff"][~np.isnan(view["cutoff"])])
        if len(cutoffs) != 1:
            return "each group has its own cut-off" if len(cutoffs) else "none"
        return f"{view.score_name} at most {show(cutoffs[0], Unit(), 'upper')}"
    if not method.has_bounds:
        return "each row has its own" if np.isfinite(view["upper"]).any() else "none"
    if rule.window or rule.by:
        return f"each {'window' if rule.window else 'group'} has its own"
    if len(rule.columns) > 1:
        return "each column has its own"
    return _bounds(view, rule.columns[0], *view.bounds(rule.columns[0]) or (None, None))


def _limit(limit: Any) -> str:
    if isinstance(limit, int | float):
        return f"{limit:,}"
    return as_written(limit).removesuffix("T00:00:00").replace("T", " ")


def bounds_table(view: RuleView) -> BoundsTable | None:
    """The bounds of each column, or of each group, where one line cannot give them."""
    rule = view.rule
    if not rule.method.has_bounds or not rule.is_fitted or not view.has_rows:
        return None
    if rule.by:
        column = view.columns[0]
        groups = view.groups(column)
        about = "about " if view.sample.flagged.total > view.sample.flagged.size else ""
        rows = [
            (
                short(view.group_name(each)),
                _bounds(view, column, each["lower"], each["upper"]),
                f"{about}{each['flagged']:,.0f}",
            )
            for each in groups.head(_MAX_GROUPS).iter_rows(named=True)
        ]
        is_partial = groups.height > len(rows) or view.is_sampled
        which = f"{len(rows)} groups, the most flagged first" if is_partial else "each group"
        return BoundsTable(f"Bounds of {short(column, 60)} for {which}", ("Group", "Bounds", "Flagged"), rows)
    if len(rule.columns) == 1:
        return None
    rows = [
        (
            short(name),
            _bounds(view, name, *view.bounds(name) or (None, None)),
            f"{view.flagged_by_column.get(name, 0):,}",
        )
        for name in view.columns[:_MAX_COLUMNS]
    ]
    which = "each column" if len(rows) == len(rule.columns) else f"the {len(rows)} most flagged columns"
    return BoundsTable(f"Bounds of {which}", ("Column", "Bounds", "Flagged"), rows)


def coverage_line(coverage: dict[str, Any]) -> str:
    text = f"{counted(coverage['checked'], 'row')} checked"
    if coverage["fell_back"]:
        text += f", {coverage['fell_back']:,} of them against a wider group than their own"
    if coverage["skipped"]:
        counts = {words: coverage[name] for name, words in SKIP_REASONS.items() if coverage[name]}
        reasons = [f"{words}: {number:,}" if len(counts) > 1 else words for words, number in counts.items()]
        text += f"; {coverage['skipped']:,} skipped ({'; '.join(reasons)})"
    return text


def cause_name(cause: str) -> str:
    return _CAUSES.get(cause, cause)


def causes_line(causes: list[tuple[str, int]]) -> str:
    return ", ".join(f"{cause_name(cause)} ({counted(findings, 'value')})" for cause, findings in causes)
