"""Files in a remote store, such as an S3 bucket, through fsspec."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from outlier_checks.common.errors import ConfigError, DataError, OutlierChecksError
from outlier_checks.common.locations import without_credentials

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

TEMPORARY_PREFIX = ".outlier-checks-tmp-"
_REQUESTS_AT_ONCE = 16


class StoreError(DataError):
    """A remote store or a database cannot be reached, or has refused a request."""


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import an optional library, or say which extra installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ConfigError(
            f"{purpose} needs {error.name or module}. Install it with: pip install 'outlier-checks[{extra}]'"
        ) from error


@contextmanager
def explaining_store_errors(action: str, url: str, advice: str) -> Iterator[None]:
    """Turn any library's error into a `StoreError` with no credentials, in its text or in its traceback."""
    try:
        yield
    except OutlierChecksError:
        raise
    except Exception as error:
        cause = str(error).strip().rstrip(".") or type(error).__name__
        message = f"Cannot {action} {without_credentials(url)}: {without_credentials(cause, url)}. {advice}"
        raise StoreError(message) from None


def concurrently(request: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(request, items))


class Remote:
    """A file or a folder at a URL. Methods take names relative to it, and "" is the URL itself.

    Only fsspec's calls for single files are used, since the others take `[` in a name for a pattern.
    """

    def __init__(self, url: str, action: str = "read") -> None:
        self.url = re.sub(r"^([\w+.-]+):/(?!/)", r"\1://", url).rstrip("/")  # Path turns :// into :/
        self._action = action
        scheme = url.partition(":")[0]
        self.is_web = scheme in ("http", "https")
        if scheme in ("s3", "s3a"):
            import_extra("s3fs", "s3", f"The URL {self}")
        fsspec = import_extra("fsspec", "remote", f"The URL {self}")
        try:
            fsspec.get_filesystem_class(scheme)
        except (ImportError, ValueError) as error:
            raise ConfigError(
                f"Cannot {action} {self}: {str(error).rstrip('.')}. Give a local path, or the URL of a "
                "store that fsspec can open, such as s3://bucket/folder."
            ) from None
        with self._requesting():
            self._fs, self._root = fsspec.url_to_fs(self.url)

    def __str__(self) -> str:
        return without_credentials(self.url)

    @property
    def name(self) -> str:
        return self._root.partition("?")[0].rpartition("/")[2]

    def holds(self, url: str) -> bool:
        """Whether `url` is this folder or is in it, under any name of the scheme, such as s3a for s3."""
        scheme, _, path = url.partition("://")
        own_scheme, _, own_path = self.url.partition("://")
        names = [self._fs.protocol] if isinstance(self._fs.protocol, str) else self._fs.protocol
        return scheme in (own_scheme, *names) and f"{path}/".startswith(f"{own_path}/")

    def _requesting(self) -> Any:
        advice = "Check the URL, the credentials and that the store can be reached."
        return explaining_store_errors(self._action, self.url, advice)

    def _path(self, name: str) -> str:
        return f"{self._root.rstrip('/')}/{name}" if name else self._root

    def files(self) -> dict[str, int]:
        """The size of every file at any depth, by its name."""
        with self._requesting():
            self._fs.invalidate_cache()  # other machines write here too
            found = self._fs.find(self._root, detail=True)
        return {
            path.removeprefix(self._root).lstrip("/"): info["size"]
            for path, info in found.items()
            if info.get("type") != "directory" and not path.endswith("/")
        }

    def names_in(self, folder: str) -> list[str]:
        """The names directly in a folder. A web server has no folders to list."""
        with self._requesting(), suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            self._fs.invalidate_cache()
            paths = [] if self.is_web else self._fs.ls(self._path(folder), detail=False)
            return [path.rstrip("/").rpartition("/")[2] for path in paths]
        return []

    def is_file(self, name: str = "") -> bool:
        with self._requesting():
            self._fs.invalidate_cache()
            with suppress(FileNotFoundError):
                return self._fs.info(self._path(name))["type"] == "file"
        return False

    def read(self, name: str = "", size: int | None = None) -> bytes | None:
        """A file, or its first `size` bytes. None if it does not exist."""
        with self._requesting(), suppress(FileNotFoundError):
            if size is None:
                return self._fs.cat_file(self._path(name))
            self._fs.invalidate_cache()
            with self._fs.open(self._path(name), cache_type="none") as file:
                return file.read(size)
        return None

    def download(self, name: str, path: Path) -> None:
        with self._requesting():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._fs.get_file(self._path(name), str(path))

    def _make_parents(self, name: str) -> None:
        if not self._fs.async_impl:  # object stores have no folders, and s3fs would create a mistyped bucket
            self._fs.makedirs(self._path(name).rpartition("/")[0], exist_ok=True)

    def write(self, name: str, content: bytes) -> None:
        with self._requesting():
            self._make_parents(name)
            self._fs.pipe_file(self._path(name), content)

    def upload(self, file: Path, name: str) -> None:
        with self._requesting():
            self._make_parents(name)
            self._fs.put_file(str(file), self._path(name))

    def replace_with(self, file: Path) -> None:
        """Upload `file` to the URL, where it appears whole or not at all."""
        with self._requesting():
            self._make_parents("")
            if self._fs.async_impl:  # an object store shows an upload only when it is complete
                self._fs.put_file(str(file), self._root)
            else:
                temporary = f"{self._root.rpartition('/')[0]}/{TEMPORARY_PREFIX}{os.urandom(8).hex()}"
                self._fs.put_file(str(file), temporary)
                self._fs.mv(glob.escape(temporary), self._root)

    def copy(self, name: str, new_name: str) -> None:
        with self._requesting():
            self._make_parents(new_name)
            try:
                self._fs.cp_file(self._path(name), self._path(new_name))
            except NotImplementedError:  # SFTP and FTP have no copy
                self._fs.pipe_file(self._path(new_name), self._fs.cat_file(self._path(name)))

    def remove(self, names: Sequence[str]) -> None:
        def one(name: str) -> None:
            with self._requesting(), suppress(FileNotFoundError):
                self._fs.rm_file(self._path(name))

        concurrently(one, names)
