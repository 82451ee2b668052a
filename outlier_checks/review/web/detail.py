"""One flagged row, as the page shows it."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common import rounding
from outlier_checks.common.errors import DataError
from outlier_checks.decisions.corrections import Change, in_column, read_change
from outlier_checks.decisions.identity import APART
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.io.cell_types import as_text
from outlier_checks.review.explain import history_lines
from outlier_checks.review.rejudging import shown
from outlier_checks.review.session import Review
from outlier_checks.store.run_reader import RunFolder

_LONGEST_CELL = 2000


def row_detail(review: Review, row: int) -> dict[str, Any]:
    folder, standing = review.folder, review.standing
    findings = folder.findings.filter(row=row).to_dicts()
    if not findings:
        raise DataError(f"No rule flagged row {row}.")
    standing.refresh()
    rows, latest = np.array([row]), standing.latest.filter(row=row).to_dicts()
    cells, own_name = folder.cells(rows), folder.identities.own_name
    judged = {
        own_name(name)
        for inputs in standing.findings.filter(row=row)["inputs"]
        for name in inputs.split(APART)
    }
    named = {own_name(finding["column"]) for finding in findings}
    changes = {
        own_name(each["column"]): Change(**each) for entry in latest for each in entry["changes"] or []
    }
    return {
        **{name: findings[0][name] for name in ("row", "key", "file", "line")},
        "fate": folder.fates(rows)[0],
        "status": latest[0]["decision"] if latest and not latest[0]["open"] else "open",
        "has_decision": bool(latest),
        "findings": [_finding(folder, finding, cells) for finding in findings],
        "cells": [
            _cell(folder, column, column.name in judged, changes.get(column.name))
            for column in sorted(
                cells, key=lambda column: (column.name not in named, column.name not in judged)
            )
        ],
        "history": history_lines(standing, row),
    }


def _cell(folder: RunFolder, column: pl.Series, is_judged: bool, change: Change | None) -> dict[str, Any]:
    text, corrected = _text(column), None
    if change:
        corrected = change.value or ""
        with suppress(DataError):
            corrected = _text(in_column(change, column, folder.identities.spelling))
    is_fixed = len(text) > _LONGEST_CELL or column.dtype.is_nested() or column.dtype == pl.Binary
    is_fixed |= column.name in folder.ambiguous
    return {
        "name": column.name,
        "text": text[:_LONGEST_CELL],
        "judged": is_judged,
        "fixed": is_fixed,
        "corrected": corrected,
    }


def _text(cell: pl.Series) -> str:
    return as_text(cell.alias("")).item() or ""


def _finding(folder: RunFolder, finding: dict[str, Any], cells: pl.DataFrame) -> dict[str, Any]:
    rule = folder.config.rules[finding["rule"]]
    return {
        "rule": rule.name,
        "index": list(folder.config.rules).index(rule.name),
        "how": f"({rule.method.method}, {finding['decision'] or finding['action']})",
        "reason": finding["reason"],
        "gauge": _gauge(finding, folder.unit(finding["column"])),
        "suggestion": _suggestion(folder, finding, cells),
    }


def _gauge(finding: dict[str, Any], unit: Unit) -> dict[str, Any] | None:
    """The value beside its own bounds; for a model, the score beside its cut-off."""
    value, lower, upper, name = finding["value"], finding["lower"], finding["upper"], finding["column"]
    if lower is None and upper is None and finding["severity"] and finding["score"]:
        value, upper, unit, name = finding["score"], finding["score"] / finding["severity"], Unit(), "score"

    def mark(figure: float | None, direction: rounding.Rounding = np.rint) -> dict[str, Any] | None:
        is_known = figure is not None and math.isfinite(figure)
        return {"at": figure, "text": shown(unit, figure, direction)} if is_known else None  # type: ignore[arg-type]

    marks = {"value": mark(value), "lower": mark(lower, rounding.up), "upper": mark(upper, rounding.down)}
    return {"name": name, **marks} if marks["value"] and (marks["lower"] or marks["upper"]) else None


def _suggestion(folder: RunFolder, finding: dict[str, Any], cells: pl.DataFrame) -> dict[str, str] | None:
    """Written as the column writes its values, since the reviewer sends it back as text."""
    name, spelling = finding["column"], folder.identities.spelling
    if finding["suggested"] is not None and name not in folder.config.derive:
        column, unit = cells[folder.own_names[name]], folder.unit(name)
        value = unit.decode(np.array([float(f"{finding['suggested']:.15g}")])).item()
        with suppress(DataError):
            change = read_change(column, value, spelling, unit.zone)
            return {"column": column.name, "text": _text(in_column(change, column, spelling))}
    return None
