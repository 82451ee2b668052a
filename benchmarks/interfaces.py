"""Batch checks, relations, categories, series and the ledger through each interface, at two sizes.

Usage: python -m benchmarks.interfaces [ROWS]    (50,000 and ten times as many by default)

Each job judges one day of orders under a baseline of 8 earlier days. `check` is a whole process on a CSV,
with its report. The others get a pandas frame.
"""

import os
import sys
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path

os.environ["GX_ANALYTICS_ENABLED"] = "false"

import great_expectations as gx
import yaml

import outlier_checks as oc
from benchmarks.integrations import gx_count, pandera_cases
from benchmarks.speed import CHECKS_OFF, orders, ours
from benchmarks.timing import best_times, cli

DAYS = 8
FENCE = {"total": {"by": "shop"}}
OFF = {"checks": CHECKS_OFF}
CASES = {
    "One fence by shop": {"rules": FENCE, "batches": OFF},
    "The fence, with batch checks": {"rules": FENCE, "batches": {"time": "at", "every": "1d"}},
    "The fence, with its findings in the ledger": {"key": "id", "rules": FENCE, "batches": OFF},
    "`relation`": {
        "rules": {"total": {"method": "relation", "given": ["fare", "tip", "tolls"]}},
        "batches": OFF,
    },
    "`category`": {"rules": {"payment": "category"}, "batches": OFF},
    "`series`": {"rules": {"reading": {"method": "series", "order": "at"}}, "batches": OFF},
}


@cache
def history(rows):
    return orders(DAYS * rows, days=DAYS)


def times(settings, rows, frames, folder):
    batch, rules, data = orders(rows, seed=1, first_day=DAYS), folder / "rules.yaml", folder / "data.csv"
    batch.write_csv(data)
    rules.write_text(yaml.safe_dump(settings))
    oc.load(rules).fit(history(rows)).save(folder / "baseline.json")
    rules.write_text(yaml.safe_dump(settings | {"baseline": "baseline.json"}))
    checks, frame = oc.load(rules), batch.to_pandas()
    if "key" in settings:
        result = checks.run(data)
        oc.open_run(result.write(folder / "decided", report=False)).decide("approve", result.findings["row"])
    runners = {
        "API": partial(ours, checks, frame),
        "CLI": partial(cli, "check", rules, data, "--out", folder / "run"),
        "pandera": partial(pandera_cases, checks.to_pandera(), frame),
        "GX": partial(gx_count, frames, checks.to_gx(), frame),
    }
    return best_times(runners, rounds=2, same=False).values()


def main(rows):
    warnings.simplefilter("ignore")
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    asset = context.data_sources.add_pandas("frames").add_dataframe_asset("rows")
    frames = asset.add_batch_definition_whole_dataframe("all")
    print(f"| Seconds for {rows:,} and {10 * rows:,} rows | API | `check` | pandera | GX |")
    print("|---|---:|---:|---:|---:|")
    for case, settings in CASES.items():
        with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as ten:
            small, large = (
                times(settings, rows, frames, Path(one)),
                times(settings, 10 * rows, frames, Path(ten)),
            )
        cells = (f"{one:.3f}, {ten:.3f}" for one, ten in zip(small, large, strict=True))
        print(f"| {case} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 50_000)
