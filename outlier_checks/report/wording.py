"""Rules, bounds and the verdict in words."""

from typing import Any, NamedTuple

import numpy as np

from outlier_checks.common.value_types import Percent, as_written
from outlier_checks.config.config import Config
from outlier_checks.config.rule import Rule
from outlier_checks.engine.evaluate.coverage import SKIP_REASONS
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.methods import Fence, Model
from outlier_checks.methods.fences.textbook import Range
from outlier_checks.report.text import counted, listed, share, short, show
from outlier_checks.report.view import View

_FENCES = {
    "auto": "far {outside} its usual range",
    "iqr": "more than {threshold} × IQR {outside} the quartiles",
    "zscore": "more than {threshold} standard deviations {away} the mean",
    "mad": "more than {threshold} scaled MADs {away} the median",
    "percentile": "{outside} the range from the {lower} to the {upper} quantile",
    "adjusted_boxplot": "{outside} box plot fences ({threshold} × IQR) that are adjusted for skew",
    "esd": "extreme by the generalized ESD test at alpha {alpha}",
    "range": "{outside} the fixed range",
}
_SIDES = {"both": ("outside", "from"), "lower": ("below", "below"), "upper": ("above", "above")}
_ACTIONS = {
    "warn": "Such rows stay in the clean data, with a warning.",
    "quarantine": "Such rows are quarantined.",
    "drop": "Such rows are dropped.",
    "fail": "One such row fails the run.",
    "clip": "Such values are clipped to the bound.",
    "blank": "Such values are blanked.",
    "interpolate": "Such values are interpolated from their neighbours.",
}
_CAUSES = {"scale": "slipped decimal or unit", "sign": "flipped sign", "stuck": "stuck value"}
_MOST_COLUMNS, _MOST_GROUPS = 12, 25


class Table(NamedTuple):
    title: str
    headings: tuple[str, ...]
    rows: list[tuple[str, str, str]]


def verdict(config: Config, summary: dict[str, Any]) -> list[str]:
    """Why the run passed or failed."""
    rows = summary["rows"]
    removed = rows["quarantined"] + rows["dropped"]
    if not summary["passed"]:
        return [f"{failure[0].upper()}{short(failure[1:], 300)}." for failure in summary["failures"]]
    if not rows["input"]:
        return ["The batch has no rows, so nothing was checked."]
    if not any(each["checked"] for each in summary["coverage"]):
        return ["No rule could check any row."]
    if not removed:
        return ["No row was removed." if summary["findings"] else "No row was flagged."]
    limit = Percent(0.1) if config.max_removed is None else config.max_removed
    return [
        f"{removed:,} of {counted(rows['input'], 'row')} ({share(removed, rows['input'])}) "
        f"{'was' if removed == 1 else 'were'} removed, "
        f"within the limit of {limit if isinstance(limit, Percent) else counted(limit, 'row')!s}."
    ]


def kept_line(summary: dict[str, Any], flagged_rows: int) -> str:
    """Of flagged rows that no count of the summary shows."""
    kept = flagged_rows - summary["rows"]["quarantined"] - summary["rows"]["dropped"] - summary["repaired"]
    if kept <= 0:
        return ""
    how = "with a warning or a reviewer's approval" if summary["decisions"] else "with a warning"
    return f"{counted(kept, 'flagged row')} {'is' if kept == 1 else 'are'} among the clean, {how}."


def rule_sentence(rule: Rule, has_baseline: bool) -> str:
    settings = {key: _setting(value) for key, value in rule.method.model_dump(exclude_none=True).items()}
    method, columns = settings.pop("method"), listed(rule.columns)
    if isinstance(rule.method, Model):
        stated = rule.method.model_dump(exclude_defaults=True)
        named = ", ".join(f"{key} {value}" for key, value in settings.items() if key in stated)
        together = "are unusual together" if len(rule.columns) > 1 else "is unusual"
        test = f"{columns} {together} under {method}{f' ({named})' * bool(named)}"
    else:
        outside, away = _SIDES[rule.side]
        test = _FENCES.get(method, f"{{outside}} the bounds of {method}").format(
            outside=outside, away=away, **settings
        )
        voters = f"at least {rule.votes} of {columns} are" if rule.votes > 1 else f"any of {columns} is"
        test = f"{voters} {test}" if len(rule.columns) > 1 else f"{columns} is {test}"
    test += " on a log scale" * bool(rule.transform and method != "range")
    same = f" with the same {listed(rule.by)}" if rule.by else ""
    if rule.window:
        size = rule.window.size
        span = f"the {size:,} rows" if isinstance(size, int) else f"the rows in the {as_written(size)}"
        test += f", judged by {span} around it in order of {short(rule.window.order)}{same}"
    elif rule.is_fitted:
        source = "the baseline" if has_baseline else "this batch"
        test += f", judged by {f'the rows{same} in ' * bool(same)}{source}"
    parts = [f"Flags a row when {test}."]
    if rule.where:
        parts.append(f"Only rows where {short(rule.where, 200)} are checked.")
    return " ".join([*parts, _ACTIONS[rule.action]])


def _setting(value: Any) -> str:
    return f"{value:g}" if type(value) is float else str(as_written(value))


def _between(lower: str | None, upper: str | None) -> str:
    if lower and upper:
        return f"{lower} to {upper}"
    return f"at least {lower}" if lower else f"at most {upper}" if upper else "none"


def _bounds(view: View, column: str, lower: float | None, upper: float | None) -> str:
    return _between(
        *(
            None if bound is None or np.isnan(bound) else show(bound, view.unit(column), side)
            for bound, side in ((lower, "lower"), (upper, "upper"))
        )
    )


def bounds_line(view: View) -> str:
    rule, method = view.rule, view.rule.method
    if isinstance(method, Range):
        limits = [None if rule.side == "upper" else method.min, None if rule.side == "lower" else method.max]
        return _between(*(None if each is None else _limit(each) for each in limits))
    if not view.has_rows:
        return "none"
    if isinstance(method, Model):
        cutoffs = np.unique(view["cutoff"][~np.isnan(view["cutoff"])])
        if len(cutoffs) != 1:
            return "each group has its own cut-off" if len(cutoffs) else "none"
        return f"{method.score_name} at most {show(cutoffs[0], Unit(), 'upper')}"
    if rule.window or rule.by:
        return f"each {'window' if rule.window else 'group'} has its own"
    if len(rule.columns) > 1:
        return "each column has its own"
    return _bounds(view, rule.columns[0], *view.bounds(rule.columns[0]) or (None, None))


def _limit(limit: Any) -> str:
    if isinstance(limit, int | float):
        return f"{limit:,}"
    return as_written(limit).removesuffix("T00:00:00").replace("T", " ")


def bounds_table(view: View) -> Table | None:
    """The bounds of each column, or of each group, where one line cannot give them."""
    rule = view.rule
    if not isinstance(rule.method, Fence) or not rule.is_fitted or not view.has_rows:
        return None
    if rule.by:
        column = view.columns[0]
        groups = view.groups(column)
        about = "about " * (view.own.flagged.offered > view.own.flagged.size)
        rows = [
            (
                short(view.group_name([each[key] for key in view.keys.columns])),
                _bounds(view, column, each["lower"], each["upper"]),
                f"{about}{each['flagged']:,.0f}",
            )
            for each in groups.head(_MOST_GROUPS).iter_rows(named=True)
        ]
        which = (
            f"{len(rows)} groups, the most flagged first"
            if groups.height > len(rows) or view.is_sampled
            else "each group"
        )
        return Table(f"Bounds of {short(column, 60)} for {which}", ("Group", "Bounds", "Flagged"), rows)
    if len(rule.columns) == 1:
        return None
    rows = [
        (
            short(name),
            _bounds(view, name, *view.bounds(name) or (None, None)),
            f"{view.flagged_by_column.get(name, 0):,}",
        )
        for name in view.columns[:_MOST_COLUMNS]
    ]
    which = "each column" if len(rows) == len(rule.columns) else f"the {len(rows)} most flagged columns"
    return Table(f"Bounds of {which}", ("Column", "Bounds", "Flagged"), rows)


def coverage_line(coverage: dict[str, Any]) -> str:
    text = f"{counted(coverage['checked'], 'row')} checked"
    if coverage["fell_back"]:
        text += f", {coverage['fell_back']:,} of them against a wider group than their own"
    if coverage["skipped"]:
        counts = {words: coverage[name] for name, words in SKIP_REASONS.items() if coverage[name]}
        reasons = "; ".join(words + f": {number:,}" * (len(counts) > 1) for words, number in counts.items())
        text += f"; {coverage['skipped']:,} skipped ({reasons})"
    return text


def cause_name(cause: str) -> str:
    return _CAUSES.get(cause, cause)


def causes_line(causes: list[tuple[str, int]]) -> str:
    return ", ".join(f"{cause_name(cause)} ({counted(findings, 'value')})" for cause, findings in causes)
