"""Writes the approved and corrected rows that a run set aside, as the input had them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints
from outlier_checks.common.errors import ChecksFailed, DataError
from outlier_checks.common.table import Table
from outlier_checks.decisions.repairs import corrections
from outlier_checks.engine.repairs import Repair
from outlier_checks.io import Source
from outlier_checks.io.atomic import replacing_file
from outlier_checks.io.cell_types import as_text
from outlier_checks.io.file_chunk import FileChunk
from outlier_checks.io.formats import family_of
from outlier_checks.io.jsonl.reader import JsonChunk
from outlier_checks.io.jsonl.records import with_member
from outlier_checks.report.text import counted
from outlier_checks.store.run_reader import RunFolder


@dataclass(frozen=True)
class Released:
    path: Path
    approved: int
    corrected: int
    undecided: int  # quarantined rows that still wait
    already_clean: int  # approved or corrected rows that the clean file has

    @property
    def rows(self) -> int:
        return self.approved + self.corrected

    def __str__(self) -> str:
        parts = f"{self.approved:,} approved, {self.corrected:,} corrected"
        text = f"Released {counted(self.rows, 'row')} ({parts}) to {self.path}."
        if self.already_clean:
            text += f" Left out {counted(self.already_clean, 'row')} that the clean file already has."
        if self.undecided:
            text += f" Still undecided: {counted(self.undecided, 'row')}."
        return text


def release(folder: RunFolder, settled: pl.DataFrame) -> Released:
    folder.check_current()
    if not folder.summary["passed"]:
        raise ChecksFailed(
            f"The run failed ({'; '.join(folder.summary['failures'])}), so it has no clean rows to add to. "
            "Run the check again: it applies the decisions first, and its clean file will have these rows."
        )
    quarantined, dropped = folder.outcomes.quarantined_rows, folder.outcomes.dropped_rows
    passing = settled.filter(pl.col("decision") != "rejected")
    chosen = passing.filter(np.isin(passing["row"].to_numpy(), np.concatenate([quarantined, dropped])))
    rows = chosen["row"].to_numpy()
    repairs, refused = corrections(chosen, folder.cells(rows), folder.identities, folder.codec)
    for row, problem in refused.items():
        raise DataError(f"Row {row} cannot be released. {problem}")

    # The quarantine file gives the dialect, even where it has no rows.
    files = [("quarantine", quarantined), *[("dropped", dropped)] * bool(np.isin(rows, dropped).any())]
    extension = folder.summary["extension"]
    path = folder.path / f"released.{extension}"
    has_header = family_of(extension) != "jsonl"
    sources = [(folder.output(name), numbers) for name, numbers in files if len(numbers) or has_header]
    with replacing_file(path) as temporary:
        temporary.touch()
        if sources:
            with sources[0][0].writer(temporary, extension) as writer:
                for source, numbers in sources:
                    ours = folder.summary["our_columns"] if numbers is quarantined else []
                    for chunk in _chosen(source, numbers, rows, repairs):
                        writer.write(cast(FileChunk, chunk).drop(ours))
        folder.check_current()
    corrected = len(chosen.filter(decision="corrected"))
    undecided = len(np.setdiff1d(quarantined, settled["row"].to_numpy()))
    return Released(path, len(rows) - corrected, corrected, undecided, len(passing) - len(rows))


def _chosen(source: Source, numbers: Ints, wanted: Ints, repairs: Sequence[Repair]) -> Iterator[Table]:
    """`numbers` are the input's row numbers of all the rows of `source`."""
    start = 0
    for chunk in source.chunks():
        rows = numbers[start : (start := start + len(chunk))]
        chunk, rows = chunk.filter(keep := np.isin(rows, wanted)), rows[keep]
        for repair in repairs:
            if (here := np.isin(repair.rows, rows)).any():
                places, values = np.searchsorted(rows, repair.rows[here]), repair.values.filter(here)
                if family_of(source.extension) == "csv":
                    values = as_text(values)
                if isinstance(chunk, JsonChunk) and repair.column not in chunk.columns.names:
                    chunk = _with_new_key(chunk, repair.column, places, values)
                else:
                    chunk = chunk.replace(repair.column, places, values)
        yield chunk


def _with_new_key(chunk: JsonChunk, key: str, places: Ints, values: pl.Series) -> JsonChunk:
    """A key of the input that none of the records set aside has."""
    pairs = zip(chunk.records.gather(places), values, strict=True)
    edited = pl.Series([with_member(record, key, value) for record, value in pairs])
    return replace(chunk, records=chunk.records.clone().scatter(places, edited))
