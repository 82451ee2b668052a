"""Fit the baseline on made-up orders, and put three days of them in landing/ for the recipes to check."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

import outlier_checks as oc

HERE = Path(__file__).resolve().parent
random = np.random.default_rng(0)


def orders(day: date, rows: int) -> pd.DataFrame:
    ids = [f"{day:%m%d}-{number}" for number in range(rows)]
    return pd.DataFrame({"id": ids, "day": day, "amount": random.uniform(10, 50, rows).round(2)})


history = [orders(date(2026, 1, 1) + timedelta(days), random.poisson(200)) for days in range(60)]
oc.load(HERE / "orders.yaml").fit(pd.concat(history)).save(HERE / "orders.baseline.json")

one_odd_row = orders(date(2026, 3, 2), 200)
one_odd_row.loc[17, "amount"] = 2950.0
too_few_rows = orders(date(2026, 3, 3), 40)
in_cents = orders(date(2026, 3, 4), 200).assign(amount=lambda frame: (frame["amount"] * 100).round())

(HERE / "landing").mkdir(exist_ok=True)
for batch in (one_odd_row, too_few_rows, in_cents):
    batch.to_csv(HERE / "landing" / f"{batch['day'][0]}.csv", index=False)
