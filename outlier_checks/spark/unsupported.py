"""What a Spark run cannot do, said before any job starts."""

from collections.abc import Sequence

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import TimestampType

from outlier_checks.common.errors import ConfigError, DataError
from outlier_checks.common.locations import local_path
from outlier_checks.config.config import Config
from outlier_checks.spark.reading import positions_in


def refuse_unreadable(data: DataFrame, names: Sequence[str], carried: bool = False) -> None:
    """`names` are the columns that our engine reads. With `carried`, the others pass through Arrow too."""
    if data.isStreaming:
        raise DataError("Cannot check a streaming DataFrame. Check each of its batches in foreachBatch.")
    read = [data.schema[at] for at in positions_in(data, names)]
    for column in data.schema if carried else read:
        try:
            to_arrow_type(column.dataType, timezone="UTC")
        except TypeError:
            raise DataError(
                f"Column {column.name!r} holds {column.dataType.simpleString()}, which Spark cannot hand "
                "to Python. Cast it or drop it."
            ) from None
    if any(isinstance(column.dataType, TimestampType) for column in read):
        zone = data.sparkSession.conf.get("spark.sql.session.timeZone")
        try:
            pl.Series(pa.array([], pa.timestamp("us", zone)))
        except pl.exceptions.PolarsError:
            raise ConfigError(
                f"Spark's time zone {zone!r} is known only to Java. Set spark.sql.session.timeZone to a "
                "name such as UTC or Asia/Shanghai."
            ) from None


def refuse_neighbours(config: Config) -> None:
    if problems := [
        f"Rule {name!r} has {'a window' if rule.window else 'action interpolate'}."
        for name, rule in config.rules.items()
        if rule.needs_neighbours
    ]:
        raise ConfigError(
            f"{' '.join(problems)} That needs rows in sequence, and Spark judges each partition alone. "
            "Change the rule, or check this data without Spark."
        )


def refuse_decisions(config: Config) -> None:
    if config.ledger is None or not (path := local_path(config.ledger, "The ledger")).exists():
        return
    from outlier_checks.decisions.entries import in_force
    from outlier_checks.store.ledger import Ledger

    if len(in_force(Ledger(path).read())):
        raise ConfigError(
            f"The ledger {config.ledger} holds review decisions, which a Spark run cannot apply. Check this "
            "data without Spark, or set `ledger:` in the rules to an unused path to run without them."
        )
