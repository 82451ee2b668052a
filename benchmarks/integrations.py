"""Our rules through pandera and GX, beside their own checks. python -m benchmarks.integrations [ROWS]"""

import os
import sys
import tempfile
import warnings
from functools import partial

os.environ["GX_ANALYTICS_ENABLED"] = "false"

import great_expectations as gx
import numpy as np
import pandas as pd
import pandera.pandas as pa
import sqlalchemy

import outlier_checks as oc
from benchmarks.timing import race
from outlier_checks.config.batches import BatchChecks

COLUMNS = [f"x{number}" for number in range(8)]


def table(rows: int, outliers: bool) -> pd.DataFrame:
    """Normal columns have 0.7% of their values outside Tukey's fences, and uniform ones have none."""
    random = np.random.default_rng(0)
    draw = random.normal if outliers else random.uniform
    values = pd.DataFrame({name: draw(size=rows) for name in COLUMNS})
    return values.assign(one=0, many=random.integers(0, 200, rows))


def within_fences(values: pd.Series) -> pd.Series:
    q1, q3 = values.quantile([0.25, 0.75])
    return values.between(q1 - 1.5 * (q3 - q1), q3 + 1.5 * (q3 - q1))


def pandera_cases(schema: pa.DataFrameSchema, data: pd.DataFrame) -> int:
    try:
        schema.validate(data, lazy=True)
    except pa.errors.SchemaErrors as errors:
        return len(errors.failure_cases)
    return 0


def gx_count(definition, suite: gx.ExpectationSuite, data: pd.DataFrame | None = None) -> int:
    batch = definition.get_batch(None if data is None else {"dataframe": data})
    return sum(each.result.get("unexpected_count", 0) for each in batch.validate(suite).results)


def grouped(data: pd.DataFrame, columns: list[str], **settings) -> dict[str, tuple[oc.Checks, oc.Baseline]]:
    rules = {
        label: oc.load({**settings, "rules": {name: {"method": "iqr", "by": by} for name in columns}})
        for label, by in (("one group", "one"), ("200 groups", "many"))
    }
    return {label: (checks, checks.fit(data)) for label, checks in rules.items()}


def main(rows: int) -> None:
    warnings.simplefilter("ignore")
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    asset = context.data_sources.add_pandas("frames").add_dataframe_asset("rows")
    frames = asset.add_batch_definition_whole_dataframe("all")
    checks = oc.load({"rules": dict.fromkeys(COLUMNS, "iqr")})
    by_hand = pa.DataFrameSchema({name: pa.Column(checks=pa.Check(within_fences)) for name in COLUMNS})
    built_in = gx.ExpectationSuite(
        "built in", [gx.expectations.ExpectColumnValuesToNotBeOutliers(column=name) for name in COLUMNS]
    )
    size = f"{rows:,} rows × {len(COLUMNS)} columns"
    for outliers in (False, True):
        data = table(rows, outliers)
        job = f"IQR on {size}, {'0.7% of values' if outliers else 'nothing'} flagged"
        schemas = {"outlier-checks": checks.to_pandera(), "hand-written check": by_hand}
        race(f"pandera: {job}", {name: partial(pandera_cases, each, data) for name, each in schemas.items()})
        suites = {"outlier-checks": checks.to_gx(), "ExpectColumnValuesToNotBeOutliers": built_in}
        race(f"GX: {job}", {name: partial(gx_count, frames, each, data) for name, each in suites.items()})

    frozen = grouped(data, COLUMNS)
    runners = {name: partial(pandera_cases, c.to_pandera(fit), data) for name, (c, fit) in frozen.items()}
    race(f"pandera: frozen groups, {size}", runners, same=False)
    runners = {name: partial(gx_count, frames, c.to_gx(fit), data) for name, (c, fit) in frozen.items()}
    race(f"GX: frozen groups, {size}", runners, same=False)

    with tempfile.TemporaryDirectory() as folder:
        address, data = f"sqlite:///{folder}/rows.db", data[["x0", "one", "many"]].head(rows // 4)
        data.to_sql("rows", sqlalchemy.create_engine(address), index=False)
        source = context.data_sources.add_sqlite("database", connection_string=address)
        whole = source.add_table_asset("rows").add_batch_definition_whole_table("all")
        for action in ("fail", "off"):  # with every batch check off, the fences are pushed down
            frozen = grouped(
                data, ["x0"], batches={"checks": dict.fromkeys(BatchChecks.model_fields, action)}
            )
            runners = {name: partial(gx_count, whole, c.to_gx(fit)) for name, (c, fit) in frozen.items()}
            race(f"GX on SQLite: batch checks {action}, {len(data):,} rows × 1 column", runners, same=False)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2_000_000)
