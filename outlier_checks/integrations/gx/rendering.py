"""Our expectations in Data Docs. Names and reasons are users' text, so all of it goes through `text`."""

import html
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from great_expectations.render import CollapseContent, RenderedStringTemplateContent, RenderedTableContent
from great_expectations.render.view import DefaultJinjaPageView

from outlier_checks.integrations.bounds import has_known_bounds
from outlier_checks.integrations.descriptions import describe_rule, known_bounds
from outlier_checks.integrations.rule_sets import engine_of, rule_of

_MAX_REASONS = 20


def text(words: object, classes: str = "") -> Any:
    return RenderedStringTemplateContent(
        content_block_type="string_template",
        string_template={
            "template": "$text",
            "params": {"text": str(words) if _gx_escapes_parameters() else html.escape(str(words))},
            "styling": {"classes": classes.split()},
        },
    )


@cache
def _gx_escapes_parameters() -> bool:
    """Older releases write the parameters of a template into the page as they are."""
    template = {"template": "$text", "params": {"text": "<probe>"}, "styling": {}}
    return "<probe>" not in str(DefaultJinjaPageView().render_string_template(template))


def rule_text(saved: str, mostly: float) -> str:
    rule = rule_of(saved)
    name = "" if rule.columns == (rule.name,) else f"{rule.name}: "
    share = f", for at least {mostly * 100:g}% of rows" if 0 < mostly < 1 else ""
    return f"{name}{describe_rule(saved)}{share}. Action: {rule.action}."


def rule_content(saved: str, mostly: float) -> list[Any]:
    """The sentence, and the bounds of the groups."""
    content, rule = [text(rule_text(saved, mostly))], rule_of(saved)
    for column in rule.columns if rule.by and has_known_bounds(engine_of(saved), rule) else ():
        bounds, groups = known_bounds(saved, column)
        rows = [(group, lower or "", upper or "", f"{rows:,}") for group, lower, upper, rows in bounds.rows()]
        shown = [_table(["Group", "Lower", "Upper", "Baseline rows"], rows)]
        if groups >= len(bounds):
            shown.append(text(f"and {groups - len(bounds) + 1:,} more groups"))
        if groups:
            content.append(
                CollapseContent(collapse_toggle_link=text(f"Bounds of {column} by group"), collapse=shown)
            )
    return content


def result_content(result: dict[str, Any]) -> list[Any] | None:
    """The note and the first reasons of a rule, or the incidents and failures of a batch."""
    details = result.get("details", {})
    content = [text(f"This rule {details['note']}.")] if details.get("note") else []
    if incidents := details.get("incidents", [])[:_MAX_REASONS]:
        rows = [(each["check"], each["action"], each.get("reason", "")) for each in incidents]
        content.append(_table(["Check", "Action", "Reason"], rows))
    if findings := details.get("findings", [])[:_MAX_REASONS]:
        reasons = [(_place(finding), finding["reason"]) for finding in findings]
        first = 0 if reasons[0][0] else 1  # a table with no key has no way to name a row
        content.append(_table(["Row", "Reason"][first:], [each[first:] for each in reasons]))
    return content or None


def _place(finding: dict[str, Any]) -> str:
    if "key" in finding:
        return ", ".join(f"{name}={value}" for name, value in finding["key"].items())
    return str(finding.get("row", ""))


def _table(header: list[str], rows: Iterable[Sequence[object]]) -> Any:
    return RenderedTableContent(
        content_block_type="table",
        header_row=header,
        table=[[text(cell) for cell in row] for row in rows],
        styling={"body": {"classes": ["table-bordered", "table-sm", "mt-3"]}},
    )
