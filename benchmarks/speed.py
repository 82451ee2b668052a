"""The headline job beside other tools: fit IQR fences on 8 columns, flag, explain and split.

Usage: python -m benchmarks.speed [JOB ...]    (all jobs by default)
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import yaml

import outlier_checks as oc
from benchmarks import rivals
from benchmarks.timing import race

ROWS = 5_000_000
COLUMNS = [f"c{number}" for number in range(8)]


def table(rows, seed=0):
    """Normal columns of different sizes, of which the fences flag about 5.5% of rows."""
    rng = np.random.default_rng(seed)
    return pl.DataFrame({name: rng.normal(50 * 3**at, 5 * 3**at, rows) for at, name in enumerate(COLUMNS)})


def iqr_rules(**settings):
    return {"rules": {name: {"method": "iqr", **settings} for name in COLUMNS}}


def ours(checks, frame, baseline=None):
    """Everything that a user reads, reasons included."""
    result = checks.run(frame, baseline)
    assert len(result.findings) >= len(result.quarantined)
    return result.clean, result.quarantined


def race_on(title, frame, tools, rounds=5):
    """The flagged rows are told apart by their first column."""

    def answer(tool):
        clean, flagged = tool(frame)
        return len(clean), flagged[COLUMNS[0]].to_numpy().tobytes()

    race(title, {name: partial(answer, tool) for name, tool in tools.items()}, rounds)


def pandas_job():
    tools = {
        "outlier-checks": partial(ours, oc.load(iqr_rules())),
        "pandera": rivals.with_pandera,
        "Great Expectations": rivals.with_gx,
        "feature-engine": rivals.with_feature_engine,
        "plain pandas": rivals.with_pandas,
    }
    race_on(f"{ROWS:,} rows, pandas in and out", table(ROWS).to_pandas(), tools)


def polars_job():
    tools = {
        "outlier-checks": partial(ours, oc.load(iqr_rules())),
        "pointblank": rivals.with_pointblank,
        "tuned Polars, no reasons": rivals.with_tuned_polars,
    }
    race_on(f"{ROWS:,} rows, Polars in and out", table(ROWS), tools)


def groups_job():
    for groups in (1_000, 100_000):
        group = pl.Series("g", np.random.default_rng(1).permutation(ROWS) % groups)
        _race_groupby(f"{groups:,} groups", table(ROWS).with_columns(pl.all() * (1 + group % 10), group))


def untidy_groups_job():
    """The job with 1,000 groups, on keys and values as real tables have them."""
    rng, normal = np.random.default_rng(3), table(ROWS)
    shuffled = rng.permutation(ROWS) % 1000
    with_placeholders = normal.select(
        pl.when(pl.Series(rng.random(ROWS) > 0.01)).then(pl.all()).otherwise(9e9)
    )
    cases = {
        "keys that take turns": (normal, np.arange(ROWS) % 1000),
        "text keys": (normal, "shop " + pl.Series(shuffled).cast(pl.String)),
        "counts": (pl.DataFrame({name: rng.binomial(20, 0.5, ROWS) for name in COLUMNS}), shuffled),
        "1% placeholders": (with_placeholders, shuffled),
    }
    for title, (values, keys) in cases.items():
        _race_groupby(f"1,000 groups, {title}", values.with_columns(g=pl.Series(keys)))


def _race_groupby(title, frame):
    tools = {
        "outlier-checks": partial(ours, oc.load(iqr_rules(by="g"))),
        "pandas groupby": partial(rivals.with_pandas_groupby, by="g"),
    }
    race_on(f"{ROWS:,} rows in {title}, pandas in and out", frame.to_pandas(), tools, rounds=3)


def shapes_job():
    """The pandas job on a wide table, and with about half of the rows flagged."""
    rng = np.random.default_rng(2)
    for rows in (10_000, 100_000):
        wide = {
            f"c{number}": rng.uniform(0, 1, rows) + 9 * (rng.random(rows) < 1e-4) for number in range(500)
        }
        _race_pandera(f"{rows:,} rows of 500 columns", pl.DataFrame(wide))
    for rows in (ROWS // 10, ROWS):
        _race_pandera(
            f"{rows:,} rows, half of them flagged",
            pl.DataFrame({name: rng.standard_t(2, rows) for name in COLUMNS}),
        )


def _race_pandera(title, frame):
    checks = oc.load({"max_removed": "100%", "rules": dict.fromkeys(frame.columns, "iqr")})
    tools = {"outlier-checks": partial(ours, checks), "pandera": rivals.with_pandera}
    race_on(title, frame.to_pandas(), tools, rounds=3)


def small_job():
    import pandera.pandas as pa

    history, checks = table(100_000), oc.load(iqr_rules())
    ranges = {name: pa.Check.in_range(*bounds) for name, bounds in rivals.polars_bounds(history).items()}
    schema = pa.DataFrameSchema({name: pa.Column(checks=check) for name, check in ranges.items()})
    tools = {
        "outlier-checks": partial(ours, checks, baseline=checks.fit(history)),
        "pandera, fixed ranges": partial(rivals.validate_and_split, schema),
    }
    batch = table(1_000, seed=1).to_pandas()
    race_on("1,000 rows under a loaded baseline", batch, tools, rounds=30)
    race_on("The same, with no outliers", tools["outlier-checks"](batch)[0], tools, rounds=30)


def process_job(rows, rival):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data, rules = folder / "data.csv", folder / "rules.yaml"
        table(rows).select(pl.all().round(4)).write_csv(data)
        rules.write_text(yaml.safe_dump(iqr_rules()))

        def flagged_by(out, *arguments):
            subprocess.run([sys.executable, "-m", *arguments, folder / out], check=True, capture_output=True)
            return pl.read_csv(folder / out / "quarantine.csv", columns=COLUMNS[:1]).to_series().to_list()

        runners = {
            "outlier-checks, with its report": partial(
                flagged_by, "ours", "outlier_checks", "check", rules, data, "--out"
            ),
            f"pandas and {rival} script": partial(flagged_by, "theirs", "benchmarks.rivals", rival, data),
        }
        race(f"A CSV of {rows:,} rows, whole process", runners)


JOBS = {
    "pandas": pandas_job,
    "polars": polars_job,
    "groups": groups_job,
    "untidy-groups": untidy_groups_job,
    "shapes": shapes_job,
    "small": small_job,
    "large-csv": partial(process_job, 2_000_000, "pandera"),
    "small-csv": partial(process_job, 10_000, "gx"),
}

if __name__ == "__main__":
    for job in sys.argv[1:] or JOBS:
        JOBS[job]()
