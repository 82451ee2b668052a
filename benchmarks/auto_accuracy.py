"""How well `auto` finds planted errors, and how often it flags good values.

Usage: python -m benchmarks.auto_accuracy FOLDER, where FOLDER holds `columns/` and `tables/`.
"""

import sys
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import polars as pl

import outlier_checks as oc
from benchmarks.rdatasets_columns import halves

METHODS = ("auto", "percentile", "mad", "iqr")
MISTAKES = np.array([(10, 0), (100, 0), (1000, 0), (0.01, 0), (-1, 0), (0, -999)])  # factor and offset
SHUFFLES = 3
SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "exponential": lambda rng, size: rng.exponential(size=size),
    "lognormal, σ 0.5": lambda rng, size: rng.lognormal(0, 0.5, size),
    "lognormal, σ 1": lambda rng, size: rng.lognormal(0, 1, size),
    "lognormal, σ 2": lambda rng, size: rng.lognormal(0, 2, size),
}
SIZES = (5, 10, 20, 30, 100, 300, 1_000, 10_000, 100_000)
CLEAN_ROWS = 2_000_000
FLIGHT_MEASUREMENTS = ("dep_delay", "arr_delay", "air_time", "distance")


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


def trial(method: str, column: pl.Series, shuffle: int, frozen: bool) -> tuple[float, float, float]:
    """F1, recall and the share of good values flagged."""
    rng = np.random.default_rng([shuffle, zlib.crc32(column.name.encode())])
    early, late = np.array_split(rng.permutation(column.drop_nulls().drop_nans().to_numpy()), 2)
    batch, wrong = spoil(late, 0.01 if frozen else 0.02, rng)
    flags = flagged({"method": method}, batch, spoil(early, 0.003, rng)[0] if frozen else None)
    return 2 * flags[wrong].sum() / (flags.sum() + wrong.sum()), flags[wrong].mean(), flags[~wrong].mean()


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|---|{'---:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def planted_errors(folder: Path) -> None:
    def row(name: str, columns: list[pl.Series], method: str, frozen: bool = True) -> list[str]:
        trials = [[trial(method, each, shuffle, frozen) for shuffle in range(SHUFFLES)] for each in columns]
        f1, recall, alarms = np.mean(trials, axis=1).T
        label = f"{len(columns)} {name}, `{method}`{'' if frozen else ', self-fitted'}"
        return [
            label,
            f"{f1.mean():.3f}",
            f"{recall.mean():.3f}",
            f"{alarms.mean():.3%}",
            f"{alarms.max():.2%}",
        ]

    reference = [
        column for path in sorted(folder.glob("columns/*.parquet")) for column in pl.read_parquet(path)
    ]
    tuning, held_out = halves()
    cases = [
        ("reference", reference, "auto"),
        ("tuning", tuning, "auto"),
        *(("held-out", held_out, method) for method in METHODS),
        ("held-out", held_out, "auto", False),
    ]
    show(
        "Planted errors",
        ["Columns", "F1", "Recall", "False alarms", "Worst column"],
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
        return f"{100 * flagged(rule, batch, history).mean():.3f} / {100 * flagged(rule, batch).mean():.3f}"

    rows = ([f"{size:,}", *(cell(shape, size) for shape in SHAPES)] for size in SIZES)
    show("Clean samples: % flagged, frozen / self-fitted", ["Rows", *SHAPES], rows)


def real_tables(folder: Path) -> None:
    flights, weather, diamonds = (
        pl.read_parquet(folder / "tables" / f"{name}.parquet") for name in ("flights", "weather", "diamonds")
    )
    early, late = flights.filter(pl.col("month") <= 6), flights.filter(pl.col("month") > 6)
    route = {"column": "air_time", "by": ["origin", "dest"]}
    doubled = late.drop_nulls("air_time").with_columns(pl.col("air_time") * 2)
    flags = flagged({"columns": list(FLIGHT_MEASUREMENTS)}, late, early) | flagged(route, late, early)
    nights = late.with_columns(flag=flags).group_by("month", "day").agg(pl.col("flag").mean())["flag"]
    rows = [
        ["Doubled air times caught, by route", f"{flagged(route, doubled, early).mean():.1%}"],
        ["Later flights flagged", f"{flags.mean():.2%}"],
        ["Nights that fail a 2% gate", f"{(nights > 0.02).sum()} of {len(nights)}"],
    ]
    for table, columns in (weather, ("wind_speed", "precip", "visib")), (diamonds, "xyz"):
        for column in columns:
            count = flagged({"column": column}, table).sum()
            rows.append([f"`{column}` flagged, self-fitted", f"{count} of {table[column].count():,}"])
    show("Real tables", ["NumericColumn", "Result"], rows)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    real_tables(Path(sys.argv[1]))
    clean_samples()
    planted_errors(Path(sys.argv[1]))
