"""Finds a timestamp among the columns that a run reads anyway, to chart values against."""

from typing import NamedTuple

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Floats, Ints
from outlier_checks.common.errors import DataError
from outlier_checks.config.config import Config
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.prepare.columns import is_text
from outlier_checks.engine.prepare.units import Unit, standard
from outlier_checks.parsing.parser import TextParser

_PROBED_ROWS, _MOST_CANDIDATES = 200, 8


class Clock(NamedTuple):
    column: str
    unit: Unit


def find_clock(config: Config, chunk: ChunkResult) -> Clock | None:
    """An order column, or else a key column, or else one that is used but not judged."""
    orders = [rule.order_column for rule in config.rules.values() if rule.order_column]
    others = [name for name in config.rule_inputs if name not in chunk.batch.values]
    rows = np.arange(0, chunk.outcomes.rows, max(chunk.outcomes.rows // _PROBED_ROWS, 1))
    for name in list(dict.fromkeys([*orders, *config.key, *others]))[:_MOST_CANDIDATES]:
        if (moments := _moments(config, chunk, name, rows)) is not None:
            return Clock(name, Unit.of(moments))
    return None


def read_clock(clock: Clock, config: Config, chunk: ChunkResult, rows: Ints) -> Floats:
    moments = _moments(config, chunk, clock.column, rows)
    return np.full(len(rows), np.nan) if moments is None else clock.unit.encode(moments)


def _moments(config: Config, chunk: ChunkResult, name: str, rows: Ints) -> pl.Series | None:
    if name in chunk.batch.values:
        cells = chunk.batch.values[name].gather(rows + chunk.offset)
    else:
        cells = chunk.table.take(rows).select([name]).to_series().alias("")
    if is_text(cells.dtype):
        try:
            cells = TextParser(config.read).parse(cells.cast(pl.String)).values
        except DataError:  # no rule judges this column, so an ambiguous date must not stop the run
            return None
    if cells.dtype not in (pl.Date, pl.Datetime):
        return None
    moments = standard(cells)
    is_zoned = getattr(moments.dtype, "time_zone", None)
    return moments.dt.convert_time_zone(config.timezone) if is_zoned and config.timezone else moments
