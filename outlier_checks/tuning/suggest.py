"""`init`: a commented rules file for a table."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common.errors import DataError
from outlier_checks.common.rounding import counted
from outlier_checks.config.config import Config
from outlier_checks.config.load import load_config
from outlier_checks.engine.engine import Engine
from outlier_checks.engine.evaluate.coverage import Coverage
from outlier_checks.io import Source
from outlier_checks.io.open_data import source_of
from outlier_checks.tuning.roles import Column, classify
from outlier_checks.tuning.structure import find_groups, find_key, find_related

_MOST_ROWS, _MOST_CELLS = 1_000_000, 20_000_000
_FEWEST_FOR_JOINT = 50
_NOISY = 0.01  # of later rows, under a baseline from the earlier ones
_LEFT_OUT = {
    "identifier": "identifiers",
    "code": "codes",
    "category": "text and categories",
    "calendar": "dates and times of day",
    "timestamp": "timestamps",
    "constant": "constant or empty",
    "other": "not readable as plain values",
}


@dataclass
class _Proposal:
    name: str
    settings: dict[str, Any]
    why: str = ""


def suggest_rules(data: Any, read: Mapping[str, Any] | None = None) -> str:
    """The text of a rules file that suits `data`. `read` takes the settings of a `read:` section."""
    shared: dict[str, Any] = {"read": dict(read)} if read else {}
    source = source_of(data, [], load_config({**shared, "rules": {"any": "auto"}}))
    frame, rows = _sample(source)
    columns = classify(frame, source.parser)
    measurements = [column for column in columns if column.role == "measurement"]
    if not measurements:
        roles = "; ".join(f"{each.name}: {each.problem or each.role}" for each in columns[:20])
        raise DataError(
            f"No column looks like a measurement in {rows:,} rows ({roles}). "
            "Write a rule by hand, such as 'amount: auto'."
        )
    derived = _hour_of_day(columns)
    trial = _Trial(
        frame, source, {**shared, "derive": {column.name: text for column, text in derived}}, columns
    )

    proposals = []
    for column in measurements:
        by, share = find_groups(column, [*columns, *(hour for hour, _ in derived)])
        why = f"{' and '.join(by)} explain{'s' * (len(by) == 1)} {share:.0%} of its spread"
        grouped = _Proposal(column.name, {"by": by}, why)
        proposals.append(grouped if by and trial.is_quiet(grouped) else _Proposal(column.name, {}))
    for names, strength in find_related(measurements) if len(frame) >= _FEWEST_FOR_JOINT else []:
        name = "_and_".join(names[:2]) + "_together"
        joint = _Proposal(
            name, {"method": "knn", "columns": names}, f"rank correlation {strength:.2f} or more"
        )
        if name not in frame.columns:
            joint.settings |= {} if trial.is_quiet(joint) else {"action": "warn"}
            proposals.append(joint)

    used = {name for proposal in proposals for name in proposal.settings.get("by", ())}
    derive = {column.name: text for column, text in derived if column.name in used}
    size = f"{rows:,} rows" if rows == len(frame) else f"a sample of {len(frame):,} of {rows:,} rows"
    return _rules_file(size, columns, {**shared, "derive": derive}, proposals, trial.coverage(proposals))


def _sample(source: Source) -> tuple[pl.DataFrame, int]:
    """Evenly spread rows in bounded memory, and how many there are in all."""
    kept: list[pl.DataFrame] = []
    rows, step = 0, 1
    for chunk in source.chunks():
        kept.append(chunk.take(np.arange(-rows % step, len(chunk), step)).cells())
        rows += len(chunk)
        while rows / step > min(_MOST_ROWS, _MOST_CELLS / max(kept[0].width, 1)):
            kept, step = [pl.concat(kept, how="vertical_relaxed").gather_every(2)], step * 2
    return pl.concat(kept, how="vertical_relaxed", rechunk=True), rows


def _hour_of_day(columns: list[Column]) -> list[tuple[Column, str]]:
    """The hour of the first timestamp, as one more column to group by."""
    times = [each for each in columns if each.role == "timestamp"]
    if not times or times[0].values is None or any(each.name.strip().lower() == "hour" for each in columns):
        return []
    quoted = (
        times[0].name
        if re.fullmatch(r"[a-z]+(_[a-z]+)+", times[0].name)
        else '"{}"'.format(times[0].name.replace('"', '""'))
    )
    return [(Column("hour", "category", times[0].values.dt.hour()), f"extract(hour from {quoted})")]


class _Trial:
    """Runs proposals on the sample."""

    def __init__(
        self, frame: pl.DataFrame, source: Source, shared: dict[str, Any], columns: list[Column]
    ) -> None:
        self._frame, self._notation, self._shared = frame, source.parser, shared
        times = next((each.values for each in columns if each.role == "timestamp"), None)
        self._in_time = frame if times is None else frame[times.arg_sort()]

    def _config(self, proposals: list[_Proposal]) -> Config:
        return load_config({**self._shared, "rules": {each.name: each.settings for each in proposals}})

    def _judged(self, engine: Engine, frame: pl.DataFrame) -> dict[str, Coverage]:
        return {
            name: each.coverage
            for name, each in engine.evaluate(engine.prepare(frame, self._notation)).items()
        }

    def coverage(self, proposals: list[_Proposal]) -> dict[str, Coverage]:
        return self._judged(Engine(self._config(proposals)), self._frame)

    def is_quiet(self, proposal: _Proposal) -> bool:
        """Whether it would stay quiet on the later rows, had it been fitted on the earlier ones."""
        engine, half = Engine(self._config([proposal])), len(self._frame) // 2
        try:
            baseline = engine.fit(engine.prepare(self._in_time[:half], self._notation))
        except DataError:
            return False
        coverage = self._judged(Engine(engine.config, baseline), self._in_time[half:])[proposal.name]
        return coverage.flagged <= max(1, _NOISY * coverage.checked)


def _yaml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_yaml(key)}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return _yaml(value[0]) if len(value) == 1 else f"[{', '.join(map(_yaml, value))}]"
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


def _rules_file(
    size: str,
    columns: list[Column],
    shared: dict[str, Any],
    proposals: list[_Proposal],
    coverage: dict[str, Coverage],
) -> str:
    key = find_key(columns)
    lines = [
        f"# Suggested by outlier-checks init from {size}. Review them, and try them with backtest.",
        f"key: {_yaml(key)}  # names a row in reports and decisions"
        if key
        else "# key: COLUMN  # none was found that tells all rows apart",
        "# baseline: baseline.json  # make it with outlier-checks fit; without one each batch judges itself",
        "# max_removed: 2%  # fail the run when more rows are set aside; the default is 50%",
        *(f"{name}: {_yaml(value)}" for name, value in shared.items() if value),
        "",
        "rules:",
    ]
    stated = [f"  {_yaml(each.name)}: {_yaml(each.settings or 'auto')}" for each in proposals]
    width = min(50, max(map(len, stated)))
    for line, proposal in zip(stated, proposals, strict=True):
        counts = coverage[proposal.name]
        flags = f"flags {counted(counts.flagged, 'row')} ({counts.share:.2%})"
        lines.append(
            f"{line:<{width}}  {_comment('; '.join(filter(None, [flags, proposal.why, counts.note])))}"
        )
    lines.append("")
    for role, words in _LEFT_OUT.items():
        if names := [each.name for each in columns if each.role == role]:
            lines.append(_comment(f"Left out as {words}: {', '.join(names)}"))
    lines += [_comment(each.problem) for each in columns if each.problem]
    return "\n".join(lines).rstrip() + "\n"
