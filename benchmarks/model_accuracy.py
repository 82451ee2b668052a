"""How well the models rank outliers, and how much clean data they flag, all at their defaults.

Usage: python -m benchmarks.model_accuracy [FOLDER]

FOLDER holds Parquet files of numeric columns, with `label` 1 for an outlier.
"""

import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import IsolationForest
from sklearn.metrics import f1_score, roc_auc_score

import outlier_checks as oc
from outlier_checks.common.arrays import Floats

MODELS = ("knn", "lof", "kmeans", "isolation_forest")
INLIERS, OUTLIERS = 3_000, 120

Labelled = tuple[Floats, Floats]


def labelled_sets(folder: Path) -> dict[str, Labelled]:
    tables = {path.stem: pl.read_parquet(path) for path in sorted(folder.glob("*.parquet"))}
    return {
        name: (table.drop("label").cast(pl.Float64).to_numpy(), table["label"].to_numpy())
        for name, table in tables.items()
    }


def _labelled(inliers: Floats, outliers: Floats) -> Labelled:
    return np.vstack([inliers, outliers]), np.repeat([0.0, 1.0], [len(inliers), len(outliers)])


def _generated(columns: int) -> dict[str, Labelled]:
    random = np.random.default_rng(columns)

    def normal(rows: int, width: int = columns) -> Floats:
        return random.normal(size=(rows, width))

    def with_sparse_half(points: Floats) -> Floats:
        half = points[:, columns // 2 :]
        half[:] = (random.random(half.shape) < 0.02) * random.exponential(size=half.shape)
        return points

    centres, loadings = 2 * normal(5), normal(4)
    mixture = centres[random.integers(5, size=INLIERS)] + normal(INLIERS)
    related = normal(INLIERS + OUTLIERS, 4) @ loadings + 0.5 * normal(INLIERS + OUTLIERS)
    related[INLIERS:, :4] = random.permutation(related[INLIERS:, :4])
    return {
        "cluster": _labelled(normal(INLIERS), 0.3 * normal(OUTLIERS) + random.choice([-1.3, 1.3], columns)),
        "cluster among five": _labelled(mixture, 0.5 * normal(OUTLIERS) + 2.3 * normal(1)),
        "nearly constant": _labelled(*map(with_sparse_half, (normal(INLIERS), 1.7 * normal(OUTLIERS)))),
        "broken relations": _labelled(related[:INLIERS], related[INLIERS:]),
        "skewed": _labelled(np.exp(normal(INLIERS)), np.exp(0.5 * normal(OUTLIERS) + 0.9)),
    }


def wide_sets() -> dict[str, Labelled]:
    return {
        f"{kind}, {width} columns": each for width in (30, 64) for kind, each in _generated(width).items()
    }


def _checks(method: str, table: pl.DataFrame) -> oc.Checks:
    return oc.load({"rules": {"odd": {"method": method, "columns": table.columns}}})


def _print_row(cells: Iterable[object]) -> None:
    print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells), "|")


def _print_head(title: str, *names: str) -> None:
    print(f"\n### {title}\n")
    _print_row(names)
    print("|---" + "|---:" * (len(names) - 1) + "|")


def print_ranking(title: str, sets: dict[str, Labelled]) -> None:
    _print_head(f"ROC-AUC, {title}", "Set", *MODELS, "scikit-learn's isolation forest")
    rows = []
    for name, (points, labels) in sets.items():
        table = pl.DataFrame(points, orient="row")
        scores = [_checks(method, table).score(table)["odd"] for method in MODELS]
        scores.append(-IsolationForest(random_state=0).fit(points).score_samples(points))
        rows.append([roc_auc_score(labels, each) for each in scores])
        _print_row([name, *rows[-1]])
    _print_row(["Mean", *np.mean(rows, axis=0)])


def print_verdicts(sets: dict[str, Labelled]) -> None:
    _print_head("At the default cut-off, means over the labelled sets", "Model", "F1", "False alarms")
    for method in MODELS:
        results = []
        for points, labels in sets.values():
            table = pl.DataFrame(points, orient="row")
            flags = np.isin(np.arange(len(table)), _checks(method, table).run(table).findings["row"])
            results.append([f1_score(labels, flags), flags[labels == 0].mean()])
        f1, false_alarms = np.mean(results, axis=0)
        _print_row([method, f1, f"{false_alarms:.2%}"])


def _false_alarms(method: str, rows: int, columns: int) -> tuple[float, float]:
    """The share flagged of a clean table against itself, and of new rows against its baseline."""
    random = np.random.default_rng([rows, columns])
    shares = []
    for _ in range(int(np.clip(2_000 // rows, 1, 40))):
        history, batch = (pl.DataFrame(random.normal(size=(n, columns)), orient="row") for n in (rows, 2_000))
        checks = _checks(method, history)
        own, new = checks.run(history), checks.run(batch, baseline=checks.fit(history))
        shares.append((len(own.quarantined) / len(history), len(new.quarantined) / len(batch)))
    return tuple(np.mean(shares, axis=0))


def print_false_alarms() -> None:
    _print_head("Clean normal rows flagged, own / new, at worst of 1 to 64 columns", "Rows", *MODELS)
    for rows in (10, 30, 200, 2_000, 10_000):
        worst = [
            np.max([_false_alarms(method, rows, columns) for columns in (1, 2, 4, 16, 64)], axis=0)
            for method in MODELS
        ]
        _print_row([f"{rows:,}", *(f"{own:.2%} / {new:.2%}" for own, new in worst)])


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        print_ranking("labelled sets", sets := labelled_sets(Path(folder)))
        print_verdicts(sets)
    print_ranking("generated wide sets", wide_sets())
    print_false_alarms()
