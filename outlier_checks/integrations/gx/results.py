"""An outcome in the shape of GX's own results, with our findings under `details`."""

from typing import Any

import polars as pl
from great_expectations.core.result_format import ResultFormat
from great_expectations.expectations.expectation import _format_map_output
from great_expectations.expectations.expectation_configuration import parse_result_format

from outlier_checks.integrations.bounds import rule_of
from outlier_checks.integrations.gx.validation import FlaggedRows, run_rule


def validate_rule(
    packed: str, mostly: float, result_format: Any, execution_engine: Any, batch_id: str | None
) -> dict[str, Any]:
    form = parse_result_format(result_format)
    is_complete = form["result_format"] == ResultFormat.COMPLETE
    most = None if is_complete else form["partial_unexpected_count"]
    found = run_rule(packed, execution_engine, batch_id, form.get("unexpected_index_column_names"), most)
    outcome, rule = found.outcome, rule_of(packed)
    present = outcome.rows - outcome.missing
    rows = [row for cells in outcome.cells for row in _plain(cells).to_dicts()]
    shown = [name for name in rows[0] if name not in found.names or name in rule.columns] if rows else []
    index: Any = rows if found.names else None if found.labels is None else found.labels.tolist()
    response = _format_map_output(
        form,
        success=not outcome.flagged or (present - outcome.flagged) / max(present, 1) >= mostly,
        element_count=outcome.rows,
        nonnull_count=present,
        unexpected_count=outcome.flagged,
        unexpected_list=[row[shown[0]] if len(shown) == 1 else {n: row[n] for n in shown} for row in rows],
        unexpected_index_list=index,
        unexpected_index_column_names=found.names or None,
        unexpected_rows=rows,
    )
    if "result" in response:
        response["result"]["details"] = details = {"rule": rule.name, "note": _note(found)}
        if not form.get("exclude_unexpected_values"):
            details["findings"] = _findings(found, rows)
    return response


def _note(found: FlaggedRows) -> str | None:
    outcome = found.outcome
    return outcome.note or ("checked nothing" if outcome.rows == outcome.missing else None)


def _findings(found: FlaggedRows, rows: list[dict[str, Any]]) -> Any:
    """`row` is a position, which only a pandas batch has. `key` holds the columns that identify the row."""
    records, first = [], 0
    for findings, cells in zip(found.outcome.findings, found.outcome.cells, strict=True):
        places = findings["row"].rle_id() + first
        part = _plain(findings.drop("row") if found.positions is None else findings).to_dicts()
        for record, place in zip(part, places, strict=True) if found.names else ():
            record["key"] = {name: rows[place][name] for name in found.names}
        records += part
        first += len(cells)
    return records


def _plain(table: pl.DataFrame) -> pl.DataFrame:
    """Values that JSON can hold, since GX stores its results."""

    def plain(column: pl.Series) -> pl.Series:
        name, column = column.name, column.alias("")
        if column.dtype in (pl.Duration, pl.Time):
            column = column.dt.to_string()
        elif column.dtype.is_float():
            column = column.fill_nan(None)
        return column.alias(name)

    return pl.DataFrame([plain(column) for column in table.get_columns()])
