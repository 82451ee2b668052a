"""Runs the rules of a DataFrameSchema, whether it was compiled, written by hand or loaded from a file.

A Check alone cannot do that: pandera would skip it on a LazyFrame, drop rows by index label, and lose the
repairs in `to_yaml`. So our class sits in front of pandera's backend, which validates the rest of the schema.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from pandera.config import ValidationDepth, config_context, get_config_context, get_config_global
from pandera.errors import SchemaError, SchemaErrors
from pandera.pandas import MultiIndex

from outlier_checks.common.errors import ConfigError
from outlier_checks.integrations.pandera.check import RuleCheck
from outlier_checks.integrations.pandera.enforcement import Enforcement, SchemaRule
from outlier_checks.integrations.serialization import only_warning
from outlier_checks.io.frames import Frame, as_frame

_COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


class BackendWithRules:
    """Mixed into pandera's backends. A schema with none of our checks goes straight to them."""

    def validate(self, check_obj: Any, schema: Any, **options: Any) -> Any:
        backend: Any = super()
        # A MultiIndex is a DataFrameSchema too, but its levels call their checks themselves.
        if isinstance(schema, MultiIndex) or not any(map(_rule_checks, _holders(schema))):
            return backend.validate(check_obj, schema, **options)
        own = _with_checks(schema, lambda check: not isinstance(check, RuleCheck))
        data, errors = _validated(backend, check_obj, own, options)
        if _checks_values(check_obj):
            with config_context(validation_depth=ValidationDepth.SCHEMA_AND_DATA):
                frame = as_frame(data)
                input_rows = cache(lambda: _rows_kept(backend, check_obj, own, options, len(frame)))
                enforcement = Enforcement(schema, frame, _schema_rules(schema, frame.native), input_rows)
                errors += enforcement.errors()
                if not errors:
                    data, errors = _output(backend, own, options, data, frame, enforcement)
                _raise_any(schema, errors, data, options)
        _raise_any(schema, errors, data, options)
        if isinstance(data, pd.DataFrame):
            return data.pandera.add_schema(schema) if hasattr(data, "pandera") else data
        return data.lazy() if isinstance(check_obj, pl.LazyFrame) else data

    def failure_cases_metadata(self, schema_name: str, schema_errors: list[Any]) -> Any:
        """Puts our failure cases, several to a row and each with its column, in pandera's table.

        On Polars pandera cannot do that. So it gets a marker for each of our tables, which is then expanded.
        """
        backend: Any = super()
        errors, ours = list(schema_errors), {}
        for position, error in enumerate(schema_errors):
            if isinstance(error.check, RuleCheck) and "index" in getattr(error.failure_cases, "columns", ()):
                marker = f"outlier findings {position}"
                errors[position], ours[marker] = _with_cases(error, marker), error.failure_cases
        metadata = backend.failure_cases_metadata(schema_name, errors)
        return metadata._replace(failure_cases=_expanded(metadata.failure_cases, ours)) if ours else metadata


def refuse_script(schema: Any) -> None:
    """pandera would write a script that does not run, or one without the rules."""
    index = getattr(schema, "index", None)
    holders = [schema, *getattr(schema, "columns", {}).values(), *getattr(index, "indexes", [index])]
    if any(_rule_checks(each) for each in holders if hasattr(each, "checks")):
        raise ConfigError("to_script cannot write outlier rules. Save this schema with to_yaml or to_json.")


def _validated(backend: Any, data: Any, schema: Any, options: dict[str, Any]) -> tuple[Any, list[Any]]:
    """What pandera's own backend makes of the data, and the errors that it collects."""
    # A shallow copy saves pandera's deep one. It does not filter columns in place.
    can_share = _COPIES_ON_WRITE and isinstance(data, pd.DataFrame) and schema.strict != "filter"
    if can_share and not options.get("inplace"):
        data, options = data.copy(deep=False), options | {"inplace": True}
    try:
        return backend.validate(data, schema, **options), []
    except SchemaErrors as failed:
        return failed.data, list(failed.schema_errors)


def _output(
    backend: Any, own: Any, options: dict[str, Any], data: Any, frame: Frame, enforcement: Enforcement
) -> tuple[Any, list[Any]]:
    """The frame after repairs and drops, and whatever these broke in the user's own schema."""
    repaired, keep = enforcement.output()
    if repaired is frame and keep.all():
        return frame.native if isinstance(data, pl.LazyFrame) else data, []
    output = repaired.filter(keep).native
    again = _with_checks(own, lambda check: not check.raise_warning)
    for holder in _holders(again):  # the data is parsed and filled already
        holder.parsers, holder.coerce = [], False
    for column in again.columns.values():
        column.default = None
    sample = options.get("sample") and min(options["sample"], len(output))
    checked, errors = _validated(backend, output, again, options | {"inplace": False, "sample": sample})
    if options.get("inplace") and isinstance(data, pd.DataFrame) and not errors:
        for position in range(data.shape[1]):
            if not (column := repaired.native.iloc[:, position]).equals(data.iloc[:, position]):
                data.isetitem(position, column)
    return checked if len(checked) < len(output) else output, errors


def _rows_kept(backend: Any, data: Any, own: Any, options: dict[str, Any], kept: int) -> pl.Series | None:
    """The positions of the rows that `drop_invalid_rows` left of a Polars frame, which has no index."""
    if isinstance(data, pd.DataFrame) or not any(each.drop_invalid_rows for each in _holders(own)):
        return None
    keeping = _with_checks(own, lambda check: not check.raise_warning)
    for holder in _holders(keeping):
        holder.drop_invalid_rows = False
        for check in holder.checks:
            check.n_failure_cases = None
    try:
        backend.validate(data.lazy().collect(), keeping, **options | {"lazy": True})
    except SchemaErrors as failed:
        dropped = failed.failure_cases["index"].drop_nulls().to_numpy()
        positions = np.setdiff1d(np.arange(len(failed.data)), dropped)
        return pl.Series(positions) if len(positions) == kept else None
    return None


def _holders(schema: Any) -> list[Any]:
    """The parts of a schema that can hold checks."""
    return [schema, *schema.columns.values()]


def _rule_checks(holder: Any) -> list[tuple[int, RuleCheck]]:
    return [(number, check) for number, check in enumerate(holder.checks) if isinstance(check, RuleCheck)]


def _with_checks(schema: Any, is_kept: Callable[[Any], bool]) -> Any:
    """A copy of a schema, its columns and their checks, with only some of the checks."""
    schema = copy.copy(schema)
    schema.columns = {name: copy.copy(column) for name, column in schema.columns.items()}
    for holder in _holders(schema):
        holder.checks = [copy.copy(check) for check in holder.checks if is_kept(check)]
    return schema


def _schema_rules(schema: Any, data: Any) -> list[SchemaRule]:
    rules = []
    for holder, label in [*_columns_with_rules(schema, data), (schema, None)]:
        for number, check in _rule_checks(holder):
            drops = schema.drop_invalid_rows or holder.drop_invalid_rows or check.drops
            texts = check.rules_on(label)
            if check.raise_warning:
                texts = list(map(only_warning, texts))
            rules += [SchemaRule(text, check, number, drops) for text in texts]
    return rules


def _columns_with_rules(schema: Any, data: Any) -> Iterator[tuple[Any, object]]:
    """Each Column that has one of our checks, with each label in the data that it stands for."""
    for name, column in schema.columns.items():
        if not _rule_checks(column):
            continue
        labels = []
        if not column.regex:
            labels = [name] if column.required or name in data.columns else []
        elif isinstance(data, pl.DataFrame):
            labels = data.select(pl.col(column.selector)).columns
        else:
            with suppress(SchemaError):  # no match, which pandera has reported if the column is required
                labels = list(column.get_regex_columns(data))
        yield from ((column, label) for label in labels)


def _checks_values(data: Any) -> bool:
    """pandera turns value checks off for a LazyFrame by itself. Only the user's own setting counts here."""
    config = get_config_global() if isinstance(data, pl.LazyFrame) else get_config_context()
    return config.validation_depth != ValidationDepth.SCHEMA_ONLY


def _raise_any(schema: Any, errors: list[Any], data: Any, options: dict[str, Any]) -> None:
    if errors:
        raise SchemaErrors(schema, errors, data) if options.get("lazy") else errors[0]


def _with_cases(error: Any, cases: str) -> Any:
    other = type(error)(error.schema, None, str(error))
    vars(other).update(vars(error), failure_cases=cases)
    return other


def _expanded(table: Any, cases: dict[str, Any]) -> Any:
    """pandera's table of failure cases, with ours in place of the rows that hold these markers."""
    is_polars = isinstance(table, pl.DataFrame)
    column = table["failure_case"]
    is_marker = (column.is_in(list(cases)).fill_null(False) if is_polars else column.isin(cases)).to_numpy()
    others, heads = np.flatnonzero(~is_marker), np.flatnonzero(is_marker)
    ours = [cases[marker] for marker in (column.gather(heads) if is_polars else column.take(heads))]
    repeats = np.repeat(heads, [len(each) for each in ours])
    shared = table[[name for name in table.columns if name not in ours[0].columns]]
    if is_polars:
        body = pl.concat(ours).hstack(shared[repeats]).select(table.columns)
        return pl.concat([table[others], body], how="vertical_relaxed")
    sides = [pd.concat(ours, ignore_index=True), shared.take(repeats).reset_index(drop=True)]
    body = pd.concat(sides, axis=1)[table.columns]
    return pd.concat([table.take(others), body], ignore_index=True) if len(others) else body
