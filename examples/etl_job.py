"""A plain ETL job: extract a day's orders, check them by a frozen baseline, load the clean ones.

Writes under runs/.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

import outlier_checks as oc

RULES = {
    "key": "order_id",
    "baseline": "runs/orders.baseline.json",
    "max_removed": "2%",
    "rules": {"amount": {"method": "iqr", "by": "shop"}},
}


def extract(rows: int, seed: int) -> pd.DataFrame:
    """Stands for your source."""
    random = np.random.default_rng(seed)
    shop = random.choice(["kiosk", "outlet"], rows)
    amount = np.where(shop == "kiosk", 8, 300) * random.uniform(0.8, 1.2, rows)
    return pd.DataFrame({"order_id": range(rows), "shop": shop, "amount": amount.round(2)})


def load(day: str, rows: pd.DataFrame) -> None:
    with closing(sqlite3.connect("runs/warehouse.db")) as warehouse:
        rows.to_sql(f"orders_{day}", warehouse, if_exists="replace", index=False)


def nightly(checks: oc.Checks, day: str, batch: pd.DataFrame) -> None:
    result = checks.run(batch)
    result.write(f"runs/{day}")  # first, so that a failed run leaves its report too
    print(day, result)
    load(day, result.clean)  # raises ChecksFailed when the run failed


checks = oc.load(RULES)
if not Path(RULES["baseline"]).exists():  # once: refitting on each day's clean rows would tighten the bounds
    checks.fit(extract(5000, seed=1)).save(RULES["baseline"])

monday = extract(200, seed=2)
monday.loc[17, ["shop", "amount"]] = ["kiosk", 290.0]
nightly(checks, "monday", monday)

in_cents = extract(200, seed=3).eval("amount = amount * 100")
try:
    nightly(checks, "tuesday", in_cents)
except oc.ChecksFailed:
    print("Nothing was loaded for tuesday. See runs/tuesday/report.html")
