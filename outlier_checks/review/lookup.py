"""Finds rows by a key as people type it."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints
from outlier_checks.common.errors import ConfigError, DataError
from outlier_checks.decisions.corrections import in_column, read_change
from outlier_checks.io.cell_types import as_text, text_of
from outlier_checks.store.manifest import shown_keys
from outlier_checks.store.run_reader import RunFolder

_MAX_LISTED = 8


class KeyNotFound(DataError):
    """The run has no row with the key."""


def listed(rows: Ints) -> str:
    more = f" and {len(rows) - _MAX_LISTED:,} more" if len(rows) > _MAX_LISTED else ""
    return f"{'row' if len(rows) == 1 else 'rows'} {', '.join(map(str, rows[:_MAX_LISTED]))}{more}"


def key_label(names: Sequence[str], shown: str) -> str:
    """Such as "id 7", or "shop=1, day=2". Values with commas of their own cannot be told apart."""
    if len(names) > 1 and len(parts := shown.split(", ")) == len(names):
        return ", ".join(f"{name}={part}" for name, part in zip(names, parts, strict=True))
    return f"{', '.join(names)} {shown}"


def rows_with(folder: RunFolder, key: Any) -> Ints:
    """The rows with these keys, flagged or not. The batch is read only if the kept rows lack one."""
    names = [folder.own_names[name] for name in folder.config.key]

    def keys_of(chunks: Iterable[tuple[Ints, pl.DataFrame]]) -> Iterable[pl.DataFrame]:
        return (pl.DataFrame({"row": rows, "key": shown_keys(cells)}) for rows, cells in chunks)

    found, unknown = _search(folder, key, lambda: keys_of([folder.kept(names)]))
    if len(unknown):
        found, unknown = _search(folder, key, lambda: keys_of(folder.chunks(names)))
    for missing in unknown.head(1):
        among = "" if folder.has_every_row else " among those that the folder of this failed run keeps"
        raise KeyNotFound(
            f"No row has the key {missing!r:.80}{among}. The key is {', '.join(folder.config.key)}."
        )
    return found["row"].to_numpy()


def flagged_rows_with(folder: RunFolder, key: Any) -> Ints:
    """One flagged row for each key."""
    found, unknown = _search(folder, key, lambda: [folder.findings.select("row", "key")])
    for missing in unknown.head(1):
        raise DataError(f"No flagged row has the key {missing!r:.80}, so there is nothing to decide.")
    for shared in found.filter(pl.col("key").is_duplicated())["key"].head(1):
        rows = listed(found.filter(key=shared)["row"].to_numpy())
        raise DataError(f"The key {shared!r:.80} is on several flagged rows ({rows}). Choose by row instead.")
    return np.array(found["row"], np.intp)


def _search(
    folder: RunFolder, key: Any, among: Callable[[], Iterable[pl.DataFrame]]
) -> tuple[pl.DataFrame, pl.Series]:
    """The `row` and `key` of the matches, and the keys that have none."""

    def look_for(keys: pl.Series) -> tuple[pl.DataFrame, pl.Series]:
        found = pl.concat(rows.filter(pl.col("key").is_in(keys.implode())) for rows in among())
        return found.unique().sort("row"), keys.is_in(found["key"].implode())

    typed = typed_keys(folder.config.key, key)
    keys = shown_keys(typed)
    found, is_known = look_for(keys)
    if not is_known.all():
        rewritten = pl.DataFrame([_times_as_written(folder, part, is_known) for part in typed])
        found, is_known = look_for(shown_keys(rewritten))
    return found, keys.filter(~is_known)


def _times_as_written(folder: RunFolder, typed: pl.Series, is_known: pl.Series) -> pl.Series:
    """A time may be typed in another notation than its column's, or without the column's offset."""
    cells, formats = folder.sample[folder.own_names[typed.name]], folder.formats
    if formats.kind(cells) != "timestamp":
        return typed
    written = {}
    for text in typed.filter(~is_known).drop_nulls().unique():
        with suppress(DataError):
            change = read_change(cells, text, formats, folder.config.timezone)
            written[text] = as_text(in_column(change, cells, formats)).item()
    return typed.zip_with(is_known, typed.alias("").replace(written))


def typed_keys(names: Sequence[str], key: Any) -> pl.DataFrame:
    """A key of several columns is a tuple, or its parts with commas between them, as in `key_label`."""
    if not names:
        raise ConfigError(
            "The rules name no key. Give the row's position, or add 'key: COLUMN' to the rules."
        )
    is_one = (
        isinstance(key, str) or not isinstance(key, Iterable) or (isinstance(key, tuple) and len(names) > 1)
    )
    keys = []
    for each in [key] if is_one else key:
        parts = list(each) if isinstance(each, tuple | list) else [each]
        if len(parts) < len(names) and isinstance(each, str) and each.count(",") >= len(names) - 1:
            parts = list(each.split(",", len(names) - 1))
            named = [part.lstrip().partition("=") for part in parts]
            if [name for name, *_ in named] == list(names):
                parts = [value for *_, value in named]
        if len(parts) != len(names):
            raise ConfigError(f"The key is {', '.join(names)}. Give one value for each, in that order.")
        keys.append([text_of(part.item() if isinstance(part, np.generic) else part) for part in parts])
    return pl.DataFrame(keys, dict.fromkeys(names, pl.String), orient="row")
