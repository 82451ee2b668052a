"""The `report:` section, and which kinds of chart each rule can have."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema

from outlier_checks.common.errors import did_you_mean
from outlier_checks.common.value_types import Settings
from outlier_checks.config.rule import Rule

COLUMN_KINDS = ("box", "histogram", "density", "violin", "qq", "time", "groups")  # one chart for a column
METHOD_KINDS = ("bagplot", "lof", "kmeans")  # each draws the method of its name
KINDS = (*COLUMN_KINDS, "scatter", "scatter_matrix", *METHOD_KINDS, "scores", "window", "heatmap")
_OTHER_NAMES = {
    "boxplot": "box",
    "hist": "histogram",
    "kde": "density",
    "qqplot": "qq",
    "group": "groups",
    "matrix": "scatter_matrix",
    "clusters": "kmeans",
}


def chart_kind(name: Any) -> str:
    """The kind of chart that a name means. Raises ValueError."""
    if (kind := _OTHER_NAMES.get(str(name), name)) in KINDS:
        return kind
    hint = did_you_mean(str(name), [*KINDS, *_OTHER_NAMES])
    raise ValueError(f"{name!r:.80} is not a kind of chart.{hint} Use one of: {', '.join(KINDS)}.")


def has_scores(rule: Rule) -> bool:
    """Whether the rule gives each row one score, to compare with a cut-off."""
    return rule.method.evaluator == "model"


def compares_neighbours(rule: Rule) -> bool:
    """Whether the rule compares each row with the rows before and after it."""
    return bool(rule.window) or rule.method.needs_order


def why_impossible(kind: str, rule: Rule) -> str | None:
    """Why the rule cannot have this kind of chart."""
    method = rule.method.method
    if rule.method.judges_words and kind != "heatmap":
        return f"a {kind} chart needs numbers, but {method} judges words."
    if kind in METHOD_KINDS and kind != method:
        return f"a {kind} chart needs method: {kind}, but the rule uses {method}."
    if kind in ("scatter", "scatter_matrix") and len(rule.columns) < 2:
        return f"a {kind} chart needs two or more columns, but the rule has one."
    if kind == "groups" and not rule.by:
        return "a groups chart needs groups, but the rule has no by."
    if kind == "window" and not compares_neighbours(rule):
        return "a window chart needs a rule with a window, or method: series."
    if kind == "scores" and not has_scores(rule):
        return f"a scores chart needs a model such as lof, but the rule uses {method}."
    return None


def refusal(kind: str, rule: Rule) -> str | None:
    """Why the rule cannot have this kind of chart, with the kinds to use instead."""
    if not (why := why_impossible(kind, rule)):
        return None
    return f"{why} This rule can have: {', '.join(each for each in KINDS if not why_impossible(each, rule))}."


def _parse_kinds(value: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(chart_kind, value if isinstance(value, list | tuple) else [value])))


_KIND = {"enum": [*KINDS, *_OTHER_NAMES]}
Kinds = Annotated[
    tuple[str, ...],
    BeforeValidator(_parse_kinds),
    WithJsonSchema({"anyOf": [_KIND, {"type": "array", "items": _KIND}]}),
]


class ReportOptions(Settings):
    """What the report shows."""

    title: str | None = Field(None, description="The heading. By default the name of the input.")
    charts: dict[str, Kinds] = Field({}, description="More charts, by rule: a kind or a list of kinds.")

    def conflicts(self, rules: Mapping[str, Rule]) -> Iterator[tuple[str, str]]:
        """Charts that their rules cannot have, as (rule, message)."""
        for name, kinds in self.charts.items():
            for kind in kinds if name in rules else ():
                if message := refusal(kind, rules[name]):
                    yield name, message
