"""Finds rows by a key as people type it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from outlier_checks.arrays import Ints
from outlier_checks.errors import ConfigError, DataError
from outlier_checks.files.values import text_of
from outlier_checks.review.folder import RunFolder
from outlier_checks.review.record import shown_keys

_MOST_LISTED = 8


def listed(rows: Ints) -> str:
    more = f" and {len(rows) - _MOST_LISTED:,} more" * (len(rows) > _MOST_LISTED)
    return f"row{'s' * (len(rows) != 1)} {', '.join(map(str, rows[:_MOST_LISTED]))}{more}"


def rows_with(folder: RunFolder, key: Any) -> Ints:
    """Every row with these keys, flagged or not."""
    keys = _typed_keys(folder, key)
    found = pl.concat(
        pl.DataFrame({"row": rows, "key": shown_keys(cells)}).filter(pl.col("key").is_in(keys.implode()))
        for rows, cells in folder.pieces([folder.own_names[name] for name in folder.config.key])
    )
    for missing in keys.filter(~keys.is_in(found["key"].implode())).head(1):
        among = "" if folder.has_every_row else " among those that the folder of this failed run keeps"
        raise DataError(
            f"No row has the key {missing!r:.80}{among}. The key is {', '.join(folder.config.key)}."
        )
    return found["row"].to_numpy()


def flagged_rows_with(folder: RunFolder, key: Any) -> Ints:
    """One flagged row for each key."""
    keys = _typed_keys(folder, key)
    found = (
        folder.findings.select("row", "key").filter(pl.col("key").is_in(keys.implode())).unique().sort("row")
    )
    for missing in keys.filter(~keys.is_in(found["key"].implode())).head(1):
        raise DataError(f"No flagged row has the key {missing!r:.80}, so there is nothing to decide.")
    for shared in found.filter(pl.col("key").is_duplicated())["key"].head(1):
        rows = listed(found.filter(key=shared)["row"].to_numpy())
        raise DataError(f"The key {shared!r:.80} is on several flagged rows ({rows}). Choose by row instead.")
    return np.array(found["row"], np.intp)


def _typed_keys(folder: RunFolder, key: Any) -> pl.Series:
    """A key of several columns is a tuple, or its parts with commas between them."""
    names = folder.config.key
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
        if len(parts) != len(names):
            raise ConfigError(f"The key is {', '.join(names)}. Give one value for each, in that order.")
        keys.append([text_of(part.item() if isinstance(part, np.generic) else part) for part in parts])
    return shown_keys(pl.DataFrame(keys, dict.fromkeys(names, pl.String), orient="row"))
