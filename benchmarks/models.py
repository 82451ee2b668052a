"""The models against scikit-learn. Ours run the whole check: scores, findings, reasons and the split.

Usage: python -m benchmarks.models [METHOD ...]
"""

import sys
from collections.abc import Callable

import numpy as np
import polars as pl
from sklearn.cluster import KMeans
from sklearn.covariance import MinCovDet
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor

import outlier_checks as oc
from benchmarks.timing import race
from outlier_checks.common.arrays import Floats

RIVALS: dict[str, Callable[[Floats], object]] = {
    "LocalOutlierFactor": lambda points: LocalOutlierFactor(n_jobs=-1).fit_predict(points),
    "MinCovDet": lambda points: MinCovDet(random_state=0).fit(points).mahalanobis(points),
    "IsolationForest": lambda points: IsolationForest(random_state=0, n_jobs=-1).fit_predict(points),
    "KMeans": lambda points: KMeans(random_state=0).fit_transform(points).min(axis=1),
}

RACES = {  # our method: its rival, rows, columns
    "lof": ("LocalOutlierFactor", 200_000, 4),
    "mahalanobis": ("MinCovDet", 200_000, 4),
    "isolation_forest": ("IsolationForest", 200_000, 4),
    "kmeans": ("KMeans", 200_000, 4),
    "knn": ("IsolationForest", 200_000, 4),
    "bagplot": ("IsolationForest", 1_000_000, 2),
}


def run_race(method: str) -> None:
    rival, rows, columns = RACES[method]
    points = np.random.default_rng(0).normal(size=(rows, columns))
    frame = pl.DataFrame(points, orient="row")
    rules = {"rules": {"odd": {"method": method, "columns": frame.columns}}}

    def ours() -> object:
        result = oc.load(rules).run(frame)
        return result.clean, result.quarantined

    runners = {"outlier_checks": ours, f"scikit-learn {rival}": lambda: RIVALS[rival](points)}
    race(f"{method}, {rows:,} × {columns}", runners, rounds=2 if rival == "MinCovDet" else 5, same=False)


if __name__ == "__main__":
    for name in sys.argv[1:] or RACES:
        run_race(name)
