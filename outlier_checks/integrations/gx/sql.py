"""A batch of GX's SQL engine. Its rows are streamed through the run loop."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from outlier_checks.common.arrays import Floats
from outlier_checks.common.errors import DataError, missing_columns
from outlier_checks.config.config import Config
from outlier_checks.config.rule import Rule
from outlier_checks.engine.engine import Engine
from outlier_checks.engine.evaluate.coverage import Coverage
from outlier_checks.engine.evaluate.fences.comparison import Comparison
from outlier_checks.engine.gate import Verdict
from outlier_checks.integrations.bounds import compare_keys, has_known_bounds
from outlier_checks.integrations.gx.internals import loaded_batch, sa
from outlier_checks.integrations.gx.unexpected_rows import BatchRun, UnexpectedRows, list_flagged
from outlier_checks.io.frames import Frame, as_frame
from outlier_checks.io.frames.source import FrameSource
from outlier_checks.pipeline.run import Run

MAX_ROWS_READ_WHOLE = 5_000_000
CHUNK_ROWS = 100_000
Fetch = Callable[[Any], list[Any]]
_JOINS_VALUES = ("sqlite", "postgresql")
_MAX_PARAMETERS = 30_000  # SQLite takes 32,766. Rows of the groups that do not fit are all read.
_MAX_COMPARISONS = 50  # SQLite joins 64 tables
_MARGIN = 1e-6  # wider than the rounding of a 32-bit float
_LARGEST = 1e38


def own_name(name: str, names: Sequence[str]) -> str | None:
    """The column of a table that a name stands for. As in GX's own expectations, letter case may differ."""
    alike = [name] if name in names else [own for own in names if own.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


class SqlBatch:
    def __init__(self, execution_engine: Any, batch_id: str | None) -> None:
        self._execution_engine = execution_engine
        records = execution_engine.get_domain_records({"batch_id": batch_id})
        self._records = records.subquery() if isinstance(records, sa.Select) else records
        with self._execution_engine.get_connection() as connection:
            empty = connection.execute(sa.select(sa.text("*")).select_from(self._records).limit(0))
            self._names = list(empty.keys())
            empty.close()
        self._types = _boolean_columns(loaded_batch(execution_engine, batch_id))

    def default_key(self, key: list[str]) -> list[str]:
        return [name for name in key if own_name(name, self._names)]

    def check(self, engine: Engine, wanted: Mapping[str, UnexpectedRows]) -> BatchRun:
        engine = engine.for_columns(self._names)
        config = engine.config
        names = [*config.run_inputs, *(name for each in wanted.values() for name in each.columns)]
        names += [name for name in engine.hashed_columns if own_name(name, self._names)]
        # A decision in the ledger may rest on any column of its row.
        names = self._all_names(names) if _has_ledger(config) else list(dict.fromkeys(names))
        table = self._select(names)
        columns, query, suspects = dict(zip(names, table.columns, strict=True)), sa.select(table), None
        if engine.can_stream:
            if not config.batches.is_on and not _has_ledger(config):  # both need the rows that pass too
                dialect = self._execution_engine.dialect_name
                suspects = prefilter_query(engine, table, columns, dialect, self._fetch)
            chunks = partial(self._chunks, query if suspects is None else suspects, names)
            source: FrameSource = _QuerySource(chunks, names, config)
        else:
            self._refuse_if_large(table)
            source = FrameSource(_as_frame(self._fetch(query), names), config.run_inputs, config.read)
        verdict, flagged = Run(engine, source).execute(lambda chunks: list_flagged(chunks, wanted))
        if suspects is not None:
            verdict = self._with_all_rows(verdict, table, columns)
        return BatchRun(verdict, flagged)

    def data(self, engine: Engine) -> Any:
        names = self._all_names(engine.config.run_inputs)
        return _as_frame(self._fetch(sa.select(self._select(names))), names).native

    def _all_names(self, used: Sequence[str]) -> list[str]:
        """Every column, named as in `used` if it is there, and then the names that the table lacks."""
        renamed = {own_name(name, self._names): name for name in used}
        return list(dict.fromkeys([*(renamed.get(name, name) for name in self._names), *used]))

    def _select(self, names: list[str]) -> Any:
        """A subquery of these columns as c0, c1 and so on, so that a user's name appears once, and quoted."""
        own = [own_name(name, self._names) for name in names]
        if missing := [name for name, found in zip(names, own, strict=True) if found is None]:
            raise missing_columns(missing, self._names, "The table")
        columns = [sa.column(name, self._types.get(name)).label(f"c{at}") for at, name in enumerate(own)]
        return sa.select(*columns).select_from(self._records).subquery("batch")

    def _refuse_if_large(self, table: Any) -> None:
        [(rows,)] = self._fetch(sa.select(sa.func.count()).select_from(table))
        if rows > MAX_ROWS_READ_WHOLE:
            raise DataError(
                f"It needs all rows at once, and the table has {rows:,}, more than the "
                f"{MAX_ROWS_READ_WHOLE:,} that are read from SQL. Fit a baseline, or check a smaller batch."
            )

    def _with_all_rows(self, verdict: Verdict, table: Any, columns: Mapping[str, Any]) -> Verdict:
        """Adds the rows that stayed in the database to the counts. They all passed or had no value."""
        rules, stats = verdict.config.rules, verdict.stats
        has_value = (
            sa.or_(*(columns[name].is_not(None) for name in each.columns)) for each in rules.values()
        )
        counts = (sa.func.count(sa.case((condition, 1))) for condition in has_value)
        [(rows, *present)] = self._fetch(sa.select(sa.func.count(), *counts).select_from(table))
        coverage = {
            name: Coverage(checked=values, flagged=stats.coverage[name].flagged, missing=rows - values)
            for name, values in zip(rules, present, strict=True)
        }
        return replace(verdict, stats=replace(stats, input=rows, coverage=coverage))

    def _fetch(self, query: Any) -> list[Any]:
        with self._execution_engine.get_connection() as connection:
            return connection.execute(query).fetchall()

    def _chunks(self, query: Any, names: list[str]) -> Iterator[Frame]:
        """The query's rows in at least one chunk."""
        with self._execution_engine.get_connection() as connection:
            result = connection.execute(query.execution_options(stream_results=True))
            yield _as_frame(result.fetchmany(CHUNK_ROWS), names)
            while rows := result.fetchmany(CHUNK_ROWS):
                yield _as_frame(rows, names)


class _QuerySource(FrameSource):
    """Runs its query again for each pass over the rows."""

    def __init__(self, chunks: Callable[[], Iterator[Frame]], names: list[str], config: Config) -> None:
        super().__init__(_as_frame([], names), config.run_inputs, config.read)
        self._chunks, self._inputs = chunks, config.run_inputs

    def chunks(self, to_judge: bool = False) -> Iterator[Any]:
        return self._chunks()

    def digest(self) -> str:
        """The digest that a run folder of these rows has, so that decisions made on that folder match."""
        rows = pd.concat([chunk.native for chunk in self._chunks()], ignore_index=True)
        return FrameSource(as_frame(rows), self._inputs, self.parser.options).digest()

    def columns(self) -> Iterator[pl.DataFrame]:
        return (chunk.select(self._inputs) for chunk in self._chunks())


def _as_frame(rows: Sequence[Any], names: list[str]) -> Frame:
    return as_frame(pd.DataFrame(rows, columns=names, dtype=object))


def _has_ledger(config: Config) -> bool:
    return config.ledger.exists() if isinstance(config.ledger, Path) else bool(config.ledger)


def _boolean_columns(batch_data: Any) -> dict[str | None, Any]:
    """The types of SQLite's boolean columns. Read as 1 and 0, they would miss the groups true and false."""
    execution_engine = batch_data.execution_engine
    if execution_engine.dialect_name != "sqlite" or not batch_data.source_table_name:
        return {}
    declared = sa.inspect(execution_engine.engine).get_columns(
        batch_data.source_table_name, batch_data.source_schema_name
    )
    return {each["name"]: each["type"] for each in declared if isinstance(each["type"], sa.Boolean)}


def prefilter_query(
    engine: Engine, source: Any, columns: Mapping[str, Any], dialect: str, fetch: Fetch
) -> Any:
    """A query that leaves the clearly passing rows in the database. None if SQL cannot tell which pass."""
    pairs = [(rule, name) for rule in engine.config.rules.values() for name in rule.columns]
    if len(pairs) > _MAX_COMPARISONS or not all(
        _can_compare(engine, rule, name, columns, fetch) for rule, name in pairs
    ):
        return None
    can_join = dialect in _JOINS_VALUES and hasattr(sa.Values, "cte")  # an older SQLAlchemy lacks it
    joined, suspect = source, []
    for number, (rule, name) in enumerate(pairs):
        has_keys = bool(rule.by) and not set(rule.by) & engine.config.derive.keys()
        if has_keys and rule.is_fitted and can_join:
            texts = [sa.func.coalesce(sa.cast(columns[key], sa.Text), "") for key in rule.by]
            most = _MAX_PARAMETERS // len(pairs) // (len(texts) + 2)
            groups = _largest_groups([columns[key] for key in rule.by], texts, most, fetch)
            if not groups:
                return None
            table = _bounds_table(engine, rule, name, groups, f"outlier_bounds_{number}")
            *keys, lower, upper = table.columns
            joined = joined.outerjoin(table, sa.and_(*(a == b for a, b in zip(texts, keys, strict=True))))
        else:  # within the bounds of every group
            comparison = compare_keys(engine, rule, name)
            lowers, uppers = _inner_bounds(comparison, np.arange(len(comparison.limits.table)))
            lower, upper = float(lowers.max()), float(uppers.min())
        passes = columns[name].between(lower, upper)
        if dialect == "sqlite":  # any column may hold text, which compares by other rules
            passes &= sa.func.typeof(columns[name]).in_(["integer", "real"])
        suspect.append(sa.case((columns[name].is_(None), 0), (passes, 0), else_=1) == 1)
    return sa.select(source).select_from(joined).where(sa.or_(*suspect))


def _can_compare(engine: Engine, rule: Rule, name: str, columns: Mapping[str, Any], fetch: Fetch) -> bool:
    if rule.where or name in engine.config.derive | engine.config.missing_values:
        return False  # the database could not count the rows that are judged
    if not has_known_bounds(engine, rule):
        return False
    if not compare_keys(engine, rule, name).limits.unit.is_plain:
        return False
    first = fetch(sa.select(columns[name]).where(columns[name].is_not(None)).limit(1))
    return all(type(value) in (int, float, Decimal) for (value,) in first)


def _largest_groups(keys: list[Any], texts: list[Any], most: int, fetch: Fetch) -> list[Any]:
    """Each key as a value, for the engine, and as the database's text, to join on whatever its type."""
    labelled = sa.select(*(each.label(f"k{at}") for at, each in enumerate([*keys, *texts]))).subquery("keyed")
    return fetch(sa.select(labelled).group_by(*labelled.columns).order_by(sa.func.count().desc()).limit(most))


def _bounds_table(engine: Engine, rule: Rule, name: str, groups: list[Any], alias: str) -> Any:
    width = len(rule.by)
    keys = _as_frame([row[:width] for row in groups], list(rule.by)).select(rule.by)
    comparison = compare_keys(engine, rule, name, keys.to_dict())
    lower, upper = _inner_bounds(comparison, comparison.slots_at(np.arange(len(groups))))
    texts = [f"k{at}" for at in range(width)]
    bounds = (
        pl.DataFrame([tuple(row[width:]) for row in groups], dict.fromkeys(texts, pl.String), orient="row")
        .with_columns(lower=lower, upper=upper)
        .group_by(texts)  # two keys with one text must not double a row in the join
        .agg(pl.col("lower").max(), pl.col("upper").min())
    )
    typed = [
        *(sa.column(text, sa.Text) for text in texts),
        sa.column("low", sa.Float),
        sa.column("high", sa.Float),
    ]
    return sa.values(*typed).data(bounds.rows()).cte(alias)


def _inner_bounds(comparison: Comparison, slots: np.ndarray) -> tuple[Floats, Floats]:
    """Finite bounds a little inside the true ones, so that the database's rounding cannot hide a row."""
    limits = comparison.limits
    lower = np.nan_to_num(limits.lower[slots], nan=1 / _LARGEST if limits.logarithmic else -_LARGEST)
    upper = np.nan_to_num(limits.upper[slots], nan=_LARGEST)
    with np.errstate(over="ignore"):
        lower, upper = lower + np.abs(lower) * _MARGIN, upper - np.abs(upper) * _MARGIN
    return lower.clip(-_LARGEST, np.finfo(float).max), upper.clip(np.finfo(float).min, _LARGEST)
