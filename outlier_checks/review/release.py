"""Writes the approved and corrected rows that a run set aside, in the format of its input."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints
from outlier_checks.common.errors import ChecksFailed, DataError
from outlier_checks.common.locations import Location, child, without_credentials
from outlier_checks.common.rounding import counted
from outlier_checks.common.table_protocol import Table
from outlier_checks.decisions.corrections import correction_repairs
from outlier_checks.decisions.entries import RELEASED, RELEASED_IN_FOLDER
from outlier_checks.decisions.matching import names_one_row
from outlier_checks.engine.repairs import Repair
from outlier_checks.io import Source, open_writer
from outlier_checks.io.atomic import replacing_file
from outlier_checks.io.cell_types import as_text
from outlier_checks.io.file_chunk import FileChunk
from outlier_checks.io.formats import file_type_of
from outlier_checks.io.jsonl.reader import JsonChunk
from outlier_checks.io.jsonl.records import with_member
from outlier_checks.review.entries import row_entries, signature, signed
from outlier_checks.review.status import Status
from outlier_checks.store.ledger import Ledger
from outlier_checks.store.run_reader import RunFolder


@dataclass(frozen=True)
class Released:
    path: Location
    approved: int
    corrected: int
    undecided: int  # quarantined rows that still wait
    already_clean: int  # approved or corrected rows that a clean file has
    retracted: int = 0  # rows of earlier releases whose decision was reversed
    retractions: Location | None = None  # the file that has those rows
    notes: Sequence[str] = ()

    @property
    def rows(self) -> int:
        return self.approved + self.corrected

    def __str__(self) -> str:
        parts = f"{self.approved:,} approved, {self.corrected:,} corrected"
        text = f"Released {counted(self.rows, 'row')} ({parts}) to {without_credentials(self.path)}."
        if self.already_clean:
            text += f" Left out {counted(self.already_clean, 'row')} that a clean file already has."
        if self.undecided:
            text += f" Still undecided: {counted(self.undecided, 'row')}."
        if self.retracted:
            text += (
                f"\nRetracted {counted(self.retracted, 'row')} of earlier releases: delete those in "
                f"{without_credentials(self.retractions)} before you load this release."
            )
        return "\n".join([text, *self.notes])


def is_reversed() -> pl.Expr:
    """Whether a released row's decision has changed since. Needs `decision_now` and `changes_now` joined."""
    then, now = (
        pl.col(name).list.eval(pl.element().struct.json_encode()).list.sort()
        for name in ("changes", "changes_now")
    )
    return (pl.col("decision_now").fill_null("rejected") == "rejected") | then.ne_missing(now)


def releasable(folder: RunFolder, status: Status) -> pl.DataFrame:
    """The approvals and corrections of rows that were set aside, in the order of a released file."""
    passing = status.settled.filter(pl.col("decision") != "rejected")
    parts = (folder.outcomes.quarantined_rows, folder.outcomes.dropped_rows)
    return pl.concat(passing.filter(np.isin(passing["row"].to_numpy(), rows)) for rows in parts)


def own_releases(folder: RunFolder, status: Status, runs_of_batch: Iterable[str] = ()) -> pl.DataFrame:
    """The release entries that delivered this run's own rows, rather than equal rows of another batch."""
    releases = status.releases
    is_of_batch = releases["run_id"].is_in([folder.run_id, *runs_of_batch])
    is_of_batch |= (releases["input"] == (folder.summary["input"]["sha256"] or "")).fill_null(False)
    is_certain = releases["is_identical"] & (is_of_batch | names_one_row(releases, folder.config))
    # A row with changed cells counts only in the same batch, and while the released decision fits it.
    changed = releases.filter(is_of_batch & ~is_certain)
    changed = changed.join(status.pairs, left_on=["row", "about"], right_on=["row", "id"], how="semi")
    return pl.concat([releases.filter(is_certain), changed])


def release_entries(folder: RunFolder, status: Status, chosen: pl.DataFrame, release: int) -> pl.DataFrame:
    """The entries that record the release of the decisions `chosen`, which have their `place` in the file."""
    entries = row_entries(folder, status, chosen["row"].to_numpy()).drop("changes", "about")
    return entries.join(chosen.select("row", "changes", "place", about="id"), on="row").with_columns(
        release=release, input=pl.lit(folder.summary["input"]["sha256"], pl.String)
    )


def release_in_folder(folder: RunFolder, status: Status, ledger: Ledger | None, by: str | None) -> Released:
    """Replace released.EXT in the run folder. It leaves out what `release --new` has delivered."""
    folder.run.check_current()
    if not folder.summary["passed"]:
        raise ChecksFailed(
            f"The run failed ({'; '.join(folder.summary['failures'])}), so it has no clean rows to add to. "
            "Run the check again: it applies the decisions first, and its clean file will have these rows."
        )
    extension = folder.summary["extension"]
    path = child(folder.run.location, f"released.{extension}")
    status.refresh()
    is_recorded = ledger is not None and len(releasable(folder, status)) > 0
    with ledger.writing() if ledger and is_recorded else nullcontext(), replacing_file(path) as file:
        status.refresh()
        earlier = own_releases(folder, status)
        delivered = earlier.filter(decision=RELEASED)
        chosen = releasable(folder, status).join(delivered, on="row", how="anti", maintain_order="left")
        write_rows(folder, chosen, file, extension)
        now = chosen.select("row", decision_now="decision", changes_now="changes")
        listed = earlier.join(now, on="row").filter(~is_reversed())
        new = chosen.with_columns(place=pl.int_range(pl.len())).join(listed, on="row", how="anti")
        if ledger and len(new):
            signing = signature(by, None) | {"note": without_credentials(path)}
            body = {"extension": extension, "rules": folder.summary["rules"]} | signing
            release = ledger.add_record("release in folder", body, {"rows": file.read_bytes()})
            ledger.append(signed(release_entries(folder, status, new, release), RELEASED_IN_FOLDER, signing))
        folder.run.check_current()
    corrected, set_aside = len(chosen.filter(decision="corrected")), len(releasable(folder, status))
    notes = [f"Left out {counted(set_aside - len(chosen), 'row')} that release --new has delivered."]
    return Released(
        path,
        approved=len(chosen) - corrected,
        corrected=corrected,
        undecided=len(np.setdiff1d(folder.outcomes.quarantined_rows, status.settled["row"].to_numpy())),
        already_clean=len(status.settled.filter(pl.col("decision") != "rejected")) - set_aside,
        notes=notes if set_aside > len(chosen) else [],
    )


def write_rows(folder: RunFolder, chosen: pl.DataFrame, path: Path, extension: str) -> None:
    """Write the rows of the decisions `chosen`, corrected: first the quarantined ones, then the dropped."""
    rows = np.sort(chosen["row"].to_numpy())
    repairs, refused = correction_repairs(chosen, folder.cells(rows), folder.identifier, folder.codec)
    for row, problem in refused.items():
        raise DataError(f"Row {row} of {folder.run} cannot be released. {problem}")
    quarantined, dropped = folder.outcomes.quarantined_rows, folder.outcomes.dropped_rows
    # The quarantine file gives the dialect, even where it has no rows.
    files = [("quarantine", quarantined)]
    if np.isin(rows, dropped).any():
        files.append(("dropped", dropped))
    has_header = file_type_of(folder.summary["extension"]) != "jsonl"
    sources = [(folder.output(name), numbers) for name, numbers in files if len(numbers) or has_header]
    path.touch()
    if sources:
        with open_writer(sources[0][0], path, extension) as writer:
            for source, numbers in sources:
                ours = folder.summary["our_columns"] if numbers is quarantined else []
                for chunk in chosen_chunks(source, numbers, rows, repairs):
                    writer.write(cast(FileChunk, chunk).drop(ours))


def chosen_chunks(
    source: Source, numbers: Ints, wanted: Ints, repairs: Sequence[Repair] = ()
) -> Iterator[Table]:
    """The `wanted` rows of a source whose rows have these `numbers`, repaired."""
    start = 0
    for chunk in source.chunks():
        rows = numbers[start : start + len(chunk)]
        start += len(chunk)
        keep = np.isin(rows, wanted)
        chunk, rows = chunk.filter(keep), rows[keep]
        for repair in repairs:
            if (here := np.isin(repair.rows, rows)).any():
                places, values = np.searchsorted(rows, repair.rows[here]), repair.values.filter(here)
                if file_type_of(source.extension) == "csv":
                    values = as_text(values)
                if isinstance(chunk, JsonChunk) and repair.column not in chunk.columns.names:
                    chunk = _with_new_key(chunk, repair.column, places, values)
                else:
                    chunk = chunk.replace(repair.column, places, values)
        yield chunk


def _with_new_key(chunk: JsonChunk, key: str, places: Ints, values: pl.Series) -> JsonChunk:
    """Sets a key of the input that none of the records set aside has."""
    pairs = zip(chunk.records.gather(places), values, strict=True)
    edited = pl.Series([with_member(record, key, value) for record, value in pairs])
    return replace(chunk, records=chunk.records.clone().scatter(places, edited))
