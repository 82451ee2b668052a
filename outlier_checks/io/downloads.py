"""Input files at URLs. They are downloaded to a temporary folder, and then read like any others."""

import os
import re
import shutil
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import polars as pl

from outlier_checks.common.errors import DataError
from outlier_checks.common.locations import Location, without_credentials
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.common.table_protocol import Table
from outlier_checks.io.atomic import explaining_write_errors
from outlier_checks.io.file_source import FileSource
from outlier_checks.io.formats import file_type_of
from outlier_checks.io.paths import find_files
from outlier_checks.io.remote import Remote, StoreError, concurrently
from outlier_checks.io.text_files import BLOCK_BYTES

_TABLE_FOLDERS = ("_delta_log", "metadata", ".hoodie")  # of Delta, Iceberg and Hudi


class DownloadedSource(FileSource):
    """A `Source`. `paths` are the local copies, and whatever a user sees names the URLs."""

    def __init__(self, places: Sequence[Location], wanted: Sequence[str], options: ReadOptions) -> None:
        self._folder = Path(mkdtemp(prefix="outlier-checks-input-")).resolve()
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self._copy_prefix = re.escape(f"{self._folder}{os.sep}") + r"([\w+.-]+)[/\\]"
        self._originals: dict[Path, tuple[Remote, str]] = {}
        self.notes = []
        with self._naming_urls():
            # Empty files stand in for the remote ones, so that local rules choose which are downloaded.
            with explaining_write_errors(self._folder):
                paths = [place if isinstance(place, Path) else self._list(place) for place in places]
            copies = [found.path for found in find_files(paths, []) if found.path in self._originals]
            concurrently(self._download, copies)
            super().__init__(paths, list(dict.fromkeys(wanted)), options, BLOCK_BYTES)
        self.origin = {"files": [self._shown(path) for path in self.paths]}

    def _list(self, url: str) -> Path:
        """Make an empty file for each one that `url` may mean, and return the path that matches it."""
        remote = Remote(url)
        path = self._local_path(remote.url)
        names = [""] if remote.is_file() else list(remote.files())
        if not names:  # a pattern, perhaps
            parts = remote.url.split("/")
            literal = list(takewhile(lambda part: not re.search(r"[*?\[]", part), parts))
            if 2 < len(literal) < len(parts):
                remote = Remote("/".join(literal))
                names = list(remote.files())
        root = self._local_path(remote.url)
        for name in sorted(names, reverse=True):  # a folder's own marker object comes after its files
            if ".." not in Path(name).parts and not (root / name).is_dir():
                _touch(root / name)
                self._originals[root / name] = remote, name
        if not remote.is_web and any(file_type_of(name or root.name) in ("parquet", None) for name in names):
            self._list_tables_above(remote.url)
        return path

    def _list_tables_above(self, url: str) -> None:
        """Mirrors the markers of a Delta, Iceberg or Hudi table, so that `find_files` refuses its parts."""
        parts = url.split("/")
        folders = ["/".join([*parts[:end], name]) for end in range(3, len(parts)) for name in _TABLE_FOLDERS]

        def list_one(folder: str) -> None:
            with suppress(StoreError):  # access may be limited to the input's own prefix
                for name in Remote(folder).names_in(""):
                    if not folder.endswith("metadata") or ".metadata.json" in name:
                        _touch(self._local_path(folder) / name)
                        return

        concurrently(list_one, folders)

    def _local_path(self, url: str) -> Path:
        scheme, _, rest = without_credentials(url).partition("://")
        parts = (rest.partition("?")[0] if scheme.startswith("http") else rest).split("/")
        if ".." in parts:
            raise DataError(f"Cannot read {without_credentials(url)}. Write the URL without '..'.")
        return self._folder.joinpath(scheme, *parts)

    def _download(self, path: Path) -> None:
        remote, name = self._originals[path]
        remote.download(name, path)

    def _shown(self, text: object) -> str:
        return re.sub(self._copy_prefix, r"\1://", str(text))

    @contextmanager
    def _naming_urls(self) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            raise type(error)(self._shown(error)) from None
        finally:
            # A reader does not recognise its own note once that names the URL, and adds it again.
            self.notes[:] = dict.fromkeys(map(self._shown, self.notes))

    def chunks(self, to_judge: bool = False) -> Iterator[Table]:
        chunk: Any
        with self._naming_urls():
            for chunk in super().chunks(to_judge):
                files = None if chunk.files is None else chunk.files.str.replace(self._copy_prefix, "${1}://")
                yield replace(chunk, path=self._shown(chunk.path), files=files)

    def columns(self) -> Iterator[pl.DataFrame]:
        with self._naming_urls():
            yield from super().columns()


def _touch(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
