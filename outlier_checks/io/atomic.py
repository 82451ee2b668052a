"""Outputs that appear whole or not at all.

Each is built in a private workspace beside its destination and then renamed. A live run holds its
workspace's lock, so a workspace whose lock is free was left by a killed run and may be removed.
"""

import errno
import os
import shutil
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from outlier_checks.common.errors import DataError, OutlierChecksError
from outlier_checks.common.locations import Location, location
from outlier_checks.io.remote import TEMPORARY_PREFIX, Remote

_FIXES = {
    errno.ENOSPC: "Free some space, or write to another disk.",
    errno.EDQUOT: "Free some space, or write to another disk.",
    errno.EFBIG: "Raise the limit on file size, or write to another disk.",
    errno.EIO: "Check the disk, or write to another.",
    errno.EROFS: "Choose a place that can be written to.",
}


@contextmanager
def replacing_file(place: Location, inputs: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield a temporary local path of the same name, which becomes `place` if the block succeeds."""
    path = location(place)
    if isinstance(path, str):
        remote = Remote(path, "write")
        with TemporaryDirectory() as folder, explaining_write_errors(Path(folder)):
            yield (staged := Path(folder, remote.name))
            remote.replace_with(staged)
        return
    with explaining_write_errors(path):
        if path.exists() and not path.is_file():
            kind = "a folder" if path.is_dir() else "not an ordinary file"
            raise DataError(f"Cannot write {path}: it is {kind}. Give the name of a file.")
        if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
            raise DataError(f"Cannot write {path}: it is an input of this run. Choose another name.")
        target = real_path(path)
        with staging(target) as staged:
            yield staged
            keep_restrictions(target, staged)
            sync(staged)
            staged.replace(target)
            sync(target.parent)


def real_path(path: Path) -> Path:
    """Where `path` leads, whether or not anything is there yet. A loop of links is an OSError."""
    with suppress(FileNotFoundError):
        path.stat()
    return path.resolve()


@contextmanager
def explaining_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OutlierChecksError, KeyboardInterrupt):
        raise
    except BaseException as error:  # a panic in Polars is no Exception
        # Polars, Arrow and XlsxWriter raise their own types, and keep only the system's message.
        for code, fix in _FIXES.items():
            if os.strerror(code) in str(error):
                raise DataError(f"Cannot write {path}: {os.strerror(code)}. {fix}") from error
        if not isinstance(error, OSError):
            raise
        cause = error.strerror or str(error)
        if error.filename and TEMPORARY_PREFIX not in str(error.filename):
            cause += f" ({error.filename})"
        raise DataError(
            f"Cannot write {path}: {cause}. Check the path, and that you may write to the folder above it."
        ) from error


@contextmanager
def staging(target: Path) -> Iterator[Path]:
    """Yield an unused path on the disk of `target`. Whatever is there afterwards is removed."""
    missing = [folder for folder in target.parents if not folder.exists()]
    workspace = target.with_name(TEMPORARY_PREFIX + os.urandom(8).hex())
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(target.parent)
        with locked(workspace):
            try:
                workspace.mkdir(mode=0o777 if sys.platform == "win32" else 0o700)  # files inherit it there
                (workspace / "new").mkdir()
                yield workspace / "new" / target.name
            finally:
                _discard(workspace)
        for folder in missing:
            sync(folder.parent)
    except BaseException:
        _remove_abandoned(target.parent)  # Ctrl-C may have cut the clean-up itself short
        for folder in missing:
            with suppress(OSError):
                folder.rmdir()
        raise


def set_aside(target: Path, staged: Path) -> None:
    """Move `target` into the workspace. It comes back unless `staged` takes its place, even after a kill."""
    old = staged.parent.with_name("old")
    old.mkdir()
    target.rename(old / target.name)


@contextmanager
def locked(subject: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold the lock of a temporary name, and leave no lock file. TimeoutError if taken and not `wait`."""
    from filelock import FileLock

    path = subject.with_name(subject.name + ".lock")
    with FileLock(path, blocking=wait):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows refuses, and there filelock removes it
                path.unlink()


def _remove_abandoned(folder: Path) -> None:
    """Remove what this user's killed runs left in `folder`."""
    with suppress(OSError):
        for name in {entry.stem for entry in folder.glob(TEMPORARY_PREFIX + "*")}:
            workspace = folder / name
            with suppress(OSError), locked(workspace, wait=False):
                if not workspace.is_symlink() and _is_mine(workspace):
                    _discard(workspace)


def _is_mine(path: Path) -> bool:
    return sys.platform == "win32" or path.stat().st_uid == os.geteuid()


def _discard(workspace: Path) -> None:
    for old in workspace.glob("old/*"):
        target = workspace.with_name(old.name)
        if (workspace / "new" / old.name).exists() and not target.exists():
            old.rename(target)
    shutil.rmtree(workspace, ignore_errors=True)


def keep_restrictions(old: Path, new: Path) -> None:
    """Remove from `new` the permissions that `old` did not grant, so that a private output stays private."""
    if sys.platform == "win32" or not old.exists() or old.is_dir() != new.is_dir():
        return
    before, now = old.stat(), new.stat()
    closed = ~before.st_mode & 0o077
    if before.st_gid != now.st_gid:
        try:
            os.chown(new, -1, before.st_gid)
        except OSError:
            closed |= (~before.st_mode & 0o007) << 3  # our group counted as others before
    if now.st_mode & closed:
        new.chmod(stat.S_IMODE(now.st_mode) & ~closed)


def sync(path: Path) -> None:
    """Wait until a file's bytes, or a folder's list of names, are on the disk."""
    try:
        descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if not path.is_dir() and error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise  # a folder, or a file system with no fsync, cannot be synced
