"""The corrections that hold for some rows -> repairs of their table."""

import numpy as np
import polars as pl

from outlier_checks.common.errors import DataError
from outlier_checks.common.table import Table
from outlier_checks.decisions.corrections import Change, check_writable, in_column
from outlier_checks.decisions.identity import Identities
from outlier_checks.engine.repairs import Repair


def corrections(
    latest: pl.DataFrame, cells: pl.DataFrame, batch: Identities, codec: str, table: Table | None = None
) -> tuple[list[Repair], dict[int, str]]:
    """One repair for each column, and why any rows cannot take theirs. `cells` shows the columns' types."""
    changes = (
        latest.filter(decision="corrected").select("row", "changes").explode("changes").unnest("changes")
    )
    by_column: dict[str, list[tuple[pl.Series, pl.Series]]] = {}
    refused: dict[int, str] = {}
    for parts, group in changes.group_by("column", "kind", "value", maintain_order=True):
        change = Change(*parts)
        try:
            if (own := batch.own_name(change.column)) is None:
                raise DataError(f"The data has no column {change.column!r} to correct.")
            check_writable(change, codec)
            value = in_column(change, cells[own], batch.spelling)
            if table is not None:  # it may refuse too, as pandas does for an index level
                table.take(group["row"].head(1).to_numpy()).replace(own, np.zeros(1, np.intp), value)
            by_column.setdefault(own, []).append((group["row"], value.new_from_index(0, len(group))))
        except DataError as error:
            refused |= dict.fromkeys(group["row"], str(error))
    repairs = []
    for name, edits in by_column.items():
        edited = pl.concat(
            [pl.DataFrame({"row": rows, "value": new}) for rows, new in edits], how="vertical_relaxed"
        )
        edited = edited.filter(~pl.col("row").is_in(list(refused))).sort("row")
        repairs.append(Repair(None, name, edited["row"].to_numpy(), edited["value"]))
    return repairs, refused
