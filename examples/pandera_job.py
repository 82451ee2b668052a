"""Outlier rules in a pandera model: fail with reasons, or drop the odd rows."""

import numpy as np
import pandas as pd
import pandera.pandas as pa
from pandera.typing import DataFrame

import outlier_checks as oc
from outlier_checks.pandera import add_rules


def orders(rows: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    shop = random.choice(["kiosk", "outlet"], rows)
    amount = np.where(shop == "kiosk", 8, 300) * random.uniform(0.8, 1.2, rows)
    return pd.DataFrame({"shop": shop, "amount": amount.round(2)})


class Orders(pa.DataFrameModel):
    shop: str = pa.Field(isin=["kiosk", "outlet"])
    amount: float = pa.Field(gt=0)


checks = oc.load({"max_removed": "2%", "rules": {"amount": {"method": "iqr", "by": "shop"}}})
baseline = checks.fit(orders(5000, seed=1))
CheckedOrders = add_rules(Orders, checks, baseline)


@pa.check_types(lazy=True)
def revenue(batch: DataFrame[CheckedOrders]) -> float:
    return batch["amount"].sum()


today = orders(200, seed=2)
today.loc[17] = ["kiosk", 290.0]  # ordinary at the outlet, but not at the kiosk

try:
    revenue(today)
except pa.errors.SchemaErrors as errors:
    for case in errors.failure_cases.itertuples():
        print(f"row {case.index}: {case.failure_case}")

clean = add_rules(Orders, checks, baseline, drop=True).validate(today)
print(f"{len(clean)} of {len(today)} rows are clean, with a revenue of {revenue(clean):,.2f}")
