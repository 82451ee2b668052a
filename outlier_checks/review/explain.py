"""One row's story: its fate, what each rule made of it, and what reviewers decided."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from rich.cells import cell_len

from outlier_checks.common.arrays import Ints
from outlier_checks.common.errors import DataError
from outlier_checks.config.rule import REPAIRS
from outlier_checks.decisions.corrections import Change
from outlier_checks.io.cell_types import as_text
from outlier_checks.review.rejudging import why_not_flagged
from outlier_checks.review.status import Status
from outlier_checks.store.ledger import in_force
from outlier_checks.store.manifest import shown_keys
from outlier_checks.store.run_reader import RunFolder

_LONGEST_CELL = 200
_FAILED_RUN = (
    "a failed run keeps only some of its rows, and its input has changed or is gone. "
    "Run the check again to see more."
)


def tell(folder: RunFolder, standing: Status, rows: Ints) -> list[str]:
    if not len(rows):
        return []
    cells = _cells(folder, rows)
    passes = why_not_flagged(folder, rows, cells)
    keys = (
        shown_keys(pl.DataFrame({name: cells[folder.own_names[name]] for name in folder.config.key}))
        if folder.config.key
        else None
    )
    stories = []
    for at, (row, fate) in enumerate(zip(rows.tolist(), folder.fates(rows), strict=True)):
        findings = folder.findings.filter(row=row)
        if fate != "clean":  # rows that are set aside are not repaired
            findings = findings.with_columns(replacement=None)
        name = f" ({', '.join(folder.config.key)} {keys[at]})" if keys is not None else ""
        if fate == "clean" and not folder.summary["passed"]:
            fate = "not set aside, but the run failed"
        elif fate == "clean" and (
            findings["action"].is_in(REPAIRS).any() or "corrected" in findings["decision"]
        ):
            fate = "clean, repaired"
        lines = [f"Row {row}{name}{_place_of(findings)}: {fate}", "", "Rules"]
        lines += _table(_rule_lines(folder, findings, passes[at]))
        if history := history_lines(standing, row):
            lines += ["", "Review", *(f"  {line}" for line in history)]
        values = ((column.name, _one_line(as_text(column.slice(at, 1).alias("")).item())) for column in cells)
        stories.append("\n".join([*lines, "", "Cells, as they came", *_table(values)]))
    return stories


def _place_of(findings: pl.DataFrame) -> str:
    file, line = findings.select("file", "line").row(0) if len(findings) else (None, None)
    return "" if file is None else f", {file}" + ("" if line is None else f" line {line}")


def history_lines(standing: Status, row: int) -> list[str]:
    entries, latest = standing.history(pl.Series([row])), standing.latest.filter(row=row)
    lines = [_entry_text(entry) for entry in entries.to_dicts()]
    if latest["open"].any():
        lines.append("A newer finding is not decided yet.")
    elif latest.is_empty() and len(in_force(entries)):
        lines.append("That was overruled by a decision which has lapsed since.")
    return lines


def _entry_text(entry: dict[str, Any]) -> str:
    changes = ", ".join(str(Change(**each)) for each in entry["changes"] or [])
    text = (
        f"{entry['time'].replace('T', ' ').replace('+00:00', ' UTC')}: {entry['decision']} by {entry['name']}"
    )
    return text + f" ({changes})" * bool(changes) + f": {entry['note']}" * bool(entry["note"])


def _cells(folder: RunFolder, rows: Ints) -> pl.DataFrame:
    if np.isin(rows, folder.flagged).all():
        return folder.cells(rows)
    cells = pl.concat(cells.filter(np.isin(at, rows)) for at, cells in folder.pieces(folder.sample.columns))
    if len(cells) < len(rows):
        row = np.setdiff1d(rows, folder.flagged)[0]
        raise DataError(f"No rule flagged row {row}, and the folder cannot tell more: {_FAILED_RUN}")
    return cells


def _rule_lines(
    folder: RunFolder, findings: pl.DataFrame, passes: dict[str, str]
) -> Iterator[tuple[str, str]]:
    for finding in findings.to_dicts():
        text = f"flagged ({finding['decision'] or finding['action']}): {finding['reason']}"
        yield finding["rule"], text + f"; now {finding['replacement']}" * (finding["replacement"] is not None)
    for name in folder.config.rules:
        if name not in findings["rule"]:
            yield name, passes.get(name, f"not flagged. The folder cannot tell why: {_FAILED_RUN}")


def _one_line(cell: str | None) -> str:
    text = " ".join((cell or "").splitlines()) or "(blank)"
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}..."


def _table(pairs: Iterator[tuple[str, str]]) -> list[str]:
    lines = list(pairs)
    width = min(max(cell_len(name) for name, _ in lines), 40)
    return [f"  {name}{' ' * (width - cell_len(name))}  {text}" for name, text in lines]
