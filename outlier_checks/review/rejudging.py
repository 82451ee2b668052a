"""Judges rows of a finished run again, to say why a rule let them pass."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from outlier_checks.common import rounding
from outlier_checks.common.arrays import Ints
from outlier_checks.common.errors import DataError
from outlier_checks.config.rule import Rule
from outlier_checks.engine.engine import Engine
from outlier_checks.engine.evaluate.evaluator import RuleResult
from outlier_checks.engine.prepare.batch import Batch
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.io.file_source import file_digest
from outlier_checks.methods import Model
from outlier_checks.store.baseline_file import Baseline
from outlier_checks.store.manifest import BASELINE
from outlier_checks.store.run_reader import RunFolder


def why_not_flagged(folder: RunFolder, rows: Ints, cells: pl.DataFrame) -> list[dict[str, str]]:
    """For each row, a sentence for each rule that the folder can tell about."""
    told: list[dict[str, str]] = [{} for _ in rows]
    for engine, batch, places in _batches(folder, rows, cells):
        for name, rule_result in engine.evaluate(batch).items():
            for sentences, place in zip(told, places, strict=True):
                sentences[name] = _sentence(engine.config.rules[name], batch, rule_result, place)
    return told


def values_in(folder: RunFolder, cells: pl.DataFrame) -> Batch:
    """Some rows' cells, parsed and derived as the run did it."""
    return _prepared(folder, Engine(folder.config, _baseline(folder)), cells)


def shown(unit: Unit, value: float, direction: rounding.Rounding = np.rint) -> str:
    return unit.show(np.array([value], float), direction).item()


def _batches(folder: RunFolder, rows: Ints, cells: pl.DataFrame) -> Iterator[tuple[Engine, Batch, Ints]]:
    """Each with the places of `rows` in it. Only rules that look at other rows get the whole batch."""
    config, baseline = folder.config, _baseline(folder)
    flagging = folder.findings.filter(pl.col("row").is_in(rows.tolist())).unique(["row", "rule"])["rule"]
    rules = [rule for name, rule in config.rules.items() if (flagging == name).sum() < len(rows)]

    def is_alone(rule: Rule) -> bool:
        return not rule.window and (baseline is not None or not rule.is_fitted)

    if alone := [rule for rule in rules if is_alone(rule)]:
        engine = Engine(config.with_rules(alone), baseline)
        yield engine, _prepared(folder, engine, cells), np.arange(len(rows))
    if (together := [rule for rule in rules if not is_alone(rule)]) and folder.has_every_row:
        engine = Engine(config.with_rules(together), baseline)
        names = list(dict.fromkeys(folder.own_names[name] for name in engine.config.rule_inputs))
        pieces = (_inputs(folder, engine, piece) for _, piece in folder.pieces(names))
        yield engine, engine.prepare_chunks(pieces, folder.parser()), rows


def _inputs(folder: RunFolder, engine: Engine, cells: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame({name: cells[folder.own_names[name]] for name in engine.config.rule_inputs})


def _prepared(folder: RunFolder, engine: Engine, cells: pl.DataFrame) -> Batch:
    parser = folder.parser()
    engine.prepare(_inputs(folder, engine, folder.sample), parser, is_part=True)  # teaches the notation
    return engine.prepare(_inputs(folder, engine, cells), parser, is_part=True)


def _baseline(folder: RunFolder) -> Baseline | None:
    if not (used := folder.summary["baseline"]):
        return None
    path = folder.path / BASELINE
    if not path.is_file() or file_digest(path) != used["sha256"]:
        folder.check_current()
        raise DataError(f"{path} was changed or removed after the run. Run the check again.")
    return Baseline.load(path)


def _sentence(rule: Rule, batch: Batch, rule_result: RuleResult, place: int) -> str:
    if (scope := batch.scope(rule.where)) is not None and not scope[place]:
        return f"skipped: the row is outside where ({rule.where})"
    if rule.window and np.isnan(batch.measure(rule.window.order).values[place]):
        return f"skipped: with no {rule.window.order} the row has no place in a window"
    details = {name: rule_result.details[name](np.array([place])).row(0, named=True) for name in rule.columns}
    units = {name: Unit.of(batch.values[name].clear()) for name in rule.columns}
    missing = [name for name, each in details.items() if each["value"] is None]
    if len(missing) == len(details) or (missing and isinstance(rule.method, Model)):
        return f"skipped: {' and '.join(missing)} {'is' if len(missing) == 1 else 'are'} missing"
    if all(
        each["score"] is None and each["lower"] is None and each["upper"] is None for each in details.values()
    ):
        return "skipped: there are too few rows to compare it with"
    group = next((each["group"] for each in details.values() if each["group"]), None)
    compared = f" for {group}" if rule.by and group else ""
    if rule.by and group and not rule.window and group != _own_group(batch, rule, place):
        compared += f" ({_own_group(batch, rule, place)} has too few rows)"
    if rule.window:
        compared += f" among the rows around it by {rule.window.order}"
    if isinstance(rule.method, Model):
        values = ", ".join(f"{name} {shown(units[name], each['value'])}" for name, each in details.items())
        score, cutoff = (shown(Unit(), details[rule.columns[0]][name]) for name in ("score", "cutoff"))
        name = f"{rule.method.method} {rule.method.score_name}"
        return f"passed: {values}: {name} {score} is not above {cutoff}{compared}"
    clauses = "; ".join(_against_bounds(name, units[name], each) for name, each in details.items())
    votes = f". It takes {rule.votes} columns outside to flag a row" * (rule.votes > 1)
    return f"passed: {clauses}{compared}{votes}"


def _own_group(batch: Batch, rule: Rule, place: int) -> str:
    level = batch.levels(rule.by)[-1]
    return level.labels[int(level.codes[place])]


def _against_bounds(name: str, unit: Unit, details: dict[str, Any]) -> str:
    value, lower, upper = details["value"], details["lower"], details["upper"]
    if value is None:
        return f"{name} is missing"
    start = f"{name} {shown(unit, value)}"
    if lower is None and upper is None:
        return f"{start} has too few rows to compare with"
    low, high = _bound(unit, lower, rounding.up, value), _bound(unit, upper, rounding.down, value)
    if lower is not None and value < lower:
        return f"{start} is below the lower bound {low}"
    if upper is not None and value > upper:
        return f"{start} is above the upper bound {high}"
    if lower is None:
        return f"{start} is not above the upper bound {high}"
    if upper is None:
        return f"{start} is not below the lower bound {low}"
    return f"{start} is within the bounds {low} to {high}"


def _bound(unit: Unit, bound: float | None, inward: rounding.Rounding, value: float) -> str | None:
    """As reasons and the report round it, unless a value that passes on it would then look outside."""
    if bound is None:
        return None
    passes = value >= bound if inward is rounding.up else value <= bound
    is_on_it = passes and shown(unit, value) == shown(unit, bound)
    return shown(unit, bound, np.rint if is_on_it else inward)
