"""`release --new`: delivers each approved or corrected row of many runs exactly once.

A release takes two transactions. The first stores its rows in the ledger, with the bytes of its files. The
second writes the files and marks the release as written. If a kill comes between them, a retry writes the
same files; a release to another file takes the rows over, unless the first file did appear.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

import numpy as np
import polars as pl

from outlier_checks.common.errors import ConfigError, DataError
from outlier_checks.common.locations import Location, child, location, without_credentials
from outlier_checks.common.rounding import counted
from outlier_checks.decisions.entries import RELEASED, RELEASED_IN_FOLDER, RELEASES, in_force
from outlier_checks.decisions.identity import RowIdentifier
from outlier_checks.decisions.matching import names_one_row, same_rows
from outlier_checks.io import open_writer
from outlier_checks.io.atomic import replacing_file
from outlier_checks.io.cell_types import as_text
from outlier_checks.io.formats import file_type_of, plain_extension
from outlier_checks.io.remote import Remote, StoreError
from outlier_checks.review.entries import signature, signed
from outlier_checks.review.release import (
    Released,
    is_reversed,
    own_releases,
    releasable,
    release_entries,
    write_rows,
)
from outlier_checks.review.session import Review
from outlier_checks.store.history import same_rules
from outlier_checks.store.ledger import Ledger
from outlier_checks.store.run_folder import RUN_FORMAT, SUMMARY, StoredRun
from outlier_checks.store.run_reader import RunFolder, read_kept_rows

Record = dict[str, Any]
_ROW = ["run_id", "row"]
_RELEASE_COLUMNS = ["content", "copy", "about", "release", "place", "changes", "note"]


class RunSet(Protocol):
    """What a release needs of `Runs`."""

    rules: dict[str, Any]
    stored: dict[str, StoredRun]
    unreadable: dict[str, str]
    findings: pl.DataFrame

    @property
    def statuses(self) -> pl.DataFrame: ...
    def review(self, run_id: str) -> Review: ...
    def refresh(self) -> bool: ...


def release_new(runs: RunSet, ledger: Ledger, out: Location, by: str | None) -> Released:
    out = out.resolve() if isinstance(out, Path) else out
    signing = signature(by, None) | {"note": without_credentials(out)}
    extension = _extension(out)
    for run in runs.stored.values():
        run_folder = run.location.resolve() if isinstance(run.location, Path) else run.location
        if Path(out).is_relative_to(run_folder):
            raise ConfigError(
                f"{signing['note']} is in the run folder {run}, which a rerun replaces. Write it elsewhere."
            )
    _ = runs.statuses  # slow, so it is done before other writers have to wait
    with ledger.writing():
        notes = _settle_interrupted(ledger, runs.rules, signing)
        record = next((each for each in _releases(ledger) if each["note"] == signing["note"]), None)
        if record and not same_rules(record["rules"], runs.rules):
            raise ConfigError(f"{signing['note']} is a release of other rules. Choose another name.")
        if record:
            notes.append(
                f"These are the same rows that were released to this file on {record['time'][:10]}. "
                "For rows decided since, give a new --out."
            )
        elif _content(out):
            raise DataError(
                f"{signing['note']} exists, and is not a release of this ledger. Choose another name."
            )
        else:
            runs.refresh()
            with TemporaryDirectory() as folder:
                record = _NewRelease(runs, ledger, Path(folder), extension, signing).record()
    with ledger.writing():
        if not (state := next((each for each in _releases(ledger) if each["id"] == record["id"]), None)):
            raise DataError(
                "Another release ran at the same time, and has taken these rows. Nothing was written."
            )
        files = ledger.files(record["id"])
        for name, place in {"retractions": _retractions_file(out), "rows": out}.items():
            if name in files:
                with replacing_file(place) as file:
                    file.write_bytes(files[name])
        if not state["is_written"]:
            ledger.add_record("release written", {"release": record["id"]})
    released = Released(out, **record["counts"], notes=[*record["notes"], *notes])
    return replace(released, retractions=_retractions_file(out)) if released.retracted else released


def _releases(ledger: Ledger) -> list[Record]:
    """The releases that were not cancelled, each with `is_written`."""
    ends = {each["release"]: each["kind"] for each in ledger.records("release written", "release cancelled")}
    records = [each for each in ledger.records("release") if ends.get(each["id"]) != "release cancelled"]
    return [each | {"is_written": each["id"] in ends} for each in records]


def _settle_interrupted(ledger: Ledger, rules: Mapping[str, Any], signing: Record) -> list[str]:
    """An interrupted release to another file counts if its file is there, and is cancelled otherwise."""
    notes = []
    for each in _releases(ledger):
        if each["is_written"] or each["note"] == signing["note"] or not same_rules(each["rules"], rules):
            continue
        if _content(out := location(each["note"])) == ledger.files(each["id"])["rows"]:
            ledger.add_record("release written", {"release": each["id"]})
            notes.append(
                f"The release to {out} was interrupted, but its file is whole. Load it, if you have not."
            )
            continue
        if each["counts"]["retracted"]:
            stale = _retractions_file(out)
            if isinstance(stale, Path):
                stale.unlink(missing_ok=True)
            else:
                Remote(stale).remove([""])
        entries = ledger.entries_with({"release": [each["id"]]}).filter(release=each["id"])
        ledger.append(
            signed(entries.select(*_ROW, undoes="id"), "cancelled", signing | {"note": each["note"]})
        )
        ledger.add_record("release cancelled", {"release": each["id"]})
        notes.append(
            f"The release to {out} was interrupted before its file appeared, so this one replaces it."
        )
    return notes


class _NewRelease:
    """Chooses the rows of a release, writes its files into `folder`, and stores both in the locked ledger."""

    def __init__(self, runs: RunSet, ledger: Ledger, folder: Path, extension: str, signing: Record) -> None:
        self._runs, self._ledger, self._folder = runs, ledger, folder
        self._extension, self._signing = extension, signing
        self._id = ledger.last_record() + 1
        self._passed = [run_id for run_id, run in runs.stored.items() if run.summary["passed"]]
        self._row_hashes: Callable[[str], pl.Series] = cache(self._hash_kept_rows)
        self._taken_from: list[RunFolder] = []

    def record(self) -> Record:
        runs, files = self._runs, {}
        entries = self._ledger.read(columns=["id", "decision", "undoes", *_ROW, *_RELEASE_COLUMNS])
        if len(retracted := self._reversed(entries)):
            files["retractions"] = self._retract(retracted)
            runs.refresh()
        released = in_force(entries, RELEASES).join(retracted, on="id", how="anti")
        passing = runs.statuses.filter(
            pl.col("decision").is_in(["approved", "corrected"]), pl.col("outcome") != "clean"
        )
        waiting = passing.join(released, on=_ROW, how="anti")["run_id"]
        counts = dict.fromkeys(["approved", "corrected", "already_clean"], 0)
        parts, notes = [], []
        for run_id in (each for each in self._passed if each in waiting):
            try:
                review = runs.review(run_id)
                review.status.refresh()
                if len(review.folder.outcomes.quarantined_rows):
                    review.folder.output("quarantine")  # raises if the file was changed or removed
            except StoreError:
                raise
            except DataError as error:
                notes.append(f"The rows of one run have to wait. {error}")
                continue
            parts += self._add_run(review, counts)
        if parts:
            self._refuse_unreadable()
        if failed := len(waiting.filter(~waiting.is_in(self._passed))):
            notes.append(
                f"Not released: {counted(failed, 'decided row')} of failed runs. Check those batches again."
            )
        notes += self._released_in_folders(released)
        by_mark = {folder.formats.has_decimal_commas: folder.run for folder in self._taken_from}
        if len(by_mark) > 1:
            notes.append(
                f"Warning: {by_mark[True]} has decimal commas and {by_mark[False]} has none. Cells are "
                "released as they came, so check the numbers before you load this file."
            )
        files["rows"] = self._joined(parts or [self._empty_file()], "rows")
        undecided = len(runs.statuses.filter(pl.col("decision").is_null(), outcome="quarantined"))
        body = {"extension": self._extension, "rules": runs.rules, "notes": notes} | self._signing
        body["counts"] = counts | {"undecided": undecided, "retracted": len(retracted)}
        body["id"] = self._ledger.add_record("release", body, files)
        for folder in self._taken_from:  # last, since a rerun cannot see this release until it is committed
            folder.run.check_current()
        return body

    def _released_in_folders(self, released: pl.DataFrame) -> list[str]:
        """A note on the rows that went into a run's own released file since the last `release --new`.

        Any reviewer can write that file from the page, so whoever loads the releases may not know of it.
        """
        ours = [each["id"] for each in _releases(self._ledger) if self._is_ours(each)]
        rows = released.filter(
            pl.col("release") > max(ours, default=0),
            pl.col("run_id").is_in(self._passed),
            decision=RELEASED_IN_FOLDER,
        )
        if rows.is_empty():
            return []
        files = ", ".join(rows["note"].unique(maintain_order=True))
        return [f"Left out {counted(len(rows), 'row')} released to {files}. Load that too, if you have not."]

    def _is_ours(self, release: Record) -> bool:
        return same_rules(release["rules"], self._runs.rules)

    def _add_run(self, review: Review, counts: dict[str, int]) -> list[Path]:
        """Writes one run's rows, and records them at once so that a later run cannot repeat them."""
        folder, status = review.folder, review.status
        batch = [
            other
            for other in self._passed
            if other != folder.run_id and self._same_batch(folder.run_id, other)
        ]
        chosen = releasable(folder, status)
        chosen = chosen.join(own_releases(folder, status, batch), on="row", how="anti", maintain_order="left")
        if chosen.is_empty():
            return []
        entries = release_entries(folder, status, chosen.with_columns(place=0), self._id)
        is_clean = pl.col("row").is_in(self._in_clean_files(folder, entries.with_columns(id="row"), batch))
        counts["already_clean"] += len(chosen.filter(is_clean))
        if (chosen := chosen.filter(~is_clean)).is_empty():
            return []
        part = self._folder / f"{folder.run_id}.{self._extension}"
        write_rows(folder, chosen, part, self._extension)
        places = chosen.select("row", place=pl.int_range(pl.len()) + counts["approved"] + counts["corrected"])
        self._ledger.append(
            signed(entries.drop("place").join(places, on="row").sort("place"), RELEASED, self._signing)
        )
        for decision in ("approved", "corrected"):
            counts[decision] += len(chosen.filter(decision=decision))
        self._taken_from.append(folder)
        return [part]

    def _in_clean_files(self, folder: RunFolder, entries: pl.DataFrame, batch: list[str]) -> list[int]:
        """The ids of the entries whose rows another run's clean file has.

        In a run of the same batch, any row with the key counts. In another, it must be flagged and identical.
        """
        runs, found = self._runs, set[int]()
        ours = folder.findings.join(entries, on="row", how="semi")
        clean = runs.statuses.filter(pl.col("run_id").is_in(self._passed), outcome="clean")
        alike = runs.findings.join(ours, on=["key", "column", "value"], how="semi", nulls_equal=True)
        for run_id in set(alike.join(clean, on=_ROW, how="semi")["run_id"]) - {folder.run_id, *batch}:
            other = runs.review(run_id).folder
            pairs, _ = same_rows(other.identified, entries.filter(names_one_row(entries, folder.config)))
            found |= set(
                pairs.filter(other.outcomes.is_clean[pairs["row"].to_numpy()]).filter("is_identical")["id"]
            )
        for run_id in batch:
            other = runs.review(run_id).folder
            identifier = RowIdentifier(other.config, other.parser(), other.sample, other.own_names)
            for rows, cells in other.chunks(other.sample.columns):
                if not entries["key"].has_nulls() and other.config.key:
                    has_key = identifier.keys(cells).is_in(entries["key"].implode()).fill_null(False)
                    rows, cells = rows[has_key.to_numpy()], cells.filter(has_key)
                identified = identifier.identify(pl.Series(rows), cells)
                identifier.count_copies(identified.rows.join(entries, on="content", how="semi"))
                pairs, _ = same_rows(identified, entries)
                found |= set(pairs.filter(other.outcomes.is_clean[pairs["row"].to_numpy()])["id"])
        return list(found)

    def _same_batch(self, *run_ids: str) -> bool:
        """Whether two runs had the same input or period, or with no periods, mostly the same rows."""
        one, other = (self._runs.stored[run_id].summary for run_id in run_ids)
        if one["input"]["sha256"] and one["input"]["sha256"] == other["input"]["sha256"]:
            return True
        if all(periods := [each.get("batch", {}).get("period") for each in (one, other)]):
            return periods[0] == periods[1]
        fewer, more = sorted(map(self._row_hashes, run_ids), key=len)
        return 2 * fewer.is_in(more.implode()).sum() > len(more)

    def _hash_kept_rows(self, run_id: str) -> pl.Series:
        """Hashes of the kept rows. With no key they include the position, as batches may share rows."""
        run = self._runs.stored[run_id]
        if "review" not in run.summary or not run.summary["rows"]["input"]:
            return pl.Series(dtype=pl.UInt64)
        try:
            rows, cells = read_kept_rows(run)
        except DataError as error:
            self._runs.unreadable[str(run)] = str(error)
            return pl.Series(dtype=pl.UInt64)
        texts = [as_text(cells[name].alias("")) for name in sorted(cells.columns)]
        texts += [] if run.summary["rules"].get("key") else [pl.Series(rows)]
        return pl.DataFrame({str(index): text for index, text in enumerate(texts)}).hash_rows()

    def _refuse_unreadable(self) -> None:
        """A run that cannot be read may have some of the rows in its clean file."""
        for name, problem in self._runs.unreadable.items():
            place = location(name)
            try:
                if isinstance(place, Path):
                    files = [each.name for each in place.iterdir()]
                else:
                    files = list(Remote(place).files())
            except OSError:
                files = ["clean."]
            summary = _content(child(place, SUMMARY)) or b""
            is_foreign = summary.rstrip().endswith(b"}") and RUN_FORMAT.encode() not in summary
            if not is_foreign and any(file.startswith("clean.") for file in files):
                raise DataError(
                    f"Nothing was released, since the clean file in {name} may have some of the rows. "
                    f"{problem} Or move that folder away, if its rows were never loaded."
                )

    def _reversed(self, entries: pl.DataFrame) -> pl.DataFrame:
        """The release entries of these rules whose decision was undone or changed."""
        records = self._ledger.records("release", "release in folder")
        ours = [each["id"] for each in records if self._is_ours(each)]
        releases = in_force(entries, RELEASES).filter(pl.col("release").is_in(ours))
        decisions = in_force(entries).select(
            "content", "copy", "about", now="id", decision_now="decision", changes_now="changes"
        )
        links = [(["content", "copy"], ["content", "copy"]), (["about"], ["now"]), (["id"], ["about"])]
        later = pl.concat(
            releases.join(decisions, left_on=left, right_on=right, coalesce=False).select(
                "id", "now", "decision_now", "changes_now"
            )
            for left, right in links
        )
        latest = later.sort("now").unique("id", keep="last")
        return releases.join(latest, on="id", how="left").filter(is_reversed()).sort("id")

    def _retract(self, retracted: pl.DataFrame) -> bytes:
        """Records the retractions, and returns a file of their rows as they were released."""
        records = {each["id"]: each for each in self._ledger.records("release", "release in folder")}
        parts = []
        for (release,), entries in retracted.group_by("release", maintain_order=True):
            extension = records[release]["extension"]
            whole = self._folder / f"release-{release}.{extension}"
            whole.write_bytes(self._ledger.files(release)["rows"])
            source, start = self._newest().open_written([whole], extension), 0
            parts.append(self._folder / f"retracted-{release}.{self._extension}")
            with open_writer(source, parts[-1], self._extension) as writer:
                for chunk in source.chunks():
                    places = start + np.arange(len(chunk))
                    start += len(chunk)
                    writer.write(chunk.filter(np.isin(places, entries["place"].to_numpy())))
        undoing = retracted.select(*_ROW, undoes="id", release=self._id)
        self._ledger.append(signed(undoing, "retracted", self._signing))
        return self._joined(parts, "retractions")

    def _newest(self) -> RunFolder:
        """The newest run that can be read. Its settings are those for reading released files."""
        *older, oldest = reversed(self._runs.stored)
        for run_id in older:
            with suppress(DataError):
                return self._runs.review(run_id).folder
        return self._runs.review(oldest).folder

    def _empty_file(self) -> Path:
        folder, path = self._newest(), self._folder / f"empty.{self._extension}"
        write_rows(folder, self._runs.review(folder.run_id).status.latest.clear(), path, self._extension)
        return path

    def _joined(self, parts: list[Path], name: str) -> bytes:
        if len(parts) == 1:
            return parts[0].read_bytes()
        source = self._newest().open_written(parts, self._extension)
        path = self._folder / f"{name}.{self._extension}"
        with open_writer(source, path, self._extension) as writer:
            for chunk in source.chunks():
                writer.write(chunk)
        return path.read_bytes()


def _extension(out: Location) -> str:
    if not file_type_of(name := str(out).lower()):
        raise ConfigError(
            f"Cannot tell the format of {without_credentials(out)}. "
            "End its name in .csv, .jsonl, .parquet or .xlsx."
        )
    return plain_extension(name) + (".gz" if name.endswith(".gz") else "")


def _retractions_file(out: Location) -> Location:
    """week.retracted.csv for week.csv."""
    cut = len(str(out)) - len(_extension(out))
    return location(f"{str(out)[:cut]}retracted.{str(out)[cut:]}")


def _content(place: Location) -> bytes | None:
    """None where there is no such file."""
    if isinstance(place, str):
        return Remote(place).read()
    with suppress(OSError):
        return place.read_bytes()
    return None
