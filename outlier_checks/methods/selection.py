"""Exact order statistics without a full sort: narrow down to a few candidates, then select among them."""

import numpy as np
import polars as pl

from outlier_checks.arrays import Floats, Ints, blocks

_WORTH_NARROWING = 200_000
_PILOT_ROWS = 20_000
_PILOT_ERRORS = 4.0  # a bracket this many standard errors wide misses about once in 15,000 times
_ROWS_PER_BIN = 8
_MOST_BINS = 256
_PILOT_ROWS_PER_GROUP = 16


def _partitioned(values: Floats, ranks: Ints) -> Floats:
    """Select from the highest rank down, so that each partition works on what the last one left."""
    rest, found = values.copy(), {}
    for rank in sorted(set(ranks.tolist()), reverse=True):
        if rank == len(rest) - 1:
            top = rest.argmax()
            rest[top], rest[rank] = rest[rank], rest[top]
        else:
            rest.partition(rank)
        found[rank], rest = rest[rank], rest[:rank]
    return np.array([found[rank] for rank in ranks.tolist()])


def _brackets(values: Floats, ranks: Ints) -> list[tuple[float, float]]:
    """Disjoint ranges of values that, going by a pilot sample, hold the ranks."""
    pilot = values[:: len(values) // _PILOT_ROWS]
    shares = np.unique(ranks) / (len(values) - 1)
    slack = _PILOT_ERRORS * np.sqrt(shares * (1 - shares) * len(pilot)) + 4
    padded = np.concatenate([[-np.inf], pl.Series(pilot).sort().to_numpy(), [np.inf]])
    lows, highs = (
        padded.take((shares * len(pilot) + 1 + side * slack).astype(np.intp), mode="clip") for side in (-1, 1)
    )
    merged: list[tuple[float, float]] = []
    for low, high in zip(lows, highs, strict=True):
        if merged and low <= merged[-1][1]:
            low = merged.pop()[0]
        merged.append((low, high))
    return merged


def select(values: Floats, ranks: Ints) -> Floats:
    """`np.sort(values)[ranks]`."""
    if len(values) < _WORTH_NARROWING:
        return _partitioned(values, ranks)
    brackets = _brackets(values, ranks)
    below, upto = np.zeros((2, len(brackets)), np.intp)
    inside: list[list[Floats]] = [[] for _ in brackets]
    for block in blocks(len(values)):
        part = values[block]
        for index, (low, high) in enumerate(brackets):
            under, within = part < low, part <= high
            below[index] += np.count_nonzero(under)
            upto[index] += np.count_nonzero(within)
            if low < high:
                inside[index].append(part.compress(np.logical_xor(under, within, out=within)))
    found = np.full(len(ranks), np.nan)
    for (low, _), first, end, parts in zip(brackets, below, upto, inside, strict=True):
        here = (ranks >= first) & (ranks < end)
        found[here] = _partitioned(np.concatenate(parts), ranks[here] - first) if parts else low
    # Data that repeats in step with the pilot's stride can fool it.
    return _partitioned(values, ranks) if np.isnan(found).any() else found


def sort_by_group(values: Floats, codes: Ints) -> Floats:
    groups = pl.DataFrame({"code": codes, "value": values}).group_by("code").agg(pl.col("value").sort())
    return groups.sort("code")["value"].explode().to_numpy()


def _bin_numbers(values: Floats, codes: Ints, groups: int, bins: int) -> Ints:
    """Give each group `bins` consecutive numbers that rise with the value. A pilot sets their range."""
    step = max(1, len(values) // (groups * _PILOT_ROWS_PER_GROUP))
    low, high = np.full(groups, np.inf), np.full(groups, -np.inf)
    np.minimum.at(low, codes[::step], values[::step])
    np.maximum.at(high, codes[::step], values[::step])
    with np.errstate(all="ignore"):
        low = np.nan_to_num(low, posinf=0)
        scale = np.nan_to_num((bins - 2) / (high - low), posinf=1).clip(1e-300)
        numbers = np.empty(len(values), np.intp)
        for block in blocks(len(values), 1 << 15):
            group = codes[block]
            position = values[block] - low.take(group, mode="clip")
            position *= scale.take(group, mode="clip")
            position += 1
            numbers[block] = position.clip(0, bins - 1, out=position)
            numbers[block] += group * bins
    return numbers


def select_by_group(values: Floats, codes: Ints, counts: Ints, ranks: Ints) -> Floats:
    """The value at `ranks[i, group]` of each group's sorted values."""
    positions = ranks + (np.cumsum(counts) - counts)
    bins = min(_MOST_BINS, len(values) // (len(counts) * _ROWS_PER_BIN))
    if len(values) < _WORTH_NARROWING or bins < 4:
        return sort_by_group(values, codes)[positions]
    numbers = _bin_numbers(values, codes, len(counts), bins)
    sizes = np.bincount(numbers, minlength=len(counts) * bins)
    holders = np.searchsorted(np.cumsum(sizes), positions, side="right")
    wanted = np.zeros(len(sizes), bool)
    wanted[holders] = True
    rows = np.flatnonzero(wanted.take(numbers, mode="clip"))
    passed_over = np.cumsum(np.where(wanted, 0, sizes))
    return sort_by_group(values.take(rows), codes.take(rows))[positions - passed_over[holders]]
