"""`history`: a line for each batch in a folder of runs, as a table, as text, or as a page of charts."""

import os
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import polars as pl

from outlier_checks.common.errors import ConfigError
from outlier_checks.common.locations import Location, location, without_credentials
from outlier_checks.common.number_format import aligned, percent_text
from outlier_checks.io.atomic import replacing_file
from outlier_checks.review.runs import Place, Runs, rule_sets
from outlier_checks.store.manifest import REPORT

_TABLE = {
    **dict.fromkeys(["rules", "period", "verdict"], pl.String),
    **dict.fromkeys(["rows", "flagged"], pl.Int64),
    "flagged_share": pl.Float64,
    "incidents": pl.String,
    "undecided": pl.Int64,
    "run": pl.String,
}


def history(runs: Place, ledger: Place | None = None) -> "History":
    """The batches of a folder of run folders. `ledger` replaces the one that their rules name."""
    return History(rule_sets(runs, ledger), without_credentials(runs))


class History:
    """`table` has a row for each run, by rules and then by period. `notes` names the folders left out."""

    def __init__(self, sets: list[Runs], title: str) -> None:
        self._title = title
        self.notes = list(dict.fromkeys(problem for runs in sets for problem in runs.unreadable.values()))
        self._batches = [sorted(_batches(runs, self.notes), key=lambda each: each["period"]) for runs in sets]
        rows = [each | {"incidents": _incident_names(each)} for batches in self._batches for each in batches]
        self.table = pl.DataFrame([[each[name] for name in _TABLE] for each in rows], _TABLE, orient="row")

    def write(self, file: Place) -> None:
        """As CSV, or as an HTML page that charts the runs of the newest rules."""
        place, extension = location(file), str(file).rpartition(".")[2].lower()
        if extension not in ("csv", "html", "htm"):
            raise ConfigError(
                f"Cannot write the history to {without_credentials(file)}. Name a .html or .csv file."
            )
        with replacing_file(place) as temporary:
            temporary.write_text(self._csv() if extension == "csv" else self._html(place), encoding="utf-8")

    def _csv(self) -> str:
        """A leading quote keeps a name such as =x from running as a formula in a spreadsheet."""
        return self.table.with_columns(pl.col(pl.String).str.replace(r"^([=+\-@\t\r])", "'${1}")).write_csv()

    def _html(self, place: Location) -> str:
        from outlier_checks.report import render_history

        newest, *others = self._batches
        notes = [f"Left out {len(each):,} runs of the rules {each[0]['rules']}." for each in others]
        linked = [each | {"report": _link(each["report"], place)} for each in newest]
        return render_history(linked, self._title, [*self.notes, *notes])

    def __repr__(self) -> str:
        lines = []
        for batches in self._batches:
            headings = ["batch", "verdict", "incidents", "rows", "flagged", "undecided"]
            table = aligned([headings, *map(_text_cells, batches)], left=3)
            runs = ["run", *(each["run"] for each in batches)]
            if len(self._batches) > 1:
                lines.append(f"Rules {batches[0]['rules']}:")
            lines += map("{}  {}".format, table, runs)
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])


def _batches(runs: Runs, notes: list[str]) -> Iterator[dict[str, Any]]:
    """A run with no period, such as one of format 1, goes by the time at which it was made."""
    try:
        undecided, accepted = runs.undecided, runs.accepted
    except ConfigError as error:  # the ledger is out of reach, and the rest is still worth showing
        undecided, accepted = {}, {}
        notes.append(f"Decisions are not shown. {error}")
    flagged = dict(runs.findings.group_by("run_id").agg(pl.col("row").n_unique()).iter_rows())
    for run_id, run in runs.stored.items():
        summary, rows = run.summary, run.summary["rows"]["input"]
        period = summary.get("batch", {}).get("period") or summary["time"][:19].replace("T", " ")
        has_report = REPORT in summary["files"]
        yield {
            "rules": runs.rules.get("name") or ", ".join(runs.rules["rules"]),
            "period": period,
            "time": datetime.fromisoformat(period),
            "verdict": "passed" if summary["passed"] else "accepted" if run_id in accepted else "failed",
            "rows": rows,
            "flagged": flagged.get(run_id, 0),
            "flagged_share": flagged.get(run_id, 0) / max(rows, 1),
            "undecided": undecided.get(run_id),
            "run": str(run),
            "report": run.location / REPORT if has_report and isinstance(run.location, Path) else None,
            **{key: summary.get(key, []) for key in ("incidents", "metrics", "coverage")},
        }


def _text_cells(batch: dict[str, Any]) -> list[str]:
    incidents, flagged = _incident_names(batch) or "-", percent_text(batch["flagged_share"], 2)
    undecided = "-" if batch["undecided"] is None else f"{batch['undecided']:,}"
    return [batch["period"], batch["verdict"], incidents, f"{batch['rows']:,}", flagged, undecided]


def _incident_names(batch: dict[str, Any]) -> str:
    names = (
        " ".join(filter(None, [each["check"], each["segment"] or each["column"]]))
        for each in batch["incidents"]
    )
    return "; ".join(dict.fromkeys(names))


def _link(report: Path | None, page: Location) -> str | None:
    """Relative, so that the page and the runs can be moved or served together."""
    if report is None or not isinstance(page, Path):
        return None
    return quote(Path(os.path.relpath(report, page.parent)).as_posix())
