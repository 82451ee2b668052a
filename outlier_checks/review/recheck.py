"""What a correction leaves wrong. The row passes as it is then, so a slip would otherwise go unseen."""

import numpy as np
import polars as pl

from outlier_checks.decisions.identity import APART
from outlier_checks.decisions.repairs import corrections
from outlier_checks.engine.prepare.columns import is_text
from outlier_checks.review.rejudging import shown, values_in
from outlier_checks.review.status import Status
from outlier_checks.store.run_reader import RunFolder

_MOST_NOTES = 3


def still_flagged(folder: RunFolder, standing: Status, entries: pl.DataFrame) -> list[str]:
    """A sentence for each flagged value that the corrections leave as it is, or leave outside its bounds."""
    rows = entries["row"].to_numpy()
    cells = folder.cells(rows)
    repairs, _ = corrections(entries, cells, folder.identities, folder.codec)
    edited = {repair.column: repair.rows for repair in repairs}
    for repair in repairs:
        column = cells[repair.column].alias("")
        column = column.cast(pl.String) if is_text(column.dtype) else column
        sources = np.arange(len(rows))
        sources[np.searchsorted(rows, repair.rows)] = len(rows) + np.arange(len(repair.rows))
        column = pl.concat([column, repair.values.alias("").cast(column.dtype)]).gather(sources)
        cells = cells.with_columns(column.alias(repair.column))
    batch = values_in(folder, cells)

    findings = folder.findings.join(entries, on="row", how="semi", maintain_order="left").join(
        standing.subjects, on=["rule", "column"], maintain_order="left"
    )
    notes = []
    for (name, inputs), found in findings.group_by("column", "inputs", maintain_order=True):
        flagged = found["row"].to_numpy()
        values = batch.measure(name, 0).values[np.searchsorted(rows, flagged)]
        is_edited = np.zeros(len(found), bool)
        for each in filter(None, inputs.split(APART)):
            is_edited |= np.isin(flagged, edited.get(folder.own_names[each], []))
        is_outside = (values < found["lower"].to_numpy()) | (values > found["upper"].to_numpy())
        for value in values[is_edited & is_outside][:1]:
            notes.append(f"The new {name}, {shown(folder.unit(name), value)}, is outside its bounds too.")
        if not is_edited.all():
            notes.append(f"The flagged {name} is not corrected, and passes as it came.")
    return list(dict.fromkeys(notes))[:_MOST_NOTES]
