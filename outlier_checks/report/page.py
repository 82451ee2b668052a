"""Fills the report's templates. Each part has a budget of bytes, so the page stays under 5 MB."""

import base64
import hashlib
import shlex
from collections.abc import Callable, Iterable
from functools import cache
from importlib import resources
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import polars as pl
import yaml

from outlier_checks.common.rounding import counted
from outlier_checks.io.cell_types import as_json
from outlier_checks.report import wording
from outlier_checks.report.charts.catalog import draw_charts
from outlier_checks.report.data import ReportData
from outlier_checks.report.flagged_rows import LONGEST_KEY
from outlier_checks.report.rule_view import RuleView
from outlier_checks.report.text import file_labels, sentence, share, short

if TYPE_CHECKING:
    from jinja2 import Template

_Item = TypeVar("_Item")
_Findings = list[dict[str, Any]]  # of one row

_PAGE_BYTES, _RULE_BYTES, _ROW_BYTES = 4_990_000, 600_000, 1_000_000
_MAX_RULES, _MAX_ROWS, _LONGEST_RULES_TEXT = 500, 1_000, 60_000
_NOTEBOOK_RULES, _NOTEBOOK_ROWS, _NOTEBOOK_CHARTS = 20, 5, 4
_OUTCOMES = ["quarantined", "dropped", "repaired", "kept", "not written"]


class Report(NamedTuple):
    html: str  # one self-contained page
    charts: dict[str, list[str]]  # the SVG of each rule's charts, for the review page


class _RuleEntry(NamedTuple):
    position: int
    view: RuleView
    coverage: dict[str, Any]


def template_file(name: str) -> str:
    return (resources.files(__package__) / "templates" / name).read_text(encoding="utf-8")


@cache
def template(name: str) -> "Template":
    from jinja2 import Environment, FunctionLoader, StrictUndefined

    environment = Environment(
        loader=FunctionLoader(template_file),
        autoescape=True,
        optimized=False,  # folding constants takes longer than it saves
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"short": short, "number": "{:,}".format}
    environment.globals |= {"share": share, "counted": counted, "sentence": sentence, "wording": wording}
    return environment.get_template(name)


def build_report(data: ReportData, summary: dict[str, Any], folder: str) -> Report:
    """`summary` is what summary.json holds. `folder` is the run folder, for the page's commands."""
    entries = _rule_entries(data, summary)
    views, causes = [each.view for each in entries], data.causes_by_rule()
    charts = draw_charts(views, "report")
    parts: Any = template("parts.html").module

    def rule_text(entry: _RuleEntry) -> str:
        own_causes = causes.get(entry.view.rule.name, [])
        return parts.rule_text(entry.view, entry.coverage, bool(summary["baseline"]), own_causes)

    charted_first = sorted(entries, key=lambda each: each.view.rule.name not in charts.by_rule)[:_MAX_RULES]
    texts = {entry.position: text for entry, text in _within(_RULE_BYTES, charted_first, rule_text)}

    findings, has_key = _findings(data, summary), bool(data.config.key)
    place = _place_heading(findings, summary)
    rows = _within(_ROW_BYTES, _rows(findings, _MAX_ROWS), lambda row: parts.flagged_row(row, has_key, place))
    rows.sort(key=lambda each: _worst_first(each[0]))
    unlisted = findings[sum(len(row) for row, _ in rows) :]
    explain = f"outlier-checks explain {shlex.quote(folder)} {'--key KEY' if has_key else '--row N'}"

    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    rules_text = yaml.dump(
        summary["rules"], Dumper=dumper, allow_unicode=True, sort_keys=False, default_flow_style=None
    )
    script = template_file("report.js")
    context = _common_context(data, summary) | {
        "parts": parts,
        "title": _title(data, summary),
        "where": wording.where_line(views),
        "steps": wording.next_steps(data.config, summary, folder),
        "rules": [entry for entry in entries if entry.position in texts],
        "rule_texts": texts,
        "charts": charts,
        "rows": [text for _, text in rows],
        "place": place,
        "filters": sorted({(each["rule"], each["position"]) for row, _ in rows for each in row}),
        "explain": explain,
        "rules_text": rules_text[:_LONGEST_RULES_TEXT],
        "rules_text_is_cut": len(rules_text) > _LONGEST_RULES_TEXT,
        "style": template_file("report.css"),
        "script": script,
        "script_digest": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }

    def page(more_rows: list[str]) -> str:
        searchable = len(rows) + len(more_rows)
        settings = {
            "hasKey": has_key,
            "hasPlace": bool(place),
            "longestKey": LONGEST_KEY,
            "outcomes": _OUTCOMES,
            "explain": explain,
            "isComplete": searchable == data.flagged_rows.total,
        }
        return template("report.html").render(
            context, more_rows=",".join(more_rows), searchable=searchable, search_settings=settings
        )

    html = page([])
    if unlisted.height:
        html = page(_search_rows(unlisted, _PAGE_BYTES - len(html.encode(errors="replace"))))
    return Report(html, {name: [each.svg for each in own] for name, own in charts.by_rule.items()})


def render_for_notebook(data: ReportData, summary: dict[str, Any]) -> str:
    """The top of the report as a fragment, with no script and no style that could reach the notebook."""
    entries = _rule_entries(data, summary)
    charts = draw_charts([each.view for each in entries], summary["run_id"], only_first=_NOTEBOOK_CHARTS)
    return template("notebook.html").render(
        _common_context(data, summary),
        rules=entries[:_NOTEBOOK_RULES],
        charts=[chart for own in charts.by_rule.values() for chart in own],
        rows=sorted(_rows(_findings(data, summary), _MAX_ROWS), key=_worst_first)[:_NOTEBOOK_ROWS],
    )


def _common_context(data: ReportData, summary: dict[str, Any]) -> dict[str, Any]:
    counts, passed = summary["rows"], summary["passed"]
    removed = {name: counts[name] for name in ("quarantined", "dropped")}
    needs_attention = summary["notes"] or summary["incidents"] or not counts["input"]
    return {
        "summary": summary,
        "config": data.config,
        "flagged_rows": data.flagged_rows.total,
        "state": "failed" if not passed else "noted" if needs_attention else "passed",
        "outcomes": {"clean": counts["clean"], **removed, "repaired": summary["repaired"]}
        if passed
        else {"not written": counts["clean"], **removed},
    }


def _title(data: ReportData, summary: dict[str, Any]) -> str:
    files, title = summary["input"]["files"], data.config.report.title
    if title or not files:
        return short(title or "Outlier report", 200)
    [first] = file_labels(files[:1], files)
    return f"{first} and {counted(len(files) - 1, 'more file')}" if len(files) > 1 else first


def _rule_entries(data: ReportData, summary: dict[str, Any]) -> list[_RuleEntry]:
    """Rules that failed the run, then the most flagged, then those with a warning."""
    coverage = {each["rule"]: each for each in summary["coverage"]}
    entries = [_RuleEntry(at, RuleView(data, name), coverage[name]) for at, name in enumerate(data.rules)]
    return sorted(
        entries,
        key=lambda each: (
            not (each.view.rule.action == "fail" and each.coverage["flagged"]),
            -each.coverage["flagged"],
            not each.coverage["note"],
        ),
    )


def _within(budget: int, items: Iterable[_Item], render: Callable[[_Item], str]) -> list[tuple[_Item, str]]:
    """The first items whose texts fit in so many bytes, with those texts."""
    kept = []
    for item in items:
        text = render(item)
        budget -= len(text.encode(errors="replace"))
        if budget < 0:
            break
        kept.append((item, text))
    return kept


def _findings(data: ReportData, summary: dict[str, Any]) -> pl.DataFrame:
    """`FlaggedRows.findings`, with the texts of the table's cells."""
    findings, inputs = data.flagged_rows.findings, summary["input"]["files"]
    if findings.is_empty():
        return findings
    if not summary["passed"]:  # it wrote no clean file, so no row was kept or repaired
        outcome = pl.col("outcome").replace(["kept", "repaired"], "not written")
        findings = findings.with_columns(outcome, new_value=None)
    files = findings["file"].drop_nulls().unique().to_list() if len(inputs) > 1 else []
    labels = dict(zip(files, file_labels(files, inputs), strict=True))
    file = pl.col("file").replace_strict(labels, default=None, return_dtype=pl.String)
    rank = pl.col("row_rank")
    severity = pl.when(rank < 0).then(-1 / rank).otherwise(rank)
    return findings.with_columns(
        pl.col("key").fill_null(""),
        place=pl.concat_str(file, "line", separator=":", ignore_nulls=True),
        position=pl.col("rule").replace_strict(list(data.rules), range(len(data.rules)), default=-1),
        severity=pl.when(severity.is_infinite())
        .then(pl.lit("invalid"))
        .otherwise(severity.round_sig_figs(3).cast(pl.String).str.strip_suffix(".0") + "×"),
    )


def _place_heading(findings: pl.DataFrame, summary: dict[str, Any]) -> str:
    """The heading of the column that says where a row is in the input; empty if nothing does."""
    if findings.is_empty() or (findings["place"] == "").all():
        return ""
    if len(summary["input"]["files"]) == 1:
        return "Line"
    return "File line" if findings["line"].count() else "File"


def _rows(findings: pl.DataFrame, most: int) -> list[_Findings]:
    """The first rows that have reasons."""
    if findings.is_empty():
        return []
    first = findings.filter(pl.col("row").rle_id() < most, pl.col("reason").is_not_null())
    return [list(own) for _, own in groupby(first.iter_rows(named=True), lambda each: each["row"])]


def _worst_first(findings: _Findings) -> tuple[float, int]:
    return -findings[0]["row_rank"], findings[0]["row"]


def _search_rows(findings: pl.DataFrame, budget: int) -> list[str]:
    """JSON arrays for report.js, within the budget. Keys have room first, and reasons take what is left."""

    def in_script(text: pl.Expr) -> pl.Expr:
        quoted = as_json(text.cast(pl.String))
        return quoted.str.replace_all("<", r"\u003c", literal=True)  # so that no text can end the script

    repair = pl.format(" (now {})", "new_value").fill_null("")
    decision = pl.format(" ({} in review)", "decision").fill_null("")
    rows = findings.with_columns(
        pl.col("position").cast(pl.String), reason=pl.format("{}: {}{}{}", "rule", "reason", decision, repair)
    )
    rows = rows.group_by("row", maintain_order=True).agg(
        pl.col("key", "outcome", "severity", "row_rank", "place").first(), "position", "reason"
    )
    outcome = pl.col("outcome").replace_strict(_OUTCOMES, range(len(_OUTCOMES)))
    head = rows.select(pl.format("[{},{},{}", "row", in_script(pl.col("key")), outcome)).to_series()
    fields = [
        pl.col("severity"),
        pl.col("row_rank").round_sig_figs(6),
        pl.col("place"),
        pl.col("position").list.join(" "),
        pl.col("reason").list.join("\n"),
    ]
    rows = rows.filter(pl.col("reason").list.first().is_not_null().cum_min())
    details = rows.select(pl.format(",{}" * len(fields), *map(in_script, fields))).to_series()
    room = budget - (head.str.len_bytes() + 2).cast(pl.Int64).cum_sum()  # 2 for the bracket and comma
    detailed = int((details.str.len_bytes().cast(pl.Int64).cum_sum() <= room[-1]).sum())
    head = head.filter(room >= 0)
    return (pl.concat([head[:detailed] + details[:detailed], head[detailed:]]) + "]").to_list()
