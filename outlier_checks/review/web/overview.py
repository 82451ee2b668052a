"""Each run as the page describes it: its verdict, incidents and notes, and what would make it pass."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from outlier_checks.common.rounding import counted
from outlier_checks.config.load import load_config
from outlier_checks.review.session import is_too_many_removed
from outlier_checks.review.web.cells import ROW_ID, value_in_label
from outlier_checks.review.web.queue import Queue

_INCIDENT_OUTCOMES = {"fail": "Failed", "warn": "Warning", "quarantine": "Held", "accepted": "Accepted"}


def overview(queue: Queue) -> dict[str, Any]:
    status, accepted = pl.col("status"), queue.runs.accepted
    counts = queue.rows.group_by("run_id").agg(
        waiting=((status == "open") & (pl.col("outcome") == "quarantined")).sum(),
        releasable=(status.is_in(["approved", "corrected"]) & (pl.col("outcome") != "clean")).sum(),
    )
    by_run = counts.rows_by_key("run_id", unique=True)
    shown = queue.rows.filter(status != "open", status != "allowed")["entry"].n_unique()
    return {
        "version": queue.version,
        "decimal": queue.style.decimal,
        "runs": [
            _run_card(queue, run_id, accepted.get(run_id), *by_run.get(run_id, (0, 0)))
            for run_id in reversed(queue.run_ids)
        ],
        "problems": list(queue.runs.problems),
        "choices": queue.choices(),
        "earlier_decisions": max(queue.runs.decision_count - shown, 0),
    }


def _run_card(
    queue: Queue, run_id: str, accepted_by: str | None, waiting: int, releasable: int
) -> dict[str, Any]:
    summary, restyle = queue.runs.summaries[run_id], queue.style.restyle
    incidents = summary.get("incidents", [])
    return {
        "id": run_id,
        "name": queue.names[run_id],
        "passed": summary["passed"],
        "rows": [
            ("clean" if summary["passed"] else "not written", summary["rows"]["clean"]),
            *((outcome, summary["rows"][outcome]) for outcome in ("quarantined", "dropped")),
        ],
        "waiting": waiting,
        "incidents": [
            *(
                f"{_INCIDENT_OUTCOMES[each['action']]}: {restyle(each['reason'], each['segment'])}"
                for each in incidents
            ),
            *(f"Failed: {restyle(text)}" for text in _other_failures(summary)),
        ],
        "notes": list(map(restyle, summary["notes"])),
        "advice": advice(queue, run_id, bool(accepted_by)),
        "accepted_by": accepted_by,
        "can_accept": not accepted_by and _can_accept(summary),
        "can_release": summary["passed"] and releasable > 0,
    }


def _other_failures(summary: dict[str, Any]) -> list[str]:
    """The run's failures that are not incidents."""
    reasons = [each["reason"] for each in summary.get("incidents", [])]
    return [text for text in summary["failures"] if not any(reason in text for reason in reasons)]


def _can_accept(summary: dict[str, Any]) -> bool:
    if "incidents" not in summary or not summary["rows"]["input"]:
        return False
    has_incident = any(each["action"] != "accepted" for each in summary["incidents"])
    return has_incident or any(map(is_too_many_removed, summary["failures"]))


def advice(queue: Queue, run_id: str, is_accepted: bool) -> str | None:
    """For a failed run: what still keeps a rerun from passing, given the decisions so far."""
    summary = queue.runs.summaries[run_id]
    if summary["passed"]:
        return None
    if not summary["rows"]["input"]:
        return (
            "The batch is empty. If this feed can be, add batches: {checks: {rows: {min: 0}}} to the rules."
        )
    steps = list(_steps_to_pass(queue, run_id, is_accepted))
    if not steps:
        return "Nothing more is needed here. Run the check again, and it will pass."
    return queue.style.restyle(f"To make it pass: {' '.join(steps)} Then run the check again.")


def _steps_to_pass(queue: Queue, run_id: str, is_accepted: bool) -> Iterator[str]:
    summary, is_ours = queue.runs.summaries[run_id], pl.col("run_id") == run_id
    failing = queue.runs.findings.filter(is_ours, action="fail")
    if undecided := len(queue.rows.filter(is_ours, status="open").join(failing, on=ROW_ID, how="semi")):
        yield f"Decide the {counted(undecided, 'row')} that a rule with action fail flagged."
    if not all(is_too_many_removed(text) or "action fail" in text for text in _other_failures(summary)):
        yield "Fix what the other checks above found."  # those of pandera or GX
    if is_accepted:
        return
    if fired := {each["check"] for each in summary.get("incidents", []) if each["action"] == "fail"}:
        yield (
            "Get the batch that was due. Accepting this one may load its rows twice."
            if "stale" in fired
            else "Fix the input, or choose Accept if the incident is a real event."
        )
        return

    config, size = load_config(summary["rules"]), summary["rows"]["input"]
    held, others = _removed_by_a_rerun(queue, run_id, config.segments)
    accept = " If this batch is right as it is, choose Accept instead." if _can_accept(summary) else ""
    if 2 * held > size:
        yield f"Approve or correct {held - size // 2:,} more held rows: at most half may be held.{accept}"
    if others > (limit := config.most_removed(size)):
        yield (
            f"Approve or correct {counted(others - limit, 'more row')}, fix them at the source, or set "
            f"max_removed: {others} in the rules. At most {limit:,} may be removed, "
            f"and rejected rows count as removed.{accept}"
        )


def _removed_by_a_rerun(queue: Queue, run_id: str, segment_columns: Sequence[str]) -> tuple[int, int]:
    """The number of rows in held segments, which do not count toward `max_removed`, and of the others."""
    incidents, status = queue.runs.summaries[run_id].get("incidents", []), pl.col("status")
    labels = pl.lit(
        pl.Series([each["segment"] for each in incidents if each["action"] == "quarantine"], dtype=pl.String)
    )
    is_held = pl.any_horizontal(
        False,
        *(
            pl.lit(queue.cells.values(name), pl.String).is_in(value_in_label(labels, name).implode())
            for name in segment_columns
        ),
    )
    is_removed = (status == "rejected") | ((status == "open") & (pl.col("outcome") != "clean"))
    removed = queue.rows.with_columns(is_held=is_held).filter(is_removed, run_id=run_id)
    held = len(removed.filter("is_held"))
    return held, len(removed) - held
