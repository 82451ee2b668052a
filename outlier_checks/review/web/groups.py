"""Puts flagged rows into groups that one decision can settle, such as "300 rows of shop 1, about ×100"."""

from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common.rounding import counted
from outlier_checks.config.config import Config
from outlier_checks.engine.batch_checks.affected_rows import SEGMENT_RULE
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.review.web.cells import ROW_ID, FlaggedCells
from outlier_checks.review.web.number_style import NumberStyle

_MIN_ROWS = 3  # for a segment or a product to get a group of its own
_CAUSE_WORDS = {"sign": "with the sign flipped", "stuck": "stuck at one value", "typo": "with a typo"}


def blamed_first(findings: pl.DataFrame) -> pl.DataFrame:
    """Sorts findings so that a row's first is the one to blame: the most severe that did more than warn.

    On one cell, a slipped decimal point comes first if undoing it satisfies every rule: its value is exact.
    """
    matters = (pl.col("action") != "warn") | pl.col("decision").is_not_null()
    cell = [*(name for name in ROW_ID if name in findings), "column", matters]
    suggested, severity = pl.col("suggested"), pl.col("severity")
    is_outside = (suggested < pl.col("lower").max().over(cell)) | (
        suggested > pl.col("upper").min().over(cell)
    )
    is_exact = pl.col("cause").eq_missing("scale") & ~is_outside.fill_null(False)
    order = [matters, severity.max().over(cell), is_exact, severity]
    return findings.sort(order, descending=True, nulls_last=True, maintain_order=True)


def blamed_findings(findings: pl.DataFrame) -> pl.DataFrame:
    """One finding for each flagged row, worst first, with its cause in words as `problem`."""
    findings = findings.with_columns(findings=pl.len().over(ROW_ID))
    blamed = blamed_first(findings).unique(ROW_ID, keep="first", maintain_order=True)
    value, cause = pl.col("value"), pl.col("cause")
    power = (value / pl.col("suggested")).abs().log10().round()
    factor = (10 ** power.abs()).round().cast(pl.Int64, strict=False)
    problem = pl.coalesce(
        pl.when(cause == "scale", power > 0).then(pl.format("about ×{}", factor)),
        pl.when(cause == "scale", power < 0).then(pl.format("about ÷{}", factor)),
        pl.when(cause == "placeholder").then(
            "with the placeholder " + value.cast(pl.String).str.strip_suffix(".0")
        ),
        pl.format("probably '{}'", "suggested_text"),
        cause.replace(_CAUSE_WORDS),
        pl.when(rule=SEGMENT_RULE).then(pl.lit("held with their segment")),
        pl.when(value.is_null()).then(pl.lit("with unexpected text")),
        pl.when(value > pl.col("upper")).then(pl.lit("too high")),
        pl.when(value < pl.col("lower")).then(pl.lit("too low")),
        pl.lit("unusual"),
    )
    return blamed.with_columns(problem=problem)


def with_groups(rows: pl.DataFrame, cells: FlaggedCells, config: Config) -> pl.DataFrame:
    """Adds `group_id`, and the column and value that the group shares, if any: `shared` and `shared_value`.

    Rows with the same problem go with their segment if it has many of them in one run, since then a source
    broke. They go with their product (the rule's last `by` column) if that has far more, over all runs.
    """
    # A known cause explains a cell whichever rule flagged it, so it needs no common rule.
    kind = [pl.when(pl.col("cause").is_null()).then("rule"), pl.col("column"), pl.col("problem")]
    products = {name: rule.by[-1] for name, rule in config.rules.items() if rule.by}
    product = pl.col("rule").replace_strict(products, default=None, return_dtype=pl.String)
    rows = rows.with_columns(
        kind=pl.struct(*kind).hash(),
        shared=pl.lit(None, pl.String),
        shared_value=pl.lit(None, pl.String),
        weight=0,
    )
    candidates = [(name, pl.lit(True), ["run_id"], 2) for name in config.segments]
    may_be_product = pl.col("cause").is_null() | (pl.col("cause") == "scale")  # a new price, or a new unit
    candidates += [
        (name, (product == name) & may_be_product, [], 1) for name in dict.fromkeys(products.values())
    ]
    cells.load(name for name, *_ in candidates)
    for name, applies, within, weight in candidates:
        rows = rows.with_columns(candidate=pl.when(applies).then(pl.lit(cells.values(name), pl.String)))
        rows = rows.with_columns(size=pl.col("candidate").count().over("kind", "candidate", *within))
        wins = pl.when(pl.col("size") >= _MIN_ROWS, weight * pl.col("size") > pl.col("weight"))
        rows = rows.with_columns(
            shared=wins.then(pl.lit(name)).otherwise("shared"),
            shared_value=wins.then("candidate").otherwise("shared_value"),
            weight=wins.then(weight * pl.col("size")).otherwise("weight"),
        )
    return rows.with_columns(group_id=pl.struct("kind", "shared", "shared_value").hash().cast(pl.String))


def summarised(rows: pl.DataFrame) -> pl.DataFrame:
    """One line for each group among these rows of the queue, largest first."""
    groups = rows.group_by("group_id", maintain_order=True).agg(
        pl.first("column", "problem", "shared", "shared_value", "run"),
        rows=pl.len(),
        runs=pl.col("run_id").n_unique(),
        rules=pl.col("rule").unique().sort(),
        lowest=pl.when(pl.col("original").is_null()).then("value").min(),
        highest=pl.when(pl.col("original").is_null()).then("value").max(),
        editable=pl.col("is_editable").sum(),
        suggested=pl.col("has_suggestion").sum(),
        decided=(~pl.col("status").is_in(["open", "allowed"])).sum(),
    )
    return groups.sort("rows", descending=True, maintain_order=True)


def group_card(group: dict[str, Any], style: NumberStyle, has_many_runs: bool) -> dict[str, Any]:
    """A line of `summarised`, in words."""
    rows, problem = style.restyle(counted(group["rows"], "row")), style.restyle(group["problem"])
    values = group["column"]
    if group["lowest"] is not None:
        ends = Unit().show(np.array([group["lowest"], group["highest"]])).unique(maintain_order=True)
        values += " " + style.restyle(" to ".join(ends))
    facts = [values, f"rule {', '.join(group['rules'])}"]
    if has_many_runs:
        facts.append(
            f"run {group['run']}" if group["runs"] == 1 else style.restyle(counted(group["runs"], "run"))
        )
    return {
        "id": group["group_id"],
        "title": f"{rows} of {group['shared']} {group['shared_value']}, {problem}"
        if group["shared"]
        else f"{rows}, {group['column']} {problem}",
        "facts": facts,
        "can_allow": group["rules"] != [SEGMENT_RULE],
        **{name: group[name] for name in ("editable", "suggested", "decided")},
    }
