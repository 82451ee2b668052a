"""What `fit` learns about the batches of a feed. It is plain data, stored in the baseline as `batches`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints, order_of
from outlier_checks.config.config import Config
from outlier_checks.engine.batch_checks.batch_stats import (
    BatchStats,
    Metrics,
    add_by_key,
    quantiles,
    wall_clock,
)
from outlier_checks.engine.batch_checks.forecast import GROSS_SHARES, MAX_BATCHES
from outlier_checks.engine.batch_checks.periods import period_starts, period_text, seconds_of
from outlier_checks.engine.batch_checks.samples import HashSample, repeated_share
from outlier_checks.engine.prepare.batch import Batch

Feed = dict[str, Any]
"""`settings`; the history's `rows` and `period`; by column its `quantiles`, `common` values, `gaps`, and the
usual top of the shares `missing` and `constant`; `segments` with their quantiles; `duplicates`; `new_groups`;
the metrics of the `recent` batches; and, after a partial refit, by column or segment the period `since` which
its level counts."""

_SLICES, _MIN_IN_SLICE = 100, 20
_MAX_KEPT = 12 * MAX_BATCHES  # of batches shorter than a day, which compare with their own time of day
_MAX_COMMON = 200
_MAX_HASHED_COLUMNS = 12
HIGH_QUANTILE = 0.975


def feed_settings(config: Config) -> dict[str, str]:
    """The settings that the recent batches depend on."""
    return {"time": config.batches.time, "every": config.batches.every} if config.batches.time else {}


def columns_to_hash(config: Config, names: Sequence[str]) -> list[str]:
    """The columns in which duplicates are sought: the key, or else enough of them to stand for the row."""
    if config.key and set(config.key) <= set(names):
        return list(config.key)
    return list(dict.fromkeys([*config.rule_inputs, *names]))[:_MAX_HASHED_COLUMNS]


def periods_of(config: Config, batch: Batch) -> tuple[list[str], Ints]:
    """The periods of these rows, and each row's position among them; -1 for a row with no time."""
    starts = period_starts(wall_clock(config, batch), config.batches.every)
    periods = starts.drop_nulls().unique().sort()
    codes = np.searchsorted(periods.to_numpy(), starts.to_numpy())
    return period_text(periods), np.where(codes < len(periods), codes, -1)


def _slices_of(rows: int, first_row: int, total_rows: int) -> tuple[list[str], Ints, dict[str, int]]:
    """With no time column, equal slices of the rows stand in, and show how gaps and repeats bunch together.

    Returns their names, each row's slice, and how many rows of each slice come before `first_row`.
    """
    slices = max(1, min(_SLICES, total_rows // _MIN_IN_SLICE))
    earlier = {f"{at:03}": max(first_row + -at * total_rows // slices, 0) for at in range(slices)}
    return list(earlier), (np.arange(rows) + first_row) * slices // max(total_rows, 1), earlier


@dataclass(frozen=True)
class HistoryStats:
    """What a fit needs of a history besides the rules' fits. Those of its parts add up to the whole's."""

    whole: BatchStats = field(default_factory=BatchStats)
    batches: dict[str, BatchStats] = field(default_factory=dict)  # the last ones, by period or slice
    periods: frozenset[str] = frozenset()
    hashes: HashSample = field(default_factory=HashSample)  # its `numbers` tell the periods apart
    # By grouping columns: each `label`, its `rows`, and how many are `matching` the condition of a refit.
    groups: dict[tuple[str, ...], pl.DataFrame] = field(default_factory=dict)
    finished: dict[str, Metrics] = field(default_factory=dict)  # batches of which only the metrics are left

    @classmethod
    def of(
        cls,
        config: Config,
        batch: Batch,
        hashes: HashSample,
        first_row: int = 0,
        total_rows: int | None = None,
        earlier: Mapping[str, int] = {},
    ) -> Self:
        """For a part of a history, `earlier` has the number of rows before it in each period."""
        of_batches = config
        if config.batches.time:
            names, codes = periods_of(config, batch)
            starts = np.append(seconds_of(names), -1).astype(np.intp)[codes[hashes.numbers]]
        else:
            names, codes, earlier = _slices_of(batch.rows, first_row, total_rows or batch.rows)
            starts = np.zeros_like(hashes.numbers)
            of_batches = _without_segments(config)  # the baseline keeps none of a slice
        ends = np.cumsum(np.bincount(codes + 1, minlength=len(names) + 1))
        members = list(zip(names, np.split(order_of(codes + 1), ends)[1:], strict=False))[-_MAX_KEPT:]
        return cls(
            BatchStats.of(config, batch, first_row),
            {
                name: BatchStats.of(of_batches, batch, earlier.get(name, 0), rows)
                for name, rows in members
                if len(rows)
            },
            frozenset(names if config.batches.time else ()),
            replace(hashes, numbers=starts),
            _group_sizes(config, batch),
        )

    def __add__(self, other: Self) -> Self:
        batches, groups = add_by_key(self.batches, other.batches), self.groups | other.groups
        for by in self.groups.keys() & other.groups.keys():
            groups[by] = pl.concat([self.groups[by], other.groups[by]]).group_by("label").sum()
        return type(self)(
            self.whole + other.whole,
            {name: batches[name] for name in sorted(batches)[-_MAX_KEPT:]},
            self.periods | other.periods,
            self.hashes + other.hashes,
            groups,
            self.finished | other.finished,
        )

    def finishing(self, names: Collection[str]) -> Self:
        """Without the samples of these batches, which are large. No later part may have rows of them."""
        metrics = {name: replace(self.batches[name]).metrics for name in names}  # the copy takes the caches
        others = {name: stats for name, stats in self.batches.items() if name not in metrics}
        return replace(self, batches=others, finished=self.finished | metrics)

    def wholly_matching(self, by: tuple[str, ...]) -> set[str]:
        """The groups, wide or narrow, in which every row meets the condition of a refit."""
        tables = (self.groups[by[: depth + 1]] for depth in range(len(by)))
        return {label for each in tables for label in each.filter(rows=pl.col("matching"))["label"]}


def _without_segments(config: Config) -> Config:
    batches = config.batches.model_copy(update={"segments": ()})
    return config.model_copy(update={"batches": batches}).with_rules(config.rules.values())


def _group_sizes(config: Config, batch: Batch) -> dict[tuple[str, ...], pl.DataFrame]:
    matches = [batch.scope(only) for only in config.conditions]
    groupings = {rule.by for rule in config.rules.values() if rule.is_fitted}
    sizes = {}
    for by in groupings | {(name,) for name in config.segments if matches}:
        for depth, level in enumerate(batch.levels(by), 1):
            matching = np.bincount(level.codes, matches[0], len(level.labels)) if matches else level.counts
            sizes[by[:depth]] = pl.DataFrame(
                {"label": level.labels, "rows": level.counts, "matching": matching}
            )
    return sizes


def learn_feed(config: Config, history: HistoryStats, hashed: Sequence[str]) -> Feed:
    """`hashed` are the columns behind the history's hashes."""
    whole, periods, hashes = history.whole, history.periods, history.hashes
    batches = history.finishing(history.batches).finished
    repeated = repeated_share(hashes.copies(hashes.numbers))
    metrics = [{"period": name, **batches[name]} for name in sorted(batches)[-_MAX_KEPT:]]
    is_daily_or_longer = all(len(each["period"]) == len("2024-01-31") for each in metrics)

    def high(check: str) -> dict[str, float]:
        shares = {
            name: [each[check][name] for each in metrics if name in each[check]] for name in whole.in_scope
        }
        return {name: float(np.quantile(each, HIGH_QUANTILE)) for name, each in shares.items() if each}

    recent = metrics[-MAX_BATCHES:] if is_daily_or_longer else metrics
    return {
        "settings": feed_settings(config),
        "rows": whole.rows,
        "period": [min(periods), max(periods)] if periods else None,
        "quantiles": {name: quantiles(values, GROSS_SHARES) for name, values in whole.values.items()},
        "common": {name: _common(values) for name, values in whole.values.items()},
        "gaps": whole.metrics["missing"],
        "missing": high("missing"),
        "constant": high("constant"),
        "duplicates": {"columns": list(hashed), "share": repeated} if hashed else None,
        "segments": {
            label: {name: quantiles(values, GROSS_SHARES) for name, values in columns.items()}
            for label, columns in sorted(whole.segment_values.items())
        },
        "recent": recent if config.batches.time else [],
        "since": {},
        "new_groups": _small_group_shares(config, history),
    }


def _small_group_shares(config: Config, history: HistoryStats) -> dict[str, float]:
    """For each `by`, the share of rows in small groups. Where those are many, new groups are normal."""
    shares = {}
    for rule in config.rules.values():
        if rule.by and rule.is_fitted:
            rows = history.groups[rule.by]["rows"].to_numpy()
            shares[", ".join(rule.by)] = float(rows[rows < rule.min_rows].sum() / max(history.whole.rows, 1))
    return shares


def _common(ordered: Floats) -> list[float]:
    """The values that come more than once, or the most frequent of them."""
    counts = pl.Series("value", ordered).value_counts().filter(pl.col("count") > 1)
    return counts.sort("count", "value", descending=True)["value"].head(_MAX_COMMON).sort().to_list()
