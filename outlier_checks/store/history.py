"""What earlier runs left behind: their summaries are the history that the batch checks follow."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from outlier_checks.common.errors import DataError
from outlier_checks.common.locations import Location
from outlier_checks.common.rounding import counted
from outlier_checks.config.config import Config
from outlier_checks.engine.batch_checks.incidents import Past, Summary
from outlier_checks.store.run_folder import list_runs


def same_rules(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether two mappings are versions of one rules file: by their names, or else by a shared rule."""
    if one.get("name") and other.get("name"):
        return one["name"] == other["name"]
    return bool(one["rules"].keys() & other["rules"].keys())


def read_past(config: Config, acceptances: Sequence[Summary], own_folder: Location | None = None) -> Past:
    """`own_folder` is where this run will be written, if that is known."""
    acceptances = [each for each in acceptances if each["batch"]["rules"] == config.identity]
    if not (history := config.batches.history):
        return Past(acceptances=acceptances)
    accepted = {each["run_id"] for each in acceptances}
    own_rules = {"name": config.name, "rules": config.rules}
    runs, problems = list_runs(history)
    by_period: dict[str, Summary] = {}
    failed: dict[str, Summary] = {}
    folders: dict[str, list[str]] = {}
    for run in sorted(runs, key=lambda run: run.summary["time"]):
        folder, summary = run.location, run.summary
        if "batch" not in summary or not same_rules(summary["rules"], own_rules):
            continue
        if period := summary["batch"]["period"]:
            (by_period if summary["passed"] or summary["run_id"] in accepted else failed)[period] = summary
        if (
            summary["passed"]
            and own_folder
            and _is_within(own_folder, history)
            and not _is_within(folder, own_folder)
        ):
            folders.setdefault(summary["batch"]["fingerprint"], []).append(str(run))
    notes = [f"Left out of the history: {problem}" for problem in problems.values()]
    return Past(
        [by_period[period] for period in sorted(by_period)],
        acceptances,
        folders,
        failed.keys() - by_period.keys(),
        notes,
    )


def refuse_other_period(config: Config, folder: Location, period: str | None) -> None:
    """A rerun may replace a run of the history. Another batch may not, if that loses quarantined rows."""
    if not period or not config.batches.history or not _is_within(folder, config.batches.history):
        return
    for run in list_runs(folder).runs:
        then, rows = run.summary.get("batch", {}).get("period"), run.summary["rows"]["quarantined"]
        if run.summary["passed"] and rows and then not in (None, period):
            raise DataError(
                f"{run} holds the run of {then}, with {counted(rows, 'quarantined row')}, and this batch is "
                f"of {period}. Give each batch its own folder, or delete that run first."
            )


def _is_within(place: Location, folder: Location) -> bool:
    inner, outer = (each.resolve() if isinstance(each, Path) else Path(each) for each in (place, folder))
    return inner.is_relative_to(outer)
