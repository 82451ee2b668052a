"""Frozen rules on GX's Spark engine: our engine runs on the executors, over the rules' columns."""

import pickle
from collections.abc import Iterator, Sequence
from typing import Any

from outlier_checks.common.errors import DataError, missing_columns
from outlier_checks.integrations.outcome import Outcome, judge_parts
from outlier_checks.integrations.serialization import engine_of
from outlier_checks.io.frames import as_frame

MOST_ROWS_LISTED = 10_000


class SparkTable:
    def __init__(self, data: Any) -> None:
        self._data = data

    def has(self, name: str) -> bool:
        return name in self._data.columns

    def judge(self, family: Sequence[str], shown: list[str], most: int | None) -> Outcome:
        engine, family = engine_of(*family), tuple(family)
        if not engine.can_stream:
            raise DataError(
                "On GX's Spark engine a rule must judge each row alone. Compile it with a baseline, and "
                "without a window or interpolate."
            )
        names = list(dict.fromkeys([*engine.config.rule_inputs, *shown]))
        if missing := [name for name in names if not self.has(name)]:
            raise missing_columns(missing, self._data.columns)
        listed = MOST_ROWS_LISTED if most is None else min(most, MOST_ROWS_LISTED)

        def judge_partition(batches: Iterator[Any]) -> Iterator[Any]:
            import pyarrow as pa

            parts = (as_frame(batch.rename_columns(names)) for batch in batches)
            outcome = judge_parts(engine_of(*family), parts, shown, listed)
            # Pickled, as Spark itself moves Python values between its own processes.
            yield pa.record_batch({"outcome": [pickle.dumps(outcome)]})

        # Renamed on the way, since mapInArrow takes a dot in a name for a nested field.
        quoted = ["`" + name.replace("`", "``") + "`" for name in names]
        columns = self._data.select(quoted).toDF(*(f"c{position}" for position in range(len(names))))
        total = Outcome()
        for (outcome,) in columns.mapInArrow(judge_partition, "outcome binary").collect():
            total.add(pickle.loads(outcome), listed)
        return total
