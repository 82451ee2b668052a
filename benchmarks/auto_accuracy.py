"""How well `auto` finds planted errors, and how often it flags good values.

Usage: python -m benchmarks.auto_accuracy FOLDER, where FOLDER holds Parquet files in `columns/`.
"""

import sys
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import polars as pl

import outlier_checks as oc
from benchmarks.rdatasets_columns import halves

METHODS = ("auto", "percentile", "iqr")
MISTAKES = np.array([(10, 0), (100, 0), (1000, 0), (0.01, 0), (-1, 0), (0, -999)])  # factor and offset
SHUFFLES = 2
DIRTY_SHARES, PLACEHOLDERS = (0.03, 0.1, 0.25), (-999, -7999, -9900)
SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "exponential": lambda rng, size: rng.exponential(size=size),
    "lognormal": lambda rng, size: rng.lognormal(0, 1, size),
    "Student's t, 3": lambda rng, size: rng.standard_t(3, size),
}
SIZES = (10, 30, 100, 1_000, 10_000, 200_000)
CLEAN_ROWS = 2_000_000


def flagged(rule: dict, batch: pl.DataFrame, history: pl.DataFrame | None = None) -> np.ndarray:
    checks = oc.load({"rules": {"x": {**rule, "action": "warn"}}})
    result = checks.run(batch, baseline=None if history is None else checks.fit(history))
    return np.bincount(result.findings["row"].to_numpy(), minlength=len(batch)) > 0


def spoil(values: np.ndarray, share: float, rng: np.random.Generator) -> tuple[pl.DataFrame, np.ndarray]:
    """Each kind of mistake in turn, at least once, on values that are not zero."""
    rows = rng.permutation(np.flatnonzero(values))[: max(len(MISTAKES), int(share * len(values)))]
    factor, offset = np.resize(MISTAKES, (len(rows), 2)).T
    spoilt = values.astype(float)
    spoilt[rows] = values[rows] * factor + offset
    return pl.DataFrame({"x": spoilt}), np.bincount(rows, minlength=len(values)) > 0


def f1(flags: np.ndarray, wrong: np.ndarray) -> float:
    return 2 * flags[wrong].sum() / max(flags.sum() + wrong.sum(), 1)


def shuffled(column: pl.Series, shuffle: int) -> tuple[np.ndarray, np.random.Generator]:
    rng = np.random.default_rng([shuffle, zlib.crc32(column.name.encode())])
    return rng.permutation(column.drop_nulls().drop_nans().to_numpy()), rng


def rare_errors(method: str, column: pl.Series, shuffle: int) -> tuple[float, float]:
    """F1 and the share of good values flagged, under a baseline."""
    values, rng = shuffled(column, shuffle)
    early, late = np.array_split(values, 2)
    batch, wrong = spoil(late, 0.01, rng)
    flags = flagged({"method": method}, batch, spoil(early, 0.003, rng)[0])
    return f1(flags, wrong), flags[~wrong].mean()


def common_errors(method: str, column: pl.Series, share: float, placeholder: float) -> list[float]:
    """F1 with no baseline, where a share of the values is a placeholder, and where it is times 100."""
    values, rng = shuffled(column, 0)
    wrong = (rng.random(len(values)) < share) & (values != 0)
    batches = (pl.DataFrame({"x": np.where(wrong, each, values)}) for each in (placeholder, values * 100))
    return [f1(flagged({"method": method}, batch), wrong) for batch in batches]


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|---|{'---:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def planted_errors(folder: Path) -> None:
    def row(name: str, columns: list[pl.Series], method: str) -> list[str]:
        rare = [rare_errors(method, each, shuffle) for each in columns for shuffle in range(SHUFFLES)]
        cases = list(zip(DIRTY_SHARES, PLACEHOLDERS, strict=True))
        common = [common_errors(method, each, *case) for each in columns for case in cases]
        (score, alarms), scores = np.mean(rare, axis=0), np.mean(common, axis=0)
        label = f"{len(columns)} {name}, `{method}`"
        return [label, f"{score:.2f}", f"{alarms:.2%}", *(f"{each:.2f}" for each in scores)]

    reference = [
        column for path in sorted(folder.glob("columns/*.parquet")) for column in pl.read_parquet(path)
    ]
    _, held_out = halves()
    cases = [
        ("reference", reference, "auto"),
        *(("held-out", held_out, method) for method in METHODS),
    ]
    show(
        "Planted errors",
        ["Columns", "F1, rare errors", "False alarms", "F1, placeholders", "F1, times 100"],
        (row(*each) for each in cases),
    )


def clean_samples() -> None:
    def cell(shape: str, size: int) -> str:
        rng = np.random.default_rng(size)
        sample = np.arange(min(CLEAN_ROWS, 20_000 * size) // size).repeat(size)
        history, batch = (
            pl.DataFrame({"sample": sample, "x": SHAPES[shape](rng, len(sample))}) for _ in "ab"
        )
        rule = {"by": "sample", "min_rows": size}
        return f"{1e6 * flagged(rule, batch, history).mean():,.0f}"

    rows = ([f"{size:,}", *(cell(shape, size) for shape in SHAPES)] for size in SIZES)
    show("Clean values flagged in a million, under a baseline", ["Rows", *SHAPES], rows)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    clean_samples()
    planted_errors(Path(sys.argv[1]))
