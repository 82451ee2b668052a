"""Finds our rules in a schema, and takes them out of it."""

import copy
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl
from pandera.api.checks import Check

from outlier_checks.integrations.pandera.builtin import rule_behind
from outlier_checks.integrations.pandera.check import RuleCheck


class Placed(NamedTuple):
    packed: str
    check: Check
    number: int  # among the checks of its schema or column
    drops: bool


def _is_ours(check: Check, column: object) -> bool:
    return isinstance(check, RuleCheck) or rule_behind(check, column) is not None


def holds_rules(schema: Any) -> bool:
    return any(isinstance(check, RuleCheck) for check in schema.checks) or any(
        _is_ours(check, name) for name, column in schema.columns.items() for check in column.checks
    )


def without_rules(schema: Any) -> Any:
    rest = copy.copy(schema)
    rest.checks = [check for check in schema.checks if not isinstance(check, RuleCheck)]
    rest.columns = {}
    for name, column in schema.columns.items():
        kept = copy.copy(column)
        kept.checks = [check for check in column.checks if not _is_ours(check, name)]
        if column.dtype is None and any(rule_behind(check, name) for check in column.checks):
            kept.required = False  # the rule also looks among index levels, and says if it is missing
        rest.columns[name] = kept
    return rest


def placed_rules(schema: Any, data: Any) -> list[Placed]:
    placed = []
    for holder, label in [*_columns(schema, data), (schema, None)]:
        drops = schema.drop_invalid_rows or holder.drop_invalid_rows
        for number, check in enumerate(holder.checks):
            if isinstance(check, RuleCheck):
                placed += [
                    Placed(packed, check, number, drops or check.drops) for packed in check.packs(label)
                ]
            elif packed := rule_behind(check, label):
                placed.append(Placed(packed, check, number, drops))
    return placed


def _columns(schema: Any, data: Any) -> Iterator[tuple[Any, object]]:
    for name, column in schema.columns.items():
        if not any(_is_ours(check, name) for check in column.checks):
            continue
        if not column.regex:
            labels = [name] if column.required or name in data.columns else []
        elif isinstance(data, pl.DataFrame):
            labels = data.select(pl.col(column.selector)).columns
        else:
            labels = [label for label in data.columns if re.match(name, str(label))]
        yield from ((column, label) for label in labels)
