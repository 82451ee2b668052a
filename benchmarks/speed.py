"""The speed goals, each as a ratio of two times in one run, for docs/reference/performance.md.

Usage: python -m benchmarks.speed [JOB ...] [--earlier CHECKOUT] [--scale 0.1]    (all jobs by default)

The main job fits IQR fences on 8 columns, flags about 5.5% of the rows, explains them and splits them off.
"""

import argparse
import json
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
from benchmarks.timing import best_times, cli

COLUMNS = [f"c{number}" for number in range(8)]
CHECKS_OFF = dict.fromkeys(
    ["rows", "missing", "constant", "level", "duplicates", "new_groups", "stale", "silent", "segment"], "off"
)


def table(rows, seed=0):
    """Normal columns of different sizes, of which the fences flag about 5.5% of rows."""
    rng = np.random.default_rng(seed)
    return pl.DataFrame({name: rng.normal(50 * 3**at, 5 * 3**at, rows) for at, name in enumerate(COLUMNS)})


def wide_table(rows, columns, seed=0):
    """With one value in 10,000 far out."""
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {f"c{at}": rng.uniform(0, 1, rows) + 9 * (rng.random(rows) < 1e-4) for at in range(columns)}
    )


def orders(rows, seed=0, first_day=0, days=1):
    """Orders of 30 shops, with a total that is a sum, a category and a reading that follows the time."""
    rng = np.random.default_rng(seed)
    fare, tip, tolls = (rng.lognormal(middle, 0.4, rows).round(2) for middle in (3, 1, 0))
    seconds = 1_704_067_200 + 86_400 * (first_day + days * np.arange(rows) / rows)
    payment = rng.choice(["cash", "credit card", "voucher"], rows)
    is_wrong = rng.random(rows) < 0.001
    return pl.DataFrame(
        {
            "id": np.arange(rows) + seed * 10**8,
            "at": pl.from_epoch(pl.Series((seconds * 1e6).astype(np.int64)), "us"),
            "shop": rng.integers(0, 30, rows),
            "payment": np.where(is_wrong & (seed > 0), "credit crad", payment),
            **{"fare": fare, "tip": tip, "tolls": tolls},
            "total": (fare + tip + tolls + 1000 * is_wrong).round(2),
            "reading": 20 + np.sin(np.arange(rows) / 500) + rng.normal(0, 0.05, rows) + 5 * is_wrong,
        }
    )


def iqr_rules(columns=COLUMNS, **settings):
    return {"rules": {name: {"method": "iqr", **settings} for name in columns}}


def ours(checks, frame, baseline=None):
    """Everything that a user reads, reasons included."""
    result = checks.run(frame, baseline)
    assert len(result.findings) >= len(result.quarantined)
    return result.clean, result.quarantined


def line(job, seconds, other, other_seconds, goal=None):
    """How many times faster the job is than a rival. `goal` is the least that is wanted."""
    _print(job, seconds, other, other_seconds, f"{other_seconds / seconds:.1f}x faster", goal and f"{goal}x")


def cost_line(job, seconds, other, other_seconds, goal=None):
    """How many times as long the job takes as another. `goal` is the most that is wanted."""
    _print(job, seconds, other, other_seconds, f"{seconds / other_seconds:.2f}x as long", goal and f"{goal}x")


def _print(job, seconds, other, other_seconds, ratio, goal):
    print(f"| {job} | {seconds:.3g} | {other} | {other_seconds:.3g} | {ratio} | {goal or ''} |", flush=True)


def compare(job, frame, rules, tools, goal=None, rounds=3, clean_only=False, baseline=None):
    """All tools must flag the same rows, told by their first column. `goal` is against the first tool."""
    checks = oc.load({"max_removed": "100%", **rules})

    def answer(tool):
        clean, flagged = tool(frame)
        return len(clean), flagged[COLUMNS[0]].to_numpy().tobytes()

    everyone = {"ours": partial(ours, checks, baseline=baseline), **tools}
    times = best_times({name: partial(answer, tool) for name, tool in everyone.items()}, rounds)
    first = next(iter(tools))
    for name in tools:
        line(job if name == first else "The same", times["ours"], name, times[name], name == first and goal)
    if clean_only:
        seconds = best_times({"clean": lambda: len(checks.run(frame).clean)}, rounds)["clean"]
        line("The same, reading only `clean`", seconds, first, times[first])


def pandas_job(size):
    tools = {
        "pandera": rivals.with_pandera,
        "GX": rivals.with_gx,
        "feature-engine": rivals.with_feature_engine,
        "plain pandas": rivals.with_pandas,
    }
    rows = size(5_000_000)
    compare(f"{rows:,} rows, pandas", table(rows).to_pandas(), iqr_rules(), tools, 10, clean_only=True)


def polars_job(size):
    tools = {"pointblank": rivals.with_pointblank, "tuned Polars, no reasons": rivals.with_tuned_polars}
    rows = size(5_000_000)
    compare(f"{rows:,} rows, Polars", table(rows), iqr_rules(), tools, 8, clean_only=True)


def groups_job(size):
    rows, rng = size(5_000_000), np.random.default_rng(1)
    normal, shuffled = table(rows), pl.Series("g", rng.permutation(rows))
    few, many = shuffled % 1000, shuffled % (rows // 50)
    counts = pl.DataFrame({name: rng.binomial(20, 0.5, rows) for name in COLUMNS})
    tools = {"pandas `groupby`": partial(rivals.with_pandas_groupby, by="g")}

    def by_group(job, values, keys, **settings):
        compare(job, values.with_columns(g=keys).to_pandas(), iqr_rules(by="g"), tools, **settings)

    scaled = normal.with_columns(pl.all() * (1 + few % 10))
    by_group(f"{rows:,} rows in 1,000 groups, pandas", scaled, few, goal=6, clean_only=True)
    by_group("1,000 groups with text keys", normal, "shop " + few.cast(pl.String), rounds=2)
    by_group("1,000 groups of small counts", counts, few, rounds=2)
    by_group(f"{rows // 50:,} groups", normal, many, rounds=2)


def wide_job(size):
    rows, tools = size(10_000), {"pandera": rivals.with_pandera}
    for columns, settings in ((500, {"goal": 10, "clean_only": True}), (2000, {"rounds": 1})):
        frame = wide_table(rows, columns, seed=2).to_pandas()
        compare(f"{rows:,} rows × {columns:,} columns", frame, iqr_rules(frame.columns), tools, **settings)


def half_job(size):
    rows, rng = size(500_000), np.random.default_rng(2)
    frame = pl.DataFrame({name: rng.standard_t(2, rows) for name in COLUMNS}).to_pandas()
    tools = {"pandera": rivals.with_pandera}
    compare(f"{rows:,} rows, half of them flagged", frame, iqr_rules(), tools, 5, 5, clean_only=True)


def small_job(size):
    import pandera.pandas as pa

    history, checks = table(100_000), oc.load(iqr_rules())
    ranges = {name: pa.Check.in_range(*bounds) for name, bounds in rivals.polars_bounds(history).items()}
    schema = pa.DataFrameSchema({name: pa.Column(checks=check) for name, check in ranges.items()})
    tools = {"pandera, fixed ranges": partial(rivals.validate_and_split, schema)}
    batch, baseline = table(1_000, seed=1).to_pandas(), checks.fit(history)
    for job, frame in (
        ("1,000 rows under a baseline", batch),
        ("The same, with no outliers", checks.run(batch, baseline).clean),
    ):
        compare(job, frame, iqr_rules(), tools, 1, rounds=20, baseline=baseline)


def csv_job(size, rows, rival, goal):
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), size(rows)
        data, rules = folder / "data.csv", folder / "rules.yaml"
        table(rows).select(pl.all().round(4)).write_csv(data)
        rules.write_text(yaml.safe_dump(iqr_rules()))
        script = [sys.executable, "-m", "benchmarks.rivals", rival.lower(), data, folder / "theirs"]
        runners = {
            "ours": partial(cli, "check", rules, data, "--out", folder / "ours"),
            "theirs": partial(subprocess.run, script, check=True, capture_output=True),
        }
        times = best_times(runners, rounds=2, same=False)
        flagged = [pl.read_csv(folder / each / "quarantine.csv")[COLUMNS[0]] for each in runners]
        assert flagged[0].equals(flagged[1])
    job = f"`check` of a CSV of {rows:,} rows, with its report"
    line(job, times["ours"], f"pandas and {rival} script", times["theirs"], goal)


def batch_checks_job(size):
    rows = size(1_000_000)
    rules = {"rules": {name: {"by": "shop"} for name in ("fare", "tip", "tolls", "total")}}
    with tempfile.TemporaryDirectory() as name:
        folder, runners = Path(name), {}
        orders(rows, seed=1).write_csv(data := folder / "data.csv")
        for state, batches in (("on", {}), ("off", {"checks": CHECKS_OFF})):
            (path := folder / f"{state}.yaml").write_text(yaml.safe_dump(rules | {"batches": batches}))
            oc.load(path).fit(orders(rows)).save(baseline := folder / f"{state}.json")
            runners[state] = partial(
                cli, "check", path, data, "--baseline", baseline, "--out", folder / state
            )
        times = best_times(runners, rounds=8, same=False)
    cost_line(f"`check` of {rows:,} rows with batch checks", times["on"], "without", times["off"], 1.15)


def relation_job(size):
    rows, runners = size(2_000_000), {}
    history, batch = orders(rows // 10), orders(rows, seed=1)
    for name, rule in (
        ("relation", {"method": "relation", "given": ["fare", "tip", "tolls"]}),
        ("fence", "auto"),
    ):
        checks = oc.load({"rules": {"total": rule}, "batches": {"checks": CHECKS_OFF}})
        runners[name] = partial(ours, checks, batch, checks.fit(history))
    times = best_times(runners, rounds=5, same=False)
    cost_line(
        f"A relation on {rows:,} rows under a baseline", times["relation"], "one fence", times["fence"], 3
    )


def init_job(size):
    rows = size(1_000_000)
    more = wide_table(rows, 3).rename(lambda name: f"share_{name}")
    with tempfile.TemporaryDirectory() as name:
        folder, judged = Path(name), ["fare", "tip", "tolls", "total", "reading", *COLUMNS, *more.columns]
        data, rules = folder / "data.csv", folder / "rules.yaml"
        orders(rows, days=100).hstack(table(rows)).hstack(more).write_csv(data, float_precision=2)
        rules.write_text(yaml.safe_dump({"rules": dict.fromkeys(judged, "auto")}))
        runners = {
            "check": partial(cli, "check", rules, data, "--out", folder / "run"),
            "init": partial(cli, "init", data),
        }
        times = best_times(runners, rounds=2, same=False)
    cost_line(f"`init` on {rows:,} rows × 20 columns", times["init"], "`check`", times["check"], 15)


def times_under_a_baseline():
    """It runs on earlier versions too."""
    times = {}
    for rows, columns, rounds in ((200, 8, 30), (500_000, 8, 5), (500, 300, 5)):
        history, batch = wide_table(20_000, columns), wide_table(rows, columns, seed=1).to_pandas()
        checks = oc.load(iqr_rules(history.columns))
        job = f"{rows:,} rows × {columns} columns under a baseline"
        times |= best_times({job: partial(ours, checks, batch, checks.fit(history))}, rounds, same=False)
    return times


def against_earlier(checkout):
    script = (
        "import json, sys; sys.path.insert(0, sys.argv[1]); import outlier_checks; del sys.path[0]\n"
        "from benchmarks.speed import times_under_a_baseline; print(json.dumps(times_under_a_baseline()))"
    )
    now, before = (
        json.loads(
            subprocess.run([sys.executable, "-c", script, path], check=True, capture_output=True).stdout
        )
        for path in (".", checkout)
    )
    for job, seconds in now.items():
        cost_line(job, seconds, "the earlier version", before[job], 1)


JOBS = {
    "pandas": pandas_job,
    "polars": polars_job,
    "groups": groups_job,
    "wide": wide_job,
    "half": half_job,
    "small": small_job,
    "large-csv": partial(csv_job, rows=2_000_000, rival="pandera", goal=5),
    "small-csv": partial(csv_job, rows=10_000, rival="GX", goal=2),
    "batch-checks": batch_checks_job,
    "relation": relation_job,
    "init": init_job,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--earlier", metavar="CHECKOUT", help="Also compare with the version in this folder.")
    parser.add_argument("--scale", type=float, default=1, help="Multiplies the numbers of rows.")
    options = parser.parse_args()
    print("| Job | Seconds | Against | Seconds | Ratio | Goal |\n|---|---:|---|---:|---:|---:|")
    for job in options.jobs or JOBS:
        JOBS[job](lambda rows: round(rows * options.scale))
    if options.earlier:
        against_earlier(options.earlier)
