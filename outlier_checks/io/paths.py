"""From the paths, folders and patterns that a user gives to the files of one batch."""

import glob
import os
import re
from collections.abc import Sequence
from functools import cache
from itertools import filterfalse, takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from outlier_checks.common.errors import DataError, did_you_mean
from outlier_checks.common.locations import local_path
from outlier_checks.io.formats import FileType, file_type_of
from outlier_checks.io.header import normalize_name

WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # a partition value that is stored as a number; not `007`
_DIGITS = re.compile(r"\d+")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# What the root folder of each table format holds.
_TABLE_MARKERS = {"a Delta": "_delta_log", "an Iceberg": "metadata/*.metadata.json*", "a Hudi": ".hoodie"}


class InputPath(NamedTuple):
    path: Path
    root: Path  # folders below it may name partitions

    def partition(self, wanted: Sequence[str]) -> dict[str, str | None]:
        """The `key=value` folders that hold the file: those below `root`, and any that a rule names."""
        path = self.path.absolute()
        if "=" not in str(path):
            return {}
        folders = path.parent.parts
        inside, named = len(self.root.absolute().parts), set(map(normalize_name, wanted))
        trailing = len(folders) - len(list(takewhile(lambda name: "=" in name, reversed(folders))))
        values = {}
        for depth, folder in enumerate(folders):
            key, equals, value = map(unquote, folder.partition("="))
            if key and equals and (depth >= inside or (depth >= trailing and normalize_name(key) in named)):
                values[key] = None if value == _NULL_PARTITION else value
        return values


def find_files(given: Sequence[str | Path], notes: list[str]) -> list[InputPath]:
    """In the order given; within a folder or pattern by name, with `part-2` before `part-10`."""
    if not given:
        raise DataError("No input was given. Name at least one file.")
    paths = [local_path(path, "A file to read") for path in given]
    # A shell expands patterns before we see them, so loose files share a root too.
    shared_root = Path(os.path.commonpath([path.absolute().parent for path in paths]))
    # Folders are handled as text, and resolved once each: pathlib is slow on thousands of files.
    files: dict[tuple[str, str], InputPath] = {}
    resolved = cache(os.path.realpath)
    for path in paths:
        for found in [InputPath(path, shared_root)] if path.is_file() else _expand(path, notes):
            folder, name = os.path.split(found.path.resolve() if found.path.is_symlink() else found.path)
            if files.setdefault((resolved(folder), name), found) is not found:
                notes.append(f"{found.path} was named more than once and is read once.")
    _refuse_table_files([found.path for found in files.values()])
    return list(files.values())


def _refuse_table_files(files: list[Path]) -> None:
    """Only the log of a Delta, Iceberg or Hudi table tells which of its Parquet files and rows are live."""
    folders = {folder for folder, name in map(os.path.split, files) if _file_type(name) == "parquet"}
    for root in sorted({above for folder in folders for above in (Path(folder).resolve() / "_").parents}):
        for table, marker in _TABLE_MARKERS.items():
            if glob.glob(marker, root_dir=root):  # noqa: PTH207 - passes over folders that cannot be listed
                fix = f"Give the table's own folder, {root}, to check its current snapshot"
                raise DataError(
                    f"The input is part of {table} table at {root}, whose files also hold deleted and "
                    f"replaced rows. {'Export it as Parquet' if marker == '.hoodie' else fix}."
                )


def _expand(path: Path, notes: list[str]) -> list[InputPath]:
    if path.is_dir():
        return [InputPath(file, path) for file in _in_folder(path, notes)]
    if path.exists():
        raise DataError(f"{path} is a pipe or a device, which cannot be read twice. Save it to a file first.")
    # The part that exists is taken literally, so a folder such as `exports [old]` is no pattern.
    root = next(parent for parent in path.parents if parent.is_dir())
    pattern = str(path.relative_to(root))
    matches = glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207 - passes over hidden files
    files = [
        file
        for match in _by_name([root / match for match in matches])
        if not any(map(_is_ignored, match.relative_to(root).parts))
        for file in (_in_folder(match, notes) if match.is_dir() else [match])
    ]
    if files:
        return [InputPath(file, root) for file in dict.fromkeys(files)]
    if re.search(r"[*?]", pattern):
        raise DataError(f"No file matches {path}. Check the pattern.")
    hint = did_you_mean(path.name, [entry.name for entry in root.iterdir()]) if root == path.parent else ""
    raise DataError(f"{path} does not exist.{hint or ' Check the path.'}")


def _in_folder(folder: Path, notes: list[str]) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise error

    tables: list[Path] = []
    others: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = [name for name in folders if not _is_ignored(name)]
        here = Path(parent)
        for name in filterfalse(_is_ignored, names):
            (tables if _file_type(name) else others).append(here / name)
    if not tables:
        raise DataError(f"{folder} holds no CSV, Parquet, JSON Lines or Excel file. Check the path.")
    if others:
        notes.append(f"Passed over {len(others):,} other file(s) in {folder}, such as {min(others).name}.")
    return _by_name(tables)


def _file_type(name: str) -> FileType | None:
    """Hive and Trino write Parquet files with no extension."""
    return file_type_of(name) or (None if "." in name.strip(".") else "parquet")


def _is_ignored(name: str) -> bool:
    """Hidden files, a workbook's lock, and Spark's `_SUCCESS` and `_temporary`, but not `_a.csv`."""
    return name.startswith((".", "~$")) or (
        name.startswith("_") and "=" not in name and not file_type_of(name)
    )


def _by_name(paths: list[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: _DIGITS.sub(lambda digits: digits[0].zfill(20), str(path)))
