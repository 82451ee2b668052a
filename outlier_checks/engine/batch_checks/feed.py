"""What `fit` learns about the batches of a feed. It is plain data, stored in the baseline as `batches`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints, order_of
from outlier_checks.config.config import Config
from outlier_checks.engine.batch_checks.batch_stats import BatchStats, quantiles, wall_clock
from outlier_checks.engine.batch_checks.forecast import GROSS_SHARES, MOST_BATCHES
from outlier_checks.engine.batch_checks.periods import period_starts, period_text
from outlier_checks.engine.batch_checks.samples import HashSample, repeated_share
from outlier_checks.engine.prepare.batch import Batch

Feed = dict[str, Any]
"""`settings`; the history's `rows` and `period`; by column its `quantiles`, `common` values, `gaps`, and the
usual top of the shares `missing` and `constant`; `segments` with their quantiles; `duplicates`; `new_groups`;
and the metrics of the `recent` batches."""

_SLICES, _FEWEST_IN_SLICE = 100, 20
_MOST_KEPT = 12 * MOST_BATCHES  # of batches shorter than a day, which compare with their own time of day
_MOST_COMMON = 200
_MOST_HASHED_COLUMNS = 12
HIGH_QUANTILE = 0.975


def feed_settings(config: Config) -> dict[str, str]:
    """The settings that the recent batches depend on."""
    return {"time": config.batches.time, "every": config.batches.every} if config.batches.time else {}


def columns_to_hash(config: Config, names: Sequence[str]) -> list[str]:
    """The columns in which duplicates are sought: the key, or else enough of them to stand for the row."""
    if config.key and set(config.key) <= set(names):
        return list(config.key)
    return list(dict.fromkeys([*config.rule_inputs, *names]))[:_MOST_HASHED_COLUMNS]


def cut_history(config: Config, batch: Batch, first_row: int, total_rows: int) -> tuple[list[str], Ints]:
    """The names of the batches in a part of a history, and each row's batch; -1 for a row with no time.

    With no time column, equal slices of the rows stand in, and show how gaps and repeats bunch together.
    """
    if not config.batches.time:
        slices = max(1, min(_SLICES, total_rows // _FEWEST_IN_SLICE))
        return [f"{at:03}" for at in range(slices)], (
            np.arange(batch.rows) + first_row
        ) * slices // total_rows
    starts = period_starts(wall_clock(config, batch), config.batches.every)
    periods = starts.drop_nulls().unique().sort()
    codes = np.searchsorted(periods.to_numpy(), starts.to_numpy())
    return period_text(periods), np.where(codes < len(periods), codes, -1)


def stats_by_batch(
    config: Config, batch: Batch, names: list[str], codes: Ints
) -> Iterator[tuple[str, BatchStats]]:
    """For the last batches that `cut_history` found."""
    members = np.split(order_of(codes + 1), np.cumsum(np.bincount(codes + 1, minlength=len(names) + 1))[:-1])
    for name, rows in list(zip(names, members[1:], strict=True))[-_MOST_KEPT:]:
        if len(rows):
            yield name, BatchStats.of(config, batch, 0, rows)


def learn_feed(
    config: Config,
    whole: BatchStats,
    batches: dict[str, BatchStats],
    period: tuple[str, str] | None,
    duplicates: dict[str, Any] | None,
) -> Feed:
    """`duplicates` has the hashed `columns`, and the `share` of distinct rows that repeat in a batch."""
    metrics = [{"period": name, **batches[name].metrics} for name in sorted(batches)]
    is_daily_or_longer = all(len(each["period"]) == len("2024-01-31") for each in metrics)

    def high(check: str) -> dict[str, float]:
        shares = {
            name: [each[check][name] for each in metrics if name in each[check]] for name in whole.columns
        }
        return {name: float(np.quantile(each, HIGH_QUANTILE)) for name, each in shares.items() if each}

    recent = metrics[-MOST_BATCHES:] if is_daily_or_longer else metrics
    return {
        "settings": feed_settings(config),
        "rows": whole.rows,
        "period": period and list(period),
        "quantiles": {name: quantiles(values, GROSS_SHARES) for name, values in whole.values.items()},
        "common": {name: _common(values) for name, values in whole.values.items()},
        "gaps": whole.metrics["missing"],
        "missing": high("missing"),
        "constant": high("constant"),
        "duplicates": duplicates,
        "segments": {
            label: {name: quantiles(values, GROSS_SHARES) for name, values in columns.items()}
            for label, columns in sorted(whole.segment_values.items())
        },
        "recent": recent if config.batches.time else [],
    }


def small_group_shares(config: Config, batch: Batch) -> dict[str, float]:
    """For each `by`, the share of rows in small groups. Where those are many, new groups are normal."""
    shares = {}
    for rule in config.rules.values():
        if rule.by and rule.is_fitted:
            counts = batch.levels(rule.by)[-1].counts
            shares[", ".join(rule.by)] = float(counts[counts < rule.min_rows].sum() / max(batch.rows, 1))
    return shares


def feed_of(config: Config, batch: Batch, hashed: Sequence[str], hashes: HashSample) -> Feed:
    """Of a history in memory. `hashes` are of its `hashed` columns."""
    names, codes = cut_history(config, batch, 0, max(batch.rows, 1))
    is_dated = bool(config.batches.time and names)
    share = repeated_share(hashes.copies(codes[hashes.numbers] if is_dated else None))
    feed = learn_feed(
        config,
        BatchStats.of(config, batch, 0),
        dict(stats_by_batch(config, batch, names, codes)),
        (names[0], names[-1]) if is_dated else None,
        {"columns": list(hashed), "share": share} if hashed else None,
    )
    return feed | {"new_groups": small_group_shares(config, batch)}


def _common(ordered: Floats) -> list[float]:
    """The values that come more than once, or the most frequent of them."""
    counts = pl.Series("value", ordered).value_counts().filter(pl.col("count") > 1)
    return counts.sort("count", "value", descending=True)["value"].head(_MOST_COMMON).sort().to_list()
