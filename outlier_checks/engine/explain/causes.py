"""Names the likely cause of a finding: a scale or sign error, a placeholder, or a stuck value."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from outlier_checks.common import rounding
from outlier_checks.common.arrays import (
    Floats,
    Ints,
    Mask,
    blocks,
    map_by_key,
    order_of,
    parallel_map,
    rows_where,
    run_starts,
)
from outlier_checks.common.number_format import number_text
from outlier_checks.engine.baseline.fits import Profile, at_share
from outlier_checks.engine.explain import scale_errors
from outlier_checks.engine.explain.flags import Causes, CauseSearch, Flags
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.methods.statistics.samples import Grouping

_FACTOR_WORDS = [
    *(
        f"a slipped decimal point or unit ({factor})"
        for factor in ("×10", "×100", "×1000", "÷10", "÷100", "÷1000")
    ),
    "a flipped sign",
]
_CAUSES = pl.DataFrame(
    {
        "name": [*["scale"] * 6, "sign", "placeholder", "stuck"],
        "words": [*_FACTOR_WORDS, "a placeholder for a missing value", "a stuck value"],
    }
)
_NONE, _PLACEHOLDER, _STUCK = -1, len(_FACTOR_WORDS), len(_FACTOR_WORDS) + 1

_NINES = [10.0**digits - 1 + fraction for digits in range(2, 12) for fraction in (0, 0.9, 0.99)]
_LIMITS_OF_TYPES = [2**15 - 1, -(2**15), 2**16 - 1, 2**31 - 1, -(2**31), 2**32 - 1]
_PLACEHOLDERS = np.sort([*_NINES, *np.negative(_NINES), -999.25, *_LIMITS_OF_TYPES])
_UNMISTAKABLE = {each for each in _PLACEHOLDERS.tolist() if not -99 < each < 999}
_WELL_OUTSIDE = 1.5
# How many times the column's usual size a code must be. 99 and 99.99 are also ordinary counts and prices.
_FAR_FOR_CODE, _FAR_FOR_COMMON_NUMBER = 4, 20
_SHORTEST_RUN = 5
_CHANCE_OF_RUN = 1e-3


class _Found(NamedTuple):
    """The causes of one column's flags, before they are put into words."""

    flags: Flags
    at: Ints  # positions among the flags
    cause: Ints  # rows of _CAUSES
    run_lengths: Ints


def likely_causes(
    flags: Flags, profile: Profile, grouping: Grouping | None, is_derived: bool
) -> Causes | None:
    flags.cause_search = CauseSearch(profile, grouping, is_derived)
    return None


def add_causes(all_flags: Sequence[Flags]) -> None:
    """Sets `causes` where there is a `cause_search`. Words for many columns cost little more than for one."""
    searched = parallel_map(_search, all_flags, sum(len(flags.rows) for flags in all_flags))
    found = [each for each in searched if each]
    worded = map_by_key(found, lambda each: each.flags.measure.unit, _in_words)
    for each, causes in zip(found, worded, strict=True):
        each.flags.causes = causes


@np.errstate(all="ignore")
def _search(flags: Flags) -> _Found | None:
    values, unit = flags.values, flags.measure.unit
    if not flags.cause_search or not np.isfinite(values).all() or unit.kind == "timestamp":
        return None
    profile, grouping, is_derived = flags.cause_search
    run_lengths = _stuck_runs(flags, grouping)
    cause = np.where(run_lengths > 0, _STUCK, _NONE)
    if profile and not unit.holds_huge_integers and not is_derived:
        _name_entry_errors(cause, flags, values, profile)
    at = np.flatnonzero(cause != _NONE)
    return _Found(flags, at, cause[at], run_lengths[at]) if len(at) else None


@np.errstate(all="ignore")
def _in_words(unit: Unit, columns: list[_Found]) -> list[Causes]:
    cause = np.concatenate([each.cause for each in columns])
    values = np.concatenate([each.flags.values[each.at] for each in columns])
    undone = values / scale_errors.FACTORS.take(cause, mode="clip")
    suggested = np.where(
        cause < _PLACEHOLDER, rounding.round_at(undone, rounding.decimal_scale(undone, 14, 0)), np.nan
    )
    details = [pl.when(pl.Series(cause < _PLACEHOLDER)).then(": probably " + pl.lit(unit.show(suggested)))]
    if (is_stuck := cause == _STUCK).any():
        lengths = number_text(np.concatenate([each.run_lengths for each in columns]).astype(float))
        details.append(pl.when(pl.Series(is_stuck)).then(": " + pl.lit(lengths) + " rows in a row"))
    remark = pl.concat_str(pl.lit("; likely "), "words", *details, ignore_nulls=True)
    names, remarks = _CAUSES[cause].select_seq("name", remark=remark).get_columns()
    edges = pairwise(accumulate((len(each.at) for each in columns), initial=0))
    return [
        Causes(each.at, names[start:end], suggested[start:end], remarks[start:end])
        for each, (start, end) in zip(columns, edges, strict=True)
    ]


def _name_entry_errors(cause: Ints, flags: Flags, values: Floats, profile: Profile) -> None:
    """Writes the scale errors, sign errors and placeholders into `cause`."""
    column = np.array(profile["quantiles"])
    quantiles = np.array(profile.get("relative", column))
    centres = np.where(flags.centre > 0, flags.centre, np.nan) if "relative" in profile else np.ones(1)
    far = np.flatnonzero(scale_errors.is_far_out(values / centres, quantiles))
    for block in blocks(len(far)):
        at = far[block]
        undone = values[at] / scale_errors.FACTORS[:, None]
        allowed = ~((undone < flags.lower[at]) | (undone > flags.upper[at]))
        if not flags.rule.method.has_bounds:
            allowed = np.abs(undone - flags.centre[at]) <= np.abs(flags.centre[at]) / 2
        elif "relative" in profile:  # in a group that reaches zero, a large ratio to the centre is ordinary
            allowed &= ~(flags.lower[at] <= 0) | (flags.severity[at] > _WELL_OUTSIDE)
        factor = scale_errors.likely_factors(
            values[at], centres.take(at, mode="clip"), quantiles, profile.get("decimals"), allowed
        )
        is_placeholder = _is_placeholder(values[at], column)
        # A run of 0 or -1 is more likely stuck than a placeholder.
        is_stuck = (cause[at] == _STUCK) & ~(is_placeholder & (np.abs(values[at]) > 1))
        cause[at] = np.where(is_stuck, _STUCK, np.where(is_placeholder, _PLACEHOLDER, factor))


def placeholders_among(values: Floats) -> Mask:
    """Which values are placeholders, even if those are the majority."""
    is_code = np.isin(values, _PLACEHOLDERS)
    if is_code.any():
        low, high = np.quantile(values[~is_code], [0.02, 0.99]) if not is_code.all() else (0, 100)
        is_code[is_code] = _is_far_code(values[is_code], low, high)
    return is_code


def _is_far_code(values: Floats, low: float, high: float) -> Mask:
    """Whether each is a code such as -999, too far from the usual range, `low` to `high`, to be real."""
    is_code = _PLACEHOLDERS.take(_PLACEHOLDERS.searchsorted(values), mode="clip") == values
    if not is_code.any():
        return is_code
    size, reach = np.abs(values), max(abs(low), abs(high))
    is_like_price = np.abs(size % 1 - 0.99) < 1e-3
    is_common_number = is_like_price | ((values > 0) & (values < 100))
    is_far = size > reach * np.where(is_common_number, _FAR_FOR_COMMON_NUMBER, _FAR_FOR_CODE)
    return is_code & (is_far | ((values < 0) & ~is_like_price & (values < _FAR_FOR_CODE * min(low, 0))))


def _is_placeholder(values: Floats, quantiles: Floats) -> Mask:
    """Runs of nines, 0 and -1, each only in a column that keeps well away from it."""
    low, middle = at_share(quantiles, 0.02), at_share(quantiles, 0.5)
    found = _is_far_code(values, low, at_share(quantiles, 0.99))
    return found | (values == 0) | (values == -1) if low > max(middle / 4, 0) and low != 1 else found


def common_placeholders(profile: Profile) -> list[float]:
    """The placeholder codes that make up 2% or more of a column and lie far from its other values."""
    quantiles = profile.get("quantiles", [])
    ends = _UNMISTAKABLE.intersection(quantiles[1:2] + quantiles[-2:-1])
    if not ends or not (rest := [each for each in quantiles if each not in ends]):
        return []
    reach = 3 * (rest[-1] - rest[0])
    return sorted(end for end in ends if not rest[0] - reach <= end <= rest[-1] + reach)


def _stuck_runs(flags: Flags, grouping: Grouping | None) -> Ints:
    """For each flag, the length of its run of equal values if chance cannot explain it, and else 0."""
    rows, column = flags.rows, flags.measure.values
    if len(rows) < _SHORTEST_RUN or not len(candidates := _possible_run_starts(flags, grouping)):
        return np.zeros(len(rows), np.intp)
    if grouping is None:
        return _unlikely_runs(column, run_starts(column), rows)
    codes, is_suspect = grouping.codes, np.zeros(len(grouping.counts), bool)
    is_suspect[codes.take(candidates)] = True
    counts, layout = grouping.counts * is_suspect, grouping.layout
    shifts = np.cumsum(counts) - counts - layout.starts

    def places(rows: Ints) -> Ints:
        """Positions in a sequence that holds only the suspect groups, one after another."""
        return layout.cells.take(rows) + shifts.take(codes.take(rows))

    members = rows_where(len(codes), lambda block: is_suspect.take(codes[block], mode="clip"))
    sequence = np.empty(len(members))
    sequence[places(members)] = column.take(members)
    starts = run_starts(sequence)
    starts[np.cumsum(grouping.counts[is_suspect])[:-1]] = True
    lengths, among = np.zeros(len(rows), np.intp), is_suspect.take(codes.take(rows))
    lengths[among] = _unlikely_runs(sequence, starts, places(rows[among]))
    return lengths


def _possible_run_starts(flags: Flags, grouping: Grouping | None) -> Ints:
    """Rows that start several flagged rows whose first and last are equal. A cheap test: most have none."""
    order = np.arange(len(flags.rows)) if grouping is None else order_of(grouping.codes.take(flags.rows))
    values, rows, reach = flags.values.take(order), flags.rows.take(order), _SHORTEST_RUN - 1
    alike = np.flatnonzero(values[:-reach] == values[reach:])
    first, last = rows.take(alike), rows.take(alike + reach)
    if grouping is None or not len(alike):
        return first[last - first == reach]
    cells, codes = grouping.layout.cells, grouping.codes
    return first[(cells.take(last) - cells.take(first) == reach) & (codes.take(last) == codes.take(first))]


def _unlikely_runs(sequence: Floats, starts: Mask, places: Ints) -> Ints:
    """The length of the run at each place, or 0. `starts` marks the first value of every run."""
    edges = np.flatnonzero(np.diff(starts, append=True))
    firsts, lasts = np.append(-1, edges[::2]), np.append(-1, edges[1::2])  # of the runs of two or more
    run = np.searchsorted(firsts, places, side="right") - 1
    lengths = np.where(places <= lasts[run], lasts[run] - firsts[run] + 1, 1)
    is_other = np.isfinite(sequence)
    is_other[places[lengths >= _SHORTEST_RUN]] = False
    chance = (np.count_nonzero(is_other & ~starts) + 1) / (np.count_nonzero(is_other) + 2)
    shortest = max(_SHORTEST_RUN, 1 + np.log(_CHANCE_OF_RUN / len(sequence)) / np.log(chance))
    return np.where(lengths >= shortest, lengths, 0)
