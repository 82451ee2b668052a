"""Turns a reviewer's decision on some rows of a run into entries for the ledger."""

import getpass
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints
from outlier_checks.common.errors import ConfigError, DataError, missing_columns
from outlier_checks.decisions.corrections import Change, all_in_column, correction_repairs, read_change
from outlier_checks.decisions.entries import SCHEMA
from outlier_checks.decisions.identity import SEPARATOR
from outlier_checks.engine.prepare.columns import is_text
from outlier_checks.io.frames.base import with_values
from outlier_checks.review.explain import shown, values_in
from outlier_checks.review.status import Status
from outlier_checks.store.run_reader import RunFolder

LONGEST_NAME, LONGEST_NOTE = 200, 2000
_MAX_NOTES = 3
_CHANGES = pl.Schema({"row": pl.Int64, **dict.fromkeys(Change._fields, pl.String)})


def login_name() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        return ""


def signature(by: str | None, note: str | None) -> dict[str, Any]:
    """Who decides, why and when: `by`, `note` and `time`."""
    by, note = (
        str(text).strip().encode(errors="replace").decode() for text in (by or login_name(), note or "")
    )
    if not by:
        raise ConfigError("Give your name, so that the ledger can say who decided.")
    if len(by) > LONGEST_NAME or len(note) > LONGEST_NOTE:
        raise ConfigError(f"A name has at most {LONGEST_NAME} characters, and a note {LONGEST_NOTE:,}.")
    return {"by": by, "note": note or None, "time": datetime.now(UTC).isoformat(timespec="seconds")}


def signed(entries: pl.DataFrame, decision: str, signature: Mapping[str, Any]) -> pl.DataFrame:
    texts = {
        "decision": decision,
        "name": signature["by"],
        "note": signature["note"],
        "time": signature["time"],
    }
    return entries.with_columns(pl.lit(text, pl.String).alias(name) for name, text in texts.items())


def read_changes(
    folder: RunFolder, rows: Ints, values: Mapping[str, Any], row_values: Mapping[int, Mapping[str, Any]]
) -> pl.DataFrame:
    """`row` and the fields of a `Change`, for each new value. `values` are for all the rows."""
    cells, known = folder.cells(rows), dict[tuple[str, str], Change]()

    def change(name: str, entered: Any) -> Change:
        if (name, repr(entered)) not in known:
            column = cells[_column_to_correct(folder, name)]
            known[name, repr(entered)] = read_change(column, entered, folder.formats, folder.config.timezone)
        return known[name, repr(entered)]

    shared = [(0, *change(str(name), entered)) for name, entered in values.items()]
    own = [
        (row, *change(str(name), entered))
        for row in (rows.tolist() if row_values else [])
        for name, entered in row_values.get(row, {}).items()
    ]
    for name in {each.column for each in known.values()}:
        ours = [each for each in known.values() if each.column == name]
        for value in all_in_column(ours, cells[name], folder.formats, folder.codec):
            if isinstance(value, str):
                raise DataError(value)
    changes = pl.concat(
        [
            _chosen(rows).join(pl.DataFrame(shared, _CHANGES, orient="row").drop("row"), how="cross"),
            pl.DataFrame(own, _CHANGES, orient="row"),
        ]
    )
    return changes.unique(["row", "column"], keep="last", maintain_order=True)


def _column_to_correct(folder: RunFolder, name: str) -> str:
    if (own := folder.own_name(name)) is None:
        if name in folder.config.derive:
            inputs = ", ".join(folder.config.inputs_of([name]))
            raise ConfigError(f"{name!r} is derived. Correct the columns that it is made from: {inputs}.")
        raise missing_columns([name], folder.sample.columns)
    if own in folder.ambiguous:
        raise DataError(
            f"Several columns have the header {own!r}, so a correction could land in the wrong one. "
            "Give them different names in the input, and run the check again."
        )
    return own


def with_earlier_changes(folder: RunFolder, status: Status, changes: pl.DataFrame) -> pl.DataFrame:
    """Adds the other cells that these rows' present corrections change."""
    earlier = status.latest.filter(decision="corrected").join(changes, on="row", how="semi")
    earlier = earlier.select("row", "changes").explode("changes").unnest("changes")
    own = {name: folder.own_name(name) or name for name in earlier["column"].unique()}
    changes = pl.concat([earlier.with_columns(pl.col("column").replace(own)), changes])
    return changes.unique(["row", "column"], keep="last", maintain_order=True)


def row_entries(
    folder: RunFolder, status: Status, rows: Ints, changes: pl.DataFrame | None = None
) -> pl.DataFrame:
    """One entry for each row, with all but the decision and its signature."""
    chosen, changes = _chosen(rows), _CHANGES.to_frame() if changes is None else changes
    identified = folder.identified.only(chosen["row"])
    findings = status.findings.join(chosen, on="row", how="semi", maintain_order="left")
    judged, context = (
        findings.select("row", column=pl.col(name).str.split(SEPARATOR))
        .explode("column")
        .filter(pl.col("column") != "")
        for name in ("inputs", "context")
    )
    places = pl.concat([judged, context, changes.select("row", "column")]).unique(maintain_order=True)
    lists = {
        # JSON has no infinity.
        "findings": findings.with_columns(value=pl.when(pl.col("value").is_finite()).then("value")),
        "seen": identified.with_cells(places).rename({"cell": "value"}),
        "changes": changes,
        "notation": identified.notation,
    }
    entries = identified.rows.drop("exact").with_columns(
        key=pl.when(~pl.col("key").is_in(folder.repeated_keys.implode())).then("key"),
        run_id=pl.lit(folder.run_id),
    )
    for name, items in lists.items():
        fields = [field.name for field in SCHEMA[name].inner.fields]  # type: ignore[attr-defined]
        entries = entries.join(items.group_by("row").agg(pl.struct(fields).alias(name)), on="row", how="left")
    if folder.config.key:
        others = identified.cell_hashes().join(
            identified.with_own_names(pl.concat([judged, changes.select("row", "column")])),
            on=["row", "own"],
            how="anti",
        )
        entries = entries.join(others.group_by("row").agg(others="hash"), on="row", how="left")
    # A decision on a released row names the release, which it may reverse.
    released = status.releases.join(
        status.pairs, left_on=["row", "about"], right_on=["row", "id"], how="semi"
    )
    return entries.join(released.group_by("row").agg(about=pl.max("id")), on="row", how="left").sort("row")


def _chosen(rows: Ints) -> pl.DataFrame:
    return pl.DataFrame({"row": rows}, {"row": pl.Int64})


def still_flagged(folder: RunFolder, status: Status, entries: pl.DataFrame) -> list[str]:
    """A sentence for each flagged value that the corrections leave as it is, or leave outside its bounds.

    The rules do not judge a corrected row again, so a typing error would otherwise go unseen.
    """
    rows = entries["row"].to_numpy()
    cells = folder.cells(rows)
    repairs, _ = correction_repairs(entries, cells, folder.identifier, folder.codec)
    edited = {repair.column: repair.rows for repair in repairs}
    for repair in repairs:
        column = cells[repair.column].alias("")
        column = column.cast(pl.String) if is_text(column.dtype) else column
        column = with_values(column, np.searchsorted(rows, repair.rows), repair.values.alias(""))
        cells = cells.with_columns(column.alias(repair.column))
    batch = values_in(folder, cells)

    findings = status.findings.join(entries, on="row", how="semi", maintain_order="left")
    notes = []
    for (name, inputs), found in findings.group_by("column", "inputs", maintain_order=True):
        flagged = found["row"].to_numpy()
        values = batch.measure(name, 0).values if name in batch.values else np.full(len(rows), np.nan)
        values = values[np.searchsorted(rows, flagged)]
        is_edited = np.zeros(len(found), bool)
        for each in [*inputs.split(SEPARATOR), *folder.config.inputs_of([name])]:
            is_edited |= np.isin(flagged, edited.get(folder.own_name(each) or "", []))
        is_outside = (values < found["lower"].to_numpy()) | (values > found["upper"].to_numpy())
        for value in values[is_edited & is_outside][:1]:
            notes.append(f"The new {name}, {shown(folder.unit(name), value)}, is outside its bounds too.")
        if not is_edited.all():
            notes.append(f"The flagged {name} is not corrected, and passes as it came.")
    return list(dict.fromkeys(notes))[:_MAX_NOTES]
