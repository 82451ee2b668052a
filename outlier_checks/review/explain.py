"""Explains a row: its outcome, what each rule made of it, and what reviewers decided."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from rich.cells import cell_len

from outlier_checks.common import rounding
from outlier_checks.common.arrays import Ints
from outlier_checks.common.errors import DataError
from outlier_checks.config.rule import REPAIRS, Rule
from outlier_checks.decisions.corrections import Change
from outlier_checks.decisions.entries import in_force
from outlier_checks.engine.baseline.fits import RuleFit
from outlier_checks.engine.engine import Engine
from outlier_checks.engine.evaluate.evaluator import RuleEvaluator, RuleResult
from outlier_checks.engine.evaluate.fences.messages import bound_arithmetic
from outlier_checks.engine.prepare.batch import Batch
from outlier_checks.engine.prepare.units import Unit
from outlier_checks.io.cell_types import as_text
from outlier_checks.review.lookup import key_label
from outlier_checks.review.status import Status
from outlier_checks.store.manifest import shown_keys
from outlier_checks.store.run_reader import RunFolder

_LONGEST_CELL = 200
_FAILED_RUN = (
    "a failed run keeps only some of its rows, and its input has changed or is gone. "
    "Run the check again to see more."
)


def explain_rows(folder: RunFolder, status: Status, rows: Ints) -> list[str]:
    """One text for each row."""
    if not len(rows):
        return []
    cells = _cells(folder, rows)
    passes = _why_not_flagged(folder, rows, cells)
    key_cells = {name: cells[folder.own_names[name]] for name in folder.config.key}
    keys = shown_keys(pl.DataFrame(key_cells)) if key_cells else None
    texts = []
    for at, (row, outcome) in enumerate(zip(rows.tolist(), folder.outcome_names(rows), strict=True)):
        findings = folder.findings.filter(row=row)
        if outcome != "clean":  # rows that are set aside are not repaired
            findings = findings.with_columns(replacement=None)
        name = f" ({key_label(folder.config.key, keys[at])})" if keys is not None else ""
        if outcome == "clean" and not folder.summary["passed"]:
            outcome = "not set aside, but the run failed"
        elif outcome == "clean" and (
            findings["action"].is_in(REPAIRS).any() or "corrected" in findings["decision"]
        ):
            outcome = "clean, repaired"
        lines = [f"Row {row}{name}{_place_of(findings)}: {outcome}", "", "Rules"]
        lines += _table(_rule_lines(folder, findings, passes[at]))
        if history := history_lines(status, row):
            lines += ["", "Review", *(f"  {line}" for line in history)]
        values = ((column.name, _one_line(as_text(column.slice(at, 1).alias("")).item())) for column in cells)
        texts.append("\n".join([*lines, "", "Cells, as they came", *_table(values)]))
    return texts


def _place_of(findings: pl.DataFrame) -> str:
    file, line = findings.select("file", "line").row(0) if len(findings) else (None, None)
    return "" if file is None else f", {file}" + ("" if line is None else f" line {line}")


def history_lines(status: Status, row: int) -> list[str]:
    """A line for each decision, undo, note and release of the row."""
    entries, latest = status.history(pl.Series([row])), status.latest.filter(row=row)
    lines = [_entry_text(entry) for entry in entries.to_dicts()]
    if latest["open"].any():
        lines.append("A newer finding is not decided yet.")
    elif latest.is_empty() and len(in_force(entries)):
        lines.append("That was overruled by a decision which has lapsed since.")
    return lines


def _entry_text(entry: dict[str, Any]) -> str:
    changes = ", ".join(str(Change(**each)) for each in entry["changes"] or [])
    time = entry["time"].replace("T", " ").replace("+00:00", " UTC")
    text = f"{time}: {entry['decision']} by {entry['name']}" + (f" ({changes})" if changes else "")
    return f"{text}: {entry['note']}" if entry["note"] else text


def _cells(folder: RunFolder, rows: Ints) -> pl.DataFrame:
    if (cells := folder.any_cells(rows)) is not None:
        return cells
    row = np.setdiff1d(rows, folder.flagged)[0]
    raise DataError(f"Row {row} was not set aside, and the folder cannot tell more: {_FAILED_RUN}")


def _rule_lines(
    folder: RunFolder, findings: pl.DataFrame, passes: dict[str, str]
) -> Iterator[tuple[str, str]]:
    for finding in findings.to_dicts():
        text = f"flagged ({finding['decision'] or finding['action']}): {finding['reason']}"
        if finding["replacement"] is not None:
            text += f"; now {finding['replacement']}"
        yield finding["rule"], text
        if arithmetic := _arithmetic(folder, finding):
            yield "", arithmetic
    for name in folder.config.rules:
        if name not in findings["rule"]:
            yield name, passes.get(name, f"not flagged. The folder cannot tell why: {_FAILED_RUN}")


def _arithmetic(folder: RunFolder, finding: dict[str, Any]) -> str | None:
    """How the bound that a value has crossed came about, where its reason does not say."""
    name, column, value = finding["rule"], finding["column"], finding["value"]
    if value is None or name not in folder.fits or column not in folder.fits[name].columns:
        return None
    fit = folder.fits[name].columns[column]
    unit = replace(folder.unit(column), origin=fit.origin)
    texts = bound_arithmetic(folder.config.rules[name], fit, unit, finding["group"])
    if texts and not any(text in finding["reason"] for text in texts):  # reasons of format 1 have it
        if finding["lower"] is not None and value < finding["lower"]:
            return f"the lower limit is {texts[0]}"
        if finding["upper"] is not None and value > finding["upper"]:
            return f"the upper limit is {texts[1]}"
    return None


def _one_line(cell: str | None) -> str:
    text = " ".join((cell or "").splitlines()) or "(blank)"
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}..."


def _table(pairs: Iterator[tuple[str, str]]) -> list[str]:
    lines = list(pairs)
    width = min(max(cell_len(name) for name, _ in lines), 40)
    return [f"  {name}{' ' * (width - cell_len(name))}  {text}" for name, text in lines]


def _why_not_flagged(folder: RunFolder, rows: Ints, cells: pl.DataFrame) -> list[dict[str, str]]:
    """For each row, a sentence for each rule that the folder can tell about."""
    reasons: list[dict[str, str]] = [{} for _ in rows]
    for engine, batch, places in _batches(folder, rows, cells):
        for name, rule_result in engine.evaluate(batch).items():
            for sentences, place in zip(reasons, places, strict=True):
                sentences[name] = _sentence(engine.evaluators[name], batch, rule_result, place)
    return reasons


def values_in(folder: RunFolder, cells: pl.DataFrame) -> Batch:
    """Some rows' cells, parsed and derived as the run did it."""
    return _prepared(folder, Engine(folder.config, folder.baseline, folder.fits), cells)


def shown(unit: Unit, value: float, direction: rounding.Rounding = np.rint) -> str:
    """One value as reasons write it."""
    return unit.show(np.array([value], float), direction).item()


def _batches(folder: RunFolder, rows: Ints, cells: pl.DataFrame) -> Iterator[tuple[Engine, Batch, Ints]]:
    """Batches to evaluate, each with the positions of `rows` in it. Few rules need more than those rows."""
    config, baseline, fits = folder.config, folder.baseline, folder.fits
    flagging = folder.findings.filter(pl.col("row").is_in(rows.tolist())).unique(["row", "rule"])["rule"]
    rules = [rule for name, rule in config.rules.items() if (flagging == name).sum() < len(rows)]

    def is_alone(rule: Rule) -> bool:
        return not _reads_neighbours(rule) and (rule.name in fits or not rule.is_fitted)

    if alone := [rule for rule in rules if is_alone(rule)]:
        engine = Engine(config.with_rules(alone), baseline, fits)
        yield engine, _prepared(folder, engine, cells), np.arange(len(rows))
    if (together := [rule for rule in rules if not is_alone(rule)]) and folder.has_every_row:
        engine = Engine(config.with_rules(together), baseline, fits)
        names = list(dict.fromkeys(folder.own_names[name] for name in engine.config.rule_inputs))
        chunks = (_inputs(folder, engine, cells) for _, cells in folder.chunks(names))
        yield engine, engine.prepare_chunks(chunks, folder.parser()), rows


def _reads_neighbours(rule: Rule) -> bool:
    return rule.window is not None or rule.method.needs_order


def _inputs(folder: RunFolder, engine: Engine, cells: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame({name: cells[folder.own_names[name]] for name in engine.config.rule_inputs})


def _prepared(folder: RunFolder, engine: Engine, cells: pl.DataFrame) -> Batch:
    parser = folder.parser()
    # The sample goes first, so that the parser learns each column's format from it.
    engine.prepare(_inputs(folder, engine, folder.sample), parser, is_part=True)
    return engine.prepare(_inputs(folder, engine, cells), parser, is_part=True)


def _sentence(evaluator: RuleEvaluator, batch: Batch, rule_result: RuleResult, place: int) -> str:
    """Why a rule passed or skipped the row at `place`."""
    rule = evaluator.rule
    if (scope := batch.scope(rule.where)) is not None and not scope[place]:
        return f"skipped: the row is outside where ({rule.where})"
    order = rule.order_column
    if _reads_neighbours(rule) and order and np.isnan(batch.measure(order).values[place]):
        return f"skipped: with no {order} the row has no neighbours to compare with"
    details = {name: rule_result.details[name](np.array([place])).row(0, named=True) for name in rule.columns}
    compared = _compared_with(rule, batch, evaluator.stored, place, details)
    if rule.method.judges_words:
        known = [name for name, each in details.items() if each["score"] is not None]
        if not known:
            return "skipped: the cell is blank, or new words are common in its column"
        return f"passed: {'; '.join(f'{name} is a usual word' for name in known)}{compared}"
    units = {name: Unit.of(batch.values[name].clear()) for name in rule.columns}
    missing = [name for name, each in details.items() if each["value"] is None]
    if len(missing) == len(details) or (missing and not rule.method.has_bounds):
        return f"skipped: {' and '.join(missing)} {'is' if len(missing) == 1 else 'are'} missing"
    if all(each["lower"] is None and each["upper"] is None for each in details.values()):
        first = details[rule.columns[0]]
        if first["score"] is None:
            or_missing = "an input is missing, or " if rule.inputs else ""
            return f"skipped: {or_missing}there are too few rows to compare it with"
        values = ", ".join(f"{name} {shown(units[name], each['value'])}" for name, each in details.items())
        score, cutoff = (shown(Unit(), first[name]) for name in ("score", "cutoff"))
        name = f"{rule.method.method} {getattr(rule.method, 'score_name', 'score')}"
        return f"passed: {values}: {name} {score} is not above {cutoff}{compared}"
    clauses = "; ".join(_against_bounds(name, units[name], each) for name, each in details.items())
    votes = f". It takes {rule.votes} columns outside to flag a row" if rule.votes > 1 else ""
    return f"passed: {clauses}{compared}{votes}"


def _compared_with(
    rule: Rule, batch: Batch, fit: RuleFit | None, place: int, details: dict[str, dict[str, Any]]
) -> str:
    """Such as " for country=FR": the rows that this one was compared with."""
    group = next((each["group"] for each in details.values() if each["group"]), None)
    compared = f" for {group}" if rule.by and group else ""
    if rule.window:
        return f"{compared} among the rows around it by {rule.window.order}"
    if compared and group != (own := _own_group(batch, rule, place)):
        is_new = fit and fit.never_saw(pl.Series([own]))[0]
        compared += f" ({own} {'was never seen' if is_new else 'has too few rows'})"
    return compared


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
    """A bound as text. It is rounded inward as in reasons, unless a passing value would then look outside."""
    if bound is None:
        return None
    passes = value >= bound if inward is rounding.up else value <= bound
    is_on_it = passes and shown(unit, value) == shown(unit, bound)
    return shown(unit, bound, np.rint if is_on_it else inward)
