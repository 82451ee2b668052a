"""From the paths, folders and patterns that a user gives to the files of one batch."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from outlier_checks.common.errors import DataError, did_you_mean
from outlier_checks.io.formats import family_of


class InputPath(NamedTuple):
    path: Path
    root: Path  # folders below it may name partitions


def find_files(given: Sequence[str | Path], notes: list[str]) -> list[InputPath]:
    """In the order given; within a folder or pattern by name, with `part-2` before `part-10`."""
    if not given:
        raise DataError("No input was given. Name at least one file.")
    paths = [Path(path).expanduser() for path in given]
    # A shell expands patterns before we see them, so loose files share a root too.
    shared_root = Path(os.path.commonpath([path.absolute().parent for path in paths]))
    files: dict[Path, InputPath] = {}
    for path in paths:
        for found in [InputPath(path, shared_root)] if path.is_file() else _expand(path, notes):
            if files.setdefault(found.path.resolve(), found) is not found:
                notes.append(f"{found.path} was named more than once and is read once.")
    return list(files.values())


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
        if not _is_by_product(match, root)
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

    files: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if "_delta_log" in folders:
            raise DataError(
                f"{parent} is a Delta table, whose folder also holds deleted rows. Export it as Parquet."
            )
        folders[:] = [name for name in folders if not _is_by_product(Path(parent, name), folder)]
        files += [Path(parent, name) for name in names if not _is_by_product(Path(parent, name), folder)]
    tables = [file for file in files if family_of(file.name) or not file.suffix]
    if not tables:
        raise DataError(f"{folder} holds no CSV, Parquet, JSON Lines or Excel file. Check the path.")
    if others := sorted(set(files) - set(tables)):
        notes.append(f"Passed over {len(others):,} other file(s) in {folder}, such as {others[0].name}.")
    return _by_name(tables)


def _is_by_product(path: Path, root: Path) -> bool:
    """Hidden files, a workbook's lock, and Spark's `_SUCCESS` and `_temporary`, but not `_a.csv`."""
    return any(
        name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name and not family_of(name))
        for name in path.relative_to(root).parts
    )


def _by_name(paths: list[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))
