"""A reviewer's decision on some rows of a run -> entries for the ledger."""

import getpass
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import polars as pl

from outlier_checks.common.arrays import Ints
from outlier_checks.common.errors import ConfigError, DataError, missing_columns
from outlier_checks.decisions.corrections import Change, check_writable, read_change
from outlier_checks.decisions.identity import APART
from outlier_checks.review.status import Status
from outlier_checks.store.ledger import SCHEMA
from outlier_checks.store.run_reader import RunFolder

LONGEST_NAME, LONGEST_NOTE = 200, 2000


def login_name() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        return ""


def signature(folder: RunFolder, name: str | None, note: str | None) -> dict[str, pl.Expr]:
    name, note = (
        str(text).strip().encode(errors="replace").decode() for text in (name or login_name(), note or "")
    )
    if not name:
        raise ConfigError("Give your name, so that the ledger can say who decided.")
    if len(name) > LONGEST_NAME or len(note) > LONGEST_NOTE:
        raise ConfigError(f"A name has at most {LONGEST_NAME} characters, and a note {LONGEST_NOTE:,}.")
    time = datetime.now(UTC).isoformat(timespec="seconds")
    fields = {"name": name, "note": note or None, "time": time, "run_id": folder.run_id}
    return {field: pl.lit(value, pl.String) for field, value in fields.items()}


def read_changes(folder: RunFolder, rows: Ints, values: Mapping[str, Any]) -> list[Change]:
    batch, cells, changes = folder.identities, folder.cells(rows), {}
    for name, entered in values.items():
        if (own := batch.own_name(str(name))) is None:
            if name in folder.config.derive:
                inputs = ", ".join(folder.config.inputs_of([name]))
                raise ConfigError(f"{name!r} is derived. Correct the columns that it is made from: {inputs}.")
            raise missing_columns([str(name)], cells.columns)
        if own in folder.ambiguous:
            raise DataError(
                f"Several columns have the header {own!r}, so a correction could land in the wrong one. "
                "Give them different names in the input, and run the check again."
            )
        changes[own] = read_change(cells[own], entered, batch.spelling, folder.config.timezone)
        check_writable(changes[own], folder.codec)
    return list(changes.values())


def decision_entries(
    folder: RunFolder, standing: Status, rows: Ints, changes: Sequence[Change], keep_earlier: bool
) -> pl.DataFrame:
    """All but the decision and its signature. A correction may add to an earlier one of the same row."""
    chosen = pl.DataFrame({"row": rows}, {"row": pl.Int64})
    findings = standing.findings.join(chosen, on="row", how="semi")
    edits = chosen.join(
        pl.DataFrame(changes, dict.fromkeys(Change._fields, pl.String), orient="row"), how="cross"
    )
    if changes and keep_earlier:
        earlier = standing.latest.filter(decision="corrected").join(chosen, on="row", how="semi")
        earlier = earlier.select("row", "changes").explode("changes").unnest("changes")
        own = {name: folder.identities.own_name(name) or name for name in earlier["column"].unique()}
        edits = pl.concat([earlier.with_columns(pl.col("column").replace(own)), edits])
        edits = edits.unique(["row", "column"], keep="last", maintain_order=True)
    judged = findings.select("row", column=pl.col("inputs").str.split(APART)).explode("column")
    places = pl.concat([judged.drop_nulls(), edits.select("row", "column")]).unique(maintain_order=True)
    lists = {
        # JSON has no infinity.
        "findings": findings.with_columns(value=pl.when(pl.col("value").is_finite()).then("value")),
        "seen": folder.identified.with_cells(places).rename({"cell": "value"}),
        "changes": edits,
    }
    entries = folder.identified.rows.join(chosen, on="row", how="semi").with_columns(
        key=pl.when(~pl.col("key").is_in(folder.repeated_keys.implode())).then("key")
    )
    for name, items in lists.items():
        fields = [field.name for field in SCHEMA[name].inner.fields]  # type: ignore[attr-defined]
        entries = entries.join(items.group_by("row").agg(pl.struct(fields).alias(name)), on="row", how="left")
    return entries.sort("row")
