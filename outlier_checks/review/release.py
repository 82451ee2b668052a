"""Writes the approved and corrected rows that a run set aside, as the input had them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import numpy as np
import polars as pl

from outlier_checks.arrays import Ints
from outlier_checks.engine.repairs import Repair
from outlier_checks.errors import ChecksFailed, DataError
from outlier_checks.files import Chunk, Source
from outlier_checks.files.atomic import replacing_file
from outlier_checks.files.values import as_text
from outlier_checks.review.folder import RunFolder
from outlier_checks.review.repairing import corrections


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
        text = f"Released {_rows(self.rows)} ({parts}) to {self.path}."
        if self.already_clean:
            text += f" Left out {_rows(self.already_clean)} that the clean file already has."
        if self.undecided:
            text += f" Still undecided: {_rows(self.undecided)}."
        return text


def release(folder: RunFolder, settled: pl.DataFrame) -> Released:
    folder.check_current()
    if not folder.summary["passed"]:
        raise ChecksFailed(
            f"The run failed ({'; '.join(folder.summary['failures'])}), so it has no clean rows to add to. "
            "Run the check again: it applies the decisions first, and its clean file will have these rows."
        )
    quarantined, dropped = folder.verdict.quarantined_rows, folder.verdict.dropped_rows
    passing = settled.filter(pl.col("decision") != "rejected")
    chosen = passing.filter(np.isin(passing["row"].to_numpy(), np.concatenate([quarantined, dropped])))
    rows = chosen["row"].to_numpy()
    repairs, refused = corrections(chosen, folder.cells(rows), folder.identities)
    for row, problem in refused.items():
        raise DataError(f"Row {row} cannot be released. {problem}")

    # The quarantine file gives the dialect, even where it has no rows.
    files = [("quarantine", quarantined), *[("dropped", dropped)] * bool(np.isin(rows, dropped).any())]
    extension = folder.summary["extension"]
    path = folder.path / f"released.{extension}"
    has_header = "json" not in extension
    sources = [(folder.output(name), numbers) for name, numbers in files if len(numbers) or has_header]
    with replacing_file(path) as temporary:
        temporary.touch()
        if sources:
            with sources[0][0].writer(temporary, extension) as writer:
                for source, numbers in sources:
                    ours = folder.summary["our_columns"] if numbers is quarantined else []
                    for chunk in _chosen(source, numbers, rows, repairs):
                        writer.write(chunk.drop(ours))
        if extension == "xlsx":
            _remove_times(temporary)
        folder.check_current()
    corrected = len(chosen.filter(decision="corrected"))
    undecided = len(np.setdiff1d(quarantined, settled["row"].to_numpy()))
    return Released(path, len(rows) - corrected, corrected, undecided, len(passing) - len(rows))


def _chosen(source: Source, numbers: Ints, wanted: Ints, repairs: Sequence[Repair]) -> Iterator[Chunk]:
    """`numbers` are the input's row numbers of all the rows of `source`."""
    start = 0
    for chunk in source.chunks():
        rows = numbers[start : (start := start + len(chunk))]
        chunk, rows = chunk.filter(keep := np.isin(rows, wanted)), rows[keep]
        for repair in repairs:
            if (here := np.isin(repair.rows, rows)).any():
                values = repair.values.filter(here)
                if source.extension.startswith(("csv", "tsv")):
                    values = as_text(values)
                chunk = chunk.replace(repair.column, np.searchsorted(rows, repair.rows[here]), values)
        yield chunk


def _remove_times(path: Path) -> None:
    """A workbook notes when it was saved, which would make each release a different file."""
    with ZipFile(path) as package:
        members = {name: package.read(name) for name in package.namelist()}
    with ZipFile(path, "w") as package:
        for name, data in members.items():
            if name == "docProps/core.xml":
                data = re.sub(rb"<(\w+:(?:created|modified))\b.*?</\1>", b"", data)
            package.writestr(ZipInfo(name), data, ZIP_DEFLATED)


def _rows(number: int) -> str:
    return f"{number:,} row{'s' * (number != 1)}"
