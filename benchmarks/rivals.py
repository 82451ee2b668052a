"""The job as other tools' users write it: flag values beyond 1.5 × IQR, and split the rows.

Each returns (clean, flagged). Run as a script, it is a whole job from CSV to CSV:
    python -m benchmarks.rivals pandera|gx DATA.csv FOLDER
"""

import os
import sys
from pathlib import Path

os.environ["GX_ANALYTICS_ENABLED"] = "false"


def fences(q1, q3):
    return q1 - 1.5 * (q3 - q1), q3 + 1.5 * (q3 - q1)


def split(frame, labels):
    is_flagged = frame.index.isin(labels)
    return frame[~is_flagged], frame[is_flagged]


def validate_and_split(schema, frame):
    import pandera.pandas as pa

    try:
        return schema.validate(frame, lazy=True), frame.iloc[:0]
    except pa.errors.SchemaErrors as errors:
        return split(frame, errors.failure_cases["index"].astype("int64"))


def with_pandera(frame):
    import pandera.pandas as pa

    check = pa.Check(lambda column: column.between(*fences(*column.quantile([0.25, 0.75]))))
    return validate_and_split(pa.DataFrameSchema({name: pa.Column(checks=check) for name in frame}), frame)


def with_gx(frame):
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("frames").add_dataframe_asset("table")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
    expectations = [gx.expectations.ExpectColumnValuesToNotBeOutliers(column=name) for name in frame]
    outcome = batch.validate(gx.ExpectationSuite("iqr", expectations), result_format="COMPLETE")
    return split(frame, [label for each in outcome.results for label in each.result["unexpected_index_list"]])


def with_feature_engine(frame):
    from feature_engine.outliers import OutlierTrimmer

    clean = OutlierTrimmer(capping_method="iqr", tail="both", fold=1.5).fit_transform(frame)
    return clean, frame[~frame.index.isin(clean.index)]


def with_pandas(frame):
    quartiles = frame.quantile([0.25, 0.75])
    lower, upper = fences(quartiles.iloc[0], quartiles.iloc[1])
    is_flagged = ((frame < lower) | (frame > upper)).any(axis=1)
    return frame[~is_flagged], frame[is_flagged]


def with_pandas_groupby(frame, by):
    quartiles = frame.groupby(by).quantile([0.25, 0.75])
    bounds = fences(quartiles.xs(0.25, level=1), quartiles.xs(0.75, level=1))
    lower, upper = (bound.reindex(frame[by]).to_numpy() for bound in bounds)
    values = frame.drop(columns=by).to_numpy()
    is_flagged = ((values < lower) | (values > upper)).any(axis=1)
    return frame[~is_flagged], frame[is_flagged]


def polars_bounds(frame):
    import polars as pl

    quartiles = frame.select(pl.all().quantile([0.25, 0.75], "linear")).row(0, named=True)
    return {name: fences(*pair) for name, pair in quartiles.items()}


def with_tuned_polars(frame):
    import polars as pl

    inside = [pl.col(name).is_between(*bounds) for name, bounds in polars_bounds(frame).items()]
    is_clean = frame.select(pl.all_horizontal(inside)).to_series()
    return frame.filter(is_clean), frame.filter(~is_clean)


def with_pointblank(frame):
    import pointblank as pb

    plan = pb.Validate(frame)
    for name, bounds in polars_bounds(frame).items():
        plan = plan.col_vals_between(name, *bounds)
    plan = plan.interrogate()
    return plan.get_sundered_data("pass"), plan.get_sundered_data("fail")


if __name__ == "__main__":
    sys.modules["pyspark"] = None  # both tools import it where it is installed, which this job does not need
    import pandas as pd

    tool, data, folder = sys.argv[1:]
    parts = {"pandera": with_pandera, "gx": with_gx}[tool](pd.read_csv(data))
    Path(folder).mkdir(exist_ok=True)
    for name, part in zip(("clean", "quarantine"), parts, strict=True):
        part.to_csv(Path(folder) / f"{name}.csv", index=False)
