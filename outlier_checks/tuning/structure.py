"""Finds what names a row, what explains a measurement's spread, and which measurements move together."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import polars as pl

from outlier_checks.config.rule import RuleSettings
from outlier_checks.tuning.roles import Column, rank_correlation

_MIN_ROWS = RuleSettings.model_fields["min_rows"].default
_LONGEST_KEY = 4
_EXPLAINS_MUCH = 0.5
_ADDS_ENOUGH = 0.1  # of the spread that the first column leaves
_TIGHT = 0.9
_MOST_JOINT = 6
_MOST_CANDIDATES = 30
_ROWS_TO_COMPARE = 100_000


def find_key(columns: Sequence[Column]) -> list[str]:
    """The fewest complete identifier, time and code columns that tell all rows apart."""
    preference = ["identifier", "timestamp", "code", "category", "calendar"]
    usable = [each for each in columns if each.role in preference and not each.cells.has_nulls()]
    usable = sorted(usable, key=lambda each: preference.index(each.role))[:_MOST_CANDIDATES]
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
    labels = [each for each in columns if each.role in ("category", "code", "identifier")][:_MOST_CANDIDATES]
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


def find_related(measurements: Sequence[Column]) -> list[tuple[list[str], float]]:
    """Sets of measurements of which every pair moves together, each with its weakest correlation."""
    if len(measurements) < 2:
        return []
    step = 1 + len(measurements[0].cells) // 5000
    ranks = pl.DataFrame({str(at): each.values for at, each in enumerate(measurements)}).gather_every(step)
    ranks = ranks.select(pl.all().to_physical().rank()).select(pl.all().fill_null(pl.all().mean()))
    with np.errstate(all="ignore"):
        rough = np.abs(np.corrcoef(ranks.to_numpy(), rowvar=False))
    # The matrix is quick but blurred by missing values, so it only picks the pairs worth a closer look.
    strength = np.zeros_like(rough)
    for first, second in np.argwhere(np.triu(rough > _TIGHT / 2, 1))[:2000]:
        strength[first, second] = strength[second, first] = abs(
            rank_correlation(measurements[first], measurements[second])
        )
    found, free = [], list(range(len(measurements)))
    while len(free) > 1:
        members = list(max(combinations(free, 2), key=lambda pair: strength[pair]))
        if strength[members[0], members[1]] < _TIGHT:
            break
        for other in free:
            if len(members) < _MOST_JOINT and strength[other, members].min() >= _TIGHT:
                members.append(other)
        free = [at for at in free if at not in members]
        weakest = min(strength[pair] for pair in combinations(members, 2))
        found.append(([measurements[at].name for at in sorted(members)], float(weakest)))
    return found
