"""The run folder: replaced whole, and only if everything in it is ours."""

import ctypes
import errno
import json
import os
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from outlier_checks.common.errors import DataError
from outlier_checks.io import atomic

RUN_FORMAT = "outlier-checks-run"
RUN_FORMAT_VERSION = 1
SUMMARY = "summary.json"

_RELEASED = re.compile(r"released\.(csv|tsv|tab|psv|txt|dat|jsonl|ndjson|json|parquet|pq|xlsx)(\.gz)?")
_LITTER = {".ds_store", "thumbs.db", "desktop.ini", ".directory"}
_COMPANION = re.compile(r"(?:\._|~\$)(.+)|\.~lock\.(.+)#|\.(.+)\.crc")  # macOS, Excel, LibreOffice, Hadoop
_MOST_LISTED = 5


@contextmanager
def replacing_folder(path: Path, inputs: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield an empty folder, which becomes `path` if the block ends well."""
    with atomic.explaining_write_errors(path):
        target = atomic.real_path(path)
        _check_place(path, target, inputs)
        with atomic.staging(target) as staged:
            name = zlib.crc32(os.fsencode(target.name.casefold()))
            turn = target.with_name(f"{atomic.TEMPORARY_PREFIX}{name:x}")
            with atomic.locked(turn):
                _check_contents(path, target)
            staged.mkdir()
            yield staged
            for entry in [*staged.rglob("*"), staged]:
                atomic.sync(entry)
            with atomic.locked(turn):
                _check_place(path, target, inputs)
                _check_contents(path, target)
                for entry in staged.iterdir():
                    atomic.keep_restrictions(target / entry.name, entry)
                atomic.keep_restrictions(target, staged)
                _swap(staged, target)
            atomic.sync(target.parent)


def read_summary(path: Path) -> dict[str, Any]:
    """The summary of the run folder `path`."""
    file = path / SUMMARY
    damaged = f"{file} is damaged. Remove the folder and run the check again."
    try:
        if not file.is_file():
            reason = f"it has no {SUMMARY}" if path.is_dir() else "it is a file"
            raise _not_a_run(path, reason if path.exists() else "it does not exist")
        summary = json.loads(file.read_bytes())
    except OSError as error:
        raise DataError(f"Cannot read {file}: {error.strerror}. Check its permissions.") from error
    except (ValueError, RecursionError) as error:
        raise DataError(damaged) from error
    if not isinstance(summary, dict) or summary.get("format") != RUN_FORMAT:
        raise _not_a_run(path, f"its {SUMMARY} was not written by outlier-checks")
    version, files = summary.get("format_version"), summary.get("files")
    if type(version) is int and version > RUN_FORMAT_VERSION:
        raise DataError(
            f"{path} was written by a newer outlier-checks (run format {version}; this one reads "
            f"{RUN_FORMAT_VERSION}). Upgrade outlier-checks."
        )
    names_files = isinstance(files, list) and all(isinstance(name, str) for name in files)
    if version != RUN_FORMAT_VERSION or not names_files:
        raise DataError(damaged)
    return summary


def _not_a_run(path: Path, reason: str) -> DataError:
    return DataError(f"{path} is not a run folder: {reason}. Give a folder that `check --out` wrote.")


def _check_place(path: Path, target: Path, inputs: Sequence[Path]) -> None:
    if not target.exists():
        return
    if not target.is_dir():
        raise DataError(f"Cannot write the run to {path}: it is a file. Give the name of a folder.")
    for source in inputs:
        # Each step of the path counts, both where it stands and where it leads.
        steps = [source.absolute(), *source.absolute().parents]
        places = [source.resolve(), *(step.parent.resolve() for step in steps if step.name != "..")]
        if any(_is_within(place, target) for place in places):
            raise DataError(
                f"Cannot write the run to {path}: it holds the input {source}, and a run replaces its "
                "whole folder. Choose another folder."
            )
    if os.path.ismount(target):
        raise _unmovable(path, "a mount point")
    if Path().samefile(target):
        raise _unmovable(path, "the current directory")
    if not os.access(target, os.W_OK):
        raise DataError(f"Cannot write the run to {path}: it is read-only. Choose another folder.")


def _is_within(place: Path, folder: Path) -> bool:
    return any(step.exists() and step.samefile(folder) for step in [place, *place.parents])


def _unmovable(path: Path, what: str) -> DataError:
    return DataError(
        f"Cannot write the run to {path}: it is {what}, and a run replaces its whole folder. "
        f"Give a folder inside it, such as {path / 'run'}."
    )


def _check_contents(path: Path, target: Path) -> None:
    entries = list(target.iterdir()) if target.exists() else []
    written: set[str] = set()
    if target / SUMMARY in entries:
        try:
            written = {SUMMARY, *read_summary(path)["files"]}
        except DataError as error:
            raise DataError(f"Cannot replace {path}, so choose a new or empty folder. {error}") from error
    strangers = sorted(entry.name for entry in entries if not _is_ours(entry.name, written))
    if strangers:
        listed = ", ".join(strangers[:_MOST_LISTED])
        if len(strangers) > _MOST_LISTED:
            listed += f" and {len(strangers) - _MOST_LISTED} more"
        raise DataError(
            f"Cannot write the run to {path}: a run replaces its whole folder, and this one holds files "
            f"that are not part of a run ({listed}). Move them away, or choose a new or empty folder."
        )


def _is_ours(name: str, written: set[str]) -> bool:
    if name in written or name.lower() in _LITTER or name.startswith(atomic.TEMPORARY_PREFIX):
        return True
    if companion := _COMPANION.fullmatch(name):
        return _is_ours("".join(companion.groups("")), written)
    as_quarantine = name.startswith("released.") and name.replace("released", "quarantine", 1) in written
    return bool(written) and (as_quarantine or _RELEASED.fullmatch(name) is not None)


def _swap(staged: Path, target: Path) -> None:
    if target.exists():
        if _exchange(staged, target):
            return
        try:
            atomic.set_aside(target, staged)
        except OSError as error:
            if error.errno in (errno.EBUSY, errno.EXDEV):  # such as a bind mount, which ismount misses
                raise _unmovable(target, "a mount point or cannot be moved") from error
            raise
    staged.rename(target)


def _exchange(first: Path, second: Path) -> bool:
    """Let two paths trade places in one step. False where the system or the disk cannot."""
    if sys.platform == "win32":
        return False
    libc = ctypes.CDLL(None)
    current_directory, exchange = -100, 2  # AT_FDCWD; RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS
    one, other = os.fsencode(first), os.fsencode(second)
    if hasattr(libc, "renameat2"):
        return libc.renameat2(current_directory, one, current_directory, other, exchange) == 0
    return hasattr(libc, "renamex_np") and libc.renamex_np(one, other, exchange) == 0
