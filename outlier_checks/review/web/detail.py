"""One flagged row as the page shows it: findings, cells, history and charts."""

import json
import math
import re
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common import rounding
from outlier_checks.common.errors import DataError
from outlier_checks.decisions.corrections import Change, in_column, read_change
from outlier_checks.decisions.identity import SEPARATOR
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.io.cell_types import as_text
from outlier_checks.review.explain import history_lines, shown
from outlier_checks.review.web.groups import blamed_first
from outlier_checks.review.web.number_style import NumberStyle
from outlier_checks.review.web.queue import Queue
from outlier_checks.store.manifest import CHARTS
from outlier_checks.store.run_folder import StoredRun
from outlier_checks.store.run_reader import RunFolder

_CORRECTED_NUMBER = re.compile(r"(?<= = )-?\d+\.\d+(?=[,)])")  # in a line of a row's history


def row_detail(queue: Queue, run_id: str, row: int) -> dict[str, Any]:
    review, style = queue.runs.review(run_id), queue.style_of(run_id)
    folder, status = review.folder, review.status
    table = blamed_first(folder.findings.filter(row=row))
    findings = table.to_dicts()
    if not findings:
        raise DataError(f"No rule flagged row {row}.")
    if row not in folder.flagged:
        raise DataError(f"A Spark run keeps only the rows that it set aside, and not row {row}.")
    status.refresh()
    latest = status.latest.filter(row=row).to_dicts()
    changes = {
        folder.own_name(each["column"]): Change(**each) for entry in latest for each in entry["changes"] or []
    }
    inputs = status.findings.filter(row=row)["inputs"].str.split(SEPARATOR).explode()
    # The cell to blame comes first, then the other cells that the findings rest on.
    judged = list(dict.fromkeys(map(folder.own_name, [*(each["column"] for each in findings), *inputs])))
    cells = sorted(folder.cells(np.array([row])), key=lambda cell: [*judged, cell.name].index(cell.name))
    charts = charts_of(folder.run)
    return {
        **{name: findings[0][name] for name in ("file", "line")},
        **queue.rows.filter(run_id=run_id, row=row).select("outcome", "status", "by").row(0, named=True),
        "can_undo": bool(latest),
        "findings": [_finding(folder, style, each) for each in table.iter_slices(1)],
        "cells": [_cell(folder, cell, cell.name in judged, changes.get(cell.name)) for cell in cells],
        "history": [
            _CORRECTED_NUMBER.sub(lambda found: style.restyle(found[0]), line)
            for line in history_lines(status, row)
        ],
        "charts": [
            {"rule": rule, "number": number}
            for rule in dict.fromkeys(finding["rule"] for finding in findings)
            for number in range(len(charts.get(rule, [])))
        ],
    }


def charts_of(run: StoredRun) -> dict[str, list[str]]:
    """Each rule's charts as SVG. A run that was written without a report has none."""
    try:
        charts = json.loads(run.file(CHARTS).read_bytes())
    except (OSError, ValueError):
        return {}
    run.check_current()
    return charts


def _cell(folder: RunFolder, cell: pl.Series, is_judged: bool, change: Change | None) -> dict[str, Any]:
    corrected = None
    if change:
        corrected = change.value or ""
        with suppress(DataError):
            corrected = _text(in_column(change, cell, folder.formats))
    return {
        "name": cell.name,
        "text": _text(cell),
        "judged": is_judged,
        "fixed": cell.dtype.is_nested() or cell.dtype == pl.Binary or cell.name in folder.ambiguous,
        "corrected": corrected,
    }


def _text(cell: pl.Series) -> str:
    return as_text(cell.alias("")).item() or ""


def _finding(folder: RunFolder, style: NumberStyle, one_finding: pl.DataFrame) -> dict[str, Any]:
    finding = one_finding.row(0, named=True)
    rule = folder.config.rules.get(finding["rule"])
    method = rule.method.method if rule else "batch check"
    return {
        "rule": finding["rule"],
        "how": f"({method}, {finding['decision'] or finding['action']})",
        "reason": style.restyle(finding["reason"], finding["group"]),
        "gauge": _gauge(finding, folder.unit(finding["column"]), style) if rule else None,
        "suggestion": _suggestion(folder, one_finding),
    }


def suggested_values(findings: pl.DataFrame, unit: Unit) -> list[Any]:
    """Of findings on one column, each as a number, a time, a duration or text; None where there is none."""
    numbers = unit.decode(findings["suggested"].round_sig_figs(15).to_numpy())
    return [text or number for text, number in zip(findings["suggested_text"], numbers, strict=True)]


def _suggestion(folder: RunFolder, one_finding: pl.DataFrame) -> dict[str, str] | None:
    """Written as the column writes its values, since the reviewer sends it back as text."""
    name, unit = one_finding["column"].item(), folder.unit(one_finding["column"].item())
    [value] = suggested_values(one_finding, unit)
    if value is not None and name not in folder.config.derive and (own := folder.own_name(name)):
        cell = folder.cells(one_finding["row"].to_numpy())[own]
        with suppress(DataError):
            change = read_change(cell, value, folder.formats, unit.zone)
            return {"column": own, "text": _text(in_column(change, cell, folder.formats))}
    return None


def _gauge(finding: dict[str, Any], unit: Unit, style: NumberStyle) -> dict[str, Any] | None:
    """The value beside its own bounds; for a model, the score beside its cut-off."""
    value, lower, upper, name = finding["value"], finding["lower"], finding["upper"], finding["column"]
    if lower is None and upper is None and value is not None and finding["severity"] and finding["score"]:
        value, upper, unit, name = finding["score"], finding["score"] / finding["severity"], Unit(), "score"

    def mark(figure: float | None, direction: rounding.Rounding = np.rint) -> dict[str, Any] | None:
        if figure is None or not math.isfinite(figure):
            return None
        return {"at": figure, "text": style.restyle(shown(unit, figure, direction))}

    marks = {"value": mark(value), "lower": mark(lower, rounding.up), "upper": mark(upper, rounding.down)}
    return {"name": name, **marks} if marks["value"] and (marks["lower"] or marks["upper"]) else None
