"""Finds the structure of a table: its key, its time, its sources, and the groups that explain a column."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from outlier_checks.config.rule import RuleSettings
from outlier_checks.engine.batch_checks.batch_stats import MAX_SEGMENTS
from outlier_checks.tuning.column_roles import Column, rank_correlation, words_of

_MIN_ROWS = RuleSettings.model_fields["min_rows"].default
_LONGEST_KEY = 4
_EXPLAINS_MUCH = 0.5
_ADDS_ENOUGH = 0.1  # of the spread that the first column leaves
_LABELS = ("category", "code", "identifier")
_SOURCE_WORDS = {
    "store",
    "shop",
    "site",
    "station",
    "branch",
    "sensor",
    "device",
    "source",
    "origin",
    "plant",
    "till",
}
_NOT_ARRIVAL_WORDS = {"birth", "birthdate", "birthday", "born", "dob", "expiry", "expires", "expiration"}
_PERIODS = ((4, "1d"), (14, "1w"), (45, "1mo"), (135, "1q"))  # by the usual gap in days
_DRIFTS = 0.5  # the rank correlation of each value with the one before it in its group
_MAX_CANDIDATES = 30
_ROWS_TO_COMPARE = 100_000


def find_key(columns: Sequence[Column]) -> list[str]:
    """The fewest complete identifier, time and code columns that tell all rows apart."""
    preference = ["identifier", "timestamp", "code", "category", "calendar"]
    usable = [each for each in columns if each.role in preference and not each.cells.has_nulls()]
    usable = sorted(usable, key=lambda each: preference.index(each.role))[:_MAX_CANDIDATES]
    chosen: list[Column] = []
    while usable and len(chosen) < _LONGEST_KEY:
        best = max(usable, key=lambda each: _distinct([*chosen, each]))
        chosen.append(best)
        usable = [each for each in usable if each is not best]
        rows = len(best.cells)
        if _distinct(chosen) == rows:
            # Enough labels together tell any small table's rows apart, by luck.
            is_meant = len(chosen) == 1 or any(each.role in ("identifier", "timestamp") for each in chosen)
            return [each.name for each in chosen] if is_meant else []
    return []


def _distinct(columns: Sequence[Column]) -> int:
    return pl.DataFrame({str(index): each.cells for index, each in enumerate(columns)}).n_unique()


def find_groups(measurement: Column, columns: Sequence[Column]) -> tuple[list[str], float]:
    """One or two columns that explain much of its spread, and the share that they explain."""
    assert measurement.values is not None
    step = 1 + len(measurement.cells) // _ROWS_TO_COMPARE
    labels = [each for each in columns if each.role in (*_LABELS, "count")][:_MAX_CANDIDATES]
    frame = pl.DataFrame(
        {"value": measurement.values.to_physical(), **{str(at): each.cells for at, each in enumerate(labels)}}
    )
    frame = frame.gather_every(step).drop_nulls("value").with_columns(pl.col("value").rank())

    def best(given: list[str]) -> tuple[float, list[str]]:
        options = ([*given, name] for name in frame.columns[1:] if name not in given)
        return max(((_explained(frame, by, _MIN_ROWS / step), by) for by in options), default=(0, given))

    share, by = best([])
    if share < _EXPLAINS_MUCH:
        return [], 0
    finer_share, finer = best(by)
    if finer_share - share > _ADDS_ENOUGH * (1 - share):
        share, by = finer_share, finer
    # A value that its group all but fixes, such as the length of a route, has no spread to judge by.
    if frame.select(pl.col("value").n_unique().over(by).median()).item() <= 3:
        return [], 0
    return [labels[int(at)].name for at in by], share


def _explained(frame: pl.DataFrame, by: list[str], min_rows: float) -> float:
    """Of the variance of the ranks, which a few wild values cannot sway."""
    groups = frame.group_by(by).agg(rows=pl.len(), variance=pl.col("value").var())
    large = groups.filter(pl.col("rows") >= max(min_rows, 5))
    if large["rows"].sum() < 0.8 * len(frame) or not (total := frame["value"].var()):
        return 0
    return 1 - float(np.average(large["variance"], weights=large["rows"])) / total  # type: ignore[operator]


def find_time(columns: Sequence[Column]) -> Column | None:
    """The complete timestamp column that best follows the order of the rows."""

    def follows(column: Column) -> float:
        numbers = Column("", "row number", column.cells, pl.int_range(len(column.cells), eager=True))
        return round(abs(rank_correlation(column, numbers)), 1)

    times = [
        each
        for each in columns
        if each.role == "timestamp"
        and each.cells.null_count() <= 0.01 * len(each.cells)
        and not _NOT_ARRIVAL_WORDS.intersection(words_of(each.name))
    ]
    return max(times, key=follows, default=None)


def find_period(time: Column) -> str:
    """A day, unless the rows come less often."""
    assert time.values is not None
    days = time.values.dt.date().drop_nulls().unique().sort().to_physical().to_numpy()
    gap = np.median(np.diff(days)) if len(days) > 1 else 1
    return next((period for most, period in _PERIODS if gap <= most), "1y")


def find_sources(columns: Sequence[Column], time: Column | None) -> list[Column]:
    """The column that names where rows come from, such as a store or the sensor of a series."""
    labels = [
        each
        for each in columns
        if each.role in _LABELS and each.cells.n_unique() <= min(MAX_SEGMENTS, len(each.cells) / 20)
    ]
    if named := [each for each in labels if _SOURCE_WORDS.intersection(_subject_of(each.name))]:
        return named[:1]
    if time is None or _distinct([time]) > 0.9 * len(time.cells):
        return []
    return [each for each in labels[:_MAX_CANDIDATES] if _distinct([time, each]) > 0.99 * len(time.cells)][:1]


def _subject_of(name: str) -> list[str]:
    """The last word, but for one such as the id of store_id."""
    return [word for word in words_of(name) if word not in ("id", "no", "nr", "number", "code", "name")][-1:]


def drifts(column: Column, by: Sequence[Column], order: np.ndarray) -> bool:
    """Whether its values wander within their groups, so that a history shows little of where they will go."""
    assert column.values is not None
    rows = order[:: 1 + len(order) // _ROWS_TO_COMPARE]
    frame = pl.DataFrame(
        {"value": column.values.to_physical(), **{str(at): each.cells for at, each in enumerate(by)}}
    )[rows]
    rank = pl.col("value").rank() / pl.col("value").count()
    ranks = frame.select(
        now=rank.over(frame.columns[1:]), before=rank.shift().over(frame.columns[1:])
    ).drop_nulls()
    return (ranks.select(pl.corr("now", "before")).item() or 0) > _DRIFTS


def find_crowded(flagged: np.ndarray, columns: Sequence[Column]) -> str | None:
    """The column in which one category holds most of the flagged rows, far more than its share."""
    best: tuple[float, str | None] = (0, None)
    for column in (
        [each for each in columns if each.role in _LABELS][:_MAX_CANDIDATES] if len(flagged) >= 5 else ()
    ):
        word, inside = column.cells.gather(flagged).alias("word").value_counts(sort=True).row(0)
        rows = int(column.cells.eq_missing(word).sum())
        elsewhere = (len(flagged) - inside + 1) / max(len(column.cells) - rows, 1)
        if 2 * inside > len(flagged) and rows >= _MIN_ROWS and inside / rows > 10 * elsewhere:
            best = max(best, (inside * inside / rows, column.name))
    return best[1]
