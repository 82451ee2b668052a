"""The rows around the worst one of a rule with a window: a sample is too sparse to show a window."""

from typing import NamedTuple

import numpy as np

from outlier_checks.common.arrays import NO_ROWS, Floats, Mask
from outlier_checks.config.rule import Rule
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.prepare.batch import both
from outlier_checks.report.sample import Records, highest
from outlier_checks.report.text import short

_ROWS = 100


class Episode(NamedTuple):
    severity: float
    column: str
    group: str | None
    places: Floats  # rising
    values: Floats
    lower: Floats
    upper: Floats
    flagged: Mask


def around_worst(rule: Rule, chunk: ChunkResult, flagged: Records, to_beat: Episode | None) -> Episode | None:
    """The batch of such a rule is the whole run, so the rows may lie outside the piece."""
    assert rule.window
    flagged = flagged[np.isfinite(flagged["severity"]) & np.isfinite(flagged["time"])]
    if not len(flagged) or (to_beat and flagged["severity"].max() <= to_beat.severity):
        return None
    worst, batch = flagged[flagged["severity"].argmax()], chunk.batch
    centre, column = worst["row"] - chunk.first_row + chunk.offset, rule.columns[worst["hit"].argmax()]
    order, group = batch.measure(rule.window.order), None
    peers = both(both(order.finite, batch.measure(column).finite), batch.scope(rule.where))
    if rule.by:
        level = batch.levels(rule.by)[-1]
        peers = both(peers, level.codes == level.codes[centre])
        group = short(level.labels[int(level.codes[centre])])
    rows = np.arange(batch.rows) if peers is None else np.flatnonzero(peers)
    rows = np.union1d(rows[highest(-np.abs(order.values[rows] - order.values[centre]), _ROWS)], [centre])
    rows = rows[np.argsort(order.values[rows], kind="stable")]
    details = chunk.details(rule.name, column, rows - chunk.offset)
    values, lower, upper = (details[part].to_numpy() for part in ("value", "lower", "upper"))
    flags = [each.rows for each in chunk.rule_results[rule.name].flags if each.measure.name == column]
    places, hits = (
        order.values[rows] + float(order.unit.origin),
        np.isin(rows, np.concatenate([NO_ROWS, *flags])),
    )
    return Episode(float(worst["severity"]), column, group, places, values, lower, upper, hits)
