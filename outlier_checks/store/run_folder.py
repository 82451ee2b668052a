"""Finds and reads run folders, on a local disk or in a remote store."""

import json
import os
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

from outlier_checks.common.errors import DataError
from outlier_checks.common.locations import Location, child, location, without_credentials
from outlier_checks.io.remote import TEMPORARY_PREFIX, Remote, StoreError, concurrently

RUN_FORMAT = "outlier-checks-run"
RUN_FORMAT_VERSION = 1
SUMMARY = "summary.json"
_RUN_MARKERS = {SUMMARY, "findings.parquet"}


class RunReplaced(DataError):
    """A rerun has replaced the run that was being read, so its row numbers no longer apply."""


@dataclass(frozen=True)
class StoredRun:
    """A run folder, and its summary as it was when the folder was opened."""

    location: Location
    summary: dict[str, Any]

    @classmethod
    def open(cls, place: str | os.PathLike[str]) -> Self:
        return cls(location(place), read_summary(place))

    def __str__(self) -> str:
        return without_credentials(self.location)

    def __repr__(self) -> str:
        return f"StoredRun({str(self)!r})"

    def file(self, name: str) -> Path:
        """One of the run's files or folders as a local path, which does not exist if the run lacks it.

        A remote one is downloaded once, and kept until the process ends.
        """
        if isinstance(self.location, Path):
            return self.location / name
        identity = sha256(f"{self.location} {self.summary.get('run_id')}".encode()).hexdigest()[:24]
        path = Path(_downloads().name, identity, name)
        if name in self.summary["files"] and PurePosixPath(name).name == name and not path.exists():
            remote = Remote(self.location)
            files = remote.files()
            prefix = _prefix_of_run(remote, files) or ""
            with TemporaryDirectory(dir=_downloads().name) as folder:
                wanted = [
                    file for file in files if f"{file}/".startswith(f"{prefix}{name}/") and "/../" not in file
                ]
                try:
                    concurrently(lambda file: remote.download(file, Path(folder, file)), wanted)
                finally:
                    self.check_current()
                path.parent.mkdir(exist_ok=True)
                if wanted and not path.exists():
                    Path(folder, prefix, name).replace(path)
        return path

    def check_current(self) -> None:
        """Call this after reading a file, since a rerun may replace the folder at any moment."""
        if read_summary(self.location).get("run_id") != self.summary.get("run_id"):
            raise RunReplaced(f"A newer run has replaced {self}. Open it again to see its rows.")


class RunList(NamedTuple):
    runs: list[StoredRun]  # sorted by location
    problems: dict[str, str]  # for each damaged, foreign or newer folder, a message that names it


def list_runs(place: str | os.PathLike[str]) -> RunList:
    """The run folders at any depth in `place`, or `place` itself if it is one. None if it does not exist.

    A store that cannot be reached raises, so that it is never taken for an empty one.
    """
    root = location(place)

    def opened(folder: Location) -> StoredRun | DataError:
        try:
            return StoredRun(folder, read_summary(folder))
        except StoreError:
            raise
        except DataError as error:
            return error

    folders: list[Location]
    if isinstance(root, Path):
        folders = [*sorted(_local_candidates(root))]
        results = list(map(opened, folders))
    else:
        folders = [child(root, name) if name else root for name in _remote_candidates(Remote(root).files())]
        results = concurrently(opened, folders)
    return RunList(
        [result for result in results if isinstance(result, StoredRun)],
        {
            without_credentials(folder): str(result)
            for folder, result in zip(folders, results, strict=True)
            if isinstance(result, DataError)
        },
    )


def _local_candidates(root: Path) -> Iterator[Path]:
    """Folders that look like runs or cannot be listed. Each comes once, even if a link leads to it too."""
    waiting, seen = deque([root]), set()
    while waiting:
        folder = waiting.popleft()
        try:
            if (real := os.path.realpath(folder)) in seen:
                continue
            seen.add(real)
            entries = list(os.scandir(folder))
        except FileNotFoundError:
            continue
        except OSError:
            yield folder
            continue
        if any(entry.name in _RUN_MARKERS for entry in entries):
            yield folder
        for entry in entries:
            if not entry.name.startswith(".") and os.path.isdir(entry):  # noqa: PTH112 - false for a link loop
                (waiting.append if entry.is_symlink() else waiting.appendleft)(Path(entry))


def _remote_candidates(files: Collection[str]) -> list[str]:
    folders = set()
    for file in files:
        *parents, name = file.split("/")
        if name == SUMMARY and parents and parents[-1].startswith(TEMPORARY_PREFIX):
            parents.pop()
        if name in _RUN_MARKERS and not any(parent.startswith(".") for parent in parents):
            folders.add("/".join(parents))
    return sorted(folders)


def read_summary(place: str | os.PathLike[str]) -> dict[str, Any]:
    """The summary of one run folder."""
    path = location(place)
    if isinstance(path, str):
        remote = Remote(path)
        if (content := remote.read(SUMMARY)) is None:
            files = remote.files()
            prefix = _prefix_of_run(remote, files)
            if prefix is None or (content := remote.read(prefix + SUMMARY) or remote.read(SUMMARY)) is None:
                raise _not_a_run(path, f"it has no {SUMMARY}" if files else "it does not exist")
        return _parse_summary(content, path)
    file = path / SUMMARY
    try:
        if not file.is_file():
            reason = f"it has no {SUMMARY}" if path.is_dir() else "it is a file"
            raise _not_a_run(path, reason if path.exists() else "it does not exist")
        return _parse_summary(file.read_bytes(), path)
    except OSError as error:
        raise DataError(f"Cannot read {file}: {error.strerror}. Check its permissions.") from error


def _prefix_of_run(remote: Remote, files: Collection[str]) -> str | None:
    """Where a remote folder has a whole run: at the top, or in the upload that is being copied there."""
    if SUMMARY in files:
        return ""
    for file in sorted(files, reverse=True):  # the names of uploads sort by time
        prefix = file.removesuffix(SUMMARY)
        if prefix.startswith(TEMPORARY_PREFIX) and prefix.endswith("/") and (content := remote.read(file)):
            present = {other.split("/")[1] for other in files if other.startswith(prefix)}
            if present >= set(_parse_summary(content, remote.url)["files"]):
                return prefix
    return None


def _parse_summary(content: bytes, folder: Location) -> dict[str, Any]:
    def damaged() -> DataError:
        file = without_credentials(child(folder, SUMMARY))
        return DataError(f"{file} is damaged. Remove the folder and run the check again.")

    try:
        summary = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise damaged() from error
    if not isinstance(summary, dict) or summary.get("format") != RUN_FORMAT:
        raise _not_a_run(folder, f"its {SUMMARY} was not written by outlier-checks")
    version, files = summary.get("format_version"), summary.get("files")
    if type(version) is int and version > RUN_FORMAT_VERSION:
        raise DataError(
            f"{without_credentials(folder)} was written by a newer outlier-checks (run format {version}; "
            f"this one reads {RUN_FORMAT_VERSION}). Upgrade outlier-checks."
        )
    names_files = isinstance(files, list) and all(isinstance(name, str) for name in files)
    if type(version) is not int or version < 1 or not names_files:
        raise damaged()
    return summary


def _not_a_run(folder: Location, reason: str) -> DataError:
    return DataError(
        f"{without_credentials(folder)} is not a run folder: {reason}. "
        "Give a folder that `check --out` wrote."
    )


@cache
def _downloads() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="outlier-checks-runs-")
