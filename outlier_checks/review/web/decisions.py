"""Decisions as the page sends them: first a preview of what they change, then the record in the ledger."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from outlier_checks.common.errors import ConfigError, DataError
from outlier_checks.common.rounding import counted
from outlier_checks.engine.batch_checks.affected_rows import SEGMENT_RULE
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.review.session import Decided, Decision
from outlier_checks.review.web.cells import ROW_ID
from outlier_checks.review.web.detail import suggested_values
from outlier_checks.review.web.groups import blamed_first
from outlier_checks.review.web.overview import advice
from outlier_checks.review.web.queue import Queue, refs_of
from outlier_checks.store.run_folder import RunReplaced

_MAX_EXAMPLES = 100
_EFFECTS = {
    "approve": "These rows are real events. They will pass as they came.",
    "reject": "These rows are errors. They will be dropped, and not asked about again.",
    "suggested": "Each row will pass with its own suggested value.",
    "blank": "Each row will pass with the flagged cell left blank.",
    "allow": "These rows will be approved.",
    "undo": "The last decision on each row is taken back. If there was an earlier one, it holds again.",
}
_AFTERWARDS = {
    "approve": "approved",
    "allow": "approved",
    "reject": "rejected",
    "blank": "blank",
    "undo": "undone",
}
# The rows that an action can apply to, and what is said of the others.
_NEEDS = {
    "suggested": (pl.col("has_suggestion"), "no suggested value"),
    "blank": (pl.col("is_editable"), "a derived value, which has no cell"),
    "undo": (~pl.col("status").is_in(["open", "allowed"]), "no decision"),
}
_Number = Annotated[int, Field(ge=0, lt=2**63)]


class StaleDecision(DataError):
    """Someone decided on a row after the page last showed it."""


class AllowanceForm(BaseModel):
    where: str
    min: str = ""
    max: str = ""
    until: str = ""


class Request(BaseModel):
    action: Literal["approve", "reject", "correct", "suggested", "blank", "allow", "undo"]
    refs: list[tuple[str, _Number, _Number]]
    values: dict[str, str] = {}  # of a correction
    allowance: AllowanceForm | None = None  # to record
    allowances: list[int] = []  # to revoke with an undo
    by: str = ""
    note: str = ""


def preview(queue: Queue, asked: Request) -> dict[str, Any]:
    rows = _rows_of(queue, asked)
    effects = [_EFFECTS.get(asked.action, "")]
    applies, lack = _NEEDS.get(asked.action, (pl.lit(True), ""))
    if left_out := len(rows.filter(~applies)):
        effects.append(f"Left out: {counted(left_out, 'row')} with {lack}.")
    rows = rows.filter(applies)
    contested, free = rows.filter("is_contested"), rows.filter(~pl.col("is_contested"))
    if asked.action != "undo" and (decided := len(free.filter(pl.col("status") != "open"))):
        effects.append(f"This replaces the earlier decision on {counted(decided, 'row')}.")
    if asked.action not in ("reject", "undo") and len(others := _other_findings(queue, asked.action, free)):
        effects.append(
            f"Also flagged in {counted(others.n_unique(ROW_ID), 'row')}, and passing as it came: "
            f"{', '.join(others['column'].unique().sort())}."
        )
    if asked.action == "allow":
        effects.append(
            f"In later runs, rule {', '.join(_allowable_rules(rows))} will pass every row that meets the "
            "condition and the limits above. That includes a row left out now, if it comes again."
        )
    return {
        "refs": refs_of(free),
        "total": len(free),
        "effects": list(map(queue.style.restyle, effects)),
        "examples": _examples(queue, asked.action, free.head(_MAX_EXAMPLES)),
        "contested": [
            {"ref": ref, "name": queue.row_name(row), "run": row["run"], "change": _last_change(row)}
            for ref, row in zip(refs_of(contested), contested.to_dicts(), strict=True)
        ],
        "allowance": _proposed_allowance(queue, rows).model_dump() if asked.action == "allow" else None,
    }


def record(queue: Queue, asked: Request) -> dict[str, Any]:
    """All the rows are decided, or none. Returns a message, and what the page needs to undo it."""
    if not asked.by.strip():  # the ledger would fall back on the server's login name
        raise ConfigError("Give your name, so that the ledger can say who decided.")
    runs, rows = queue.runs, _rows_of(queue, asked)
    _refuse_contested(queue, rows.filter("is_contested"))
    by_run = {
        run_id: part["row"].to_list() for (run_id,), part in rows.group_by("run_id", maintain_order=True)
    }
    signed: dict[str, Any] = {"by": asked.by, "note": asked.note, "seen": runs.version}
    allowances = _allow(queue, rows, asked) if asked.action == "allow" else []
    if asked.action == "undo":
        done = runs.undo(by_run, last=True, **signed)
        for allowance in asked.allowances:
            runs.revoke(allowance, by=asked.by)
    elif asked.action in ("suggested", "blank"):
        done = runs.decide("correct", by_run, row_values=_new_values(queue, asked.action, rows), **signed)
    else:
        decision: Decision = "approve" if asked.action == "allow" else asked.action
        done = runs.decide(decision, by_run, values=asked.values, **signed)
    notes = [*map(queue.style.restyle, done.notes)]
    if allowances:
        notes.append(f"Later runs will pass such rows (allowance {', '.join(map(str, allowances))}).")
    if len(by_run) == 1:
        [run_id] = by_run
        notes += filter(None, [advice(queue, run_id, run_id in runs.accepted)])
    return {
        "message": " ".join([_message(queue, done, rows, asked), *notes]),
        "has_notes": bool(notes),
        "refs": refs_of(queue.rows.join(rows, on=ROW_ID, how="semi")),
        "allowances": allowances,
    }


def _rows_of(queue: Queue, asked: Request) -> pl.DataFrame:
    """The queue's lines for the request, each with `is_contested`."""
    schema = {"run_id": pl.String, "row": pl.Int64, "seen": pl.Int64}
    refs = pl.DataFrame(asked.refs, schema, orient="row").unique(ROW_ID)
    if not refs["run_id"].is_in(queue.run_ids).all():
        raise RunReplaced("A newer run has replaced the one on this page, so nothing was recorded.")
    rows = queue.rows.join(refs, on=ROW_ID, maintain_order="left")
    if rows.is_empty() or len(rows) < len(refs):
        raise DataError("Choose flagged rows to decide on.")
    return rows.with_columns(is_contested=pl.col("entry") != pl.col("seen"))


def _last_change(row: dict[str, Any]) -> str:
    if row["status"] == "open":
        return "its decision was undone"
    note = f" ({row['note']})" if row["note"] else ""
    return f"{row['status']} by {row['by']}{note}"


def _refuse_contested(queue: Queue, contested: pl.DataFrame) -> None:
    for row in contested.head(1).to_dicts():
        raise StaleDecision(
            f"{queue.row_name(row)} has just changed: {_last_change(row)}. Your decision was not recorded. "
            "Decide again to overrule that."
        )


def _cells_to_change(queue: Queue, action: str, rows: pl.DataFrame) -> pl.DataFrame:
    """Each row's blamed finding, and its other cells that have slipped by a power of ten if that one has."""
    blamed = rows.select(*ROW_ID, blamed="column", blamed_cause="cause")
    findings = blamed_first(queue.runs.findings.join(blamed, on=ROW_ID, maintain_order="left"))
    is_scaled_too = (pl.col("cause") == "scale") & (pl.col("blamed_cause") == "scale")
    is_scaled_too &= ~pl.col("column").is_in(list(queue.config.derive)) & (action == "suggested")
    chosen = findings.filter((pl.col("column") == pl.col("blamed")) | is_scaled_too)
    return chosen.unique([*ROW_ID, "column"], keep="first", maintain_order=True)


def _other_findings(queue: Queue, action: str, rows: pl.DataFrame) -> pl.DataFrame:
    """Those on cells that the preview does not show. A decision settles the whole row, so they pass too."""
    findings = queue.runs.findings.filter(pl.col("action") != "warn", pl.col("rule") != SEGMENT_RULE)
    shown = _cells_to_change(queue, action, rows)
    return findings.join(rows, on=ROW_ID, how="semi").join(shown, on=[*ROW_ID, "column"], how="anti")


def _examples(queue: Queue, action: str, rows: pl.DataFrame) -> list[dict[str, str]]:
    def text(finding: dict[str, Any], number: str, word: str) -> str:
        if finding[word] or finding[number] is None:
            return finding[word] or "blank"
        # Only times and durations need their run opened, and those have their value as text in `original`.
        unit = Unit()
        if finding["original"]:
            unit = queue.runs.review(finding["run_id"]).folder.unit(finding["column"])
        return queue.style.restyle(unit.text(np.array([finding[number]])).item())

    changes = _cells_to_change(queue, action, rows).rows_by_key(ROW_ID, named=True, include_key=True)
    examples = []
    for row in rows.to_dicts():
        findings = changes[row["run_id"], row["row"]]
        before = [f"{each['column']} {text(each, 'value', 'original')}" for each in findings]
        after = _AFTERWARDS.get(action) or "; ".join(
            text(each, "suggested", "suggested_text") for each in findings
        )
        if row["status"] != "open":
            before.append(_last_change(row))
        examples.append(
            {"name": queue.row_name(row), "run": row["run"], "before": "; ".join(before), "after": after}
        )
    return examples


def _new_values(queue: Queue, action: str, rows: pl.DataFrame) -> dict[str, dict[int, dict[str, Any]]]:
    """By run, row and column."""
    applies, lack = _NEEDS[action]
    if len(rows.filter(~applies)):
        raise DataError(f"Some of these rows have {lack}. Leave them out.")
    values: dict[str, dict[int, dict[str, Any]]] = {}
    for (run_id, column), findings in _cells_to_change(queue, action, rows).group_by("run_id", "column"):
        new = suggested_values(findings, queue.runs.review(run_id).folder.unit(column))
        for row, value in zip(findings["row"], new, strict=True):
            values.setdefault(run_id, {}).setdefault(row, {})[column] = (
                value if action == "suggested" else None
            )
    return values


def _message(queue: Queue, done: Decided, rows: pl.DataFrame, asked: Request) -> str:
    verb = "Undid the last decision on" if asked.action == "undo" else done.decision.capitalize()
    name = queue.style.restyle(counted(len(rows), "row"))
    if len(rows) == 1:
        name = queue.row_name(rows.row(0, named=True))
        if rows["key"].has_nulls():
            name = name.replace("Row ", "row ", 1)
    restyle = queue.style_of(rows["run_id"][0]).restyle
    changes = [
        restyle(str(each)) if each.kind == "number" else str(each) for each in done.changes if asked.values
    ]
    return f"{verb} {name}: {', '.join(changes)}." if changes else f"{verb} {name}."


def _allowable_rules(rows: pl.DataFrame) -> list[str]:
    return rows.filter(pl.col("rule") != SEGMENT_RULE)["rule"].unique().sort().to_list()


def _proposed_allowance(queue: Queue, rows: pl.DataFrame) -> AllowanceForm:
    """The narrowest one that covers these rows of a group."""
    first, values = rows.row(0, named=True), rows["value"]
    conditions = [_is_among(first["shared"], [first["shared_value"]])] if first["shared"] else []
    if not values.count() and rows["original"].count():
        conditions.append(_is_among(first["column"], rows["original"].drop_nulls().unique().sort().to_list()))
    where = " and ".join(conditions) or f"{_sql_name(first['column'])} is not null"
    rule = queue.config.rules.get(first["rule"])
    has_other_columns = rule and rule.columns != (first["column"],)
    if rows["original"].count() or not values.is_finite().all() or has_other_columns:
        return AllowanceForm(where=where)
    low, high = (queue.style.restyle(repr(end).removesuffix(".0")) for end in (values.min(), values.max()))
    return AllowanceForm(where=where, min=low, max=high)


def _sql_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _is_among(name: str, values: Sequence[str]) -> str:
    quoted = ["'" + value.replace("'", "''") + "'" for value in values]
    return f"{_sql_name(name)} " + (f"= {quoted[0]}" if len(quoted) == 1 else f"in ({', '.join(quoted)})")


def _allow(queue: Queue, rows: pl.DataFrame, asked: Request) -> list[int]:
    """Records an allowance for each rule that flagged these rows, and returns their ids."""
    if not asked.allowance or not (rules := _allowable_rules(rows)):
        raise ConfigError("An allowance needs a condition, and rows that a rule flagged.")
    form = asked.allowance
    low, high = (queue.style.to_plain(end.strip()) or None for end in (form.min, form.max))
    return [
        queue.runs.allow(
            rule, form.where, min=low, max=high, until=form.until or None, by=asked.by, note=asked.note
        ).id
        for rule in rules
    ]
