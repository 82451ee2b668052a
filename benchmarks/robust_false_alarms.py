"""The share of clean normal rows that bagplot and mahalanobis flag at their defaults, by table size."""

import numpy as np

from outlier_checks.methods.models.bagplot import Bagplot
from outlier_checks.methods.models.mahalanobis import Mahalanobis

ROWS_IN_ALL = 20_000
CASES = [(Bagplot(), rows, 2) for rows in (30, 100, 200, 1_000)] + [
    (Mahalanobis(), rows, columns) for rows, columns in ((30, 2), (30, 14), (130, 64), (1_000, 4))
]

if __name__ == "__main__":
    print("| method | rows × columns | fitted rows flagged | new rows flagged |\n|---|---|---|---|")
    for model, rows, columns in CASES:
        random, shares = np.random.default_rng(0), []
        for _ in range(ROWS_IN_ALL // rows):
            state, fitted = model.fit_and_score(random.normal(size=(rows, columns)))
            new = model.score(state, random.normal(size=(1_000, columns)))
            shares.append([(scores > model.cutoff(state)).mean() for scores in (fitted, new)])
        own, other = np.mean(shares, axis=0)
        print(f"| `{model.method}` | {rows:,} × {columns} | {own:.2%} | {other:.2%} |")
