"""`backtest`: fit on the early part of a history, and replay the later batches through the run loop."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common.arrays import NO_ROWS, Ints
from outlier_checks.common.errors import ConfigError, DataError
from outlier_checks.common.number_format import aligned
from outlier_checks.common.rounding import timestamp_text
from outlier_checks.common.value_types import is_percent, parse_share
from outlier_checks.config.batches import parse_period
from outlier_checks.config.config import Config
from outlier_checks.config.rule import Rule
from outlier_checks.engine.batch_checks.feed import columns_to_hash
from outlier_checks.engine.batch_checks.forecast import MAX_BATCHES
from outlier_checks.engine.batch_checks.incidents import Past, Summary
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.engine import Engine
from outlier_checks.engine.evaluate.coverage import Coverage
from outlier_checks.engine.evaluate.evaluator import RuleResult
from outlier_checks.engine.gate import Verdict
from outlier_checks.engine.outcomes import RowOutcomes
from outlier_checks.engine.prepare.batch import Batch
from outlier_checks.engine.run_stats import RunStats
from outlier_checks.io.frames.source import to_input_library
from outlier_checks.io.open_data import open_data
from outlier_checks.io.source import Source
from outlier_checks.methods.fences.textbook import Range
from outlier_checks.parsing.parser import TextParser
from outlier_checks.pipeline.fit import fit_source
from outlier_checks.pipeline.run import Run

_MAX_LISTED = 10
_BATCHES_WITH_INCIDENTS = 12


@dataclass(frozen=True, repr=False)
class Backtest:
    """Tables come in the library that the history came in."""

    rules: Any
    """For each rule: `checked`, `flagged`, `share`, `failed_batches` on its own, `planted` and `caught`."""
    batches: Any
    """For each later batch: `start`, `rows`, `removed`, `passed` and the `reason` why not."""
    incidents: Any
    """For each kind of `incident`: in how many batches it was `planted`, and `stopped`."""
    text: str

    def __repr__(self) -> str:
        return self.text


def backtest(
    config: Config, data: Any, time: str | None, every: str | timedelta | None, train: str | float | datetime
) -> Backtest:
    if not (time := time or config.batches.time):
        raise ConfigError("Name the column that dates each row: give time, or add batches: {time: COLUMN}.")
    try:
        every = parse_period(every or config.batches.every)
    except ValueError as error:
        raise ConfigError(str(error)) from None
    # The replay has its own history, and no decisions.
    options = config.batches.model_copy(
        update={"history": None, "every": every} if config.batches.time else {}
    )
    config = config.model_copy(update={"ledger": None, "batches": options})
    source = open_data(data, config.inputs_of([*config.named_columns, time]), config)
    names = [
        *config.inputs_of([*config.with_candidate_inputs(source.names()).named_columns, time]),
        *columns_to_hash(config, source.names()),
    ]
    frame = pl.concat(
        (table.select(list(dict.fromkeys(names))) for table in source.chunks()), how="vertical_relaxed"
    )
    config = config.model_copy(update={"key": config.key if set(config.key) <= set(frame.columns) else ()})
    starts = _times(config, frame, source.parser, time).dt.truncate(every)
    is_late = starts >= _split_point(starts, train)
    early, late = frame.filter(~is_late), frame.filter(is_late)

    engine = Engine(config, fit_source(config, _as_source(early, config, source.parser)).baseline)
    replay = _Replay(engine, source.parser)
    periods = (
        pl.DataFrame({"start": starts.filter(is_late)})
        .with_row_index()
        .group_by("start")
        .agg("index")
        .sort("start")
    )
    for number, rows in enumerate(periods["index"]):
        replay.add(late[rows], plant=number % -(-len(periods) // _BATCHES_WITH_INCIDENTS) == 0)
    batches = periods.select("start").hstack(
        pl.from_dicts(replay.batches, schema_overrides={"reason": pl.String})
    )
    by_rule, incidents = replay.by_rule(late), replay.incidents()
    text = _described(config, by_rule, batches, incidents, len(early), starts.null_count())
    return Backtest(*(to_input_library(source, each) for each in (by_rule, batches, incidents)), text)  # type: ignore[call-arg]


def _as_source(frame: pl.DataFrame, config: Config, parser: TextParser) -> Source:
    """With the whole history's parser, since one batch may not show how its dates are written."""
    source = open_data(frame, config.run_inputs, config)
    source.parser = parser
    return source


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
    """Checks batches in turn. Those that pass become the history of the next, as their run folders would."""

    def __init__(self, engine: Engine, parser: TextParser) -> None:
        self._engine, self._parser = engine, parser
        self._runs: list[Summary] = []
        self._coverage: dict[str, Coverage] = {}
        self._failed_alone, self._planted, self._stopped = Counter[str](), Counter[str](), Counter[str]()
        self.batches: list[dict[str, Any]] = []

    def add(self, frame: pl.DataFrame, plant: bool) -> None:
        verdict, [chunk] = self._check(frame)
        if plant and verdict.passed:
            for name, damaged, touched in with_incidents(
                self._engine.config, frame, chunk.batch, len(self.batches)
            ):
                after, [changed] = self._check(damaged)
                is_held = touched is not None and np.mean(changed.outcomes.is_clean[touched]) <= 0.1
                self._planted[name] += 1
                self._stopped[name] += not after.passed or bool(is_held)
        stats, reason = verdict.stats, "; ".join(verdict.failures) or None
        self.batches.append(
            {"rows": stats.input, "removed": stats.removed, "passed": verdict.passed, "reason": reason}
        )
        self._coverage = (RunStats(coverage=self._coverage) + RunStats(coverage=stats.coverage)).coverage
        for (rule,), findings in chunk.outcomes.findings.partition_by("rule", as_dict=True).items():
            alone = RunStats.of(replace(chunk, outcomes=RowOutcomes(len(frame), findings, [])))
            self._failed_alone[rule] += not Verdict(self._engine.config, None, alone).passed
        if verdict.passed and verdict.period:
            self._runs.append({**verdict.batch_summary(), "baseline": None})

    def _check(self, frame: pl.DataFrame) -> tuple[Verdict, list[ChunkResult]]:
        source = _as_source(frame, self._engine.config, self._parser)
        return Run(self._engine, source, past=Past(self._runs[-24 * MAX_BATCHES :])).execute(list)

    def incidents(self) -> pl.DataFrame:
        rows = [(name, planted, self._stopped[name]) for name, planted in self._planted.items()]
        return pl.DataFrame(
            rows, {"incident": pl.String, "planted": pl.Int64, "stopped": pl.Int64}, orient="row"
        )

    def by_rule(self, late: pl.DataFrame) -> pl.DataFrame:
        engine, records = self._engine, []
        batch = engine.prepare(late, self._parser)
        for name, result in engine.evaluate(batch).items():
            coverage, errors = (
                self._coverage[name],
                caught_errors(engine, engine.config.rules[name], batch, result),
            )
            records.append(
                {
                    "rule": name,
                    "checked": coverage.checked,
                    "flagged": coverage.flagged,
                    "share": coverage.share,
                    "failed_batches": self._failed_alone[name],
                    "planted": sum(planted for _, planted in errors.values()),
                    "caught": sum(caught for caught, _ in errors.values()),
                    **{
                        f"caught {kind}": caught / planted if planted else None
                        for kind, (caught, planted) in errors.items()
                    },
                }
            )
        return pl.from_dicts(records, infer_schema_length=None)


def _described(
    config: Config,
    rules: pl.DataFrame,
    batches: pl.DataFrame,
    incidents: pl.DataFrame,
    fitted: int,
    untimed: int,
) -> str:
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
    lines += aligned(table)
    if len(incidents):
        stopped = [[name, f"{stopped} of {planted}"] for name, planted, stopped in incidents.iter_rows()]
        lines += ["", *aligned([["planted incident", "stopped"], *stopped])]
    lines += [
        "",
        f"{len(failed):,} of {len(batches):,} batches would have failed "
        f"(max_removed {config.removal_limit}).",
    ]
    shown = failed.head(_MAX_LISTED)
    for start, reason in zip(timestamp_text(shown["start"]), shown["reason"], strict=True):
        lines.append(f"  {start}: {reason}")
    if len(failed) > len(shown):
        lines.append(f"  and {len(failed) - len(shown):,} more")
    return "\n".join(lines)


# Each error is value × factor + offset.
ERRORS = {
    "x2": (2, 0),
    "x10": (10, 0),
    "x100": (100, 0),
    "/100": (0.01, 0),
    "sign": (-1, 0),
    "-999": (0, -999),
}
_SHARE = 0.01  # few enough not to crowd a window
_MAX_OF_A_KIND = 500


def caught_errors(
    engine: Engine, rule: Rule, batch: Batch, rule_result: RuleResult
) -> dict[str, tuple[int, int]]:
    """For each kind of error, how many were caught and how many planted, in rows that the rule passed."""
    measures = [batch.measure(name) for name in rule.columns]
    measures = [each for each in measures if each.unit.kind != "timestamp" and not each.unit.origin]
    is_eligible = np.isfinite(rule_result.scores())
    for flags in rule_result.flags:
        is_eligible[flags.rows] = False
    for measure in measures:
        is_eligible &= np.isfinite(measure.values) & (measure.values != 0)
    eligible = np.flatnonzero(is_eligible) if measures else NO_ROWS
    wanted = int(np.clip(_SHARE * len(eligible), len(ERRORS), _MAX_OF_A_KIND * len(ERRORS)))
    rows = np.random.default_rng(0).permutation(eligible)[:wanted]
    turn, kinds = np.divmod(np.arange(len(rows)), len(ERRORS))
    factors, offsets = np.array(list(ERRORS.values()))[kinds].T

    values: dict[str, pl.Series] = dict(batch.values)
    for index, measure in enumerate(measures):
        # The columns take turns, and as many are changed at once as the rule needs votes.
        here, changed = (index - turn) % len(measures) < rule.votes, measure.values.copy()
        changed[rows[here]] = changed[rows[here]] * factors[here] + offsets[here]
        values[measure.name] = measure.unit.decode(changed)
    alone = Engine(engine.config.with_rules([rule]), engine.baseline)
    found = alone.evaluate(replace(batch, values=values))[rule.name].flags
    caught = np.isin(rows, np.concatenate([NO_ROWS, *(flags.rows for flags in found)]))
    return {
        name: (int(caught[kinds == kind].sum()), int((kinds == kind).sum()))
        for kind, name in enumerate(ERRORS)
    }


def with_incidents(
    config: Config, frame: pl.DataFrame, batch: Batch, turn: int
) -> Iterator[tuple[str, pl.DataFrame, Ints | None]]:
    """Each kind of incident: its name, the damaged batch, and its rows if holding them back will do.

    The judged columns take turns.
    """
    yield "empty", frame.clear(), None
    yield "half the rows", frame.head(len(frame) // 2), None
    yield "every row twice", pl.concat([frame, frame]), None
    measures = [
        batch.measure(name) for name in config.judged_columns if name in frame and name not in config.derive
    ]
    if measures := [each for each in measures if each.unit.is_plain and np.nansum(np.abs(each.values)) > 0]:
        column = measures[turn % len(measures)]
        values, nonzero = column.values, np.flatnonzero(np.abs(column.values) > 0)
        changes = {
            "column 60% missing": (np.where(np.arange(len(values)) % 5 < 3, np.nan, values), None),
            "column stuck": (np.full(len(values), np.nanmedian(values)), None),
            "column all zero": (np.zeros(len(values)), None),
            "column x100": (values * 100, nonzero),
        }
        for name, (new, touched) in changes.items():
            yield name, frame.with_columns(pl.Series(column.name, new, nan_to_null=True)), touched
    for level in (batch.levels((name,))[0] for name in config.segments[:1]):
        yield "largest segment silent", frame.filter(level.codes != level.counts.argmax()), None
