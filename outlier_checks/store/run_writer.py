"""Replaces a run folder whole, and only if a run wrote everything in it."""

import ctypes
import errno
import json
import os
import re
import stat
import sys
import time
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from outlier_checks.common.errors import DataError
from outlier_checks.common.locations import Location, location, without_credentials
from outlier_checks.io import atomic
from outlier_checks.io.remote import TEMPORARY_PREFIX, Remote, StoreError, concurrently
from outlier_checks.store.run_folder import SUMMARY, read_summary

_RELEASED = re.compile(r"released\.(csv|tsv|tab|psv|txt|dat|jsonl|ndjson|json|parquet|pq|xlsx)(\.gz)?")
_DESKTOP_FILES = {".ds_store", "thumbs.db", "desktop.ini", ".directory"}
_COMPANION = re.compile(r"(?:\._|~\$)(.+)|\.~lock\.(.+)#|\.(.+)\.crc")  # macOS, Excel, LibreOffice, Hadoop
_MAX_LISTED = 5
_LOCK = "lock.json"  # in an upload that is replacing the run; lists the folder's names that belong to runs
_LOCK_SECONDS = 10.0  # a lock that is held for longer, plus the time to copy, was left by a killed run
_COPIED_BYTES_PER_SECOND = 20e6


def replacing_folder(
    place: Location, inputs: Sequence[Location] = (), lock_seconds: float = _LOCK_SECONDS
) -> AbstractContextManager[Path]:
    """Yield an empty local folder, whose files replace the run folder `place` if the block succeeds."""
    path, sources = location(place), [location(source) for source in _one_for_each_folder(inputs)]
    if isinstance(path, Path):
        return _replacing_local(path, [source for source in sources if isinstance(source, Path)])
    return RemoteRunUpload(path, sources, lock_seconds).staging()


def _one_for_each_folder(inputs: Sequence[Location]) -> Iterable[Location]:
    """One input file from each folder. That is enough to check where they are, and there may be thousands."""

    def place(source: Location) -> object:
        with suppress(OSError):
            if stat.S_ISREG(os.lstat(source).st_mode):
                return os.path.split(source)[:1]
        return source

    return {place(source): source for source in inputs}.values()


class RemoteRunUpload:
    """Replaces a run folder in a store that cannot swap folders.

    The new run is uploaded to a hidden subfolder while the old one stays whole. Then the old summary is
    removed, the files are copied up within the store, and the new summary is copied last. So a folder with
    a summary always holds one whole run, and while it has none, our readers use the subfolder.
    """

    def __init__(
        self, url: str, inputs: Sequence[Location] = (), lock_seconds: float = _LOCK_SECONDS
    ) -> None:
        self._remote, self._lock_seconds = Remote(url, "write the run to"), lock_seconds
        self._prefix = f"{TEMPORARY_PREFIX}{time.time_ns():x}{os.urandom(4).hex()}/"
        self.url = self._remote.url + "/" + self._prefix.rstrip("/")  # where Spark writes its tables
        for source in inputs:
            if self._remote.holds(str(source)):
                raise _holds_input(self._remote, without_credentials(source))
        self._checked_names()

    def _checked_names(self) -> set[str]:
        """The names at the top of the folder, all of which a run wrote."""
        files = self._remote.files()
        if "" in files:
            raise DataError(
                f"Cannot write the run to {self._remote}: it is a file. Give the name of a folder."
            )
        locks = [self._remote.read(lock) for lock in _locks(files)]
        if None in locks:  # another run has just finished
            return self._checked_names()
        names = {file.split("/")[0] for file in files}
        _check_contents(
            self._remote.url, names, [name for lock in locks if lock for name in json.loads(lock)]
        )
        return names

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Yield an empty local folder, which is published if the block succeeds."""
        with TemporaryDirectory() as folder, atomic.explaining_write_errors(Path(folder)):
            yield Path(folder)
            self.publish(Path(folder))

    def publish(self, folder: Path) -> None:
        """Make the files of the local `folder`, and whatever is already under `self.url`, the run."""
        remote, prefix = self._remote, self._prefix
        local = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
        summary = local.pop(SUMMARY)
        names = {*json.loads(summary.read_bytes())["files"]} - {SUMMARY}
        new = self._uploaded(remote.files()) | {name: path.stat().st_size for name, path in local.items()}

        def upload(missing: Collection[str]) -> None:
            concurrently(lambda name: remote.upload(local[name], prefix + name), list(missing))

        try:
            upload(local)
            files = self._lock(names, sum(new.values()))
            # A run that held the lock meanwhile took this upload for a dead one, and removed it.
            missing = new.keys() - self._uploaded(files).keys()
            if missing - local.keys() or names - {name.split("/")[0] for name in new}:
                raise self._overlap()
            upload(missing)
            remote.upload(summary, prefix + SUMMARY)
        except DataError:
            with suppress(StoreError):
                self._remove_uploads([prefix + name for name in [SUMMARY, _LOCK, *new]])
            raise
        self._remove_uploads([file for file in files if not file.startswith(prefix)])
        remote.remove([SUMMARY])
        remote.remove([file for file in files if not file.startswith(TEMPORARY_PREFIX) and file not in new])
        concurrently(lambda name: remote.copy(prefix + name, name), list(new))
        remote.copy(prefix + SUMMARY, SUMMARY)
        with suppress(StoreError):  # the run is whole, and the next one tidies up
            self._remove_uploads([prefix + name for name in [SUMMARY, _LOCK, *new]])

    def _uploaded(self, files: dict[str, int]) -> dict[str, int]:
        return {
            file.removeprefix(self._prefix): size
            for file, size in files.items()
            if file.startswith(self._prefix)
        }

    def _lock(self, names: set[str], size: int) -> dict[str, int]:
        """Wait until no other live upload has a lock file. Returns the folder's files."""
        remote, lock = self._remote, self._prefix + _LOCK
        deadline = time.monotonic() + self._lock_seconds + size / _COPIED_BYTES_PER_SECOND
        while True:
            remote.write(lock, json.dumps(sorted(names | self._checked_names())).encode())
            locks = _locks(files := remote.files())
            if lock in locks and (len(locks) == 1 or time.monotonic() > deadline):
                return files
            if min(locks, default=lock) != lock:  # the later one yields, or both would wait
                remote.remove([lock])
            time.sleep(0.25)

    def _remove_uploads(self, files: Collection[str]) -> None:
        """Summaries go first, so that no upload looks whole while it is being removed."""
        uploads = [file for file in files if file.startswith(TEMPORARY_PREFIX)]
        self._remote.remove([file for file in uploads if file.endswith(SUMMARY)])
        self._remote.remove([file for file in uploads if not file.endswith(SUMMARY)])

    def _overlap(self) -> DataError:
        return DataError(
            f"Cannot write the run to {self._remote}: another run wrote to it at the same time. "
            "Give each run its own folder, or run this one again."
        )


def _locks(files: Collection[str]) -> list[str]:
    return [file for file in files if file.startswith(TEMPORARY_PREFIX) and file.endswith(f"/{_LOCK}")]


def _holds_input(folder: object, source: object) -> DataError:
    return DataError(
        f"Cannot write the run to {folder}: it holds the input {source}, and a run replaces its "
        "whole folder. Choose another folder."
    )


@contextmanager
def _replacing_local(path: Path, inputs: Sequence[Path]) -> Iterator[Path]:
    with atomic.explaining_write_errors(path):
        target = atomic.real_path(path)
        _check_place(path, target, inputs)
        with atomic.staging(target) as staged:
            name = zlib.crc32(os.fsencode(target.name.casefold()))
            lock = target.with_name(f"{TEMPORARY_PREFIX}{name:x}")
            with atomic.locked(lock):
                _check_contents(path, _names_in(target))
            staged.mkdir()
            yield staged
            for entry in [*staged.rglob("*"), staged]:
                atomic.sync(entry)
            with atomic.locked(lock):
                _check_place(path, target, inputs)
                _check_contents(path, _names_in(target))
                for entry in staged.iterdir():
                    atomic.keep_restrictions(target / entry.name, entry)
                atomic.keep_restrictions(target, staged)
                _swap(staged, target)
            atomic.sync(target.parent)


def _check_place(path: Path, target: Path, inputs: Sequence[Path]) -> None:
    if not target.exists():
        return
    if not target.is_dir():
        raise DataError(f"Cannot write the run to {path}: it is a file. Give the name of a folder.")
    for source in inputs:
        # The input is lost if the folder holds the file, or any link on the way to it.
        steps = [source.absolute(), *source.absolute().parents]
        places = [source.resolve(), *(step.parent.resolve() for step in steps if step.name != "..")]
        if any(_is_within(place, target) for place in places):
            raise _holds_input(path, source)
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


def _names_in(folder: Path) -> set[str]:
    return {entry.name for entry in folder.iterdir()} if folder.exists() else set()


def _check_contents(folder: Location, names: set[str], unfinished: Collection[str] = ()) -> None:
    """Refuse a folder with files that no run wrote. `unfinished` are those of interrupted uploads."""
    path, written = without_credentials(folder), set(unfinished)
    if SUMMARY in names:
        try:
            written |= {SUMMARY, *read_summary(folder)["files"]}
        except StoreError:
            raise
        except DataError as error:
            raise DataError(f"Cannot replace {path}, so choose a new or empty folder. {error}") from error
    foreign = sorted(name for name in names if not _belongs_to_run(name, written))
    if foreign:
        listed = ", ".join(foreign[:_MAX_LISTED])
        if len(foreign) > _MAX_LISTED:
            listed += f" and {len(foreign) - _MAX_LISTED} more"
        raise DataError(
            f"Cannot write the run to {path}: a run replaces its whole folder, and this one holds files "
            f"that are not part of a run ({listed}). Move them away, or choose a new or empty folder."
        )


def _belongs_to_run(name: str, written: set[str]) -> bool:
    if name in written or name.lower() in _DESKTOP_FILES or name.startswith(TEMPORARY_PREFIX):
        return True
    if companion := _COMPANION.fullmatch(name):
        return _belongs_to_run("".join(companion.groups("")), written)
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
    """Swap two paths in one step. False where the system or the disk cannot."""
    if sys.platform == "win32":
        return False
    libc = ctypes.CDLL(None)
    current_directory, exchange = -100, 2  # AT_FDCWD; RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS
    one, other = os.fsencode(first), os.fsencode(second)
    if hasattr(libc, "renameat2"):
        return libc.renameat2(current_directory, one, current_directory, other, exchange) == 0
    return hasattr(libc, "renamex_np") and libc.renamex_np(one, other, exchange) == 0
