"""Findings in pandera's shapes."""

from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from pandera.constants import CHECK_OUTPUT_KEY

from outlier_checks.integrations.serialization import unpack
from outlier_checks.integrations.wording import sentence
from outlier_checks.io.frames import Frame, PolarsFrame

_REASONS_IN_MESSAGE = 5


def failure_cases(frame: Frame, findings: pl.DataFrame) -> Any:
    """`column`, `index` and `failure_case` of each finding. On Polars the index is a position."""
    cases = findings.select("column", index=pl.col("row").cast(pl.Int32), failure_case="reason")
    if isinstance(frame, PolarsFrame):
        return cases
    labels = frame.native.index.take(findings["row"].to_numpy())
    if isinstance(labels, pd.MultiIndex):
        labels = labels.to_flat_index().map(str)  # as pandera shows them
    table = frame.convert(cases.drop("index"))
    table.insert(1, "index", labels)
    return table


def expanded(table: Any, cases: dict[str, Any]) -> Any:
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


def check_output(frame: Frame, findings: pl.DataFrame) -> Any:
    passes = np.ones(len(frame), bool)
    passes[findings["row"].to_numpy()] = False
    if isinstance(frame, PolarsFrame):
        return pl.DataFrame({CHECK_OUTPUT_KEY: passes})
    return pd.Series(passes, index=frame.native.index, copy=False)


def message(packed: str, findings: pl.DataFrame, verb: str = "flagged") -> str:
    """Short however many findings there are: pandera's own would list them all."""
    rows = findings["row"].n_unique()
    first = findings.head(_REASONS_IN_MESSAGE).select("row", "reason").iter_rows()
    lines = [f"Rule {unpack(packed).name!r} {verb} {rows:,} row{'s' * (rows != 1)}: {sentence(packed)}."]
    lines += [f"  row {row}: {reason}" for row, reason in first]
    if len(findings) > _REASONS_IN_MESSAGE:
        lines.append(f"  and {len(findings) - _REASONS_IN_MESSAGE:,} more findings")
    return "\n".join(lines)
