"""Rules on GX's SQL engine. The database sets aside the rows that surely pass; our engine judges the rest."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
from great_expectations.compatibility.sqlalchemy import sqlalchemy as sa

from outlier_checks.common.errors import DataError, missing_columns
from outlier_checks.integrations.gx.pushdown import narrowed
from outlier_checks.integrations.outcome import Outcome, judge_parts
from outlier_checks.integrations.serialization import engine_of
from outlier_checks.io.frames import Frame, as_frame

MOST_ROWS_READ_WHOLE = 5_000_000
_PART_ROWS = 100_000


class SqlTable:
    def __init__(self, execution_engine: Any, batch_id: str | None) -> None:
        self._execution_engine = execution_engine
        records = execution_engine.get_domain_records({"batch_id": batch_id})
        self._records = records.subquery() if isinstance(records, sa.Select) else records
        with execution_engine.get_connection() as connection:
            empty = connection.execute(sa.select(sa.text("*")).select_from(self._records).limit(0))
            self._names = list(empty.keys())
            empty.close()
        self._types = _boolean_columns(execution_engine, batch_id)

    def has(self, name: str) -> bool:
        return name in self._names

    def judge(self, family: Sequence[str], shown: list[str], most: int | None) -> Outcome:
        engine = engine_of(*family)
        names = list(dict.fromkeys([*engine.config.rule_inputs, *shown]))
        source = self._source(names)
        columns = dict(zip(names, source.columns, strict=True))
        if not engine.can_stream:
            return judge_parts(engine, self._whole(source, names), shown, most)
        query = narrowed(engine, source, columns, self._execution_engine.dialect_name, self._fetch)
        outcome = judge_parts(engine, self._parts(query, names, _PART_ROWS), shown, most)
        # Most rows never left the database, so it does the counting.
        judged = [name for rule in engine.config.rules.values() for name in rule.columns]
        present = sa.func.count(*(columns[name] for name in judged if len(judged) == 1 and name in columns))
        [(rows, values)] = self._fetch(sa.select(sa.func.count(), present).select_from(source))
        outcome.rows, outcome.missing = rows, rows - values
        return outcome

    def frame(self) -> Any:
        """Every row and column, for the run folder."""
        query = sa.select(self._source(self._names))
        return next(self._parts(query, self._names, None)).native

    def _source(self, names: list[str]) -> Any:
        """Under plain labels of ours, so that a user's column name appears once, and quoted."""
        if missing := [name for name in names if not self.has(name)]:
            raise missing_columns(missing, self._names, "The table")
        columns = [
            sa.column(name, self._types.get(name)).label(f"c{position}")
            for position, name in enumerate(names)
        ]
        return sa.select(*columns).select_from(self._records).subquery("batch")

    def _whole(self, source: Any, names: list[str]) -> Iterator[Frame]:
        [(rows,)] = self._fetch(sa.select(sa.func.count()).select_from(source))
        if rows > MOST_ROWS_READ_WHOLE:
            raise DataError(
                f"It needs all rows at once, and the table has {rows:,}, more than the "
                f"{MOST_ROWS_READ_WHOLE:,} that are read from SQL. Fit a baseline, or check a smaller batch."
            )
        return self._parts(sa.select(source), names, None)

    def _fetch(self, query: Any) -> list[Any]:
        with self._execution_engine.get_connection() as connection:
            return connection.execute(query).fetchall()

    def _parts(self, query: Any, names: list[str], size: int | None) -> Iterator[Frame]:
        with self._execution_engine.get_connection() as connection:
            result = connection.execute(query.execution_options(stream_results=True))
            for rows in result.partitions(size) if size else [result.fetchall()]:
                yield as_frame(pd.DataFrame(rows, columns=names, dtype=object))


def _boolean_columns(execution_engine: Any, batch_id: str | None) -> dict[str, Any]:
    """SQLite returns 1 and 0 for them, which would miss the groups true and false."""
    batch = execution_engine.batch_manager.batch_data_cache.get(batch_id)
    if execution_engine.dialect_name != "sqlite" or not (batch and batch.source_table_name):
        return {}
    declared = sa.inspect(execution_engine.engine).get_columns(
        batch.source_table_name, batch.source_schema_name
    )
    return {each["name"]: each["type"] for each in declared if isinstance(each["type"], sa.Boolean)}
