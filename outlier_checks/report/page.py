"""Fills the templates. Each part of the page has a budget of bytes, so the whole stays under 5 MB."""

import base64
import hashlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import resources
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import yaml

from outlier_checks.report import wording
from outlier_checks.report.charts.spec import Painter
from outlier_checks.report.data import ReportData
from outlier_checks.report.gallery import draw_gallery
from outlier_checks.report.text import counted, share, short
from outlier_checks.report.view import View

if TYPE_CHECKING:
    from jinja2 import Template

_Item = TypeVar("_Item")

_RULE_BYTES, _ROW_BYTES = 600_000, 1_200_000
_MOST_RULES, _LONGEST_RULES_TEXT = 500, 60_000
_NOTEBOOK_RULES, _NOTEBOOK_ROWS, _NOTEBOOK_CHARTS = 20, 5, 4


class RuleEntry(NamedTuple):
    position: int
    view: View
    coverage: dict[str, Any]


def _file(name: str) -> str:
    return (resources.files(__package__) / "templates" / name).read_text(encoding="utf-8")


@cache
def _template(name: str) -> "Template":
    from jinja2 import Environment, FunctionLoader, StrictUndefined

    environment = Environment(
        loader=FunctionLoader(_file),
        autoescape=True,
        optimized=False,  # folding constants takes longer than it saves
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"short": short, "number": "{:,}".format, "times": _times, "basename": _basename}
    environment.globals |= {"share": share, "counted": counted, "wording": wording}
    return environment.get_template(name)


def _times(severity: float) -> str:
    if severity == float("inf"):
        return "invalid"
    return f"{severity:.{2 if severity < 10 else 0}f}×" if severity < 1e6 else f"{severity:.0e}×"


def _basename(path: str) -> str:
    return short(PurePath(path).name, 80)


def _within(budget: int, items: Iterable[_Item], render: Callable[[_Item], str]) -> list[tuple[_Item, str]]:
    kept = []
    for item in items:
        text = render(item)
        if (budget := budget - len(text.encode(errors="replace"))) < 0:
            break
        kept.append((item, text))
    return kept


def _entries(evidence: ReportData, summary: dict[str, Any]) -> list[RuleEntry]:
    """Rules that failed the run, then the most flagged, then those with a warning."""
    coverage = {each["rule"]: each for each in summary["coverage"]}
    entries = [RuleEntry(at, View(evidence, name), coverage[name]) for at, name in enumerate(evidence.rules)]
    return sorted(
        entries,
        key=lambda each: (
            not (each.view.rule.action == "fail" and each.coverage["flagged"]),
            -each.coverage["flagged"],
            not each.coverage["note"],
        ),
    )


def _title(evidence: ReportData, summary: dict[str, Any]) -> str:
    files = summary["input"]["files"]
    if evidence.config.report.title or not files:
        return short(evidence.config.report.title or "Outlier report", 200)
    return _basename(files[0]) + f" and {counted(len(files) - 1, 'more file')}" * (len(files) > 1)


def _table(evidence: ReportData, summary: dict[str, Any]) -> dict[str, Any]:
    """What the page needs for its flagged rows."""
    parts: Any = _template("parts.html").module
    kept, names = evidence.worst_rows.rows, [short(name, 60) for name in evidence.rules]
    has_lines, several_files = any(each.line for each in kept), len(summary["input"]["files"]) > 1
    layout = {"key": bool(evidence.config.key), "line": has_lines or several_files, "file": several_files}
    rows = _within(_ROW_BYTES, kept, lambda row: parts.flagged_row(row, names, layout))
    rows.sort(key=lambda each: each[0].order)
    return {
        "rows": [text for _, text in rows],
        "flagged_rows": evidence.worst_rows.flagged,
        "rules_in_rows": {reason.rule for row, _ in rows for reason in row.reasons},
        "layout": layout,
    }


def render_report(evidence: ReportData, summary: dict[str, Any], painter: Painter | None = None) -> str:
    """One self-contained page. `summary` is what summary.json holds."""
    entries = _entries(evidence, summary)
    has_baseline, causes = bool(summary["baseline"]), evidence.causes_by_rule()
    with ThreadPoolExecutor(1) as meanwhile:  # a painter in another process leaves Python idle
        table, page = meanwhile.submit(_table, evidence, summary), meanwhile.submit(_template, "report.html")
        gallery = draw_gallery([each.view for each in entries], "report", painter)
    parts: Any = _template("parts.html").module

    def rule_text(entry: RuleEntry) -> str:
        return parts.rule_text(entry.view, entry.coverage, has_baseline, causes.get(entry.view.rule.name, []))

    charted_first = sorted(entries, key=lambda each: each.view.rule.name not in gallery.charts)[:_MOST_RULES]
    texts = {entry.position: text for entry, text in _within(_RULE_BYTES, charted_first, rule_text)}
    shown = [entry for entry in entries if entry.position in texts]

    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    rules_text = yaml.dump(
        summary["rules"], Dumper=dumper, allow_unicode=True, sort_keys=False, default_flow_style=None
    )
    script = _file("report.js")
    return page.result().render(
        parts=parts,
        title=_title(evidence, summary),
        summary=summary,
        config=evidence.config,
        rules=shown,
        rule_texts=texts,
        gallery=gallery,
        **table.result(),
        rules_text=rules_text[:_LONGEST_RULES_TEXT],
        rules_text_is_cut=len(rules_text) > _LONGEST_RULES_TEXT,
        style=_file("report.css"),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def render_for_notebook(evidence: ReportData, summary: dict[str, Any]) -> str:
    """The top of the report as a fragment, with no script and no style that could reach the notebook."""
    entries = _entries(evidence, summary)
    gallery = draw_gallery(
        [each.view for each in entries], summary["run_id"], most=_NOTEBOOK_CHARTS, whole=False
    )
    return _template("notebook.html").render(
        summary=summary,
        config=evidence.config,
        rules=entries[:_NOTEBOOK_RULES],
        charts=[chart for charts in gallery.charts.values() for chart in charts],
        rows=sorted(evidence.worst_rows.rows, key=lambda row: row.order)[:_NOTEBOOK_ROWS],
        flagged_rows=evidence.worst_rows.flagged,
    )
