"""How well `auto` finds planted errors, and how often it flags good values.

Usage: python -m benchmarks.auto_accuracy FOLDER, where FOLDER holds Parquet files in `columns/`.
"""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import polars as pl

import outlier_checks as oc
from benchmarks.rdatasets_columns import halves

MISTAKES = np.array([(10, 0), (100, 0), (1000, 0), (0.01, 0), (-1, 0), (0, -999)])  # factor and offset
DIRTY_ROWS = 2_000
DIRTY_SHARES, PLACEHOLDERS = (0.03, 0.1, 0.25), (-999, -7999, -9900)
SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "exponential": lambda rng, size: rng.exponential(size=size),
    "lognormal": lambda rng, size: rng.lognormal(0, 1, size),
    "Student's t, 3": lambda rng, size: rng.standard_t(3, size),
}
SIZES = (10, 30, 100, 1_000, 10_000, 200_000)
CLEAN_ROWS = 1_000_000


Planted = tuple[np.ndarray, np.ndarray]  # values, and which of them are wrong


def as_groups(samples: Sequence[np.ndarray]) -> pl.DataFrame:
    numbers = np.arange(len(samples)).repeat([len(each) for each in samples])
    return pl.DataFrame({"sample": numbers, "x": np.concatenate(samples)})


def flagged(
    method: str, batches: Sequence[np.ndarray], histories: Sequence[np.ndarray] = ()
) -> list[np.ndarray]:
    """The flags of each batch, judged by its history or else by itself. All are groups of one run."""
    checks = oc.load(
        {"rules": {"x": {"method": method, "by": "sample", "min_rows": min(SIZES), "action": "warn"}}}
    )
    table = as_groups(batches)
    result = checks.run(table, baseline=checks.fit(as_groups(histories)) if len(histories) else None)
    flags = np.bincount(result.findings["row"].to_numpy(), minlength=len(table)) > 0
    return np.split(flags, np.cumsum([len(each) for each in batches])[:-1])


def spoil(values: np.ndarray, share: float, rng: np.random.Generator) -> Planted:
    """Each kind of mistake in turn, at least once, on values that are not zero."""
    rows = rng.permutation(np.flatnonzero(values))[: max(len(MISTAKES), int(share * len(values)))]
    factor, offset = np.resize(MISTAKES, (len(rows), 2)).T
    spoilt = values.astype(float)
    spoilt[rows] = values[rows] * factor + offset
    return spoilt, np.bincount(rows, minlength=len(values)) > 0


def scores(method: str, batches: Sequence[Planted], histories: Sequence[np.ndarray] = ()) -> np.ndarray:
    """The mean F1, and the mean share of good values flagged."""
    results = [
        (2 * flags[wrong].sum() / max(flags.sum() + wrong.sum(), 1), flags[~wrong].mean())
        for flags, (_, wrong) in zip(
            flagged(method, [values for values, _ in batches], histories), batches, strict=True
        )
    ]
    return np.mean(results, axis=0)


def accuracy(method: str, columns: Sequence[pl.Series]) -> list[str]:
    rng = np.random.default_rng(0)
    samples = [rng.permutation(column.drop_nulls().drop_nans().to_numpy()) for column in columns]
    histories = [spoil(each[: len(each) // 2], 0.003, rng)[0] for each in samples]
    f1, alarms = scores(method, [spoil(each[len(each) // 2 :], 0.01, rng) for each in samples], histories)
    with_placeholders, times_100 = [], []
    for values in samples:
        for share, placeholder in zip(DIRTY_SHARES, rng.permutation(PLACEHOLDERS), strict=True):
            batch = values[:DIRTY_ROWS]
            wrong = (rng.random(len(batch)) < share) & (batch != 0)
            with_placeholders.append((np.where(wrong, placeholder, batch), wrong))
            times_100.append((np.where(wrong, batch * 100, batch), wrong))
    return [
        f"{f1:.2f}",
        f"{alarms:.2%}",
        *(f"{scores(method, each)[0]:.2f}" for each in (with_placeholders, times_100)),
    ]


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|---|{'---:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def planted_errors(folder: Path) -> None:
    reference = [
        column for path in sorted(folder.glob("columns/*.parquet")) for column in pl.read_parquet(path)
    ]
    _, held_out = halves()
    cases = [
        ("reference", reference, "auto"),
        ("held-out", held_out, "auto"),
        ("held-out", held_out, "iqr"),
    ]
    show(
        "Planted errors",
        ["Columns", "F1, rare errors", "False alarms", "F1, placeholders", "F1, times 100"],
        (
            [f"{len(columns)} {name}, `{method}`", *accuracy(method, columns)]
            for name, columns, method in cases
        ),
    )


def clean_samples() -> None:
    def cell(shape: str, size: int) -> str:
        rng = np.random.default_rng(size)
        histories, batches = SHAPES[shape](rng, (2, min(CLEAN_ROWS // size, 10_000), size))
        return f"{1e6 * np.mean(flagged('auto', batches, histories)):,.0f}"

    rows = ([f"{size:,}", *(cell(shape, size) for shape in SHAPES)] for size in SIZES)
    show("Clean values flagged in a million, under a baseline", ["Rows", *SHAPES], rows)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    clean_samples()
    planted_errors(Path(sys.argv[1]))
