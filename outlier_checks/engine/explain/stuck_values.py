"""Finds flagged values that repeat from row to row, within their group, more than chance can explain."""

import numpy as np

from outlier_checks.common.arrays import Floats, Ints, Mask, order_of, rows_where, run_starts
from outlier_checks.engine.explain.flags import Flags
from outlier_checks.methods.statistics.samples import Grouping

_SHORTEST_RUN = 5
_CHANCE_OF_RUN = 1e-3


def stuck_runs(flags: Flags, grouping: Grouping | None) -> Ints | None:
    """For each flag, the length of its run where it is stuck, else 0."""
    rows, column = flags.rows, flags.measure.values
    if len(rows) < _SHORTEST_RUN or not len(leaders := _leaders(flags, grouping)):
        return None
    if grouping is None:
        return _unlikely_runs(column, run_starts(column), rows)
    codes, is_suspect = grouping.codes, np.zeros(len(grouping.counts), bool)
    is_suspect[codes.take(leaders)] = True
    skipped = np.cumsum(grouping.counts * ~is_suspect)

    def places(rows: Ints) -> Ints:
        """With the suspect groups one after another."""
        return grouping.places.take(rows) - skipped.take(codes.take(rows))

    members = rows_where(len(codes), lambda block: is_suspect.take(codes[block], mode="clip"))
    sequence = np.empty(len(members))
    sequence[places(members)] = column.take(members)
    starts = run_starts(sequence)
    starts[np.cumsum(grouping.counts[is_suspect])[:-1]] = True
    lengths, among = np.zeros(len(rows), np.intp), is_suspect.take(codes.take(rows))
    lengths[among] = _unlikely_runs(sequence, starts, places(rows[among]))
    return lengths


def _leaders(flags: Flags, grouping: Grouping | None) -> Ints:
    """Rows that start a run of flags with equal ends. They rule out most columns with no pass over them."""
    order = np.arange(len(flags.rows)) if grouping is None else order_of(grouping.codes.take(flags.rows))
    values, rows, reach = flags.values.take(order), flags.rows.take(order), _SHORTEST_RUN - 1
    alike = np.flatnonzero(values[:-reach] == values[reach:])
    first, last = rows.take(alike), rows.take(alike + reach)
    if grouping is None or not len(alike):
        return first[last - first == reach]
    return first[grouping.places.take(last) - grouping.places.take(first) == reach]


def _unlikely_runs(sequence: Floats, starts: Mask, places: Ints) -> Ints:
    """The length of the run at each place, or 0. `starts` marks the values that repeat none."""
    edges = np.flatnonzero(np.diff(starts, append=True))
    firsts, lasts = np.append(-1, edges[::2]), np.append(-1, edges[1::2])  # of the runs of two or more
    run = np.searchsorted(firsts, places, side="right") - 1
    lengths = np.where(places <= lasts[run], lasts[run] - firsts[run] + 1, 1)
    is_other = np.isfinite(sequence)
    is_other[places[lengths >= _SHORTEST_RUN]] = False
    chance = (np.count_nonzero(is_other & ~starts) + 1) / (np.count_nonzero(is_other) + 2)
    shortest = max(_SHORTEST_RUN, 1 + np.log(_CHANCE_OF_RUN / len(sequence)) / np.log(chance))
    return np.where(lengths >= shortest, lengths, 0)
