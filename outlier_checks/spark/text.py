"""Text columns: every partition learns their formats from one sample, and all must end up agreeing."""

from collections.abc import Iterable, Mapping

import polars as pl
from pyspark.sql import DataFrame, functions

from outlier_checks.common.errors import DataError
from outlier_checks.common.value_types import Kind
from outlier_checks.config.config import Config
from outlier_checks.parsing.parser import MISSING, Parsed, TextParser
from outlier_checks.spark.jobs import collected

_SAMPLE_CELLS = 2_000
_DISAGREEMENTS = {
    "number": 'a point and a comma as the decimal mark. Add `read: {decimal: "."}` or `read: {decimal: ","}`',
    "timestamp": "dates with the day first and the month first. Add `read: {date_order: day_first}` or "
    "`read: {date_order: month_first}`",
}

Readings = set[tuple[str, Kind, str]]
"""A column, what it holds, and the decimal mark or date order that some partition read it with."""


def parsed_inputs(config: Config) -> list[str]:
    """The input columns that may be parsed if they hold text: all but those that only name groups."""
    read = (
        name
        for rule in config.rules.values()
        for name in rule.model_copy(update={"by": tuple(set(rule.by) & set(config.derive))}).reads()
    )
    return config.inputs_of(read)


def sample_text(frame: DataFrame, names: list[str]) -> dict[str, pl.Series]:
    """Cells of each column of `frame`, whose names are `names`. Drawn by hash, so any partitioning agrees."""
    cells = frame.select(functions.posexplode(functions.array(*frame.columns)).alias("at", "cell"))
    cells = cells.where(~functions.lower(functions.trim("cell")).isin(*MISSING))
    counts = cells.groupBy("at", "cell").count()
    totals = functions.broadcast(cells.groupBy("at").agg(functions.count("cell").alias("total")))
    chance = "pmod(xxhash64(cell), 1048576) / 1048576"
    copies = f"floor(count * least(1D, {_SAMPLE_CELLS}D / total) + {chance}) as copies"
    drawn = counts.join(totals, "at").selectExpr("at", "left(cell, 200) as cell", copies).where("copies > 0")
    found = collected(drawn).sort("cell").select("at", pl.col("cell").repeat_by("copies")).explode("cell")
    return {name: found.filter(at=at)["cell"].shuffle(seed=0) for at, name in enumerate(names)}


class SharedParser(TextParser):
    """Reads a column's sample before its first cells."""

    def __init__(self, config: Config, samples: Mapping[str, pl.Series]) -> None:
        super().__init__(config.read, decimal_hint=".")
        self._unread = dict(samples)

    def parse(self, cells: pl.Series, expect: Kind | None = None) -> Parsed:
        if (sample := self._unread.pop(cells.name, None)) is not None:
            super().parse(sample.alias(cells.name), expect)
        return super().parse(cells, expect)


def check_agreement(readings: Iterable[tuple[str, Kind, str]]) -> None:
    """Where the sample did not settle a format, each partition settled it alone."""
    choices: dict[tuple[str, Kind], str] = {}
    for name, kind, choice in sorted(readings):
        if choices.setdefault((name, kind), choice) != choice:
            raise DataError(f"The partitions of column {name!r} mix {_DISAGREEMENTS[kind]} to the rules.")
