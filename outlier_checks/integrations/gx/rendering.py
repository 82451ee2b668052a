"""Our rows in Data Docs. GX escapes a template's parameters and nothing else, so all text goes in as one."""

from collections.abc import Iterable, Sequence
from typing import Any

from great_expectations.render import CollapseContent, RenderedStringTemplateContent, RenderedTableContent

from outlier_checks.integrations.bounds import has_known_bounds, rule_of
from outlier_checks.integrations.serialization import engine_of
from outlier_checks.integrations.wording import known_bounds, sentence

_MOST_REASONS = 20


def text(words: object, classes: str = "") -> Any:
    return RenderedStringTemplateContent(
        content_block_type="string_template",
        string_template={
            "template": "$text",
            "params": {"text": str(words)},
            "styling": {"classes": classes.split()},
        },
    )


def rule_text(packed: str, mostly: float) -> str:
    rule = rule_of(packed)
    name = "" if rule.columns == (rule.name,) else f"{rule.name}: "
    share = f", for at least {mostly * 100:g}% of rows" if 0 < mostly < 1 else ""
    return f"{name}{sentence(packed)}{share}. Action: {rule.action}."


def rule_content(packed: str, mostly: float) -> list[Any]:
    """The sentence, and the bounds of the groups."""
    content, rule = [text(rule_text(packed, mostly))], rule_of(packed)
    for column in rule.columns if rule.by and has_known_bounds(engine_of(packed), rule) else ():
        bounds, groups = known_bounds(packed, column)
        rows = [(group, lower or "", upper or "", f"{rows:,}") for group, lower, upper, rows in bounds.rows()]
        shown = [_table(["Group", "Lower", "Upper", "Baseline rows"], rows)]
        if groups >= len(bounds):
            shown.append(text(f"and {groups - len(bounds) + 1:,} more groups"))
        if groups:
            content.append(
                CollapseContent(collapse_toggle_link=text(f"Bounds of {column} by group"), collapse=shown)
            )
    return content


def findings_content(result: dict[str, Any]) -> list[Any] | None:
    details = result.get("details", {})
    content = [text(f"This rule {details['note']}.")] if details.get("note") else []
    if findings := details.get("findings", [])[:_MOST_REASONS]:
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
