"""What an incident means for single rows: held segments, suggested values, and relations that broke."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from outlier_checks.common.number_format import number_text
from outlier_checks.common.rounding import decimal_scale, round_at
from outlier_checks.config.config import Config
from outlier_checks.engine.batch_checks.incidents import Incident
from outlier_checks.engine.chunk_result import ChunkResult
from outlier_checks.engine.explain.findings import SCHEMA
from outlier_checks.engine.outcomes import HOLDING_ACTIONS, RowOutcomes

SEGMENT_RULE = "segment"
"""The `rule` of the findings that hold a segment's rows."""
_GROSS = 3  # spans from the 1% to the 99% quantile


def affects_rows(incident: Incident) -> bool:
    if incident.check == "relation":
        return True
    return incident.action == "quarantine" or (incident.factor is not None and incident.action != "accepted")


def apply_incidents(config: Config, incidents: Sequence[Incident], chunk: ChunkResult) -> RowOutcomes:
    findings, repairs = chunk.outcomes.findings, chunk.outcomes.repairs
    for incident in incidents:
        if incident.check == "relation":
            stays = pl.col("score").is_infinite()
            if incident.action != "fail":  # the rows go onward, so gross errors must still be stopped
                stays |= _is_gross(chunk, str(incident.rule))
            findings = findings.filter((pl.col("rule") != incident.rule) | stays)
            left = findings.filter(rule=incident.rule)["row"].to_numpy()
            repairs = [
                each.filter(np.isin(each.rows, left)) if each.rule == incident.rule else each
                for each in repairs
            ]
            continue
        rows = _rows_of(config, chunk, incident.segment)
        if incident.action == "quarantine":
            findings = pl.concat([findings, _held(config, chunk, incident, rows, findings)], how="diagonal")
        if incident.factor is not None:
            findings = _with_factor(findings, incident, rows)
    return RowOutcomes(chunk.outcomes.rows, findings.sort("row", maintain_order=True), repairs)


def _is_gross(chunk: ChunkResult, rule: str) -> pl.Expr:
    """Whether a finding's value is far outside its column, whatever the rest of the row."""
    fit, is_gross = chunk.rule_results[rule].fit, pl.lit(False)
    for name, column in fit.columns.items() if fit else ():
        if column.profile:
            low, high = column.profile["quantiles"][0], column.profile["quantiles"][-1]
            margin = _GROSS * (high - low)
            is_gross |= (pl.col("column") == name) & ~pl.col("value").is_between(low - margin, high + margin)
    return is_gross


def _rows_of(config: Config, chunk: ChunkResult, segment: str | None) -> np.ndarray:
    is_in = np.full(chunk.outcomes.rows, segment is None)
    for name in config.segments if segment else ():
        level = chunk.batch.levels((name,))[0]
        is_in |= (level.labels == segment).to_numpy()[level.codes[chunk.offset : chunk.offset + len(is_in)]]
    return np.flatnonzero(is_in)


def _held(
    config: Config, chunk: ChunkResult, incident: Incident, rows: np.ndarray, findings: pl.DataFrame
) -> pl.DataFrame:
    """A finding for each row of the segment that no rule has quarantined."""
    rows = np.setdiff1d(rows, findings.filter(pl.col("action").is_in(HOLDING_ACTIONS))["row"].to_numpy())
    column = chunk.batch.measure(incident.column or next(iter(config.judged_columns)), 0)
    held = pl.DataFrame({"row": rows, "value": column.values[rows + chunk.offset]}, nan_to_null=True)
    same = {
        "rule": SEGMENT_RULE,
        "column": column.name,
        "group": incident.segment,
        "action": "quarantine",
        "reason": f"held with its segment, {incident.reason}",
        "score": 1,
        "severity": 1,
    }
    return held.with_columns(pl.lit(value, SCHEMA[name]).alias(name) for name, value in same.items())


def _with_factor(findings: pl.DataFrame, incident: Incident, rows: np.ndarray) -> pl.DataFrame:
    """The segment's factor replaces each value's own guess. Only a power of ten is exact enough to undo."""
    factor = float(incident.factor or 1)
    concerned = (
        pl.col("row").is_in(pl.Series(rows).implode())
        & (pl.col("column") == incident.column)
        & pl.col("value").is_finite()
        & pl.col("original").is_null()
        & pl.col("cause").ne_missing("placeholder")
    )
    reason = pl.col("reason").str.replace(r"; likely .*?(; it .*quarantined)?$", "${1}")
    changes = {"reason": reason, "cause": pl.lit(None), "suggested": pl.lit(None)}
    if factor != 1 and np.log10(factor).is_integer():
        undone = findings["value"].fill_null(0).to_numpy() / factor
        undone = np.nan_to_num(round_at(undone, decimal_scale(undone, 14, 0)))
        slip = f"×{factor:.0f}" if factor > 1 else f"÷{1 / factor:.0f}"
        if incident.segment is None:  # a whole column may also move tenfold by nature, as a temperature does
            concerned &= pl.lit(pl.Series(undone)).is_between("lower", "upper").fill_null(True)
        remark = f"; likely a slipped decimal point or unit ({slip}): probably " + pl.lit(number_text(undone))
        changes = {
            "reason": reason + remark,
            "cause": pl.lit("scale"),
            "suggested": pl.lit(pl.Series(undone)),
        }
    return findings.with_columns(
        pl.when(concerned).then(new).otherwise(name).alias(name) for name, new in changes.items()
    )
