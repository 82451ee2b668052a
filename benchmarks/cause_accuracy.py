"""How often a named cause is right on planted errors, and how often one is named for a real extreme.

Usage: python -m benchmarks.cause_accuracy FOLDER    (Parquet files whose columns are measurements)
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

import outlier_checks as oc

FACTORS = [10, 100, 1000, 0.1, 0.01, 0.001, -1]
PLACEHOLDERS = [-999, 9999]


def count_causes(values, method, rng):
    """Fit on half the column, and plant errors in 2% of the other half."""
    history, batch = np.array_split(rng.permutation(values), 2)
    rows = rng.choice(np.flatnonzero(batch), max(9, len(batch) // 50), replace=False)
    kinds = np.arange(len(rows)) % (len(FACTORS) + len(PLACEHOLDERS))
    is_scaled, with_errors = kinds < len(FACTORS), batch.copy()
    with_errors[rows] = np.where(is_scaled, batch[rows], 1) * np.array([*FACTORS, *PLACEHOLDERS])[kinds]
    truth = pl.DataFrame({"row": rows, "is_scaled": is_scaled, "true": batch[rows]})

    checks = oc.load({"rules": {"x": {"method": method, "action": "warn"}}})
    result = checks.run(pl.DataFrame({"x": with_errors}), checks.fit(pl.DataFrame({"x": history})))
    planted, real = (result.findings.join(truth, on="row", how=how) for how in ("inner", "anti"))
    restored = pl.col("suggested").is_close(pl.col("true"))
    right = planted.filter(pl.when("is_scaled").then(restored).otherwise(pl.col("cause") == "placeholder"))
    return Counter(
        planted=len(planted),
        named=planted["cause"].count(),
        right=len(right),
        real=len(real),
        blamed=real["cause"].count(),
    )


def measure(columns, method):
    rng = np.random.default_rng(0)
    return sum((count_causes(values, method, rng) for values in columns), Counter())


if __name__ == "__main__":
    frames = map(pl.read_parquet, sorted(Path(sys.argv[1]).glob("*.parquet")))
    columns = [column.cast(float).drop_nulls().drop_nans().to_numpy() for frame in frames for column in frame]
    print("| Method | Planted and flagged | Given a cause | Right | Other flagged rows | Given a cause |")
    print("|---|---:|---:|---:|---:|---:|")
    for method in ("auto", "iqr"):
        n = measure(columns, method)
        print(
            f"| `{method}` | {n['planted']:,} | {n['named'] / n['planted']:.1%} "
            f"| {n['right'] / n['named']:.1%} | {n['real']:,} | {n['blamed'] / n['real']:.1%} |"
        )
