"""Every method, action, column type, format and command at one and ten times a size, to find slow spots.

Usage: python -m benchmarks.features [WORD ...]    (only the cases whose name holds a word)
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import yaml

import outlier_checks as oc
from benchmarks.speed import COLUMNS, ours, table
from benchmarks.timing import cli
from outlier_checks.methods import METHODS, Fence, Model

ROWS = 100_000
JUDGED = COLUMNS[:4]
# benchmarks.interfaces times the other methods.
FENCES_AND_MODELS = {name: method for name, method in METHODS.items() if issubclass(method, Fence | Model)}


def data(rows):
    rng = np.random.default_rng(1)
    return table(rows).with_columns(
        g=pl.Series(rng.integers(0, 1000, rows)).cast(pl.String),
        t=pl.from_epoch(pl.Series(1_700_000_000 + rng.permutation(rows) * 60)),
    )


def in_process(rule, change=lambda frame: frame, **settings):
    def prepare(rows, folder):
        checks = oc.load({"max_removed": "100%", "rules": {"r": {"columns": JUDGED, **rule}}, **settings})
        return partial(ours, checks, change(data(rows)))

    return prepare


def wide(rows, folder):
    frame = pl.DataFrame(np.random.default_rng(2).normal(size=(500, rows // 10)).T)
    return partial(ours, oc.load({"rules": dict.fromkeys(frame.columns, "auto")}), frame)


def command(*arguments, extension="csv", shrink=1, after_check=False):
    def prepare(rows, folder):
        paths = {
            "RULES": folder / "rules.yaml",
            "DATA": folder / f"data.{extension}",
            "DIR": folder / "run",
            "FILE": folder / "b.json",
        }
        paths["RULES"].write_text(yaml.safe_dump({"rules": dict.fromkeys(JUDGED, "iqr")}))
        frame = data(rows // shrink)
        write = {"parquet": frame.write_parquet, "jsonl": frame.write_ndjson, "xlsx": frame.write_excel}
        write.get(
            extension, partial(frame.write_csv, compression="gzip" if "gz" in extension else "uncompressed")
        )(paths["DATA"])
        if after_check:
            cli("check", paths["RULES"], paths["DATA"], "--out", paths["DIR"])
            row = pl.read_parquet(paths["DIR"] / "findings.parquet")["row"][-1]
            cli("decide", paths["DIR"], "--row", str(row), "--approve")
            paths["ROW"] = str(row)
        return partial(cli, *(paths.get(each, each) for each in arguments))

    return prepare


def method_settings(name):
    return {"range": {"min": 35}, "bagplot": {"columns": JUDGED[:2]}}.get(name, {}) | {"method": name}


IQR, CHECK = {"method": "iqr"}, ("check", "RULES", "DATA", "--out", "DIR")
CASES = {
    **{name: in_process(method_settings(name)) for name in FENCES_AND_MODELS},
    **{
        f"{name}, 1,000 groups": in_process(method_settings(name) | {"by": "g"})
        for name, method in FENCES_AND_MODELS.items()
        if issubclass(method, Fence) and name != "range"
    },
    "mad, window of 25 rows": in_process({"method": "mad", "window": {"order": "t", "size": 25}}),
    "mad, window of 1h": in_process({"method": "mad", "window": {"order": "t", "size": "1h"}}),
    **{
        f"iqr, {action}": in_process(IQR | {"action": action, "order": "t"})
        for action in ("drop", "clip", "blank", "interpolate")
    },
    "iqr, half the rows flagged": in_process(IQR | {"threshold": 0.55}),
    "iqr, where and log": in_process(IQR | {"where": "g <> '7' and c7 > 0", "transform": "log"}),
    "iqr, by derived hour": in_process(IQR | {"by": "hour"}, derive={"hour": "hour(t)"}),
    **{
        f"iqr, {dtype} columns": in_process(
            IQR, lambda frame, dtype=dtype: frame.cast(dict.fromkeys(JUDGED, dtype))
        )
        for dtype in (pl.Int64, pl.Float32, pl.String)
    },
    "auto, 500 columns (a tenth of the rows)": wide,
    **{
        f"check {extension}": command(*CHECK, extension=extension)
        for extension in ("csv", "csv.gz", "parquet", "jsonl")
    },
    "check xlsx (a tenth of the rows)": command(*CHECK, extension="xlsx", shrink=10),
    "check csv, with a ledger": command(*CHECK, after_check=True),
    "fit": command("fit", "RULES", "DATA", "--out", "FILE"),
    "init": command("init", "DATA"),
    "backtest": command("backtest", "RULES", "DATA", "--time", "t"),
    "explain": command("explain", "DIR", "--row", "1", after_check=True),
    "decide": command("decide", "DIR", "--row", "ROW", "--reject", after_check=True),
    "release": command("release", "DIR", after_check=True),
}


def seconds(prepare, rows):
    """The better of two runs, or one long one."""
    with tempfile.TemporaryDirectory() as folder:
        work, times = prepare(rows, Path(folder)), []
        while len(times) < 2 and sum(times) < 2:
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    print(f"| Case | {ROWS:,} rows, s | {10 * ROWS:,} rows, s |\n|---|---:|---:|")
    for case, prepare in CASES.items():
        if not sys.argv[1:] or any(word in case for word in sys.argv[1:]):
            print(
                f"| {case} | {seconds(prepare, ROWS):.3f} | {seconds(prepare, 10 * ROWS):.3f} |", flush=True
            )
