"""`init`: a commented rules file for a table."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common.arrays import Ints
from outlier_checks.common.errors import DataError
from outlier_checks.common.number_format import percent_text
from outlier_checks.common.rounding import counted
from outlier_checks.config.load import load_config
from outlier_checks.engine.evaluate.evaluator import RuleResult
from outlier_checks.io import Source
from outlier_checks.io.open_data import open_data
from outlier_checks.methods.fences.bulk_errors import placeholders
from outlier_checks.methods.relation.search import is_clock_time
from outlier_checks.tuning import proposals as propose
from outlier_checks.tuning.column_roles import Column, classify, rank_correlation
from outlier_checks.tuning.structure import find_key, find_period, find_sources, find_time
from outlier_checks.tuning.trial import Proposal, Trial

_MAX_ROWS, _MAX_CELLS = 1_000_000, 20_000_000
_MIN_INSIDE_RANGE = 100  # rows, to learn a relation or a vocabulary
_TREND = 0.98  # rank correlation with the time
_LEFT_OUT = {
    "identifier": "identifiers",
    "row number": "row numbers",
    "code": "codes",
    "category": "text and categories",
    "calendar": "dates and times of day",
    "timestamp": "timestamps",
    "trend": "trends, which leave any bounds in time",
    "constant": "constant or empty",
    "other": "not readable as plain values",
}


def suggest_rules(data: Any, read: Mapping[str, Any] | None = None) -> str:
    """The text of a rules file that suits `data`. `read` takes the settings of a `read:` section."""
    settings: dict[str, Any] = {"read": dict(read)} if read else {}
    source = open_data(data, [], load_config({**settings, "rules": {"any": "auto"}}))
    frame, rows = _sample(source)
    columns = classify(frame, source.parser)
    time = find_time(columns)
    columns = [replace(each, role="trend") if _is_trend(each, time) else each for each in columns]
    sources, (hour, hour_sql) = find_sources(columns, time), _hour_of_day(columns, time)
    missing = {each.name: found for each in columns if (found := _placeholders(each))}
    trial = Trial([*columns, *hour], _in_order_of_time(columns, time), missing)
    proposals = _proposals(columns, hour, time, sources, trial)
    if not proposals:
        roles = "; ".join(f"{each.name}: {each.problem or each.role}" for each in columns[:20])
        raise DataError(
            f"No column looks like a measurement in {rows:,} rows ({roles}). "
            "Write a rule by hand, such as 'amount: auto'."
        )
    results = trial.on_all_rows(proposals)
    proposals = propose.with_final_formulas(proposals, results)
    for proposal in (each for each in proposals if each.name in trial.missing):
        proposal.settings["missing"] = trial.missing[proposal.name]
    read_by_rules = {
        name for each in proposals for key in ("by", "given") for name in each.settings.get(key, ())
    }
    settings["derive"] = {each.name: hour_sql for each in hour if each.name in read_by_rules}
    size = f"{rows:,} rows" if rows == len(frame) else f"a sample of {len(frame):,} of {rows:,} rows"
    lines = [
        f"# Suggested by outlier-checks init from {size}. Review them, and try them with backtest.",
        *_setting_lines(columns, time, sources, settings),
        "",
        *_rule_lines(proposals, results),
        "",
        *_left_out_lines(columns, proposals),
        *_next_steps(time),
    ]
    return "\n".join(lines) + "\n"


def _proposals(
    columns: list[Column], hour: list[Column], time: Column | None, sources: list[Column], trial: Trial
) -> list[Proposal]:
    def having(*roles: str) -> list[Column]:
        return [each for each in columns if each.role in roles]

    found = propose.series(having("measurement"), time, sources, trial) if time else []
    for each in found:
        trial.missing.pop(each.name, None)  # series flags a logger's placeholders as the faults that they are
    others = [each for each in having("measurement", "count") if each.name not in {one.name for one in found}]
    found += propose.single_columns(others, [*columns, *hour], trial)
    found += [
        Proposal(each.name, {"method": "range", "min": 0, "max": 360}, "a compass bearing")
        for each in having("bearing")
    ]
    if len(columns[0].cells) >= _MIN_INSIDE_RANGE:
        found += propose.categories(columns, trial)
        later_times = [each for each in having("timestamp") if each is not time]
        varied = [
            each
            for each in having("measurement", "calendar")
            if each.values is not None
            and each.values.head(10_000).n_unique() > 10
            and (each.role == "measurement" or _is_clock_number(each.values))
            and not _is_mostly_one_value(each.values)
        ]
        inputs = [
            *having("measurement", "count"),
            *filter(None, [time]),
            *later_times,
            *having("category", "code", "calendar"),
            *hour,
        ]
        found += propose.relations([*varied, *later_times], inputs, trial)
    position = {each.name: at for at, each in enumerate(columns)}
    found = [each for each in found if each.name not in position or "column" not in each.settings]
    return sorted(found, key=lambda each: position.get(each.name, len(columns)))


def _is_clock_number(values: pl.Series) -> bool:
    return values.dtype.is_float() and is_clock_time(values.drop_nulls().to_numpy())


def _is_mostly_one_value(values: pl.Series) -> bool:
    """Such as tolls, which are mostly zero. A formula for one only follows its rare other values."""
    sample = values.drop_nulls().gather_every(1 + len(values) // 10_000)
    return bool(sample.unique_counts().sort()[-1] > 0.8 * len(sample)) if len(sample) else True


def _sample(source: Source) -> tuple[pl.DataFrame, int]:
    """Evenly spread rows in bounded memory, and how many there are in all."""
    kept: list[pl.DataFrame] = []
    rows, step = 0, 1
    for chunk in source.chunks():
        kept.append(chunk.take(np.arange(-rows % step, len(chunk), step)).cells())
        rows += len(chunk)
        while rows / step > min(_MAX_ROWS, _MAX_CELLS / max(kept[0].width, 1)):
            kept, step = [pl.concat(kept, how="vertical_relaxed").gather_every(2)], step * 2
    return pl.concat(kept, how="vertical_relaxed", rechunk=True), rows


def _is_trend(column: Column, time: Column | None) -> bool:
    """Such as a meter reading, or a date written as a number."""
    if column.role != "measurement" or time is None or len(column.cells) < 20:
        return False
    return abs(rank_correlation(column, time)) > _TREND


def _placeholders(column: Column) -> list[float]:
    if (
        column.role not in ("measurement", "count", "bearing")
        or column.values is None
        or not column.values.dtype.is_float()
    ):
        return []
    return [int(each) if each % 1 == 0 else each for each in placeholders(column.values.to_numpy())]


def _in_order_of_time(columns: Sequence[Column], time: Column | None) -> Ints | None:
    """With no timestamp, calendar columns such as a month suggest that the rows came in order."""
    if time is not None and time.values is not None:
        return np.argsort(time.values.to_physical().to_numpy(), kind="stable")
    return np.arange(len(columns[0].cells)) if any(each.role == "calendar" for each in columns) else None


def _hour_of_day(columns: Sequence[Column], time: Column | None) -> tuple[list[Column], str]:
    """One more column to group by, if the table has none like it, and the SQL that derives it."""
    if time is None or time.values is None or any(each.name.strip().lower() == "hour" for each in columns):
        return [], ""
    is_plain = re.fullmatch(r"[a-z]+(_[a-z]+)+", time.name)
    quoted = time.name if is_plain else '"{}"'.format(time.name.replace('"', '""'))
    return [Column("hour", "category", time.values.dt.hour())], f"extract(hour from {quoted})"


def _setting_lines(
    columns: Sequence[Column], time: Column | None, sources: Sequence[Column], settings: dict[str, Any]
) -> list[str]:
    key, segments = find_key(columns), _yaml([each.name for each in sources])
    lines = [
        f"key: {_yaml(key)}  # names a row in reports and decisions"
        if key
        else "# key: COLUMN  # none was found that tells all rows apart",
        "# baseline: baseline.json  # make it with outlier-checks fit; without one each batch judges itself",
        "# max_removed: 2%  # fail the run when more rows are set aside; the default is 10%",
        *(f"{name}: {_yaml(value)}" for name, value in settings.items() if value),
        "batches:",
    ]
    if time:
        lines += [
            f"  time: {_yaml(time.name)}  # dates a batch, so that it can be compared with earlier ones",
            f"  every: {find_period(time)}",
            "  history: runs  # the folder that holds the run folders",
        ]
    return [*lines, f"  segments: {segments}  # sources that can break alone, such as stores or sensors"]


def _rule_lines(proposals: Sequence[Proposal], results: Mapping[str, RuleResult]) -> list[str]:
    stated = [f"  {_yaml(each.name)}: {_yaml(each.settings or 'auto')}" for each in proposals]
    width, lines = min(50, max(map(len, stated))), ["rules:"]
    for line, proposal in zip(stated, proposals, strict=True):
        counts = results[proposal.name].coverage
        flags = f"flags {counted(counts.flagged, 'row')} ({percent_text(counts.share, 2)})"
        notes = [flags, proposal.why, counts.warning]
        lines.append(f"{line:<{width}}  {_comment('; '.join(filter(None, notes)))}")
    return lines


def _left_out_lines(columns: Sequence[Column], proposals: Sequence[Proposal]) -> list[str]:
    judged, lines = {each.settings.get("column", each.name) for each in proposals}, []
    for role, words in _LEFT_OUT.items():
        if names := [each.name for each in columns if each.role == role and each.name not in judged]:
            lines.append(_comment(f"Left out as {words}: {', '.join(names)}"))
    return lines + [_comment(each.problem) for each in columns if each.problem]


def _next_steps(time: Column | None) -> list[str]:
    commands = [
        *(["backtest rules.yaml HISTORY"] if time else []),
        "fit rules.yaml HISTORY --out baseline.json",
        "check rules.yaml BATCH --baseline baseline.json --out runs/DATE" + (" --as-of DATE" if time else ""),
        "review runs",
    ]
    return [
        "#",
        "# Next, with this file saved as rules.yaml:",
        *(f"#   outlier-checks {each}" for each in commands),
    ]


def _yaml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_yaml(key)}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return _yaml(value[0]) if len(value) == 1 else f"[{', '.join(map(_yaml, value))}]"
    if isinstance(value, int | float):
        return json.dumps(value)
    text = str(value)
    if re.fullmatch(r"[^\W\d][\w.]*", text) and text.lower() not in (
        "null",
        "true",
        "false",
        "yes",
        "no",
        "on",
        "off",
    ):
        return text
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(sign if sign.isprintable() else f"\\U{ord(sign):08x}" for sign in quoted)


def _comment(text: str) -> str:
    return "# " + "".join(sign if sign.isprintable() else " " for sign in text)
