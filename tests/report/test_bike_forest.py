import runpy

import numpy as np

from tests.support import ROOT, shared_path


def test_removing_real_peaks_hurts_a_forest_and_removing_errors_helps_it():
    example, path = runpy.run_path(str(ROOT / "examples" / "bike_forest.py")), shared_path("tables/bike.csv")
    train, test = example["split"](path)
    assert len(train) + len(test) == 10_886 and not set(train["datetime"]) & set(test["datetime"])

    table = example["compare"](path, trees=5)
    published, slipped = table.loc["as published"], table.loc["1% slipped"]
    q1, q3 = np.quantile(train["count"], [0.25, 0.75])
    assert published.loc["iqr", "removed"] == (train["count"] > q3 + 1.5 * (q3 - q1)).sum()
    assert published.loc["iqr", "MAE"] > published.loc["none", "MAE"]
    assert slipped.loc["auto by hour", "MAE"] < 0.9 * slipped.loc["none", "MAE"]
