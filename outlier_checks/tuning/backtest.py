"""`backtest`: fit on the early part of a history, and replay the later batches."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common.errors import ConfigError, DataError
from outlier_checks.common.rounding import timestamp_text
from outlier_checks.common.value_types import is_percent, parse_duration, parse_share
from outlier_checks.config.config import Config
from outlier_checks.config.rule import Rule
from outlier_checks.engine.engine import Engine
from outlier_checks.engine.outcomes import RowOutcomes
from outlier_checks.io.frames.source import in_library_of
from outlier_checks.io.open_data import source_of
from outlier_checks.methods.fences.textbook import Range
from outlier_checks.parsing.parser import TextParser
from outlier_checks.tuning.planting import ERRORS, caught_errors

_BATCH_KEY = "\0batch"
_MOST_LISTED = 10


@dataclass(frozen=True, repr=False)
class Backtest:
    """Tables come in the library that the history came in."""

    rules: Any
    """For each rule: `checked`, `flagged`, `share`, `failed_batches` on its own, `planted` and `caught`."""
    batches: Any
    """For each later batch: `start`, `rows`, `removed` and `passed`."""
    text: str

    def __repr__(self) -> str:
        return self.text


def backtest(
    config: Config, data: Any, time: str, every: str | timedelta, train: str | float | datetime
) -> Backtest:
    period = _period(every)
    source = source_of(data, config.inputs_of([*config.named_columns, time]), config)
    frame = pl.concat(source.columns(), how="vertical_relaxed")
    starts = _times(config, frame, source.parser, time).dt.truncate(period)
    first_replayed = _split_point(starts, train)
    is_late = starts >= first_replayed
    early, late = frame.filter(~is_late), frame.filter(is_late)

    fitter = Engine(config)
    baseline = fitter.fit(fitter.prepare(early, source.parser))
    # A window ends with its batch, as it would at night.
    rules = [
        rule.model_copy(update={"by": (*rule.by, _BATCH_KEY)}) if rule.window else rule
        for rule in config.rules.values()
    ]
    engine = Engine(config.with_rules(rules), baseline)
    batch = Engine(config, baseline).prepare(late, source.parser)
    batch.keys[_BATCH_KEY] = starts.filter(is_late)
    rule_results = engine.evaluate(batch)
    verdict = RowOutcomes.of(batch, rule_results)

    replay = _Replay(config, starts.filter(is_late))
    batches = replay.outcomes(verdict)
    records = []
    for rule in rules:
        coverage, errors = (
            rule_results[rule.name].coverage,
            caught_errors(engine, rule, batch, rule_results[rule.name]),
        )
        alone = RowOutcomes(batch.rows, verdict.findings.filter(rule=rule.name), [])
        records.append(
            {
                "rule": rule.name,
                "checked": coverage.checked,
                "flagged": coverage.flagged,
                "share": coverage.share,
                "failed_batches": int((~replay.outcomes(alone)["passed"]).sum()),
                "planted": sum(planted for _, planted in errors.values()),
                "caught": sum(caught for caught, _ in errors.values()),
                **{
                    f"caught {kind}": caught / planted if planted else None
                    for kind, (caught, planted) in errors.items()
                },
            }
        )
    by_rule = pl.from_dicts(records, infer_schema_length=None)
    text = _described(config, by_rule, batches, len(early), starts.null_count())
    return Backtest(in_library_of(source, by_rule), in_library_of(source, batches), text)


def _period(every: str | timedelta) -> str | timedelta:
    """Days, weeks and months follow the calendar."""
    if isinstance(every, str) and re.fullmatch(r"[1-9]\d{0,3}(d|w|mo|q|y)", every):
        return every
    try:
        if (period := parse_duration(every)) > timedelta(0):
            return period
    except ValueError:
        pass
    raise ConfigError(f"{every!r} is not a length of time for a batch. Write it like 1h, 1d, 1w or 1mo.")


def _times(config: Config, frame: pl.DataFrame, parser: TextParser, name: str) -> pl.Series:
    """Read by the engine, so that text, zones and derived columns mean what they do in a rule."""
    reader = Rule(name=name, columns=(name,), method=Range(min=datetime.min))
    batch = Engine(config.with_rules([reader])).prepare(frame, parser)
    batch.measure_as(name, "timestamp", None, "the time of a backtest needs")
    if not batch.values[name].count():
        raise DataError(f"Column {name!r} holds no timestamps, so there is nothing to replay.")
    return batch.values[name]


def _split_point(starts: pl.Series, train: str | float | datetime) -> datetime:
    """The start of the first batch to replay."""
    periods = starts.drop_nulls().unique().sort()
    try:
        if isinstance(train, float) or is_percent(train):
            fitted = round(len(periods) * parse_share(train))
        else:
            moment = datetime.fromisoformat(str(train))
            clock = (
                periods.dt.convert_time_zone("UTC") if moment.tzinfo else periods.dt.replace_time_zone(None)
            )
            fitted = int((clock < (moment.astimezone(UTC) if moment.tzinfo else moment)).sum())
    except ValueError:
        raise ConfigError(
            f"train is {train!r}. Give a share such as 50%, or the first day to replay, such as 2024-07-01."
        ) from None
    if not 0 < fitted < len(periods):
        first, last = timestamp_text(periods.gather([0, -1]))
        raise DataError(
            f"The history has {len(periods):,} batches, from {first} to {last}, "
            f"and train {train} leaves none to {'replay' if fitted else 'fit on'}. "
            "Choose shorter batches or another train."
        )
    return periods[fitted]


class _Replay:
    def __init__(self, config: Config, starts: pl.Series) -> None:
        self._starts = starts.unique().sort()
        self._codes = self._starts.search_sorted(starts).to_numpy()
        self._rows = np.bincount(self._codes)
        self._allowed = np.array([config.most_removed(rows) for rows in self._rows.tolist()])

    def outcomes(self, verdict: RowOutcomes) -> pl.DataFrame:
        removed = np.bincount(self._codes[~verdict.is_clean], minlength=len(self._rows))
        passed = removed <= self._allowed
        passed[self._codes[verdict.findings.filter(action="fail")["row"].to_numpy()]] = False
        return pl.DataFrame({"start": self._starts, "rows": self._rows, "removed": removed, "passed": passed})


def _described(config: Config, rules: pl.DataFrame, batches: pl.DataFrame, fitted: int, untimed: int) -> str:
    failed = batches.filter(~pl.col("passed"))
    lines = [
        f"Fitted on {fitted:,} rows before {timestamp_text(batches['start'])[0]}; "
        f"replayed {len(batches):,} batch{'es' * (len(batches) > 1)} of {batches['rows'].sum():,} rows."
        + f" Left out {untimed:,} rows with no time."
        * bool(untimed),
        "",
    ]
    table = [["rule", "flagged", "share", "failed batches", "errors caught", *ERRORS]]
    for rule in rules.iter_rows(named=True):
        shares = ["-" if (share := rule[f"caught {kind}"]) is None else f"{share:.0%}" for kind in ERRORS]
        caught = f"{rule['caught']:,} of {rule['planted']:,}"
        table.append(
            [
                rule["rule"],
                f"{rule['flagged']:,}",
                f"{rule['share']:.2%}",
                f"{rule['failed_batches']:,}",
                caught,
                *shares,
            ]
        )
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines += ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table]
    lines += [
        "",
        f"{len(failed):,} of {len(batches):,} batches would have failed "
        f"(max_removed {config.removal_limit}).",
    ]
    shown = failed.head(_MOST_LISTED)
    for start, removed, rows in zip(
        timestamp_text(shown["start"]), shown["removed"], shown["rows"], strict=True
    ):
        lines.append(f"  {start}: {removed:,} of {rows:,} rows removed")
    if len(failed) > len(shown):
        lines.append(f"  and {len(failed) - len(shown):,} more")
    return "\n".join(lines)
